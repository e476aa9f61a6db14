"""Carries workers' hits to the library, which merges them, and picks their rows as it says."""

import json
from collections.abc import Sequence
from typing import TypeAlias

import pyarrow as pa

from . import _native
from ._results import Hits, Report

Share: TypeAlias = tuple[pa.Table, int, int, Report]
"""A worker's rows, the number of queries, the places for each, and its report."""


def share_of(hits: Hits) -> Share:
    return pa.table(hits), *hits._buffers[0], hits.report


def _values(column: pa.ChunkedArray) -> bytes:
    values = column.combine_chunks()
    width = values.type.byte_width
    return bytes(values.buffers()[1].slice(values.offset * width, len(values) * width))


class MergedHits(Hits):
    """The k nearest of every share's rows."""

    def __init__(self, shares: Sequence[Share], k: int) -> None:
        tables, query_counts, places, reports = zip(*shares, strict=True)
        rows = pa.concat_tables(tables)
        result, sources = _native.merge_hits(
            _values(rows["_query"]),
            _values(rows["_row_id"]),
            _values(rows["_distance"]),
            _values(rows["_rank"]),
            {
                "queries": query_counts[0],
                "k": k,
                "places": max(*places, 1),
                "report": tuple(map(json.dumps, reports)),
            },
        )
        super().__init__(result)
        chosen = pa.Array.from_buffers(pa.uint64(), sum(self.counts), [None, pa.py_buffer(sources)])
        self._rows = rows.take(chosen).drop_columns("_rank")

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.__arrow_c_stream__()
