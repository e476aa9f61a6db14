"""Filters on a column that an open table has come to hold in memory."""

import decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import lakedex

ROWS = 20_000


def write_column(folder, values):
    pq.write_table(pa.table({"x": values}), folder / "rows.parquet", write_statistics=False)


def count(table, where):
    return table.query(where, count=True).report["count"]


@pytest.mark.parametrize("type", [pa.int64(), pa.uint64(), pa.decimal128(25, 0)])
@pytest.mark.parametrize("most", [127, 128, 2**15, 2**31 - 1, 2**31])
def test_narrowed_integers_give_the_same_rows(type, most, tmp_path):
    least = 0 if pa.types.is_unsigned_integer(type) else -most - 1
    choices = [least, least + 1, 0, 1, 5, most - 1, most, None]
    numbers = [choices[at] for at in np.random.default_rng(0).integers(8, size=ROWS)]
    make = decimal.Decimal if pa.types.is_decimal(type) else int
    write_column(tmp_path, pa.array([n if n is None else make(n) for n in numbers], type))
    table, column = lakedex.open(tmp_path), pa.array(numbers, pa.int64())
    assert count(table, "x = 0") == count(table, "x = 0")
    (tmp_path / "rows.parquet").write_bytes(b"")  # so that only memory can answer

    listed = [least, most, *range(2, 12), most + 257, 2**32]
    expected = {f"x IN ({str(listed)[1:-1]})": pc.is_in(column, pa.array(listed))}
    expected["x IS NULL"] = pc.is_null(column)
    for bound in (least - 1, least, 1, most, most + 1, 2**32 + 1, 2**40):
        expected[f"x < {bound}"] = pc.less(column, bound)
        expected[f"x >= {bound}"] = pc.greater_equal(column, bound)
        expected[f"x != {bound}"] = pc.not_equal(column, bound)
    for where, passes in expected.items():
        assert count(table, where) == pc.sum(passes).as_py(), where


@pytest.mark.parametrize(("memory", "is_kept"), [("26M", False), ("64M", True)])
def test_a_column_is_kept_only_within_the_budget(memory, is_kept, tmp_path):
    write_column(tmp_path, [f"{row:0100}" for row in range(ROWS)])
    table = lakedex.open(tmp_path, memory=memory)
    for _ in range(4):
        assert count(table, "x LIKE '%7'") == ROWS // 10
    (tmp_path / "rows.parquet").write_bytes(b"")
    if is_kept:
        assert count(table, "x LIKE '%77'") == ROWS // 100
    else:
        with pytest.raises(lakedex.Error):
            table.query("x LIKE '%77'")
