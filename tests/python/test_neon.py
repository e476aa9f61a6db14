"""The NEON kernels against the scalar ones, under an emulator."""

import subprocess

import pytest

from support.command import ROOT
from support.peers import require_program


@pytest.mark.slow
def test_neon_kernels_match_the_scalar_ones(tmp_path):
    sources = [*ROOT.glob("src/simd/*.c"), ROOT / "tests" / "c" / "test_kernels.c"]
    flags = ["-std=c11", "-O2", "-Wall", "-Werror", "-static", "-Isrc", "-Iinclude"]
    compiler, program = require_program("aarch64-linux-gnu-gcc"), tmp_path / "test_kernels"
    subprocess.run([compiler, *flags, *sources, "-lm", "-o", program], cwd=ROOT, check=True)
    run = subprocess.run([require_program("qemu-aarch64"), program], capture_output=True, text=True)
    assert run.stdout.splitlines() == ["checked the scalar kernels", "checked the neon kernels"]
    assert run.returncode == 0
