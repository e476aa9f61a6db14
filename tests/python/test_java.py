"""The Java jar, through tests/java/checks/Checks.java."""

import json
import re
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support import jars
from support.builds import QUERIES, assert_index_answers, make_indexed_table, make_table
from support.command import ROOT
from support.sample import sample_rows, write_sample
from support.tables import make_rows, table_format, vector_array

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    examples = [jars.write_example(name, folder) for name in ("Example", "SegmentsExample")]
    return jars.compile_into(folder, jars.CHECKS / "Checks.java", *examples)


@pytest.fixture
def check(classes, tmp_path):
    return lambda *arguments: jars.run_class(classes, "Checks", *arguments, folder=tmp_path)


def write(folder, rows):
    folder.mkdir()
    pq.write_table(rows, folder / "part-0.parquet")
    return folder


def test_it_reads_what_python_does(check, tmp_path):
    uri = write(tmp_path / "döcs", sample_rows(70_000))
    version = check("read", uri).stdout.strip()
    table, queries = lakedex.open(uri), [[1, 0, 0, 1], [0, 2, 0, 0]]
    expected = {
        "vectors": table.search("embedding", queries, select="*", options={"nprobe": 2}),
        "text": table.search("title", text=["7", "document 12"], select="*"),
        "hybrid": table.search("embedding", queries[0], text="12", text_column="title", select="*"),
        "all": table.query(),
        "filtered": table.query("id IN (1, 5)"),
        "self": table.join("embedding", k=1, where="id < 50"),
        "join": table.join("embedding", table, k=1, where="id < 5"),
    }
    for name, result in expected.items():
        found = pa.ipc.open_stream(tmp_path / f"{name}.arrows").read_all()
        assert len(found) > 0 and found.equals(pa.table(result)), name
    report = json.loads((tmp_path / "vectors.json").read_text())
    assert (report["effort"], report["rows_scanned_exactly"]) == (2, 0)
    poms = "".join(pom.read_text() for pom in (ROOT / "java").rglob("pom.xml"))
    assert re.findall(r"lakedex-parent</artifactId>\s*<version>(.*)<", poms) == [version] * 3


def test_stock_readers_use_a_paimon_index_of_its_segments(check, tmp_path):
    stock = make_table(table_format("paimon"), tmp_path)
    check("segments", stock.uri)
    assert_index_answers(stock)
    assert stock.query_java("price", "=", 919) == {"ids": [1], "used_index": True}
    ours = lakedex.open(stock.uri).search("embedding", QUERIES, options={"nprobe": 1000}).row_ids
    theirs = stock.search("embedding", QUERIES, 10, options={"ivf.nprobe": "1000"})
    np.testing.assert_array_equal(np.sort(theirs), np.sort(ours))


def test_upkeep(check, tmp_path):
    stock, _ = make_indexed_table(table_format("lance"), tmp_path, parts=1)
    stock.append(make_rows(250, first_id=250))
    check("upkeep", stock.uri)
    assert lakedex.open(stock.uri).info()["indexes"] == []


def test_errors_are_typed_and_warnings_logged(check, tmp_path):
    stock = make_table(table_format("paimon"), tmp_path, parts=1)
    damaged = write(tmp_path / "damaged", sample_rows())
    with (damaged / "part-0.parquet").open("r+b") as file:
        file.seek(4)
        file.write(b"\xff" * 64)
    assert "WARNING: the target recall is ignored" in check("errors", stock.uri, damaged).stderr


def test_use_after_close_throws(check, tmp_path):
    check("closing", write(tmp_path / "t", sample_rows()))


def test_interruption_cancels(check, tmp_path):
    vectors = np.random.default_rng(0).random((1_000_000, 8), np.float32)
    check("interruption", write(tmp_path / "t", pa.table({"v": vector_array(vectors)})))


def test_the_manuals_examples(classes, tmp_path):
    write_sample(tmp_path)
    lines = jars.run_class(classes, "Example", folder=tmp_path).stdout.splitlines()
    assert len(lines) == 5 and all(line.startswith("document ") for line in lines)
    jars.run_class(classes, "SegmentsExample", folder=tmp_path)
    indexes = lakedex.open(tmp_path / "warehouse/db.db/docs").info()["indexes"]
    assert {(index["column"], index["covered_rows"]) for index in indexes} == {
        ("embedding", 2000),
        ("price", 2000),
    }


@pytest.mark.usefixtures("classes")
def test_there_is_javadoc():
    assert "lakedex/Table.html" in zipfile.ZipFile(jars.JARS / "lakedex-javadoc.jar").namelist()
    assert (
        "lakedex/spark/SparkTable.html"
        in zipfile.ZipFile(jars.JARS / "lakedex-spark-javadoc.jar").namelist()
    )
