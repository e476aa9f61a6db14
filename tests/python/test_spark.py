"""Builds on Spark's local-cluster, whose two executors are processes of their own, on loopback."""

from functools import partial
from pathlib import Path

import pytest

import lakedex
from support import clusters
from support.builds import QUERIES
from support.peers import require_module, require_program
from support.tables import each_format

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    require_program("java")
    folder = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.cores.max": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
    }
    builder = require_module("pyspark.sql").SparkSession.builder
    builder = builder.master("local-cluster[2,1,1024]").config(map=settings)
    # Workers keep their logs in Spark's home, so they get one outside the installed package.
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(Path(require_module("pyspark").__file__).parent / name)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(folder))
        with builder.getOrCreate() as session:
            yield session


@pytest.fixture
def build(spark):
    return partial(lakedex.spark.build_index, spark)


@each_format()
def test_build_and_merge(build, format, tmp_path):
    clusters.check_build_and_merge(build, format, tmp_path)


def test_text(build, spark, tmp_path):
    clusters.check_text(build, partial(lakedex.spark.search, spark), tmp_path)


def test_graphs(build, tmp_path):
    clusters.check_graphs(build, tmp_path)


def test_a_table_on_s3(build, tmp_path, monkeypatch):
    clusters.check_s3(build, tmp_path, monkeypatch)


def test_a_table_in_a_catalog(spark, build, tmp_path):
    clusters.check_catalog(build, partial(lakedex.spark.search, spark), tmp_path)


def test_killed_workers_give_the_same_index(build, tmp_path, monkeypatch):
    clusters.check_killed_workers(build, tmp_path, monkeypatch)


def test_bad_input_keeps_its_error(build, tmp_path):
    clusters.check_bad_input(build, tmp_path)


def test_the_guide(spark, tmp_path):
    names = clusters.check_guide("spark", tmp_path, spark=spark, queries=QUERIES)
    assert names["report"]["committed"] and names["pairs"].count() == 2000
    alone = lakedex.open(names["uri"]).search("embedding", QUERIES)
    assert names["hits"].to_arrow().equals(alone.to_arrow())


def test_optimize_with_a_relative_plugin(spark, tmp_path, monkeypatch):
    optimize = partial(lakedex.spark.optimize, spark)
    clusters.check_optimize_with_a_relative_plugin(optimize, tmp_path, monkeypatch)


def test_join(spark, tmp_path):
    def read(pairs):
        return [row.asDict() for row in pairs.collect()]

    clusters.check_join(partial(lakedex.spark.join, spark), read, tmp_path)
