"""Joins

Each row's 10 nearest other rows, on every core. lakedex is the command with its defaults, from
zstd Parquet files to pairs in an Arrow stream. Without an index, that includes building one for the
join. Faiss starts from an array in memory, builds 4-bit PQ FastScan with rescoring, and searches at
the setting that is quickest at recall 0.95, or at lakedex's if that is lower. Its search is timed
on one row in ten, and multiplied. Recall is measured on 1,000 rows.
"""

import math
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from data_sets import SCRATCH, Data, load
from harness import TARGET_RECALL, K, Sweep, apart, build_with_command, recall, timed
from libraries import RESCORED_PER_HIT, SAMPLE_ROWS_PER_LIST, usual_lists
from make_data import Array, nearest
from peers import PROBES
from results import Grid, Row, figure, speed_row

SAMPLE, TUNING_ROWS, TIMED_ONE_IN = 1000, 5000, 10


def run(quick: bool) -> Iterator[Row | Grid]:
    data = load("sift", 50_000 if quick else None)
    sample = np.linspace(0, data.rows - 1, SAMPLE).astype(int)
    base = data.base()
    truth = without_self(nearest(base, base[sample]), sample)
    radius = np.quantile(((base[truth[:, 0]] - base[sample]) ** 2).sum(1), 0.02)
    del base

    path = data.paimon("joined")
    bare, reached, _ = time_join(path, sample, truth)
    build_with_command(path, "v")
    lines = [["k = 10, no index", figure(bare), f"{reached:.3f}", f"{K * data.rows:,}"]]
    for name, flags in {
        "k = 10, indexed": [],
        "k = 10, indexed, `--memory 512M`": ["--memory", "512M"],
        "`--within` what 2% of the rows have a neighbour in, indexed": ["--within", str(radius)],
    }.items():
        seconds, own, pairs = time_join(path, sample, truth, *flags)
        lines.append(
            [name, figure(seconds), "" if "within" in name else f"{own:.3f}", f"{pairs:,}"]
        )
    yield Grid(["Join", "Seconds", "Recall", "Pairs"], lines)

    theirs, setting = apart(time_faiss, data, sample, truth, min(reached, TARGET_RECALL))
    yield speed_row(f"`{data.name}`: self-join without an index", bare, setting, theirs, 4)


def without_self(found: Array, rows: Array) -> Array:
    return np.array([own[own != row][:K] for own, row in zip(found, rows, strict=True)])


def time_join(path: Path, sample: Array, truth: Array, *flags: str) -> tuple[float, float, int]:
    """The seconds, the recall and the number of pairs."""
    import pyarrow as pa

    output = SCRATCH / "pairs.arrows"
    with output.open("wb") as file:
        start = time.perf_counter()
        command = ["lakedex", "join", str(path), "v", "--format=arrow", "--quiet", *flags]
        subprocess.run(command, check=True, stdout=file)
        seconds = time.perf_counter() - start
    pairs = pa.ipc.open_stream(output).read_all()
    left, right = pairs["_left_row_id"].to_numpy(), pairs["_row_id"].to_numpy()
    starts, ends = (np.searchsorted(left, rows.astype(np.uint64)) for rows in (sample, sample + 1))
    found = [right[start:end] for start, end in zip(starts, ends, strict=True)]
    return seconds, recall(found, truth), len(left)


def time_faiss(data: Data, sample: Array, truth: Array, wanted: float) -> tuple[float, str]:
    """The least time to build and search, of two list counts, and the setting that gives it."""
    base = data.base()
    usual = usual_lists(data)
    return min(try_faiss(base, lists, sample, truth, wanted) for lists in (usual, 2 * usual))


def try_faiss(
    base: Array, lists: int, sample: Array, truth: Array, wanted: float
) -> tuple[float, str]:
    import faiss

    dimension = base.shape[1]
    index = faiss.index_factory(dimension, f"IVF{lists},PQ{dimension // 2}x4fs,RFlat")
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.max_points_per_centroid, inverted.cp.use_super_kmeans = SAMPLE_ROWS_PER_LIST, True
    build = timed(lambda: (index.train(base[: SAMPLE_ROWS_PER_LIST * lists]), index.add(base)))

    def search(rows: Array, factor: int, probes: float) -> Array:
        index.k_factor, inverted.nprobe = factor, round(probes)
        found: Array = index.search(rows, K + 1)[1]
        return found

    settings = []
    for factor in RESCORED_PER_HIT:
        points = []
        for probes in (probes for probes in PROBES if probes <= lists // 8):
            found = without_self(search(base[sample], factor, probes), sample)
            points.append((probes, recall(found, truth), 1.0))
            if points[-1][1] >= wanted:
                enough = Sweep(points).at(wanted)[0]
                seconds = timed(search, base[:TUNING_ROWS], factor, enough).seconds
                settings.append((seconds, factor, enough))
                break
    if not settings:
        return math.inf, "Faiss does not reach the recall"
    _, factor, enough = min(settings)
    seconds = TIMED_ONE_IN * timed(search, base[::TIMED_ONE_IN].copy(), factor, enough).seconds
    return build.seconds + seconds, f"Faiss, {round(enough)} of {lists:,} lists"
