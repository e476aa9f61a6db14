"""The checks that hold for a build on any cluster. `build` is a module's `build_index`."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import lakedex

from . import plugins, s3
from .builds import assert_index_answers, index_digests, make_table, only_index
from .catalogs import PaimonCatalog
from .command import ROOT
from .tables import make_rows, table_format, vector_array
from .texts import assert_searches, text_rows


class DyingTask(lakedex.Task):
    """Kills the process that runs it: once as a build starts, once after its segment is written."""

    def run(self, session=None, progress=None):
        beside = Path(json.loads(self.to_json())["table"]["uri"]).parent

        def die_once(moment):
            with suppress(FileExistsError):
                (beside / f"died-{moment}").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)

        segment = super().run(session, progress=lambda stage, done, total: die_once("early"))
        die_once("late")
        return segment


def check_build_and_merge(build, format, folder):
    stock = make_table(format, folder)
    seen = []
    report = build(
        stock.uri,
        "embedding",
        type="ivf-flat",
        tasks=4,
        target_bytes="1G",
        progress=lambda *step: seen.append(step),
    )
    assert (report["rows_indexed"], report["segments_added"]) == (1000, 1)
    assert {("build", 4, 4), ("merge", 1, 1)} <= set(seen)
    assert_index_answers(stock)
    assert not build(stock.uri, "embedding")["committed"]
    assert build(stock.uri, "price")["segments_added"] == 2  # One for each slot of the cluster.


def check_graphs(build, folder):
    for format, type in (("paimon", "diskann"), ("lance", "hnsw")):
        stock = make_table(table_format(format), folder / format)
        lakedex.open(stock.uri).build_index("embedding", type=type, tasks=2)
        local = index_digests(stock.uri)
        report = build(stock.uri, "embedding", type=type, tasks=2, replace=True)
        assert (report["segments_added"], index_digests(stock.uri)) == (2, local)


def check_text(build, search, folder):
    stock = table_format("lance").create(folder, text_rows(300))
    stock.append(text_rows(300, 300))
    lakedex.open(stock.uri).build_index("body", type="text")
    local = index_digests(stock.uri)
    build(stock.uri, "body", type="text", tasks=2, target_bytes="1G", replace=True)
    assert index_digests(stock.uri) == local
    assert assert_searches(lakedex.open(stock.uri), stock.read()) == 0
    with pytest.raises(lakedex.Error, match="search it in one process"):
        search(stock.uri, "body", text="bam")


def check_killed_workers(build, folder, monkeypatch):
    stock = make_table(table_format("paimon"), folder)
    lakedex.open(stock.uri).build_index("embedding", tasks=4)
    undisturbed = index_digests(stock.uri)

    tasks = lakedex.Plan.tasks.func
    dying = property(lambda plan: [DyingTask(task.to_json()) for task in tasks(plan)])
    monkeypatch.setattr(lakedex.Plan, "tasks", dying)
    build(stock.uri, "embedding", tasks=4, replace=True)
    assert len(list(stock.path.parent.glob("died-*"))) == 2
    assert index_digests(stock.uri) == undisturbed
    assert len(list(stock.path.glob("index/*"))) == 8  # The finished segment was not built twice.


def check_bad_input(build, folder):
    stock = table_format("paimon").create(folder, make_rows(20000))
    vectors = np.full((100, 16), 1e30, np.float32)
    stock.append(make_rows(100, first_id=20000).set_column(3, "embedding", vector_array(vectors)))
    with pytest.raises(lakedex.BadDataError, match="row 20000"):
        build(stock.uri, "embedding", shard_rows=20000, options={"nlist": 2})
    assert lakedex.open(stock.uri).info()["indexes"] == []


def check_s3(build, folder, monkeypatch):
    """The workers have no AWS settings, so the keys can reach them only through the call."""
    make_table(table_format("paimon"), folder / "table")
    (folder / "server").mkdir()
    tasks, planned = lakedex.Plan.tasks.func, []

    def record(plan):
        planned.append(plan.to_json())
        return tasks(plan)

    monkeypatch.setattr(lakedex.Plan, "tasks", property(record))
    with s3.seaweedfs(folder / "server") as server:
        server.upload(folder / "table", "table")
        uri = f"s3://{s3.BUCKET}/table/db.db/rows"
        keys = {"access_key_id": s3.KEY, "secret_access_key": s3.SECRET}
        settings = {**keys, "endpoint": server.endpoint}
        report = build(uri, "embedding", tasks=2, target_bytes="1G", storage_options=settings)
        assert (report["rows_indexed"], report["segments_added"]) == (1000, 1)
        hits = lakedex.open(uri, storage_options=settings).search("embedding", like_row=7)
        assert (np.ravel(hits.row_ids)[0], hits.report["rows_scanned_exactly"]) == (7, 0)
        stored = [server.files.open_input_stream(path).read() for path in server.sizes(uri)]
    assert len(set(planned)) == 2  # To build and to merge.
    for text in [*stored, *map(str.encode, planned)]:
        assert not any(key.encode() in text for key in keys.values())


def check_catalog(build, search, folder):
    """Only the catalog knows the table's name, and it lets in only those who have the token."""
    with PaimonCatalog(make_table(table_format("paimon"), folder)) as server:
        server.tokens = {"a-token"}
        settings = {"catalog": server.endpoint, "catalog_options": {"token": "a-token"}}
        assert build("db.docs", "embedding", tasks=2, **settings)["segments_added"] == 2
        assert server.snapshot["commitUser"].startswith("lakedex-")
        hits = search("db.docs", "embedding", like_row=7, **settings)
        assert (np.ravel(hits.row_ids)[0], hits.report["rows_scanned_exactly"]) == (7, 0)


def check_optimize_with_a_relative_plugin(optimize, folder, monkeypatch):
    stock = make_table(table_format("paimon"), folder, parts=1)
    library = plugins.mock_flat()
    monkeypatch.chdir(library.parent)
    table = lakedex.open(stock.uri, plugins=library.name)
    table.build_index("embedding", type="mock-flat")
    for first_id in (250, 500):
        stock.append(make_rows(250, first_id=first_id))
    seen = []
    report = optimize(stock.uri, plugins=library.name, progress=lambda *step: seen.append(step))
    assert report["rows_indexed"] == 500 and ("tasks", 2, 2) in seen
    assert only_index(stock.uri, plugins=library)["covered_rows"] == 750


def check_join(join, read, folder):
    """`read` turns what `join` returns into a list of dicts."""
    stock = make_table(table_format("lance"), folder / "right")
    lakedex.open(stock.uri).build_index("embedding")
    left = make_table(table_format("parquet"), folder / "left", parts=1)
    table = lakedex.open(stock.uri)

    def ordered(rows):
        return sorted(rows, key=lambda row: (row["_left_row_id"], row["_row_id"]))

    keywords = {"within": 2, "select": ["category", "embedding"], "where": "price < 900"}
    expected = table.join("embedding", **keywords).to_list()
    assert len(expected) > 100
    assert ordered(read(join(stock.uri, "embedding", **keywords))) == ordered(expected)
    expected = lakedex.open(left.uri).join("embedding", table, k=2).to_list()
    assert ordered(read(join(left.uri, "embedding", stock.uri, k=2, tasks=3))) == ordered(expected)
    with pytest.raises(lakedex.InvalidArgumentError, match="embedding"):
        join(stock.uri, "embeding")


def check_guide(module, folder, **names):
    """Runs the guide's examples for a module, which the general test of the docs passes over."""
    stock = make_table(table_format("paimon"), folder)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/distributed.md").read_text(), re.S)
    names.update(uri=stock.uri)
    for block in blocks:
        if f"lakedex.{module}." in block:
            exec(block, names)
    assert only_index(stock.uri)["covered_rows"] == 1000
    return names
