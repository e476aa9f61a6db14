"""Tables on S3

Each request waits 20 ms at a server on loopback, which shares the machine's cores and does little
but send files. A build runs from the table on S3 to an index committed there, with the default
options; the download fetches the same files in ranges of 4 MiB over 32 connections, and drops them.
A search is one query at the default recall that selects a column, on a table that is open. Its
rounds are the longest chain of requests that each began after the one before was answered, counted
under a longer delay.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import lance
import pyarrow.parquet as pq

import lakedex
from data_sets import SCRATCH, Data, linked_copy, load
from harness import K, apart, build_with_command, timed
from object_store import BUCKET, ObjectStore, rounds
from results import Row, figure

DELAY, COUNTING_DELAY = 0.02, 0.4
CONNECTIONS, RANGE_BYTES = 32, 4 << 20
SEGMENTS = 4
DATA_SETS = ["sift", "phrases"]


def run(quick: bool, data_set: str) -> list[Row]:
    data = load(data_set, 100_000 if quick else None)
    with ObjectStore(DELAY) as store:
        return [
            row
            for format, make in FORMATS.items()
            for row in measure(
                f"`{data.name}`, {format}", make(data, "s3"), data, store, store.settings
            )
        ]


def parquet_folder(data: Data, name: str) -> Path:
    """Files that pyarrow wrote with its defaults."""
    path = data.folder / f"rows{data.rows}.parquet"
    if not path.exists():
        (SCRATCH / "source").mkdir()
        for number, batch in enumerate(data.batches(False)):
            pq.write_table(batch, SCRATCH / "source" / f"{number:03}.parquet")
        (SCRATCH / "source").rename(path)
    return linked_copy(path, SCRATCH / f"{name}.parquet")


FORMATS: dict[str, Callable[[Data, str], Path]] = {
    "Paimon": Data.paimon,
    "Lance": Data.lance,
    "Parquet": parquet_folder,
}


def in_fragments(path: Path) -> Path:
    """A Lance segment covers whole fragments, and pylance made only one."""
    table = lance.dataset(path)
    lance.write_dataset(
        table.scanner().to_reader(),
        SCRATCH / "fragments.lance",
        max_rows_per_file=table.count_rows() // SEGMENTS,
    )
    return SCRATCH / "fragments.lance"


def download(port: int, sizes: dict[str, int]) -> float:
    ranges = [(key, at) for key, size in sizes.items() for at in range(0, size, RANGE_BYTES)]
    left = iter(ranges)

    def fetch(_: int) -> None:
        connection, space = HTTPConnection("127.0.0.1", port), bytearray(RANGE_BYTES)
        for key, at in left:
            wanted = {"range": f"bytes={at}-{at + RANGE_BYTES - 1}"}
            connection.request("GET", f"/{BUCKET}/{quote(key)}", headers=wanted)
            assert connection.getresponse().readinto(space) == min(sizes[key] - at, RANGE_BYTES)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        return timed(lambda: list(pool.map(fetch, range(CONNECTIONS)))).seconds


def measure(
    name: str, path: Path, data: Data, store: ObjectStore, settings: dict[str, str]
) -> list[Row]:
    flags = [f"--metric={data.metric}", *(f"--storage={k}={v}" for k, v in settings.items())]
    uri = store.hold(path)
    sizes = {key: found.size for key, found in store.objects.items()}
    fetching = apart(download, store.server_port, sizes)
    local = build_with_command(path, "v", *flags).seconds
    store.exchanges.clear()
    remote = build_with_command(uri, "v", *flags).seconds
    fetched = sum(exchange.sent_bytes for exchange in store.exchanges) / sum(sizes.values())
    rows = [
        Row(
            f"{name}: build",
            f"{figure(remote)} s, {len(store.exchanges):,} requests, {fetched:.1f} times the table",
            f"local: {figure(local)} s; download: {figure(fetching)} s",
            remote / max(local, fetching),
            1.3,
            at_most=True,
        ),
        *search_rows(name, 1, uri, data, store, settings),
    ]
    if data.name == "sift":
        if path.suffix == ".lance":
            uri = store.hold(in_fragments(path))
        build_with_command(uri, "v", *flags, "--replace", f"--tasks={SEGMENTS}")
        rows += search_rows(f"{name}, {SEGMENTS} segments", SEGMENTS, uri, data, store, settings)
    return rows


def search_rows(
    name: str, segments: int, uri: str, data: Data, store: ObjectStore, settings: dict[str, str]
) -> list[Row]:
    def search(table: lakedex.Table) -> None:
        store.exchanges.clear()
        hits = table.search("v", data.queries[:1], select="id")
        report = hits.report
        assert len(hits.to_list()) == K
        assert report["rows_scanned_exactly"] == 0
        assert report["segments_searched"] >= segments

    seconds = timed(search, lakedex.open(uri, storage_options=settings)).seconds
    table = lakedex.open(uri, storage_options=settings)
    store.delay = COUNTING_DELAY
    search(table)
    cold, requests = rounds(store.exchanges), len(store.exchanges)
    search(table)  # A column's values are kept from their second reading.
    search(table)
    warm = len(store.exchanges)
    store.delay = DELAY
    found = f"{cold} rounds, {requests} requests, {figure(seconds * 1000)} ms"
    return [
        Row(f"{name}: cold search", found, "rounds", cold, 3, at_most=True),
        Row(f"{name}: warm search", f"{warm} requests", "requests", warm, 0, at_most=True),
    ]
