"""What the tests of the write path ask of a table and its indexes."""

import hashlib
from pathlib import Path

import numpy as np

import lakedex

from .tables import clustered_vectors, make_rows, nearest

QUERIES = clustered_vectors(8, seed=12345)
ALL_LISTS = {"nprobe": 1 << 20}


def make_table(format, folder, *, parts=4, rows=250, **keywords):
    """A table of `parts` commits, since some formats cut segments only between files."""
    table = format.create(folder, make_rows(rows), **keywords)
    for part in range(1, parts):
        table.append(make_rows(rows, first_id=part * rows))
    return table


def make_indexed_table(format, folder, *, tasks=1, **keywords):
    stock = make_table(format, folder, **keywords)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat", tasks=tasks)
    return stock, table


def only_index(uri, **keywords):
    (index,) = lakedex.open(uri, **keywords).info()["indexes"]
    return index


def index_files(uri, **keywords):
    """The files of the table's one index."""
    segments = only_index(uri, **keywords)["segments"]
    return [Path(path) for segment in segments for path in segment["files"]]


def index_digests(uri, **keywords):
    return sorted(
        hashlib.sha256(path.read_bytes()).hexdigest() for path in index_files(uri, **keywords)
    )


def entries(folder):
    """Every file and folder under a folder."""
    return {path.relative_to(folder) for path in Path(folder).rglob("*")}


def run_all(plan, **keywords):
    return [task.run(**keywords) for task in plan.tasks]


def assert_index_answers(stock, *, metric="l2", **keywords):
    """An ivf-flat index alone, with no scan, gives the exact neighbours."""
    hits = lakedex.open(stock.uri, **keywords).search("embedding", QUERIES, options=ALL_LISTS)
    assert hits.report["rows_scanned_exactly"] == 0
    assert hits.report["segments_searched"] > 0
    truth, _ = nearest(stock.read(), QUERIES, 10, metric=metric)
    np.testing.assert_array_equal(np.sort(hits.row_ids), np.sort(truth))
