"""The DuckDB extension: from Python in the newest DuckDB, and in the shell of the oldest."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.builds import make_table
from support.peers import require_module
from support.sample import sample_rows
from support.tables import clustered_vectors, each_format, make_rows, table_format, vector_array

duckdb = require_module("duckdb")
VECTOR = [1.0, 0.0, 0.0, 1.0]
BATCH = clustered_vectors(3, 4, seed=5).tolist()
TEXTS = ["document 7", "12", "document"]


def connect():
    offline = {"autoinstall_known_extensions": False}
    return lakedex.duckdb.load(
        duckdb.connect(config={"allow_unsigned_extensions": True, **offline})
    )


@pytest.fixture
def sql():
    with connect() as connection:
        yield connection


def shell_command(script):
    program = Path(require_module("duckdb_cli").__file__).with_name("duckdb")
    load = f"SET autoinstall_known_extensions = false; LOAD '{lakedex.duckdb.extension_path()}';"
    return [program, "-unsigned", "-json", "-c", load + script]


def write(folder, rows):
    folder.mkdir(exist_ok=True)
    pq.write_table(rows, folder / "part-0.parquet")
    return str(folder)


@pytest.fixture(scope="module")
def docs(tmp_path_factory):
    uri = write(tmp_path_factory.mktemp("sql") / "docs", sample_rows(5000))
    table = lakedex.open(uri)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 8})
    table.build_index("title", type="text")
    table.build_index("price")
    return uri


def call(sql, function, *operands, columns="*", **named):
    arguments = ["?"] * len(operands) + [f'"{name}" := ?' for name in named]
    statement = f"SELECT {columns} FROM lakedex_{function}({', '.join(arguments)})"
    return sql.execute(statement, [*operands, *named.values()]).to_arrow_table().to_pylist()


def report(sql, *operands, **named):
    return json.loads(call(sql, *operands, explain=True, **named)[0]["report"])


def in_python(named):
    names = {"vector": "queries", "param": "params", "option": "options"}
    return {"select": "*"} | {names.get(name, name): value for name, value in named.items()}


@pytest.mark.parametrize(
    ("column", "named"),
    [
        ("embedding", {"vector": VECTOR}),
        ("embedding", {"queries": BATCH, "k": 1500, "select": ["title"], "option": {"nprobe": 8}}),
        ("embedding", {"queries": BATCH, "within": 0.5, "exact": True}),
        ("embedding", {"like_row": 3, "exclude_self": True, "offset": 2, "k": None}),
        ("embedding", {"vector": VECTOR, "group_by": "lang", "timeout": timedelta(minutes=5)}),
        ("embedding", {"vector": VECTOR, "where": "lang IN $l", "param": {"l": ["de", "it's"]}}),
        ("embedding", {"queries": BATCH, "text": TEXTS, "text_column": "title"}),
        ("title", {"text": "document 12", "match": "all", "select": []}),
        ("title", {"text": TEXTS, "k": 2}),
    ],
)
def test_a_search_answers_as_python_does(sql, docs, column, named):
    expected = pa.table(lakedex.open(docs).search(column, **in_python(named))).to_pylist()
    assert expected and call(sql, "search", docs, column, **named) == expected


def test_an_empty_batch_has_no_rows(sql, docs):
    for query in ("'embedding', queries := []", "'title', text := []"):
        assert sql.execute(f"FROM lakedex_search(?, {query})", [docs]).fetchall() == []


def test_indexes_are_used(sql, docs):
    found = report(sql, "search", docs, "embedding", vector=VECTOR, option={"nprobe": 2})
    assert (found["effort"], found["rows_scanned_exactly"]) == (2, 0)
    found = report(sql, "query", docs, where="price = 3")
    assert found["filter_indexes"] and found["rows_scanned"] == 0


def test_joins_and_queries(sql, docs, tmp_path):
    table, left = lakedex.open(docs), write(tmp_path / "left", sample_rows(30))
    assert (
        call(sql, "join", docs, "embedding", k=1)
        == table.join("embedding", k=1, select="*").to_list()
    )
    named = {"k": 2, "where": "lang = 'de'", "select": ["id"]}
    expected = lakedex.open(left).join("embedding", table, **named).to_list()
    assert call(sql, "join", left, "embedding", other=docs, **named) == expected
    assert call(sql, "query", docs, where="price < 70") == table.query("price < 70").to_list()
    assert call(sql, "query", docs, where="lang = 'en'", count=True) == [{"count": 1250}]
    assert call(sql, "query", docs, limit=7, columns="count(*) n") == [{"n": 7}]


def test_rows_join_with_other_tables(sql, docs):
    joined = f"""SELECT p.id FROM lakedex_search('{docs}', 'embedding', vector := {VECTOR},
                 exact := true) JOIN '{docs}/part-0.parquet' p USING (title) ORDER BY _distance"""
    scanned = (
        f"SELECT id FROM '{docs}/*.parquet' ORDER BY list_distance(embedding, {VECTOR}) LIMIT 10"
    )
    assert sql.execute(joined).fetchall() == sql.execute(scanned).fetchall()


def test_info(sql, docs, tmp_path):
    rows = call(sql, "info", docs)
    assert {
        (row["column_name"], row["type"], row["covered_rows"], row["segments"]) for row in rows
    } == {
        ("embedding", "ivf-flat", 5000, 1),
        ("title", "text", 5000, 1),
        ("price", "btree", 5000, 1),
    }
    assert json.loads(rows[0]["report"])["indexes"] == lakedex.open(docs).info()["indexes"]
    (row,) = call(sql, "info", write(tmp_path / "bare", sample_rows(9)))
    assert (row["format"], row["table_rows"], row["type"]) == ("parquet", 9, None)


@each_format()
def test_each_statement_sees_the_newest_version(sql, format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    sql.execute(f"PREPARE counting AS SELECT count(*) FROM lakedex_query('{stock.uri}')")
    assert sql.execute("EXECUTE counting").fetchall() == [(250,)]
    stock.append(make_rows(10, first_id=250))
    assert sql.execute("EXECUTE counting").fetchall() == [(260,)]
    named = {"vector": [0.0] * 16}
    assert report(sql, "search", stock.uri, "embedding", **named)["rows_scanned_exactly"] == 260
    lakedex.open(stock.uri).build_index("embedding")
    assert report(sql, "search", stock.uri, "embedding", **named)["rows_scanned_exactly"] == 0


def test_a_version_stays_and_refresh_every_waits(sql, tmp_path):
    stock = make_table(table_format("paimon"), tmp_path, parts=1)
    for first_id in (250, 260):
        assert call(sql, "query", stock.uri, count=True, at=1) == [{"count": 250}]
        assert call(sql, "query", stock.uri, count=True, refresh_every="1h") == [{"count": 250}]
        stock.append(make_rows(10, first_id=first_id))


def test_a_relative_path_follows_the_working_folder(sql, tmp_path, monkeypatch):
    for rows in range(1, 8):  # more than there are sessions
        (tmp_path / str(rows)).mkdir()
        monkeypatch.chdir(tmp_path / str(rows))
        write(Path("t"), sample_rows(rows))
        assert call(sql, "query", "t", count=True) == [{"count": rows}]


def test_tables_stay_warm(sql, docs, tmp_path):
    def bytes_read():
        def counter():
            return int(Path("/proc/self/io").read_text().split()[1])

        before = counter()
        call(sql, "query", uri, where="id IN (5, 70000)")
        return counter() - before

    uri = write(tmp_path / "t", make_rows(100_000))
    call(sql, "query", docs, limit=1)
    first, *_, last = (bytes_read() for _ in range(4))
    assert last < first / 10


def test_only_the_projected_columns_are_read(sql, tmp_path):
    uri = write(tmp_path / "t", sample_rows())
    file = Path(uri, "part-0.parquet")
    with file.open("r+b") as damaged:
        damaged.seek(pq.read_metadata(file).row_group(0).column(1).dictionary_page_offset)
        damaged.write(b"\xff" * 64)
    assert len(call(sql, "search", uri, "embedding", vector=VECTOR, columns="price, id")) == 10
    assert len(call(sql, "query", uri, columns="lang")) == 2000
    assert len(sql.execute(f"DESCRIBE FROM lakedex_query('{uri}')").fetchall()) == 6
    with pytest.raises(duckdb.Error, match="part-0"):
        call(sql, "query", uri, columns="title")


def every_type():
    point = pa.struct(
        [("x", pa.int8()), ("tags", pa.list_(pa.string())), ("v", pa.list_(pa.int16(), 2))]
    )
    moment = datetime(1960, 2, 3, 4, 5, 6)
    samples = [
        (pa.bool_(), [True, False]),
        *(
            (pa.type_for_alias(f"{u}int{bits}"), [7, 127])
            for u in ("", "u")
            for bits in (8, 16, 32, 64)
        ),
        (pa.float16(), np.float16([-1.5, 6e-8, np.inf])),
        (pa.float32(), [0.1]),
        (pa.float64(), [-1e300]),
        *((pa.decimal128(digits, 2), [Decimal("-12.34"), Decimal(5)]) for digits in (4, 9, 18, 38)),
        (pa.date32(), [moment.date()]),
        (pa.time32("ms"), [time_of_day(1, 2, 3)]),
        (pa.time64("us"), [time_of_day(23, 2, 3, 4)]),
        *(
            (pa.timestamp(unit, zone), [moment])
            for unit in ("ms", "us", "ns")
            for zone in (None, "UTC")
        ),
        (pa.string(), ["", "né\0e", "longer than twelve bytes"]),
        (pa.binary(), [b"\xff\0", b""]),
        (pa.binary(3), [b"abc"]),
        (pa.list_(pa.list_(pa.int32())), [[], [[1, None], None, [2] * 9]]),
        (pa.map_(pa.string(), pa.int64()), [[("a", 1), ("b", None)], []]),
        (pa.list_(point), [[{"x": 1, "tags": ["a", None], "v": [1, 2]}, {"v": [3, None]}]]),
        (pa.struct([("a", pa.struct([("b", pa.string())]))]), [{"a": {"b": "c"}}, {}]),
    ]
    return pa.table(
        {
            f"c{at}": pa.array(([*values, None] * 2500)[:5000], type)
            for at, (type, values) in enumerate(samples)
        }
    )


def test_every_type_is_as_duckdb_reads_it_itself(sql, tmp_path):
    uri = write(tmp_path / "t", every_type())
    differing = f"""SELECT count(*) AS n FROM (FROM lakedex_query('{uri}') EXCEPT
        SELECT file_row_number, * EXCLUDE file_row_number
        FROM read_parquet('{uri}/*', file_row_number = true))"""
    assert sql.execute(differing).fetchall() == [(0,)]
    assert len(call(sql, "query", uri)) == 5000
    assert json.loads(subprocess.check_output(shell_command(differing))) == [{"n": 0}]


def test_types_that_parquet_does_not_keep(sql, tmp_path):
    columns = {
        "span": pa.array([timedelta(seconds=-90), None], pa.duration("s")),
        "pair": pa.array([None, [1.0, 2.0]], pa.list_(pa.float32(), 2)),
        "moment": pa.array([None, datetime(2020, 1, 2)], pa.timestamp("s")),
        "nothing": pa.nulls(2),
    }
    require_module("lance").write_dataset(pa.table(columns), tmp_path / "t.lance")
    found = sql.execute(
        f"SELECT span, pair, moment, nothing FROM lakedex_query('{tmp_path}/t.lance')"
    )
    assert found.fetchall() == [
        (timedelta(seconds=-90), None, None, None),
        (None, (1, 2), datetime(2020, 1, 2), None),
    ]


@pytest.mark.parametrize(
    "value",
    [
        'a"\\\n\0b',
        "né",
        b"\0\xff",
        Decimal("-0.25"),
        2**63 - 1,
        1e-7,
        True,
        date(2020, 1, 2),
        datetime(2020, 1, 2, 3),
    ],
)
def test_a_parameter_keeps_its_value(sql, tmp_path, value):
    uri = write(tmp_path / "t", pa.table({"x": [None, value]}))
    assert call(sql, "query", uri, where="x = $x", param={"x": value}, columns="_row_id") == [
        {"_row_id": 1}
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("k := 3", "there is no query"),
        ("vector := [1, 2]", "length 2"),
        ("vector := [1, NULL, 0, 1]", "query 0 holds a NULL"),
        ("queries := [[1, 0, 0, 1], NULL]", "query 1 is NULL"),
        ("queries := [[1, 0, 0, 1], [1]]", "query 1 has length 1"),
        ("vector := [1], queries := [[1]]", "not both"),
        ("like_row := 1, k := 'many'", "many"),
        ("like_row := 1, k := [1, 2]", "k must be a single value"),
        ('like_row := 1, "where" := NULL', "where is NULL"),
        ("like_row := 1, \"where\" := 'id > 0' || chr(0) || ' AND id < 3'", "NUL character"),
        ("like_row := 1, \"select\" := ['titel']", "title"),
        ("like_row := 1, option := 'nprobe=3'", "struct or a map"),
        ("like_row := 1, option := MAP {'nprob': 3}", "nprobe"),
        ("text := ['a', NULL]", "item 2 of text is NULL"),
        ("like_row := 1, memory := 'lots'", "lots"),
    ],
)
def test_a_wrong_call_names_its_cause(sql, docs, arguments, message):
    with pytest.raises(duckdb.Error, match=message):
        sql.execute(f"FROM lakedex_search('{docs}', 'embedding', {arguments})").fetchall()


def test_a_table_that_is_gone(sql, tmp_path):
    uri = write(tmp_path / "t", sample_rows(5))
    assert len(call(sql, "query", uri)) == 5
    shutil.rmtree(uri)
    with pytest.raises(duckdb.Error, match=uri):
        call(sql, "query", uri)
    assert len(call(sql, "query", write(tmp_path / "t", sample_rows(6)))) == 6


@pytest.mark.parametrize(
    "setting", ["enable_external_access = false", "disabled_filesystems = 'LocalFileSystem'"]
)
def test_duckdbs_limits_on_access_hold(sql, docs, setting):
    sql.execute(f"PREPARE earlier AS FROM lakedex_query('{docs}'); EXECUTE earlier; SET {setting}")
    for statement in (
        "EXECUTE earlier",
        f"FROM lakedex_info('{docs}')",
        f"FROM lakedex_join('{docs}', 'embedding')",
        f"FROM lakedex_search('{docs}', 'embedding', like_row := 1)",
    ):
        with pytest.raises(duckdb.Error, match=setting.split()[0]):
            sql.execute(statement).fetchall()
    done = subprocess.run(
        shell_command(f"SET {setting}; FROM lakedex_info('{docs}')"), capture_output=True, text=True
    )
    assert "may not read tables" in done.stderr


def test_connections_search_at_once(sql, docs):
    def search(number):
        with sql.cursor() as own:
            return call(
                own,
                "search",
                docs,
                "embedding",
                like_row=number,
                k=1,
                threads=1 + number % 6,
                columns="id",
            )

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(search, range(60))) == [[{"id": number}] for number in range(60)]


def test_closing_the_database_ends_its_threads(docs):
    def count():
        return len(os.listdir("/proc/self/task"))

    with connect() as connection:
        call(connection, "query", docs, limit=1)
    before = count()
    with connect() as connection:
        call(connection, "query", docs, limit=1, refresh_every="1h")
    assert count() <= before


def test_a_warning_is_printed_once(sql, docs, capfd):
    for _ in range(2):
        call(sql, "search", docs, "embedding", like_row=1, recall=0.5, option={"nprobe": 1})
    assert capfd.readouterr().err.count("lakedex: warning: the target recall is ignored") == 1


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """A statement whose first row takes minutes."""
    vectors = np.random.default_rng(0).random((1_000_000, 8), np.float32)
    uri = write(tmp_path_factory.mktemp("long") / "t", pa.table({"v": vector_array(vectors)}))
    return f"SELECT count(*) FROM lakedex_join('{uri}', 'v', k := 1, exact := true, threads := 1)"


def interrupt_when_busy(pid):
    def seconds():
        return int(Path(f"/proc/{pid}/stat").read_text().split()[13]) / os.sysconf("SC_CLK_TCK")

    start, deadline = seconds(), time.monotonic() + 60
    while seconds() < start + 0.7 and time.monotonic() < deadline:
        time.sleep(0.05)
    os.kill(pid, signal.SIGINT)


def test_ctrl_c_cancels_in_python(endless):
    short = endless.replace("k := 1", "k := 1, \"where\" := '_row_id < 5'")
    script = f"""
import duckdb, lakedex, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
sql = lakedex.duckdb.load(duckdb.connect(config={{"allow_unsigned_extensions": True}}))
print(flush=True)
try:
    try:
        sql.execute({endless!r}).fetchall()
    except (duckdb.Error, RuntimeError) as error:
        print(error)
except KeyboardInterrupt:
    print("interrupted")
print(sql.execute({short!r}).fetchall())
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
    ) as child:
        try:
            child.stdout.readline()
            interrupt_when_busy(child.pid)
            lines = child.communicate(timeout=30)[0].splitlines()
        finally:
            child.kill()
    assert "interrupted" in lines[-2] and lines[-1] == "[(5,)]"


def test_ctrl_c_cancels_in_the_shell(endless):
    with subprocess.Popen(
        shell_command(endless), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as child:
        try:
            interrupt_when_busy(child.pid)
            assert "count" not in child.communicate(timeout=30)[0]
        finally:
            child.kill()
    assert child.returncode >= 0


def test_the_shell_searches(docs):
    statement = f"""SELECT id FROM lakedex_search('{docs}', 'embedding', queries := {BATCH}, k := 2,
                    "where" := 'lang = $l', param := {{l: 'fr'}})"""
    expected = lakedex.open(docs).search("embedding", BATCH, 2, where="lang = 'fr'", select="id")
    assert (
        json.loads(subprocess.check_output(shell_command(statement)))
        == pa.table(expected).select(["id"]).to_pylist()
    )


def test_loading_needs_unsigned_extensions():
    with pytest.raises(lakedex.InvalidArgumentError, match="allow_unsigned_extensions"):
        lakedex.duckdb.load(duckdb.connect())
