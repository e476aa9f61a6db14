"""SeaweedFS's own Iceberg catalog, and credentials that a mock catalog vends for its S3 server."""

import hashlib
import hmac
import json
import re
import time
import uuid
from datetime import UTC, datetime
from urllib.parse import quote, urlsplit

import pytest
import requests

import lakedex
from support import s3
from support.catalogs import IcebergCatalog, PaimonCatalog, damaged_copies, in_millis
from support.histories import assert_answers, assert_same_rows, assert_survives, build_indexes
from support.peers import require_module
from support.tables import make_rows, table_format, with_plain_lists

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::lakedex.LakedexWarning")]
VENDED = ("vended-1", "vended-2")
ROWS = with_plain_lists(make_rows(300, fixed=False))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    (port,) = s3.free_ports(1)
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs"), VENDED, port) as server:
        server.catalog = f"http://{s3.HOST}:{port}"
        server.properties = {
            "s3.endpoint": server.endpoint,
            "s3.region": s3.REGION,
            "s3.access-key-id": s3.KEY,
            "s3.secret-access-key": s3.SECRET,
        }
        yield server


@pytest.fixture(autouse=True)
def proxy(server, monkeypatch, tmp_path):
    with s3.Proxy(server) as proxy:
        s3.use_endpoint(proxy.endpoint, monkeypatch, tmp_path)
        yield proxy


def signature(method, path, headers, body, scope):
    """AWS's for a service other than S3. `path` is as it is sent, and its query is sorted."""
    parts = urlsplit(path)
    lines = [method, quote(parts.path, safe="/~"), parts.query]
    lines += [f"{name}:{value}" for name, value in sorted(headers.items())]
    lines += ["", ";".join(sorted(headers)), hashlib.sha256(body).hexdigest()]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{s3.SECRET}".encode()
    for text in (
        *scope.split("/"),
        f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{scope}\n{digest}",
    ):
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex()


def create_table_bucket(server, name):
    """The server checks this signature, and so vouches for `signature`."""
    body, now = json.dumps({"name": name}).encode(), f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    headers = {"host": urlsplit(server.endpoint).netloc, "x-amz-date": now}
    headers["x-amz-target"] = "S3Tables.CreateTableBucket"
    headers["x-amz-content-sha256"] = hashlib.sha256(body).hexdigest()
    scope = f"{now[:8]}/{s3.REGION}/s3tables/aws4_request"
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={s3.KEY}/{scope}, SignedHeaders={';'.join(sorted(headers))}, "
        f"Signature={signature('POST', '/', headers, body, scope)}"
    )
    requests.post(server.endpoint, body, headers=headers, timeout=60).raise_for_status()


def test_seaweedfs_as_the_catalog(server):
    create_table_bucket(server, "tables")
    client = require_module("pyiceberg.catalog.rest").RestCatalog
    catalog = client("weed", uri=server.catalog, prefix="tables", **server.properties)
    catalog.create_namespace(("db", "sub"))
    stock = catalog.create_table("db.sub.docs", ROWS.schema)
    stock.append(ROWS)
    options = {"prefix": "tables", "rest.sigv4-enabled": True, "rest.signing-name": "s3tables"}
    session = lakedex.Session(catalog=server.catalog, catalog_options=options)
    with pytest.raises(lakedex.NotFoundError, match="Table does not exist"):
        session.open("db.sub.dogs")
    with pytest.raises(lakedex.Error, match="index_location"):  # its buckets take no other files
        session.open("db.sub.docs").build_index("embedding")
    table = session.open("db.sub.docs", index_location=f"s3://{s3.BUCKET}/indexes")
    build_indexes(table)
    stock.append(with_plain_lists(make_rows(100, first_id=300, fixed=False)))
    stock.delete("id < 20")
    assert_survives(table, stock.scan().to_arrow())


@pytest.fixture
def stock(server):
    client = require_module("pyiceberg.catalog.memory").InMemoryCatalog
    warehouse = f"s3://{s3.BUCKET}/{uuid.uuid4()}"
    catalog = client("tests", warehouse=warehouse, **server.properties)
    catalog.create_namespace("db")
    table = catalog.create_table("db.docs", ROWS.schema)
    table.append(ROWS)
    return table


@pytest.fixture
def catalog(stock):
    with IcebergCatalog() as catalog:
        catalog.tables["db", "docs"] = stock
        yield catalog


def by_name(catalog, name="db.docs", **options):
    return lakedex.open(name, catalog=catalog.endpoint, catalog_options=options)


def keys(key, seconds=3600):
    ending = {"s3.session-token-expires-at-ms": str(in_millis(seconds))}
    return {"s3.access-key-id": key, "s3.secret-access-key": s3.SECRET, **ending}


def keys_used(proxy, pattern=""):
    """Since the last call."""
    seen, proxy.requests = proxy.requests, []
    headers = [each.headers["authorization"] for each in seen if re.search(pattern, each.path)]
    return {re.search("Credential=([^/]*)", header)[1] for header in headers}


def test_requests_are_signed(catalog, stock):
    catalog.tables = {("a b", "c", "docs"): stock}
    options = {
        "rest.signing-name": "glue",
        "rest.signing-region": "eu-west-1",
        "warehouse": "1:a/b",
    }
    by_name(catalog, "a b.c.docs", **options, **{"rest.sigv4-enabled": "true"})
    assert len(catalog.requests) == 2
    for request in catalog.requests:
        pattern = rf"Credential={s3.KEY}/(\d+/eu-west-1/glue/\w+), ?SignedHeaders=(.*), ?Sig.*=(.*)"
        scope, names, given = re.search(pattern, request.headers["authorization"]).groups()
        headers = {name: request.headers[name] for name in names.split(";")}
        assert given == signature("GET", request.path, headers, b"", scope)


@pytest.mark.parametrize("form", ["config", "storage-credentials"])
def test_vended_keys_are_renewed_before_they_expire(catalog, stock, proxy, monkeypatch, form):
    def vend(key, seconds):
        place = {"s3.endpoint": proxy.endpoint, "client.region": s3.REGION}
        if form == "config":
            return {"config": {**place, **keys(key, seconds)}}
        sets = [{"prefix": stock.location(), "config": keys(key, seconds)}]
        return {"config": place, form: sets}

    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    catalog.vend = lambda: vend("vended-1", 3600)
    client = require_module("pyiceberg.catalog.rest").RestCatalog("mock", uri=catalog.endpoint)
    assert client.load_table("db.docs").scan().to_arrow().num_rows == 300
    table = by_name(catalog)
    build_indexes(table)
    assert_survives(table, ROWS)
    assert keys_used(proxy) == {"vended-1"}
    assert not any("snapshots=refs" in request.path for request in catalog.requests)

    catalog.vend = lambda: vend("vended-1", 3)
    table = by_name(catalog)
    time.sleep(3)
    catalog.vend, proxy.requests = lambda: vend("vended-2", 3600), []
    assert assert_answers(table, ROWS) == 0
    assert keys_used(proxy) == {"vended-2"}


def test_keys_that_the_store_calls_expired_are_asked_for_again(catalog, proxy):
    def answer(request):
        if "vended-1" in request.headers["authorization"]:
            return s3.error_reply(400, "ExpiredToken")
        return proxy.forward(request)

    catalog.vend = lambda: {"config": keys("vended-1")}
    table, other = by_name(catalog), by_name(catalog)
    catalog.vend, proxy.answer = lambda: {"config": keys("vended-2")}, answer
    assert_same_rows(table, ROWS)
    catalog.tables.clear()
    with pytest.raises(lakedex.Error, match=r"cannot get credentials for 'db\.docs'"):
        other.search("embedding", like_row=0)


def test_each_set_of_keys_serves_its_own_prefix(catalog, stock, proxy):
    sets = [
        {"prefix": stock.location() + "/da", "config": keys("of-a-neighbour")},
        {"prefix": stock.location() + "/data/", "config": keys("vended-2")},
        {"prefix": stock.location(), "config": keys("vended-1")},
        {"prefix": "gs://", "config": {"gcs.oauth2.token": "of-another-cloud"}},
    ]
    catalog.vend = lambda: {"config": keys("outranked"), "storage-credentials": sets}
    location = f"s3://{s3.BUCKET}/{uuid.uuid4()}"
    table = by_name(catalog).session.open("db.docs", index_location=location)
    table.build_index("embedding")
    seen = proxy.requests
    for pattern, key in [("/data/", "vended-2"), ("avro", "vended-1"), (location[-36:], s3.KEY)]:
        proxy.requests = seen
        assert keys_used(proxy, pattern) == {key}


def test_the_users_keys_go_only_where_the_user_says(catalog, server, proxy):
    with s3.Proxy(server) as other:
        catalog.overrides["s3.endpoint"] = other.endpoint
        with pytest.raises(lakedex.InvalidArgumentError, match="storage option endpoint"):
            by_name(catalog)
        assert other.requests == []
        settings = {"catalog": catalog.endpoint, "storage_options": {"endpoint": other.endpoint}}
        assert_same_rows(lakedex.open("db.docs", **settings), ROWS)
        assert keys_used(other) == {s3.KEY}


def test_remote_signing_is_refused_and_vending_can_be_declined(catalog, proxy):
    catalog.overrides["s3.remote-signing-enabled"] = "true"
    with pytest.raises(lakedex.UnsupportedError, match=r"remote signing.*vended-credentials=false"):
        by_name(catalog)
    catalog.vend = lambda: {"config": keys("vended-1")}
    assert_same_rows(by_name(catalog, **{"vended-credentials": False}), ROWS)
    assert keys_used(proxy) == {s3.KEY}


def test_paimons_data_tokens(server, proxy, tmp_path):
    def vend(key, seconds):
        token = {"s3.access-key": key, "s3.secret-key": s3.SECRET}
        return {"token": token, "expiresAtMillis": in_millis(seconds)}

    stock = table_format("paimon").create(tmp_path / "paimon", make_rows(300))
    server.upload(stock.path, "paimon")
    with PaimonCatalog(stock) as catalog:
        catalog.path, catalog.overrides["data-token.enabled"] = f"s3://{s3.BUCKET}/paimon", "true"
        catalog.vend = lambda: vend("vended-1", 3)
        table = by_name(catalog)
        assert keys_used(proxy) == {"vended-1"}
        time.sleep(3)
        catalog.vend = lambda: vend("vended-2", 3600)
        assert table.build_index("embedding", type="ivf-flat")["location"] == "paimon"
        assert assert_answers(table, stock.read()) == 0
        assert keys_used(proxy) == {"vended-2"}


def test_damaged_credentials_are_errors_when_sanitized(catalog, stock, cli):
    sets = [{"prefix": stock.location(), "config": keys("vended-1")}]
    statuses = set()
    for damaged in damaged_copies(
        {"config": {"s3.region": s3.REGION}, "storage-credentials": sets}
    ):
        catalog.vend = damaged.copy
        done = cli("query", "db.docs", "--count", "--catalog", catalog.endpoint, status=None)
        assert done.returncode in (0, 1, 2), (damaged, done.stderr)
        assert s3.SECRET not in done.stderr
        assert done.returncode or "300" in done.stdout
        statuses.add(done.returncode)
    assert len(statuses) > 1
