"""Many threads on one table. `make races` points LAKEDEX_BUILD at a ThreadSanitizer build."""

import json
import subprocess

import pytest

from support.command import tool
from support.plugins import mock_flat
from support.tables import make_rows, table_format


def rows_from(first_id):
    words = [f"number {id}" for id in range(first_id, first_id + 1000)]
    return make_rows(1000, first_id=first_id).append_column("word", [words])


@pytest.mark.parametrize(
    ("format", "type"),
    [
        ("paimon", "ivf-rq"),
        ("lance", "ivf-pq"),
        ("parquet", "ivf-sq"),
        ("lance", "ivf-flat"),
        ("paimon", "diskann"),
        ("lance", "hnsw"),
        ("parquet", "mock-flat"),
    ],
)
def test_searches_run_beside_builds(format, type, tmp_path, cli):
    stock = table_format(format).create(tmp_path, rows_from(0))
    for first_id in (1000, 2000, 3000):
        stock.append(rows_from(first_id))
    plugins = [mock_flat()] if type == "mock-flat" else []
    words = [tool("share_table"), stock.uri, type, *plugins]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    report = json.loads(done.stdout)
    assert (report["index"], report["filter_indexes"]) == (type, ["ngram(word)"])
    indexes = cli.json("info", stock.uri, *(f"--plugin={path}" for path in plugins))["indexes"]
    assert [index["covered_rows"] for index in indexes] == [4000] * 3
