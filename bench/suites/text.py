"""Keyword search

A million paragraphs of GCIDE, FOLDOC, WordNet, the manuals of Linux, Python, PostgreSQL, Perl and
Java, and FreeDict's English-German dictionary. Short queries are WordNet's words, long ones its
glosses, and those for `all` and `phrase` its compounds; there are 1,000 of each. Every index has
word positions, and no stems or stop words.

lakedex builds from Parquet under `--memory 256M`, and pylance from its dataset. tantivy (through
Python, with 256 MB) and Lucene (on one thread) are given their texts in memory.

A search is for the top 10 on one core, one query a call, and the best of three passes after a
warm-up. lakedex, tantivy and pylance are called from Python. Lucene runs in Java 25 with its vector
module, on one segment. After the first pass, lakedex has the rows of each term and phrase in its
cache. "First pass" is a new session, which reads them from the file; Lucene's figure there is
still its warm one.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

import lakedex
import passages
import text_peers
from data_sets import SCRATCH
from harness import K, Timing, apart, best_of_three, build_with_command, one_core, timed
from results import Row, figure, rate_row, speed_row, times_row

MEMORY_MB = 256
WARM_SECONDS = 1
# The name, the queries and how they match.
SEARCHES = [
    ("Short queries", "short", "any"),
    ("Long queries", "long", "any"),
    ("All words", "compound", "all"),
    ("Phrases", "compound", "phrase"),
]


def build(name: str, texts: list[str]) -> tuple[Path, Timing]:
    path = SCRATCH / name
    path.mkdir()
    pq.write_table(pa.table({"body": texts}), path / "0.parquet", row_group_size=100_000)
    flags = ["--type", "text", "--replace", "--memory", f"{MEMORY_MB}M"]
    timings = [build_with_command(path, "body", *flags) for _ in range(3)]
    return path, Timing(min(own.seconds for own in timings), max(own.peak_mb for own in timings))


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def build_rows(path: Path, ours: Timing, texts: list[str]) -> Iterator[Row]:
    import lance

    lance.write_dataset(pa.table({"body": texts}), SCRATCH / "text.lance")
    seconds = {
        "tantivy": apart(text_peers.build_tantivy, SCRATCH / "tantivy", texts, MEMORY_MB << 20),
        "Lucene": text_peers.build_lucene(SCRATCH / "lucene", texts),
        "pylance": apart(
            timed, text_peers.build_pylance, SCRATCH / "text.lance", imports="lance"
        ).seconds,
    }
    for peer, theirs in seconds.items():
        yield speed_row("Build", ours.seconds, peer, theirs, 1 if peer == "tantivy" else None)
    yield times_row("Peak memory of the build", ours.peak_mb, "budget", MEMORY_MB, 1, "MB")
    size = lakedex.open(path).info()["indexes"][0]["bytes"] / 2**20
    yield speed_row("Size of the index", size, "Lucene", megabytes(SCRATCH / "lucene"), unit="MB")
    _, small = build("tenth", texts[::10])
    yield times_row("Build of ten times the rows", ours.seconds, "a tenth", small.seconds, 12)


def pass_seconds(search: Callable[[str], Any], queries: list[str]) -> float:
    start = time.perf_counter()
    for text in queries:
        search(text)
    return time.perf_counter() - start


def rates(search: text_peers.Search, match: str, queries: list[str]) -> tuple[float, float]:
    """Of the first pass, and of the best later one."""
    one_pass = partial(pass_seconds, partial(search, match), queries)
    with one_core():
        first = spent = one_pass()
        while spent < WARM_SECONDS:
            spent += one_pass()
        return len(queries) / first, len(queries) / best_of_three(one_pass, patience=4)


def open_lakedex(path: Path, **session: Any) -> text_peers.Search:
    table = lakedex.open(path, threads=1, **session)
    return lambda match, text: table.search("body", text=text, match=match, k=K).row_ids


def agreement(path: Path, match: str, queries: list[str], theirs: text_peers.Hits) -> float:
    """Lucene rounds lengths and cuts some words differently, so the two never agree in full."""
    hits = lakedex.open(path).search("body", text=queries, match=match, k=K)
    ours: Any = hits.row_ids.tolist()
    return sum(len(set(a) & set(b)) for a, b in zip(ours, theirs, strict=True)) / sum(
        map(len, theirs)
    )


def search_rows(path: Path, queries: dict[str, list[str]]) -> Iterator[Row]:
    lucene = text_peers.search_lucene(
        SCRATCH / "lucene", [(match, queries[sort]) for _, sort, match in SEARCHES]
    )
    tantivy = text_peers.open_tantivy(SCRATCH / "tantivy")
    pylance = text_peers.open_pylance(SCRATCH / "text.lance")
    for (name, sort, match), (seconds, hits) in zip(SEARCHES, lucene, strict=True):
        texts, has_target = queries[sort], match == "any"
        if (shared := agreement(path, match, texts, hits)) < 0.8:
            raise RuntimeError(f"{name}: only {figure(shared)} of Lucene's hits are ours too")
        first, ours = rates(open_lakedex(path), match, texts)
        theirs = len(texts) / seconds
        yield rate_row(name, ours, "Lucene", theirs, 2 if has_target else None)
        yield rate_row(name, ours, "tantivy", rates(tantivy, match, texts)[1])
        yield rate_row(
            name, ours, "pylance", rates(pylance, match, texts)[1], 10 if has_target else None
        )
        yield rate_row(f"{name}, first pass", first, "Lucene", theirs)
        if sort == "long":
            _, tight = rates(open_lakedex(path, memory=f"{MEMORY_MB}M"), match, texts)
            yield rate_row(f"{name}, `--memory {MEMORY_MB}M`", tight, "Lucene", theirs)
        if has_target:
            _, small = rates(open_lakedex(SCRATCH / "tenth"), match, texts)
            yield times_row(
                f"{name}, ten times the rows", 1e6 / ours, "a tenth", 1e6 / small, 12, "µs"
            )


def run(quick: bool) -> Iterator[Row]:
    texts, queries = passages.load()
    if quick:
        texts, queries = texts[::10], {sort: own[:200] for sort, own in queries.items()}
    path, timing = build("passages", texts)
    yield from build_rows(path, timing, texts)
    yield from search_rows(path, queries)
