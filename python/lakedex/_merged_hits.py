"""Carries workers' hits to the library, which merges them, and picks their rows as it says."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from . import _native
from ._results import Hits, Report

_MOST_K = (1 << 63) - 1


class Share(NamedTuple):
    """A worker's hits, for some of the rows and perhaps only some of the queries."""

    rows: pa.Table
    end: int  # The number after its last query's.
    places: int
    report: Report | None  # None unless it has the first query.


def share_of(hits: Hits, first_query: int = 0) -> Share:
    rows = hits.to_arrow()
    numbers = pc.add(rows["_query"], pa.scalar(first_query, pa.int32()))
    count, places = hits._buffers[0]
    rows = rows.set_column(0, rows.field(0), numbers)
    return Share(rows, first_query + count, places, None if first_query else hits.report)


def _values(column: pa.ChunkedArray) -> bytes:
    values = column.combine_chunks()
    width = values.type.byte_width
    return bytes(values.buffers()[1].slice(values.offset * width, len(values) * width))


def merge_shares(shares: Sequence[Share], keywords: Mapping[str, Any]) -> Hits:
    """The answer of one search with these keywords."""
    rows = pa.concat_tables(share.rows for share in shares)
    own = ["_rank", "_group"] if keywords.get("group_by") else ["_rank"]
    places = max(share.places for share in shares)
    result, sources = _native.merge_hits(
        _values(rows["_query"]),
        _values(rows["_row_id"]),
        _values(rows["_distance"]),
        _values(rows["_rank"]),
        _values(rows["_group"]) if "_group" in own else b"",
        {
            "queries": max(share.end for share in shares),
            "k": keywords.get("k") if places else _MOST_K,
            "offset": keywords.get("offset"),
            "places": places,
            "report": tuple(json.dumps(share.report) for share in shares if share.report),
        },
    )
    chosen = pa.Array.from_buffers(pa.uint64(), len(sources) // 8, [None, pa.py_buffer(sources)])
    return Hits._of_rows(result, rows.take(chosen).drop_columns(own))
