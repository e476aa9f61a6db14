"""What searches and queries return."""

import json
from array import array
from typing import Any, TypeAlias

from . import _native

Report: TypeAlias = dict[str, Any]
"""What a call did, with the fields of the command's `--json`."""

HitBuffers: TypeAlias = tuple[tuple[int, int], bytes | None, bytes | None, bytes | None]
"""The shape, row ids, distances and counts."""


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

    def __repr__(self) -> str:
        return "<lakedex.Rows: read them with pyarrow.table, polars.DataFrame or DuckDB>"


class Hits(Rows):
    """A search's answer: k places for each query, nearest first, valid up to its count."""

    _copied: HitBuffers | None = None

    @property
    def _buffers(self) -> HitBuffers:
        if self._copied is None:
            self._copied = _native.result_hits(self._result)
        return self._copied

    @property
    def row_ids(self) -> memoryview:
        """A (queries, k) buffer of uint64."""
        shape, row_ids, _, _ = self._buffers
        return _matrix(row_ids, "Q", shape)

    @property
    def distances(self) -> "memoryview[float]":
        """A (queries, k) buffer of float32: squared L2, 1 - cosine or 1 - dot."""
        shape, _, distances, _ = self._buffers
        return _matrix(distances, "f", shape)

    @property
    def counts(self) -> memoryview:
        """A (queries,) buffer of uint32: how many of each query's places are filled."""
        _, _, _, counts = self._buffers
        return memoryview(counts or b"").cast("I")

    def __repr__(self) -> str:
        return f"<lakedex.Hits: {sum(self.counts)} rows for {len(self.counts)} queries>"


def _matrix(data: bytes | None, code: Any, shape: tuple[int, int]) -> "memoryview[Any]":
    if data:
        return memoryview(data).cast(code, shape)
    # cast() refuses a shape with a zero in it, but a slice may be empty.
    _, k = shape
    return memoryview(array(code, [0] * k)).cast("B").cast(code, (1, k))[:0]
