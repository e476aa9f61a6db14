"""Serving

A table that stays open in an application. Vectors have 32 values and lie in clusters. Filters and
memory are measured on 1M rows, hits on 200,000, and refreshes on 200,000 (graphs: 100,000). A time
is the median of single queries from Python, with the default recall; pylance has `IVF_SQ` and its
defaults. Memory is the peak of a process of its own; for Python it is counted from just before the
table is opened. `BENCH=serving.hits` runs one case.

A query that follows other work finds the processor's caches cold, which the rows for comparison
show. In the mixed queries Python's lock is held for a good part of each call, and the writer shares
the two cores.
"""

import multiprocessing
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.synchronize import Event
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import lakedex
from harness import K, Timing, apart, best_of_three, build_with_command, run_command
from results import Row, figure, speed_row
from serving_tables import (
    DAYS,
    FORMATS,
    REGIONS,
    append,
    document_table,
    documents,
    long_keys,
    small_files,
    vectors,
    wide_table,
)

BUDGET_MB = 64
BUDGET = f"{BUDGET_MB}M"
AS_BEFORE = 1.2
"""The ratio that counts as no change."""
GRAPHS = {"Paimon": "diskann", "Lance": "hnsw", "Parquet": "diskann"}
Ask = Callable[[Any], object]


def micros(ask: Ask, questions: Iterable[Any]) -> float:
    """The median."""
    seconds = []
    for question in questions:
        start = time.perf_counter()
        ask(question)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e6


def warm_micros(ask: Ask, questions: Any) -> float:
    return min(micros(ask, questions) for _ in range(3))


def slowdown_row(measure: str, ours: float, base: str, theirs: float, target: float | None) -> Row:
    against = f"{base}: {figure(theirs)} µs"
    return Row(measure, f"{figure(ours)} µs", against, ours / theirs, target, at_most=True)


def budget_row(measure: str, mb: float) -> Row:
    return Row(measure, f"{figure(mb)} MiB", f"{BUDGET_MB} MiB", mb / BUDGET_MB, 1, at_most=True)


def memory_mb(field: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def start_peak() -> float:
    """Resets this process's peak memory, and returns what it holds."""
    Path("/proc/self/clear_refs").write_text("5")
    return memory_mb("VmRSS")


def indexed(path: Path, column: str = "v", **keywords: Any) -> Path:
    with lakedex.open(path) as table:
        table.build_index(column, **keywords)
    return path


def searcher(table: lakedex.Table, **keywords: Any) -> Ask:
    return lambda query: table.search("v", query, K, **keywords)


def hits(rows: int) -> Iterator[Row]:
    import lance

    columns, seen, new = ["id", "text"], vectors(1000, 1), vectors(300, 2)

    def once_warm(ask: Ask) -> float:
        micros(ask, seen)
        return micros(ask, new)

    def through(table: lakedex.Table) -> Ask:
        return lambda query: pa.table(table.search("v", query, K, select=columns))

    stock = lance.dataset(document_table("Lance", rows // 5, has_text=True))
    stock.create_index("v", "IVF_SQ")
    theirs = once_warm(
        lambda query: stock.to_table(
            [*columns, "_distance"], nearest={"column": "v", "q": query, "k": K}
        )
    )
    for format in FORMATS:
        with lakedex.open(indexed(document_table(format, rows // 5, has_text=True))) as table:
            ours = once_warm(through(table))
        measure = f"Top 10 with `id` and a 600-byte text, new queries, {format}"
        yield speed_row(measure, ours, "pylance", theirs, 5, "µs")


def refresh_rows(format: str, kind: str, rows: int) -> Iterator[Row]:
    is_scalar = kind == "btree"
    path = indexed(document_table(format, rows), "id" if is_scalar else "v", type=kind)
    with lakedex.open(path) as table:

        def look_up(number: int) -> object:
            return pa.table(table.query(f"id = {number}", select="_row_id"))

        ask = look_up if is_scalar else searcher(table)
        questions = np.arange(0, rows, rows // 500) if is_scalar else vectors(500, 1)
        warm = warm_micros(ask, questions)
        refreshes, unchanged, appended, elsewhere = [], [], [], []
        other = document_table(format, rows)
        for question in questions[:50]:
            refreshes.append(micros(lambda _: table.refresh(), [None]))
            unchanged.append(micros(ask, [question]))
        for at, question in enumerate(questions[:7]):
            append(format, other, documents(format, rows + 20 * at, 20))
            elsewhere.append(micros(ask, [question]))
        for at, question in enumerate(questions[:7]):
            append(format, path, documents(format, rows + 20 * at, 20))
            table.refresh()
            appended.append(micros(ask, [question]))
    subject, cost = f"`{kind}`, {format}", figure(statistics.median(refreshes))
    measure = f"Query after a `refresh()` of {cost} µs that finds nothing, {subject}"
    yield slowdown_row(measure, statistics.median(unchanged), "warm", warm, AS_BEFORE)
    measure = f"First query after a 20-row append, {subject}"
    yield slowdown_row(measure, statistics.median(appended), "warm", warm, 5)
    measure = f"For comparison: after that append to another table, {subject}"
    yield slowdown_row(measure, statistics.median(elsewhere), "warm", warm, None)


def refresh(rows: int) -> Iterator[Row]:
    for format in FORMATS:
        yield from refresh_rows(format, "ivf-rq", rows // 5)
        yield from refresh_rows(format, GRAPHS[format], rows // 10)
        yield from refresh_rows(format, "btree", rows // 5)


def filters(rows: int) -> Iterator[Row]:
    queries = vectors(300, 1)
    forms = {"integer": "rank < {}", "string": "name < 'user-{}'"}

    def filtered(table: lakedex.Table, form: str) -> Ask:
        return lambda at: table.search("v", queries[at], K, where=form.format(900_000 + at))

    for format in FORMATS:
        with lakedex.open(indexed(document_table(format, rows))) as table:
            plain = warm_micros(searcher(table), queries)
            for name, form in forms.items():
                micros(filtered(table, form), range(100))
                ours = micros(filtered(table, form), range(100, 200))
                measure = f"A new {name} filter that 90% pass, {format}"
                yield slowdown_row(measure, ours, "unfiltered", plain, 3)


def growth_from_filters(path: Path, count: int) -> float:
    random, queries = np.random.default_rng(0), vectors(count, 1)
    before = start_peak()
    table = lakedex.open(path, memory=BUDGET)
    for query in queries:
        days = ", ".join(map(str, random.choice(DAYS, 30, replace=False)))
        table.search("v", query, K, where=f"day IN ({days})")
    return memory_mb("VmHWM") - before


def many_filters(rows: int) -> Iterator[Row]:
    count = rows * 3 // 1000
    path = indexed(document_table("Paimon", rows), shard_rows=-(-rows // 24))
    grown = apart(growth_from_filters, indexed(path, "day", type="bitmap"), count)
    yield budget_row(f"Memory after {count:,} different `day IN` filters, 24 segments", grown)


def moving(rows: int) -> Iterator[Row]:
    """The index takes 60 bytes a row in memory, and a region is a sixteenth of it."""
    path = indexed(document_table("Paimon", rows))
    first, later = vectors(5000, 1, range(1, REGIONS)), vectors(1000, 2, [0])
    with lakedex.open(path, memory="32M") as table:
        fresh = warm_micros(searcher(table), later)
    with lakedex.open(path, memory="32M") as table:
        micros(searcher(table), first)
        moved = warm_micros(searcher(table), later)
    measure = "Queries that moved to another region of an index larger than the cache"
    yield slowdown_row(measure, moved, "there from the start", fresh, 1.3)


def held_result(rows: int) -> Iterator[Row]:
    """The budget has room for the graph once, but not twice."""
    queries, count = vectors(1000, 1), rows // 10
    for format in FORMATS:
        path = indexed(document_table(format, count), type=GRAPHS[format])
        with lakedex.open(path, memory=BUDGET) as table:
            before = warm_micros(searcher(table), queries)
            held = table.search("v", queries[0], K, select="id"), table.query("id < 9")
            append(format, path, documents(format, count, 20))
            table.refresh()
            after = warm_micros(searcher(table), queries)
            del held
        measure = f"Graph search after `refresh()` while a result is held, {format}"
        yield slowdown_row(measure, after, "before", before, AS_BEFORE)


def growth_from_opens(path: Path, count: int) -> float:
    queries, before = vectors(2000, 1), start_peak()
    tables = [lakedex.open(path) for _ in range(count)]
    for table in tables:
        micros(searcher(table), queries)
    return memory_mb("VmHWM") - before


def growth_from_builds(paths: list[Path]) -> float:
    before = start_peak()
    with lakedex.Session(memory=BUDGET) as session, ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(lambda path: session.open(path).build_index("v"), paths))
    return memory_mb("VmHWM") - before


def one_budget(rows: int) -> Iterator[Row]:
    paths = [document_table(format, rows) for format in ("Paimon", "Lance")]
    yield budget_row("Memory of two builds at once in a session", apart(growth_from_builds, paths))
    one, three = (apart(growth_from_opens, paths[0], count) for count in (1, 3))
    measure = "Memory of three `lakedex.open` calls on one table"
    yield Row(measure, f"{figure(three)} MiB", f"one: {figure(one)} MiB", three / one, 1.2, True)


def query_wide(path: Path) -> Timing:
    runs = []

    def once() -> float:
        runs.append(run_command("query", str(path), "--where", "c7 = 77", "--memory", BUDGET))
        return runs[-1].seconds

    return Timing(best_of_three(once, patience=3), max(run.peak_mb for run in runs))


def wide(rows: int) -> Iterator[Row]:
    """Linear time is allowed a quarter more than its share."""
    files = max(rows // 25_000, 2)
    for format in ("Parquet", "Paimon"):
        narrow = query_wide(wide_table(format, files, 200))
        for columns in (400, 2000):
            ours = query_wide(wide_table(format, files, columns))
            subject = f"{files} files of {columns:,} columns, {format}"
            yield Row(
                f"`query` on {subject}",
                f"{figure(ours.seconds)} s",
                f"200 columns: {figure(narrow.seconds)} s",
                ours.seconds / narrow.seconds,
                1.25 * columns / 200,
                at_most=True,
            )
            yield budget_row(f"Memory of `query` on {subject}", ours.peak_mb)


def builds(rows: int) -> Iterator[Row]:
    files = rows // 100
    build = build_with_command(small_files(files), "v", "--memory", BUDGET)
    yield budget_row(f"Memory of a build on {files:,} small files", build.peak_mb)
    keys = long_keys(max(rows // 500, 100))
    build = build_with_command(keys, "key", "--type", "btree", "--memory", BUDGET)
    yield budget_row("Memory of a `btree` build on keys of 100 KB", build.peak_mb)


def keep_writing(format: str, path: Path, rows: int, started: Event, stop: Event) -> None:
    """Appends 20 rows twice a second, and optimizes after every fourth time."""
    table, commits = lakedex.open(path, threads=1), 0
    while not stop.wait(0.5):
        append(format, path, documents(format, rows + 20 * commits, 20))
        commits += 1
        started.set()
        if commits % 4 == 0:
            table.refresh()
            table.optimize()


def serve(table: lakedex.Table, rows: int, count: int, threads: int) -> tuple[float, Any]:
    """Queries per second, and each one's seconds. It stops early after 20 seconds."""
    queries, start = vectors(4096, 1), time.perf_counter()

    def ask(at: int) -> None:
        query = queries[at % len(queries)]
        if at % 4 == 0:
            table.search("v", query, K)
        elif at % 4 == 1:
            table.search("v", query, K, select="id")
        elif at % 4 == 2:
            table.search("v", query, K, where=f"rank < {900_000 + at % 64}")
        else:
            pa.table(table.query(f"id = {at * 7919 % rows}", select="rank"))

    def work(thread: int) -> Any:
        seconds, refreshed = np.zeros(count // threads), start
        for at in range(len(seconds)):
            before = time.perf_counter()
            if before - start > 20:
                return seconds[:at]
            ask(thread * len(seconds) + at)
            seconds[at] = time.perf_counter() - before
            if thread == 0 and before - refreshed > 0.5:
                table.refresh()
                refreshed = before
        return seconds

    with ThreadPoolExecutor(threads) as pool:
        seconds = np.concatenate(list(pool.map(work, range(threads))))
    return len(seconds) / (time.perf_counter() - start), seconds


def mixed_rows(format: str, path: Path, rows: int, count: int) -> list[Row]:
    table = lakedex.open(path, threads=1)
    serve(table, rows, count // 10, 2)
    alone, _ = serve(table, rows, count // 4, 1)
    before = memory_mb("VmRSS")
    together, seconds = serve(table, rows, count, 2)
    after = memory_mb("VmRSS")
    median, slowest = np.percentile(seconds, [50, 99]) * 1e6
    subject = f"{len(seconds):,} mixed queries beside a writer, {format}"
    return [
        Row(
            f"{subject}: memory",
            f"{figure(after)} MiB",
            f"before: {figure(before)} MiB",
            after / before,
            1.1,
            at_most=True,
        ),
        slowdown_row(f"{subject}: 99th percentile", slowest, "median", median, 5),
        Row(
            f"{subject}: two threads",
            f"{figure(together)} /s",
            f"one: {figure(alone)} /s",
            together / alone,
            1.8,
        ),
    ]


def mixed(rows: int) -> Iterator[Row]:
    processes = multiprocessing.get_context("spawn")
    for format in FORMATS:
        path = indexed(indexed(document_table(format, rows // 5)), "id", type="btree")
        started, stop = processes.Event(), processes.Event()
        writer = processes.Process(
            target=keep_writing, args=(format, path, rows // 5, started, stop)
        )
        writer.start()
        try:
            started.wait(60)
            yield from apart(mixed_rows, format, path, rows // 5, rows // 10)
        finally:
            stop.set()
            writer.join()
        if writer.exitcode != 0:
            raise RuntimeError(f"the writer of the {format} table failed")


CASES = {
    case.__name__: case
    for case in (
        hits,
        refresh,
        filters,
        many_filters,
        moving,
        held_result,
        one_budget,
        wide,
        builds,
        mixed,
    )
}


def run(quick: bool, cases: Iterable[str] = CASES) -> Iterator[Row]:
    """A case that lakedex refuses, as for want of memory, has missed its target."""
    for name in cases:
        try:
            yield from CASES[name](20_000 if quick else 1_000_000)
        except (lakedex.Error, subprocess.CalledProcessError) as error:
            yield Row(name, f"failed: {error}", "", float("nan"), 1)
