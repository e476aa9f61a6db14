"""What each release stored, and the programs written for it, keep working.

A failure here means that users' tables or programs would break. Mend the product: nothing in
tests/released is edited once its release is out.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support import released
from support.command import BUILD, ROOT
from support.tables import nearest, recall, table_format

ANSWERS = {path: json.loads((path / "answers.json").read_text()) for path in released.RELEASES}
each_table = pytest.mark.parametrize(
    ("release", "name"),
    [
        pytest.param(path, name, id=f"{path.name}-{name}")
        for path, answers in ANSWERS.items()
        for name in answers["tables"]
    ],
    scope="module",
)
each_release = pytest.mark.parametrize(
    "release", ANSWERS, ids=lambda path: path.name, scope="module"
)
each_header = pytest.mark.parametrize(
    "is_recompiled", [False, True], ids=["as-built", "recompiled"]
)


@pytest.fixture(scope="module")
def plugin(release, tmp_path_factory):
    return released.compile_plugin(release, tmp_path_factory.mktemp("plugin"))


@pytest.fixture
def folder(release, plugin, tmp_path):
    shutil.copy(plugin, released.unpack(release, tmp_path))
    return tmp_path


@pytest.fixture
def recorded(release, name):
    return ANSWERS[release]["tables"][name] | {"queries": np.array(ANSWERS[release]["queries"])}


@pytest.fixture
def stock(name, folder, recorded):
    return table_format(name)(folder / recorded["path"])


@pytest.fixture
def table(stock, plugin):
    return lakedex.open(stock.uri, plugins=plugin)


def search_index(table, column, type, queries, **keywords):
    hits = table.search(column, queries, 5, **keywords)
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == (type, 0)
    return hits


def query_index(table, index):
    rows = table.query(index["where"], select="id")
    ids = pa.table(rows)["id"].to_pylist()
    assert rows.report["filter_indexes"] == ["{type}({column})".format(**index["info"])]
    assert rows.report["rows_scanned"] == 0
    return ids


def assert_finds_the_nearest(table, stock, info, queries, **keywords):
    hits = search_index(table, info["column"], info["type"], queries, refine=3, **keywords)
    truth, _ = nearest(stock.read(), queries, 5, column=info["column"], metric=info["metric"])
    assert recall(hits.row_ids.tolist(), truth) >= 0.9, info


def test_a_release_is_recorded():
    assert ANSWERS


@each_table
@pytest.mark.filterwarnings("error::lakedex.LakedexWarning")
def test_indexes_open_whole_and_give_the_recorded_answers(table, recorded):
    infos = {(info["column"], info["type"]): info for info in table.info()["indexes"]}
    assert len(infos) == len(recorded["indexes"])
    for index in recorded["indexes"]:
        column, type = index["info"]["column"], index["info"]["type"]
        whole = index["info"] | {"readable": True, "uncovered_rows": 0, "stale_rows": 0}
        assert whole.pop("options").items() <= infos[column, type]["options"].items()
        assert whole.items() <= infos[column, type].items()
        if "where" in index:
            assert query_index(table, index) == index["ids"], column
            continue
        if "text" in index:
            assert released.search_text(table, column, index["text"]) == index["hits"]
            continue
        # Kernels round differently and estimates may improve, so rows that nearly tie may swap.
        hits = search_index(table, column, type, recorded["queries"], options=index["options"])
        assert recall(hits.row_ids.tolist(), index["row_ids"]) >= 0.9, column
        np.testing.assert_allclose(hits.distances, index["distances"], 0.05, 0.005, err_msg=column)
    report = table.verify()
    assert (report["problems"], report["segments_checked"]) == ([], 2 * len(infos))


@each_table
def test_recorded_checksums_are_still_checked(table):
    (index,) = (info for info in table.info()["indexes"] if info["type"] == "ivf-flat")
    path = max(map(Path, index["segments"][0]["files"]), key=lambda path: path.stat().st_size)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert any("checksum" in problem["message"] for problem in table.verify()["problems"])


@each_table
@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
def test_indexes_can_be_built_upon_and_merged(table, stock, recorded):
    stock.append(released.released_rows(100, 300))
    table.refresh()
    for index in recorded["indexes"]:
        report = table.build_index(index["info"]["column"], type=index["info"]["type"])
        assert (report["rows_indexed"], report["segments_removed"]) == (100, 0), report
    table.optimize(target_bytes="1G")
    assert {len(info["segments"]) for info in table.info()["indexes"]} == {1}
    assert table.verify()["problems"] == []
    rows = stock.read()
    for index in recorded["indexes"]:
        if "where" in index:
            expected = duckdb.arrow(rows).filter(index["where"]).to_arrow_table()["id"]
            assert sorted(query_index(table, index)) == expected.to_pylist()
        elif "text" in index:
            asked = table, index["info"]["column"], index["text"]
            assert released.search_text(*asked) == released.search_text(*asked, exact=True)
        else:
            queries, options = recorded["queries"], index["options"]
            assert_finds_the_nearest(table, stock, index["info"], queries, options=options)


@each_release
@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
def test_optimize_gives_a_paimon_table_the_options_that_stock_readers_need(release, folder, plugin):
    stock = table_format("paimon")(folder / ANSWERS[release]["tables"]["paimon"]["path"])
    lakedex.open(stock.uri, plugins=plugin).optimize()
    stock.append(released.released_rows(100, 300))
    rows, queries = stock.read(), np.array(ANSWERS[release]["queries"])
    cheap = duckdb.arrow(rows).filter("price < 100").to_arrow_table()["id"].to_pylist()
    assert stock.query("price", "<", 100) == {"ids": sorted(cheap), "used_index": True}
    metric = stock.options()["ivf-flat.distance.metric"].replace("inner_product", "dot")
    found = stock.search("ivf_flat", queries, 5, options={"ivf.nprobe": "100"}, scans=True)
    assert recall(found, nearest(rows, queries, 5, column="ivf_flat", metric=metric)[0]) >= 0.9


@each_table
@pytest.mark.parametrize("steps", ["commit", "resume", "merge", "merge anew"])
@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
def test_a_job_can_be_finished(table, stock, recorded, folder, name, steps):
    def read(kind, file):
        return kind.from_json((folder / name / f"{file}.json").read_text())

    *finished, last = read(lakedex.Plan, "plan").tasks
    segments = [read(lakedex.Segment, f"segment-{task}") for task in (0, 1)]
    if steps == "resume":
        segments = [task.run() for task in finished]
    if steps == "merge":
        segments = [task.run() for task in read(lakedex.Plan, "merge").tasks]
    segments.append(last.run())
    if steps == "merge anew":
        segments = [task.run() for task in table.plan_segments(segments, target_bytes="1G").tasks]
    assert table.commit(segments)["segments_added"] == {"merge": 2, "merge anew": 1}.get(steps, 3)
    assert table.verify()["problems"] == []
    info = {"column": "pending", "type": "ivf-rq", "metric": "l2"}
    assert_finds_the_nearest(table, stock, info, recorded["queries"], options={"nprobe": 144})


@each_release
@each_header
def test_the_c_program(release, folder, is_recompiled):
    include = ROOT / "include" if is_recompiled else release
    libraries = (f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-llakedex")
    source, text = folder / "program.c", (release / "program.c").read_text()
    if release.name == "0.1":  # A scalar index is now kept from Paimon's readers, with no warning.
        text = text.replace("REQUIRE(warnings > 0);", "REQUIRE(warnings == 0);")
    source.write_text(text)
    program = released.compile_c(source, include, folder / "program", *libraries)
    subprocess.run([program], cwd=folder, check=True)


@each_release
@each_header
def test_the_plugin_conforms(release, tmp_path, is_recompiled):
    include = ROOT / "include" if is_recompiled else release
    checks = lakedex.check_plugin(released.compile_plugin(release, tmp_path, include))["checks"]
    assert len({check["type"] for check in checks}) >= 2
    assert [check for check in checks if not check["ok"]] == []


@each_release
def test_the_python_script(release, folder):
    subprocess.run([sys.executable, release / "script.py"], cwd=folder, check=True)


@each_release
def test_the_commands_and_every_public_name(release, folder):
    recorded = (release / "names.txt").read_text().splitlines()
    assert set(recorded) - released.public_names(release, folder) == set()
