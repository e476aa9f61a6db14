"""The Lance file reader and writer against pylance, on seeded random columns."""

import decimal
import random
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from support.command import tool
from support.peers import require_module

lance_file = require_module("lance.file")

VERSIONS = ["2.0", "2.1", "2.2"]
WORDS = ["lake", "index", "vector", "größe", "湖", "the", "a", "segment", "of", "commit"]


def run(*arguments):
    words = [tool("lance_dump"), *arguments]
    return subprocess.run(list(map(str, words)), capture_output=True, timeout=120)


def read(path, ranges=()):
    done = run("rows", path, *(number for pair in ranges for number in pair))
    assert done.returncode == 0, done.stderr.decode()
    table = pa.ipc.open_stream(done.stdout).read_all()
    table.validate(full=True)
    return table


def refusal(path):
    done = run("rows", path)
    assert done.returncode == 1, done.stderr.decode()
    return done.stderr.decode()


def write(path, table, version, **options):
    with lance_file.LanceFileWriter(str(path), table.schema, version=version, **options) as writer:
        # pylance cannot take a slice of nested structs, so the batches are copies.
        for rows in np.array_split(np.arange(len(table)), min(3, len(table))):
            writer.write_batch(table.take(rows))
    return path


def assert_same(ours, theirs):
    assert ours.column_names == theirs.column_names
    for name, our, their in zip(ours.column_names, ours.columns, theirs.columns, strict=True):
        if not our.equals(their) and our.to_pylist() != their.to_pylist():
            pytest.fail(f"column {name} differs")


def check(path, seed=0):
    """All rows, then ranges in any order through the same readers."""
    expected = lance_file.LanceFileReader(str(path)).read_all().to_table()
    assert_same(read(path), expected)
    rng, ranges, end = random.Random(seed), [], 0
    for _ in range(25):
        first = rng.choice([end, min(end + 3, len(expected)), rng.randrange(len(expected))])
        end = min(first + rng.choice([0, 1, 1, 9, 70, len(expected) // 9]), len(expected))
        ranges.append((first, end - first))
    pieces = [expected.slice(first, count) for first, count in ranges]
    assert_same(read(path, ranges), pa.concat_tables(pieces))


class Columns:
    """Arrays whose values lead pylance to each of its encodings."""

    def __init__(self, seed, nulls, version="2.2"):
        self.rng, self.nulls = np.random.default_rng(seed), nulls
        self.has_null_structs = version != "2.0"

    def mask(self, rows):
        return self.rng.random(rows) < self.nulls if self.nulls else None

    def arrow_mask(self, rows):
        return pa.array(self.mask(rows), pa.bool_()) if self.nulls else None

    def of(self, values, type=None):
        return pa.array(values, type, mask=self.mask(len(values)))

    def integers(self, rows, high, dtype=np.int64, low=0):
        return self.of(self.rng.integers(low, high, rows, dtype=dtype))

    def texts(self, rows, words, type=None):
        picks = self.rng.integers(len(WORDS), size=(rows, words))
        lengths = self.rng.integers(words // 2, words + 1, rows)
        texts = [" ".join(WORDS[i] for i in row[:n]) for row, n in zip(picks, lengths, strict=True)]
        return self.of(np.array(texts, object), type or pa.string())

    def fixed_lists(self, items, length):
        mask = self.arrow_mask(len(items) // length)
        return pa.FixedSizeListArray.from_arrays(items, length, mask=mask)

    def vectors(self, rows, dimension, dtype=np.float32):
        values = pa.array((self.rng.random(rows * dimension) * 200).astype(dtype))
        return self.fixed_lists(values, dimension)

    def lists(self, rows, longest, make_items, shortest=0, kind=pa.ListArray):
        lengths, mask = self.rng.integers(shortest, longest + 1, rows), self.mask(rows)
        offsets = np.concatenate([[0], np.cumsum(lengths if mask is None else lengths * ~mask)])
        mask = None if mask is None else pa.array(mask, pa.bool_())
        return kind.from_arrays(offsets, make_items(int(offsets[-1])), mask=mask)

    def structs(self, **children):
        rows = len(next(iter(children.values())))
        mask = self.arrow_mask(rows) if self.has_null_structs else None
        return pa.StructArray.from_arrays(list(children.values()), list(children), mask=mask)

    def scalars(self, rows):
        rng = self.rng
        few = rng.integers(7, size=rows)
        columns = {
            f"{dtype.__name__}_{bits}": self.integers(rows, 2**bits, dtype)
            for dtype in (np.uint8, np.int16, np.uint32, np.int64)
            for bits in (1, 5, np.iinfo(dtype).bits - 3)
        }
        return columns | {
            "negative": self.integers(rows, 9, np.int32, low=-9),
            "sequence": self.of(np.arange(rows, dtype=np.uint64)),
            "runs": self.of(np.arange(rows, dtype=np.int32) // 700),
            "few": self.of(few * 10**15),
            "few_doubles": self.of(few / 3),
            "zeros": self.of(np.zeros(rows, np.int16)),
            "constant": self.of(np.full(rows, 2.5)),
            "flags": self.of(few > 3),
            "true": self.of(few >= 0),
            "false": self.of(few < 0),
            "half": self.of(rng.random(rows).astype(np.float16)),
            "float": self.of(rng.normal(size=rows).astype(np.float32)),
            "double": self.of(rng.random(rows)),
            "date": self.integers(rows, 30000, np.int32, low=-400).cast(pa.date32()),
            "date64": self.of((few - 3) * 86400000).cast(pa.date64()),
            "time32": self.integers(rows, 86400, np.int32).cast(pa.time32("s")),
            "time64": self.integers(rows, 10**10).cast(pa.time64("us")),
            "instant": self.integers(rows, 10**15).cast(pa.timestamp("us", "+08:00")),
            "local": self.integers(rows, 10**9).cast(pa.timestamp("s")),
            "duration": self.integers(rows, 10**6).cast(pa.duration("ms")),
            "decimal": self.of(
                np.array([decimal.Decimal(int(n) - 3) / 4 for n in few]), pa.decimal128(20, 2)
            ),
            "code": self.of(np.array([b"%03d" % n for n in few], object), pa.binary(3)),
            "word": self.texts(rows, 1),
            "sentence": self.texts(rows, 8),
            "large": self.texts(rows, 6, pa.large_string()),
            "large_word": self.texts(rows, 1, pa.large_string()),
            "bytes": self.texts(rows, 5).cast(pa.binary()),
            "same_text": self.of(np.full(rows, "always the same", object), pa.string()),
            "no_text": self.of(np.full(rows, "", object), pa.string()),
            "all_null": pa.nulls(rows, pa.int32()),
            "null_text": pa.nulls(rows, pa.string()),
        }

    def large_values(self, rows):
        return {
            f"{dtype.__name__}_{dimension}": self.vectors(rows, dimension, dtype)
            for dtype in (np.float16, np.float32, np.float64, np.uint8)
            for dimension in (3, 33, 260)
        } | {
            "null_vectors": pa.nulls(rows, pa.list_(pa.float32(), 70)),
            "paragraph": self.texts(rows, 200),
            "long_bytes": self.texts(rows, 150).cast(pa.large_binary()),
            "hollow": self.fixed_lists(pa.nulls(rows * 70, pa.float32()), 70),
            "few_flags": self.fixed_lists(pa.array(self.rng.random(rows * 5) < 0.5), 5),
            "many_flags": self.fixed_lists(pa.array(self.rng.random(rows * 2400) < 0.5), 2400),
            "matrix": self.fixed_lists(self.vectors(rows * 3, 4), 3),
            "same_digest": self.of(np.full(rows, b"d" * 40, object), pa.binary(40)),
            "one_huge": pa.concat_arrays([self.texts(rows - 1, 3), pa.array(["lake " * 20000])]),
            "ragged": self.lists(rows, 300, lambda n: pa.array(self.rng.random(n, np.float32))),
        }

    def nested(self, rows):
        def numbers(count):
            return self.integers(count, 1000)

        def records(count):
            tags = self.lists(count, 2, lambda n: self.texts(n, 2))
            return self.structs(number=numbers(count), tags=tags, point=self.vectors(count, 2))

        def holed(dimension):
            return pa.FixedSizeListArray.from_arrays(numbers(rows * dimension), dimension)

        return {
            "list": self.lists(rows, 5, numbers),
            "never_empty": self.lists(rows, 3, numbers, shortest=1),
            "all_empty": self.lists(rows, 0, numbers),
            "of_nulls": self.lists(rows, 2, lambda n: pa.nulls(n, pa.int64())),
            "of_constant": self.lists(rows, 3, lambda n: self.of(np.full(n, 7))),
            "large_list": self.lists(rows, 3, numbers, kind=pa.LargeListArray),
            "list_of_lists": self.lists(rows, 3, lambda n: self.lists(n, 3, numbers)),
            "multivector": self.lists(rows, 2, lambda n: self.vectors(n, 64)),
            "documents": self.lists(rows, 1, lambda n: self.texts(n, 90)),
            "record": records(rows),
            "records": self.lists(rows, 2, records),
            "deep": self.structs(inner=self.structs(a=numbers(rows), b=pa.nulls(rows, pa.int8()))),
            "small_with_holes": holed(3),
            "large_with_holes": holed(37),
            "dictionary": self.texts(rows, 2).dictionary_encode(),
            "short_keys": self.texts(rows, 2).cast(pa.dictionary(pa.int16(), pa.string())),
            "nothing": pa.nulls(rows),
        }


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("nulls", [0, 0.2])
@pytest.mark.parametrize(
    ("family", "rows"), [("scalars", 5), ("scalars", 9000), ("large_values", 400), ("nested", 1500)]
)
def test_reads_what_pylance_reads(tmp_path, version, nulls, family, rows):
    table = pa.table(getattr(Columns(rows, nulls, version), family)(rows))
    pages = {"data_cache_bytes": 1} if nulls else {}
    check(write(tmp_path / "file.lance", table, version, **pages), seed=rows)


@pytest.mark.parametrize("version", VERSIONS)
def test_reads_lists_that_span_many_chunks(tmp_path, version):
    columns = Columns(1, 0.1)
    table = pa.table({"long": columns.lists(12, 20000, lambda n: columns.integers(n, 99))})
    check(write(tmp_path / "file.lance", table, version))


def test_reads_maps(tmp_path):
    maps = [None if i % 5 == 0 else [(f"k{j}", i or None) for j in range(i % 3)] for i in range(99)]
    table = pa.table({"map": pa.array(maps, pa.map_(pa.string(), pa.int32()))})
    check(write(tmp_path / "file.lance", table, "2.2"))


@pytest.mark.parametrize("method", ["zstd", "lz4"])
def test_reads_columns_that_ask_for_compression(tmp_path, method):
    columns = Columns(2, 0.1).scalars(5000)
    table = pa.table({name: columns[name] for name in ("float", "double", "runs", "sentence")})
    fields = [field.with_metadata({"lance-encoding:compression": method}) for field in table.schema]
    check(write(tmp_path / "file.lance", table.cast(pa.schema(fields)), "2.2"))


@pytest.mark.parametrize(
    ("version", "field", "message"),
    [
        ("2.2", pa.field("x", pa.decimal256(50, 0)), "decimal:256:50:0"),
        ("2.1", pa.field("x", pa.struct({"a": pa.int8()}), metadata={"packed": "true"}), "packed"),
        (
            "2.0",
            pa.field("x", pa.string(), metadata={"lance-encoding:compression": "fsst"}),
            "fsst",
        ),
        ("next", pa.field("x", pa.string()), "this is 2.3"),
    ],
)
def test_refuses_by_name_what_it_cannot_read(tmp_path, version, field, message):
    values = {pa.string(): ["a", "b"], pa.decimal256(50, 0): [1, 2]}.get(field.type, [{"a": 1}])
    table = pa.table([values], schema=pa.schema([field]))
    assert message in refusal(write(tmp_path / "file.lance", table, version))


@pytest.mark.parametrize("version", VERSIONS)
def test_a_damaged_file_is_an_error_and_never_a_crash(tmp_path, version):
    columns = Columns(3, 0.2, version)
    table = pa.table(columns.nested(20) | {"text": columns.texts(20, 80)})
    path = write(tmp_path / "file.lance", table.drop_columns(["multivector"]), version)
    sound, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(sound)
        for _ in range(3):
            damaged[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        done = run("rows", path)
        assert done.returncode in (0, 1), done.stderr.decode()
        assert b"Sanitizer" not in done.stderr and b"runtime error" not in done.stderr
        refused += done.returncode
    assert refused > 10
    path.write_bytes(sound[:-1])
    assert f"{path}: this is not a Lance file" in refusal(path)


@pytest.mark.parametrize("nulls", [0, 0.2])
def test_pylance_reads_what_we_write_in_the_same_types(tmp_path, nulls):
    columns, rows = Columns(4, nulls), 3000
    table = pa.table(
        columns.scalars(rows)
        | {
            "vector": columns.vectors(rows, 400),
            "neighbours": columns.lists(rows, 400, lambda n: pa.array(np.arange(n, dtype="u4"))),
            "pages_of_text": columns.of(np.full(rows, "x" * 1500, object), pa.string()),
        }
    )
    fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
    table = table.cast(pa.schema(fields))
    source = tmp_path / "source.lance"
    with lance_file.LanceFileWriter(str(source), table.schema, version="2.2") as writer:
        writer.write_batch(table)
        writer.add_schema_metadata("lance:ivf", str(writer.add_global_buffer(b"model")))
    copies = [tmp_path / "a.lance", tmp_path / "b.lance"]
    for copy, batch_rows in zip(copies, (rows, 77), strict=True):
        done = run("copy", source, copy, batch_rows)
        assert done.returncode == 0, done.stderr.decode()
    assert copies[0].read_bytes() == copies[1].read_bytes()

    reader = lance_file.LanceFileReader(str(copies[0]))
    written = reader.read_all().to_table()
    assert written.schema.types == table.schema.types
    assert_same(written, table)
    assert reader.metadata().schema.metadata == {b"lance:ivf": b"1"}
    assert reader.read_global_buffer(1) == b"model"
    assert reader.take_rows([5, 2999]).to_table() == written.take([5, 2999])
    check(copies[0])
