"""What a Paimon index is worth after stock writers have changed the table."""

from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.paimon import PaimonTable, each_writer
from support.tables import clustered_vectors, make_rows, nearest, vector_array

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

QUERIES = clustered_vectors(4, seed=99)
each_builder = pytest.mark.parametrize("builder", ["lakedex", "stock"])


def index(stock, builder, column="embedding", type="ivf-flat"):
    if builder == "stock":
        stock.build_index(column, type)
    else:
        lakedex.open(stock.uri).build_index(column, type=type, native=True)


def indexed_table(folder, builder, writer=PaimonTable):
    """Two files of 200 rows under one index."""
    stock = writer.create(folder, make_rows(200))
    stock.append(make_rows(200, first_id=200))
    index(stock, builder)
    return stock


def move_onto_the_queries(stock, first_id=0):
    ids = range(first_id, first_id + len(QUERIES))
    stock.update(pa.table({"id": ids, "embedding": vector_array(QUERIES)}))


def rows_scanned(stock):
    """Checks a search against the truth, and gives the rows that no index answered for."""
    hits = lakedex.open(stock.uri).search("embedding", QUERIES, options={"nprobe": 1000})
    assert hits.row_ids.tolist() == nearest(stock.read(), QUERIES, 10)[0].tolist()
    return hits.report["rows_scanned_exactly"]


@each_writer
@each_builder
def test_answers_follow_every_kind_of_change(writer, builder, tmp_path):
    stock = indexed_table(tmp_path, builder, writer)
    assert rows_scanned(stock) == 0
    stock.append(make_rows(50, first_id=400))
    assert rows_scanned(stock) == 50
    stock.update(make_rows(5).select(["id", "price"]))
    assert rows_scanned(stock) == 50
    move_onto_the_queries(stock)
    assert rows_scanned(stock) == 250
    stock.delete([0, 250])
    assert rows_scanned(stock) == 249
    stock.overwrite(make_rows(30))
    assert rows_scanned(stock) == 30
    index(stock, "lakedex")  # pypaimon's overwrite leaves the dead entry behind
    assert rows_scanned(stock) == 0
    assert stock.index_ranges("ivf-flat") == [(450, 479)]


@each_builder
def test_an_update_before_the_build_does_not_count(builder, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(200))
    move_onto_the_queries(stock)
    index(stock, builder)
    stock.append(make_rows(1, first_id=200))
    assert rows_scanned(stock) == 1


@pytest.mark.slow
@each_builder
def test_compaction_costs_no_rebuild_and_no_scan(builder, tmp_path):
    stock = indexed_table(tmp_path, builder)
    stock.append(make_rows(50, first_id=400))
    stock.update(make_rows(5).select(["id", "price"]))
    stock.delete([9])
    stock.compact()
    assert rows_scanned(stock) == 50
    assert lakedex.open(stock.uri).build_index("embedding")["rows_indexed"] == 50
    assert rows_scanned(stock) == 0
    for path in stock.path.rglob("*.parquet"):
        path.unlink()
    (found,) = lakedex.open(stock.uri).info()["indexes"]
    assert found["stale_rows"] == 0, "told by the snapshots, without reading any data"


@pytest.mark.slow
@each_builder
def test_compaction_does_not_hide_an_update(builder, tmp_path):
    stock = indexed_table(tmp_path, builder)
    move_onto_the_queries(stock, first_id=200)
    stock.compact()
    assert rows_scanned(stock) == 200
    stock.java("expire", keep=1)
    assert rows_scanned(stock) == 400


@pytest.mark.slow
def test_a_compaction_by_older_paimon_does_not_hide_an_update(tmp_path):
    stock = indexed_table(tmp_path, "lakedex")
    move_onto_the_queries(stock, first_id=200)
    stock.compact()
    for listed in stock.manifest(stock.snapshot()["deltaManifestList"]):
        with stock.editing(listed["_FILE_NAME"]) as (_, entries):
            for entry in entries:
                entry["_FILE"]["_FILE_SOURCE"] = 0  # APPEND
    assert rows_scanned(stock) == 200


@pytest.mark.slow
def test_the_values_tell_once_the_history_has_expired(tmp_path):
    stock = indexed_table(tmp_path, "lakedex")
    (entry,) = stock.index_entries()
    stock.update(make_rows(5).select(["id", "price"]))
    stock.compact()
    stock.java("expire", keep=1)
    assert rows_scanned(stock) == 0
    assert lakedex.open(stock.uri).optimize()["rows_indexed"] == 0
    (stamped,) = stock.index_entries()
    assert stamped["_FILE_NAME"] == entry["_FILE_NAME"]
    assert stamped["_GLOBAL_INDEX"]["_SOURCE_META"] > entry["_GLOBAL_INDEX"]["_SOURCE_META"]
    assert rows_scanned(stock) == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_updated", [False, True])
def test_row_ids_that_java_reassigns(is_updated, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(200), partition_keys=["category"])
    stock.append(make_rows(200, first_id=200))
    index(stock, "lakedex")
    if is_updated:
        move_onto_the_queries(stock)
        stock.compact()
    stock.java("reassign_row_ids")
    assert min(stock.read()["_row_id"].to_pylist()) >= 400
    assert rows_scanned(stock) == (200 if is_updated else 0)


@pytest.mark.slow
def test_deletions_that_java_materializes(tmp_path):
    stock = indexed_table(tmp_path, "lakedex")
    stock.delete([5, 205])
    stock.java("materialize_deletions")
    assert rows_scanned(stock) == 398


def test_a_renamed_column_keeps_its_index(tmp_path):
    stock = indexed_table(tmp_path, "lakedex")
    stock.alter(SchemaChange.rename_column("embedding", "vector"))
    report = lakedex.open(stock.uri).search("vector", QUERIES).report
    assert (report["index"], report["rows_scanned_exactly"]) == ("ivf-flat", 0)


@pytest.mark.slow
@each_builder
def test_a_retyped_column_loses_its_index(builder, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    index(stock, builder, "price", "btree")
    stock.java("alter", change="retype", name="price", to="BIGINT")

    def indexes_used():
        rows = lakedex.open(stock.uri).query("price = 919")
        assert pa.table(rows)["id"].to_pylist() == [1]
        return rows.report["filter_indexes"]

    assert indexes_used() == []
    if builder == "stock":
        stock.stock().drop_global_index("price", "btree")
    index(stock, builder, "price", "btree")
    assert indexes_used() == ["btree(price)"]
    assert len(stock.index_entries()) == 1


@pytest.mark.slow
@each_builder
@pytest.mark.parametrize(
    ("type", "value", "to", "is_kept"),
    [
        (pa.decimal128(9, 2), Decimal("1.25"), "DECIMAL(18, 2)", True),
        (pa.decimal128(20, 2), Decimal("1.25"), "DECIMAL(30, 2)", True),
        (pa.decimal128(9, 2), Decimal("1.25"), "DECIMAL(19, 2)", False),
        (pa.decimal128(9, 2), Decimal("1.25"), "DECIMAL(12, 3)", False),
        (pa.timestamp("us"), datetime(2024, 1, 2, 3, 4, 5, 678901), "TIMESTAMP(9)", True),
    ],
)
def test_a_widened_column_keeps_its_index_if_the_keys_stay(
    builder, type, value, to, is_kept, tmp_path
):
    rows = pa.table({"id": [0, 1], "key": pa.array([None, value], type)})
    stock = PaimonTable.create(tmp_path, rows, options={"scalar-index.search-mode": "full"})
    index(stock, builder, "key", "btree")
    stock.java("alter", change="retype", name="key", to=to)
    found = lakedex.open(stock.uri).query(f"key = '{value}'")
    assert pa.table(found)["id"].to_pylist() == [1]
    assert found.report["filter_indexes"] == ["btree(key)"] * is_kept
    if is_kept:
        assert stock.query_java("key", "=", value) == {"ids": [1], "used_index": True}


@pytest.mark.slow
def test_vectors_that_became_doubles_keep_their_index(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(200, fixed=False))
    index(stock, "lakedex")
    stock.java("alter", change="retype", name="embedding.element", to="DOUBLE")
    assert rows_scanned(stock) == 0


@pytest.mark.slow
@pytest.mark.parametrize("sidecar", [False, True])
def test_a_narrowed_string_is_refused_until_compacted_and_loses_its_index(sidecar, tmp_path):
    stock = PaimonTable.create(tmp_path, pa.table({"id": [0], "word": ["abcdef"]}))
    stock.append(pa.table({"id": [1], "word": ["xyz"]}))
    lakedex.open(stock.uri).build_index("word", sidecar=sidecar)
    stock.java("alter", change="retype", name="word", to="VARCHAR(3)")

    def found():
        rows = lakedex.open(stock.uri).query("word = 'abc'")
        return pa.table(rows)["_row_id"].to_pylist(), rows.report["filter_indexes"]

    with pytest.raises(lakedex.UnsupportedError, match="narrowed"):
        found()
    stock.compact()
    assert found() == ([0], [])
    lakedex.open(stock.uri).build_index("word", sidecar=sidecar)
    assert found() == ([0], ["btree(word)"])
