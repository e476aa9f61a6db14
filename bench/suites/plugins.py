"""Plugins

Lumina builds one shard of SIFT with Paimon's default options: through lakedex from a Paimon table
to its commit, and with the bare library from vectors in memory to a local file. The cost of the
boundary is what a look-up through the tests' mock btree takes beyond one through the built-in
btree, in microseconds; it includes writing Substrait and JSON, and the mock's reading of the JSON.
`ngram` counts the lines that hold a rare word, against the same query on a copy of the table
without the index. No query is asked twice, so none is answered from a cache.
"""

import ctypes
import os
import statistics
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

import lakedex
from data_sets import SCRATCH, Data, linked_copy, load, write_paimon
from harness import apart, timed
from results import Row, figure, speed_row

ROOT = Path(__file__).parents[2]
BOUNDARY_MICROSECONDS = 20


def run(quick: bool) -> list[Row]:
    return [
        lumina_row(load("sift", 500 if quick else 6_000)),
        boundary_row(100_000),
        ngram_row(100_000 if quick else 1_000_000),
    ]


def build_with_lakedex(path: Path) -> float:
    return timed(lambda: lakedex.open(path).build_index("v", type="lumina")).seconds


def build_bare(data: Data) -> float:
    import lumina_data

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the library's log
    vectors, ids = data.base(), np.arange(data.rows, dtype=np.uint64)
    options = {
        "index.type": "diskann",
        "index.dimension": str(data.dimension),
        "distance.metric": "l2",
        "encoding.type": "pq",
        "encoding.pq.m": "64",
        "pretrain.sample_ratio": "0.2",
        "diskann.build.ef_construction": "1024",
        "diskann.build.neighbor_count": "64",
        "diskann.build.thread_count": str(len(os.sched_getaffinity(0))),
    }

    def build() -> None:
        address = ctypes.c_void_p(vectors.ctypes.data)
        with lumina_data.LuminaBuilder(options) as builder:
            builder.pretrain(address, data.rows, data.dimension)
            builder.insert(address, ctypes.c_void_p(ids.ctypes.data), data.rows, data.dimension)
            builder.dump(str(SCRATCH / "bare.lmi"))

    return timed(build).seconds


def lumina_row(data: Data) -> Row:
    ours = apart(build_with_lakedex, data.paimon("lumina"))
    bare = apart(build_bare, data)
    return Row(
        f"Lumina build, {data.rows:,} rows, time over the bare library's",
        f"{figure(ours)} s",
        f"bare library: {figure(bare)} s",
        ours / bare,
        target=1.1,
        at_most=True,
    )


def median_seconds(table: lakedex.Table, filters: Iterable[str], indexes: list[str]) -> float:
    seconds = []
    for where in filters:
        start = time.perf_counter()
        rows = table.query(where, count=True)
        seconds.append(time.perf_counter() - start)
        assert rows.report["count"] > 0
        assert rows.report["filter_indexes"] == indexes
    return statistics.median(seconds)


def boundary_row(rows: int) -> Row:
    path = write_paimon("boundary", iter([pa.table({"a": np.arange(rows), "b": np.arange(rows)})]))
    library = SCRATCH / "libmock_btree.so"
    source = ROOT / "tests" / "plugins" / "mock_btree.c"
    compiler = ["cc", "-O2", "-shared", "-fPIC", f"-I{ROOT / 'include'}"]
    subprocess.run([*compiler, "-o", str(library), str(source)], check=True)
    table = lakedex.open(path, plugins=library, threads=1)
    keys = np.random.default_rng(0).permutation(rows)[:5000]
    times = []
    for column, kind in (("a", "mock-btree"), ("b", "btree")):
        table.build_index(column, type=kind, sidecar=True)
        filters = (f"{column} = {key}" for key in keys)
        times.append(1e6 * median_seconds(table, filters, [f"{kind}({column})"]))
    return Row(
        "Microseconds that a look-up through a plugin adds",
        f"{figure(times[0])} µs",
        f"built-in btree: {figure(times[1])} µs",
        times[0] - times[1],
        target=BOUNDARY_MICROSECONDS,
        at_most=True,
    )


def ngram_row(rows: int) -> Row:
    """Lines of eight words from a vocabulary with Zipf's frequencies and English's letters."""
    random = np.random.default_rng(0)
    letters = list("eeeeeetttttaaaaooooiiiinnnnssshhhrrrddllcumwfgypbvk")
    words = np.array(["".join(random.choice(letters, n)) for n in random.integers(3, 11, 100_000)])
    weights = 1 / np.arange(1, len(words) + 1)
    picks = random.choice(len(words), (rows, 8), p=weights / weights.sum())
    lines = pa.array([" ".join(line) for line in words[picks].tolist()])
    uses = np.bincount(picks.ravel(), minlength=len(words))
    rare = words[(uses > 0) & (uses <= 20) & (np.char.str_len(words) >= 7)]
    filters = [f"line LIKE '%{word}%'" for word in random.choice(rare, 40, replace=False)]

    plain = write_paimon("lines", iter([pa.table({"line": lines})]))
    indexed = lakedex.open(linked_copy(plain, plain.with_name("lines_ngram")))
    indexed.build_index("line", type="ngram")
    return speed_row(
        f"`ngram`, a rare substring in {rows:,} lines",
        1e3 * median_seconds(indexed, filters, ["ngram(line)"]),
        "our scan",
        1e3 * median_seconds(lakedex.open(plain), filters, []),
        target=20,
        unit="ms",
    )
