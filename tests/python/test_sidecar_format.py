"""Where a sidecar lies, and what a commit to it writes."""

import json
import shutil

import duckdb
import polars
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import lakedex
from support import released
from support.builds import only_index
from support.tables import beside, make_rows, table_format

FOLDER = table_format("parquet")


def assert_readers_count(folder, rows):
    assert len(polars.read_parquet(folder)) == rows
    assert duckdb.sql(f"SELECT count(*) FROM read_parquet('{folder}/**')").fetchall() == [(rows,)]
    assert pyarrow.dataset.dataset(folder).count_rows() == rows


@pytest.mark.parametrize(
    "table, sidecar",
    [
        ("t", "t.lakedex"),
        ("t/category=a", "t.lakedex/category=a"),
        ("t/category=a/0.parquet", "t.lakedex/category=a/files/0.parquet"),
    ],
)
def test_other_readers_never_meet_the_sidecar(table, sidecar, tmp_path):
    pq.write_to_dataset(
        make_rows(200), tmp_path / "t", ["category"], basename_template="{i}.parquet"
    )
    before = set((tmp_path / "t").rglob("*"))
    opened = lakedex.open(tmp_path / table)
    opened.build_index("embedding")
    opened.plan_index("price").tasks[0].run()
    assert set((tmp_path / "t").rglob("*")) == before
    assert_readers_count(tmp_path / "t", 200)
    assert (tmp_path / sidecar / "versions/1.json").exists()
    assert only_index(tmp_path / table)["uncovered_rows"] == 0


def test_a_file_keeps_its_sidecar_when_its_folder_changes(tmp_path):
    (tmp_path / "t").mkdir()
    for name in "ab":
        pq.write_table(make_rows(50), tmp_path / f"t/{name}.parquet")
    lakedex.open(tmp_path / "t/a.parquet").build_index("embedding")
    assert_readers_count(tmp_path / "t", 100)
    (tmp_path / "t/notes.txt").touch()
    lakedex.open(tmp_path / "t/b.parquet").build_index("embedding")
    assert beside(tmp_path / "t/b.parquet").is_dir()
    (tmp_path / "t/notes.txt").unlink()
    for name in "ab":
        assert only_index(tmp_path / f"t/{name}.parquet")["covered_rows"] == 50
    assert lakedex.open(tmp_path / "t").info()["rows"] == 100


def test_a_place_that_cannot_be_written_is_refused(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(50))
    stock.sidecar.write_text("in the way")
    with pytest.raises(lakedex.Error, match="`index_location`"):
        lakedex.open(stock.uri).build_index("embedding")
    assert_readers_count(stock.path, 50)


@pytest.fixture
def old_folder(tmp_path):
    """With a sidecar of format 1 inside it."""
    return released.unpack(released.RELEASED / "0.1", tmp_path) / "parquet/table-parquet"


def definitions(table):
    keys = "column", "type", "metric", "options"
    return [[index[key] for key in keys] for index in table.info()["indexes"]]


@pytest.mark.filterwarnings("ignore:.*still valid")
@pytest.mark.parametrize("is_half_moved", [False, True])
def test_format_1_moves_out_and_gains_definitions(old_folder, is_half_moved):
    if is_half_moved:
        shutil.copytree(old_folder / "_lakedex/segments", beside(old_folder) / "segments")
    table = lakedex.open(old_folder)
    before, rows = definitions(table), table.info()["rows"]
    assert len(before) > 3 and (old_folder / "_lakedex").exists()
    table.optimize()
    assert not (old_folder / "_lakedex").exists()
    assert_readers_count(old_folder, rows)
    assert table.verify()["ok"]
    for path in old_folder.glob("*.parquet"):
        pq.write_table(pq.read_table(path).slice(0, 0), path)
    table.refresh()
    table.optimize()
    assert [index["segments"] for index in table.info()["indexes"]] == [[]] * len(before)
    assert definitions(table) == before


@pytest.mark.filterwarnings("ignore:.*still valid")
def test_a_sidecar_that_cannot_move_serves_on(old_folder):
    beside(old_folder).write_text("in the way")
    table = lakedex.open(old_folder)
    with pytest.warns(lakedex.LakedexWarning, match="could not be moved"):
        table.drop_index("price")
    assert table.verify()["ok"] and table.info()["indexes"]


def metadata_bytes(sidecar):
    paths = [*sidecar.glob("versions/*"), *sidecar.glob("records/*")]
    return sum(path.stat().st_size for path in paths)


@pytest.fixture
def many_files(tmp_path):
    (tmp_path / "t").mkdir()
    for number in range(1500):
        pq.write_table(pa.table({"n": [number]}), tmp_path / f"t/{number:0100}.parquet")
    lakedex.open(tmp_path / "t").build_index("n", tasks=4)
    return tmp_path / "t"


def test_a_commit_writes_little_but_its_change(many_files):
    before = metadata_bytes(beside(many_files))
    pq.write_table(pa.table({"n": [-1]}), many_files / "new.parquet")
    table = lakedex.open(many_files)
    table.build_index("n")
    assert before > 200_000 and metadata_bytes(beside(many_files)) - before < 4096
    table.gc(older_than=0)
    assert only_index(many_files)["covered_rows"] == 1501
    table.drop_index("n")
    table.gc(older_than=0)
    assert [path.name for path in beside(many_files).rglob("*.*")] == ["3.json"]


def test_damage_that_leaves_valid_json_is_found(many_files):
    for path in [*beside(many_files).glob("records/*"), beside(many_files) / "versions/1.json"]:
        sound = path.read_text()
        path.write_text(sound.replace('"first":0', '"first":1', 1).replace('"btree"', '"ngram"', 1))
        with pytest.raises(lakedex.BadDataError, match="checksum"):
            lakedex.open(many_files)
        path.write_text(sound)


def test_a_feature_of_a_later_release_is_refused_by_name(tmp_path):
    stock = FOLDER.create(tmp_path, make_rows(50))
    lakedex.open(stock.uri).build_index("price")
    path = stock.sidecar / "versions/1.json"
    content = {**json.loads(path.read_text()), "added_later": 1}
    path.write_text(json.dumps(content))
    assert only_index(stock.uri)["covered_rows"] == 50
    path.write_text(json.dumps({**content, "requires": ["time-travel"]}))
    with pytest.raises(lakedex.UnsupportedError, match="requires 'time-travel'"):
        lakedex.open(stock.uri)
