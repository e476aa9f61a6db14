"""What searches and queries return."""

import json
import struct
from functools import cached_property
from typing import Any, Literal, TypeAlias

from . import _native

Report: TypeAlias = dict[str, Any]
"""What a call did, with the fields of the command's `--json`."""


def report_of(result: "_native.Result") -> Report:
    report: Report = json.loads(_native.result_report(result))
    return report


class Rows:
    """Rows for any reader of the Arrow PyCapsule protocol: pyarrow, Polars, DuckDB."""

    def __init__(self, result: "_native.Result") -> None:
        self._result = result

    @property
    def report(self) -> Report:
        """What the call did. A query's report is complete once its rows have been read."""
        return report_of(self._result)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new stream from the first row on. The reader casts it if it wants another schema."""
        return _native.result_stream(self._result)


class Hits(Rows):
    """A search's answer: k places for each query, nearest first, valid up to its count."""

    @cached_property
    def _buffers(self) -> tuple[int, bytes | None, bytes | None, bytes | None]:
        return _native.result_hits(self._result)

    @property
    def row_ids(self) -> memoryview:
        """A (queries, k) buffer of uint64."""
        return self._matrix(self._buffers[1], "Q")

    @property
    def distances(self) -> "memoryview[float]":
        """A (queries, k) buffer of float32: squared L2, 1 - cosine or 1 - dot."""
        return self._matrix(self._buffers[2], "f")

    @property
    def counts(self) -> memoryview:
        """A (queries,) buffer of uint32: how many of each query's places are filled."""
        return memoryview(self._buffers[3] or b"").cast("I")

    def _matrix(self, data: bytes | None, code: Literal["Q", "f"]) -> "memoryview[Any]":
        k = self._buffers[0]
        row_size = k * struct.calcsize(code)
        if data:
            return memoryview(data).cast(code, (len(data) // row_size, k))
        # cast() refuses a shape with a zero in it, but a slice may be empty.
        return memoryview(bytes(row_size)).cast(code, (1, k))[:0]

    def __repr__(self) -> str:
        return f"<lakedex.Hits: {sum(self.counts)} rows for {len(self.counts)} queries>"
