"""A text index's file: its bytes, its limits of memory, and what happens when it is damaged."""

import re
import struct
from collections import defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.builds import index_digests, index_files, run_all
from support.command import run_inside
from support.memory_s3 import bucket_fixture  # noqa: F401
from support.tables import table_format
from support.texts import assert_searches, found, text_rows

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")


class Bytes:
    def __init__(self, data, at=0):
        self.data, self.at = data, at

    def take(self, size):
        self.at += size
        return self.data[self.at - size : self.at]

    def integer(self, size=1):
        return int.from_bytes(self.take(size), "little")

    def varint(self):
        byte = self.integer()
        return byte if byte < 128 else byte - 128 + 128 * self.varint()

    def packed(self, count, bits):
        whole = self.integer(-(-count * bits // 8))
        return [whole >> at * bits & (1 << bits) - 1 for at in range(count)]


def read_term(postings, places, rows):
    starts, id, by_row, directory = (postings.at, places.at), -1, {}, []
    for first in range(0, rows, 128):
        widths = postings.integer(), postings.integer()
        gaps, counts = (postings.packed(min(rows - first, 128), bits) for bits in widths)
        for gap, count in zip(gaps, counts, strict=True):
            id += gap + 1
            steps = [places.varint() for _ in range(count + 1)]
            by_row[id] = [sum(steps[: at + 1]) for at in range(count + 1)]
        directory.append([id, postings.at - starts[0], places.at - starts[1]])
    for entry in directory if rows > 128 else ():
        assert [postings.integer(size) for size in (4, 6, 6)] == entry
    return by_row


def read_as_specified(data):
    """By docs/text-files.md: each term's places by id, the lengths, and the rest of the footer."""
    *ends, ids, rows, terms, _ = struct.unpack("<9Q", data[-120:-48])
    language, *flags, analyser, width, version, magic = struct.unpack("<29s3B3I4s", data[-48:])
    assert (analyser, version, magic, ends[4]) == (1, 1, b"LDXT", len(data) - 120)
    places, postings, dictionary, index, lengths = (Bytes(data, at) for at in [0, *ends[:4]])
    by_term = {}
    while index.at < ends[3]:
        end, term = dictionary.at + index.varint(), index.take(index.integer())
        assert (dictionary.varint(), dictionary.varint()) == (postings.at - ends[0], places.at)
        while dictionary.at < end:
            term = term[: dictionary.integer()] + dictionary.take(dictionary.integer())
            count, term_ends = dictionary.varint(), [postings.at, places.at]
            term_ends = [start + dictionary.varint() for start in term_ends]
            by_term[term.decode()] = read_term(postings, places, count)
            assert [postings.at, places.at] == term_ends
    assert list(by_term) == sorted(by_term) and len(by_term) == terms
    return by_term, [lengths.integer(width) for _ in range(ids)], (rows, language, flags)


def test_the_file_is_as_the_manual_specifies(tmp_path):
    texts = [*text_rows(700)["body"].to_pylist(), " ".join(f"w{n * 7}" for n in range(2000))]
    stock = table_format("parquet").create(tmp_path, pa.table({"id": range(701), "body": texts}))
    lakedex.open(stock.uri).build_index("body", type="text", options={"fold_accents": False})
    (path,) = index_files(stock.uri)
    by_term, lengths, footer = read_as_specified(path.read_bytes())
    wanted = defaultdict(lambda: defaultdict(list))
    for id, text in enumerate(texts):
        for place, word in enumerate((text or "").split()):
            wanted[word][id].append(place)
    assert by_term == wanted
    assert lengths == [0 if text is None else len(text.split()) + 1 for text in texts]
    assert footer == (701 - texts.count(None), bytes(29), [0, 0, 1])
    (segment,) = lakedex.open(stock.uri).info()["indexes"][0]["segments"]
    assert segment["terms"] == len(wanted)


def least_memory(cli, uri):
    refusal = cli("build", uri, "body", "--type=text", "--replace", "--memory=1M", status=None)
    return int(re.search(r"--memory (\d+)M", refusal.stderr)[1])


def test_the_bytes_depend_on_neither_threads_nor_memory_nor_merging(cli, tmp_path):
    """Under the least memory, so many different words make more runs than one merge takes."""
    bodies = [" ".join(f"x{row * 60 + at:x} y{at}" for at in range(60)) for row in range(36_000)]
    rows = pa.table({"id": range(len(bodies)), "body": bodies})
    stock = table_format("parquet").create(tmp_path, rows[:9000])
    for first in (9000, 18_000, 27_000):
        stock.append(rows[first : first + 9000])
    table = lakedex.open(stock.uri, threads=3)
    table.build_index("body", type="text")
    digests = index_digests(stock.uri)
    flags = ["--type", "text", "--replace"]
    run_inside(least_memory(cli, stock.uri) + 1, "build", stock.uri, "body", *flags)
    assert index_digests(stock.uri) == digests
    table.drop_index("body")
    segments = run_all(table.plan_index("body", type="text", tasks=4))[::-1]
    merge = lakedex.open(stock.uri, threads=1).plan_segments(segments, target_bytes="1G")
    table.commit(run_all(merge))
    assert (len(segments), index_digests(stock.uri)) == (4, digests)
    assert found(table.search("body", text="x3c y0 x3d", match="phrase"))[0] == [1]


def test_a_value_of_a_hundred_megabytes(tmp_path):
    words = " ".join(f"w{number}" for number in range(100_000)) + " "
    huge = words * (10**8 // len(words)) + "the end"
    path = tmp_path / "huge.parquet"
    pq.write_table(pa.table({"body": ["w5 the end", huge, "z" * 10**7]}), path)
    table = lakedex.open(path)
    table.build_index("body", type="text")
    assert found(table.search("body", text="w99999 the end", match="phrase"))[0] == [1]
    assert sorted(found(table.search("body", text="w5 " + "z" * 300))[0]) == [0, 1, 2]
    with pytest.raises(lakedex.Error, match="memory"):
        lakedex.open(path, memory="64M").build_index("body", type="text", replace=True)


def test_a_search_without_an_index_stays_inside_the_budget(tmp_path):
    texts = text_rows(20_000)["body"]
    pq.write_table(pa.table({"body": pa.chunked_array(texts.chunks * 30)}), tmp_path / "t.parquet")
    hits = run_inside(64, "search", tmp_path / "t.parquet", "body", "--text", "bam bamo lutix")
    assert len(hits) == 10
    with pytest.raises(lakedex.InvalidArgumentError, match="too small to search the 600000 rows"):
        lakedex.open(tmp_path / "t.parquet", memory="30M").search("body", text="bam")
    pq.write_table(pa.table({"body": texts[:500]}), tmp_path / "few.parquet")
    assert (
        len(lakedex.open(tmp_path / "few.parquet", memory="30M").search("body", text="bam")) == 10
    )


def test_it_stands_beside_other_indexes(tmp_path):
    stock = table_format("parquet").create(tmp_path, text_rows(300))
    table = lakedex.open(stock.uri)
    for type in ("btree", "text", "ngram"):
        table.build_index("body", type=type)
    table.build_index("body", type="bitmap", replace=True)
    stock.append(text_rows(100, 300))
    table.refresh()
    table.optimize()
    assert {index["type"] for index in table.info()["indexes"]} == {"bitmap", "text", "ngram"}
    assert assert_searches(table, stock.read()) == 0
    assert table.query("body = 'bam'", count=True).report["rows_scanned"] == 0
    table.drop_index("body", type="text")
    assert assert_searches(table, stock.read()) == 400
    with pytest.raises(lakedex.InvalidArgumentError, match="keywords need one of text"):
        table.build_index("price", type="text")


def test_a_field_of_a_struct_and_an_empty_column(tmp_path):
    rows = text_rows(300)
    nested = pa.StructArray.from_arrays([rows["body"].chunk(0)], ["body"])
    rows = rows.append_column("meta", nested).append_column("none", pa.nulls(300, pa.string()))
    stock = table_format("parquet").create(tmp_path, rows)
    table = lakedex.open(stock.uri)
    for column in ("meta.body", "none"):
        table.build_index(column, type="text")
    hits = table.search("meta.body,none", text="bam")
    assert found(hits) == found(table.search("body", text="bam"))
    assert hits.report["segments_searched"] == 2 and table.verify()["ok"]


@pytest.mark.parametrize("rows", [300, 12_000])
def test_damage_never_changes_an_answer(tmp_path, rows):
    stock = table_format("parquet").create(tmp_path, text_rows(rows))
    table = lakedex.open(stock.uri)
    table.build_index("body", type="text")
    keywords = {"text": '"bam bamo" b*', "operators": True}
    sound = found(table.search("body", **keywords))
    (path,) = index_files(stock.uri)
    data = path.read_bytes()
    for offset in (10, struct.unpack("<Q", data[-120:-112])[0] + 10, len(data) - 130, -1):
        damaged = bytearray(data)
        damaged[offset] ^= 1
        path.write_bytes(damaged)
        table = lakedex.Session().open(stock.uri)
        with pytest.warns(lakedex.LakedexWarning, match="text index on 'body' is damaged"):
            assert found(table.search("body", **keywords)) == sound
        assert not table.verify()["ok"]


@pytest.mark.filterwarnings("ignore:.*sums")
@pytest.mark.parametrize(
    ("offset", "message"), [(-8, "format version 2"), (-56, "release of libstemmer")]
)
def test_a_file_of_another_release_is_not_used(tmp_path, offset, message):
    stock = table_format("parquet").create(tmp_path, text_rows(5000))
    lakedex.open(stock.uri).build_index("body", type="text")
    (path,) = index_files(stock.uri)
    data = bytearray(path.read_bytes())
    data[offset] ^= 3
    path.write_bytes(data)
    (sums,) = stock.sidecar.rglob("*.sums")
    sums.unlink()
    with pytest.warns(lakedex.LakedexWarning) as said:
        assert assert_searches(lakedex.Session().open(stock.uri), stock.read()) == 5000
    assert any(message in str(warning.message) for warning in said)


def test_a_table_on_s3(bucket):
    rows = text_rows(9000)
    for part in range(9):
        bucket.write_rows(f"t/{part}.parquet", rows[part * 1000 : part * 1000 + 1000])
    lakedex.open("s3://lake/t").build_index("body", type="text", shard_rows=5000)
    table = lakedex.Session().open("s3://lake/t")
    assert assert_searches(table, rows.append_column("_row_id", rows["id"])) == 0
    assert table.verify()["ok"]
