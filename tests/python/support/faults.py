"""Runs an operation with one fault after another, and judges what each leaves behind."""

import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import lakedex

from .builds import ALL_LISTS, QUERIES
from .command import tool
from .tables import nearest, recall

IO, NO_MEMORY = 6, 7
# Each fault of tests/c/faults/inject.c, and the status and words of the error that it may cause.
FAULTS = {
    **dict.fromkeys(["allocation", "json-allocation", "no-memory"], (NO_MEMORY, "out of memory")),
    **dict.fromkeys(
        ["read", "write", "sync", "publish", "lost-reply", "dead-disk"], (IO, "Input/output error")
    ),
    "full-disk": (IO, "No space left on device"),
    "kill": None,
}
RANDOM_PART = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(-\d+)?|\b[0-9a-f]{16}\b")


@dataclass
class Run:
    exit_code: int
    lines: list[list[str]]
    errors: str

    def all(self, kind):
        return [line[1] for line in self.lines if line[0] == kind]


def run_with_fault(fault, point, uri, operation):
    words = [tool("run_with_fault"), fault, str(point), uri, *operation]
    done = subprocess.run(words, capture_output=True, text=True, timeout=600)
    lines = [line.split("\t") for line in done.stdout.splitlines()]
    return Run(done.returncode, lines, done.stderr)


def files_under(folder):
    return {os.path.join(at, name) for at, _, names in os.walk(folder) for name in names}


def expire_plans(folder):
    """As if a day had passed. A new file, since the old one is linked to the saved table."""
    for lease in (Path(path) for path in files_under(folder) if path.endswith("lease-plan.json")):
        lease.unlink()
        lease.write_text('{"version": 1, "expires_at": 0}')


def assert_durable(run, is_beside_commit, *, to_the_end):
    """Replays the changes on a disk that keeps only what was synced. When a version appears, so
    must every file that it may name; and with `to_the_end`, the version itself must last."""
    contents, names, versions = set(), set(), set()
    for change, *paths in run.lines:
        if change == "create":
            names.add(paths[0])
        elif change == "write":
            contents.add(paths[0])
        elif change == "sync":
            contents.discard(paths[0])
            names = {name for name in names if os.path.dirname(name) != paths[0]}
        elif change in ("rename", "publish"):
            assert paths[0] not in contents, f"{paths[1]} was renamed before it was synced"
            names.discard(paths[0])
            if change == "publish" and not is_beside_commit(paths[1]):  # which names no file
                at_risk = [p for p in contents | names if os.path.exists(p) and "/jobs" not in p]
                assert not at_risk, f"{paths[1]} was published before {at_risk} were synced"
                versions.add(paths[1])
            names.add(paths[1])
    assert not (to_the_end and versions & names), "success was reported before the version's sync"


class Sweep:
    """One operation on one table, which is put back after every run."""

    def __init__(self, stock, words, spare_folder):
        self.stock, self.words, self.saved = stock, words, spare_folder
        self.root = stock.path.parent  # A folder's sidecar lies beside it.
        self.rows = rows = stock.read()
        self.neighbours = np.sort(nearest(rows, QUERIES, 10)[0])
        self.cheap_ids = sorted(rows.filter(pc.field("price") < 300)["id"].to_pylist())
        shutil.copytree(self.root, self.saved, copy_function=os.link)
        self.inodes = {path: os.stat(path).st_ino for path in files_under(self.root)}
        self.states = {}
        self.layouts_read_by_stock = set()

        self.old = self.checked_state()
        self.layouts = {self.old: self.layout_after_gc()}
        self.restore()
        run = self.run("kill", -1)
        assert run.lines[-1] == ["end", "0", "0", ""], run
        assert_durable(run, self.is_beside_commit, to_the_end=True)
        self.spills = bool(run.all("spill"))
        assert files_under(self.root) != self.inodes.keys()
        self.new = self.checked_state()
        commits = [path for path in run.all("publish") if not self.is_beside_commit(path)]
        assert len(commits) == (self.new != self.old)
        self.layouts[self.new] = self.layout_after_gc()
        self.restore()

    def is_definition(self, path):
        """Whether it is of the commit that follows one to the table's manifest, and may be lost."""
        is_in_sidecar = any(self.stock.sidecar.glob("segments/*")) or any(
            (self.saved / self.stock.sidecar.relative_to(self.root)).glob("segments/*")
        )
        return "_lakedex/versions/" in path and not is_in_sidecar

    def is_beside_commit(self, path):
        """A definition, or a Paimon schema with new options. Either may be there or not."""
        return self.is_definition(path) or "/schema/" in path

    def restore(self):
        for folder, _, names in os.walk(self.root, topdown=False):
            for path in (os.path.join(folder, name) for name in names):
                if os.stat(path).st_ino != self.inodes.get(path):
                    os.unlink(path)
            if not os.listdir(folder):
                os.rmdir(folder)
        for path in self.inodes.keys() - files_under(self.root):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.link(self.saved / os.path.relpath(path, self.root), path)

    def run(self, fault, point):
        return run_with_fault(fault, point, self.stock.uri, self.words)

    def stacks(self, fault):
        """The call stack, as a hash, at each point where the fault can strike."""
        stacks = self.run(fault, -1).all("point")
        self.restore()
        return stacks

    def layout(self):
        names = (path.removeprefix(self.stock.uri) for path in files_under(self.root))
        return Counter(RANDOM_PART.sub("*", name) for name in names)

    def is_counted(self, name):
        return name.endswith(".tmp") or not self.is_beside_commit(name)

    def layout_after_gc(self):
        expire_plans(self.root)
        lakedex.open(self.stock.uri, threads=1).gc(older_than=0)
        return Counter({name: n for name, n in self.layout().items() if self.is_counted(name)})

    def checked_state(self):
        """Checks the answers, and tells one version of the indexes from another."""
        table = lakedex.open(self.stock.uri, threads=1)
        assert table.verify()["problems"] == []
        indexes = {index["column"]: index for index in table.info()["indexes"]}
        type = indexes.get("embedding", {}).get("type", "")
        options = ALL_LISTS if type.startswith("ivf") else {}
        # Rescoring makes the answer of a lossy index exact.
        refine = None if type in ("", "ivf-flat") else 10
        hits = table.search("embedding", QUERIES, options=options, refine=refine)
        np.testing.assert_array_equal(np.sort(hits.row_ids), self.neighbours)
        found = pa.table(table.query(where="price < 300", select=["id"]))
        assert sorted(found["id"].to_pylist()) == self.cheap_ids
        layout = frozenset(name for name in self.layout().items() if "/jobs/" not in name[0])
        if layout not in self.layouts_read_by_stock:
            self.layouts_read_by_stock.add(layout)
            self.check_stock_reader(indexes.get("embedding"))
        shapes = ((name, it["covered_rows"], len(it["segments"])) for name, it in indexes.items())
        return table.version, frozenset(shapes)

    def check_stock_reader(self, vector_index):
        assert self.stock.read().equals(self.rows)
        if vector_index and vector_index["location"] == "paimon":
            assert self.stock.options()["vector-index.search-mode"] == "full"
        if self.stock.has_stock_index and vector_index and not vector_index["uncovered_rows"]:
            found = self.stock.search("embedding", QUERIES[:1], 10)
            least = 1 if vector_index["type"] == "ivf-flat" else 0.5
            assert recall(found, self.neighbours[:1]) >= least

    def allowed_states(self, fault, run):
        """Checks how the run ended."""
        if fault == "kill":
            assert run.exit_code == -signal.SIGKILL, run.errors
            return {self.old, self.new}
        assert run.exit_code == 0, f"exit {run.exit_code}: {run.errors}"
        _, status, leaks, message = run.lines[-1]
        assert leaks == "0", f"{leaks} leaks after: {message}"
        if status == "0":
            return {self.new}
        wanted_status, cause = FAULTS[fault]
        assert int(status) == wanted_status and cause in message, f"status {status}: {message}"
        if "was committed" in message:
            return {self.new}
        return {self.old, self.new} if "may have been committed" in message else {self.old}

    def check_point(self, fault, point):
        run = self.run(fault, point)
        try:
            allowed = self.allowed_states(fault, run)
            has_warned = any("the commit is done, but" in text for text in run.all("warning"))
            assert_durable(
                run, self.is_beside_commit, to_the_end=allowed == {self.new} and not has_warned
            )
            # Files that no version names matter only by their names, and most runs leave the same.
            layout = frozenset(self.layout().items())
            if run.all("publish") or layout not in self.states:
                self.states[layout] = self.checked_state()
                found, wanted = self.layout_after_gc(), self.layouts[self.states[layout]]
                assert found == wanted, f"gc left {found - wanted} and took {wanted - found}"
            assert self.states[layout] in allowed, f"{self.states[layout]} after {run.lines[-1]}"
        finally:
            self.restore()
