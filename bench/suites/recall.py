"""Recall

What searches get when they name only a target. `minilm` and `e5` are WordNet's definitions through
two transformer models, with questions, bare words and sentences as queries. `fashion` and `sift`
have means of three rows, and rows that are noisy, dimmed or half blank. The other sets are made up
or spoilt (`bench/recall_data.py`). Each has held-out rows as queries too. The stop rule was fitted
on other queries, and never on sentences, noisy rows or the spoilt sets.

A cell is the least recall less its target, over every kind of query, targets of 0.9, 0.95 and
0.99, k of 1, 10 and 100, each metric that suits the set, and two filters. A cell has some hundreds
of such means, each of 800 queries, and at k = 1 chance alone moves one by about 0.01.
"""

import itertools
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np

import lakedex
import recall_data
from data_sets import SCRATCH
from make_data import Array
from recall_data import HARDEST, METRICS, TUNED_QUERIES
from results import Grid

TYPES = ["ivf-rq", "ivf-sq", "ivf-pq", "ivf-flat", "diskann", "hnsw"]
TARGETS, KS = (0.9, 0.95, 0.99), (1, 10, 100)
FILTERS = ["draw < 0.05", "topic < 0.15"]
CASES = list(METRICS)


def share_found(found: Array, truth: Array) -> float:
    both = np.sort(np.hstack([found, truth]), axis=1)
    return float((both[:, 1:] == both[:, :-1]).sum() / truth.size)


def least_margins(name: str, count: int) -> list[str]:
    """A cell for each type."""
    data = recall_data.load(name)
    queries = {kind: some[TUNED_QUERIES:][:count] for kind, some in data.queries.items()}
    path = recall_data.write_table(data.rows, SCRATCH / name, as_lance=True)
    table = lakedex.open(path)
    margins: dict[str, list[tuple[float, str]]] = {kind: [] for kind in TYPES}
    for metric in METRICS[name]:
        filters = FILTERS if metric == METRICS[name][0] else []
        asked = [(label, None) for label in queries]
        searches = [*asked, *itertools.product([HARDEST.get(name, "rows")], filters)]
        truths = [
            table.search("v", queries[label], k=max(KS), where=where, metric=metric, exact=True)
            for label, where in searches
        ]
        for kind in TYPES:
            # Lance's own files have few lists, and the sidecar has many.
            table.build_index("v", type=kind, metric=metric, replace=True, **place(kind, metric))
            for ((label, where), truth), target, k in itertools.product(
                zip(searches, truths, strict=True), TARGETS, KS
            ):
                hits = table.search("v", queries[label], k=k, where=where, recall=target)
                got = share_found(np.asarray(hits.row_ids), np.asarray(truth.row_ids)[:, :k])
                margins[kind].append((got - target, f"{metric} {label} {where} {target} k={k}"))
    shutil.rmtree(path)
    for kind in TYPES:  # Where the margin is least, for whoever refits the rule.
        print(
            name, kind, *(f"{at[0]:+.3f} {at[1]};" for at in sorted(margins[kind])[:3]), flush=True
        )
    return [f"{min(margins[kind])[0]:+.3f}" for kind in TYPES]


def place(kind: str, metric: str) -> dict[str, Any]:
    is_native = kind == "hnsw" or (kind == "ivf-rq" and metric == "dot")
    return {"native" if is_native else "sidecar": True}


def run(quick: bool, cases: list[str] = CASES) -> Iterator[Grid]:
    names = ["prices"] if quick else cases
    lines = [[f"`{name}`", *least_margins(name, 20 if quick else 800)] for name in names]
    yield Grid(["Least recall less target", *(f"`{kind}`" for kind in TYPES)], lines)
