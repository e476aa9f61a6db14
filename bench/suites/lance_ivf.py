"""IVF on Lance

`ivf-rq` with 7 bits on both sides, as pylance's default of 5 stays under recall 0.95 on `sift`.
lakedex builds under `--memory 256M`. Searches are warm, on one core, at recall 0.95 for k = 10:
lakedex's batch has 1,000 queries and pylance's 200, and both also take 200 one at a time.

The lists are as long as pylance's, so that its default search keeps its recall; that is what costs
lakedex speed against its finer lists on Paimon. With `--sidecar` it has those on Lance too.
"""

from pathlib import Path

from data_sets import Data, load
from harness import Search, apart, build_with_command, lakedex_search, recall, sweep, timed
from peers import PROBES, lance_batch_search, lance_build, lance_search
from results import Row, figure, rate_row, speed_row

SINGLE_QUERIES = 200


def run(quick: bool) -> list[Row]:
    sets = [load("sift", 100_000)] if quick else [load("sift"), load("phrases")]
    return [row for data in sets for row in compare(data)]


def singly(search: Search) -> Search:
    return lambda queries, width: [search(query[None], width)[0] for query in queries]


def our_rates(path: Path, data: Data) -> tuple[float, float]:
    search = lakedex_search(path)
    batch = sweep(search, PROBES, data.queries, data.truth)
    return batch.qps, sweep(singly(search), PROBES, data.queries[:SINGLE_QUERIES], data.truth).qps


def stock_rates(path: Path, data: Data) -> tuple[float, float, float]:
    """Queries per second in a batch and one at a time, and the recall with pylance's defaults."""
    queries, search = data.queries[:SINGLE_QUERIES], lance_search(path)
    batch = sweep(lance_batch_search(path), PROBES, queries, data.truth)
    around = [width for width, _, _ in batch.points[-2:]]
    single = sweep(search, [*around, 2 * around[-1]], queries, data.truth)
    return batch.qps, single.qps, recall(search(queries, 0), data.truth)


def compare(data: Data) -> list[Row]:
    name = f"`{data.name}`"
    paimon = data.paimon("ours")
    build_with_command(paimon, "v")
    on_paimon, _ = our_rates(paimon, data)
    beside = data.lance("beside")
    build_with_command(beside, "v", "--metric", data.metric, "--sidecar")
    in_sidecar, _ = our_rates(beside, data)
    ours = data.lance("ours")
    build = build_with_command(ours, "v", "--metric", data.metric, "--memory", "256M")
    batch, single = our_rates(ours, data)

    theirs = data.lance("theirs")
    stock = apart(timed, lance_build, theirs, data, "IVF_RQ", {"num_bits": 7}, imports="lance")
    on_ours, on_theirs = (apart(stock_rates, path, data) for path in (ours, theirs))
    return [
        speed_row(f"{name}: build", build.seconds, "pylance", stock.seconds, 5),
        Row(
            f"{name}: peak memory",
            f"{figure(build.peak_mb)} MiB",
            f"256 MiB (pylance: {figure(stock.peak_mb)})",
            build.peak_mb / 256,
            1,
            at_most=True,
        ),
        rate_row(f"{name}: queries in a batch", batch, "pylance", on_theirs[0], 5),
        rate_row(f"{name}: queries one at a time", single, "pylance", on_theirs[1], 5),
        rate_row(f"{name}: queries in a batch", batch, "lakedex on Paimon", on_paimon, 0.9),
        rate_row(f"{name}: the same with `--sidecar`", in_sidecar, "on Paimon", on_paimon, 0.9),
        rate_row(
            f"{name}: pylance's queries on our index",
            max(on_ours[:2]),
            "on its own",
            max(on_theirs[:2]),
            1,
        ),
        Row(
            f"{name}: pylance's recall with its defaults",
            f"{on_ours[2]:.3f}",
            f"on its own index: {on_theirs[2]:.3f}",
            on_ours[2] / on_theirs[2],
        ),
    ]
