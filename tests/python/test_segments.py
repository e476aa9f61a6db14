"""The three public steps: plans, tasks, merges, and what a commit refuses."""

import json
import os
import pickle

import numpy as np
import pytest

import lakedex
from support.builds import QUERIES, assert_index_answers, make_table, only_index, run_all
from support.tables import each_format, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
PAIMON = table_format("paimon")


def content(document):
    return json.loads(document.to_json())


def plan_flat(stock, **keywords):
    return lakedex.open(stock.uri).plan_index("embedding", type="ivf-flat", **keywords)


def new_files(stock, before):
    """The index files among those that are not in `before`."""
    added = stock.files() - before
    return sorted((stock.path / path).resolve() for path in added if "jobs" not in path.parts)


def merge(table, segments, target_bytes="1G"):
    return run_all(table.plan_segments(segments, target_bytes=target_bytes))


@each_format()
def test_segments_are_written_in_place_and_the_commit_moves_nothing(format, tmp_path):
    stock = make_table(format, tmp_path)
    before = stock.files()
    plan = lakedex.Plan.from_json(plan_flat(stock, tasks=4).to_json())
    segments = [pickle.loads(pickle.dumps(task)).run() for task in plan.tasks]
    assert max(len(segment.to_json()) for segment in segments) < 4096
    written = {path: path.stat().st_ino for path in new_files(stock, before)}
    report = lakedex.open(stock.uri).commit(pickle.loads(pickle.dumps(segments)))
    assert (report["segments_added"], report["rows_indexed"]) == (4, 1000)
    named = [path for segment in only_index(stock.uri)["segments"] for path in segment["files"]]
    assert {str(path): inode for path, inode in written.items()} == {
        path: os.stat(path).st_ino for path in named
    }
    assert_index_answers(stock)
    assert plan_flat(stock).tasks == ()


@each_format()
def test_the_command_runs_the_same_steps(format, cli, tmp_path):
    stock = make_table(format, tmp_path / "table", parts=2)

    def save(name, *arguments):
        (tmp_path / name).write_text(cli(*arguments).stdout)
        return tmp_path / name

    plan = save("plan.json", "plan", stock.uri, "embedding", "--type", "ivf-flat", "--tasks", 2)
    segments = [save(f"{task}.json", "segment", "build", plan, task) for task in (0, 1)]
    assert "0 to 1" in cli("segment", "build", plan, 2, status=2).stderr
    merges = save("merge.json", "segment", "plan", stock.uri, *segments, "--target-bytes", "1G")
    merged = save("merged.json", "segment", "build", merges, 0)
    assert cli.json("commit", stock.uri, merged)["rows_indexed"] == 500
    assert "overlap" in cli("commit", stock.uri, *segments, status=3).stderr
    assert_index_answers(stock)


@each_format()
def test_tasks_are_balanced_by_bytes(format, tmp_path):
    def rows(first_id, width):
        text = [np.random.default_rng([first_id, at]).bytes(width).hex() for at in range(100)]
        return make_rows(100, first_id=first_id).set_column(1, "category", [text])

    stock = format.create(tmp_path, rows(0, 600))
    for part, width in enumerate([600, 50, 50, 50, 50, 50, 50, 50, 50], 1):
        stock.append(rows(100 * part, width))
    tasks = content(plan_flat(stock, tasks=3))["tasks"]
    assert len(tasks) == 3
    assert sum(task["rows"] for task in tasks) == 1000
    assert max(task["bytes"] for task in tasks) < 1.7 * min(task["bytes"] for task in tasks)
    assert max(task["rows"] for task in tasks) > 3 * min(task["rows"] for task in tasks)


def test_no_segment_is_planned_to_reach_2_gib(tmp_path):
    stock = table_format("parquet").create(tmp_path, make_rows(4000, dimension=1024))
    (source,) = stock.data_files()
    for copy in range(1, 300):
        os.link(source, source.with_name(f"copy-{copy}.parquet"))
    rows = [task["rows"] for task in content(plan_flat(stock, options={"nlist": 2}))["tasks"]]
    assert rows == [400_000] * 3  # Of 4 KiB each, so two tasks would not do.


def test_a_small_run_gets_a_model_of_its_own(tmp_path):
    rows = make_rows(30000).set_column(1, "category", [["a"] * 29990 + ["b"] * 10])
    stock = PAIMON.create(tmp_path, rows, partition_keys=["category"])
    plan = plan_flat(stock)
    shares = {task["rows"]: task.get("shares_model", False) for task in content(plan)["tasks"]}
    assert shares == {29990: True, 10: False}
    lakedex.open(stock.uri).commit(run_all(plan))
    smallest = min(segment["bytes"] for segment in only_index(stock.uri)["segments"])
    assert smallest < os.path.getsize(content(plan)["model"]["path"])
    assert_index_answers(stock)


@each_format()
def test_a_plan_made_again_reuses_finished_tasks(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    before = stock.files()
    first = plan_flat(stock, tasks=2).tasks[0].run()
    files = new_files(stock, before)
    again = plan_flat(stock, tasks=2)
    assert content(again.tasks[0].run()) == content(first)
    assert new_files(stock, before) == files

    files[0].write_bytes(files[0].read_bytes()[:-1])
    segments = run_all(again)
    assert content(segments[0])["segment"]["id"] != content(first)["segment"]["id"]
    lakedex.open(stock.uri).commit(segments)
    assert_index_answers(stock)


def test_a_damaged_model_is_refused_and_planning_again_mends_it(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=1)
    plan = plan_flat(stock)
    with open(content(plan)["model"]["path"], "r+b") as model:
        model.write(b"damage")
    with pytest.raises(lakedex.BadDataError, match=r"model .* plan again"):
        plan.tasks[0].run()
    assert plan_flat(stock) == plan
    lakedex.open(stock.uri).commit(run_all(plan))
    assert_index_answers(stock)


@each_format()
@pytest.mark.parametrize("type", ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"])
def test_equal_models_join_without_the_data_and_join_again(format, type, tmp_path):
    stock = make_table(format, tmp_path / "table")
    data = [stock.path / path for path in stock.files() if path.suffix in (".parquet", ".lance")]
    table = lakedex.open(stock.uri)
    segments = run_all(table.plan_index("embedding", type=type, tasks=4))
    table.commit(segments)
    apart = table.search("embedding", QUERIES, options={"nprobe": 3})

    heads = {}
    for path in data:  # Their footers stay, and with them what names the files.
        times = path.stat()
        with path.open("r+b") as file:
            heads[path] = (file.read(times.st_size // 2), times)
            file.seek(4)
            file.write(bytes(times.st_size // 2 - 4))
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    (merged,) = merge(table, merge(table, segments[:2]) + merge(table, segments[2:]))
    for path, (head, times) in heads.items():
        with path.open("r+b") as file:
            file.write(head)
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))

    report = table.commit([merged])
    assert (report["segments_added"], report["segments_removed"]) == (1, 4)
    joined = table.search("embedding", QUERIES, options={"nprobe": 3})
    assert joined.report["segments_searched"] == 1
    np.testing.assert_array_equal(joined.row_ids, apart.row_ids)
    assert content(merged)["segment"]["notes"]["values"][0] == 1000
    assert table.verify()["problems"] == []


@each_format()
def test_different_models_merge_from_the_data(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    segments = [
        plan_flat(stock, tasks=2, options={"seed": task}).tasks[task].run() for task in (0, 1)
    ]
    table = lakedex.open(stock.uri)
    assert table.commit(merge(table, segments))["segments_added"] == 1
    assert_index_answers(stock)


@each_format()
@pytest.mark.parametrize("type", ["btree", "bitmap"])
def test_scalar_segments_merge(format, type, tmp_path):
    stock = make_table(format, tmp_path)
    table = lakedex.open(stock.uri)
    table.commit(merge(table, run_all(table.plan_index("price", type=type, tasks=4))))
    assert len(only_index(stock.uri)["segments"]) == 1
    report = table.query("price < 100", count=True).report
    assert (report["count"], report["rows_scanned"]) == (100, 0)
    assert table.verify()["problems"] == []


def test_a_damaged_input_does_not_pass_into_a_merge(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=2)
    before = stock.files()
    segments = run_all(plan_flat(stock, tasks=2))
    path = new_files(stock, before)[0]
    path.write_bytes(path.read_bytes()[:-2000] + bytes(2000))
    table = lakedex.open(stock.uri)
    with pytest.warns(lakedex.LakedexWarning, match="indexed again"):
        table.commit(merge(table, segments))
    assert_index_answers(stock)


@each_format()
def test_the_target_decides_the_groups(format, tmp_path):
    stock = make_table(format, tmp_path)
    table = lakedex.open(stock.uri)
    segments = run_all(plan_flat(stock, tasks=4))
    alone = run_all(table.plan_segments(segments))
    assert [content(s)["segment"] for s in alone] == [content(s)["segment"] for s in segments]
    with pytest.raises(lakedex.InvalidArgumentError, match="above 0"):
        table.plan_segments(segments, target_bytes=0)
    size = sum(file["size"] for file in content(segments[0])["segment"]["files"])
    pairs = table.plan_segments(reversed(segments), target_bytes=int(2.5 * size))
    assert [len(task["inputs"]) for task in content(pairs)["tasks"]] == [2, 2]
    assert "target size" in content(pairs)["tasks"][1]["apart"]
    table.commit(run_all(pairs))
    assert_index_answers(stock)


def test_the_planner_says_why_segments_cannot_be_joined(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=3)
    first, _, last = run_all(plan_flat(stock, tasks=3))
    with pytest.warns(lakedex.LakedexWarning, match="cannot be joined: .+"):
        plan = lakedex.open(stock.uri).plan_segments([first, last], target_bytes="1G")
    assert len(plan.tasks) == 2


@each_format()
def test_wrong_segment_lists_are_refused_with_the_table_unchanged(format, tmp_path):
    stock, other = (make_table(format, tmp_path / name, parts=2) for name in ("one", "other"))
    table = lakedex.open(stock.uri)
    first, second = run_all(plan_flat(stock, tasks=2))

    def second_of(column, **keywords):
        return table.plan_index(column, tasks=2, **keywords).tasks[1].run()

    cases = {
        "empty": [],
        "duplicate": [first, second, first],
        "0 and 1 overlap": [second, plan_flat(stock).tasks[0].run()],
        "mixed columns": [first, second_of("price", type="btree")],
        "mixed types": [first, second_of("embedding", type="ivf-sq")],
        "mixed metrics": [first, second_of("embedding", type="ivf-flat", metric="dot")],
        "another table": [first, plan_flat(other, tasks=2).tasks[1].run()],
    }
    files = stock.files()
    for message, segments in cases.items():
        for step in (table.commit, table.plan_segments):
            with pytest.raises(lakedex.InvalidArgumentError, match=message):
                step(segments)
    assert stock.files() == files


@each_format()
def test_a_short_or_missing_file_is_refused(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    before = stock.files()
    segments = run_all(plan_flat(stock))
    path = new_files(stock, before)[0]
    table = lakedex.open(stock.uri)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(lakedex.BadDataError, match=f"{path.name} is too short"):
        table.commit(segments)
    path.unlink()
    with pytest.raises(lakedex.NotFoundError, match=f"{path.name} is missing"):
        table.commit(segments)
    assert lakedex.open(stock.uri).info()["indexes"] == []


@each_format()
def test_rows_rewritten_since_the_plan_are_a_conflict(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    table = lakedex.open(stock.uri)
    segments = run_all(plan_flat(stock))
    stock.overwrite(make_rows(250, seed=7))
    files = stock.files()
    for step in (table.commit, table.plan_segments):
        with pytest.raises(lakedex.ConflictError, match="rewritten since the plan"):
            step(segments)
    assert stock.files() == files


@each_format("has_stock_index")
@pytest.mark.parametrize("later_commits", [0, 1])
def test_another_version_under_the_planned_number_is_a_conflict(format, later_commits, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    plan = plan_flat(stock)
    segments = run_all(plan)
    stock.roll_back()
    stock.append(make_rows(250, first_id=250, seed=7))
    for later in range(later_commits):
        stock.append(make_rows(10, first_id=500 + 10 * later))
    table = lakedex.open(stock.uri)
    for step in (table.commit, table.plan_segments, lambda _: run_all(plan)):
        with pytest.raises(lakedex.ConflictError, match="rolled back"):
            step(segments)
    assert table.build_index("embedding", type="ivf-flat")["segments_reused"] == 0
    assert table.verify()["ok"]


@each_format("has_stock_index", "can_delete")
def test_a_rollback_that_brings_deleted_rows_back_is_a_conflict(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    stock.delete(list(range(100)))
    segments = run_all(plan_flat(stock))
    stock.roll_back()
    with pytest.raises(lakedex.ConflictError, match="rolled back"):
        lakedex.open(stock.uri).commit(segments)


def test_a_commit_survives_the_expiry_of_the_planned_version(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=1)
    segments = run_all(plan_flat(stock))
    stock.append(make_rows(10, first_id=250))
    (stock.path / "snapshot/snapshot-1").unlink()
    assert lakedex.open(stock.uri).commit(segments)["committed"]


def test_a_dropped_column_is_a_conflict_and_a_renamed_one_is_not(tmp_path):
    from pypaimon.schema.schema_change import SchemaChange

    stock = make_table(PAIMON, tmp_path, parts=1)
    table = lakedex.open(stock.uri)
    vectors, prices = run_all(plan_flat(stock)), run_all(table.plan_index("price"))
    stock.alter(SchemaChange.drop_column("price"), SchemaChange.rename_column("embedding", "v"))
    with pytest.raises(lakedex.ConflictError, match="'price' has been dropped"):
        table.commit(prices)
    table.commit(vectors)
    assert only_index(stock.uri)["column"] == "v"


def test_a_change_of_type_must_be_committed_whole(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=2)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-sq", tasks=2)
    segments = run_all(plan_flat(stock, tasks=2, replace=True))
    with pytest.raises(lakedex.ConflictError, match="all of the plan's segments"):
        table.commit(segments[:1])
    assert table.commit(segments)["segments_removed"] == 2
    assert_index_answers(stock)


def test_hand_made_and_newer_documents_are_refused(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=1)
    plan = plan_flat(stock)
    good, segment = content(plan), content(plan.tasks[0].run())
    files = stock.files()
    for document, message in [
        ({}, "not a plan"),
        ([], "not a plan"),
        (segment, "not a plan"),
        ({**good, "tasks": None}, "empty"),
        ({**good, "tasks": [{}]}, "task 0 .* empty"),
        ({**good, "tasks": [{"inputs": []}]}, "task 0 .* empty"),
        ({**good, "tasks": [{**good["tasks"][0], "rows": 7}]}, "7 rows"),
        ({**good, "tasks": [{**good["tasks"][0], "coverage": {}}]}, "."),
        ({**good, "table": {}}, "damaged"),
        ({**good, "index": {}}, "index"),
        ({**good, "index": {**good["index"], "options": {"nlist": "-1"}}}, "nlist"),
        ({**good, "job": None}, "no job"),
        ({**good, "version": 2}, "newer format version 2"),
    ]:
        with pytest.raises(lakedex.Error, match=message):
            run_all(lakedex.Plan.from_json(json.dumps(document)))
    for document, message in [
        (good, "not a segment"),
        ({**segment, "segment": {}}, "empty"),
        ({**segment, "version": 2}, "newer format version 2"),
    ]:
        with pytest.raises(lakedex.Error, match=message):
            lakedex.Segment.from_json(json.dumps(document))
    assert stock.files() == files
