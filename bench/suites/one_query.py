"""One query, against libraries of any kind

The median time of a warm query from Python, on one core, at recall 0.95 for k = 10. The graphs
have 32 links a node, and the libraries' build lists are 100 long; `bench/graph_libraries.py` has
their other settings. Faiss is IVF with 4-bit PQ FastScan and rescoring. lakedex builds from a
Paimon table to a committed index, on every core. It was not tuned on `sentences`, which has only
the graph library that is fastest on `sift`.
"""

import math
from collections.abc import Iterator
from pathlib import Path

from data_sets import SCRATCH, Data, load
from graph_libraries import GRAPH_LIBRARIES, library_files
from harness import (
    Search,
    Sweep,
    apart,
    best_of_three,
    build_with_command,
    lakedex_search,
    latencies,
    sweep,
)
from libraries import try_lists, usual_lists
from peers import PROBES, WIDTHS
from plots import Curves, Plot
from results import Grid, Row, figure, speed_row, times_row

DATA_SETS = {"sift": [*GRAPH_LIBRARIES], "sentences": ["rabitqlib"]}
Figures = tuple[Sweep, float]
"""The batch searches, and the microseconds of one query."""


def measure(search: Search, widths: list[int], data: Data) -> Figures:
    found = sweep(search, widths, data.queries, data.truth)
    return found, latencies(search, data.queries, found.at()[0])[0] if found.qps else math.inf


def measure_ours(data: Data, kind: str) -> tuple[float, Figures]:
    is_graph = kind == "diskann"
    flags = ["--type", kind, "--shard-rows", str(data.rows), *["-o", "degree=32"] * is_graph]
    seconds = best_of_three(lambda: build_with_command(data.paimon("ours"), "v", *flags).seconds)
    search = lakedex_search(SCRATCH / "db.db" / "ours", "l_search" if is_graph else "nprobe")
    return seconds, measure(search, WIDTHS if is_graph else PROBES, data)


def measure_library(name: str, data: Data, path: Path) -> Figures:
    return measure(GRAPH_LIBRARIES[name][1](data, path), WIDTHS, data)


def run(quick: bool, data_set: str) -> Iterator[Grid | Row | Plot]:
    data = load(data_set, 6000 if quick else None)
    files = {name: library_files(name, data) for name in DATA_SETS[data_set]}
    (lists, ivf), (graph, diskann) = (apart(measure_ours, data, k) for k in ("ivf-rq", "diskann"))
    ours = {"lakedex ivf-rq": ivf, "lakedex diskann": diskann}
    theirs = {name: apart(measure_library, name, data, path) for name, path in files.items()}
    faiss = apart(try_lists, "Faiss", data, usual_lists(data))
    theirs["Faiss"] = faiss.best_at(0.95), faiss.latency[0]
    everyone = ours | theirs
    yield Grid(
        ["Index", "Batch, queries a second", "One query, µs"],
        [[name, figure(own[0].qps), figure(own[1])] for name, own in everyone.items()],
    )
    (time, kind), (their_time, peer) = (
        min((own[1], name) for name, own in side.items()) for side in (ours, theirs)
    )
    yield speed_row(f"One query, {kind}", time, peer, their_time, 2, "µs")
    yield times_row("Graph build", graph, "lakedex ivf-rq", lists, 8)
    curves = Curves(f"{data.name}: search", {name: own[0] for name, own in everyone.items()})
    yield Plot(f"any-{data.name}", "Every library: recall against speed", [curves])
