"""Graphs

k = 10, on the first 100,000 rows. Each build is compared at the peer's
degree: 64 for pypaimon and Lumina (with a build list of 100), 40 for pylance, 32 for rabitqlib.
Builds by lakedex, pypaimon and pylance run from the files to a committed index; the libraries start
from an array in memory. Searches are warm and on one core. lakedex and rabitqlib take a batch of
1,000 queries and pypaimon one of 200; pylance and Lumina take one query at a time.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from data_sets import SCRATCH, Data, load
from graph_libraries import rabitqlib_search
from harness import (
    K,
    Search,
    Sweep,
    Timing,
    apart,
    build_with_command,
    lakedex_search,
    sweep,
    timed,
)
from make_data import Array
from peers import WIDTHS, lance_build, lance_search, paimon_build, paimon_search
from plots import Bars, Curves, Plot
from results import Row, figure, rate_row, speed_row

STOCK_QUERIES = 200
RECALLS = (0.95, 0.99)


@dataclass
class Contest:
    """The builders and searchers of one data set."""

    data: Data
    seconds: dict[str, float] = field(default_factory=dict)
    sweeps: dict[str, Sweep] = field(default_factory=dict)

    def enter(self, name: str, build: Timing, found: Sweep) -> tuple[float, float]:
        """Returns the seconds to build, and the queries per second."""
        self.seconds[name], self.sweeps[name] = build.seconds, found
        return build.seconds, found.qps

    def enter_ours(self, name: str, path: Path, kind: str, *flags: str) -> tuple[float, float]:
        data = self.data
        build = build_with_command(path, "v", "--type", kind, "--metric", data.metric, *flags)
        found = sweep(lakedex_search(path, "l_search"), WIDTHS, data.queries, data.truth, RECALLS)
        return self.enter(f"lakedex {name}", build, found)


def run(quick: bool) -> Iterator[Row | Plot]:
    sets = [load("sift", 3000)] if quick else [load("sift", 100_000), load("phrases", 100_000)]
    contests = [Contest(data) for data in sets]
    for contest in contests:
        for compare in (on_paimon, on_lance, against_rabitqlib):
            yield from compare(contest)
    curves = [Curves(contest.data.name, contest.sweeps) for contest in contests]
    yield Plot("graph-search", "Recall against speed for graphs", curves)
    bars = [Bars(contest.data.name, contest.seconds) for contest in contests]
    yield Plot("graph-build", "Build times of graphs", bars)


def label(data: Data, kind: str) -> str:
    return f"`{data.name}`, `{kind}`"


def slow_sweep(search: Search, data: Data) -> Sweep:
    return sweep(search, WIDTHS, data.queries[:STOCK_QUERIES], data.truth, RECALLS)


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


def on_paimon(contest: Contest) -> Iterator[Row]:
    data = contest.data
    name, path, theirs = label(data, "diskann"), data.paimon("ours"), data.paimon("theirs")
    seconds, qps = contest.enter_ours("diskann", path, "diskann")
    stock = apart(timed, paimon_build, theirs, data, "diskann", {}, imports="pypaimon")
    sweeps = [slow_sweep(paimon_search(p, "diskann.l_search"), data) for p in (path, theirs)]
    contest.enter("pypaimon", stock, sweeps[1])
    yield speed_row(f"{name}: build", seconds, "pypaimon", stock.seconds, 10)
    yield from reader_rows(name, qps, "pypaimon", *sweeps)
    lumina_seconds, lumina_qps = contest.enter("Lumina", *apart(measure, lumina_graph, data))
    yield speed_row(f"{name}: build", seconds, "Lumina", lumina_seconds, 10)
    yield rate_row(f"{name}: queries at recall 0.95", qps, "Lumina", lumina_qps, 10)


def on_lance(contest: Contest) -> Iterator[Row]:
    data = contest.data
    name, path, theirs = label(data, "hnsw"), data.lance("ours"), data.lance("theirs")
    seconds, qps = contest.enter_ours("hnsw", path, "hnsw")
    stock = apart(timed, lance_build, theirs, data, "IVF_HNSW_SQ", {}, imports="lance")
    sweeps = [slow_sweep(lance_search(p, "ef", nprobes=1), data) for p in (path, theirs)]
    contest.enter("pylance", stock, sweeps[1])
    yield speed_row(f"{name}: build", seconds, "pylance", stock.seconds, 3)
    yield from reader_rows(name, qps, "pylance", *sweeps)


def against_rabitqlib(contest: Contest) -> Iterator[Row]:
    data = contest.data
    name = f"{label(data, 'diskann')} of degree 32"
    flags = ("-o", "degree=32", "--shard-rows", str(data.rows))
    seconds, qps = contest.enter_ours("degree 32", data.paimon("ours"), "diskann", *flags)
    their_seconds, their_qps = contest.enter("rabitqlib", *apart(measure, rabitqlib_graph, data))
    yield speed_row(f"{name}: build", seconds, "rabitqlib", their_seconds, 2)
    yield rate_row(f"{name}: queries at recall 0.95", qps, "rabitqlib", their_qps, 1)


def rabitqlib_graph(data: Data) -> tuple[Timing, Search]:
    import rabitqlib

    index = rabitqlib.SymqgIndex(data.dimension, metric=data.metric)
    return timed(index.add, data.base()), rabitqlib_search(index)


def measure(build: Callable[[Data], tuple[Timing, Search]], data: Data) -> tuple[Timing, Sweep]:
    timing, search = build(data)
    return timing, sweep(search, WIDTHS, data.queries, data.truth, RECALLS)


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

    def search(queries: Array, width: int) -> list[Array]:
        knobs = {"search.parallel_number": "1", "diskann.search.list_size": str(width)}
        return [searcher.search_numpy(query[None], K, knobs)[1][0] for query in queries]

    return timing, search
