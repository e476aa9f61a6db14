"""What lakedex's commits and gc leave for a Lance dataset's other users."""

import re
import uuid
from datetime import timedelta

import lance
import pyarrow as pa
import pytest
from lance.debug import format_manifest
from lance.mem_wal import CompactedSsTable

import lakedex
from support.lance import LanceTable, StableLanceTable
from support.lance_indexes import QUERIES, ids_where, run_tasks
from support.tables import make_rows

SHARD = str(uuid.UUID(int=7, version=4))


def has_address_flag(table):
    flags = re.search(r"writer_feature_flags: (\d+)", format_manifest(table.stock()))
    return bool(int(flags[1]) >> 18 & 1)


def test_writer_flag_18_goes_with_the_last_index_that_needs_it(tmp_path):
    rows = make_rows(300)
    table = StableLanceTable.create(tmp_path, rows.append_column("text", rows["category"]))
    table.build_index("embedding", "ivf-flat")
    table.stock().create_scalar_index("text", "INVERTED")
    lakedex.open(table.uri).build_index("id", type="btree")
    assert not has_address_flag(table)
    table.build_index("price", "btree")
    table.build_index("category", "bitmap")
    lakedex.open(table.uri).drop_index("price")
    assert has_address_flag(table)
    lakedex.open(table.uri).drop_index("category")
    assert not has_address_flag(table)
    assert table.query("id < 3") == [0, 1, 2]


@pytest.mark.parametrize(("column", "type"), [("id", "ZONEMAP"), ("inner.n", "BTREE")])
def test_writer_flag_18_stays_for_an_index_that_lakedex_does_not_read(tmp_path, column, type):
    inner = pa.array([{"n": n} for n in range(300)])
    table = StableLanceTable.create(tmp_path, make_rows(300).append_column("inner", inner))
    table.stock().create_scalar_index(column, type)
    table.build_index("price", "btree")
    lakedex.open(table.uri).drop_index("price")
    assert has_address_flag(table)


def test_gc_spares_what_a_shallow_clone_names(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(500))
    ours = lakedex.open(table.uri)
    ours.build_index("price")
    ours.build_index("embedding", type="ivf-flat")
    table.stock().shallow_clone(str(tmp_path / "clone"), table.version)
    ours.drop_index("price")
    ours.drop_index("embedding")
    for path in sorted(table.path.glob("_versions/*.manifest"))[1:]:
        path.unlink()
    named = set(table.path.glob("_indices/*/*"))
    ours.gc(older_than=0)
    assert set(table.path.glob("_indices/*/*")) == named != set()
    clone = LanceTable(tmp_path / "clone")
    assert clone.query("price < 300") == ids_where(clone.read(), 0, 300)
    assert len(clone.search("embedding", QUERIES[:1], 3)[0]) == 3
    table.stock().cleanup_old_versions(timedelta(0), delete_unverified=True)
    assert not list(table.path.glob("_indices/*/*"))


def with_mem_wal(tmp_path, **settings):
    """A table with two stock indexes, which have caught up with generation 1 of its log."""
    rows = make_rows(500)
    key = pa.field("id", pa.int64(), False, {"lance-schema:unenforced-primary-key": "true"})
    table = LanceTable.create(tmp_path, rows.cast(rows.schema.set(0, key)))
    table.build_index("price", "btree")
    table.build_index("category", "btree")
    table.stock().initialize_mem_wal(**settings)
    merge = table.stock().merge_insert("id").when_not_matched_insert_all()
    log = table.stock().mem_wal_index_details()["dir_id"]
    merge.mark_sstables_as_compacted([CompactedSsTable(SHARD, 1)], log).execute(
        new_rows(table, 500)
    )
    table.stock().optimize.optimize_indices()
    assert caught_up(table) == {"price_idx", "category_idx"}
    return table


def new_rows(table, first_id):
    return make_rows(10, first_id=first_id).cast(table.stock().schema)


def caught_up(table):
    """pylance does not show index_catchup, so its entries are found in the newest index section."""
    manifest = min(table.path.glob("_versions/*.manifest")).read_bytes()
    section = manifest[4 : 4 + int.from_bytes(manifest[:4], "little")]
    return {name.decode() for name in re.findall(rb"\x52.\x0a.(\w+_idx)\x12", section, re.DOTALL)}


def write_through_log(table):
    with table.stock().mem_wal_writer(SHARD) as writer:
        writer.put(new_rows(table, 1000))


def test_a_new_index_of_a_mem_wal_table_goes_to_the_sidecar(tmp_path):
    table = with_mem_wal(tmp_path)
    version = table.version
    report = lakedex.open(table.uri).build_index("embedding", type="ivf-flat")
    assert (report["location"], table.version) == ("sidecar", version)
    assert "MemWAL" in str(report)
    assert lakedex.open(table.uri).search("embedding", QUERIES).report["index"] == "ivf-flat"


@pytest.mark.parametrize("change", ["extend", "drop", "part", "replace"])
def test_a_commit_withdraws_the_catch_up_of_the_index_that_it_changes(tmp_path, change):
    table = with_mem_wal(tmp_path)
    table.append(new_rows(table, 600))
    ours = lakedex.open(table.uri)
    if change == "extend":
        ours.build_index("price")
    elif change == "drop":
        ours.drop_index("price")
    elif change == "replace":
        ours.build_index("price", replace=True)
    else:
        ours.drop_index("price")
        ours.commit(run_tasks(table, "price", native=True, tasks=2)[:1])
    assert caught_up(table) == {"category_idx"}
    write_through_log(table)
    table.stock().optimize.optimize_indices()
    assert ("price_idx" in caught_up(table)) == (change != "drop" and change != "replace")


def test_an_index_that_the_log_maintains_by_name_stays_in_the_manifest(tmp_path):
    table = with_mem_wal(tmp_path, maintained_indexes=["price_idx"])
    ours = lakedex.open(table.uri)
    with pytest.raises(
        lakedex.InvalidArgumentError, match="MemWAL maintains the index 'price_idx'"
    ):
        ours.drop_index("price")
    assert ours.build_index("price", replace=True)["location"] == "lance"
    assert table.query("price < 300") == ids_where(table.read(), 0, 300)
    assert lance.dataset(table.uri).mem_wal_index_details()["maintained_indexes"] == ["price_idx"]
    write_through_log(table)
