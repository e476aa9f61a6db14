"""Holds the binary interfaces to the records in tests/abi, which may only grow.

The structs of plugin.h are compared with a layout snapshot for each contract and target, and the
library with a baseline by abidiff. With --update, what has only grown is recorded.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEADER = ROOT / "include" / "lakedex" / "plugin.h"
RECORDS = ROOT / "tests" / "abi"
TARGETS = ["x86_64-linux-gnu", "aarch64-linux-gnu"]
# Each contract's object, then the structs of its methods. The other structs go in common.txt.
CONTRACTS = {
    "scalar-index-plugin": ["scalar_plugin", "predicate", "query_plan"],
    "scalar-index": ["scalar_index", "scalar_query", "matches"],
    "vector-index-plugin": ["vector_plugin"],
    "vector-index": ["vector_index", "vector_query", "hits"],
    "training-data": ["training_data"],
    "index-store": ["store"],
    "index-build-progress": ["progress"],
}
UNCHANGING = ["view", "bytes", "range"]


def run(*command: str | Path, source: str = "") -> str:
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def clang(target: str, header: Path, *flags: str) -> str:
    return run("clang", f"--target={target}", "-ffreestanding", "-fsyntax-only", *flags, header)


def layouts(target: str, header: Path) -> dict[str, list[str]]:
    """For each struct, a line for its size and one for each field."""
    dump = clang(target, header, "-Xclang", "-fdump-record-layouts-complete")
    structs = {}
    pattern = r"0 \| struct ldx_abi_(\w+)\n(.*?)\[sizeof=(\d+), align=(\d+)\]"
    for name, body, size, alignment in re.findall(
        pattern, dump.replace(" |   struct", " |   "), re.S
    ):
        fields = re.findall(r"^ *(\d+) \| {3,4}(\S.*) (\w+)$", body, re.M)
        structs[name] = [
            f"struct ldx_abi_{name} size {size} align {alignment}",
            *(f"  {offset} {field}: {kind}" for offset, kind, field in fields),
        ]
    return structs


def constants(target: str, header: Path) -> list[str]:
    """The values of the header's enumerators, which the compiler works out."""
    tree = clang(target, header, "-Xclang", "-ast-dump", "-fno-color-diagnostics")
    found = re.findall(r"EnumConstantDecl .* (LDX_ABI_\w+) 'int'\n.*\n.*value: Int (\d+)", tree)
    return [f"constant {name} {value}" for name, value in found]


def snapshots(target: str, header: Path) -> dict[str, str]:
    structs, texts = layouts(target, header), {}
    for contract, names in CONTRACTS.items():
        (contract_id,) = re.findall(rf'_ID "(lakedex\.{contract})"', header.read_text())
        texts[contract] = [f"contract {contract_id}"]
        texts[contract] += [line for name in names for line in structs.pop(name)]
    texts["common"] = [line for lines in structs.values() for line in lines]
    texts["common"] += constants(target, header)
    return {name: "\n".join(lines) + "\n" for name, lines in texts.items()}


def blocks(snapshot: str) -> dict[str, tuple[list[str], list[str]]]:
    """By name: the words of each line at the margin, and the fields under it."""
    found = (block.splitlines() for block in re.split(r"\n(?=\S)", snapshot.strip()) if block)
    return {head.split()[1]: (head.split(), fields) for head, *fields in found}


def breaks(recorded: str, current: str) -> Iterator[str]:
    now = blocks(current)
    for name, (head, fields) in blocks(recorded).items():
        new_head, new_fields = now.get(name, ([], []))
        if head[0] == "struct" and name.removeprefix("ldx_abi_") not in UNCHANGING:
            # A field in the old tail padding could not be told from its absence.
            added = [int(field.split()[0]) for field in new_fields[len(fields) :]]
            kept = new_fields[: len(fields)] == fields and all(at >= int(head[3]) for at in added)
        else:
            kept = (head, fields) == (new_head, new_fields) or name.endswith("_FULL_SIZE")
        if not kept:
            yield f"{name} has changed, and plugins that are built already would break"


def probe(snapshot: str) -> None:
    """Has the compiler that builds lakedex confirm a snapshot."""
    facts = []
    for name, (head, fields) in blocks(snapshot).items():
        if head[0] == "struct":
            facts += [f"sizeof({name}) == {head[3]}", f"_Alignof({name}) == {head[5]}"]
        for offset, field in (line.partition(":")[0].split() for line in fields):
            facts.append(f"offsetof({name}, {field}) == {offset}")
    source = "".join(f'_Static_assert({fact}, "{fact}");\n' for fact in facts)
    run("cc", "-fsyntax-only", "-include", HEADER, "-xc", "-", source=source)


def check_layouts(update: bool) -> Iterator[str]:
    for target in TARGETS:
        for name, current in snapshots(target, HEADER).items():
            path = RECORDS / target / f"{name}.txt"
            recorded = path.read_text() if path.exists() else ""
            problems = [f"{path}: {problem}" for problem in breaks(recorded, current)]
            yield from problems
            if update and not problems:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(current)
            elif not problems and recorded != current:
                yield f"{path}: plugin.h has grown; record it with `make abi ABI=--update`"
            if run("cc", "-dumpmachine").startswith(target.partition("-")[0]):
                probe(current)


def check_library(library: Path, update: bool) -> Iterator[str]:
    baseline, current = RECORDS / "liblakedex.abi", library.with_suffix(".abi")
    public = ["--headers-dir", str(HEADER.parent), "--drop-private-types"]
    portable = ["--no-architecture", "--no-corpus-path", "--no-comp-dir-path", "--no-elf-needed"]
    brief = ["--exported-interfaces-only", "--no-show-locs", "--short-locs"]
    current.write_text(run("abidw", *public, *portable, *brief, library))
    command = ["abidiff", "--no-added-syms", str(baseline), str(current)]
    if baseline.exists() and subprocess.run(command, check=False).returncode != 0:
        yield f"{library} has changed, and programs that are built already would break"
    elif update:
        baseline.write_text(current.read_text())
    elif not baseline.exists():
        yield f"{baseline} is missing"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="liblakedex.so, with debug information")
    parser.add_argument("--update", action="store_true")
    given = parser.parse_args()
    faults = [*check_layouts(given.update), *check_library(given.library, given.update)]
    sys.exit("\n".join(faults) or None)
