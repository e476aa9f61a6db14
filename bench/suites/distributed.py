"""Distributed builds

`ivf-rq` on `sift`, as a Paimon table. Workers are processes of one thread each; the time runs from
the first of two tasks to the last, and the whole build adds the plan, on as many threads as there
are workers, and the commit. The merge joins ten segments of one model on all cores, checksums
included; the copy is of the same files, flushed to disk as the merge's is. Both are the best of
three. Searches are warm, one batch of 1,000 queries on one core, at recall@10 0.95. The billion-row
table is made up: a manifest of 10,000 files, which are hard links to one of 100,000 vectors. Its
plan is made by the command, and includes training the model.
"""

import json
import multiprocessing
import os
import shutil
import subprocess
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa

import lakedex
from data_sets import Data, load, write_paimon
from harness import lakedex_search, sweep, timed
from peers import PROBES
from results import Row, figure, rate_row, speed_row

FILE_ROWS = 100_000
REPEATS = 3


def run(quick: bool) -> list[Row]:
    warnings.simplefilter("ignore", lakedex.LakedexWarning)
    data = load("sift", FILE_ROWS if quick else None)
    return [
        *compare_workers(data),
        compare_merge(data),
        *compare_segment_counts(data),
        *plan_made_up_table(100 if quick else 10_000),
    ]


def run_on_one_thread(task: lakedex.Task) -> lakedex.Segment:
    return task.run(lakedex.Session(threads=1))


def build_on(workers: int, data: Data) -> tuple[float, float]:
    """The seconds of the tasks, and of the whole build."""
    table = lakedex.open(data.paimon("workers"), threads=workers)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, spawn, __import__, (__name__,)) as pool:
        list(pool.map(time.sleep, [2] * workers))  # Starts every worker.
        started = time.perf_counter()
        tasks = table.plan_index("v", tasks=2).tasks
        planned = time.perf_counter()
        segments = list(pool.map(run_on_one_thread, tasks))
        built = time.perf_counter()
        table.commit(segments)
        return built - planned, time.perf_counter() - started


def compare_workers(data: Data) -> list[Row]:
    one, two = (min(build_on(workers, data) for _ in range(2)) for workers in (1, 2))
    return [
        speed_row("Two workers: the tasks", two[0], "one worker", one[0], 1.7),
        speed_row("Two workers: the whole build", two[1], "one worker", one[1]),
    ]


def copy_durably(files: list[Path]) -> None:
    for path in files:
        with open(shutil.copyfile(path, path.with_suffix(".copy")), "rb") as copy:
            os.fsync(copy.fileno())


def compare_merge(data: Data) -> Row:
    path = data.paimon("merge")
    table = lakedex.open(path)
    segments = [task.run() for task in table.plan_index("v", tasks=10).tasks]
    inputs = list((path / "index").iterdir())
    (merge,) = table.plan_segments(segments, target_bytes="1G").tasks

    def best(work: Callable[[], object]) -> float:
        times = []
        for _ in range(REPEATS):
            times.append(timed(work).seconds)
            for output in {*(path / "index").iterdir()} - {*inputs}:
                output.unlink()  # A task whose file is gone runs again.
        return min(times)

    copying = best(lambda: copy_durably(inputs))
    return speed_row("Merge of 10 segments", best(merge.run), "copying them", copying, 0.5)


def compare_segment_counts(data: Data) -> list[Row]:
    def rate(segments: int) -> float:
        path = data.paimon("segments")
        lakedex.open(path).build_index("v", tasks=segments)
        return sweep(lakedex_search(path), PROBES, data.queries, data.truth).qps

    one = rate(1)
    return [
        rate_row(f"Search of {count} segments", rate(count), "one segment", one, target)
        for count, target in ((10, 0.8), (100, 0.4))
    ]


def rewrite_avro(path: Path, edit: Callable[[Any], list[Any]]) -> int:
    """Replaces a file's only record, and returns its new size."""
    with path.open("rb") as file:
        reader = fastavro.reader(file)
        schema, (record,) = reader.writer_schema, reader
    records = edit(record)
    with path.open("wb") as file:
        fastavro.writer(file, schema, records, codec="deflate")
    return path.stat().st_size


def make_up_table(files: int) -> Path:
    rows = pa.concat_tables(load("sift", FILE_ROWS).batches(fixed=False))
    table = write_paimon("made_up", iter([rows]))
    total = files * FILE_ROWS

    def multiply(entry: Any) -> list[Any]:
        source = table / "bucket-0" / entry["_FILE"]["_FILE_NAME"]
        entries = []
        for number in range(files):
            place = {"_FILE_NAME": f"data-{number}.parquet", "_FIRST_ROW_ID": number * FILE_ROWS}
            os.link(source, source.with_name(f"data-{number}.parquet"))
            entries.append({**entry, "_FILE": {**entry["_FILE"], **place}})
        return entries

    def relist(listed: Any) -> list[Any]:
        size = rewrite_avro(table / "manifest" / listed["_FILE_NAME"], multiply)
        return [{**listed, "_FILE_SIZE": size, "_NUM_ADDED_FILES": files, "_MAX_ROW_ID": total - 1}]

    path = table / "snapshot" / "snapshot-1"
    snapshot = json.loads(path.read_text())
    size = rewrite_avro(table / "manifest" / snapshot["deltaManifestList"], relist)
    counts = dict.fromkeys(("nextRowId", "totalRecordCount", "deltaRecordCount"), total)
    path.write_text(json.dumps({**snapshot, **counts, "deltaManifestListSize": size}))
    return table


def plan_made_up_table(files: int) -> list[Row]:
    table = make_up_table(files)
    command = ["lakedex", "plan", str(table), "v", "--tasks", str(files), "--quiet"]
    started = time.perf_counter()
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds, megabytes = time.perf_counter() - started, len(text) / 1e6
    tasks = json.loads(text)["tasks"]
    name = f"Plan of {sum(task['rows'] for task in tasks):,} rows in {len(tasks):,} tasks"
    return [
        Row(f"{name}: time", f"{figure(seconds)} s", "10 s", seconds / 10, 1, at_most=True),
        Row(f"{name}: size", f"{figure(megabytes)} MB", "5 MB", megabytes / 5, 1, at_most=True),
    ]
