"""Many threads on one table. `make races` points LAKEDEX_BUILD at a ThreadSanitizer build."""

import subprocess

import pytest

from support.command import tool
from support.tables import make_rows, table_format


@pytest.mark.parametrize(
    ("format", "type"),
    [("paimon", "ivf-rq"), ("lance", "ivf-pq"), ("parquet", "ivf-sq"), ("lance", "ivf-flat")],
)
def test_searches_run_beside_builds(format, type, tmp_path, cli):
    stock = table_format(format).create(tmp_path, make_rows(1000))
    for first_id in (1000, 2000, 3000):
        stock.append(make_rows(1000, first_id=first_id))
    words = [tool("share_table"), stock.uri, type]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    indexes = cli.json("info", stock.uri)["indexes"]
    assert [index["covered_rows"] for index in indexes] == [4000, 4000]
