"""Filters on the fields of structs and on two columns, against DuckDB."""

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.tables import each_format, table_format

ROWS = 3000
FILTERS = [
    "meta.lang = 'en'",
    "NOT meta.lang IN ('en', 'de')",
    'META."lang" IS NULL',
    "meta.size.width BETWEEN 2 AND 5",
    "meta.size IS NOT NULL AND meta.lang LIKE 'd%'",
    "a < b",
    "NOT (a <= b) OR a = meta.size.width",
    "meta.lang != lang",
    "x >= y",
    "NOT x = y",
]


def rows_with_structs():
    random = np.random.default_rng(0)

    def some(values, type):
        return pa.array(random.choice(values, ROWS), type, mask=random.random(ROWS) < 0.2)

    def struct(**fields):
        mask = pa.array(random.random(ROWS) < 0.2)
        return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=mask)

    words, floats = ["en", "de", "", "fr"], [0.0, -0.0, 1.5, np.nan, np.inf]
    size = struct(width=some(range(9), pa.int32()))
    return pa.table(
        {
            "id": np.arange(ROWS),
            "a": some(range(-3, 9), pa.int32()),
            "b": some([-(2**40), 0, 3, 2**40], pa.int64()),
            "x": some(floats, pa.float64()),
            "y": some(floats, pa.float64()),
            "lang": some(words, pa.string()),
            "meta": struct(lang=some(words, pa.string()), size=size),
        }
    )


@each_format()
def test_fields_and_two_columns_agree_with_duckdb(format, tmp_path):
    rows = rows_with_structs()
    table = lakedex.open(format.create(tmp_path, rows).uri)
    table.build_index("a", type="btree")
    database = duckdb.connect()
    database.register("given", rows)
    database.execute("CREATE TABLE t AS FROM given")
    for where in 2 * FILTERS:  # from the table, then from the cache
        expected = database.sql(f"SELECT id, meta.size.width FROM t WHERE {where} ORDER BY id")
        found = pa.table(table.query(where, select=["id", "meta.size.width"]))
        pairs = zip(found["id"].to_pylist(), found["meta.size.width"].to_pylist(), strict=True)
        assert list(pairs) == expected.fetchall() != [], where


@each_format()
def test_statistics_skip_files_by_a_field(format, tmp_path):
    def rows(first):
        ids = np.arange(first, first + 100)
        size = pa.StructArray.from_arrays(
            [-ids, ids], ["depth", "width"], mask=pa.array(ids % 9 == 0)
        )
        return pa.table(
            {"id": ids, "meta": pa.StructArray.from_arrays([ids % 2, size], ["n", "size"])}
        )

    stock = format.create(tmp_path, rows(0))
    stock.append(rows(100))
    stock.append(rows(200))
    for where, ids, read in [
        ("meta.size.width BETWEEN 150 AND 154", [150, 151, 152, 154], 100),
        ("NOT meta.size.depth < -2", [1, 2], 100),
        ("meta.size.width >= 200", [id for id in range(200, 300) if id % 9], 100),
        ("meta.size.width IS NULL", [*range(0, 300, 9)], 300),
    ]:
        found = lakedex.open(stock.uri).query(where, select="id")
        assert sorted(pa.table(found)["id"].to_pylist()) == ids
        has_statistics = not issubclass(format, table_format("lance"))
        assert found.report["rows_scanned"] == (read if has_statistics else 300), where


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = rows_with_structs().append_column("meta.lang", pa.array(["own"] * ROWS))
    return lakedex.open(table_format("parquet").create(tmp_path_factory.mktemp("t"), rows).uri)


def test_a_column_with_a_dot_in_its_name_is_not_a_field(table):
    for _ in range(3):
        assert table.query("\"meta.lang\" = 'own'", count=True).report["count"] == ROWS
        assert table.query("meta.lang = 'own'", count=True).report["count"] == 0
    assert pa.table(table.query(select="meta.lang", limit=1))["meta.lang"].to_pylist() == ["own"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("meta.lnag = 'en'", "did you mean 'lang'"),
        ("meta.lang.x = 1", "'meta.lang' has no fields"),
        ("lang.x = 1", "no struct column 'lang'"),
        ("meta. = 1", "the name of a field"),
        ("a = lang", "cannot be compared"),
        ("meta = meta", "cannot be compared"),
    ],
)
def test_a_wrong_path_or_pair_is_named(table, where, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.query(where)
