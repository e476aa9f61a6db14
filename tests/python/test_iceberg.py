"""Iceberg tables from pyiceberg. Delete files need Spark, and are in test_table_histories.py."""

import datetime as dt
import gzip
import json
import os
import shutil
import time
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from lakedex._remote import Grant, Join
from support.builds import run_all
from support.histories import (
    assert_answers,
    assert_same_rows,
    assert_survives,
    build_indexes,
    our_ids,
    our_rows,
)
from support.iceberg import IcebergTable
from support.peers import require_module
from support.primitives import assert_filters, literal, rows_of_each_type
from support.tables import make_rows

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")
types = require_module("pyiceberg.types")


def rows(count=100, first_id=0):
    return make_rows(count, first_id=first_id, fixed=False)


@pytest.fixture
def stock(tmp_path):
    return IcebergTable.create(tmp_path, rows())


def edit_metadata(stock, change):
    metadata = json.loads(stock.metadata.read_text())
    change(metadata)
    stock.metadata.write_text(json.dumps(metadata))


edit_manifests = IcebergTable.edit_manifests


# ---- Versions ----


@pytest.mark.parametrize("format", ["1", "2"])
def test_snapshots_tags_branches_and_times(format, tmp_path):
    stock = IcebergTable.create(tmp_path, rows(), options={"format-version": format})
    first = stock.table.current_snapshot()
    build_indexes(lakedex.open(stock.uri))
    time.sleep(0.003)
    with stock.changing() as table:
        manage = table.manage_snapshots().create_tag(first.snapshot_id, "early")
        manage.create_branch(first.snapshot_id, "side").commit()
        table.append(rows(10, 500), branch="side")
        table.append(rows(50, 100))
        table.update_schema().add_column("note", types.StringType()).commit()
    lakedex.open(stock.uri).optimize()
    lakedex.open(stock.uri).gc(older_than=0)
    moment = dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(milliseconds=first.timestamp_ms)
    for at in (first.snapshot_id, "early", moment.isoformat()):
        table = lakedex.open(stock.uri, at=at)
        assert table.version == first.snapshot_id
        assert assert_answers(table, rows()) == 0
    side = lakedex.open(stock.uri, at="side")
    assert our_ids(side) == [*range(100), *range(500, 510)]
    assert "note" in our_rows(side).column_names
    assert assert_answers(lakedex.open(stock.uri, at="main"), stock.read()) == 0
    for at, words in (("eerly", "did you mean 'early'"), (5, "'5'"), ("2001-01-01", "or before")):
        with pytest.raises(lakedex.NotFoundError, match=words):
            lakedex.open(stock.uri, at=at)


def test_an_index_outlasts_an_upgrade_of_the_format(tmp_path):
    """The first version has no sequence numbers, and the second starts them at 1."""
    stock = IcebergTable.create(tmp_path, rows(), options={"format-version": "1"})
    table, first = lakedex.open(stock.uri), stock.version
    build_indexes(table)
    plan = table.plan_index("category", type="bitmap")
    with stock.changing() as changed, changed.transaction() as change:
        change.upgrade_table_version(2)
    stock.append(rows(50, 100))
    table.commit(run_all(plan))
    table.drop_index("category")
    assert assert_survives(table, stock.read())["rows_indexed"] == 50
    assert assert_answers(lakedex.open(stock.uri, at=first), rows()) == 0


def test_an_empty_table_keeps_its_index(tmp_path):
    stock = IcebergTable.create(tmp_path, rows(0))
    table = lakedex.open(stock.uri)
    assert (table.version, table.info()["rows"], table.info()["format"]) == (0, 0, "iceberg")
    build_indexes(table)
    stock.append(rows())
    table.optimize()
    assert assert_answers(table, stock.read()) == 0


def test_row_ids_are_places_in_the_order_of_the_manifests(stock):
    stock.append(rows(50, 100))
    stock.delete([3])
    found = pa.table(lakedex.open(stock.uri).query(select=["id"])).sort_by("id")
    assert found["_row_id"].to_pylist() == stock.read()["_row_id"].to_pylist()


def test_deletes_apply_only_to_rows_that_came_before_them(stock):
    stock.append(rows(50, 100))
    table = lakedex.open(stock.uri)
    build_indexes(table)
    wanted = stock.read()
    stock.add_delete_files(positions=[1, 2], ids=[7, 120], vector=[3])
    stock.append(rows(1, 7))
    table.refresh()
    assert our_ids(table) == sorted({*wanted["id"].to_pylist()} - {1, 2, 103, 120})


# ---- Which metadata file is current ----


def test_a_metadata_file_that_only_a_catalog_can_vouch_for_draws_a_warning(stock):
    stock.hint.unlink()
    with pytest.warns(lakedex.LakedexWarning, match=f"{stock.metadata.name}.*did not accept"):
        table = lakedex.open(stock.uri)
    build_indexes(table)
    assert assert_answers(lakedex.open(stock.metadata), stock.read()) == 0


def test_a_hint_that_lags_vouches_for_nothing(stock):
    stock.table.append(rows(5, 100))
    with pytest.warns(lakedex.LakedexWarning, match="did not accept"):
        assert lakedex.open(stock.uri).info()["rows"] == 105


def test_two_commits_of_one_number_are_refused_unless_one_is_named(stock):
    loser = stock.metadata.with_name(f"{stock.metadata.name[:6]}{uuid.uuid4()}.metadata.json")
    shutil.copy(min(stock.path.glob("metadata/00000-*")), loser)
    assert lakedex.open(stock.uri).info()["rows"] == 100
    stock.hint.unlink()
    with pytest.raises(
        lakedex.InvalidArgumentError, match=r"either .* or .*by its name with `catalog`"
    ):
        lakedex.open(stock.uri)
    assert lakedex.open(stock.metadata).info()["rows"] == 100


def test_numbered_files_are_commits_whatever_the_hint_says(stock):
    for number, path in enumerate(sorted(stock.path.glob("metadata/*.metadata.json")), 9):
        path.with_name(f"v{number}.gz.metadata.json").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    stock.hint.write_text("9")
    (stock.path / "metadata" / "99999999-0000-4000-8000-000000000000.metadata.json").write_text("")
    assert_same_rows(lakedex.open(stock.uri), rows())


def test_a_table_that_is_made_again_is_another(stock):
    stock.append(rows(5, 100))
    old = lakedex.open(stock.uri)
    build_indexes(old)
    stock.catalog.drop_table("db.t")
    stock.hint.unlink()
    time.sleep(0.02)
    again = IcebergTable(stock.catalog, stock.catalog.create_table("db.t", rows().schema))
    with pytest.raises(lakedex.InvalidArgumentError, match="either"):
        lakedex.open(stock.uri)
    again.table.append(rows(30))
    table = lakedex.open(again.metadata)
    assert table.optimize()["indexes"] == table.info()["indexes"] == []
    build_indexes(table)
    table.gc(older_than=0)
    assert assert_answers(table, rows(30)) == 0
    assert len({path.parent for path in stock.sidecar.glob("segments/*/*")}) == 2


def test_a_plan_reads_its_metadata_file_and_commits_on_a_later_one(stock):
    plan = lakedex.open(stock.metadata).plan_index("embedding", type="ivf-flat")
    stock.append(rows(5, 100))
    stock.hint.unlink()
    shutil.copy(
        stock.metadata, stock.metadata.with_name(f"{stock.metadata.name[:6]}x.metadata.json")
    )
    table = lakedex.open(stock.metadata)
    table.commit(run_all(plan))
    assert assert_answers(table, stock.read()) == 5


def test_a_copied_table_is_read_where_it_is(stock, tmp_path):
    build_indexes(lakedex.open(stock.uri))
    wanted = stock.read()
    moved = stock.path.rename(tmp_path / "a %20 b")
    for uri in (moved, moved / "metadata" / stock.metadata.name):
        assert assert_answers(lakedex.open(uri), wanted) == 0


def test_a_refresh_reads_only_new_manifests(stock):
    table = lakedex.open(stock.uri)
    old = [*stock.path.glob("metadata/*.avro")]
    stock.append(rows(5, 100))
    for path in old:
        path.unlink()
    table.refresh()
    assert our_ids(table) == [*range(105)]


# ---- Schemas ----


def test_schema_evolution(tmp_path):
    meta = pa.array([{"lang": f"l{n % 3}", "rank": n} for n in range(100)])
    tags = pa.array(
        [[("k", {"a": n})] for n in range(100)], pa.map_(pa.string(), pa.struct({"a": pa.int32()}))
    )
    stock = IcebergTable.create(
        tmp_path, rows().append_column("meta", meta).append_column("tags", tags)
    )
    table = lakedex.open(stock.uri)
    build_indexes(table)
    with stock.changing() as changed:
        with changed.update_schema() as update:
            update.update_column("price", types.LongType())
            update.rename_column("meta.lang", "tongue").delete_column("meta.rank")
            update.delete_column("category").move_first("embedding")
            update.rename_column("tags.value.a", "b")
        with changed.update_schema() as update:
            update.add_column("category", types.StringType())
            update.add_column(("meta", "rank"), types.LongType())
    table.refresh()
    assert assert_answers(table, stock.read()) == 0
    assert our_rows(table)["meta"][1].as_py() == {"tongue": "l1", "rank": None}
    assert [index["uncovered_rows"] for index in table.info()["indexes"]] == [0, 0]


def test_workers_see_the_drivers_snapshot_and_columns(stock):
    def plan(at, select):
        grant = Grant.of(1, None, None, None, None, None, None)
        tables = (stock.uri, "embedding", None, None)
        return Join.plan(grant, tables, at, None, 1, {"k": 1, "select": [select]})[0]

    def count(join):
        return sum(len(batch) for batch in join.batches(0))

    first = stock.read()
    with stock.changing() as table:
        table.manage_snapshots().create_branch(stock.version, "draft").commit()
    of_branch = plan("draft", "price")
    with stock.changing() as table:
        table.append(table.scan().to_arrow(), branch="draft")
    assert count(of_branch) == len(first)

    with stock.changing() as table, table.update_schema() as schema:
        schema.rename_column("price", "cost")
    renamed = plan(None, "cost")
    assert count(renamed) == len(first)
    stock.delete([1])
    with pytest.raises(lakedex.ConflictError, match="has changed while the workers read it"):
        count(renamed)


def test_files_without_field_ids_go_by_the_name_mapping(stock):
    stock.add_file(rows(20, 100))
    with stock.changing() as table:
        table.update_schema().rename_column("price", "cost").commit()
    assert_same_rows(lakedex.open(stock.uri), stock.read())
    assert our_rows(lakedex.open(stock.uri))["cost"].null_count == 0
    edit_metadata(stock, lambda metadata: metadata["properties"].clear())
    with pytest.raises(NotImplementedError, match=r"imported.*schema\.name-mapping\.default"):
        our_rows(lakedex.open(stock.uri))


def test_defaults_of_each_type(stock):
    point = {"id": 99, "name": "x", "type": "int", "required": False, "initial-default": 4}
    defaults = [
        ("boolean", True, True),
        ("long", -7, -7),
        ("float", 0.5, 0.5),
        ("decimal(9, 2)", "14.20", pa.scalar(14.2).cast(pa.decimal128(9, 2)).as_py()),
        ("date", "2017-11-16", dt.date(2017, 11, 16)),
        ("time", "22:31:08.123456", dt.time(22, 31, 8, 123456)),
        (
            "timestamptz",
            "2017-11-16T22:31:08+00:00",
            dt.datetime(2017, 11, 16, 22, 31, 8, 0, dt.UTC),
        ),
        ("string", "", ""),
        ("binary", "00FF", b"\0\xff"),
        ("uuid", str(uuid.UUID(int=77)), uuid.UUID(int=77).bytes),
        ("unknown", None, None),
        ({"type": "struct", "fields": [point]}, {}, {"x": 4}),
    ]
    fields = [
        {"id": 50 + at, "name": f"c{at}", "type": type, "required": False, "initial-default": given}
        for at, (type, given, _) in enumerate([*defaults, ("variant", None, None)])
    ]
    edit_metadata(stock, lambda metadata: metadata["schemas"][-1]["fields"].extend(fields))
    table = lakedex.open(stock.uri)
    names = [field["name"] for field in fields]
    found = our_rows(table, select=["id", *names[:-1]]).drop_columns("id").to_pylist()
    assert [[*row.values()] for row in found] == [[value for *_, value in defaults]] * 100
    assert len(our_ids(table, "c1 = -7")) == 100 and not our_ids(table, "c1 IS NULL")
    with pytest.raises(lakedex.UnsupportedError, match="variant"):
        our_rows(table, select=["id", names[-1]])


# ---- Skipping ----


def with_one_file_left(stock, wanted_id):
    """Removes the others, so that a query which opens any fails."""
    files = stock.data_files()
    gone = [
        path for path in files if wanted_id not in pq.ParquetFile(path).read()["id"].to_pylist()
    ]
    assert gone
    for path in gone:
        path.unlink()
    return lakedex.open(stock.uri, threads=1)


def test_bounds_of_each_type(tmp_path):
    stock = IcebergTable.create(tmp_path, rows_of_each_type(-4, 3))
    for first in (-1, 2):
        stock.append(rows_of_each_type(first, 3))
    wanted = rows_of_each_type(-4, 9)
    with stock.changing() as table, table.update_schema() as update:
        update.update_column("small", types.LongType()).update_column("ratio", types.DoubleType())
    wanted = wanted.set_column(3, "ratio", wanted["ratio"].cast(pa.float64()))
    for column in wanted.column_names:
        assert_filters(lakedex.open(stock.uri), wanted, column)
    table = with_one_file_left(stock, 3)
    for column in {*wanted.column_names} - {"flag"}:
        assert our_ids(table, f'"{column}" = {literal(wanted[column][7].as_py())}') == [3]


@pytest.mark.parametrize(
    ("column", "transform"),
    [
        *((name, "identity") for name in ("flag", "small", "cost", "day", "instant", "ratio")),
        *((name, "bucket[5]") for name in ("small", "cost", "day", "instant", "text")),
        *((name, "truncate[3]") for name in ("small", "text")),
        *(("day", unit) for unit in ("year", "month", "day")),
        *(("local", unit) for unit in ("year", "month", "day", "hour")),
    ],
)
def test_partitions_alone_skip_files(column, transform, tmp_path):
    wanted = rows_of_each_type(-3, 7)
    options = {"write.metadata.metrics.default": "none"}
    stock = IcebergTable.create(
        tmp_path, wanted, partition_keys=[(column, transform)], options=options
    )
    assert_same_rows(lakedex.open(stock.uri), wanted)
    assert_filters(lakedex.open(stock.uri), wanted, column)
    last = {"flag": [0, 1, 2, 3]}.get(column, [3])
    where = f'"{column}" = {literal(wanted[column][6].as_py())}'
    assert our_ids(with_one_file_left(stock, 3), where) == last


def test_partition_evolution_and_partial_builds(tmp_path):
    days = pa.array([dt.date(2024, 1 + n % 2, 5) for n in range(100)])
    stock = IcebergTable.create(
        tmp_path, rows().append_column("day", days), partition_keys=["category"]
    )
    with stock.changing() as table, table.update_spec() as spec:
        spec.add_field("day", "month", "month")
    stock.append(rows(100, 100).append_column("day", days))
    table = lakedex.open(stock.uri)
    assert table.info()["partition_keys"] == ["category", "month"]
    build = {"type": "ivf-flat", "options": {"nlist": 1}}
    assert (
        table.build_index("embedding", partition={"category": "a"}, **build)["rows_indexed"] == 50
    )
    assert table.build_index("embedding", partition={"month": "2024-02"})["rows_indexed"] == 50
    assert assert_answers(table, stock.read()) == 100


# ---- Refusals ----


@pytest.mark.parametrize(
    ("edit", "change", "words"),
    [
        (edit_metadata, lambda it: it.update({"format-version": 4}), "format version 4"),
        (edit_metadata, lambda it: it["snapshots"][0].update({"key-id": "k"}), "encrypt"),
        (edit_manifests, lambda it: it.update(key_metadata=b"k"), "encrypt"),
        (edit_manifests, lambda it: it.update(file_format="ORC"), "ORC.*write.format.default"),
        (edit_manifests, lambda it: it.update(file_path="hdfs://a/b"), "hdfs://a/b.*storage"),
        (edit_manifests, lambda it: it.update(record_count=1 << 40), "limit"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(stock, edit, change, words):
    edit(stock, change)
    with pytest.raises((lakedex.UnsupportedError, pa.ArrowNotImplementedError), match=words):
        our_rows(lakedex.open(stock.uri))


@pytest.mark.parametrize(
    ("pattern", "words"),
    [("00001-*.json", "limit of 256 MiB"), ("snap-*", "read whole"), ("*-m0.avro", "read whole")],
)
def test_a_file_past_the_limit_is_refused_unread(stock, pattern, words):
    (path,) = stock.path.glob(f"metadata/{pattern}")
    os.truncate(path, 1 << 30)
    with pytest.raises(lakedex.Error, match=f"{path.name}.*{words}"):
        lakedex.open(stock.uri, memory="256M")


def test_nothing_is_written_outside_the_sidecar(stock):
    def others():
        names = (name for name in stock.files() if name.parts[0] != "_lakedex")
        return {name: (stock.path / name).read_bytes() for name in names}

    before = others()
    table = lakedex.open(stock.uri)
    build_indexes(table)
    table.drop_index("price")
    table.gc(older_than=0)
    assert others() == before
    with pytest.raises(lakedex.InvalidArgumentError, match="is an Iceberg table; open that"):
        lakedex.open(stock.path / "data")
