"""Results, queries and tables in the forms that Python's data libraries have them."""

import pickle
import subprocess
import sys

import lance
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from deltalake import DeltaTable
from pypaimon.common.file_io import FileIO
from pypaimon.common.options import Options
from pypaimon.table.file_store_table import FileStoreTable

import lakedex
from lakedex._stock import locate
from support import s3
from support.memory_s3 import MemoryS3
from support.searches import QUERIES
from support.tables import make_rows, table_format, vector_array


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    rows = make_rows(300).append_column("note", pa.array(["<b>\n" + "x" * 99] * 300))
    return table_format("parquet").create(tmp_path_factory.mktemp("table"), rows)


@pytest.fixture
def table(stock):
    return lakedex.open(stock.uri)


CALLS = {
    "search": lambda table: table.search("embedding", QUERIES, 3, select="id"),
    "within": lambda table: table.search("embedding", QUERIES, within=4, select="id"),
    "nothing": lambda table: table.search("embedding", QUERIES, where="id < 0"),
    "join": lambda table: table.join("embedding", k=2),
    "query": lambda table: table.query("id < 25", select=["id", "category"]),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_way_of_reading_gives_the_same_rows(table, call):
    expected = pa.table(call(table))
    rows = expected.to_pylist()
    for result in (call(table), pickle.loads(pickle.dumps(call(table)))):
        assert type(result) is type(call(table)) and result.report["version"] == table.version
        assert repr(result).splitlines()[1].split() == expected.column_names
        assert result.to_arrow().equals(expected)
        assert (bool(result), len(result)) == (bool(rows), len(rows))
        assert list(result) == result.to_list() == rows
        assert result.to_pandas().to_dict("records") == result.to_polars().to_dicts() == rows
        assert pl.DataFrame(result).to_dicts() == rows


def test_hits_keep_their_matrices_through_pickle(table):
    hits = table.search("embedding", QUERIES, where="id < 3")
    copy = pickle.loads(pickle.dumps(hits))
    for buffer in ("row_ids", "distances", "counts"):
        assert getattr(copy, buffer).tolist() == getattr(hits, buffer).tolist()
    with pytest.raises(lakedex.InvalidArgumentError, match="give `k`"):
        np.asarray(table.search("embedding", QUERIES, within=1).row_ids)


def test_a_preview_is_short_and_safe(table):
    hits = table.search("embedding", QUERIES, select=["note", "embedding"])
    lines = repr(hits).splitlines()
    assert lines[0] == "<lakedex.Hits: 200 rows for 20 queries>"
    assert len(lines) == 13 and max(map(len, lines)) < 120 and "<b>\\nxxx" in lines[2]
    assert "&lt;b&gt;" in hits._repr_html_() and hits._repr_html_().count("<tr>") == 12
    assert repr(table.query("id = 4", select="id")) == (
        "<lakedex.Rows: 1 row>\n_row_id  id\n      4   4"
    )


def test_without_pyarrow(stock):
    script = f"""
import sys; sys.modules["pyarrow"] = None
import lakedex, polars
table = lakedex.open({stock.uri!r})
hits = table.search("embedding", polars.Series([[0.0] * 16]))
print(len(hits), repr(hits), repr(table.query()), hits.to_polars().height)
hits.to_list()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.startswith("10 <lakedex.Hits: 10 rows for 1 query> <lakedex.Rows: read")
    assert done.stdout.endswith(" 10\n") and "pip install pyarrow" in done.stderr


FIXED = vector_array(QUERIES)
FORMS = {
    "fixed": FIXED,
    "sliced": vector_array(np.vstack([QUERIES[:3], QUERIES]), fixed=False)[3:],
    "chunked doubles": pa.chunked_array([FIXED[:5], FIXED[5:]]).cast(pa.large_list(pa.float64())),
    "tensors": pa.FixedShapeTensorArray.from_numpy_ndarray(QUERIES),
    "table": pa.table({"text": ["a"] * 20, "v": FIXED}),
    "named column": pa.record_batch({"other": FIXED[::-1], "embedding": FIXED}),
    "table of numbers": pa.table({f"x{at}": QUERIES[:, at] for at in range(16)}),
    "pandas column": pd.Series(list(QUERIES), index=range(40, 0, -2)),
    "pandas frame": pd.DataFrame({"id": range(20), "v": list(QUERIES)}, index=list("ab") * 10),
    "pandas numbers": pd.DataFrame(QUERIES, index=list("ab") * 10),
    "polars column": pl.Series(QUERIES),
    "polars frame": pl.DataFrame({"id": range(20), "v": QUERIES.tolist()}),
}


@pytest.mark.parametrize("queries", FORMS.values(), ids=FORMS)
def test_queries_as_columns_and_tables(table, queries):
    expected = table.search("embedding", QUERIES).to_arrow()
    assert table.search("embedding", queries).to_arrow().equals(expected)


def test_one_arrow_vector_and_a_querys_rows_are_queries(table):
    expected = table.search("embedding", QUERIES[0]).to_list()
    for query in (FIXED[0], pa.array(QUERIES[0]), pd.Series(QUERIES[0])):
        assert table.search("embedding", query).to_list() == expected
    assert table.search("embedding", table.query("id < 3"), 1).row_ids.tolist() == [[0], [1], [2]]
    assert len(table.search("embedding", FIXED[:0])) == 0


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        (pa.array([[1.0], None]), "query 1 is null"),
        (pa.array([[1.0], [2], [1, 2]]), "query 2 does not have 1 values"),
        (pa.array([[1.0, 2], [2, None]]), "query 1 has a value that is null"),
        (pa.table({"a": FIXED, "b": FIXED}), "in the columns a, b; pass one"),
        (pa.table({"text": ["a"]}), r"none of the queries' columns holds vectors: text \(string\)"),
    ],
)
def test_faulty_arrow_queries_are_named(table, queries, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.search("embedding", queries)


def count(table):
    return table.query(count=True).report["count"]


def test_a_lance_dataset_opens_at_its_version(tmp_path):
    stock = table_format("lance").create(tmp_path, make_rows(300))
    first = stock.stock()
    stock.append(make_rows(5, first_id=300))
    assert (lakedex.open(first).version, count(lakedex.open(first))) == (1, 300)
    assert count(lakedex.open(first, at=2)) == count(lakedex.open(first, refresh_every=9)) == 305
    branch = stock.stock().create_branch("side")
    branch.delete("id < 100")
    assert count(lakedex.open(branch)) == 205
    table = lakedex.Session().open(stock.stock())
    table.build_index("embedding")
    assert table.search("embedding", QUERIES).report["rows_scanned_exactly"] == 0


def test_a_paimon_table_opens_at_its_version(tmp_path):
    stock = table_format("paimon").create(tmp_path, make_rows(10))
    paimon = stock.catalog.get_table(stock.identifier)
    paimon.create_tag("first")
    stock.append(make_rows(5, first_id=10))
    assert count(lakedex.open(paimon)) == 15
    for options in ({"scan.snapshot-id": "1"}, {"scan.tag-name": "first"}):
        assert count(lakedex.open(paimon.copy(options))) == 10
    paimon.branch_manager().create_branch("side", "first")
    with pytest.raises(lakedex.UnsupportedError, match="branch 'side'"):
        lakedex.open(stock.catalog.get_table(f"{stock.identifier}$branch_side"))


@pytest.mark.parametrize("format", ["iceberg", "delta"])
def test_other_tables_open_at_their_version(format, tmp_path):
    stock = table_format(format).create(tmp_path / "a b", make_rows(300))
    first = stock.catalog.load_table("db.t") if format == "iceberg" else stock.table
    stock.append(make_rows(5, first_id=300))
    assert (count(lakedex.open(first)), count(lakedex.open(stock.table))) == (300, 305)
    table = lakedex.open(stock.table)
    table.build_index("embedding")
    assert table.search("embedding", QUERIES).report["rows_scanned_exactly"] == 0


@pytest.mark.parametrize("format", ["lance", "delta", "paimon"])
def test_a_table_object_brings_its_s3_settings(format, tmp_path):
    stock = table_format(format).create(tmp_path, make_rows(30))
    uri = f"s3://{s3.BUCKET}/rows"
    with MemoryS3() as server:
        server.upload(stock.path, "rows")
        keys = {"aws_access_key_id": s3.KEY, "aws_secret_access_key": s3.SECRET}
        options = {**keys, "endpoint": server.endpoint, "region": s3.REGION, "allow_http": "true"}
        if format == "paimon":
            names = ["accessKeyId", "accessKeySecret", "endpoint", "region"]
            values = [s3.KEY, s3.SECRET, server.endpoint, s3.REGION]
            options = {f"fs.s3.{name}": value for name, value in zip(names, values, strict=True)}
            local, files = (
                stock.catalog.get_table(stock.identifier),
                FileIO.get(uri, Options(options)),
            )
            table = FileStoreTable(files, local.identifier, uri, local.table_schema)
        else:
            table = {"lance": lance.dataset, "delta": DeltaTable}[format](
                uri, storage_options=options
            )
        assert locate(table).storage_options["endpoint"] == server.endpoint
        assert count(lakedex.open(table)) == 30


def test_other_objects_are_no_tables():
    with pytest.raises(lakedex.InvalidArgumentError, match=r"LanceDataset.*not Table"):
        lakedex.open(make_rows(1))
