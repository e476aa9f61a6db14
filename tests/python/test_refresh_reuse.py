"""A refresh fetches no footer or deletion file twice, and still sees all that a fresh open does."""

import os
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.builds import make_table
from support.memory_s3 import bucket_fixture, split  # noqa: F401
from support.tables import make_rows, table_format

URI = "s3://lake/t"


def fetched(bucket):
    keys = {split(request)[0] for request in bucket.requests if request.method == "GET"}
    bucket.requests.clear()
    return keys & set(bucket.objects)


def assert_as_if_fresh(table, uri):
    assert pa.table(table.query()).equals(pa.table(lakedex.open(uri).query()))
    assert table.info()["columns"] == lakedex.open(uri).info()["columns"]


def test_only_new_and_rewritten_footers_are_fetched(bucket):
    for number in range(1, 41):
        bucket.write_rows(f"t/{number:02}.parquet", pa.table({"n": [number]}))
    table = lakedex.open(URI)
    bucket.write_rows("t/00.parquet", pa.table({"first": ["x"], "n": [0]}))
    bucket.write_rows("t/20.parquet", pa.table({"n": [77]}))  # of the same size and time
    del bucket.objects["t/30.parquet"]
    fetched(bucket)
    table.refresh()
    assert fetched(bucket) == {"t/00.parquet", "t/20.parquet"}
    table.refresh()
    assert fetched(bucket) == set()
    assert_as_if_fresh(table, URI)


def test_more_schemas_than_are_remembered_and_columns_without_values(bucket):
    for number in range(20):
        columns = {f"c{number}": [number], "n": pa.array([None if number < 2 else 1], pa.int64())}
        bucket.write_rows(f"t/{number:02}.parquet", pa.table(columns))
    table = lakedex.open(URI)
    del bucket.objects["t/05.parquet"]
    table.refresh()
    assert_as_if_fresh(table, URI)


def test_a_file_that_was_young_is_known_once_it_has_settled(tmp_path):
    pq.write_table(pa.table({"n": [1]}), path := tmp_path / "rows.parquet")
    written = time.time_ns() - 1_700_000_000
    os.utime(path, ns=(written, written))
    table = lakedex.open(tmp_path)
    time.sleep(0.35)
    table.refresh()
    path.write_bytes(bytes(path.stat().st_size))  # a read of the footer would now fail
    os.utime(path, ns=(written, written))
    table.refresh()
    assert table.info()["rows"] == 1


def test_a_young_local_file_is_not_known_by_its_time(tmp_path):
    def write(name):
        pq.write_table(pa.table({name: [1]}), path := tmp_path / "rows.parquet")
        os.utime(path, (2**32, 2**32))

    write("a")
    table = lakedex.open(tmp_path)
    write("b")
    table.refresh()
    assert [column["name"] for column in table.info()["columns"]] == ["b"]


def test_the_notes_of_a_lance_segment_are_fetched_once(bucket, tmp_path):
    stock = make_table(table_format("lance"), tmp_path, parts=1)
    lakedex.open(stock.uri).build_index("id", type="btree")
    bucket.upload(stock.path, "t")
    table = lakedex.open(URI)
    notes = {key for key in fetched(bucket) if "/notes/" in key}
    stock.append(make_rows(5, first_id=250))
    bucket.upload(stock.path, "t")
    table.refresh()
    assert notes and not notes & fetched(bucket)
    assert table.query("id = 7", count=True).report["filter_indexes"] == ["btree(id)"]


@pytest.mark.parametrize("format", ["paimon", "lance", "lance-stable"])
def test_a_deletion_file_is_fetched_once(format, bucket, tmp_path):
    stock = make_table(table_format(format), tmp_path, parts=2, rows=50)
    stock.delete([3])
    bucket.upload(stock.path, "t")
    table = lakedex.open(URI)
    assert table.query(count=True).report["count"] == 99
    old = {key for key in fetched(bucket) if key.startswith(("t/_deletions/", "t/index/"))}
    stock.append(make_rows(5, first_id=100))
    bucket.upload(stock.path, "t")
    table.refresh()
    assert table.query(count=True).report["count"] == 104
    assert old and not old & fetched(bucket)
    stock.delete([4, 60])
    bucket.upload(stock.path, "t")
    table.refresh()
    assert sorted(pa.table(table.query(select=["id"]))["id"].to_pylist()) == sorted(
        set(range(105)) - {3, 4, 60}
    )


def test_a_paimon_commit_and_its_schema_appear_during_a_refresh(bucket, tmp_path):
    """The schemas that were listed along with the snapshot are too old for it."""
    stock = make_table(table_format("paimon"), tmp_path, parts=1)
    bucket.upload(stock.path, "t")
    table = lakedex.open(URI)
    lakedex.open(stock.uri).build_index("embedding")
    bucket.upload(stock.path, "t")
    late = bucket.objects.pop("t/schema/schema-1")
    listings = []

    def answer(request):
        reply = bucket.serve(request)
        if "prefix=t%2Fschema%2F" in request.path:
            listings.append(request)
            if len(listings) == 2:
                bucket.objects["t/schema/schema-1"] = late
        return reply

    bucket.answer = answer
    table.refresh()
    assert len(listings) == 3
    assert table.info()["indexes"] == lakedex.open(URI).info()["indexes"] != []
