"""One query, against libraries of any kind

The median time of a warm query from Python, on one core, at recall 0.95 for k = 10. The graphs
have 32 links a node, and the libraries' build lists are 100 long; `bench/graph_libraries.py` has
their other settings. Faiss is IVF with 4-bit PQ FastScan and rescoring. lakedex builds from a
Paimon table to a committed index, and the libraries from an array in memory, on every core.
"""

import math
from collections.abc import Iterator

from data_sets import Data, load
from graph_libraries import GRAPH_LIBRARIES
from harness import Search, Sweep, apart, build_with_command, lakedex_search, latencies, sweep
from libraries import try_lists, usual_lists
from peers import PROBES, WIDTHS
from plots import Bars, Curves, Plot
from results import Grid, Row, figure, speed_row, times_row

DATA_SETS = ["sift", "sentences"]
Figures = tuple[float, Sweep, float]
"""The seconds to build, the batch searches, and the microseconds of one query."""


def measure(seconds: float, search: Search, widths: list[int], data: Data) -> Figures:
    found = sweep(search, widths, data.queries, data.truth)
    return (
        seconds,
        found,
        latencies(search, data.queries, found.at()[0])[0] if found.qps else math.inf,
    )


def measure_ours(data: Data, kind: str) -> Figures:
    is_graph, path = kind == "diskann", data.paimon("ours")
    flags = ["--type", kind, "--shard-rows", str(data.rows), *["-o", "degree=32"] * is_graph]
    seconds = build_with_command(path, "v", *flags).seconds
    search = lakedex_search(path, "l_search" if is_graph else "nprobe")
    return measure(seconds, search, WIDTHS if is_graph else PROBES, data)


def measure_library(name: str, data: Data) -> Figures:
    timing, search = GRAPH_LIBRARIES[name](data)
    return measure(timing.seconds, search, WIDTHS, data)


def run(quick: bool, data_set: str) -> Iterator[Grid | Row | Plot]:
    data = load(data_set, 6000 if quick else None)
    ours = {f"lakedex {kind}": apart(measure_ours, data, kind) for kind in ("ivf-rq", "diskann")}
    theirs = {name: apart(measure_library, name, data) for name in GRAPH_LIBRARIES}
    faiss = apart(try_lists, "Faiss", data, usual_lists(data))
    theirs["Faiss"] = faiss.seconds, faiss.best_at(0.95), faiss.latency[0]
    everyone = ours | theirs
    yield Grid(
        ["Index", "Build, s", "Batch, queries a second", "One query, µs"],
        [[name, *map(figure, (own[0], own[1].qps, own[2]))] for name, own in everyone.items()],
    )
    (time, kind), (their_time, peer) = (
        min((own[2], name) for name, own in side.items()) for side in (ours, theirs)
    )
    yield speed_row(f"One query, {kind}", time, peer, their_time, 2, "µs")
    lists, graph = (own[0] for own in ours.values())
    their_build, peer = min((theirs[name][0], name) for name in GRAPH_LIBRARIES)
    yield speed_row("Graph build", graph, peer, their_build, 2)
    yield times_row("Graph build", graph, "lakedex ivf-rq", lists, 8)
    panels: list[Curves | Bars] = [
        Curves(f"{data.name}: search", {name: own[1] for name, own in everyone.items()}),
        Bars(f"{data.name}: build", {name: own[0] for name, own in everyone.items()}),
    ]
    yield Plot(f"any-{data.name}", "Every library: recall against speed, and build times", panels)
