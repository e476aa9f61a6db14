"""Indexes on a struct's field and on a list's elements, and what stock readers make of them."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lakedex
from support.tables import FORMATS, clustered_vectors, nearest, recall, table_format, vector_array

each_lance = pytest.mark.parametrize(
    "format", [table_format("lance"), table_format("lance-stable")], ids=["lance", "lance-stable"]
)


def tags_of(id, salt=0):
    """Null and empty lists, null and repeated elements, and some long lists."""
    if id % 11 == 0:
        return None
    length = 14 if id % 13 == 0 else id % 4
    return [
        None if (id + at) % 17 == 0 else f"t{(id + salt) * (at + 1) % 9}" for at in range(length)
    ]


def nested_rows(count, first_id=0, salt=0, *, fixed=True):
    """Lance needs vectors of a fixed size, which pyarrow cannot write in a null struct."""
    ids = np.arange(first_id, first_id + count)
    members = {
        "lang": pa.array(np.array(["en", "de", "fr"])[(ids + salt) % 3], mask=ids % 7 == 0),
        "rank": pa.array((ids + salt) % 50),
        "vector": vector_array(clustered_vectors(count, seed=first_id + salt), fixed=fixed),
    }
    is_null = pa.array(ids % 19 == 0)
    meta = pa.StructArray.from_arrays(list(members.values()), list(members), mask=is_null)
    meta = meta if fixed else pa.array(meta.to_pylist(), meta.type)
    tags = pa.array([tags_of(id, salt) for id in ids.tolist()], pa.list_(pa.string()))
    return pa.table({"id": ids, "tags": tags, "meta": meta})


def has(test):
    return lambda row: row["tags"] is not None and test(set(row["tags"]))


def member(name, test):
    return lambda row: test((row["meta"] or {}).get(name))


LIST_FILTERS = {
    "array_has(tags, 't1')": has(lambda tags: "t1" in tags),
    "array_has_any(tags, ['t2', 't7', 'no'])": has(lambda tags: tags & {"t2", "t7"}),
    "array_has_all(tags, ['t2', 't4'])": has(lambda tags: tags >= {"t2", "t4"}),
    "NOT array_has_any(tags, ['t0', 't3'])": has(lambda tags: not tags & {"t0", "t3"}),
}
FIELD_FILTERS = {
    "meta.lang = 'en'": member("lang", lambda lang: lang == "en"),
    "meta.lang IS NULL": member("lang", lambda lang: lang is None),
    "meta.rank < 5": member("rank", lambda rank: rank is not None and rank < 5),
    "meta.rank != 7": member("rank", lambda rank: rank not in (None, 7)),
}
FILTERS = LIST_FILTERS | FIELD_FILTERS


def expected_ids(stock, filters):
    rows = stock.read().to_pylist()
    return {where: [row["id"] for row in rows if test(row)] for where, test in filters.items()}


def assert_filters(stock, filters=FILTERS, *, reads=False):
    table = lakedex.open(stock.uri)
    for where, expected in expected_ids(stock, filters).items():
        for _ in range(3):  # from the file, while the cache fills, and from the cache
            found = table.query(where, select="id")
            assert sorted(pa.table(found)["id"].to_pylist()) == expected != [], where
            assert reads or found.report["rows_scanned"] == 0, where


def assert_stock_filters(stock, filters=FILTERS):
    for where, expected in expected_ids(stock, filters).items():
        assert stock.query(where) == expected, where


def build_scalars(table, **keywords):
    table.build_index("tags", **keywords)
    table.build_index("meta.lang", type="bitmap", **keywords)
    table.build_index("meta.rank", **keywords)


def true_neighbours(stock, queries):
    rows = stock.read()
    rows = rows.append_column("embedding", pc.struct_field(rows["meta"], "vector"))
    return nearest(rows, queries, 10)[0]


@pytest.mark.parametrize("format", [table_format(name) for name in FORMATS], ids=FORMATS)
def test_nested_indexes_follow_the_table(format, tmp_path, cli):
    rows = partial(nested_rows, fixed=issubclass(format, table_format("lance")))
    stock = format.create(tmp_path, rows(500))
    table = lakedex.open(stock.uri)
    build_scalars(table, shard_rows=250)
    cli("build", stock.uri, "meta.vector", "--type", "ivf-flat", "-o", "nlist=4")
    assert_filters(stock, FILTERS | {"tags IS NULL": lambda row: row["tags"] is None})

    stock.append(rows(250, 500))
    if format.can_delete:
        stock.delete(range(1, 750, 9))
    if format.can_update:
        stock.update(rows(4, 263, salt=1))
    assert_filters(stock, reads=True)
    table.refresh()
    table.optimize()
    assert_filters(stock)
    assert table.verify()["problems"] == []
    indexes = {(index["column"], index["type"]) for index in table.info()["indexes"]}
    assert indexes == {
        ("tags", "bitmap"),
        ("meta.lang", "bitmap"),
        ("meta.rank", "btree"),
        ("meta.vector", "ivf-flat"),
    }
    queries = clustered_vectors(10, seed=9)
    hits = table.search("meta.vector", queries, options={"nprobe": 4}, explain=True)
    assert recall(np.asarray(hits.row_ids), true_neighbours(stock, queries)) == 1
    assert "ivf-flat" in " ".join(hits.report["explain"])

    table.drop_index("meta.lang")
    assert table.query("meta.lang = 'en'").report["filter_indexes"] == []


def test_paimons_own_manifest_gets_no_index_that_its_readers_lack(tmp_path):
    options = {"scalar-index.search-mode": "full"}
    stock = table_format("paimon").create(tmp_path, nested_rows(300, fixed=False), options=options)
    table = lakedex.open(stock.uri)
    build_scalars(table)
    table.build_index("meta.vector", type="ivf-flat")
    assert {index["location"] for index in table.info()["indexes"]} == {"sidecar"}
    with pytest.raises(lakedex.InvalidArgumentError, match="no place for such an index"):
        table.build_index("tags", native=True, replace=True)


@each_lance
def test_pylance_uses_and_keeps_up_our_nested_indexes(format, tmp_path):
    stock = format.create(tmp_path, nested_rows(500))
    table = lakedex.open(stock.uri)
    build_scalars(table, shard_rows=250)
    table.build_index("meta.vector", type="ivf-flat", options={"nlist": 4})
    types = {index.field_names[0]: index.index_type for index in stock.stock().describe_indices()}
    assert types["tags"] == "LabelList"
    assert_stock_filters(stock)
    for where in ("array_has_any(tags, [NULL, 't1'])", "array_has_all(tags, [NULL, 't1'])"):
        scanned = stock.stock().to_table(["id"], filter=where, use_scalar_index=False)
        assert stock.stock().to_table(["id"], filter=where).sort_by("id") == scanned.sort_by("id")
    queries = clustered_vectors(5, seed=9)
    found = stock.search("meta.vector", queries, 10, options={"nprobes": 4})
    assert recall(found, true_neighbours(stock, queries)) == 1

    stock.append(nested_rows(250, 500))
    stock.delete(range(1, 750, 9))
    stock.update(nested_rows(4, 263, salt=1))
    stock.stock().optimize.optimize_indices()
    stock.compact()
    assert_stock_filters(stock)
    assert_filters(stock, reads=True)


@each_lance
def test_we_use_and_extend_the_nested_indexes_of_pylance(format, tmp_path):
    stock = format.create(tmp_path, nested_rows(500))
    for column, type in [("tags", "LABEL_LIST"), ("meta.lang", "BITMAP"), ("meta.rank", "BTREE")]:
        stock.stock().create_scalar_index(column, type)
    stock.stock().create_index("meta.vector", "IVF_FLAT", num_partitions=4)
    assert_filters(stock)
    table, queries = lakedex.open(stock.uri), clustered_vectors(5, seed=9)
    hits = table.search("meta.vector", queries, options={"nprobe": 4})
    assert recall(np.asarray(hits.row_ids), true_neighbours(stock, queries)) == 1

    stock.append(nested_rows(250, 500))
    table.refresh()
    build_scalars(table)
    assert len(stock.segments("tags_idx")) == 2
    for step in (lambda: None, table.optimize):
        step()
        assert_filters(stock)
        assert_stock_filters(stock)
    assert table.verify()["problems"] == []


@pytest.mark.parametrize(
    "type", [pa.list_(pa.int32()), pa.large_list(pa.large_string()), pa.list_(pa.date32())], ids=str
)
def test_pylance_reads_our_bitmap_on_other_lists(type, tmp_path):
    numbers = pa.array([[id % 5, id % 3] for id in range(100)], pa.list_(pa.int32()))
    rows = pa.table({"id": range(100), "tags": numbers.cast(type)})
    stock = table_format("lance").create(tmp_path, rows)
    table = lakedex.open(stock.uri)
    table.build_index("tags", type="bitmap")
    value = {"int32": "4", "large_string": "'4'"}.get(str(type.value_type), "DATE '1970-01-05'")
    where = f"array_has_any(tags, [{value}])"
    assert stock.query(where) == list(range(4, 100, 5))
    assert table.query(where).report["filter_indexes"] == ["bitmap(tags)"]
    stock.append(rows)
    stock.stock().optimize.optimize_indices()
    assert len(stock.query(where)) == 40


def test_a_rewritten_struct_makes_the_index_on_its_field_stale(tmp_path):
    stock = table_format("lance").create(tmp_path, nested_rows(250))
    build_scalars(lakedex.open(stock.uri))
    stock.stock().merge_insert("id").when_matched_update_all().execute(
        nested_rows(250, salt=1).select(["id", "meta"])
    )
    assert_filters(stock, reads=True)


def test_a_list_takes_only_a_bitmap(tmp_path):
    table = lakedex.open(table_format("parquet").create(tmp_path, nested_rows(50, fixed=False)).uri)
    for column, type in [("tags", "btree"), ("meta.vector", "bitmap"), ("meta", "bitmap")]:
        with pytest.raises(lakedex.InvalidArgumentError, match="bitmap also indexes lists"):
            table.build_index(column, type=type)
