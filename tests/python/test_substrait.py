"""Substrait in both directions, against pyarrow and the substrait package."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.substrait
import pytest
from google.protobuf import json_format, unknown_fields
from pyarrow.compute import field
from substrait.extended_expression_pb2 import ExtendedExpression

import lakedex
from support.plugins import mock_btree, parquet_folder
from support.tables import clustered_vectors, vector_array

N = np.arange(60)
NULLS = N % 7 == 3
DAY = 86_400
ROWS = pa.table(
    {
        "id": N,
        "embedding": vector_array(clustered_vectors(60)),
        "flag": pa.array(N % 2 == 0, mask=NULLS),
        "i8": pa.array(N - 30, pa.int8(), mask=NULLS),
        "i32": pa.array(N - 30, pa.int32(), mask=NULLS),
        "u32": pa.array(N, pa.uint32(), mask=NULLS),
        "u64": pa.array(N, pa.uint64(), mask=NULLS),
        "f32": pa.array(N / 2, pa.float32(), mask=NULLS),
        "f64": pa.array(N / 10, mask=NULLS),
        "price": pa.array([Decimal(int(n)) / 10 for n in N], pa.decimal128(9, 2)),
        "text": pa.array([f"ż{n}%" for n in N], mask=NULLS),
        "blob": pa.array([bytes([n]) for n in N], mask=NULLS),
        "day": pa.array(N.astype(np.int32), pa.date32(), mask=NULLS),
        "clock": pa.array(N * 10**6, pa.time64("us"), mask=NULLS),
        "local": pa.array(N * DAY * 1000, pa.timestamp("ms"), mask=NULLS),
        "instant": pa.array(N * DAY * 10**6, pa.timestamp("us", "UTC"), mask=NULLS),
    }
)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return lakedex.open(parquet_folder(tmp_path_factory.mktemp("substrait") / "table", ROWS))


def matching(table, where):
    return pa.table(table.query(where, select="id"))["id"].to_pylist()


@pytest.mark.parametrize(
    "expression",
    [
        field("flag"),
        ~field("flag"),
        field("i8") < -3,
        field("i8") < 1000,
        pc.scalar(5) <= field("i32"),
        field("i32") < 1.5,
        (field("i32") > -9) & (field("i32") <= 9) | field("text").is_null(),
        ~((field("u32") != 4) & field("f32").is_valid()),
        field("u64") >= 50,
        field("id").isin([1, 5, 99]),
        field("f32") == 2.5,
        field("f64") > 0.3,
        ~field("f64").is_nan(),
        field("price") == Decimal("1.10"),
        field("text").isin(["ż4%", "x"]),
        field("blob") >= b"\x20",
        field("day") < dt.date(1970, 1, 9),
        field("clock") >= dt.time(0, 0, 50),
        field("local") > dt.datetime(1970, 2, 1, 0, 0, 0, 1),
        field("instant") <= dt.datetime(1970, 2, 1, tzinfo=dt.UTC),
        pc.scalar(True),
    ],
    ids=str,
)
def test_a_pyarrow_expression_selects_what_pyarrow_does(table, expression):
    expected = ROWS.filter(expression)["id"].to_pylist()
    assert expected
    assert matching(table, expression) == expected


def test_decimals_of_another_scale_compare_by_value(table):
    assert matching(table, field("price") <= Decimal("1.1")) == list(range(12))
    assert matching(table, field("price") > 5) == list(range(51, 60))


def test_a_search_takes_an_expression(table):
    hits = table.search("embedding", np.zeros(16, np.float32), where=field("id") < 3)
    assert sorted(pa.table(hits)["_row_id"].to_pylist()) == [0, 1, 2]


def test_fields_are_found_by_name_past_nested_ones(table):
    nested = pa.list_(pa.struct([("id", pa.int8()), ("b", pa.struct([("c", pa.int8())]))]))
    schema = pa.schema([("other", nested), ("i32", pa.int64())])
    parsed = ExtendedExpression.FromString(bytes((field("i32") == 0).to_substrait(schema)))
    for names in (["other", "i32"], ["other", "id", "b", "c", "i32"]):  # pyarrow's; the standard's
        parsed.base_schema.names[:] = names
        assert matching(table, parsed.SerializeToString()) == [30]
    parsed.base_schema.names[:] = ["other", "id", "i32"]
    with pytest.raises(lakedex.InvalidArgumentError, match="names do not fit its types"):
        table.query(parsed.SerializeToString())


COLUMN = {"selection": {"directReference": {"structField": {}}, "rootReference": {}}}


def message(name, *arguments, **more):
    """A call of one function, as the substrait package writes it, over the column `text`."""
    values = [{"literal": {"string": a}} if isinstance(a, str) else a for a in arguments]
    call = {"functionReference": 7, "arguments": [{"value": value} for value in values], **more}
    fields = {
        "extensions": [{"extensionFunction": {"functionAnchor": 7, "name": name}}],
        "referredExpr": [{"expression": {"scalarFunction": call}}],
        "baseSchema": {"names": ["text"], "struct": {"types": [{"string": {}}]}},
    }
    return json_format.ParseDict(fields, ExtendedExpression()).SerializeToString()


@pytest.mark.parametrize(
    ("where", "sql"),
    [
        (message("between:any_any_any", COLUMN, "ż1", "ż2"), "text BETWEEN 'ż1' AND 'ż2'"),
        (message("like:str_str", COLUMN, "_5_\\%"), "text LIKE '_5_!%' ESCAPE '!'"),
        (message("starts_with:str_str", COLUMN, "ż1"), "text LIKE 'ż1%'"),
        (message("ends_with", COLUMN, "1%"), "text LIKE '%1!%' ESCAPE '!'"),
        (message("contains", COLUMN, "4"), "text LIKE '%4%'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_functions_that_pyarrow_cannot_write(table, where, sql):
    assert matching(table, where) == matching(table, sql) != []


@pytest.mark.parametrize("null_at", [0, 1])
def test_between_with_a_null_bound_is_null(table, null_at):
    bounds = ["ż3", "ż3"]
    bounds[null_at] = {"literal": {"null": {"string": {}}}}
    parsed = ExtendedExpression.FromString(message("between", COLUMN, *bounds))
    negated = ExtendedExpression.FromString(message("not"))
    negated.extensions.add().extension_function.name = "between"
    inner = negated.referred_expr[0].expression.scalar_function.arguments.add().value
    inner.CopyFrom(parsed.referred_expr[0].expression)
    inner.scalar_function.function_reference = 0
    assert matching(table, parsed.SerializeToString()) == []
    assert matching(table, negated.SerializeToString()) == []
    sql = ["'ż3'", "NULL"] if null_at else ["NULL", "'ż3'"]
    assert matching(table, f"NOT text BETWEEN {sql[0]} AND {sql[1]}") != []


@pytest.mark.parametrize(
    ("name", "preference"),
    [
        ("case_sensitivity", ["case_sensitive"]),
        ("CASE_Sensitivity", ["CASE_SENSITIVE", "CASE_INSENSITIVE"]),
        ("case_sensitivity", ["CASE_INSENSITIVE", "Case_Sensitive"]),
    ],
)
def test_options_match_in_any_case_and_by_any_preference(table, name, preference):
    where = message("contains", COLUMN, "4", options=[{"name": name, "preference": preference}])
    assert matching(table, where) == matching(table, "text LIKE '%4%'") != []


def nested(depth):
    parsed = ExtendedExpression.FromString(message("not"))
    call = parsed.referred_expr[0].expression.scalar_function
    for _ in range(depth):
        call = call.arguments.add().value.scalar_function
        call.function_reference = 7
    return parsed.SerializeToString()


UNSIGNED = {"literal": {"i32": -5, "typeVariationReference": 1}}
UNKNOWN_OPTION = [{"name": "accents", "preference": ["CASE_SENSITIVE"]}]
INSENSITIVE = [{"name": "case_sensitivity", "preference": ["CASE_INSENSITIVE"]}]


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (pc.power(field("id"), 2) > 3, "'power' is not supported"),
        (field(0) > 3, "name each field"),
        (field("absent") > 3, "absent"),
        (nested(200), "nested this deeply"),
        (message("regexp", COLUMN, "a"), "the function 'regexp' is not supported"),
        (message("like", COLUMN), "'like' takes 2 argument"),
        (message("lt", COLUMN, "a", options=INSENSITIVE), "option 'case_sensitivity' of 'lt'"),
        (message("like", COLUMN, "a", options=UNKNOWN_OPTION), "option 'accents' of 'like'"),
        (message("equal", {"cast": {"input": COLUMN}}, "a"), "a cast is not supported"),
        (message("equal", COLUMN, UNSIGNED), "may stand for an unsigned one"),
        (message("equal", COLUMN, "a", functionReference=8), "called but not declared"),
        (b"", "ExtendedExpression of one expression"),
        (b"id > 3", "the Substrait filter"),
        (3, "not int"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_rest_is_refused_by_name(table, where, cause):
    with pytest.raises(lakedex.InvalidArgumentError, match=cause):
        table.query(where)


@pytest.fixture
def offer(tmp_path, monkeypatch):
    """What a plugin is offered for a filter: Substrait, the schema, and the JSON context."""
    monkeypatch.setenv("MOCK_FAULT", "records predicates")
    monkeypatch.setenv("MOCK_LOG", str(tmp_path / "offer"))
    table = lakedex.open(parquet_folder(tmp_path / "table", ROWS), plugins=mock_btree())

    def ask(where):
        table.build_index(where.split()[0], type="mock-btree")
        table.query(where, count=True)
        return (
            (tmp_path / "offer.substrait").read_bytes(),
            pa.ipc.open_stream((tmp_path / "offer.arrow").read_bytes()).schema,
            json.loads((tmp_path / "offer.json").read_text()),
        )

    return ask


def has_unknown_fields(parsed):
    children = [
        child
        for descriptor, value in parsed.ListFields()
        if descriptor.message_type
        for child in ([value] if hasattr(value, "ListFields") else value)
    ]
    return len(unknown_fields.UnknownFieldSet(parsed)) > 0 or any(map(has_unknown_fields, children))


@pytest.mark.parametrize(
    ("where", "op", "values", "functions", "literal"),
    [
        ("flag = true", "equal", ["true"], ["equal:any_any"], {"boolean": True}),
        ("i8 < -3", "lt", ["-3"], ["lt:any_any"], {"i8": -3}),
        ("i32 IN (2, -1)", "in", ["-1", "2"], [], {"i32": -1}),
        ("i32 IS NULL", "is_null", [], ["is_null:any"], None),
        ("u32 BETWEEN 2 AND 9", "between", ["2", "9"], ["between:any_any_any"], {"i64": "2"}),
        (
            "u64 >= 5",
            "gte",
            ["5"],
            ["gte:any_any"],
            {"decimal": {"value": "BQAAAAAAAAAAAAAAAAAAAA==", "precision": 20}},
        ),
        ("f32 <= 2.5", "lte", ["2.5"], ["lte:any_any"], {"fp32": 2.5}),
        ("f64 = 0.1", "equal", ["0.1"], ["equal:any_any"], {"fp64": 0.1}),
        (
            "price = 1.1",
            "equal",
            ["1.10"],
            ["equal:any_any"],
            {"decimal": {"value": "bgAAAAAAAAAAAAAAAAAAAA==", "precision": 9, "scale": 2}},
        ),
        (
            "text > 'ż1' AND text <= 'ż3'",
            "gt_lte",
            ["ż1", "ż3"],
            ["lte:any_any", "gt:any_any", "and:bool"],
            {"string": "ż1"},
        ),
        ("text LIKE '%4!%' ESCAPE '!'", "like", ["%4\\%"], ["like:str_str"], {"string": "%4\\%"}),
        ("day = '1970-01-05'", "equal", ["1970-01-05"], ["equal:any_any"], {"date": 4}),
        (
            "clock = '00:00:02'",
            "equal",
            ["00:00:02"],
            ["equal:any_any"],
            {"precisionTime": {"precision": 6, "value": "2000000"}},
        ),
        (
            "local = '1970-01-02'",
            "equal",
            ["1970-01-02 00:00:00"],
            ["equal:any_any"],
            {"precisionTimestamp": {"precision": 3, "value": "86400000"}},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_plugin_is_offered(offer, table, where, op, values, functions, literal):
    column = where.split()[0]
    substrait, schema, context = offer(where)
    assert context == {"column": column, "op": op, "values": values}
    assert schema == ROWS.select([column]).schema

    parsed = ExtendedExpression.FromString(substrait)
    assert not has_unknown_fields(parsed)
    assert (parsed.version.producer, parsed.base_schema.names) == ("lakedex", [column])
    declared = [entry.extension_function for entry in parsed.extensions]
    assert [function.name for function in declared] == functions
    urns = {urn.extension_urn_anchor for urn in parsed.extension_urns}
    assert urns == {function.extension_urn_reference for function in declared}
    if literal:
        assert json.dumps({"literal": literal}) in json.dumps(json_format.MessageToDict(parsed))
    assert matching(table, substrait) == matching(table, where) != []


@pytest.mark.parametrize("where", ["i32 IN (2, -1)", "text > 'ż1' AND text <= 'ż3'", "f32 IS NULL"])
def test_pyarrow_reads_what_a_plugin_is_offered(offer, table, where):
    bound = pa.substrait.deserialize_expressions(offer(where)[0])
    rows = ROWS.select([*bound.schema.names, "id"]).filter(bound.expressions["matches"])
    assert rows["id"].to_pylist() == matching(table, where)
