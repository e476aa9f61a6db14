"""Paimon tables with a primary key, against what the Java reader shows."""

import random

import pyarrow as pa
import pytest

import lakedex
from support.histories import assert_answers, assert_survives, build_indexes, our_ids
from support.paimon import JavaPaimonTable, PlainPaimonTable
from support.tables import make_rows

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")

VECTORS = {"deletion-vectors.enabled": "true"}


class KeyedTable(JavaPaimonTable):
    """Each version of a row has a price of its own, by which Java's answer names it."""

    default_options = (("bucket", "2"),)

    def __init__(self, path):
        super().__init__(path)
        self.versions = {}

    def put(self, ids, *, deleted=False, **keywords):
        rows = make_rows(len(ids), seed=len(self.versions), fixed=False).to_pylist()
        for id, row in zip(ids, rows, strict=True):
            row |= {"id": id, "category": "abcd"[id % 4], "price": len(self.versions)}
            self.versions[id, row["price"]] = dict(row)
            row["_deleted"] = deleted
        self.java("write", rows=rows, **keywords)

    def read(self):
        return pa.Table.from_pylist([self.versions[id, price] for id, price in self.java("read")])


def keyed(folder, options=None, partition_keys=()):
    return KeyedTable.create(
        folder,
        make_rows(0, fixed=False),
        primary_keys=[*partition_keys, "id"],
        partition_keys=partition_keys,
        options=options,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "keys"),
    [
        (VECTORS, ()),
        (VECTORS | {"data-file.thin-mode": "true", "merge-engine": "partial-update"}, ["category"]),
        ({"merge-engine": "first-row"}, ()),
    ],
    ids=["deletion vectors", "partitioned", "first row"],
)
def test_a_random_history(options, keys, tmp_path):
    chance = random.Random(str(options))
    stock = keyed(tmp_path, options, keys)
    stock.put(range(400))
    table = lakedex.open(stock.uri)
    build_indexes(table)
    deleted_rows = 0
    for step in range(5):
        ids = chance.sample(range(500), 30)
        deletes = "merge-engine" not in options and step % 2 == 1
        stock.put(ids, deleted=deletes, compact_fully=step == 3)
        assert_survives(table, stock.read())
        deleted_rows += table.info()["deleted_rows"]
    assert (deleted_rows > 0) == ("deletion-vectors.enabled" in options)
    assert {index["location"] for index in table.info()["indexes"]} == {"sidecar"}


@pytest.mark.slow
def test_rows_that_wait_for_their_deletion_vectors_are_not_shown(tmp_path):
    stock = keyed(tmp_path, VECTORS)
    stock.put(range(100))
    stock.put(range(90, 110), options={"write-only": "true"})
    assert len(stock.read()) == 100
    assert_answers(lakedex.open(stock.uri), stock.read())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({}, "set deletion-vectors.enabled=true"),
        (VECTORS | {"deletion-vectors.merge-on-read": "true"}, "merge-on-read=false"),
    ],
)
def test_files_that_may_share_keys_are_refused_until_they_are_compacted(options, remedy, tmp_path):
    stock = keyed(tmp_path, options)
    uncompacted = {"options": {"write-only": "true"}}
    stock.put(range(100), **uncompacted)
    stock.put(range(100, 200), **uncompacted)
    stock.put(range(200, 210), deleted=True, **uncompacted)
    assert_answers(lakedex.open(stock.uri), stock.read())
    assert len(stock.read()) == 200
    stock.put([99], **uncompacted)
    with pytest.raises(lakedex.UnsupportedError, match=f"primary-key table.*{remedy}"):
        lakedex.open(stock.uri)
    stock.put([], compact_fully=True)
    assert_answers(lakedex.open(stock.uri), stock.read())


def test_a_table_from_pypaimon(tmp_path):
    rows = make_rows(200, fixed=False)
    stock = PlainPaimonTable.create(
        tmp_path, rows[:100], primary_keys=["id"], options={"bucket": "3"}
    )
    stock.append(rows[100:])
    table = lakedex.open(stock.uri)
    build_indexes(table)
    assert assert_answers(table, rows) == 0
    stock.append(rows[:1])
    with pytest.raises(lakedex.UnsupportedError, match="primary-key table"):
        table.refresh()
    assert our_ids(table) == [*range(200)]
