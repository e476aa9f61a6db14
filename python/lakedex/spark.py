"""Builds on a Spark cluster. Needs the extra `spark`, and a classic session (not Connect)."""

import re
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Unpack

from pyspark import SparkContext, inheritable_thread_target
from pyspark.sql import SparkSession

from . import _cluster
from ._errors import Error
from ._keywords import BuildKeywords, Path, Paths, StorageOptions, each_path
from ._plans import Progress, Segment, Task
from ._results import Report

__all__ = ["build_index"]

_LEAST_MEMORY = 256 << 20
_SHIFTS = {"b": 0, "k": 10, "": 20, "m": 20, "g": 30, "t": 40}


def _size(context: SparkContext, key: str) -> int:
    """A memory setting in bytes, or 0. Spark reads a bare number as mebibytes."""
    match = re.match(r"\s*(\d+)\s*([bkmgt]?)", (context.getConf().get(key) or "").lower())
    return int(match[1]) << _SHIFTS[match[2]] if match else 0


def _memory_share(context: SparkContext, cpus: int) -> int:
    """A task's share of what its executor has outside the JVM's heap."""
    outside = (
        _size(context, "spark.executor.pyspark.memory") // 2  # It limits address space.
        or _size(context, "spark.executor.memoryOverhead")
        or _size(context, "spark.executor.memory") // 10
    )
    cores = int(context.getConf().get("spark.executor.cores") or cpus)
    return max(outside * cpus // cores, _LEAST_MEMORY)


def _count_finished(context: SparkContext, group: str) -> int:
    tracker = context.statusTracker()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(group))
    stages = (tracker.getStageInfo(stage) for job in jobs if job for stage in job.stageIds)
    return sum(stage.numCompletedTasks for stage in stages if stage)


def build_index(
    spark: SparkSession,
    uri: Path,
    column: str,
    *,
    memory: int | str | None = None,
    target_bytes: int | str | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    progress: Progress | None = None,
    **keywords: Unpack[BuildKeywords],
) -> Report:
    """`Table.build_index` with one Spark task for each segment; by default, as many as fit at once.

    Each task uses `spark.task.cpus` threads and `memory`, by default its share of the
    executor's memory outside the heap. With `target_bytes`, the executors also merge.
    """
    context = spark.sparkContext
    cpus = int(context.getConf().get("spark.task.cpus") or 1)
    grant = _cluster.Grant(
        cpus, memory or _memory_share(context, cpus), temp_dir, each_path(plugins), storage_options
    )

    def map_tasks(tasks: Sequence[Task], report: Callable[[int], object]) -> list[Segment | Error]:
        group = f"lakedex-{uuid.uuid4()}"

        def collect() -> list[Segment | Error]:
            context.setJobGroup(group, f"lakedex: index {column}", interruptOnCancel=True)
            return context.parallelize(tasks, len(tasks)).map(grant.run).collect()

        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(inheritable_thread_target(spark)(collect))
            try:
                while wait([job], timeout=0.25).not_done:
                    report(min(_count_finished(context, group), len(tasks)))
            except BaseException:
                context.cancelJobGroup(group)
                raise
        results: list[Segment | Error] = job.result()
        return results

    return _cluster.build_index(
        uri,
        column,
        map_tasks,
        grant,
        slots=context.defaultParallelism // cpus,
        target_bytes=target_bytes,
        index_location=index_location,
        progress=progress,
        keywords=keywords,
    )
