"""Indexes in the sidecar: how they follow a table's files, where they live, and what gc keeps."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.folder import FolderTable
from support.paimon import PlainPaimonTable
from support.tables import clustered_vectors, each_format, make_rows, nearest

QUERIES = clustered_vectors(20, seed=99)


def build(uri, index_location=None, **keywords):
    table = lakedex.open(uri, index_location=index_location)
    return table.build_index("embedding", type="ivf-flat", **keywords)


def coverage(uri, **keywords):
    (index,) = lakedex.open(uri, **keywords).info()["indexes"]
    return index["covered_rows"], index["uncovered_rows"]


def rows_scanned(table, rows=None, **keywords):
    """Checks a search of every list against the truth; returns the rows no index served."""
    opened = lakedex.open(table.uri, **keywords)
    hits = opened.search("embedding", QUERIES, k=5, options={"nprobe": 10_000})
    truth, _ = nearest(table.read() if rows is None else rows, QUERIES, 5)
    np.testing.assert_array_equal(hits.row_ids, truth)
    return hits.report["rows_scanned_exactly"]


@pytest.fixture
def folder(tmp_path):
    table = FolderTable.create(tmp_path, make_rows(300))
    table.append(make_rows(200, first_id=300))
    table.append(make_rows(100, first_id=500))
    return table


@each_format()
def test_any_table_takes_an_index_location_and_is_left_untouched(format, tmp_path):
    table, location = format.create(tmp_path, make_rows(400)), tmp_path / "indexes"
    files = table.files()
    assert build(table.uri, location)["location"] == "sidecar"
    opened = lakedex.open(table.uri, index_location=location)
    opened.build_index("price", type="btree")
    assert opened.query("price < 100", count=True).report["filter_indexes"] == ["btree(price)"]
    assert opened.verify()["ok"]
    assert rows_scanned(table, index_location=location) == 0
    assert lakedex.open(table.uri).info()["indexes"] == []
    for column in ("embedding", "price"):
        opened.drop_index(column)
    opened.gc(older_than=0)
    assert table.files() == files
    assert [path.name for path in location.rglob("*") if path.is_file()] == ["4.json"]


@pytest.mark.parametrize("shard_rows", [None, 250])
def test_files_added_removed_and_rewritten(folder, shard_rows):
    build(folder.uri, shard_rows=shard_rows)
    assert rows_scanned(folder) == 0
    pq.write_table(make_rows(50, first_id=600), folder.path / "part-0.parquet")  # sorts first
    assert (coverage(folder.uri), rows_scanned(folder)) == ((600, 50), 50)
    (folder.path / "part-00000.parquet").unlink()
    assert (coverage(folder.uri), rows_scanned(folder)) == ((300, 50), 50)
    folder.update(make_rows(10, first_id=510, seed=7))
    assert (coverage(folder.uri), rows_scanned(folder)) == ((200, 150), 150)
    table = lakedex.open(folder.uri)
    table.optimize()
    assert table.verify()["ok"]
    assert (coverage(folder.uri), rows_scanned(folder)) == ((350, 0), 0)


def test_a_rewrite_that_keeps_the_size_and_the_footer_is_noticed(tmp_path):
    rows = make_rows(300).select(["id", "embedding"])
    table = FolderTable.create(
        tmp_path, rows, options={"compression": "none", "use_dictionary": False}
    )
    (path,) = table.data_files()
    build(table.uri)
    before = path.read_bytes()
    os.utime(path, (1, 1))
    with pytest.warns(lakedex.LakedexWarning, match="still valid"):
        assert rows_scanned(table) == 0

    pq.write_table(rows.take(np.arange(300)[::-1]), path, **table.options)
    after, footer = path.read_bytes(), 8 + int.from_bytes(before[-8:-4], "little")
    assert (len(after), after[-footer:]) == (len(before), before[-footer:])
    assert rows_scanned(table) == 300
    lakedex.open(table.uri).optimize()
    assert rows_scanned(table) == 0


def test_a_copied_table_keeps_its_indexes(folder, tmp_path):
    build(folder.uri)
    build(folder.uri, tmp_path / "indexes")
    copy = FolderTable(shutil.copytree(folder.path, tmp_path / "copy", copy_function=shutil.copy))
    shutil.copytree(folder.sidecar, copy.sidecar)
    shutil.rmtree(folder.path)
    for location in (None, tmp_path / "indexes"):
        with pytest.warns(lakedex.LakedexWarning, match="still valid"):
            assert rows_scanned(copy, index_location=location) == 0
        lakedex.open(copy.uri, index_location=location).optimize()
        hits = lakedex.open(copy.uri, index_location=location).search("embedding", QUERIES)
        assert (hits.report["rows_scanned_exactly"], hits.report["warnings"]) == (0, [])


def test_another_tables_index_location_is_refused(folder, tmp_path):
    build(folder.uri, tmp_path / "indexes")
    other = FolderTable.create(tmp_path / "other", make_rows(300, seed=5))
    with pytest.raises(lakedex.InvalidArgumentError, match=f"another table, {folder.uri}"):
        lakedex.open(other.uri, index_location=tmp_path / "indexes")


def test_names_that_are_not_utf8(tmp_path):
    with open(os.fsencode(tmp_path) + b"/caf\xe9 100%.parquet", "wb") as file:
        pq.write_table(make_rows(100), file)
    build(tmp_path)
    assert coverage(tmp_path) == (100, 0)


def test_racing_commits_all_land(tmp_path):
    columns = {f"c{number}": np.arange(100) for number in range(6)}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    tables = [lakedex.open(tmp_path) for _ in columns]
    with ThreadPoolExecutor(len(columns)) as pool:
        list(pool.map(lambda table, name: table.build_index(name, type="btree"), tables, columns))
    assert sorted(index["column"] for index in lakedex.open(tmp_path).info()["indexes"]) == [
        *columns
    ]


def test_a_slow_writer_cannot_take_a_number_that_gc_has_freed(folder):
    def interfere(stage, done, total):
        if stage == "commit" and not (folder.sidecar / "versions").exists():
            rival = lakedex.open(folder.uri)
            rival.build_index("id", type="btree")
            rival.build_index("price", type="btree")
            (folder.sidecar / "versions/1.json").unlink()

    build(folder.uri, progress=interfere)
    columns = [index["column"] for index in lakedex.open(folder.uri).info()["indexes"]]
    assert sorted(columns) == ["embedding", "id", "price"]
    assert sorted(os.listdir(folder.sidecar / "versions")) == ["2.json", "3.json"]


def test_gc_counts_age_from_the_commit_that_retired_a_file(folder):
    own = folder.sidecar
    build(folder.uri)
    (old,) = (own / "segments").iterdir()
    for path in own.rglob("*"):
        os.utime(path, (1, 1))
    build(folder.uri, replace=True)
    lakedex.open(folder.uri).gc(older_than="1h")
    assert old.exists()
    os.utime(own / "versions/2.json", (1, 1))
    lakedex.open(folder.uri).gc(older_than="1h")
    assert (old.exists(), os.listdir(own / "versions")) == (False, ["2.json"])
    assert rows_scanned(folder) == 0


def test_gc_keeps_what_an_old_version_of_the_table_opens_with(tmp_path):
    table = PlainPaimonTable.create(tmp_path, make_rows(300))
    first, rows = table.version, table.read()
    build(table.uri)
    build(table.uri, replace=True)
    table.overwrite(make_rows(200, first_id=1000))
    assert rows_scanned(table) == 200
    lakedex.open(table.uri).optimize()
    lakedex.open(table.uri).gc(older_than=0)
    assert sorted(os.listdir(table.path / "_lakedex/versions")) == ["2.json", "3.json"]
    assert (rows_scanned(table), rows_scanned(table, rows, at=first)) == (0, 0)

    (table.path / f"snapshot/snapshot-{first}").unlink()  # as expiry does
    lakedex.open(table.uri).gc(older_than=0)
    assert len(os.listdir(table.path / "_lakedex/segments")) == 1
    assert rows_scanned(table) == 0


def edit_version(folder, change):
    path = folder.sidecar / "versions/1.json"
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_a_newer_format_is_refused_by_name(folder):
    build(folder.uri)
    edit_version(folder, lambda content: content.update(lakedex_sidecar=3))
    with pytest.raises(lakedex.UnsupportedError, match=r"1\.json has sidecar format 3.*upgrade"):
        lakedex.open(folder.uri)


@pytest.mark.parametrize("path", ["../part-00000.parquet", "/part-00000.parquet", "segments/.."])
def test_a_path_that_leaves_the_sidecar_is_refused(folder, path):
    build(folder.uri)
    edit_version(folder, lambda content: content["segments"][0]["files"][0].update(path=path))
    with pytest.raises(lakedex.BadDataError, match=r"1\.json is damaged.*outside"):
        lakedex.open(folder.uri)


@pytest.mark.parametrize(
    "piece", [{"count": 301}, {"first": -1}, {"count": 2**63 - 1}, {"source": 1}]
)
def test_damaged_coverage_is_refused(folder, piece):
    build(folder.uri)
    edit_version(
        folder, lambda content: content["segments"][0]["coverage"]["pieces"][0].update(piece)
    )
    with pytest.raises(lakedex.BadDataError, match="coverage"):
        lakedex.open(folder.uri).search("embedding", QUERIES)
