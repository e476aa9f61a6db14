"""An object that is rewritten within its second, at the same size and under the same footer."""

import re

import pyarrow as pa
import pytest

import lakedex
from support import released
from support.memory_s3 import bucket_fixture  # noqa: F401

URI, KEY = "s3://lake/t", "t/rows.parquet"


def write(bucket, values):
    # The end of a file is read with its footer, so the values must lie before that.
    rows = pa.table({"id": range(len(values)), "n": values, "rest": ["." * 20_000] * len(values)})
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


def count(cli, where):
    report = cli.json("query", URI, "--where", where, "--count")
    return report["count"], report["filter_indexes"]


def test_the_index_is_not_trusted_until_it_is_rebuilt(bucket, cli):
    write(bucket, [1, 2, 3, 4])
    lakedex.open(URI).build_index("n", type="btree")
    assert count(cli, "n = 2 AND id = 1") == (1, ["btree(n)"])
    rewrite(bucket)
    table = lakedex.open(URI)
    assert table.info()["indexes"][0]["covered_rows"] == 0
    assert ids(table) == [2]
    table.optimize()
    assert count(cli, "n = 2 AND id = 2") == (1, ["btree(n)"])


def test_a_record_without_a_tag_stays_valid(bucket, cli, tmp_path):
    folder = released.unpack(released.RELEASED / "0.1", tmp_path) / "parquet/table-parquet"
    for path in folder.glob("_lakedex/versions/*.json"):  # As if it had been built in the bucket.
        path.write_text(
            re.sub(r'("modified": ?)\d+', r"\g<1>1577836800000000000", path.read_text())
        )
    bucket.upload(folder, "t")
    indexes = {index["column"]: index for index in cli.json("info", URI)["indexes"]}
    assert indexes["price"]["covered_rows"] > 0
    assert sum(".parquet" in request.path for request in bucket.requests) == 3, "only footers"
