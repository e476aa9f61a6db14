"""`optimize` follows the rows that a compaction has moved, in place of indexing them again."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.histories import assert_answers, build_indexes
from support.tables import LOGGED, clustered_vectors, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")

QUERIES = clustered_vectors(20, seed=99)


def rows(count, first_id=0):
    return make_rows(count, first_id=first_id, fixed=False)


def three_files(format, folder):
    stock = table_format(format).create(folder, rows(400))
    for first in (400, 800):
        stock.append(rows(400, first))
    return stock


def segment_ids(table):
    return {it["id"] for index in table.info()["indexes"] for it in index["segments"]}


def followed(report):
    return [int(count) for count in re.findall(r"follows (\d+) rows", json.dumps(report))]


def answers(table):
    hits = table.search("embedding", QUERIES, select=["id"])
    assert hits.report["rows_scanned_exactly"] == 0
    return pa.table(hits)["id"].to_pylist()


def rewrite(stock, order):
    rows = stock.read().drop_columns("_row_id")
    stock.overwrite(rows.take(order))


@pytest.mark.parametrize("type", ["ivf-rq", "ivf-pq", "diskann"])
@pytest.mark.parametrize("format", LOGGED)
def test_a_compaction_costs_no_index_file(format, type, tmp_path):
    stock = three_files(format, tmp_path)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type=type)
    table.build_index("price", type="btree")
    before, ids, earlier = answers(table), segment_ids(table), stock.version
    stock.compact()
    report = table.optimize(explain=True)
    assert (report["rows_indexed"], followed(report)) == (0, [1200, 1200])
    assert segment_ids(table) == ids
    assert answers(table) == answers(lakedex.open(stock.uri, at=earlier)) == before
    assert table.verify()["problems"] == []
    assert not table.optimize()["committed"]


@pytest.mark.parametrize("type", ["ivf-flat", "diskann"])
def test_rows_are_followed_through_a_sort_and_then_another(type, tmp_path):
    stock = three_files("delta", tmp_path)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type=type)
    before = answers(table)
    for seed in (0, 1):
        rewrite(stock, np.random.default_rng(seed).permutation(1200))
        assert table.optimize()["rows_indexed"] == 0
        assert answers(table) == before
        assert table.verify()["problems"] == []


def test_a_guess_that_only_the_first_rows_bear_out_is_not_believed(tmp_path):
    stock = three_files("delta", tmp_path)
    table = lakedex.open(stock.uri)
    build_indexes(table)
    order = np.arange(1200)
    order[[5, 700]] = 700, 5
    rewrite(stock, order)
    assert followed(table.optimize(explain=True))[-1] == 1200
    assert table.verify()["problems"] == []
    assert assert_answers(table, stock.read()) == 0


def test_only_rows_that_were_never_indexed_are(tmp_path):
    stock = three_files("iceberg", tmp_path)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    stock.append(rows(50, 1200))
    stock.compact()
    assert table.optimize()["rows_indexed"] == 50
    assert assert_answers(table, stock.read()) == 0


def test_a_merge_takes_out_the_rows_that_were_deleted_on_the_way(tmp_path):
    """An index with a model would have to be large for that, or else it is trained again."""
    stock = three_files("delta", tmp_path)
    table = lakedex.open(stock.uri)
    table.build_index("id", type="btree")
    ids = segment_ids(table)
    stock.delete([7, 8])
    assert table.optimize()["rows_indexed"] == 0
    (index,) = table.info()["indexes"]
    assert (index["lost_rows"], index["covered_rows"]) == (0, 1198)
    assert not ids & segment_ids(table)
    assert pa.table(table.query("id BETWEEN 6 AND 9"))["id"].to_pylist() == [6, 9]


def test_a_large_index_keeps_its_model_and_loses_the_deleted_rows(tmp_path):
    data = make_rows(9000, dimension=1024, fixed=False)
    stock = table_format("delta").create(tmp_path, data)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 4})
    stock.delete([7, 8])
    assert table.optimize()["rows_indexed"] == 0
    (index,) = table.info()["indexes"]
    assert (index["lost_rows"], index["covered_rows"]) == (0, 8998)
    table.gc(older_than=0)
    stored = (stock.sidecar / "segments" / index["segments"][0]["id"]).iterdir()
    content = b"".join(path.read_bytes() for path in stored)
    vectors = [np.float32(data["embedding"][row].as_py()) for row in (6, 7)]
    assert [vector.tobytes() in content for vector in vectors] == [True, False]
    hits = table.search("embedding", vectors[0], 1, select=["id"])
    assert pa.table(hits)["id"].to_pylist() == [6]


@pytest.mark.parametrize("format", LOGGED)
def test_without_the_old_files_the_rows_are_indexed_again(format, tmp_path):
    stock = three_files(format, tmp_path)
    table = lakedex.open(stock.uri)
    build_indexes(table)
    stock.compact()
    stock.expire()
    assert table.optimize()["rows_indexed"] == 1200
    assert assert_answers(table, stock.read()) == 0
