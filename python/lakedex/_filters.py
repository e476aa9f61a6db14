"""Filters and their parameters, as the library's options."""

import datetime as dt
import json
import math
from collections.abc import Iterable, Mapping, Sized
from decimal import Decimal
from typing import Any, Protocol, TypeAlias

from ._arrow_filters import as_sql
from ._errors import InvalidArgumentError

_MOST_LIST_VALUES = 10_000_000  # the library's limit, checked here before a list is converted


class ArrowExpression(Protocol):
    """A `pyarrow.compute.Expression`."""

    def to_substrait(self, schema: Any) -> Any: ...


Where: TypeAlias = str | bytes | memoryview | ArrowExpression
Params: TypeAlias = Mapping[str, object]
"""The values of a filter's `$name`s."""


def filter_keywords(where: Where | None, params: Params | None) -> dict[str, object]:
    """The call's options for SQL text, Substrait bytes or a pyarrow expression."""
    if where is None or isinstance(where, str):
        return {"where": where, **_parameter_keywords(params)}
    if hasattr(where, "to_substrait"):
        if params:
            raise InvalidArgumentError(
                "a pyarrow expression holds its own values; leave out params"
            )
        text, values = as_sql(where)
        return {"where": text, **_parameter_keywords(values)}
    try:
        message = bytes(memoryview(where))
    except TypeError:
        raise InvalidArgumentError(
            f"where is SQL, Substrait bytes or a pyarrow expression, not {type(where).__name__}"
        ) from None
    return {"substrait": message, **_parameter_keywords(params)}


def _parameter_keywords(params: Params | None) -> dict[str, object]:
    if params is None:
        return {}
    if not isinstance(params, Mapping):
        raise InvalidArgumentError(
            f"params are a dict of names and values, not {type(params).__name__}"
        )
    keywords: dict[str, object] = {}
    typed = {}
    for name, given in params.items():
        try:
            value = _parameter(given)
        except ValueError as cause:
            raise InvalidArgumentError(f"parameter ${name}: {cause}") from None
        if isinstance(value, bytes):
            keywords[f"param_ids.{name}"] = value
        else:
            typed[str(name)] = value
    return {**keywords, "params": json.dumps(typed)}


def _parameter(value: Any) -> object:
    """The value for JSON, or the bytes of an array of integers."""
    is_single = isinstance(value, (str, bytes, bytearray, memoryview, Mapping))
    if is_single or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return _single(value)
    if isinstance(value, Sized) and len(value) > _MOST_LIST_VALUES:
        raise ValueError(f"a list may hold at most {_MOST_LIST_VALUES} values; split the call")
    array: Any = value
    if hasattr(array, "to_numpy") and str(getattr(array, "type", "")).startswith(("int", "uint")):
        array = array if array.null_count else array.to_numpy()  # pyarrow's
    kind = getattr(getattr(array, "dtype", None), "kind", None)
    is_plain = hasattr(array, "tobytes") and not hasattr(array, "mask")
    if is_plain and kind in ("i", "u") and array.ndim == 1 and (array >= 0).all():
        return bytes(array.astype("<u8").tobytes())
    return [item if _is_json(item) else _single(item) for item in array]


def _is_json(value: object) -> bool:
    return type(value) is str or (type(value) is int and -(2**63) <= value < 2**63)


def _single(value: Any) -> object:
    """What JSON cannot hold goes as text, which is read as the type that it is compared with."""
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif hasattr(value, "dtype") and getattr(value, "ndim", None) == 0:
        if value.dtype.kind in "mM":  # `item` would give nanoseconds as a bare number
            return _numpy_time(value)
        value = value.item()
    if value is None or isinstance(value, (str, bool)):
        return value
    if isinstance(value, int):
        return int(value) if _is_json(int(value)) else str(int(value))
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, (dt.date, dt.time)):
        return value.isoformat()
    if isinstance(value, dt.timedelta):
        nanos = value.microseconds * 1000 + getattr(value, "nanoseconds", 0)
        return f"{value.days} days {value.seconds} seconds {nanos} nanoseconds"
    if isinstance(value, (bytes, bytearray, memoryview)):
        return {"hex": value.hex()}
    raise ValueError(f"a filter cannot take a value of type {type(value).__name__}")


def _numpy_time(value: Any) -> str | None:
    text = str(value)  # such as 2024-02-29T13:45 or 90 seconds
    return None if text == "NaT" else text
