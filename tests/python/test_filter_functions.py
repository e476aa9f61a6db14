"""Computed filters against DuckDB, as SQL text, with parameters, from pyarrow and as Substrait."""

import datetime as dt
import random
import re
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from google.protobuf import json_format
from pyarrow.compute import field
from substrait.extended_expression_pb2 import ExtendedExpression

import lakedex
from support.tables import FORMATS, table_format

WORDS = ["", "a", "Ab", "ab", "a%b", "it's", "École", "école", "STRAẞE", "İß", "日本語", "ǆ😀"]
TAGS = ["a", "b", "c", "é", ""]
NOW = dt.datetime.now(dt.UTC).replace(tzinfo=None, microsecond=0)
TIMES = [
    dt.datetime(1969, 12, 31, 23, 59, 59, 999000),
    dt.datetime(2024, 1, 31, 12),
    dt.datetime(2024, 2, 29),
    *(NOW + dt.timedelta(days=days) for days in (-400, -10, -3, 5)),
]
FLOATS = [np.nan, np.inf, 0.0, -0.0, 1.5, -2.25, 0.1, 1024.0]


def random_rows(generator, first_id, count):
    def some(values):
        return None if generator.random() < 0.15 else generator.choice(values)

    def column(make, type):
        return pa.array([make() for _ in range(count)], type)

    def listed(values):
        return some([[some(values) for _ in range(generator.choice([0, 1, 2, 3, 12]))]])

    def mapped(values):
        return some([[(key, some(values)) for key in generator.sample(TAGS, 2)]])

    def meta():
        return some([{"lang": some(TAGS), "rank": some(range(5)), "labels": listed(TAGS)}])

    texts = pa.list_(pa.string())
    members = pa.struct([("lang", pa.string()), ("rank", pa.int32()), ("labels", texts)])
    money = [Decimal(text) for text in ("-10.50", "0.00", "0.25", "19.99")]
    return pa.table(
        {
            "id": pa.array(range(first_id, first_id + count), pa.int64()),
            "n": column(lambda: some(range(-4, 9)), pa.int32()),
            "big": column(lambda: some([-(2**33), -1, 0, 3, 2**33]), pa.int64()),
            "single": column(lambda: some(FLOATS), pa.float32()),
            "wide": column(lambda: some(FLOATS), pa.float64()),
            "money": column(lambda: some(money), pa.decimal128(9, 2)),
            "day": column(lambda: some([time.date() for time in TIMES]), pa.date32()),
            "seen": column(lambda: some(TIMES), pa.timestamp("us")),
            "flag": column(lambda: some([True, False]), pa.bool_()),
            "word": column(lambda: some(WORDS), pa.string()),
            "tag": column(lambda: some(TAGS), pa.string()),
            "tags": column(lambda: listed(TAGS), texts),
            "sizes": column(lambda: listed(range(6)), pa.list_(pa.int64())),
            "meta": column(meta, members),
            "attrs": column(lambda: mapped(WORDS), pa.map_(pa.string(), pa.string())),
        }
    )


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


# Each {name} is replaced by one of its forms. The first of each ends the recursion.
GRAMMAR = {
    "int": [
        *["{int_column}"] * 4,
        "({int} + {int_value})",
        "({int} - {int_column})",
        "({int_column} * 3)",
        "({int} // 2)",
        "({int} % 3)",
        "(-{int_column})",
        "abs({int})",
        "coalesce({int}, {int_value})",
        "length({text})",
        "len({texts})",
        "sizes[{place}]",
        "(day - DATE '2024-02-01')",
    ],
    "int_column": ["n", "big", "meta.rank", "meta['rank']", "id"],
    "int_value": ["{small}", "{small}", "{int_column}"],
    "small": ["0", "1", "2", "3", "(-1)", "(1 + 1)"],
    "place": ["1", "2", "0", "-1", "9"],
    "number": [
        "{int}",
        "money",
        "single",
        "wide",
        "(money * {int_column})",
        "(money + 0.125)",
        "(wide * {int})",
        "(single + {small})",
        "({int} / {int_value})",
        "(wide - single)",
        "coalesce(money, {small})",
        "coalesce(single, wide)",
        "CAST({int} AS DOUBLE)",
    ],
    "text": [
        *["{text_column}"] * 3,
        "lower({text})",
        "upper({text})",
        "coalesce({text}, {text_value})",
        "attrs[{key}]",
        "{texts_column}[{place}]",
    ],
    "text_column": ["word", "word", "tag", "meta.lang"],
    "text_value": ["{word}", "{key}", "{text_column}"],
    "word": [quoted(word) for word in WORDS],
    "key": [quoted(tag) for tag in [*TAGS, "absent"]] + ["tag"],
    "label": [quoted(tag) for tag in [*TAGS, "absent"]],
    "texts": ["{texts_column}"] * 4 + ["coalesce(tags, meta.labels)", "coalesce(tags, [])"],
    "texts_column": ["tags", "meta.labels"],
    "list": ["[{label}]", "[{label}, {label}]", "[{label}, NULL, {label}, {label}]", "{texts}"],
    "time": ["seen", "day", "(seen + {interval})", "(day - {interval})", "coalesce(seen, day)"],
    "moment": [
        "TIMESTAMP '2024-02-29 12:00:00'",
        "(now() - {interval})",
        "{time}",
        "(DATE '2024-03-31' - {interval})",
        "(current_timestamp + {interval})",
    ],
    "interval": [
        "INTERVAL 7 DAY",
        "INTERVAL '1 month'",
        "INTERVAL '36' HOURS",
        "INTERVAL 1 YEAR",
        "(2 * INTERVAL '1 day 250 milliseconds')",
    ],
    "pattern": ["'a%'", "'%B'", "'_cole'", "'%ss%'", "'%ß_'", "'%_本_%'", "'i%'", "'%_%_%'"],
    "is": ["=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"],
    "not": ["", "NOT "],
    "test": [
        "flag",
        "{int} {is} {int_value}",
        "{number} {is} {number}",
        "{number} {is} 1.5",
        "{int} {not}IN ({small}, {int_value}, {small})",
        "{number} {not}BETWEEN {small} AND {int}",
        "{text} {is} {text_value}",
        "{text} IS {not}NULL",
        "{text} {not}ILIKE {pattern}",
        "{text} {not}LIKE {pattern}",
        "{part_test}({text}, {text_value})",
        "{has}({texts}, {key})",
        "{has}({list}, tag)",
        "{has}(sizes, {int_value})",
        "{lists_test}({texts}, {list})",
        "{lists_test}({list}, {texts})",
        "{texts} {lists_operator} {list}",
        "array_has_any(sizes, [{small}, {small}])",
        "{key} {not}IN {texts_column}",
        "{key} = ANY(coalesce({texts_column}, []))",  # DuckDB takes a null list for an empty one
        "map_contains(attrs, {key})",
        "{time} {is} {moment}",
        "day > current_date - 7",
        "coalesce({test}, {truth})",
        "({test}) IS {not}{truth}",
        "({test}) = flag",
        "_row_id % 3 = {small}",
        "_row_id {not}IN (0, 7, 402, 4294967297, 99999)",
        "_row_id {not}BETWEEN 100 AND 4294967300",
    ],
    "truth": ["TRUE", "FALSE"],
    "part_test": ["contains", "starts_with", "ends_with", "prefix", "suffix"],
    "has": ["array_has", "list_has", "array_contains", "list_contains", "contains"],
    "lists_test": ["array_has_any", "list_has_any", "array_has_all", "list_has_all"],
    "lists_operator": ["&&", "@>", "<@"],
    "filter": ["{test}"] * 3
    + ["NOT ({filter})", "({filter} AND {filter})", "({filter} OR {test})"],
}


def expand(generator, name, depth=0):
    form = GRAMMAR[name][0] if depth > 6 else generator.choice(GRAMMAR[name])
    return re.sub(r"{(\w+)}", lambda found: expand(generator, found[1], depth + 1), form)


def with_parameters(where):
    """The same filter with its texts, and its lists of them, taken out."""
    params = {}

    def take(found):
        values = [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", found[0])]
        if found[1]:
            return found[0]
        params[f"p{len(params)}"] = values if found[0].startswith("[") else values[0]
        return f"$p{len(params) - 1}"

    text = r"'(?:[^']|'')*'"
    pattern = rf"((?:DATE|TIMESTAMP) {text})|(?<![\w\]])\[{text}(?:, {text})*\]|{text}"
    return re.sub(pattern, take, where), params


def oracle_of(rows):
    oracle = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    oracle.execute("SET TimeZone = 'UTC'")
    oracle.register("given", rows)
    oracle.execute("CREATE TABLE t AS FROM given")
    oracle.execute("PRAGMA disable_optimizer")
    return oracle


def expected_ids(oracle, where):
    return [
        id for (id,) in oracle.execute(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()
    ]


def ids_of(rows):
    return sorted(pa.table(rows)["id"].to_pylist())


@pytest.mark.parametrize("format", [table_format(name) for name in FORMATS], ids=FORMATS)
def test_computed_filters_agree_with_duckdb(format, tmp_path):
    generator = random.Random(format.__name__)
    stock = format.create(tmp_path, random_rows(generator, 0, 400))
    table = lakedex.open(stock.uri)
    indexes = {"bitmap(tags)", "bitmap(sizes)", "bitmap(meta.labels)", "btree(meta.rank)"}
    for index in indexes | {"bitmap(meta.lang)"}:
        type, column = index[:-1].split("(")
        table.build_index(column, type=type, shard_rows=250)
    stock.append(random_rows(generator, 400, 100))
    if format.can_delete:
        # Some writers rewrite a file to delete from it, which would leave no index to test.
        stock.delete(range(0 if format.has_stock_index else 400, 500, 7))
    table.refresh()
    used, sizes = set(), set()
    with oracle_of(stock.read()) as oracle:
        for _ in range(300):
            where = expand(generator, "filter")
            expected = expected_ids(oracle, where)
            found = table.query(where, select="id", explain=True)
            assert ids_of(found) == expected, where
            text, params = with_parameters(where)
            assert ids_of(table.query(text, params=params, select="id")) == expected, (text, params)
            used.update(found.report["filter_indexes"])
            sizes.add(len(expected))
    assert indexes <= used
    assert len(sizes) > 100


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows = random_rows(random.Random(0), 0, 500)
    stock = table_format("parquet").create(tmp_path_factory.mktemp("functions"), rows)
    with oracle_of(stock.read()) as oracle:
        yield lakedex.open(stock.uri), oracle


def assert_same(folder, where, sql, **keywords):
    table, oracle = folder
    expected = expected_ids(oracle, sql)
    assert 0 < len(expected) < 500
    assert ids_of(table.query(where, select="id", **keywords)) == expected


@pytest.mark.parametrize(
    ("expression", "sql"),
    [
        (field("meta", "lang") == "a", "meta.lang = 'a'"),
        (pc.struct_field(field("meta"), "rank") > field("n"), "meta.rank > n"),
        (pc.map_lookup(field("attrs"), pa.scalar("a"), "first") == "Ab", "attrs['a'] = 'Ab'"),
        (pc.list_element(field("sizes"), 1) == 2, "sizes[2] = 2"),
        (pc.list_value_length(field("tags")) >= 3, "len(tags) >= 3"),
        (pc.match_like(field("word"), "a\\%_"), "word = 'a%b'"),
        (pc.match_like(field("word"), "éc%", ignore_case=True), "word ILIKE 'éc%'"),
        (pc.starts_with(field("word"), "A", ignore_case=True), "word ILIKE 'a%'"),
        (~pc.ends_with(field("word"), "b"), "word NOT LIKE '%b'"),
        (pc.match_substring(field("word"), "'"), "word = 'it''s'"),
        (pc.utf8_upper(field("word")) == pc.utf8_lower(field("word")), "upper(word) = lower(word)"),
        (pc.utf8_length(field("word")) == 3, "length(word) = 3"),
        (pc.coalesce(field("n"), field("big"), 1) == 1, "coalesce(n, big, 1) = 1"),
        (field("n") / 2 * 2 + 1 == field("n"), "n // 2 * 2 + 1 = n"),
        (field("n").cast("float64") / 2 == 1.5, "n = 3"),
        (pc.abs(pc.negate(field("n"))) - 1 > 2, "abs(n) > 3"),
        (field("money") * Decimal("2.0") > 1, "money > 0.5"),
        (field("wide").is_null(nan_is_null=True), "wide IS NULL OR isnan(wide)"),
        (field("seen") + dt.timedelta(days=5) > NOW, f"seen + INTERVAL 5 DAY > '{NOW}'"),
        (field("day").isin([dt.date(2024, 2, 29)]), "day = '2024-02-29'"),
        (field("_row_id").isin(range(5, 90)), "id BETWEEN 5 AND 89"),
    ],
    ids=lambda value: value if isinstance(value, str) and str(NOW) not in value else "",
)
def test_a_pyarrow_expression_agrees_with_duckdb(folder, expression, sql):
    assert_same(folder, expression, sql)


def test_a_long_pyarrow_chain_is_taken(folder):
    """pyarrow's own conversion would need 2 ** 400 steps."""
    left = right = field("id") == 0
    for id in range(1, 400):
        left, right = left | (field("id") == id), (field("id") == id) | right
    assert_same(folder, left & right, "id < 400")


NAMES = ["word", "n", "seen", "tags", "attrs", "meta", "labels", "lang"]  # not the table's order
TEXTS = {"list": {"type": {"string": {}}}}
TYPES = [
    {"string": {}},
    {"i32": {}},
    {"precisionTimestamp": {"precision": 6}},
    TEXTS,
    {"map": {"key": {"string": {}}, "value": {"string": {}}}},
    {"struct": {"types": [TEXTS, {"string": {}}]}},
]
FUNCTIONS = ["equal", "gt", "like", "contains", "lower", "char_length", "coalesce", "add"]
FUNCTIONS += ["subtract", "modulus", "is_distinct_from", "array_has", "array_has_any", "not"]
INSENSITIVE = [{"name": "case_sensitivity", "preference": ["CASE_INSENSITIVE"]}]


def path(name, child=None):
    step = {"field": NAMES.index(name), **({"child": child} if child else {})}
    return {"selection": {"directReference": {"structField": step}, "rootReference": {}}}


def literal(value):
    if isinstance(value, list):
        return {"list": {"values": [literal(item) for item in value]}}
    return {"string" if isinstance(value, str) else "i64": value}


def call(name, *arguments, **more):
    values = [{"value": a if isinstance(a, dict) else {"literal": literal(a)}} for a in arguments]
    anchor = FUNCTIONS.index(name)
    return {"scalarFunction": {"functionReference": anchor, "arguments": values, **more}}


def message(expression):
    declared = [{"functionAnchor": at, "name": name} for at, name in enumerate(FUNCTIONS)]
    fields = {
        "extensions": [{"extensionFunction": function} for function in declared],
        "referredExpr": [{"expression": expression}],
        "baseSchema": {"names": NAMES, "struct": {"types": TYPES}},
    }
    return json_format.ParseDict(fields, ExtendedExpression()).SerializeToString()


CLOCK = {"executionContextVariable": {"currentTimestamp": {"precision": 6}}}
WEEK = {"literal": {"intervalDayToSecond": {"days": 6, "seconds": 86_400}}}
YEAR = {"literal": {"intervalYearToMonth": {"years": 1}}}
FIRST_LABEL = {"structField": {"field": 0, "child": {"listElement": {"offset": 0}}}}
AS_DOUBLE = {"cast": {"type": {"fp64": {}}, "input": path("n")}}
MADE_LIST = {"nested": {"list": {"values": [{"literal": literal("a")}, {"dynamicParameter": {}}]}}}


@pytest.mark.parametrize(
    ("expression", "sql"),
    [
        (call("equal", path("meta", {"structField": {"field": 1}}), "a"), "meta.lang = 'a'"),
        (call("equal", path("meta", FIRST_LABEL), "a"), "meta.labels[1] = 'a'"),
        (call("equal", path("tags", {"listElement": {"offset": -1}}), "a"), "tags[-1] = 'a'"),
        (call("gt", path("attrs", {"mapKey": {"mapKey": literal("a")}}), "b"), "attrs['a'] > 'b'"),
        (call("like", path("word"), "éC%", options=INSENSITIVE), "word ILIKE 'éc%'"),
        (call("contains", path("word"), "B", options=INSENSITIVE), "word ILIKE '%b%'"),
        (call("equal", call("lower", path("word")), path("word")), "lower(word) = word"),
        (call("gt", call("char_length", path("word")), path("n")), "length(word) > n"),
        (call("equal", call("modulus", call("add", path("n"), 1), 3), 1), "(n + 1) % 3 = 1"),
        (call("equal", call("coalesce", path("n"), 2), 2), "coalesce(n, 2) = 2"),
        (call("gt", AS_DOUBLE, 2), "n > 2"),
        (call("is_distinct_from", path("n"), 2), "n IS DISTINCT FROM 2"),
        (call("not", call("array_has", path("tags"), "a")), "NOT array_has(tags, 'a')"),
        (call("array_has_any", path("tags"), ["a", "é"]), "tags && ['a', 'é']"),
        (call("array_has_any", path("tags"), MADE_LIST), "tags && ['a', 'b']"),
        (call("gt", path("seen"), call("subtract", CLOCK, WEEK)), "seen > now() - INTERVAL 7 DAY"),
        (call("gt", call("add", path("seen"), YEAR), CLOCK), "seen + INTERVAL 1 YEAR > now()"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_substrait_agrees_with_duckdb(folder, expression, sql):
    assert_same(folder, message(expression), sql, params={"1": "b"})


def test_a_result_that_does_not_exist_is_null(folder):
    """DuckDB fails on these, which would make the answer depend on the rows that are read."""
    assert_same(folder, "10 // n IS NULL AND 10 % n IS NULL", "n = 0 OR n IS NULL")
    assert_same(folder, "big * big * big * big IS NOT NULL", "abs(big) < 4")


def test_a_long_pattern_is_matched_in_linear_time(tmp_path):
    """Trying each start afresh would take 10 ** 10 steps for each pattern."""
    texts = ["a" * 2_000_000, "a" * 2_000_000 + "éb", "é" * 100 + "b"]
    rows = pa.table({"id": range(3), "text": texts})
    table = lakedex.open(table_format("parquet").create(tmp_path, rows).uri)
    run = "a" * 5000
    for pattern, expected in [
        (f"%{run}éb%", [1]),
        (f"%{run}_b", [1]),
        (f"%{run}_b%", [1]),
        (f"%{run}c%", []),
        ("%" + "_" * 100 + "b%", [1, 2]),
        ("%" + "_" * 101 + "b%", [1]),
        ("%a" * 5000 + "%b", [1]),
    ]:
        found = table.query("text LIKE $p", params={"p": pattern}, select="id", timeout=60)
        assert ids_of(found) == expected, pattern[-10:]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("word LIKE '%" + "_a" * 4097 + "%'", "at most 8192 bytes"),
        ("n" + " + n" * 200 + " > 0", "nest more than 128 deep"),
        ("flag" + " IS DISTINCT FROM flag" * 60, "more than 2000 steps"),
        ("lower(" * 200 + "word", "nest more than 128 deep"),
        (f"array_has_all(sizes, {list(range(1025))})", "at most 1024 values"),
        ("array_has(tags, 1)", "string cannot be compared with a number"),
        ("array_has_any(tags, sizes)", "cannot be sought in a list"),
        ("tags = 'a'", "array_has tests its elements"),
        ("attrs[1] = 'a'", "cannot be compared with a number"),
        ("tags && [word]", "only constants"),
        ("word LIKE tag", "a pattern in single quotes"),
    ],
    ids=lambda value: value[:30],
)
def test_what_is_past_a_limit_or_makes_no_sense_is_refused(folder, where, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        folder[0].query(where)
