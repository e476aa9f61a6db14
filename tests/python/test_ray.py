"""Builds and searches on a real Ray cluster of two worker nodes, on loopback."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support import clusters
from support.builds import QUERIES, make_table
from support.peers import require_module
from support.tables import each_format, make_rows, table_format

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")]


@pytest.fixture(scope="module", autouse=True)
def ray(ray_home):
    ray = require_module("ray")
    node = {"object_store_memory": 100 << 20, "include_dashboard": False}
    cluster = require_module("ray.cluster_utils").Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, **node}
    )
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, **node)
        ray.init(address=cluster.address)
        assert {node["NodeManagerAddress"] for node in ray.nodes()} == {"127.0.0.1"}
        yield ray
    finally:
        ray.shutdown()
        cluster.shutdown()


@pytest.fixture(autouse=True)
def no_actors_left():
    yield
    lakedex.ray.release()


@each_format()
def test_build_and_merge(format, tmp_path):
    clusters.check_build_and_merge(lakedex.ray.build_index, format, tmp_path)


def test_graphs(tmp_path):
    clusters.check_graphs(lakedex.ray.build_index, tmp_path)


def test_text(tmp_path):
    clusters.check_text(lakedex.ray.build_index, lakedex.ray.search, tmp_path)


def test_a_table_on_s3(tmp_path, monkeypatch):
    clusters.check_s3(lakedex.ray.build_index, tmp_path, monkeypatch)


def test_a_table_in_a_catalog(tmp_path):
    clusters.check_catalog(lakedex.ray.build_index, lakedex.ray.search, tmp_path)


def test_killed_workers_give_the_same_index(tmp_path, monkeypatch):
    clusters.check_killed_workers(lakedex.ray.build_index, tmp_path, monkeypatch)


def test_bad_input_keeps_its_error(tmp_path):
    clusters.check_bad_input(lakedex.ray.build_index, tmp_path)


def test_the_guide(tmp_path):
    names = clusters.check_guide("ray", tmp_path, queries=QUERIES)
    assert list(names["hits"].counts) == [10] * 8 and names["pairs"].num_rows == 2000


def test_optimize_with_a_relative_plugin(tmp_path, monkeypatch):
    clusters.check_optimize_with_a_relative_plugin(lakedex.ray.optimize, tmp_path, monkeypatch)


def test_join(tmp_path):
    clusters.check_join(lakedex.ray.join, lambda pairs: pairs.read_all().to_pylist(), tmp_path)


def assert_same_hits(stock, **keywords):
    alone = lakedex.open(stock.uri).search("embedding", QUERIES, **keywords)
    spread = lakedex.ray.search(stock.uri, "embedding", QUERIES, **keywords)
    assert pa.table(spread).equals(pa.table(alone))
    for buffer in ("counts", "row_ids", "distances"):
        np.testing.assert_array_equal(getattr(spread, buffer), getattr(alone, buffer))
    assert spread.report["segments_searched"] == alone.report["segments_searched"]


def test_search_notices_a_rewritten_file(tmp_path):
    stock = make_table(table_format("parquet"), tmp_path, parts=1)
    assert_same_hits(stock)
    stock.update(make_rows(8, seed=12345))
    assert_same_hits(stock)


def test_search_gives_the_single_process_answer(ray, tmp_path):
    stock = make_table(table_format("paimon"), tmp_path, rows=1000)
    lakedex.open(stock.uri).build_index("embedding", tasks=5)
    assert_same_hits(stock)
    actors = set(ray._private.state.actors())
    assert_same_hits(stock, k=3, options={"nprobe": 2}, select=["id"])
    assert_same_hits(stock, where="price < 1")
    assert_same_hits(stock, exact=True)
    stock.append(make_rows(8, first_id=4000, seed=12345))
    stock.delete(list(range(0, 4000, 7)))
    assert_same_hits(stock)
    with pytest.raises(lakedex.InvalidArgumentError, match="embedding"):
        lakedex.ray.search(stock.uri, "embeding", QUERIES)
    assert set(ray._private.state.actors()) == actors
