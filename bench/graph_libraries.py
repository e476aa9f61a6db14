"""The graph libraries. Each starts from an array in memory, builds on every core, and searches on
one. All have 32 links a node, and the compression that their authors advise for speed."""

import json
import os
from collections.abc import Callable

import numpy as np

from data_sets import SCRATCH, Data
from harness import K, Search, Timing, timed
from make_data import Array

DEGREE, BUILD_WIDTH = 32, 100


def rabitqlib_graph(data: Data) -> tuple[Timing, Search]:
    import rabitqlib

    index = rabitqlib.SymqgIndex(data.dimension, metric=data.metric)
    timing = timed(index.add, data.base())
    return timing, lambda queries, width: index.search(queries, K, width, num_threads=1)[0]


def svs_graph(data: Data) -> tuple[Timing, Search]:
    """Halves, since its LVQ and LeanVec run only on Intel's processors."""
    import svs

    built = []
    settings = svs.VamanaBuildParameters(graph_max_degree=DEGREE, window_size=BUILD_WIDTH)
    distance = svs.DistanceType.L2 if data.metric == "l2" else svs.DistanceType.MIP
    timing = timed(
        lambda base: built.append(svs.Vamana.build(settings, base, distance, os.cpu_count())),
        data.base().astype(np.float16),
    )
    index = built[0]
    index.num_threads = 1

    def search(queries: Array, width: int) -> Array:
        index.search_window_size = width
        return index.search(queries, K)[0]

    return timing, search


def vsag_graph(data: Data) -> tuple[Timing, Search]:
    """HGraph on bytes, rescored from floats."""
    import pyvsag

    pyvsag.set_logger_off()
    graph = {
        "base_quantization_type": "sq8_uniform",
        "use_reorder": True,
        "precise_quantization_type": "fp32",
        "max_degree": DEGREE,
        "ef_construction": BUILD_WIDTH,
        "build_thread_count": os.cpu_count(),
    }
    metric = "l2" if data.metric == "l2" else "ip"
    settings = {"dtype": "float32", "metric_type": metric, "dim": data.dimension}
    index = pyvsag.Index("hgraph", json.dumps(settings | {"index_param": graph}))
    timing = timed(index.build, data.base(), np.arange(data.rows), data.rows, data.dimension)

    def search(queries: Array, width: int) -> list[Array]:
        knobs = f'{{"hgraph": {{"ef_search": {width}}}}}'
        return [index.knn_search(query, K, knobs)[0] for query in queries]

    return timing, search


def zvec_graph(data: Data) -> tuple[Timing, Search]:
    """HNSW on bytes. Its build is `optimize`, after the rows have been inserted."""
    import zvec

    zvec.init(query_threads=1, optimize_threads=os.cpu_count())
    graph = zvec.HnswIndexParam(
        zvec.MetricType.L2 if data.metric == "l2" else zvec.MetricType.IP,
        m=DEGREE // 2,
        ef_construction=BUILD_WIDTH,
        quantize_type=zvec.QuantizeType.INT8,
        use_contiguous_memory=True,
    )
    column = zvec.VectorSchema("v", zvec.DataType.VECTOR_FP32, data.dimension, index_param=graph)
    rows = zvec.create_and_open(
        str(SCRATCH / "zvec"), zvec.CollectionSchema("rows", vectors=column)
    )
    base = data.base()
    for first in range(0, data.rows, 1000):
        some = enumerate(base[first : first + 1000].tolist(), first)
        rows.insert([zvec.Doc(id=str(row), vectors={"v": vector}) for row, vector in some])

    def search(queries: Array, width: int) -> list[list[str]]:
        knobs = zvec.HnswQueryParam(ef=width)
        asks = (zvec.Query(field_name="v", vector=query, param=knobs) for query in queries)
        return [[hit.id for hit in rows.query(ask, topk=K, output_fields=[])] for ask in asks]

    return timed(rows.optimize), search


def usearch_graph(data: Data) -> tuple[Timing, Search]:
    """With its default element type for the processor."""
    from usearch.index import Index

    metric = "l2sq" if data.metric == "l2" else "ip"
    index = Index(
        ndim=data.dimension, metric=metric, connectivity=DEGREE // 2, expansion_add=BUILD_WIDTH
    )
    timing = timed(index.add, np.arange(data.rows), data.base())

    def search(queries: Array, width: int) -> Array:
        index.expansion_search = width
        return index.search(queries, K, threads=1).keys.reshape(len(queries), -1)

    return timing, search


GRAPH_LIBRARIES: dict[str, Callable[[Data], tuple[Timing, Search]]] = {
    "rabitqlib": rabitqlib_graph,
    "SVS": svs_graph,
    "VSAG": vsag_graph,
    "zvec": zvec_graph,
    "USearch": usearch_graph,
}
