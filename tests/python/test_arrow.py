"""Arrow IPC in both directions, against pyarrow. Each trip also goes through C data."""

import datetime as dt
import subprocess
from decimal import Decimal

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import tool

UNITS = ["s", "ms", "us", "ns"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
PAIR = pa.struct([("a", pa.int32()), ("b", pa.list_(pa.string()))])
SAMPLES = [
    (pa.null(), [None]),
    (pa.bool_(), [True, False, True]),
    *[(pa.type_for_alias(name), [0, 7, 127]) for name in INTEGERS],
    (pa.float16(), [np.float16(1.5)]),
    (pa.float32(), [1.5, -2.0]),
    (pa.float64(), [1e300, -0.0]),
    (pa.decimal128(30, 4), [Decimal("-12345678901234567890.1234")]),
    (pa.decimal128(5, -2), [Decimal("1.2E3")]),
    (pa.date32(), [dt.date(1960, 2, 29)]),
    *[(pa.time32(unit), [3, 86399]) for unit in UNITS[:2]],
    *[(pa.time64(unit), [3000, 86399000]) for unit in UNITS[2:]],
    *[(pa.timestamp(unit, zone), [-5, 10**9]) for unit in UNITS for zone in (None, "UTC")],
    *[(pa.duration(unit), [-5, 10**9]) for unit in UNITS],
    (pa.string(), ["", "żółw", "x" * 100]),
    (pa.binary(), [b"\0\xff", b""]),
    (pa.binary(3), [b"abc", b"\0\0\0"]),
    (pa.list_(pa.int64()), [[], [1, None, 3]]),
    (pa.list_(pa.float32(), 2), [[1, 2], [None, 4]]),
    (pa.list_(pa.list_(pa.string(), 1)), [[["a"], None], []]),
    (pa.map_(pa.string(), pa.int8()), [[("k", 1), ("l", None)], []]),
    (PAIR, [{"a": 1, "b": ["x", None]}, {"a": None, "b": None}]),
]


def every_type(rows):
    rng = np.random.default_rng(rows)
    columns = {}
    for number, (kind, values) in enumerate(SAMPLES):
        choices = [*values, None] if rows % 2 else values
        picks = rng.integers(len(choices), size=rows)
        columns[f"c{number}"] = pa.array([choices[pick] for pick in picks], kind)
    return pa.table(columns)


def run_echo(tmp_path, table, new_writer=pa.ipc.new_stream, cut=None, **options):
    path = tmp_path / "input.arrow"
    with new_writer(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=37)
    path.write_bytes(path.read_bytes()[:cut])
    return subprocess.run([tool("arrow_echo"), path], capture_output=True, check=False)


def echo(*args, **options):
    done = run_echo(*args, **options)
    assert done.returncode == 0, done.stderr
    table = pa.ipc.open_stream(done.stdout).read_all()
    table.validate(full=True)
    return table


@pytest.mark.parametrize("rows", [0, 1, 100, 101])
@pytest.mark.parametrize("new_writer", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "zstd", "lz4"])
def test_every_type_comes_back(tmp_path, rows, new_writer, compression):
    table = every_type(rows)
    assert echo(tmp_path, table, new_writer, compression=compression).equals(table)


def test_the_format_before_arrow_0_15_is_read(tmp_path):
    table = every_type(9)
    old = {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4}
    assert echo(tmp_path, table, **old).equals(table)


def test_large_types_come_back_as_ordinary_ones(tmp_path):
    values = {"text": ["a", None], "bytes": [None, b"b"], "list": [[1], None]}
    large = [pa.large_string(), pa.large_binary(), pa.large_list(pa.int64())]
    assert echo(tmp_path, pa.table(values, pa.schema(zip(values, large, strict=True)))).equals(
        pa.table(values)
    )


def required(name, type):
    return pa.field(name, type, nullable=False)


@pytest.mark.parametrize(
    ("source", "has_vector"), [("parquet", False), ("lance", False), ("lance", True), ("ipc", True)]
)
def test_a_null_struct_leaves_no_null_in_a_not_null_child(tmp_path, source, has_vector):
    inner = pa.struct([required("n", pa.int32()), ("maybe", pa.int8())])
    vector = pa.list_(required("item", pa.float32()), 2)
    fields = {
        "text": pa.string(),
        "code": pa.binary(2),
        "inner": inner,
        "tags": pa.list_(pa.int8()),
    }
    value = {"text": "a", "code": b"xy", "inner": {"n": 1, "maybe": None}, "tags": [None]}
    if has_vector:
        fields, value = fields | {"vector": vector}, value | {"vector": [1.0, 2.0]}
    kind = pa.struct([required(name, type) for name, type in fields.items()])
    rows = pa.table({"c": pa.array([value, None, value], kind)})
    if source == "ipc":
        found = echo(tmp_path, rows)
    else:
        write = pq.write_table if source == "parquet" else lance.write_dataset
        write(rows, tmp_path / "t")
        found = pa.table(lakedex.open(tmp_path / "t").query(select="c")).select(["c"])
    found.validate(full=True)
    assert found["c"].to_pylist() == [value, None, value]
    column = found["c"].chunk(0)
    assert [column.field(name).null_count for name in fields] == [0] * len(fields)
    assert column.field("inner").field("n").null_count == 0
    if has_vector:  # pyarrow writes no fixed-size list under a null to Parquet
        items = column.field("vector").values
        assert column.type["vector"].type.value_field.nullable or items.null_count == 0
    else:
        pq.write_table(found, tmp_path / "copy.parquet")
        assert pq.read_table(tmp_path / "copy.parquet")["c"].to_pylist() == [value, None, value]


def test_a_dictionary_is_refused_by_name(tmp_path):
    done = run_echo(tmp_path, pa.table({"tag": pa.array(["a"]).dictionary_encode()}))
    assert b"'tag' is a dictionary" in done.stderr


@pytest.mark.parametrize("new_writer", [pa.ipc.new_stream, pa.ipc.new_file])
def test_cut_data_is_refused(tmp_path, new_writer):
    done = run_echo(tmp_path, every_type(5), new_writer, cut=-20)
    assert done.returncode == 1
    assert b"damaged or cut short" in done.stderr
