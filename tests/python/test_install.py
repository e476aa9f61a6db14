"""What users install works away from the checkout."""

import json
import os
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from support.command import BUILD, ROOT
from support.examples import examples
from support.sample import sample_rows, write_sample

CMAKE_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(example C)
find_package(lakedex 0.1 REQUIRED)
add_executable(example example.c)
target_link_libraries(example lakedex::lakedex)
"""


def run(*words, folder, **variables):
    environment = {**os.environ, **variables, "PYTHONPATH": ""}
    done = subprocess.run(
        map(str, words), cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first", folder=folder)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def project(tmp_path):
    """The first program of the C page, beside the tables that it opens."""
    write_sample(tmp_path)
    programs = [code for language, _, code in examples(ROOT / "docs/c-api.md") if language == "c"]
    (tmp_path / "example.c").write_text(programs[0])
    return tmp_path


def test_pkg_config(prefix, project):
    description = next(prefix.rglob("lakedex.pc"))
    flags = run("pkg-config", "--cflags", "--libs", description, folder=project).split()
    run("cc", "example.c", "-o", "example", *flags, folder=project)
    output = run("./example", folder=project, LD_LIBRARY_PATH=str(description.parents[1]))
    assert output.count("row ") == 3


def test_cmake_package(prefix, project):
    (project / "CMakeLists.txt").write_text(CMAKE_PROJECT)
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", folder=project)
    run("cmake", "--build", "build", folder=project)
    assert run("build/example", folder=project).count("row ") == 3


def test_installed_command_and_headers(prefix):
    assert (
        run(prefix / "bin/lakedex", "manual", folder=prefix)
        == (prefix / "share/man/man1/lakedex.1").read_text()
    )
    for header in (prefix / "include/lakedex").iterdir():
        run("c++", "-fsyntax-only", "-Wall", "-Werror", "-xc++", header, folder=prefix)


def test_the_library_exports_its_header_and_nothing_else(prefix):
    library = next(prefix.rglob("liblakedex.so.0"))
    header = (prefix / "include/lakedex/lakedex.h").read_text()
    symbols = run("nm", "--dynamic", "--defined-only", library, folder=prefix)
    exported = set(re.findall(r" [^A] (\w+)", symbols))
    assert exported == set(re.findall(r"^LDX_API [^(]*(ldx_\w+)\(", header, re.MULTILINE))


def test_missing_libraries_are_named(tmp_path):
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"]
    done = subprocess.run(configure, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    assert "apt-get install" in done.stderr
    assert "libjansson-dev" in done.stderr


def test_layer_check_finds_a_wrong_include(tmp_path):
    for name, text in {"index/kind.h": "", "table/a.c": '#include "index/kind.h"\n'}.items():
        (tmp_path / "src" / name).parent.mkdir(parents=True)
        (tmp_path / "src" / name).write_text(text)
    check = [sys.executable, ROOT / "scripts/check_layers.py"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "src/table/a.c:1: may not include src/index/kind.h\n",
    )


@pytest.mark.slow
def test_a_wheel_from_a_git_url(tmp_path):
    """One compilation serves both: pip builds the last commit from its URL, and installs that."""
    commit = run("git", "rev-parse", "HEAD", folder=ROOT).strip()
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    run(*pip, "wheel", f"git+{ROOT.as_uri()}@{commit}", folder=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert "-cp311-abi3-" in wheel.name
    run(sys.executable, "-m", "venv", "--without-pip", "venv", folder=tmp_path)
    run(*pip, "--python", "venv/bin/python", "install", "--no-index", wheel, folder=tmp_path)

    pq.write_table(sample_rows(), tmp_path / "docs.parquet")
    built = run("venv/bin/lakedex", "build", "docs.parquet", "embedding", "--json", folder=tmp_path)
    search = "print(lakedex.open('docs.parquet').search('embedding', [1, 0, 0, 1]).report['index'])"
    index = run("venv/bin/python", "-c", f"import lakedex; {search}", folder=tmp_path)
    assert index.strip() == json.loads(built)["type"]
    installed = {path.name for path in (tmp_path / "venv").rglob("*")}
    assert {"py.typed", "_native.pyi", "lakedex.1", "LICENSE"} <= installed
