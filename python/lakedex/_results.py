"""What searches, joins and queries return."""

import json
from array import array
from collections.abc import Iterator
from importlib import import_module
from itertools import chain
from typing import Any, Self, TypeAlias

from . import _native, _preview
from ._errors import InvalidArgumentError

Report: TypeAlias = dict[str, Any]
"""What a call did, with the fields of the command's `--json`."""

HitBuffers: TypeAlias = tuple[
    tuple[int, int], bytes | None, bytes | None, bytes | None, bytes | None
]
"""The shape, row ids, distances, scores and counts."""

_MOST_KEPT_BYTES = 64 << 20


def report_of(result: "_native.Result") -> Report:
    report: Report = json.loads(_native.result_report(result))
    return report


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(
            f"reading rows this way needs {name}: pip install {name}", name=name
        ) from None


class Rows:
    """Rows that stream as they are read, by these methods or any reader of Arrow's protocol."""

    _result: "_native.Result | None" = None  # None once it has been pickled
    _report: Report
    _table: Any = None  # All the rows, where they are at hand.
    _begun: tuple[list[Any], Any] | None = None  # A preview's batches, and the reader of the rest.
    _length: int | None = None

    def __init__(self, result: "_native.Result") -> None:
        self._result = result

    @property
    def report(self) -> Report:
        """What the call did. A query's report is complete once its rows have been read."""
        return self._report if self._result is None else report_of(self._result)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new stream from the first row on. The reader casts it if it wants another schema."""
        if self._table is not None or self._result is None:
            return self._table.__arrow_c_stream__()
        return _native.result_stream(self._result)

    def _open(self) -> tuple[list[Any], Any]:
        """The first batches, if they have been read, and a reader of the others."""
        begun = self.__dict__.pop("_begun", None)  # One step, so two threads never share it.
        return begun or ([], _library("pyarrow").RecordBatchReader.from_stream(self))

    def to_batches(self) -> Iterator[Any]:
        """The rows as pyarrow record batches, of which one at a time is in memory."""
        return chain(*self._open())

    def to_arrow(self) -> Any:
        """All the rows as a `pyarrow.Table`."""
        head, reader = self._open()
        return _library("pyarrow").Table.from_batches([*head, *reader], reader.schema)

    def to_pandas(self, **keywords: Any) -> Any:
        """All the rows as a pandas data frame. Takes the keywords of pyarrow's `to_pandas`."""
        _library("pandas")
        return self.to_arrow().to_pandas(**keywords)

    def to_polars(self) -> Any:
        """All the rows as a Polars data frame."""
        return _library("polars").DataFrame(self)

    def to_list(self) -> list[dict[str, Any]]:
        """All the rows, each a dict."""
        return list(iter(self))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for batch in self.to_batches():
            yield from batch.to_pylist()

    def __len__(self) -> int:
        """Reads through the rows, and keeps them if they are few, since `list` asks for both."""
        if self._length is None:
            head, reader = self._open()
            kept, size, length = [], 0, 0
            for batch in chain(head, reader):
                size += batch.nbytes
                length += batch.num_rows
                kept.append(batch)
                if size > _MOST_KEPT_BYTES:
                    kept.clear()
            if size <= _MOST_KEPT_BYTES:
                self._table = _library("pyarrow").Table.from_batches(kept, reader.schema)
            self._length = length
        return self._length

    def __bool__(self) -> bool:
        return bool(self._head(1).num_rows if self._length is None else self._length)

    def _head(self, count: int) -> Any:
        """The first rows. What was read for them serves the next read."""
        head, reader = self._open()
        while (length := sum(batch.num_rows for batch in head)) <= count:
            if (batch := next(reader, None)) is None:
                self._length = length
                break
            head.append(batch)
        self._begun = head, reader
        return _library("pyarrow").Table.from_batches(head, reader.schema).slice(0, count)

    def __getstate__(self) -> dict[str, Any]:
        return {"_table": self.to_arrow(), "_report": self.report}

    def _title(self) -> str:
        length = self._length
        rows = (
            f"more than {_preview.ROWS} rows" if length is None else _preview.amount(length, "row")
        )
        return f"lakedex.Rows: {rows}"

    def _shown(self) -> Any:
        """None without pyarrow."""
        try:
            return self._head(_preview.ROWS)
        except ModuleNotFoundError:
            return None

    def __repr__(self) -> str:
        if (head := self._shown()) is None:
            return "<lakedex.Rows: read them with pyarrow, Polars or DuckDB>"
        return _preview.as_text(self._title(), head, self._length)

    def _repr_html_(self) -> str | None:
        if (head := self._shown()) is None:
            return None
        return _preview.as_html(self._title(), head, self._length)


class Hits(Rows):
    """A search's answer: k places for each query, best first, valid up to its count."""

    _copied: HitBuffers | None = None

    @property
    def _buffers(self) -> HitBuffers:
        if self._copied is None:
            assert self._result is not None
            self._copied = _native.result_hits(self._result)
        return self._copied

    @property
    def _has_places(self) -> bool:
        return self._buffers[0][1] > 0

    @property
    def _places(self) -> HitBuffers:
        if not self._has_places:
            raise InvalidArgumentError(
                "a search with `within` and without `k` has any number of hits for a query, so it "
                "has no matrices; read its rows, as with to_arrow(), or give `k`"
            )
        return self._buffers

    @property
    def row_ids(self) -> memoryview:
        """A (queries, k) buffer of uint64."""
        if self._result is not None and (ids := _native.result_row_ids(self._result)) is not None:
            return ids  # The quick way, for the usual case.
        shape, row_ids, _, _, _ = self._places
        return _matrix(row_ids, "Q", shape)

    @property
    def distances(self) -> "memoryview[float]":
        """A (queries, k) buffer of float32: squared L2, 1 - cosine, 1 - dot or differing bits."""
        shape, _, distances, scores, _ = self._places
        if scores is not None:
            raise InvalidArgumentError("a search with `text` has `scores`, not `distances`")
        return _matrix(distances, "f", shape)

    @property
    def scores(self) -> "memoryview[float]":
        """For a search with `text`, a (queries, k) buffer of float32, highest first."""
        shape, _, _, scores, _ = self._places
        if scores is None:
            raise InvalidArgumentError("a search without `text` has `distances`, not `scores`")
        return _matrix(scores, "f", shape)

    @property
    def counts(self) -> memoryview:
        """A (queries,) buffer of uint32: how many of each query's places are filled."""
        *_, counts = self._places
        return memoryview(counts or b"").cast("I")

    def __len__(self) -> int:
        """The number of hits, of all queries together."""
        if self._length is None and self._has_places:
            self._length = sum(self.counts)
        return super().__len__()

    def __bool__(self) -> bool:
        return len(self) > 0 if self._has_places else super().__bool__()

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_copied": self._buffers}

    def _title(self) -> str:
        if self._has_places:
            len(self)
        queries = _preview.amount(self._buffers[0][0], "query", "queries")
        return f"{super()._title().replace('Rows', 'Hits')} for {queries}"

    def __repr__(self) -> str:
        if self._has_places and self._shown() is None:
            return f"<{self._title()}>"
        return super().__repr__()

    @classmethod
    def _of_rows(cls, result: "_native.Result", table: Any) -> Self:
        """Hits that the library has merged, with the rows that it chose."""
        hits = cls(result)
        hits._table = table
        return hits


def _matrix(data: bytes | None, code: Any, shape: tuple[int, int]) -> "memoryview[Any]":
    if data:
        return memoryview(data).cast(code, shape)
    # cast() refuses a shape with a zero in it, but a slice may be empty.
    _, k = shape
    return memoryview(array(code, [0] * k)).cast("B").cast(code, (1, k))[:0]
