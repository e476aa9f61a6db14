"""A message names an option as its caller would write it, and leaves the caller's text alone."""

import pyarrow.parquet as pq
import pytest

import lakedex
from support.lance import LanceTable
from support.tables import make_rows


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "my --temp-dir").mkdir()
    pq.write_table(make_rows(300), folder / "rows.parquet")
    return folder


def refusal(call, *arguments, **keywords):
    with pytest.raises(lakedex.Error) as raised:
        call(*arguments, **keywords)
    return str(raised.value)


def test_python_gets_keywords_and_the_command_flags(folder, cli):
    start = f"{folder} is plain Parquet, which has no versions or tags; leave out "
    assert refusal(lakedex.open, folder, at=1) == start + "`at`"
    assert start + "--at" in cli("info", folder, "--at", 1, status=None).stderr


def test_a_value_joins_its_keyword_and_stays_as_given(folder, cli):
    build = lakedex.open(folder).build_index
    assert refusal(build, "id", partition={"a --b": "c-d"}).startswith("`partition=a --b=c-d`: ")
    said = cli("build", folder, "id", "--partition", "a --b=c-d", status=None).stderr
    assert "--partition a --b=c-d: " in said


def test_a_flag_in_a_part_of_a_message_is_respelt_too(folder, tmp_path):
    build = lakedex.open(folder, index_location=tmp_path).build_index
    said = refusal(build, "id", native=True)
    assert said.startswith("`native` puts") and "and `index_location` keeps" in said


def test_an_index_option_is_named_without_its_flag(tmp_path):
    table = lakedex.open(LanceTable.create(tmp_path, make_rows(50)).uri)
    said = refusal(table.build_index, "embedding", type="hnsw", options={"encoding": "pq"})
    assert "build with the index option `" in said


def test_a_whole_command_stays_one(folder):
    table = lakedex.open(folder)
    table.build_index("id", type="btree")
    for path in folder.parent.glob("*.lakedex/segments/*/*"):
        path.write_bytes(b"")
    (problem,) = table.verify()["problems"]
    assert f"`lakedex build {folder} id --type btree --replace`" in problem["message"]
