"""A batch search as tasks that keep nothing. Each has some of the segments and of the queries."""

import warnings
from array import array
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ._cluster import MapTasks, run_all
from ._errors import LakedexWarning
from ._merged_hits import Share, merge_shares, share_of
from ._plans import Progress
from ._remote import Grant, Source, describe
from ._results import Hits
from ._vectors import Vectors, as_matrix


class _Piece(NamedTuple):
    share: str
    first_query: int
    queries: "tuple[array[float], int, int] | None"  # The values, and their shape.


def _search(grant: Grant, source: Source, keywords: dict[str, Any], piece: _Piece) -> Share:
    table = source.open(grant.session())
    table._share = piece.share
    queries: Any = None
    if piece.queries is not None:
        values, count, dimension = piece.queries
        flat = memoryview(values).cast("B")
        queries = flat.cast(values.typecode, (count, dimension)) if values else [[]] * count  # type: ignore[call-overload]
    with warnings.catch_warnings(action="ignore", category=LakedexWarning):
        return share_of(table.search(queries=queries, **keywords), piece.first_query)


def _cut(queries: Vectors | None, column: str, parts: int) -> list[tuple[int, Any]]:
    view, count, dimension = as_matrix(queries, column)
    if view is None:
        return [(0, None)]
    data = view.tobytes()
    values = array("d" if len(data) == 8 * count * dimension else "f", data)
    step = max(-(-count // parts), 1)
    return [
        (
            first,
            (values[first * dimension :][: step * dimension], min(step, count - first), dimension),
        )
        for first in range(0, max(count, 1), step)
    ]


def search(
    source: Source,
    queries: Vectors | None,
    map_tasks: MapTasks,
    grant: Grant,
    *,
    tasks: int,
    progress: Progress | None,
    keywords: dict[str, Any],
) -> Hits:
    column = keywords["column"]
    table = source.open(grant.for_driver())
    if table.version > 0:
        source = source.pinned(table)
        table = source.open(table.session)
    info, state = describe(table)
    indexes = [index for index in info["indexes"] if index["column"] == column]
    segments = 0 if keywords.get("exact") else sum(len(index["segments"]) for index in indexes)
    # Dividing the segments comes first, since a task then reads only its own.
    shares = max(min(tasks, segments), 1)
    pieces = [
        _Piece(f"{share}/{shares}", first, part)
        for first, part in _cut(queries, column, max(tasks // shares, 1))
        for share in range(shares)
    ]
    function = partial(_search, grant, replace(source, state=state), keywords)
    hits = merge_shares(list(run_all(map_tasks, function, pieces, "search", progress)), keywords)
    for text in hits.report["warnings"]:
        warnings.warn(text, LakedexWarning, stacklevel=3)
    return hits
