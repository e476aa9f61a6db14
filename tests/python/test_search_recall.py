"""Effort, refinement and `eval`."""

import pytest

import lakedex
from support.paimon import PaimonTable
from support.searches import (
    ALL_LISTS,
    QUERIES,
    assert_true_answer,
    coarsely_indexed,
)
from support.tables import (
    make_rows,
    nearest,
    recall,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return coarsely_indexed(tmp_path_factory.mktemp("shared"))


def test_the_effort_option_has_the_formats_name_too(shared):
    table = lakedex.open(shared.uri)
    for name in ("nprobe", "ivf.nprobe", "ivf-rq.nprobe"):
        assert table.search("embedding", QUERIES, options={name: 5}).report["effort"] == 5


def test_refine_gives_exact_distances_and_lifts_the_recall(shared):
    table, rows = lakedex.open(shared.uri), shared.read()
    truth, _ = nearest(rows, QUERIES, 10)
    assert (
        recall(table.search("embedding", QUERIES, options=ALL_LISTS).row_ids.tolist(), truth) < 0.9
    )
    assert_true_answer(table.search("embedding", QUERIES, options=ALL_LISTS, refine=30), rows)


@pytest.mark.parametrize("queries", [None, QUERIES])
def test_eval_shows_recall_rising_with_effort(shared, queries):
    table = lakedex.open(shared.uri)
    report = table.eval("embedding", queries, refine=4)
    assert (report["type"], report["effort_option"]) == ("ivf-rq", "nprobe")
    assert report["queries"] == (200 if queries is None else 20)
    points = report["points"]
    assert [point["effort"] for point in points[:2]] == [1, 2]
    assert points[0]["recall"] + 0.05 < points[-1]["recall"] <= 1
    if queries is not None:
        hits = table.search("embedding", queries, refine=4, options={"nprobe": 2})
        truth, _ = nearest(shared.read(), queries, 10)
        assert points[1]["recall"] == pytest.approx(recall(hits.row_ids.tolist(), truth))


def test_eval_needs_an_index(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(10))
    with pytest.raises(lakedex.InvalidArgumentError, match="no index to evaluate"):
        lakedex.open(stock.uri).eval("embedding")
