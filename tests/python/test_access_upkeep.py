"""The access of indexes that a release wrote, and of tables whose files are not all there."""

import datetime
import json

import pyarrow as pa
import pytest
from pypaimon.schema.schema_change import SchemaChange

import lakedex
from support import released
from support.memory_s3 import bucket_fixture, split  # noqa: F401
from support.tables import make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
RELEASE = released.RELEASED / "0.1"


@pytest.mark.parametrize("name", ["paimon", "lance", "parquet"])
def test_optimize_restricts_what_a_release_wrote(name, tmp_path):
    recorded = json.loads((RELEASE / "answers.json").read_text())["tables"][name]
    path = released.unpack(RELEASE, tmp_path) / recorded["path"]
    for file in path.rglob("*"):
        if file.is_file():
            file.chmod(0o600 if file.suffix == ".parquet" or file.parent.name == "data" else 0o644)
    plugin = released.compile_plugin(RELEASE, tmp_path)
    assert lakedex.open(path, plugins=plugin).optimize()["files_restricted"] > 10
    own = {"index", "_indices", "_lakedex", f"{path.name}.lakedex"}
    files = [file for file in path.parent.rglob("*") if file.is_file() and own & set(file.parts)]
    files = [file for file in files if not file.name.startswith("index-")]  # Paimon's deletions
    assert len(files) > 10
    assert [file for file in files if file.stat().st_mode & 0o077] == []


def test_a_mended_schema_is_as_readable_as_the_others(cli, tmp_path):
    stock = table_format("paimon").create(tmp_path, make_rows(300))
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    added = stock.options().keys() - dict(stock.default_options).keys()
    stock.alter(*map(SchemaChange.remove_option, added))
    for schema in stock.path.glob("schema/*"):
        schema.chmod(0o644)
    assert cli.json("optimize", stock.uri, umask=0o077)["table_options"]
    assert {schema.stat().st_mode & 0o777 for schema in stock.path.glob("schema/*")} == {0o644}


@pytest.fixture
def days(tmp_path):
    """Writers differ on the folder of a date, so each of these files has to be looked for."""
    dates = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in range(20)]
    rows = make_rows(20).append_column("day", pa.array(dates))
    return table_format("paimon").create(tmp_path, rows, partition_keys=["day"])


def test_a_missing_data_file_does_not_stop_a_drop(days):
    lakedex.open(days.uri).build_index("price")
    next(days.path.rglob("*.parquet")).unlink()
    assert lakedex.open(days.uri).drop_index("price")["committed"]


def test_few_files_of_a_partitioned_table_are_looked_for(days, bucket):
    bucket.upload(days.path, "t")
    lakedex.open("s3://lake/t").build_index("price")
    bucket.requests.clear()
    assert lakedex.open("s3://lake/t").drop_index("price")["committed"]
    assert len({split(each)[0] for each in bucket.requests if ".parquet" in each.path} - {""}) == 8
