"""Small commits to a partitioned Paimon table: short runs go in overflow segments."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.builds import QUERIES, assert_index_answers, only_index, run_all
from support.paimon import SCANNING, PaimonTable
from support.tables import clustered_vectors, make_rows, nearest, recall

FIRST_ROWS, SMALL_ROWS = 2000, 40


def segments_in(stock, location):
    return [s for s in only_index(stock.uri)["segments"] if s["location"] == location]


def sidecar_state(stock):
    newest = max(stock.sidecar.glob("versions/*.json"), key=lambda path: int(path.stem))
    return json.loads(newest.read_text())


def append_small(stock, commits=1):
    for _ in range(commits):
        stock.append(make_rows(SMALL_ROWS, first_id=stock.read()["id"][-1].as_py() + 1))


def make_streamed(folder, column="embedding", *, options=None, **build):
    """A table of four partitions, indexed, that then had three small commits and optimize."""
    rows = make_rows(FIRST_ROWS)
    stock = PaimonTable.create(folder, rows, partition_keys=["category"], options=options)
    table = lakedex.open(stock.uri)
    table.build_index(column, **{"type": "ivf-flat", **build})
    for _ in range(3):
        append_small(stock)
        table.optimize()
    return stock, table


def assert_stock_finds_all(stock):
    rows = stock.read()
    queries = np.array(rows["embedding"][-4:].to_pylist(), np.float32)
    found = stock.search("embedding", queries, 5, options={"ivf.nprobe": "1000"}, scans=True)
    assert recall(found, nearest(rows, queries, 5)[0]) == 1


def test_forty_small_commits_to_partitions_cost_what_a_fresh_build_does(tmp_path):
    rows = make_rows(24_000, dimension=64)
    streamed = PaimonTable.create(tmp_path / "a", rows[:20_000], partition_keys=["category"])
    table = lakedex.open(streamed.uri)
    table.build_index("embedding", type="ivf-rq")
    first = segments_in(streamed, "paimon")
    for start in range(20_000, 24_000, 100):
        streamed.append(rows[start : start + 100])
        assert table.optimize()["rows_indexed"] == 100
    fresh = PaimonTable.create(tmp_path / "b", rows, partition_keys=["category"])
    lakedex.open(fresh.uri).build_index("embedding", type="ivf-rq")

    index = only_index(streamed.uri)
    assert (index["location"], index["covered_rows"]) == ("paimon", 24_000)
    assert segments_in(streamed, "paimon") == first
    assert len(segments_in(streamed, "sidecar")) == 1
    assert index["bytes"] <= 1.5 * only_index(fresh.uri)["bytes"]
    assert table.verify()["ok"]
    report = table.search("embedding", clustered_vectors(4, 64, seed=99)).report
    assert (report["segments_searched"], report["rows_scanned_exactly"]) == (5, 0)
    assert not table.optimize()["committed"]


def test_stock_readers_scan_the_rows_of_overflow_segments(tmp_path):
    stock, _ = make_streamed(tmp_path)
    assert len(stock.index_entries()) == 4
    assert [s["rows"] for s in segments_in(stock, "sidecar")] == [3 * SMALL_ROWS]
    assert_index_answers(stock)
    assert_stock_finds_all(stock)
    (definition,) = sidecar_state(stock)["definitions"]
    assert definition["location"] == "paimon"
    assert definition["native_since"] > 0


@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_scalar_index_overflows_too(java, tmp_path):
    stock, table = make_streamed(tmp_path, "price", type="btree", options=SCANNING)
    # A long run after the short ones leaves a hole in the manifest's coverage.
    stock.append(make_rows(FIRST_ROWS, first_id=10_000))
    table.optimize()
    assert (len(stock.index_entries()), len(segments_in(stock, "sidecar"))) == (8, 1)
    rows = stock.read()
    expected = rows.filter(pc.less(rows["price"], 100))["id"].to_pylist()
    assert (stock.query_java if java else stock.query)("price", "<", 100)["ids"] == expected
    assert only_index(stock.uri)["uncovered_rows"] == 0


@pytest.mark.parametrize(
    "keywords", [{"native": True}, {"options": {"global-index.search-mode": "fast"}}]
)
def test_all_goes_in_the_manifest_if_the_owner_wants_or_needs_that(keywords, tmp_path):
    stock, _ = make_streamed(tmp_path, **keywords)
    assert (len(stock.index_entries()), segments_in(stock, "sidecar")) == (16, [])


def test_overflow_rows_return_when_the_owner_turns_scanning_off(tmp_path):
    stock, table = make_streamed(tmp_path)
    stock.alter(SchemaChange.set_option("vector-index.search-mode", "fast"))
    table.optimize()
    assert (len(stock.index_entries()), segments_in(stock, "sidecar")) == (16, [])
    assert_stock_finds_all(stock)


def test_a_run_enters_the_manifest_once_it_is_long(tmp_path):
    stock, table = make_streamed(tmp_path)
    last = stock.read().sort_by("_row_id")["category"][-1].as_py()
    more = make_rows(200, first_id=10_000).set_column(1, "category", pa.array([last] * 200))
    stock.append(more)
    table.optimize()
    assert sorted(s["rows"] for s in segments_in(stock, "paimon")) == [210, 500, 500, 500, 500]
    assert [s["rows"] for s in segments_in(stock, "sidecar")] == [3 * SMALL_ROWS - 10]
    assert table.verify()["ok"]
    assert_index_answers(stock)
    assert_stock_finds_all(stock)


def test_build_goes_on_beside_overflow_segments_and_optimize_gathers_its_runs(tmp_path):
    stock, table = make_streamed(tmp_path)
    append_small(stock)
    table.refresh()
    assert table.build_index("embedding")["rows_indexed"] == SMALL_ROWS
    assert len(stock.index_entries()) == 8
    table.optimize()
    assert len(stock.index_entries()) == 4
    assert [s["rows"] for s in segments_in(stock, "sidecar")] == [4 * SMALL_ROWS]
    assert_index_answers(stock)


@pytest.mark.parametrize(
    "change", [{}, {"metric": "cosine"}, {"type": "ivf-sq"}, {"sidecar": True}]
)
def test_replace_takes_the_overflow_segments_too(change, tmp_path):
    stock, table = make_streamed(tmp_path)
    table.build_index("embedding", replace=True, **change)
    assert not any(record.get("overflow") for record in sidecar_state(stock)["segments"])
    assert only_index(stock.uri)["uncovered_rows"] == 0
    assert table.verify()["ok"]


def test_drop_takes_the_overflow_segments_too(tmp_path):
    stock, table = make_streamed(tmp_path)
    table.drop_index("embedding", partition={"category": "a"})
    assert (len(stock.index_entries()), segments_in(stock, "sidecar")) == (3, [])
    table.optimize()
    report = table.drop_index("embedding")
    assert report["indexes"] == [{"type": "ivf-flat", "location": "paimon", "segments": 5}]
    assert report["segments_removed"] == 5
    state = sidecar_state(stock)
    assert (state["segments"], state["definitions"], stock.index_entries()) == ([], [], [])


def test_an_index_that_a_stock_tool_drops_takes_its_overflow_segments_along(tmp_path):
    stock, table = make_streamed(tmp_path, metric="cosine")
    stock.stock().drop_global_index("embedding", "ivf-flat")
    table.refresh()
    assert table.info()["indexes"] == []
    assert table.search("embedding", QUERIES).report["segments_searched"] == 0
    table.optimize()
    assert (sidecar_state(stock)["segments"], stock.index_entries()) == ([], [])


def test_a_plan_from_before_the_overflow_segment_still_commits(tmp_path):
    stock, table = make_streamed(tmp_path)
    append_small(stock)
    table.refresh()
    segments = run_all(table.plan_index("embedding"))
    table.optimize()
    table.commit(segments)
    assert table.verify()["ok"]
    table.optimize()
    assert_index_answers(stock)


def test_optimize_mends_a_move_that_was_killed_between_its_commits(tmp_path):
    stock, table = make_streamed(tmp_path)
    shutil.copytree(stock.sidecar, tmp_path / "before")
    table.build_index("embedding", replace=True)
    shutil.rmtree(stock.sidecar)
    shutil.copytree(tmp_path / "before", stock.sidecar)
    assert (len(stock.index_entries()), len(segments_in(stock, "sidecar"))) == (16, 1)
    assert_index_answers(stock)
    assert lakedex.open(stock.uri).verify()["ok"]
    table.optimize()
    assert (len(stock.index_entries()), len(segments_in(stock, "sidecar"))) == (4, 1)
    assert_index_answers(stock)


def test_purge_builds_overflow_segments_anew(tmp_path):
    stock, table = make_streamed(tmp_path)
    before = {s["id"] for s in only_index(stock.uri)["segments"]}
    stock.delete([FIRST_ROWS + 1])
    assert table.optimize(purge=True)["indexes"][0]["rows_purged"] == 1
    index = only_index(stock.uri)
    assert not before & {s["id"] for s in index["segments"]}
    assert (len(index["segments"]), index["masked_rows"], index["uncovered_rows"]) == (5, 0, 0)
    assert_index_answers(stock)


def test_paimon_rust_scans_the_rows_of_overflow_segments(tmp_path):
    rows = make_rows(2 * FIRST_ROWS + SMALL_ROWS, fixed=False)
    stock = PaimonTable.create(
        tmp_path, rows[:FIRST_ROWS], partition_keys=["category"], options=SCANNING
    )
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 1})
    table.build_index("price", type="btree")
    short = rows.slice(FIRST_ROWS, SMALL_ROWS)
    stock.append(short)
    stock.append(rows[FIRST_ROWS + SMALL_ROWS :])
    table.optimize()
    assert len(sidecar_state(stock)["segments"]) == 2
    queries = np.array(short["embedding"][:4].to_pylist(), np.float32)
    truth, _ = nearest(stock.read(), queries, 5)
    assert recall(stock.search_rust("embedding", queries, 5), truth) == 1
    found = stock.rust_sql("SELECT id FROM {table} WHERE price < 100")
    expected = rows.filter(pc.less(rows["price"], 100))["id"].to_pylist()
    assert sorted(row["id"] for row in found) == expected
