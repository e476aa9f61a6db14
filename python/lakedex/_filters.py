"""Filters: SQL text, the bytes of a Substrait ExtendedExpression, or a pyarrow expression."""

import json
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, Protocol, TypeAlias

from ._errors import InvalidArgumentError


class ArrowExpression(Protocol):
    """A `pyarrow.compute.Expression`."""

    def to_substrait(self, schema: Any) -> Any: ...


Where: TypeAlias = str | bytes | memoryview | ArrowExpression
Params: TypeAlias = Mapping[str, object]
"""The values of a filter's `$name`s."""


def parameter_keywords(params: Params | None) -> dict[str, object]:
    return {"params": json.dumps(params)} if params else {}


def filter_keywords(where: Where | None, no_rows: Callable[[], object]) -> dict[str, object]:
    """The call's option for a filter. `no_rows` gives an Arrow stream of the table's columns."""
    if where is None or isinstance(where, str):
        return {"where": where}
    if hasattr(where, "to_substrait"):
        return {"substrait": _serialize(where, no_rows())}
    try:
        return {"substrait": bytes(memoryview(where))}
    except TypeError:
        raise InvalidArgumentError(
            f"where is SQL, Substrait bytes or a pyarrow expression, not {type(where).__name__}"
        ) from None


def _serialize(expression: ArrowExpression, rows: object) -> bytes:
    # pyarrow casts a column that is narrower than its literal, and then cannot write the cast.
    # lakedex finds columns by name, so pyarrow may be shown wider types than they have.
    pa = import_module("pyarrow")
    columns = [
        field
        for field in pa.RecordBatchReader.from_stream(rows).schema
        if not pa.types.is_nested(field.type)
    ]
    failures = []
    for as_floats in (False, True):
        schema = pa.schema((field.name, _widened(pa, field.type, as_floats)) for field in columns)
        try:
            return bytes(expression.to_substrait(schema))
        except pa.ArrowException as failure:
            failures.append(failure)
    reason = str(failures[0]).partition("\n")[0]
    raise InvalidArgumentError(
        f"pyarrow cannot write {expression} as Substrait ({reason}); give the filter as SQL text"
    )


def _widened(pa: Any, kind: Any, as_floats: bool) -> Any:
    is_exact = pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    if pa.types.is_floating(kind) or (is_exact and as_floats):
        return pa.float64()
    if pa.types.is_integer(kind) or pa.types.is_duration(kind) or pa.types.is_null(kind):
        return pa.int64()
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_time(kind):
        return pa.time64("us")
    return pa.binary() if pa.types.is_fixed_size_binary(kind) else kind
