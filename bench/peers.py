"""The IVF peers, and the stock readers of tables.

Builds use every core. A table's own tools are timed from files on disk to a committed index;
libraries start from an array that is already in memory.
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import Data, K, Search, Sweep, Timing, open_paimon, sweep, timed
from make_data import Array

PROBES = [
    2,
    4,
    8,
    12,
    16,
    24,
    32,
    48,
    64,
    96,
    128,
    192,
    256,
    320,
    384,
    512,
    768,
    1024,
    1536,
    2048,
    3072,
]
WIDTHS = [10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 900, 1280]


def paimon_build(path: Path, data: Data, kind: str, extra: dict[str, str]) -> None:
    options = {"dimension": str(data.dimension), "distance.metric": data.metric, **extra}
    prefixed = {f"{kind}.{key}": value for key, value in options.items()}
    open_paimon(path).create_global_index("v", index_type=kind, options=prefixed)


def paimon_search(path: Path, option: str = "ivf.nprobe") -> Search:
    """A width of 0 leaves pypaimon its default."""
    table = open_paimon(path)

    def search(queries: Array, width: int) -> list[list[int]]:
        call = table.new_batch_vector_search_builder().with_vector_column("v").with_limit(K)
        call = call.with_query_vectors(queries.tolist()).with_options(
            {option: str(width)} if width else {}
        )
        return [list(hits.results()) for hits in call.execute_batch_local()]

    return search


def lance_build(path: Path, data: Data, kind: str, extra: dict[str, Any]) -> None:
    import lance

    lance.dataset(path).create_index("v", kind, metric=data.metric, **extra)


def lance_search(path: Path, option: str = "nprobes", **fixed: int) -> Search:
    """One query at a time. A width of 0 leaves pylance its default."""
    import lance

    table = lance.dataset(path)

    def search(queries: Array, width: int) -> list[list[int]]:
        knobs = {option: width, **fixed} if width else fixed
        asks = ({"column": "v", "q": query, "k": K, **knobs} for query in queries)
        answers = (
            table.to_table(columns=["_distance"], with_row_id=True, nearest=ask) for ask in asks
        )
        return [answer["_rowid"].to_pylist() for answer in answers]

    return search


def lance_batch_search(path: Path) -> Search:
    import lance

    table = lance.dataset(path)

    def search(queries: Array, width: int) -> Array:
        ask = {"column": "v", "q": queries, "k": K, "nprobes": width}
        answer = table.to_table(columns=["_distance"], with_row_id=True, nearest=ask)
        return answer.sort_by("query_index")["_rowid"].to_numpy().reshape(len(queries), K)

    return search


def _list_count(data: Data) -> int:
    return 1 << round(math.log2(2 * math.sqrt(data.rows)))


def _rabitqlib(data: Data) -> tuple[Timing, Search]:
    import rabitqlib

    index = rabitqlib.IvfIndex(data.dimension, _list_count(data), nbits=7, metric=data.metric)
    index.cp.max_points_per_centroid = 64
    timing = timed(lambda base: index.add(base, fast_quantization=True), data.base())
    return timing, lambda queries, width: index.search(queries, K, width, num_threads=1)[0]


def _faiss(data: Data) -> tuple[Timing, Search]:
    """4-bit PQ FastScan, rescored from the raw vectors: the fastest of Faiss's IVF indexes here."""
    import faiss

    lists = _list_count(data)
    index = faiss.index_factory(data.dimension, f"IVF{lists},PQ{data.dimension // 2}x4fs,RFlat")
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.max_points_per_centroid, inverted.cp.use_super_kmeans = 64, True
    timing = timed(lambda base: (index.train(base[: 64 * lists]), index.add(base)), data.base())
    index.k_factor = 12 if data.dimension < 256 else 5
    faiss.omp_set_num_threads(1)

    def search(queries: Array, width: int) -> Array:
        inverted.nprobe = width
        return index.search(queries, K)[1]

    return timing, search


def _scann(data: Data) -> tuple[Timing, Search]:
    import scann

    built = []
    lists, by_dot = _list_count(data), data.metric == "cosine"

    def build(base: Array) -> None:
        builder = scann.scann_ops_pybind.builder(base, K, "dot_product" if by_dot else "squared_l2")
        builder = builder.tree(
            lists, 32, training_sample_size=64 * lists, spherical=by_dot, quantize_centroids=True
        )
        builder = builder.score_ah(
            2, anisotropic_quantization_threshold=0.2 if by_dot else math.nan
        )
        built.append(builder.reorder(150 if data.dimension < 256 else 50).build())

    timing = timed(build, data.base())
    return timing, lambda queries, width: built[0].search_batched(queries, leaves_to_search=width)[
        0
    ]


LIBRARIES: dict[str, Callable[[Data], tuple[Timing, Search]]] = {
    "Faiss": _faiss,
    "rabitqlib": _rabitqlib,
    "ScaNN": _scann,
}


def measure_library(name: str, data: Data) -> tuple[Timing, Sweep]:
    timing, search = LIBRARIES[name](data)
    return timing, sweep(search, PROBES, data.queries, data.truth)
