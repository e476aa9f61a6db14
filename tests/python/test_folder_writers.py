"""The habits of the tools that write Parquet folders: file names, logs, nulls and old types."""

import datetime
import gzip
import json
import shutil
import subprocess
import sys

import duckdb
import numpy as np
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.peers import require_module, require_program
from support.tables import make_rows


def write(path, rows, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(rows), path, **settings)


def read(path, where=None):
    return pa.table(lakedex.open(path).query(where)).drop_columns("_row_id")


def ids(path, where=None):
    return sorted(read(path, where)["id"].to_pylist())


def test_data_files_of_any_name_are_read(tmp_path):
    names = ["a.parquet.gzip", "b.parquet.zst", "c.pqt", "part.0", "e.snappy", "f.bin", "g.2024.1"]
    for number, name in enumerate(names):
        pandas.DataFrame({"id": [number]}).to_parquet(tmp_path / name, compression="gzip")
    assert ids(tmp_path) == sorted(pq.read_table(tmp_path)["id"].to_pylist()) == list(range(7))
    for name in ("a.parquet._COPYING_", "a.parquet.bak", "a.parquet~", "x.lakedex/a.parquet"):
        write(tmp_path / name, {"id": [99]})
    for name in ("part.1", "rows.csv.gz", "ab"):
        (tmp_path / name).write_text(name)
    assert ids(tmp_path) == list(range(7))


def test_a_file_that_was_compressed_whole_is_not_skipped(tmp_path):
    write(tmp_path / "a.parquet", {"id": [1]})
    (tmp_path / "b.parquet.gz").write_bytes(gzip.compress((tmp_path / "a.parquet").read_bytes()))
    with pytest.raises(lakedex.BadDataError, match=r"b\.parquet\.gz.*not Parquet"):
        lakedex.open(tmp_path)


@pytest.mark.parametrize("name", ["b.parquet", "day=2"])
def test_a_link_that_leads_nowhere_is_not_skipped(tmp_path, name):
    write(tmp_path / "t/a.parquet", {"id": [1]})
    for ignored in ("notes.md", "_latest"):
        (tmp_path / "t" / ignored).symlink_to(tmp_path / "gone")
    assert ids(tmp_path / "t") == [1]
    (tmp_path / "t" / name).symlink_to(tmp_path / "unmounted")
    with pytest.raises(
        lakedex.NotFoundError, match=f"{name} is a link to something that is missing"
    ):
        lakedex.open(tmp_path / "t")
    write(tmp_path / "unmounted", {"id": [2]})
    assert ids(tmp_path / "t") == [1, 2]


def test_the_index_of_one_file_stays_out_of_a_data_set_of_any_names(tmp_path):
    for name in ("part.0", "part.1"):
        write(tmp_path / "t" / name, {"id": [1]})
    lakedex.open(tmp_path / "t/part.0").build_index("id", type="btree")
    assert pq.read_table(tmp_path / "t").num_rows == 2
    assert (tmp_path / "t.lakedex/files/part.0").is_dir()


def test_int96_holds_the_years_1_to_9999(tmp_path):
    times = [datetime.datetime.min, datetime.datetime(2025, 5, 1), None, datetime.datetime.max]
    rows = pa.table({"id": [0, 1, 2, 3], "until": pa.array(times, pa.timestamp("us"))})
    folder = tmp_path / "t"
    write(folder / "a.parquet", rows, flavor="spark", store_schema=False)
    assert pq.read_metadata(folder / "a.parquet").schema.column(1).physical_type == "INT96"
    assert read(folder).equals(rows)
    assert ids(folder, "until > '2026-01-01'") == [3]
    lakedex.open(folder).build_index("until", type="btree")
    for where, expected in {"until > '2026-01-01'": [3], "until < '1600-01-01'": [0]}.items():
        found = lakedex.open(folder).query(where, select="id")
        assert (pa.table(found)["id"].to_pylist(), found.report["rows_scanned"]) == (expected, 0)


def test_int96_keeps_the_nanoseconds_that_arrow_wrote(tmp_path):
    rows = pa.table({"at": pa.array([-1, None, 1_234_567_891], pa.timestamp("ns"))})
    write(tmp_path / "a.parquet", rows, use_deprecated_int96_timestamps=True)
    assert read(tmp_path).equals(rows)


@pytest.mark.parametrize(
    ("version", "text"),
    [("v1.4.4", None), ("v1.1.3", None), ("v1.5.0", "NULL"), ("v2.0.1", "NULL")],
)
def test_duckdbs_null_folders(tmp_path, version, text):
    """The installed DuckDB writes the files, which are then given an older one's names and mark."""
    rows = pa.table(
        {"id": [1, 2], "n": [7, None], "day": [datetime.date(2024, 2, 29), None], "s": ["a", None]}
    )
    statement = f"COPY t TO '{tmp_path}/new' (FORMAT parquet, PARTITION_BY (n, day, s))"
    duckdb.from_arrow(rows).query("t", statement)
    for path in (tmp_path / "new").rglob("*.parquet"):
        name = str(path.relative_to(tmp_path / "new")).replace("__HIVE_DEFAULT_PARTITION__", "NULL")
        mark = pq.read_metadata(path).created_by.encode()
        older = f"DuckDB version {version}".encode().ljust(len(mark))
        (tmp_path / "t" / name).parent.mkdir(parents=True)
        (tmp_path / "t" / name).write_bytes(path.read_bytes().replace(mark, older))
    assert read(tmp_path / "t").sort_by("id").equals(rows.set_column(3, "s", [["a", text]]))
    assert ids(tmp_path / "t", "n IS NULL") == [2]
    assert ids(tmp_path / "t", "n < 10") == [1]


@pytest.mark.parametrize("name", ["a.parquet", "z.parquet"])
def test_a_column_of_nothing_but_nan_from_pandas_keeps_type_and_index(tmp_path, name):
    rows, folder = make_rows(300).append_column("big", [np.arange(300) + 2**60]), tmp_path / "t"
    write(folder / "m.parquet", rows)
    table = lakedex.open(folder)
    table.build_index("embedding", type="ivf-flat", metric="cosine")
    table.build_index("category", type="bitmap")
    table.build_index("big", type="btree")
    before = read(folder).schema
    empty = dict.fromkeys(["embedding", "category", "big"], np.nan)
    pandas.DataFrame({"id": [300, 301], **empty}).to_parquet(folder / name)
    assert pq.read_schema(folder / name).field("embedding").type == pa.float64()

    assert read(folder).select(before.names).schema == before
    assert ids(folder, "embedding IS NULL AND category IS NULL AND big IS NULL") == [300, 301]
    table = lakedex.open(folder)
    found = table.query(f"big = {2**60 + 5} AND category = 'b'", select="id")
    assert (pa.table(found)["id"].to_pylist(), found.report["rows_scanned"]) == ([5], 0)
    query = np.array(rows["embedding"][7].as_py()) * 100
    hits = table.search("embedding", query, k=1, select="id")
    assert (pa.table(hits)["id"].to_pylist(), hits.report["index"]) == ([7], "ivf-flat")
    assert hits.report["metric"] == "cosine"
    assert table.optimize()["rows_indexed"] <= 6
    assert len(table.info()["indexes"]) == 3


def test_types_without_values_count_only_where_no_file_has_one(tmp_path):
    guessed = {
        "nested": pa.array(
            [{"a": None, "b": []}], pa.struct({"a": "f8", "b": pa.list_(pa.int8())})
        ),
        "never": pa.array([None], pa.float64()),
        "vector": pa.array([None], pa.float64()),
    }
    known = {
        "nested": pa.array([{"a": "x", "b": ["y"]}]),
        "never": pa.array([None], pa.string()),
        "vector": pa.array([None], pa.list_(pa.float32(), 4)),
    }
    # So many footers that the last ones are opened anew for each read.
    for number in range(70):
        padded = pa.table(known if number == 1 else guessed)
        write(tmp_path / f"{number:02}.pq", padded.replace_schema_metadata({"x": "x" * 40_000}))
    found = read(tmp_path)
    assert found.schema.types == [known["nested"].type, pa.float64(), known["vector"].type]
    blank = {"a": None, "b": []}
    assert found["nested"].to_pylist() == [blank, {"a": "x", "b": ["y"]}] + [blank] * 68


SPARK_SINK = """
import datetime, json, pathlib, sys
import pyarrow as pa, pyarrow.parquet as pq
from pyspark.sql import SparkSession
spark = (
    SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
    .config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    .config("spark.sql.session.timeZone", "UTC")
    .config("spark.sql.streaming.fileSink.log.compactInterval", "3")
    .config("spark.sql.streaming.fileSink.log.cleanupDelay", "0")
    .config("spark.sql.streaming.minBatchesToRetain", "2").getOrCreate()
)
def run():
    rows = spark.readStream.schema("id long").option("maxFilesPerTrigger", 1).parquet("in")
    rows = rows.selectExpr("id", "id % 2 AS odd", "timestamp '9999-12-31 00:00:00' AS until")
    query = rows.writeStream.partitionBy("odd").start("a sink", checkpointLocation="state")
    query.processAllAvailable()
    query.stop()
def add(batch):
    pq.write_table(pa.table({"id": [2 * batch, 2 * batch + 1]}), f"in/{batch}.parquet")
pathlib.Path("in").mkdir()
for batch in range(4):
    add(batch)
run()
# As if the driver had died after the last batch's tasks, and before its commit.
for name in ("state/commits/3", "state/commits/.3.crc", "a sink/_spark_metadata/3",
             "a sink/_spark_metadata/.3.crc"):
    pathlib.Path(name).unlink(missing_ok=True)
for batch in range(4, 7):
    add(batch)
run()
print(json.dumps(sorted(row.id for row in spark.read.parquet("a sink").select("id").collect())))
"""


@pytest.mark.slow
def test_a_batch_that_spark_replayed_counts_once(tmp_path):
    require_module("pyspark")
    require_program("java")
    done = subprocess.run(
        [sys.executable, "-c", SPARK_SINK], check=True, cwd=tmp_path, capture_output=True
    )
    expected = json.loads(done.stdout.splitlines()[-1])
    (tmp_path / "lake").mkdir()
    sink = shutil.move(tmp_path / "a sink", tmp_path / "lake/moved")
    assert {"5.compact", "6"} <= {path.name for path in (sink / "_spark_metadata").iterdir()}
    assert (expected, pq.read_table(sink).num_rows) == (list(range(14)), 16)
    (sink / "odd=1/part-being-written.parquet").write_text("PAR1")

    assert ids(sink) == ids(sink.parent) == ids(sink, "until > '2026-01-01'") == expected
    assert ids(sink / "odd=1") == expected[1::2]
    assert lakedex.open(sink).build_index("id", type="btree")["rows_indexed"] == 14


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"0": "v1", "2": "v1"}, "lacks one of the batches 0 to 2"),
        ({"0": "v1", "1.compact": "v1", "3": "v1"}, "lacks one of the batches 1 to 3"),
        ({"0": ""}, "0 is not version 1"),
        ({"0": "v2"}, "0 is not version 1"),
        ({"0": 'v1\n{"path": "file:///a.par'}, "_spark_metadata/0"),
    ],
)
def test_a_damaged_streaming_log_is_refused(tmp_path, files, message):
    write(tmp_path / "a.parquet", {"id": [1]})
    (tmp_path / "_spark_metadata").mkdir()
    for name, text in files.items():
        (tmp_path / "_spark_metadata" / name).write_text(text)
    with pytest.raises(lakedex.BadDataError, match=message):
        lakedex.open(tmp_path)
