"""The Python package: what goes in and comes out, errors, threads, signals and forks."""

import gc
import json
import os
import pickle
import signal
import warnings
from array import array
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from lakedex import _cluster
from support.paimon import PaimonTable
from support.tables import make_rows, nearest, vector_array

QUERIES = np.arange(48).reshape(3, 16) % 5
FLOATS = QUERIES.astype(np.float32)


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return PaimonTable.create(tmp_path_factory.mktemp("table"), make_rows(500))


@pytest.fixture(scope="module")
def table(stock):
    return lakedex.open(stock.path)


@pytest.fixture
def writable(tmp_path):
    return PaimonTable.create(tmp_path, make_rows(2000), partition_keys=["category"])


@pytest.fixture(scope="module")
def large_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    pq.write_table(make_rows(100_000, dimension=64), folder / "rows.parquet")
    return folder


FORMS = {
    **{name: QUERIES.astype(name) for name in ("f2", "f4", "f8", ">f4", "u1", "i8", ">i2")},
    "fortran": np.asfortranarray(FLOATS),
    "strided": np.repeat(QUERIES.astype(float), 2, axis=1)[:, ::2],
    "unaligned": np.frombuffer(b"x" + FLOATS.tobytes(), np.float32, offset=1).reshape(3, 16),
    "lists": QUERIES.tolist(),
    "tuples": tuple(map(tuple, FLOATS)),
    "arrays": list(FLOATS),
    "frame": pd.DataFrame(QUERIES),
    "series": pd.Series(list(FLOATS)),
    "arrow": vector_array(FLOATS),
    "polars": pl.Series(FLOATS),
}


@pytest.mark.parametrize("form", FORMS)
def test_queries_in_any_form(stock, table, form):
    row_ids, distances = nearest(stock.read(), FLOATS, 5)
    hits = table.search("embedding", FORMS[form], k=5)
    np.testing.assert_array_equal(np.asarray(hits.row_ids), row_ids, strict=True)
    np.testing.assert_allclose(np.asarray(hits.distances), distances, rtol=1e-5)
    assert hits.counts.tolist() == [5, 5, 5]


@pytest.mark.parametrize("query", [FLOATS[1], QUERIES[1].tolist(), array("d", FLOATS[1])])
def test_one_query(table, query):
    expected = table.search("embedding", FLOATS).row_ids.tolist()[1]
    assert table.search("embedding", query).row_ids.tolist() == [expected]


def test_no_queries(table):
    hits = table.search("embedding", FLOATS[:0], k=3)
    assert np.asarray(hits.row_ids).shape == (0, 3)
    assert pa.table(hits).num_rows == 0


@pytest.mark.parametrize(
    ("queries", "cause"),
    [
        ("cat", "not text"),
        (5, "not int"),
        (np.zeros((2, 2, 16)), "shape"),
        (FLOATS.astype(complex), "convert them"),
        ([[1, 2], [1]], "query 1 has 1 values"),
        ([[1, None]], "query 0 is not a vector of numbers"),
        ([1.0, 2.0], "16"),
        (FLOATS * np.nan, "NaN|finite"),
        (None, "like.row"),
    ],
)
def test_bad_queries(table, queries, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        table.search("embedding", queries)
    assert isinstance(caught.value, lakedex.Error)


def test_rows_reach_arrow_consumers_and_outlive_their_table(stock):
    with lakedex.Session(threads=1) as session, session.open(stock.uri) as opened:
        hits = opened.search("embedding", like_row=3, k=2, select=["id", "category"])
        rows = opened.query("id < 3", select="id")
    with pytest.raises(lakedex.InvalidArgumentError, match="closed"):
        opened.info()
    gc.collect()
    first = {"_query": 0, "_row_id": 3, "_distance": 0, "id": 3, "category": "d"}
    assert pa.table(hits).to_pylist()[0] == pl.DataFrame(hits).to_dicts()[0] == first
    assert duckdb.sql("SELECT sum(id) FROM rows").fetchall() == [(3,)]
    reader = pa.RecordBatchReader.from_stream(rows)
    del rows
    assert reader.read_all()["id"].to_pylist() == [0, 1, 2]


def test_keywords_reach_the_library(writable):
    table = lakedex.open(writable.path, memory=1 << 30, threads=2)
    built = table.build_index(
        "embedding", type="ivf-flat", partition={"category": "a"}, options={"nlist": 4}
    )
    assert (built["type"], built["rows_indexed"], table.version) == ("ivf-flat", 500, 2)
    assert table.optimize(target_bytes="1G")["version"] == table.version
    assert table.search("embedding", FLOATS, options={"nprobe": 2}).report["effort"] == 2
    assert table.search("embedding", FLOATS, exact=True).report["rows_scanned_exactly"] == 2000
    assert table.query("category = 'b'", count=True).report["count"] == 500
    assert table.eval("embedding", FLOATS, k=3)["queries"] == 3
    assert table.verify()["ok"]
    assert table.gc(older_than=timedelta(hours=1), dry_run=True)["dry_run"]
    assert table.drop_index("embedding")["segments_removed"] >= 1
    assert lakedex.open(writable.uri, at=2).info()["indexes"][0]["covered_rows"] == 500


def test_a_table_stays_at_its_version(writable):
    table = lakedex.open(writable.uri)
    writable.append(make_rows(10, first_id=2000))
    with pytest.raises(lakedex.ConflictError):
        table.build_index("embedding", if_latest=True)
    assert (table.version, table.info()["rows"]) == (1, 2000)
    table.refresh()
    assert (table.version, table.info()["rows"]) == (2, 2010)


def test_a_path_may_start_at_home(stock, monkeypatch):
    monkeypatch.setenv("HOME", str(stock.path.parent))
    assert lakedex.open(f"~/{stock.path.name}", temp_dir="~").info()["uri"] == stock.uri


def test_a_cluster_build_explains_its_plan(writable):
    grant = _cluster.Grant(1, "1G", None, (), (), None, ())
    report = _cluster.build_index(
        writable.uri,
        "embedding",
        lambda function, tasks, report: map(function, tasks),
        grant,
        slots=1,
        target_bytes=None,
        index_location=None,
        progress=None,
        keywords={"explain": True, "sidecar": True},
    )
    assert (report["rows_indexed"], report["explain"][0]) == (2000, "ivf-rq on embedding")


def test_errors_and_warnings(writable, tmp_path):
    with pytest.raises(lakedex.NotFoundError):
        lakedex.open(tmp_path / "absent")
    table = lakedex.open(writable.uri)
    with pytest.raises(lakedex.InvalidArgumentError, match=r"shard.rows"):
        table.build_index("embedding", shard_row=5)
    with pytest.raises(lakedex.InvalidArgumentError, match="as options="):
        table.build_index("embedding", nlist=4)
    with pytest.raises(lakedex.InvalidArgumentError, match="dict of names and values, not str"):
        table.build_index("embedding", options="nlist=4")
    with pytest.raises(lakedex.InvalidArgumentError, match="name comes first"):
        table.search(FLOATS, "embedding")
    with pytest.raises(TypeError, match="open it in the worker"):
        pickle.dumps(table)
    with pytest.raises(lakedex.InvalidArgumentError, match="not dict"):
        table.commit([{}])
    with pytest.warns(lakedex.LakedexWarning) as caught:
        table.build_index("price", type="bitmap", native=True)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(lakedex.LakedexWarning):
        table.build_index("id", type="bitmap", native=True)


def test_plans_tasks_and_segments_travel(writable):
    def travel(value):
        assert b"lakedex._" not in pickle.dumps(value)
        copy = pickle.loads(pickle.dumps(value))
        assert type(value).from_json(copy.to_json()) == value
        return copy

    table = lakedex.open(writable.uri)
    plan = travel(table.plan_index("embedding"))
    assert len(plan.tasks) == len(json.loads(plan.to_json())["tasks"]) == 4
    assert len(json.loads(plan.tasks[3].to_json())["tasks"]) == 1
    with pytest.raises(lakedex.InvalidArgumentError, match="4 tasks"):
        lakedex.Task.from_json(plan.to_json())
    with pytest.raises(lakedex.Error):
        lakedex.Segment.from_json(plan.to_json())
    segments = [travel(travel(task).run()) for task in plan.tasks]
    assert table.commit(iter(segments))["rows_indexed"] == 2000


def test_threads_share_a_table(table):
    expected = table.search("embedding", FLOATS).row_ids
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: table.search("embedding", FLOATS).row_ids, range(100))
    assert all(answer == expected for answer in answers)


def long_build(table, **keywords):
    table.build_index("embedding", options={"nlist": 2000}, **keywords)


def test_progress_may_cancel(large_folder):
    def stop(stage, done, total):
        raise LookupError(stage, done, total)

    table = lakedex.open(large_folder, threads=1)
    with pytest.raises(LookupError) as caught:
        long_build(table, progress=stop)
    assert list(map(type, caught.value.args)) == [str, int, int]
    assert table.info()["indexes"] == []


def test_ctrl_c_interrupts_a_call(large_folder):
    table = lakedex.open(large_folder, threads=1)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    with pytest.raises(KeyboardInterrupt):
        long_build(table)
    signal.signal(signal.SIGVTALRM, previous)
    table.refresh()
    assert table.info()["indexes"] == []


def test_another_thread_runs_meanwhile_and_may_cancel(large_folder):
    session = lakedex.Session(threads=1)
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(long_build, session.open(large_folder))
        while not build.done():
            session.cancel()
    with pytest.raises(lakedex.Error, match="cancel"):
        build.result()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_opens_its_own(stock, table):
    expected = table.search("embedding", FLOATS).row_ids
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.raises(lakedex.InvalidArgumentError, match="forked"):
                table.info()
            table.close()
            status = lakedex.open(stock.uri).search("embedding", FLOATS).row_ids != expected
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
@pytest.mark.parametrize("partition", [[], {}])
def test_an_empty_list_of_partitions_does_not_mean_all(tmp_path, partition):
    table = lakedex.open(
        PaimonTable.create(tmp_path, make_rows(8), partition_keys=["category"]).uri
    )
    table.build_index("price")
    for call in (table.drop_index, table.build_index):
        with pytest.raises(lakedex.InvalidArgumentError, match="partition is empty"):
            call("price", partition=partition)
    assert table.info()["indexes"][0]["covered_rows"] == 8
