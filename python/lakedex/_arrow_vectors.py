"""Query vectors in an Arrow column or table, which those of pandas and Polars can become."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._errors import InvalidArgumentError

_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())


def _storage(type: Any) -> Any:
    return getattr(type, "storage_type", type)  # A column of tensors has its vectors there.


def _is_number(type: Any) -> bool:
    return bool(pa.types.is_floating(type) or pa.types.is_integer(type))


def _is_bfloat16(type: Any) -> bool:
    return getattr(type, "extension_name", "") == "lance.bfloat16"


def _holds_numbers(type: Any) -> bool:
    type = _storage(type)
    if not pa.types.is_nested(type) or not hasattr(type, "value_type"):
        return False
    element = type.value_type
    return _is_number(element) or _is_bfloat16(element) or pa.types.is_null(element)


def _holds_bits(type: Any) -> bool:
    return bool(pa.types.is_fixed_size_binary(type)) or type in _BINARIES


def _holds_vectors(type: Any) -> bool:
    return _holds_numbers(type) or _holds_bits(type)


def _choose_column(rows: Any, column: str | None) -> Any:
    """None for a table of numbers, each row of which is a vector."""
    names = [field.name for field in rows.type if _holds_vectors(field.type)]
    if column not in names:  # A key or an image beside a list of numbers is not the query.
        names = [field.name for field in rows.type if _holds_numbers(field.type)] or names
    if column in names or len(names) == 1:
        return pc.struct_field(rows, [column if column in names else names[0]])
    if names:
        raise InvalidArgumentError(
            f"the queries have vectors in the columns {', '.join(names)}; pass one of those"
        )
    if not all(_is_number(field.type) for field in rows.type):
        listing = ", ".join(f"{field.name} ({field.type})" for field in rows.type)
        raise InvalidArgumentError(f"none of the queries' columns holds vectors: {listing}")
    return None


def _without_labels(queries: Any, column: str | None) -> Any:
    """Only the columns of a pandas frame count, and of those only the named one if it is there."""
    if not hasattr(queries, "iloc"):
        return queries
    if queries.ndim == 2 and column in queries.columns:
        return queries[column]
    return queries.reset_index(drop=True)


def _refuse_first(faulty: Any, fault: str, stride: int = 1) -> None:
    if (place := pc.index(faulty, True).as_py()) >= 0:
        raise InvalidArgumentError(f"query {place // stride} {fault}")


def _as_lists(binaries: Any) -> Any:
    binaries = binaries.cast(pa.large_binary()).combine_chunks()
    _, offsets, data = binaries.buffers()
    starts = pa.Array.from_buffers(
        pa.int64(), len(binaries) + 1, [None, offsets], 0, binaries.offset
    )
    return pa.chunked_array(
        [
            pa.LargeListArray.from_arrays(
                starts, pa.Array.from_buffers(pa.uint8(), len(data), [None, data])
            )
        ]
    )


def _as_floats(values: Any) -> Any:
    if not _is_bfloat16(values.type):
        return values.cast(pa.float32(), safe=False)
    halves = values.storage.view(pa.uint16()).cast(pa.uint32())
    return pc.shift_left(halves, pa.scalar(16, pa.uint32())).view(pa.float32())


def read(queries: Any, column: str | None) -> tuple[memoryview, int, int] | None:
    try:
        queries = _without_labels(queries, column)
        is_stream = hasattr(queries, "__arrow_c_stream__")
        vectors = pa.chunked_array(queries if is_stream else [pa.array(queries)])
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Python objects, which are read one by one.
        return None
    if pa.types.is_struct(vectors.type):
        vectors = _choose_column(vectors, column)
    if vectors is None or not _holds_vectors(vectors.type):
        return None
    if len(vectors) == 0:
        return memoryview(b""), 0, 0
    vectors = vectors.cast(_storage(vectors.type))
    _refuse_first(vectors.is_null(), "is null")
    if _holds_bits(vectors.type):
        vectors = _as_lists(vectors)
    lengths = pc.list_value_length(vectors)
    dimension = lengths[0].as_py()
    _refuse_first(pc.not_equal(lengths, dimension), f"does not have {dimension} values, as query 0")
    values = pc.list_flatten(vectors)
    _refuse_first(values.is_null(), "has a value that is null", dimension)
    values = _as_floats(values.combine_chunks())
    data = values.buffers()[1].slice(4 * values.offset, 4 * len(values))
    return memoryview(data), len(vectors), dimension
