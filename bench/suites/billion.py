"""A billion rows on S3, on paper

A model of the requests and bytes that `ivf-rq` with its defaults takes, for 128 `uint8` a row in
Parquet files of a million rows without a page index. It is checked against what a server on
loopback counts for `bench/patches.py`: 1M rows, and 10M rows in four segments. Its bytes a row and
its small requests were taken from those same tables; the rest follows from how lakedex reads and
writes. A cold query is the median of nine, each on a table that has just been opened, and a warm
one repeats the last.

Times and costs are not measured on S3. They assume 20 ms a request, 512 requests at once,
1.25 GB/s, and $0.0004 for a thousand reads and $0.005 for a thousand writes. Computing is that of
two cores at 10M and 100M rows (`BENCH=scale`), grown by the same factor once more. A warm query
has the index in memory.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import patches
from data_sets import SCRATCH
from harness import K, build_with_command
from make_data import Array
from object_store import ObjectStore
from results import Grid, Row, figure

MIB = 1 << 20
# Of the data set.
DIMENSION, TABLE_ROW_BYTES, INDEX_ROW_BYTES = 128, 111, 150
# Of lakedex.
SEGMENT_BYTES, SLICE_BYTES, PART_BYTES = 1900 * MIB, 2 * MIB, 8 * MIB
BLOCK_BYTES, BYTES_PER_SUM_BYTE, BYTES_PER_PAGE_OF_SUMS = 4096, 1024, 128 * MIB
SAMPLED_ROWS_PER_LIST, RUN_BYTES, LEAST_RUNS = 64, 2 * MIB, 128
SMALL_READS, SMALL_WRITES, SHORT_READS_PER_FILE, IN_FLIGHT = 60, 13, 8, 512
MOST_LISTS_READ_AHEAD = 128
# Assumed.
LATENCY, BANDWIDTH, READ_PRICE, WRITE_PRICE = 0.02, 1.25e9, 0.0004e-3, 0.005e-3
# Measured on a local disk, at 10M and 100M rows.
CORES, BUILD_SECONDS, QUERY_SECONDS = 2, (9.47, 136), (124e-6, 564e-6)

BUILD, COLD, WARM, FILL = "Build", "Cold query", "Warm query", "Filling `--cache-dir`"


@dataclass
class Traffic:
    reads: float
    writes: float
    bytes: float

    @property
    def requests(self) -> float:
        return self.reads + self.writes


class Model:
    def __init__(self, rows: int, tasks: int = 1) -> None:
        self.rows, self.files = rows, rows / patches.FILE_ROWS
        self.lists = 2 ** round(math.log2(2 * math.sqrt(rows)))
        self.centroid_bytes = self.lists * DIMENSION * 4
        self.list_bytes = rows * INDEX_ROW_BYTES / self.lists
        room = SEGMENT_BYTES - 3 * self.centroid_bytes
        self.segments = max(tasks, math.ceil(rows * INDEX_ROW_BYTES / room))
        # Each segment holds the centroids too.
        self.index_bytes = rows * INDEX_ROW_BYTES + self.segments * self.centroid_bytes

    def build(self) -> Traffic:
        """Without a page index, the sample reads a file up to the last run that it wants, and so
        does each core that shares the file."""
        runs = max(self.centroid_bytes * SAMPLED_ROWS_PER_LIST / RUN_BYTES, LEAST_RUNS)
        per_file = runs / self.files
        passes = 1 + (1 - 0.5 / per_file if per_file > 1 else per_file / 2) * max(
            CORES / self.files, 1
        )
        fetched = passes * self.rows * TABLE_ROW_BYTES
        return Traffic(
            fetched / SLICE_BYTES + passes * self.files * SHORT_READS_PER_FILE + SMALL_READS,
            self.index_bytes / PART_BYTES + 5 * self.segments + SMALL_WRITES,
            fetched + self.index_bytes,
        )

    def reading(self, lists: float) -> Traffic:
        """The centroids; of each segment, its head, its checksums and its share of each list."""
        pages = math.ceil(self.index_bytes / self.segments / BYTES_PER_PAGE_OF_SUMS)
        return Traffic(
            self.centroid_bytes / SLICE_BYTES + self.segments * (2 + pages + lists),
            0,
            self.centroid_bytes
            + self.index_bytes / BYTES_PER_SUM_BYTE
            + self.segments * (16 * self.lists + lists * BLOCK_BYTES)
            + lists * self.list_bytes,
        )

    def traffic(self) -> dict[str, Traffic]:
        return {
            BUILD: self.build(),
            COLD: self.reading(min(2 * math.isqrt(self.lists), MOST_LISTS_READ_AHEAD)),
            WARM: Traffic(0, 0, 0),
            FILL: self.reading(self.lists),
        }

    def seconds(self, work: str) -> float:
        """Computing, waiting and sending are added, as if none overlapped."""
        traffic = self.traffic()[work]
        at_10m, at_100m = BUILD_SECONDS if work == BUILD else QUERY_SECONDS
        computing = at_100m * math.pow(at_100m / at_10m, math.log10(self.rows / 1e8))
        waiting = math.ceil(traffic.requests / IN_FLIGHT) * LATENCY
        return computing + waiting + traffic.bytes / BANDWIDTH


def count(store: ObjectStore) -> Traffic:
    """Since the last count."""
    exchanges, store.exchanges = store.exchanges, []
    reads = sum(each.line.startswith(("GET", "HEAD")) for each in exchanges)
    moved = sum(each.sent_bytes + each.received_bytes for each in exchanges)
    return Traffic(reads, len(exchanges) - reads, moved)


def measure(path: Path, tasks: int, queries: Array) -> dict[str, Traffic]:
    import lakedex

    with ObjectStore(0) as store:
        uri = store.hold(path)
        flags = [f"--storage={key}={value}" for key, value in store.settings.items()]
        build_with_command(uri, "v", "--memory=2G", f"--tasks={tasks}", *flags)
        found, cold = {BUILD: count(store)}, []
        for query in queries[:9]:
            table = lakedex.open(uri, storage_options=store.settings)
            count(store)
            assert table.search("v", query, k=K).report["segments_searched"] == tasks
            cold.append(count(store))
        found[COLD] = sorted(cold, key=lambda traffic: traffic.bytes)[len(cold) // 2]
        table.search("v", query, k=K)
        found[WARM] = count(store)
        table = lakedex.open(uri, storage_options=store.settings, cache_dir=SCRATCH / path.name)
        count(store)
        table.warm("v")
        return found | {FILL: count(store)}


def run(quick: bool) -> Iterator[Grid | Row]:
    millions = 2 if quick else 10
    large, small, queries = patches.load(millions)
    lines, worst = [], 1.0
    for path, size, tasks in (small, 1, 1), (large, millions, 4):
        predicted = Model(size * 1_000_000, tasks).traffic()
        for work, found in measure(path, tasks, queries).items():
            pairs = [
                (predicted[work].requests, found.requests),
                (predicted[work].bytes / 1e6, found.bytes / 1e6),
            ]
            lines.append([f"{size}M rows: {work}", *(f"{n:,.0f}" for pair in pairs for n in pair)])
            worst = max(worst, *((max(pair) + 1) / (min(pair) + 1) for pair in pairs))
    yield Grid(["Check", "Requests, model", "Counted", "MB, model", "Counted"], lines)
    billion = Model(1_000_000_000)
    yield Grid(
        [
            f"1B rows: {billion.lists:,} lists, {billion.segments} segments,"
            f" {figure(billion.index_bytes / 1e9)} GB",
            *("Requests", "GB", "Seconds", "$ for requests"),
        ],
        [
            [
                work,
                figure(traffic.requests),
                figure(traffic.bytes / 1e9),
                figure(billion.seconds(work)),
                figure(traffic.reads * READ_PRICE + traffic.writes * WRITE_PRICE),
            ]
            for work, traffic in billion.traffic().items()
        ],
    )
    yield Row("The model's largest error, as a factor", "", "", worst, 1.25, at_most=True)
