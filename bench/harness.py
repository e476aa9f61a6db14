"""What the suites share: data sets and their tables, timing, recall sweeps and result rows."""

import json
import math
import multiprocessing
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import make_data
from make_data import Array

K, TARGET_RECALL = 10, 0.95
DATA = Path(os.environ.get("LAKEDEX_BENCH_DATA") or Path(__file__).parents[1] / "build" / "data")
# The processes that a run starts share its scratch folder.
SCRATCH = DATA / "scratch" / os.environ.setdefault("LAKEDEX_BENCH_RUN", str(os.getpid()))

T = TypeVar("T")
Search = Callable[[Array, int], Any]
"""From queries and a width, such as nprobe, to each query's rows."""


@dataclass
class Row:
    """One comparison. `ratio` is what `target` bounds: from below, or from above if `at_most`."""

    measure: str
    ours: str
    against: str
    ratio: float
    target: float | None = None
    at_most: bool = False

    @property
    def is_met(self) -> bool | None:
        if self.target is None:
            return None
        return self.ratio <= self.target if self.at_most else self.ratio >= self.target


@dataclass
class Grid:
    """Figures that are not set against a peer's."""

    head: list[str]
    lines: list[list[str]]


def figure(value: float) -> str:
    """To three significant digits."""
    if not math.isfinite(value) or value == 0:
        return f"{value:g}"
    digits = 2 - math.floor(math.log10(abs(value)))
    return f"{round(value, digits):,.{max(digits, 0)}f}"


def speed_row(
    measure: str,
    ours: float,
    peer: str,
    theirs: float,
    target: float | None = None,
    unit: str = "s",
) -> Row:
    """How many times faster we are, from two times."""
    return Row(
        measure, f"{figure(ours)} {unit}", f"{peer}: {figure(theirs)} {unit}", theirs / ours, target
    )


def rate_row(
    measure: str, ours: float, peer: str, theirs: float, target: float | None = None
) -> Row:
    """How many times faster we are, from two rates. A rate of 0 never reached the recall."""
    against = f"{peer}: {figure(theirs)} /s" if theirs else f"{peer}: does not reach the recall"
    return Row(
        measure, f"{figure(ours)} /s", against, ours / theirs if theirs else math.inf, target
    )


@dataclass
class Data:
    """The first rows of a data set. In its tables, `id` is a row's number and `v` its vector."""

    name: str
    rows: int
    dimension: int
    metric: str

    @property
    def folder(self) -> Path:
        return DATA / self.name

    def mapped(self) -> Array:
        return np.load(self.folder / "base.npy", mmap_mode="r")

    def base(self) -> Array:
        return np.array(self.mapped()[: self.rows])

    @cached_property
    def queries(self) -> Array:
        return np.load(self.folder / "queries.npy")

    @cached_property
    def truth(self) -> Array:
        is_whole = self.rows == len(self.mapped())
        return (
            np.load(self.folder / "truth.npy")
            if is_whole
            else make_data.nearest(self.base(), self.queries)
        )

    def batches(self, fixed: bool) -> Iterator[Any]:
        import pyarrow as pa

        for start in range(0, self.rows, 50_000):
            block = np.array(self.mapped()[start : min(start + 50_000, self.rows)])
            vectors = pa.FixedSizeListArray.from_arrays(block.ravel(), self.dimension)
            ids = np.arange(start, start + len(block))
            yield pa.table(
                {"id": ids, "v": vectors if fixed else vectors.cast(pa.list_(pa.float32()))}
            )

    def paimon(self, name: str) -> Path:
        """A new copy, without an index, of a table that pypaimon wrote with its defaults."""
        path = self.folder / "paimon" / "db.db" / f"rows{self.rows}"
        if not path.exists():
            options = {"fields.v.distance.metric": self.metric}
            written = write_paimon(f"{self.name}_source", self.batches(False), options)
            path.parent.mkdir(parents=True, exist_ok=True)
            written.rename(path)
        return linked_copy(path, SCRATCH / "db.db" / name)

    def lance(self, name: str) -> Path:
        """The same for pylance."""
        import lance
        import pyarrow as pa

        path = self.folder / f"rows{self.rows}.lance"
        if not path.exists():
            batches = (batch for table in self.batches(True) for batch in table.to_batches())
            reader = pa.RecordBatchReader.from_batches(next(self.batches(True)).schema, batches)
            lance.write_dataset(reader, SCRATCH / "source.lance")
            (SCRATCH / "source.lance").rename(path)
        return linked_copy(path, SCRATCH / f"{name}.lance")


def load(name: str, rows: int | None = None) -> Data:
    """Makes the data set on first use."""
    folder = DATA / name
    if not (folder / "meta.json").exists():
        make_data.save(folder, *make_data.MAKERS[name]())
    total, dimension = np.load(folder / "base.npy", mmap_mode="r").shape
    metric = json.loads((folder / "meta.json").read_text())["metric"]
    return Data(name, min(rows or total, total), dimension, metric)


def open_paimon(path: Path) -> Any:
    from pypaimon import CatalogFactory

    return CatalogFactory.create({"warehouse": str(path.parent.parent)}).get_table(
        f"db.{path.name}"
    )


def write_paimon(name: str, batches: Iterator[Any], options: dict[str, str] | None = None) -> Path:
    """A scratch table that can take global indexes, with one commit for each Arrow table."""
    from pypaimon import CatalogFactory, Schema

    path = SCRATCH / "db.db" / name
    catalog = CatalogFactory.create({"warehouse": str(SCRATCH)})
    catalog.create_database("db", True)
    options = {"row-tracking.enabled": "true", "data-evolution.enabled": "true", **(options or {})}
    for batch in batches:
        catalog.create_table(
            f"db.{name}", Schema.from_pyarrow_schema(batch.schema, options=options), True
        )
        builder = open_paimon(path).new_batch_write_builder()
        writer = builder.new_write()
        writer.write_arrow(batch)
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()
    return path


def linked_copy(table: Path, copy: Path) -> Path:
    """Shares the large files, and reads everything into the page cache."""

    def link_or_copy(source: str, target: str) -> None:
        (os.link if os.path.getsize(source) > 1 << 20 else shutil.copy)(source, target)
        with open(target, "rb") as file:
            while file.read(1 << 22):
                pass

    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(table, copy, copy_function=link_or_copy)
    os.sync()
    return copy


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


def apart(work: Callable[..., T], *args: object, imports: str = "os") -> T:
    """Runs a module-level function in a new process that has already imported a module."""
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), __import__, (imports,)
    ) as pool:
        return pool.submit(work, *args).result()


def build_with_command(path: Path | str, column: str, *flags: str) -> Timing:
    """Times `lakedex build` from the start of its process, whose peak memory is then its own."""
    start = time.perf_counter()
    peak_file = SCRATCH / "peak"
    command = [
        "time",
        "-f%M",
        f"-o{peak_file}",
        "lakedex",
        "build",
        str(path),
        column,
        "--quiet",
        *flags,
    ]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return Timing(time.perf_counter() - start, int(peak_file.read_text()) / 1024)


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
) -> Sweep:
    """Widens a search on one core until it passes the last of `recalls` or stops gaining. The
    points on either side of each recall get the best of several timings."""
    points: list[tuple[int, float, float]] = []
    with one_core():
        search(queries, widths[0])
        for width in widths:
            start = time.perf_counter()
            found = search(queries, width)
            qps = len(queries) / (time.perf_counter() - start)
            points.append((width, recall(found, truth), qps))
            has_stalled = len(points) > 3 and 0 <= points[-1][1] - points[-3][1] < 0.001
            if points[-1][1] >= recalls[-1] or (has_stalled and points[-1][1] > 0.5):
                break
        passing = ([at for at, point in enumerate(points) if point[1] >= r] for r in recalls)
        for at in {max(past[0] - back, 0) for past in passing if past for back in (0, 1)}:
            width, reached, qps = points[at]
            repeats = min(max(int(3 * qps / len(queries)), 1), 7)
            seconds = min(timed(search, queries, width).seconds for _ in range(repeats))
            points[at] = (width, reached, max(qps, len(queries) / seconds))
    return Sweep(points)


def latencies(search: Search, queries: Array, width: float) -> tuple[float, float]:
    """The median and the 99th percentile of warm queries one at a time, in microseconds."""
    seconds = []
    with one_core():
        search(queries, math.ceil(width))
        for query in queries:
            start = time.perf_counter()
            search(query[None], math.ceil(width))
            seconds.append(time.perf_counter() - start)
    median, slowest = np.percentile(seconds, [50, 99]) * 1e6
    return median, slowest


def lakedex_search(path: Path, option: str = "nprobe") -> Search:
    """A batch on one thread. In the tables of `Data`, a row id is the row's number."""
    import lakedex

    table = lakedex.open(str(path), threads=1)
    return lambda queries, width: np.asarray(
        table.search("v", queries, k=K, options={option: width}).row_ids
    )
