"""Shards and commits on Paimon tables, as the stock tools see them afterwards."""

import json
import re
import shutil
import struct

import pyarrow as pa
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support.paimon import SCANNING, JavaPaimonTable, PaimonTable, PlainPaimonTable, each_writer
from support.tables import clustered_vectors, make_rows, nearest, recall

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

QUERIES = clustered_vectors(5, seed=99)
SHARD_OPTION = "global-index.row-count-per-shard"


def build(stock, **keywords):
    return lakedex.open(stock.uri).build_index("embedding", **{"type": "ivf-flat", **keywords})


def index_of(stock):
    (index,) = lakedex.open(stock.uri).info()["indexes"]
    return index


def assert_stock_search_works(stock):
    truth = nearest(stock.read(), QUERIES, 5)[0]
    assert recall(stock.search("embedding", QUERIES, 5), truth) >= 0.9


def ragged_table(folder, options=None):
    """Partitions that interleave across commits, and a hole where one was overwritten."""
    stock = PaimonTable.create(folder, make_rows(700), partition_keys=["category"], options=options)
    stock.append(make_rows(1, first_id=703))
    stock.append(make_rows(300, first_id=1000))
    builder = stock.stock().new_batch_write_builder()
    builder.new_commit().truncate_partitions([{"category": "b"}])
    return stock


@pytest.mark.parametrize("shard_rows", [64, 175, 100_000])
def test_shards_are_cut_as_pypaimon_cuts_them(shard_rows, tmp_path):
    theirs = ragged_table(tmp_path / "theirs")
    shutil.copytree(tmp_path / "theirs", tmp_path / "ours")
    ours = PaimonTable(tmp_path / "ours/db.db/rows")
    theirs.build_index("embedding", "ivf-flat", options={SHARD_OPTION: str(shard_rows)})
    build(ours, shard_rows=shard_rows)

    def shards(stock):
        return sorted(
            (e["_GLOBAL_INDEX"]["_ROW_RANGE_START"], e["_ROW_COUNT"], e["_PARTITION"], e["_BUCKET"])
            for e in stock.index_entries()
        )

    assert ours.index_ranges("ivf-flat") == theirs.index_ranges("ivf-flat")
    assert shards(ours) == shards(theirs)
    assert_stock_search_works(ours)


def test_a_flag_wins_over_an_option_which_wins_over_the_table(tmp_path):
    options = {
        SHARD_OPTION: "100",
        "ivf-rq.nlist": "3",
        "fields.embedding.nlist": "2",
        "ivf-rq.rq.bits": "3",
        "ivf-rq.distance.metric": "cosine",
        "ivf-rq.train.sample-ratio": "0.5",
    }
    stock = PaimonTable.create(tmp_path, make_rows(300), options=options)
    build(stock, type="ivf-rq")
    index = index_of(stock)
    assert (index["metric"], index["options"]["nlist"], index["options"]["bits"]) == (
        "cosine",
        "2",
        "3",
    )
    assert len(index["segments"]) == 3
    given = {SHARD_OPTION: 150, "ivf-rq.rq.bits": 5}
    build(stock, type="ivf-rq", replace=True, metric="l2", options=given)
    index = index_of(stock)
    assert (index["metric"], index["options"]["bits"], len(index["segments"])) == ("l2", "5", 2)
    with pytest.raises(lakedex.InvalidArgumentError, match="nlist"):
        build(stock, type="ivf-rq", replace=True, options={"ivf-rq.nlsit": 4})


@each_writer
def test_a_commit_changes_only_the_index_manifest(writer, tmp_path):
    stock = writer.create(tmp_path, make_rows(400, fixed=False), partition_keys=["category"])
    stock.build_index("price", "btree")
    stock.delete([1, 2, 3])
    stock.append(make_rows(40, first_id=400, fixed=False))
    before, entries, data = stock.snapshot(), stock.index_entries(), stock.data_entries()
    rows = stock.read()

    assert build(stock)["version"] == before["id"] + 1 == stock.version
    after = stock.snapshot()
    for key in ("totalRecordCount", "nextRowId"):
        assert after[key] == before[key]
    assert (after["commitKind"], after["deltaRecordCount"]) == ("APPEND", 0)
    assert (stock.path / "snapshot/LATEST").read_text() == str(after["id"])
    assert stock.manifest(after["deltaManifestList"]) == []
    assert stock.data_entries() == data
    assert stock.index_entries()[: len(entries)] == entries
    for entry in stock.index_entries()[len(entries) :]:
        assert re.fullmatch(r"vector-ivf-flat-global-index-[-\w]{36}\.index", entry["_FILE_NAME"])
        assert entry["_FILE_SIZE"] == (stock.path / "index" / entry["_FILE_NAME"]).stat().st_size
        meta = entry["_GLOBAL_INDEX"]
        assert meta["_SOURCE_META"] == b"DEIX" + struct.pack(">iq", 1, before["id"])
        assert json.loads(bytes.fromhex(json.loads(meta["_INDEX_META"])["lakedex"]))["version"] == 1

    assert stock.read() == rows
    assert_stock_search_works(stock)
    truth = nearest(rows, QUERIES, 5)[0]
    assert recall(stock.search_rust("embedding", QUERIES, 5), truth) >= 0.9
    stock.append(make_rows(1, first_id=1000, fixed=False))
    assert stock.row_ids([1000]) == [440]
    assert index_of_type(stock, "ivf-flat")["uncovered_rows"] == 1


def index_of_type(stock, type):
    return next(i for i in lakedex.open(stock.uri).info()["indexes"] if i["type"] == type)


@pytest.mark.slow
def test_java_reads_expires_and_cleans_after_our_commits(tmp_path):
    stock = JavaPaimonTable.create(tmp_path, make_rows(300))
    build(stock)
    build(stock, type="ivf-sq", replace=True)
    stock.build_index("price", "btree")
    stock.delete([7])
    lakedex.open(stock.uri).build_index("category", type="bitmap", native=True)
    assert stock.query_java("price", "=", 919) == {"ids": [1], "used_index": True}
    assert len(stock.query_java()["ids"]) == 299
    stock.java("expire", keep=1)
    stock.java("remove_orphans")
    assert not list(stock.path.glob("index/vector-ivf-flat-*"))
    assert lakedex.open(stock.uri).verify()["ok"]
    assert_stock_search_works(stock)


def test_unknown_fields_and_entries_are_carried_on(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    stock.build_index("price", "btree")
    with stock.editing(stock.snapshot()["indexManifest"]) as (schema, entries):
        del schema["fields"][-1]["type"][1]["fields"][-1]  # written before _SOURCE_META existed
        schema["fields"].append({"name": "_NOVEL", "type": ["null", "long"], "default": None})
        entries[0]["_NOVEL"] = 42
        entries.append({**entries[0], "_INDEX_TYPE": "novel", "_FILE_NAME": "novel-1"})
    build(stock)
    old, novel, new = stock.index_entries()
    assert (old["_NOVEL"], novel["_INDEX_TYPE"], new["_NOVEL"]) == (42, "novel", None)
    assert new["_GLOBAL_INDEX"]["_SOURCE_META"] is not None


@pytest.mark.parametrize("is_altered", [False, True])
def test_the_statistics_of_an_analysis_stay_while_the_schema_does(is_altered, tmp_path):
    options = {**SCANNING, "ivf-flat.distance.metric": "l2"}
    stock = PaimonTable.create(tmp_path, make_rows(100), options=options)
    analyzed = {**stock.snapshot(), "statistics": "stat-0"}
    (stock.path / "snapshot/snapshot-1").write_text(json.dumps(analyzed))
    if is_altered:
        stock.alter(SchemaChange.drop_column("price"))
    build(stock)
    assert stock.snapshot().get("statistics") == (None if is_altered else "stat-0")


def test_a_column_has_one_vector_type(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    stock.build_index("embedding", "ivf-flat")
    stock.append(make_rows(300, first_id=300))
    before = stock.files()
    with pytest.raises(lakedex.Error, match="`replace`"):
        build(stock, type="ivf-sq")
    assert stock.files() == before
    assert build(stock, type="ivf-sq", replace=True)["version"] == 4
    assert {entry["_INDEX_TYPE"] for entry in stock.index_entries()} == {"ivf-sq"}
    lakedex.open(stock.uri).drop_index("embedding")
    assert stock.index_entries() == []
    stock.build_index("embedding", "ivf-flat")
    assert_stock_search_works(stock)


def build_against(stock, rival, **keywords):
    """Builds while `rival` lands after the first attempt's checks. Gives the number of attempts."""
    attempts = []

    def progress(stage, done, total):
        if stage == "commit":
            attempts.append(stock.version)
            if len(attempts) == 1:
                rival(stock)

    build(stock, progress=progress, **keywords)
    return sum(version < stock.version for version in attempts)  # The sidecar's come after.


HARMLESS_RIVALS = {
    "append": lambda stock: stock.append(make_rows(50, first_id=300)),
    "delete": lambda stock: stock.delete([4]),
    "other column": lambda stock: stock.update(make_rows(3).select(["id", "price"])),
    "other index": lambda stock: stock.build_index("price", "btree"),
}
FATAL_RIVALS = {
    "update": lambda stock: stock.update(make_rows(3, seed=5).select(["id", "embedding"])),
    "overwrite": lambda stock: stock.overwrite(make_rows(300)),
    "same index": lambda stock: stock.build_index("embedding", "ivf-flat"),
    "other type": lambda stock: stock.build_index("embedding", "ivf-sq"),
}


@pytest.mark.parametrize("rival", HARMLESS_RIVALS)
def test_a_commit_is_retried_past_a_harmless_rival(rival, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    assert build_against(stock, HARMLESS_RIVALS[rival]) == 2
    assert stock.version == 3
    assert stock.snapshot()["nextRowId"] == stock.snapshot(2)["nextRowId"]
    assert stock.index_entries()[:-1] == stock.index_entries(2)
    assert stock.index_ranges("ivf-flat") == [(0, 299)]
    assert stock.read().num_rows == {"append": 350, "delete": 299}.get(rival, 300)
    assert lakedex.open(stock.uri).gc(older_than=0, dry_run=True)["files"] == []


@pytest.mark.parametrize(
    ("rival", "if_latest"),
    [(rival, False) for rival in FATAL_RIVALS]
    + [(rival, True) for rival in ("append", "update", "same index")],
)
def test_a_commit_yields_to_a_rival(rival, if_latest, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    with pytest.raises(lakedex.ConflictError):
        build_against(stock, {**HARMLESS_RIVALS, **FATAL_RIVALS}[rival], if_latest=if_latest)
    assert stock.version == 2
    assert not stock.snapshot()["commitUser"].startswith("lakedex")
    assert len(list(stock.path.glob("manifest/manifest-list-*"))) == 4


def test_a_snapshot_that_is_rolled_back_and_made_anew_is_noticed(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    plan = lakedex.open(stock.uri).plan_index("embedding", type="ivf-flat")
    stock.append(make_rows(5, first_id=300))
    rivals = [lambda: stock.append(make_rows(2, first_id=400)), stock.roll_back]

    def interfere(stage, done, total):
        while stage == "commit" and rivals:
            rivals.pop()()

    lakedex.open(stock.uri).commit([task.run() for task in plan.tasks], progress=interfere)
    assert stock.read()["id"].to_pylist()[300:] == [400, 401]
    assert stock.index_ranges("ivf-flat") == [(0, 299)]


def test_a_column_dropped_during_the_commit_is_noticed(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    with pytest.raises(lakedex.ConflictError, match="embedding"):
        build_against(stock, lambda stock: stock.alter(SchemaChange.drop_column("embedding")))
    assert stock.version == 1


@pytest.mark.slow
@pytest.mark.parametrize("change", ["update", "delete", "other column"])
@pytest.mark.parametrize("then", ["nothing", "compaction", "expiry"])
def test_a_restore_is_a_conflict_if_it_undoes_what_a_segment_saw(change, then, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    stock.stock().create_tag("before")
    {**HARMLESS_RIVALS, **FATAL_RIVALS}[change](stock)
    plan = lakedex.open(stock.uri).plan_index("embedding", type="ivf-flat")
    segments = [task.run() for task in plan.tasks]
    stock.java("restore", tag="before")
    stock.delete([8, 9])
    if then != "nothing":
        stock.append(make_rows(5, first_id=300))
        stock.compact()
    if then == "expiry":
        stock.java("expire", keep=1)
    if change == "other column":
        assert lakedex.open(stock.uri).commit(segments)["committed"]
    else:
        with pytest.raises(lakedex.ConflictError, match="rewritten since the plan"):
            lakedex.open(stock.uri).commit(segments)


@pytest.mark.parametrize(("column", "type"), [("embedding", "ivf-flat"), ("price", "bitmap")])
def test_checksums_ride_with_both_kinds_of_entry(column, type, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(300))
    lakedex.open(stock.uri).build_index(column, type=type, native=True)
    stock.append(make_rows(1, first_id=300))
    assert lakedex.open(stock.uri).verify()["ok"]
    (path,) = stock.path.glob("index/*")
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert "checksum" in lakedex.open(stock.uri).verify()["problems"][0]["message"]


@pytest.mark.parametrize("keeper", ["snapshot", "tag", "branch", "changelog", None])
def test_gc_spares_what_anything_names(keeper, tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    table = lakedex.open(stock.uri)
    table.build_index("price", type="btree", native=True)
    named = {*stock.path.glob("index/*"), *stock.path.glob("_lakedex/notes/*")}
    assert len(named) == 2
    if keeper in ("tag", "branch"):
        stock.stock().create_tag("kept")
    if keeper == "branch":
        stock.stock().branch_manager().create_branch("side", "kept")
        (stock.path / "tag/tag-kept").unlink()
    if keeper == "changelog":
        (stock.path / "changelog").mkdir()
        shutil.copy(stock.path / "snapshot/snapshot-2", stock.path / "changelog/changelog-2")
    table.drop_index("price")
    if keeper != "snapshot":
        (stock.path / "snapshot/snapshot-2").unlink()
    foreign = stock.path / "index/btree-global-index-7f3c1a52-9d0e-4b7a-8c21-5e6f7a8b9c0d.index"
    foreign.write_bytes(b"another tool's")
    table.gc(older_than=0)
    assert foreign.exists()
    assert {path.exists() for path in named} == {keeper is not None}
    assert stock.read().num_rows == 100


def test_a_table_without_row_tracking_uses_the_sidecar(tmp_path):
    stock = PlainPaimonTable.create(tmp_path, make_rows(300))
    assert build(stock)["location"] == "sidecar"
    assert stock.version == 1
    stock.append(make_rows(30, first_id=300))
    assert (index_of(stock)["covered_rows"], index_of(stock)["uncovered_rows"]) == (300, 30)


def test_one_partition_can_be_indexed(tmp_path):
    days = pa.array([19000] * 50 + [19001] * 70, pa.date32())
    stock = PaimonTable.create(
        tmp_path, make_rows(120).append_column("day", days), partition_keys=["day"]
    )
    assert build(stock, partition={"day": "2022-01-09"})["rows_indexed"] == 70
