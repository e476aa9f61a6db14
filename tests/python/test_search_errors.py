"""Searches that meet a wrong call, a bad vector or an index that cannot serve."""

import json
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.paimon import PaimonTable
from support.searches import (
    QUERIES,
    assert_promise,
    assert_true_answer,
    coarsely_indexed,
    indexed,
    with_vectors,
)
from support.tables import (
    each_format,
    make_rows,
    table_format,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return coarsely_indexed(tmp_path_factory.mktemp("shared"))


BAD_VECTORS = [
    ([1, 2, 3], "length 3, but the column's have length 2"),
    ([], "length 0"),
    ([1, None], "element 1 is null"),
    ([np.nan, 1], "element 0 is NaN"),
    ([1, -np.inf], "element 1 is infinite"),
]


@each_format()
@pytest.mark.parametrize(("vector", "cause"), BAD_VECTORS)
def test_a_bad_vector_counts_as_null_and_is_named(format, vector, cause, tmp_path):
    stock = format.create(tmp_path, with_vectors([[1, 2]] * 99))
    table = indexed(stock, sidecar=True)
    stock.append(with_vectors([vector, [0, 0]]).set_column(0, "id", pa.array([99, 100])))
    table.refresh()
    bad, good = stock.row_ids([99, 100])
    named = f"1 invalid vector.*row {bad} in {stock.path}/.*{cause}"

    def check():
        hits = table.search("embedding", [0, 0], k=200)
        assert (hits.counts[0], hits.row_ids[0, 0]) == (100, good)
        with pytest.warns(lakedex.LakedexWarning, match=named):
            assert table.info()["indexes"][0]["invalid_rows"] == 1

    with pytest.warns(lakedex.LakedexWarning, match=named):
        check()
    with pytest.warns(lakedex.LakedexWarning, match=named):
        assert table.optimize()["invalid_rows"] == 1
    assert table.info()["indexes"][0]["uncovered_rows"] == 0
    check()
    assert table.verify()["ok"]


@pytest.mark.parametrize("type", ["ivf-rq", "ivf-pq", "diskann"])
def test_a_vector_that_overflows_stops_no_build(type, tmp_path):
    vectors = [[1e30, 0], *([n, 1] for n in range(300))]
    table = lakedex.open(table_format("parquet").create(tmp_path, with_vectors(vectors)).uri)
    with pytest.warns(lakedex.LakedexWarning, match="row 0 .*longer than 1e17"):
        assert table.build_index("embedding", type=type)["invalid_rows"] == 1
    assert table.search("embedding", [7, 1], k=1, refine=20).row_ids[0, 0] == 8
    assert table.verify()["ok"]


@each_format("can_delete")
def test_a_bad_vector_in_a_deleted_row_does_no_harm(format, tmp_path):
    stock = format.create(tmp_path, with_vectors([v for v, _ in BAD_VECTORS] + [[1, 2]] * 95))
    stock.delete(range(len(BAD_VECTORS)))
    table = indexed(stock, sidecar=True)
    for exact in (True, False):
        assert list(table.search("embedding", [0, 0], k=100, exact=exact).counts) == [95]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"queries": [1, 2]}, "length 2, but the vectors of column 'embedding' have length 16"),
        ({"queries": [[0] * 16, [0] * 15 + [np.nan]]}, "element 15 of query 1 is NaN"),
        ({"column": "embeding"}, "did you mean 'embedding'"),
        ({"column": "price"}, "'price' has the type int32, not a vector"),
        ({"select": ["prize"]}, "did you mean 'price'"),
        ({"k": 0}, "k"),
        ({"recall": 1.5}, "recall"),
        ({"recall": 0}, "recall"),
        ({"recall": 0.9, "exact": True}, "either recall or exact"),
        ({"metric": "dot"}, "metric l2, not dot.*`exact`"),
        ({"options": {"nprobes": 3}}, "did you mean 'nprobe'"),
        ({"options": {"nprobe": 0}}, "nprobe"),
        ({"like_row": 3}, "not both"),
        ({"queries": None, "like_row": 6000}, "no row with the id 6000"),
    ],
)
def test_a_wrong_call_is_explained(shared, keywords, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        lakedex.open(shared.uri).search(**{"column": "embedding", "queries": QUERIES, **keywords})


def test_like_row_needs_a_vector(tmp_path):
    stock = PaimonTable.create(tmp_path, with_vectors([[1, 2], None]))
    with pytest.raises(lakedex.InvalidArgumentError, match="row 1 has no vector"):
        lakedex.open(stock.uri).search("embedding", like_row=1)


@each_format()
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 100)])
def test_a_damaged_index_names_its_file_and_the_repair(format, damage, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    (segment,) = indexed(stock).info()["indexes"][0]["segments"]
    damage(segment["files"][0])
    table = lakedex.open(stock.uri)
    with pytest.raises(lakedex.BadDataError, match=r"lakedex build .* --replace") as raised:
        table.search("embedding", QUERIES)
    assert Path(segment["files"][0]).name in str(raised.value)
    assert_true_answer(table.search("embedding", QUERIES, exact=True), stock.read())
    table.build_index("embedding", type="ivf-flat", replace=True)
    assert_promise(stock, scanned=0)


def test_an_index_of_an_unknown_type_is_warned_of_and_scanned(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(500))
    indexed(stock, sidecar=True)
    for version in stock.path.glob("_lakedex/versions/*"):
        text = json.dumps(json.loads(version.read_text()))  # without its checksum
        version.write_text(text.replace('"ivf-flat"', '"martian"'))
    table = lakedex.open(stock.uri)
    for _ in range(2):
        with pytest.warns(lakedex.LakedexWarning, match="martian index on 'embedding' is not used"):
            hits = table.search("embedding", QUERIES)
        assert_true_answer(hits, stock.read())
    with pytest.warns(lakedex.LakedexWarning, match="martian"):
        assert table.info()["indexes"][0]["readable"] is False
