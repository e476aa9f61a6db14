"""The library merges the hits of several workers into those of one search."""

import json
from array import array

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from lakedex import _native
from lakedex._merged_hits import merge_shares, share_of
from support.builds import QUERIES, make_table
from support.tables import table_format


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    stock = make_table(table_format("paimon"), tmp_path_factory.mktemp("table"), rows=500)
    lakedex.open(stock.uri).build_index("embedding", tasks=4)
    return stock.uri


@pytest.mark.parametrize(
    "keywords",
    [
        {"k": 10},
        {"k": 3, "select": ["id"]},
        {"k": 9, "where": "id < 4"},
        {"k": 5, "where": "id < 0"},
    ],
)
def test_shares_merge_into_the_answer_of_one_search(uri, keywords):
    shares = []
    for share in range(3):
        table = lakedex.open(uri)
        table._share = f"{share}/3"
        shares.append(share_of(table.search("embedding", QUERIES, **keywords)))
    merged = merge_shares(shares, keywords)
    alone = lakedex.open(uri).search("embedding", QUERIES, **keywords)
    assert pa.table(merged).equals(pa.table(alone))
    for buffer in ("counts", "row_ids", "distances"):
        np.testing.assert_array_equal(getattr(merged, buffer), getattr(alone, buffer))
    assert merged.report["segments_searched"] == alone.report["segments_searched"]


def merge(queries, row_ids, distances, ranks, **keywords):
    columns = zip("iQfdQ", (queries, row_ids, distances, ranks, []), strict=True)
    return _native.merge_hits(*(array(*column).tobytes() for column in columns), keywords)


def test_rank_chooses_and_distance_orders():
    reports = [{"seconds": 1, "warnings": ["a"]}, {"seconds": 2.5, "warnings": ["b", "a"]}]
    texts = tuple(map(json.dumps, reports))
    result, sources = merge([0] * 4, [9, 8, 7, 6], [0, 2, 2, 1], [5, 2, 2, 3], k=3, report=texts)
    hits = lakedex.Hits(result)
    assert hits.row_ids.tolist() == [[6, 7, 8]] and array("Q", sources).tolist() == [3, 2, 1]
    assert (hits.report["seconds"], hits.report["warnings"]) == (2.5, ["a", "b"])


def test_bad_input_is_refused():
    with pytest.raises(lakedex.InvalidArgumentError, match="is for query 1"):
        merge([1], [0], [0], [0])
    with pytest.raises(lakedex.InvalidArgumentError, match="not a JSON object"):
        merge([], [], [], [], report="[")
    with pytest.raises(ValueError, match="differ in length"):
        merge([0], [], [0], [0])
