"""Exact and refined searches give the order of a scan in doubles, whatever the data's shape."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from lakedex._merged_hits import merge_shares, share_of
from support.searches import ALL_LISTS, METRICS
from support.tables import each_format, table_format, vector_array

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

ROWS, QUERIES, K = 600, 12, 10


def draw(seed):
    """Rows and queries with an offset, a scale, outliers and duplicates that the seed picks."""
    random = np.random.default_rng(seed)
    dimension = random.choice([3, 16, 40, 100])
    vectors = random.normal(size=(ROWS + QUERIES, dimension))
    vectors += [0, 1e3, 1e5, 0][seed % 4] * random.normal(size=dimension)
    vectors[random.integers(ROWS, size=3)] *= [1, 1e3, -1e6][seed % 3]
    vectors *= [1, 1e-5, 1e-20, 1e4, 1e-5][seed % 5]
    vectors[random.integers(ROWS, size=100)] = vectors[random.integers(ROWS + QUERIES, size=100)]
    vectors = vectors.astype(np.float32)
    return vectors[:ROWS], vectors[ROWS:]


def scan_keys(vectors, query, metric):
    """What a scan orders by, in a form that loses no digits, and how far doubles may stray."""
    vectors, query = vectors.astype(np.longdouble), query.astype(np.longdouble)
    if metric == "dot":
        return -(vectors * query).sum(1), 1e-14 * np.abs(vectors * query).sum(1)
    if metric == "l2":
        keys = ((vectors - query) ** 2).sum(1)
        return keys, 1e-14 * keys
    units = vectors / np.sqrt((vectors**2).sum(1, keepdims=True))
    keys = ((units - query / np.sqrt((query**2).sum())) ** 2).sum(1) / 2
    return keys, np.where(keys > 0.99e-8, 2e-15, 1e-15 * np.sqrt(keys))


def assert_scan_order(hits, vectors, row_ids, queries, metric):
    """Only distances that doubles cannot tell apart may swap, and equal rows never do."""
    place_of = {row_id: place for place, row_id in enumerate(row_ids)}
    for query, found, distances in zip(
        queries, hits.row_ids.tolist(), hits.distances.tolist(), strict=True
    ):
        keys, doubts = scan_keys(vectors, query, metric)
        truth = np.lexsort((row_ids, keys))[:K]
        places = np.array([place_of[row_id] for row_id in found])
        assert len(set(found)) == K
        assert (abs(keys[places] - keys[truth]) <= doubts[places] + doubts[truth]).all()
        is_twin = (vectors[places] == vectors[truth]).all(1)
        assert (places == truth)[is_twin].all()
        published = (keys[places] + (metric == "dot")).astype(np.float32)
        np.testing.assert_allclose(distances, published, rtol=1e-6, atol=1e-37)


def rows_of(vectors, first_id=0):
    ids = np.arange(first_id, first_id + len(vectors))
    return pa.table({"id": ids, "embedding": vector_array(vectors)})


@pytest.mark.parametrize("seed", range(30))
def test_exact_search(seed, tmp_path):
    vectors, queries = draw(seed)
    table = lakedex.open(table_format("parquet").create(tmp_path, rows_of(vectors)).uri)
    for metric in METRICS:
        for some in (queries, queries[:2]):  # ruled out by bytes, and by floats
            hits = table.search("embedding", some, K, exact=True, metric=metric)
            assert_scan_order(hits, vectors, np.arange(ROWS), some, metric)


@each_format()
@pytest.mark.parametrize(("metric", "seed"), [("l2", 5), ("cosine", 10), ("dot", 4)])
def test_refined_uncovered_and_merged_hits(format, metric, seed, tmp_path):
    vectors, queries = draw(seed)
    stock = format.create(tmp_path, rows_of(vectors[:200]))
    stock.append(rows_of(vectors[200:400], 200))
    type = "ivf-flat" if metric == "cosine" else "ivf-sq"
    lakedex.open(stock.uri).build_index("embedding", type=type, metric=metric, tasks=2)
    stock.append(rows_of(vectors[400:], 400))
    if format.can_update:  # With stable ids, the first rows move behind the others.
        stock.update(rows_of(vectors[:50]))
    row_ids = stock.read()["_row_id"].to_numpy()

    keywords = {"k": K, "refine": ROWS // K, "options": ALL_LISTS}
    table = lakedex.open(stock.uri)
    hits = table.search("embedding", queries, **keywords)
    assert hits.report["segments_searched"] > 0 and hits.report["rows_scanned_exactly"] >= 200
    assert_scan_order(hits, vectors, row_ids, queries, metric)
    assert_scan_order(
        table.search("embedding", queries, exact=True), vectors, row_ids, queries, metric
    )

    shares = []
    for share in range(2):
        table._share = f"{share}/2"
        shares.append(share_of(table.search("embedding", queries, **keywords)))
    assert merge_shares(shares, keywords).row_ids.tolist() == hits.row_ids.tolist()


def test_the_command_orders_tiny_dot_products(cli, tmp_path):
    vectors = np.arange(1, 101, dtype=np.float32)[:, None] * np.float32([1e-7, 1e-7])
    stock = table_format("parquet").create(tmp_path, rows_of(vectors))
    arguments = ["embedding", "--vector", "1e-5,1e-5", "--metric", "dot", "--exact", "-k", 3]
    rows = cli.rows("search", stock.uri, *arguments)
    assert [(row["_row_id"], row["_distance"]) for row in rows] == [(99, 1), (98, 1), (97, 1)]
