"""A search that names only a recall gets it: for unlike queries, odd data and changed tables."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.builds import only_index
from support.folder import FolderTable
from support.lance import LanceTable
from support.paimon import PaimonTable
from support.tables import clustered_vectors, each_format, nearest, recall, vector_array

TYPES = ["ivf-rq", "ivf-sq", "ivf-pq", "ivf-flat", "diskann", "hnsw"]
SLACK = 0.02


def rows_of(vectors, first_id=0):
    ids = np.arange(first_id, first_id + len(vectors))
    return pa.table({"id": ids, "embedding": vector_array(np.asarray(vectors, np.float32))})


def created(folder, vectors, type):
    return (LanceTable if type == "hnsw" else FolderTable).create(folder, rows_of(vectors))


def indexed(folder, vectors, type, **keywords):
    table = lakedex.open(created(folder, vectors, type).uri)
    table.build_index("embedding", type=type, **keywords)
    return table


def recall_of(table, queries, k=10, where=None, **keywords):
    """Against an exact search, which other tests compare with NumPy."""
    queries = np.asarray(queries, np.float32)
    hits = table.search("embedding", queries, k=k, where=where, **keywords)
    assert hits.report["rows_scanned_exactly"] == 0
    truth = table.search("embedding", queries, k=k, where=where, exact=True)
    return recall(np.asarray(hits.row_ids), np.asarray(truth.row_ids))


@pytest.fixture(scope="module")
def pictures():
    """Fashion-MNIST at half the size: rows, and queries that resemble them or do not."""
    packed = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
    with gzip.open(packed) as file:
        pixels = np.frombuffer(file.read(16 + 784 * 20_900), np.uint8, offset=16)
    small = pixels.reshape(-1, 14, 2, 14, 2).mean((2, 4), dtype=np.float32).reshape(-1, 196)
    own = small[:300]
    kinds = {"rows": own, "means": small[:900].reshape(3, 300, -1).mean(0), "inverted": 255 - own}
    return small[900:], kinds


@pytest.fixture(scope="module", params=TYPES)
def gallery(request, pictures, tmp_path_factory):
    stock = created(tmp_path_factory.mktemp("gallery"), pictures[0], request.param)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type=request.param)
    return table, pictures[1], stock.uri


@pytest.mark.parametrize(("target", "k"), [(0.9, 100), (0.95, 10), (0.99, 1)])
def test_queries_unlike_the_rows_get_the_target(gallery, target, k):
    table, kinds, _ = gallery
    for kind, queries in kinds.items():
        assert recall_of(table, queries, k, recall=target) >= target - SLACK, kind


def test_a_hard_query_looks_further_than_an_easy_one(gallery):
    table, kinds, _ = gallery
    easy, hard = (table.search("embedding", kinds[kind]).report for kind in ("rows", "means"))
    assert easy["strategy"] in ("probe the nearest lists", "walk the graph")
    assert easy["effort"] < hard["effort"] < 128


@pytest.mark.parametrize("where", [None, "id < 3000", "id >= 4000"])
def test_an_answer_depends_on_neither_the_batch_nor_the_threads(gallery, where):
    table, kinds, uri = gallery
    queries = np.vstack([some[:60] for some in kinds.values()])
    together = table.search("embedding", queries, where=where).row_ids.tolist()
    single = lakedex.open(uri, threads=1)
    alone = [
        single.search("embedding", query, where=where).row_ids.tolist()[0] for query in queries
    ]
    assert alone == together


def test_a_recall_of_one_finds_every_row(gallery):
    table, kinds, _ = gallery
    assert recall_of(table, kinds["means"][:40], recall=1) == 1


def with_first_row(vectors, row):
    return np.vstack([row, vectors[1:]])


def priced(count):
    random = np.random.default_rng(count)
    one_hot = np.eye(6)[random.integers(0, 6, (count, 5))].reshape(count, -1)
    return np.column_stack([one_hot, random.normal(size=count), random.lognormal(6, 1, count)])


PLAIN, NEAR_PLAIN = np.split(clustered_vectors(6150, 32), [6000])
ODD = {
    "one long row": (with_first_row(PLAIN, PLAIN[0] * 1000), NEAR_PLAIN),
    "one row of -9999": (with_first_row(PLAIN, np.full(32, -9999)), NEAR_PLAIN),
    "an offset": (PLAIN + 10_000, NEAR_PLAIN + 10_000),
    "an unscaled price": (priced(6000), priced(150)),
}


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("oddity", ODD)
def test_odd_data_gets_the_target(tmp_path, type, oddity):
    vectors, queries = ODD[oddity]
    assert recall_of(indexed(tmp_path, vectors, type), queries) >= 0.95 - SLACK


@pytest.mark.parametrize("type", ["ivf-sq", "hnsw"])
@pytest.mark.parametrize("oddity", ["one long row", "one row of -9999"])
def test_an_outlier_does_not_blur_the_other_rows(tmp_path, type, oddity):
    vectors, queries = ODD[oddity]
    table = indexed(tmp_path, vectors, type, options={"encoding": "sq"} if type == "hnsw" else None)
    assert recall_of(table, queries, refine=0) >= 0.9


@pytest.mark.parametrize("type", ["ivf-rq", "ivf-pq", "ivf-flat", "diskann", "hnsw"])
def test_a_few_very_long_rows_under_dot(tmp_path, type):
    vectors, queries = (np.abs(clustered_vectors(rows, 32, seed=rows)) for rows in (4000, 100))
    vectors[[5, 77]] *= 1000
    table = indexed(tmp_path, vectors, type, metric="dot")
    for k in (1, 100):
        assert recall_of(table, queries, k) >= 0.93


def test_tiny_products_in_lance_s_own_file_are_rescored(tmp_path):
    vectors, queries = ((clustered_vectors(rows, 32, seed=rows) + 9) * 1e-6 for rows in (4000, 100))
    table = lakedex.open(LanceTable.create(tmp_path, rows_of(vectors)).uri)
    assert table.build_index("embedding", metric="dot")["location"] == "lance"
    assert recall_of(table, queries) >= 0.93


@pytest.mark.parametrize("long_rows", [slice(7, 8), slice(None)], ids=["one", "all"])
def test_values_beyond_halves_fail_no_build_and_no_search(tmp_path, long_rows):
    vectors, queries = (each.copy() for each in ODD["one long row"])
    vectors[long_rows] *= 1e6
    queries = np.vstack([queries, vectors[7]]) if long_rows.start else queries * 1e6
    table = indexed(tmp_path, vectors, "diskann", options={"encoding": "f16"})
    assert recall_of(table, queries) >= 0.93
    hits = table.search("embedding", vectors[7], k=1)
    assert (hits.row_ids.tolist(), hits.distances.tolist()) == ([[7]], [[0]])


@pytest.mark.parametrize(
    ("type", "oddity", "usual", "finer"),
    [("diskann", "an offset", "f16", "f32"), ("hnsw", "an unscaled price", "sq", "flat")],
)
def test_a_build_takes_a_finer_form_unless_one_is_named(tmp_path, type, oddity, usual, finer):
    vectors, queries = ODD[oddity]
    for folder, rows, options, expected, rescores in [
        ("plain", PLAIN.round(), None, usual, False),
        ("chosen", vectors, None, finer, False),
        ("named", vectors, {"encoding": usual}, usual, True),
    ]:
        table = indexed(tmp_path / folder, rows, type, options=options, metric="l2")
        assert table.info()["indexes"][0]["options"]["encoding"] == expected
        asked = NEAR_PLAIN if folder == "plain" else queries
        got = table.eval("embedding", np.asarray(asked, np.float32))["default"]
        assert (got["rescores"], got["target"]) == (rescores, 0.95)
        assert got["recall"] == pytest.approx(recall_of(table, asked))
        assert got["recall"] >= 0.95 - SLACK
    assert table.eval("embedding", recall=0.99)["default"]["target"] == 0.99


@each_format("has_stock_index")
@pytest.mark.parametrize("type", ["ivf-flat", "ivf-pq", "ivf-rq"])
def test_a_stock_tools_index_gets_the_target(format, type, tmp_path):
    vectors, queries = np.split(np.random.default_rng(0).normal(size=(6400, 16)), [6000])
    stock = format.create(tmp_path, rows_of(vectors))
    stock.build_index("embedding", type)
    table = lakedex.open(stock.uri)
    for target in (0.8, 0.95, 0.99):
        assert recall_of(table, queries, recall=target) >= target - SLACK


def test_a_named_effort_or_refinement_keeps_its_meaning(tmp_path):
    table = indexed(tmp_path, PLAIN, "ivf-pq")
    everything = {"nprobe": 1 << 20}
    assert recall_of(table, NEAR_PLAIN, options=everything) < 0.8
    assert recall_of(table, NEAR_PLAIN, refine=0) < 0.8
    assert recall_of(table, NEAR_PLAIN) >= 0.95 - SLACK


@pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
def test_many_lists_are_routed_through_groups(tmp_path, metric):
    vectors, queries = np.split(np.random.default_rng(1).normal(size=(50_200, 12)), [50_000])
    table = indexed(tmp_path, vectors, "ivf-flat", metric=metric, options={"nlist": 8192})
    assert recall_of(table, queries) >= 0.95 - SLACK
    assert table.search("embedding", queries).report["effort"] < 8192 / 4
    assert recall_of(table, queries, where="id < 1000") >= 0.95 - SLACK
    assert recall_of(table, queries, options={"nprobe": 8192}) == 1
    alone = [table.search("embedding", query).row_ids.tolist()[0] for query in queries[:30]]
    assert alone == table.search("embedding", queries).row_ids.tolist()[:30]


@pytest.mark.parametrize("type", ["ivf-rq", "diskann"])
def test_a_filter_that_keeps_few_rows_near_the_query(tmp_path, type):
    """Each partition has its own topics, and a few rows of the others."""
    vectors = clustered_vectors(12_000, 32, clusters=40)
    noise = np.random.default_rng(2).random(len(vectors)) < 0.01
    days = np.where(noise, 0, np.argsort(np.argsort(vectors[:, 0])) * 4 // len(vectors))
    rows = rows_of(vectors).append_column("day", pa.array(days))
    stock = PaimonTable.create(tmp_path, rows[:3000], partition_keys=["day"])
    table = lakedex.open(stock.uri)
    for first in range(3000, 12_000, 3000):
        table.build_index("embedding", type=type)
        stock.append(rows[first : first + 3000])
        table.refresh()
    table.build_index("embedding")
    queries = (vectors[days == 3][:100] + vectors[days == 2][:100]) / 2
    assert recall_of(table, queries, where="day = 0") >= 0.95 - SLACK


@each_format("can_delete")
def test_a_segment_whose_rows_are_all_deleted_gives_none(format, tmp_path):
    stock = format.create(tmp_path, rows_of(PLAIN[:3000]))
    lakedex.open(stock.uri).build_index("embedding", sidecar=True)
    stock.append(rows_of(PLAIN[3000:3500], 3000))
    lakedex.open(stock.uri).build_index("embedding")
    stock.delete(list(range(3000, 3500)))
    table = lakedex.open(stock.uri)
    assert recall_of(table, PLAIN[3000:3100]) >= 0.95 - SLACK
    ids = table.search("embedding", PLAIN[3000:3100], select=["id"]).to_arrow()["id"]
    assert max(ids.to_pylist()) < 3000


def retrained_because(stock):
    (index,) = lakedex.open(stock.uri).optimize()["indexes"]
    return index["retrained_because"]


@each_format("can_delete")
def test_optimize_trains_again_when_most_rows_are_gone(format, tmp_path):
    vectors, queries = np.split(clustered_vectors(10_100), [10_000])
    stock = format.create(tmp_path, rows_of(vectors))
    lakedex.open(stock.uri).build_index("embedding", sidecar=True)
    stock.delete(list(range(200, 10_000)))
    (index,) = lakedex.open(stock.uri).optimize()["indexes"]
    assert index["rows_indexed"] > 0
    table = lakedex.open(stock.uri)
    assert table.search("embedding", queries, options={"nprobe": 1000}).report["effort"] <= 32
    assert recall_of(table, queries) >= 0.95 - SLACK
    assert not table.optimize()["committed"]


@each_format()
@pytest.mark.parametrize("step", [3000, 300])
def test_optimize_trains_again_when_new_rows_crowd_a_few_lists(format, step, tmp_path):
    vectors = clustered_vectors(12_000)
    stock = format.create(tmp_path, rows_of(vectors[:10_000]))
    lakedex.open(stock.uri).build_index("embedding", sidecar=True)
    stock.append(rows_of(vectors[10_000:], 10_000))
    assert retrained_because(stock) is None
    topic = vectors[0] + np.random.default_rng(1).normal(0, 0.05, (3100, 16))
    reasons = []
    for first in range(0, 3000, step):
        stock.append(rows_of(topic[first : first + step], 12_000 + first))
        reasons.append(retrained_because(stock))
    assert 1 <= reasons.count("newer rows crowd into a few of its lists") <= 3
    table = lakedex.open(stock.uri)
    assert recall_of(table, topic[3000:]) >= 0.95 - SLACK
    assert not table.optimize()["committed"]
    assert table.verify()["ok"]


@each_format()
def test_a_graph_of_any_dimension_lives_in_the_sidecar(format, tmp_path):
    vectors, queries = np.split(clustered_vectors(1520, 1536), [1500])
    stock = format.create(tmp_path, rows_of(vectors))
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="diskann")
    assert only_index(stock.uri)["location"] == "sidecar"
    hits = table.search("embedding", queries)
    assert hits.report["strategy"] == "walk the graph"
    assert recall(hits.row_ids.tolist(), nearest(stock.read(), queries, 10)[0]) >= 0.95 - SLACK
    assert table.verify()["ok"]
    with pytest.raises(lakedex.InvalidArgumentError, match="leave out"):
        table.build_index("embedding", type="diskann", native=True, replace=True)
