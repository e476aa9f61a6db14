"""Packed bits

Each vector of a data set is turned into bits by the signs of a random projection. Both sides build
IVF over the bits: lakedex is the command with its defaults, from Parquet, and Faiss builds
`IndexBinaryIVF` with as many lists from an array in memory, each on every core. A search is a batch
on one core, at the width that gives recall 0.95. A hit counts if it is as near as the true tenth.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from data_sets import SCRATCH, load
from harness import K, Search, build_with_command, latencies, sweep, timed
from libraries import SAMPLE_ROWS_PER_LIST
from make_data import Array
from peers import PROBES
from results import Row, rate_row, speed_row

CASES = {"256": ("sift", 256, None), "1024": ("sift", 1024, 200_000)}


def run(quick: bool, cases: list[str] | None = None) -> Iterator[Row]:
    for case in cases or CASES:
        name, bits, rows = CASES[case]
        data = load(name, 50_000 if quick else rows)
        base = data.base()
        centre = base.mean(axis=0)
        planes = np.random.default_rng(0).normal(size=(data.dimension, bits)).astype(np.float32)
        base, queries = (
            np.concatenate(
                [
                    np.packbits((part - centre) @ planes > 0, axis=1)
                    for part in np.array_split(vectors, 20)
                ]
            )
            for vectors in (base, data.queries[:1000])
        )
        yield from compare(f"{data.rows:,} x {bits:,} bits", base, queries)


def counting_ties(distances: Callable[[Array, int], Array], tenth: Array) -> Search:
    """Names each hit by its rank if it is near enough, so that the truth is 0 to 9."""
    return lambda queries, width: np.where(
        distances(queries, width) <= tenth[: len(queries)], np.arange(K), -1
    )


def compare(label: str, base: Array, queries: Array) -> Iterator[Row]:
    import faiss
    import pyarrow as pa
    import pyarrow.parquet as pq

    import lakedex

    width, path = base.shape[1], SCRATCH / f"bits{base.shape[1]}.parquet"
    column = pa.FixedSizeBinaryArray.from_buffers(
        pa.binary(width), len(base), [None, pa.py_buffer(base)]
    )
    pq.write_table(pa.table({"v": column}), path)
    our_build = build_with_command(path, "v", "--metric", "hamming")
    table = lakedex.open(path, threads=1)

    lists = 1 << round(math.log2(2 * math.sqrt(len(base))))
    index = faiss.index_binary_factory(8 * width, f"BIVF{lists}")
    index.cp.max_points_per_centroid = SAMPLE_ROWS_PER_LIST
    their_build = timed(lambda: (index.train(base), index.add(base)))
    yield speed_row(f"{label}: build", our_build.seconds, "Faiss", their_build.seconds, 2)

    def ours(some: Array, probes: int) -> Array:
        return np.asarray(table.search("v", some, k=K, options={"nprobe": probes}).distances)

    def theirs(some: Array, probes: int) -> Array:
        index.nprobe = probes
        return np.asarray(index.search(some, K)[0])

    tenth = faiss.knn_hamming(queries, base, K)[0][:, -1:]
    truth = np.tile(np.arange(K), (len(queries), 1))
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    our_sweep = sweep(counting_ties(ours, tenth), PROBES, queries, truth)
    best = sweep(counting_ties(theirs, tenth), PROBES, queries, truth)
    yield rate_row(f"{label}: batch search", our_sweep.qps, "Faiss", best.qps, 2)
    our_time = latencies(ours, queries, our_sweep.at()[0])[0]
    their_time = latencies(theirs, queries, best.at()[0])[0]
    yield speed_row(f"{label}: one query", our_time, "Faiss", their_time, 2, "µs")
    faiss.omp_set_num_threads(threads)
