"""A table that stays open while it changes: what stays warm, and what must not."""

import shutil
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lakedex
from support.builds import index_files
from support.memory_s3 import bucket_fixture  # noqa: F401
from support.searches import ALL_LISTS, QUERIES, assert_true_answer
from support.tables import each_format, make_rows, table_format

FOLDER = table_format("parquet")
VECTOR_TYPES = ["ivf-flat", "ivf-rq", "diskann"]


def opened(stock, **keywords):
    return lakedex.Session().open(stock.uri, **keywords)


def misses(table):
    return table.session.stats()["misses"]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ids_of(rows):
    return pa.table(rows)["id"].to_pylist()


@each_format()
@pytest.mark.parametrize("type", VECTOR_TYPES)
def test_an_index_and_its_hits_stay_warm_across_an_append(format, type, tmp_path):
    stock = format.create(tmp_path, make_rows(3000))
    table = opened(stock)
    table.build_index("embedding", type=type)
    table.build_index("price", type="btree")
    for column in ("embedding", "price", "id"):
        assert table.warm(column)["has_room"]
    before = ids_of(table.search("embedding", QUERIES, where="price < 500", select="id"))
    files = [stock.path / path for path in stock.files()]
    stock.append(make_rows(20, first_id=3000).set_column(2, "price", pa.array([999] * 20, "int32")))
    table.refresh()
    table.refresh()
    for path in files:  # so that only memory can answer
        if path.suffix in (".parquet", ".lance", ".index", ".idx") or "index" in path.parent.name:
            path.write_bytes(b"")
    hits = table.search("embedding", QUERIES, where="price < 500", select="id")
    assert ids_of(hits) == before
    assert hits.report["filter_indexes"] == ["btree(price)"]
    assert table.search("embedding", QUERIES).report["rows_scanned_exactly"] == 20


@each_format()
def test_a_refresh_that_finds_nothing_keeps_every_answer(format, tmp_path):
    table = opened(format.create(tmp_path, make_rows(3000)))
    table.build_index("embedding")
    for _ in range(3):
        pa.table(table.search("embedding", QUERIES, where="price < 50", select="id"))
    before = misses(table)
    table.refresh()
    pa.table(table.search("embedding", QUERIES, where="price < 50", select="id"))
    assert misses(table) == before


@each_format("can_delete")
@pytest.mark.parametrize("type", [None, *VECTOR_TYPES])
def test_a_deleted_row_never_returns_from_the_cache(format, type, tmp_path):
    stock = format.create(tmp_path, make_rows(2000))
    table = opened(stock)
    if type:
        table.build_index("embedding", type=type)
        table.build_index("category", type="bitmap")

    def everything():
        for where in (None, "category = 'a'", "price < 900"):
            yield from ids_of(table.search("embedding", QUERIES, where=where, select="id"))
            yield from ids_of(table.search("embedding", QUERIES, refine=2, select="id"))
            yield from ids_of(table.query(where, select="id", limit=5))

    for _ in range(3):
        seen = set(everything())
    earlier = table.search("embedding", QUERIES, select="id")
    stock.delete(sorted(seen))
    table.refresh()
    assert seen.isdisjoint(everything())
    if stock.has_versions:
        assert set(ids_of(earlier)) <= seen


@each_format("can_update")
def test_an_updated_value_never_returns_from_the_cache(format, tmp_path):
    stock = format.create(tmp_path, make_rows(2000))
    table = opened(stock)
    for _ in range(3):
        table.search("embedding", QUERIES, where="price < 10")
        pa.table(table.query("price < 10", select="price"))
    changed = make_rows(500, seed=7)
    stock.update(changed.set_column(2, "price", pa.array([3] * 500, "int32")))
    table.refresh()
    rows = stock.read()
    rows = rows.filter(pc.less(rows["price"], 10))
    assert_true_answer(table.search("embedding", QUERIES, where="price < 10"), rows)
    found = pa.table(table.query("price < 10", select=["id", "price"])).sort_by("id")
    assert found["price"].to_pylist() == rows["price"].to_pylist()


@each_format("can_delete")
def test_a_files_answer_to_a_test_outlives_its_version(format, tmp_path):
    rows = make_rows(70_003)
    stock = format.create(tmp_path, rows.slice(0, 5001))
    stock.append(rows.slice(5001))
    stock.delete([0, 4, 5004])
    table = opened(stock)
    tests = {"category = 'a'": 0, "category = 'b'": 1, "category < 'b'": 0, "category LIKE 'b%'": 1}

    def check(deleted, count):
        for where, rest in tests.items():
            for form, wanted in ((where, True), (f"NOT {where}", False)):
                passing = [
                    n for n in range(count) if (n % 4 == rest) == wanted and n not in deleted
                ]
                assert sorted(ids_of(table.query(form, select="id"))) == passing, form

    for _ in range(2):
        check({0, 4, 5004}, 70_003)
    stock.delete([8, 9])
    stock.append(make_rows(20, first_id=70_003))
    table.refresh()
    check({0, 4, 8, 9, 5004}, 70_023)


def test_many_filters_get_their_own_answers_inside_the_budget(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(20_000))
    opened(stock).build_index("embedding", type="ivf-flat")
    table = lakedex.open(stock.uri, memory="48M")
    used = []
    for price in range(1000):
        hits = table.search(
            "embedding", QUERIES[0], price % 7 + 1, where=f"price = {price}", select="price"
        )
        assert pa.table(hits)["price"].to_pylist() == [price] * (price % 7 + 1)
        used.append(table.session.stats()["memory_used"])
    assert max(used[500:]) < 1.05 * max(used[:500]) < 24 << 20
    assert table.session.stats()["evictions"] > 500


def test_memory_is_flat_while_the_table_changes(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(5000))
    table = opened(stock)
    table.build_index("embedding")
    table.build_index("price")
    used = []

    def ask(round):
        pa.table(table.search("embedding", QUERIES, where=f"price < {round + 9}", select="id"))
        pa.table(table.query(f"id = {round}"))

    with ThreadPoolExecutor(2) as pool:
        for round in range(30):
            stock.overwrite(make_rows(5000, seed=round))
            table.refresh()
            table.optimize()
            list(pool.map(ask, range(6)))
            used.append(table.session.stats()["memory_used"])
    assert max(used[15:]) < 1.1 * max(used[:15])
    session = table.session
    table.close()
    assert session.stats()["bytes"] == 0


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    stock = FOLDER.create(tmp_path_factory.mktemp("large"), make_rows(50_000))
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    return stock, stock.read()


@pytest.mark.parametrize(
    ("where", "passes", "is_deferred"),
    [
        ("price < 900", pc.field("price") < 900, True),
        (
            "category != 'a' OR price < 9",
            (pc.field("category") != "a") | (pc.field("price") < 9),
            True,
        ),
        ("price < 50", pc.field("price") < 50, False),
    ],
)
def test_a_filter_that_most_rows_pass_is_tested_on_candidates(large, where, passes, is_deferred):
    stock, rows = large
    table = opened(stock)
    for query in QUERIES:
        hits = table.search("embedding", query, where=where, options=ALL_LISTS, explain=True)
        assert_true_answer(hits, rows.filter(passes), query[None])
        assert ("on the candidates" in hits.report["explain"][0]) == is_deferred


def test_a_deferred_filter_that_fails_near_the_query_still_gives_k_rows(tmp_path):
    rows = make_rows(50_000)
    vectors = np.asarray(pc.list_flatten(rows["embedding"])).reshape(len(rows), -1)
    ranks = np.argsort(np.argsort(((vectors - QUERIES[0]) ** 2).sum(axis=1)))
    stock = FOLDER.create(tmp_path, rows.append_column("rank", pa.array(ranks)))
    table = opened(stock)
    table.build_index("embedding", type="ivf-flat")
    for least in (25, 2000):  # more candidates are enough, or they are not
        hits = table.search(
            "embedding", QUERIES[0], where=f"rank >= {least}", select="rank", options=ALL_LISTS
        )
        assert pa.table(hits)["rank"].to_pylist() == list(range(least, least + 10))


@each_format()
def test_refresh_every_follows_the_table(format, tmp_path):
    stock = format.create(tmp_path, make_rows(100))
    with opened(stock, refresh_every="10ms") as table:
        stock.append(make_rows(20, first_id=100))
        wait_until(lambda: table.query(count=True).report["count"] == 120)
        rows = table.query("id >= 100", select="id")
        assert ids_of(rows) == ids_of(rows) == list(range(100, 120))


def test_a_refresh_picks_up_new_keys(bucket, monkeypatch):
    bucket.write_rows("t/rows.parquet", make_rows(20_000))
    table = lakedex.Session().open("s3://lake/t")
    table.build_index("embedding", type="ivf-flat")
    table.search("embedding", QUERIES[0], options={"nprobe": 1})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "rotated")
    table.refresh()
    bucket.requests.clear()
    pa.table(table.search("embedding", QUERIES, select="id", options=ALL_LISTS))
    assert bucket.requests
    assert all("=rotated/" in request.headers["authorization"] for request in bucket.requests)


def test_a_table_that_cannot_be_followed_says_so(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(100))
    table = opened(stock, refresh_every=0.01)
    (stock.path / "broken.parquet").write_bytes(b"PAR1 and no more")

    def warned():
        with warnings.catch_warnings(action="ignore"):
            return table.query(count=True).report["warnings"]

    wait_until(warned)
    assert "may be out of date" in warned()[0]
    assert "broken.parquet" in warned()[0]
    (stock.path / "broken.parquet").unlink()
    wait_until(lambda: not warned())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"refresh_every": 0}, "above 0"), ({"refresh_every": "1s", "at": 1}, "not both")],
)
def test_a_wrong_refresh_every_is_refused(keywords, message, tmp_path):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        lakedex.open(FOLDER.create(tmp_path, make_rows(9)).uri, **keywords)


@each_format()
@pytest.mark.parametrize("lost", ["index", "data"])
def test_files_that_are_gone_call_for_a_refresh(format, lost, tmp_path):
    stock = format.create(tmp_path, make_rows(2000))
    writer = opened(stock)
    writer.build_index("embedding", type="ivf-flat")
    plain, following = opened(stock), opened(stock, refresh_every="1h")
    if lost == "index":
        gone = index_files(stock.uri)
        writer.build_index("embedding", type="ivf-flat", replace=True)
    else:
        gone = [*stock.path.rglob("*.parquet"), *stock.path.glob("data/*.lance")]
        stock.overwrite(make_rows(2000, first_id=5000))
    for path in gone:
        if lost == "index" or stock.has_versions:
            path.unlink()

    def ask(table):
        hits = table.search("embedding", QUERIES, select="id", options=ALL_LISTS)
        pa.table(hits)
        return hits

    with pytest.raises((lakedex.ConflictError, OSError), match="refresh the table") as raised:
        ask(plain)
    assert "damaged" not in str(raised.value)
    plain.refresh()
    assert_true_answer(ask(plain), stock.read())
    assert_true_answer(ask(following), stock.read())


@pytest.mark.parametrize(("column", "type"), [("embedding", "diskann"), ("id", "btree")])
def test_a_segment_with_a_wrong_checksum_is_scanned_from_then_on(column, type, tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(30_000 if type == "btree" else 3000))
    opened(stock).build_index(column, type=type)
    for path in index_files(stock.uri):
        data = np.fromfile(path, np.uint8)
        data[len(data) // 4 : len(data) // 2 : 4096] ^= 1
        data.tofile(path)
    table, rows = opened(stock), stock.read()
    for _ in range(2):
        with pytest.warns(lakedex.LakedexWarning, match="rows are scanned.*damaged.*offset"):
            hits = table.search("embedding", QUERIES, where="id BETWEEN 9 AND 29000")
        assert_true_answer(hits, rows.slice(9, 29001 - 9))


def test_a_timeout_has_an_error_of_its_own(large, cli):
    table = opened(large[0])
    with pytest.raises(lakedex.TimedOutError, match="timeout of 1e-09 s"):
        table.search("embedding", QUERIES, exact=True, timeout=1e-9)
    with pytest.raises(lakedex.TimedOutError):
        table.query("price < 5", timeout=1e-9)
    with pytest.raises(OSError, match="timeout"):
        pa.table(table.query(timeout=1e-9))
    assert table.query("price < 5", count=True, timeout="1h").report["count"] == 250
    done = cli("query", large[0].uri, "--where", "price < 5", "--timeout", "1e-6ms", status=1)
    assert "timeout" in done.stderr


def test_tables_without_settings_share_a_session(large):
    first, second = lakedex.open(large[0].uri), lakedex.open(large[0].uri)
    assert first.session is second.session is not lakedex.open(large[0].uri, threads=1).session
    first.warm("embedding")
    held = first.session.stats()["bytes"]
    second.warm("embedding")
    assert 3_000_000 < held <= first.session.stats()["bytes"] < 1.01 * held
    first.session.close()
    assert lakedex.open(large[0].uri).query(count=True).report["count"] == 50_000


def test_a_callback_may_use_the_table(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(2000))
    opened(stock).build_index("embedding")
    for path in stock.path.glob("*.parquet"):  # a new time, so the values have to be compared
        shutil.copy(path, tmp_path / "copy")
        (tmp_path / "copy").rename(path)
    table, stages = opened(stock), []

    def progress(stage, *_):
        stages.append((stage, table.info()["rows"]))

    with warnings.catch_warnings(action="ignore"):
        table.search("embedding", QUERIES, progress=progress)
    assert ("checking rewritten files", 2000) in stages


def test_the_values_of_hits_come_from_s3_in_one_round(bucket):
    for file in range(8):
        rows = make_rows(3000, first_id=3000 * file)
        text = pa.array(
            [np.random.default_rng(id).bytes(50).hex() for id in rows["id"].to_pylist()]
        )
        bucket.write_rows(f"t/{file}.parquet", rows.add_column(0, "text", text))
    table = lakedex.Session().open("s3://lake/t")
    rows = table.query(f"id IN {tuple(range(7, 24_000, 3000))}", select="text")
    together = threading.Barrier(8, timeout=20)

    def answer(request):
        together.wait()
        return bucket.serve(request)

    bucket.answer = answer
    bucket.requests.clear()
    assert len(pa.table(rows)) == len(bucket.requests) == 8
    assert not together.broken
