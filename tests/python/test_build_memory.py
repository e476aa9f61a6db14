"""A build's whole process stays inside --memory."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import Command
from support.lance import LanceTable
from support.paimon import SCANNING, PaimonTable
from support.tables import make_rows

BUDGET_MIB = 64
# A child's peak starts at its parent's size, so a small parent starts the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


def peak_mib(*arguments):
    words = [Command.path, *arguments, "--memory", f"{BUDGET_MIB}M"]
    return int(subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *map(str, words)]))


def long_keys(count, size=100_000):
    random = np.random.default_rng(1)
    return pa.table(
        {"id": range(count), "k": [random.bytes(size // 2).hex() for _ in range(count)]}
    )


@pytest.mark.parametrize("type", ["btree", "bitmap"])
@pytest.mark.parametrize("format", ["parquet", "lance"])
def test_long_keys_are_indexed_inside_the_budget(format, type, tmp_path):
    rows = long_keys(900)
    if format == "lance":
        uri = LanceTable.create(tmp_path, rows).uri
    else:
        uri = tmp_path / "rows.parquet"
        pq.write_table(rows, uri, write_batch_size=8, use_dictionary=False)
    assert peak_mib("build", uri, "k", "--type", type) <= BUDGET_MIB
    table = lakedex.open(uri)
    assert table.verify()["ok"]
    assert table.info()["indexes"][0]["bytes"] < 1.2 * rows["k"].nbytes


@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("type", ["btree", "bitmap"])
def test_paimon_reads_an_index_block_that_was_spilled(type, java, tmp_path):
    rows = long_keys(300)
    stock = PaimonTable.create(tmp_path, rows, options=SCANNING)
    lakedex.open(stock.uri).build_index("k", type=type, options={"compression": "zstd"})
    for row in (0, 299):
        found = (stock.query_java if java else stock.query)("k", "=", rows["k"][row].as_py())
        assert found == {"ids": [row], "used_index": True}


def test_ten_thousand_small_files_are_indexed_inside_the_budget(tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    pq.write_table(make_rows(20), tmp_path / "one.parquet")
    content = (tmp_path / "one.parquet").read_bytes()
    for at in range(10_000):
        (folder / f"part-{at:05}-c4ca4238-a0b9-2382-0dcc-509a6f75849b.parquet").write_bytes(content)
    for words in (["build", folder, "embedding"], ["build", folder, "price"], ["optimize", folder]):
        assert peak_mib(*words) <= BUDGET_MIB
    assert [index["covered_rows"] for index in lakedex.open(folder).info()["indexes"]] == [
        200_000
    ] * 2
