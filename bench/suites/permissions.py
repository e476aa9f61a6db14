"""Permission filters

`sift` in Lance, one query at a time on one core, at recall 0.95 for k = 10. Each row lists one to
five of 10,000 groups, and each query asks for the rows of 20 groups with `array_has_any`, so about
0.6% match. No filter is used twice. Each side has its own vector index and its own `LABEL_LIST`,
and has seen every group before. pylance's `nprobes` and lakedex's `recall` are raised until they
give that recall.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import lance
import numpy as np
import pyarrow as pa

import lakedex
from data_sets import Data, load
from harness import K, Search, sweep
from make_data import Array
from results import Row, rate_row

GROUPS, MOST_GROUPS_OF_ROW, GROUPS_OF_USER = 10_000, 5, 20
QUERIES, STOCK_LISTS, TARGET = 50, 1024, 10
THOUSANDTHS = (800, 900, 950, 980, 990)
WIDTHS = (16, 32, 64, 128, 256, 512, 1024)
NAMES = np.array([f"group-{number}" for number in range(GROUPS)])

Ask = Callable[[Array, list[str], int], Any]
"""From a query, a user's groups and a width to the row ids."""


def copy_with_groups(data: Data, name: str, lists: pa.Array) -> Path:
    path = data.lance(name)
    lance.dataset(path).add_columns(pa.table({"groups": lists}))
    return path


def with_new_filters(ask: Ask, users: Array) -> Search:
    """A user's groups come in another order each time, so no cached filter is met again."""
    random = np.random.default_rng(1)
    passes: Iterator[list[list[str]]] = iter(
        [NAMES[random.permuted(users, axis=1)].tolist() for _ in range(100)]
    )
    return lambda queries, width: [
        ask(query, groups, width) for query, groups in zip(queries, next(passes), strict=True)
    ]


def our_search(table: lakedex.Table) -> Ask:
    def ask(query: Array, groups: list[str], width: int) -> Array:
        hits = table.search(
            "v",
            query,
            K,
            where="array_has_any(groups, $groups)",
            params={"groups": groups},
            recall=width / 1000,
        )
        return np.asarray(hits.row_ids).ravel()

    return ask


def stock_search(dataset: lance.LanceDataset) -> Ask:
    def ask(query: Array, groups: list[str], width: int) -> Array:
        found = dataset.to_table(
            ["_distance"],
            filter=f"array_has_any(`groups`, {groups})",
            prefilter=True,
            nearest={"column": "v", "q": query, "k": K, "nprobes": width},
            with_row_id=True,
        )
        return np.asarray(found["_rowid"])

    return ask


def run(quick: bool) -> list[Row]:
    data, random = load("sift", 100_000 if quick else None), np.random.default_rng(0)
    lengths = random.integers(1, MOST_GROUPS_OF_ROW + 1, size=data.rows)
    members = random.integers(GROUPS, size=lengths.sum())
    offsets = np.concatenate([[0], lengths.cumsum()])
    lists = pa.ListArray.from_arrays(offsets, pa.array(NAMES).take(members))
    ours, theirs = (copy_with_groups(data, name, lists) for name in ("acl", "acl_stock"))
    with lakedex.open(ours) as builder:
        builder.build_index("v")
        builder.build_index("groups", type="bitmap")
    dataset = lance.dataset(theirs)
    dataset.create_index("v", "IVF_SQ", num_partitions=STOCK_LISTS // (8 if quick else 1))
    dataset.create_scalar_index("groups", "LABEL_LIST")

    queries = data.queries[:QUERIES]
    users = np.array([random.choice(GROUPS, GROUPS_OF_USER, replace=False) for _ in queries])
    row_ids = np.asarray(dataset.to_table([], with_row_id=True)["_rowid"])
    owners, truth = np.repeat(np.arange(data.rows), lengths), []
    for query, groups in zip(queries, users, strict=True):
        passing = np.unique(owners[np.isin(members, groups)])
        distances = ((data.mapped()[passing] - query) ** 2).sum(axis=1)
        truth.append(row_ids[passing[np.argsort(distances)[:K]]])

    asks = our_search(lakedex.open(ours, threads=1)), stock_search(dataset)
    rate, stock = (
        sweep(with_new_filters(ask, users), widths, queries, np.array(truth)).qps
        for ask, widths in zip(asks, (THOUSANDTHS, WIDTHS), strict=True)
    )
    measure = "Search at recall 0.95 within 20 of 10,000 groups, a new filter each query"
    return [rate_row(measure, rate, "pylance IVF_SQ", stock, TARGET)]
