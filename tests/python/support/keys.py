"""Columns of every type that a scalar index takes, with filters on them and their true answers."""

import math
import operator
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa

import lakedex


def _integers(bits, signed=True):
    least = -(2 ** (bits - 1)) if signed else 0
    most = least + 2**bits - 1
    return [least, most, 0, 1, 127, *(least + step * (most - least) // 41 for step in range(41))]


def _decimals(precision, scale):
    most = 10**precision - 1
    unscaled = [0, 127, 128, 255, 256, 32768, *(most // 7**power for power in range(12))]
    return [Decimal(f"{sign * value}e-{scale}") for value in unscaled for sign in (1, -1)]


def _instants(step, zone=None):
    epoch = datetime(1970, 1, 1, tzinfo=zone)
    return [epoch + step * count**7 for count in range(-20, 21)]


_FLOATS = [-math.inf, -0.0, 0.0, math.inf, math.nan, *(step / 4 for step in range(-20, 20))]
_TEXTS = ["", "a", "a\0", "ab", "it's", "é", "語", "😀", "\uffff", "x" * 300]
_TEXTS += [f"shared-start-{number:03}" for number in range(40)]
_MICRO, _MILLI = timedelta(microseconds=1), timedelta(milliseconds=1)

# A name, a type and the values to draw from.
PAIMON_KEYS = {
    "flag": (pa.bool_(), [False, True]),
    **{f"i{bits}": (pa.type_for_alias(f"int{bits}"), _integers(bits)) for bits in (8, 16, 32, 64)},
    "f32": (pa.float32(), _FLOATS),
    "f64": (pa.float64(), _FLOATS),
    "short_decimal": (pa.decimal128(18, 2), _decimals(18, 2)),
    "long_decimal": (pa.decimal128(38, 6), _decimals(38, 6)),
    "day": (pa.date32(), [date(1970, 1, 1) + timedelta(days**3) for days in range(-30, 30)]),
    "clock": (pa.time32("ms"), [time(hour, 5, 6, 1000 * hour) for hour in range(24)]),
    "millis": (pa.timestamp("ms"), _instants(_MILLI)),
    "micros": (pa.timestamp("us"), _instants(_MICRO)),
    "nanos": (pa.timestamp("ns"), _instants(_MICRO)),
    "instant": (pa.timestamp("us", "UTC"), _instants(_MICRO, UTC)),
    "text": (pa.string(), _TEXTS),
}
ALL_KEYS = {
    **PAIMON_KEYS,
    **{f"u{n}": (pa.type_for_alias(f"uint{n}"), _integers(n, False)) for n in (8, 16, 32, 64)},
    "f16": (pa.float16(), [np.float16(value) for value in _FLOATS]),
    "fine_clock": (pa.time64("ns"), [time(hour, 5, 6, hour) for hour in range(24)]),
    "long_day": (pa.date64(), PAIMON_KEYS["day"][1]),
    "span": (pa.duration("us"), [_MILLI * count**5 for count in range(-20, 20)]),
    "long_text": (pa.large_string(), _TEXTS),
    "bytes": (pa.binary(), [b"\xff", b"\xff\xff", *(text.encode() for text in _TEXTS)]),
    "digest": (pa.binary(2), [bytes([byte, 255 - byte]) for byte in range(0, 256, 5)]),
}


def key_rows(keys, count, *, first_id=0):
    """Rows in which each of the `keys` columns is a tenth null."""
    random = np.random.default_rng(first_id)
    columns = {"id": np.arange(first_id, first_id + count)}
    for name, (type, values) in keys.items():
        picks = pa.array(random.integers(len(values), size=count), mask=random.random(count) < 0.1)
        columns[name] = pa.array(values, type).take(picks)
    return pa.table(columns)


def sql(value):
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    if isinstance(value, timedelta):
        return f"'{value // _MICRO} microseconds'"
    text = format(value, "f") if isinstance(value, Decimal) else str(value)
    return "'" + text.replace("'", "''") + "'"


def _order(value):
    """NaN follows all numbers and equals itself."""
    return (1, 0) if value != value else (0, value)


COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def true_ids(rows, column, test, *operands):
    """The ids that pass a test, which is one of COMPARISONS or of the words below."""
    bounds = [_order(operand) for operand in operands]
    holds = {
        "is null": lambda key: False,
        "is not null": lambda key: True,
        "between": lambda key: bounds[0] <= key <= bounds[1],
        "in": lambda key: key in bounds,
        "not in": lambda key: key not in bounds,
    }.get(test, lambda key: COMPARISONS[test](key, bounds[0]))
    values = rows[column].combine_chunks()
    values = values.cast(pa.float32()) if values.type == pa.float16() else values
    values = values.dictionary_encode(null_encoding="encode")
    passes = [
        test == "is null" if value is None else holds(_order(value))
        for value in values.dictionary.to_pylist()
    ]
    return np.sort(rows["id"].to_numpy()[np.array(passes, bool)[values.indices]]).tolist()


def where(column, test, *operands):
    texts = [sql(operand) for operand in operands]
    listed = f"({', '.join(texts)})" if test in ("in", "not in") else " AND ".join(texts)
    return f"{column} {test} {listed}"


def probes(column):
    """Tests and their operands, at both ends of the column's values and in the middle."""
    values = sorted((v for v in ALL_KEYS[column][1] if "\0" not in sql(v)), key=_order)
    ends = (values[0], values[len(values) // 2], values[-1])
    yield from ((test, ends[1]) for test in COMPARISONS)
    yield from ((test, value) for test in ("=", "<", ">=") for value in ends[::2])
    yield "between", values[len(values) // 4], ends[1]
    yield "in", *values[::2]
    yield "not in", *values[1::3]
    yield ("is null",)
    yield ("is not null",)


def indexed_ids(table, condition, index):
    """The answer to a filter, which must come from `index` alone."""
    found = table.query(where=condition, select=["id"])
    assert found.report["filter_indexes"] == [index], condition
    assert found.report["rows_scanned"] == 0, condition
    return sorted(pa.table(found)["id"].to_numpy().tolist())


def assert_answers(uri, rows, columns, type):
    """lakedex answers every probe from the indexes, and finds them sound."""
    with lakedex.open(uri) as table:
        for column in columns:
            for probe in probes(column):
                condition = where(column, *probe)
                found = indexed_ids(table, condition, f"{type}({column})")
                assert found == true_ids(rows, column, *probe), condition
        assert table.verify()["problems"] == []
