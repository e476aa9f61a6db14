"""Large tables

Millions of distinct SIFT descriptors of 128 bytes (`bench/patches.py`) as `uint8` lists in Parquet,
against one million that are spread over them. Builds are `ivf-rq` with its defaults, from the files
to a committed index, on every core. A query's time is the mean of single queries from Python on one
core, at the default recall, for k = 10. With little memory, 800 other queries come first. The
operating system caches the index files as far as it likes, or is told to drop them just before the
timing. For S3, which is left out at 100M rows for the space that it takes, a server on loopback
adds 20 ms to each request, one process warms `--cache-dir`, and the next is timed.
"""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import patches
from data_sets import SCRATCH
from harness import K, apart, best_of_three, build_with_command, one_core, recall
from make_data import Array
from object_store import ObjectStore
from results import Grid, Row, figure, times_row

DATA_SETS = ["10M", "100M"]
TIMED, AMPLE_MEMORY, MOST_MILLIONS_ON_S3 = 200, 1 << 36, 10


def find_truth(path: Path, queries: Array) -> Array:
    import lakedex

    saved = path.with_suffix(".truth.npy")
    if not saved.exists():
        hits = lakedex.open(path, memory="2G").search("v", queries[:TIMED], k=K, exact=True)
        np.save(saved, np.asarray(hits.row_ids))
    return np.load(saved)


def drop_from_page_cache(folder: Path) -> None:
    os.sync()
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open() as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def time_queries(
    path: Path | str,
    queries: Array,
    truth: Array,
    memory: int,
    settings: dict[str, Any],
    uncached: Path | None = None,
) -> tuple[float, float, float]:
    """The microseconds of a query, the recall, and the mean number of lists."""
    import lakedex

    table = lakedex.open(path, threads=1, memory=memory, **settings)
    for query in queries[:TIMED] if memory == AMPLE_MEMORY else queries[TIMED:]:
        table.search("v", query, k=K)
    if uncached:
        drop_from_page_cache(uncached)
    with one_core():
        start = time.perf_counter()
        hits = [table.search("v", query, k=K) for query in queries[:TIMED]]
        seconds = time.perf_counter() - start
    found = [np.asarray(each.row_ids)[0] for each in hits]
    return (
        seconds / TIMED * 1e6,
        recall(found, truth),
        np.mean([each.report["effort"] for each in hits]),
    )


def build(path: Path) -> tuple[float, float]:
    shutil.rmtree(f"{path}.lakedex", ignore_errors=True)
    timing = build_with_command(path, "v", "--memory", "1G")
    return timing.seconds, timing.peak_mb


def time_on_s3(path: Path, queries: Array, truth: Array, memory: int) -> tuple[float, int]:
    """The microseconds of a query, and the requests for index files that the process makes."""
    import lakedex

    with ObjectStore(0.02) as store:
        uri = f"{store.hold(path.parent)}/{path.name}"
        settings: dict[str, Any] = {
            "storage_options": store.settings,
            "cache_dir": SCRATCH / "cache",
        }
        with lakedex.Session(memory=memory, **settings) as session:
            session.open(uri).warm("v")
        store.exchanges.clear()
        time_taken = apart(
            time_queries, uri, queries, truth, memory, settings, settings["cache_dir"]
        )[0]
        return time_taken, sum("/segments/" in each.line for each in store.exchanges)


def run(quick: bool, data_set: str) -> Iterator[Grid | Row]:
    import lakedex

    millions = 2 if quick else int(data_set.removesuffix("M"))
    large, small, queries = patches.load(millions)
    truths = {path: apart(find_truth, path, queries) for path in (large, small)}
    label = f"{millions}M rows"
    small_seconds, (seconds, peak) = best_of_three(lambda: build(small)[0]), build(large)
    yield times_row(
        f"Build of {label} under `--memory 1G`", seconds, "1M rows", small_seconds, 1.3 * millions
    )
    yield times_row("Its peak memory", peak, "the budget", 1024, 1, "MiB")

    size = lakedex.open(large).info()["indexes"][0]["bytes"]
    sixth = f"{label}, `--memory` a sixth of the index ({size >> 20:,} MiB)"
    cases = {
        "1M rows": (small, AMPLE_MEMORY, None),
        label: (large, AMPLE_MEMORY, None),
        sixth: (large, size // 6, None),
        "The same, with the files dropped": (large, size // 6, Path(f"{large}.lakedex")),
    }
    found = [
        apart(time_queries, path, queries, truths[path], memory, {}, uncached)
        for path, memory, uncached in cases.values()
    ]
    yield Grid(
        ["One query", "µs", "Recall", "Lists"],
        [
            [name, figure(own[0]), f"{own[1]:.3f}", f"{own[2]:.0f}"]
            for name, own in zip(cases, found, strict=True)
        ],
    )
    few, warm, short, dropped = (own[0] for own in found)
    yield times_row(
        f"One warm query on {label}", warm, "1M rows", few, round(1.2 * millions**0.5, 1), "µs"
    )
    yield times_row("The same with the index six times `--memory`", short, "warm", warm, 4, "µs")
    yield times_row("The same, with the files dropped", dropped, "warm", warm, 4, "µs")
    if millions > MOST_MILLIONS_ON_S3:
        return
    remote, requests = time_on_s3(large, queries, truths[large], size // 6)
    label = f"The same on S3 after a restart, with {requests} requests for the index"
    yield times_row(label, remote, "local", dropped, 1.2, "µs")
