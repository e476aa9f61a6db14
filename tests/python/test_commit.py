"""Commits against other writers. The stage "commit" starts after an attempt's checks and before
its publish, so a writer that runs in the progress callback lands between two attempts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import lakedex
from support.builds import assert_index_answers, make_table, only_index, run_all
from support.tables import each_format, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")


def build_against(stock, rival, **keywords):
    """Builds an index, with `rival` run just before the first attempt publishes."""
    pending = [rival]

    def interfere(stage, done, total):
        if stage == "commit" and pending:
            pending.pop()()

    table = lakedex.open(stock.uri)
    return table.build_index("embedding", type="ivf-flat", progress=interfere, **keywords)


def updates(stock, column):
    return lambda: stock.update(make_rows(3, first_id=5, seed=99).select(["id", column]))


@each_format()
def test_a_commit_survives_an_append(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    assert build_against(stock, lambda: stock.append(make_rows(30, first_id=250)))["committed"]
    index = only_index(stock.uri)
    assert (index["covered_rows"], index["uncovered_rows"]) == (250, 30)
    assert stock.read().num_rows == 280


@each_format("has_stock_index", "can_delete")
def test_a_commit_survives_a_delete(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    assert build_against(stock, lambda: stock.delete(list(range(0, 250, 3))))["committed"]
    assert_index_answers(stock)


@each_format("has_stock_index", "can_update")
def test_an_update_never_leaves_old_values_in_use(format, tmp_path):
    """A format either rewrites the rows in place, or deletes them and appends new ones."""
    stock = make_table(format, tmp_path, parts=1)
    try:
        build_against(stock, updates(stock, "embedding"))
    except lakedex.ConflictError as error:
        assert "rewritten" in str(error)
        assert lakedex.open(stock.uri).info()["indexes"] == []
    else:
        assert "paimon" not in format.__module__
        index = only_index(stock.uri)
        assert (index["covered_rows"], index["uncovered_rows"]) == (247, 3)


@each_format("has_stock_index")
@pytest.mark.parametrize("rival", ["append", "update", "index"])
def test_if_latest_refuses_any_newer_version(format, rival, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    version = stock.version
    action = {
        "append": lambda: stock.append(make_rows(30, first_id=250)),
        "update": updates(stock, "price"),
        "index": lambda: lakedex.open(stock.uri).build_index("price", type="btree", native=True),
    }[rival]
    with pytest.raises(lakedex.ConflictError, match="`if_latest`"):
        build_against(stock, action, if_latest=True)
    assert stock.version == version + 1


@each_format()
@pytest.mark.parametrize("rival_type", ["ivf-flat", "ivf-sq"])
def test_a_rival_index_on_the_column_wins(format, rival_type, tmp_path):
    stock = make_table(format, tmp_path, parts=2)

    def rival():
        lakedex.open(stock.uri).build_index("embedding", type=rival_type, tasks=2)

    with pytest.raises(lakedex.ConflictError, match=r"overlap|another index"):
        build_against(stock, rival)
    index = only_index(stock.uri)
    assert (index["type"], len(index["segments"])) == (rival_type, 2)


@each_format("has_stock_index")
def test_a_stock_rival_wins(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1, rows=600)
    with pytest.raises(lakedex.ConflictError, match="overlap"):
        build_against(stock, lambda: stock.build_index("embedding", "ivf-flat"))
    assert_index_answers(stock)


@each_format()
def test_an_index_on_another_column_is_kept(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build_against(stock, lambda: lakedex.open(stock.uri).build_index("price", type="btree"))
    indexes = lakedex.open(stock.uri).info()["indexes"]
    assert sorted(index["column"] for index in indexes) == ["embedding", "price"]


@each_format()
def test_an_identical_build_shares_the_segments(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    reports = []

    def twin():
        reports.append(lakedex.open(stock.uri).build_index("embedding", type="ivf-flat"))

    assert not build_against(stock, twin)["committed"]
    assert (reports[0]["committed"], reports[0]["segments_reused"]) == (True, 1)
    assert_index_answers(stock)


def test_a_refused_build_keeps_the_files_that_its_twin_committed(tmp_path):
    stock = make_table(table_format("paimon"), tmp_path, parts=1)
    damaged = stock.path / "snapshot" / f"snapshot-{stock.version + 2}"

    def twin():
        lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
        damaged.write_text("{")

    with pytest.raises(lakedex.BadDataError):
        build_against(stock, twin)
    damaged.unlink()
    assert_index_answers(stock)


@each_format()
def test_gc_spares_a_commit_in_flight(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    reports = []
    build_against(stock, lambda: reports.append(lakedex.open(stock.uri).gc(older_than=0)))
    assert reports[0]["files"] == []
    assert reports[0]["files_of_running_jobs"] > 0
    assert_index_answers(stock)


@each_format()
def test_committers_of_disjoint_segments_all_land(format, tmp_path):
    stock = make_table(format, tmp_path, parts=6, rows=100)
    segments = run_all(lakedex.open(stock.uri).plan_index("embedding", type="ivf-flat", tasks=6))
    with ThreadPoolExecutor(6) as threads:
        reports = list(threads.map(lambda one: lakedex.open(stock.uri).commit([one]), segments))
    assert [report["segments_added"] for report in reports] == [1] * 6
    assert len(only_index(stock.uri)["segments"]) == 6
    assert_index_answers(stock)


@each_format()
def test_committing_again_changes_nothing(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    table, other = lakedex.open(stock.uri), lakedex.open(stock.uri)
    segments = run_all(table.plan_index("embedding", type="ivf-flat", tasks=2))
    assert table.commit(segments[:1])["segments_added"] == 1
    assert table.commit(segments)["segments_added"] == 1
    files = stock.files()
    assert not other.commit(segments, if_latest=True)["committed"]
    assert stock.files() == files
    assert other.info()["indexes"][0]["covered_rows"] == 500
