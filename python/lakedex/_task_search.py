"""A batch search as tasks that keep nothing. Each has some of the segments and of the queries."""

import warnings
from collections.abc import Iterator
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


class _Queries(NamedTuple):
    first: int
    rows: int
    dimension: int
    values: bytes  # Floats or doubles.

    def vectors(self) -> Any:
        if not self.values:
            return [[]] * self.rows
        code: Any = "f" if len(self.values) == 4 * self.rows * self.dimension else "d"
        return memoryview(self.values).cast(code, (self.rows, self.dimension))


def _search(
    grant: Grant, source: Source, keywords: dict[str, Any], piece: tuple[str, _Queries | None]
) -> Share:
    table = source.open(grant.session())
    table._share, queries = piece
    with warnings.catch_warnings(action="ignore", category=LakedexWarning):
        hits = table.search(queries=queries and queries.vectors(), **keywords)
    return share_of(hits, queries.first if queries else 0)


def _cut(queries: Vectors | None, column: str, parts: int) -> Iterator[_Queries | None]:
    view, count, dimension = as_matrix(queries, column)
    if view is None:
        yield None
        return
    data = view.tobytes()
    step, width = max(-(-count // parts), 1), len(data) // max(count, 1)
    for first in range(0, max(count, 1), step):
        end = min(first + step, count)
        yield _Queries(first, end - first, dimension, data[first * width : end * width])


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
        (f"{share}/{shares}", part)
        for part in _cut(queries, column, max(tasks // shares, 1))
        for share in range(shares)
    ]
    function = partial(_search, grant, replace(source, state=state), keywords)
    hits = merge_shares(list(run_all(map_tasks, function, pieces, "search", progress)), keywords)
    for text in hits.report["warnings"]:
        warnings.warn(text, LakedexWarning, stacklevel=3)
    return hits
