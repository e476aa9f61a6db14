"""The shipped trigram index, against DuckDB's LIKE."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.command import ROOT
from support.plugins import compile_library, parquet_folder
from support.tables import beside, each_format

PIECES = ["a", "b", "ab", "abc", "ż", "łw", " ", "%", "_", "\\", '"', "lake", "dex", "\n"]


def lines(count, first_id=0):
    random = np.random.default_rng(first_id)
    texts = ["".join(random.choice(PIECES, size)) for size in random.integers(0, 25, count)]
    mask = random.random(count) < 0.05
    return pa.table({"id": np.arange(first_id, first_id + count), "s": pa.array(texts, mask=mask)})


def patterns(count):
    random = np.random.default_rng(1)
    pieces = ["!" + piece if piece in "%_" else piece for piece in PIECES] + ["%", "%", "_"]
    for _ in range(count):
        ends = random.choice(["%", "%", "%", ""], 2)
        yield ends[0] + "".join(random.choice(pieces, random.integers(1, 6))) + ends[1]


def ids(rows):
    return sorted(pa.table(rows)["id"].to_pylist())


@each_format()
def test_like_and_not_like_agree_with_duckdb(format, tmp_path):
    stock = format.create(tmp_path, lines(3000))
    table = lakedex.open(stock.uri)
    table.build_index("s", type="ngram", shard_rows=2000)
    stock.append(lines(100, 3000))
    if format.can_delete:
        stock.delete(list(range(0, 3000, 9)))
    table.refresh()
    table.build_index("s", type="ngram", shard_rows=2000)
    oracle, answered = duckdb.from_arrow(stock.read()), 0
    for number, pattern in enumerate(patterns(80)):
        where = f"s {'NOT ' * (number % 2)}LIKE '{pattern}' ESCAPE '!'"
        found = table.query(where, select="id")
        assert ids(found) == ids(oracle.filter(where).project("id")), where
        answered += found.report["filter_indexes"] == ["ngram(s)"]
    assert answered > 40
    assert table.verify()["ok"]


@pytest.fixture
def folder(tmp_path):
    return parquet_folder(tmp_path / "table", lines(5000))


def test_only_short_text_and_underscores_need_the_table(folder):
    table = lakedex.open(folder)
    table.build_index("s", type="ngram")

    def scanned(pattern):
        report = table.query(f"s LIKE '{pattern}'", count=True).report
        assert report["count"] > 0
        return report["rows_scanned"]

    assert scanned("%lakedex%") == scanned("abc%dex") == 0
    assert 0 < scanned("%lakedex_a%") < 500
    assert scanned("%ab%") == 5000
    assert table.info()["indexes"][0]["segments"][0]["statistics"]["rows"] == 5000


def test_a_small_budget_gives_the_same_file(tmp_path, cli):
    random = np.random.default_rng(0)
    text = random.integers(32, 127, (60_000, 200), dtype=np.uint8).view("S200").ravel()
    rows = pa.table({"s": pa.array(text).cast(pa.string())})
    files, passes = [], []
    for memory in ("1G", "56M"):
        folder = parquet_folder(tmp_path / memory, rows)
        stages = []
        lakedex.open(folder, memory=memory, threads=1).build_index(
            "s", type="ngram", progress=lambda *report, stages=stages: stages.append(report[:2])
        )
        files.append(next(beside(folder).glob("segments/**/*index")).read_bytes())
        passes.append(stages.count(("listing trigrams", 0)))
    assert passes[0] == 1 < passes[1]
    assert files[0] == files[1]


def test_a_search_needs_no_budget(folder):
    lakedex.open(folder).build_index("s", type="ngram")
    report = lakedex.open(folder, memory="1M").query("s LIKE '%lakedex%'", count=True).report
    assert report["filter_indexes"] == ["ngram(s)"]


def test_a_damaged_file_is_passed_over(folder):
    where = "s NOT LIKE '%lakedex%'"
    count = lakedex.open(folder).query(where, count=True).report["count"]
    lakedex.open(folder).build_index("s", type="ngram")
    file = next(beside(folder).glob("segments/**/*index"))
    sound, random = np.frombuffer(file.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(5):
        damaged = sound.copy()
        damaged[random.integers(len(sound), size=300)] = random.integers(256, size=300)
        file.write_bytes(damaged.tobytes())
        with pytest.warns(lakedex.LakedexWarning, match="rows are scanned.*damaged"):
            assert lakedex.open(folder).query(where, count=True).report["count"] == count
    assert not lakedex.open(folder).verify()["ok"]


def test_other_columns_and_any_option_are_refused(folder):
    table = lakedex.open(folder)
    with pytest.raises(lakedex.InvalidArgumentError, match="strings only"):
        table.build_index("id", type="ngram")
    with pytest.raises(lakedex.InvalidArgumentError, match="'n'"):
        table.build_index("s", type="ngram", options={"n": 4})


def test_it_builds_alone_as_a_template(folder):
    sources = sorted((ROOT / "plugins" / "ngram").glob("*.c"))
    library = compile_library(*sources, flags=('-DNGRAM_NAME="mine"',))
    table = lakedex.open(folder, plugins=library)
    table.build_index("s", type="mine")
    assert table.query("s LIKE '%lakedex%'", count=True).report["filter_indexes"] == ["mine(s)"]
