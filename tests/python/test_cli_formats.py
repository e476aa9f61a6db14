"""Every column type in each of the four output formats."""

import csv
import datetime as dt
import io
import json
import struct
import unicodedata
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.terminal import on_terminal

BEFORE_1970 = dt.datetime(1969, 12, 31, 23, 59, 59, 250000)
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])

# A column's type, a value, and that value's JSON.
COLUMNS = {
    "bool": (pa.bool_(), True, "true"),
    "int8": (pa.int8(), -128, "-128"),
    "uint32": (pa.uint32(), 2**32 - 1, "4294967295"),
    "int64": (pa.int64(), -(2**63) + 1, "-9223372036854775807"),
    "uint64": (pa.uint64(), 2**64 - 1, "18446744073709551615"),
    "half": (pa.float16(), np.float16(-1.5), "-1.5"),
    "float": (pa.float32(), 0.1, "0.1"),
    "double": (pa.float64(), 0.1 + 0.2, "0.30000000000000004"),
    "whole": (pa.float64(), 3.0, "3.0"),
    "infinite": (pa.float64(), float("-inf"), '"-Infinity"'),
    "decimal": (pa.decimal128(9, 4), Decimal("-0.0500"), "-0.0500"),
    "wide": (pa.decimal128(38, 0), Decimal(10**38 - 1), "9" * 38),
    "date": (pa.date32(), dt.date(999, 2, 3), '"0999-02-03"'),
    "time": (pa.time32("ms"), dt.time(1, 2, 3, 4000), '"01:02:03.004"'),
    "local": (pa.timestamp("us"), BEFORE_1970, '"1969-12-31T23:59:59.250000"'),
    "instant": (pa.timestamp("ns", "UTC"), 1, '"1970-01-01T00:00:00.000000001Z"'),
    "text": (pa.string(), "naïve 東京", '"naïve 東京"'),
    "binary": (pa.binary(), b"\x00\xff", '"0x00ff"'),
    "fixed": (pa.binary(2), b"ab", '"0x6162"'),
    "vector": (pa.list_(pa.float32()), [1, None, 2.5], "[1.0,null,2.5]"),
    "nested": (pa.list_(POINT), [{"x": 1, "tags": ['"']}], '[{"x":1,"tags":["\\""]}]'),
    "map": (pa.map_(pa.int32(), pa.string()), [(1, "a"), (2, None)], '{"1":"a","2":null}'),
}


def write(folder, **columns):
    pq.write_table(pa.table(columns), folder / "rows.parquet")
    return folder


@pytest.fixture(scope="module")
def every_type(tmp_path_factory):
    columns = {name: pa.array([None, value], type) for name, (type, value, _) in COLUMNS.items()}
    return write(tmp_path_factory.mktemp("types"), **columns)


def plain(name):
    return COLUMNS[name][2].strip('"')


def test_json_lines(cli, every_type):
    nulls, values = cli("query", every_type).stdout.splitlines()
    assert json.loads(nulls) == {"_row_id": 0, **dict.fromkeys(COLUMNS)}
    members = ",".join(f'"{name}":{text}' for name, (_, _, text) in COLUMNS.items())
    assert values == f'{{"_row_id":1,{members}}}'


def test_csv(cli, every_type):
    rows = list(csv.reader(io.StringIO(cli("query", every_type, "--format", "csv").stdout)))
    assert rows == [["_row_id", *COLUMNS], ["0"] + [""] * len(COLUMNS), ["1", *map(plain, COLUMNS)]]


def test_table(cli, every_type):
    heading, _, nulls, values = cli("query", every_type, "--format", "table").stdout.splitlines()
    assert heading.split() == ["_row_id", *COLUMNS]
    assert nulls.split() == ["0"] + ["NULL"] * len(COLUMNS)
    assert values.split() == " ".join(["1", *map(plain, COLUMNS)]).split()


def test_arrow(cli, every_type):
    stream = cli("query", every_type, "--format", "arrow", text=False).stdout
    rows = pa.ipc.open_stream(stream).read_all().drop_columns("_row_id")
    expected = pq.read_table(every_type)
    assert rows.cast(expected.schema).equals(expected)


def test_floats_read_back_exactly(cli, tmp_path):
    bits = np.random.default_rng(0).bytes(8 * 3000)
    doubles, floats = np.frombuffer(bits, np.float64), np.frombuffer(bits, np.float32)[:3000]
    rows = cli.rows("query", write(tmp_path, d=doubles, f=floats))
    np.testing.assert_array_equal(np.array([float(row["d"]) for row in rows]), doubles)
    np.testing.assert_array_equal(np.array([float(row["f"]) for row in rows], np.float32), floats)


def test_csv_keeps_formulas_text(cli, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a "b",\nc', "x;=1", "", "1=1"]
    folder = write(tmp_path, **{"=name": texts, "n": [-1] * len(texts)})
    output = cli("query", folder, "--format", "csv").stdout
    heading, *rows = csv.reader(io.StringIO(output))
    assert heading[1] == "'=name"
    assert [row[1] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert {row[2] for row in rows} == {"-1"}
    assert '6,"x;=1",-1\n7,"",-1\n' in output


def test_control_characters_never_reach_a_terminal(cli, tmp_path):
    text = "a\x1b[2J\n\t\0\x7f\x9b\u202eb\\"
    folder = write(tmp_path, **{"name\x1b": [text]})
    table = cli("query", folder, "--format", "table").stdout
    assert table.splitlines()[2].endswith(r"a\u001b[2J\n\t\u0000\u007f\u009b\u202eb" + "\\")
    lines = cli("query", folder).stdout
    assert json.loads(lines)["name\x1b"] == text
    error = cli("query", folder, "--select", "name", status=2).stderr
    for output in (table, lines, error, cli("info", folder).stdout):
        assert output.replace("\n", "").isprintable()


def test_bytes_that_are_not_utf8(cli, tmp_path):
    buffers = [None, pa.py_buffer(struct.pack("2i", 0, 3)), pa.py_buffer(b"a\xff\xc3")]
    folder = write(tmp_path, text=pa.Array.from_buffers(pa.string(), 1, buffers))
    assert cli.rows("query", folder)[0]["text"] == "a\ufffd\ufffd"
    assert r"a\xff\xc3" in cli("query", folder, "--format", "table").stdout


def test_a_terminal_gets_a_table_that_fits(cli, tmp_path):
    folder = write(tmp_path, text=["東京" * 50, "short"], n=[1, 22])
    status, screen = on_terminal(cli.path, "query", folder, "--quiet", columns=40)
    lines = screen.splitlines()
    widths = {sum(1 + (unicodedata.east_asian_width(c) == "W") for c in line) for line in lines}
    assert (status, len(lines), widths) == (0, 4, {40})
    assert "…" in lines[2]
    assert on_terminal(cli.path, "query", folder, "--format", "arrow")[0] == 2


def test_many_rows_and_none(cli, tmp_path):
    folder = write(tmp_path, **{"a,b": range(2500), "c": range(2500)})
    lines = cli("query", folder, "--format", "table", "--select", 'c , "a,b"').stdout.splitlines()
    assert lines[0].split() == ["_row_id", "c", "a,b"]
    assert [line.split() for line in lines[2:]] == [[str(n)] * 3 for n in range(2500)]
    none = ("query", folder, "--where", "c < 0")
    assert cli(*none).stdout == ""
    assert cli(*none, "--format", "csv").stdout == '_row_id,"a,b",c\n'
