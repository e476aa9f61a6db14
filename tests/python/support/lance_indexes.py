"""Building and checking indexes on a `LanceTable` of `make_rows`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import lakedex

from .tables import clustered_vectors, nearest

IVF_TYPES = ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"]
QUERIES = clustered_vectors(5, seed=99)
EVERY_LIST = {"nprobe": 10000}
EVERY_PARTITION = {"nprobes": 10000}


def index_of(table, column="embedding"):
    (index,) = (i for i in lakedex.open(table.uri).info()["indexes"] if i["column"] == column)
    return index


def ids_where(rows, low, high):
    return rows.filter((pc.field("price") >= low) & (pc.field("price") < high))["id"].to_pylist()


def assert_right_answers(table, at=None):
    """Checks searches and filters against pylance's rows. A vector index has to be ivf-flat."""
    rows, ours = table.read(at), lakedex.open(table.uri, at=at)
    row_ids, true_distances = nearest(rows, QUERIES, len(rows))
    hits = ours.search("embedding", QUERIES, k=len(rows) + 1, options=EVERY_LIST)
    assert list(hits.counts) == [len(rows)] * len(QUERIES)
    for found, wanted in zip(np.asarray(hits.row_ids), row_ids, strict=True):
        assert sorted(found[: len(rows)]) == sorted(wanted)
    np.testing.assert_allclose(
        np.asarray(hits.distances)[:, : len(rows)], true_distances, atol=1e-3
    )
    for where, wanted in [
        ("price >= 100 AND price < 600", ids_where(rows, 100, 600)),
        ("category = 'b'", rows.filter(pc.field("category") == "b")["id"].to_pylist()),
    ]:
        assert sorted(pa.table(ours.query(where=where))["id"].to_pylist()) == wanted


def build_all(table):
    ours = lakedex.open(table.uri)
    ours.build_index("embedding", type="ivf-flat", options={"nlist": 4})
    ours.build_index("price", type="btree")
    ours.build_index("category", type="bitmap")


def run_tasks(table, column="embedding", **arguments):
    return [task.run() for task in lakedex.open(table.uri).plan_index(column, **arguments).tasks]


def stock_segments(table, column, type, groups, **arguments):
    build = table.stock().create_index_uncommitted
    return [build(column, type, fragment_ids=group, **arguments) for group in groups]
