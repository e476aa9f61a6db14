"""Long values, large dictionaries and many footers stay inside the memory budget."""

import json
import re

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import run_inside


def long_keys(count):
    random = np.random.default_rng(0)
    return [random.bytes(8).hex() * 6250 for _ in range(count)]


@pytest.mark.parametrize(("files", "distinct"), [(1, 1000), (10, 1000), (1, 2)])
def test_long_keys_that_pack_well(tmp_path, files, distinct):
    keys = long_keys(distinct) * (1000 // distinct)
    rows, folder = pa.table({"id": range(1000), "key": keys}), tmp_path / "t"
    folder.mkdir()
    for at, batch in enumerate(rows.to_batches(1000 // files)):
        pq.write_table(pa.table(batch), folder / f"{at}.parquet", compression="zstd")
    found = run_inside(64, "query", folder, "--where", "id >= 0")
    assert [json.loads(line)["key"] for line in found] == keys
    count = ("query", folder, "--where", f"key = '{keys[-1]}'", "--count")
    assert str(1000 // distinct) in run_inside(64, *count)[0]
    run_inside(64, "build", folder, "key", "--type", "btree")
    report = json.loads(run_inside(64, *count, "--json")[0])
    assert (report["count"], report["rows_scanned"]) == (1000 // distinct, 0)


@pytest.mark.parametrize("type", [pa.binary(), pa.binary(1000)])
def test_a_spilled_dictionary_gives_the_values_in_any_order(tmp_path, type):
    random = np.random.default_rng(0)
    sizes = random.integers(2000, size=9000) if type == pa.binary() else [1000] * 9000
    distinct = [None, *(random.bytes(size) for size in sizes)]
    places = [*range(len(distinct)), *random.integers(len(distinct), size=5000), 0] * 2
    column = pa.array([distinct[place] for place in places], type)
    rows, path = pa.table({"id": range(len(column)), "x": column}), tmp_path / "t.parquet"
    pq.write_table(rows, path, dictionary_pagesize_limit=1 << 30, row_group_size=len(rows) // 2)
    table = lakedex.open(path, memory="30M", threads=1)
    assert pa.table(table.query("id >= 0"))["x"].combine_chunks().equals(column)
    some = [5, 9500, 20_000]
    found = pa.table(table.query(f"id IN {tuple(some)}"))
    assert found["x"].combine_chunks().equals(column.take(some))


LONG_WRITERS = {
    "dictionary": {},
    "plain": {"use_dictionary": False, "compression": "zstd"},
    "lengths": {"use_dictionary": False, "column_encoding": {"x": "DELTA_LENGTH_BYTE_ARRAY"}},
    "prefixes": {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}},
    "2.0": None,
    "2.1": None,
}


@pytest.mark.parametrize("writer", LONG_WRITERS)
def test_one_very_long_value(tmp_path, cli, writer):
    long, path = np.random.default_rng(0).bytes(10 << 20).hex(), tmp_path / "t"
    values = ["a", long[:3], long, long[:7] + "!", "b"]
    rows = pa.table({"id": range(len(values)), "x": values})
    if LONG_WRITERS[writer] is None:
        lance.write_dataset(rows, path, data_storage_version=writer)
    else:
        pq.write_table(rows, path, **LONG_WRITERS[writer])

    refusal = cli("query", path, "--where", "id = 2", "--memory", "50M", status=None).stderr
    needed = int(re.search(r"needs a memory budget of at least (\d+)M; raise", refusal)[1])
    assert needed < 72
    found = run_inside(needed, "query", path, "--where", "id >= 0", "--select=x", "--format=csv")
    assert [line.partition(",")[2] for line in found[1:]] == values
    assert "1" in run_inside(needed, "query", path, "--where", "x = 'b'", "--count")[0]
    assert run_inside(needed, "query", path, "--where", "id = 2", "--format=table")[2][-1] == "…"
    assert values[3] in run_inside(20, "query", path, "--where", "id = 3")[0]
    table = lakedex.open(path, memory="32M")
    for _ in range(3):  # later calls read a row's neighbours too
        assert pa.table(table.query("id = 1"))["x"].to_pylist() == values[1:2]


def test_very_long_values_as_keys_and_in_two_columns(tmp_path):
    values = ["a" * (33 << 20), "b"]
    pq.write_table(pa.table({"x": values, "y": values}), tmp_path / "0.parquet")
    table = lakedex.open(tmp_path, memory="100M")
    assert pa.table(table.query(select="y"))["y"].to_pylist() == values
    with pytest.raises(pa.ArrowException, match="long values of 67M must be held whole"):
        pa.table(table.query())
    with pytest.raises(lakedex.InvalidArgumentError, match="a key of 33M needs a memory budget"):
        table.build_index("x", type="btree")


def test_a_lance_bitmap_on_long_keys(tmp_path):
    keys, path = long_keys(1000), tmp_path / "t.lance"
    lance.write_dataset(pa.table({"id": range(len(keys)), "key": keys}), path)
    run_inside(64, "build", path, "key", "--type", "bitmap")
    where = f"key = '{keys[500]}'"
    found = run_inside(64, "query", path, "--where", where, "--select", "id", "--json")
    report = json.loads(found[0])
    assert ([row["id"] for row in report["rows"]], report["rows_scanned"]) == ([500], 0)


def test_many_small_files(tmp_path):
    vectors = np.random.default_rng(0).random(20 * 64, np.float32)
    rows = {"v": pa.FixedSizeListArray.from_arrays(vectors, 64), "text": ["word " * 100] * 20}
    folder = tmp_path / "t"
    folder.mkdir()
    pq.write_table(pa.table(rows), folder / "0.parquet")
    for file in range(1, 10_000):
        (folder / f"{file}.parquet").hardlink_to(folder / "0.parquet")
    run_inside(60, "build", folder, "v")


def test_page_positions_of_wide_files(tmp_path):
    rows = pa.table({f"c{at}": np.arange(100) + at for at in range(2000)})
    pq.write_table(rows, tmp_path / "0.parquet", write_page_index=True, store_schema=False)
    for file in range(1, 40):
        (tmp_path / f"{file}.parquet").hardlink_to(tmp_path / "0.parquet")
    assert len(run_inside(64, "query", tmp_path, "--where", "c7 = 77")) == 40
