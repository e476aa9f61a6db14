"""Indexes in Lance manifests: each side uses what the other built, and neither harms it."""

import dataclasses
import shutil
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.debug import format_manifest

import lakedex
from support.lance import LanceTable, StableLanceTable, each_id_scheme
from support.lance_indexes import (
    EVERY_LIST,
    EVERY_PARTITION,
    IVF_TYPES,
    QUERIES,
    assert_right_answers,
    build_all,
    ids_where,
    index_of,
    run_tasks,
    stock_segments,
)
from support.tables import make_rows, nearest, recall


@each_id_scheme
@pytest.mark.parametrize("type", IVF_TYPES)
def test_stock_lance_keeps_working_on_our_indexes(format, type, tmp_path):
    table = format.create(tmp_path, make_rows(1500))
    ours = lakedex.open(table.uri)
    ours.build_index("embedding", type=type, tasks=2, options={"num_partitions": 4})
    ours.build_index("price", type="btree", tasks=2)
    ours.build_index("category", type="bitmap", tasks=2)
    listed = table.stock().describe_indices()[1]
    assert (listed.name, listed.index_type) == ("embedding_idx", type.upper().replace("-", "_"))
    assert [part.uuid for part in listed.segments] == [s["id"] for s in index_of(table)["segments"]]

    def check(uncovered=0):
        rows = table.read()
        table.stock().validate()
        assert table.query("price >= 10 AND price < 500") == ids_where(rows, 10, 500)
        assert table.query("category = 'a'") == [i for i in rows["id"].to_pylist() if i % 4 == 0]
        assert index_of(table)["uncovered_rows"] == uncovered
        truth, _ = nearest(rows, QUERIES, 10)
        hits = lakedex.open(table.uri).search(
            "embedding", QUERIES, k=10, refine=30, options=EVERY_LIST
        )
        assert recall(np.asarray(hits.row_ids), truth) == 1
        options = {**EVERY_PARTITION, "refine_factor": 30}
        assert (
            uncovered or recall(table.search("embedding", QUERIES, 10, options=options), truth) == 1
        )
        assert lakedex.open(table.uri).verify()["problems"] == []

    table.delete(range(0, 1500, 9))
    check()
    table.append(make_rows(300, first_id=1500))
    check(uncovered=300)
    assert table.compact().fragments_removed >= 6
    check(uncovered=300)
    table.stock().optimize.optimize_indices()
    check()
    table.stock().optimize.optimize_indices(num_indices_to_merge=10)
    table.stock().cleanup_old_versions(timedelta(0), delete_unverified=True)
    check()


def test_stock_lance_optimizes_an_index_of_several_builds(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(1000))
    for first_id in (1000, 2000):
        lakedex.open(table.uri).build_index("embedding", type="ivf-flat")
        table.append(make_rows(300, first_id=first_id))
    table.stock().optimize.optimize_indices()
    assert index_of(table)["uncovered_rows"] == 0
    lakedex.open(table.uri).optimize(target_bytes="2G")
    table.append(make_rows(300, first_id=3000))
    table.stock().optimize.optimize_indices(num_indices_to_merge=10)
    assert len(table.segments()) == 1
    assert_right_answers(table)


@each_id_scheme
def test_a_commit_is_a_transaction_that_sets_no_flag(format, tmp_path):
    table = format.create(tmp_path, make_rows(500))
    table.stock().update_metadata({"owner": "search"})
    behind = table.stock()
    build_all(table)
    dataset = table.stock()
    before, after = (format_manifest(each) for each in (behind, dataset))
    flags = [
        [line for line in text.split("\n") if "feature_flags" in line] for text in (before, after)
    ]
    assert flags[0] == flags[1] != []
    assert dataset.metadata == {"owner": "search"}
    assert [i.name for i in dataset.describe_indices()] == [
        "category_idx",
        "embedding_idx",
        "price_idx",
    ]
    operation = dataset.read_transaction(dataset.version).operation
    assert [index.name for index in operation.new_indices] == ["category_idx"]
    assert len(list(table.path.glob("_transactions/*.txn"))) == dataset.version
    # A writer that started before our commits reads their transactions and goes on top.
    behind.delete("id = 3")
    assert table.query("price < 1000") == [i for i in range(500) if i != 3]


def test_names(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    table.stock().create_scalar_index("category", "NGRAM", name="price_idx")
    ours = lakedex.open(table.uri)
    ours.build_index("price")
    ours.build_index("embedding", type="ivf-flat", name="nearby")
    with pytest.raises(lakedex.InvalidArgumentError, match="'nearby' is taken"):
        ours.build_index("id", name="nearby")
    table.append(make_rows(10, first_id=500))
    ours.refresh()
    ours.build_index("embedding")
    names = {index.name: len(index.segments) for index in table.stock().describe_indices()}
    assert names == {"price_idx": 1, "price_idx_2": 1, "nearby": 2}


@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
def test_stock_indexes_that_we_cannot_read_are_kept(tmp_path):
    rows = make_rows(500).append_column("point", pa.array([{"x": i} for i in range(500)]))
    table = LanceTable.create(tmp_path, rows)
    table.stock().create_scalar_index("category", "INVERTED")
    table.stock().create_scalar_index("price", "ZONEMAP")
    table.stock().create_scalar_index("point.x", "BTREE")
    theirs = {segment.uuid for segment in table.segments()}
    ours = lakedex.open(table.uri)
    listed = {index["type"]: index["readable"] for index in ours.info()["indexes"]}
    assert listed == {"inverted": False, "zonemap": False, "btree": True}
    ours.build_index("price", name="ours")
    ours.optimize()
    ours.gc(older_than="0s")
    assert {segment.uuid for segment in table.segments()} > theirs
    assert table.query("point.x = 7") == [7]


def test_other_types_go_to_the_sidecar(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    assert lakedex.open(table.uri).build_index("category", type="ngram")["location"] == "sidecar"
    assert table.version == 1


def test_lists_of_any_length_go_to_the_sidecar(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500, fixed=False))
    assert (
        lakedex.open(table.uri).build_index("embedding", type="ivf-flat")["location"] == "sidecar"
    )
    assert_right_answers(table)


@pytest.mark.parametrize("builder", ["ours", "stock"])
def test_the_fragment_reuse_index_is_followed_through_several_compactions(tmp_path, builder):
    table = LanceTable.create(tmp_path, make_rows(1500))
    if builder == "ours":
        build_all(table)
    else:
        for column, type in [("embedding", "ivf-flat"), ("price", "btree"), ("category", "bitmap")]:
            table.build_index(column, type)
    built = {segment.uuid for segment in table.segments("embedding_idx")}
    for step, rows in enumerate([400, 700, 5000]):
        table.delete(range(step, 1500, 13))
        assert table.compact(defer_index_remap=True, target_rows_per_fragment=rows).fragments_added
        assert_right_answers(table)
        assert index_of(table)["uncovered_rows"] == index_of(table, "price")["uncovered_rows"] == 0
    assert {segment.uuid for segment in table.segments("embedding_idx")} == built
    assert lakedex.open(table.uri).verify()["problems"] == []
    table.append(make_rows(300, first_id=1500))
    lakedex.open(table.uri).optimize(target_bytes="1G")
    assert len(table.segments("embedding_idx")) == 1
    assert_right_answers(table)
    truth, _ = nearest(table.read(), QUERIES, 10)
    assert recall(table.search("embedding", QUERIES, 10, options=EVERY_PARTITION), truth) == 1


def test_a_large_fragment_reuse_index_is_read_from_its_file(tmp_path):
    ids = np.arange(1_800_000)
    rows = pa.table({"id": ids, "rare": ids % 100_001 == 0})
    table = LanceTable.create(tmp_path, rows, options={"max_rows_per_file": 900_000})
    lakedex.open(table.uri).build_index("rare", type="bitmap")
    table.stock().delete("id % 2 = 1")
    table.compact(defer_index_remap=True)
    assert list(table.path.glob("_indices/*/details.binpb"))
    found = lakedex.open(table.uri).query(where="rare = true", select=["id"])
    assert pa.table(found)["id"].to_pylist() == list(range(0, 1_800_000, 200_002))
    assert (found.report["filter_indexes"], found.report["rows_scanned"]) == (["bitmap(rare)"], 0)


def test_an_old_vector_index_without_details_is_known_by_its_file(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    (built,) = stock_segments(
        table, "embedding", "IVF_SQ", [[0, 1]], num_partitions=2, metric="dot"
    )
    old = dataclasses.replace(built, index_details=("/lance.table.VectorIndexDetails", b""))
    lakedex.open(table.uri).commit([old])
    assert (index_of(table)["type"], index_of(table)["metric"]) == ("ivf-sq", "dot")


def test_a_segment_that_lists_no_files_and_has_lost_them_is_scanned(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    (built,) = stock_segments(table, "embedding", "IVF_SQ", [[0, 1]], num_partitions=2)
    shutil.rmtree(table.path / "_indices")
    lance.LanceDataset.commit(
        table.uri,
        lance.LanceOperation.CreateIndex([dataclasses.replace(built, files=None)], []),
        read_version=table.version,
    )
    with pytest.warns(lakedex.LakedexWarning, match="not used"):
        hits = lakedex.open(table.uri).search("embedding", like_row=3)
    assert (hits.row_ids[0, 0], hits.report["rows_scanned_exactly"]) == (3, 500)


@each_id_scheme
@pytest.mark.parametrize(("column", "type"), [("price", "btree"), ("category", "bitmap")])
def test_we_extend_a_stock_scalar_index_in_its_own_kind_of_id(format, column, type, tmp_path):
    table = format.create(tmp_path, make_rows(500))
    table.build_index(column, type)
    stock_version = 1 if table.has_stable_row_ids else 0
    table.stock().update({"id": "id + 9000"}, "id % 10 = 0")
    for extend in (lambda ours: ours.build_index(column), lambda ours: ours.optimize()):
        table.append(make_rows(100, first_id=table.version * 1000))
        extend(lakedex.open(table.uri))
        assert {segment.index_version for segment in table.segments()} == {stock_version}
        assert index_of(table, column)["uncovered_rows"] == 0
        where = "price < 500" if type == "btree" else "category = 'a'"
        wanted = table.stock().to_table(filter=where, use_scalar_index=False)["id"].to_pylist()
        found = pa.table(lakedex.open(table.uri).query(where=where))["id"].to_pylist()
        assert table.query(where) == sorted(wanted) == sorted(found)


def test_segments_of_two_kinds_of_id_are_never_mixed(tmp_path):
    table = StableLanceTable.create(tmp_path, make_rows(500))
    ours = lakedex.open(table.uri)
    ours.commit(run_tasks(table, "price", tasks=2)[:1])
    with pytest.raises(lakedex.InvalidArgumentError, match="cannot mix"):
        ours.commit(stock_segments(table, "price", "BTREE", [[1]], name="price_idx", replace=True))


@each_id_scheme
def test_a_sidecar_index_misses_no_row_that_was_deleted_at_its_build(format, tmp_path):
    table = format.create(tmp_path, make_rows(600))
    table.delete(range(0, 600, 5))
    lakedex.open(table.uri).build_index("price", sidecar=True)
    lakedex.open(table.uri).build_index("embedding", type="ivf-flat", sidecar=True)
    table.delete([1])
    assert index_of(table, "price")["stale_rows"] == 0
    assert_right_answers(table, at=1)
    table.stock(1).restore()
    assert index_of(table, "price")["stale_rows"] == 120
    assert_right_answers(table)


def test_a_column_that_is_filled_in_after_the_build_loses_no_rows(tmp_path):
    dataset = lance.write_dataset(pa.table({"id": range(10)}), tmp_path)
    dataset.add_columns(pa.field("x", pa.int64()))
    lance.write_dataset(pa.table({"id": [10], "x": [5]}), tmp_path, mode="append")
    assert lakedex.open(tmp_path).build_index("x")["rows_indexed"] == 1
    assert not lakedex.open(tmp_path).optimize()["committed"]

    dataset = lance.dataset(tmp_path)
    unwritten, appended = dataset.get_fragments()
    filled, _ = unwritten.update_columns(pa.table({"id": range(10), "x": [5] * 10}), "id")
    merge = lance.LanceOperation.Merge([filled, appended.metadata], dataset.lance_schema)
    dataset = lance.LanceDataset.commit(tmp_path, merge, read_version=dataset.version)
    report = lakedex.open(tmp_path).query("x = 5", count=True).report
    assert (report["count"], report["filter_indexes"]) == (11, ["btree(x)"])
    assert dataset.count_rows("x = 5") == 11
