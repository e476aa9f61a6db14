"""The IVF libraries. Each starts from an array that is already in memory and builds on every core,
and gets the list count and the amount of rescoring that serve it best."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from data_sets import Data
from harness import K, Search, Sweep, Timing, apart, best_of_three, latencies, sweep, timed
from make_data import Array
from peers import PROBES

RECALLS = (0.95, 0.99)
RESCORED_PER_HIT = (12, 5, 25, 2)
SAMPLE_ROWS_PER_LIST = 64


def rabitqlib_index(data: Data, lists: int) -> tuple[Timing, list[Search]]:
    import rabitqlib

    index = rabitqlib.IvfIndex(data.dimension, lists, nbits=8, metric=data.metric)
    index.cp.max_points_per_centroid = SAMPLE_ROWS_PER_LIST
    timing = timed(lambda base: index.add(base, fast_quantization=True), data.base())
    return timing, [lambda queries, width: index.search(queries, K, width, num_threads=1)[0]]


def faiss_index(
    data: Data, lists: int, codes: str = "", factors: Sequence[int] = RESCORED_PER_HIT
) -> tuple[Timing, list[Search]]:
    """By default 4-bit PQ FastScan with rescoring: the fastest of Faiss's IVF indexes here."""
    import faiss

    codes = codes or f"PQ{data.dimension // 2}x4fs,RFlat"
    index = faiss.index_factory(data.dimension, f"IVF{lists},{codes}")
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.max_points_per_centroid, inverted.cp.use_super_kmeans = SAMPLE_ROWS_PER_LIST, True
    sample = SAMPLE_ROWS_PER_LIST * lists
    timing = timed(lambda base: (index.train(base[:sample]), index.add(base)), data.base())
    faiss.omp_set_num_threads(1)

    def search(factor: int, queries: Array, width: int) -> Array:
        inverted.nprobe = width
        if factor:
            index.k_factor = factor
        return index.search(queries, K)[1]

    return timing, [partial(search, factor) for factor in factors]


def scann_index(data: Data, lists: int) -> tuple[Timing, list[Search]]:
    import scann

    built, by_dot = [], data.metric == "cosine"
    sample, threshold = SAMPLE_ROWS_PER_LIST * lists, 0.2 if by_dot else math.nan

    def build(base: Array) -> None:
        steps = scann.scann_ops_pybind.builder(base, K, "dot_product" if by_dot else "squared_l2")
        steps = steps.tree(
            lists, 32, training_sample_size=sample, spherical=by_dot, quantize_centroids=True
        )
        steps = steps.score_ah(2, anisotropic_quantization_threshold=threshold)
        built.append(steps.reorder(K).build())

    def search(factor: int, queries: Array, width: int) -> Array:
        knobs = {"pre_reorder_num_neighbors": factor * K, "leaves_to_search": min(width, lists)}
        return built[0].search_batched(queries, **knobs)[0]

    return timed(build, data.base()), [partial(search, factor) for factor in RESCORED_PER_HIT]


def usual_lists(data: Data) -> int:
    return 1 << round(math.log2(2 * math.sqrt(data.rows)))


def time_superkmeans(data: Data) -> tuple[float, str]:
    """The least time to find lakedex's number of lists and assign every row, and its quantiser."""
    from superkmeans import SuperKMeans

    base = data.base()

    def cluster(quantiser: str) -> None:
        kmeans = SuperKMeans(
            usual_lists(data),
            data.dimension,
            hierarchical=True,
            quantizer=quantiser,
            max_points_per_cluster=SAMPLE_ROWS_PER_LIST,
        )
        assign = kmeans.assign if quantiser == "f32" else kmeans.quantized_assign
        assign(base, kmeans.train(base))

    return min((timed(cluster, each).seconds, each) for each in ("f32", "sq8", "rabitq"))


LIBRARIES: dict[str, Callable[[Data, int], tuple[Timing, list[Search]]]] = {
    "Faiss": faiss_index,
    "rabitqlib": rabitqlib_index,
    "ScaNN": scann_index,
}


@dataclass
class Trial:
    """A library with one list count."""

    lists: int
    seconds: float
    sweeps: list[Sweep]
    latency: tuple[float, float]

    def best_at(self, recall: float) -> Sweep:
        return max(self.sweeps, key=lambda found: found.at(recall)[1])

    def qps(self, recall: float = RECALLS[0]) -> float:
        return self.best_at(recall).at(recall)[1]


def try_lists(name: str, data: Data, lists: int) -> Trial:
    timing, searches = LIBRARIES[name](data, lists)
    sweeps: list[Sweep] = []
    for search in searches:
        sweeps.append(sweep(search, PROBES, data.queries, data.truth, RECALLS, sweeps))
    found, search = max(zip(sweeps, searches, strict=True), key=lambda pair: pair[0].qps)
    latency = latencies(search, data.queries, found.at()[0]) if found.qps else (math.inf, math.inf)
    return Trial(lists, timing.seconds, sweeps, latency)


def time_build(name: str, data: Data, lists: int) -> float:
    return LIBRARIES[name](data, lists)[0].seconds


def best_build(name: str, data: Data, trial: Trial) -> float:
    """Times a trial's build again, as often as lakedex's is."""
    known = [trial.seconds]
    return best_of_three(
        lambda: known.pop() if known else apart(time_build, name, data, trial.lists)
    )


def tune(name: str, data: Data) -> list[Trial]:
    """Doubles the list count, or else halves it, while that gains a twentieth at recall 0.95."""
    best = apart(try_lists, name, data, usual_lists(data))
    trials = [best]
    for factor in (2, 0.5):
        while 16 <= (lists := int(best.lists * factor)) <= data.rows // SAMPLE_ROWS_PER_LIST:
            trials.append(apart(try_lists, name, data, lists))
            if trials[-1].qps() <= 1.05 * best.qps():
                break
            best = trials[-1]
        if best is not trials[0]:
            break
    return trials
