"""Vector search among the rows that pass a filter."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lakedex
from support.tables import clustered_vectors, each_format, make_rows, nearest, recall, vector_array

pytestmark = pytest.mark.filterwarnings("ignore:.*Paimon's .* readers:lakedex.LakedexWarning")


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    """Indexed rows with two ranks: one at random, one by distance from all queries, far first."""
    count, folder = 50_000, tmp_path_factory.mktemp("ranked")
    vectors = clustered_vectors(count, 32, clusters=100)
    pool = clustered_vectors(4000, 32, seed=1, clusters=100)
    queries = pool[np.argsort(((pool - pool[0]) ** 2).sum(axis=1))[:60]]
    nearness = -((vectors - queries.mean(axis=0)) ** 2).sum(axis=1)
    rows = pa.table(
        {
            "anywhere": np.random.default_rng(3).permutation(count),
            "far": np.argsort(np.argsort(nearness)),
            "embedding": vector_array(vectors),
        }
    )
    pq.write_table(rows, folder / "rows.parquet")
    table = lakedex.open(folder)
    table.build_index("embedding")
    return table, rows.append_column("_row_id", pa.array(range(count))), queries


@pytest.mark.parametrize("rank", ["anywhere", "far"])
@pytest.mark.parametrize("share", [0.0001, 0.001, 0.01, 0.1, 0.5])
def test_filtered_search_meets_its_recall(ranked, rank, share):
    table, rows, queries = ranked
    matches = round(share * rows.num_rows)
    hits = table.search("embedding", queries, where=f"{rank} < {matches}", recall=0.95)
    truth, _ = nearest(rows.filter(pc.less(rows[rank], matches)), queries, 10)
    found = np.asarray(hits.row_ids)[:, : min(10, matches)]
    assert list(hits.counts) == [min(10, matches)] * len(queries)
    assert rows[rank].to_numpy()[found].max() < matches
    assert recall(found, truth) >= 0.93
    assert hits.report["rows_scanned_exactly"] == 0


def test_the_strategy_follows_the_selectivity(ranked):
    table, _, queries = ranked
    reports = [
        table.search("embedding", queries, where=f"anywhere < {matches}", explain=True).report
        for matches in (20, 45_000)
    ]
    assert reports[0]["strategy"] != reports[1]["strategy"]
    assert all(any(r["strategy"] in line for line in r["explain"]) for r in reports)


def test_the_least_effort_still_fills_k_and_no_match_gives_no_hit(ranked):
    table, _, queries = ranked
    hits = table.search("embedding", queries, k=300, where="far < 9000", options={"nprobe": 1})
    assert set(hits.counts) == {300}
    assert set(table.search("embedding", queries, where="far < 0").counts) == {0}


@each_format()
def test_a_filtered_search_sees_rows_that_neither_index_covers(format, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    table.build_index("category", type="bitmap")
    stock.append(make_rows(1000, first_id=1000))
    table.refresh()
    rows, queries = stock.read(), clustered_vectors(10, seed=5)
    for category in "abca":
        where = f"category = '{category}' AND price < 100"
        hits = table.search("embedding", queries, where=where, options={"nprobe": 1000})
        matching = rows.filter((pc.field("category") == category) & (pc.field("price") < 100))
        assert hits.row_ids.tolist() == nearest(matching, queries, 10)[0].tolist()
        assert hits.report["filter_indexes"] == ["bitmap(category)"]
        assert hits.report["rows_scanned_exactly"] == 25
