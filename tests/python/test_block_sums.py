"""Damage to an index file never changes an answer, since each read tests the blocks it touches."""

import re
import threading
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lakedex
from support.builds import ALL_LISTS, index_files, make_table, run_all
from support.memory_s3 import bucket_fixture, split  # noqa: F401
from support.tables import clustered_vectors, each_format, make_rows

BLOCK = 4096
QUERIES = clustered_vectors(3, 16, seed=5)
FLAT = {"type": "ivf-flat", "options": {"nlist": 4}}


def flipped(data, offset):
    return data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]


def sums_files(folder):
    return sorted(Path(folder).rglob("*.sums"))


def search(uri):
    """The hits of a search that reads every list, and what it said of damage."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            hits = lakedex.open(uri).search("embedding", QUERIES, options=ALL_LISTS)
        except lakedex.Error as error:
            return None, str(error)
    return hits.row_ids.tolist(), "\n".join(str(warning.message) for warning in said)


def assert_noticed(uri, sound, name, offset):
    hits, said = search(uri)
    found = re.search(rf"{re.escape(name)} is damaged: .* the (\d+) bytes at offset (\d+)", said)
    assert found, said
    assert int(found[2]) <= offset < int(found[2]) + int(found[1])
    assert "rows are scanned" in said
    assert hits == sound


def indexed(format, folder, rows):
    stock = make_table(format, folder, parts=1, rows=rows)
    lakedex.open(stock.uri).build_index("embedding", **FLAT)
    return stock, max(map(Path, index_files(stock.uri)), key=lambda path: path.stat().st_size)


@each_format()
@pytest.mark.parametrize("rows", [300, 6000])
def test_a_flipped_bit_is_noticed_and_placed(format, tmp_path, rows):
    stock, path = indexed(format, tmp_path, rows)
    data = path.read_bytes()
    sizes = [file.stat().st_size for file in sums_files(tmp_path)]
    assert sizes == ([4 * -(-len(data) // BLOCK)] if rows == 6000 else [])
    sound, said = search(stock.uri)
    assert sound and not said
    for offset in np.linspace(len(data) // 3, len(data) - 1, 7, dtype=int):
        path.write_bytes(flipped(data, offset))
        assert_noticed(stock.uri, sound, path.name, offset)


@each_format()
def test_sums_live_as_long_as_their_segment(format, tmp_path):
    stock, _ = indexed(format, tmp_path, 6000)
    (sums,) = sums_files(tmp_path)
    lakedex.open(stock.uri).gc(older_than=0)
    assert sums.exists()
    plan = lakedex.open(stock.uri).plan_index("embedding", type="ivf-sq", replace=True)
    run_all(plan)
    assert len(sums_files(tmp_path)) == 2
    for lease in stock.sidecar.glob("jobs/*/lease-*.json"):
        lease.unlink()
    lakedex.open(stock.uri).gc(older_than=0)
    assert sums_files(tmp_path) == [sums]


@each_format()
def test_sums_are_only_advice(format, tmp_path, cli):
    stock, _ = indexed(format, tmp_path, 6000)
    sound, _ = search(stock.uri)
    (sums,) = sums_files(tmp_path)
    for damaged in flipped(sums.read_bytes(), 100), sums.read_bytes()[:-1]:
        sums.write_bytes(damaged)
        hits, said = search(stock.uri)
        assert said and hits == sound
        cli("verify", stock.uri, status=1)
    sums.unlink()
    assert search(stock.uri) == (sound, "")
    assert f"{sums.name} is missing" in cli("verify", stock.uri).stderr


def test_sums_come_from_s3_with_the_first_bytes_of_their_file(bucket):
    bucket.write_rows("t/rows.parquet", make_rows(6000))
    lakedex.open("s3://lake/t").build_index("embedding", **FLAT)
    (sums,) = (key for key in bucket.objects if key.endswith(".sums"))
    key = sums.replace(".index.sums", "index")
    both = threading.Barrier(2, timeout=20)
    waiting = {key, sums}

    def meet(request):
        """Answers neither file's first request until the other's has come."""
        with lock:
            is_first = (name := split(request)[0]) in waiting
            waiting.discard(name)
        if is_first:
            both.wait()
        return bucket.serve(request)

    lock, bucket.answer = threading.Lock(), meet
    bucket.requests.clear()
    sound, said = search("s3://lake/t")
    assert sound and not said and not both.broken
    assert [split(request)[0] for request in bucket.requests].count(sums) == 1
    bucket.objects[key] = replace(
        bucket.objects[key], data=flipped(bucket.objects[key].data, 200_000)
    )
    assert_noticed("s3://lake/t", sound, key, 200_000)
