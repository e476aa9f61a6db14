"""Builds, upkeep, searches and joins on a Spark cluster.

Needs the extra `spark`, and a classic session (not Connect).
"""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Unpack

from pyspark import SparkContext, inheritable_thread_target
from pyspark.sql import DataFrame, SparkSession

from . import _cluster
from ._keywords import BuildKeywords, CatalogOptions, Path, Paths, StorageOptions
from ._plans import Progress
from ._remote import Grant, Join, Source
from ._results import Hits, Report
from ._vectors import Vectors

__all__ = ["build_index", "join", "optimize", "search"]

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


def _task_cpus(spark: SparkSession) -> int:
    return int(spark.sparkContext.getConf().get("spark.task.cpus") or 1)


def _slots(spark: SparkSession) -> int:
    return max(spark.sparkContext.defaultParallelism // _task_cpus(spark), 1)


def _grant(
    spark: SparkSession,
    memory: int | str | None,
    temp_dir: Path | None,
    plugins: Paths | None,
    storage_options: StorageOptions | None,
    catalog: str | None,
    catalog_options: CatalogOptions | None,
) -> Grant:
    cpus = _task_cpus(spark)
    memory = memory or _memory_share(spark.sparkContext, cpus)
    return Grant.of(cpus, memory, temp_dir, plugins, storage_options, catalog, catalog_options)


def _mapper(spark: SparkSession, description: str) -> _cluster.MapTasks:
    context = spark.sparkContext

    def map_tasks(
        function: Callable[[Any], Any], items: Sequence[Any], report: Callable[[int], object]
    ) -> list[Any]:
        group = f"lakedex-{uuid.uuid4()}"

        def collect() -> list[Any]:
            context.setJobGroup(group, f"lakedex: {description}", interruptOnCancel=True)
            return context.parallelize(items, len(items)).map(function).collect()

        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(inheritable_thread_target(spark)(collect))
            try:
                while wait([job], timeout=0.25).not_done:
                    report(min(_count_finished(context, group), len(items)))
            except BaseException:
                context.cancelJobGroup(group)
                raise
        results: list[Any] = job.result()
        return results

    return map_tasks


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
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    progress: Progress | None = None,
    **keywords: Unpack[BuildKeywords],
) -> Report:
    """`Table.build_index` with one Spark task for each segment; by default, as many as fit at once.

    Each task uses `spark.task.cpus` threads and `memory`, by default its share of the
    executor's memory outside the heap. With `target_bytes`, the executors also merge.
    """
    return _cluster.build_index(
        uri,
        column,
        _mapper(spark, f"index {column}"),
        _grant(spark, memory, temp_dir, plugins, storage_options, catalog, catalog_options),
        slots=_slots(spark),
        target_bytes=target_bytes,
        index_location=index_location,
        progress=progress,
        keywords=keywords,
    )


def optimize(
    spark: SparkSession,
    uri: Path,
    *,
    target_bytes: int | str | None = None,
    purge: bool = False,
    explain: bool = False,
    tasks: int | None = None,
    memory: int | str | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    progress: Progress | None = None,
) -> Report:
    """`Table.optimize`, with its builds and merges as Spark tasks. See `build_index`."""
    keywords = {"target_bytes": target_bytes, "purge": purge, "explain": explain}
    return _cluster.optimize(
        uri,
        _mapper(spark, "optimize"),
        _grant(spark, memory, temp_dir, plugins, storage_options, catalog, catalog_options),
        index_location=index_location,
        progress=progress,
        keywords={**keywords, "tasks": tasks or _slots(spark)},
    )


def search(
    spark: SparkSession,
    uri: Path,
    column: str,
    queries: Vectors | None = None,
    k: int | None = None,
    *,
    tasks: int | None = None,
    memory: int | str | None = None,
    at: int | str | None = None,
    index_location: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Hits:
    """`Table.search`, whose other keywords it takes, as at most `tasks` Spark tasks.

    They divide the segments, and the queries too where there are more tasks than segments.
    """
    from . import _task_search  # Builds need no pyarrow.

    grant = _grant(spark, memory, None, plugins, storage_options, catalog, catalog_options)
    return _task_search.search(
        Source.of(grant, uri, at, index_location),
        queries,
        _mapper(spark, f"search {column}"),
        grant,
        tasks=tasks or _slots(spark),
        progress=progress,
        keywords={"column": column, "k": k, **keywords},
    )


def _for_spark(type: Any) -> Any:
    """The nearest Arrow type that Spark has. It has no unsigned integers, nor halves."""
    import pyarrow as pa

    if pa.types.is_unsigned_integer(type):
        return pa.int64()
    if pa.types.is_float16(type):
        return pa.float32()
    if pa.types.is_struct(type):
        return pa.struct([field.with_type(_for_spark(field.type)) for field in type])
    if pa.types.is_map(type):
        return pa.map_(_for_spark(type.key_type), _for_spark(type.item_type))
    return pa.list_(_for_spark(type.value_type)) if pa.types.is_nested(type) else type


def join(
    spark: SparkSession,
    uri: Path,
    column: str,
    other: Path | None = None,
    other_column: str | None = None,
    *,
    tasks: int | None = None,
    memory: int | str | None = None,
    at: int | str | None = None,
    index_location: Path | None = None,
    temp_dir: Path | None = None,
    plugins: Paths | None = None,
    storage_options: StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: CatalogOptions | None = None,
    **keywords: Any,
) -> DataFrame:
    """`Table.join`, whose other keywords it takes, as a data frame that runs when it is read.

    Each of `tasks` tasks has a part of the left rows; by default, as many as fit at once.
    """
    import pyarrow as pa
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

    grant = _grant(spark, memory, temp_dir, plugins, storage_options, catalog, catalog_options)
    tables = (uri, column, other, other_column)
    plan, schema = Join.plan(grant, tables, at, index_location, tasks or _slots(spark), keywords)
    nearest = pa.schema(_for_spark(pa.struct(schema)))
    spark_schema = from_arrow_schema(nearest, prefer_timestamp_ntz=True)
    arrow_schema = to_arrow_schema(spark_schema, timezone="UTC")

    def join_part(parts: Iterable[Any]) -> Iterator[Any]:
        for part in (number for batch in parts for number in batch["id"].to_pylist()):
            yield from (batch.cast(arrow_schema) for batch in plan.batches(part))

    return spark.range(plan.parts, numPartitions=plan.parts).mapInArrow(join_part, spark_schema)
