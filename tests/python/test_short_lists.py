"""An IVF index larger than the cache: lists are kept short, and scored rows are read singly."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.tables import clustered_vectors, make_rows, table_format, vector_array

ROWS, DIMENSION, MEMORY = 100_000, 128, "28M"
QUERIES = clustered_vectors(12, DIMENSION, seed=99, clusters=5000)
FEW_LISTS = {"nlist": 40}


def rows_of(vectors):
    return make_rows(ROWS, dimension=1).set_column(3, "embedding", vector_array(vectors))


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    rows = rows_of(clustered_vectors(ROWS, DIMENSION, clusters=5000))
    return {
        name: table_format(name).create(tmp_path_factory.mktemp(name), rows, options=options)
        for name, options in {
            "parquet": None,
            "paimon": None,
            "lance": {"max_rows_per_file": ROWS // 3 + 1},
        }.items()
    }


def assert_answers_as_with_room(stock, **keywords):
    roomy, small = lakedex.open(stock.uri, memory="1G"), lakedex.open(stock.uri, memory=MEMORY)
    expected = roomy.search("embedding", QUERIES, refine=0, **keywords)
    for _ in range(2):
        for at, query in enumerate(QUERIES):
            hits = small.search("embedding", query, refine=0, **keywords)
            assert hits.row_ids.tolist() == [expected.row_ids.tolist()[at]]
            assert hits.distances.tolist() == [expected.distances.tolist()[at]]
    batch = small.search("embedding", QUERIES, refine=0, **keywords)
    np.testing.assert_array_equal(batch.row_ids, expected.row_ids)
    assert batch.report["rows_scanned_exactly"] == 0


@pytest.mark.parametrize("name", ["parquet", "lance", "paimon"])
@pytest.mark.parametrize(
    ("type", "options", "metric"),
    [
        ("ivf-rq", {}, "l2"),
        ("ivf-rq", {"bits": 1}, "dot"),
        ("ivf-sq", {}, "cosine"),
        ("ivf-flat", {}, "l2"),
    ],
)
def test_answers_are_those_of_a_cache_with_room(tables, name, type, options, metric):
    stock = tables[name]
    lakedex.open(stock.uri).build_index(
        "embedding", type=type, metric=metric, options=FEW_LISTS | options, tasks=3, replace=True
    )
    assert_answers_as_with_room(stock, options={"nprobe": 4})
    assert_answers_as_with_room(stock, where="price < 9", k=3, options={"nprobe": 1})


def test_the_packed_signs_of_stock_lance_are_read_singly(tables):
    stock = tables["lance"]
    stock.build_index("embedding", "ivf-rq", options={"num_bits": 5, "replace": True})
    assert_answers_as_with_room(stock, options={"nprobe": 2})


def test_a_short_list_is_read_from_its_signs_alone(tables):
    for stock in (tables["parquet"], tables["lance"]):
        lakedex.open(stock.uri).build_index(
            "embedding", type="ivf-rq", metric="l2", options=FEW_LISTS, replace=True
        )
        table = lakedex.open(stock.uri, memory=MEMORY, threads=1)
        size = table.info()["indexes"][0]["bytes"]
        row = pa.table(table.query("id = 7", select="embedding"))
        before = bytes_read()
        table.search("embedding", row, k=1, refine=0, options={"nprobe": 40})
        assert size / 10 < bytes_read() - before < size / 3


def test_little_is_read_and_nothing_for_a_query_that_keeps_coming(tmp_path):
    """Each query is a row, and all but its copies are far from it, so their signs rule them out."""
    vectors = np.random.default_rng(0).normal(size=(ROWS, DIMENSION)).astype(np.float32)
    vectors[-8:] = vectors[-1]
    stock = table_format("parquet").create(tmp_path, rows_of(vectors))
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat", options={"nlist": 64})
    table = lakedex.open(stock.uri, memory=MEMORY)

    def read_for(queries):
        before = bytes_read()
        for query in queries:
            table.search("embedding", query, k=1, options={"nprobe": 1})
        return (bytes_read() - before) / len(queries)

    list_bytes = vectors.nbytes / 64
    assert read_for(vectors[:16]) > list_bytes / 2
    assert 4096 < read_for(vectors[:16]) < list_bytes / 10
    read_for([vectors[-1]])
    assert 8 * 4096 < read_for([vectors[-1]]) < list_bytes / 10
    read_for([vectors[-1]] * 300)
    assert read_for([vectors[-1]] * 10) < 100
