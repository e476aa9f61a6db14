"""Tables on Azurite and fake-gcs-server, reached through a proxy that can misbehave.

`make test` runs the tests with "sanitized" in their names under AddressSanitizer too.
"""

import json
import re
import subprocess
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, unquote, urlsplit

import deltalake
import lance
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support import clouds, s3
from support.catalogs import PaimonCatalog
from support.clouds import ACCOUNT, ACCOUNT_KEY, Azure, Google
from support.command import tool
from support.delta import check_listing_of_log
from support.tables import clustered_vectors, make_rows, nearest, table_format

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")]
only_azure = pytest.mark.parametrize("server", [Azure], indirect=True)
QUERIES = clustered_vectors(3, seed=99)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        clouds.emulator(Google, tmp_path_factory.mktemp("google")) as google,
        clouds.emulator(Azure, tmp_path_factory.mktemp("azure")) as azure,
    ):
        yield {Google: google, Azure: azure}


@pytest.fixture(params=[Google, Azure])
def server(request, servers):
    return servers[request.param]


@pytest.fixture(autouse=True)
def proxy(server, monkeypatch, tmp_path):
    with s3.Proxy(server) as proxy:
        clouds.use(server.variables(proxy.endpoint), monkeypatch, tmp_path)
        yield proxy


@pytest.fixture
def upload(server, tmp_path):
    """Has a stock writer make a table, and copies it to the server. Gives its URL and its rows."""

    def upload(format, rows=None):
        name = uuid.uuid4().hex
        (tmp_path / name).mkdir()
        stock = table_format(format).create(tmp_path / name, rows or make_rows(500))
        server.upload(tmp_path / name, name)
        path = stock.uri if format == "iceberg" else stock.path
        return server.url(f"{name}/{str(path).partition(f'/{name}/')[2]}"), stock.read()

    return upload


def build(uri, **keywords):
    table = lakedex.open(uri, **keywords)
    return table.build_index("embedding", type="ivf-flat", options={"nlist": 4})


def assert_index_answers(uri, rows, queries=QUERIES):
    hits = lakedex.open(uri).search("embedding", queries, k=5, options={"nprobe": 4})
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 0)
    assert np.asarray(hits.row_ids).tolist() == nearest(rows, queries, 5)[0].tolist()


def is_conditional(request):
    return "if-none-match" in request.headers or "ifGenerationMatch=0" in request.path


def is_commit(request):
    path = unquote(request.path)
    is_version = re.search("/snapshot/|/_versions/|/versions/", path) and ".tmp" not in path
    return bool(is_version) and is_conditional(request)


def first_commits(proxy):
    """Whether each try at the table's own next version was accepted."""
    commits = [unquote(r.path) for r in proxy.requests if is_commit(r)]
    folder = re.match(r".*/(snapshot|_versions|versions)/", commits[0])[0]
    tries = [r for r in proxy.requests if is_commit(r) and unquote(r.path).startswith(folder)]
    return [request.status < 300 for request in tries]


@pytest.mark.parametrize("format", ["paimon", "lance", "parquet", "iceberg", "delta"])
def test_every_command(format, cli, server, upload, tmp_path):
    uri, rows = upload(format)
    plan = cli("plan", uri, "embedding", "--type", "ivf-flat", "-o", "nlist=4", "--tasks", 2).stdout
    (tmp_path / "plan.json").write_text(plan)
    segments = [tmp_path / f"{task}.json" for task in range(2)]
    for task, path in enumerate(segments):
        path.write_text(cli("segment", "build", tmp_path / "plan.json", task).stdout)
    assert ACCOUNT_KEY not in plan + segments[0].read_text()
    assert cli.json("commit", uri, *segments)["segments_added"] == 2
    assert_index_answers(uri, rows)
    assert cli.json("optimize", uri, "--target-bytes", "1G")["segments_removed"] == 2
    assert cli.rows("search", uri, "embedding", "--like-row", 7, "--select", "id")[0]["id"] == 7
    cli("gc", uri, "--older-than", 0)
    assert cli.json("verify", uri)["ok"]
    assert_index_answers(uri, rows)
    cli("drop", uri, "embedding")
    assert cli.json("info", uri)["indexes"] == []


def azure_options(server):
    """As Rust's object_store names them."""
    options = {"account_name": ACCOUNT, "account_key": ACCOUNT_KEY, "allow_http": "true"}
    return options | {"azure_storage_endpoint": f"{server.endpoint}/{ACCOUNT}"}


@only_azure
def test_lance_searches_our_index_and_its_object_brings_the_keys(server, monkeypatch, tmp_path):
    clouds.use({}, monkeypatch, tmp_path)
    uri, rows, options = server.url("stock.lance"), make_rows(500), azure_options(server)
    assert build(lance.write_dataset(rows, uri, storage_options=options))["committed"]
    wanted = {"column": "embedding", "q": QUERIES[0], "k": 5, "nprobes": 4}
    found = lance.dataset(uri, storage_options=options).to_table(nearest=wanted, fast_search=True)
    exact = lakedex.open(lance.dataset(uri, storage_options=options)).search(
        "embedding", QUERIES[0], k=5, exact=True, select=["id"]
    )
    assert found["id"].to_pylist() == pa.table(exact)["id"].to_pylist()


@only_azure
def test_a_delta_table_that_was_written_in_place(server, monkeypatch, tmp_path):
    clouds.use({}, monkeypatch, tmp_path)
    uri, options = f"abfss://lake@{ACCOUNT}.dfs.core.windows.net/delta", azure_options(server)
    rows = pa.table({"id": range(100), "k": ["a b", "é%"] * 50})
    deltalake.write_deltalake(uri, rows, partition_by=["k"], storage_options=options)
    table = lakedex.open(deltalake.DeltaTable(uri, storage_options=options))
    assert table.build_index("id")["rows_indexed"] == 100
    found = table.query(where="id = 7")
    assert (found.to_list()[0]["k"], found.report["filter_indexes"]) == ("é%", ["btree(id)"])


@only_azure
def test_credentials_that_a_catalog_vends(server, proxy, monkeypatch, tmp_path):
    stock = table_format("paimon").create(tmp_path / "table", make_rows(500))
    server.upload(stock.path, name := uuid.uuid4().hex)
    clouds.use({}, monkeypatch, tmp_path)
    host = f"{ACCOUNT}.dfs.core.windows.net"
    vended = {
        "gcs.service.host": proxy.endpoint,
        "gcs.oauth2.token": "vended",
        f"adls.connection-string.{host}": f"{proxy.endpoint}/{ACCOUNT}",
        f"adls.sas-token.{ACCOUNT}2.dfs.core.windows.net": "sig=of-another-account",
        f"adls.sas-token.{host}": clouds.signature(),
    }
    with PaimonCatalog(stock) as catalog:
        catalog.overrides["data-token.enabled"] = "true"
        catalog.vend = lambda: {"token": vended}
        is_google = isinstance(server, Google)
        catalog.path = server.url(name) if is_google else f"abfss://{s3.BUCKET}@{host}/{name}"
        assert build("db.docs", catalog=catalog.endpoint)["rows_indexed"] == 500
    headers = {request.headers.get("authorization") for request in proxy.requests}
    assert headers == {"Bearer vended" if is_google else None}


@pytest.mark.parametrize("server", [Google], indirect=True)
def test_only_the_end_of_a_delta_log_is_listed(server, proxy, tmp_path):
    check_listing_of_log(server, proxy, "gs", tmp_path)


@only_azure
def test_every_spelling_of_a_url_finds_the_same_index(upload):
    uri, rows = upload("parquet")
    build(uri)
    key = uri.removeprefix("az://lake/")
    for start in ("abfss://lake@{}.dfs", "abfs://lake@{}.dfs", "wasbs://lake@{}.blob"):
        assert_index_answers(f"{start.format(ACCOUNT)}.core.windows.net/{key}/", rows)
    assert_index_answers(f"abfs://lake/{key}", rows)


def test_odd_keys_empty_files_and_a_whole_bucket(server, tmp_path):
    pq.write_table(make_rows(40), tmp_path / "rows.parquet")
    data, bucket = (tmp_path / "rows.parquet").read_bytes(), "odd"
    server.files.create_dir(bucket)
    for key, content in {"k=a b/r.parquet": data, "k=é+&<%25/r.parquet": data, "_OK": b""}.items():
        with server.files.open_output_stream(f"{bucket}/{key}") as stream:
            stream.write(content)
    uri = f"{server.scheme}://{bucket}"
    if isinstance(server, Azure):
        uri = f"abfss://{bucket}@{ACCOUNT}.dfs.core.windows.net"
    found = pa.table(lakedex.open(f"{uri}/").query(select=["k"]))
    assert Counter(found["k"].to_pylist()) == {"a b": 40, "é+&<%": 40}
    assert build(uri, index_location=server.url("elsewhere"))["rows_indexed"] == 80
    assert build(f"{uri}/k=é+&<%25/r.parquet")["rows_indexed"] == 40
    with pytest.raises(lakedex.NotFoundError, match=f"no table at {uri}/k:"):
        lakedex.open(f"{uri}/k")
    server.write("empty.parquet", b"")
    with pytest.raises(lakedex.BadDataError, match=r"empty\.parquet"):
        lakedex.open(server.url("empty.parquet"))
    with pytest.raises(lakedex.NotFoundError):
        lakedex.open(f"{server.scheme}://absent/t")


def test_a_listing_of_many_pages(server, proxy, tmp_path):
    pq.write_table(make_rows(1), tmp_path / "row.parquet")
    for name in ("a", "b", "c", "d/e", "f", "g"):
        server.write(f"many/{name}.parquet", (tmp_path / "row.parquet").read_bytes())
    lakedex.open(server.url("many"))
    assert any(re.search("max[rR]esults=1000", request.path) for request in proxy.requests)

    def shorten_pages(request):
        request.path = re.sub("(max[rR]esults=)1000", r"\g<1>2", request.path)
        if isinstance(server, Azure):  # The key signed the query as it was.
            del request.headers["authorization"]
            request.path += "&?"["?" not in request.path] + clouds.signature()
        return proxy.forward(request)

    proxy.answer = shorten_pages
    assert lakedex.open(server.url("many")).info()["rows"] == 6
    assert any(re.search("pageToken=|marker=", request.path) for request in proxy.requests)


def test_a_file_that_is_replaced_is_noticed(server, tmp_path):
    def write(first_id):
        pq.write_table(make_rows(3000, first_id=first_id), path, compression="none")
        server.write("replaced/rows.parquet", path.read_bytes())

    path, uri = tmp_path / "rows.parquet", server.url("replaced")
    write(0)
    lakedex.open(uri).build_index("id")
    table = lakedex.Session().open(uri)
    write(3000)
    with pytest.raises(OSError, match="was changed"):
        pa.table(table.query(select=["embedding"]))
    assert lakedex.open(uri).query(where="id = 3007", select=["id"]).to_list()[0]["id"] == 3007


def test_parts_are_joined_in_order_and_never_over_a_file(server, proxy):
    words = [tool("upload_parts"), server.url("parts/file")]
    subprocess.run([*words, "70"], check=True)
    content = bytes(8 << 20) + bytes(range(1, 71))
    assert server.read("parts/file") == content
    assert is_conditional([r for r in proxy.requests if re.search("compose|blocklist", r.path)][-1])
    if isinstance(server, Azure):  # fake-gcs-server ignores the condition of a composition.
        second = subprocess.run([*words, "3"], capture_output=True, text=True, check=False)
        assert "it exists" in second.stderr
    assert server.sizes(server.url("parts")) == {"lake/parts/file": len(content)}


@pytest.mark.parametrize("server", [Google], indirect=True)
@pytest.mark.parametrize("format", ["paimon", "lance", "parquet"])
def test_gc_deletes_the_parts_that_a_killed_build_left(format, proxy, server, upload):
    uri, _ = upload(format, make_rows(2100, dimension=1024))
    refusal = (403, {}, b"{}")
    proxy.answer = lambda request: (
        refusal
        if "compose" in request.path or (request.method == "DELETE" and ".tmp" in request.path)
        else proxy.forward(request)
    )
    with pytest.raises(lakedex.Error, match="403"):
        build(uri)
    proxy.answer, folder = proxy.forward, uri.rpartition("/")[0]
    assert max(size for key, size in server.sizes(folder).items() if ".tmp" in key) == 8 << 20
    lakedex.open(uri).gc(older_than=0)
    assert [key for key in server.sizes(folder) if ".tmp" in key] == []


def test_a_commit_whose_replies_are_all_lost_is_read_back(proxy, upload):
    uri, rows = upload("lance")

    def answer(request):
        reply = proxy.forward(request)
        return None if is_commit(request) else reply

    proxy.answer = answer
    assert build(uri, storage_options={"attempts": 2})["committed"]
    assert first_commits(proxy)[:2] == [True, False]
    assert sum(first_commits(proxy)) == 1
    assert_index_answers(uri, rows)


def test_a_commit_that_loses_a_race_tries_again(proxy, upload):
    uri, rows = upload("lance")
    rivals = [lakedex.Session().open(uri)]

    def answer(request):
        if is_commit(request) and rivals:
            rivals.pop().build_index("price", native=True)
        return proxy.forward(request)

    proxy.answer = answer
    build(uri)
    assert first_commits(proxy) == [False, True, True]  # Ours, the rival's, ours again.
    assert len(lakedex.open(uri).info()["indexes"]) == 2
    assert_index_answers(uri, rows)


def test_four_committers_race(upload):
    rows, names = make_rows(50), [f"c{number}" for number in range(4)]
    for name in names:
        rows = rows.append_column(name, rows["id"])
    uri, _ = upload("lance", rows)
    tables = [lakedex.Session().open(uri) for _ in names]
    with ThreadPoolExecutor(len(names)) as pool:
        assert all(done["committed"] for done in pool.map(lakedex.Table.build_index, tables, names))
    assert sorted(index["column"] for index in lakedex.open(uri).info()["indexes"]) == names


def test_a_server_that_ignores_the_condition_is_refused(proxy, upload):
    uri, _ = upload("lance")
    proxy.answer = lambda request: (
        (200, {}, b"")
        if is_conditional(request) and ".tmp" in request.path
        else proxy.forward(request)
    )
    with pytest.raises(lakedex.UnsupportedError, match=r"does not honour [iI]f"):
        build(uri)
    assert not any(map(is_commit, proxy.requests))


def test_new_files_take_the_datas_key(proxy, server, upload):
    """Neither emulator keeps keys, so the proxy names one."""
    uri, _ = upload("parquet", make_rows(2100, dimension=1024))
    key = "scope" if isinstance(server, Azure) else "projects/p/locations/l/keyRings/r/cryptoKeys/k"
    asked = []

    def answer(request):
        if request.method in ("PUT", "POST"):
            in_query = parse_qs(urlsplit(request.path).query).get("kmsKeyName", [None])[0]
            asked.append(request.headers.pop("x-ms-encryption-scope", in_query))
        if request.headers.pop("authorization", None):
            request.path += "&?"["?" not in request.path] + clouds.signature()
        status, headers, body = proxy.forward(request)
        if re.match(r"/storage/v1/b/lake/o/.*\.parquet$", request.path) and status == 200:
            found = json.loads(body) | {"kmsKeyName": f"{key}/cryptoKeyVersions/7"}
            return status, {}, json.dumps(found).encode()
        return status, headers | {"x-ms-encryption-scope": key}, body

    proxy.answer = answer
    build(uri)
    assert set(asked) == {key}


def test_sanitized_commands_through_faults(cli, proxy, upload):
    uri, _ = upload("lance", make_rows(2500, dimension=1024))
    proxy.answer, faults = s3.fail_first_tries(proxy, one_in=4)
    assert cli.json("build", uri, "embedding", "--type", "ivf-flat", "-o", "nlist=4")["committed"]
    assert cli.rows("search", uri, "embedding", "--like-row", 7, "--select", "id")[0]["id"] == 7
    assert cli.json("verify", uri)["ok"]
    assert any(re.search("compose|blocklist", request.path) for request in proxy.requests)
    assert min(faults[fault] for fault in s3.FAULTS) > 2


# ---- Azure's own secrets, which Azurite checks ----


@only_azure
@pytest.mark.parametrize(
    "variables",
    [
        {"AZURE_STORAGE_ACCOUNT": ACCOUNT, "AZURE_STORAGE_KEY": ACCOUNT_KEY},
        {"AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT, "AZURE_STORAGE_SAS_TOKEN": "?{sas}"},
        "DefaultEndpointsProtocol=http;AccountName={name};AccountKey={key};BlobEndpoint={url};",
        ' "blobendpoint={url}/; accountname = {name};AccountKey={key}"\r\n',
        "BlobEndpoint={url};SharedAccessSignature={sas}",
    ],
    ids=["key", "signature", "string", "string as typed", "string with a signature"],
)
def test_keys_signatures_and_connection_strings(variables, proxy, upload, monkeypatch, tmp_path):
    uri, rows = upload("parquet")
    url = f"{proxy.endpoint}/{ACCOUNT}"
    if isinstance(variables, str):
        variables = {"AZURE_STORAGE_CONNECTION_STRING": variables}
    else:
        variables = variables | {"AZURE_STORAGE_ENDPOINT": url}
    fields = {"name": ACCOUNT, "key": ACCOUNT_KEY, "url": url, "sas": clouds.signature()}
    clouds.use({n: v.format(**fields) for n, v in variables.items()}, monkeypatch, tmp_path)
    build(uri)
    assert_index_answers(uri, rows)


@only_azure
@pytest.mark.parametrize(
    ("uri", "setting", "cause"),
    [
        ("az://lake/t", "azure_account_key=hushhush", "check the credentials"),
        ("az://lake/t", "azure_account_key=hush!", "base 64"),
        ("az://lake/t", "azure_sas_token=sv=2019-12-12&sig=hush", "check the credentials"),
        ("az://lake/t", "azure_sas_token=sv=1#sig=hush", "signature"),
        ("az://lake/t", "azure_connection_string=hush", "Name=value"),
        ("az://lake/t", "azure_connection_string=AccountKey=hush", "neither AccountName"),
        ("az://lake/t", "azure_account=Hush.hush", "account's name"),
        ("az://lake/t", "credentials=none", "check the credentials"),
        ("az://lake/t?sv=1&sig=hush", "attempts=1", "no credentials"),
        ("abfss://lake@company.dfs.hush.invalid/t", "attempts=1", "an Azure URL is"),
        ("abfss://lake@company.dfs.core.windows.net.hush.invalid/t", "attempts=1", "Azure URL is"),
    ],
)
def test_errors_name_the_cause_and_no_secret(cli, uri, setting, cause, proxy):
    endpoint = f"--storage=azure_endpoint={proxy.endpoint}/{ACCOUNT}"
    done = cli("info", uri, endpoint, f"--storage={setting}", status=None)
    assert done.returncode != 0
    assert cause in done.stderr
    assert "hush" not in done.stderr + done.stdout


@only_azure
def test_an_accounts_key_is_not_used_for_another(proxy):
    with pytest.raises(lakedex.InvalidArgumentError, match="Azure needs credentials"):
        lakedex.open(
            "abfss://lake@other.dfs.core.windows.net/t",
            storage_options={"azure_endpoint": proxy.endpoint},
        )
    assert proxy.requests == []


@only_azure
def test_a_redirect_gets_no_signature(proxy, upload):
    uri, _ = upload("parquet")
    with s3.Mock(lambda request: s3.error_reply(403, "Denied"), host="127.0.0.2") as other:
        proxy.answer = lambda request: (307, {"location": f"{other.endpoint}/moved"}, b"")
        for secret in ({}, {"azure_sas_token": clouds.signature()}, {"azure_token": "hush"}):
            with pytest.raises(lakedex.Error, match="a host that gets no keys"):
                lakedex.open(uri, storage_options=secret)
    assert not re.search("authorization|sig=|hush", str(other.requests))
