"""What Paimon's own readers and writers did rightly before an index, they do rightly after it."""

import json
import os
import shutil
import threading
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.paimon import SCANNING, JavaPaimonTable, PaimonTable
from support.tables import clustered_vectors, make_rows, nearest, recall, vector_array

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")

QUERIES = clustered_vectors(4, seed=99)
VECTOR_MODE, SCALAR_MODE = "vector-index.search-mode", "scalar-index.search-mode"
COMMON_MODE, REFINE = "global-index.search-mode", "global-index.filter.refine-from-data"
METRIC, ACTION = "ivf-flat.distance.metric", "global-index.column-update-action"


def build(stock, column="embedding", **keywords):
    """One list, so that the index is exact."""
    if column in ("embedding", "other"):
        keywords = {"type": "ivf-flat", "options": {"nlist": 1}, **keywords}
    return lakedex.open(stock.uri).build_index(column, **keywords)


def drop(stock, column="embedding"):
    return lakedex.open(stock.uri).drop_index(column)


def added_options(stock):
    """What differs from the first schema, without lakedex's record of it."""
    first = json.loads((stock.path / "schema/schema-0").read_text())["options"]
    options = stock.options()
    assert first.keys() <= options.keys()
    return {k: v for k, v in options.items() if first.get(k) != v and k != "lakedex.options"}


def stock_recall(stock, column="embedding", metric="l2", where=None, kept=None):
    rows = stock.read() if kept is None else stock.read().filter(kept)
    truth = nearest(rows, QUERIES, 10, column=column, metric=metric)[0]
    return recall(stock.search(column, QUERIES, 10, where=where, scans=True), truth)


def with_two_vectors(count, first_id=0):
    other = vector_array(clustered_vectors(count, seed=first_id + 7) * 3 + 1)
    return make_rows(count, first_id=first_id).append_column("other", other)


# ---- Scalar indexes ----


@pytest.mark.parametrize(
    ("options", "native", "location"),
    [
        ({}, False, "sidecar"),
        ({SCALAR_MODE: "fast", COMMON_MODE: "full"}, False, "sidecar"),
        ({SCALAR_MODE: "full"}, False, "paimon"),
        ({COMMON_MODE: "detail"}, False, "paimon"),
        ({}, True, "paimon"),
        ({COMMON_MODE: "fast"}, True, "paimon"),
    ],
)
@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_filter_finds_appended_rows(options, native, location, java, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(1000), options=options)
    assert build(stock, "price", native=native)["location"] == location
    assert added_options(stock) == ({SCALAR_MODE: "full"} if native else {})
    stock.append(make_rows(1000, first_id=1000))
    expected = {"ids": [0, 1000], "used_index": location == "paimon"}
    assert (stock.query_java if java else stock.query)("price", "=", 0) == expected
    drop(stock, "price")
    assert stock.options() == {**dict(stock.default_options), **options}


@pytest.mark.parametrize(
    ("type", "keys", "wanted"),
    [
        ("bitmap", range(258), 257),
        ("bitmap", range(-1, 6), 5),
        ("btree", [-1.0, -0.0, 0.0], 0.0),
    ],
)
def test_keys_that_pypaimon_misreads_stay_out_of_the_manifest(type, keys, wanted, tmp_path):
    rows = pa.table({"id": range(len(keys)), "key": keys})
    stock = PaimonTable.create(tmp_path, rows, options=SCANNING)
    right = [id for id, key in enumerate(keys) if key == wanted]
    assert build(stock, "key", type=type)["location"] == "sidecar"
    assert stock.query("key", "=", wanted)["ids"] == right
    with pytest.warns(lakedex.LakedexWarning, match="although pypaimon misses rows"):
        build(stock, "key", type=type, native=True, replace=True)
    assert stock.query("key", "=", wanted)["ids"] != right, "pypaimon has been mended"


def test_the_mode_that_lakedex_set_is_not_the_owners_choice(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    build(stock)
    assert build(stock, "category", type="bitmap")["location"] == "sidecar"


@pytest.mark.parametrize("first", ["embedding", "category"])
def test_a_filter_that_a_scalar_index_answers_loosely_keeps_its_hits(first, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300), options={COMMON_MODE: "full"})
    build(stock, first)
    assert REFINE not in stock.options()
    build(stock, "category" if first == "embedding" else "embedding")
    assert len(stock.index_entries()) == 2
    where, kept = ("category", "contains", "a"), pc.field("category") == "a"
    assert stock_recall(stock, where=where, kept=kept) == 1
    assert drop(stock, "category")["table_options"] == [f"removed {REFINE}"]


# ---- Vector indexes ----


@pytest.mark.parametrize(("metric", "name"), [("l2", "l2"), ("dot", "inner_product")])
def test_a_search_finds_appended_rows_and_keeps_its_filter(metric, name, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    before = stock.options()
    report = build(stock, metric=metric)
    needed = {METRIC: name, VECTOR_MODE: "full", SCALAR_MODE: "full"}
    assert (report["location"], added_options(stock)) == ("paimon", needed)
    assert report["table_options"] == [f"set {key}={value}" for key, value in needed.items()]
    assert stock.snapshot()["schemaId"] == 1
    stock.append(make_rows(300, first_id=300))
    assert stock_recall(stock, metric=metric) == 1
    where, kept = ("price", "<", 500), pc.field("price") < 500
    assert stock_recall(stock, metric=metric, where=where, kept=kept) == 1
    assert build(stock)["table_options"] == []
    assert drop(stock)["table_options"] == [f"removed {key}" for key in needed]
    assert stock.options() == before


@pytest.mark.slow
def test_java_takes_the_options_and_can_still_change_the_table(tmp_path):
    stock = JavaPaimonTable.create(tmp_path, make_rows(100))
    before = stock.java("options")
    build(stock, metric="cosine")
    assert stock.java("options").items() >= added_options(stock).items()
    stock.java("alter", change="rename", name="embedding", to="vector")
    stock.alter(SchemaChange.rename_column("vector", "embedding"))
    stock.append(make_rows(10, first_id=100))
    assert stock_recall(stock, metric="cosine") == 1
    drop(stock)
    assert stock.java("options") == before


def test_the_options_stay_until_the_last_index_goes(tmp_path):
    stock = PaimonTable.create(tmp_path, with_two_vectors(100))
    build(stock, metric="cosine")
    assert build(stock, "other", type="ivf-sq")["metric"] == "l2"
    assert drop(stock)["table_options"] == [f"removed {METRIC}"]
    build(stock, "other", metric="dot", replace=True)
    modes = {VECTOR_MODE: "full", SCALAR_MODE: "full"}
    assert added_options(stock) == {METRIC: "inner_product", **modes}
    build(stock, "other", metric="cosine", replace=True)
    assert added_options(stock) == {METRIC: "cosine", **modes}
    drop(stock, "other")
    assert added_options(stock) == {}


def test_an_option_that_the_owner_has_changed_is_the_owners(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    build(stock)
    stock.alter(SchemaChange.set_option(VECTOR_MODE, "detail"))
    drop(stock)
    assert stock.options() == {**dict(stock.default_options), VECTOR_MODE: "detail"}


def test_the_owners_fast_mode_is_left_alone(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100), options={COMMON_MODE: "fast"})
    assert build(stock)["location"] == "paimon"
    assert added_options(stock) == {METRIC: "l2"}


@pytest.mark.parametrize(
    ("options", "needed"),
    [
        ({VECTOR_MODE: "full", SCALAR_MODE: "fast"}, {SCALAR_MODE: "full", METRIC: "l2"}),
        ({COMMON_MODE: "full", METRIC: "cosine"}, {METRIC: "l2"}),
        ({COMMON_MODE: "full", "ivf-flat.metric": "cosine"}, {"ivf-flat.metric": "l2"}),
        (
            {COMMON_MODE: "full", "fields.embedding.metric": "cosine"},
            {"fields.embedding.metric": "l2"},
        ),
    ],
)
def test_options_that_contradict_the_index_yield_only_to_native(options, needed, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(200), options=options)
    before = stock.options()
    assert build(stock, metric="l2")["location"] == "sidecar"
    assert stock.options() == before
    report = build(stock, metric="l2", native=True, replace=True)
    assert (report["location"], added_options(stock)) == ("paimon", needed)
    assert sum("(was " in line for line in report["table_options"]) == 1
    assert stock_recall(stock, where=("price", "<", 500), kept=pc.field("price") < 500) == 1
    drop(stock)
    assert stock.options() == before


@pytest.mark.parametrize("builder", ["lakedex", "stock"])
def test_the_metric_of_another_columns_index_is_not_taken_from_it(builder, tmp_path):
    stock = PaimonTable.create(tmp_path, with_two_vectors(100))
    if builder == "stock":
        stock.build_index("other", "ivf-flat", metric="dot")
    else:
        build(stock, "other", metric="dot")
    before = stock.options().get(METRIC)
    report = build(stock)
    assert (report["location"], report["metric"]) == ("sidecar", "l2")
    with pytest.warns(lakedex.LakedexWarning, match="one metric for all ivf-flat indexes"):
        build(stock, native=True, replace=True)
    assert stock.options().get(METRIC) == before


@pytest.mark.parametrize("java", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_column_that_readers_scan_keeps_its_metric(java, tmp_path):
    stock = PaimonTable.create(tmp_path, with_two_vectors(300), options={COMMON_MODE: "full"})
    truth = nearest(stock.read(), QUERIES, 10, column="other")[0]

    def found():
        if java:
            return [stock.java("search", column="other", vector=q.tolist(), k=10) for q in QUERIES]
        return stock.search("other", QUERIES, 10, scans=True)

    assert build(stock, metric="cosine")["location"] == "sidecar"
    assert recall(found(), truth) == 1
    build(stock, metric="cosine", native=True, replace=True)
    assert recall(found(), truth) < 1, "readers no longer take another index's metric"


def test_a_failed_commit_takes_its_options_back(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    (stock.path / "snapshot/snapshot-2").symlink_to("nowhere")
    with pytest.raises((lakedex.Error, OSError)):
        build(stock)
    assert (stock.path / "schema/schema-1").exists()
    assert stock.options() == dict(stock.default_options)


def test_optimize_mends_the_options(tmp_path):
    """Without its last schemas, the table is as release 0.1 left one."""
    stock = PaimonTable.create(tmp_path, make_rows(300))
    build(stock, metric="cosine")
    build(stock, "category", native=True)
    needed = added_options(stock)
    stock.alter(*map(SchemaChange.remove_option, [*needed, "lakedex.options"]))
    report = lakedex.open(stock.uri).optimize()
    assert sorted(report["table_options"]) == sorted(f"set {k}={v}" for k, v in needed.items())
    stock.append(make_rows(300, first_id=300))
    assert stock_recall(stock, metric="cosine") == 1
    assert stock.query("category", "=", "a") == {"ids": [*range(0, 600, 4)], "used_index": True}
    for column, type in (("embedding", "ivf-flat"), ("category", "btree")):
        stock.stock().drop_global_index(column, type)
    lakedex.open(stock.uri).optimize()
    assert stock.options() == dict(stock.default_options)


def test_optimize_moves_an_index_that_no_option_can_mend(tmp_path):
    """Without its definition, the index is as release 0.1 left one."""
    stock = PaimonTable.create(tmp_path, make_rows(1000))
    with pytest.warns(lakedex.LakedexWarning, match="misses rows"):
        build(stock, "price", type="bitmap", native=True)
    shutil.rmtree(stock.sidecar / "versions")
    assert stock.query("price", "=", 919)["ids"] == []
    table = lakedex.open(stock.uri)
    table.optimize()
    assert [index["location"] for index in table.info()["indexes"]] == ["sidecar"]
    assert stock.query("price", "=", 919)["ids"] == [1]
    assert stock.options() == dict(stock.default_options)


def test_the_options_of_a_stock_index_are_left_to_its_owner(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    stock.build_index("embedding", "ivf-flat")
    assert lakedex.open(stock.uri).optimize()["table_options"] == []
    assert added_options(stock) == {}


# ---- Writers ----


def update_as_configured(stock, seed):
    stock.update(make_rows(3, seed=seed).select(["id", "embedding"]), action=None)


@pytest.mark.parametrize(
    "then", ["nothing", "overwrite", pytest.param("compaction", marks=pytest.mark.slow)]
)
def test_a_column_that_is_updated_can_still_be(then, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100), options=SCANNING)
    update_as_configured(stock, 1)
    if then == "overwrite":
        stock.overwrite(make_rows(100))
    if then == "compaction":
        stock.compact()
    assert build(stock)["location"] == "sidecar"
    assert build(stock, "price")["location"] == "paimon"
    update_as_configured(stock, 2)
    with pytest.warns(lakedex.LakedexWarning, match="although the column has been updated"):
        build(stock, native=True, replace=True)
    with pytest.raises(RuntimeError, match="indexed columns"):
        update_as_configured(stock, 3)
    build(stock, sidecar=True, replace=True)
    update_as_configured(stock, 3)


@pytest.mark.slow
def test_other_writes_are_not_taken_for_updates(tmp_path):
    options = {"vector.file.format": "parquet"}
    stock = JavaPaimonTable.create(tmp_path, make_rows(100), options=options)
    stock.append(make_rows(100, first_id=100))
    stock.delete([5])
    stock.compact()
    stock.append(make_rows(100, first_id=200))
    assert build(stock)["location"] == "paimon"


@pytest.mark.parametrize(
    ("action", "location"), [("IGNORE", "sidecar"), ("DROP_PARTITION_INDEX", "paimon")]
)
def test_searches_follow_the_updates_that_the_owner_allows(action, location, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(200), options={ACTION: action, **SCANNING})
    update_as_configured(stock, 1)
    assert build(stock)["location"] == location
    stock.update(pa.table({"id": range(4), "embedding": vector_array(QUERIES)}), action=None)
    assert stock_recall(stock) == 1


def test_searches_follow_pypaimons_overwrites(tmp_path):
    options = {"deletion-vectors.enabled": "false", **SCANNING}
    stock = PaimonTable.create(tmp_path, make_rows(200), options=options)
    stock.overwrite(make_rows(200, seed=1))
    assert build(stock)["location"] == "sidecar"
    stock.overwrite(make_rows(200, seed=2))
    assert stock_recall(stock) == 1
    with pytest.warns(lakedex.LakedexWarning, match="although pypaimon overwrites"):
        build(stock, native=True, replace=True)
    stock.overwrite(make_rows(200, seed=3))
    assert stock_recall(stock) < 1, "pypaimon has been mended"


@pytest.mark.slow
def test_the_iceberg_history_stays_whole(tmp_path):
    options = {"metadata.iceberg.storage": "table-location", "deletion-vectors.enabled": "false"}
    stock = JavaPaimonTable.create(tmp_path, make_rows(100, fixed=False), options=options)
    assert build(stock)["location"] == "sidecar"
    with pytest.raises(lakedex.InvalidArgumentError, match=r"metadata\.iceberg\.storage"):
        build(stock, native=True, replace=True)
    stock.append(make_rows(10, first_id=100, fixed=False))
    metadata = json.loads((stock.path / "metadata/v2.metadata.json").read_text())
    assert [snapshot["snapshot-id"] for snapshot in metadata["snapshots"]] == [1, 2]


@pytest.mark.parametrize(
    ("rows", "column", "options"),
    [
        (make_rows(10), "embedding", {"global-index.enabled": "false"}),
        (pa.table({"id": [0], "bytes": [b"a"]}), "bytes", SCANNING),
    ],
    ids=["disabled", "binary"],
)
def test_what_the_manifest_cannot_take_goes_to_the_sidecar(rows, column, options, tmp_path):
    stock = PaimonTable.create(tmp_path, rows, options=options)
    with pytest.raises(lakedex.InvalidArgumentError, match="`sidecar`"):
        build(stock, column, native=True)
    assert build(stock, column)["location"] == "sidecar"
    assert stock.version == 1


@pytest.mark.parametrize("keeper", ["snapshot", "oldest snapshot", "tag"])
def test_dropped_segments_cannot_be_committed_again(keeper, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    table = lakedex.open(stock.uri)
    segments = [task.run() for task in table.plan_index("embedding", type="ivf-flat").tasks]
    stock.append(make_rows(1, first_id=100))
    table.commit(segments)
    stock.append(make_rows(1, first_id=101))
    if keeper == "tag":
        stock.stock().create_tag("kept")
    table.drop_index("embedding")
    for version in range(1, {"snapshot": 1, "oldest snapshot": 4, "tag": 5}[keeper]):
        (stock.path / f"snapshot/snapshot-{version}").unlink()
    with pytest.raises(lakedex.InvalidArgumentError, match=r"committed before.*build again"):
        table.commit(segments)
    assert (stock.version, added_options(stock)) == (5, {})


def test_the_temporary_file_of_a_dead_writer_is_not_waited_for(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    leftover = stock.path / "snapshot/.snapshot-2.7f3c1a52-9d0e-4b7a-8c21-5e6f7a8b9c0d.tmp"
    leftover.touch()
    os.utime(leftover, (0, 0))
    assert build(stock)["warnings"] == []


@pytest.mark.parametrize("file", ["snapshot/snapshot-2", "schema/schema-1"])
def test_a_stock_writer_that_replaces_our_file_is_noticed(file, tmp_path, monkeypatch):
    """pypaimon is held between its test for the file and its rename, until lakedex has put it."""
    stock = PaimonTable.create(tmp_path, make_rows(100))
    rename, has_tested, replaced = Path.rename, threading.Event(), []

    def rename_late(source, target):
        if target == stock.path / file:
            has_tested.set()
            deadline = time.monotonic() + 30
            while not target.exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            time.sleep(0.2)
            replaced.append(target.read_text())
        return rename(source, target)

    def write():
        if file.startswith("snapshot"):
            stock.append(make_rows(10, first_id=100))
        else:
            stock.alter(SchemaChange.set_option("owner", "search"))

    monkeypatch.setattr(Path, "rename", rename_late)
    writer = threading.Thread(target=write)
    writer.start()
    assert has_tested.wait(30)
    build(stock)
    writer.join()
    assert "lakedex" in replaced[0]
    assert stock.index_ranges("ivf-flat") == [(0, 99)]
    assert added_options(stock).keys() - {"owner"} == {METRIC, VECTOR_MODE, SCALAR_MODE}
    assert stock.read().num_rows == 110 or stock.options()["owner"] == "search"
