"""Every command, format and interface

A table of vectors, an id, one of 100 kinds, and eight words of Zipf's distribution, written by each
format's own library. The first grid is the command's milliseconds, from the start of its process,
on every core. `optimize` follows an append of a twentieth of the rows. On the large table `diskann`
is built only for the first format, since nearly all its time is the same on each.

The second grid is the mean microseconds of a warm call whose rows are read, in the best of several
passes: a vector search, a look-up of an id, and a search for one word. SQL has `refresh_every`, so
that like the others it does not look for a newer version. The last rows are what that look would
add, and what DuckDB takes for a statement that has the same parameter and reads no table.
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lakedex
from data_sets import SCRATCH, Data, load, write_paimon
from harness import run_command
from logged_tables import metadata_files, write_delta, write_iceberg
from results import Grid, figure

DATA_SETS = ["small", "large"]
ROOT, CALLS, PASSES = Path(__file__).parents[2], 200, 4
FORMATS = ["Paimon", "Lance", "Parquet", "Iceberg", "Delta Lake"]
VECTOR_TYPES = ["diskann", "ivf-flat", "ivf-pq", "ivf-sq", "ivf-rq"]


def rows_of(data: Data) -> pa.Table:
    random = np.random.default_rng(0)
    words = (
        " ".join(f"w{word}" for word in row) for row in random.zipf(1.3, (data.rows, 8)) % 50_000
    )
    rows = pa.concat_tables(data.batches(False))
    return rows.append_column("kind", [random.integers(100, size=data.rows)]).append_column(
        "words", [list(words)]
    )


def writer(name: str, dimension: int) -> Callable[[pa.Table], Path]:
    """A function that appends rows, and gives the path to open."""
    folder = SCRATCH / name
    iceberg: list[Any] = []

    def append(rows: pa.Table) -> Path:
        if name == "Paimon":
            return write_paimon(name, iter([rows]))
        if name == "Iceberg":
            if iceberg:
                iceberg[0].append(rows)
            else:
                iceberg.append(write_iceberg(folder, [rows]))
            return metadata_files(folder)[-1]
        if name == "Delta Lake":
            write_delta(folder, [rows])
        elif name == "Lance":
            import lance

            rows = rows.set_column(1, "v", rows["v"].cast(pa.list_(pa.float32(), dimension)))
            lance.write_dataset(rows, folder, mode="append" if folder.exists() else "create")
        else:
            folder.mkdir(exist_ok=True)
            pq.write_table(rows, folder / f"{rows['id'][0]}.parquet")
        return folder

    return append


def time_commands(data: Data, rows: pa.Table, name: str) -> tuple[dict[str, float], Path]:
    append, first = writer(name, data.dimension), len(rows) * 19 // 20
    path, times = append(rows[:first]), {}

    def command(label: str, verb: str, *words: str) -> None:
        times[label] = run_command(verb, str(path), *words, "--quiet").seconds * 1000

    vector = "--vector=" + ",".join(map(str, data.queries[0].tolist()))
    skips_graph = name != FORMATS[0] and data.name != "fashion"
    for kind in VECTOR_TYPES[skips_graph:]:
        command(
            f"`build`, `{kind}`", "build", "v", "--type", kind, "--metric", data.metric, "--replace"
        )
        command(f"`search`, `{kind}`", "search", "v", vector, "--select=id")
    for column, kind in (("id", "btree"), ("kind", "bitmap"), ("words", "text")):
        command(f"`build`, `{kind}`", "build", column, "--type", kind)
    command("`search --where`", "search", "v", vector, "--where=kind = 7")
    command("`search --text`", "search", "words", "--text=w70 w80")
    command("`search`, hybrid", "search", "v", vector, "--text=w70 w80", "--text-column=words")
    command("`query`", "query", "--where=id = 77")
    command("`join` of a hundredth", "join", "v", "--where=kind = 7", "--format=arrow")
    command("`eval`", "eval", "v")
    path = append(rows[first:])
    for verb in ("info", "optimize", "verify", "gc"):
        command(f"`{verb}`", verb)
    command("`drop`", "drop", "kind")
    return times, path


def time_each(calls: list[Callable[[int], object]]) -> list[float]:
    def one_pass(call: Callable[[int], object]) -> float:
        start = time.perf_counter()
        for number in range(CALLS):
            call(number)
        return (time.perf_counter() - start) / CALLS * 1e6

    return [min(one_pass(call) for _ in range(PASSES)) for call in calls]


def time_refresh(path: Path) -> float:
    table = lakedex.open(path)
    return time_each([lambda _: table.refresh()])[0]


def time_bare_sql(data: Data) -> float:
    import duckdb

    sql, query = duckdb.connect(), data.queries[0].tolist()
    statement = "SELECT * FROM range(len(?)) LIMIT 10"
    return time_each([lambda _: sql.execute(statement, [query]).fetchall()])[0]


def from_python(path: Path, data: Data) -> list[float]:
    table = lakedex.open(path)
    return time_each(
        [
            lambda at: pa.table(table.search("v", data.queries[at], select="id")),
            lambda at: pa.table(table.query(f"id = {at}", select="id")),
            lambda at: pa.table(table.search("words", text=f"w{at}", select="id")),
        ]
    )


def from_sql(path: Path, data: Data) -> list[float]:
    import duckdb

    import lakedex.duckdb

    sql = lakedex.duckdb.load(duckdb.connect(config={"allow_unsigned_extensions": True}))
    queries = data.queries[:CALLS].tolist()

    def ask(function: str, arguments: str, value: Any) -> object:
        call = f"lakedex_{function}('{path}', {arguments} := ?, refresh_every := '1h')"
        return sql.execute(f"SELECT id FROM {call}", [value]).fetchall()

    return time_each(
        [
            lambda at: ask("search", "'v', vector", queries[at]),
            lambda at: ask("query", '"where"', f"id = {at}"),
            lambda at: ask("search", "'words', text", f"w{at}"),
        ]
    )


def from_program(program: list[object], path: Path, data: Data) -> list[float]:
    data.queries[:CALLS].tofile(SCRATCH / "queries")
    words = map(str, [*program, path, SCRATCH / "queries", data.dimension])
    return [
        *map(float, subprocess.run([*words], check=True, stdout=subprocess.PIPE).stdout.split())
    ]


def interfaces() -> dict[str, Callable[[Path, Data], list[float]]]:
    subprocess.run(
        ["cmake", "--build", ROOT / "build/release", "--target", "time_calls"], check=True
    )
    jars = ROOT / "dist" / "java"
    if not jars.exists():
        subprocess.run(["make", "-C", ROOT, "java"], check=True)
    java: list[object] = ["java", "--add-opens=java.base/java.nio=ALL-UNNAMED"]
    java += ["-Dslf4j.internal.verbosity=ERROR"]
    java += ["-cp", f"{jars}/lakedex.jar:{jars}/lib/*", ROOT / "bench/callers/TimeCalls.java"]
    return {
        "C": partial(from_program, [ROOT / "build/release/time_calls"]),
        "Python": from_python,
        "Java": partial(from_program, java),
        "SQL": from_sql,
    }


def run(quick: bool, data_set: str) -> Iterator[Grid]:
    if data_set == "small":
        data = load("fashion", 2000 if quick else 10_000)
    else:
        data = load("sift", 200_000 if quick else None)
    rows, callers = rows_of(data), interfaces()
    times, paths = zip(*(time_commands(data, rows, name) for name in FORMATS), strict=True)
    size = f"{data.rows:,} rows of `{data.name}`"
    yield Grid(
        [f"Milliseconds, {size}", *FORMATS],
        [
            [label, *(figure(own[label]) if label in own else "" for own in times)]
            for label in times[0]
        ],
    )
    found = {name: [measure(path, data) for path in paths] for name, measure in callers.items()}
    yield Grid(
        ["Microseconds, warm", *FORMATS],
        [
            [f"{call}, {name}", *(figure(own[at]) for own in found[name])]
            for at, call in enumerate(["Vector search", "Look-up", "Keyword search"])
            for name in found
        ]
        + [
            ["`refresh` that finds nothing new", *(figure(time_refresh(path)) for path in paths)],
            ["SQL without a table", figure(time_bare_sql(data)), *[""] * (len(paths) - 1)],
        ],
    )
