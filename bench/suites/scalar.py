"""Scalar indexes

10 million rows. `btree` gets random 40-bit integers, and the same numbers as strings behind a
prefix; `bitmap` gets 1,000 distinct values of each. lakedex builds inside `--memory 256M`, on a
Paimon table and on a Lance dataset; pylance builds on the same dataset with its defaults. A look-up
is one warm `key = value` from Python that returns the row id as an Arrow table.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from data_sets import SCRATCH, linked_copy, write_paimon
from harness import apart, build_with_command, timed
from results import Row, figure, speed_row

MEMORY_MB = 256
BATCH_ROWS = 1_000_000
LOOK_UPS = 300
INDEXES = {"integer": "btree", "string": "btree", "few_integers": "bitmap", "few_strings": "bitmap"}


def batches(rows: int) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.compute as pc

    random = np.random.default_rng(0)
    for start in range(0, rows, BATCH_ROWS):
        many = pa.array(random.integers(1 << 40, size=min(BATCH_ROWS, rows - start)))
        few = pa.array(random.integers(1000, size=len(many)))
        yield pa.table(
            {
                "integer": many,
                "string": pc.binary_join_element_wise("user-", many.cast("string"), ""),
                "few_integers": few,
                "few_strings": pc.binary_join_element_wise("category-", few.cast("string"), ""),
            }
        )


def build_with_pylance(path: Path, column: str) -> None:
    import lance

    kind: Any = INDEXES[column].upper()
    lance.dataset(path).create_scalar_index(column, kind)


def build_rows(column: str, tables: dict[str, Path], stock: Path) -> list[Row]:
    kind = INDEXES[column]
    subject = f"{kind} on {column.removeprefix('few_').removesuffix('s')}s"
    theirs = apart(timed, build_with_pylance, stock, column, imports="lance")
    rows, peak = [], 0.0
    for format, path in tables.items():
        ours = build_with_command(path, column, "--type", kind, "--memory", f"{MEMORY_MB}M")
        rows.append(
            speed_row(f"Build {subject}, {format}", ours.seconds, "pylance", theirs.seconds, 2)
        )
        peak = max(peak, ours.peak_mb)
    against = f"budget: {MEMORY_MB} MB; pylance: {figure(theirs.peak_mb)} MB"
    memory = Row(
        f"Peak memory, {subject}", f"{figure(peak)} MB", against, peak / MEMORY_MB, 1, True
    )
    return [*rows, memory]


def micros_each(look_up: Callable[[str], Any], filters: list[str]) -> float:
    """The best of a few passes, of which the first warms the caches."""
    passes = []
    for _ in range(4):
        start = time.perf_counter()
        found = [look_up(text).num_rows for text in filters]
        passes.append(time.perf_counter() - start)
        if not all(found):
            raise RuntimeError("a look-up missed a key that is in the table")
    return min(passes) / len(filters) * 1e6


def look_up_rows(column: str, tables: dict[str, Path], stock: Path) -> list[Row]:
    import lance
    import pyarrow as pa

    import lakedex

    def through(table: lakedex.Table) -> Callable[[str], Any]:
        return lambda text: pa.table(table.query(where=text, select=["_row_id"]))

    dataset = lance.dataset(stock)
    keys = dataset.head(LOOK_UPS, columns=[column])[column].to_pylist()
    filters = [f"`{column}` = {key!r}" for key in keys]
    theirs = micros_each(
        lambda text: dataset.to_table(columns=[], with_row_id=True, filter=text), filters
    )
    rows = []
    for format, path in tables.items():
        with lakedex.open(path) as table:
            ours = micros_each(through(table), filters)
        rows.append(speed_row(f"Look up one {column}, {format}", ours, "pylance", theirs, 10, "µs"))
    return rows


def run(quick: bool) -> list[Row]:
    import lance

    count = 200_000 if quick else 10_000_000
    stock = SCRATCH / "scalar_stock.lance"
    for number, batch in enumerate(batches(count)):
        lance.write_dataset(batch, stock, mode="append" if number else "create")
    tables = {
        "Paimon": write_paimon("scalar", batches(count)),
        "Lance": linked_copy(stock, SCRATCH / "scalar.lance"),
    }
    rows = [row for column in INDEXES for row in build_rows(column, tables, stock)]
    return rows + [
        row for column in ("integer", "string") for row in look_up_rows(column, tables, stock)
    ]
