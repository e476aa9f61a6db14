"""gc and what builds keep in the temporary folder."""

import os
import subprocess
import time
from contextlib import contextmanager

import pytest

import lakedex
from support.plugins import compile_library
from support.tables import make_rows, table_format


@pytest.fixture
def temp_dir(tmp_path):
    (tmp_path / "temp").mkdir()
    return tmp_path / "temp"


@pytest.fixture
def uri(tmp_path, monkeypatch):
    monkeypatch.setenv("LUMINA_LIB_PATH", str(compile_library("lumina_stand_in.c")))
    monkeypatch.setenv("MOCK_LOG", os.devnull)
    return table_format("parquet").create(tmp_path, make_rows(300)).uri


@contextmanager
def build_that_has_dumped(cli, uri, temp_dir):
    """Gives the file that Lumina dumped. The build is killed at the end."""
    words = [cli.path, "build", uri, "embedding", "--type", "lumina", "--temp-dir", temp_dir]
    with subprocess.Popen(words, env=os.environ | {"STAND_IN_FAILS": "to return"}) as process:
        try:
            while not (dumps := list(temp_dir.rglob("index.lmi"))):
                assert process.poll() is None
                time.sleep(0.02)
            yield dumps[0]
        finally:
            process.kill()


def test_the_folder_of_a_killed_build_goes_and_that_of_a_running_one_stays(cli, uri, temp_dir):
    table = lakedex.open(uri, temp_dir=temp_dir)
    with build_that_has_dumped(cli, uri, temp_dir) as dump:
        (folder,) = temp_dir.iterdir()
        assert folder.stat().st_mode & 0o077 == 0
        assert table.gc(older_than=0)["temporary"] == []
    assert table.gc(dry_run=True)["temporary"] == [str(folder)]
    assert dump.exists()
    assert "Removed 1 temporary folder" in cli("gc", uri, "--temp-dir", temp_dir).stdout
    assert list(temp_dir.iterdir()) == []


def test_the_next_build_clears_up_where_gc_never_runs(cli, uri, temp_dir):
    with build_that_has_dumped(cli, uri, temp_dir):
        pass
    cli("build", uri, "embedding", "--type", "lumina", "--temp-dir", temp_dir)
    assert list(temp_dir.iterdir()) == []


def test_only_what_lakedex_left_is_removed(uri, temp_dir):
    for name in ("lakedex-scratch-nolock/data", "lakedex-scratch-of-mine/lock", "linked/lock"):
        (temp_dir / name).parent.mkdir()
        (temp_dir / name).touch()
    (temp_dir / "lakedex-scratch-a-link").symlink_to("linked")
    (temp_dir / "lakedex-spill-filled").write_text("text")
    if os.geteuid() == 0:
        (temp_dir / "lakedex-spill-others").touch()
        os.chown(temp_dir / "lakedex-spill-others", 12345, 12345)
    kept = set(temp_dir.rglob("*"))
    (temp_dir / "lakedex-spill-a1B2c3").touch()
    (temp_dir / "lakedex-scratch-a1B2c3").mkdir()
    assert len(lakedex.open(uri, temp_dir=temp_dir).gc(older_than=0)["temporary"]) == 2
    assert set(temp_dir.rglob("*")) == kept
