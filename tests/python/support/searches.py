"""What the tests of vector search share."""

import numpy as np
import pyarrow as pa

import lakedex

from .paimon import PaimonTable
from .tables import clustered_vectors, make_rows, nearest, recall

QUERIES = clustered_vectors(20, seed=99)
ALL_LISTS = {"nprobe": 1 << 40}
METRICS = ["l2", "cosine", "dot"]


def indexed(stock, type="ivf-flat", **keywords):
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type=type, **keywords)
    return table


def with_vectors(vectors, type=None):
    array = pa.array(vectors, type or pa.list_(pa.float32()))
    return pa.table({"id": pa.array(range(len(array)), pa.int64()), "embedding": array})


def assert_true_answer(hits, rows, queries=QUERIES, k=10, metric="l2"):
    row_ids, distances = nearest(rows, queries, k, metric=metric)
    found = row_ids.shape[1]
    assert list(hits.counts) == [found] * len(queries)
    np.testing.assert_allclose(np.asarray(hits.distances)[:, :found], distances, 1e-4, 1e-4)
    assert recall(np.asarray(hits.row_ids)[:, :found], row_ids) > 0.99


def assert_promise(stock, scanned):
    """A search of every list gives the true answer, having scanned this many rows itself."""
    table = lakedex.open(stock.uri)
    rows = stock.read()
    for _ in range(3):  # from the table, while they are being kept, and from memory
        hits = table.search("embedding", QUERIES, options=ALL_LISTS)
        assert_true_answer(hits, rows)
        assert hits.report["rows_scanned_exactly"] == scanned
    return hits.report


def coarsely_indexed(folder):
    """A table whose index has too few bits for a high recall."""
    stock = PaimonTable.create(folder, make_rows(6000))
    indexed(stock, "ivf-rq", options={"bits": 2, "nlist": 200}, shard_rows=2000)
    return stock
