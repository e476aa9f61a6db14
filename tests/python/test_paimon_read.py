"""Reading what pypaimon and Paimon's Java jars write, and refusing the rest by name."""

import json
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.paimon import JavaPaimonTable, PaimonTable, PlainPaimonTable, each_writer
from support.tables import clustered_vectors, make_rows, nearest, vector_array

SCALARS = {
    "flag": pa.array([True, False, None]),
    "tiny": pa.array([-128, 127, None], pa.int8()),
    "small": pa.array([-300, 300, None], pa.int16()),
    "int": pa.array([-70000, 70000, None], pa.int32()),
    "big": pa.array([-(2**62), 2**62, None]),
    "single": pa.array([-1.5, 1e10, None], pa.float32()),
    "wide": pa.array([-0.0001, 2.5, None]),
    "narrow_decimal": pa.array([Decimal("-1.50"), Decimal("12.25"), None], pa.decimal128(9, 2)),
    "wide_decimal": pa.array([Decimal("-1.50"), Decimal("1e25"), None], pa.decimal128(30, 2)),
    "text": pa.array(["a/b=c:%d", "é 7", None]),
    "day": pa.array([date(1969, 12, 31), date(2024, 2, 29), None]),
    "clock": pa.array([time(0, 0, 1), time(23, 59, 59, 500000), None], pa.time32("ms")),
    "millis": pa.array([-1500, 1700000000123, None], pa.timestamp("ms")),
    "micros": pa.array([-1500, 1700000000123456, None], pa.timestamp("us")),
    "instant": pa.array(
        [datetime(1960, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 1, 2, 3, 4, tzinfo=UTC), None]
    ),
}
OTHERS = {
    "nanos": pa.array([-1500000, 1700000000123456000, None], pa.timestamp("ns")),
    "blob": pa.array([b"", b"\xff\0" * 9, None]),
    "list": pa.array([[], ["a", None], None]),
    "map": pa.array([[("k", 1)], [("a", None), ("b", 2)], None], pa.map_(pa.string(), pa.int32())),
    "row": pa.array([{"x": 1, "y": [0.5]}, {"x": None, "y": None}, None]),
}
IDS = {"id": pa.array([0, 1, 2])}


def rows_of(stock, where=None, **open_options):
    return pa.table(lakedex.open(stock.uri, **open_options).query(where)).sort_by("id")


def assert_reads_alike(stock):
    assert rows_of(stock).to_pylist() == stock.read().to_pylist()


def assert_filters_find_each_value(stock, names):
    for name in names:
        assert rows_of(stock, f'"{name}" IS NULL')["id"].to_pylist() == [2], name
        for id, value in enumerate(SCALARS[name].to_pylist()[:2]):
            assert rows_of(stock, f"\"{name}\" = '{value}'")["id"].to_pylist() == [id], name


@each_writer
def test_every_type_and_its_statistics(writer, tmp_path):
    data = pa.table({**IDS, **SCALARS, **OTHERS})
    stock = writer.create(tmp_path, data.slice(0, 1), options={"metadata.stats-mode": "full"})
    stock.append(data.slice(1, 1))
    stock.append(data.slice(2))
    assert rows_of(stock).drop_columns("_row_id").to_pylist() == data.to_pylist()
    assert_filters_find_each_value(stock, SCALARS)


@each_writer
@pytest.mark.parametrize("legacy", ["true", "false"])
@pytest.mark.parametrize(
    "keys",
    [
        ["text", "day", "flag", "tiny", "small", "int", "big", "narrow_decimal", "wide_decimal"],
        ["single", "wide", "clock", "millis", "micros", "instant"],
    ],
    ids=["settled", "varying"],
)
def test_typed_partitions(writer, legacy, keys, tmp_path):
    data = pa.table({**IDS, **{key: SCALARS[key] for key in keys}})
    options = {"partition.legacy-name": legacy}
    stock = writer.create(tmp_path, data, partition_keys=keys, options=options)
    assert rows_of(stock).drop_columns("_row_id").to_pylist() == data.to_pylist()
    assert_filters_find_each_value(stock, keys)
    stock.delete_row_ids(rows_of(stock)["_row_id"].to_pylist()[:2])
    assert rows_of(stock)["id"].to_pylist() == [2]


def test_statistics_that_are_cut_short_lose_no_rows(tmp_path):
    nanos = pa.array([1, 1001, 1999], pa.timestamp("ns"))
    data = pa.table({**IDS, "nanos": nanos, "text": ["a" * 40, "b" * 40, "é" * 40]})
    for mode in ("full", "truncate(4)"):
        stock = PaimonTable.create(tmp_path / mode, data, options={"metadata.stats-mode": mode})
        for where in ("nanos > '1970-01-01 00:00:00.0000015'", f"text > '{'é' * 20}'"):
            assert rows_of(stock, where)["id"].to_pylist() == [2]


def test_what_paimon_rust_writes(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(10).drop_columns("embedding"))
    lakedex.open(stock.uri).build_index("price", type="btree", sidecar=True)
    stock.rust_sql("INSERT INTO {table} (id, category, price) VALUES (100, 'z', 5)")
    stock.rust_sql("UPDATE {table} SET price = 5 WHERE id = 3")
    assert_reads_alike(stock)
    assert rows_of(stock, "price = 5")["id"].to_pylist() == [3, 100]


def test_a_blob_column_leaves_the_others_readable(tmp_path):
    data = make_rows(4).append_column("picture", pa.array([b"x"] * 4, pa.large_binary()))
    table = lakedex.open(PaimonTable.create(tmp_path, data).uri)
    assert pa.table(table.query(select="price"))["price"] == data["price"]
    with pytest.raises(lakedex.UnsupportedError, match=r"picture.*BLOB"):
        table.query(select="picture")


@each_writer
def test_partitions_and_statistics_spare_files(writer, tmp_path):
    options = {"metadata.stats-mode": "full"}
    stock = writer.create(tmp_path, make_rows(40), partition_keys=["category"], options=options)
    first_files = set(stock.path.rglob("*.parquet"))
    stock.append(make_rows(40, first_id=100))
    for path in first_files | set(stock.path.glob("category=[bcd]/*/*")):
        path.unlink()
    assert rows_of(stock, "category = 'a' AND id > 130")["id"].to_pylist() == [132, 136]
    with pytest.raises(OSError, match=r"data-.*\.parquet"):
        rows_of(stock)


@each_writer
@pytest.mark.parametrize(
    "options",
    [
        {"data-file.path-directory": "data", "index-file-in-data-file-dir": "true"},
        {"manifest.compression": "deflate", "partition.default-name": "none"},
        {
            "data-file.external-paths": "file://{}/far",
            "data-file.external-paths.strategy": "round-robin",
        },
    ],
    ids=["data folder", "names and codec", "external paths"],
)
def test_files_in_other_places(writer, options, tmp_path):
    options = {key: value.format(tmp_path) for key, value in options.items()}
    data = make_rows(6).set_column(1, "category", pa.array(["a", "a", " ", " ", None, None]))
    stock = writer.create(tmp_path, data, partition_keys=["category"], options=options)
    stock.delete([1])
    assert (
        rows_of(stock).drop_columns("_row_id").to_pylist() == data.take([0, 2, 3, 4, 5]).to_pylist()
    )


@each_writer
def test_appends_deletes_updates_and_overwrites(writer, tmp_path):
    stock = writer.create(tmp_path, make_rows(200), partition_keys=["category"])
    stock.append(make_rows(100, first_id=200))
    stock.delete([0, 5, 6, 7, 299])
    stock.update(make_rows(9, first_id=20, seed=1).select(["id", "embedding"]))
    stock.update(pa.table({"id": [21, 250], "price": pa.array([None, -1], pa.int32())}))
    stock.delete([22])
    assert_reads_alike(stock)
    assert lakedex.open(stock.uri).info()["deleted_rows"] == 6
    stock.overwrite(make_rows(10))
    assert_reads_alike(stock)


@pytest.mark.slow
@pytest.mark.parametrize("bitmap64", ["false", "true"])
def test_both_kinds_of_deletion_vector_through_compaction(bitmap64, tmp_path):
    options = {"deletion-vectors.bitmap64": bitmap64}
    stock = JavaPaimonTable.create(tmp_path, make_rows(300), options=options)
    stock.append(make_rows(100, first_id=300))
    deleted = [1, *range(100, 200), 399]
    stock.java("delete", row_ids=deleted)
    live = sorted(set(range(400)) - set(deleted))
    assert stock.query_java()["ids"] == live
    assert rows_of(stock)["_row_id"].to_pylist() == live
    stock.compact()
    assert rows_of(stock)["id"].to_pylist() == live


def with_one_file_name(writer, folder):
    """As a table has that was migrated from one which Spark wrote for Hive."""
    data = pa.table({"id": [0, 1, 2, 3], "side": ["a", "a", "b", "b"]})
    options = {"file.compression": "none"}
    stock = writer.create(folder, data, partition_keys=["side"], options=options)
    (listed,) = stock.manifest(stock.snapshot()["deltaManifestList"])
    with stock.editing(listed["_FILE_NAME"]) as (_, entries):
        for entry in entries:
            (path,) = stock.path.rglob(entry["_FILE"]["_FILE_NAME"])
            entry["_FILE"]["_FILE_NAME"] = path.rename(path.with_name("part-0.parquet")).name
    return stock


def test_a_deletion_keeps_to_its_partition_when_file_names_recur(tmp_path):
    stock = with_one_file_name(PaimonTable, tmp_path)
    stock.delete([0])
    assert rows_of(stock)["id"].to_pylist() == stock.read()["id"].to_pylist() == [1, 2, 3]


def test_a_sidecar_keeps_to_its_partition_when_file_names_recur(tmp_path):
    stock = with_one_file_name(PlainPaimonTable, tmp_path)
    lakedex.open(stock.uri).build_index("id", type="btree")
    stock.stock().new_batch_write_builder().new_commit().truncate_partitions([{"side": "a"}])
    found = lakedex.open(stock.uri).query("id = 3")
    assert (pa.table(found)["id"].to_pylist(), found.report["filter_indexes"]) == (
        [3],
        ["btree(id)"],
    )


def test_a_damaged_deletion_vector_is_an_error(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(20))
    stock.delete([3])
    (path,) = stock.path.glob("index/index-*")
    data = bytearray(path.read_bytes())
    data[-6] ^= 1
    path.write_bytes(data)
    with pytest.raises(lakedex.BadDataError, match=f"{path.name}.*checksum"):
        rows_of(stock)


def test_columns_are_followed_by_field_id(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(10))
    price_type = stock.stock().fields[2].type
    stock.alter(SchemaChange.rename_column("price", "cost"), SchemaChange.drop_column("category"))
    stock.alter(SchemaChange.add_column("price", price_type))
    stock.alter(SchemaChange.add_column("category", price_type))
    rows = rows_of(stock)
    assert rows["cost"] == make_rows(10)["price"]
    assert rows["price"].null_count == rows["category"].null_count == 10
    stock.update(pa.table({"id": [3], "price": pa.array([7], pa.int32())}))
    assert_reads_alike(stock)
    assert rows_of(stock, at=1).column_names[1:] == make_rows(1).column_names


@pytest.mark.slow
@pytest.mark.parametrize("writer", [PaimonTable, JavaPaimonTable])
def test_nested_renames_and_wider_types(writer, tmp_path):
    data = pa.table({**IDS, "int": SCALARS["int"], "row": OTHERS["row"]})
    stock = writer.create(tmp_path, data, options={"metadata.stats-mode": "full"})
    stock.java("alter", change="retype", name="int", to="BIGINT")
    stock.java("alter", change="rename", name="row.x", to="z")
    stock.java("alter", change="add", name="row.x", to="BIGINT")
    rows = rows_of(stock, "int < 0")
    assert rows["int"].type == pa.int64()
    assert rows["row"].to_pylist() == [{"z": 1, "y": [0.5], "x": None}]


@each_writer
@pytest.mark.parametrize(
    ("element", "fixed", "options"),
    [
        ("float32", False, {}),
        ("float64", False, {}),
        ("float64", True, {}),
        ("float32", True, {"vector.file.format": "parquet", "vector.target-file-size": "1 kb"}),
        (
            "float32",
            True,
            {
                "vector.file.format": "parquet",
                "data-evolution.write-cols-optimization.enabled": "true",
            },
        ),
    ],
)
def test_vector_columns(writer, element, fixed, options, tmp_path):
    vectors = vector_array(clustered_vectors(2500, 4).astype(element), fixed=fixed)
    stock = writer.create(
        tmp_path, pa.table({"id": range(2500), "embedding": vectors}), options=options
    )
    assert bool(list(stock.path.rglob("*.vector.parquet"))) == bool(options)
    queries = clustered_vectors(3, 4, seed=1)
    hits = lakedex.open(stock.uri).search("embedding", queries, exact=True)
    rows = pa.table({"_row_id": range(2500), "embedding": vectors})
    assert hits.row_ids.tolist() == nearest(rows, queries, 10)[0].tolist()


def test_vectors_that_a_writer_did_not_keep_apart(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(0), options={"vector.file.format": "parquet"})
    stock.append(make_rows(5), options={"vector.file.format": None})
    assert not list(stock.path.rglob("*.vector.parquet"))
    assert rows_of(stock)["embedding"].to_pylist() == make_rows(5)["embedding"].to_pylist()
    assert_reads_alike(stock)


def test_versions_tags_and_hints(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(5))
    stock.stock().create_tag("first")
    stock.append(make_rows(5, first_id=5))
    stock.append(make_rows(5, first_id=10))
    assert [rows_of(stock, at=at).num_rows for at in ("first", 1, 2, None)] == [5, 5, 10, 15]
    for hint in ("1", "7", "rubbish", ""):
        (stock.path / "snapshot/LATEST").write_text(hint)
        assert lakedex.open(stock.uri).version == 3
    (stock.path / "snapshot/snapshot-1").unlink()
    assert rows_of(stock, at=1).num_rows == 5, "its tag keeps it"
    with pytest.raises(lakedex.NotFoundError, match=r"'last'.*newest snapshot is 3"):
        lakedex.open(stock.uri, at="last")


def test_a_table_without_row_tracking_numbers_its_rows(tmp_path):
    stock = PlainPaimonTable.create(tmp_path, make_rows(20), partition_keys=["category"])
    stock.append(make_rows(20, first_id=20))
    assert_reads_alike(stock)
    stock.overwrite(make_rows(7))
    assert_reads_alike(stock)


def test_a_table_without_its_first_schema_is_no_plain_folder(tmp_path):
    stock = PlainPaimonTable.create(tmp_path, make_rows(0))
    stock.alter(SchemaChange.set_option("owner", "search"))
    stock.append(make_rows(20))
    stock.overwrite(make_rows(7))
    (stock.path / "schema/schema-0").unlink()
    assert rows_of(stock).num_rows == 7


@pytest.mark.parametrize("option", ["scan.fallback-branch", "scan.primary-branch"])
@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_table_is_refused_once_another_branch_adds_rows(option, java, tmp_path):
    stock = PlainPaimonTable.create(tmp_path, make_rows(2), partition_keys=["category"])
    stock.stock().branch_manager().create_branch("stream")
    stock.alter(SchemaChange.set_option(option, "stream"))
    branch = stock.catalog.get_table(f"{stock.identifier}$branch_stream")

    def assert_read_as(ids):
        assert not java or stock.query_java()["ids"] == ids
        if ids == [0, 1]:
            assert rows_of(stock)["id"].to_pylist() == ids
        else:
            with pytest.raises(lakedex.UnsupportedError, match=f"{option}.*'stream'"):
                rows_of(stock)

    assert_read_as([0, 1])
    stock.write(branch.new_batch_write_builder(), make_rows(1, first_id=4))  # a partition of both
    assert_read_as([0, 1] if option == "scan.fallback-branch" else [1, 4])
    stock.write(branch.new_batch_write_builder(), make_rows(1, first_id=2))
    assert_read_as([0, 1, 2] if option == "scan.fallback-branch" else [1, 2, 4])


def test_a_table_without_a_snapshot_is_empty(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(0))
    table = lakedex.open(stock.uri)
    assert (table.version, rows_of(stock).num_rows) == (0, 0)
    table.build_index("embedding", type="ivf-flat", metric="cosine")
    assert pa.table(table.search("embedding", clustered_vectors(1))).num_rows == 0
    assert table.verify()["ok"] and table.gc(older_than=0)["files"] == []
    stock.append(make_rows(50))
    table.optimize()
    assert stock.index_ranges("ivf-flat") == [(0, 49)]
    assert stock.options()["ivf-flat.distance.metric"] == "cosine"


def test_a_tag_comes_before_a_snapshot_id(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(5))
    stock.stock().create_tag("2")
    stock.stock().create_tag("20240501")
    stock.append(make_rows(5, first_id=5))
    assert [rows_of(stock, at=at).num_rows for at in (1, 2, 20240501, None)] == [5, 5, 5, 10]
    table = lakedex.open(stock.uri)
    segments = [task.run() for task in table.plan_index("price", sidecar=True).tasks]
    assert table.commit(segments)["rows_indexed"] == 10, "a plan names a snapshot, not a tag"


@pytest.mark.parametrize("evolves", ["true", "false"])
def test_partitions_whose_row_ids_recur_are_read_by_position(evolves, tmp_path):
    data = pa.table({"id": range(8), "side": ["a"] * 5 + ["b"] * 3, "n": range(8)})
    options = {"data-evolution.enabled": evolves, "deletion-vectors.enabled": evolves}
    stock = PaimonTable.create(tmp_path, data, partition_keys=["side"], options=options)
    if evolves == "true":
        stock.update(pa.table({"id": [1, 6], "n": [-1, -6]}))
        stock.delete([7])
    expected = stock.read().drop_columns("_row_id").to_pylist()
    snapshot = stock.snapshot()
    for name in (snapshot["baseManifestList"], snapshot["deltaManifestList"]):
        for listed in stock.manifest(name):
            with stock.editing(listed["_FILE_NAME"]) as (_, entries):
                for entry in entries:
                    entry["_FILE"]["_FIRST_ROW_ID"] = 0
    rows = rows_of(stock)
    assert rows.drop_columns("_row_id").to_pylist() == expected
    assert len(set(rows["_row_id"].to_pylist())) == len(expected)
    assert lakedex.open(stock.uri).build_index("n", type="btree")["location"] == "sidecar"
    assert rows_of(stock, "n = 5")["side"].to_pylist() == ["b"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "to", "where"),
    [("int", "FLOAT", "16777216"), ("big", "DOUBLE", str(2**53)), ("big", "FLOAT", str(2**53))],
)
def test_integers_that_became_floats_are_rounded(column, to, where, tmp_path):
    data = {
        "int": pa.array([2**24 + 1, -7, None], pa.int32()),
        "big": pa.array([2**53 + 1, 2**60 + 2**36 + 1, None]),
    }
    nested = pa.StructArray.from_arrays([data[column]], ["x"])
    rows = pa.table({**IDS, **data, "row": nested})
    stock = PaimonTable.create(tmp_path, rows, options={"metadata.stats-mode": "full"})
    for name in (column, "row.x"):
        stock.java("alter", change="retype", name=name, to=to)
    expected = data[column].cast(pa.type_for_alias(to.lower()), safe=False).to_pylist()
    assert rows_of(stock)[column].to_pylist() == expected
    assert rows_of(stock)["row"].to_pylist() == [{"x": value} for value in expected]
    assert rows_of(stock, f'"{column}" = {where}')["id"].to_pylist() == [0]
    assert [stock.query_java(column, "=", value)["ids"] for value in expected[:2]] == [[0], [1]]


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def without_first_row_ids(folder):
    stock = PlainPaimonTable.create(folder, make_rows(5))
    edit_json(stock.path / "schema/schema-0", options=dict(PaimonTable.default_options))
    return stock


def with_options(options):
    return lambda folder: PaimonTable.create(folder, make_rows(5, fixed=False), options=options)


def in_format(suffix):
    def make(folder):
        stock = PaimonTable.create(folder, make_rows(5))
        (listed,) = stock.manifest(stock.snapshot()["deltaManifestList"])
        with stock.editing(listed["_FILE_NAME"]) as (_, entries):
            entries[0]["_FILE"]["_FILE_NAME"] = f"data-0.{suffix}"
        return stock

    return make


def with_newer(name):
    def make(folder):
        stock = PaimonTable.create(folder, make_rows(5))
        edit_json(stock.path / name, version=4)
        return stock

    return make


def with_short(pattern):
    def make(folder):
        stock = PaimonTable.create(folder, make_rows(5))
        for path in stock.path.glob(pattern):
            path.write_bytes(path.read_bytes()[:-9])
        return stock

    return make


def with_manifests(write):
    def make(folder):
        stock = PaimonTable.create(folder, make_rows(5))
        for path in stock.path.glob("manifest/*"):
            write(pa.table({"_FILE_NAME": ["name"]}), path)
        return stock

    return make


BAD_TABLES = {
    "in ORC.*manifest.format=avro": with_manifests(pyarrow.orc.write_table),
    "in Parquet.*manifest.format=avro": with_manifests(pyarrow.parquet.write_table),
    r"data-\S+ has no first row id": without_first_row_ids,
    "shard.*0|0.*shard": with_options({"global-index.row-count-per-shard": "0"}),
    "avro file.*file.format=parquet": with_options({"file.format": "avro"}),
    "orc file.*file.format=parquet": in_format("orc"),
    "vortex file.*vector.file.format=parquet": in_format("vector.vortex"),
    "snapshot format 4": with_newer("snapshot/snapshot-1"),
    "schema format 4": with_newer("schema/schema-0"),
    "snapshot-1": with_short("snapshot/snapshot-1"),
    "manifest-list-.*cut short": with_short("manifest/manifest-list-*"),
}


@pytest.mark.parametrize("message", BAD_TABLES)
def test_a_bad_table_is_refused_and_left_alone(message, tmp_path):
    stock = BAD_TABLES[message](tmp_path)
    before = stock.files()
    with pytest.raises(lakedex.Error, match=message):
        lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    assert stock.files() == before


def test_the_bounds_that_older_pypaimon_wrote_lose_no_rows(tmp_path):
    """It shifted times by its zone, and put wide decimals straight in their slots."""
    ten = 1_700_000_000_000
    rows = {
        "at": pa.array([ten], pa.timestamp("ms")),
        "amount": pa.array([Decimal("0.05")], pa.decimal128(20, 2)),
    }
    stock = PaimonTable.create(tmp_path, pa.table(rows), options={"metadata.stats-mode": "full"})
    bounds = struct.pack(">i", 2) + struct.pack("<8xqq", ten - 8 * 3_600_000, 5)
    for listed in stock.manifest(stock.snapshot()["deltaManifestList"]):
        with stock.editing(listed["_FILE_NAME"]) as (_, (entry,)):
            entry["_FILE"]["_VALUE_STATS"] |= {"_MIN_VALUES": bounds, "_MAX_VALUES": bounds}
    for where in ("at >= '2023-11-14 22:00:00'", "amount > 0"):
        assert lakedex.open(stock.uri).query(where, count=True).report["count"] == 1, where
