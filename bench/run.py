"""Runs benchmark suites, and writes a page for each in bench/figures.

A suite is a module of `suites/` with `run(quick)`, which yields or returns its rows, grids and
plots. The first line of its docstring is its page's title, and the rest is its method. One that
has `CASES` also runs them singly: `serving.hits` calls `run(quick, ["hits"])`, and only prints.
One that has `DATA_SETS` has a page for each, from `run(quick, name)`: `libraries_ivf.sift` is one.
"""

import argparse
import math
import os
import platform
import re
import shutil
from importlib import import_module
from pathlib import Path

from data_sets import SCRATCH
from plots import Plot
from results import Grid, Row, figure

FIGURES, PLOTS = Path(__file__).parent / "figures", Path(__file__).parents[1] / "docs" / "plots"
SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))
Result = Row | Grid | Plot


def line_of(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def table_of(grid: Grid) -> str:
    return "\n".join(map(line_of, [grid.head, ["---"] * len(grid.head), *grid.lines]))


def cells_of(row: Row) -> list[str]:
    target = ""
    if row.target is not None:
        bound = "at most" if row.at_most else "at least"
        target = f"{bound} {row.target:g}{'' if row.is_met else ': **missed**'}"
    ratio = figure(row.ratio) if math.isfinite(row.ratio) else ""
    return [row.measure, row.ours, row.against, ratio, target]


def measure(name: str, quick: bool) -> list[Result]:
    """Prints figures as they come, since a suite may take an hour."""
    results = []
    suite, _, case = name.partition(".")
    module = import_module(f"suites.{suite}")
    arguments = [] if not case else [case] if hasattr(module, "DATA_SETS") else [[case]]
    SCRATCH.mkdir(parents=True)
    try:
        for result in module.run(quick, *arguments):
            results.append(result)
            if isinstance(result, Row):
                print(line_of(cells_of(result)), flush=True)
            elif isinstance(result, Grid):
                print(table_of(result), flush=True)
    finally:
        shutil.rmtree(SCRATCH)
    return results


def machine() -> str:
    fields = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    model = f"{fields.get('model name', platform.machine())} (family {fields.get('cpu family')})"
    return (
        f"{model}{' with AVX-512' * ('avx512f' in fields.get('flags', ''))}, {os.cpu_count()} cores"
    )


def write_page(name: str, results: list[Result]) -> None:
    suite, _, data_set = name.partition(".")
    title, _, method = (import_module(f"suites.{suite}").__doc__ or name).partition("\n")
    title += f": `{data_set}`" * bool(data_set)
    blocks = [
        f"# {title}",
        method.strip(),
        f"Measured by `make bench BENCH={name}` on {machine()}.",
    ]
    for result in results:
        if isinstance(result, Plot):
            result.save(PLOTS / f"{result.name}.svg")
            blocks.append(f"![{result.caption}](../../docs/plots/{result.name}.svg)")
        elif isinstance(result, Grid):
            blocks.append(table_of(result))
    if rows := [cells_of(result) for result in results if isinstance(result, Row)]:
        blocks.append(table_of(Grid(["Measure", "lakedex", "Against", "Ratio", "Target"], rows)))
    (FIGURES / f"{name}.md").write_text("\n\n".join(blocks) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small inputs; only print the results")
    arguments = parser.parse_args()
    runs = []
    for name in arguments.suites or SUITES:
        suite, _, case = name.partition(".")
        if suite not in SUITES:
            parser.error(f"there is no suite '{suite}'")
        module = import_module(f"suites.{suite}")
        data_sets = list(getattr(module, "DATA_SETS", []))
        if case and case not in (cases := data_sets or getattr(module, "CASES", [])):
            parser.error(f"'{suite}' has no case '{case}'; it has {', '.join(cases) or 'none'}")
        pages = [f"{suite}.{each}" for each in data_sets[: 1 if arguments.quick else None]]
        has_page = bool(data_sets) or not case
        runs += [(each, has_page) for each in ([name] if case else pages or [name])]
    for name, has_page in runs:
        results = measure(name, arguments.quick)
        if has_page and not arguments.quick:
            write_page(name, results)


if __name__ == "__main__":
    main()
