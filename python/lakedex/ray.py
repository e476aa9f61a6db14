"""Builds, upkeep, searches and joins on a Ray cluster. Needs the extra `ray`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import ray

from . import _cluster
from ._errors import Error
from ._keywords import BuildKeywords, CatalogOptions, Path, Paths, StorageOptions
from ._plans import Progress
from ._ray_search import release, search, worker_nodes
from ._remote import Grant, Join
from ._results import Report

__all__ = ["build_index", "join", "optimize", "release", "search"]

_BATCHES_AHEAD = 8


def _join_part(join: Join, part: int) -> Iterator[Any]:
    for batch in join.batches(part):  # noqa: UP028 - Ray sends values into a generator.
        yield batch


def _call(function: Callable[[Any], Any], item: Any) -> Any:
    return function(item)


def _memory_share(cpus: int) -> int:
    """What a task's CPUs stand for on the node that has the least memory for each."""
    shares = [node["memory"] * cpus / node["CPU"] for node in worker_nodes(cpus)]
    return int(min(shares, default=1 << 30))  # An autoscaling cluster may have no worker yet.


def _grant(
    cpus: int,
    memory: int | None,
    temp_dir: Path | None,
    plugins: Paths | None,
    storage_options: StorageOptions | None,
    catalog: str | None,
    catalog_options: CatalogOptions | None,
) -> Grant:
    if not ray.is_initialized():
        ray.init()
    return Grant.of(
        cpus,
        memory or _memory_share(cpus),
        temp_dir,
        plugins,
        storage_options,
        catalog,
        catalog_options,
    )


def _slots(cpus: int) -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)) // cpus, 1)


def _task_options(
    num_cpus: int, memory: int | None, max_retries: int, remote_options: dict[str, Any] | None
) -> dict[str, Any]:
    own = {"num_cpus": num_cpus, "memory": memory, "max_retries": max_retries}
    return {**own, **(remote_options or {})}


def _mapper(
    num_cpus: int, memory: int | None, max_retries: int, remote_options: dict[str, Any] | None
) -> _cluster.MapTasks:
    remote: Any = ray.remote(_call)
    options = _task_options(num_cpus, memory, max_retries, remote_options)
    remote = remote.options(**{"retry_exceptions": [Error], **options})

    def map_tasks(
        function: Callable[[Any], Any], items: Sequence[Any], report: Callable[[int], object]
    ) -> Iterator[Any]:
        pending = [remote.remote(function, item) for item in items]
        try:
            while pending:
                finished, pending = ray.wait(pending, timeout=0.5)
                yield from ray.get(finished)
                report(len(items) - len(pending))
        finally:
            for reference in pending:
                ray.cancel(reference)

    return map_tasks


def build_index(
    uri: Path,
    column: str,
    *,
    num_cpus: int = 1,
    memory: int | None = None,
    max_retries: int = 3,
    remote_options: dict[str, Any] | None = None,
    target_bytes: int | str | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    progress: Progress | None = None,
    **keywords: Unpack[BuildKeywords],
) -> Report:
    """`Table.build_index` with one Ray task for each segment; by default, as many as fit at once.

    Each task is granted `num_cpus` threads and `memory` bytes, by default its CPUs' share of a
    node. `remote_options` go to Ray's `options`. With `target_bytes`, the workers also merge.
    """
    grant = _grant(num_cpus, memory, temp_dir, plugins, storage_options, catalog, catalog_options)
    return _cluster.build_index(
        uri,
        column,
        _mapper(num_cpus, memory, max_retries, remote_options),
        grant,
        slots=_slots(num_cpus),
        target_bytes=target_bytes,
        index_location=index_location,
        progress=progress,
        keywords=keywords,
    )


def optimize(
    uri: Path,
    *,
    target_bytes: int | str | None = None,
    purge: bool = False,
    explain: bool = False,
    tasks: int | None = None,
    num_cpus: int = 1,
    memory: int | None = None,
    max_retries: int = 3,
    remote_options: dict[str, Any] | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    progress: Progress | None = None,
) -> Report:
    """`Table.optimize`, with its builds and merges as Ray tasks. See `build_index`."""
    grant = _grant(num_cpus, memory, temp_dir, plugins, storage_options, catalog, catalog_options)
    keywords = {"target_bytes": target_bytes, "purge": purge, "explain": explain}
    return _cluster.optimize(
        uri,
        _mapper(num_cpus, memory, max_retries, remote_options),
        grant,
        index_location=index_location,
        progress=progress,
        keywords={**keywords, "tasks": tasks or _slots(num_cpus)},
    )


def join(
    uri: Path,
    column: str,
    other: Path | None = None,
    other_column: str | None = None,
    *,
    tasks: int | None = None,
    num_cpus: int = 1,
    memory: int | None = None,
    max_retries: int = 3,
    remote_options: dict[str, Any] | None = None,
    at: int | str | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    **keywords: Any,
) -> Any:
    """`Table.join`, whose other keywords it takes, as a `pyarrow.RecordBatchReader`.

    Each of `tasks` tasks has a part of the left rows; by default, as many as fit at once. They
    start when the reader is read, and wait while it is not. Their batches come in no order.
    """
    import pyarrow

    grant = _grant(num_cpus, memory, temp_dir, plugins, storage_options, catalog, catalog_options)
    tables = (uri, column, other, other_column)
    plan, schema = Join.plan(grant, tables, at, index_location, tasks or _slots(num_cpus), keywords)
    options = _task_options(num_cpus, memory, max_retries, remote_options)
    remote: Any = ray.remote(_join_part)
    remote = remote.options(_generator_backpressure_num_objects=_BATCHES_AHEAD, **options)

    def batches() -> Iterator[Any]:
        ready: Any
        running = [remote.remote(plan, part) for part in range(plan.parts)]
        try:
            while running:
                (ready,), others = ray.wait(running)
                running = list(others)
                if (reference := next(ready, None)) is not None:
                    running.append(ready)
                    yield ray.get(reference)
        finally:
            for task in running:
                ray.cancel(task)

    return pyarrow.RecordBatchReader.from_batches(schema, batches())
