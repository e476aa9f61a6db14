"""Vector search: the answer reflects the version asked for, whatever the indexes cover."""

import multiprocessing
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from lakedex import _native
from lakedex._vectors import as_matrix
from support.paimon import PaimonTable
from support.tables import (
    clustered_vectors,
    each_format,
    make_rows,
    nearest,
    recall,
    vector_array,
)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")

QUERIES = clustered_vectors(20, seed=99)
ALL_LISTS = {"nprobe": 1 << 40}
METRICS = ["l2", "cosine", "dot"]


def indexed(stock, type="ivf-flat", **keywords):
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type=type, **keywords)
    return table


def with_vectors(vectors, type=None):
    array = pa.array(vectors, type or pa.list_(pa.float32()))
    return pa.table({"id": pa.array(range(len(array)), pa.int64()), "embedding": array})


def assert_true_answer(hits, rows, queries=QUERIES, k=10, metric="l2"):
    row_ids, distances = nearest(rows, queries, k, metric=metric)
    found = row_ids.shape[1]
    assert list(hits.counts) == [found] * len(queries)
    np.testing.assert_allclose(np.asarray(hits.distances)[:, :found], distances, 1e-4, 1e-4)
    assert recall(np.asarray(hits.row_ids)[:, :found], row_ids) > 0.99


def assert_promise(stock, scanned):
    """A search of every list gives the true answer, having scanned this many rows itself."""
    table = lakedex.open(stock.uri)
    rows = stock.read()
    for _ in range(3):  # from the table, while they are being kept, and from memory
        hits = table.search("embedding", QUERIES, options=ALL_LISTS)
        assert_true_answer(hits, rows)
        assert hits.report["rows_scanned_exactly"] == scanned
    return hits.report


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A table with a coarse index, which tests only read."""
    stock = PaimonTable.create(tmp_path_factory.mktemp("shared"), make_rows(6000))
    indexed(stock, "ivf-rq", options={"bits": 2, "nlist": 200}, shard_rows=2000)
    return stock


@each_format()
def test_a_table_without_an_index_is_scanned(format, tmp_path):
    stock = format.create(tmp_path, make_rows(700))
    stock.append(make_rows(300, first_id=700))
    table, rows = lakedex.open(stock.uri), stock.read()
    for metric in METRICS:
        hits = table.search("embedding", QUERIES, metric=metric)
        assert_true_answer(hits, rows, metric=metric)
        assert (hits.report["index"], hits.report["metric"]) == (None, metric)


@each_format()
@pytest.mark.parametrize("metric", METRICS)
def test_appended_rows_merge_on_the_scale_of_the_index(format, metric, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    indexed(stock, metric=metric)
    stock.append(make_rows(600, first_id=1000))
    hits = lakedex.open(stock.uri).search("embedding", QUERIES, options=ALL_LISTS)
    assert_true_answer(hits, stock.read(), metric=metric)
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 600)


@each_format("can_delete", "has_versions")
def test_deleted_rows_never_appear(format, tmp_path):
    stock = format.create(tmp_path, make_rows(1000))
    indexed(stock)
    stock.append(make_rows(200, first_id=1000))
    stock.delete([*range(0, 1200, 2)])
    assert assert_promise(stock, scanned=100)["index"] == "ivf-flat"
    info = lakedex.open(stock.uri).info()
    (index,) = info["indexes"]
    assert (info["rows"], index["covered_rows"], index["uncovered_rows"]) == (600, 500, 100)


@each_format("can_update")
def test_updated_rows_are_found_at_their_new_place(format, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    stock.append(make_rows(500, first_id=500))
    indexed(stock, shard_rows=500)
    stock.update(pa.table({"id": range(20), "embedding": vector_array(QUERIES)}))
    table = lakedex.open(stock.uri)
    (index,) = table.info()["indexes"]
    assert 500 <= index["covered_rows"] <= 980
    assert_promise(stock, scanned=index["stale_rows"] + index["uncovered_rows"])
    first = np.asarray(table.search("embedding", QUERIES, k=1).row_ids)[:, 0]
    assert first.tolist() == stock.row_ids(range(20))


@each_format()
def test_an_overwrite_leaves_nothing_of_the_old_rows(format, tmp_path):
    stock = format.create(tmp_path, make_rows(500))
    indexed(stock)
    stock.overwrite(make_rows(500, seed=7))
    assert assert_promise(stock, scanned=500)["index"] is None


@pytest.mark.slow
def test_compaction_costs_one_reading_even_when_the_history_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    stock = PaimonTable.create(tmp_path, make_rows(600))
    indexed(stock)
    for first in range(600, 1100, 100):
        stock.append(make_rows(100, first_id=first))
    stock.compact()
    for version in range(1, stock.version):
        (stock.path / f"snapshot/snapshot-{version}").unlink()

    def stages():
        seen = set()
        with pytest.warns(lakedex.LakedexWarning, match="lakedex optimize"):
            hits = lakedex.open(stock.uri).search(
                "embedding", QUERIES, options=ALL_LISTS, progress=lambda name, *_: seen.add(name)
            )
        assert_true_answer(hits, stock.read())
        assert hits.report["rows_scanned_exactly"] == 500
        return seen

    assert "checking rewritten files" in stages()
    assert "checking rewritten files" not in stages()
    (remembered,) = (path for path in (tmp_path / "cache").rglob("*") if path.is_file())
    remembered.write_bytes(bytes(32))
    assert "checking rewritten files" in stages()


@each_format("has_versions")
def test_a_table_stays_at_its_version(format, tmp_path):
    stock = format.create(tmp_path, make_rows(300))
    version, before = stock.version, stock.read()
    table = lakedex.open(stock.uri)
    stock.append(make_rows(300, first_id=300))
    assert_true_answer(table.search("embedding", QUERIES), before)
    assert_true_answer(lakedex.open(stock.uri, at=version).search("embedding", QUERIES), before)
    table.refresh()
    assert_true_answer(table.search("embedding", QUERIES), stock.read())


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


BAD_VECTORS = [
    ([1, 2, 3], "length 3, but the column's have length 2"),
    ([], "length 0"),
    ([1, None], "element 1 is null"),
    ([np.nan, 1], "element 0 is NaN"),
    ([1, -np.inf], "element 1 is infinite"),
]


@each_format()
@pytest.mark.parametrize(("vector", "cause"), BAD_VECTORS)
def test_a_bad_vector_is_named(format, vector, cause, tmp_path):
    stock = format.create(tmp_path, with_vectors([vector] + [[1, 2]] * 99))
    (row_id,) = stock.row_ids([0])
    table = lakedex.open(stock.uri)
    with pytest.raises(lakedex.BadDataError, match=f"'embedding', row {row_id}: .*{cause}"):
        table.search("embedding", [0, 0])
    for _ in range(3):
        assert list(table.search("embedding", [0, 0], where="id > 0").counts) == [10]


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
        ({"metric": "dot"}, "metric l2, not dot.*--exact"),
        ({"options": {"nprobes": 3}}, "did you mean 'nprobe'"),
        ({"options": {"nprobe": 0}}, "nprobe"),
        ({"like_row": 3}, "not both"),
        ({"queries": None, "like_row": 6000}, "no row with the id 6000"),
    ],
)
def test_a_wrong_call_is_explained(shared, keywords, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        lakedex.open(shared.uri).search(**{"column": "embedding", "queries": QUERIES, **keywords})


def test_exact_takes_any_metric(shared):
    hits = lakedex.open(shared.uri).search("embedding", QUERIES, exact=True, metric="dot")
    assert_true_answer(hits, shared.read(), metric="dot")
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == (None, 6000)


def test_exact_defaults_to_the_metric_of_the_index(tmp_path):
    table = indexed(PaimonTable.create(tmp_path, make_rows(200)), metric="cosine")
    assert table.search("embedding", QUERIES, exact=True).report["metric"] == "cosine"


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


def test_a_recall_out_of_reach_is_warned_of(shared):
    table = lakedex.open(shared.uri)
    with pytest.warns(lakedex.LakedexWarning, match=r"not 0\.99.*--refine"):
        table.search("embedding", QUERIES, recall=0.99)
    assert table.search("embedding", QUERIES).report["warnings"] == []


@each_format("has_stock_index")
def test_a_stock_index_is_calibrated_for_a_target_recall(format, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(6200, 16)).astype(np.float32)
    queries = vectors[6000:]
    rows = pa.table({"id": range(6000), "embedding": vector_array(vectors[:6000])})
    stock = format.create(tmp_path, rows)
    stock.build_index("embedding", "ivf-flat")
    table = lakedex.open(stock.uri)
    truth, _ = nearest(stock.read(), queries, 10)
    for target in (0.5, 0.95):
        hits = table.search("embedding", queries, recall=target)
        assert recall(hits.row_ids.tolist(), truth) >= target
        assert hits.report["index"] == "ivf-flat"
    stages = []
    again = table.search("embedding", queries, recall=0.95, progress=lambda *s: stages.append(s[0]))
    assert again.report["effort"] == hits.report["effort"]
    assert "measuring recall" not in stages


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


def test_like_row_needs_a_vector(tmp_path):
    stock = PaimonTable.create(tmp_path, with_vectors([[1, 2], None]))
    with pytest.raises(lakedex.InvalidArgumentError, match="row 1 has no vector"):
        lakedex.open(stock.uri).search("embedding", like_row=1)


def test_rows_outlive_their_table_and_session(shared):
    with lakedex.Session(threads=2) as session, session.open(shared.uri) as table:
        reader = pa.RecordBatchReader.from_stream(table.search("embedding", QUERIES, select="id"))
    rows = reader.read_all()
    assert rows["id"].to_pylist() == rows["_row_id"].to_pylist()
    assert rows.num_rows == 200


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
        version.write_text(version.read_text().replace('"ivf-flat"', '"martian"'))
    table = lakedex.open(stock.uri)
    for _ in range(2):
        with pytest.warns(lakedex.LakedexWarning, match="martian index on 'embedding' is not used"):
            hits = table.search("embedding", QUERIES)
        assert_true_answer(hits, stock.read())
    with pytest.warns(lakedex.LakedexWarning, match="martian"):
        assert table.info()["indexes"][0]["readable"] is False


@pytest.mark.parametrize("shares", [2, 5])
def test_shares_add_up_to_the_whole_search(shares, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(3000))
    indexed(stock, shard_rows=1000)
    stock.append(make_rows(100, first_id=3000))
    table, found, reports = lakedex.open(stock.uri), [], []
    for share in range(shares):
        keywords, queries = {"_share": f"{share}/{shares}"}, as_matrix(QUERIES)
        hits = lakedex.Hits(_native.search(table._handle, "embedding", queries, keywords, None))
        found.append(pa.table(hits))
        reports.append(hits.report)
    whole = table.search("embedding", QUERIES)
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
