"""Delta tables from deltalake, some with edited logs. Spark's are in test_table_histories.py."""

import json
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.deletion_vectors import delta_vector
from support.delta import DeltaTable
from support.histories import assert_answers, assert_same_rows, build_indexes, our_ids, our_rows
from support.primitives import assert_filters, literal, rows_of_each_type
from support.tables import make_rows

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")


def rows(count=100, first_id=0):
    return make_rows(count, first_id=first_id, fixed=False)


@pytest.fixture
def stock(tmp_path):
    return DeltaTable.create(tmp_path, rows())


def action(stock, kind, version=0):
    return next(each[kind] for each in stock.actions(version) if kind in each)


def edit(stock, kind, version=0, **members):
    actions = stock.actions(version)
    for each in actions:
        each.get(kind, {}).update(members)
    stock.write_actions(version, actions)


def needs(*features):
    return {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": [*features]}


def grow(stock, versions):
    for version in range(1, versions + 1):
        stock.append(rows(10, 90 + 10 * version))


# ---- The log ----


@pytest.mark.parametrize("has_own_times", [False, True])
def test_versions_and_times(stock, has_own_times):
    grow(stock, 3)
    for version in range(4):
        seconds = 1_700_000_000 + 60 * version  # 2023-11-14 22:13:20
        is_own = has_own_times and version > 0
        if is_own:
            others = [each for each in stock.actions(version) if "commitInfo" not in each]
            first = {"commitInfo": {"inCommitTimestamp": 1000 * seconds}}
            stock.write_actions(version, [first, *others])
        os.utime(stock.log / f"{version:020}.json", (0, 5 if is_own else seconds))
    times = [
        "2023-11-14 22:14:19",
        "2023-11-14T22:14:20Z",
        "2023-11-14 23:15:30+01:00",
        "2030-01-01",
    ]
    for version, time in enumerate(times):
        for at in (version, time):
            table = lakedex.open(stock.uri, at=at)
            assert (table.version, table.info()["rows"]) == (version, 100 + 10 * version)
    for at, words in ((4, "from 0 to 3"), ("2023-11-14", "or before"), ("early", "no tags")):
        with pytest.raises(lakedex.NotFoundError, match=words):
            lakedex.open(stock.uri, at=at)


def test_a_checkpoint_replaces_the_commits_before_it(stock):
    grow(stock, 2)
    stock.delete([3, 105])
    stock.expire()
    first = stock.version
    stock.append(rows(10, 500))
    wanted = stock.read()
    (stock.log / f"{first:020}.json").unlink()
    (stock.log / "_last_checkpoint").write_text('{"version": 1, "size": 3}')
    table = lakedex.open(stock.uri)
    assert_same_rows(table, wanted)
    found = pa.table(table.query(select=["id"])).sort_by("id")
    assert found["_row_id"].to_pylist() == wanted["_row_id"].to_pylist()
    assert lakedex.open(stock.uri, at=first).info()["rows"] == 118
    with pytest.raises(lakedex.NotFoundError, match=f"from {first} to {first + 1}"):
        lakedex.open(stock.uri, at=2)


@pytest.mark.parametrize("damage", ["cut short", "a part is missing"])
def test_an_unfinished_checkpoint_is_passed_over(stock, damage):
    grow(stock, 2)
    stock.table.create_checkpoint()
    path = stock.log / f"{2:020}.checkpoint.parquet"
    if damage == "cut short":
        path.write_bytes(path.read_bytes()[:500])
    else:
        part = path.with_name(f"{2:020}.checkpoint.{1:010}.{2:010}.parquet")
        whole = pq.read_table(path)
        pq.write_table(whole.filter(whole["add"].is_null()), part)
        path.unlink()
    assert our_ids(lakedex.open(stock.uri)) == [*range(120)]
    (stock.log / f"{1:020}.json").unlink()
    with pytest.raises(lakedex.BadDataError, match=r"checkpoint"):
        lakedex.open(stock.uri)


def test_a_large_checkpoint_is_read_in_pieces(stock):
    chance, first = random.Random(1), action(stock, "add")
    adds = []
    for number in range(1, 3000):
        bounds = {"id": 1000 * number, "category": chance.randbytes(400).hex()}
        statistics = {"numRecords": number, "minValues": bounds, "maxValues": bounds}
        adds.append({"add": first | {"path": f"{number}.parquet", "stats": json.dumps(statistics)}})
    stock.write_actions(1, adds)
    stock.table.create_checkpoint()
    for commit in stock.log.glob("*.json"):
        commit.unlink()
    assert (stock.log / f"{1:020}.checkpoint.parquet").stat().st_size > 2 << 20
    for threads in (1, 3):
        table = lakedex.open(stock.uri, threads=threads)
        assert table.info()["rows"] == 100 + sum(range(3000))
        assert our_ids(table, "id < 1000") == [*range(100)]  # the other files do not exist


@pytest.mark.parametrize(
    "hint", ['{"version": 1}', '{"version": 2}', '{"version": 99}', '{"version": -1}', '{"ver', ""]
)
def test_the_last_checkpoint_is_only_a_hint(stock, hint):
    grow(stock, 1)
    stock.table.create_checkpoint()
    stock.append(rows(10, 110))
    stock.append(rows(10, 120))
    (stock.log / "_last_checkpoint").write_text(hint)
    assert our_ids(lakedex.open(stock.uri)) == [*range(130)]
    for version in range(3):
        assert our_ids(lakedex.open(stock.uri, at=version)) == [*range(100 + 10 * version)]
    with pytest.raises(lakedex.NotFoundError, match="from 0 to 3"):
        lakedex.open(stock.uri, at=4)


def test_a_commit_that_is_cut_short_is_an_error(stock):
    grow(stock, 1)
    path = stock.log / f"{1:020}.json"
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(lakedex.BadDataError, match=rf"{path.name}, line \d: it is cut short"):
        lakedex.open(stock.uri)


def test_a_refresh_reads_only_new_commits(stock):
    grow(stock, 1)
    table = lakedex.open(stock.uri)
    stock.append(rows(5, 110))
    (stock.log / f"{0:020}.json").write_text("not JSON")
    table.refresh()
    assert our_ids(table) == [*range(115)]


def test_a_table_that_is_made_again_is_another(stock, tmp_path):
    table = lakedex.open(stock.uri)
    build_indexes(table)
    shutil.rmtree(stock.log)
    DeltaTable.create(tmp_path, rows(30, 1000))
    table.refresh()
    assert table.info()["indexes"] == []
    assert assert_answers(table, rows(30, 1000)) == 30


def test_the_log_wins_over_iceberg_metadata_beside_it(stock):
    (stock.path / "metadata").mkdir()
    (stock.path / "metadata" / "v1.metadata.json").write_text("{}")
    assert lakedex.open(stock.uri).info()["format"] == "delta"


def test_files_without_statistics_at_absolute_paths(stock, tmp_path):
    outside = stock.data_files()[0].rename(tmp_path / "a b%20.parquet")
    edit(stock, "add", path=outside.as_uri(), stats=None)
    assert_answers(lakedex.open(stock.uri), rows())


def test_added_columns_are_null_in_older_files(stock):
    stock.append(rows(5, 100).append_column("note", [[{"a": 1}] * 5]), schema_mode="merge")
    assert_same_rows(lakedex.open(stock.uri), stock.read())


# ---- Deletion vectors ----


@pytest.mark.parametrize("storage", "iup")
def test_deletion_vectors(stock, storage):
    table = lakedex.open(stock.uri)
    build_indexes(table)
    whole = action(stock, "add")
    # Bounds may be of the live rows alone.
    tight = {"numRecords": 100, "minValues": {"id": 2}, "maxValues": {"id": 99}}
    masked = whole | {"deletionVector": delta_vector(stock, storage, [0, 1, 50])}
    masked["stats"] = json.dumps(tight)
    protocol = needs("deletionVectors") | {"writerFeatures": ["deletionVectors"]}
    stock.write_actions(1, [{"protocol": protocol}, {"add": masked}, {"remove": whole}])
    table.refresh()
    assert len(stock.read()) == 97
    assert assert_answers(table, stock.read()) == 0
    assert our_ids(table, "id < 2") == our_ids(table, "id < 2") == []
    stock.write_actions(2, [{"remove": masked}, {"add": whole}])
    table.refresh()
    assert our_ids(table, "id < 2") == [0, 1]


def test_a_damaged_deletion_vector_is_an_error(stock):
    edit(stock, "add", deletionVector=delta_vector(stock, "u", [5]))
    (path,) = stock.path.glob("ab/*.bin")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(lakedex.BadDataError, match=f"{path.name}.*checksum"):
        our_ids(lakedex.open(stock.uri))


# ---- Skipping ----


def with_one_file_left(stock, wanted_id):
    """Removes the others, so that a query which opens any fails."""
    for path in stock.data_files():
        if wanted_id not in pq.ParquetFile(path).read()["id"].to_pylist():
            path.unlink()
    return lakedex.open(stock.uri, threads=1)


@pytest.mark.parametrize("source", ["commits", "checkpoint", "columns"])
def test_bounds_of_each_type(source, tmp_path):
    options = {
        "delta.checkpoint.writeStatsAsJson": str(source != "columns").lower(),
        "delta.checkpoint.writeStatsAsStruct": str(source == "columns").lower(),
    }
    stock = DeltaTable.create(tmp_path, rows_of_each_type(-4, 3), options=options)
    for first in (-1, 2):
        stock.append(rows_of_each_type(first, 3))
    if source != "commits":
        stock.expire()
    wanted = rows_of_each_type(-4, 9)
    for column in wanted.column_names:
        assert_filters(lakedex.open(stock.uri), wanted, column)
    table = with_one_file_left(stock, 3)
    for column in {*wanted.column_names} - {"flag"}:
        assert our_ids(table, f'"{column}" = {literal(wanted[column][7].as_py())}') == [3]


def test_bounds_that_were_cut_or_widened_lose_no_row(tmp_path):
    wanted = rows_of_each_type(1, 3)
    stock = DeltaTable.create(tmp_path, wanted)
    statistics = json.loads(action(stock, "add")["stats"])
    statistics["minValues"] |= {"text": "501 é", "ratio": 0.1}
    statistics["maxValues"] |= {"text": "503 é/%20 \ufffd", "ratio": 0.3}
    edit(stock, "add", stats=json.dumps(statistics))
    schema = action(stock, "metaData")["schemaString"].replace('"float"', '"double"')
    edit(stock, "metaData", schemaString=schema)
    wanted = wanted.set_column(3, "ratio", wanted["ratio"].cast(pa.float64()))
    for column in ("text", "ratio"):
        assert_filters(lakedex.open(stock.uri), wanted, column)


@pytest.mark.parametrize("column", ["flag", "small", "ratio", "day", "local", "instant", "text"])
def test_partition_values(column, tmp_path):
    wanted = rows_of_each_type(-2, 5)
    wanted = wanted.set_column(9, "text", [[text[:12] for text in wanted["text"].to_pylist()]])
    stock = DeltaTable.create(tmp_path, wanted, partition_keys=[column])
    for _ in ("commits", "checkpoint"):
        assert_same_rows(lakedex.open(stock.uri), wanted)
        assert_filters(lakedex.open(stock.uri), wanted, column)
        stock.table.create_checkpoint()
    where = f'"{column}" = {literal(wanted[column][4].as_py())}'
    assert our_ids(with_one_file_left(stock, 2), where)[-1] == 2


# ---- Refusals ----


@pytest.mark.parametrize(
    ("kind", "members", "words"),
    [
        ("protocol", {"minReaderVersion": 4}, "reader version 4"),
        ("protocol", needs("timestampNtz", "somethingNew"), "feature 'somethingNew'"),
        ("protocol", needs("catalogManaged"), "catalogManaged.*cannot be read by path"),
        ("metaData", {"format": {"provider": "orc"}}, "orc"),
        ("add", {"path": "hdfs://a/b"}, "hdfs://a/b.*storage"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(stock, kind, members, words):
    edit(stock, kind, **members)
    with pytest.raises((lakedex.UnsupportedError, pa.ArrowNotImplementedError), match=words):
        our_rows(lakedex.open(stock.uri))


def test_a_commit_that_passes_the_memory_budget_is_refused_unread(stock):
    os.truncate(stock.log / f"{0:020}.json", 1 << 30)
    with pytest.raises(lakedex.InvalidArgumentError, match=r"0\.json must be read whole.*10\d\dM"):
        lakedex.open(stock.uri, memory="256M")
