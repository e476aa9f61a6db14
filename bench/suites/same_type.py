"""Against Faiss's same type

`sift`, with 2,048 lists on both sides, warm, from Python on one core, for k = 10 at recall 0.95.
Both PQ indexes have 32 codes of 8 bits, and rescore from the raw vectors as many rows as is
quickest. The last rows force AVX2 on both sides, and set `ivf-rq` against 4-bit PQ FastScan.
"""

import os
from collections.abc import Iterator
from functools import partial
from unittest import mock

import numpy as np

from data_sets import Data, load
from harness import K, Search, Sweep, apart, build_with_command, latencies, sweep
from libraries import faiss_index, try_lists, usual_lists
from make_data import Array
from peers import PROBES
from results import Row, rate_row, speed_row

CODES = {"ivf-flat": "Flat", "ivf-sq": "SQ8", "ivf-pq": "PQ32np,RFlat"}
Figures = tuple[float, float, float]
"""The seconds to build, a batch's queries a second, and the microseconds of one query."""


def rescoring(kind: str) -> list[int]:
    return [10, 5, 20] if kind == "ivf-pq" else [0]


def best_of(seconds: float, searches: list[Search], data: Data) -> Figures:
    queries = data.queries
    sweeps: list[Sweep] = []
    for search in searches:
        sweeps.append(sweep(search, PROBES, queries, data.truth, rivals=sweeps))
    found, search = max(zip(sweeps, searches, strict=True), key=lambda pair: pair[0].qps)
    return seconds, found.qps, latencies(search, queries, found.at()[0])[0]


def measure_ours(data: Data, kind: str) -> Figures:
    import lakedex

    build = build_with_command(path := data.paimon("ours"), "v", "--type", kind)
    table = lakedex.open(path, threads=1)

    def search(refine: int, queries: Array, width: int) -> Array:
        hits = table.search("v", queries, k=K, refine=refine, options={"nprobe": width})
        return np.asarray(hits.row_ids)

    return best_of(build.seconds, [partial(search, factor) for factor in rescoring(kind)], data)


def measure_faiss(data: Data, kind: str) -> Figures:
    build, searches = faiss_index(data, usual_lists(data), CODES[kind], rescoring(kind))
    return best_of(build.seconds, searches, data)


def rows_of(name: str, ours: Figures, theirs: Figures, target: float) -> Iterator[Row]:
    yield speed_row(f"{name}: build", ours[0], "Faiss", theirs[0], 2)
    yield rate_row(f"{name}: batch", ours[1], "Faiss", theirs[1], target)
    yield speed_row(f"{name}: one query", ours[2], "Faiss", theirs[2], 2, "µs")


def run(quick: bool) -> Iterator[Row]:
    data = load("sift", 20_000 if quick else None)
    for kind in CODES:
        sides = apart(measure_ours, data, kind), apart(measure_faiss, data, kind)
        yield from rows_of(f"`{kind}`", *sides, 2)
    forced = {"LAKEDEX_SIMD": "avx2", "FAISS_SIMD_LEVEL": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}
    with mock.patch.dict(os.environ, forced):
        ours, trial = (
            apart(measure_ours, data, "ivf-rq"),
            apart(try_lists, "Faiss", data, usual_lists(data)),
        )
    yield from rows_of("`ivf-rq`, AVX2", ours, (trial.seconds, trial.qps(), trial.latency[0]), 3)
