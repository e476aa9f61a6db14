"""What gc deletes and what it spares, on every table format."""

import json
import shutil
import uuid

import pytest

import lakedex
from support.builds import (
    assert_index_answers,
    entries,
    index_files,
    make_indexed_table,
    make_table,
    only_index,
    run_all,
)
from support.tables import each_format, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
PAIMON = table_format("paimon")


def expire_jobs(stock):
    for lease in stock.sidecar.glob("jobs/*/lease-*.json"):
        lease.write_text(json.dumps({**json.loads(lease.read_text()), "expires_at": 1}))


@each_format()
def test_gc_spares_a_plans_files_until_its_job_expires(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    before = entries(stock.path)
    table = lakedex.open(stock.uri)
    run_all(table.plan_index("embedding", type="ivf-flat", tasks=2))
    written = stock.files()
    report = table.gc(older_than=0)
    assert (report["files"], report["running_jobs"]) == ([], 1)

    expire_jobs(stock)
    assert table.gc(older_than="1h")["files"] == []
    listed = table.gc(older_than=0, dry_run=True)
    assert stock.files() == written
    assert set(listed["files"]) == {str((stock.path / path).resolve()) for path in written - before}
    assert table.gc(older_than=0)["bytes"] == listed["bytes"]
    assert entries(stock.path) == before


@each_format()
def test_gc_removes_the_inputs_of_a_committed_merge(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2)
    before = stock.files()
    table = lakedex.open(stock.uri)
    segments = run_all(table.plan_index("embedding", type="ivf-flat", tasks=2))
    inputs = stock.files() - before
    table.commit(run_all(table.plan_segments(segments, target_bytes="1G")))
    table.gc(older_than=0)
    assert not inputs & stock.files()
    assert not (stock.sidecar / "jobs").exists()
    assert_index_answers(stock)


@each_format()
def test_gc_spares_the_rest_of_a_plan_that_is_committed_in_part(format, tmp_path):
    stock = make_table(format, tmp_path, parts=3)
    table = lakedex.open(stock.uri)
    tasks = table.plan_index("embedding", type="ivf-flat", tasks=3).tasks
    table.commit([tasks[0].run()])
    second = tasks[1].run()
    assert table.gc(older_than=0)["files"] == []
    table.commit([second, tasks[2].run()])
    assert_index_answers(stock)


@each_format("has_stock_index")
def test_gc_keeps_what_an_older_version_names_and_other_tools_files(format, tmp_path):
    stock, table = make_indexed_table(format, tmp_path, parts=1)
    version = table.version
    (segment,) = only_index(stock.uri)["segments"]
    for path in index_files(stock.uri):  # The same kind of name, as another builder would give it.
        foreign = stock.path / str(path).replace(segment["id"], str(uuid.uuid4()))
        foreign.parent.mkdir(exist_ok=True)
        shutil.copy(path, foreign)
    table.drop_index("embedding")
    files = stock.files()
    assert table.gc(older_than=0)["files"] == []
    assert stock.files() == files
    assert_index_answers(stock, at=version)


@pytest.mark.parametrize("keeper", ["tag/tag-kept", "branch/branch-b/snapshot/snapshot-2"])
def test_gc_keeps_what_a_tag_or_branch_names(keeper, tmp_path):
    stock, table = make_indexed_table(PAIMON, tmp_path, parts=1)
    (path,) = index_files(stock.uri)
    table.drop_index("embedding")
    (stock.path / keeper).parent.mkdir(parents=True)
    (stock.path / "snapshot/snapshot-2").rename(stock.path / keeper)
    (stock.path / "snapshot/snapshot-1").unlink()
    table.gc(older_than=0)
    assert path.exists()
    (stock.path / keeper).unlink()
    assert str(path) in table.gc(older_than=0)["files"]
    assert stock.read().num_rows == 250
