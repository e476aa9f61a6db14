"""Replays the fuzz targets' seeds and past findings. `make test` repeats this under sanitizers."""

import re
import subprocess

import pytest

from support.command import ROOT, Command
from support.seeds import write_seeds

TARGETS = re.findall(r'\{"([a-z0-9-]+)", fuzz_', (ROOT / "fuzz" / "targets.c").read_text())
FINDINGS = ROOT / "fuzz" / "findings"


def refusals(target, paths):
    program = Command.path.parent / "fuzz" / "fuzz_replay"
    done = subprocess.run([program, target, *paths], capture_output=True, timeout=120, check=False)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout.decode(errors="replace")


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    write_seeds(folder)
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_are_accepted_and_past_findings_do_no_harm(target, seeds):
    paths = sorted((seeds / target).iterdir())
    assert paths
    assert refusals(target, paths) == ""
    assert "out of memory" not in refusals(target, sorted(FINDINGS.glob(f"{target}/*")))
