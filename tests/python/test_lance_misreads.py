"""Lance datasets whose metadata is easy to misread, or says more than is true."""

import os
import threading
from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.lance import LanceTable, StableLanceTable, each_id_scheme
from support.lance_indexes import (
    assert_right_answers,
    build_all,
    ids_where,
    index_of,
    run_tasks,
    stock_segments,
)
from support.tables import clustered_vectors, make_rows, vector_array


def stage_newest(table):
    """As a writer through an external manifest store leaves it, if it stops after its commit."""
    final = min(table.path.glob("_versions/*.manifest"))
    return final.rename(f"{final}-5e1f360d-93d4-4dd6-9e07-ced8335fd8e2"), final


def test_a_staged_version_is_neither_passed_over_nor_gone_around(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(10))
    opened_before = lakedex.open(table.uri)
    table.append(make_rows(10, first_id=10))
    staged, final = stage_newest(table)
    os.utime(staged, (1, 1))
    with pytest.raises(lakedex.UnsupportedError, match=r"version 2 .* only staged.*`at=1`"):
        lakedex.open(table.uri)
    with pytest.raises(lakedex.UnsupportedError, match="external manifest store"):
        opened_before.build_index("price")
    assert not final.exists()
    assert len(pa.table(lakedex.open(table.uri, at=1).query())) == 10
    table.append(make_rows(5, first_id=10))
    assert lakedex.open(table.uri).info()["rows"] == 15


def test_a_commit_that_is_under_way_is_waited_for(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(10))
    table.append(make_rows(10, first_id=10))
    staged, final = stage_newest(table)
    writer = threading.Timer(0.05, staged.rename, [final])
    writer.start()
    assert lakedex.open(table.uri).info()["rows"] == 20
    writer.join()


def test_a_relative_base_counts_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = LanceTable.create(tmp_path, make_rows(500))
    table.delete([1])
    build_all(table)
    lance.dataset("rows.lance").shallow_clone("clone", table.version)
    lance.dataset("./rows.lance").create_branch("next")
    for path in (tmp_path / "clone", table.path / "tree/next"):
        found = lakedex.open(path).query("price < 300")
        assert sorted(pa.table(found)["id"].to_pylist()) == ids_where(table.read(), 0, 300)
        assert found.report["filter_indexes"] == ["btree(price)"]
    monkeypatch.chdir(table.path)
    with pytest.raises(lakedex.NotFoundError, match=r"relative base path 'rows\.lance'"):
        pa.table(lakedex.open(tmp_path / "clone").query())


def test_file_uris_are_percent_decoded_and_paths_are_not(tmp_path):
    table = LanceTable.create(tmp_path / "a b é%41", make_rows(300))
    uri = table.path.as_uri()
    lakedex.open(uri).build_index("price")
    lance.dataset(uri).shallow_clone(str(tmp_path / "clone"), 2)
    for place in (uri, table.path, tmp_path / "clone"):
        found = lakedex.open(place).query("price >= 0")
        assert (len(pa.table(found)), found.report["filter_indexes"]) == (300, ["btree(price)"])


@pytest.mark.parametrize("merger", ["merge", "compaction"])
def test_a_vector_segment_that_stock_lance_merged_is_searched(tmp_path, merger):
    table = LanceTable.create(tmp_path, make_rows(750))
    if merger == "merge":
        model = {"num_partitions": 4, "ivf_centroids": clustered_vectors(4)}
        parts = stock_segments(table, "embedding", "IVF_FLAT", [[0], [1, 2]], **model)
        merged = table.stock().merge_existing_index_segments(parts)
        table.stock().commit_existing_index_segments("embedding_idx", "embedding", [merged])
    else:
        table.build_index("embedding", "ivf-flat")
        table.append(make_rows(100, first_id=750))
        table.stock().optimize.optimize_indices(num_indices_to_merge=0)
        table.compact()
    assert len(table.segments()) == 1
    assert_right_answers(table)
    hits = lakedex.open(table.uri).search("embedding", clustered_vectors(1))
    assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == ("ivf-flat", 0)
    assert lakedex.open(table.uri).verify()["ok"]


def test_a_tag_comes_before_a_number(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(250))
    segments = run_tasks(table, "price")
    plan = lakedex.open(table.uri).plan_index("category")
    table.append(make_rows(10, first_id=250))
    table.append(make_rows(10, first_id=260))
    table.stock().tags.create("1", 3)
    table.stock().tags.create("20240501", 2)
    for at, rows in {"1": 270, "20240501": 260, "2": 260}.items():
        assert lakedex.open(table.uri, at=at).info()["rows"] == rows
    assert table.stock("1").count_rows() == 270

    ours = lakedex.open(table.uri)
    ours.commit(segments)
    ours.commit([task.run() for task in plan.tasks])
    assert [index["covered_rows"] for index in ours.info()["indexes"]] == [250, 250]
    assert_right_answers(table)


@each_id_scheme
@pytest.mark.parametrize(
    ("column", "type"), [("embedding", "IVF_FLAT"), ("price", "BTREE"), ("category", "BITMAP")]
)
def test_overlapping_stock_segments(format, column, type, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    settings = {"num_partitions": 2} if column == "embedding" else {}
    segments = stock_segments(table, column, type, [[0, 1], [1, 2]], name="both", **settings)
    operation = lance.LanceOperation.CreateIndex(segments, [])
    lance.LanceDataset.commit(table.uri, operation, read_version=1)
    assert [sorted(part.fragment_ids) for part in table.segments()] == [[0, 1], [1, 2]]

    index = index_of(table, column)
    assert (index["covered_rows"], index["uncovered_rows"]) == (750, 250)
    assert_right_answers(table)
    (problem,) = lakedex.open(table.uri).verify()["problems"]
    assert "overlaps" in problem["message"]
    assert f"--type {index['type']} --replace" in problem["message"]

    lakedex.open(table.uri).optimize()
    assert index_of(table, column)["covered_rows"] == 1000
    assert_right_answers(table)
    assert sorted(id for part in table.segments() for id in part.fragment_ids) == [0, 1, 2, 3]
    assert lakedex.open(table.uri).verify()["problems"] == []
    table.append(make_rows(10, first_id=1000))


def rewrite(table, fragment_ids, *, announces):
    """Stock Lance keeps a fragment in its segments unless the commit lists the modified fields."""
    dataset, count = table.stock(), table.stock().count_rows()
    values = pa.table(
        {
            "id": np.arange(count),
            "price": pa.array(np.arange(count) % 700, pa.int32()),
            "embedding": vector_array(clustered_vectors(count, seed=5)),
        }
    )
    updated = [dataset.get_fragment(id).update_columns(values, "id") for id in fragment_ids]
    operation = lance.LanceOperation.Update(
        updated_fragments=[part for part, _ in updated],
        fields_modified=updated[0][1] if announces else [],
    )
    lance.LanceDataset.commit(table.uri, operation, read_version=dataset.version)


@pytest.mark.parametrize(
    ("release", "is_merged", "stale"),
    [(b"10.0.0", True, 10), (b"10.0.0", False, 0), (b"11.0.0", True, 0)],
)
def test_updated_rows_that_an_old_release_merged_are_scanned(tmp_path, release, is_merged, stale):
    """The installed release is given the name of one that kept their old entries."""
    table = StableLanceTable.create(tmp_path, make_rows(500))
    if is_merged:
        table.build_index("embedding", "ivf-flat")
    table.stock().update({"embedding": str([9.0] * 16)}, "id < 10")
    if is_merged:
        table.stock().optimize.optimize_indices(num_indices_to_merge=5)
    else:
        table.build_index("embedding", "ivf-flat")
    for manifest in table.path.glob("_versions/*.manifest"):
        manifest.write_bytes(manifest.read_bytes().replace(lance.__version__.encode(), release))
    assert index_of(table)["covered_rows"] == 500 - stale
    assert_right_answers(table)
    assert lakedex.open(table.uri).optimize()["rows_indexed"] >= stale
    assert index_of(table)["covered_rows"] == 500


def clean_up(table):
    table.stock().cleanup_old_versions(timedelta(0))


@each_id_scheme
@pytest.mark.parametrize(
    ("builder", "afterwards"),
    [
        ("stock", "nothing"),
        ("stock", "compact"),
        ("stock", "defer"),
        ("stock", "partly cleaned"),
        ("lakedex", "cleaned"),
        ("lakedex", "compact"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*stale")
def test_an_index_that_stock_lance_left_wrong(format, builder, afterwards, tmp_path):
    table = format.create(tmp_path, make_rows(750))
    if builder == "stock":
        table.build_index("embedding", "ivf-flat")
        table.build_index("price", "btree")
    else:
        build_all(table)
    table.delete([749])
    if afterwards == "partly cleaned":
        clean_up(table)
    rewrite(table, [1], announces=False)
    for id in range(5):
        table.delete([id])
    if afterwards == "cleaned":
        clean_up(table)
    is_compacted = afterwards in ("compact", "defer")
    if is_compacted:
        table.compact(defer_index_remap=afterwards == "defer" and not table.has_stable_row_ids)
    truth = ids_where(table.read(), 100, 600)
    assert table.query("price >= 100 AND price < 600") != truth

    assert_right_answers(table)
    for column in ("embedding", "price"):
        assert index_of(table, column)["covered_rows"] == (0 if is_compacted else 494)
    lakedex.open(table.uri).optimize()
    assert index_of(table, "price")["covered_rows"] == index_of(table)["covered_rows"] == 744
    assert_right_answers(table)
    assert table.query("price >= 100 AND price < 600") == truth


@each_id_scheme
def test_a_stock_index_of_nulls_that_were_filled_in(format, tmp_path):
    table = format.create(tmp_path, make_rows(500))
    table.stock().add_columns(pa.field("late", pa.int64()))
    table.build_index("late", "btree")
    dataset, values = table.stock(), pa.table({"id": range(500), "late": range(500)})
    filled = [part.update_columns(values, "id")[0] for part in dataset.get_fragments()]
    operation = lance.LanceOperation.Merge(filled, dataset.lance_schema)
    lance.LanceDataset.commit(table.uri, operation, read_version=dataset.version)
    assert table.query("late < 7") == []
    assert lakedex.open(table.uri).query("late < 7", count=True).report["count"] == 7


def test_a_btree_whose_lookup_is_from_before_a_remap_is_refused(tmp_path):
    """Lance 1 left them so."""
    lance.write_dataset(pa.table({"id": range(15000)}), tmp_path / "t", max_rows_per_file=5000)
    table = LanceTable(tmp_path / "t")
    table.build_index("id", "btree")
    (before,) = table.path.glob("_indices/*/page_lookup.lance")
    table.delete(range(1000, 1500))
    table.compact()
    assert lakedex.open(table.uri).query("id = 4200", count=True).report["count"] == 1
    (segment,) = table.segments()
    (table.path / "_indices" / segment.uuid / before.name).write_bytes(before.read_bytes())
    with pytest.raises(lakedex.BadDataError, match=r"where its lookup says.*--replace"):
        lakedex.open(table.uri).query("id = 4200", count=True)


@each_id_scheme
def test_announced_changes_leave_a_stock_index_in_use(format, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    table.delete([3])
    table.build_index("price", "btree")
    table.delete([4])
    table.replace_column("category", lambda ids: pa.array(["z"] * len(ids)))
    table.compact(target_rows_per_fragment=500)
    table.delete([5])
    table.compact()
    assert lakedex.open(table.uri).query("price < 300", count=True).report["rows_scanned"] == 0


@each_id_scheme
@pytest.mark.parametrize("is_compacted", [False, True])
def test_a_rewritten_fragment_that_stock_lance_indexed_again_is_covered(
    format, is_compacted, tmp_path
):
    table = format.create(tmp_path, make_rows(750))
    table.build_index("embedding", "ivf-flat")
    rewrite(table, [1], announces=True)
    table.stock().optimize.optimize_indices(num_indices_to_merge=5)
    if is_compacted:
        table.compact()
    assert index_of(table)["covered_rows"] == 750
    assert_right_answers(table)


@each_id_scheme
@pytest.mark.parametrize("sidecar", [False, True])
def test_an_update_that_was_rolled_back_and_then_compacted(format, sidecar, tmp_path):
    table = format.create(tmp_path, make_rows(750))
    table.replace_column("price", lambda ids: ids.astype(np.int32))
    table.stock().update({"price": "150"}, "id < 50")
    lakedex.open(table.uri).build_index("price", sidecar=sidecar)
    waiting = run_tasks(table, "price", replace=True, sidecar=sidecar)
    table.stock(1).restore()
    assert_right_answers(table)
    table.compact()
    assert_right_answers(table)
    with pytest.raises(lakedex.ConflictError):
        lakedex.open(table.uri).commit(waiting)
    lakedex.open(table.uri).optimize()
    assert_right_answers(table)
