"""A script as it was written for lakedex 0.1. It runs beside the stored tables."""

import pickle
import warnings
from datetime import timedelta
from pathlib import Path

import numpy
import pyarrow

import lakedex


def raises(kind, call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except kind as error:
        return isinstance(error, lakedex.Error)
    return False


table = lakedex.open("lance/rows.lance", threads=2, memory="512M", plugins=["./plugin.so"])
queries = numpy.eye(2, 8)

hits = table.search("ivf_rq", queries, 3, where="category = 'a'", select=["id"], recall=0.9)
assert isinstance(hits, lakedex.Hits)
assert numpy.asarray(hits.row_ids).dtype == numpy.uint64
assert numpy.asarray(hits.distances).shape == (2, 3)
assert list(hits.counts) == [3, 3]
assert pyarrow.table(hits).column_names == ["_query", "_row_id", "_distance", "id"]
assert hits.report["filter_indexes"] == ["bitmap(category)"]
assert table.search("hnsw", like_row=42, exact=True, metric="l2").row_ids[0, 0] == 42
assert table.search("ivf_pq", queries, refine=2, options={"nprobe": 2}).report["effort"] == 2
assert table.eval("ivf_sq", queries, k=3)["queries"] == 2

rows = table.query("id IN (42, 43)", select="title", limit=1)
assert isinstance(rows, lakedex.Rows)
assert pyarrow.table(rows).to_pylist() == [{"_row_id": 42, "title": "document 42"}]
assert table.query("id >= 290", count=True).report["count"] == 10

plan = table.plan_index("pending", type="ivf-sq", metric="dot", name="mine", tasks=3)
plan = lakedex.Plan.from_json(plan.to_json())
tasks = [lakedex.Task.from_json(task.to_json()) for task in pickle.loads(pickle.dumps(plan.tasks))]
with lakedex.Session(threads=1) as session:
    segments = [task.run(session=session, progress=lambda *step: None) for task in tasks]
    assert "ngram" in [plugin["type"] for plugin in session.list_plugins()["plugins"]]
    first = session.open(Path("lance/rows.lance"), at=1)
segments = [lakedex.Segment.from_json(segment.to_json()) for segment in segments]
(merge,) = table.plan_segments(segments, target_bytes="1G").tasks
before = table.version
assert table.commit([merge.run()], if_latest=True)["segments_added"] == 1
assert table.version == before + 1

assert raises(lakedex.ConflictError, first.build_index, "id", if_latest=True)
assert raises(lakedex.InvalidArgumentError, table.search, "absent", queries)
assert raises(ValueError, table.query, "id <")
assert raises(lakedex.NotFoundError, lakedex.open, "absent")
first.refresh()
assert first.version == table.version
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    first.search("old_flat", queries)  # Its session lacks the plugin.
assert caught[0].category is lakedex.LakedexWarning

assert table.build_index("id", type="btree", sidecar=True)["location"] == "sidecar"
assert table.drop_index("id", type="btree")["segments_removed"] == 1
assert table.optimize(target_bytes=1 << 30)["committed"]
assert table.verify()["ok"]
assert table.gc(older_than=timedelta(hours=1), dry_run=True)["dry_run"]
assert table.info()["format"] == "lance"
table.close()

assert lakedex.check_plugin("./plugin.so")["ok"]
