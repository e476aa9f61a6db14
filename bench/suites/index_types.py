"""Which type

lakedex's vector types with their default options, on a Paimon table and, for `hnsw`, a Lance
dataset. Builds run from the files to a committed index, with memory for one segment. Searches are
warm, from Python on one core, for k = 10 without `--refine`: a batch of 300 queries, and the same
one at a time. The best recall is that of the widest search tried, which is widened until recall
passes 0.995 or stops rising.
"""

from collections.abc import Iterator
from pathlib import Path

import lakedex
from data_sets import Data, load
from harness import build_with_command, lakedex_search, latencies, sweep
from peers import PROBES, WIDTHS
from results import Grid, figure

QUERIES = 300
LISTS, GRAPHS = ["ivf-rq", "ivf-sq", "ivf-pq", "ivf-flat"], ["diskann", "hnsw"]
COLUMNS = ["Build", "Size", "Best recall", "Batch at recall 0.95", "One query at recall 0.95"]


def run(quick: bool) -> Iterator[Grid]:
    for data in [load("sift", 3000)] if quick else [load("sift"), load("phrases", 100_000)]:
        head = f"`{data.name}`, {data.rows:,} rows"
        yield Grid([head, *COLUMNS], [describe(data, kind) for kind in LISTS + GRAPHS])


def index_megabytes(path: Path) -> float:
    (index,) = lakedex.open(path).info()["indexes"]
    return float(index["bytes"] / 2**20)


def describe(data: Data, kind: str) -> list[str]:
    path = data.lance("ours") if kind == "hnsw" else data.paimon("ours")
    flags = ["--type", kind, "--metric", data.metric, "--shard-rows", str(data.rows)]
    build = build_with_command(path, "v", *flags)
    option, widths = ("l_search", WIDTHS) if kind in GRAPHS else ("nprobe", PROBES)
    search, queries = lakedex_search(path, option), data.queries[:QUERIES]
    found = sweep(search, widths, queries, data.truth, recalls=(0.95, 0.995))
    width, qps = found.at()
    speeds = ["not reached"] * 2
    if qps:
        speeds = [f"{figure(qps)} /s", f"{figure(latencies(search, queries, width)[0])} µs"]
    size, best = index_megabytes(path), max(recall for _, recall, _ in found.points)
    return [
        f"`{kind}`",
        f"{figure(build.seconds)} s",
        f"{figure(size)} MiB",
        f"{best:.3f}",
        *speeds,
    ]
