"""The coverage of a segment over many files is packed, but not in what is handed out."""

import json

import pyarrow.parquet as pq
import pytest

import lakedex
from support.builds import only_index, run_all
from support.tables import beside, make_rows

FILES = 300


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "rows"
    folder.mkdir()
    for at in range(FILES):
        pq.write_table(make_rows(2, first_id=2 * at), folder / f"{at} é\n7 .parquet")
    return folder


def stored_pieces(folder):
    newest = max(beside(folder).glob("versions/*.json"), key=lambda path: int(path.stem))
    (record,) = json.loads(newest.read_text())["segments"]
    return record["coverage"]["pieces"]


@pytest.mark.parametrize("distributed", [False, True])
def test_packed_pieces_follow_the_files(distributed, folder):
    table = lakedex.open(folder)
    if distributed:
        plan = table.plan_index("price")
        (segment,) = run_all(plan)
        listed = json.loads(plan.to_json())["tasks"][0]["coverage"]["pieces"]
        assert [piece["count"] for piece in listed] == [2] * FILES
        assert json.loads(segment.to_json())["segment"]["coverage"]["pieces"] == listed
        table.commit([lakedex.Segment.from_json(segment.to_json())])
    else:
        table.build_index("price")
    assert isinstance(stored_pieces(folder), str)
    assert only_index(folder)["covered_rows"] == 2 * FILES

    next(folder.glob("17 *")).unlink()
    assert only_index(folder)["covered_rows"] == 2 * FILES - 2
    assert lakedex.open(folder).verify()["ok"]


@pytest.mark.parametrize("text", ["0 0 2 0 ff x", "0 0 2 0 1", "0 0 2", "x", "0 0 0 0 1 x"])
def test_malformed_packed_pieces_are_refused(text, folder):
    table = lakedex.open(folder)
    descriptor = json.loads(run_all(table.plan_index("price"))[0].to_json())
    descriptor["segment"]["coverage"]["pieces"] = text
    with pytest.raises(lakedex.BadDataError, match="coverage"):
        table.commit([lakedex.Segment.from_json(json.dumps(descriptor))])
