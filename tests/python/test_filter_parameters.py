"""Bound parameters, sets of row ids, and what the cache may and may not share between calls."""

import datetime as dt
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.tables import each_format, make_rows

HOSTILE = ["x' OR '1' = '1", '["a", "b"]', "$other", "a\0b", "a\\", "%", "é" * 3]


def ids_of(rows):
    return sorted(pa.table(rows)["id"].to_pylist())


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    """Two rows for each type, of which the tests ask for the second."""
    start = dt.datetime(2024, 2, 29, 13, 45)
    rows = {
        "id": [0, 1],
        "huge": pa.array([2**64 - 2, 2**64 - 1], pa.uint64()),
        "single": pa.array([0.2, 0.1], pa.float32()),
        "wide": [np.inf, np.nan],
        "money": [Decimal("1.00"), Decimal("100.10")],
        "flag": [True, False],
        "blob": [b"", b"\0\xff"],
        "day": [dt.date(2024, 1, 1), start.date()],
        "clock": [dt.time(1), start.time()],
        "local": [start.replace(microsecond=1), start],
        "instant": pa.array([start.replace(hour=1), start], pa.timestamp("ns", "UTC")),
        "span": [dt.timedelta(0), dt.timedelta(days=-1, microseconds=5)],
    }
    folder = tmp_path_factory.mktemp("values")
    pq.write_table(pa.table(rows), folder / "rows.parquet")
    return lakedex.open(folder)


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("id", 1),
        ("id", np.int8(1)),
        ("id", pa.scalar(1)),
        ("id", 1.0),
        ("huge", 2**64 - 1),
        ("single", 0.1),
        ("single", np.float32(0.1)),
        ("wide", float("nan")),
        ("money", 100.1),
        ("money", Decimal("1.001e2")),
        ("flag", False),
        ("blob", b"\0\xff"),
        ("day", dt.date(2024, 2, 29)),
        ("clock", dt.time(13, 45)),
        ("local", dt.datetime(2024, 2, 29, 13, 45)),
        ("local", np.datetime64("2024-02-29T13:45", "ns")),
        ("instant", dt.datetime.fromisoformat("2024-02-29 15:15+01:30")),
        ("span", dt.timedelta(days=-1, microseconds=5)),
    ],
    ids=repr,
)
def test_a_value_of_each_type_is_bound_alone_and_in_a_list(values, column, value):
    assert ids_of(values.query(f"{column} = $v", params={"v": value})) == [1]
    assert ids_of(values.query(f"{column} IN $v", params={"v": [None, value]})) == [1]


def test_a_parameter_may_be_null_or_take_part_in_arithmetic(values):
    optional = "$id IS NULL OR id = $id"
    assert ids_of(values.query(optional, params={"id": None})) == [0, 1]
    assert ids_of(values.query(optional, params={"id": 1})) == [1]
    params = {"at": dt.datetime(2024, 3, 1), "age": dt.timedelta(hours=11), "hours": 11}
    assert ids_of(values.query("instant > $at - $age", params=params)) == [1]
    assert ids_of(values.query("instant > $at - INTERVAL $hours HOURS", params=params)) == [1]


@pytest.mark.parametrize(
    ("where", "params", "message"),
    [
        ("id = $v", {"w": 1}, r"parameter \$v: no value is given"),
        ("id = $v", {"v": [1]}, "a list stands where a single value is needed"),
        ("id IN ($v)", {"v": [1]}, "write one without parentheses"),
        ("id IN $v", {"v": "[1]"}, "a list is needed"),
        ("id IN $v", {"v": [[1]]}, "cannot take a value of type list"),
        ("id = $v", {"v": {"hex": "00"}}, "cannot take a value of type dict"),
        ("id = $v", {"v": "1 OR TRUE"}, "'1 OR TRUE' is not a number"),
        ("id = $v", [1], "params are a dict"),
        ("id IN $v", {"v": range(10_000_001)}, "at most 10000000 values"),
        ("id = $v0", {f"v{n}": n for n in range(65_537)}, "at most 65536 parameters"),
        ("id = $v", {"v": "x" * (64 << 20)}, "more than 64 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_parameter_is_named(values, where, params, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        values.query(where, params=params)


def test_a_users_text_is_only_ever_text(tmp_path, cli):
    texts = [*HOSTILE, "a", "b"]
    rows = pa.table({"id": range(len(texts)), "text": texts, "tags": [[text] for text in texts]})
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = lakedex.open(tmp_path)
    where = "text = $v OR array_has(tags, $v) OR text IN ($v) OR starts_with(text, $v)"
    for id, text in enumerate(HOSTILE):
        assert ids_of(table.query(where, params={"v": text}, explain=True)) == [id]
        if "\0" not in text:
            found = cli.rows("query", tmp_path, "--where", where, "--param", f"v={text}")
            assert [row["id"] for row in found] == [id]


def test_the_command_takes_lists_in_json(tmp_path, cli):
    pq.write_table(make_rows(40), tmp_path / "rows.parquet")
    flags = ["--where", "category IN $kinds AND id < $n * 2 AND _row_id NOT IN $skip"]
    flags += ["--param", 'kinds=["a", "b"]', "--param", "n=3", "--param", "skip=[4]"]
    assert [row["id"] for row in cli.rows("query", tmp_path, *flags)] == [0, 1, 5]
    hits = cli.rows("search", tmp_path, "embedding", "--like-row", 0, *flags)
    assert sorted(hit["_row_id"] for hit in hits) == [0, 1, 5]
    said = cli("query", tmp_path, "--where", "id IN $v", "--param", "v=1,2", status=2).stderr
    assert "a list is needed" in said


@each_format()
def test_a_set_of_row_ids_is_answered_without_reading(format, tmp_path):
    stock = format.create(tmp_path, make_rows(600))
    stock.append(make_rows(300, first_id=600))
    deleted = {602, 700} if format.can_delete and format.has_versions else set()
    wanted = [700, 3, 899, 602, 251, 3]
    row_ids = [*stock.row_ids(wanted), 2**63 + 5]
    if deleted:
        stock.delete(deleted)
    table, expected = lakedex.open(stock.uri), sorted(set(wanted) - deleted)
    for given in (row_ids, np.array(row_ids, np.uint64), pa.chunked_array([row_ids], pa.uint64())):
        found = table.query("_row_id IN $ids", params={"ids": given}, select="id")
        assert (ids_of(found), found.report["rows_scanned"]) == (expected, 0)
        others = table.query("_row_id NOT IN $ids", params={"ids": given}, count=True)
        assert others.report["count"] == 900 - len(deleted) - len(expected)
        keywords = {"where": "_row_id IN $ids", "params": {"ids": given}, "select": "id"}
        assert ids_of(table.search("embedding", np.zeros(16, np.float32), **keywords)) == expected
    assert ids_of(table.query("id IN $ids", params={"ids": np.array([5, -1, 2])})) == [2, 5]


@pytest.mark.parametrize("has_bitmap", [False, True])
def test_one_user_never_gets_the_rows_of_another(tmp_path, has_bitmap):
    """Files are large enough for their answers to be kept, and for a wide filter to be deferred."""
    count, users = 40_000, 6
    ids = np.arange(count)
    owners = np.where(ids % 2, 0, ids // 2 % users)  # user 0 has most rows
    names = pa.array([f"user{owner}" for owner in owners])
    rows = make_rows(count, dimension=8).append_column("owner", names)
    rows = rows.append_column("acl", pa.ListArray.from_arrays(np.arange(count + 1), names))
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = lakedex.open(tmp_path)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 16})
    if has_bitmap:
        table.build_index("acl")

    def ask(turn):
        user = turn % users
        name, own = f"user{user}", ids[owners == user]
        for where, value in [
            ("owner = $v", name),
            ("array_has_any(acl, $v)", [name, "nobody"]),
            ("upper(owner) = upper($v)", name),
            ("starts_with($v, owner)", name),
            ("coalesce(array_has(acl, $v), FALSE)", name),
            ("_row_id IN $v", own),
        ]:
            filter = {"where": where, "params": {"v": value}}
            hits = pa.table(table.search("embedding", np.zeros(8, np.float32), **filter))
            assert owners[hits["_row_id"].to_numpy()].tolist() == [user] * 10, where
            assert np.array_equal(pa.table(table.query(select="id", **filter))["id"], own), where

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(ask, range(3 * users)))
    assert table.session.stats()["hits"] > 0


def test_a_cached_filter_does_not_stop_the_clock(tmp_path):
    """Each answer must be the right one for some moment during its call."""
    count, step = 5000, dt.timedelta(milliseconds=1)
    start = dt.datetime.now(dt.UTC)
    times = [start + (id - 100) * step for id in range(count)]
    rows = pa.table({"embedding": [[float(id)] for id in range(count)], "expires": times})
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = lakedex.open(tmp_path)
    for where in 3 * ["expires > now()", "CURRENT_TIMESTAMP - expires < INTERVAL 0 DAYS"]:
        before = dt.datetime.now(dt.UTC)
        nearest = pa.table(table.search("embedding", [0.0], k=1, where=where))["_row_id"]
        left = table.query(where, count=True).report["count"]
        after = dt.datetime.now(dt.UTC)
        least, most = (sum(at <= moment for at in times) for moment in (before, after))
        assert least <= count - left <= most
        assert least <= (nearest[0].as_py() if len(nearest) else count) <= most
        time.sleep(0.02)
