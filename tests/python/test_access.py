"""An index is as readable as its data, and no more. Where several users are needed, the kernel is
asked what each may read."""

import os
import random
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import lance
import pyarrow.parquet as pq
import pytest

import lakedex
from support import no_metadata, released
from support.builds import assert_index_answers, make_table, run_all
from support.tables import make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
NAMES = ["paimon", "lance", "parquet"]
FORMATS = [table_format(name) for name in NAMES]
each_format = pytest.mark.parametrize("format", FORMATS, ids=NAMES)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

ALICE, BOB, CAROL, DAVE, TEAM, GUESTS = range(61001, 61007)
GROUPS = {ALICE: [TEAM], BOB: [TEAM], CAROL: [TEAM, GUESTS], DAVE: [GUESTS]}
EVERYONE = set(GROUPS)
METADATA = {"snapshot", "manifest", "schema", "_versions", "_transactions"}


@pytest.fixture
def folder():
    """One that all may enter, unlike pytest's own."""
    umask = os.umask(0o022)
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()
    os.umask(umask)


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def data_files(stock):
    return {path for path in files(stock.path) if path.suffix in (".parquet", ".lance")}


def modes(paths):
    return {oct(path.stat().st_mode & 0o7777) for path in paths}


def holders_of_values(paths):
    """Those that are not the table's own metadata."""
    return {path for path in paths if path.parent.name not in METADATA}


def as_user(user):
    return {"user": user, "group": user, "extra_groups": GROUPS[user]}


def readers(paths):
    """For each file, the users who may read it."""
    found = {path: set() for path in paths}
    script = 'for f; do if test -r "$f"; then echo "$f"; fi; done'
    for user in GROUPS:
        words = ["sh", "-c", script, "sh", *paths]
        for line in subprocess.check_output(words, text=True, **as_user(user)).splitlines():
            found[Path(line)].add(user)
    return found


def assert_read_by(users, paths):
    assert paths
    assert readers(paths) == dict.fromkeys(paths, users)


def set_acl(path, entries, kind="access"):
    """Each entry is ("user" or "group", id, bits). The owner may do all, and nobody else."""
    tags, nobody = {"user": 2, "group": 8}, 0xFFFFFFFF
    listed = [(tags[tag], id, bits) for tag, id, bits in entries]
    listed += [(1, nobody, 7), (4, nobody, 0), (16, nobody, 7), (32, nobody, 0)]
    packed = b"".join(struct.pack("<HHI", tag, bits, id) for tag, id, bits in sorted(listed))
    os.setxattr(path, f"system.posix_acl_{kind}", struct.pack("<I", 2) + packed)


def give(paths, owner, group, mode=None):
    for path in paths:
        os.chown(path, owner, group)
        if mode is not None:
            path.chmod(mode)


@each_format
@pytest.mark.parametrize("place", ["usual", "elsewhere"])
def test_all_that_holds_values_takes_the_mode_of_the_strictest_file(format, place, folder):
    stock = make_table(format, folder, parts=2)
    min(data_files(stock)).chmod(0o600)
    before = files(folder)
    location = folder / "elsewhere" if place == "elsewhere" else None
    table = lakedex.open(stock.uri, index_location=location)
    segments = run_all(table.plan_index("embedding", type="ivf-flat", tasks=2))
    assert {"model", "task-"} <= {path.name[:5] for path in files(folder) - before}
    assert modes(files(folder) - before) == {"0o600"}
    table.commit(run_all(table.plan_segments(segments, target_bytes="1G")))
    assert_index_answers(stock, index_location=location)
    table.build_index("price", type="btree")
    table.build_index("category", type="ngram")
    written = files(folder) - before
    assert modes(holders_of_values(written)) == {"0o600"}
    assert modes(written - holders_of_values(written)) <= modes(before - data_files(stock))


@each_format
def test_a_strict_umask_shuts_no_reader_out(format, folder, cli):
    stock = make_table(format, folder, parts=1)
    for path in files(folder):
        path.chmod(0o644)
    cli("build", stock.uri, "embedding", "--type", "ivf-flat", umask=0o077)
    assert modes(files(folder)) == {"0o644"}
    assert modes(path for path in folder.rglob("*") if path.is_dir()) == {"0o755"}


@pytest.mark.parametrize("format", FORMATS[:2], ids=NAMES[:2])
def test_private_metadata_stays_private(format, folder):
    stock = make_table(format, folder, parts=1)
    for path in files(folder):
        path.chmod(0o600)
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    assert modes(files(folder)) == {"0o600"}


def test_a_private_column_leaves_the_index_of_another_readable(folder):
    stock = make_table(table_format("lance"), folder, parts=1)
    public = data_files(stock)
    lance.dataset(stock.uri).add_columns({"salary": "price * 2"})
    (private,) = data_files(stock) - public
    private.chmod(0o600)
    table = lakedex.open(stock.uri)
    table.build_index("salary")
    table.build_index("price")
    assert table.optimize()["files_restricted"] == 0
    found = {
        index["column"]: modes(map(Path, index["segments"][0]["files"]))
        for index in table.info()["indexes"]
    }
    assert found == {"salary": {"0o600"}, "price": {"0o644"}}


@as_root
@each_format
@pytest.mark.parametrize("builder", ["root", "member"])
def test_the_datas_owner_and_group_can_read_it(format, builder, folder, cli):
    stock = make_table(format, folder, parts=1)
    give([folder, *folder.rglob("*")], ALICE, TEAM, 0o775)
    give(files(folder), ALICE, TEAM, 0o640)
    user = as_user(BOB) if builder == "member" else {}
    command = shutil.copy(cli.path, folder / "lakedex")  # The build may lie in a private folder.
    for library in cli.path.parent.glob("liblakedex.so*"):
        shutil.copy(library, folder)
    before, environment = files(folder), {"LD_LIBRARY_PATH": folder, **no_metadata.VARIABLES}
    words = [command, "build", stock.uri, "embedding", "--type", "ivf-flat"]
    subprocess.run(words, check=True, umask=0o077, env=environment, **user)
    assert_read_by({ALICE, BOB, CAROL}, files(folder) - before)
    subprocess.run(
        [command, "drop", stock.uri, "embedding"], check=True, env=environment, **as_user(ALICE)
    )


@as_root
@each_format
@pytest.mark.parametrize("shield", ["table", "data", "above"])
def test_a_folder_that_shields_the_data_shields_the_index(format, shield, folder):
    (folder / "above").mkdir()
    keys = ["category"] if format.has_partitions else []
    stock = make_table(format, folder / "above", parts=1, partition_keys=keys)
    shields = {
        "table": stock.path,
        "data": min(data_files(stock)).parent,
        "above": folder / "above",
    }
    give([shields[shield]], 0, GUESTS, 0o750)
    before = files(folder)
    for location in (None, folder / "elsewhere"):
        lakedex.open(stock.uri, index_location=location).build_index("embedding", type="ivf-flat")
    assert_read_by({CAROL, DAVE}, holders_of_values(files(folder) - before))


@as_root
def test_links_and_access_control_lists(folder):
    (folder / "t").mkdir()
    (folder / "vault").mkdir()
    pq.write_table(make_rows(10), folder / "vault/rows.parquet")
    (folder / "t/rows.parquet").symlink_to("../vault/rows.parquet")
    set_acl(folder / "vault", [("group", TEAM, 5)])
    set_acl(folder / "vault/rows.parquet", [("group", TEAM, 4), ("user", BOB, 0)])
    (folder / "own").mkdir()
    set_acl(folder / "own", [("user", user, 7) for user in EVERYONE], "default")
    lakedex.open(folder / "t", index_location=folder / "own").build_index("id")
    assert_read_by({ALICE, CAROL}, files(folder / "own"))


@as_root
@pytest.mark.parametrize("when", ["before the build", "after the build"])
def test_no_mixture_of_permissions_lets_a_stranger_read(when, folder):
    choose, shared = random.Random(when).choice, 0
    for case in range(25):
        table = folder / f"t{case}"
        data = [table / "k=1/a.parquet", table / "k=2/b.parquet"]
        for path in data:
            path.parent.mkdir(parents=True)
            pq.write_table(make_rows(2), path)
        if when == "after the build":
            lakedex.open(table).build_index("id")
        for path in [table, data[0].parent, *data]:
            mode = choose([0o755, 0o755, 0o755, 0o750, 0o750, 0o705, 0o700])
            give([path], choose([0, ALICE, DAVE]), choose([TEAM, TEAM, GUESTS]), mode)
            if choose(range(6)) == 0:
                set_acl(path, [("user", CAROL, choose([0, 5])), ("group", TEAM, 5)])
        lakedex.open(table).build_index("id")
        lakedex.open(table).optimize()
        found = readers([*data, *files(folder / f"t{case}.lakedex")])
        allowed = found.pop(data[0]) & found.pop(data[1])
        assert found
        assert all(users <= allowed for users in found.values()), case
        shared += all(found.values())
    assert shared >= 5


@each_format
def test_optimize_restricts_an_index_whose_data_was_made_private(format, folder, cli):
    stock = make_table(format, folder, parts=2)
    if stock.has_stock_index:
        stock.build_index("id", "btree")
    before = files(folder)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    table.build_index("embedding", type="ivf-flat", replace=True)  # Leaves a retired segment.
    table.build_index("price", sidecar=True)
    table.plan_index("embedding", type="ivf-sq", replace=True).tasks[0].run()
    assert table.optimize()["files_restricted"] == 0
    for path in data_files(stock) - set(folder.glob("**/_indices/*/*")):
        path.chmod(0o640)
    others = {path: path.stat().st_mode for path in before}
    assert "as private as the data" in cli("optimize", stock.uri).stdout
    assert modes(holders_of_values(files(folder) - before)) == {"0o640"}
    assert {path: path.stat().st_mode for path in before} == others
    assert table.optimize()["files_restricted"] == 0


@as_root
def test_the_sidecar_of_a_release_stays_private_when_it_leaves_its_folder(folder):
    table = released.unpack(released.RELEASED / "0.1", folder) / "parquet/table-parquet"
    give([table], ALICE, TEAM, 0o700)
    lakedex.open(table).drop_index("price")
    assert not (table / "_lakedex").exists()
    assert_read_by({ALICE}, files(table.with_suffix(".lakedex")))
