"""What pip installs works away from the checkout: the wheel of `make wheel`, and a git URL."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.command import ROOT
from support.examples import examples
from support.packages import listed
from support.peers import missing
from support.sample import write_sample

pytestmark = pytest.mark.slow

PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")


def run(*words, folder, **variables):
    """With the folder's environment active, and nothing of the build in reach."""
    environment = {**os.environ, "PYTHONPATH": "", "PATH": f"{folder}/venv/bin:{os.defpath}"}
    done = subprocess.run(
        map(str, words), cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder, **variables):
    run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=folder)
    run(*PIP, "--python", "venv/bin/python", "install", requirement, folder=folder, **variables)
    run(sys.executable, ROOT / "tests/wheel/write_table.py", folder=folder)
    return folder


@pytest.fixture(scope="module")
def wheel():
    wheels = list(ROOT.glob("dist/*manylinux*.whl"))
    return wheels[0] if wheels else missing("the wheel of `make wheel`")


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel"), PIP_NO_INDEX="1")


def test_it_builds_and_searches(installed):
    run("python", ROOT / "tests/wheel/use_wheel.py", folder=installed)


def test_duckdb_loads_its_extension(installed):
    path = run("python", "-m", "lakedex.duckdb", folder=installed).strip()
    script = (
        f"LOAD '{path}'; SELECT count(*) FROM duckdb_functions() WHERE function_name ^@ 'lakedex_'"
    )
    shell = Path(sys.executable).with_name("duckdb")
    assert run(shell, "-unsigned", "-csv", "-c", script, folder=installed).split()[-1] == "4"


def test_it_needs_only_the_c_and_cpp_libraries(wheel, installed):
    assert wheel.name.endswith("-cp311-abi3-manylinux_2_28_x86_64.whl")
    (package,) = installed.glob("venv/lib/*/site-packages/lakedex")
    binaries = ["venv/bin/lakedex", package / "_native.abi3.so", package / "lib/liblakedex.so.0"]
    dynamic = run("readelf", "--dynamic", *binaries, folder=installed)
    needed = set(re.findall(r"NEEDED.*\[(\S+?)\.so", dynamic))
    system = {"ld-linux-x86-64", "libc", "libdl", "libm", "libpthread", "libstdc++"}
    assert needed - system == {"liblakedex"}
    assert re.findall(r"R(?:UN)?PATH.*\[(.*)\]", dynamic) == ["$ORIGIN/lib"]


def test_it_holds_types_manual_and_licences(wheel):
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    bundled = [*listed(ROOT / "requirements/bundled.txt"), "xxhash"]
    assert {"py.typed", "_native.pyi", "lakedex.1", "LICENSE"} <= names
    assert {f"{library}.txt" for library in bundled} <= names


@pytest.mark.parametrize("page", ["c-api.md", "plugins.md"])
def test_c_is_built_against_it_as_the_manual_says(installed, tmp_path, page):
    (tmp_path / "venv").symlink_to(installed / "venv")
    write_sample(tmp_path)
    blocks = [(language, code) for language, _, code in examples(ROOT / "docs" / page)]
    (script,) = (code for language, code in blocks if language == "sh" and "get_include" in code)
    # The clone has no headers, so these can only come from the wheel.
    shutil.copytree(ROOT / "plugins", tmp_path / "clone/plugins")
    (tmp_path / "example.c").write_text(next((c for kind, c in blocks if kind == "c"), ""))
    run("bash", "-euc", script, folder=tmp_path, LAKEDEX_SOURCE="clone")


def test_pip_installs_from_a_git_url(tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD", folder=tmp_path).strip()
    # Without optimisation it compiles much sooner.
    install(f"git+{ROOT.as_uri()}@{commit}", tmp_path, SKBUILD_CMAKE_BUILD_TYPE="None")
    run("python", ROOT / "tests/wheel/use_wheel.py", folder=tmp_path)
