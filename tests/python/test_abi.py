"""The layout check of scripts/check_abi.py lets plugin.h grow, and nothing else."""

import runpy

import pytest

from support.command import ROOT
from support.peers import require_program

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "check_abi.py"))
TARGET = SCRIPT["TARGETS"][0]


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        ("} ldx_abi_matches;", "uint64_t later; } ldx_abi_matches;", None),
        ("uint64_t exactness;", "uint64_t sooner, exactness;", "ldx_abi_matches"),
        ("uint64_t exactness;", "int64_t exactness;", "ldx_abi_matches"),
        ("(*cancelled)(void *self)", "(*cancelled)(void *self, int)", "ldx_abi_progress"),
        ("} ldx_abi_range;", "uint64_t later; } ldx_abi_range;", "ldx_abi_range"),
        ("LDX_ABI_AT_MOST = 2", "LDX_ABI_AT_MOST = 4", "LDX_ABI_AT_MOST"),
    ],
)
def test_only_an_addition_at_the_end_passes(tmp_path, old, new, broken):
    require_program("clang")
    header = tmp_path / "plugin.h"
    header.write_text(SCRIPT["HEADER"].read_text().replace(old, new))
    changed, problems = False, []
    for name, current in SCRIPT["snapshots"](TARGET, header).items():
        recorded = (SCRIPT["RECORDS"] / TARGET / f"{name}.txt").read_text()
        changed |= recorded != current
        problems += [problem.split()[0] for problem in SCRIPT["breaks"](recorded, current)]
    assert changed
    assert problems == ([broken] if broken else [])
