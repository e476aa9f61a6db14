"""A search reflects the version asked for, whatever the indexes cover."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.paimon import PaimonTable
from support.searches import (
    ALL_LISTS,
    METRICS,
    QUERIES,
    assert_promise,
    assert_true_answer,
    indexed,
)
from support.tables import (
    each_format,
    make_rows,
    vector_array,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


@each_format()
def test_a_table_without_an_index_is_scanned(format, tmp_path):
    stock = format.create(tmp_path, make_rows(700))
    stock.append(make_rows(300, first_id=700))
    table, rows = lakedex.open(stock.uri), stock.read()
    for metric in METRICS:
        hits = table.search("embedding", QUERIES, metric=metric)
        assert_true_answer(hits, rows, metric=metric)
        assert (hits.report["index"], hits.report["metric"]) == (None, metric)


@each_format()
@pytest.mark.parametrize("metric", METRICS)
def test_appended_rows_merge_on_the_scale_of_the_index(format, metric, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    indexed(stock, metric=metric)
    stock.append(make_rows(600, first_id=1000))
    hits = lakedex.open(stock.uri).search("embedding", QUERIES, options=ALL_LISTS)
    assert_true_answer(hits, stock.read(), metric=metric)
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 600)


@each_format("can_delete", "has_versions")
def test_deleted_rows_never_appear(format, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    indexed(stock)
    stock.append(make_rows(200, first_id=1000))
    stock.delete([*range(0, 1200, 2)])
    assert assert_promise(stock, scanned=100)["index"] == "ivf-flat"
    info = lakedex.open(stock.uri).info()
    (index,) = info["indexes"]
    assert (info["rows"], index["covered_rows"], index["uncovered_rows"]) == (600, 500, 100)


@each_format("can_update")
def test_updated_rows_are_found_at_their_new_place(format, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    stock.append(make_rows(500, first_id=500))
    indexed(stock, shard_rows=500)
    stock.update(pa.table({"id": range(20), "embedding": vector_array(QUERIES)}))
    table = lakedex.open(stock.uri)
    (index,) = table.info()["indexes"]
    assert 500 <= index["covered_rows"] <= 980
    assert_promise(stock, scanned=index["stale_rows"] + index["uncovered_rows"])
    first = np.asarray(table.search("embedding", QUERIES, k=1).row_ids)[:, 0]
    assert first.tolist() == stock.row_ids(range(20))


@each_format()
def test_an_overwrite_leaves_nothing_of_the_old_rows(format, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    indexed(stock)
    stock.overwrite(make_rows(500, seed=7))
    assert assert_promise(stock, scanned=500)["index"] is None


@pytest.mark.slow
def test_compaction_costs_one_reading_even_when_the_history_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    stock = PaimonTable.create(tmp_path, make_rows(600))
    indexed(stock)
    for first in range(600, 1100, 100):
        stock.append(make_rows(100, first_id=first))
    stock.compact()
    for version in range(1, stock.version):
        (stock.path / f"snapshot/snapshot-{version}").unlink()

    def stages():
        seen = set()
        with pytest.warns(lakedex.LakedexWarning, match="lakedex optimize"):
            hits = lakedex.open(stock.uri).search(
                "embedding", QUERIES, options=ALL_LISTS, progress=lambda name, *_: seen.add(name)
            )
        assert_true_answer(hits, stock.read())
        assert hits.report["rows_scanned_exactly"] == 500
        return seen

    assert "checking rewritten files" in stages()
    assert "checking rewritten files" not in stages()
    (remembered,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    remembered.write_bytes(bytes(32))
    assert "checking rewritten files" in stages()


@each_format("has_versions")
def test_a_table_stays_at_its_version(format, tmp_path):
    stock = format.create(tmp_path, make_rows(300))
    version, before = stock.version, stock.read()
    table = lakedex.open(stock.uri)
    stock.append(make_rows(300, first_id=300))
    assert_true_answer(table.search("embedding", QUERIES), before)
    assert_true_answer(lakedex.open(stock.uri, at=version).search("embedding", QUERIES), before)
    table.refresh()
    assert_true_answer(table.search("embedding", QUERIES), stock.read())
