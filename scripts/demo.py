"""`make demo`: pypaimon writes Fashion-MNIST, lakedex indexes it, and both search the index.

Then comes a hybrid search, by keywords and vectors, of WordNet's definitions.
"""

import gzip
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from demo_words import write_animals
from numpy.typing import NDArray
from pypaimon import CatalogFactory, Schema

import lakedex

# No client asks a cloud's metadata service for credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
)

IMAGES = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
LABELS = "t-shirt trouser pullover dress coat sandal shirt sneaker bag boot"
PIXELS = 28 * 28
K = 10
QUERIES = 1000
STOCK_QUERIES = 20


def step(title: str) -> None:
    print(f"\n== {title}", flush=True)


def run(*arguments: object) -> None:
    words = ["lakedex", *map(str, arguments)]
    print("$", shlex.join(words), flush=True)
    subprocess.run(words, check=True)


def read_idx(name: str, header_size: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress((IMAGES / name).read_bytes()), np.uint8)[header_size:]


def read_images(split: str) -> NDArray[np.float32]:
    return read_idx(f"{split}-images-idx3-ubyte.gz", 16).reshape(-1, PIXELS).astype(np.float32)


def write_table(catalog: Any, images: NDArray[np.float32]) -> None:
    rows = pa.table(
        {
            "label": pa.array(LABELS.split()).take(read_idx("train-labels-idx1-ubyte.gz", 8)),
            "pixels": pa.FixedSizeListArray.from_arrays(images.ravel(), PIXELS),
        }
    )
    options = {
        "row-tracking.enabled": "true",
        "data-evolution.enabled": "true",
        "fields.pixels.distance.metric": "l2",
    }
    catalog.create_database("demo", True)
    catalog.create_table(
        "demo.fashion", Schema.from_pyarrow_schema(rows.schema, options=options), False
    )
    builder = catalog.get_table("demo.fashion").new_batch_write_builder()
    writer = builder.new_write()
    writer.write_arrow(rows)
    builder.new_commit().commit(writer.prepare_commit())
    writer.close()


def true_neighbours(images: NDArray[np.float32], queries: NDArray[np.float32]) -> list[set[int]]:
    """By NumPy alone. The table was written in one go, so a row's id is its position."""
    distances = (images**2).sum(axis=1) - 2 * queries @ images.T
    return [set(np.argpartition(row, K)[:K].tolist()) for row in distances]


def report(who: str, seconds: float, found: list[Iterable[int]], truth: list[set[int]]) -> float:
    hits = sum(len(true.intersection(row)) for row, true in zip(found, truth, strict=False))
    recall = hits / (K * len(found))
    print(
        f"{who}: {len(found):,} queries in {seconds:.3f} s, {len(found) / seconds:,.0f} a second, "
        f"recall@{K} {recall:.3f}"
    )
    return recall


def search_with_lakedex(path: Path, queries: NDArray[np.float32], truth: list[set[int]]) -> float:
    table = lakedex.open(path)
    recalls = []
    for state in ("cold", "warm"):
        start = time.perf_counter()
        hits = table.search("pixels", queries, k=K, recall=0.95)
        seconds = time.perf_counter() - start
        recalls.append(
            report(f"lakedex, {state}", seconds, np.asarray(hits.row_ids).tolist(), truth)
        )
    return min(recalls)


def search_with_pypaimon(
    catalog: Any, queries: NDArray[np.float32], truth: list[set[int]]
) -> float:
    """In its default mode pypaimon scans nothing, so every hit comes from the index."""
    start = time.perf_counter()
    builder = catalog.get_table("demo.fashion").new_batch_vector_search_builder()
    builder = builder.with_vector_column("pixels").with_limit(K)
    answers = builder.with_query_vectors(queries.tolist()).execute_batch_local()
    found = [answer.results() for answer in answers]
    return report("pypaimon", time.perf_counter() - start, found, truth)


def search_words(folder: Path) -> None:
    query = "ostrich, flightless"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    path, vectors = folder / "animals.parquet", folder / "query.npy"
    np.save(vectors, write_animals(path, query))
    run("build", path, "definition", "--type", "text", "-o", "language=english")
    run("build", path, "embedding", "--metric", "cosine")
    shown = ["-k", 5, "--select", "definition", "--format", "table"]
    run("search", path, "definition", "--text", query, *shown)
    words = ["--text", query, "--text-column", "definition"]
    run("search", path, "embedding", "--queries", vectors, *words, *shown)


def main(warehouse: Path) -> None:
    path = warehouse / "demo.db" / "fashion"
    shutil.rmtree(path, ignore_errors=True)
    catalog = CatalogFactory.create({"warehouse": str(warehouse.resolve())})
    images, queries = read_images("train"), read_images("t10k")[:QUERIES]

    step(f"pypaimon writes {len(images):,} images of {PIXELS} pixels as a Paimon table")
    write_table(catalog, images)
    truth = true_neighbours(images, queries)

    step("lakedex indexes it and commits the index in Paimon's own format")
    run("build", path, "pixels", "--explain")

    step("The images most like the first")
    run(
        "search", path, "pixels", "--like-row", 0, "-k", 5, "--select", "label", "--format", "table"
    )

    step("Unseen images as queries, checked against NumPy's exact answer")
    ours = search_with_lakedex(path, queries, truth)

    step("Stock pypaimon answers from the same index")
    theirs = search_with_pypaimon(catalog, queries[:STOCK_QUERIES], truth)
    if min(ours, theirs) < 0.9:
        sys.exit("Recall is lower than it should be.")

    step("WordNet's animals, by keywords, and then by keywords and vectors in one search")
    search_words(warehouse / "words")
    print(f"\nNext, try: {shutil.which('lakedex')} eval {path} pixels")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
