"""A Paimon table that a REST catalog manages, beside pypaimon as the catalog's other client."""

import json
import os
import random
import shutil
import subprocess
from contextlib import suppress

import pytest
from pypaimon import CatalogFactory

import lakedex
from support.catalogs import CLIENT, CLIENT_SECRET, PaimonCatalog, damaged_copies
from support.command import tool
from support.histories import assert_answers, assert_same_rows, assert_survives, build_indexes
from support.paimon import PaimonTable
from support.tables import clustered_vectors, make_rows, nearest

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")
TOKEN = "a-token"
MODE = "vector-index.search-mode"


class ManagedTable(PaimonTable):
    """pypaimon reaches it through the catalog alone."""

    identifier = "db.docs"

    def __init__(self, server):
        super().__init__(server.stock.path)
        self.server = server

    @property
    def catalog(self):
        self.server.flush()  # pypaimon reads some things from the files
        options = {"uri": self.server.endpoint, "token.provider": "bear", "token": TOKEN}
        return CatalogFactory.create({"metastore": "rest", "warehouse": "lake", **options})


@pytest.fixture
def server(tmp_path):
    with PaimonCatalog(PaimonTable.create(tmp_path, make_rows(300))) as server:
        server.tokens = {TOKEN}
        yield server


@pytest.fixture
def stock(server):
    return ManagedTable(server)


def by_name(server, name="db.docs", **keywords):
    options = {"token": TOKEN, "warehouse": "lake"}
    return lakedex.open(name, catalog=server.endpoint, catalog_options=options, **keywords)


def guarded_files(stock):
    """Those that only the catalog may write."""
    paths = [*stock.path.glob("snapshot/*"), *stock.path.glob("schema/*")]
    return {path: path.read_bytes() for path in paths}


def test_commits_and_options_go_through_the_catalog(server, stock):
    server.flush()
    before, table = guarded_files(stock), by_name(server)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(server, "flush", lambda: None)
        report = table.build_index("embedding", type="ivf-flat", options={"nlist": 4})
    assert (report["location"], report["version"], server.snapshot["id"]) == ("paimon", 2, 2)
    assert guarded_files(stock) == before
    assert server.schema["options"][MODE] == "full"
    assert server.snapshot["schemaId"] == server.schema["id"] == 1
    assert table.gc(older_than=0)["files"] == []
    rows = server.stock.read()
    assert assert_answers(by_name(server), rows) == 0

    query = clustered_vectors(1, seed=99)
    assert stock.options()[MODE] == "full"
    assert [entry["_INDEX_TYPE"] for entry in stock.index_entries()] == ["ivf-flat"]
    found = stock.search("embedding", query, 5, options={"ivf.nprobe": "4"})
    assert found == nearest(rows, query, 5)[0].tolist()
    table.drop_index("embedding")
    assert MODE not in server.schema["options"]
    assert by_name(server).info()["indexes"] == []


def test_a_table_is_followed_through_its_life(server, stock):
    table = by_name(server)
    build_indexes(table)
    first, rows = table.version, stock.read()
    stock.append(make_rows(100, first_id=300))
    assert_survives(table, stock.read())
    stock.delete(range(10, 40))
    assert_survives(table, stock.read())
    assert table.version == server.snapshot["id"]
    assert_answers(by_name(server, at=first), rows)
    assert server.count("/namespaces/db/tables/docs") == 2  # once for each session


def test_files_that_the_catalog_did_not_accept_are_not_read(server):
    rows = server.stock.read()
    server.stock.append(make_rows(100, first_id=300))
    server.write("schema/schema-1", {**server.schema, "id": 1, "fields": []})
    assert_same_rows(by_name(server), rows)
    with pytest.raises(lakedex.NotFoundError, match="newest snapshot is 1"):
        by_name(server, at=2)


def test_a_commit_that_loses_a_race_is_made_again(server, stock):
    server.before_commit = lambda: stock.append(make_rows(100, first_id=300))
    report = by_name(server).build_index("embedding", type="ivf-flat", options={"nlist": 4})
    assert (report["version"], server.count("/commit", "POST")) == (3, 3)
    assert assert_answers(by_name(server), stock.read()) == 100
    assert by_name(server).gc(older_than=0)["files"] == []


@pytest.mark.parametrize("reply", [None, (503, {}, b""), (200, {}, b"{}")], ids=str)
@pytest.mark.parametrize("writer_follows", [False, True])
def test_a_commit_whose_reply_is_lost_counts_once(server, stock, reply, writer_follows):
    def answer(request):
        given = server.serve(request)
        if not request.path.endswith("/commit"):
            return given
        server.answer = server.serve
        if writer_follows:
            stock.append(make_rows(100, first_id=300))
        return reply

    server.answer = answer
    report = by_name(server).build_index("embedding", type="ivf-flat", options={"nlist": 4})
    assert (report["version"], server.snapshot["id"]) == (2, 2 + writer_follows)
    assert assert_answers(by_name(server), stock.read()) == 100 * writer_follows


@pytest.mark.parametrize("ending", ["/commit", "/docs"])
def test_a_refusal_leaves_the_table_as_it_was(server, stock, ending):
    def answer(request):
        is_refused = request.method == "POST" and request.path.endswith(ending)
        return server.error(403, "read only") if is_refused else server.serve(request)

    options, server.answer = server.schema["options"], answer
    with pytest.raises(lakedex.Error, match=r"catalog.*403.*read only"):
        by_name(server).build_index("embedding")
    assert (server.snapshot["id"], server.schema["options"]) == (1, options)
    assert by_name(server).build_index("embedding", sidecar=True)["location"] == "sidecar"
    by_name(server).gc(older_than=0)
    assert not list(stock.path.glob("manifest/index-*"))


def test_a_table_that_is_made_again_gets_no_commit(server):
    table = by_name(server)
    server.before_commit = lambda: setattr(server, "id", "second")
    with pytest.raises(lakedex.Error, match="did not commit"):
        table.build_index("embedding")
    assert server.snapshot["id"] == 1


def test_its_path_is_refused_for_changes(server, stock, tmp_path):
    by_name(server).build_index("embedding")
    stock.append(make_rows(100, first_id=300))
    server.flush()
    before, table = guarded_files(stock), lakedex.open(stock.path)
    calls = [table.gc, lambda: table.drop_index("embedding")]
    for call in [*calls, lambda: table.build_index("embedding", replace=True)]:
        with pytest.raises(lakedex.InvalidArgumentError, match=f"db.docs with.*{server.endpoint}"):
            call()
    with suppress(lakedex.InvalidArgumentError):
        table.optimize()
    assert table.build_index("price", sidecar=True)["committed"]
    assert guarded_files(stock) == before
    shutil.copytree(stock.path, tmp_path / "copy")
    assert lakedex.open(tmp_path / "copy").drop_index("embedding")["committed"]


def test_pypaimons_table_brings_its_catalog(server, stock):
    assert lakedex.open(stock.stock()).build_index("embedding")["location"] == "paimon"
    assert server.snapshot["commitUser"].startswith("lakedex-")
    for catalog in (None, f"{server.endpoint}/another"):
        with pytest.raises(lakedex.InvalidArgumentError, match="not this session's"):
            lakedex.Session(catalog=catalog).open(stock.stock())
    assert by_name(server).session.open(stock.stock()).version == 2


def test_an_external_table_is_committed_to_in_its_files(server):
    server.is_external = True
    assert by_name(server).build_index("embedding")["version"] == server.stock.version == 2
    assert server.count("/commit", "POST") + server.count("/snapshot") == 0
    assert server.schema["options"][MODE] == "full"


def test_an_empty_table(tmp_path):
    with PaimonCatalog(PaimonTable.create(tmp_path, make_rows(0))) as server:
        assert by_name(server).info()["rows"] == 0


def test_what_cannot_be_read_is_refused_by_name(server):
    with pytest.raises(lakedex.NotFoundError, match="Table dogs does not exist"):
        by_name(server, "db.dogs")
    session = by_name(server).session
    for name in ("db.docs$branch_b", "a.b.docs"):
        with pytest.raises(lakedex.InvalidArgumentError, match=r"DATABASE\.TABLE"):
            session.open(name)
    for key, value in [("query-auth.enabled", "true"), ("type", "format-table")]:
        server.schema["options"] = {key: value}
        with pytest.raises(lakedex.UnsupportedError, match=key):
            by_name(server)


@pytest.mark.parametrize("kind", ["config", "table", "snapshot"])
def test_damaged_replies_are_errors_when_sanitized(server, cli, kind):
    words = ["query", "db.docs", "--count", "--catalog", server.endpoint]
    replies, server.tokens = {}, None
    server.edit = replies.setdefault
    cli(*words)
    statuses = set()
    for damaged in list(damaged_copies(replies[kind]))[::5]:
        server.edit = lambda at, reply, new=damaged: at == kind and reply.update(new)
        done = cli(*words, status=None)
        assert done.returncode in (0, 1, 2), (json.dumps(damaged), done.stderr)
        is_empty = damaged == {"snapshot": None}
        assert done.returncode or json.loads(done.stdout)["count"] == (0 if is_empty else 300)
        statuses.add(done.returncode)
    assert len(statuses) > 1


@pytest.mark.parametrize("fault", ["allocation", "json-allocation"])
def test_a_commit_that_runs_out_of_memory_is_whole_or_absent(server, fault, tmp_path):
    """With LAKEDEX_FAULTS set, at the first allocation from each call stack."""
    by_name(server).build_index("embedding", type="ivf-flat", options={"nlist": 4})
    server.flush()
    state, rows = (server.snapshot, server.schema), server.stock.read()
    shutil.copytree(server.stock.path, tmp_path / "saved")
    words = ["db.docs", "drop", "embedding", "--catalog", server.endpoint]
    words += ["--catalog.credential", f"{CLIENT}:{CLIENT_SECRET}"]

    def run(point):
        server.snapshot, server.schema = state
        shutil.rmtree(server.stock.path)
        shutil.copytree(tmp_path / "saved", server.stock.path)
        command = [tool("run_with_fault"), fault, str(point), *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
        return [line.split("\t") for line in done.stdout.splitlines()]

    stacks = [line[1] for line in run(-1) if line[0] == "point"]
    assert server.snapshot["id"] == 3
    points = sorted(map(stacks.index, set(stacks)))
    for point in points if "LAKEDEX_FAULTS" in os.environ else random.Random(1).sample(points, 15):
        _, status, leaks, message = run(point)[-1]
        assert leaks == "0", (point, message)
        assert status == "0" or (status, "out of memory" in message) == ("7", True), (
            point,
            message,
        )
        is_committed = server.snapshot["id"] == 3
        if "may have been committed" not in message:
            assert is_committed == (status == "0" or "was committed" in message), (point, message)
        assert assert_answers(by_name(server), rows) == 300 * is_committed
