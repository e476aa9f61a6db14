"""BTREE and BITMAP between lakedex and pylance."""

import math
import struct
from datetime import timedelta

import lance
import pyarrow as pa
import pytest

import lakedex
from support.keys import ALL_KEYS, assert_answers, indexed_ids, key_rows, sql, true_ids, where

each_type = pytest.mark.parametrize("type", ["btree", "bitmap"])
each_id_scheme = pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable-ids"])
SOME_KEYS = {name: ALL_KEYS[name] for name in ("i32", "text")}
LANCE_TYPES = {
    "flag": "Boolean",
    "day": "Date32",
    "long_day": "Date64",
    "span": "Duration(Microsecond)",
    "clock": "Time32(Millisecond)",
    "fine_clock": "Time64(Nanosecond)",
    "millis": "Timestamp(Millisecond, None)",
    "micros": "Timestamp(Microsecond, None)",
    "nanos": "Timestamp(Nanosecond, None)",
    "instant": 'Timestamp(Microsecond, Some("UTC"))',
    "text": "Utf8",
    "long_text": "LargeUtf8",
    **{f"f{bits}": f"Float{bits}" for bits in (16, 32, 64)},
    **{f"u{bits}": f"UInt{bits}" for bits in (8, 16, 32, 64)},
}


def write(tmp_path, rows, **options):
    return lance.write_dataset(rows, tmp_path / "t.lance", **options)


def query_pylance(uri, condition):
    """The ids, which must come from an index."""
    scanner = lance.dataset(uri).scanner(columns=["id"], filter=condition)
    assert "ScalarIndexQuery" in scanner.explain_plan(), condition
    return sorted(scanner.to_table()["id"].to_pylist())


def lance_literal(column, value):
    """pylance takes a literal only in the column's own type."""
    type = ALL_KEYS[column][0]
    if pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type):
        return sql(value)
    if pa.types.is_decimal(type):
        return f"decimal({type.precision}, {type.scale}) {sql(value)}"
    text = value // timedelta(microseconds=1) if column == "span" else sql(value)
    return f"arrow_cast({text}, '{LANCE_TYPES.get(column) or str(type).title()}')"


def assert_pylance_answers(uri, rows, columns):
    for column in columns:
        value = ALL_KEYS[column][1][-1]
        for test in ("=", "!=", "<", ">="):
            found = query_pylance(uri, f"{column} {test} {lance_literal(column, value)}")
            assert found == true_ids(rows, column, test, value), (column, test)
        assert query_pylance(uri, f"{column} IS NULL") == true_ids(rows, column, "is null")


@each_type
def test_pylance_uses_ours_for_every_key_type(tmp_path, type):
    rows = key_rows(ALL_KEYS, 400)
    dataset = write(tmp_path, rows, max_rows_per_file=150)
    table = lakedex.open(dataset.uri)
    for column in ALL_KEYS:
        table.build_index(column, type=type)
    assert_pylance_answers(dataset.uri, rows, ALL_KEYS)
    assert_answers(dataset.uri, rows, ALL_KEYS, type)


@each_type
@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_we_use_pylances_for_every_key_type(tmp_path, type, version):
    rows = key_rows(ALL_KEYS, 400)
    dataset = write(tmp_path, rows, max_rows_per_file=150, data_storage_version=version)
    for column in ALL_KEYS:
        dataset.create_scalar_index(column, type.upper())
    assert_answers(dataset.uri, rows, ALL_KEYS, type)


@each_type
@each_id_scheme
@pytest.mark.parametrize("builder", ["lakedex", "pylance"])
def test_both_answer_alike_as_pylance_changes_the_table(tmp_path, type, stable, builder):
    rows = key_rows(SOME_KEYS, 9000)
    dataset = write(tmp_path, rows, max_rows_per_file=2500, enable_stable_row_ids=stable)
    uri = dataset.uri
    dataset.update({"i32": "1"}, where="id % 50 = 0")
    for column in SOME_KEYS:
        if builder == "lakedex":
            lakedex.open(uri).build_index(column, type=type)
        else:
            dataset.create_scalar_index(column, type.upper())

    def check():
        rows = lance.dataset(uri).to_table()
        assert_pylance_answers(uri, rows, SOME_KEYS)
        assert_answers(uri, rows, SOME_KEYS, type)

    check()
    lance.dataset(uri).delete("id % 7 = 0")
    write(tmp_path, key_rows(SOME_KEYS, 500, first_id=9000), mode="append")
    lance.dataset(uri).optimize.optimize_indices()
    lance.dataset(uri).optimize.compact_files()
    check()
    assert lance.dataset(uri).stats.index_stats("text_idx")["num_unindexed_rows"] == 0


@each_type
def test_pylance_fails_without_our_files(tmp_path, type):
    dataset = write(tmp_path, key_rows(SOME_KEYS, 100))
    lakedex.open(dataset.uri).build_index("i32", type=type)
    for path in tmp_path.glob("t.lance/_indices/*/*"):
        path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises((OSError, ValueError)):
        query_pylance(dataset.uri, "i32 = 1")


@each_type
def test_nans_that_lance_sorts_first_are_found(tmp_path, type):
    """More than a page of them, after a page of nulls."""
    (negative_nan,) = struct.unpack("<d", struct.pack("<Q", 0xFFF8 << 48))
    values = [None] * 5000 + [negative_nan] * 5000 + list(range(9000)) + [math.nan]
    rows = pa.table({"id": range(len(values)), "x": pa.array(values, pa.float64())})
    dataset = write(tmp_path, rows)
    dataset.create_scalar_index("x", type.upper())
    table = lakedex.open(dataset.uri)
    for probe in (("=", math.nan), ("<", 5), (">", 8000), ("in", 0, 4000, math.nan), ("is null",)):
        assert indexed_ids(table, where("x", *probe), f"{type}(x)") == true_ids(rows, "x", *probe)
    assert table.verify()["problems"] == []


def test_dictionary_columns_stay_out_of_the_manifest(tmp_path):
    words = pa.array(["b", "a", None, "b"]).dictionary_encode()
    uri = write(tmp_path, pa.table({"id": range(4), "word": words})).uri
    table = lakedex.open(uri)
    with pytest.raises(lakedex.InvalidArgumentError, match=r"dictionary.*leave out `native`"):
        table.build_index("word", native=True)
    table.build_index("word")
    assert lance.dataset(uri).describe_indices() == []
    assert indexed_ids(table, "word = 'b'", "btree(word)") == [0, 3]
