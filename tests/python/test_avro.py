"""The Avro reader and writer against fastavro."""

import io
import subprocess
import zlib

import fastavro
import pyarrow as pa
import pytest

from support.command import tool

NODE = {"type": "record", "name": "node", "fields": [{"name": "next", "type": ["null", "node"]}]}
TYPES = {
    "flag": "boolean",
    "small": "int",
    "big": "long",
    "single": "float",
    "wide": "double",
    "text": "string",
    "blob": "bytes",
    "nothing": "null",
    "null_last": ["long", "null"],
    "either": ["null", "string", "bytes"],
    "suit": {"type": "enum", "name": "suit", "symbols": ["clubs", "hearts"]},
    "pair": {"type": "fixed", "name": "pair", "namespace": "some.space", "size": 2},
    "pair_again": "some.space.pair",
    "list": {"type": "array", "items": ["null", "long"]},
    "map": {"type": "map", "values": "string"},
    "chain": NODE,
}
SCHEMA = {
    "type": "record",
    "name": "r",
    "fields": [{"name": n, "type": t} for n, t in TYPES.items()],
}
RECORDS = [
    {
        "flag": i % 2 == 0,
        "small": -i,
        "big": (-(2**63), 2**63 - 1, i)[i % 3],
        "single": i / 4,
        "wide": float("inf") if i == 5 else i / 3,
        "text": "ü\0" * (i % 5),
        "blob": bytes([255, 0, i % 256]) * (i % 40),
        "nothing": None,
        "null_last": i if i % 2 else None,
        "either": (None, "text", b"\xff")[i % 3],
        "suit": ("clubs", "hearts")[i % 2],
        "pair": b"ab",
        "pair_again": b"\0\0",
        "list": [None, i][: i % 3],
        "map": {str(key): "v" for key in range(i % 3)},
        "chain": {"next": {"next": None} if i % 2 else None},
    }
    for i in range(2000)
]


def written(schema, records, codec="null"):
    file = io.BytesIO()
    fastavro.writer(file, schema, records, codec=codec, sync_marker=b"s" * 16)
    return file.getvalue()


def long(value):
    file = io.BytesIO()
    fastavro.schemaless_writer(file, "long", value)
    return file.getvalue()


def with_block(schema, count, data, codec="null"):
    """A file of one block that is given as bytes."""
    header = written(schema, []).replace(long(4) + b"null", long(len(codec)) + codec.encode(), 1)
    return header + long(count) + long(len(data)) + data + b"s" * 16


@pytest.fixture
def copied(tmp_path):
    """The records of a file after lakedex has rewritten it, or the error."""

    def run(data):
        (tmp_path / "in").write_bytes(data)
        command = [tool("avro_copy"), tmp_path / "in", tmp_path / "out"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode in (0, 1)
        return result.stderr or list(fastavro.reader(io.BytesIO((tmp_path / "out").read_bytes())))

    return run


@pytest.mark.parametrize("codec", ["null", "deflate", "zstandard"])
def test_every_type_survives_a_rewrite(copied, codec):
    assert copied(written(SCHEMA, RECORDS, codec)) == RECORDS


def test_a_union_at_the_top_and_an_empty_file(copied):
    assert copied(written(["null", NODE], [{"next": None}])) == [{"next": None}]
    assert copied(written(SCHEMA, [])) == []


def test_snappy_blocks_are_checked(copied):
    packed = pa.compress(long(7), "snappy", asbytes=True)
    checksum = zlib.crc32(long(7)).to_bytes(4, "big")
    assert copied(with_block(["long"], 1, b"\0" + long(7))) == [7]
    schema = {"type": "long"}
    assert copied(with_block(schema, 1, packed + checksum, "snappy")) == [7]
    assert "damaged" in copied(with_block(schema, 1, packed + bytes(4), "snappy"))


def test_array_blocks_that_state_their_size(copied):
    data = long(-2) + long(2) + long(5) + long(6) + long(1) + long(7) + long(0)
    assert copied(with_block({"type": "array", "items": "long"}, 1, data)) == [[5, 6, 7]]


def test_bad_files_are_refused(copied):
    whole = written(SCHEMA, RECORDS[:3])
    assert "not an Avro file" in copied(b"PAR1" + whole)
    assert "'bzip2'" in copied(written(SCHEMA, RECORDS[:3], "bzip2"))
    for size in (5, 100, len(whole) - 40, len(whole) - 1):
        assert "cut short" in copied(whole[:size])
    endless_nulls = long(2**60) + long(0)
    assert "damaged" in copied(with_block({"type": "array", "items": "null"}, 1, endless_nulls))
    assert "damaged" in copied(with_block(NODE, 1, long(1) * 10_000 + long(0)))
