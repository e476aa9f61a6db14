"""optimize and verify, on every table format."""

import json

import numpy as np
import pytest

import lakedex
from support.builds import (
    assert_index_answers,
    index_files,
    make_indexed_table,
    make_table,
    only_index,
    run_all,
)
from support.tables import each_format, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
PAIMON = table_format("paimon")


def problems(stock):
    report = lakedex.open(stock.uri).verify()
    assert report["ok"] == (report["problems"] == [])
    return report["problems"]


@each_format()
def test_optimize_covers_new_rows_and_merges_every_index(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=3, tasks=3)
    table.build_index("price", type="btree", tasks=2)
    stock.append(make_rows(60, first_id=750))
    report = table.optimize()
    assert (report["rows_indexed"], report["segments_added"]) == (60, 2)
    assert [index["rows_indexed"] for index in report["indexes"]] == [60, 60]
    assert report["segments_removed"] == 5
    for index in table.info()["indexes"]:
        assert (len(index["segments"]), index["covered_rows"]) == (1, 810)
    assert_index_answers(stock)
    assert problems(stock) == []
    files = stock.files()
    assert not table.optimize()["committed"]
    assert stock.files() == files


@each_format()
def test_optimize_keeps_to_its_target(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, tasks=4)
    size = only_index(stock.uri)["segments"][0]["bytes"]
    report = table.optimize(target_bytes=int(2.5 * size), explain=True)
    assert report["segments_added"] == 2
    assert any("target size" in line for line in report["explain"])


def test_optimize_keeps_to_the_tables_shard_size(tmp_path):
    options = {"global-index.row-count-per-shard": "400"}
    stock, table = make_indexed_table(PAIMON, tmp_path, parts=2, options=options)
    stock.append(make_rows(400, first_id=500))
    table.optimize()
    assert stock.index_ranges("ivf-flat") == [(0, 399), (400, 799), (800, 899)]


@each_format("can_update")
def test_optimize_rebuilds_stale_rows(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=2)
    stock.update(make_rows(8, first_id=10, seed=12345).select(["id", "embedding"]))
    assert problems(stock) == []
    assert table.optimize()["rows_indexed"] >= 8
    assert_index_answers(stock)


@each_format("has_stock_index", "can_delete")
def test_optimize_sheds_deleted_rows_once_they_are_many(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=2)
    table.build_index("price", type="btree")
    sizes = [index["bytes"] for index in table.info()["indexes"]]
    stock.delete(list(range(10)))
    assert not table.optimize()["committed"]
    stock.delete(list(range(10, 500, 2)))
    assert table.optimize()["segments_added"] == 2
    assert sum(index["bytes"] for index in table.info()["indexes"]) < 0.7 * sum(sizes)
    assert not table.optimize()["committed"]
    assert_index_answers(stock)
    assert problems(stock) == []


@each_format("overwrite_keeps_indexes")
def test_optimize_follows_an_overwrite(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=2, tasks=2)
    if stock.path.suffix == ".lance":  # Its own overwrite drops the indexes in its manifest.
        table.build_index("embedding", sidecar=True, replace=True)
    stock.overwrite(make_rows(100, first_id=900))
    table.optimize()
    assert [segment["rows"] for segment in only_index(stock.uri)["segments"]] == [100]
    assert_index_answers(stock)


def test_optimize_drops_the_index_of_a_dropped_column(tmp_path):
    from pypaimon.schema.schema_change import SchemaChange

    stock, table = make_indexed_table(PAIMON, tmp_path, parts=1)
    stock.alter(SchemaChange.drop_column("embedding"))
    assert table.optimize()["segments_removed"] == 1
    assert stock.index_entries() == []


@pytest.mark.slow
@pytest.mark.parametrize("proof", ["history", "content", "stock history"])
def test_optimize_stamps_a_compacted_segment_and_keeps_its_file(proof, tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=2)
    table = lakedex.open(stock.uri)
    if proof == "stock history":
        stock.build_index("embedding", "ivf-flat")
    else:
        table.build_index("embedding", type="ivf-flat")
    files = index_files(stock.uri)
    stock.append(make_rows(50, first_id=500))
    stock.compact()
    if proof == "content":
        stock.java("expire", keep=1)
    compacted = stock.version
    assert table.optimize(target_bytes=1)["rows_indexed"] == 50
    assert set(files) < set(index_files(stock.uri))
    stamps = [entry["_GLOBAL_INDEX"]["_SOURCE_META"] for entry in stock.index_entries()]
    assert [int.from_bytes(stamp[8:16]) for stamp in stamps] == [compacted] * 2
    assert not table.optimize(target_bytes=1)["committed"]
    assert_index_answers(stock)


@each_format()
@pytest.mark.parametrize(
    ("column", "type"), [("embedding", "ivf-rq"), ("price", "btree"), ("category", "bitmap")]
)
def test_verify_finds_a_flipped_bit_anywhere(format, column, type, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    table = lakedex.open(stock.uri)
    table.build_index(column, type=type)
    assert problems(stock) == []
    random = np.random.default_rng(0)
    for path in index_files(stock.uri):
        whole = path.read_bytes()
        size = len(whole)
        for offset in {0, *range(max(size - 64, 0), size, 3), *random.integers(size, size=30)}:
            damaged = bytearray(whole)
            damaged[offset] ^= 1 << random.integers(8)
            path.write_bytes(damaged)
            report = table.verify()
            assert not report["ok"], f"byte {offset} of {size} in {path.name}"
            assert "--replace" in report["problems"][0]["message"]
        path.write_bytes(whole)
    assert table.verify()["ok"]


@each_format()
def test_verify_names_a_missing_file_and_replace_repairs_it(format, cli, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=2, tasks=2)
    path = index_files(stock.uri)[-1]
    path.unlink()
    assert [problem["file"] for problem in problems(stock)] == [str(path)]
    cli("verify", stock.uri, status=1)
    table.build_index("embedding", replace=True)
    cli("verify", stock.uri)
    assert_index_answers(stock)


def commit_edited(stock, edit):
    """Commits the first of two segments, after `edit` has had both records."""
    table = lakedex.open(stock.uri)
    segments = run_all(table.plan_index("embedding", type="ivf-flat", tasks=2))
    first, second = (json.loads(segment.to_json()) for segment in segments)
    edit(first["segment"], second["segment"], table)
    table.commit([lakedex.Segment.from_json(json.dumps(first))])


@each_format()
def test_verify_finds_a_segment_that_lacks_rows_it_claims(format, tmp_path):
    def claim_all(record, _, table):
        (whole,) = json.loads(table.plan_index("embedding", type="ivf-flat").to_json())["tasks"]
        record.update(coverage=whole["coverage"], rows=whole["rows"])

    stock = make_table(format, tmp_path, parts=2)
    commit_edited(stock, claim_all)
    (problem,) = problems(stock)
    assert "lacks 250 rows" in problem["message"]


@each_format()
def test_verify_finds_a_segment_built_from_other_values(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    commit_edited(stock, lambda record, other, _: record.update(notes=other["notes"]))
    (problem,) = problems(stock)
    assert "values" in problem["message"]


@each_format("has_stock_index")
def test_verify_passes_stock_indexes(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1, rows=600)
    stock.build_index("embedding", "ivf-flat")
    stock.build_index("price", "btree")
    report = lakedex.open(stock.uri).verify()
    assert (report["segments_checked"], report["problems"], report["warnings"]) == (2, [], [])
