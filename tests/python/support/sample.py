"""The tables that the manual's examples and those of --help speak of."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .paimon import PaimonTable
from .peers import require_module
from .tables import clustered_vectors, vector_array


def sample_rows(count=2000):
    ids = np.arange(count)
    return pa.table(
        {
            "id": ids,
            "title": [f"document {number}" for number in ids],
            "lang": [("en", "de", "fr", "ja")[number % 4] for number in ids],
            "price": ids * 7919 % 1000 / 10,
            "embedding": vector_array(clustered_vectors(count, 4)),
        }
    )


def write_sample(folder):
    rows = sample_rows()
    table = PaimonTable.create(folder / "warehouse", rows)
    table.path.rename(table.path.with_name("docs"))
    require_module("lance").write_dataset(rows, folder / "docs.lance")
    (folder / "docs-parquet").mkdir()
    pq.write_table(rows, folder / "docs-parquet" / "part-0.parquet")
    np.save(folder / "queries.npy", clustered_vectors(5, 4, seed=1))
