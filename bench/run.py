"""Runs benchmark suites, and writes their sections of docs/performance.md.

A suite is a module of `suites/` with `run(quick) -> list[Row]`. The first line of its docstring is
its section's title, and the rest is its method.
"""

import argparse
import re
import shutil
from importlib import import_module
from pathlib import Path

from harness import SCRATCH, Row, figure

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("*.py"))


def table_line(row: Row) -> str:
    target = ""
    if row.target is not None:
        bound = "at most" if row.at_most else "at least"
        target = f"{bound} {row.target:g}{'' if row.is_met else ': **missed**'}"
    return f"| {row.measure} | {row.ours} | {row.against} | {figure(row.ratio)} | {target} |"


def run_suite(name: str, quick: bool) -> tuple[str, str]:
    """The title and the text of a suite's section."""
    suite = import_module(f"suites.{name}")
    title, _, method = (suite.__doc__ or name).partition("\n")
    title = title.rstrip(".")
    SCRATCH.mkdir(parents=True)
    try:
        rows = suite.run(quick)
    finally:
        shutil.rmtree(SCRATCH)
    head = ["| Measure | lakedex | Against | Ratio | Target |", "| --- | --- | --- | --- | --- |"]
    table = "\n".join([*head, *map(table_line, rows)])
    return title, f"## {title}\n\n`make bench BENCH={name}`. {method.strip()}\n\n{table}\n"


def replace_section(title: str, section: str) -> None:
    heading = re.escape(f"## {title}\n")
    page, found = re.subn(
        rf"^{heading}.*?(?=\n## |\Z)", lambda _: section, PAGE.read_text(), flags=re.M | re.S
    )
    PAGE.write_text(page if found else f"{page}\n{section}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    parser.add_argument("--quick", action="store_true", help="small inputs; only print the results")
    arguments = parser.parse_args()
    for name in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite '{name}'")
    for name in arguments.suites or SUITES:
        title, section = run_suite(name, arguments.quick)
        print(section, flush=True)
        if not arguments.quick:
            replace_section(title, section)


if __name__ == "__main__":
    main()
