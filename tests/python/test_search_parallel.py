"""Searches in shares, threads and processes, which give the answers of one."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from lakedex import _native
from lakedex._vectors import as_matrix
from support.paimon import PaimonTable
from support.searches import (
    QUERIES,
    coarsely_indexed,
    indexed,
)
from support.tables import (
    clustered_vectors,
    make_rows,
    vector_array,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return coarsely_indexed(tmp_path_factory.mktemp("shared"))


@pytest.mark.parametrize("shares", [2, 5])
def test_shares_add_up_to_the_whole_search(shares, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(3000))
    indexed(stock, shard_rows=1000)
    stock.append(make_rows(100, first_id=3000))
    table, found, reports = lakedex.open(stock.uri), [], []
    for share in range(shares):
        keywords, queries = {"_share": f"{share}/{shares}", "option.nprobe": 9}, as_matrix(QUERIES)
        hits = lakedex.Hits(_native.search(table._handle, "embedding", queries, keywords, None))
        found.append(pa.table(hits))
        reports.append(hits.report)
    whole = table.search("embedding", QUERIES, options={"nprobe": 9})
    assert sum(report["segments_searched"] for report in reports) == 3
    assert [report["rows_scanned_exactly"] for report in reports] == [100] + [0] * (shares - 1)
    assert reports[1]["effort"] == whole.report["effort"]
    merged = pa.concat_tables(found).sort_by([("_query", "ascending"), ("_rank", "ascending")])
    row_ids = merged["_row_id"].to_numpy().reshape(len(QUERIES), -1)[:, :10]
    assert np.sort(row_ids).tolist() == np.sort(whole.row_ids).tolist()


def search_in_new_session(uri):
    table = lakedex.Session(threads=2).open(uri)
    return table.search("embedding", QUERIES, where="price < 500").row_ids.tolist()


def test_many_threads_get_the_answers_of_one(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(3000))
    indexed(stock, "ivf-rq")
    stock.append(make_rows(500, first_id=3000))

    def search(table, number):
        where = f"price < {20 * (number % 50) + 5}" if number % 3 else None
        return table.search("embedding", QUERIES[number % 20], where=where).row_ids.tolist()

    alone, busy = lakedex.open(stock.uri), lakedex.open(stock.uri, threads=3)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda number: search(busy, number), range(300)))
    assert found == [search(alone, number) for number in range(300)]


def test_a_forked_child_can_search(shared):
    expected = search_in_new_session(shared.uri)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # peers warn of any fork
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(search_in_new_session, [shared.uri]).get(60) == expected


@pytest.mark.parametrize("file_rows", [[60_000], [7] * 300, [30_000, 1, 1, 20_000]])
def test_threads_read_each_row_once(file_rows, tmp_path):
    vectors = clustered_vectors(sum(file_rows), 64)
    for number, piece in enumerate(np.split(vectors, np.cumsum(file_rows)[:-1])):
        pq.write_table(pa.table({"v": vector_array(piece)}), tmp_path / f"{number:03}.parquet")
    table = lakedex.open(tmp_path, threads=4)
    for _ in range(2):
        hits = table.search("v", np.zeros(64), k=1 << 30)
        row_ids = np.asarray(hits.row_ids)[0]
        assert sorted(row_ids) == list(range(len(vectors)))
        np.testing.assert_allclose(hits.distances.tolist()[0], (vectors[row_ids] ** 2).sum(1), 1e-4)
