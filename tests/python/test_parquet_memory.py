"""Large pages and footers stay inside the memory budget."""

import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import Command

ONE_PAGE = {"data_page_size": 1 << 30, "row_group_size": 1 << 30, "write_statistics": False}


def run_with_peak(*arguments):
    """The command's output, and its peak memory in MiB."""
    words = ["time", "-f%M", Command.path, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    return done.stdout, int(done.stderr.split()[-1]) / 1024


def numbers(count, below=1 << 62):
    return np.random.default_rng(0).integers(below, size=count)


def texts(count):
    return [None if n % 9 == 0 else f"{n // 3:08} " * (n % 120) for n in range(count)]


def lists_of(values, length=100):
    return pa.FixedSizeListArray.from_arrays(values, length)


COLUMNS = {
    "DELTA_BINARY_PACKED": lambda: lists_of(numbers(5_000_000)),
    "BYTE_STREAM_SPLIT": lambda: lists_of(numbers(10_000_000, 1 << 20).astype(np.float32)),
    "DELTA_LENGTH_BYTE_ARRAY": lambda: pa.array(texts(100_000)),
    "DELTA_BYTE_ARRAY": lambda: pa.array(t and f"{n} {t}" for n, t in enumerate(texts(100_000))),
    "dictionary": lambda: lists_of(numbers(16_000_000, 5000).astype(np.int32), 200),
}


def write_one_page(path, column, encoding, **options):
    name = "x.list.element" if pa.types.is_nested(column.type) else "x"
    settings = {"use_dictionary": False, "column_encoding": {name: encoding}}
    if encoding == "dictionary":
        settings = {"use_dictionary": [name]}
    rows = pa.table({"id": range(len(column)), "x": column})
    pq.write_table(rows, path, **options, **settings, **ONE_PAGE)


@pytest.mark.parametrize(
    ("encoding", "codec", "version"),
    [
        *((encoding, "zstd", "1.0") for encoding in COLUMNS),
        ("BYTE_STREAM_SPLIT", "none", "2.0"),
        ("DELTA_LENGTH_BYTE_ARRAY", "snappy", "2.0"),
    ],
)
def test_a_page_larger_than_the_budget_is_read_in_any_encoding(tmp_path, encoding, codec, version):
    path, column = tmp_path / "t.parquet", COLUMNS[encoding]()
    write_one_page(path, column, encoding, compression=codec, data_page_version=version)
    chunk = pq.read_metadata(path).row_group(0).column(1)
    assert chunk.total_uncompressed_size + chunk.total_compressed_size > 32 << 20

    table = lakedex.open(path, memory="40M", threads=1)
    assert pa.table(table.query("id >= 0"))["x"].combine_chunks().equals(column)
    some = [3, len(column) // 2, len(column) - 1]
    where = f"id IN {tuple(some)}"
    assert pa.table(table.query(where))["x"].to_pylist() == column.take(some).to_pylist()
    output, peak = run_with_peak("query", path, "--where", where, "--memory", "32M")
    assert (len(output.splitlines()), peak < 32) == (3, True), peak


@pytest.mark.parametrize("encoding", COLUMNS)
def test_damage_in_a_large_page_is_an_error_or_unseen(tmp_path, cli, encoding):
    path, column = tmp_path / "t.parquet", COLUMNS[encoding]()
    column = column[: len(column) // 2]
    write_one_page(path, column, encoding, compression="none")
    chunk = pq.read_metadata(path).row_group(0).column(1)
    starts = [40, 300, *numbers(3, chunk.total_compressed_size // 2)]
    words = ("query", path, "--where", f"id = {len(column) - 1}", "--memory", "64M")
    with path.open("r+b") as file:
        for at, start in enumerate(reversed(starts)):
            file.seek(chunk.data_page_offset + start)
            file.write(bytes([255 * (at % 2)]) * 1500)
            file.flush()
            done = cli(*words, status=None)
            assert done.returncode == 0 or "damaged" in done.stderr, done.stderr


def test_a_dictionary_larger_than_the_budget_is_read(tmp_path):
    path = tmp_path / "t.parquet"
    values = [f"{n:07} " * 125 for n in range(40_000)]
    rows = pa.table({"id": range(len(values)), "x": values})
    pq.write_table(rows, path, dictionary_pagesize_limit=1 << 30, compression="zstd")
    output, peak = run_with_peak("query", path, "--where", "id = 39999", "--memory", "32M")
    assert (values[-1] in output, peak < 32) == (True, True), peak


def test_duckdbs_newer_encodings(tmp_path):
    path, count = tmp_path / "t.parquet", 100_000
    vectors = lists_of(numbers(100 * count, 1 << 20).astype(np.float32))
    rows = pa.table({"id": range(count), "v": vectors, "text": texts(count)})
    options = "COMPRESSION zstd, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 1"
    duckdb.from_arrow(rows).query("t", f"COPY t TO '{path}' ({options})")
    found = pa.table(lakedex.open(path, memory="64M").query("id >= 0", select=["v", "text"]))
    assert found["text"].equals(rows["text"])
    assert found["v"].combine_chunks().flatten().equals(vectors.flatten())


def test_footers_stay_inside_the_budget(tmp_path):
    rows = pa.table({f"c{at}": range(20) for at in range(500)})
    pq.write_table(rows, tmp_path / "0.parquet", row_group_size=1)
    assert 60 * pq.read_metadata(tmp_path / "0.parquet").serialized_size > 48 << 20
    for file in range(1, 60):
        (tmp_path / f"{file}.parquet").hardlink_to(tmp_path / "0.parquet")
    words = ("--where", "c7 = 7", "--select", "c499", "--memory", "40M")
    output, peak = run_with_peak("query", tmp_path, *words)
    assert (output.count('"c499":7'), peak < 40) == (60, True), (output, peak)


@pytest.mark.parametrize(("files", "rows"), [(24, 100), (1, 5000)])
def test_all_columns_of_wide_files_stay_inside_the_budget(tmp_path, files, rows):
    table = pa.table({f"c{at}": np.arange(rows) + at for at in range(2000)})
    pq.write_table(table, tmp_path / "0.parquet", compression="zstd")
    for file in range(1, files):
        (tmp_path / f"{file}.parquet").hardlink_to(tmp_path / "0.parquet")
    output, peak = run_with_peak("query", tmp_path, "--where", "c7 = 77", "--memory", "40M")
    assert (output.count('"c1999":2069'), peak < 40) == (files, True), peak
