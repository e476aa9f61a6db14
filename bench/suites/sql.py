"""SQL in DuckDB

The median time of the fifth run of each search for k = 10 on a Parquet folder, from DuckDB's Python
client, with the default index and recall. The query is a variable of the connection. "Own time" is
the same search with the same column from lakedex's Python package. The trivial statement is `SELECT
1`. The like statement has a search's shape and reads the same variable, with `range(10)` as its
table function. By default a statement first checks for a newer version; with `refresh_every` it
does not.
"""

import statistics
import time
from collections.abc import Callable, Iterator

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import lakedex
import lakedex.duckdb
from data_sets import SCRATCH, load
from results import Grid, Row, figure, speed_row, times_row

DATA_SETS = ["sift"]


def microseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e6


def run(quick: bool, data_set: str) -> Iterator[Grid | Row]:
    data = load(data_set, 6000 if quick else None)
    folder = SCRATCH / "sql"
    folder.mkdir(parents=True)
    pq.write_table(pa.concat_tables(data.batches(True)), folder / "rows.parquet")
    table = lakedex.open(folder)
    table.build_index("v", metric=data.metric)
    sql = lakedex.duckdb.load(duckdb.connect(config={"allow_unsigned_extensions": True}))

    def statement(text: str) -> Callable[[], object]:
        return lambda: sql.execute(text).fetchall()

    search = f"SELECT id, _distance FROM lakedex_search('{folder}', 'v', vector := getvariable('q')"
    array = f"FLOAT[{data.dimension}]"
    distance = f"array_distance(v::{array}, getvariable('q')::{array})"
    scan = f"SELECT id FROM '{folder}/rows.parquet' ORDER BY {distance} LIMIT 10"
    query = data.queries[0]
    ways = {
        "Trivial statement": statement("SELECT 1"),
        "Like statement": statement("SELECT range, len(getvariable('q')) FROM range(10)"),
        "Own time": lambda: pa.table(table.search("v", query, select="id")),
        "Check for a newer version": table.refresh,
        "Search": statement(f"{search})"),
        "Search with refresh_every": statement(f"{search}, refresh_every := '1h')"),
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    scans, shares = [], []
    for number, query in enumerate(data.queries[: 20 if quick else 300]):
        sql.execute("SET VARIABLE q = ?::FLOAT[]", [query.tolist()])
        for name, work in ways.items():
            for _ in range(4):
                work()
            times[name].append(microseconds(work))
        found = [row[0] for row in sql.execute(f"{search})").fetchall()]
        shares.append(np.isin(found, data.truth[number, :10]).mean())
        if number < 5:
            scans.append(microseconds(statement(scan)))
    median = {name: statistics.median(own) for name, own in times.items()}
    yield Grid(
        ["What", "Median"],
        [
            *([name, f"{figure(own)} µs"] for name, own in median.items()),
            ["Recall", f"{np.mean(shares):.3f}"],
        ],
    )
    floor = median["Trivial statement"] + median["Own time"]
    for name in ("Search", "Search with refresh_every"):
        yield times_row(name, median[name], "trivial statement and own time", floor, 1.5, "µs")
    like = median["Like statement"] + median["Own time"]
    against = f"like statement and own time: {figure(like)} µs"
    yield Row("Search", f"{figure(median['Search'])} µs", against, median["Search"] / like)
    yield speed_row(
        "Search", median["Search"], "DuckDB's exact scan", statistics.median(scans), 50, "µs"
    )
