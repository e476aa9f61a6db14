"""No way of skipping a test gets past CI, in Python or in C."""

import os
import subprocess
import sys

import pytest

from support.command import tool

WAYS_TO_SKIP = {
    "call": "def test(): pytest.skip('the reason')",
    "mark": "@pytest.mark.skipif(True, reason='the reason')\ndef test(): pass",
    "module": "pytest.importorskip('absent', reason='the reason')",
    "no_cases": "@pytest.mark.parametrize('reason', [])\ndef test(reason): pass",
    "xfail": "@pytest.mark.xfail(reason='the reason')\ndef test(): assert False",
}


def run(*words, **variables):
    return subprocess.run(words, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("way", WAYS_TO_SKIP)
def test_python(tmp_path, way):
    (tmp_path / "test_skipping.py").write_text(f"import pytest\n{WAYS_TO_SKIP[way]}\n")
    (tmp_path / "test_passing.py").write_text("def test(): pass\n")
    command = [sys.executable, "-m", "pytest", "-p", "support.skips", tmp_path]
    assert run(*command, CI="").returncode == 0
    done = run(*command, CI="true")
    assert done.returncode != 0
    assert "reason" in done.stdout.partition("may not skip")[2]


def test_c():
    assert run(tool("test_parquet_damage"), LAKEDEX_PARQUET_FILES="", CI="").returncode == 0
    done = run(tool("test_parquet_damage"), LAKEDEX_PARQUET_FILES="", CI="true")
    assert done.returncode != 0
    assert "LAKEDEX_PARQUET_FILES" in done.stdout
    assert "may not skip" in done.stderr


def test_this_suite_has_the_plugin(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("support.skips")
