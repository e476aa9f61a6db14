"""The tables' own tools. Their builds use every core, from files on disk to a committed index."""

from pathlib import Path
from typing import Any

from data_sets import Data, open_paimon
from harness import K, Search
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
