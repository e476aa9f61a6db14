"""Builds that run at once in one session share its memory budget."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import lakedex
from support.builds import index_digests
from support.folder import FolderTable
from support.tables import make_rows

WAITING = "wait for memory"
PATIENCE = 60  # seconds, after which a test that would hang fails
IVF = {"type": "ivf-flat", "options": {"nlist": 16}}


@pytest.fixture
def tables(tmp_path):
    """Gives a session and tables in it. Builds on two of 5,000 rows do not fit in 64M."""

    def open_tables(*rows, memory="64M"):
        session = lakedex.Session(memory=memory, threads=2)
        stocks = [
            FolderTable.create(tmp_path / str(at), make_rows(count, dimension=256))
            for at, count in enumerate(rows)
        ]
        return session, *(session.open(stock.uri) for stock in stocks)

    return open_tables


@contextmanager
def paused_build(table):
    """Holds a build in its stage `build`, on another thread, until the event is set."""
    started, go_on = threading.Event(), threading.Event()

    def pause(stage, done, total):
        if stage == "build":
            started.set()
            assert go_on.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(table.build_index, "embedding", progress=pause, **IVF)
        try:
            assert started.wait(PATIENCE)
            yield go_on
        finally:
            go_on.set()
        assert build.result()["committed"]


@pytest.mark.parametrize("as_task", [False, True])
def test_a_build_waits_for_another_and_writes_the_same_bytes(as_task, tables):
    session, first, second = tables(5000, 5000)
    plan = second.plan_index("embedding", **IVF) if as_task else None
    stages = []
    with paused_build(first) as go_on:

        def release(stage, done, total):
            stages.append((stage, go_on.is_set()))
            if stage == WAITING:
                go_on.set()

        if as_task:
            second.commit([plan.tasks[0].run(session=session, progress=release)])
        else:
            second.build_index("embedding", progress=release, **IVF)
    assert (WAITING, False) in stages
    assert ("build", False) not in stages
    assert index_digests(first.info()["uri"]) == index_digests(second.info()["uri"])


@pytest.mark.parametrize(("rows", "memory"), [(200, "64M"), (5000, "230M")])
def test_a_small_build_or_one_that_fits_does_not_wait(rows, memory, tables):
    _, first, second = tables(5000, rows, memory=memory)
    stages = set()
    with paused_build(first):
        second.build_index("embedding", progress=lambda stage, *_: stages.add(stage), **IVF)
    assert "build" in stages
    assert WAITING not in stages


def test_a_waiting_build_can_be_cancelled(tables):
    _, first, second = tables(5000, 5000)

    def cancel(stage, done, total):
        if stage == WAITING:
            raise KeyboardInterrupt

    with paused_build(first), pytest.raises(KeyboardInterrupt):
        second.build_index("embedding", progress=cancel, **IVF)
    stages = set()
    second.build_index("embedding", progress=lambda stage, *_: stages.add(stage), **IVF)
    assert WAITING not in stages


def test_a_callback_may_start_another_build(tables):
    _, outer, inner = tables(5000, 5000)
    reports = []

    def refuse_to_wait(stage, done, total):
        assert stage != WAITING

    def build_inner(stage, done, total):
        if stage == "build" and not reports:
            reports.append(inner.build_index("embedding", progress=refuse_to_wait, **IVF))

    assert outer.build_index("embedding", progress=build_inner, **IVF)["committed"]
    assert reports[0]["committed"]
