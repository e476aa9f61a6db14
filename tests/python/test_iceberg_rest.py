"""Iceberg tables by name: names, credentials for the catalog, and plans."""

import json
import pickle
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.catalogs import CLIENT, CLIENT_SECRET, IcebergCatalog
from support.histories import assert_answers, assert_same_rows, assert_survives, build_indexes
from support.peers import require_module
from support.s3 import Mock
from support.tables import make_rows, table_format

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")
TOKEN = "a-token-that-nobody-may-see"


@pytest.fixture
def stock(tmp_path):
    stock = table_format("iceberg").create(tmp_path / "100%25", make_rows(300, fixed=False))
    stock.hint.unlink()
    return stock


@pytest.fixture
def catalog(stock):
    with IcebergCatalog() as catalog:
        catalog.tables["db", "docs"] = stock.table
        yield catalog


def by_name(catalog, name="db.docs", **options):
    return lakedex.open(name, catalog=catalog.endpoint, catalog_options=options)


def by_pyiceberg(catalog, name="db.docs", **options):
    client = require_module("pyiceberg.catalog.rest").RestCatalog
    return client("mock", uri=catalog.endpoint, **options).load_table(name)


def test_a_table_is_followed_through_its_life(stock, catalog):
    table = by_name(catalog)
    assert_same_rows(table, by_pyiceberg(catalog).scan().to_arrow())
    build_indexes(table)
    first, rows = stock.version, stock.read()
    stock.append(make_rows(100, first_id=300, fixed=False))
    assert_survives(table, stock.read())
    stock.compact()
    assert assert_survives(table, stock.read())["rows_indexed"] == 0
    assert catalog.count("/config") == 2  # one was pyiceberg's
    assert_answers(table.session.open("db.docs", at=first), rows)
    assert assert_answers(table.session.open(stock.metadata), stock.read()) == 0


def test_a_commit_that_the_catalog_did_not_accept_is_not_read(stock, catalog):
    catalog.tables["db", "docs"] = stock.catalog.load_table("db.t")
    rows = stock.read()
    stock.append(make_rows(100, first_id=300, fixed=False))
    assert_same_rows(by_name(catalog), rows)


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("a.b.c.docs", ("a", "b", "c", "docs")),
        ("`d.b`.`a``b/../?#`", ("d.b", "a`b/../?#")),
        ("grüße.100% sure", ("grüße", "100% sure")),
    ],
)
def test_names(stock, catalog, name, parts):
    catalog.tables = {parts: stock.table}
    assert by_name(catalog, name).version == stock.version


@pytest.mark.parametrize(
    "name", ["docs", "db.", ".docs", "db..docs", "db.`docs", "db.`a`b", "db.`..`", "a.b" * 400, ""]
)
def test_what_is_no_name(catalog, name):
    with pytest.raises(lakedex.InvalidArgumentError, match=r"as in db\.docs.*\./docs"):
        by_name(catalog, name)


def test_a_missing_table_and_a_wrong_url(catalog):
    with pytest.raises(lakedex.NotFoundError, match=r"'db\.dogs'.*Table does not exist"):
        by_name(catalog, "db.dogs")
    with pytest.raises(lakedex.InvalidArgumentError, match="ends before /v1"):
        lakedex.open("db.docs", catalog=catalog.endpoint + "/v1")
    assert lakedex.open("db.docs", catalog=f" {catalog.endpoint}/\n").version


def test_the_servers_properties_and_the_users(catalog):
    catalog.defaults = {"prefix": "wrong", "header.X-Team": "any", "header.X-Zone": "a"}
    catalog.overrides = {"header.X-Zone": "b"}
    options = {"header.x-team": "search", "header.X-Zone": "c", "warehouse": "s3://a b/&"}
    by_name(catalog, prefix="catalogs/main|one", **options)
    config, table = catalog.requests
    assert config.path == "/v1/config?warehouse=s3%3A%2F%2Fa%20b%2F%26"
    assert (table.headers["x-team"], table.headers["x-zone"]) == ("search", "b")


def test_a_token_goes_to_no_other_host(catalog):
    with Mock(lambda request: (404, {}, b"")) as other:
        catalog.overrides |= {"uri": other.endpoint, "oauth2-server-uri": other.endpoint}
        table = by_name(catalog, token=TOKEN)
        catalog.answer = lambda request: (307, {"location": other.endpoint + request.path}, b"")
        with pytest.raises(lakedex.Error, match="redirect"):
            table.refresh()
    assert other.requests == []


def test_a_bearer_token(catalog, tmp_path):
    catalog.tokens = {TOKEN}
    assert by_name(catalog, token=TOKEN + "\n").version
    assert by_pyiceberg(catalog, token=TOKEN)
    with pytest.raises(lakedex.Error, match=r"needs one of the catalog options token.*401"):
        by_name(catalog)
    with pytest.raises(lakedex.Error, match="401") as caught:
        by_name(catalog, token="the-wrong-token")
    assert "the-wrong-token" not in str(caught.value)
    file = tmp_path / "token"
    file.write_text(f"\ufeff{TOKEN}\r\n")
    table = by_name(catalog, **{"token-file": file})
    catalog.tokens = {"the-next"}
    file.write_text("the-next")
    table.refresh()
    assert catalog.requests[-1].headers["authorization"] == "Bearer the-next"


def test_oauth(catalog, tmp_path):
    catalog.tokens = set()
    options = {"credential": f"{CLIENT}:{CLIENT_SECRET}", "scope": "PRINCIPAL_ROLE:ALL"}
    table = by_name(catalog, **options)
    table.refresh()
    by_pyiceberg(catalog, **options, **{"oauth2-server-uri": f"{catalog.endpoint}/tokens"})
    assert catalog.count("/v1/oauth/tokens", "POST") == 1
    assert catalog.grants[0] == catalog.grants[-1]
    catalog.tokens.clear()
    table.refresh()
    assert len(catalog.tokens) == 1

    (tmp_path / "credential").write_text(f"{CLIENT}:{CLIENT_SECRET}\n")
    with IcebergCatalog() as issuer:
        issuer.tokens, catalog.requests = catalog.tokens, []
        options = {"oauth2-server-uri": f"{issuer.endpoint}/tokens", "audience": "lake"}
        by_name(catalog, **options, **{"credential-file": tmp_path / "credential"})
    assert (issuer.grants[0]["scope"], issuer.grants[0]["audience"]) == ("catalog", "lake")
    assert catalog.count("tokens", "POST") == 0
    with pytest.raises(lakedex.Error, match=r"OAuth.*401") as caught:
        by_name(catalog, credential=f"{CLIENT}:the-wrong-secret")
    assert "the-wrong-secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--catalog", f"http://me:{TOKEN}@127.0.0.1:1"], "without a password"),
        (["--catalog", f"http://127.0.0.1:1?token={TOKEN}"], "without a password or a query"),
        (["--catalog", "thrift://127.0.0.1:1"], "URL of a REST catalog"),
        (["--catalog-option", f"token={TOKEN}"], "need --catalog"),
        ([None, TOKEN], "KEY=VALUE"),
        ([None, f"eyJ{TOKEN}=="], "has no name"),
        ([None, f"tokn={TOKEN}"], "did you mean 'token'"),
        ([None, f"token={TOKEN}\nHost: x"], "line break"),
        ([None, f"header.a={TOKEN}\nHost: x"], "line break"),
        ([None, f"s3.secret-access-key={TOKEN}"], "storage option"),
        ([None, f"token={TOKEN}", "--catalog-option", "credential=a:b"], "give one of"),
        ([None, "token.provider=dlf"], "DLF"),
        ([None, "token-file=no-such-file"], "token-file.*no-such-file"),
        ([None, "protocol=hive"], "iceberg.*paimon"),
    ],
)
def test_wrong_settings_are_refused_without_their_secrets(cli, catalog, words, message):
    if words[0] is None:
        words = ["--catalog", catalog.endpoint, "--catalog-option", *words[1:]]
    done = cli("info", "db.docs", *words, status=None)
    assert done.returncode in (1, 2)
    assert re.search(message, done.stderr)
    assert TOKEN not in done.stderr
    assert catalog.requests == []


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"config": {"scan-planning-mode": "server"}}, "scan-planning-mode"),
        ({"read-restrictions": {"required-row-filter": {"type": "false"}}}, "read-restrictions"),
    ],
)
def test_rows_that_the_catalog_restricts_are_refused(catalog, members, words):
    catalog.vend = lambda: members
    with pytest.raises(lakedex.UnsupportedError, match=words):
        by_name(catalog)


def test_a_reply_that_is_cut_short_is_not_quoted(catalog):
    session = by_name(catalog).session
    catalog.answer = lambda request: (200, {}, b'{"config": {"s3.secret-access-key" "very-secret')
    with pytest.raises(lakedex.Error, match="not a JSON object") as caught:
        session.open("db.docs")
    assert "secret" not in str(caught.value)


def test_workers_need_the_catalog_and_plans_hold_no_secret(stock, catalog, cli, tmp_path):
    catalog.tokens = {TOKEN}
    flags = ["--catalog", catalog.endpoint, "--catalog-option", f"token={TOKEN}"]
    plan, segment = tmp_path / "plan.json", tmp_path / "segment.json"
    plan.write_text(cli("plan", "db.docs", "embedding", "--tasks", 1, *flags).stdout)
    assert json.loads(plan.read_text())["table"]["name"] == "db.docs"
    stock.append(make_rows(50, first_id=300, fixed=False))
    advice = f"db.docs with --catalog {catalog.endpoint}"
    assert advice in cli("segment", "build", plan, 0, status=2).stderr
    segment.write_text(cli("segment", "build", plan, 0, *flags).stdout)
    assert advice in cli("commit", stock.metadata, segment, status=2).stderr
    assert cli.json("commit", "db.docs", segment, *flags)["rows_indexed"] == 300

    pq.write_table(stock.read().select(["embedding"])[:2], tmp_path / "queries.parquet")
    words = ["search", "db.docs", "embedding", "--queries", "queries.parquet", "-k", 1, *flags]
    assert cli.json(*words, cwd=tmp_path)["rows_scanned_exactly"] == 50
    assert len(cli.rows("join", "db.docs", "embedding", "db.docs", "embedding", *flags)) == 3500
    done = cli("eval", "db.docs", "embedding", "--at", stock.version, *flags)
    assert TOKEN not in done.stdout + done.stderr

    table = by_name(catalog, token=TOKEN)
    task = table.plan_index("price").tasks[0]
    assert TOKEN.encode() not in pickle.dumps(task)
    table.commit([task.run(table.session)])
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or TOKEN.encode() not in path.read_bytes()


def test_a_name_that_goes_to_another_table(stock, catalog, tmp_path):
    table = by_name(catalog)
    task = table.plan_index("price").tasks[0]
    segment = task.run(table.session)
    other = table_format("iceberg").create(tmp_path / "other", make_rows(300, seed=5, fixed=False))
    assert_answers(table, stock.read())
    catalog.tables["db", "docs"] = other.table
    for call in (lambda: table.commit([segment]), table.gc, lambda: table.build_index("id")):
        with pytest.raises(lakedex.ConflictError, match="name of another table"):
            call()
    with pytest.raises(lakedex.Error, match=r"replaced|another table"):
        task.run(table.session)
    assert not other.sidecar.exists()
    table.refresh()
    assert_answers(table, other.read())
    with pytest.raises(lakedex.InvalidArgumentError, match="another table"):
        table.commit([segment])


def test_advice_names_the_table_as_it_was_opened(catalog):
    advice = f"`lakedex build db.docs --catalog {catalog.endpoint} embedding`"
    with pytest.raises(lakedex.InvalidArgumentError, match=advice):
        by_name(catalog).eval("embedding")
    assert pa.table(by_name(catalog).query(limit=1)).num_rows == 1
