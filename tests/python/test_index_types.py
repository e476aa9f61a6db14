"""The README's table of index types says what the product does."""

import os
import re

import pyarrow as pa
import pytest

import lakedex
from support.command import ROOT
from support.paimon import SCANNING
from support.plugins import compile_library
from support.tables import make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

# The cell of a row that speaks of each format.
CELLS = {"paimon": 2, "lance": 3, "parquet": 4, "paimon-plain": 4, "iceberg": 4, "delta": 4}


def readme_rows():
    section = (ROOT / "README.md").read_text().partition("## Index types")[2].partition("\n## ")[0]
    rows = [line.strip("| ").split(" | ") for line in section.splitlines() if line[:3] == "| ["]
    return {type: cells for cells in rows for type in re.findall(r"`([\w-]+)`", cells[0])}


ROWS = readme_rows()


@pytest.fixture(autouse=True)
def lumina_stand_in(monkeypatch):
    monkeypatch.setenv("LUMINA_LIB_PATH", str(compile_library("lumina_stand_in.c")))
    monkeypatch.setenv("MOCK_LOG", os.devnull)


def two_files(format, folder):
    def rows(first_id):
        made = make_rows(150, first_id=first_id)
        return made.append_column("title", pa.array(f"row {id}" for id in made["id"].to_pylist()))

    options = SCANNING if format == "paimon" else None
    stock = table_format(format).create(folder, rows(0), options=options)
    stock.append(rows(150))
    return stock


def column_for(type):
    return "embedding" if ROWS[type][1].startswith("vectors") else "title"


def plan_merge(table, type):
    tasks = table.plan_index(column_for(type), type=type, shard_rows=150).tasks
    assert len(tasks) == 2
    (merge,) = table.plan_segments([task.run() for task in tasks], target_bytes="1G").tasks
    return merge


def test_every_type_is_listed(cli, tmp_path):
    table = two_files("parquet", tmp_path).uri
    known = re.search(
        r"there are (.*), and", cli("build", table, "id", "--type=x", status=2).stderr
    )
    assert set(ROWS) == set(known[1].split(", "))
    assert set(ROWS) == set(cli("--complete", "build", "--type", "").stdout.split())


@pytest.mark.parametrize("format", CELLS)
@pytest.mark.parametrize("type", ROWS)
def test_where_a_type_builds_merges_and_searches(tmp_path, type, format):
    table, place = lakedex.open(two_files(format, tmp_path).uri), ROWS[type][CELLS[format]]
    if place == "no":
        with pytest.raises(lakedex.Error, match=f"{type} is stored only"):
            table.build_index(column_for(type), type=type)
        return
    location = table.commit([plan_merge(table, type).run()])["location"]
    assert location == {"native": format, "sidecar": "sidecar"}[place]
    if column_for(type) == "embedding":
        report = table.search("embedding", like_row=7).report
        assert (report["index"], report["rows_scanned_exactly"]) == (type, 0)
    elif type == "text":
        hits = table.search("title", text="29*", operators=True, k=20)
        assert (hits.report["index"], hits.report["rows_scanned_exactly"], len(hits)) == (
            type,
            0,
            11,
        )
    else:
        report = table.query("title LIKE 'row 29%'", count=True).report
        assert (report["filter_indexes"], report["count"]) == ([f"{type}(title)"], 11)


@pytest.mark.parametrize("type", ROWS)
def test_only_a_rebuild_reads_the_table(tmp_path, type):
    stock = two_files("lance", tmp_path)
    merge = plan_merge(lakedex.open(stock.uri), type)
    for path in stock.path.glob("data/*"):
        path.write_bytes(bytes(path.stat().st_size))
    try:
        merge.run()
        found = "joins"
    except lakedex.BadDataError:
        found = "rebuilds"
    assert found == ROWS[type][-1]


@pytest.mark.parametrize("column", ["embedding", "title"])
def test_the_defaults(tmp_path, column):
    picked = lakedex.open(two_files("parquet", tmp_path).uri).build_index(column)["type"]
    assert re.match(rf"\[`{picked}`\]\S+ \(default\)", ROWS[picked][0])
