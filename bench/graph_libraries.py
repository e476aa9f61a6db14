"""The graph libraries. All have 32 links a node, and the compression that their authors advise for
speed. Each takes minutes to build, so its files are kept beside the data set."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from data_sets import SCRATCH, Data
from harness import K, Search, apart
from make_data import Array

DEGREE, BUILD_WIDTH = 32, 100


def build_rabitqlib(data: Data, path: Path) -> None:
    import rabitqlib

    index = rabitqlib.SymqgIndex(data.dimension, metric=data.metric)
    index.add(data.base())
    index.save(path)


def rabitqlib_search(index: Any) -> Search:
    return lambda queries, width: index.search(queries, K, width, num_threads=1)[0]


def open_rabitqlib(_: Data, path: Path) -> Search:
    import rabitqlib

    return rabitqlib_search(rabitqlib.SymqgIndex.load(path))


def svs_distance(data: Data) -> Any:
    import svs

    return svs.DistanceType.L2 if data.metric == "l2" else svs.DistanceType.MIP


def build_svs(data: Data, path: Path) -> None:
    """Halves, since its LVQ and LeanVec run only on Intel's processors."""
    import svs

    settings = svs.VamanaBuildParameters(graph_max_degree=DEGREE, window_size=BUILD_WIDTH)
    halves = data.base().astype(np.float16)
    index = svs.Vamana.build(settings, halves, svs_distance(data), os.cpu_count())
    path.mkdir()
    index.save(*(str(path / part) for part in ("config", "graph", "data")))


def open_svs(data: Data, path: Path) -> Search:
    import svs

    index = svs.Vamana(
        str(path / "config"),
        svs.GraphLoader(str(path / "graph")),
        svs.VectorDataLoader(str(path / "data"), svs.DataType.float16, data.dimension),
        svs_distance(data),
    )

    def search(queries: Array, width: int) -> Array:
        index.search_window_size = width
        return index.search(queries, K)[0]

    return search


def new_vsag(data: Data) -> Any:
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
    return pyvsag.Index("hgraph", json.dumps(settings | {"index_param": graph}))


def build_vsag(data: Data, path: Path) -> None:
    index = new_vsag(data)
    index.build(data.base(), np.arange(data.rows), data.rows, data.dimension)
    index.save(str(path))


def open_vsag(data: Data, path: Path) -> Search:
    index = new_vsag(data)
    index.load(str(path))

    def search(queries: Array, width: int) -> list[Array]:
        knobs = f'{{"hgraph": {{"ef_search": {width}}}}}'
        return [index.knn_search(query, K, knobs)[0] for query in queries]

    return search


def build_zvec(data: Data, path: Path) -> None:
    """HNSW on bytes."""
    import zvec

    zvec.init(optimize_threads=os.cpu_count())
    graph = zvec.HnswIndexParam(
        zvec.MetricType.L2 if data.metric == "l2" else zvec.MetricType.IP,
        m=DEGREE // 2,
        ef_construction=BUILD_WIDTH,
        quantize_type=zvec.QuantizeType.INT8,
        use_contiguous_memory=True,
    )
    column = zvec.VectorSchema("v", zvec.DataType.VECTOR_FP32, data.dimension, index_param=graph)
    rows = zvec.create_and_open(str(path), zvec.CollectionSchema("rows", vectors=column))
    base = data.base()
    for first in range(0, data.rows, 1000):
        some = enumerate(base[first : first + 1000].tolist(), first)
        rows.insert([zvec.Doc(id=str(row), vectors={"v": vector}) for row, vector in some])
    rows.optimize()
    rows.flush()


def open_zvec(_: Data, path: Path) -> Search:
    import zvec

    zvec.init(query_threads=1)
    rows = zvec.open(str(path), zvec.CollectionOption(read_only=True))

    def search(queries: Array, width: int) -> list[list[str]]:
        knobs = zvec.HnswQueryParam(ef=width)
        asks = (zvec.Query(field_name="v", vector=query, param=knobs) for query in queries)
        return [[hit.id for hit in rows.query(ask, topk=K, output_fields=[])] for ask in asks]

    return search


def build_usearch(data: Data, path: Path) -> None:
    """With its default element type for the processor."""
    from usearch.index import Index

    metric = "l2sq" if data.metric == "l2" else "ip"
    index = Index(
        ndim=data.dimension, metric=metric, connectivity=DEGREE // 2, expansion_add=BUILD_WIDTH
    )
    index.add(np.arange(data.rows), data.base())
    index.save(path)


def open_usearch(_: Data, path: Path) -> Search:
    from usearch.index import Index

    index = Index.restore(path)

    def search(queries: Array, width: int) -> Array:
        index.expansion_search = width
        return index.search(queries, K, threads=1).keys.reshape(len(queries), -1)

    return search


GRAPH_LIBRARIES: dict[str, tuple[Callable[[Data, Path], None], Callable[[Data, Path], Search]]] = {
    "rabitqlib": (build_rabitqlib, open_rabitqlib),
    "SVS": (build_svs, open_svs),
    "VSAG": (build_vsag, open_vsag),
    "zvec": (build_zvec, open_zvec),
    "USearch": (build_usearch, open_usearch),
}


def library_files(name: str, data: Data) -> Path:
    """Builds them on first use."""
    path = data.folder / f"rows{data.rows}.{name.lower()}"
    if not path.exists():
        apart(GRAPH_LIBRARIES[name][0], data, SCRATCH / path.name)
        (SCRATCH / path.name).rename(path)
    return path
