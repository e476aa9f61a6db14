"""Tables on a real S3 server, reached through a proxy that can misbehave. All is on loopback.

`make test` runs the tests with "sanitized" in their names under AddressSanitizer too.
"""

import json
import os
import re
import ssl
import subprocess
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pypaimon import CatalogFactory

import lakedex
from support import s3
from support.delta import check_listing_of_log
from support.peers import require_program
from support.tables import clustered_vectors, make_rows, nearest, table_format

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")]
each_format = pytest.mark.parametrize("format", ["paimon", "lance", "parquet"])
QUERIES = clustered_vectors(3, seed=99)
KEYS = {"access_key_id": s3.KEY, "secret_access_key": s3.SECRET}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture(autouse=True)
def proxy(server, monkeypatch, tmp_path):
    with s3.Proxy(server) as proxy:
        s3.use_endpoint(proxy.endpoint, monkeypatch, tmp_path)
        yield proxy


@pytest.fixture
def upload(server, tmp_path):
    """Has a stock writer make a table, and copies it to S3. Gives its URL and its rows."""

    def upload(format, rows=None, change=lambda stock: None, **keywords):
        name = uuid.uuid4().hex
        (tmp_path / name).mkdir()
        stock = table_format(format).create(tmp_path / name, rows or make_rows(500), **keywords)
        change(stock)
        server.upload(tmp_path / name, name)
        return f"s3://{s3.BUCKET}/{stock.path.relative_to(tmp_path)}", stock.read()

    return upload


@pytest.fixture
def without_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def assert_index_answers(uri, rows, queries=QUERIES):
    hits = lakedex.open(uri).search("embedding", queries, k=5, options={"nprobe": 4})
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 0)
    assert np.asarray(hits.row_ids).tolist() == nearest(rows, queries, 5)[0].tolist()


def build(uri, nlist=4, **keywords):
    table = lakedex.open(uri, **keywords)
    return table.build_index("embedding", type="ivf-flat", options={"nlist": nlist})


def commits_of_index(proxy):
    """The tries at the first commit's folder. A native index's definition follows elsewhere."""
    commits = [request for request in proxy.requests if request.is_commit]
    folder = commits[0].path.rpartition("/")[0]
    return [request for request in commits if request.path.startswith(folder)]


def stock_search(format, server, uri, query):
    """Row ids from the index alone."""
    if format == "lance":
        options = {**KEYS, "endpoint": server.endpoint, "region": s3.REGION, "allow_http": "true"}
        wanted = {"column": "embedding", "q": query, "k": 5, "nprobes": 4}
        found = lance.dataset(uri, storage_options=options).to_table(
            columns=["_distance"], nearest=wanted, fast_search=True, with_row_id=True
        )
        return found["_rowid"].to_pylist()
    options = {
        "warehouse": uri.removesuffix("/db.db/rows"),
        "fs.s3.accessKeyId": s3.KEY,
        "fs.s3.accessKeySecret": s3.SECRET,
        "fs.s3.endpoint": server.endpoint,
        "fs.s3.region": s3.REGION,
    }
    builder = CatalogFactory.create(options).get_table("db.rows").new_vector_search_builder()
    builder = builder.with_vector_column("embedding").with_query_vector(query.tolist())
    return list(builder.with_limit(5).execute_local().results())


@each_format
def test_every_command(format, cli, server, upload, tmp_path):
    uri, rows = upload(format)
    before = server.sizes(uri)
    flags = ["--type", "ivf-flat", "-o", "nlist=4", "--tasks", 2]
    secret = ["--storage", f"access_key_id={s3.KEY}", "--storage", f"secret_access_key={s3.SECRET}"]
    plan = cli("plan", uri, "embedding", *flags, *secret).stdout
    (tmp_path / "plan.json").write_text(plan)
    segments = [tmp_path / f"{task}.json" for task in range(2)]
    for task, path in enumerate(segments):
        path.write_text(cli("segment", "build", tmp_path / "plan.json", task, *secret).stdout)
    written = plan + segments[0].read_text()
    assert s3.SECRET not in written
    assert s3.KEY not in written
    assert json.loads(cli("segment", "plan", uri, *segments, "--target-bytes", "1G").stdout)
    assert cli.json("commit", uri, *segments)["segments_added"] == 2
    assert_index_answers(uri, rows)
    assert cli.json("optimize", uri, "--target-bytes", "1G")["segments_removed"] == 2
    assert cli.json("build", uri, "price")["rows_indexed"] == 500
    counted = cli.json("query", uri, "--where", "price < 100", "--count")
    assert counted["filter_indexes"] == ["btree(price)"]
    assert counted["count"] == (rows["price"].to_numpy() < 100).sum()
    assert cli.rows("search", uri, "embedding", "--like-row", 7, "--select", "id")[0]["id"] == 7
    assert cli.json("eval", uri, "embedding", "--samples", 5)["points"][-1]["recall"] == 1

    cli("gc", uri, "--older-than", 0)
    assert before.items() - server.sizes(uri).items() <= {
        item for item in before.items() if "hint" in item[0] or item[0].endswith("LATEST")
    }
    assert cli.json("verify", uri)["ok"]
    if format != "parquet":
        found = stock_search(format, server, uri, QUERIES[0])
        assert set(found) == set(nearest(rows, QUERIES[:1], 5)[0][0])
    cli("drop", uri, "embedding")
    assert [index["column"] for index in cli.json("info", uri)["indexes"]] == ["price"]


def test_gc_deletes_a_dropped_index(server, upload):
    uri, _ = upload("parquet")
    sidecar = f"{uri}.lakedex"
    size = build(uri)["bytes"]
    lakedex.open(uri).drop_index("embedding")
    before = sum(server.sizes(sidecar).values())
    assert lakedex.open(uri).gc()["files"] == []
    assert lakedex.open(uri).gc(older_than=0)["bytes"] >= size
    assert sum(server.sizes(sidecar).values()) <= before - size


def test_odd_keys_single_files_and_an_index_location(server, upload, tmp_path):
    rows = make_rows(40)
    pq.write_table(rows, tmp_path / "rows.parquet")
    for folder in ("k=a b", "k=é+&<%25"):
        server.write(f"odd/{folder}/rows.parquet", (tmp_path / "rows.parquet").read_bytes())
    server.write("odd/_SUCCESS", b"")
    found = pa.table(lakedex.open("s3a://lake/odd/").query(select=["k"]))
    assert Counter(found["k"].to_pylist()) == {"a b": 40, "é+&<%": 40}
    assert build("s3://lake/odd/k=a b/rows.parquet")["rows_indexed"] == 40
    assert (
        build(tmp_path / "rows.parquet", index_location="s3://lake/elsewhere")["rows_indexed"] == 40
    )
    assert server.sizes("s3://lake/elsewhere")
    assert build(upload("paimon", partition_keys=["category"])[0])["rows_indexed"] == 500
    with pytest.raises(lakedex.NotFoundError, match="no table at s3://lake/od:"):
        lakedex.open("s3://lake/od")


def test_a_listing_of_many_pages(server, proxy, tmp_path):
    pq.write_table(make_rows(1), tmp_path / "row.parquet")
    for name in ("a", "z"):
        server.write(f"many/{name}.parquet", (tmp_path / "row.parquet").read_bytes())
    for number in range(1000):
        server.files.create_dir(f"{s3.BUCKET}/many/_{number}", recursive=False)
    assert lakedex.open("s3://lake/many").info()["rows"] == 2
    assert any("continuation-token" in request.path for request in proxy.requests)


@each_format
def test_every_request_fails_once_or_twice(format, proxy, upload):
    uri, rows = upload(format)
    proxy.answer, faults = s3.fail_first_tries(proxy)
    assert build(uri)["committed"]
    assert_index_answers(uri, rows)
    assert min(faults[fault] for fault in s3.FAULTS) > 2


def test_large_files_go_in_parts(proxy, server, upload):
    uri, rows = upload("parquet", make_rows(4500, dimension=1024))
    endings = []

    def answer(request):
        if request.method == "POST" and "uploadId" in request.path:
            endings.append(request)
            if len(endings) == 1:
                return s3.error_reply(200, "InternalError")
            if len(endings) == 2:
                return 200, {}, b"  "
            if len(endings) == 3:
                proxy.forward(request)
                return None
        return proxy.forward(request)

    proxy.answer = answer
    build(uri)
    assert len(endings) > 3
    assert sum("partNumber" in request.path for request in proxy.requests) == 3
    assert_index_answers(uri, rows, clustered_vectors(2, 1024, seed=9))
    assert lakedex.open(uri).verify()["ok"]

    lakedex.open(uri).drop_index("embedding")
    sidecar = f"{uri}.lakedex"
    before, refusal = server.sizes(sidecar), s3.error_reply(403, "AccessDenied")
    proxy.answer = lambda request: (
        refusal if "partNumber=3" in request.path else proxy.forward(request)
    )
    with pytest.raises(lakedex.Error, match="AccessDenied"):
        build(uri)
    assert [r.status for r in proxy.requests if r.method == "DELETE" and "uploadId" in r.path] == [
        204
    ]
    assert all("/jobs/" in path for path in server.sizes(sidecar).keys() - before)


@each_format
def test_a_commit_whose_replies_are_all_lost_is_read_back(format, proxy, upload):
    uri, rows = upload(format)

    def answer(request):
        reply = proxy.forward(request)
        return None if request.is_commit else reply

    proxy.answer = answer
    assert build(uri, storage_options={"attempts": 2})["committed"]
    commits = commits_of_index(proxy)
    assert len({request.path for request in commits}) == 1
    assert [request.status for request in commits[:2]] == [200, 412]
    assert_index_answers(uri, rows)


@each_format
def test_a_commit_that_cannot_be_read_back_keeps_its_files(format, proxy, upload):
    uri, rows = upload(format)
    commits = set()

    def answer(request):
        reply = proxy.forward(request)
        commits.update([request.path] if request.is_commit else [])
        return None if request.path in commits else reply

    proxy.answer = answer
    with pytest.raises(lakedex.Error, match="whether it was written is unknown"):
        build(uri, storage_options={"attempts": 2})
    proxy.answer = proxy.forward
    assert_index_answers(uri, rows)


@each_format
def test_a_commit_that_loses_a_race_tries_again(format, proxy, server, upload):
    uri, rows = upload(format)
    rivals = [lakedex.open(uri, storage_options={"endpoint": server.endpoint})]

    def answer(request):
        if request.is_commit and rivals:
            rivals.pop().build_index("price", native=format != "parquet")
        return proxy.forward(request)

    proxy.answer = answer
    build(uri)
    assert [request.status for request in commits_of_index(proxy)] == [412, 200]
    assert len(lakedex.open(uri).info()["indexes"]) == 2
    assert_index_answers(uri, rows)


@each_format
def test_a_store_that_ignores_the_condition_is_refused(format, proxy, server, upload):
    uri, _ = upload(format)
    direct = {"endpoint": server.endpoint}
    seen = set()

    def answer(request):
        if request.method == "PUT" and "if-none-match" in request.headers and request.path in seen:
            return 200, {}, b""
        seen.add(request.path)
        return proxy.forward(request)

    proxy.answer = answer
    with pytest.raises(lakedex.UnsupportedError, match="does not honour If-None-Match"):
        build(uri)
    assert not any(request.is_commit for request in proxy.requests)
    assert not any(path.endswith(".tmp") for path in server.sizes(uri.rpartition("/")[0]))
    assert lakedex.open(uri, storage_options=direct).info()["indexes"] == []


@each_format
def test_a_commit_is_known_by_its_content_where_metadata_is_dropped(format, proxy, upload):
    uri, rows = upload(format)

    def answer(request):
        status, headers, body = proxy.forward(request)
        headers.pop("x-amz-meta-lakedex-write", None)
        return None if request.is_commit and status == 200 else (status, headers, body)

    proxy.answer = answer
    assert build(uri)["committed"]
    assert [request.status for request in commits_of_index(proxy)] == [200, 412]
    assert_index_answers(uri, rows)


@each_format
def test_a_commit_that_lands_after_its_failure_finds_its_files(format, proxy, upload):
    uri, rows = upload(format)
    proxy.answer = lambda request: None if request.is_commit else proxy.forward(request)
    with pytest.raises(lakedex.Error, match="may yet appear"):
        build(uri, storage_options={"attempts": 1})
    proxy.forward(next(request for request in proxy.requests if request.is_commit))
    assert_index_answers(uri, rows)


@each_format
def test_eight_committers_race(format, server, upload):
    rows, names = make_rows(50), [f"c{number}" for number in range(8)]
    for name in names:
        rows = rows.append_column(name, rows["id"])
    uri, _ = upload(format, rows)
    tables = [lakedex.open(uri, storage_options={"endpoint": server.endpoint}) for _ in names]
    with ThreadPoolExecutor(len(names)) as pool:
        assert all(done["committed"] for done in pool.map(lakedex.Table.build_index, tables, names))
    indexes = lakedex.open(uri).info()["indexes"]
    assert sorted((index["column"], index["covered_rows"]) for index in indexes) == [
        (name, 50) for name in names
    ]


def test_a_single_file_is_not_taken_for_a_folder_after_a_failure(proxy, server, tmp_path):
    pq.write_table(make_rows(40), tmp_path / "rows.parquet")
    server.write("single/rows.parquet", (tmp_path / "rows.parquet").read_bytes())

    def answer(request):
        has_footer = any("range" in earlier.headers for earlier in proxy.requests)
        fails = has_footer and request.method == "HEAD"
        return s3.error_reply(503, "SlowDown") if fails else proxy.forward(request)

    proxy.answer = answer
    with pytest.raises(lakedex.Error, match="503"):
        lakedex.open("s3://lake/single/rows.parquet", storage_options={"attempts": 1})


@each_format
@pytest.mark.parametrize("size", [0.5, 2])
def test_an_index_file_of_the_wrong_size_names_the_repair(format, size, server, upload):
    uri, _ = upload(format)
    parent = uri.rpartition("/")[0]
    before = server.sizes(parent)
    build(uri)
    added = {path: bytes for path, bytes in server.sizes(parent).items() if path not in before}
    path = max(added, key=added.get)
    content = server.files.open_input_stream(path).read() * 2
    server.write(path.removeprefix(f"{s3.BUCKET}/"), content[: int(added[path] * size)])
    with pytest.raises(lakedex.BadDataError, match=r"was written with.*--replace"):
        lakedex.open(uri).search("embedding", QUERIES)


@pytest.mark.filterwarnings("ignore:lance is not fork-safe")
def test_a_forked_child_makes_its_own_connections(proxy, upload):
    uri, rows = upload("lance")
    table = lakedex.open(uri)
    parents = {request.port for request in proxy.requests}
    proxy.requests.clear()
    if (child := os.fork()) == 0:
        try:
            del table
            os._exit(lakedex.open(uri).info()["rows"] != len(rows))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert proxy.requests
    assert parents.isdisjoint(request.port for request in proxy.requests)
    proxy.requests.clear()
    table.refresh()
    assert not parents.isdisjoint(request.port for request in proxy.requests)


@pytest.mark.parametrize("stalled", [r"GET .*\.parquet", r"PUT .*\.index"])
def test_a_cancel_ends_a_stalled_request_and_leaves_no_index_file(stalled, proxy, server, upload):
    uri, _ = upload("paimon")
    session, test_is_over = lakedex.Session(storage_options={"timeout": 3600}), threading.Event()

    def answer(request):
        reply = proxy.forward(request)
        if re.match(stalled, f"{request.method} {request.path}"):
            session.cancel()
            waits.append(test_is_over.wait(60))
        return reply

    table, waits, proxy.answer = session.open(uri), [], answer
    with pytest.raises(lakedex.Error, match="cancelled"):
        table.build_index("embedding")
    assert waits == []
    test_is_over.set()
    assert not any("/index/" in path for path in server.sizes(uri))


def test_the_headers_of_an_interim_reply_are_ignored(proxy, upload):
    uri, rows = upload("parquet")

    def answer(request):
        request.interim = b"HTTP/1.1 100 Continue\r\nLast-Modified: never\r\n\r\n"
        return proxy.forward(request)

    proxy.answer = answer
    assert pa.table(lakedex.open(uri).query(select=["id"])).num_rows == len(rows)


def test_tls_trusts_only_the_given_authority(proxy, upload, tmp_path):
    uri, _ = upload("lance")
    pem = tmp_path / "server.pem"
    flags = f"-x509 -newkey ed25519 -nodes -subj /CN=tests -addext subjectAltName=IP:{s3.HOST}"
    words = [require_program("openssl"), "req", *flags.split(), "-keyout", pem, "-out", pem]
    subprocess.run(words, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    with s3.Mock(proxy.forward, tls) as secure:
        with pytest.raises(lakedex.Error, match="AWS_CA_BUNDLE"):
            lakedex.open(uri, storage_options={"endpoint": secure.endpoint})
        assert secure.requests == []
        settings = {"endpoint": secure.endpoint, "ca_file": str(pem)}
        assert build(uri, storage_options=settings)["committed"]


# ---- Requests in flight ----


def append_three(stock):
    for first_id in (2000, 4000, 6000):
        stock.append(make_rows(2000, dimension=64, first_id=first_id))


@pytest.mark.parametrize(
    ("format", "type", "maker"),
    [
        ("paimon", "ivf-sq", "one segment"),
        ("paimon", "ivf-pq", "four segments"),
        ("paimon", "ivf-flat", "four models"),
        ("lance", "ivf-rq", "one segment"),
        ("lance", "ivf-pq", "four segments"),
        ("parquet", "ivf-rq", "four segments"),
    ],
)
def test_a_cold_search_takes_three_rounds_and_a_warm_one_none(format, type, maker, proxy, upload):
    def prepare(stock):
        append_three(stock)
        if maker == "four models":
            stock.build_index(
                "embedding", type, options={"global-index.row-count-per-shard": "2000"}
            )
            return
        tasks = 4 if maker == "four segments" else 1
        table = lakedex.open(stock.uri)
        table.build_index("embedding", type=type, options={"nlist": 300}, tasks=tasks)
        if format == "lance":
            stock.delete([1, 2001, 4001, 6001])

    uri, _ = upload(format, make_rows(2000, dimension=64), prepare)
    query = clustered_vectors(1, 64, seed=9)

    def search():
        hits = table.search("embedding", query, options={"nprobe": 6}, select="id")
        assert len(hits.to_list()) == 10
        report = hits.report
        assert (report["index"], report["rows_scanned_exactly"]) == (type, 0)
        assert report["segments_searched"] == (1 if maker == "one segment" else 4)

    # Further models take a round. On Lance, so do a page's table of chunks and a codebook.
    most = 3 + (maker == "four models") + (format == "lance") * (1 + (type == "ivf-pq"))
    for _ in range(3):
        table = lakedex.open(uri, threads=1)
        rounds = proxy.rounds(search)
        if len(rounds) <= most:
            break
    assert len(rounds) <= most, rounds
    assert max(rounds) >= 6
    search()  # A column's values are kept from their second reading.
    assert proxy.rounds(search) == []


def test_a_low_limit_on_open_files_is_kept(cli, proxy, upload):
    uri, _ = upload("paimon", make_rows(4000, dimension=64))
    build(uri, nlist=100)
    words = [
        "search",
        uri,
        "embedding",
        "--like-row",
        7,
        "-o",
        "nprobe=100",
        "--storage=attempts=1",
    ]
    limited = ["sh", "-c", 'ulimit -n 32 && exec "$@"', "sh", cli.path, *map(str, words)]
    rounds = proxy.rounds(
        lambda: subprocess.run(limited, check=True), lambda request: "/index/" in request.path
    )
    assert sum(rounds) > 64
    assert max(rounds) <= 17


@pytest.mark.parametrize(("format", "most"), [("paimon", 2), ("lance", 1), ("parquet", 1)])
def test_a_refresh_takes_few_rounds(format, most, proxy, upload):
    build(uri := upload(format)[0])
    table = lakedex.open(uri)
    assert any(len(proxy.rounds(table.refresh)) <= most for _ in range(3))


def test_manifests_are_fetched_together(proxy, upload):
    def append_ten(stock):
        for number in range(1, 11):
            stock.append(make_rows(1, first_id=number))

    uri, _ = upload("paimon", make_rows(1), append_ten)
    rounds = proxy.rounds(lambda: lakedex.open(uri), lambda request: "/manifest/" in request.path)
    assert sum(rounds) == 13
    assert max(rounds) >= 5


@pytest.mark.parametrize(("format", "most"), [("paimon", 123), ("lance", 71), ("parquet", 83)])
def test_the_requests_of_a_small_build_are_few(format, most, proxy, upload):
    build(upload(format)[0])
    assert len(proxy.requests) <= most


def test_one_thread_keeps_many_reads_and_parts_in_flight(proxy, upload):
    uri, _ = upload("lance", make_rows(9000, dimension=1024))
    table = lakedex.open(uri, threads=1)
    queries = clustered_vectors(2, 1024, seed=9)
    assert max(proxy.rounds(lambda: table.search("embedding", queries))) >= 4
    parts = proxy.rounds(lambda: build(uri, 32, threads=1), lambda r: "partNumber" in r.path, 1)
    assert max(parts) >= 3
    table.refresh()
    # These lists cross the pages of their file.
    rounds = proxy.rounds(
        lambda: table.search("embedding", queries, options={"nprobe": 16}), quiet=1
    )
    assert len(rounds) <= 3
    assert rounds[-1] >= 32


@pytest.mark.parametrize("format", ["paimon", "lance"])
def test_a_build_keeps_to_its_memory(format, cli, server, upload):
    """The table and the index are each larger than the budget."""
    uri, _ = upload(format, make_rows(40_000, dimension=1024))
    words = ["build", uri, "embedding", "--type", "ivf-flat", "-o", "nlist=256", "--threads", "8"]
    words += ["--storage", f"endpoint={server.endpoint}", "--json"]
    refusal = cli(*words, "--memory", "64M", status=None).stderr
    least = int(re.search(r"at least --memory (\d+)M", refusal)[1])
    timed = ["time", "-f%M", cli.path, *words, "--memory", f"{least}M"]
    done = subprocess.run(timed, capture_output=True, check=True)
    assert int(done.stderr.split()[-1]) / 1024 <= least < json.loads(done.stdout)["bytes"] >> 20


@pytest.mark.parametrize("format", ["paimon", "lance"])
def test_sanitized_commands_through_faults(format, cli, proxy, upload):
    def append(stock):
        stock.append(make_rows(2500, dimension=1024, first_id=2500))

    uri, _ = upload(format, make_rows(2500, dimension=1024), append)
    proxy.answer, faults = s3.fail_first_tries(proxy, one_in=4)
    flags = ["--type", "ivf-flat", "-o", "nlist=16", "--tasks", 2, "--threads", 8]
    assert cli.json("build", uri, "embedding", *flags)["segments_added"] == 2
    assert cli.rows("search", uri, "embedding", "--like-row", 7, "--select", "id")[0]["id"] == 7
    assert cli.json("optimize", uri, "--target-bytes", "1G")["segments_removed"] == 2
    assert cli.json("verify", uri)["ok"]
    assert any("partNumber" in request.path for request in proxy.requests)
    assert min(faults[fault] for fault in s3.FAULTS) > 2


# ---- Errors and settings ----


def test_a_silent_or_failing_server_gives_a_clear_error(proxy):
    proxy.answer = lambda request: s3.error_reply(503, "SlowDown")
    with pytest.raises(lakedex.Error, match=r"s3://lake/t.*gave up at attempt 3: HTTP 503"):
        lakedex.open("s3://lake/t", storage_options={"attempts": 3})
    assert set(Counter((each.method, each.path) for each in proxy.requests).values()) == {3}
    test_is_over = threading.Event()
    proxy.answer = lambda request: test_is_over.wait(60) and None
    with pytest.raises(lakedex.Error, match="Timeout"):
        lakedex.open("s3://lake/t", storage_options={"attempts": 1, "timeout": 1})
    test_is_over.set()
    proxy.answer = lambda request: (301, {"x-amz-bucket-region": "eu-west-3"}, b"")
    with pytest.raises(lakedex.InvalidArgumentError, match="the bucket is in eu-west-3"):
        lakedex.open("s3://lake/t")


@pytest.mark.parametrize(
    ("uri", "settings", "cause"),
    [
        (
            "s3://lake/t",
            [f"access_key_id={s3.KEY}", "secret_access_key=hush"],
            "SignatureDoesNotMatch",
        ),
        ("s3://lake/t", ["secret_access_key=hush"], "needs an access key"),
        (
            "s3://lake/t",
            ["access_key_id=k", "secret_access_key=s", "session_token=hush\nx"],
            "line break",
        ),
        ("s3://lake/t", ["secret_acess_key=hush"], "did you mean 'secret_access_key'"),
        ("s3://lake/t", ["hush"], "KEY=VALUE"),
        ("s3://lake/t", ["endpoint=http://me:hush@127.0.0.1"], "not of the form"),
        ("s3://lake/t", ["profile=absent"], "profile 'absent'"),
        ("s3://lake/t", ["credentials=none"], "AccessDenied"),
        ("s3://me:hush@lake/t", [], "no credentials"),
    ],
)
def test_errors_name_the_cause_and_no_secret(cli, uri, settings, cause):
    done = cli("info", uri, *(f"--storage={setting}" for setting in settings), status=None)
    assert done.returncode != 0
    assert cause in done.stderr
    assert "hush" not in done.stderr + done.stdout


def test_profiles(proxy, upload, tmp_path, monkeypatch, without_keys):
    uri, _ = upload("parquet")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws/config").write_text(
        "[default]\nregion=a\n[profile work]\nregion = eu-west-1\n"
    )
    (tmp_path / ".aws/credentials").write_text(
        f"[work]\r\n# note\r\naws_access_key_id = {s3.KEY}\r\naws_secret_access_key={s3.SECRET}\r\n"
        "[other]\naws_access_key_id = wrong"
    )
    with pytest.raises(lakedex.InvalidArgumentError, match="needs an access key"):
        lakedex.open(uri)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert lakedex.open(uri).info()["rows"] == 500
    assert "/eu-west-1/s3/" in proxy.requests[0].headers["authorization"]


@pytest.mark.parametrize("source", ["instance", "container"])
def test_service_credentials_are_renewed(source, upload, monkeypatch, without_keys):
    uri, _ = upload("parquet")
    keys = {
        "AccessKeyId": s3.KEY,
        "SecretAccessKey": s3.SECRET,
        "Expiration": "2001-01-01T00:00:00Z",
    }
    roles = "/latest/meta-data/iam/security-credentials/"

    def answer(request):
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            return 200, {}, b"pass"
        header = "authorization" if source == "container" else "x-aws-ec2-metadata-token"
        text = {roles: "role", f"{roles}role": json.dumps(keys), "/keys": json.dumps(keys)}
        return (
            200 if request.headers.get(header) == "pass" else 401,
            {},
            text[request.path].encode(),
        )

    with s3.Mock(answer) as service:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", service.endpoint)
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{service.endpoint}/keys")
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "pass")
        monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
        with pytest.raises(lakedex.InvalidArgumentError, match="needs an access key"):
            lakedex.open(uri, storage_options={"credentials": "keys"})
        assert service.requests == []
        table = lakedex.open(uri, storage_options={"credentials": source})
        keys["Expiration"] = "2201-01-01T00:00:00Z"
        service.requests.clear()
        assert table.build_index("price")["rows_indexed"] == 500
        renewals = len(service.requests)
        assert pa.table(table.query(select=["id"])).num_rows == 500
        assert len(service.requests) == renewals > 0


def test_local_use_loads_no_network_library(cli, tmp_path, upload):
    pq.write_table(make_rows(1), tmp_path / "row.parquet")
    env = {**os.environ, "LD_DEBUG": "files"}
    assert "libcurl" in cli("info", upload("parquet")[0], env=env).stderr
    loaded = cli("info", tmp_path / "row.parquet", env=env).stderr
    assert "libcurl" not in loaded
    assert "libcrypto" not in loaded


def test_only_the_end_of_a_delta_log_is_listed(server, proxy, tmp_path):
    check_listing_of_log(server, proxy, "s3", tmp_path)
