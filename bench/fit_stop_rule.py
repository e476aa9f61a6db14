"""Fits the weights of src/index/stop_rule.h, and writes stop_weights.h.

It needs the Python package of a build with `-DCMAKE_C_FLAGS=-DLDX_TRACES_STOPS=1`, whose searches
go on far past their target and record each check. From those records, gradient descent finds the
weights that score the fewest rows, while each kind of query on each data set reaches each target.
The `recall` suite then tries them on other queries, kinds and data.
"""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import lakedex
import recall_data
from data_sets import SCRATCH
from make_data import Array

HEADER = Path(__file__).parents[1] / "src" / "index" / "stop_weights.h"
TRACE = SCRATCH / "trace"
TERMS, FEATURES, MOST_CHECKS = 3, 12, 32
TARGETS, KS = (0.9, 0.95, 0.99), (1, 10, 100)
REAL = ("minilm", "e5", "fashion", "sift")
MADE_UP = ("normal", "small", "blobs", "flat", "curved", "copies")
STEPS, STEP_SIZE, SOFTNESS = 450, 0.05, 0.12


@dataclass
class Case:
    """Queries of one kind, each at each of its checks."""

    name: str
    k: int
    importance: float  # of its cost
    features: Array  # [feature, check, query]
    recalls: Array  # [check, query]
    costs: Array
    stops: Array  # where a query must, as it has no later check


def trace(table: lakedex.Table, queries: Array, truth: Array, where: str | None) -> list[Array]:
    """For each query, a row for each check: its recall, its cost and its features."""
    k, traces = truth.shape[1], []
    is_dot = table.info()["indexes"][0]["metric"] == "dot"
    for query, true in zip(queries, truth, strict=True):
        start = TRACE.stat().st_size
        table.search("v", query, k=k, where=where, refine=0)
        records = np.fromfile(TRACE, np.float32, offset=start).reshape(-1, k + 1 + FEATURES)
        recalls = (records[:, :k] + is_dot <= true[-1] + (abs(true[-1]) + is_dot) * 2e-7).mean(1)
        traces.append(np.column_stack([recalls, records[:, k:]]))
    return traces


def case_of(name: str, k: int, importance: float, traces: list[Array], overhead: float) -> Case:
    """A search that goes past its last check finds everything, at twice the cost."""
    table = np.zeros((2 + FEATURES, MOST_CHECKS, len(traces)), np.float32)
    stops = np.ones(table.shape[1:], bool)
    for query, checks in enumerate(traces):
        count = min(len(checks), MOST_CHECKS - 1)
        table[:2, :, query] = [[1], [2 * checks[:, 1].max(initial=0)]]
        table[:, :count, query] = checks[:count].T
        stops[:count, query] = False
    return Case(name, k, importance, table[2:], table[0], table[1] + overhead, stops)


def forms(is_graph: bool, rows: int) -> list[tuple[str, dict[str, object], list[str | None]]]:
    """Each index to try: its metric, its options and the filters."""
    if is_graph:
        return [
            ("l2", {"encoding": "f32"}, [None, "topic < 0.35"]),
            ("l2", {"encoding": "f32", "degree": 40}, [None]),
            ("dot", {"encoding": "f32"}, [None]),
        ]
    return [
        ("l2", {}, [None, "draw < 0.05", "topic < 0.15"]),
        ("l2", {"nlist": max(rows // 4096, 8)}, [None]),
        ("l2", {"nlist": round(rows**0.5 / 2)}, [None, "topic < 0.35"]),
        ("dot", {}, [None]),
    ]


def cases_on(name: str, is_graph: bool) -> Iterator[Case]:
    data = recall_data.load(name)
    path = recall_data.write_table(data.rows, SCRATCH / f"{name}{is_graph}")
    table = lakedex.open(path, threads=1)
    for metric, options, filters in forms(is_graph, len(data.rows)):
        kind = "diskann" if is_graph else "ivf-rq"
        table.build_index("v", type=kind, metric=metric, options=options, replace=True)
        table.warm("v")
        everything = {"l_search" if is_graph else "nprobe": len(data.rows)}
        for where in filters:
            for label, queries in data.queries.items():
                if label in recall_data.UNTUNED_KINDS:
                    continue
                tuned = queries[: recall_data.TUNED_QUERIES]
                hits = table.search("v", tuned, k=max(KS), where=where, options=everything)
                is_usual = (
                    label == "rows" and not where and metric == "l2" and "nlist" not in options
                )
                importance = 0.3 if name in MADE_UP else 5 if is_usual else 1
                for k in KS:
                    traces = trace(table, tuned, np.asarray(hits.distances)[:, :k], where)
                    overhead = 100 if is_graph else len(data.rows) / (4000 if where else 200)
                    title = f"{name} {metric} {options} {where} {label}"
                    yield case_of(title, k, importance, traces, overhead)


class Problem:
    def __init__(self, cases: list[Case]) -> None:
        self.cases = cases
        features = np.concatenate([case.features for case in cases], 2)
        self.recalls, self.costs, self.stops = (
            np.hstack([getattr(case, name) for case in cases])
            for name in ("recalls", "costs", "stops")
        )
        # Descent is even when all features have one scale.
        checked = features[:, ~self.stops]
        self.means, self.spreads = checked.mean(1), np.maximum(checked.std(1), 1e-3)
        self.means[0], self.spreads[0] = 0, 1
        self.features = (features.reshape(FEATURES, -1).T - self.means) / self.spreads
        self.importance = np.array([case.importance for case in cases])
        self.noise = np.array([{1: 0.015, 10: 0.008, 100: 0.006}[case.k] for case in cases])

    def by_case(self, values: Array) -> Array:
        return values.reshape(len(self.cases), -1).mean(1)

    def gradient(self, weights: Array, target: float) -> tuple[Array, Array, Array]:
        """Also each case's recall and cost. A query stops at a check by a chance that rises
        steeply as its estimate passes the target, which makes both smooth in the weights."""
        terms = np.exp(np.clip(self.features @ weights.T, -30, 30))
        misses = terms.sum(1, keepdims=True)
        excess = np.log(misses.reshape(self.stops.shape) / np.float32(1 - target))
        chance = np.where(self.stops, 1, 1 / (1 + np.exp(np.clip(excess / SOFTNESS, -30, 30))))
        recalls, costs = self.recalls.copy(), self.costs.copy()  # expected, from each check on
        for at in range(MOST_CHECKS - 2, -1, -1):
            recalls[at] += (1 - chance[at]) * (recalls[at + 1] - recalls[at])
            costs[at] += (1 - chance[at]) * (costs[at + 1] - costs[at])
        recall, cost = self.by_case(recalls[0]), self.by_case(costs[0])
        # The loss is the log of the cost, plus the square of the shortfall in units of noise.
        unit = self.noise * ((1 - target) / 0.05) ** 0.5
        by_recall = -2 * np.clip((target - recall) / unit, 0, 8) / unit
        by_recall, by_cost = (
            np.repeat(slope, recall_data.TUNED_QUERIES).astype(np.float32)
            for slope in (by_recall, self.importance / cost)
        )
        going_on = by_recall * (recalls[1:] - self.recalls[:-1])
        going_on += by_cost * (costs[1:] - self.costs[:-1])
        by_excess = np.zeros_like(chance)
        by_excess[:-1] = np.cumprod(1 - chance, 0)[:-1] * chance[:-1] * going_on
        return (terms * (by_excess.reshape(-1, 1) / misses)).T @ self.features, recall, cost

    def solve(self, start: Array) -> Array:
        """Adam, with steps that shrink to nothing."""
        weights = start * self.spreads
        weights[:, 0] += start @ self.means
        mean = square = np.zeros_like(weights)
        for step in range(STEPS):
            gradient = self.gradient(weights, TARGETS[step % len(TARGETS)])[0]
            mean, square = 0.85 * mean + 0.15 * gradient, 0.95 * square + 0.05 * gradient**2
            size = STEP_SIZE * (1 - step / STEPS) * (1 - 0.95 ** (step + 1)) ** 0.5
            weights -= size * mean / np.sqrt(square + 1e-12)
        for target in TARGETS:
            _, recalls, _ = self.gradient(weights, target)
            usual = recalls[self.importance > 1].mean()
            print(f"target {target}: {usual:.3f} on queries like the rows; the worst cases:")
            for at in np.argsort(recalls)[:4]:
                print(f"  {recalls[at]:.3f}  k={self.cases[at].k} {self.cases[at].name}")
        weights /= self.spreads
        weights[:, 0] -= weights @ self.means
        return weights


def refit(header: str, name: str, cases: list[Case]) -> str:
    """Starts from the weights that the header has."""
    start = header.index("= {", header.index(name)) + len("= {")
    end = header.index("};", start)
    numbers = header[start:end].translate(str.maketrans("{},f", "    ")).split()
    weights = Problem(cases).solve(np.array(numbers, np.float32).reshape(TERMS, FEATURES))
    rows = ("    {" + ", ".join(f"{weight:.2f}f" for weight in row) + "},\n" for row in weights)
    return f"{header[:start]}\n{''.join(rows)}{header[end:]}"


def main() -> None:
    SCRATCH.mkdir(parents=True)
    TRACE.touch()
    os.environ["LAKEDEX_STOP_TRACE"] = str(TRACE)
    try:
        for table, is_graph in (("ldx_ivf_stop_weights", False), ("ldx_graph_stop_weights", True)):
            cases = [case for name in REAL + MADE_UP for case in cases_on(name, is_graph)]
            if TRACE.stat().st_size == 0:
                raise SystemExit("this build of lakedex does not trace; see the top of this file")
            HEADER.write_text(refit(HEADER.read_text(), table, cases))
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
