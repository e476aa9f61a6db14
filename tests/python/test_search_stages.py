"""within, offset, exclude_self and group_by, alone and together, against a scan."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from lakedex._merged_hits import merge_shares, share_of
from support.searches import ALL_LISTS, METRICS, QUERIES
from support.tables import (
    clustered_vectors,
    distances,
    each_format,
    make_rows,
    recall,
    table_format,
    vector_array,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


def vectors_of(rows):
    return np.stack(rows["embedding"].to_numpy())


def scan(rows, queries, *, k=None, within=None, offset=0, group_by=None, metric="l2", **_):
    """Each query's row ids."""
    rows = rows.sort_by("_row_id")
    row_ids = rows["_row_id"].to_numpy()
    groups = rows[group_by or "_row_id"].to_pylist()
    answers = []
    for row in distances(vectors_of(rows), queries, metric):
        order = np.argsort(row, kind="stable")
        if within is not None:
            order = order[row[order].astype(np.float32) <= np.float32(within)]
        best = {}
        for place in order:
            best.setdefault(groups[place], row_ids[place])
        answers.append(list(best.values())[offset:][: k or (None if within else 10)])
    return answers


def answers(hits, count):
    rows = hits.to_arrow()
    numbers = rows["_query"].to_numpy()
    assert (np.diff(numbers) >= 0).all()
    assert (np.diff(rows["_distance"].to_numpy())[np.diff(numbers) == 0] >= 0).all()
    pieces = np.split(rows["_row_id"].to_numpy(), np.searchsorted(numbers, range(1, count)))
    return [piece.tolist() for piece in pieces]


def folder_of(tmp_path, vectors, **columns):
    rows = pa.table({"id": np.arange(len(vectors)), "embedding": vector_array(vectors), **columns})
    return table_format("parquet").create(tmp_path, rows)


STAGES = [
    {"within": 4},
    {"within": 30},  # Past every round that the index serves.
    {"within": 4, "k": 3},
    {"within": 4, "offset": 2},
    {"offset": 7, "k": 5},
    {"offset": 2995},
    {"group_by": "price"},
    {"group_by": "category"},  # Fewer groups than k.
    {"group_by": "price", "offset": 3, "k": 4},
    {"group_by": "price", "within": 30},
]


@each_format()
def test_stages_on_every_format(format, tmp_path):
    stock = format.create(tmp_path, make_rows(1400))
    stock.append(make_rows(1400, first_id=1400))
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat", tasks=2)
    if format.can_delete:
        stock.delete(list(range(0, 2800, 28)))
        lakedex.open(stock.uri).build_index("embedding", tasks=2)  # Some rewrite their files.
    stock.append(make_rows(300, first_id=2800))
    table, worker, rows = lakedex.open(stock.uri), lakedex.open(stock.uri), stock.read()
    queries = QUERIES[:8]
    for stages in STAGES:
        keywords = {**stages, "options": ALL_LISTS, "refine": 2}
        truth = scan(rows, queries, **stages)
        hits = table.search("embedding", queries, **keywords)
        assert hits.report["segments_searched"] > 0
        assert answers(hits, 8) == truth, stages
        assert answers(table.search("embedding", queries, exact=True, **stages), 8) == truth
        shares = []
        for share in range(2):
            worker._share = f"{share}/2"
            shares.append(share_of(worker.search("embedding", queries, **keywords)))
        assert merge_shares(shares, keywords).to_arrow().equals(hits.to_arrow()), stages
        filtered = table.search("embedding", queries, where="price < 700", **keywords)
        cheap = rows.filter(pa.compute.field("price") < 700)
        assert answers(filtered, 8) == scan(cheap, queries, **stages), stages


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("type", ["ivf-rq", "ivf-pq", "diskann"])
def test_within_is_decided_by_true_distances(type, metric, tmp_path):
    stock = folder_of(tmp_path, clustered_vectors(4000))
    table, rows = lakedex.open(stock.uri), stock.read()
    table.build_index("embedding", type=type, metric=metric)
    matrix = distances(vectors_of(rows), QUERIES, metric)
    within = float(np.quantile(matrix, 0.005))
    hits = table.search("embedding", QUERIES, within=within)
    assert hits.report["rows_scanned_exactly"] == 0
    found = hits.to_arrow()
    true = matrix[found["_query"].to_numpy(), found["_row_id"].to_numpy()]
    np.testing.assert_allclose(found["_distance"], true, 1e-6)
    assert (found["_distance"].to_numpy() <= np.float32(within)).all()
    truth = scan(rows, QUERIES, within=within, metric=metric)
    assert recall(answers(hits, len(QUERIES)), truth) >= 0.95


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_within_0_finds_every_copy_through_coarse_codes(metric, tmp_path):
    vectors = clustered_vectors(3000)
    vectors[100:3000:50] = vectors[7]
    table = lakedex.open(folder_of(tmp_path, vectors).uri)
    table.build_index("embedding", metric=metric, options={"bits": 2})
    copies = list(range(100, 3000, 50))
    assert answers(table.search("embedding", vectors[7], within=0), 1) == [[7, *copies]]
    hits = table.search("embedding", like_row=150, within=0)
    assert answers(hits, 1) == [[150, 7, 100, *copies[2:]]]
    hits = table.search("embedding", like_row=150, within=0, exclude_self=True)
    assert answers(hits, 1) == [[7, 100, *copies[2:]]]


def test_a_distance_from_a_result_takes_in_its_row(tmp_path):
    table = lakedex.open(folder_of(tmp_path, clustered_vectors(500)).uri)
    for metric in METRICS:
        nearest = table.search("embedding", QUERIES[0], 20, metric=metric).distances.tolist()[0]
        for count, distance in enumerate(nearest, 1):
            printed = str(np.float32(distance))
            assert (
                len(table.search("embedding", QUERIES[0], within=printed, metric=metric)) == count
            )


def test_exclude_self_still_gives_k_rows(tmp_path):
    stock = folder_of(tmp_path, clustered_vectors(2000))
    table = lakedex.open(stock.uri)
    for _ in range(2):
        both = table.search("embedding", like_row=5, k=6).row_ids.tolist()[0]
        others = table.search("embedding", like_row=5, k=5, exclude_self=True).row_ids.tolist()[0]
        assert both == [5, *others]
        table.build_index("embedding", type="ivf-flat")


def test_groups_that_lie_far_apart_are_all_reached(tmp_path):
    random = np.random.default_rng(1)
    labels = random.integers(5, size=20000)
    vectors = (random.normal(size=(20000, 8)) + 6 * labels[:, None]).astype(np.float32)
    names = pa.array([None if label == 2 else f"label {label}" * 3 for label in labels])
    stock = folder_of(tmp_path, vectors, name=names)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    for k in (3, 7):
        hits = table.search("embedding", vectors[:4], k, group_by="name", options=ALL_LISTS)
        assert answers(hits, 4) == scan(stock.read(), vectors[:4], k=k, group_by="name")
        assert list(hits.counts) == [min(k, 5)] * 4


def test_groups_by_a_field_and_by_floats(tmp_path):
    values = pa.array([0.0, -0.0, np.nan, -np.nan, None, None, 1.5])
    meta = pa.StructArray.from_arrays([values], ["score"])
    vectors = np.arange(7, dtype=np.float32)[:, None]
    table = lakedex.open(folder_of(tmp_path, vectors, meta=meta).uri)
    assert answers(table.search("embedding", [0], group_by="meta.score"), 1) == [[0, 2, 4, 6]]


def test_an_answer_larger_than_the_memory_budget_streams_in_order(tmp_path):
    vectors = np.random.default_rng(2).normal(size=(400_000, 2)).astype(np.float32)
    table = lakedex.open(folder_of(tmp_path, vectors).uri, memory="64M")
    queries = vectors[:2]
    hits = table.search("embedding", queries, within=1e9, offset=1)
    most = max(table.session.stats()["memory_used"] for _ in hits.to_batches())
    assert most < 64 << 20
    truth = np.argsort(distances(vectors, queries), axis=1, kind="stable")[:, 1:]
    np.testing.assert_array_equal(answers(hits, 2), truth)
    deep = table.search("embedding", queries, 3, offset=300_000)
    np.testing.assert_array_equal(deep.row_ids, truth[:, 299_999:300_002])
    with pytest.raises(lakedex.InvalidArgumentError, match=r"fit in the memory budget"):
        table.search("embedding", vectors[:1000], k=100_000)


def test_a_deferred_filter_gives_each_query_the_answer_that_it_has_alone(tmp_path):
    vectors = clustered_vectors(100_000)
    far = ((vectors - QUERIES[0]) ** 2).sum(1).argsort().argsort()
    table = lakedex.open(folder_of(tmp_path, vectors, far=far).uri)
    table.build_index("embedding")
    queries = np.vstack([QUERIES[:1], clustered_vectors(99, seed=5)])
    keywords = {"where": "far >= 3000", "explain": True}
    alone = [table.search("embedding", query, **keywords) for query in queries]
    deferred = ["on the candidates" in hits.report["explain"][0] for hits in alone]
    assert not deferred[0] and sum(deferred) > 50
    together = table.search("embedding", queries, **keywords)
    assert together.row_ids.tolist() == [hits.row_ids.tolist()[0] for hits in alone]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"within": -1}, "no l2 distance is below 0"),
        ({"within": float("nan")}, "within"),
        ({"offset": -1}, "offset"),
        ({"exclude_self": True}, "`exclude_self` needs `like_row`"),
        ({"group_by": "embedding"}, "single values"),
        ({"group_by": "iid"}, "'id'"),
    ],
)
def test_wrong_stages_are_refused(keywords, message, tmp_path):
    table = lakedex.open(folder_of(tmp_path, clustered_vectors(10)).uri)
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.search("embedding", QUERIES, **keywords)


def test_the_command_has_every_stage(cli, tmp_path):
    vectors = np.arange(20, dtype=np.float32)[:, None]
    uri = folder_of(tmp_path, vectors, pair=np.arange(20) // 2).uri
    flags = ["--exclude-self", "--within", 64, "--offset", 1, "--group-by", "pair"]
    rows = cli.rows("search", uri, "embedding", "--like-row", 0, *flags, "--select", "pair")
    assert [(row["_row_id"], row["pair"]) for row in rows] == [(2, 1), (4, 2), (6, 3), (8, 4)]
