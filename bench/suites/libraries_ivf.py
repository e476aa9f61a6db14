"""IVF against libraries

`ivf-rq` on Paimon, k = 10. lakedex builds from zstd Parquet files to a committed index, with its
defaults; for recall 0.99 it has `bits=8`. The libraries start from an array in memory. Faiss has
4-bit PQ FastScan and ScaNN its own 4-bit codes, both rescored from raw vectors; rabitqlib has 8
bits and its fast encoding. Each library is tried with several list counts and amounts of rescoring,
and every figure is its best. lakedex's are the best of three, one before each library, and so is a
library's build of under 20 seconds. Searches are warm and from Python, on one core: 1,000 queries
in one batch, or one at a time at recall 0.95. Latencies are the best of up to five passes.
SuperKMeans only trains and assigns, with its quickest quantiser, and is set against lakedex's whole
build. lakedex was tuned on `sift` and `phrases` alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from data_sets import Data, load
from harness import (
    Sweep,
    apart,
    build_with_command,
    lakedex_search,
    latencies,
    sweep,
)
from libraries import LIBRARIES, RECALLS, Trial, best_build, time_superkmeans, tune
from peers import PROBES
from plots import Bars, Curves, Plot
from results import Row, rate_row, speed_row

DATA_SETS = ["sift", "phrases", "fashion", "glosses"]
TARGETS = {0.95: 4, 0.99: 2}


@dataclass
class Ours:
    seconds: float
    found: Sweep
    latency: tuple[float, float]


def run(quick: bool, data_set: str) -> Iterator[Row | Plot]:
    data = load(data_set, 6000 if quick else None)
    trials, tries = {}, []
    for library in LIBRARIES:
        tries.append({0.95: measure_ours(data), 0.99: measure_ours(data, "-o", "bits=8")})
        trials[library] = tune(library, data)
    ours = {recall: best_of([each[recall] for each in tries], recall) for recall in RECALLS}
    builds = {
        name: best_build(name, data, min(tried, key=lambda trial: trial.seconds))
        for name, tried in trials.items()
    }
    quickest = min(builds, key=builds.__getitem__)
    seconds = ours[0.95].seconds
    yield speed_row(f"`{data.name}`: build", seconds, quickest, builds[quickest], 4)
    clustering, quantiser = apart(time_superkmeans, data)
    yield speed_row(
        f"`{data.name}`: build", seconds, f"SuperKMeans ({quantiser}), clustering alone", clustering
    )
    for library, tried in trials.items():
        yield from search_rows(data, ours, library, tried)
    best = {name: max(tried, key=Trial.qps).best_at(0.95) for name, tried in trials.items()}
    panels: list[Curves | Bars] = [
        Curves(f"{data.name}: search", {"lakedex": ours[0.95].found, **best}),
        Bars(f"{data.name}: build", {"lakedex": seconds, **builds}),
    ]
    yield Plot(f"ivf-{data.name}", "IVF: recall against speed, and build times", panels)


def measure_ours(data: Data, *flags: str) -> Ours:
    seconds = build_with_command(path := data.paimon("ours"), "v", *flags).seconds
    search = lakedex_search(path)
    found = sweep(search, PROBES, data.queries, data.truth, RECALLS)
    return Ours(seconds, found, latencies(search, data.queries, found.at()[0]))


def best_of(tries: list[Ours], recall: float) -> Ours:
    return Ours(
        min(each.seconds for each in tries),
        max((each.found for each in tries), key=lambda found: found.at(recall)[1]),
        min(each.latency for each in tries),
    )


def search_rows(
    data: Data, ours: dict[float, Ours], library: str, tried: list[Trial]
) -> Iterator[Row]:
    for recall, target in TARGETS.items():
        qps, lists = max((trial.qps(recall), trial.lists) for trial in tried)
        measure, peer = f"`{data.name}`: batch at recall {recall}", f"{library}, {lists:,} lists"
        yield rate_row(measure, ours[recall].found.at(recall)[1], peer, qps, target)
    for at, statistic in enumerate(["median", "99th percentile"]):
        theirs = min(trial.latency[at] for trial in tried)
        measure = f"`{data.name}`: one query, {statistic}"
        yield speed_row(measure, ours[0.95].latency[at], library, theirs, 2, "µs")
