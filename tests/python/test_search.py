"""What a vector search returns: counts, ties, metrics and columns."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.paimon import PaimonTable
from support.searches import (
    ALL_LISTS,
    QUERIES,
    assert_true_answer,
    coarsely_indexed,
    indexed,
    with_vectors,
)
from support.tables import (
    clustered_vectors,
    each_format,
    make_rows,
    table_format,
    vector_array,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return coarsely_indexed(tmp_path_factory.mktemp("shared"))


@each_format()
def test_k_above_the_rows_with_a_vector(format, tmp_path):
    stock = format.create(tmp_path, with_vectors([[3, 0], None, [1, 0], None, [2, 0]]))
    for table in (lakedex.open(stock.uri), indexed(stock, sidecar=True)):
        for k in (4, 10, 1 << 60):
            hits = table.search("embedding", [0, 0], k=k)
            assert hits.row_ids.shape == (1, min(k, 1024))
            assert hits.row_ids.tolist()[0][: hits.counts[0]] == stock.row_ids([2, 4, 0])
            assert pa.table(hits)["_distance"].to_pylist() == [1, 4, 9]


@each_format()
def test_a_column_of_nulls_has_no_hits(format, tmp_path):
    stock = format.create(tmp_path, with_vectors([None] * 50))
    assert list(lakedex.open(stock.uri).search("embedding", QUERIES).counts) == [0] * 20


@each_format()
def test_ties_go_to_the_lowest_row_ids(format, tmp_path):
    stock = format.create(tmp_path, with_vectors([[1, 1]] * 3000, pa.list_(pa.float32(), 2)))
    table = indexed(stock)
    for keywords in ({"exact": True}, {"options": ALL_LISTS}):
        hits = table.search("embedding", [0, 0], k=7, **keywords)
        assert hits.row_ids.tolist() == [stock.row_ids(range(7))]


@each_format("can_update")
def test_ties_go_by_row_id_after_rows_have_moved(format, tmp_path):
    stock = format.create(tmp_path, with_vectors([[1, 1]] * 200))
    stock.update(with_vectors([[1, 1]] * 5))
    hits = lakedex.open(stock.uri).search("embedding", [0, 0], k=7)
    assert hits.row_ids.tolist() == [sorted(stock.read()["_row_id"].to_pylist())[:7]]


@pytest.mark.parametrize("element", [pa.float16(), pa.float64()])
def test_other_element_types(element, tmp_path):
    vectors = clustered_vectors(3000).astype(element.to_pandas_dtype())
    rows = pa.table({"embedding": vector_array(vectors), "_row_id": np.arange(3000)})
    pq.write_table(rows.select(["embedding"]), tmp_path / "rows.parquet")
    assert_true_answer(lakedex.open(tmp_path).search("embedding", QUERIES), rows)


def test_exact_takes_any_metric(shared):
    hits = lakedex.open(shared.uri).search("embedding", QUERIES, exact=True, metric="dot")
    assert_true_answer(hits, shared.read(), metric="dot")
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == (None, 6000)


def test_exact_defaults_to_the_metric_of_the_index(tmp_path):
    table = indexed(PaimonTable.create(tmp_path, make_rows(200)), metric="cosine")
    assert table.search("embedding", QUERIES, exact=True).report["metric"] == "cosine"


@each_format()
def test_like_row_and_select(format, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    stock.append(make_rows(500, first_id=500))
    table, rows = indexed(stock), stock.read()
    hits = pa.table(table.search("embedding", like_row=stock.row_ids([777])[0], select="id"))
    assert (hits["id"][0].as_py(), hits["_distance"][0].as_py()) == (
        777,
        pytest.approx(0, abs=1e-4),
    )

    twice = np.concatenate([QUERIES, QUERIES])
    hits = pa.table(table.search("embedding", twice, select=["embedding", "category", "id"]))
    assert hits.column_names == ["_query", "_row_id", "_distance", "embedding", "category", "id"]
    assert hits["_query"].to_pylist() == np.repeat(range(40), 10).tolist()
    for name in ("embedding", "category", "_row_id"):
        assert hits[name].to_pylist() == rows[name].take(hits["id"]).to_pylist()


def test_rows_outlive_their_table_and_session(shared):
    with lakedex.Session(threads=2) as session, session.open(shared.uri) as table:
        reader = pa.RecordBatchReader.from_stream(table.search("embedding", QUERIES, select="id"))
    rows = reader.read_all()
    assert rows["id"].to_pylist() == rows["_row_id"].to_pylist()
    assert rows.num_rows == 200


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
@pytest.mark.parametrize("type", [None, "ivf-rq", "diskann"])
def test_like_row_comes_before_its_twins(metric, type, tmp_path):
    vectors = clustered_vectors(300)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[[10, 20, 200]] = vectors[100]
    stock = table_format("parquet").create(tmp_path, pa.table({"v": vector_array(vectors)}))
    table = lakedex.open(stock.uri)
    if type:
        table.build_index("v", type=type, metric=metric)
    for k in (1, 4) if metric != "dot" else (4,):
        hits = table.search("v", like_row=100, k=k, metric=metric)
        assert np.asarray(hits.row_ids)[0].tolist() == [100, 10, 20, 200][:k]
