"""Timing of builds, and sweeps of recall against speed."""

import math
import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from data_sets import SCRATCH
from make_data import Array

K, TARGET_RECALL = 10, 0.95
T = TypeVar("T")
Search = Callable[[Array, int], Any]
"""From queries and a width, such as nprobe, to each query's rows."""


@dataclass
class Timing:
    seconds: float
    peak_mb: float
    """Of the whole process."""


def timed(work: Callable[..., object], *args: object) -> Timing:
    start = time.perf_counter()
    work(*args)
    seconds = time.perf_counter() - start
    peak_kb = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return Timing(seconds, int(peak_kb) / 1024)


def best_of_three(measure: Callable[[], float], patience: float = 20) -> float:
    """The least of up to three timings: no further one starts after `patience` seconds in all."""
    seconds = [measure()]
    while len(seconds) < 3 and sum(seconds) < patience:
        seconds.append(measure())
    return min(seconds)


def apart(work: Callable[..., T], *args: object, imports: str = "os") -> T:
    """Runs a module-level function in a new process that has already imported a module."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), __import__, (imports,)
    ) as pool:
        return pool.submit(work, *args).result()


def run_command(*arguments: str) -> Timing:
    """Times `lakedex` from the start of its process, whose peak memory is then its own."""
    start = time.perf_counter()
    peak_file = SCRATCH / "peak"
    command = ["time", "-f%M", f"-o{peak_file}", "lakedex", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Timing(time.perf_counter() - start, int(peak_file.read_text()) / 1024)


def build_with_command(path: Path | str, column: str, *flags: str) -> Timing:
    return run_command("build", str(path), column, "--quiet", *flags)


@contextmanager
def one_core() -> Iterator[None]:
    """Pins every thread of this process."""

    def pin(cores: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread), cores)

    cores = os.sched_getaffinity(0)
    pin({min(cores)})
    try:
        yield
    finally:
        pin(cores)


def recall(found: Any, truth: Array) -> float:
    hits = [
        len(set(map(int, rows)) & set(true[:K].tolist()))
        for rows, true in zip(found, truth, strict=False)
    ]
    return sum(hits) / (K * len(hits))


@dataclass
class Sweep:
    points: list[tuple[int, float, float]]
    """Width, recall and queries per second."""

    def at(self, wanted: float = TARGET_RECALL) -> tuple[float, float]:
        """The width and the queries per second at a recall, interpolated; zeros if out of reach."""
        for before, after in zip([self.points[0], *self.points], self.points, strict=False):
            if after[1] >= wanted:
                part = 1.0 if before is after else (wanted - before[1]) / (after[1] - before[1])
                return before[0] + (after[0] - before[0]) * part, before[2] * (
                    after[2] / before[2]
                ) ** part
        return 0, 0

    @property
    def qps(self) -> float:
        return self.at()[1]


def sweep(
    search: Search,
    widths: Sequence[int],
    queries: Array,
    truth: Array,
    recalls: Sequence[float] = (TARGET_RECALL,),
    rivals: Sequence[Sweep] = (),
) -> Sweep:
    """Widens a search on one core until it passes the last of `recalls`, stops gaining, or is far
    slower than its rivals. The points beside each recall get the best of several timings."""
    hopeless = {r: max((rival.at(r)[1] for rival in rivals), default=0) * 0.6 for r in recalls}
    points: list[tuple[int, float, float]] = []
    with one_core():
        search(queries, widths[0])
        for width in widths:
            start = time.perf_counter()
            found = search(queries, width)
            qps = len(queries) / (time.perf_counter() - start)
            points.append((width, recall(found, truth), qps))
            has_stalled = len(points) > 3 and 0 <= points[-1][1] - points[-3][1] < 0.001
            is_done = all(points[-1][1] >= r or qps < hopeless[r] for r in recalls)
            if is_done or (has_stalled and points[-1][1] > 0.5):
                break
        passing = ([at for at, point in enumerate(points) if point[1] >= r] for r in recalls)
        for at in {max(past[0] - back, 0) for past in passing if past for back in (0, 1)}:
            width, reached, qps = points[at]
            repeats = min(max(int(3 * qps / len(queries)), 1), 7)
            seconds = min(timed(search, queries, width).seconds for _ in range(repeats))
            points[at] = (width, reached, max(qps, len(queries) / seconds))
    return Sweep(points)


def latencies(search: Search, queries: Array, width: float) -> tuple[float, float]:
    """The median and the 99th percentile of warm queries one at a time, in microseconds. Each is
    the least of up to five passes."""
    passes: list[list[float]] = []
    with one_core():
        search(queries, math.ceil(width))
        while len(passes) < 5 and sum(map(sum, passes)) < 3:
            passes.append([])
            for query in queries:
                start = time.perf_counter()
                search(query[None], math.ceil(width))
                passes[-1].append(time.perf_counter() - start)
    median, slowest = np.percentile(passes, [50, 99], axis=1).min(axis=1) * 1e6
    return median, slowest


def lakedex_search(path: Path, option: str = "nprobe") -> Search:
    """A batch on one thread. In the tables of `Data`, a row id is the row's number."""
    import lakedex

    table = lakedex.open(str(path), threads=1)
    return lambda queries, width: np.asarray(
        table.search("v", queries, k=K, options={option: width}).row_ids
    )
