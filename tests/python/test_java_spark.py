"""The Spark module on a local-cluster, whose two executors are processes of their own.

One run of tests/java/checks/SparkChecks.java, without Python, leaves the files to test.
"""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support import jars
from support.builds import assert_index_answers, make_indexed_table, make_table, only_index
from support.peers import require_module
from support.sample import write_sample
from support.tables import clustered_vectors, make_rows, table_format, vector_array

pytestmark = pytest.mark.slow

# Enough for two batches in each partition.
VECTORS = clustered_vectors(9000, seed=3)
WORDS = ["a", "b c", "d"] * 3000
MOMENT = datetime(1960, 2, 3, 4, 5, 6)
TYPED = {
    "v": (pa.list_(pa.float32(), 1), [1.0]),
    "flag": (pa.bool_(), True),
    "tiny": (pa.int8(), -3),
    "byte": (pa.uint8(), 255),
    "word": (pa.uint32(), 2**32 - 1),
    "long": (pa.uint64(), 2**64 - 1),
    "money": (pa.decimal128(9, 2), Decimal("-1.25")),
    "text": (pa.string(), "né😀"),
    "bytes": (pa.binary(2), b"\0\xff"),
    "day": (pa.date32(), date(1960, 2, 3)),
    "local": (pa.timestamp("ms"), MOMENT),
    "instant": (pa.timestamp("ns", "UTC"), MOMENT.replace(tzinfo=UTC)),
    "pairs": (pa.map_(pa.string(), pa.int16()), [("a", 1), ("b", None)]),
    "nested": (pa.list_(pa.struct([("x", pa.list_(pa.float64()))])), [{"x": [1.5, None]}, None]),
}


def write_tables(folder):
    write_sample(folder)
    paimon = table_format("paimon")
    stock = make_table(paimon, folder / "main")
    behind, _ = make_indexed_table(table_format("lance"), folder / "behind", parts=1)
    for first_id in (250, 500):
        behind.append(make_rows(250, first_id=first_id))
    bad = paimon.create(folder / "bad", make_rows(20000))
    huge = vector_array(np.full((100, 16), 1e30, np.float32))
    bad.append(make_rows(100, first_id=20000).set_column(3, "embedding", huge))
    queries = {
        "id": [*range(9000), -1],
        "vector": [*VECTORS.astype(float).tolist(), None],
        "words": [*WORDS, None],
    }
    pq.write_table(pa.table(queries), folder / "queries.parquet")
    typed = {name: pa.array([None, value], type) for name, (type, value) in TYPED.items()}
    typed["v"] = pa.array([[2.0], [1.0]], TYPED["v"][0])
    typed["half"] = pa.array(np.float16([0, 1.5]), mask=np.array([True, False]))
    (folder / "types").mkdir()
    pq.write_table(pa.table(typed), folder / "types/part-0.parquet")
    return stock, behind, bad


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("tables"), tmp_path_factory.mktemp("spark")
    # Workers keep their logs in Spark's home, so they get one outside the installed package.
    for name in ("bin", "jars"):
        (home / name).symlink_to(Path(require_module("pyspark").__file__).parent / name)
    (home / "classes").mkdir()
    sources = [*jars.CHECKS.glob("*.java"), jars.write_example("SparkExample", home)]
    jars.compile_into(home / "classes", *sources, libraries=home / "jars")
    jars.run("jar", "cf", "checks.jar", "-C", "classes", ".", folder=home)
    stock, behind, bad = write_tables(folder)
    settings = {
        "driver.host": "127.0.0.1",
        "driver.bindAddress": "127.0.0.1",
        "driver.extraJavaOptions": " ".join(jars.QUICK_START),
        "executor.extraJavaOptions": " ".join(jars.QUICK_START),
        "ui.enabled": "false",
        "local.dir": home,
        "log.level": "ERROR",
        "cores.max": 2,
        "scheduler.minRegisteredResourcesRatio": 1,
        "scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    }
    shipped = [
        f"{jars.JARS}/{name}.jar" for name in ("lakedex", "lakedex-spark", "lib/arrow-c-data")
    ]
    jars.run(
        home / "bin/spark-submit",
        "--master",
        "local-cluster[2,1,1024]",
        "--jars",
        ",".join(shipped),
        *(word for name, value in settings.items() for word in ("--conf", f"spark.{name}={value}")),
        "--class",
        "SparkChecks",
        home / "checks.jar",
        stock.uri,
        behind.uri,
        bad.uri,
        folder=folder,
        SPARK_HOME=str(home),
    )
    saved = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    return SimpleNamespace(folder=folder, stock=stock, behind=behind, bad=bad, **saved)


def test_executors_build_and_merge(ran):
    assert (ran.built["rows_indexed"], ran.built["segments_added"]) == (1000, 1)
    assert not ran.again["committed"] and ran.scalar["segments_added"] == 2
    assert ran.tasks >= 4 + 1 + 2 + 2  # To build, to merge, for the scalar index, to optimize.
    assert_index_answers(ran.stock)
    assert ran.stock.query_java("price", "=", 919) == {"ids": [1], "used_index": True}


def test_executors_optimize(ran):
    assert ran.optimized["rows_indexed"] == 500
    assert only_index(ran.behind.uri)["covered_rows"] == 750


def test_bad_input_commits_nothing(ran):
    assert lakedex.open(ran.bad.uri).info()["indexes"] == []


@pytest.mark.parametrize(
    ("name", "column", "keywords"),
    [
        ("vectors", "embedding", {"queries": VECTORS}),
        ("text", "category", {"text": WORDS[:20]}),
        (
            "hybrid",
            "embedding",
            {"queries": VECTORS[:20], "text": WORDS[:20], "text_column": "category"},
        ),
    ],
)
def test_a_data_frame_of_queries(ran, name, column, keywords):
    hits = lakedex.open(ran.stock.uri).search(column, k=2, select=["id", "category"], **keywords)
    expected = pa.table(hits)
    found = pq.read_table(ran.folder / name)
    found = found.set_column(0, "_query", found.flatten()["_query.id"]).sort_by("_query")
    assert len(found) > 0 and found.column_names == expected.column_names
    for column in ("_query", "_row_id", "id", "category"):
        assert found[column].to_pylist() == expected[column].to_pylist()
    np.testing.assert_allclose(found[2], expected[2], rtol=1e-3)


def test_every_type_keeps_its_value(ran):
    full, empty = pq.read_table(ran.folder / "typed").sort_by("_distance").to_pylist()
    values = {name: value for name, (_, value) in TYPED.items()}
    assert full == {"_row_id": 1, "_distance": 1, "half": 1.5, **values}
    assert {name for name, value in empty.items() if value is not None} == {
        "_row_id",
        "_distance",
        "v",
    }


def test_the_manuals_example(ran):
    assert only_index(ran.folder / "docs.lance")["covered_rows"] == 2000
