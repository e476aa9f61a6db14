"""Checks that hold after every step of a table's life, against the rows that its writer reads."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .builds import ALL_LISTS
from .tables import clustered_vectors, distances

FILTERS = {
    "price < 300": pc.field("price").cast(pa.float64()) < 300,
    "category = 'b' AND id >= 100": (pc.field("category") == "b") & (pc.field("id") >= 100),
    "category IS NULL": pc.field("category").is_null(),
}


def our_rows(table, where=None, **keywords):
    return pa.table(table.query(where, **keywords)).drop_columns("_row_id").sort_by("id")


def our_ids(table, where=None):
    return our_rows(table, where, select=["id"])["id"].to_pylist()


def build_indexes(table):
    table.build_index("embedding", type="ivf-flat", options={"nlist": 4})
    table.build_index("price", type="btree")


def assert_same_rows(table, rows):
    rows = rows.select([name for name in rows.column_names if name != "_row_id"]).sort_by("id")
    assert our_rows(table).to_pylist() == rows.to_pylist()


def assert_answers(table, rows):
    """Gives the number of rows that the search had to scan."""
    rows = rows.sort_by("id")
    assert_same_rows(table, rows)
    for where, expression in FILTERS.items():
        assert our_ids(table, where) == rows.filter(expression)["id"].to_pylist(), where
    vectors = np.array(rows["embedding"].to_pylist())
    queries = clustered_vectors(5, vectors.shape[1], seed=99)
    hits = table.search("embedding", queries, select=["id"], options=ALL_LISTS)
    nearest = np.argsort(distances(vectors, queries), axis=1)[:, :10]
    assert pa.table(hits)["id"].to_pylist() == rows["id"].to_numpy()[nearest].ravel().tolist()
    return hits.report["rows_scanned_exactly"]


def assert_survives(table, rows):
    """The answers are right before upkeep, and come from the indexes after it."""
    table.refresh()
    assert_answers(table, rows)
    report = table.optimize(explain=True)
    assert assert_answers(table, rows) == 0
    assert [index["uncovered_rows"] for index in table.info()["indexes"]] == [0, 0]
    table.gc(older_than=0)
    assert table.verify()["problems"] == []
    return report
