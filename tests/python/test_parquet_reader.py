"""The Parquet reader against pyarrow, on files from many writers and settings."""

import datetime
import decimal
import os
import random
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from support.command import tool

SAMPLES = os.environ.get("LAKEDEX_PARQUET_FILES")
needs_samples = pytest.mark.skipif(not SAMPLES, reason="LAKEDEX_PARQUET_FILES is not set")


LARGE = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}


def run(mode, path, types, *arguments):
    words = [tool("parquet_dump"), mode, path, types or path, *arguments]
    return subprocess.run(list(map(str, words)), capture_output=True, timeout=120)


def dump(mode, path, types, *arguments):
    done = run(mode, path, types, *arguments)
    assert done.returncode == 0, done.stderr.decode()
    table = pa.ipc.open_stream(done.stdout).read_all()
    table.validate(full=True)
    return table


def read(path, ranges=(), types=None):
    return dump("rows", path, types, *(number for pair in ranges for number in pair))


def refusal(path, types=None):
    done = run("rows", path, types)
    assert done.returncode == 1, done.stderr.decode()
    assert str(path) in done.stderr.decode()
    return done.stderr.decode()


def assert_same(ours, theirs):
    assert ours.column_names == theirs.column_names
    for name, our, their in zip(ours.column_names, ours.columns, theirs.columns, strict=True):
        if not our.equals(their):  # NaN, or the names and nullability of nested fields
            assert pa.types.is_nested(our.type) or their.type in (our.type, LARGE.get(our.type))
            assert repr(our.to_pylist()) == repr(their.to_pylist()), name


def random_ranges(rng, rows):
    ranges, first = [], rng.randrange(3)
    while first < rows:
        count = min(rng.choice([0, 1, 1, 7, 60]), rows - first)
        ranges.append((first, count))
        first += count + rng.choice([0, 1, 9, rows // 7])
    return ranges


def check(path, seed=0):
    is_arrows = b"ARROW:schema" in (pq.read_metadata(path).metadata or {})
    expected = pq.ParquetFile(path, coerce_int96_timestamp_unit="ns" if is_arrows else "us").read()
    assert_same(read(path), expected)
    if ranges := random_ranges(random.Random(seed), len(expected)):
        pieces = [expected.slice(first, count) for first, count in ranges]
        assert_same(read(path, ranges), pa.concat_tables(pieces))


def random_value(rng, type, nulls):
    if rng.random() < nulls or pa.types.is_null(type):
        return None
    if pa.types.is_map(type):
        return [
            (f"k{i}", random_value(rng, type.item_type, nulls)) for i in range(rng.randrange(3))
        ]
    if pa.types.is_list(type):
        length = rng.choice([0, 1, 3, 20])
        return [random_value(rng, type.value_type, nulls) for _ in range(length)]
    if pa.types.is_struct(type):
        return {field.name: random_value(rng, field.type, nulls) for field in type}
    if pa.types.is_boolean(type):
        return rng.random() < 0.8
    if pa.types.is_integer(type):
        bits = rng.choice([2, type.bit_width])
        return rng.getrandbits(bits) - (1 << bits - 1) * pa.types.is_signed_integer(type)
    if pa.types.is_floating(type):
        return type.to_pandas_dtype()(rng.choice([0.5, rng.uniform(-99, 99)]))
    if pa.types.is_decimal(type):
        unscaled = rng.randrange(1 - 10**type.precision, 10**type.precision)
        return decimal.Decimal(f"{unscaled}e-{type.scale}")
    if pa.types.is_time(type):
        return rng.randrange(86_400_000)
    if pa.types.is_temporal(type):
        return rng.randrange(-50_000, 50_000) * (1 if pa.types.is_date(type) else 10_000_019)
    if pa.types.is_fixed_size_binary(type):
        return rng.randbytes(type.byte_width)
    text = rng.choice(["", "a", "prefix-é", "prefix-long-" * 3]) + "x" * rng.randrange(3)
    return text if pa.types.is_string(type) else text.encode() + rng.randbytes(2)


FLAT_TYPES = [
    *map(pa.type_for_alias, "bool i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 string binary date32".split()),
    *(pa.binary(5), pa.decimal128(7, 2), pa.decimal128(15, 0), pa.decimal128(38, 10)),
    *(pa.time64("us"), pa.timestamp("ms"), pa.timestamp("us", "UTC"), pa.timestamp("ns")),
]
NESTED_TYPES = [
    pa.null(),
    pa.list_(pa.float32()),
    pa.list_(pa.list_(pa.string())),
    pa.map_(pa.string(), pa.list_(pa.int16())),
    pa.struct({"a": pa.int64(), "b": pa.struct({"c": pa.string(), "d": pa.list_(pa.bool_())})}),
    pa.list_(pa.struct({"x": pa.list_(pa.float64()), "y": pa.null(), "z": pa.binary(3)})),
]


def random_table(rng, types, rows, nulls):
    columns = [pa.array([random_value(rng, t, nulls) for _ in range(rows)], t) for t in types]
    fields = [
        pa.field(f"c{i}", t, nullable=nulls > 0 or t == pa.null() or rng.random() < 0.5)
        for i, t in enumerate(types)
    ]
    return pa.table(columns, schema=pa.schema(fields))


ENCODINGS = {
    "BOOLEAN": ["PLAIN", "RLE"],
    "INT32": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "INT64": ["PLAIN", "DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
    "FLOAT": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "DOUBLE": ["PLAIN", "BYTE_STREAM_SPLIT"],
    "BYTE_ARRAY": ["PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"],
    "FIXED_LEN_BYTE_ARRAY": ["PLAIN", "DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"],
}


@pytest.mark.parametrize("seed", range(24))
def test_writer_settings(tmp_path, seed):
    rng, path = random.Random(seed), tmp_path / "t.parquet"
    table = random_table(rng, FLAT_TYPES + NESTED_TYPES, 300, rng.choice([0, 0.03, 0.4, 0.95]))
    settings = {
        "compression": ["none", "snappy", "gzip", "brotli", "lz4", "zstd"][seed % 6],
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 300, 1 << 20]),
        "write_batch_size": rng.choice([7, 1024]),
        "row_group_size": rng.choice([70, 1000]),
        "dictionary_pagesize_limit": rng.choice([50, 1 << 20]),
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "store_decimal_as_integer": rng.random() < 0.5,
    }
    pq.write_table(table, path, **settings)
    check(path, seed)
    leaves = pq.ParquetFile(path).schema
    encodings = {leaf.path: rng.choice(ENCODINGS[leaf.physical_type]) for leaf in leaves}
    pq.write_table(table, path, use_dictionary=False, column_encoding=encodings, **settings)
    check(path, seed)


@pytest.mark.parametrize("distinct", [1, 2, 5, 200, 3000, 70_000, 1 << 30])
@pytest.mark.parametrize("dimension", [1, 13, 128])
def test_vectors_across_pages_and_dictionary_widths(tmp_path, distinct, dimension):
    values = np.random.default_rng(1).integers(distinct, size=dimension * 1500).astype(np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(values, dimension).cast(pa.list_(pa.float32()))
    pq.write_table(pa.table({"v": vectors}), tmp_path / "t.parquet", data_page_size=20_000)
    check(tmp_path / "t.parquet")


def test_split_floats_in_bulk(tmp_path):
    table = pa.table({"x": np.random.default_rng(2).normal(size=5000).astype(np.float32)})
    pq.write_table(table, tmp_path / "t.parquet", use_dictionary=False, use_byte_stream_split=True)
    check(tmp_path / "t.parquet")


@pytest.mark.parametrize("writer", ["duckdb", "duckdb-v2", "polars"])
def test_other_writers(tmp_path, writer):
    types = [t for t in FLAT_TYPES + NESTED_TYPES[1:3] + NESTED_TYPES[4:5] if t != pa.float16()]
    table, path = random_table(random.Random(3), types, 700, 0.2), tmp_path / "t.parquet"
    if writer == "polars":
        polars.from_arrow(table).write_parquet(path, row_group_size=300, data_page_size=500)
    else:
        version = "V2" if writer == "duckdb-v2" else "V1"
        duckdb.from_arrow(table).query("t", f"COPY t TO '{path}' (PARQUET_VERSION {version})")
    assert_same(read(path).cast(table.schema), table)
    if writer != "duckdb-v2":  # pyarrow refuses its deltas
        check(path)
        assert sum(count > 0 for count in check_zones(path)) > len(FLAT_TYPES) / 2


def write_large_pages(table, path, writer, codec):
    if writer == "duckdb":
        codec = codec.replace("none", "uncompressed")
        statement = f"COPY t TO '{path}' (COMPRESSION {codec}, DICTIONARY_SIZE_LIMIT 1)"
        duckdb.from_arrow(table).query("t", statement)
        return
    settings = {"data_page_version": "2.0", "data_page_size": 1 << 30, "use_dictionary": False}
    level = {"gzip": 1, "brotli": 1}.get(codec)
    pq.write_table(
        table,
        path,
        compression=codec,
        compression_level=level,
        write_page_checksum=True,
        **settings,
    )


@pytest.mark.parametrize(
    ("writer", "codec"),
    [
        *(("duckdb", codec) for codec in ("none", "snappy", "zstd", "lz4")),
        *(("pyarrow", codec) for codec in ("none", "zstd", "lz4", "gzip", "brotli")),
    ],
)
def test_large_pages_are_read_in_pieces(tmp_path, writer, codec):
    path, rng = tmp_path / "t.parquet", np.random.default_rng(6)
    values = rng.normal(size=12_000 * 192).astype(np.float32)
    values[100_000:500_000:3] = 0  # so that there is something to compress
    values[600_000:900_000] = 1  # and a match that is longer than a piece
    vectors = pa.FixedSizeListArray.from_arrays(values, 192)
    texts = [None if n % 7 == 0 else f"{n} " * (n % 300) for n in range(12_000)]
    write_large_pages(pa.table({"vector": vectors, "text": texts}), path, writer, codec)
    check(path)
    held = map(int, run("rows", path, None).stderr.split())
    assert [size < 3 << 20 for size in held] == [True, True]

    content = path.read_bytes()
    for start in (60, 200, *rng.integers(len(content) - 5000, size=3)):
        path.write_bytes(content[:start] + b"\xff" * 300 + content[start + 300 :])
        done = run("rows", path, None)
        assert done.returncode == 0 or b"damaged" in done.stderr, done.stderr


def test_deprecated_bit_packed_levels(tmp_path):
    path, rows = tmp_path / "t.parquet", [{"x": 7}, None, {"x": None}, {"x": 9}]
    table = pa.table({"c": pa.array(rows, pa.struct({"x": pa.int32()}))})
    pq.write_table(table, path, compression="none", use_dictionary=False, write_statistics=False)
    values = np.int32([7, 9]).tobytes()
    hybrid, packed = bytes([3, 0, 0, 0, 3, 0b10_01_00_10, 0]), bytes([0b10_00_01_10])
    edits = {hybrid + values: packed + values + bytes(6), b"\x15\x06\x15\x06": b"\x15\x08\x15\x08"}
    content = path.read_bytes()
    for old, new in edits.items():
        assert content.count(old) == 1
        content = content.replace(old, new)
    path.write_bytes(content)
    assert read(path)["c"].to_pylist() == rows


# pyarrow refuses these two, where the format asks readers to be lenient.
LENIENT = {
    "incorrect_map_schema": {"my_map": [[("parent", "another"), ("name", "report")]]},
    "unknown-logical-type": {
        "column with known type": [f"known string {n}" for n in (1, 2, 3)],
        "column with unknown type": [b"unknown string %d" % n for n in (1, 2, 3)],
    },
}


@needs_samples
@pytest.mark.parametrize(
    "path", sorted(Path(SAMPLES or "-").glob("*.parquet")), ids=lambda p: p.stem
)
def test_sample_files(path):
    if path.stem in LENIENT:
        assert read(path).to_pydict() == LENIENT[path.stem]
    elif path.stem == "int96_from_spark":  # pyarrow misreads the last, of the year 290000
        seconds = [1704070800, 253402225200, 1735599600, None, 9089380393200]
        micros = [1704141296123456] + [value and value * 10**6 for value in seconds]
        assert read(path)["a"].cast(pa.int64()).to_pylist() == micros
    else:
        check(path)


@needs_samples
def test_encrypted_file_is_refused_by_name():
    assert (
        "encrypt" in refusal(Path(SAMPLES) / "uniform_encryption.parquet.encrypted").split(": ")[1]
    )


def with_types(tmp_path, array, type, **settings):
    pq.write_table(pa.table({"c": array}), tmp_path / "t.parquet", **settings)
    pq.write_table(pa.schema({"c": type}).empty_table(), tmp_path / "types.parquet")
    return tmp_path / "t.parquet", tmp_path / "types.parquet"


WIDENINGS = [
    *(
        (pa.type_for_alias(pair[:2]), pa.type_for_alias(pair[3:]))
        for pair in "i1:i8 i4:i8 u4:i8 u1:u2 u4:u8 i2:f4 i4:f8 f2:f4 f4:f8".split()
    ),
    (pa.string(), pa.binary()),
    (pa.int32(), pa.decimal128(12, 2)),
    (pa.decimal128(7, 2), pa.decimal128(30, 5)),
    (pa.timestamp("ms"), pa.timestamp("ns")),
    (pa.null(), pa.list_(pa.string())),
    (pa.list_(pa.null()), pa.list_(pa.float32())),
    (pa.list_(pa.float16()), pa.list_(pa.float32())),
    (pa.list_(pa.float64()), pa.list_(pa.float32())),
]


@pytest.mark.parametrize(("stored", "wanted"), WIDENINGS, ids=str)
def test_widening(tmp_path, stored, wanted):
    array = random_table(random.Random(4), [stored], 200, 0.1)["c0"]
    path, types = with_types(tmp_path, array, wanted)
    assert read(path, types=types)["c"].to_pylist() == array.cast(wanted).to_pylist()


@pytest.mark.parametrize("pair", ["i8:i4", "i4:u8", "u4:f4", "f8:f4", "i4:string", "date32:i4"])
def test_a_change_that_loses_values_is_refused(tmp_path, pair):
    stored, wanted = map(pa.type_for_alias, pair.split(":"))
    assert "cannot be read as" in refusal(*with_types(tmp_path, pa.array([1], stored), wanted))


def test_int64_is_read_as_double_only_while_exact(tmp_path):
    path, types = with_types(tmp_path, pa.array([1, 2**60]), pa.float64())
    assert read(path, types=types)["c"].to_pylist() == [1, 2**60]
    assert str(2**60 + 1) in refusal(*with_types(tmp_path, pa.array([2**60 + 1]), pa.float64()))


def test_the_stored_arrow_schema_restores_what_parquet_cannot_say(tmp_path):
    columns = {
        "vector": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
        "wait": pa.array([[5]], pa.list_(pa.duration("s"))),
        "seen": pa.array([7], pa.timestamp("ms", "Asia/Tokyo")),
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").equals(pq.read_table(tmp_path / "t.parquet"))
    category = pa.array(["a"]).dictionary_encode()
    pq.write_table(pa.table({"category": category, **columns}), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet").equals(pa.table({"category": ["a"], **columns}))


def test_times_round_down_and_never_wrap(tmp_path):
    micros = pa.array([-1, 1999], pa.timestamp("us"))
    path, types = with_types(tmp_path, micros, pa.timestamp("ms"))
    assert read(path, types=types)["c"].cast(pa.int64()).to_pylist() == [-1, 1]
    far = pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    assert "does not fit" in refusal(*with_types(tmp_path, far, pa.timestamp("ns")))
    path, types = with_types(tmp_path, far, far.type, use_deprecated_int96_timestamps=True)
    assert read(path, types=types)["c"].to_pylist() == far.to_pylist()


def test_struct_fields_are_matched_by_name_or_id(tmp_path):
    rows = pa.array([[{"a": 1, "b": "x"}, None], None, []])
    wanted = pa.list_(pa.struct({"new": pa.list_(pa.int8()), "b": pa.string()}))
    path, types = with_types(tmp_path, rows, wanted)
    assert read(path, types=types)["c"].to_pylist() == [[{"new": None, "b": "x"}, None], None, []]
    path, types = with_types(tmp_path, rows, pa.list_(pa.struct({"new": pa.int8()})))
    assert read(path, types=types)["c"].to_pylist() == [[{"new": None}, None], None, []]

    def numbered(**ids):
        return pa.struct(
            [pa.field(n, pa.int8(), metadata={"PARQUET:field_id": str(i)}) for n, i in ids.items()]
        )

    path, types = with_types(tmp_path, pa.array([(1, 2)], numbered(a=1, b=2)), numbered(a=3, c=2))
    assert read(path, types=types)["c"].to_pylist() == [{"a": None, "c": 2}]


def check_zones(path):
    """Returns, for each column, how many of its zones have bounds."""
    table, bounded = pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read(), []
    for number, column in enumerate(table.columns):
        zones = dump("zones", path, None, number)
        bounded.append(len(zones) - zones["min"].null_count)
        if len(zones) == 0:
            continue
        if column.type == pa.float16():
            column = column.cast(pa.float32())
        lows, highs = (zones[name].cast(column.type) for name in ("min", "max"))
        facts = zones.drop_columns(["min", "max"]).to_pylist()
        for zone, low, high in zip(facts, lows, highs, strict=True):
            values = column.slice(zone["first"], zone["count"])
            assert len(values) == zone["count"]
            assert zone["may_have_nulls"] or values.null_count == 0
            assert not zone["all_null"] or values.null_count == len(values)
            assert not pc.any(pc.or_(pc.less(values, low), pc.greater(values, high))).as_py()
    return bounded


def test_zones_bound_their_rows(tmp_path):
    table, path = random_table(random.Random(5), FLAT_TYPES, 200, 0.3), tmp_path / "t.parquet"
    settings = {"row_group_size": 100, "data_page_size": 1, "write_batch_size": 25}
    pq.write_table(table, path, write_page_index=True, use_dictionary=False, **settings)
    assert set(check_zones(path)) == {2 + 8}
    pq.write_table(table, path, write_statistics=False, **settings)
    assert set(check_zones(path)) == {0}


@needs_samples
@pytest.mark.parametrize(
    "name",
    """binary_truncated_min_max byte_array_decimal datapage_v1-uncompressed-checksum single_nan
    fixed_length_decimal float16_nonzeros_and_nans floating_orders_nan_count int32_with_null_pages
    nan_in_stats int96_from_spark""".split(),
)
def test_zones_of_sample_files(name):
    check_zones(Path(SAMPLES) / f"{name}.parquet")


@pytest.mark.parametrize("has_index", [True, False])
def test_a_look_up_reads_neither_other_pages_nor_an_unused_dictionary(tmp_path, has_index):
    path, table = tmp_path / "t.parquet", pa.table({"x": np.arange(50_000)})
    settings = {"data_page_size": 8000, "dictionary_pagesize_limit": 8000, "compression": "none"}
    pq.write_table(table, path, write_page_checksum=True, write_page_index=has_index, **settings)
    content = path.read_bytes()
    for value in (500, 20_000):  # in the dictionary, and in a plain page
        content = content.replace(np.int64([value, value + 1]).tobytes(), bytes(16))
    path.write_bytes(content)
    assert read(path, [(10_000, 1), (40_000, 1)])["x"].to_pylist() == [10_000, 40_000]
    assert "checksum" in refusal(path)


def test_files_that_are_not_whole_are_named(tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"x": [1]}), path)
    path.write_bytes(path.read_bytes()[:-3])
    assert "cut short" in refusal(path)
    path.write_bytes(b"PAR1")
    assert "too short" in refusal(path)
