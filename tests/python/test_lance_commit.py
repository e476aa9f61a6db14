"""Merges, commits and gc on Lance datasets, in the cases where stock Lance fails."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest

import lakedex
from support.lance import LanceTable, each_id_scheme
from support.lance_indexes import (
    EVERY_PARTITION,
    IVF_TYPES,
    QUERIES,
    assert_right_answers,
    ids_where,
    index_of,
    run_tasks,
    stock_segments,
)
from support.tables import make_rows, nearest, recall


@each_id_scheme
@pytest.mark.parametrize("type", IVF_TYPES)
def test_segments_merge_and_merge_again(format, type, tmp_path):
    table = format.create(tmp_path, make_rows(2000))
    ours = lakedex.open(table.uri)

    def merge(segments):
        (task,) = ours.plan_segments(segments, target_bytes="1G").tasks
        return task.run()

    def stock_answers():
        return table.search("embedding", QUERIES, 10, options=EVERY_PARTITION)

    segments = run_tasks(table, type=type, tasks=4, options={"nlist": 4})
    merged = merge([merge(segments[::2]), merge(segments[1::2])])
    ours.commit(segments)
    apart = stock_answers()
    ours.drop_index("embedding")
    ours.commit([merged])
    assert len(table.segments()) == 1
    assert recall(stock_answers(), apart) >= 0.99


def test_a_segment_with_a_missing_file_is_refused(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(1000))
    segments = stock_segments(table, "embedding", "IVF_FLAT", [[0, 1]], num_partitions=2)
    segments += run_tasks(table, type="ivf-flat")
    for path in table.path.glob("_indices/*/auxiliary.idx"):
        path.unlink()
    for segment in segments:
        with pytest.raises(lakedex.NotFoundError, match=r"auxiliary\.idx is missing"):
            lakedex.open(table.uri).commit([segment])
    assert table.version == 1


@each_id_scheme
@pytest.mark.parametrize("change", ["compact", "defer", "replace", "overwrite", "restore"])
def test_a_segment_of_rows_that_changed_is_refused(format, change, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    table.delete([5])
    segments = run_tasks(table, "price") + stock_segments(table, "price", "BTREE", [[0, 1]])
    {
        "compact": table.compact,
        "defer": lambda: table.compact(defer_index_remap=not table.has_stable_row_ids),
        "replace": lambda: table.replace_column("price", lambda ids: ids.astype(np.int32)),
        "overwrite": lambda: table.overwrite(make_rows(1000, first_id=1)),
        "restore": table.stock(1).restore,
    }[change]()
    version = table.version
    for segment in segments:
        with pytest.raises(lakedex.ConflictError, match="rewritten since the plan"):
            lakedex.open(table.uri).commit([segment])
    assert table.version == version


@each_id_scheme
def test_a_segment_survives_changes_to_other_rows_and_columns(format, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    table.delete([5])
    segments = run_tasks(table, type="ivf-flat")
    table.delete([6, 700])
    table.append(make_rows(100, first_id=1000))
    table.stock().update({"price": "1"}, "id = 9")
    table.replace_column("price", lambda ids: ids.astype(np.int32))
    lakedex.open(table.uri).commit(segments)
    assert index_of(table)["covered_rows"] == 996
    assert_right_answers(table)
    assert lakedex.open(table.uri).verify()["problems"] == []


@each_id_scheme
def test_committers_of_disjoint_segments_all_land(format, tmp_path):
    table = format.create(tmp_path, make_rows(2000))
    segments = run_tasks(table, type="ivf-flat", tasks=8)
    tables = [lakedex.open(table.uri) for _ in segments]
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda ours, segment: ours.commit([segment]), tables, segments))
    assert sorted(report["version"] for report in reports) == list(range(2, 10))
    assert len(table.segments("embedding_idx")) == 8
    assert len(list(table.path.glob("_transactions/*"))) == 9
    assert_right_answers(table)


def test_a_slow_commit_does_not_take_a_version_that_was_cleaned_up(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    table.stock().tags.create("planned", 1)  # Without it the segment could not be proved.

    def overtake(stage, done, total):
        if stage == "commit" and table.version == 1:
            table.delete([1])
            table.delete([2])
            table.stock().cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)

    assert lakedex.open(table.uri).build_index("price", progress=overtake)["version"] == 4
    assert [each["version"] for each in table.stock().versions()] == [1, 3, 4]
    assert table.query("price < 300") == ids_where(table.read(), 0, 300)


def test_overlapping_segments_are_never_written(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(1000))
    first, second = stock_segments(table, "price", "BTREE", [[0, 1], [1, 2]])
    ours = lakedex.open(table.uri)
    with pytest.raises(lakedex.InvalidArgumentError, match="overlap"):
        ours.commit([first, second])
    ours.commit([first])
    with pytest.raises(lakedex.ConflictError, match="overlap"):
        ours.commit([second])
    table.append(make_rows(10, first_id=1000))
    assert len(table.segments()) == 1


@each_id_scheme
def test_segments_that_pylance_built_are_committed_and_merged(format, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    ours = lakedex.open(table.uri)
    halves = [[0, 1], [2, 3]]
    report = ours.commit(stock_segments(table, "price", "BTREE", halves, name="by_price"))
    assert (report["type"], report["column"], report["rows_indexed"]) == ("btree", "price", 1000)
    assert table.query("price < 300") == ids_where(table.read(), 0, 300)

    quantized = stock_segments(table, "embedding", "IVF_SQ", halves, num_partitions=4, metric="dot")
    assert ours.commit(quantized)["metric"] == "dot"
    assert table.stock().describe_indices()[1].details["metric_type"] == "DOT"
    ours.drop_index("embedding")
    # pylance cannot merge these, since each worker chose its own range.
    ours.commit([task.run() for task in ours.plan_segments(quantized, target_bytes="1G").tasks])
    assert len(table.segments("embedding_idx")) == 1
    truth, _ = nearest(table.read(), QUERIES, 10, metric="dot")
    found = table.search("embedding", QUERIES, 10, options={**EVERY_PARTITION, "metric": "dot"})
    assert recall(found, truth) > 0.9


def test_gc_spares_what_a_branch_or_another_tool_holds(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    ours = lakedex.open(table.uri)
    ours.build_index("price")
    (branched,) = table.segments()
    table.stock().create_branch("a/b")
    ours.build_index("price", replace=True)
    (abandoned,) = table.segments()
    ours.drop_index("price")
    (foreign,) = stock_segments(table, "id", "BTREE", [[0]])
    assert ours.gc(older_than="0s")["files"] == []
    for manifest in sorted(table.path.glob("_versions/*.manifest"))[1:]:
        manifest.unlink()
    shutil.rmtree(table.path / "_indices" / abandoned.uuid)
    # Only a segment from after the missing versions is known never to have been committed.
    for path in table.path.rglob("*"):
        os.utime(path, (1, 1))
    os.utime(table.path / "_indices" / branched.uuid / "page_data.lance", (2, 2))
    os.utime(table.path / "_indices" / foreign.uuid / "page_data.lance", (2, 2))
    run_tasks(table, "category", type="bitmap")
    shutil.rmtree(table.path / "_lakedex/jobs")
    removed = ours.gc(older_than="0s")["files"]
    assert {path.name for path in table.path.glob("_indices/*")} == {branched.uuid, foreign.uuid}
    assert [path.split("/")[-1] for path in removed if "_indices" in path] == [
        "bitmap_page_lookup.lance"
    ]
    assert str(table.path / f"_lakedex/notes/{abandoned.uuid}.json") in removed
    assert sum(path.endswith(".txn") for path in removed) == 2


def test_gc_of_a_branch_spares_what_a_branch_made_from_it_holds(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    table.stock().create_branch("a/b")
    ours = lakedex.open(table.path / "tree/a/b")
    version = ours.build_index("price")["version"]
    table.stock().create_branch("c", ("a/b", version))
    ours.drop_index("price")
    for manifest in sorted(table.path.glob("tree/a/b/_versions/*.manifest"))[1:]:
        manifest.unlink()
    os.utime(min(table.path.glob("tree/a/b/_versions/*.manifest")), (1, 1))
    ours.gc(older_than="0s")
    assert LanceTable(table.path / "tree/c").query("price = 919") == [1]


def test_what_a_killed_commit_leaves_harms_nobody_and_is_collected(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(10))
    name = ".lakedex-5e1f360d-93d4-4dd6-9e07-ced8335fd8e2.tmp"
    leftovers = [table.path / folder / name for folder in ("_transactions", "_versions")]
    for path in leftovers:
        path.write_bytes(b"half")
    table.append(make_rows(10, first_id=10))
    assert len(table.stock().versions()) == 2
    assert sorted(lakedex.open(table.uri).gc(older_than="0s")["files"]) == list(map(str, leftovers))
