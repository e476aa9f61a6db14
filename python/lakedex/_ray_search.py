"""A search spread over Ray actors, each of which keeps its share of the segments warm."""

import threading
import warnings
from typing import Any

import ray

from ._errors import ConflictError, Error, LakedexWarning
from ._keywords import CatalogOptions, Path, Paths, StorageOptions
from ._merged_hits import Share, merge_shares, share_of
from ._remote import Grant, Source, describe
from ._results import Hits
from ._table import Table
from ._vectors import Vectors

_ATTEMPTS = 5


def _open(source: Source, grant: Grant) -> tuple[Table, str]:
    table = source.open(grant.session())
    return table, describe(table)[1]


class _Actor:
    """The actor. Shares add up only if all see one state, so each call names the state it wants."""

    def __init__(self, source: Source, grant: Grant, share: str) -> None:
        self._source, self._grant, self._share = source, grant, share
        self._state: str | None = None  # Opened in `search`, where a failure spares the actor.

    def search(self, state: str, keywords: dict[str, Any]) -> Share | Error | None:
        try:
            if state != self._state:
                self._table, self._state = _open(self._source, self._grant)
            if state != self._state:
                return None
            self._table._share = self._share
            with warnings.catch_warnings(action="ignore", category=LakedexWarning):
                hits = self._table.search(**keywords)
            return share_of(hits)
        except Error as error:
            return error


class _Pool:
    """The actors of one table."""

    def __init__(self, source: Source, grant: Grant, count: int) -> None:
        self._source, self._grant = source, grant
        self._state = _open(source, grant)[1]
        share: Any = ray.remote(_Actor)
        share = share.options(max_restarts=-1, max_task_retries=3, scheduling_strategy="SPREAD")
        self._actors = [share.remote(source, grant, f"{at}/{count}") for at in range(count)]

    def search(self, keywords: dict[str, Any], refresh: bool) -> list[Share]:
        shared = ray.put(keywords)
        for attempt in range(_ATTEMPTS):
            if refresh or attempt > 0:
                self._state = _open(self._source, self._grant)[1]
            state = self._state
            answers = ray.get([actor.search.remote(state, shared) for actor in self._actors])
            for answer in answers:
                if isinstance(answer, Error):
                    raise answer
            if None not in answers:
                return answers
        raise ConflictError("the table keeps changing while the actors open it; pass at=VERSION")


_pools: dict[tuple[str, Source, Grant, int], _Pool] = {}
_pools_lock = threading.Lock()


def worker_nodes(cpus: int) -> list[dict[str, float]]:
    """The resources of each live node that has at least so many CPUs."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    return [node for node in resources if node.get("CPU", 0) >= cpus]


def search(
    uri: Path,
    column: str,
    queries: Vectors | None = None,
    k: int | None = None,
    *,
    actors: int | None = None,
    refresh: bool = True,
    at: int | str | None = None,
    index_location: Path | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    **keywords: Any,
) -> Hits:
    """`Table.search`, whose other keywords it takes, on `actors` actors: by default one a node.

    The actors stay for the next call on the same table, until `release`. Each call looks for a
    newer version first, unless `refresh` is false. `threads` and `memory` are each actor's.
    """
    if not ray.is_initialized():
        ray.init()
    grant = Grant.of(threads, memory, None, plugins, storage_options, catalog, catalog_options)
    source = Source.of(grant, uri, at, index_location)
    count = max(actors or len(worker_nodes(1)), 1)
    driver = ray.get_runtime_context().get_worker_id()  # New after each ray.init.
    key = (driver, source, grant, count)
    with _pools_lock:
        is_new = key not in _pools
        if is_new:
            _pools[key] = _Pool(source, grant, count)
        pool = _pools[key]
    request = {"column": column, "queries": queries, "k": k, **keywords}
    hits = merge_shares(pool.search(request, refresh and not is_new), request)
    for text in hits.report["warnings"]:
        warnings.warn(text, LakedexWarning, stacklevel=2)
    return hits


def release() -> None:
    """Lets the actors of all earlier searches end."""
    with _pools_lock:
        _pools.clear()
