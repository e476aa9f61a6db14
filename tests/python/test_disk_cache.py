"""`cache_dir`: what searches read from a cloud is kept on a local disk."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support import s3
from support.command import Command
from support.memory_s3 import Object, bucket_fixture  # noqa: F401
from support.tables import clustered_vectors, make_rows, table_format

QUERIES = clustered_vectors(8, 64, seed=99)
SET_BYTES = 4096 + 32 * 64 * 4104


def uploaded(bucket, folder, name="parquet", type="ivf-rq", rows=6000, dimension=64):
    (folder / "table").mkdir()
    stock = table_format(name).create(folder / "table", make_rows(rows, dimension=dimension))
    bucket.upload(folder / "table", "t")
    uri = f"s3://{s3.BUCKET}/t/{stock.path.relative_to(folder / 'table')}"
    lakedex.open(uri, threads=2).build_index("embedding", type=type)
    return uri


def answer(uri, bucket, queries=QUERIES, **settings):
    """The rows that a new session finds, and the keys of the index files that it fetches."""
    table = lakedex.open(uri, threads=2, **settings)
    bucket.requests.clear()
    hits = table.search("embedding", queries, select=["id", "embedding"])
    assert hits.report["rows_scanned_exactly"] == 0
    rows = pa.table(hits)
    return rows, [each for each in bucket.requests if is_of_index(each.path)]


def is_of_index(path):
    return any(part in path for part in ("/segments/", "/_indices/", "/index/", ".sums"))


@pytest.mark.parametrize(
    ("name", "type"),
    [("parquet", "ivf-rq"), ("lance", "ivf-rq"), ("paimon", "ivf-sq"), ("parquet", "diskann")],
)
def test_a_later_session_fetches_no_index(bucket, tmp_path, name, type):
    uri, cache = uploaded(bucket, tmp_path, name, type), tmp_path / "cache"
    expected, _ = answer(uri, bucket)
    first, fetched = answer(uri, bucket, cache_dir=cache)
    requests = len(bucket.requests)
    assert first == expected
    assert fetched
    assert answer(uri, bucket, cache_dir=cache) == (expected, [])
    assert len(bucket.requests) <= requests - len(fetched)
    assert [path.stat().st_mode & 0o777 for path in (cache, *cache.iterdir())] == [0o700, 0o600]


def test_damage_deletion_and_other_keys_are_misses(bucket, tmp_path):
    uri, cache = uploaded(bucket, tmp_path), tmp_path / "cache"
    settings = {"cache_dir": cache, "cache_dir_bytes": "9M"}
    expected, _ = answer(uri, bucket, **settings)
    (file,) = cache.iterdir()
    content = np.memmap(file, np.uint8, "r+")
    content[4096 + 100 :: 4104] ^= 1
    content.flush()
    rows, fetched = answer(uri, bucket, **settings)
    assert (rows, bool(fetched)) == (expected, True)
    assert answer(uri, bucket, **settings) == (expected, [])
    other_keys = {"access_key_id": "other", "secret_access_key": "keys"}
    assert answer(uri, bucket, storage_options=other_keys, **settings)[1]

    table = lakedex.open(uri, **settings)
    shutil.rmtree(cache)
    assert pa.table(table.search("embedding", QUERIES + 1)).num_rows == 80
    table.search("embedding", QUERIES, exact=True)
    assert file.stat().st_size == SET_BYTES


def test_a_rewritten_file_is_fetched_again(bucket, tmp_path):
    uri = f"s3://{s3.BUCKET}/t"
    for seed in (1, 2):
        rows = make_rows(5000, dimension=64, seed=seed)
        bucket.write_rows(
            "t/rows.parquet", rows, compression="none", use_dictionary=False, write_statistics=False
        )
        found = lakedex.open(uri, cache_dir=tmp_path / "cache").query("id = 3", select="embedding")
        assert pa.table(found)["embedding"].to_pylist() == [rows["embedding"][3].as_py()]


def test_verify_looks_at_the_cloud(bucket, tmp_path):
    uri, cache = uploaded(bucket, tmp_path), tmp_path / "cache"
    lakedex.open(uri, cache_dir=cache).warm("embedding")
    (key,) = (key for key in bucket.objects if key.endswith("/index"))
    data = bytearray(bucket.objects[key].data)
    data[len(data) // 2] ^= 1
    bucket.objects[key] = Object(bytes(data), bucket.objects[key].headers)
    done = Command()("verify", uri, "--cache-dir", cache, status=None)
    assert done.returncode != 0
    assert "checksum" in done.stdout + done.stderr


def test_a_large_index_in_little_memory_and_in_too_small_a_cache(bucket, tmp_path):
    uri = uploaded(bucket, tmp_path, type="ivf-flat", rows=40_000, dimension=256)
    queries = clustered_vectors(25, 256, seed=99)
    expected = lakedex.open(uri, memory="1G").search("embedding", queries).row_ids.tolist()

    def search(cache, **settings):
        table = lakedex.open(uri, memory="64M", threads=1, cache_dir=tmp_path / cache, **settings)
        assert [
            table.search("embedding", query).row_ids.tolist()[0] for query in queries
        ] == expected

    lakedex.open(uri, memory="64M", cache_dir=tmp_path / "ample").warm("embedding")
    bucket.requests.clear()
    search("ample")
    assert not [each for each in bucket.requests if is_of_index(each.path)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: search("small", cache_dir_bytes="9M"), range(2)))
    assert sum(path.stat().st_size for path in (tmp_path / "small").iterdir()) <= 9 << 20


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"cache_dir_bytes": "1G"}, "needs `cache_dir`"),
        ({"cache_dir": "cache", "cache_dir_bytes": 1000}, "at least 9M"),
        ({"cache_dir": ""}, "is empty"),
        ({"cache_dir": "no/such"}, "cannot use `cache_dir`"),
        ({"cache_dir": "file"}, "cannot use the cache"),
        ({"cache_dir": "linked"}, "cannot use the cache"),
    ],
)
def test_bad_settings(tmp_path, monkeypatch, settings, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("mine")
    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / "lakedex-blocks-1").symlink_to(tmp_path / "file")
    with pytest.raises(lakedex.Error, match=cause):
        lakedex.Session(**settings)
    assert (tmp_path / "file").read_text() == "mine"
