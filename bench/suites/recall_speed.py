"""The cost of stopping by recall

Each query deciding when to stop, against the fixed width that gives the same recall on the same
queries. Times are of a warm batch on one core, for k = 10 and a target of 0.95. The data sets are
those of the `recall` suite. The mix is half held-out rows and half the hardest kind of query.
"""

import itertools
from collections.abc import Iterator

import numpy as np

import lakedex
import recall_data
from data_sets import SCRATCH
from harness import K, lakedex_search, one_core, recall, sweep, timed
from recall_data import HARDEST, METRICS, TUNED_QUERIES
from results import Row, figure

CASES = list(HARDEST)
WIDTHS = sorted({round(1.15**power) for power in range(60)})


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


def run(quick: bool, cases: list[str] = CASES) -> Iterator[Row]:
    for name, kind in itertools.product(["fashion"] if quick else cases, ("ivf-rq", "diskann")):
        yield from against_fixed_width(name, kind)
