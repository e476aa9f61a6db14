"""An index's type, metric and options last until it is dropped, whatever happens to its rows."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.builds import QUERIES, assert_index_answers, index_files, make_table, only_index
from support.tables import each_format, make_rows, nearest, table_format

FOLDER, LANCE, PAIMON = map(table_format, ["parquet", "lance", "paimon"])
COSINE = {"type": "ivf-flat", "metric": "cosine", "options": {"nlist": 3}}


def build(stock, **keywords):
    return lakedex.open(stock.uri).build_index("embedding", **{**COSINE, **keywords})


def assert_ranks_by(stock, metric, rows=None, **keywords):
    table = lakedex.open(stock.uri, **keywords)
    truth, _ = nearest(stock.read() if rows is None else rows, QUERIES, 10, metric=metric)
    for hits in (
        table.search("embedding", QUERIES, exact=True),
        table.search("embedding", QUERIES, recall=1),
    ):
        assert hits.report["metric"] == metric
        np.testing.assert_array_equal(np.sort(hits.row_ids), np.sort(truth))


def assert_comes_back(stock, location=None):
    assert_ranks_by(stock, "cosine")
    lakedex.open(stock.uri).optimize()
    index = only_index(stock.uri)
    assert (index["type"], index["metric"], index["uncovered_rows"]) == ("ivf-flat", "cosine", 0)
    assert index["options"]["nlist"] == "3"
    assert location in (None, index["location"])
    assert_index_answers(stock, metric="cosine")


def cast(rows, column, type):
    return rows.set_column(rows.schema.get_field_index(column), column, rows[column].cast(type))


def as_halves(rows):
    values = np.asarray(rows["embedding"].combine_chunks().flatten(), np.float16)
    return rows.set_column(3, "embedding", pa.FixedSizeListArray.from_arrays(values, 16))


@pytest.mark.parametrize("first, later", [(as_halves, pa.float32()), (pa.table, pa.float64())])
def test_wider_vectors_keep_the_segments(first, later, tmp_path):
    stock = FOLDER.create(tmp_path, first(make_rows(300)))
    build(stock)
    files = index_files(stock.uri)
    stock.append(cast(make_rows(40, first_id=300), "embedding", pa.list_(later)))
    index = only_index(stock.uri)
    assert (index["covered_rows"], index["uncovered_rows"]) == (300, 40)
    assert index_files(stock.uri) == files
    table = lakedex.open(stock.uri)
    exact = table.search("embedding", QUERIES, exact=True)
    assert exact.report["metric"] == "cosine"
    assert table.verify()["ok"]
    assert table.optimize()["rows_indexed"] == 40
    hits = table.search("embedding", QUERIES, options={"nprobe": 3})
    assert (hits.report["metric"], hits.report["rows_scanned_exactly"]) == ("cosine", 0)
    np.testing.assert_array_equal(np.sort(hits.row_ids), np.sort(exact.row_ids))
    assert table.verify()["ok"]


@pytest.mark.parametrize("type", ["btree", "bitmap"])
@pytest.mark.parametrize(
    "narrow, wide, beyond",
    [
        (pa.int32(), pa.int64(), 1 << 40),
        (pa.uint8(), pa.int16(), -7),
        (pa.int32(), pa.float64(), 4.5),
        (pa.float32(), pa.float64(), 0.1),
    ],
)
def test_wider_numbers_keep_the_segments(type, narrow, wide, beyond, tmp_path):
    values = [*range(200), None]
    stock = FOLDER.create(tmp_path, pa.table({"n": pa.array(values, narrow)}))
    lakedex.open(stock.uri).build_index("n", type=type)
    stock.append(pa.table({"n": pa.array([beyond, 5], wide)}))
    values += [beyond, 5]
    assert only_index(stock.uri)["covered_rows"] == 201
    table = lakedex.open(stock.uri)
    tests = {
        "n = 5": lambda n: n == 5,
        f"n IN (7, {beyond})": lambda n: n in (7, beyond),
        f"n > {beyond}": lambda n: n > beyond,
        f"n <= {beyond}": lambda n: n <= beyond,
        "n > 3 AND n < 9": lambda n: 3 < n < 9,
        "n >= 199": lambda n: n >= 199,
        "NOT n < 100": lambda n: n >= 100,
    }
    for is_optimized in (False, True):
        for where, passes in tests.items():
            report = table.query(where, count=True).report
            assert report["count"] == sum(n is not None and passes(n) for n in values), where
            assert report["filter_indexes"] == [f"{type}(n)"]
            assert report["rows_scanned"] <= (0 if is_optimized else 2)
        assert table.query("n IS NULL", count=True).report["count"] == 1
        assert table.verify()["ok"]
        table.optimize()


def test_other_values_are_indexed_again(tmp_path):
    stock = FOLDER.create(tmp_path, pa.table({"t": pa.array([1000, 2000], pa.timestamp("ms"))}))
    lakedex.open(stock.uri).build_index("t", type="bitmap")
    stock.append(pa.table({"t": pa.array([1_000_000], pa.timestamp("us"))}))
    assert only_index(stock.uri)["covered_rows"] == 0
    table = lakedex.open(stock.uri)
    assert table.optimize()["rows_indexed"] == 3
    report = table.query("t = '1970-01-01 00:00:01'", count=True).report
    assert (report["count"], report["filter_indexes"]) == (2, ["bitmap(t)"])


@each_format()
@pytest.mark.parametrize("rows", [0, 20])
def test_a_build_without_vectors_defines_the_index(format, rows, tmp_path, cli):
    blank = make_rows(rows).set_column(3, "embedding", pa.nulls(rows, pa.list_(pa.float32())))
    stock = format.create(tmp_path, blank)
    words = ["--type", "ivf-flat", "--metric", "cosine", "-o", "nlist=3"]
    assert "Recorded the ivf-flat (cosine)" in cli("build", stock.uri, "embedding", *words).stdout
    assert "up to date" in cli("build", stock.uri, "embedding").stdout
    stock.append(make_rows(300, first_id=20, fixed=False))
    assert_comes_back(stock)


def test_the_options_of_a_build_without_vectors_are_checked(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(0, fixed=False))
    with pytest.raises(lakedex.InvalidArgumentError, match="nlist"):
        build(stock, options={"nlst": 3})
    assert not stock.sidecar.exists()


@each_format("can_delete")
def test_an_index_outlives_all_its_rows(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    location = build(stock)["location"]
    stock.delete(list(range(250)))
    lakedex.open(stock.uri).optimize()
    assert only_index(stock.uri)["segments"] == []
    stock.append(make_rows(300, first_id=250))
    assert_comes_back(stock, location)


@each_format()
def test_an_index_outlives_an_overwrite(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    location = build(stock)["location"]
    stock.overwrite(make_rows(300, seed=5))
    for number in range(3):
        stock.append(make_rows(10, first_id=300 + 10 * number))
    assert_comes_back(stock, location)


@each_format("has_versions")
def test_a_version_before_the_build_has_the_metric(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    version, rows = stock.version, stock.read()
    stock.append(make_rows(50, first_id=250))
    build(stock)
    assert_ranks_by(stock, "cosine", rows, at=version)


@each_format()
def test_drop_ends_the_definition(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build(stock)
    stock.overwrite(make_rows(300, seed=5))
    table = lakedex.open(stock.uri)
    assert table.drop_index("embedding")["committed"]
    assert not table.optimize()["committed"]
    assert table.info()["indexes"] == []
    assert_ranks_by(stock, "l2")


def drop_with_stock_tool(stock):
    if isinstance(stock, LANCE):
        stock.stock().drop_index(only_index(stock.uri)["name"])
    else:
        stock.stock().drop_global_index("embedding", index_type="ivf-flat")


@each_format("has_stock_index")
def test_an_index_that_a_stock_tool_dropped_stays_dropped(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build(stock)
    stock.append(make_rows(10, first_id=250))
    drop_with_stock_tool(stock)
    stock.append(make_rows(10, first_id=260))
    table = lakedex.open(stock.uri)
    assert table.info()["indexes"] == []
    assert not table.optimize()["committed"]
    assert '"definitions":[]' in max(stock.sidecar.glob("versions/*")).read_text()


def test_an_index_that_left_for_unknown_reasons_comes_back_unseen(tmp_path):
    stock = make_table(LANCE, tmp_path, parts=1)
    build(stock)
    stock.overwrite(make_rows(300, seed=5))
    stock.stock().cleanup_old_versions(retain_versions=1, delete_unverified=True)
    assert_comes_back(stock, "sidecar")


def test_an_index_outlives_a_cast(tmp_path):
    stock = make_table(LANCE, tmp_path, parts=1)
    lakedex.open(stock.uri).build_index("price", type="bitmap", sidecar=True)
    stock.stock().alter_columns({"path": "price", "data_type": pa.int64()})
    table = lakedex.open(stock.uri)
    table.optimize()
    assert table.query("price = 0", count=True).report["filter_indexes"] == ["bitmap(price)"]


@each_format()
def test_a_missing_file_is_built_again(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    build(stock, tasks=2)
    index_files(stock.uri)[0].unlink()
    with pytest.warns(lakedex.LakedexWarning, match="is missing"):
        assert build(stock)["rows_indexed"] == 250
    assert_index_answers(stock, metric="cosine")


@pytest.mark.parametrize(
    "words",
    [
        ["info"],
        ["verify"],
        ["query", "--count"],
        ["search", "embedding", "--like-row", "0"],
        ["eval", "embedding"],
        ["optimize"],
        ["gc"],
        ["drop", "embedding"],
    ],
)
def test_a_missing_index_location_is_an_error(words, cli, tmp_path):
    stock = make_table(FOLDER, tmp_path, parts=1)
    done = cli(words[0], stock.uri, *words[1:], "--index-location", tmp_path / "typo", status=None)
    assert done.returncode != 0 and "typo does not exist" in done.stderr
    assert not (tmp_path / "typo").exists()


def test_drop_spares_what_lakedex_cannot_build(tmp_path, cli):
    stock = make_table(LANCE, tmp_path, parts=1)
    stock.stock().create_scalar_index("category", "INVERTED", name="words")
    lakedex.open(stock.uri).build_index("category", type="bitmap")
    version = stock.version
    done = cli("drop", stock.uri, "category", "--dry-run")
    assert "Would drop bitmap (lance): 1 segment" in done.stdout and "is kept" in done.stderr
    assert stock.version == version
    cli("drop", stock.uri, "category")
    assert [index.name for index in stock.stock().describe_indices()] == ["words"]
    assert "no index to drop" in cli("drop", stock.uri, "category", status=None).stderr
    cli("drop", stock.uri, "category", "--type", "INVERTED")
    assert stock.stock().describe_indices() == []


@pytest.mark.filterwarnings("ignore:.*its column is gone")
@pytest.mark.parametrize("format", [FOLDER, LANCE, PAIMON])
@pytest.mark.parametrize("sidecar", [False, True])
def test_drop_after_the_column_is_gone(format, sidecar, tmp_path):
    stock = make_table(format, tmp_path, parts=1)
    build(stock, sidecar=sidecar)
    if format is FOLDER:
        shutil.rmtree(stock.path)
        FOLDER.create(tmp_path, make_rows(9).drop_columns("embedding"))
    elif format is LANCE:
        stock.stock().drop_columns(["embedding"])
    else:
        stock.alter(SchemaChange.drop_column("embedding"))
    table = lakedex.open(stock.uri)
    assert [index["column"] for index in table.info()["indexes"]] == ["embedding"]
    assert table.drop_index("embedding")["committed"]
    assert table.info()["indexes"] == []


def test_native_is_refused_where_it_cannot_be(tmp_path):
    for stock, keywords, message in [
        (make_table(FOLDER, tmp_path, parts=1), {}, "no manifest"),
        (make_table(LANCE, tmp_path, parts=1), {"type": "diskann", "options": {}}, "no place"),
        (make_table(PAIMON, tmp_path, parts=1), {"sidecar": True}, "give one of them"),
    ]:
        with pytest.raises(lakedex.InvalidArgumentError, match=message):
            build(stock, native=True, **keywords)


def test_native_moves_an_index_into_the_manifest(tmp_path, cli):
    stock = make_table(LANCE, tmp_path, parts=1)
    assert build(stock, sidecar=True)["location_reason"] == "`sidecar` was given"
    done = cli("build", stock.uri, "embedding", "--native", "--replace")
    assert "is in the table's manifest: --native was given." in done.stdout
    index = only_index(stock.uri)
    assert (index["location"], index["type"], index["metric"]) == ("lance", "ivf-flat", "cosine")
