"""The tables of the `serving` suite. Stock writers make each once, and a case gets a copy."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_sets import DATA, SCRATCH, linked_copy, open_paimon, write_paimon
from make_data import Array

FORMATS = ("Paimon", "Lance", "Parquet")
DIMENSION, REGIONS, DAYS, TEXT_BYTES, FILE_ROWS = 32, 16, 365, 600, 100_000
COPIES = itertools.count()


def vectors(count: int, seed: int, regions: Iterable[int] = range(REGIONS)) -> Array:
    """Points in clusters, which lie in regions that are far apart."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = 4 * fixed.normal(size=(REGIONS, 1, DIMENSION))
    centres = centres + fixed.normal(size=(REGIONS, 64, DIMENSION))
    chosen = centres[random.choice(list(regions), count), random.integers(64, size=count)]
    return (chosen + 0.5 * random.normal(size=chosen.shape)).astype(np.float32)


def texts(count: int, random: np.random.Generator) -> Any:
    """Words of five letters, drawn by Zipf's law so that they compress as prose does."""
    import pyarrow as pa

    words = np.random.default_rng(0).integers(97, 123, size=(20_000, 6), dtype=np.uint8)
    words[:, -1] = ord(" ")
    ranks = len(words) ** random.random(size=count * TEXT_BYTES // 6)
    content = pa.py_buffer(words[ranks.astype(int)])
    offsets = pa.py_buffer(np.arange(count + 1, dtype=np.int32) * TEXT_BYTES)
    return pa.Array.from_buffers(pa.string(), count, [None, offsets, content])


def documents(format: str, first: int, count: int, has_text: bool = False) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    random = np.random.default_rng([2, first])
    points = pa.FixedSizeListArray.from_arrays(vectors(count, 1000 + first).ravel(), DIMENSION)
    ranks = pa.array(random.integers(1_000_000, size=count))
    columns = {
        "id": np.arange(first, first + count),
        "v": points.cast(pa.list_(pa.float32())) if format == "Paimon" else points,
        "day": random.integers(DAYS, size=count),
        "rank": ranks,
        "name": pc.binary_join_element_wise(
            "user-", pc.utf8_lpad(ranks.cast("string"), 6, "0"), ""
        ),
    }
    return pa.table(columns | ({"text": texts(count, random)} if has_text else {}))


def append(format: str, path: Path, rows: Any) -> None:
    import lance
    import pyarrow.parquet as pq

    if format == "Paimon":
        builder = open_paimon(path).new_batch_write_builder()
        writer = builder.new_write()
        writer.write_arrow(rows)
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()
    elif format == "Lance":
        lance.write_dataset(rows, path, mode="append" if path.exists() else "create")
    else:
        path.mkdir(exist_ok=True)
        pq.write_table(rows, path / "_new", compression="zstd")
        (path / "_new").rename(path / f"part-{len(list(path.iterdir())):05}.parquet")


def write(format: str, batches: Iterator[Any]) -> Path:
    if format == "Paimon":
        return write_paimon("new", batches)
    for batch in batches:
        append(format, SCRATCH / "new", batch)
    return SCRATCH / "new"


def copy_of(name: str, make: Callable[[], Path]) -> Path:
    kept = DATA / "serving" / name
    if not kept.exists():
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(make(), kept)
    return linked_copy(kept, SCRATCH / "db.db" / f"copy{next(COPIES)}")


def document_table(format: str, rows: int, has_text: bool = False) -> Path:
    batches = (
        documents(format, first, min(FILE_ROWS, rows - first), has_text)
        for first in range(0, rows, FILE_ROWS)
    )
    name = f"{'texts' if has_text else 'documents'}{rows}-{format.lower()}"
    return copy_of(name, lambda: write(format, batches))


def wide_table(format: str, files: int, columns: int) -> Path:
    """Each file has 1,000 rows, and in each column one of them has the value 77."""
    import pyarrow as pa

    values = np.arange(1000)
    rows = pa.table({f"c{at}": np.roll(values, at) for at in range(columns)})
    name = f"wide{files}x{columns}-{format.lower()}"
    return copy_of(name, lambda: write(format, itertools.repeat(rows, files)))


def small_files(count: int) -> Path:
    import pyarrow.parquet as pq

    def make() -> Path:
        rows, folder = documents("Parquet", 0, 20 * count), SCRATCH / "new"
        folder.mkdir()
        for at in range(count):
            pq.write_table(rows.slice(20 * at, 20), folder / f"part-{at:05}.parquet")
        return folder

    return copy_of(f"small{count}", make)


def long_keys(count: int) -> Path:
    """Keys of 100 KB, a hundred to a file."""
    import pyarrow as pa

    random = np.random.default_rng(0)
    batches = (
        pa.table({"key": [random.bytes(8).hex() * 6250 for _ in range(100)]})
        for _ in range(count // 100)
    )
    return copy_of(f"keys{count}", lambda: write("Parquet", batches))
