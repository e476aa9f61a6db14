"""Lance datasets as lakedex reads them, against pylance."""

import random
import shutil

import lance
import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.lance import LanceTable, StableLanceTable, each_id_scheme
from support.tables import clustered_vectors, make_rows, nearest, vector_array


def assert_same_rows(table, at=None, version=None):
    ours = pa.table(lakedex.open(table.uri, at=at).query()).sort_by("id")
    theirs = table.read(version)
    assert ours.column_names == ["_row_id", *theirs.column_names[:-1]]
    for name in ours.column_names:
        assert ours[name].to_pylist() == theirs[name].to_pylist(), name


def newest_manifest(table):
    return min(table.path.glob("_versions/*.manifest"))


def add_manifest_field(table, field):
    """The last value of a protobuf field counts, so appending one sets it."""
    path = newest_manifest(table)
    old = path.read_bytes()
    at = int.from_bytes(old[-16:-8], "little")
    size = (len(old) - 16 - at - 4 + len(field)).to_bytes(4, "little")
    path.write_bytes(old[:at] + size + old[at + 4 : -16] + field + old[-16:])


def flag_field(number, bit):
    return bytes([number << 3, *[0x80] * (bit // 7), 1 << bit % 7])


@each_id_scheme
def test_file_versions_may_be_mixed(format, tmp_path):
    table = format.create(tmp_path, make_rows(300), options={"data_storage_version": "2.0"})
    table.append(make_rows(300, first_id=300), data_storage_version="2.1")
    table.append(make_rows(300, first_id=600), data_storage_version="2.2")
    files = [file for part in table.stock().get_fragments() for file in part.data_files()]
    assert len({(file.file_major_version, file.file_minor_version) for file in files}) == 3
    assert_same_rows(table)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nullable_vectors_of_each_width_are_searched(tmp_path, version, dtype):
    vectors = clustered_vectors(400, 72).astype(dtype)
    mask = pa.array(np.arange(400) % 7 == 0)
    column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), 72, mask=mask)
    rows = pa.table({"id": np.arange(400), "embedding": column})
    table = LanceTable.create(tmp_path, rows, options={"data_storage_version": version})
    queries = clustered_vectors(3, 72, seed=1)
    hits = lakedex.open(table.uri).search("embedding", queries, k=5)
    assert np.array_equal(hits.row_ids, nearest(table.read(), queries, 5)[0])


@pytest.mark.parametrize("counts_down", [False, True])
def test_versions_and_tags_under_both_naming_schemes(tmp_path, counts_down):
    options = {"enable_v2_manifest_paths": counts_down}
    table = LanceTable.create(tmp_path, make_rows(10), options=options)
    for step in range(1, 11):
        table.append(make_rows(10, first_id=10 * step))
    table.stock().tags.create("early", 2)
    assert (table.path / "_versions" / "1.manifest").exists() != counts_down
    assert_same_rows(table)
    assert_same_rows(table, at=3, version=3)
    assert_same_rows(table, at="early", version=2)
    with pytest.raises(lakedex.NotFoundError, match="no version 99"):
        lakedex.open(table.uri, at=99)
    with pytest.raises(lakedex.NotFoundError, match="no tag 'late'"):
        lakedex.open(table.uri, at="late")
    assert lakedex.open(table.uri).build_index("price")["version"] == 12 == table.version


@each_id_scheme
def test_deletions_of_every_kind(format, tmp_path):
    rows = pa.table({"id": np.arange(60000)})
    table = format.create(tmp_path, rows, options={"max_rows_per_file": 15000})
    table.stock().delete("id IN (3, 1, 14999)")
    table.stock().delete("id >= 15000 AND id < 30000 AND id % 6 = 0")
    table.stock().delete("id >= 30000 AND id < 45000 AND id % 2 = 0")
    table.stock().update_config({"lance.deletions.inline_max_bytes": "4096"})
    table.stock().delete("id = 59000")
    names = [path.name for path in table.path.glob("_deletions/*")]
    assert {name.split(".")[1] for name in names} == {"arrow", "bin"}
    assert not any(name.startswith("3-") for name in names)
    assert_same_rows(table)


def test_stable_row_ids_in_every_kind_of_sequence(tmp_path):
    rows = pa.table({"id": np.arange(90000), "value": np.zeros(90000, np.int32)})
    table = StableLanceTable.create(tmp_path, rows, options={"max_rows_per_file": 30000})
    table.stock().delete("id = 7 OR (id > 30000 AND id < 60000 AND id % 3 = 0)")
    table.stock().update({"value": "1"}, "id % 9001 = 0")
    assert_same_rows(table)
    shuffled = np.array(random.Random(0).sample(range(60000, 90000), 500))
    table.update(pa.table({"id": shuffled, "value": shuffled.astype(np.int32)}))
    table.compact()
    assert_same_rows(table)


def test_stable_row_ids_in_a_hidden_column(tmp_path):
    table = StableLanceTable.create(tmp_path, make_rows(900))
    spill = {"lance.row_lineage.spill": "true", "lance.row_lineage.inline_max_bytes": "1"}
    table.stock().update_config(spill)
    table.delete(range(0, 900, 7))
    table.compact()
    table.delete([8])
    (fragment,) = table.stock().get_fragments()
    assert any(-3 in file.fields for file in fragment.data_files())
    assert_same_rows(table)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_columns_that_were_added_changed_and_dropped(tmp_path, version):
    point = pa.array([{"x": i, "y": [str(i)] * (i % 3), "z": -i} for i in range(600)])
    rows = make_rows(600).append_column("point", point)
    table = LanceTable.create(tmp_path, rows, options={"data_storage_version": version})
    table.delete(range(0, 600, 11))
    table.stock().add_columns({"double": "price * 2"})
    table.stock().add_columns(pa.field("later", pa.list_(pa.string())))
    table.stock().alter_columns({"path": "price", "data_type": pa.int64()})
    table.stock().alter_columns({"path": "category", "name": "kind"})
    table.stock().drop_columns(["point.x"])
    table.replace_column("embedding", lambda ids: vector_array(clustered_vectors(len(ids), seed=9)))
    assert_same_rows(table)


def test_a_struct_that_gained_a_field(tmp_path):
    rows = pa.table({"id": range(9), "point": [{"x": i} if i % 4 else None for i in range(9)]})
    table = LanceTable.create(tmp_path, rows)
    table.stock().add_columns(pa.field("point", pa.struct({"y": pa.string()})))
    assert_same_rows(table)


def test_branches_and_shallow_clones_read_their_parents_files(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(600))
    table.delete([1, 2])
    lakedex.open(table.uri).build_index("price")
    branch = table.stock().create_branch("team/next")
    branch.insert(make_rows(5, first_id=600))
    table.stock().shallow_clone(str(tmp_path / "clone"), table.version)
    for path, rows in [(table.path / "tree/team/next", 603), (tmp_path / "clone", 598)]:
        found = lakedex.open(path).query(where="price >= 0")
        assert pa.table(found).num_rows == rows
        assert found.report["filter_indexes"] == ["btree(price)"]


def test_a_table_may_be_moved(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(300))
    lakedex.open(table.uri).build_index("embedding", type="ivf-flat")
    moved = shutil.move(table.path, tmp_path / "moved")
    assert lakedex.open(moved).verify()["ok"]


@pytest.mark.parametrize(("bit", "name"), [(6, "data overlay files"), (40, "unknown")])
def test_an_unknown_reader_flag_is_refused_by_name(tmp_path, bit, name):
    table = LanceTable.create(tmp_path, make_rows(10))
    add_manifest_field(table, flag_field(9, bit))
    with pytest.raises(lakedex.UnsupportedError, match=rf"reader feature flag {bit} \({name}\)"):
        lakedex.open(table.uri)


def test_an_unknown_writer_flag_leaves_only_the_sidecar(tmp_path):
    table = LanceTable.create(tmp_path, make_rows(10))
    add_manifest_field(table, flag_field(10, 40))
    before = table.files()
    with pytest.raises(lakedex.UnsupportedError, match=r"writer feature flag 40.*`sidecar`"):
        lakedex.open(table.uri).build_index("price")
    assert table.files() == before
    assert lakedex.open(table.uri).build_index("price", sidecar=True)["location"] == "sidecar"


@pytest.mark.filterwarnings("ignore")
def test_the_legacy_file_version_is_refused_by_name(tmp_path):
    lance.write_dataset(make_rows(10), tmp_path / "old", data_storage_version="0.1")
    with pytest.raises(lakedex.UnsupportedError, match=r"legacy Lance file version 0\.1"):
        lakedex.open(tmp_path / "old")


def test_a_column_of_an_unknown_type_is_named_and_the_others_are_read(tmp_path):
    rows = pa.table({"id": [1], "wide": pa.array([5], pa.decimal256(60, 0))})
    table = lakedex.open(LanceTable.create(tmp_path, rows).uri)
    assert pa.table(table.query(select=["id"]))["id"].to_pylist() == [1]
    with pytest.raises(lakedex.Error, match="decimal:256"):
        pa.table(table.query(select=["wide"]))


@each_id_scheme
@pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
def test_a_damaged_manifest_is_an_error_and_never_a_crash(format, tmp_path):
    table = format.create(tmp_path, make_rows(600))
    lakedex.open(table.uri).build_index("price")
    table.delete(range(0, 600, 7))
    table.compact(defer_index_remap=not table.has_stable_row_ids)
    path, rng, refused = newest_manifest(table), random.Random(1), 0
    sound = path.read_bytes()
    for _ in range(400):
        damaged = bytearray(sound)
        damaged[rng.randrange(len(sound))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            lakedex.open(table.uri).info()
        except lakedex.Error:
            refused += 1
    assert refused > 40
