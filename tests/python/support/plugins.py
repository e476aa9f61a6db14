"""Builds the test plugins as an author would: out of the tree, from plugin.h alone."""

import atexit
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .command import ROOT

SOURCES = ROOT / "tests" / "plugins"
HEADER = ROOT / "include" / "lakedex" / "plugin.h"


@functools.cache
def compile_library(*sources, flags=()):
    """A shared library from files in tests/plugins. It may need nothing but libc."""
    folder = Path(tempfile.mkdtemp(prefix="plugin-"))
    atexit.register(shutil.rmtree, folder)
    (folder / "lakedex").mkdir()
    shutil.copy(HEADER, folder / "lakedex" / "plugin.h")
    library = folder / f"lib{Path(sources[0]).stem}.so"
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
    command = ["cc", "-std=c11", "-shared", "-fPIC", "-Wl,-z,defs", *warnings, *flags, "-I", folder]
    subprocess.run([*command, "-o", library, *(SOURCES / name for name in sources)], check=True)
    return library


def mock_btree():
    return compile_library("mock_btree.c")


def mock_flat():
    return compile_library("mock_flat.c")


def environment(**variables):
    return os.environ | {name: str(value) for name, value in variables.items()}


def numbers(count, first_id=0):
    """Rows of `id` and `n`, which runs from 0 to 99 and is null in every seventh row."""
    ids = np.arange(first_id, first_id + count)
    return pa.table({"id": ids, "n": pa.array(ids * 37 % 100, mask=ids % 7 == 3)})


def parquet_folder(folder, data):
    folder.mkdir(parents=True)
    pq.write_table(data, folder / "rows.parquet")
    return folder
