"""Indexes on Iceberg and Delta Lake tables through seeded histories of three writers."""

import json
import os
import random
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import ROOT
from support.histories import assert_answers, assert_same_rows, assert_survives, build_indexes
from support.peers import missing, require_program
from support.tables import LOGGED, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")

WRITERS = ROOT / "build" / "spark-writers"


@pytest.mark.parametrize("keys", [(), ("category",)], ids=["whole", "partitioned"])
@pytest.mark.parametrize(
    ("format", "options"),
    [("iceberg", {"format-version": "1"}), ("iceberg", None), ("delta", None)],
    ids=["iceberg-v1", "iceberg-v2", "delta"],
)
def test_a_random_history(format, options, keys, tmp_path):
    chance, first = random.Random(f"{format} {keys}"), make_rows(300, fixed=False)
    stock = table_format(format).create(tmp_path, first, partition_keys=keys, options=options)
    table = lakedex.open(stock.uri)
    build_indexes(table)
    rows, past = stock.read(), {}

    def some():
        return sorted(chance.sample(rows["id"].to_pylist(), 20))

    def update():
        new = make_rows(20, seed=chance.randrange(1000), fixed=False).select(["embedding"])
        stock.update(new.append_column("id", [some()]))

    def append():
        stock.append(make_rows(100, first_id=1000 * (len(past) + 1), fixed=False))

    def undo():
        stock.delete(some())
        assert_survives(table, stock.read())
        stock.roll_back()

    steps = [append, append, update, undo, stock.compact, lambda: stock.delete(some())]
    for number, step in enumerate(chance.sample(steps, len(steps))):
        past[number] = stock.version, rows
        step()
        rows = stock.read()
        assert_survives(table, rows)
        assert table.version == stock.version
    for version, earlier in past.values():
        assert_answers(lakedex.open(stock.uri, at=version), earlier)
    stock.expire()
    table.refresh()
    assert assert_answers(table, rows) == 0
    assert table.gc(older_than=0)["files"]
    assert assert_answers(lakedex.open(stock.uri), stock.read()) == 0


@pytest.mark.parametrize("format", LOGGED)
def test_every_command(format, tmp_path, cli):
    stock = table_format(format).create(tmp_path, make_rows(300))
    table, plan, segment = stock.uri, tmp_path / "plan.json", tmp_path / "segment.json"
    plan.write_text(cli("plan", table, "embedding", "--type", "ivf-flat", "--tasks", 1).stdout)
    segment.write_text(cli("segment", "build", plan, 0).stdout)
    assert len(json.loads(cli("segment", "plan", table, segment).stdout)["tasks"]) == 1
    assert cli.json("commit", table, segment)["location"] == "sidecar"
    assert cli.json("build", table, "price")["rows_indexed"] == 300
    stock.append(make_rows(50, first_id=300))
    assert cli.json("optimize", table)["rows_indexed"] == 50
    found = cli.json("search", table, "embedding", "--like-row", 320, "-k", 1, "--select", "id")
    assert (found["rows"][0]["id"], found["rows_scanned_exactly"]) == (320, 0)
    assert len(cli.rows("join", table, "embedding", "-k", 1)) == 350
    assert cli.json("query", table, "--where", "price = 0")["filter_indexes"] == ["btree(price)"]
    assert "ivf-flat" in cli("eval", table, "embedding", "--samples", 5, "--json").stdout
    assert cli.json("verify", table)["ok"]
    assert cli.json("drop", table, "price")["committed"]
    stock.expire()
    assert cli.json("gc", table, "--older-than", 0)["files"]
    assert cli.json("info", table)["format"] == format


@pytest.mark.parametrize("format", LOGGED)
def test_index_files_that_a_clean_up_took_for_orphans_come_back(format, tmp_path):
    stock = table_format(format).create(tmp_path, make_rows(300))
    build_indexes(lakedex.open(stock.uri))
    shutil.rmtree(stock.sidecar / "segments")
    table = lakedex.Session().open(stock.uri)
    with pytest.warns(lakedex.LakedexWarning, match="index_location"):
        assert assert_answers(table, stock.read()) == 300
    with warnings.catch_warnings(action="ignore"):
        table.optimize()
    assert assert_answers(table, stock.read()) == 0


@pytest.fixture(scope="module")
def spark_histories(tmp_path_factory):
    """LAKEDEX_SPARK_HISTORIES names the output of an earlier run of the script."""
    if "LAKEDEX_SPARK_HISTORIES" in os.environ:
        return Path(os.environ["LAKEDEX_SPARK_HISTORIES"])
    require_program("java")
    if not (WRITERS / "python" / "pyspark").exists():
        missing(f"the Spark in {WRITERS} (`make test` fetches it)")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "PYTHONPATH": str(WRITERS / "python"),
        "SPARK_HOME": str(WRITERS / "python" / "pyspark"),
        "LAKEDEX_SPARK_JARS": str(WRITERS / "jars" / "*"),
    }
    script = Path(__file__).parent / "support" / "spark_histories.py"
    done = subprocess.run(
        [sys.executable, "-P", script, folder],
        cwd=folder,
        env=os.environ | settings,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr[-5000:]
    return folder


def replay(steps, path):
    """Makes the table at `path` what it was after each step, and gives the step and its rows."""
    for step in sorted(steps.iterdir()):
        for old in path.iterdir() if path.exists() else ():
            if old.name != "_lakedex":
                shutil.rmtree(old) if old.is_dir() else old.unlink()
        shutil.copytree(step / "table", path, dirs_exist_ok=True)
        yield step.name[3:], pq.read_table(step / "rows.parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("history", "signs"),
    [
        ("iceberg-v2", ["metadata/*.gz.metadata.json", "data/**/*-deletes.parquet", "**/*.puffin"]),
        ("iceberg-v3", ["data/*.puffin"]),
        ("delta-vectors", ["**/deletion_vector_*.bin", "_delta_log/_sidecars/*.parquet"]),
        ("delta-ids", ["_delta_log/*.checkpoint.0000000002.*.parquet"]),
    ],
)
def test_a_history_that_spark_wrote(spark_histories, history, signs, tmp_path):
    path, table, seen = tmp_path / "table", None, set()
    for step, rows in replay(spark_histories / history, path):
        seen |= {sign for sign in signs if any(path.glob(sign))}
        if not table:
            table = lakedex.open(path)
            build_indexes(table)
        report = assert_survives(table, rows)
        if step == "compact" and history != "iceberg-v2":  # that one has just been upgraded
            assert report["rows_indexed"] == 0
            assert str(report).count(f"{len(rows)} of them by their lineage") == 2
        assert_same_rows(lakedex.Session().open(path), rows)  # from a checkpoint, and no cache
    assert seen == set(signs)
