"""Graphs

k = 10, on the first 100,000 rows unless a row says otherwise. Each build is compared at the peer's
degree: 64 for pypaimon and Lumina (with a build list of 100), 40 for pylance, 32 for rabitqlib.
Builds by lakedex, pypaimon and pylance run from the files to a committed index; the libraries start
from an array in memory. Searches are warm and on one core; pylance and Lumina take one query at a
time.
"""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import (
    SCRATCH,
    Data,
    K,
    Row,
    Search,
    Sweep,
    Timing,
    apart,
    build_with_command,
    figure,
    lakedex_search,
    load,
    rate_row,
    speed_row,
    sweep,
    timed,
)
from peers import PROBES, lance_build, lance_search, paimon_build, paimon_search

WIDTHS = [10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 900, 1280]
STOCK_QUERIES = 200


def run(quick: bool) -> list[Row]:
    sets = [load("sift", 3000)] if quick else [load("sift", 100_000), load("phrases", 100_000)]
    comparisons = (on_paimon, on_lance, against_rabitqlib)
    rows = [row for data in sets for compare in comparisons for row in compare(data)]
    return rows if quick else rows + against_rabitqlib(load("sift"))


def label(data: Data, kind: str) -> str:
    return f"`{data.name}`{'' if data.rows <= 100_000 else ', all rows'}, `{kind}`"


def ours(path: Path, data: Data, kind: str, *flags: str) -> tuple[float, float]:
    """The seconds to build, and queries per second."""
    build = build_with_command(path, "v", "--type", kind, "--metric", data.metric, *flags)
    search = lakedex_search(path, "nprobe" if kind == "ivf-rq" else "l_search")
    widths = PROBES if kind == "ivf-rq" else WIDTHS
    return build.seconds, sweep(search, widths, data.queries, data.truth).qps


def slow_sweep(search: Search, data: Data) -> Sweep:
    return sweep(search, WIDTHS, data.queries[:STOCK_QUERIES], data.truth)


def reader_rows(name: str, qps: float, peer: str, on_ours: Sweep, on_theirs: Sweep) -> list[Row]:
    width, own_width = on_ours.at()[0] or np.inf, on_theirs.at()[0] or np.inf
    return [
        Row(
            f"{name}: {peer}'s search width for recall 0.95",
            figure(width),
            f"on its own graph: {figure(own_width)}",
            1 if width == own_width else width / own_width,
            1.2,
            at_most=True,
        ),
        rate_row(f"{name}: queries at recall 0.95", qps, peer, on_theirs.qps, 10),
    ]


def index_megabytes(path: Path) -> float:
    return sum(file.stat().st_size for file in (path / "index").iterdir()) / 2**20


def on_paimon(data: Data) -> list[Row]:
    name = label(data, "diskann")
    path, theirs, lists = (data.paimon(copy) for copy in ("ours", "theirs", "lists"))
    seconds, qps = ours(path, data, "diskann")
    ivf_seconds, ivf_qps = ours(lists, data, "ivf-rq")
    size, ivf_size = index_megabytes(path), index_megabytes(lists)
    stock = apart(timed, paimon_build, theirs, data, "diskann", {}, imports="pypaimon")
    sweeps = [slow_sweep(paimon_search(p, "diskann.l_search"), data) for p in (path, theirs)]
    lumina, lumina_sweep = apart(measure, lumina_graph, data)
    return [
        speed_row(f"{name}: build", seconds, "pypaimon", stock.seconds, 10),
        speed_row(f"{name}: build", seconds, "Lumina", lumina.seconds, 10),
        *reader_rows(name, qps, "pypaimon", *sweeps),
        rate_row(f"{name}: queries at recall 0.95", qps, "Lumina", lumina_sweep.qps, 10),
        speed_row(f"{name}: build", seconds, "our `ivf-rq`", ivf_seconds),
        speed_row(f"{name}: size", size, "our `ivf-rq`", ivf_size, unit="MiB"),
        rate_row(f"{name}: queries at recall 0.95", qps, "our `ivf-rq`", ivf_qps),
    ]


def on_lance(data: Data) -> list[Row]:
    name, path, theirs = label(data, "hnsw"), data.lance("ours"), data.lance("theirs")
    seconds, qps = ours(path, data, "hnsw")
    stock = apart(timed, lance_build, theirs, data, "IVF_HNSW_SQ", {}, imports="lance")
    sweeps = [slow_sweep(lance_search(p, "ef", nprobes=1), data) for p in (path, theirs)]
    return [
        speed_row(f"{name}: build", seconds, "pylance", stock.seconds, 3),
        *reader_rows(name, qps, "pylance", *sweeps),
    ]


def against_rabitqlib(data: Data) -> list[Row]:
    name = f"{label(data, 'diskann')} of degree 32"
    flags = ("-o", "degree=32", "--shard-rows", str(data.rows))
    seconds, qps = ours(data.paimon("ours"), data, "diskann", *flags)
    build, found = apart(measure, rabitqlib_graph, data)
    return [
        speed_row(f"{name}: build", seconds, "rabitqlib", build.seconds, 2),
        rate_row(f"{name}: queries at recall 0.95", qps, "rabitqlib", found.qps),
    ]


def measure(build: Callable[[Data], tuple[Timing, Search]], data: Data) -> tuple[Timing, Sweep]:
    timing, search = build(data)
    return timing, sweep(search, WIDTHS, data.queries, data.truth)


def rabitqlib_graph(data: Data) -> tuple[Timing, Search]:
    import rabitqlib

    index = rabitqlib.SymqgIndex(data.dimension, metric=data.metric)
    timing = timed(index.add, data.base())
    return timing, lambda queries, width: index.search(queries, K, width, num_threads=1)[0]


def lumina_graph(data: Data) -> tuple[Timing, Search]:
    from lumina_data import LuminaBuilder, LuminaSearcher

    path, base = str(SCRATCH / "graph.lmi"), data.base()
    common = {
        "index.type": "diskann",
        "index.dimension": str(data.dimension),
        "distance.metric": "l2" if data.metric == "l2" else "inner_product",
    }
    options = common | {
        "encoding.type": "pq",
        "encoding.pq.m": "64",
        "diskann.build.neighbor_count": "64",
        "diskann.build.ef_construction": "100",
        "diskann.build.thread_count": str(os.cpu_count()),
    }

    def build() -> None:
        with LuminaBuilder(options) as builder:
            builder.pretrain_numpy(base)
            builder.insert_numpy(base, np.arange(len(base), dtype=np.uint64))
            builder.dump(path)

    timing, searcher = timed(build), LuminaSearcher(common)
    searcher.open(path)
    knobs = {"search.parallel_number": "1"}
    return timing, lambda queries, width: [
        searcher.search_numpy(query[None], K, knobs | {"diskann.search.list_size": str(width)})[1][
            0
        ]
        for query in queries
    ]
