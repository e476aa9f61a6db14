"""A plugin type gets what a built-in one has. The mocks are in tests/plugins."""

import pickle
import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.peers import require_program
from support.plugins import (
    SOURCES,
    mock_btree,
    mock_flat,
    numbers,
    parquet_folder,
)
from support.tables import beside, clustered_vectors, each_format, make_rows, nearest, table_format

FILTERS = [
    "n = 37",
    "n <> 37",
    "n < 10",
    "NOT n >= 10",
    "n BETWEEN 20 AND 30",
    "n NOT BETWEEN 20 AND 90",
    "n > 20 AND n < 30 AND id < 400",
    "n IS NULL",
    "n IS NOT NULL",
    "NOT (n < 50 OR id > 100)",
    "n = 1 OR n IS NULL",
]


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Gives the methods that the mocks have run since it was last called."""
    log = tmp_path / "calls.log"
    monkeypatch.setenv("MOCK_LOG", str(log))

    def take():
        log.touch()
        methods = log.read_text().split()
        log.unlink()
        return methods

    return take


def assert_filters_agree(table, rows):
    for where in FILTERS:
        found = table.query(where, select="id")
        expected = duckdb.from_arrow(rows).filter(where).project("id").fetchall()
        assert sorted(pa.table(found)["id"].to_pylist()) == sorted(id for (id,) in expected), where
        assert found.report["filter_indexes"] == ["mock-btree(n)"], where


def rows_scanned(table, where):
    return table.query(where, count=True).report["rows_scanned"]


def segments_of(table):
    (index,) = table.info()["indexes"]
    return index["segments"]


@each_format()
@pytest.mark.parametrize("answers", ["exact", "at_most", "at_least"])
def test_each_exactness_gives_the_rows_of_a_scan(format, answers, tmp_path):
    stock = format.create(tmp_path, numbers(1000))
    built = lakedex.open(stock.uri, plugins=mock_btree()).build_index(
        "n", type="mock-btree", options={"answers": answers}
    )
    assert built["location"] == "sidecar"
    table = lakedex.open(stock.uri, plugins=mock_btree())
    least, most = {"exact": (0, 0), "at_most": (10, 30), "at_least": (900, 1000)}[answers]
    assert least <= rows_scanned(table, "n = 37") <= most
    stock.append(numbers(50, 1000))
    table.refresh()
    assert_filters_agree(table, stock.read())
    assert table.verify()["ok"]


@pytest.fixture
def folder(tmp_path):
    return parquet_folder(tmp_path / "table", numbers(1000))


@pytest.fixture
def indexed(folder):
    table = lakedex.open(folder, plugins=mock_btree())
    table.build_index("n", type="mock-btree")
    return table


def test_a_declined_predicate_is_scanned(indexed):
    report = indexed.query("n IN (1, 50)", count=True).report
    assert (report["count"], report["rows_scanned"], report["filter_indexes"]) == (16, 1000, [])


def test_a_plugin_that_is_never_exact_is_rechecked(indexed, monkeypatch):
    monkeypatch.setenv("MOCK_FAULT", "never exact")
    assert rows_scanned(indexed, "n = 37") == indexed.query("n = 37", count=True).report["count"]


def test_info_shows_statistics_details_and_options(indexed, folder, cli):
    (index,) = indexed.info()["indexes"]
    assert index["options"] == {"answers": "exact"}
    assert index["segments"][0]["statistics"] == {"entries": 1000, "nulls": 143}
    assert index["segments"][0]["details"] == {"answers": "exact"}
    assert '"nulls": 143' in cli("info", folder, "--plugin", mock_btree()).stdout


def test_the_index_file_is_arrow_ipc_in_order(indexed, folder):
    (file,) = beside(folder).rglob("*rows.arrow")
    stored = pa.ipc.open_stream(file.read_bytes()).read_all()
    expected = numbers(1000).sort_by([("n", "ascending"), ("id", "ascending")])
    assert stored.to_pydict() == {
        "value": expected["n"].to_pylist(),
        "id": expected["id"].to_pylist(),
    }


def test_another_session_does_not_see_the_plugin(indexed, folder):
    def types(session):
        return [plugin["type"] for plugin in session.list_plugins()["plugins"]]

    assert types(lakedex.Session(plugins=mock_btree())) == ["ngram", "lumina", "mock-btree"]
    assert types(lakedex.Session()) == ["ngram", "lumina"]
    with pytest.raises(lakedex.InvalidArgumentError, match="unknown index type 'mock-btree'"):
        lakedex.open(folder).build_index("id", type="mock-btree")


@pytest.mark.parametrize(
    ("variable", "value", "warning"),
    [
        (None, None, "mock-btree"),
        ("MOCK_FAULT", "older plugin", "format version 2, and it reads up to 1"),
        ("MOCK_DETAILS_TYPE", "other.btree", "is of type test.btree"),
    ],
)
def test_without_its_plugin_an_index_is_scanned_and_kept(
    indexed, folder, monkeypatch, variable, value, warning
):
    with monkeypatch.context() as patch:
        if variable:
            patch.setenv(variable, value)
        table = lakedex.open(folder, plugins=mock_btree() if variable else None)
        with pytest.warns(lakedex.LakedexWarning, match=warning):
            report = table.query("n = 37", count=True).report
        assert (report["count"], report["filter_indexes"]) == (8, [])
        table.build_index("id", type="btree")
        with pytest.warns(lakedex.LakedexWarning, match=warning):
            table.optimize()
        table.gc(older_than=0)
    assert rows_scanned(lakedex.open(folder, plugins=mock_btree()), "n = 37") == 0


@pytest.mark.parametrize(
    ("deletes", "appends", "variant", "expected"),
    [
        (True, False, "", ["remap"]),
        (False, True, "", ["update"]),
        (False, True, "needs old rows", ["update"]),
        (True, True, "", ["remap", "update"]),
        (True, False, "cannot remap", ["train_index"]),
        (True, False, "shortest structs", ["train_index"]),
    ],
)
def test_optimize_remaps_and_updates(
    tmp_path, calls, monkeypatch, deletes, appends, variant, expected
):
    monkeypatch.setenv("MOCK_FAULT", variant)
    stock = table_format("paimon").create(tmp_path, numbers(1000))
    table = lakedex.open(stock.uri, plugins=mock_btree(), temp_dir=tmp_path)
    table.build_index("n", type="mock-btree", options={"answers": "at_most"})
    if deletes:
        stock.delete(list(range(100, 700)))
    if appends:
        stock.append(numbers(300, 1000))
    calls()
    table.optimize()
    writers = [call for call in calls() if call in ("train_index", "remap", "update")]
    assert writers[appends:] == expected  # new rows first get a segment of their own
    assert len(segments_of(table)) == 1
    assert table.info()["indexes"][0]["options"] == {"answers": "at_most"}
    assert_filters_agree(table, stock.read())
    assert table.verify()["ok"]
    assert not list(tmp_path.glob("lakedex-scratch-*"))


def test_a_distributed_build_names_no_library(tmp_path):
    stock = table_format("paimon").create(tmp_path, numbers(1000))
    table = lakedex.open(stock.uri, plugins=mock_btree())
    plan = table.plan_index("n", type="mock-btree", shard_rows=400)
    assert "libmock" not in plan.to_json()
    tasks = pickle.loads(pickle.dumps(plan.tasks))
    with pytest.raises(lakedex.InvalidArgumentError, match="mock-btree"):
        tasks[0].run()
    worker = lakedex.Session(plugins=mock_btree())
    assert table.commit([task.run(session=worker) for task in tasks])["segments_added"] == 3
    assert_filters_agree(table, stock.read())


def test_a_plugin_reports_progress_and_is_cancelled(folder):
    class StopError(Exception):
        pass

    def stop_in_plugin(stage, done, total):
        if (stage, total) == ("mock rows", 1000):
            raise StopError

    table = lakedex.open(folder, plugins=mock_btree())
    with pytest.raises(StopError):
        table.build_index("n", type="mock-btree", progress=stop_in_plugin)
    assert table.info()["indexes"] == []
    assert not list(beside(folder).rglob("*rows.arrow"))


@each_format()
def test_a_vector_plugin_is_filtered_rescored_and_merged(format, tmp_path, calls):
    stock = format.create(tmp_path, make_rows(3000))
    stock.append(make_rows(3000, first_id=3000))
    table = lakedex.open(stock.uri, plugins=mock_flat())
    plan = table.plan_index("embedding", type="mock-flat", shard_rows=3000)
    segments = [task.run(session=lakedex.Session(plugins=mock_flat())) for task in plan.tasks]
    merges = table.plan_segments(segments, target_bytes="1G").tasks
    table.commit([task.run(session=lakedex.Session(plugins=mock_flat())) for task in merges])
    assert [call for call in calls() if call != "search_one"] == [
        "train_model",
        "train_index",
        "train_index",
        "merge",
    ]
    assert segments_of(table)[0]["statistics"] == {"files": 1}

    queries = clustered_vectors(5, seed=9)
    if format.has_stable_row_ids:  # the others rewrite their files
        stock.delete(list(range(0, 6000, 3)))
    table.refresh()
    rows = stock.read()
    for where in (None, "category <> 'b'"):
        hits = table.search("embedding", queries, where=where)
        kept = rows if where is None else rows.filter(pa.compute.field("category") != "b")
        row_ids, distances = nearest(kept, queries, 10)
        assert hits.report["index"] == "mock-flat"
        assert "search_one" in calls()
        np.testing.assert_array_equal(hits.row_ids, row_ids)
        np.testing.assert_allclose(hits.distances, distances, rtol=1e-4)
    with pytest.raises(lakedex.InvalidArgumentError, match="does not support the metric dot"):
        table.build_index("embedding", type="mock-flat", metric="dot", replace=True)


@pytest.mark.slow
def test_a_plugin_in_rust(folder, tmp_path):
    library = tmp_path / "libnulls.so"
    flags = ["--edition=2021", "--crate-type=cdylib", "-Cpanic=abort"]
    command = [require_program("rustc"), *flags, "-o", library, SOURCES / "null_index.rs"]
    subprocess.run(command, check=True)
    assert lakedex.check_plugin(library)["ok"]
    table = lakedex.open(folder, plugins=library)
    table.build_index("n", type="rust-nulls")
    report = table.query("n IS NOT NULL", count=True).report
    assert (report["count"], report["rows_scanned"]) == (857, 0)
    assert report["filter_indexes"] == ["rust-nulls(n)"]
