"""Joins of a table with itself and with another, against a scan."""

import signal
import subprocess

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lakedex
from support.searches import ALL_LISTS, with_vectors
from support.tables import (
    clustered_vectors,
    distances,
    each_format,
    make_rows,
    recall,
    table_format,
    vector_array,
)


def scan(left, right, *, k=None, within=None, is_self=False, metric="l2"):
    """The set of (left row id, row id)."""
    right = right.sort_by("_row_id")
    vectors = [np.stack(rows["embedding"].to_numpy()) for rows in (right, left)]
    row_ids, found = right["_row_id"].to_numpy(), set()
    for own, row in zip(left["_row_id"].to_numpy(), distances(*vectors, metric), strict=True):
        order = np.argsort(row, kind="stable")
        order = order[(row[order] <= (within or np.inf)) & ~(is_self & (row_ids[order] == own))]
        found |= {(own, row_id) for row_id in row_ids[order[:k]]}
    return found


def pairs(rows):
    rows = rows.to_arrow()
    found = list(zip(rows["_left_row_id"].to_pylist(), rows["_row_id"].to_pylist(), strict=True))
    assert len(set(found)) == len(found)
    return set(found)


def folder_of(folder, vectors):
    return table_format("parquet").create(folder, pa.table({"embedding": vector_array(vectors)}))


@each_format()
def test_joins_on_every_format(format, tmp_path):
    stock = format.create(tmp_path / "right", make_rows(700))
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    if format.can_delete:
        stock.delete(list(range(0, 700, 9)))
        lakedex.open(stock.uri).build_index("embedding")  # Some rewrite their files.
    stock.append(make_rows(100, first_id=700))
    left = format.create(tmp_path / "left", make_rows(60, first_id=5000))
    table, rows = lakedex.open(stock.uri), stock.read()
    cheap = rows.filter(pc.field("price") < 500)
    for stages in ({"k": 3}, {"within": 3}, {"within": 3, "k": 2}):
        keywords = {**stages, "options": ALL_LISTS}
        joined = table.join("embedding", **keywords)
        assert joined.report["segments_searched"] > 0
        assert pairs(joined) == scan(rows, rows, is_self=True, **stages)
        joined = table.join("embedding", where="price < 500", **keywords)
        assert pairs(joined) == scan(cheap, cheap, is_self=True, **stages)
        joined = lakedex.open(left.uri).join("embedding", table, where="price < 500", **keywords)
        assert pairs(joined) == scan(left.read(), cheap, **stages)
    selected = table.join("embedding", k=1, select="id").to_arrow()
    assert selected.column_names == ["_left_row_id", "_row_id", "_distance", "id"]
    assert selected["_row_id"].to_pylist() == stock.row_ids(selected["id"].to_pylist())


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    vectors = clustered_vectors(40_000, 24, clusters=200)
    vectors[20_000:20_100] = vectors[:100]
    return folder_of(tmp_path_factory.mktemp("large"), vectors), vectors


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_a_large_table_is_indexed_for_the_join_alone(large, metric, tmp_path):
    stock, vectors = large
    before = stock.files()
    table = lakedex.open(stock.uri, temp_dir=tmp_path)
    joined = table.join("embedding", metric=metric)
    report = joined.report
    assert (report["rows_indexed_for_the_join"], report["rows_scanned_exactly"]) == (40_000, 0)
    rows = joined.to_arrow()
    np.testing.assert_array_equal(rows["_left_row_id"], np.repeat(np.arange(40_000), 10))
    truth = table.search("embedding", vectors[200::100], 11, metric=metric).row_ids
    found = rows["_row_id"].to_numpy().reshape(-1, 10)
    assert recall(found[200::100][199:], np.asarray(truth)[199:, 1:]) >= 0.93
    copies = {(row, row + 20_000) for row in range(100)}
    assert pairs(table.join("embedding", within=0, metric=metric)) == copies | {
        (right, left) for left, right in copies
    }
    assert list(tmp_path.iterdir())
    del joined
    assert not list(tmp_path.iterdir()) and stock.files() == before


@pytest.mark.parametrize("format", ["jsonl", "arrow"])
@pytest.mark.parametrize("end", ["pipe", "signal"])
def test_a_command_that_ends_early_leaves_no_temporary_index(cli, large, format, end, tmp_path):
    words = [
        cli.path,
        "join",
        large[0].uri,
        "embedding",
        f"--format={format}",
        "--temp-dir",
        tmp_path,
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.read(100) and list(tmp_path.iterdir())
        if end == "signal":
            process.terminate()
            process.stdout.read()
    assert process.returncode == (-signal.SIGTERM if end == "signal" else 0)
    assert not list(tmp_path.iterdir())


def test_a_small_budget_and_parts_give_the_same_pairs(large):
    keywords = {"k": 8, "options": {"nprobe": 4}}
    whole = lakedex.open(large[0].uri).join("embedding", **keywords).to_arrow()
    table = lakedex.open(large[0].uri, memory="64M")
    batches = []
    for part in range(2):
        table._part = f"{part}/2"
        for batch in table.join("embedding", **keywords).to_batches():
            assert table.session.stats()["memory_used"] < 64 << 20
            batches.append(batch)
    assert len(batches) > 2
    assert pa.Table.from_batches(batches).equals(whole)


def test_rows_without_a_vector_have_no_pairs(tmp_path):
    rows = with_vectors([[0, 0], None, [1, 0], [np.nan, 0], [3, 0]])
    table = lakedex.open(table_format("parquet").create(tmp_path, rows).uri)
    with pytest.warns(lakedex.LakedexWarning, match="1 invalid vector"):
        joined = table.join("embedding", k=1)
    assert duckdb.from_arrow(joined).fetchall() == [(0, 2, 1), (2, 0, 1), (4, 2, 4)]
    assert pairs(table.join("embedding", where="id < 0")) == set()


def test_the_command(cli, tmp_path):
    left = folder_of(tmp_path / "left", np.float32([[0], [10]])).uri
    right = folder_of(tmp_path / "right", np.float32([[9], [2], [3]])).uri
    assert cli("join", left, "embedding", right, "embedding", "-k1", "--format=csv").stdout == (
        "_left_row_id,_row_id,_distance\n0,1,4.0\n1,0,1.0\n"
    )
    report = cli.json("join", right, "embedding", "--within", 1)
    assert [(row["_left_row_id"], row["_row_id"]) for row in report["rows"]] == [(1, 2), (2, 1)]
    assert report["left_rows"] == 3
    assert "OTHER_COLUMN" in cli("join", left, "embedding", right, status=2).stderr
    wide = folder_of(tmp_path / "wide", np.float32([[1, 2]])).uri
    failure = cli("join", left, "embedding", wide, "embedding", status=2)
    assert "have length 1, but those of column 'embedding' have length 2" in failure.stderr


def test_the_command_stays_inside_its_budget_with_an_index_that_does_not_fit(cli, tmp_path):
    vectors = np.random.default_rng(3).integers(256, size=(500_000, 128)).astype(np.float32)
    right = folder_of(tmp_path / "right", vectors).uri
    left = folder_of(tmp_path / "left", vectors[:30_000]).uri
    cli("build", right, "embedding", "-o", "nlist=256")
    flags = ["--memory=96M", "--threads=2", "-onprobe=2", "--format=arrow"]
    words = ["time", "-f%M", cli.path, "join", left, "embedding", right, "embedding", *flags]
    done = subprocess.run(words, capture_output=True, check=True)
    assert pa.ipc.open_stream(done.stdout).read_all().num_rows == 300_000
    assert int(done.stderr.split()[-1]) <= 96 << 10
