"""What reading Parquet data files costs: requests for a look-up, and memory for wide files."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.memory_s3 import bucket_fixture  # noqa: F401

URI, KEY, ROWS = "s3://lake/t", "t/rows.parquet", 40_000


def texts(distinct):
    random = np.random.default_rng(0)
    choices = [random.bytes(150).hex() for _ in range(distinct)]
    return [choices[at] for at in random.integers(distinct, size=ROWS)]


def look_up(bucket, table, row):
    """The row's text, and the size of each read of the data file that it took."""
    found = table.query(f"id = {row}", select="text")
    bucket.requests.clear()
    text = pa.table(found)["text"].to_pylist()
    spans = [request.headers["range"].removeprefix("bytes=") for request in bucket.requests]
    return text, [int(span.split("-")[1]) - int(span.split("-")[0]) + 1 for span in spans]


@pytest.mark.parametrize("has_index", [True, False])
def test_a_known_page_takes_one_request_also_after_a_refresh(bucket, has_index):
    values = texts(ROWS)
    rows = pa.table({"id": range(ROWS), "text": values})
    bucket.write_rows(KEY, rows, compression="zstd", write_page_index=has_index)
    table = lakedex.open(URI)
    text, reads = look_up(bucket, table, 35_000)
    assert text == [values[35_000]]
    assert len(reads) <= (1 if has_index else 3), "the walk reads 2 MiB at a time"

    bucket.write_rows("t/z.parquet", pa.table({"id": [-1], "text": ["new"]}))
    table.refresh()
    text, reads = look_up(bucket, table, 20_000)
    assert text == [values[20_000]]
    assert len(reads) <= 2, "the engine may keep the rows round it, from the next page too"
    assert sum(reads) < len(bucket.objects[KEY].data) / 4


def test_a_page_and_its_dictionary_are_each_read_once(bucket):
    values = texts(2000)
    rows = pa.table({"text": values, "id": range(ROWS)})
    bucket.write_rows(KEY, rows, data_page_size=4096, write_page_index=True)
    text, reads = look_up(bucket, lakedex.open(URI), 30_000)
    assert text == [values[30_000]]
    assert [size > 100_000 for size in sorted(reads)] == [False, True]


def test_wide_files_in_any_order_of_columns(tmp_path):
    random, names = np.random.default_rng(0), [f"c{at}" for at in range(1500)]
    for file in range(4):
        columns = {names[at]: [at, file] for at in random.permutation(1200 + 100 * file).tolist()}
        pq.write_table(pa.table(columns), tmp_path / f"{file}.parquet", row_group_size=1)
    with lakedex.Session(memory="32M") as session:
        found = pa.table(session.open(tmp_path).query("c7 = 7"))
        for at, name in enumerate(names):
            expected = [at if at < 1200 + 100 * file else None for file in range(4)]
            assert found[name].to_pylist() == expected
