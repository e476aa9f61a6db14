"""A declared length decides whether Paimon would read an older file's values as they are."""

import json

import pyarrow as pa
import pytest

import lakedex
from support.paimon import PaimonTable


def retype(stock, type):
    id = len(list(stock.path.glob("schema/schema-*")))
    schema = json.loads((stock.path / f"schema/schema-{id - 1}").read_text()) | {"id": id}
    schema["fields"][1]["type"] = type
    (stock.path / f"schema/schema-{id}").write_text(json.dumps(schema))


def found(stock):
    return pa.table(lakedex.open(stock.uri).query("word = 'abcdef'"))["_row_id"].to_pylist()


@pytest.mark.parametrize("narrower", ["VARCHAR(3)", "CHAR(2147483647)"])
def test_a_file_is_read_unless_its_own_type_is_wider_than_todays(narrower, tmp_path):
    stock = PaimonTable.create(tmp_path, pa.table({"id": [0], "word": ["abcdef"]}))
    retype(stock, narrower)
    with pytest.raises(lakedex.UnsupportedError, match="narrowed"):
        found(stock)
    retype(stock, "STRING")
    assert found(stock) == stock.read()["id"].to_pylist() == [0]
