"""Floors and scaling

`ivf-rq` on Paimon unless a row names Lance. Bare decoding is an exact search for one query by the
command, which reads the column once. Times are the best of a few runs. A
first answer is a new process's, with the files cached; pypaimon and pylance search their own
default indexes. Exact searches are for 1,000 queries on one core, with the column already in
memory.
"""

import subprocess
import sys
from collections.abc import Iterator

import numpy as np

import lakedex
from data_sets import Data, load
from harness import K, apart, best_of_three, build_with_command, one_core, timed
from peers import lance_build, paimon_build
from results import Row, rate_row, speed_row, times_row

FIRST_ANSWERS = {
    "lakedex": "import lakedex; lakedex.open(path).search('v', query)",
    "pypaimon": "from pypaimon import CatalogFactory as factory\n"
    "catalog = factory.create({'warehouse': path.rsplit('/', 2)[0]})\n"
    "call = catalog.get_table('db.theirs').new_vector_search_builder().with_vector_column('v')\n"
    "call.with_limit(10).with_query_vector(query).execute_local()",
    "pylance": "import lance; nearest = {'column': 'v', 'q': query, 'k': 10}\n"
    "lance.dataset(path).to_table(columns=['_distance'], with_row_id=True, nearest=nearest)",
}


def run(quick: bool) -> Iterator[Row]:
    sift = load("sift", 6000 if quick else None)
    yield against_decoding(sift if quick else load("phrases"))
    yield from on_two_cores(sift)
    yield from first_answers(sift)
    for data in [sift] if quick else [sift, load("fashion")]:
        yield rate_row(
            f"`{data.name}`: `--exact`", exact_rate(data), "Faiss, flat", apart(flat_rate, data), 1
        )


def seconds_of(*command: object) -> float:
    def call() -> None:
        subprocess.run([*map(str, command)], check=True, capture_output=True)

    return best_of_three(lambda: timed(call).seconds)


def first_query(data: Data) -> str:
    return ",".join(map(str, data.queries[0].tolist()))


def against_decoding(data: Data) -> Row:
    path = data.paimon("ours")
    decoding = seconds_of(
        "lakedex", "search", path, "v", "--exact", f"--vector={first_query(data)}"
    )
    build = best_of_three(lambda: build_with_command(data.paimon("ours"), "v").seconds)
    return times_row(f"`{data.name}`: build", build, "bare decoding", decoding, 2.5)


def on_two_cores(data: Data) -> Iterator[Row]:
    def build(threads: int) -> float:
        return build_with_command(data.paimon("ours"), "v", "--threads", str(threads)).seconds

    one, two = np.min([(build(1), build(2)) for _ in range(5)], axis=0)
    yield speed_row(f"`{data.name}`: build on two cores", two, "one core", one, 1.8)
    build_with_command(path := data.paimon("ours"), "v")
    tables, queries = [lakedex.open(path, threads=n) for n in (1, 2)], np.tile(data.queries, (4, 1))
    runs = [[timed(table.search, "v", queries).seconds for table in tables] for _ in range(60)]
    one, two = len(queries) / np.min(runs, axis=0)
    yield rate_row(f"`{data.name}`: search on two cores", two, "one core", one, 1.8)


def first_answers(data: Data) -> Iterator[Row]:
    def from_python(name: str, path: object) -> float:
        start = f"path = {str(path)!r}; query = [{first_query(data)}]\n"
        return seconds_of(sys.executable, "-c", start + FIRST_ANSWERS[name])

    for peer, copy, build, kind in [
        ("pypaimon", data.paimon, paimon_build, "ivf-rq"),
        ("pylance", data.lance, lance_build, "IVF_RQ"),
    ]:
        ours, theirs = copy("ours"), copy("theirs")
        build_with_command(ours, "v")
        apart(build, theirs, data, kind, {})
        stock = from_python(peer, theirs)
        command = seconds_of("lakedex", "search", ours, "v", f"--vector={first_query(data)}")
        measure = f"`{data.name}`{' on Lance' if peer == 'pylance' else ''}: first answer"
        yield speed_row(f"{measure}, command", command, peer, stock, 10)
        yield speed_row(f"{measure}, Python", from_python("lakedex", ours), peer, stock, 10)


def exact_rate(data: Data) -> float:
    table = lakedex.open(data.paimon("ours"), threads=1)
    with one_core():
        runs = [timed(lambda: table.search("v", data.queries, k=K, exact=True)) for _ in range(3)]
    return len(data.queries) / min(run.seconds for run in runs)


def flat_rate(data: Data) -> float:
    import faiss

    index = faiss.IndexFlatL2(data.dimension)
    index.add(data.base())
    faiss.omp_set_num_threads(1)
    with one_core():
        return len(data.queries) / min(
            timed(index.search, data.queries, K).seconds for _ in range(2)
        )
