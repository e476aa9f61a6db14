"""Query vectors in any of the forms that people hold them, as one block of floats."""

import struct
from array import array
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from ._errors import InvalidArgumentError


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


Vectors: TypeAlias = Iterable[Any] | ArrowStream
"""One vector or several: a buffer such as a NumPy array, nested sequences, a column or a table.

A `bytes` object is one vector of packed bits.
"""

Matrix: TypeAlias = tuple[memoryview | None, int, int]
"""Contiguous floats or doubles, the number of vectors, and their dimension."""

_SIGNED = {1: "b", 2: "h", 4: "i", 8: "q"}
_FLOATS = {2: "e", 4: "f", 8: "d"}


def as_matrix(queries: Any, column: str | None = None) -> Matrix:
    """Of a table with several columns of vectors, the one that is named `column` counts."""
    if queries is None:
        return None, 0, 0
    if isinstance(queries, str):
        raise InvalidArgumentError(
            "queries must be vectors of numbers, not text; embed it first, or pass it as `text`"
        )
    try:
        view = memoryview(queries)
    except (TypeError, ValueError):
        if (matrix := _from_arrow(queries, column)) is not None:
            return matrix
        # Tensors, and columns and data frames of numbers, are not buffers, but can make one.
        converted = queries.__array__() if hasattr(queries, "__array__") else queries
        return _from_sequence(queries) if converted is queries else as_matrix(converted)
    if view.format == "f" and view.ndim == 1 and view.c_contiguous:
        return view, 1, len(view)
    if view.format == "O":
        return _from_sequence(queries)
    if view.ndim == 1:
        count, dimension = 1, len(view)
    elif view.ndim == 2 and view.shape:
        count, dimension = view.shape
    else:
        raise InvalidArgumentError(
            f"queries have shape {view.shape}; give (dimension,) or (queries, dimension)"
        )
    if view.format in ("b", "B", "e") and hasattr(queries, "astype"):
        return as_matrix(queries.astype("float32"))
    if view.format not in ("f", "d"):
        view = _convert(view, count * dimension)
    elif not view.c_contiguous:
        view = memoryview(view.tobytes())
    return view, count, dimension


def _from_arrow(queries: Any, column: str | None) -> Matrix | None:
    """None unless it is a column of vectors, or a table that has one."""
    if not hasattr(queries, "__arrow_c_stream__") and not hasattr(queries, "__arrow_c_array__"):
        return None
    try:
        from . import _arrow_vectors
    except ModuleNotFoundError:  # Columns of pandas and Polars do without pyarrow, more slowly.
        return None
    return _arrow_vectors.read(queries, column)


def _convert(view: memoryview, count: int) -> memoryview:
    """Integers, halves, and numbers of another byte order."""
    code = view.format.lstrip("@=<>!")
    if code in _FLOATS.values():
        code = _FLOATS[view.itemsize]
    elif len(code) == 1 and code in "bhilqnBHILQN":
        code = _SIGNED[view.itemsize] if code.islower() else _SIGNED[view.itemsize].upper()
    else:
        raise InvalidArgumentError(
            f"queries hold items of format '{view.format}'; convert them to float32"
        )
    order = view.format[0] if view.format[0] in "<>!" else "="
    return memoryview(array("d", struct.unpack(f"{order}{count}{code}", view.tobytes())))


def _from_sequence(queries: Any) -> Matrix:
    try:
        rows = list(queries.as_py() if hasattr(queries, "as_py") else queries)
    except TypeError:
        raise InvalidArgumentError(
            f"queries must be a vector or several, not {type(queries).__name__}"
        ) from None
    if rows and not isinstance(rows[0], Iterable):
        rows = [rows]
    values = array("d")
    dimension = 0
    for number, row in enumerate(rows):
        try:
            values.fromlist(row.tolist() if hasattr(row, "tolist") else list(row))
        except (TypeError, OverflowError) as error:
            raise InvalidArgumentError(
                f"query {number} is not a vector of numbers: {error}"
            ) from None
        length = len(values) - number * dimension
        if number and length != dimension:
            raise InvalidArgumentError(
                f"query {number} has {length} values, but query 0 has {dimension}"
            )
        dimension = length
    return memoryview(values), len(rows), dimension
