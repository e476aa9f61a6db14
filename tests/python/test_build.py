"""Building and dropping an index in one process, on every table format."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pyarrow as pa
import pytest

import lakedex
from support.builds import (
    QUERIES,
    assert_index_answers,
    entries,
    index_digests,
    index_files,
    make_table,
    only_index,
)
from support.tables import clustered_vectors, each_format, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
PAIMON = table_format("paimon")


def build(stock, column="embedding", **keywords):
    return lakedex.open(stock.uri).build_index(column, **keywords)


def build_on_lists(stock, **keywords):
    """Lance's own indexes take only fixed-size lists, in which pypaimon cannot write a null."""
    return build(stock, sidecar=stock.path.suffix == ".lance", **keywords)


def with_vectors(rows, vectors):
    return rows.set_column(3, "embedding", pa.array(vectors, pa.list_(pa.float32())))


@each_format()
def test_a_second_build_covers_new_rows_with_the_first_ones_settings(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    first = build(stock, type="ivf-flat", metric="cosine", options={"nlist": 4})
    assert (first["committed"], first["rows_indexed"], first["segments_added"]) == (True, 500, 1)
    assert (first["location"] != "sidecar") == format.has_stock_index
    assert first["bytes"] == sum(path.stat().st_size for path in index_files(stock.uri))
    assert not (stock.sidecar / "jobs").exists()

    files = stock.files()
    assert not build(stock)["committed"]
    assert stock.files() == files

    stock.append(make_rows(100, first_id=500))
    second = build(stock)
    assert (second["type"], second["metric"], second["rows_indexed"]) == ("ivf-flat", "cosine", 100)
    assert only_index(stock.uri)["options"]["nlist"] in (4, "4")
    assert_index_answers(stock, metric="cosine")


@each_format()
def test_another_type_metric_or_option_needs_replace(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    build(stock, type="ivf-sq", options={"nlist": 4}, tasks=2)
    files = stock.files()
    for change in ({"type": "ivf-flat"}, {"metric": "dot"}, {"options": {"nlist": 8}}):
        with pytest.raises(lakedex.InvalidArgumentError, match="`replace`"):
            build(stock, **change)
    assert stock.files() == files

    version = stock.version if format.has_stock_index else None
    report = build(stock, type="ivf-flat", metric="dot", replace=True)
    assert (report["segments_added"], report["segments_removed"]) == (1, 2)
    assert version is None or stock.version == report["version"] == version + 1
    assert_index_answers(stock, metric="dot")


@each_format("has_stock_index")
def test_replace_moves_an_index_to_the_sidecar_where_it_stays(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build(stock, type="ivf-flat")
    with pytest.raises(lakedex.InvalidArgumentError, match="`replace`"):
        build(stock, sidecar=True)
    build(stock, type="ivf-sq", sidecar=True, replace=True)
    assert only_index(stock.uri)["location"] == "sidecar"
    stock.append(make_rows(50, first_id=250))
    assert build(stock)["location"] == "sidecar"
    build(stock, type="ivf-flat", replace=True)
    assert only_index(stock.uri)["location"] == "sidecar"
    assert_index_answers(stock)


@each_format()
def test_an_index_location_leaves_the_table_untouched(format, tmp_path):
    stock = make_table(format, tmp_path / "table", parts=1)
    before, location = entries(stock.path), tmp_path / "indexes"
    table = lakedex.open(stock.uri, index_location=location)
    assert table.build_index("embedding", type="ivf-flat")["location"] == "sidecar"
    assert_index_answers(stock, index_location=location)
    table.optimize()
    table.drop_index("embedding")
    table.gc(older_than=0)
    assert entries(stock.path) == before


def test_a_flag_wins_over_a_table_option_which_wins_over_the_default(tmp_path):
    options = {
        "ivf-flat.nlist": "3",
        "ivf-flat.distance.metric": "cosine",
        "global-index.row-count-per-shard": "300",
    }
    stock = make_table(PAIMON, tmp_path, parts=2, options=options)
    assert build(stock, type="ivf-flat")["metric"] == "cosine"
    assert int(only_index(stock.uri)["options"]["nlist"]) == 3
    assert stock.index_ranges("ivf-flat") == [(0, 299), (300, 499)]

    flags = {"metric": "l2", "shard_rows": 400, "options": {"ivf-flat.nlist": 5}}
    build(stock, replace=True, native=True, **flags)
    index = only_index(stock.uri)
    assert (index["metric"], int(index["options"]["nlist"])) == ("l2", 5)
    assert stock.index_ranges("ivf-flat") == [(0, 399), (400, 499)]

    stock.append(make_rows(50, first_id=500))  # The index now wins over the table's options.
    assert build(stock)["metric"] == "l2"


@each_format("has_stock_index")
def test_a_stock_index_is_continued(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1, rows=600)
    stock.build_index("embedding", "ivf-flat", metric="cosine")
    stock.append(make_rows(40, first_id=600))
    report = build(stock)
    assert (report["type"], report["metric"], report["rows_indexed"]) == ("ivf-flat", "cosine", 40)
    assert_index_answers(stock, metric="cosine")


@each_format("has_partitions")
def test_partitions_are_built_and_dropped_one_by_one(format, tmp_path):
    stock = format.create(tmp_path, make_rows(400), partition_keys=["category"])
    assert (
        build(stock, type="ivf-flat", partition=["category=a", "category=c"])["rows_indexed"] == 200
    )
    with pytest.raises(lakedex.InvalidArgumentError, match="beyond `partition`"):
        build(stock, metric="dot", partition="category=b", replace=True)
    with pytest.raises(lakedex.InvalidArgumentError, match="did you mean 'category'"):
        build(stock, partition="categry=a")
    with pytest.raises(lakedex.InvalidArgumentError, match="no partition"):
        build(stock, partition="category=z")
    assert build(stock, partition={"category": "b"})["rows_indexed"] == 100
    lakedex.open(stock.uri).drop_index("embedding", partition="category=b")
    assert only_index(stock.uri)["uncovered_rows"] == 200
    assert build(stock)["rows_indexed"] == 200
    assert_index_answers(stock)


@each_format()
def test_dead_segments_go_in_the_same_commit(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build(stock, type="ivf-flat")
    stock.overwrite(make_rows(120, first_id=1000))
    assert build(stock, type="ivf-flat")["rows_indexed"] == 120
    assert len(only_index(stock.uri)["segments"]) == 1
    assert_index_answers(stock)


@each_format("can_update")
def test_stale_rows_are_indexed_again(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    build(stock, type="ivf-flat", tasks=2)
    stock.update(make_rows(8, first_id=10, seed=12345).select(["id", "embedding"]))
    assert 8 <= build(stock)["rows_indexed"] <= 250
    index = only_index(stock.uri)
    assert (index["stale_rows"], index["uncovered_rows"]) == (0, 0)
    assert_index_answers(stock)


@each_format()
def test_null_vectors_are_skipped_and_an_all_null_segment_has_no_file(format, tmp_path):
    vectors = [list(v) if at % 10 == 0 else None for at, v in enumerate(clustered_vectors(300))]
    stock = format.create(tmp_path, with_vectors(make_rows(300), vectors))
    stock.append(with_vectors(make_rows(300, first_id=300), [None] * 300))
    assert build_on_lists(stock, type="ivf-flat", shard_rows=300)["segments_added"] == 1
    assert len(only_index(stock.uri)["segments"]) == 1
    assert lakedex.open(stock.uri).verify()["ok"]
    assert list(lakedex.open(stock.uri).search("embedding", QUERIES[0], k=100).counts) == [30]


@each_format()
def test_a_column_of_nulls_alone_builds_nothing(format, tmp_path):
    stock = format.create(tmp_path, with_vectors(make_rows(20), [None] * 20))
    assert build_on_lists(stock)["segments_added"] == 0
    assert only_index(stock.uri)["segments"] == []


@each_format()
def test_a_wrong_call_leaves_nothing(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    before = entries(stock.path)
    for column, keywords, message in [
        ("embeding", {}, "did you mean 'embedding'"),
        ("price", {"type": "ivf-flat"}, "indexes vectors"),
        ("price", {"metric": "l2"}, "for vector indexes"),
        ("embedding", {"type": "btree"}, "embedding"),
        ("embedding", {"type": "ivf-flta"}, "ivf-flat"),
        ("embedding", {"metric": "manhattan"}, "manhattan"),
        ("embedding", {"shard_rows": 0}, "shard.rows"),
        ("embedding", {"tasks": 0}, "tasks"),
        ("embedding", {"options": {"nlst": 4}}, "nlist"),
        ("embedding", {"partition": "a=b"}, "not partitioned"),
    ]:
        with pytest.raises(lakedex.Error, match=message):
            build(stock, column, **keywords)
    assert entries(stock.path) == before


@each_format()
def test_mixed_lengths_in_the_last_task_are_named_and_leave_nothing(format, tmp_path):
    # Far more rows than the sample takes, so that earlier tasks finish first.
    stock = format.create(tmp_path, make_rows(20000, fixed=False))
    vectors = [list(vector) for vector in clustered_vectors(20)]
    vectors[7:] = [[1.0] * 15] * 13
    stock.append(with_vectors(make_rows(20, first_id=20000), vectors))
    before = stock.files()
    row = stock.row_ids([20007])[0]
    with pytest.raises(lakedex.BadDataError, match=f"mixed: 13 of 20 .*row {row} .*length 15"):
        build_on_lists(stock, type="ivf-flat", shard_rows=20000, options={"nlist": 2})
    assert stock.files() == before


def test_the_default_type_is_one_that_the_format_supports(tmp_path):
    stock = table_format("lance").create(tmp_path, make_rows(300, dimension=4))
    assert build(stock)["type"] == "ivf-sq"
    with pytest.raises(lakedex.InvalidArgumentError, match="but btree indexes numbers"):
        build(stock, type="btree")
    with pytest.raises(lakedex.InvalidArgumentError, match="'nprobe'; there are nlist, bits"):
        build(stock, options={"nprobe": 4})


def test_a_path_that_is_not_utf8_is_refused_by_name(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=1)
    latin = os.fsencode(tmp_path) + b"/caf\xe9"
    shutil.copytree(os.fsencode(stock.path), latin)
    for table in ([latin], [stock.uri, "--index-location", latin]):
        done = subprocess.run(["lakedex", "build", *table, "price"], capture_output=True)
        assert (done.returncode, b"is not UTF-8; rename it" in done.stderr) == (2, True)


def test_a_budget_below_the_minimum_is_refused_with_the_minimum(tmp_path):
    stock = PAIMON.create(tmp_path, make_rows(600, dimension=2048))
    before = entries(stock.path)

    def build_within(memory):
        return lakedex.open(stock.uri, memory=memory).build_index("embedding", type="ivf-flat")

    with pytest.raises(lakedex.InvalidArgumentError, match=r"`memory=\d+M`") as refusal:
        build_within("33M")
    assert entries(stock.path) == before
    least = int(re.search(r"`memory=(\d+)M`", str(refusal.value))[1])
    with pytest.raises(lakedex.InvalidArgumentError):
        build_within(f"{least - 1}M")
    assert build_within(f"{least}M")["committed"]


@each_format()
@pytest.mark.parametrize(("column", "type"), [("embedding", "ivf-rq"), ("price", "btree")])
def test_the_bytes_depend_on_neither_threads_nor_workers(format, column, type, tmp_path):
    stock = make_table(format, tmp_path, parts=3, rows=700)
    digests = []
    for threads in (1, 3):
        lakedex.open(stock.uri, threads=threads).build_index(column, type=type, tasks=3)
        digests.append(index_digests(stock.uri))
        lakedex.open(stock.uri).drop_index(column)
    table = lakedex.open(stock.uri)
    tasks = table.plan_index(column, type=type, tasks=3).tasks
    table.commit(task.run(lakedex.Session(threads=2)) for task in reversed(tasks))
    assert digests[0] == digests[1] == index_digests(stock.uri)


def test_the_seed_decides_the_model(tmp_path):
    stock = make_table(PAIMON, tmp_path, parts=1, rows=2000)
    digests = []
    for seed in (1, 2, 1):
        build(stock, type="ivf-flat", replace=True, options={"seed": seed})
        digests.append(index_digests(stock.uri))
    assert digests[0] == digests[2] != digests[1]


KILLED_BUILD = """
import os, signal, sys, lakedex
def die_at_commit(stage, done, total):
    if stage == "commit":
        os.kill(os.getpid(), signal.SIGKILL)
lakedex.open(sys.argv[1]).build_index("embedding", type="ivf-flat", tasks=4, progress=die_at_commit)
"""


def kill_a_build(stock):
    killed = subprocess.run([sys.executable, "-c", KILLED_BUILD, stock.uri], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert lakedex.open(stock.uri).info()["indexes"] == []


@each_format()
def test_a_killed_build_resumes(format, tmp_path):
    stock = make_table(format, tmp_path)
    kill_a_build(stock)
    next(stock.sidecar.glob("jobs/*/task-*.json")).unlink()  # As if it had not finished.
    report = build(stock, type="ivf-flat", tasks=4)
    assert (report["segments_reused"], report["segments_added"]) == (3, 4)
    assert_index_answers(stock)


@each_format()
def test_gc_removes_what_a_killed_build_left(format, tmp_path):
    stock = make_table(format, tmp_path)
    before = entries(stock.path)
    kill_a_build(stock)
    assert lakedex.open(stock.uri).gc()["files"] == []
    assert lakedex.open(stock.uri).gc(older_than=0)["bytes"] > 0
    assert entries(stock.path) == before


@each_format()
@pytest.mark.parametrize("moment", ["clear jobs", "delete"])
def test_gc_takes_nothing_from_a_build_that_resumes_beside_it(format, moment, tmp_path):
    stock = make_table(format, tmp_path)
    kill_a_build(stock)
    reports = []

    def resume(stage, done, total):
        if stage == moment and not reports:
            reports.append(build(stock, type="ivf-flat", tasks=4))

    lakedex.open(stock.uri).gc(older_than=0, progress=resume)
    assert reports[0]["committed"]
    assert_index_answers(stock)


@each_format()
def test_a_cancelled_build_resumes(format, tmp_path):
    stock = make_table(format, tmp_path)

    def interrupt(stage, done, total):
        if stage == "commit":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build(stock, type="ivf-flat", tasks=4, progress=interrupt)
    assert lakedex.open(stock.uri).info()["indexes"] == []
    assert build(stock, type="ivf-flat", tasks=4)["segments_reused"] == 4


@each_format()
def test_drop_removes_one_index_and_keeps_its_files(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    files, version = index_files(stock.uri), table.version
    table.build_index("price", type="btree")
    with pytest.raises(lakedex.NotFoundError, match="no ivf-pq index"):
        table.drop_index("embedding", type="ivf-pq")
    assert table.drop_index("embedding")["segments_removed"] == 1
    assert [index["column"] for index in table.info()["indexes"]] == ["price"]
    assert all(path.exists() for path in files)
    if format.has_stock_index:
        assert_index_answers(stock, at=version)


@each_format()
def test_an_index_moves_with_its_table(format, tmp_path):
    stock = make_table(format, tmp_path / "here", parts=1)
    build(stock, type="ivf-flat")
    shutil.move(tmp_path / "here", tmp_path / "there")
    moved = format(tmp_path / "there" / stock.path.relative_to(tmp_path / "here"))
    assert_index_answers(moved)
    assert not build(moved)["committed"]
