"""Filtered vector search

`sift` in Lance, one query at a time on one core, at recall 0.95 for k = 10. Each side has its own
vector index and its own btree on the filter's column, a random rank. lakedex keeps the rows of a
filter that it has seen, so it is also timed with a new filter for every query.
"""

import itertools
from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

import lakedex
from data_sets import Data, load
from harness import K, Search, sweep
from make_data import Array
from results import Row, rate_row

SHARES = (0.0001, 0.001, 0.01, 0.1, 0.5)
QUERIES, STOCK_LISTS, TARGET = 50, 1024, 10
WIDTHS = (8, 16, 32, 64, 128, 256, 512, 1024, 4096)


def ranked_copy(data: Data, name: str, ranks: Array) -> Path:
    path = data.lance(name)
    lance.dataset(path).add_columns(pa.table({"rank": ranks}))
    return path


def nearest_rows(vectors: Array, queries: Array) -> Array:
    distances = (vectors * vectors).sum(axis=1) - 2 * queries @ vectors.T
    return np.argpartition(distances, K - 1, axis=1)[:, :K]


def our_search(table: lakedex.Table, where: Callable[[], str]) -> Search:
    def search(query: Array, width: int) -> Array:
        hits = table.search("v", query, K, where=where(), options={"nprobe": width})
        return np.asarray(hits.row_ids).ravel()

    return lambda queries, width: [search(query, width) for query in queries]


def stock_search(dataset: lance.LanceDataset, where: str) -> Search:
    def search(query: Array, width: int) -> Array:
        nearest = {"column": "v", "q": query, "k": K, "nprobes": width}
        found = dataset.to_table(
            ["_distance"], filter=where, prefilter=True, nearest=nearest, with_row_id=True
        )
        return np.asarray(found["_rowid"])

    return lambda queries, width: [search(query, width) for query in queries]


def compare(
    table: lakedex.Table, dataset: lance.LanceDataset, matches: int, queries: Array, truth: Array
) -> tuple[float, float, float]:
    """Queries per second: ours with one filter, ours with a new text each time, and pylance's."""
    where = f"rank < {matches}"
    novel = (f"{where} AND rank > -{number}" for number in itertools.count(1))
    searches = (
        our_search(table, lambda: where),
        our_search(table, lambda: next(novel)),
        stock_search(dataset, where),
    )
    repeated, new, stock = (sweep(search, WIDTHS, queries, truth).qps for search in searches)
    return repeated, new, stock


def run(quick: bool) -> list[Row]:
    data = load("sift", 100_000 if quick else None)
    ranks = np.random.default_rng(0).permutation(data.rows)
    ours, theirs = (ranked_copy(data, name, ranks) for name in ("filtered", "filtered_stock"))
    with lakedex.open(ours) as builder:
        builder.build_index("v")
        builder.build_index("rank", type="btree")
    dataset = lance.dataset(theirs)
    dataset.create_index("v", "IVF_SQ", num_partitions=STOCK_LISTS // (8 if quick else 1))
    dataset.create_scalar_index("rank", "BTREE")

    table, queries = lakedex.open(ours, threads=1), data.queries[:QUERIES]
    row_ids = np.asarray(dataset.to_table([], with_row_id=True)["_rowid"])
    rows = []
    for share in SHARES:
        matches = round(share * data.rows)
        passing = np.flatnonzero(ranks < matches)
        truth = row_ids[passing[nearest_rows(np.array(data.mapped()[passing]), queries)]]
        repeated, new, stock = compare(table, dataset, matches, queries, truth)
        measure = f"Filtered search at recall 0.95, {share * 100:g}% match"
        rows.append(rate_row(measure, repeated, "pylance IVF_SQ", stock, TARGET))
        measure += ", a new filter each query"
        rows.append(rate_row(measure, new, "pylance IVF_SQ", stock, TARGET))
    return rows
