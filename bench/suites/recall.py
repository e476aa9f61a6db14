"""Recall

What searches get when they name only a target. `minilm` and `e5` are WordNet's definitions through
two transformer models, with questions, bare words and sentences as queries. `fashion` and `sift`
have means of three rows, and rows that are noisy, dimmed or half blank. The other sets are made up
or spoilt (`bench/recall_data.py`). Each has held-out rows as queries too. The stop rule was fitted
on other queries, and never on sentences, noisy rows or the spoilt sets.

A cell is the least recall less its target, over every kind of query, targets of 0.9, 0.95 and
0.99, k of 1, 10 and 100, each metric that suits the set, and two filters. A cell has some hundreds
of such means, each of 800 queries, and at k = 1 chance alone moves one by about 0.01. A star
marks an index that rescores from the table at 0.95. Times are of a warm batch on one core, for
k = 10 and a target of 0.95, against the fixed width that gives the same recall. The mix is half
held-out rows and half the hardest kind.
"""

import itertools
import shutil
from collections.abc import Iterator
from typing import Any

import numpy as np

import lakedex
import recall_data
from data_sets import SCRATCH
from harness import K, lakedex_search, one_core, recall, sweep, timed
from make_data import Array
from recall_data import TUNED_QUERIES
from results import Grid, Row, figure

TYPES = ["ivf-rq", "ivf-sq", "ivf-pq", "ivf-flat", "diskann", "hnsw"]
TARGETS, KS = (0.9, 0.95, 0.99), (1, 10, 100)
METRICS = {
    "minilm": ["cosine", "dot"],
    "e5": ["cosine", "l2"],
    "fashion": ["l2"],
    "sift": ["l2", "cosine", "dot"],
    "normal": ["l2", "dot"],
    "blobs": ["l2"],
    "copies": ["cosine"],
    "long": ["l2", "dot"],
    "filled": ["l2"],
    "offset": ["l2", "cosine"],
    "tiny": ["dot"],
    "prices": ["l2"],
}
FILTERS = ["draw < 0.05", "topic < 0.15"]
HARDEST = {"minilm": "words", "e5": "words", "fashion": "means", "sift": "means"}
CASES = ["speed", *METRICS]
WIDTHS = sorted({round(1.15**power) for power in range(60)})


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
    stars = dict.fromkeys(TYPES, "")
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
            if table.eval("v", queries["rows"][:1])["default"]["rescores"]:
                stars[kind] = "*"
            for ((label, where), truth), target, k in itertools.product(
                zip(searches, truths, strict=True), TARGETS, KS
            ):
                hits = table.search("v", queries[label], k=k, where=where, recall=target)
                got = share_found(np.asarray(hits.row_ids), np.asarray(truth.row_ids)[:, :k])
                margins[kind].append((got - target, f"{metric} {label} {where} {target} k={k}"))
    shutil.rmtree(path)
    for kind in TYPES:
        print(
            name, kind, *(f"{at[0]:+.3f} {at[1]};" for at in sorted(margins[kind])[:3]), flush=True
        )
    return [f"{min(margins[kind])[0]:+.3f}{stars[kind]}" for kind in TYPES]


def place(kind: str, metric: str) -> dict[str, Any]:
    is_native = kind == "hnsw" or (kind == "ivf-rq" and metric == "dot")
    return {"native" if is_native else "sidecar": True}


def against_fixed_width(name: str, kind: str) -> Iterator[Row]:
    data = recall_data.load(name)
    path = recall_data.write_table(data.rows, SCRATCH / f"{name}-{kind}")
    lakedex.open(path).build_index("v", type=kind, metric=METRICS[name][0])
    table = lakedex.open(path, threads=1)
    fixed = lakedex_search(path, "nprobe" if kind == "ivf-rq" else "l_search")
    rows, hard = (data.queries[label][TUNED_QUERIES:] for label in ("rows", HARDEST[name]))
    for label, queries, most in (("rows", rows, 1.2), ("mix", np.vstack([rows, hard]), 1)):
        truth = np.asarray(table.search("v", queries, k=K, exact=True).row_ids)
        got = recall(np.asarray(table.search("v", queries, k=K).row_ids), truth)
        with one_core():
            ours = min(timed(table.search, "v", queries).seconds for _ in range(9)) / len(queries)
        widths = [width for width in WIDTHS if kind == "ivf-rq" or width >= K]
        width, qps = sweep(fixed, widths, queries, truth, recalls=(got,)).at(got)
        yield Row(
            f"`{kind}` on `{name}`, {label}, at recall {got:.3f}",
            f"{figure(ours * 1e6)} µs",
            f"width {width:.0f}: {figure(1e6 / qps)} µs" if qps else "no width reaches it",
            ours * qps,
            most,
            at_most=True,
        )


def run(quick: bool, cases: list[str] = CASES) -> Iterator[Grid | Row]:
    names = [name for name in cases if name in METRICS and (not quick or name == "prices")]
    lines = [[f"`{name}`", *least_margins(name, 20 if quick else 800)] for name in names]
    if lines:
        yield Grid(["Least recall less target", *(f"`{kind}`" for kind in TYPES)], lines)
    for name, kind in itertools.product(HARDEST if "speed" in cases else (), ("ivf-rq", "diskann")):
        if not quick or name == "fashion":
            yield from against_fixed_width(name, kind)
