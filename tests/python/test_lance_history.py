"""Answers on a Lance dataset after random changes by stock Lance and by lakedex."""

import random

import pyarrow as pa
import pytest

import lakedex
from support.lance import each_id_scheme, id_filter
from support.lance_indexes import (
    EVERY_PARTITION,
    QUERIES,
    assert_right_answers,
    build_all,
    ids_where,
)
from support.tables import make_rows, nearest, recall


class History:
    """Random steps of stock Lance's and of ours."""

    def __init__(self, table, seed):
        self.table, self.rng, self.next_id = table, random.Random(seed), 10000
        self.defers = False

    def some_ids(self, most=60):
        ids = self.table.read()["id"].to_pylist()
        start = self.rng.randrange(len(ids) - most)
        pool = self.rng.choice([ids, ids[start : start + most]])
        return self.rng.sample(pool, self.rng.randint(1, most))

    def new_rows(self, count):
        self.next_id += count
        return make_rows(count, first_id=self.next_id - count)

    def changed_rows(self):
        ids = self.some_ids()
        return self.new_rows(len(ids)).set_column(0, "id", pa.array(ids))

    def append(self):
        self.table.append(self.new_rows(self.rng.randint(1, 300)))

    def delete(self):
        self.table.delete(self.some_ids())

    def update(self):
        change = self.rng.choice([{"price": "999 - price"}, {"category": "'b'"}])
        self.table.stock().update(change, id_filter(self.some_ids()))

    def upsert(self):
        merge = self.table.stock().merge_insert("id").when_matched_update_all()
        rows = pa.concat_tables([self.changed_rows(), self.new_rows(5)])
        merge.when_not_matched_insert_all().execute(rows)

    def merge_one_column(self):
        column = self.rng.choice(["embedding", "price"])
        self.table.update(self.changed_rows().select(["id", column]))

    def compact(self):
        # Once Lance has deferred a remap, it refuses to do the next at once.
        self.defers |= not self.table.has_stable_row_ids and self.rng.random() < 0.3
        rows = self.rng.choice([400, 10000])
        self.table.compact(defer_index_remap=self.defers, target_rows_per_fragment=rows)

    def restore(self):
        self.table.stock(self.rng.randint(4, self.table.version)).restore()

    def stock_optimize(self):
        self.table.stock().optimize.optimize_indices(num_indices_to_merge=0)

    def build(self):
        build_all(self.table)

    def optimize(self):
        lakedex.open(self.table.uri).optimize(target_bytes=self.rng.choice([None, "1G"]))

    def step(self):
        stock = [self.append, self.delete, self.update, self.upsert, self.merge_one_column]
        rare = [self.restore, self.stock_optimize, self.build, self.optimize]
        step = self.rng.choice([*stock, self.compact] * 2 + rare)
        print(step.__name__)
        step()


@each_id_scheme
@pytest.mark.parametrize("seed", range(3))
def test_answers_stay_right_through_any_history(format, seed, tmp_path):
    table = format.create(tmp_path, make_rows(1000))
    build_all(table)
    history = History(table, seed)
    for _ in range(20):
        history.step()
        assert_right_answers(table)
        assert table.query("price < 500") == ids_where(table.read(), 0, 500)
    assert_right_answers(table, at=history.rng.randint(4, table.version))
    history.optimize()
    assert [index["uncovered_rows"] for index in lakedex.open(table.uri).info()["indexes"]] == [
        0
    ] * 3
    assert lakedex.open(table.uri).verify()["problems"] == []
    truth, _ = nearest(table.read(), QUERIES, 10)
    assert recall(table.search("embedding", QUERIES, 10, options=EVERY_PARTITION), truth) == 1
