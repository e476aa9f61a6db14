"""A large Paimon table beside a busy writer: opening its next version reads only what is new."""

import copy
import json
import os
import threading

import fastavro
import pyarrow as pa
import pytest

import lakedex
from support.memory_s3 import bucket_fixture, split  # noqa: F401
from support.paimon import PaimonTable
from support.tables import make_rows

ROWS = 4


class Appender:
    """Appends copies of a table's one data file, much faster than pypaimon could. Unlike pypaimon
    on a local disk, it never overwrites a snapshot."""

    def __init__(self, stock):
        self.stock, self.files = stock, 1
        (self.listed,) = stock.manifest(delta := stock.snapshot()["deltaManifestList"])
        (self.entry,) = stock.manifest(self.listed["_FILE_NAME"])
        self.list_schema = self.schema_of(delta)
        self.entry_schema = self.schema_of(self.listed["_FILE_NAME"])

    def schema_of(self, name):
        with (self.stock.path / "manifest" / name).open("rb") as file:
            return json.loads(fastavro.reader(file).metadata["avro.schema"])

    def write(self, name, schema, records):
        with (self.stock.path / "manifest" / name).open("wb") as file:
            fastavro.writer(file, schema, records)
        return name

    def new_entry(self, number, version):
        entry, bucket = copy.deepcopy(self.entry), self.stock.path / "bucket-0"
        file, name = entry["_FILE"], f"data-{number}.parquet"
        if not (bucket / name).exists():
            os.link(bucket / file["_FILE_NAME"], bucket / name)
        file.update(_FILE_NAME=name, _FIRST_ROW_ID=number * ROWS)
        file.update(_MIN_SEQUENCE_NUMBER=version, _MAX_SEQUENCE_NUMBER=version)
        return entry

    def append(self, count):
        """False if another writer came first."""
        last, end = self.stock.snapshot(), self.files + count
        version = last["id"] + 1
        entries = [self.new_entry(number, version) for number in range(self.files, end)]
        name = self.write(f"manifest-{version}", self.entry_schema, entries)
        listed = self.listed | {"_FILE_NAME": name, "_NUM_ADDED_FILES": count}
        lists = (last["baseManifestList"], last["deltaManifestList"])
        base = [manifest for name in lists for manifest in self.stock.manifest(name)]
        snapshot = {key: value for key, value in last.items() if not key.endswith("ListSize")} | {
            "id": version,
            "baseManifestList": self.write(f"base-{version}", self.list_schema, base),
            "deltaManifestList": self.write(f"delta-{version}", self.list_schema, [listed]),
            "commitUser": "appender",
            "nextRowId": end * ROWS,
            "totalRecordCount": end * ROWS,
            "deltaRecordCount": count * ROWS,
        }
        draft = self.stock.path / f"draft-{version}"
        draft.write_text(json.dumps(snapshot))
        try:
            os.link(draft, self.stock.path / f"snapshot/snapshot-{version}")
        except FileExistsError:
            return False
        self.files = end
        return True


def test_a_commit_lands_beside_ten_appends_a_second_to_ten_thousand_files(tmp_path):
    stock = PaimonTable.create(tmp_path, make_rows(ROWS))
    appender, stop = Appender(stock), threading.Event()
    appender.append(9_999)

    def keep_appending():
        while not stop.wait(0.1):
            appender.append(1)

    (writer := threading.Thread(target=keep_appending)).start()
    try:
        report = lakedex.open(stock.uri).build_index("embedding", type="ivf-flat", native=True)
    finally:
        stop.set()
        writer.join()
    assert report["committed"] and stock.index_ranges("ivf-flat")
    assert lakedex.open(stock.uri).info()["rows"] == appender.files * ROWS


def test_refresh_fetches_no_manifest_or_notes_that_it_has(tmp_path, bucket):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    lakedex.open(stock.uri).build_index("id", type="btree", native=True)
    bucket.upload(stock.path, "t")
    table = lakedex.open("s3://lake/t")
    for first_id in (100, 200):
        known = set(bucket.objects)
        stock.append(make_rows(100, first_id=first_id))
        bucket.upload(stock.path, "t")
        bucket.requests.clear()
        table.refresh()
        fetched = {split(request)[0] for request in bucket.requests}
        assert {key for key in fetched & known if "/manifest/" in key or "/notes/" in key} == set()
        assert any(key.startswith("t/manifest/") for key in fetched)
        bucket.requests.clear()
        table.refresh()
        assert not [request for request in bucket.requests if "/manifest/" in split(request)[0]]
        rows = table.query(where=f"id IN (7, {first_id})", select=["id"])
        assert pa.table(rows)["id"].to_pylist() == [7, first_id]
        assert rows.report["filter_indexes"] == ["btree(id)"]


@pytest.mark.parametrize("change", ["overwrite", "delete", "roll_back"])
def test_shared_manifests_give_what_a_fresh_open_does(tmp_path, change):
    stock = PaimonTable.create(tmp_path, make_rows(100))
    stock.append(make_rows(100, first_id=100))
    table = lakedex.open(stock.uri)
    arguments = {"overwrite": [make_rows(5, first_id=900)], "delete": [[3, 150]], "roll_back": []}
    getattr(stock, change)(*arguments[change])
    stock.append(make_rows(7, first_id=500))
    table.refresh()
    found = pa.table(table.query(select=["id"]))["id"].to_pylist()
    assert sorted(found) == sorted(stock.read()["id"].to_pylist())
