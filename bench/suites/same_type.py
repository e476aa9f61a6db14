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
from harness import K, Search, apart, build_with_command, latencies, sweep, timed
from libraries import SAMPLE_ROWS_PER_LIST, try_lists, usual_lists
from make_data import Array
from peers import PROBES
from results import Row, rate_row, speed_row

CODES = {"ivf-flat": "Flat", "ivf-sq": "SQ8", "ivf-pq": "PQ32np,RFlat"}
RESCORED, QUERIES = (5, 3, 10), 500
Figures = tuple[float, float, float]
"""The seconds to build, a batch's queries a second, and the microseconds of one query."""


def best_of(seconds: float, searches: list[Search], data: Data) -> Figures:
    queries = data.queries[:QUERIES]
    sweeps = [sweep(search, PROBES, queries, data.truth) for search in searches]
    found, search = max(zip(sweeps, searches, strict=True), key=lambda pair: pair[0].qps)
    return seconds, found.qps, latencies(search, queries, found.at()[0])[0]


def measure_ours(data: Data, kind: str) -> Figures:
    import lakedex

    build = build_with_command(path := data.paimon("ours"), "v", "--type", kind)
    table = lakedex.open(path, threads=1)

    def search(refine: int, queries: Array, width: int) -> Array:
        hits = table.search("v", queries, k=K, refine=refine, options={"nprobe": width})
        return np.asarray(hits.row_ids)

    factors = RESCORED if kind == "ivf-pq" else [0]
    return best_of(build.seconds, [partial(search, factor) for factor in factors], data)


def measure_faiss(data: Data, kind: str) -> Figures:
    import faiss

    lists = usual_lists(data)
    index = faiss.index_factory(data.dimension, f"IVF{lists},{CODES[kind]}")
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.max_points_per_centroid, inverted.cp.use_super_kmeans = SAMPLE_ROWS_PER_LIST, True
    sample = SAMPLE_ROWS_PER_LIST * lists
    build = timed(lambda base: (index.train(base[:sample]), index.add(base)), data.base())
    faiss.omp_set_num_threads(1)

    def search(factor: int, queries: Array, width: int) -> Array:
        inverted.nprobe = width
        if factor:
            index.k_factor = factor
        return index.search(queries, K)[1]

    factors = RESCORED if kind == "ivf-pq" else [0]
    return best_of(build.seconds, [partial(search, factor) for factor in factors], data)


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
