"""Every operation that writes, with each allocation and each call to the file system failing in
turn. LAKEDEX_FAULTS chooses the points: a seeded `slice`, the first from each of the call `stacks`,
or `all`. With `-rP` the counts are printed."""

import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import pyarrow.compute as pc
import pytest

import lakedex
from support.builds import make_table, only_index, run_all
from support.delta import DeltaTable
from support.faults import FAULTS, Sweep, expire_plans, run_with_fault
from support.tables import LOGGED, make_rows, table_format
from support.texts import text_rows

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

EXTENT = os.environ.get("LAKEDEX_FAULTS", "slice")
POINTS_IN_A_SLICE = 5
ROWS = 30
# With one list, a stock reader's answer is exact.
FLAT = {"type": "ivf-flat", "options": {"nlist": 1}}
main_formats = pytest.mark.parametrize("format", ["paimon", "lance", "parquet"])


def loose_segments(stock, tasks=2):
    plan = lakedex.open(stock.uri).plan_index("embedding", tasks=tasks, **FLAT)
    return run_all(plan)


def build_both(stock):
    table = lakedex.open(stock.uri)
    table.build_index("embedding", tasks=2, **FLAT)
    table.build_index("price", type="btree", native=stock.has_stock_index)


# Each of these prepares the table, and returns the words for run_with_fault.


def build_ivf(stock):
    return ["build", "embedding", "--type", "ivf-flat", "--option.nlist", "1", "--tasks", "2"]


def build_btree(stock):
    return ["build", "price", "--type", "btree", "--native", str(stock.has_stock_index).lower()]


def merge(stock):
    return ["merge", *(segment.to_json() for segment in loose_segments(stock))]


def commit(stock):
    return ["commit", *(segment.to_json() for segment in loose_segments(stock))]


def optimize(stock):
    lakedex.open(stock.uri).build_index("embedding", tasks=2, **FLAT)
    stock.append(make_rows(ROWS, first_id=2 * ROWS))
    return ["optimize"]


def drop(stock):
    build_both(stock)
    return ["drop", "price"]


def gc(stock):
    loose_segments(stock, tasks=1)
    build_both(stock)
    expire_plans(stock.sidecar)
    return ["gc", "--older_than", "0"]


def chosen_points(stacks, seed, repeats):
    if EXTENT == "all" and repeats:
        return range(len(stacks))
    firsts = sorted({stack: point for point, stack in reversed(list(enumerate(stacks)))}.values())
    if EXTENT != "slice":
        return firsts
    return random.Random(seed).sample(firsts, min(len(firsts), POINTS_IN_A_SLICE))


def check_points(sweep, name, *, repeats):
    """Without `repeats`, even `all` takes only the first point from each call stack."""
    problems = []
    for fault in FAULTS:
        stacks = sweep.stacks(fault)
        points = chosen_points(stacks, f"{name} {fault}", repeats)
        for point in points:
            try:
                sweep.check_point(fault, point)
            except (AssertionError, lakedex.Error) as problem:
                problems.append(f"{fault} at {point}: {str(problem).splitlines()[0]}")
                print(f"\n{problems[-1]}", end="")
        counts = f"{len(points)} of {len(stacks)} points, which have {len(set(stacks))} stacks"
        print(f"\n{name} {fault}: {counts}", end="")
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


@main_formats
@pytest.mark.parametrize("prepare", [build_ivf, build_btree, merge, commit, optimize, drop, gc])
def test_a_fault_leaves_the_old_table_or_the_new(format, prepare, tmp_path):
    stock = make_table(table_format(format), tmp_path / "table", parts=2, rows=ROWS)
    sweep = Sweep(stock, prepare(stock), tmp_path / "saved")
    check_points(sweep, f"{format} {prepare.__name__}", repeats=True)


def follow_moved_rows(stock):
    lakedex.open(stock.uri).build_index("embedding", **FLAT)
    stock.compact()
    return ["optimize"]


def build_over_deletes(stock):
    """pyiceberg reads no equality deletes, so the rows that are left are worked out here."""
    if isinstance(stock, DeltaTable):
        stock.mask_first_rows()
    else:
        rows = stock.read()
        stock.add_delete_files(positions=[1], ids=[7], vector=[3])
        stock.read = lambda: rows.filter(~pc.field("id").isin([1, 7, ROWS + 3]))
    return build_ivf(stock)


# The sidecar is the same on every table, so a slice takes only what is particular to these.
@pytest.mark.parametrize("format", LOGGED)
@pytest.mark.parametrize(
    "prepare",
    [build_over_deletes, follow_moved_rows, gc]
    + ([] if EXTENT == "slice" else [build_btree, merge, commit, optimize, drop]),
)
def test_a_fault_on_iceberg_or_delta_lake(format, prepare, tmp_path):
    stock = make_table(table_format(format), tmp_path / "table", parts=2, rows=ROWS)
    sweep = Sweep(stock, prepare(stock), tmp_path / "saved")
    check_points(sweep, f"{format} {prepare.__name__}", repeats=True)


# A Parquet folder's index files are those of Paimon.
@pytest.mark.parametrize(
    ("format", "type"),
    [
        *product(["paimon", "lance"], ["ivf-sq", "ivf-pq", "ivf-rq", "bitmap"]),
        ("paimon", "diskann"),
        ("lance", "hnsw"),
    ],
)
def test_a_fault_in_a_build_of_another_type(format, type, tmp_path):
    rows = 260 if type == "ivf-pq" else 2 * ROWS
    stock = make_table(table_format(format), tmp_path / "table", parts=1, rows=rows)
    words = ["build", "price" if type == "bitmap" else "embedding", "--type", type]
    words += ["--option.nlist", "2"] if type.startswith("ivf") else []
    check_points(Sweep(stock, words, tmp_path / "saved"), f"{format} {type}", repeats=False)


@pytest.mark.parametrize(
    ("column", "type", "count"),
    [("embedding", "ivf-flat", 40_000), ("text", "btree", 2500), ("text", "text", 2500)],
)
def test_a_fault_in_a_build_that_spills(column, type, count, tmp_path, cli):
    rows = make_rows(count)
    if column == "text":
        words = 60 if type == "text" else 1
        texts = (" ".join(f"{n}x{at}" for at in range(words)) for n in range(count))
        rows = rows.append_column("text", [[f"{text:<4000}" for text in texts]])
    stock = table_format("parquet").create(tmp_path / "table", rows)
    refusal = cli("build", stock.uri, column, "--type", type, "--memory", "1M", status=None)
    least = re.search(r"--memory (\w+)", refusal.stderr)[1]
    words = ["build", column, "--type", type, "--memory", least, "--temp_dir", tmp_path]
    words += ["--option.nlist", "16"] if column == "embedding" else []
    sweep = Sweep(stock, words, tmp_path / "saved")
    assert sweep.spills
    check_points(sweep, f"parquet spilled-{type}", repeats=False)


@pytest.mark.parametrize("fault", ["allocation", "no-memory", "read"])
def test_a_fault_in_a_hybrid_search(fault, tmp_path):
    stock = table_format("parquet").create(tmp_path, text_rows(300))
    lakedex.open(stock.uri).build_index("body", type="text", options={"language": "english"})
    stock.append(text_rows(30, 300))
    words = ["search", "embedding", "--like_row", "1", "--text_column", "title^2,body"]
    words += ["--text", 'bam b* "bam bamo"', "--operators", "true", "--where", "price > 9"]
    sound = run_with_fault(fault, -1, stock.uri, words)
    for point in chosen_points(sound.all("point"), fault, repeats=False):
        run = run_with_fault(fault, point, stock.uri, words)
        end, status, leaks, message = run.lines[-1]
        assert (end, leaks) == ("end", "0"), (point, run)
        if status == "0":
            assert run.all("hit") == sound.all("hit") != []
        else:
            assert int(status) == FAULTS[fault][0] and FAULTS[fault][1] in message, point


@main_formats
def test_eight_committers_race_a_stock_appender(format, tmp_path, cli):
    stock = make_table(table_format(format), tmp_path / "table", parts=8, rows=ROWS)
    descriptors = [tmp_path / f"{number}.json" for number in range(8)]
    for path, segment in zip(descriptors, loose_segments(stock, tasks=8), strict=True):
        path.write_text(segment.to_json())
    with ThreadPoolExecutor(8) as threads:
        commits = [threads.submit(cli.json, "commit", stock.uri, path) for path in descriptors]
        parts = 8
        # A committer gives up after 40 lost races, which an endless appender could force.
        while parts == 8 or (parts < 38 and not all(commit.done() for commit in commits)):
            stock.append(make_rows(ROWS, first_id=parts * ROWS))
            parts += 1
    reports = [commit.result() for commit in commits]
    assert [report["segments_added"] for report in reports] == [1] * 8
    assert stock.read()["id"].to_pylist() == list(range(parts * ROWS))
    assert len(only_index(stock.uri)["segments"]) == 8
    assert lakedex.open(stock.uri).verify()["ok"]
