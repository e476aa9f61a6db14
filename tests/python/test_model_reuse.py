"""When the rows of a second build take the model of the index's present segments."""

import json

import numpy as np
import pytest

import lakedex
from support.builds import ALL_LISTS, QUERIES, assert_index_answers, index_files, only_index
from support.lance import LanceTable
from support.paimon import PaimonTable
from support.tables import clustered_vectors, each_format, make_rows, nearest, recall, vector_array

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
IVF_TYPES = ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"]


def build(stock, **keywords):
    lakedex.open(stock.uri).build_index("embedding", **keywords)


def next_build_reuses(stock, **keywords):
    plan = lakedex.open(stock.uri).plan_index("embedding", **keywords)
    return "from" in json.loads(plan.to_json())["model"]


def refined_recall(stock, metric="l2"):
    hits = lakedex.open(stock.uri).search("embedding", QUERIES, options=ALL_LISTS, refine=10)
    assert hits.report["rows_scanned_exactly"] == 0
    return recall(hits.row_ids.tolist(), nearest(stock.read(), QUERIES, 10, metric=metric)[0])


@each_format("has_stock_index")
@pytest.mark.parametrize(
    ("type", "metric"), list(zip(IVF_TYPES, ["cosine", "dot", "l2", "cosine"], strict=True))
)
def test_segments_of_two_builds_join_without_training(format, type, metric, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    build(stock, type=type, metric=metric, options={"nlist": 8})
    stock.append(make_rows(700, first_id=1000))
    build(stock)
    stages = set()
    lakedex.open(stock.uri).optimize(progress=lambda stage, *_: stages.add(stage))
    assert "build" in stages
    assert "train" not in stages
    assert len(only_index(stock.uri)["segments"]) == 1
    assert refined_recall(stock, metric) > 0.95
    assert lakedex.open(stock.uri).verify()["ok"]


@pytest.mark.parametrize("builder", ["lakedex", "stock"])
@pytest.mark.parametrize("type", IVF_TYPES)
def test_stock_lance_merges_the_segments_of_two_builds(builder, type, tmp_path):
    stock = LanceTable.create(tmp_path, make_rows(1000))
    if builder == "stock":
        stock.build_index("embedding", type)
    else:
        build(stock, type=type, options={"nlist": 4})
    stock.append(make_rows(300, first_id=1000))
    build(stock)
    assert len(stock.segments()) == 2
    stock.stock().optimize.optimize_indices(num_indices_to_merge=2)
    assert len(stock.segments()) == 1
    assert refined_recall(stock) > 0.95


def test_a_model_serves_up_to_four_times_its_rows_however_they_came(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(500))
    build(stock, type="ivf-flat", options={"nlist": 8})
    for first_id in (500, 1000, 1500):
        stock.append(make_rows(500, first_id=first_id))
        assert next_build_reuses(stock)
        lakedex.open(stock.uri).optimize()
    stock.append(make_rows(10, first_id=2000))
    assert not next_build_reuses(stock)
    lakedex.open(stock.uri).optimize()
    assert_index_answers(stock)
    stock.append(make_rows(10, first_id=2010))
    assert next_build_reuses(stock)
    assert not next_build_reuses(stock, replace=True)


@pytest.mark.parametrize("drift", [lambda rows: rows + 5, lambda rows: rows * 3])
def test_rows_that_have_drifted_get_their_own_model(drift, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(1000))
    build(stock, type="ivf-sq")
    vectors = vector_array(drift(clustered_vectors(300, seed=1)).astype(np.float32))
    stock.append(make_rows(300, first_id=1000).set_column(3, "embedding", vectors))
    assert not next_build_reuses(stock)


def test_a_missing_segment_does_not_stop_the_next_build(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(500))
    build(stock, type="ivf-flat")
    index_files(stock.uri)[0].unlink()
    stock.append(make_rows(100, first_id=500))
    assert not next_build_reuses(stock)
