"""Rows of every primitive type, for tests of partitions and statistics."""

import datetime as dt
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from .histories import our_ids


def rows_of_each_type(first, count):
    """Values ascend with `id`, and pass through zero, or 1970, at 0."""
    ids = range(first, first + count)
    times = [dt.datetime(1970, 1, 1) + dt.timedelta(hours=977 * n, microseconds=n) for n in ids]
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "flag": [n >= 0 for n in ids],
            "small": pa.array([None if n == 1 else n * 3 for n in ids], pa.int32()),
            "ratio": pa.array([n / 10 for n in ids], pa.float32()),
            "real": [n / 7 for n in ids],
            "cost": pa.array([Decimal(n * 10**20 + n) / 100 for n in ids], pa.decimal128(30, 2)),
            "day": [time.date() for time in times],
            "local": pa.array(times, pa.timestamp("us")),
            "instant": pa.array(times, pa.timestamp("us", "UTC")),
            "text": [f"{n + 500} é/%20 " + "😀" * 70 for n in ids],
        }
    )


def literal(value):
    return f"'{value}'"


def assert_filters(table, rows, column):
    """Each value finds its rows, and so do the ranges that start or end at it."""
    for value in pc.unique(rows[column].drop_null()):
        for sign, test in (("=", pc.equal), (">=", pc.greater_equal), ("<", pc.less)):
            where = f'"{column}" {sign} {literal(value.as_py())}'
            wanted = rows.filter(test(rows[column], value))["id"].to_pylist()
            assert our_ids(table, where) == sorted(wanted), where
    wanted = rows.filter(pc.is_null(rows[column]))["id"].to_pylist()
    assert our_ids(table, f'"{column}" IS NULL') == sorted(wanted)
