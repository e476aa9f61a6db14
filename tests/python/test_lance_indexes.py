"""Indexes in Lance manifests: each side uses what the other built, and neither harms it."""

import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.debug import format_manifest

import lakedex
from support.lance import LanceTable, StableLanceTable, id_filter
from support.tables import clustered_vectors, make_rows, nearest, recall

each_id_scheme = pytest.mark.parametrize("format", [LanceTable, StableLanceTable])
IVF_TYPES = ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"]
QUERIES = clustered_vectors(5, seed=99)
EVERY_LIST = {"nprobe": 10000}
EVERY_PARTITION = {"nprobes": 10000}


def index_of(table, column="embedding"):
    (index,) = (i for i in lakedex.open(table.uri).info()["indexes"] if i["column"] == column)
    return index


def ids_where(rows, low, high):
    return rows.filter((pc.field("price") >= low) & (pc.field("price") < high))["id"].to_pylist()


def assert_right_answers(table, at=None):
    """Promise 1, through whatever indexes there are. A vector index has to be ivf-flat."""
    rows, ours = table.read(at), lakedex.open(table.uri, at=at)
    row_ids, true_distances = nearest(rows, QUERIES, len(rows))
    hits = ours.search("embedding", QUERIES, k=len(rows) + 1, options=EVERY_LIST)
    assert list(hits.counts) == [len(rows)] * len(QUERIES)
    for found, wanted in zip(np.asarray(hits.row_ids), row_ids, strict=True):
        assert sorted(found[: len(rows)]) == sorted(wanted)
    np.testing.assert_allclose(
        np.asarray(hits.distances)[:, : len(rows)], true_distances, atol=1e-3
    )
    for where, wanted in [
        ("price >= 100 AND price < 600", ids_where(rows, 100, 600)),
        ("category = 'b'", rows.filter(pc.field("category") == "b")["id"].to_pylist()),
    ]:
        assert sorted(pa.table(ours.query(where=where))["id"].to_pylist()) == wanted


def build_all(table):
    ours = lakedex.open(table.uri)
    ours.build_index("embedding", type="ivf-flat", options={"nlist": 4})
    ours.build_index("price", type="btree")
    ours.build_index("category", type="bitmap")


def run_tasks(table, column="embedding", **arguments):
    return [task.run() for task in lakedex.open(table.uri).plan_index(column, **arguments).tasks]


def stock_segments(table, column, type, groups, **arguments):
    build = table.stock().create_index_uncommitted
    return [build(column, type, fragment_ids=group, **arguments) for group in groups]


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
    assert listed == {"inverted": False, "zonemap": False}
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


# ---- Where stock Lance fails ----


@each_id_scheme
@pytest.mark.parametrize("type", IVF_TYPES)
def test_segments_merge_and_merge_again(format, type, tmp_path):
    table = format.create(tmp_path, make_rows(2000))
    ours = lakedex.open(table.uri)

    def merge(segments):
        (task,) = ours.plan_segments(segments, target_bytes="1G").tasks
        return task.run()

    def stock_answers():
        return table.search("embedding", QUERIES, 10, options=EVERY_PARTITION)

    segments = run_tasks(table, type=type, tasks=4, options={"nlist": 4})
    merged = merge([merge(segments[::2]), merge(segments[1::2])])
    ours.commit(segments)
    apart = stock_answers()
    ours.drop_index("embedding")
    ours.commit([merged])
    assert len(table.segments()) == 1
    assert recall(stock_answers(), apart) >= 0.99


def test_a_segment_with_a_missing_file_is_refused(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(1000))
    segments = stock_segments(table, "embedding", "IVF_FLAT", [[0, 1]], num_partitions=2)
    segments += run_tasks(table, type="ivf-flat")
    for path in table.path.glob("_indices/*/auxiliary.idx"):
        path.unlink()
    for segment in segments:
        with pytest.raises(lakedex.NotFoundError, match=r"auxiliary\.idx is missing"):
            lakedex.open(table.uri).commit([segment])
    assert table.version == 1


@each_id_scheme
@pytest.mark.parametrize("change", ["compact", "defer", "replace", "overwrite", "restore"])
def test_a_segment_of_rows_that_changed_is_refused(format, change, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    table.delete([5])
    segments = run_tasks(table, "price") + stock_segments(table, "price", "BTREE", [[0, 1]])
    {
        "compact": table.compact,
        "defer": lambda: table.compact(defer_index_remap=not table.has_stable_row_ids),
        "replace": lambda: table.replace_column("price", lambda ids: ids.astype(np.int32)),
        "overwrite": lambda: table.overwrite(make_rows(1000, first_id=1)),
        "restore": table.stock(1).restore,
    }[change]()
    version = table.version
    for segment in segments:
        with pytest.raises(lakedex.ConflictError, match="rewritten since the plan"):
            lakedex.open(table.uri).commit([segment])
    assert table.version == version


@each_id_scheme
def test_a_segment_survives_changes_to_other_rows_and_columns(format, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    table.delete([5])
    segments = run_tasks(table, type="ivf-flat")
    table.delete([6, 700])
    table.append(make_rows(100, first_id=1000))
    table.stock().update({"price": "1"}, "id = 9")
    table.replace_column("price", lambda ids: ids.astype(np.int32))
    lakedex.open(table.uri).commit(segments)
    assert index_of(table)["covered_rows"] == 996
    assert_right_answers(table)
    assert lakedex.open(table.uri).verify()["problems"] == []


@each_id_scheme
def test_committers_of_disjoint_segments_all_land(format, tmp_path):
    table = format.create(tmp_path, make_rows(2000))
    segments = run_tasks(table, type="ivf-flat", tasks=8)
    tables = [lakedex.open(table.uri) for _ in segments]
    with ThreadPoolExecutor(8) as pool:
        reports = list(pool.map(lambda ours, segment: ours.commit([segment]), tables, segments))
    assert sorted(report["version"] for report in reports) == list(range(2, 10))
    assert len(table.segments("embedding_idx")) == 8
    assert len(list(table.path.glob("_transactions/*"))) == 9
    assert_right_answers(table)


def test_overlapping_segments_are_never_written(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(1000))
    first, second = stock_segments(table, "price", "BTREE", [[0, 1], [1, 2]])
    ours = lakedex.open(table.uri)
    with pytest.raises(lakedex.InvalidArgumentError, match="overlap"):
        ours.commit([first, second])
    ours.commit([first])
    with pytest.raises(lakedex.ConflictError, match="overlap"):
        ours.commit([second])
    table.append(make_rows(10, first_id=1000))
    assert len(table.segments()) == 1


@each_id_scheme
def test_segments_that_pylance_built_are_committed_and_merged(format, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    ours = lakedex.open(table.uri)
    halves = [[0, 1], [2, 3]]
    report = ours.commit(stock_segments(table, "price", "BTREE", halves, name="by_price"))
    assert (report["type"], report["column"], report["rows_indexed"]) == ("btree", "price", 1000)
    assert table.query("price < 300") == ids_where(table.read(), 0, 300)

    quantized = stock_segments(table, "embedding", "IVF_SQ", halves, num_partitions=4, metric="dot")
    assert ours.commit(quantized)["metric"] == "dot"
    assert table.stock().describe_indices()[1].details["metric_type"] == "DOT"
    ours.drop_index("embedding")
    # pylance cannot merge these, since each worker chose its own range.
    ours.commit([task.run() for task in ours.plan_segments(quantized, target_bytes="1G").tasks])
    assert len(table.segments("embedding_idx")) == 1
    truth, _ = nearest(table.read(), QUERIES, 10, metric="dot")
    found = table.search("embedding", QUERIES, 10, options={**EVERY_PARTITION, "metric": "dot"})
    assert recall(found, truth) > 0.9


def test_gc_spares_what_a_branch_or_another_tool_holds(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    ours = lakedex.open(table.uri)
    ours.build_index("price")
    (branched,) = table.segments()
    table.stock().create_branch("a/b")
    ours.build_index("price", replace=True)
    (abandoned,) = table.segments()
    ours.drop_index("price")
    (foreign,) = stock_segments(table, "id", "BTREE", [[0]])
    assert ours.gc(older_than="0s")["files"] == []
    for manifest in sorted(table.path.glob("_versions/*.manifest"))[1:]:
        manifest.unlink()
    removed = ours.gc(older_than="0s")["files"]
    assert {path.name for path in table.path.glob("_indices/*")} == {branched.uuid, foreign.uuid}
    assert str(table.path / f"_lakedex/notes/{abandoned.uuid}.json") in removed
    assert sum(path.endswith(".txn") for path in removed) == 2


def test_what_a_killed_commit_leaves_harms_nobody_and_is_collected(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(10))
    name = ".lakedex-5e1f360d-93d4-4dd6-9e07-ced8335fd8e2.tmp"
    leftovers = [table.path / folder / name for folder in ("_transactions", "_versions")]
    for path in leftovers:
        path.write_bytes(b"half")
    table.append(make_rows(10, first_id=10))
    assert len(table.stock().versions()) == 2
    assert sorted(lakedex.open(table.uri).gc(older_than="0s")["files"]) == list(map(str, leftovers))


# ---- Promise 1 ----


class History:
    """Random steps of stock Lance's and of ours."""

    def __init__(self, table, seed):
        self.table, self.rng, self.next_id = table, random.Random(seed), 10000
        self.defers = False

    def some_ids(self, most=60):
        ids = self.table.read()["id"].to_pylist()
        start = self.rng.randrange(len(ids) - most)
        pool = self.rng.choice([ids, ids[start : start + most]])
        return self.rng.sample(pool, self.rng.randint(1, most))

    def new_rows(self, count):
        self.next_id += count
        return make_rows(count, first_id=self.next_id - count)

    def changed_rows(self):
        ids = self.some_ids()
        return self.new_rows(len(ids)).set_column(0, "id", pa.array(ids))

    def append(self):
        self.table.append(self.new_rows(self.rng.randint(1, 300)))

    def delete(self):
        self.table.delete(self.some_ids())

    def update(self):
        change = self.rng.choice([{"price": "999 - price"}, {"category": "'b'"}])
        self.table.stock().update(change, id_filter(self.some_ids()))

    def upsert(self):
        merge = self.table.stock().merge_insert("id").when_matched_update_all()
        rows = pa.concat_tables([self.changed_rows(), self.new_rows(5)])
        merge.when_not_matched_insert_all().execute(rows)

    def merge_one_column(self):
        column = self.rng.choice(["embedding", "price"])
        self.table.update(self.changed_rows().select(["id", column]))

    def compact(self):
        # Once Lance has deferred a remap, it refuses to do the next at once.
        self.defers |= not self.table.has_stable_row_ids and self.rng.random() < 0.3
        rows = self.rng.choice([400, 10000])
        self.table.compact(defer_index_remap=self.defers, target_rows_per_fragment=rows)

    def restore(self):
        self.table.stock(self.rng.randint(4, self.table.version)).restore()

    def stock_optimize(self):
        self.table.stock().optimize.optimize_indices(num_indices_to_merge=0)

    def build(self):
        build_all(self.table)

    def optimize(self):
        lakedex.open(self.table.uri).optimize(target_bytes=self.rng.choice([None, "1G"]))

    def step(self):
        stock = [self.append, self.delete, self.update, self.upsert, self.merge_one_column]
        rare = [self.restore, self.stock_optimize, self.build, self.optimize]
        step = self.rng.choice([*stock, self.compact] * 2 + rare)
        print(step.__name__)
        step()


@each_id_scheme
@pytest.mark.parametrize("seed", range(3))
def test_answers_stay_right_through_any_history(format, seed, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    build_all(table)
    history = History(table, seed)
    for _ in range(20):
        history.step()
        assert_right_answers(table)
        assert table.query("price < 500") == ids_where(table.read(), 0, 500)
    assert_right_answers(table, at=history.rng.randint(4, table.version))
    history.optimize()
    assert [index["uncovered_rows"] for index in lakedex.open(table.uri).info()["indexes"]] == [
        0
    ] * 3
    assert lakedex.open(table.uri).verify()["problems"] == []
    truth, _ = nearest(table.read(), QUERIES, 10)
    assert recall(table.search("embedding", QUERIES, 10, options=EVERY_PARTITION), truth) == 1
