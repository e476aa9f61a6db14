"""btree and bitmap between lakedex and Paimon's own readers and builders."""

import math

import pyarrow as pa
import pytest

import lakedex
from support.java import JavaError
from support.keys import PAIMON_KEYS, assert_answers, indexed_ids, key_rows, probes, true_ids
from support.paimon import PYPAIMON_TESTS, SCANNING, JavaPaimonTable, PaimonTable
from support.tables import make_rows

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
each_type = pytest.mark.parametrize("type", ["btree", "bitmap"])
BLOCK_SIZE = {"btree": "btree-index.block-size", "bitmap": "bitmap-index.dictionary-block-size"}


def stock_probes(rows, column, tests):
    """Those that match a row, and leave out the floats that Paimon orders in its own way."""
    for test, *operands in probes(column):
        is_odd = any(isinstance(v, float) and (v == 0 or math.isnan(v)) for v in operands)
        ids = true_ids(rows, column, test, *operands)
        if test in tests and ids and not is_odd:
            yield (test, *operands), ids


def build_all(stock, type, options):
    table = lakedex.open(stock.uri)
    for column in PAIMON_KEYS:
        table.build_index(column, type=type, options=options, native=True)


def zero_index_files(stock):
    for path in stock.path.glob("index/*-global-index-*"):
        path.write_bytes(bytes(path.stat().st_size))


@each_type
def test_pypaimon_uses_ours(tmp_path, type):
    rows = key_rows(PAIMON_KEYS, 300)
    stock = PaimonTable.create(tmp_path, rows)
    build_all(stock, type, {BLOCK_SIZE[type]: "200 b", "compression": "zstd"})
    for column in PAIMON_KEYS:
        tests = (
            {"=", "is null"} if column in ("f32", "f64") else PYPAIMON_TESTS.keys() - {"contains"}
        )
        if type == "bitmap" and column not in ("flag", "text"):
            tests.remove("=")  # which is why these need --native
        for probe, ids in stock_probes(rows, column, tests):
            assert stock.query(column, *probe) == {"ids": ids, "used_index": True}, (column, probe)
    zero_index_files(stock)
    assert stock.query("i32", "=", 1) == {"ids": true_ids(rows, "i32", "=", 1), "used_index": False}


@each_type
def test_pypaimon_rust_uses_ours(tmp_path, type):
    rows = make_rows(3000).drop_columns("embedding")
    stock = PaimonTable.create(tmp_path, rows)
    lakedex.open(stock.uri).build_index(
        "price", type=type, options={"block_size": 500}, native=True
    )
    for price in (7, 256, 999):
        query = f"SELECT id FROM {{table}} WHERE price = {price} ORDER BY id"
        assert [row["id"] for row in stock.rust_sql(query)] == true_ids(rows, "price", "=", price)
    zero_index_files(stock)
    with pytest.raises(Exception, match=r"(?i)magic|index"):
        stock.rust_sql(query)


@each_type
def test_we_use_pypaimons(tmp_path, type):
    rows = key_rows(PAIMON_KEYS, 300)
    stock = PaimonTable.create(tmp_path, rows)
    options = {BLOCK_SIZE[type]: "200 b", "sorted-index.records-per-file": "100"}
    for column in PAIMON_KEYS:
        stock.build_index(column, type, options=options)
    assert len(stock.index_entries()) > len(PAIMON_KEYS), "several files should share a range"
    assert_answers(stock.uri, rows, PAIMON_KEYS, type)


@pytest.mark.slow
@each_type
def test_java_uses_ours(tmp_path, type):
    rows = key_rows(PAIMON_KEYS, 300)
    stock = JavaPaimonTable.create(tmp_path, rows)
    build_all(stock, type, {"block_size": 200, "compression": "zstd"})
    tests = ("=", "!=", "<", ">=", "between", "is null", "is not null")
    for column in PAIMON_KEYS:
        for probe, ids in stock_probes(rows, column, tests):
            found = stock.query_java(column, *probe)
            assert found == {"ids": ids, "used_index": True}, (column, probe)
    zero_index_files(stock)
    with pytest.raises(JavaError):
        stock.query_java("i32", "=", 1)


@pytest.mark.slow
def test_java_reads_a_list_of_ids_that_was_too_long_to_hold(tmp_path):
    keys = [1] * 500_000 + [0, 2]
    stock = PaimonTable.create(tmp_path, pa.table({"id": range(len(keys)), "key": keys}))
    lakedex.open(stock.uri).build_index("key", type="btree", native=True)
    assert stock.query_java("key", "=", 0) == {"ids": [500_000], "used_index": True}
    assert stock.query_java("key", ">=", 1)["ids"] == [*range(500_000), 500_001]


@pytest.mark.slow
@each_type
def test_we_use_javas(tmp_path, type):
    rows = key_rows(PAIMON_KEYS, 300)
    stock = JavaPaimonTable.create(tmp_path, rows)
    for column in PAIMON_KEYS:
        stock.build_index(column, type, options={BLOCK_SIZE[type]: "200 b"})
    assert_answers(stock.uri, rows, PAIMON_KEYS, type)


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["zstd", "lz4", "lzo"])
@pytest.mark.parametrize(("type", "version"), [("btree", 1), ("btree", 2), ("bitmap", 1)])
def test_we_use_javas_compressed_and_newer_files(tmp_path, type, version, compression):
    """Keys with one row, a few and thousands, which version 2 stores in three ways."""
    keys = [f"{'common' if id < 5000 else id // 3 if id < 6000 else id:>40}" for id in range(7000)]
    stock = PaimonTable.create(tmp_path, pa.table({"id": range(7000), "key": keys}))
    options = {f"{type}-index.compression": compression, "btree-index.file-version": version}
    options["btree-index.bloom-filter.enabled"] = "true"
    stock.java("build_index", column="key", type=type, options=options)
    (path,) = stock.path.glob("index/*-global-index-*")
    assert path.read_bytes().count(b" " * 36) < 100, "the blocks should be compressed"
    assert type == "bitmap" or path.read_bytes()[-8] == version

    table = lakedex.open(stock.uri)
    for key in (keys[0], keys[5500], keys[6500]):
        ids = [id for id in range(7000) if keys[id] == key]
        assert indexed_ids(table, f"key = '{key}'", f"{type}(key)") == ids
    assert table.verify()["problems"] == []


def test_a_newer_file_version_is_named_and_its_rows_are_scanned(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(1000))
    lakedex.open(stock.uri).build_index("price", type="btree", native=True)
    (path,) = stock.path.glob("index/btree-*")
    path.write_bytes(path.read_bytes()[:-8] + b"\x03\0\0\0ITBP")
    for notes in stock.sidecar.glob("notes/*"):  # another writer's file has no checksum
        notes.unlink()
    with pytest.warns(lakedex.LakedexWarning, match="version 3"):
        report = lakedex.open(stock.uri).query(where="price < 10", count=True).report
    assert (report["count"], report["filter_indexes"]) == (10, [])


def test_binary_keys_are_indexed_in_the_sidecar(tmp_path):
    table = lakedex.open(PaimonTable.create(tmp_path, pa.table({"id": [0], "b": [b"a"]})).uri)
    table.build_index("b")
    assert indexed_ids(table, "b = X'61'", "btree(b)") == [0]


def test_a_second_build_may_repeat_its_options(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100), options=SCANNING)
    lakedex.open(stock.uri).build_index("price", options={"compression": "zstd"})
    stock.append(make_rows(50, first_id=100))
    report = lakedex.open(stock.uri).build_index("price", options={"compression": "zstd"})
    assert report["rows_indexed"] == 50
