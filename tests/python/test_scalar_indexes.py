"""btree and bitmap on every table format."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.folder import FolderTable
from support.keys import ALL_KEYS, assert_answers, indexed_ids, key_rows
from support.tables import each_format, make_rows

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
each_type = pytest.mark.parametrize("type", ["btree", "bitmap"])
SOME_KEYS = {name: ALL_KEYS[name] for name in ("i64", "f64", "text")}


def index_files(table):
    (index,) = table.info()["indexes"]
    return sorted(file for segment in index["segments"] for file in segment["files"])


def index_bytes(stock, table):
    return [(stock.path / file).read_bytes() for file in index_files(table)]


@each_type
@pytest.mark.parametrize("options", [{}, {"block_size": 100, "compression": "zstd"}])
def test_a_sidecar_takes_every_key_type(tmp_path, type, options):
    keys = {name: key for name, key in ALL_KEYS.items() if name != "span"}  # Parquet has none
    rows = key_rows(keys, 400)
    stock = FolderTable.create(tmp_path, rows)
    table = lakedex.open(stock.uri)
    for column in keys:
        table.build_index(column, type=type, options=options)
    assert_answers(stock.uri, rows, keys, type)


@each_type
@each_format()
def test_segments_built_apart_merge_into_the_file_of_one_build(format, type, tmp_path):
    stock = format.create(tmp_path, key_rows(SOME_KEYS, 1000))
    for first_id in (1000, 2000, 3000):
        stock.append(key_rows(SOME_KEYS, 1000, first_id=first_id))
    table = lakedex.open(stock.uri)
    segments = [task.run() for task in table.plan_index("text", type=type, shard_rows=1000).tasks]
    assert len(segments) == 4
    (first_merge,) = table.plan_segments(segments[:2], target_bytes=1 << 30).tasks
    (second_merge,) = table.plan_segments(
        [*segments[2:], first_merge.run()], target_bytes=1 << 30
    ).tasks
    table.commit([second_merge.run()])
    assert_answers(stock.uri, stock.read(), ["text"], type)

    merged = index_bytes(stock, table)
    table.build_index("text", type=type, replace=True)
    assert index_bytes(stock, table) == merged


@each_type
@each_format("can_delete", "has_stock_index")
def test_deleted_rows_stay_out_and_appended_rows_come_in(format, type, tmp_path):
    stock = format.create(tmp_path, key_rows(SOME_KEYS, 500))
    stock.delete(range(0, 500, 7))
    lakedex.open(stock.uri).build_index("f64", type=type)
    stock.delete(range(1, 500, 7))
    stock.append(key_rows(SOME_KEYS, 100, first_id=500))
    report = lakedex.open(stock.uri).query(where="f64 != 0", count=True).report
    assert report["rows_scanned"] == 100
    lakedex.open(stock.uri).optimize()
    assert_answers(stock.uri, stock.read(), ["f64"], type)


@each_type
@each_format()
def test_columns_of_nothing_but_nulls_or_one_value(format, type, tmp_path):
    rows = pa.table({"id": range(5000), "none": pa.nulls(5000, pa.string()), "same": [""] * 5000})
    table = lakedex.open(format.create(tmp_path, rows).uri)
    table.build_index("none", type=type)
    table.build_index("same", type=type)
    assert len(indexed_ids(table, "none IS NULL", f"{type}(none)")) == 5000
    assert len(indexed_ids(table, "same = ''", f"{type}(same)")) == 5000
    assert table.query(where="none != 'a' OR same > ''", count=True).report["count"] == 0
    assert table.verify()["problems"] == []


@each_type
def test_patterns_are_answered_from_the_keys(tmp_path, type):
    words = ["ab", "abc", "abd", "ac", "aé", "b%", "xabc", None]
    table = lakedex.open(FolderTable.create(tmp_path, pa.table({"id": range(8), "w": words})).uri)
    table.build_index("w", type=type, options={"block_size": 1})
    for pattern, ids in {
        "LIKE 'ab%'": [0, 1, 2],
        "LIKE 'a_'": [0, 3, 4],
        "LIKE '%bc'": [1, 6],
        "LIKE '_!%' ESCAPE '!'": [5],
        "NOT LIKE '%b%'": [3, 4],
    }.items():
        assert indexed_ids(table, f"w {pattern}", f"{type}(w)") == ids


@each_type
@each_format("has_stock_index")
def test_the_bytes_depend_on_neither_memory_nor_threads(format, type, tmp_path):
    """Two thirds of the rows share a key, whose list of ids is itself too long to hold."""
    ids = np.arange(900_000)
    keys = np.where(ids % 3 == 0, ids * 7919 % 20_011, 10_000)
    stock = format.create(tmp_path, pa.table({"id": ids, "key": pa.array(keys).cast(pa.string())}))
    with pytest.raises(lakedex.InvalidArgumentError, match="memory"):
        lakedex.open(stock.uri, memory="40M").build_index("key", type=type)
    written = []
    for settings in ({"memory": "58M", "threads": 1}, {"threads": 3}):
        table = lakedex.open(stock.uri, **settings)
        table.build_index("key", type=type, replace=True)
        written.append(index_bytes(stock, table))
        for key in (9999, 10_000, 10_001):
            assert indexed_ids(table, f"key = '{key}'", f"{type}(key)") == list(ids[keys == key])
    assert written[0] == written[1]


def test_a_wide_range_of_a_large_segment_is_scanned(tmp_path):
    keys = np.random.default_rng(0).permutation(400_000)
    table = lakedex.open(FolderTable.create(tmp_path, pa.table({"key": keys})).uri)
    table.build_index("key")
    for bound, indexes in ((1000, ["btree(key)"]), (390_000, [])):
        report = table.query(where=f"key < {bound}", count=True).report
        assert (report["count"], report["filter_indexes"]) == (bound, indexes)


def test_a_damaged_block_is_reported_and_never_answers(tmp_path):
    stock = FolderTable.create(tmp_path, make_rows(1000))
    table = lakedex.open(stock.uri)
    table.build_index("price")
    path = stock.path / index_files(table)[0]
    path.write_bytes(b"\x05" + path.read_bytes()[1:])
    table = lakedex.open(stock.uri)
    with pytest.warns(lakedex.LakedexWarning, match=rf"{path.name}.*checksum"):
        report = table.query(where="price = 1", count=True).report
    assert (report["count"], report["filter_indexes"]) == (1, [])
    assert not table.verify()["ok"]


def test_wrong_columns_and_options_are_refused(tmp_path):
    table = lakedex.open(FolderTable.create(tmp_path, make_rows(10)).uri)
    for column, options, message in [
        ("embedding", {}, "btree indexes numbers"),
        ("price", {"blocksize": 1}, "did you mean 'block_size'"),
        ("price", {"compression": "gzip"}, "none or zstd"),
    ]:
        with pytest.raises(lakedex.InvalidArgumentError, match=message):
            table.build_index(column, type="btree", options=options)
