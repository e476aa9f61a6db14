"""What Ray and Spark share in builds and upkeep: plan here, run the tasks there, commit here."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from . import _native
from ._errors import Error
from ._keywords import BuildKeywords, Path
from ._plans import Plan, Progress, Segment, Task
from ._remote import Grant
from ._results import Report, report_of

MapTasks: TypeAlias = Callable[
    [Callable[[Any], Any], Sequence[Any], Callable[[int], object]], Iterable[Any]
]
"""Runs a function on each item, in any order, and calls back with the number that have finished."""


def _attempt(function: Callable[[Any], Any], item: Any) -> Any:
    """Raises only what is worth a retry; an error that would recur comes back as a value."""
    try:
        return function(item)
    except Error as error:
        if type(error) is Error:  # I/O, memory, a cancel
            raise
        return error


def run_all(
    map_tasks: MapTasks,
    function: Callable[[Any], Any],
    items: Sequence[Any],
    stage: str,
    progress: Progress | None,
) -> Iterator[Any]:
    def report(done: int) -> None:
        if progress:
            progress(stage, done, len(items))

    report(0)
    for result in map_tasks(partial(_attempt, function), items, report):
        if isinstance(result, Error):
            raise result
        yield result
    report(len(items))


def _run_task(grant: Grant, task: Task) -> Segment:
    with grant.session() as session:
        return task.run(session)


def build_index(
    uri: Path,
    column: str,
    map_tasks: MapTasks,
    grant: Grant,
    *,
    slots: int,
    target_bytes: int | str | None,
    index_location: Path | None,
    progress: Progress | None,
    keywords: BuildKeywords,
) -> Report:
    started = time.monotonic()
    run = partial(run_all, map_tasks, partial(_run_task, grant), progress=progress)
    with grant.for_driver().open(uri, index_location=index_location) as table:
        if keywords.get("tasks") is None:
            keywords["tasks"] = max(slots, 1)
        plan = table.plan_index(column, progress=progress, **keywords)
        if not plan.tasks:
            return table.build_index(column, progress=progress, **keywords)
        segments = list(run(plan.tasks, "build"))
        if target_bytes is not None:
            merges = table.plan_segments(segments, target_bytes=target_bytes).tasks
            if len(merges) < len(segments):
                segments = list(run(merges, "merge"))
        report = table.commit(segments, progress=progress)
    if keywords.get("explain"):
        report["explain"] = json.loads(plan.to_json())["explain"]
    return {**report, "seconds": time.monotonic() - started}


def optimize(
    uri: Path,
    map_tasks: MapTasks,
    grant: Grant,
    *,
    index_location: Path | None,
    progress: Progress | None,
    keywords: dict[str, object],
) -> Report:
    def run_plan(text: str) -> None:
        """The library then finds each task finished."""
        list(run_all(map_tasks, partial(_run_task, grant), Plan(text).tasks, "tasks", progress))

    with grant.for_driver().open(uri, index_location=index_location) as table:
        keywords = {**keywords, "_on_tasks": run_plan}
        return report_of(_native.optimize(table._handle, keywords, progress))
