"""Filters: DuckDB's answers whatever indexes exist, and filtered vector search."""

import datetime as dt
import random
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.tables import each_format, make_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*Paimon's .* readers:lakedex.LakedexWarning")

NAN, INF = float("nan"), float("inf")
TIMES = [
    dt.datetime(1931, 5, 6, 7, 8, 9),
    dt.datetime(1969, 12, 31, 23, 59, 59, 999000),
    dt.datetime(1970, 1, 1),
    dt.datetime(2024, 2, 29, 23, 30),
    dt.datetime(2024, 3, 1, 1, 30, 0, 250000),
]
WORDS = ["", "a", "ab", "a%b", "a_b", "A", "it's", "é", "école", "z", "日本", "日本語", "😀"]
FLOATS = [NAN, INF, -INF, 0.0, -0.0, 1.5, -2.25, 1024.0]
FLOAT_LITERALS = ["0", "-0.0", "1.5", "-2.25", "2", "1e3", "'NaN'", "'inf'", "'-inf'"]

# Each column's type, values, and the literals that it is compared with.
COLUMNS = {
    "tiny": (
        pa.int8(),
        [-128, -1, 0, 1, 2, 127],
        ["-129", "-128", "1", "1.5", "-0.5", "127", "300"],
    ),
    "big": (
        pa.int64(),
        [-(2**63), -5, 0, 2**53 + 1, 2**63 - 1],
        ["-5", "0.0", "9007199254740993", "9007199254740992", "9223372036854775808", "-4.5"],
    ),
    "single": (pa.float32(), FLOATS, FLOAT_LITERALS),
    "real": (pa.float64(), FLOATS, FLOAT_LITERALS),
    "money": (
        pa.decimal128(9, 2),
        [Decimal(text) for text in ("-10.50", "0.00", "0.01", "19.99", "9999999.99")],
        ["-10.5", "0", "0.005", "0.01", "19.99", "19.990", "20", "10000000"],
    ),
    "day": (
        pa.date32(),
        [time.date() for time in TIMES],
        [
            "DATE '1969-12-31'",
            "'1970-01-01'",
            "DATE '1900-01-01'",
            "TIMESTAMP '2024-02-29 12:00:00'",
        ],
    ),
    "local": (
        pa.timestamp("us"),
        TIMES,
        ["TIMESTAMP '1969-12-31 23:59:59.999'", "'1970-01-01'", "DATE '2024-03-01'"],
    ),
    "instant": (
        pa.timestamp("us", "UTC"),
        TIMES,
        ["TIMESTAMPTZ '2024-03-01 01:30:00+02:00'", "'1969-12-31 19:00:00-05:00'", "'2024-03-01'"],
    ),
    "flag": (pa.bool_(), [True, False], ["TRUE", "FALSE"]),
    "Straße no": (pa.string(), WORDS, ["'" + word.replace("'", "''") + "'" for word in WORDS]),
}
PATTERNS = ["'a%'", "'%b'", "'_'", "'%本%'", "'日_'", "'%'", "'é%e'", "'a!%%' ESCAPE '!'"]


def random_rows(generator, first_id, count):
    """Values come in runs, so that statistics can decide some zones."""
    columns = {"id": pa.array(range(first_id, first_id + count), pa.int64())}
    for name, (type, values, _) in COLUMNS.items():
        cells = []
        while len(cells) < count:
            cells += [generator.choice([*values, None])] * generator.choice([1, 1, 1, 2, 5, 60])
        columns[name] = pa.array(cells[:count], type)
    return pa.table(columns)


def random_test(generator):
    name = generator.choice(list(COLUMNS))
    column, negation = f'"{name}"', generator.choice(["", "NOT "])
    a, b, c = (generator.choice(COLUMNS[name][2] * 4 + ["NULL"]) for _ in range(3))
    operator = generator.choice(["=", "<>", "<", "<=", ">", ">="])
    forms = [
        f"{column} {operator} {a}",
        f"{a} {operator} {column}",
        f"{column} {negation}IN ({a}, {b}, {c})",
        f"{column} {negation}BETWEEN {a} AND {b}",
        f"{column} IS {negation}NULL",
        f"id {operator} {generator.randrange(900)}",
    ]
    if name == "Straße no":
        forms += [f"{column} {negation}LIKE {generator.choice(PATTERNS)}"] * 3
    return generator.choice(forms)


def random_filter(generator, depth=3):
    if depth == 0 or generator.random() < 0.3:
        return random_test(generator)
    word = generator.choice([" AND ", " OR "])
    text = word.join(random_filter(generator, depth - 1) for _ in range(generator.randint(1, 3)))
    return f"{generator.choice(['', 'NOT '])}({text})"


def ids_of(rows):
    return sorted(pa.table(rows)["id"].to_pylist())


def assert_as_duckdb(uri, rows, seed, filters=250):
    """Returns the indexes that were used."""
    generator, table, used = random.Random(seed), lakedex.open(uri), set()
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as oracle:
        oracle.execute("SET TimeZone = 'UTC'")
        oracle.register("given", rows)
        oracle.execute("CREATE TABLE t AS FROM given")
        oracle.execute("PRAGMA disable_optimizer")  # so that its own statistics play no part
        for _ in range(filters):
            where = random_filter(generator)
            expected = oracle.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
            found = table.query(where, select="id")
            assert ids_of(found) == [id for (id,) in expected], where
            used.update(found.report["filter_indexes"])
    return used


@each_format()
@pytest.mark.parametrize("type", [None, "btree", "bitmap"])
def test_random_filters_agree_with_duckdb(format, type, tmp_path):
    generator = random.Random(1)
    stock = format.create(tmp_path, random_rows(generator, 0, 400))
    stock.append(random_rows(generator, 400, 300))
    table = lakedex.open(stock.uri)
    for name in COLUMNS if type else ():
        table.build_index(name, type=type, shard_rows=400)
    expected = {f"{type}({name})" for name in COLUMNS if type}
    assert assert_as_duckdb(stock.uri, stock.read(), f"whole {type}", 120) == expected

    stock.append(random_rows(generator, 700, 200))
    if format.can_delete:
        stock.delete(range(400 * (not format.has_versions), 900, 7))  # a folder rewrites its files
    if format.can_update:
        stock.update(random_rows(generator, 401, 4).select(["id", "tiny", "Straße no"]))
    assert assert_as_duckdb(stock.uri, stock.read(), f"partial {type}", 120) == expected


def test_random_filters_agree_with_duckdb_over_small_pages(tmp_path):
    rows = random_rows(random.Random(2), 0, 900)
    layout = {"row_group_size": 300, "data_page_size": 1, "write_batch_size": 20}
    pq.write_table(rows, tmp_path / "rows.parquet", write_page_index=True, **layout)
    assert_as_duckdb(tmp_path, rows, "pages")


@each_format()
def test_an_index_spares_the_scan_of_the_rows_it_covers(format, tmp_path):
    stock = format.create(tmp_path, make_rows(2000))
    assert lakedex.open(stock.uri).query("price = 7").report["rows_scanned"] == 2000
    lakedex.open(stock.uri).build_index("price", type="btree")
    stock.append(make_rows(1000, first_id=2000))
    table = lakedex.open(stock.uri)
    report = table.query("price = 7", count=True, explain=True).report
    assert (report["count"], report["rows_scanned"]) == (3, 1000)
    assert report["filter_indexes"] == ["btree(price)"]
    assert "1000 rows read" in report["explain"][0]
    # The index narrows the other test's reading, whichever comes first.
    assert table.query("category = 'b' AND price = 7").report["rows_scanned"] <= 2002


@each_format("has_partitions")
def test_other_partitions_are_not_read(format, tmp_path):
    stock = format.create(tmp_path, make_rows(400), partition_keys=["category"])
    for path in stock.path.glob("category=a/**/*.parquet"):
        path.write_bytes(b"PAR1" + b"\xff" * 200 + path.read_bytes()[204:])
    table = lakedex.open(stock.uri)
    assert ids_of(table.query("id < 12 AND category IN ('b', 'c')")) == [1, 2, 5, 6, 9, 10]
    with pytest.raises(lakedex.BadDataError, match="category=a"):
        table.query("id < 12")


@pytest.fixture(scope="module")
def sorted_folder(tmp_path_factory):
    """Four files of 50,000 ascending ids, in row groups of 10,000 and pages of 1,000."""
    folder = tmp_path_factory.mktemp("sorted")
    layout = {"row_group_size": 10_000, "data_page_size": 1, "write_batch_size": 1000}
    for number, ids in enumerate(np.split(np.arange(200_000), 4)):
        rows = pa.table({"id": ids, "odd": ids % 2})
        pq.write_table(
            rows,
            folder / f"{number}.parquet",
            write_page_index=True,
            use_dictionary=False,
            **layout,
        )
    return folder


def test_statistics_leave_only_the_pages_at_the_edges(sorted_folder):
    table = lakedex.open(sorted_folder)
    report = table.query("id BETWEEN 12345 AND 123456", count=True).report
    assert (report["count"], report["rows_scanned"]) == (111_112, 2000)


@pytest.mark.parametrize("limit", [0, 1, 5000, 100_000, 1 << 40])
def test_a_limit_gives_the_first_matches_and_stops_early(sorted_folder, limit):
    rows = lakedex.open(sorted_folder, threads=3).query("odd = 1", limit=limit)
    assert pa.table(rows)["id"].to_pylist() == list(range(1, 200_000, 2))[:limit]
    assert rows.report["rows_scanned"] <= 10 * limit + 10_000


def test_rows_come_in_bounded_batches_and_can_be_read_again(sorted_folder):
    rows = lakedex.open(sorted_folder).query()
    sizes = [batch.num_rows for batch in pa.RecordBatchReader.from_stream(rows)]
    assert sum(sizes) == 200_000
    assert max(sizes) <= 65_536
    again = pa.table(rows)
    assert again.column_names == ["_row_id", "id", "odd"]
    assert again["id"].to_pylist() == again["_row_id"].to_pylist()


def test_a_column_does_not_pass_for_the_row_id(tmp_path):
    pq.write_table(pa.table({"_row_id": [7, 8], "x": [1, 2]}), tmp_path / "saved.parquet")
    with pytest.warns(lakedex.LakedexWarning, match="'_row_id' is left out"):
        rows = pa.table(lakedex.open(tmp_path).query())
    assert rows.to_pylist() == [{"_row_id": 0, "x": 1}, {"_row_id": 1, "x": 2}]


def test_a_count_is_also_a_row(sorted_folder):
    counted = lakedex.open(sorted_folder).query("odd = 0 OR id < 10", count=True)
    assert pa.table(counted).to_pylist() == [{"count": 100_005}]


@each_format()
def test_nested_columns_can_be_selected(format, tmp_path):
    tags = [None if id % 5 == 0 else ["x"] * (id % 3) for id in range(100)]
    points = [{"x": id, "name": None if id % 2 else str(id)} for id in range(100)]
    rows = pa.table({"id": range(100), "tags": tags, "point": points})
    table = lakedex.open(format.create(tmp_path, rows).uri)
    found = pa.table(table.query("id IN (3, 4, 5, 50) OR tags IS NULL", select=["point", "tags"]))
    wanted = rows.take(sorted({3, 4, *range(0, 100, 5)})).select(["point", "tags"])
    assert found.drop_columns("_row_id").to_pylist() == wanted.to_pylist()


@pytest.mark.parametrize(
    ("where", "message"),
    [("id = = 3", r"\^"), ("idd = 3", "did you mean 'id'"), ("id LIKE 'a%'", "id")],
)
def test_a_bad_filter_is_refused_before_any_row_is_read(sorted_folder, where, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        lakedex.open(sorted_folder).query(where)
