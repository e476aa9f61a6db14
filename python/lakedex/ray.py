"""Builds and searches on a Ray cluster. Needs the extra `ray`."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Unpack

import ray

from . import _cluster
from ._errors import Error
from ._keywords import BuildKeywords, Path, Paths, StorageOptions, each_path
from ._plans import Progress, Segment, Task
from ._ray_search import release, search, worker_nodes
from ._results import Report

__all__ = ["build_index", "release", "search"]


def _run_task(grant: _cluster.Grant, task: Task) -> Segment | Error:
    return grant.run(task)


def _memory_share(cpus: int) -> int:
    """What a task's CPUs stand for on the node that has the least memory for each."""
    shares = [node["memory"] * cpus / node["CPU"] for node in worker_nodes(cpus)]
    return int(min(shares, default=1 << 30))  # An autoscaling cluster may have no worker yet.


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
    progress: Progress | None = None,
    **keywords: Unpack[BuildKeywords],
) -> Report:
    """`Table.build_index` with one Ray task for each segment; by default, as many as fit at once.

    Each task is granted `num_cpus` threads and `memory` bytes, by default its CPUs' share of a
    node. `remote_options` go to Ray's `options`. With `target_bytes`, the workers also merge.
    """
    if not ray.is_initialized():
        ray.init()
    grant = _cluster.Grant(
        num_cpus, memory or _memory_share(num_cpus), temp_dir, each_path(plugins), storage_options
    )
    options = {"num_cpus": num_cpus, "memory": memory, "max_retries": max_retries}
    remote: Any = ray.remote(_run_task)
    remote = remote.options(**{**options, "retry_exceptions": [Error], **(remote_options or {})})

    def map_tasks(
        tasks: Sequence[Task], report: Callable[[int], object]
    ) -> Iterator[Segment | Error]:
        pending = [remote.remote(grant, task) for task in tasks]
        try:
            while pending:
                finished, pending = ray.wait(pending, timeout=0.5)
                yield from ray.get(finished)
                report(len(tasks) - len(pending))
        finally:
            for reference in pending:
                ray.cancel(reference)

    return _cluster.build_index(
        uri,
        column,
        map_tasks,
        grant,
        slots=int(ray.cluster_resources().get("CPU", 0)) // num_cpus,
        target_bytes=target_bytes,
        index_location=index_location,
        progress=progress,
        keywords=keywords,
    )
