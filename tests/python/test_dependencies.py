"""The lists in requirements/ are complete, whatever else this machine has installed."""

import os
import subprocess
import sysconfig
from pathlib import Path

import pytest

from support.command import BUILD, ROOT
from support.packages import files_used, listed, output, owners, undeclared
from support.peers import require_program

FOR_BUILD = listed(ROOT / "requirements/debian-build.txt")
FOR_TESTS = listed(ROOT / "requirements/debian-test.txt")
# Python's headers come with whichever interpreter the user chose.
NOT_FROM_PACKAGES = (f"{ROOT}/", f"{BUILD}/", os.path.realpath(sysconfig.get_path("include")))


def system_files(build, *targets):
    return {path for path in files_used(build, *targets) if not path.startswith(NOT_FROM_PACKAGES)}


@pytest.fixture(scope="module")
def product_files():
    return system_files(BUILD, "lakedex", "lakedex_cli", "lakedex_duckdb", "lakedex_python")


def test_the_product_uses_only_what_the_build_list_brings(product_files):
    assert undeclared(product_files, FOR_BUILD) == {}


def test_every_build_uses_only_what_the_lists_bring():
    others = (ROOT / "build" / name for name in ("abi", "asan", "tsan"))
    for build in [BUILD, *filter(Path.exists, others)]:
        assert undeclared(system_files(build), FOR_BUILD + FOR_TESTS) == {}, build


@pytest.mark.parametrize(
    ("package", "names"),
    [("libxxhash-dev", {"xxhash.h"}), ("liblz4-dev", {"lz4.h", "liblz4.so"})],
)
def test_a_forgotten_package_is_found(product_files, package, names):
    found = undeclared(product_files, set(FOR_BUILD) - {package})
    assert set(found.values()) == {package}
    assert names <= {Path(path).name for path in found}


def test_a_file_of_no_package_is_found(tmp_path):
    assert undeclared({f"{tmp_path}/local.h"}, FOR_BUILD) == {f"{tmp_path}/local.h": None}


def test_configuring_names_every_library_that_is_missing(product_files, tmp_path):
    """No header of the product can then be missed first by the compiler."""
    require_program("dpkg-query")
    environment = {**os.environ, "PKG_CONFIG_LIBDIR": str(tmp_path), "PKG_CONFIG_PATH": ""}
    configure = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja"]
    done = subprocess.run(configure, env=environment, capture_output=True, text=True)
    assert done.returncode != 0
    named, _, remedy = done.stderr.partition("apt-get install")
    named = set(named.replace(",", " ").split())

    used = {owners()[path] for path in product_files}
    libraries = (used & set(FOR_BUILD)) - {"libc6-dev"}
    assert len(libraries) >= 9
    for package in libraries:
        files = map(Path, output("dpkg-query", "--listfiles", package).splitlines())
        # One that pkg-config does not know is looked for by itself.
        modules = {file.stem for file in files if file.suffix == ".pc"}
        assert named & modules or package == "libstemmer-dev", package
        assert package in remedy
