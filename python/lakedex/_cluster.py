"""What the Ray and Spark builds share: plan here, map the tasks over workers, commit here."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ._errors import Error
from ._keywords import BuildKeywords, Path, StorageOptions
from ._plans import Progress, Segment, Task
from ._results import Report
from ._session import Session


@dataclass(frozen=True)
class Grant:
    """What one task may use on its worker."""

    threads: int
    memory: int | str
    temp_dir: Path | None
    plugins: tuple[Path, ...]
    storage_options: StorageOptions | None = field(repr=False)

    def run(self, task: Task) -> Segment | Error:
        """Raises only what is worth a retry; an error that would recur comes back as a value."""
        try:
            with Session(
                threads=self.threads,
                memory=self.memory,
                temp_dir=self.temp_dir,
                plugins=self.plugins,
                storage_options=self.storage_options,
            ) as session:
                return task.run(session)
        except Error as error:
            if type(error) is Error:  # I/O, memory, a cancel
                raise
            return error


MapTasks: TypeAlias = Callable[[Sequence[Task], Callable[[int], object]], Iterable[Segment | Error]]
"""Runs `Grant.run` on each task, and calls back with the number that have finished."""


def _run_all(
    map_tasks: MapTasks, tasks: Sequence[Task], stage: str, progress: Progress | None
) -> Iterator[Segment]:
    def report(done: int) -> None:
        if progress:
            progress(stage, done, len(tasks))

    report(0)
    for result in map_tasks(tasks, report):
        if isinstance(result, Error):
            raise result
        yield result
    report(len(tasks))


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
    # With the workers' budget, the planner makes no segment that they could not build.
    session = Session(
        memory=grant.memory, plugins=grant.plugins, storage_options=grant.storage_options
    )
    with session.open(uri, index_location=index_location) as table:
        if keywords.get("tasks") is None:
            keywords["tasks"] = max(slots, 1)
        plan = table.plan_index(column, progress=progress, **keywords)
        if not plan.tasks:
            return table.build_index(column, progress=progress, **keywords)
        segments = list(_run_all(map_tasks, plan.tasks, "build", progress))
        if target_bytes is not None:
            merges = table.plan_segments(segments, target_bytes=target_bytes).tasks
            if len(merges) < len(segments):
                segments = list(_run_all(map_tasks, merges, "merge", progress))
        report = table.commit(segments, progress=progress)
    if keywords.get("explain"):
        report["explain"] = json.loads(plan.to_json())["explain"]
    return {**report, "seconds": time.monotonic() - started}
