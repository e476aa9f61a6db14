"""What `make install` installs works away from the checkout."""

import os
import re
import subprocess
import sys

import pytest

from support.command import BUILD, ROOT
from support.examples import examples
from support.sample import write_sample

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


def test_the_c_page_works_as_printed_in_a_home_folder(prefix, project):
    (project / ".local").symlink_to(prefix)
    page = (ROOT / "docs/c-api.md").read_text()
    (script,) = re.findall(r"```sh\n([^`]*pkg-config[^`]*)```", page)
    assert run("bash", "-euc", script, folder=project, HOME=str(project)).count("row ") == 3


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
