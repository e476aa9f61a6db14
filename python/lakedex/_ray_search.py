"""A search spread over Ray actors, each of which keeps its share of the segments warm."""

import hashlib
import json
import os
import threading
import warnings
from dataclasses import dataclass, field
from typing import Any

import ray

from ._errors import ConflictError, Error, LakedexWarning
from ._keywords import Path, Paths, StorageOptions, each_path
from ._merged_hits import MergedHits, Share, share_of
from ._results import Hits
from ._session import Session
from ._table import Table
from ._vectors import Vectors

_ATTEMPTS = 5
_filters_lock = threading.Lock()  # The warning filters are the process's.


@dataclass(frozen=True)
class _Source:
    """A table, and the session to open it in."""

    uri: str
    at: int | str | None
    index_location: str | None
    threads: int | None
    memory: int | str | None
    plugins: tuple[Path, ...]
    storage_options: tuple[tuple[str, Any], ...] = field(repr=False)

    def open(self) -> tuple[Table, str]:
        """The table, and a text that is equal only where its rows and segments are."""
        session = Session(
            threads=self.threads,
            memory=self.memory,
            plugins=self.plugins,
            storage_options=dict(self.storage_options),
        )
        table = session.open(self.uri, at=self.at, index_location=self.index_location)
        with _filters_lock, warnings.catch_warnings(action="ignore", category=LakedexWarning):
            info = {**table.info(), "seconds": None, "warnings": None}
        return table, hashlib.sha256(json.dumps(info).encode()).hexdigest()


class _Actor:
    """The actor. Shares add up only if all see one state, so each call names the state it wants."""

    def __init__(self, source: _Source, share: str) -> None:
        self._source, self._share = source, share
        self._state: str | None = None  # Opened in `search`, where a failure spares the actor.

    def search(self, state: str, keywords: dict[str, Any]) -> Share | Error | None:
        try:
            if state != self._state:
                self._table, self._state = self._source.open()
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

    def __init__(self, source: _Source, count: int) -> None:
        self._source = source
        self._state = source.open()[1]
        share: Any = ray.remote(_Actor)
        share = share.options(max_restarts=-1, max_task_retries=3, scheduling_strategy="SPREAD")
        self._actors = [share.remote(source, f"{at}/{count}") for at in range(count)]

    def search(self, keywords: dict[str, Any], refresh: bool) -> list[Share]:
        shared = ray.put(keywords)
        for attempt in range(_ATTEMPTS):
            if refresh or attempt > 0:
                self._state = self._source.open()[1]
            state = self._state
            answers = ray.get([actor.search.remote(state, shared) for actor in self._actors])
            for answer in answers:
                if isinstance(answer, Error):
                    raise answer
            if None not in answers:
                return answers
        raise ConflictError("the table keeps changing while the actors open it; pass at=VERSION")


_pools: dict[tuple[str, _Source, int], _Pool] = {}
_pools_lock = threading.Lock()


def worker_nodes(cpus: int) -> list[dict[str, float]]:
    """The resources of each live node that has at least so many CPUs."""
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    resources = [node["Resources"] for node in nodes if node["Alive"]]
    return [node for node in resources if node.get("CPU", 0) >= cpus]


def _absolute(path: Path) -> str:
    text = os.path.expanduser(path)
    return text if "://" in text else os.path.abspath(text)


def search(
    uri: Path,
    column: str,
    queries: Vectors | None = None,
    k: int = 10,
    *,
    actors: int | None = None,
    refresh: bool = True,
    at: int | str | None = None,
    index_location: Path | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    **keywords: Any,
) -> Hits:
    """`Table.search`, whose other keywords it takes, on `actors` actors: by default one a node.

    The actors stay for the next call on the same table, until `release`. Each call looks for a
    newer version first, unless `refresh` is false. `threads` and `memory` are each actor's.
    """
    if not ray.is_initialized():
        ray.init()
    location = None if index_location is None else _absolute(index_location)
    storage = tuple(sorted((storage_options or {}).items()))
    source = _Source(_absolute(uri), at, location, threads, memory, each_path(plugins), storage)
    count = max(actors or len(worker_nodes(1)), 1)
    key = (ray.get_runtime_context().get_worker_id(), source, count)  # New after each ray.init.
    with _pools_lock:
        is_new = key not in _pools
        if is_new:
            _pools[key] = _Pool(source, count)
        pool = _pools[key]
    request = {"column": column, "queries": queries, "k": k, **keywords}
    hits = MergedHits(pool.search(request, refresh and not is_new), k)
    for text in hits.report["warnings"]:
        warnings.warn(text, LakedexWarning, stacklevel=2)
    return hits


def release() -> None:
    """Lets the actors of all earlier searches end."""
    with _pools_lock:
        _pools.clear()
