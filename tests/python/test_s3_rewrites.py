"""An object that is rewritten within its second, at the same size and under the same footer."""

import pyarrow as pa
import pytest

import lakedex
from support.memory_s3 import bucket_fixture  # noqa: F401

URI, KEY = "s3://lake/t", "t/rows.parquet"


def write(bucket, values):
    rows = pa.table({"id": range(len(values)), "n": values})
    bucket.write_rows(KEY, rows, compression="none", use_dictionary=False)


def rewrite(bucket):
    before = bucket.objects[KEY].data
    write(bucket, [1, 3, 2, 4])
    after = bucket.objects[KEY].data
    footer = int.from_bytes(before[-8:-4], "little")
    assert (len(before), before[-8 - footer :]) == (len(after), after[-8 - footer :])


def ids(table):
    return pa.table(table.query(where="n = 2", select=["id"]))["id"].to_pylist()


def test_an_open_table_notices_the_rewrite(bucket):
    write(bucket, [1, 2, 3, 4])
    table = lakedex.open(URI)
    rewrite(bucket)
    with pytest.raises(lakedex.ConflictError, match="was changed or removed"):
        ids(table)
    table.refresh()
    assert ids(table) == [2]
