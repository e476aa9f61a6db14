"""Rows that leave a table leave its indexes too."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import lakedex
from support.builds import index_files, make_table
from support.tables import each_format, make_rows, table_format

SECRET = "alice@example.org"
TYPES = [
    ("embedding", "ivf-flat"),
    ("embedding", "diskann"),
    ("mail", "btree"),
    ("mail", "bitmap"),
    ("mail", "text"),
]


def rows_of(count, first_id, mail):
    return make_rows(count, first_id=first_id).append_column("mail", pa.array([mail] * count))


def traces(rows):
    vectors = np.asarray(pc.list_flatten(rows["embedding"])).reshape(len(rows), -1)
    return [b"alice", SECRET.encode().hex().encode(), *(row.tobytes() for row in vectors)]


def holds_any(paths, needles):
    contents = [path.read_bytes() for path in paths if path.is_file()]
    return any(needle in content for content in contents for needle in needles)


def counts(table):
    (index,) = table.info()["indexes"]
    return index["lost_rows"], index["masked_rows"]


@pytest.mark.parametrize("column, type", TYPES)
def test_a_removed_file_leaves_no_trace(column, type, tmp_path):
    stock = table_format("parquet").create(tmp_path, rows_of(300, 0, "bob@example.org"))
    kept, secret = set(stock.path.iterdir()), rows_of(3, 300, SECRET)
    stock.append(secret)
    options = {"encoding": "f32"} if type == "diskann" else {}
    lakedex.open(stock.uri).build_index(column, type=type, options=options)
    assert holds_any(stock.sidecar.rglob("*"), traces(secret))
    (path,) = set(stock.path.iterdir()) - kept
    path.unlink()
    table = lakedex.open(stock.uri)
    assert counts(table) == (3, 0)
    assert table.optimize()["indexes"][0]["rows_purged"] == 3
    table.gc(older_than=0)
    assert not holds_any(stock.sidecar.rglob("*"), traces(secret))
    assert counts(table) == (0, 0)
    assert not table.optimize()["committed"]


@each_format("can_delete")
@pytest.mark.parametrize("column, type", TYPES[::2])
def test_purge_takes_out_deleted_rows(format, column, type, tmp_path):
    secret = rows_of(2, 300, SECRET)
    stock = format.create(tmp_path, pa.concat_tables([rows_of(300, 0, "bob@example.org"), secret]))
    stock.delete([7])  # which the index never holds
    table = lakedex.open(stock.uri)
    table.build_index(column, type=type)
    assert counts(table) == (0, 0)
    stock.delete([300, 301])
    table.refresh()
    if stock.has_versions:
        assert counts(table) == (0, 2)
        assert not table.optimize()["committed"]
    assert table.optimize(purge=True)["committed"]
    assert not holds_any(index_files(stock.uri), traces(secret))
    assert counts(table) == (0, 0)
    assert not table.optimize(purge=True)["committed"]


@pytest.mark.parametrize("format", ["lance", "lance-stable"])
def test_the_rows_of_a_removed_fragment_are_lost(format, tmp_path):
    stock = make_table(table_format(format), tmp_path, parts=2)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    secret = stock.read().slice(250)
    stock.delete(list(range(250, 500)))
    table.refresh()
    assert counts(table) == (250, 0)
    table.optimize()
    assert counts(table) == (0, 0)
    assert not holds_any(index_files(stock.uri), traces(secret))
