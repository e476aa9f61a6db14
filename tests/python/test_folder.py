"""Parquet files and folders as tables: what counts as data, and what the columns are."""

import datetime
import decimal
import os
import struct
import subprocess
import sys

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.peers import require_module, require_program
from support.tables import make_rows


def write(path, rows, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(rows), path, **settings)


def read(path, where=None, **keywords):
    return pa.table(lakedex.open(path).query(where, **keywords)).drop_columns("_row_id")


def assert_indexed_search_finds_each_row(folder, rows):
    table = lakedex.open(folder)
    assert table.build_index("embedding", type="ivf-flat")["rows_indexed"] == len(rows)
    queries = np.stack(rows["embedding"].to_pylist()).astype(np.float32)[::37]
    hits = table.search("embedding", queries, k=1, select="id")
    assert pa.table(hits)["id"].to_pylist() == rows["id"].to_pylist()[::37]
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 0)


def test_files_of_many_writers_among_clutter(tmp_path):
    rows = make_rows(900)
    first, second, third = (rows.slice(start, 300) for start in (0, 300, 600))
    write(tmp_path / "a first file.parquet", first)
    reordered = second.select(["embedding", "price", "id"])
    polars.from_arrow(reordered).write_parquet(tmp_path / "b.PARQUET")
    (tmp_path / "más").mkdir()
    duckdb.from_arrow(third).query(
        "t",
        f"COPY (SELECT * REPLACE (id::INT AS id, price::BIGINT AS price) FROM t)"
        f" TO '{tmp_path}/más/000000_0' (FORMAT parquet)",
    )
    write(tmp_path / "no rows.parquet", {"id": pa.array([], pa.string())})
    write(tmp_path / "_temporary" / "0" / "part-0.parquet", first)
    write(tmp_path / ".hidden.parquet", first)
    write(tmp_path / "copy.parquet.tmp", first)
    for name in ("_SUCCESS", "no bytes.parquet"):
        (tmp_path / name).touch()
    for name in (".a first file.parquet.crc", "b.parquet.crc", "README", "notes.md"):
        (tmp_path / name).write_text("not data")

    found = read(tmp_path)
    assert found.column_names == rows.column_names
    categories = first["category"].to_pylist() + [None] * 300 + third["category"].to_pylist()
    assert found.to_pydict() == rows.to_pydict() | {"category": categories}
    assert len(read(tmp_path, "category IS NULL")) == 300
    assert_indexed_search_finds_each_row(tmp_path, rows)


SPARK_WRITER = """
import sys
from pyspark.sql import SparkSession
spark = (
    SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.sql.session.timeZone", "UTC").getOrCreate()
)
rows = spark.read.parquet(sys.argv[1]).selectExpr("*", "timestamp_seconds(id) AS seen")
rows.write.partitionBy("category").parquet(sys.argv[2])
"""


@pytest.mark.slow
def test_spark_partitions_with_a_file_from_pyarrow(tmp_path):
    require_module("pyspark")
    require_program("java")
    rows, folder = make_rows(500), tmp_path / "table"
    write(tmp_path / "input.parquet", rows.slice(0, 400))
    command = [sys.executable, "-c", SPARK_WRITER, tmp_path / "input.parquet", folder]
    subprocess.run(command, check=True, cwd=tmp_path, capture_output=True)
    added = rows.slice(400).drop_columns("category")
    seen = pa.array(np.arange(400, 500) * 10**6, pa.timestamp("us", "UTC"))
    write(folder / "category=e" / "added.parquet", added.append_column("seen", seen))

    assert lakedex.open(folder).info()["partition_keys"] == ["category"]
    assert read(folder, "category = 'b'")["id"].to_pylist() == list(range(1, 400, 4))
    late = read(folder, "seen BETWEEN TIMESTAMP '1970-01-01 00:06:38' AND '1970-01-01 00:06:41'")
    assert sorted(late["id"].to_pylist()) == [398, 399, 400, 401]
    assert_indexed_search_finds_each_row(folder, rows)


PARTITIONED = pa.table(
    {
        "id": [1, 2, 3, 4],
        "year": [2023, 2024, None, -5],
        "day": [datetime.date(1969, 12, 31), datetime.date(2024, 2, 29), None, None],
        "place": ["a b", "x/y=z%", "é", None],
        "code": ["007", "1", "1", "2"],
    }
)


@pytest.mark.parametrize("writer", ["pyarrow", "polars", "duckdb"])
def test_hive_partitions(tmp_path, writer):
    keys, folder = ["year", "day", "place", "code"], tmp_path / "table"
    if writer == "pyarrow":
        pq.write_to_dataset(PARTITIONED, folder, partition_cols=keys)
    elif writer == "polars":
        polars.from_arrow(PARTITIONED).write_parquet(folder, partition_by=keys)
    else:
        statement = f"COPY t TO '{folder}' (FORMAT parquet, PARTITION_BY ({', '.join(keys)}))"
        duckdb.from_arrow(PARTITIONED).query("t", statement)
    assert lakedex.open(folder).info()["partition_keys"] == keys
    assert read(folder).sort_by("id").equals(PARTITIONED)
    for where, ids in {"year > 2023": [2], "day < '1970-01-01'": [1], "place IS NULL": [4]}.items():
        rows = lakedex.open(folder).query(where, select="id")
        assert (pa.table(rows)["id"].to_pylist(), rows.report["rows_scanned"]) == (ids, 0)


def test_a_key_that_some_files_store_is_an_ordinary_column(tmp_path):
    write(tmp_path / "a.parquet", {"id": [1, 2], "year": pa.array([2020, 2021], pa.int16())})
    write(tmp_path / "year=2021" / "b.parquet", {"id": [3]})
    assert lakedex.open(tmp_path).info()["partition_keys"] == []
    assert read(tmp_path, "year = 2021").to_pydict() == {"id": [2, 3], "year": [2021, 2021]}
    write(tmp_path / "year=soon" / "c.parquet", {"id": [4]})
    with pytest.raises(lakedex.BadDataError, match=r"year=soon.*'soon'.*int16"):
        lakedex.open(tmp_path)


def test_a_build_can_take_one_partition(tmp_path):
    write(tmp_path / "lang=en" / "a.parquet", make_rows(200))
    write(tmp_path / "lang=fr" / "a.parquet", make_rows(300, first_id=200))
    report = lakedex.open(tmp_path).build_index("embedding", partition={"lang": "fr"})
    assert report["rows_indexed"] == 300


@pytest.mark.parametrize(
    ("first", "second", "common"),
    [
        (pa.array([-1], pa.int8()), pa.array([255], pa.uint8()), pa.int16()),
        (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), pa.decimal128(38, 0)),
        (pa.array([1]), pa.array([0.5]), pa.float64()),
        (pa.array([None]), pa.array([[1.5]]), pa.list_(pa.float64())),
        (
            pa.array([decimal.Decimal("123")]),
            pa.array([decimal.Decimal("0.25")]),
            pa.decimal128(38, 2),
        ),
        (pa.array([1], pa.timestamp("ms")), pa.array([1], pa.timestamp("us")), pa.timestamp("us")),
        (
            pa.array([[1]], pa.list_(pa.float32(), 1)),
            pa.array([[2.0, 3.0]]),
            pa.list_(pa.float64()),
        ),
        (pa.array([-7], pa.int8()), pa.array([np.float16(0.5)], pa.float16()), pa.float32()),
        (
            pa.array([{"a": 1}]),
            pa.array([{"b": "x"}]),
            pa.struct({"a": pa.int64(), "b": pa.string()}),
        ),
    ],
    ids=lambda value: str(getattr(value, "type", value)),
)
def test_types_widen_to_hold_every_file(tmp_path, first, second, common):
    write(tmp_path / "a.parquet", {"c": first})
    write(tmp_path / "b.parquet", {"c": second})
    expected = [
        (part.cast(common) if part.type == pa.float16() else pa.array(part.to_pylist(), common))[
            0
        ].as_py()
        for part in (first, second)
    ]
    column = read(tmp_path)["c"]
    assert (column.type, column.to_pylist()) == (common, expected)


def test_a_column_of_clashing_types_leaves_the_others_usable(tmp_path):
    write(tmp_path / "a.parquet", {"id": [1], "tag": [1]})
    write(tmp_path / "b.parquet", {"id": [2], "tag": ["x"]})
    assert read(tmp_path, select="id")["id"].to_pylist() == [1, 2]
    with pytest.raises(Exception, match=r"tag.*string in b\.parquet"):
        read(tmp_path, select="tag")


def test_a_folder_of_empty_files_has_their_columns(tmp_path):
    write(tmp_path / "a.parquet", make_rows(1).slice(0, 0))
    assert read(tmp_path).shape == (0, 4)


def test_more_footers_than_are_kept_open(tmp_path):
    for number in range(70):
        rows = pa.table({"id": [number]}).replace_schema_metadata({"padding": "x" * 40_000})
        write(tmp_path / f"{number:02}.parquet", rows)
    assert read(tmp_path, "id >= 1")["id"].to_pylist() == list(range(1, 70))


@pytest.mark.parametrize("has_index", [True, False])
def test_threads_share_one_row_group(tmp_path, has_index):
    rows = make_rows(60_000, dimension=32)
    write(tmp_path / "a.parquet", rows, data_page_size=30_000, write_page_index=has_index)
    wanted = rows.take(np.arange(5, 60_000, 4999))
    queries = np.stack(wanted["embedding"].to_pylist()).astype(np.float32)
    table = lakedex.open(tmp_path, threads=4)
    hits = table.search("embedding", queries, k=1, exact=True, select=["id", "embedding"])
    assert pa.table(hits).select(["id", "embedding"]).equals(wanted.select(["id", "embedding"]))


def test_each_single_file_has_indexes_of_its_own(tmp_path):
    rows = make_rows(300)
    write(tmp_path / "a.parquet", rows)
    write(tmp_path / "b.parquet", rows)
    assert_indexed_search_finds_each_row(tmp_path / "a.parquet", rows)
    assert lakedex.open(tmp_path / "b.parquet").info()["indexes"] == []
    assert lakedex.open(tmp_path).info()["rows"] == 600


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
@pytest.mark.parametrize("opened", [".", "table", "table/data", "table/data/year=1"])
def test_tables_with_dead_files_are_refused_by_name(tmp_path, marker, name, opened):
    write(tmp_path / "table/data/year=1/a.parquet", {"id": [1]})
    (tmp_path / "table" / marker).parent.mkdir()
    (tmp_path / "table" / marker).write_text("{}")
    # The table's own folder is opened as such, and found damaged.
    with pytest.raises(lakedex.Error, match=f"{name}|no protocol"):
        lakedex.open(tmp_path / opened)


def test_a_warehouse_is_not_taken_for_a_folder(tmp_path):
    from support.paimon import PaimonTable

    table = PaimonTable.create(tmp_path, make_rows(10))
    for path in (tmp_path, table.path / "bucket-0"):
        with pytest.raises(lakedex.InvalidArgumentError, match=f"{table.uri} is a Paimon table"):
            lakedex.open(path)


def test_what_is_no_table_says_why(tmp_path):
    with pytest.raises(lakedex.NotFoundError, match="holds no Parquet file"):
        lakedex.open(tmp_path)
    write(tmp_path / "a.parquet", {"id": [1]})
    with pytest.raises(lakedex.InvalidArgumentError, match="no versions"):
        lakedex.open(tmp_path, at=1)
    (tmp_path / "b.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-20])
    with pytest.raises(lakedex.BadDataError, match=r"b\.parquet.*cut short"):
        lakedex.open(tmp_path)


def test_a_file_that_changes_under_an_open_table_is_not_read(tmp_path):
    write(tmp_path / "a.parquet", {"id": [1, 3, 2, 4]})
    os.utime(tmp_path / "a.parquet", (1, 1))
    table = lakedex.open(tmp_path)
    write(tmp_path / "a.parquet", {"id": [1, 2, 3, 4]})
    with pytest.raises(lakedex.ConflictError, match=r"a\.parquet.*refresh"):
        table.query("id = 2", count=True)
    table.refresh()
    assert pa.table(table.query("id = 2"))["_row_id"].to_pylist() == [1]


@pytest.mark.parametrize(("type", "order"), [(pa.uint64(), "<"), (pa.decimal128(24, 0), ">")])
def test_the_bounds_that_polars_may_get_wrong_are_ignored(tmp_path, type, order):
    """Not every release does, so the footer is given a wrong maximum."""
    largest, path = 0x123456789ABC, tmp_path / "a.parquet"
    polars.from_arrow(pa.table({"n": pa.array([1, largest]).cast(type)})).write_parquet(path)
    content = path.read_bytes()
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    right, wrong = (struct.pack(f"{order}Q", value) for value in (largest, 2))
    path.write_bytes(content[:start] + content[start:].replace(right, wrong))
    assert pq.read_metadata(path).row_group(0).column(0).statistics.max == 2
    assert lakedex.open(tmp_path).query("n > 5", count=True).report["count"] == 1


def test_a_renamed_partition_changes_the_fingerprint_that_ray_compares(tmp_path):
    write(tmp_path / "day=1/a.parquet", {"id": [1]})
    before = lakedex.open(tmp_path).info()["_fingerprint"]
    (tmp_path / "day=1").rename(tmp_path / "day=2")
    assert lakedex.open(tmp_path).info()["_fingerprint"] != before
