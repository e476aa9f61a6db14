"""What Ray and Spark share, with this process standing in for the workers."""

import re

import numpy as np
import pytest

import lakedex
from lakedex import _cluster, _task_search
from lakedex._remote import Grant, Join, Source
from support.builds import QUERIES, assert_index_answers, make_table, only_index
from support.searches import ALL_LISTS
from support.tables import each_format, make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")

UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
GRANT = Grant.of(1, "1G", None, None, None, None, None)


def run_here(function, items, report):
    return map(function, reversed(items))


def optimize(stock, map_tasks):
    keywords = {"tasks": 2, "target_bytes": "1G"}
    return _cluster.optimize(
        stock.uri, map_tasks, GRANT, index_location=None, progress=None, keywords=keywords
    )


@each_format()
def test_optimize_commits_the_segments_that_workers_made(format, tmp_path):
    stock = make_table(format, tmp_path, parts=1, rows=1000)
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat")
    for first_id in (1000, 1500):
        stock.append(make_rows(500, first_id=first_id))
    made = []

    def record(function, items, report):
        made.append(list(map(function, items)))
        return made[-1]

    assert optimize(stock, record)["rows_indexed"] == 1000
    assert [len(segments) for segments in made] == [2, 1]
    (segment,) = only_index(stock.uri)["segments"]
    assert re.search(UUID, segment["files"][0])[0] in made[1][0].to_json()
    assert_index_answers(stock)
    table = lakedex.open(stock.uri)
    assert table.gc(older_than=0, dry_run=True)["running_jobs"] == 0


def test_a_failure_on_the_workers_commits_nothing(tmp_path):
    stock = make_table(table_format("paimon"), tmp_path, parts=1)
    lakedex.open(stock.uri).build_index("embedding")
    stock.append(make_rows(500, first_id=250))
    version = stock.version
    with pytest.raises(lakedex.BadDataError, match="on a worker"):
        optimize(stock, lambda *_: [lakedex.BadDataError("on a worker")])
    assert stock.version == version


@pytest.mark.parametrize("tasks", [1, 2, 7, 40])
def test_tasks_divide_segments_and_queries(tasks, tmp_path):
    stock = make_table(table_format("lance"), tmp_path)
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat", tasks=2)
    for queries, own in [
        (QUERIES, {"k": 4, "offset": 1, "select": "id"}),
        (QUERIES.astype(np.float64), {"within": 4}),
        (QUERIES, {"exact": True, "group_by": "category"}),
        (None, {"like_row": 3}),
        (QUERIES[:0], {}),
    ]:
        keywords = {"column": "embedding", "options": ALL_LISTS, **own}
        source = Source.of(GRANT, stock.uri, None, None)
        hits = _task_search.search(
            source, queries, run_here, GRANT, tasks=tasks, progress=None, keywords=keywords
        )
        assert hits.to_arrow().equals(table.search(queries=queries, **keywords).to_arrow())


@each_format()
def test_a_join_keeps_to_the_rows_that_it_was_planned_on(format, tmp_path):
    stock = make_table(format, tmp_path, parts=2, rows=125)
    expected = lakedex.open(stock.uri).join("embedding", k=1).to_arrow()
    tables = (stock.uri, "embedding", None, None)
    join, schema = Join.plan(GRANT, tables, None, None, 1, {"k": 1})
    assert schema == expected.schema
    stock.append(make_rows(10, first_id=250))
    if format.has_versions:
        assert list(join.batches(0)) == expected.to_batches()
    else:
        with pytest.raises(lakedex.ConflictError, match="has changed"):
            join.batches(0)
