"""Records the build in build/release as a release. CONTRIBUTING.md says when to run it.

It writes the frozen headers, the tables with their indexes and documents, the answers and the
public names. The four programs are not generated; a new release starts with the last one's.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

import duckdb
import pyarrow

import conftest  # noqa: F401 (It points imports and PATH at the build.)
import lakedex
from support import released
from support.command import ROOT
from support.tables import FORMATS, clustered_vectors, nearest, recall, table_format

PROGRAMS = ["program.c", "script.py", "commands.sh", "plugin.c"]
QUERIES = clustered_vectors(4, 8, seed=1000).astype(float).round(2)
K = 5
IVF, GRAPH = ({"nlist": 4}, {"nprobe": 4}), ({}, {"l_search": 100})
# By column: the type, the metric, and the options of the build and of a search.
VECTOR_INDEXES = {
    "ivf_flat": ("ivf-flat", "dot", *IVF),
    "ivf_sq": ("ivf-sq", "cosine", *IVF),
    "ivf_pq": ("ivf-pq", "l2", {"nlist": 4, "m": 8, "bits": 4}, {"nprobe": 4}),
    "ivf_pq8": ("ivf-pq", "l2", {"nlist": 4, "m": 4}, {"nprobe": 4}),
    "ivf_rq": ("ivf-rq", "l2", *IVF),
    "diskann": ("diskann", "l2", *GRAPH),
    "diskann_f32": ("diskann", "dot", {"encoding": "f32", "layout": "interleaved"}, GRAPH[1]),
    "hnsw": ("hnsw", "cosine", *GRAPH),
    "hnsw_flat": ("hnsw", "l2", {"encoding": "flat"}, GRAPH[1]),
    "old_flat": ("old-flat", "l2", {}, {}),
}
SCALAR_INDEXES = {
    "price": ("btree", "price BETWEEN 100 AND 150 OR price IS NULL"),
    "category": ("bitmap", "category NOT IN ('a', 'b', 'c')"),
    "title": ("ngram", "title LIKE '%nt 12%'"),
    "size": ("old-equal", "size = 7"),
}
TEXT = 'documents 12* "document 7"'


def write_table(name, folder):
    keys = ["shelf"] if name == "paimon-plain" else []
    rows = released.released_rows(100)
    stock = table_format(name).create(folder / name, rows, partition_keys=keys)
    for first_id in (100, 200):
        stock.append(released.released_rows(100, first_id))
    for path in stock.path.glob("*.parquet"):  # The sidecar records times, and tar rounds them.
        os.utime(path, (1_700_000_000, 1_700_000_000))
    return stock


def index_table(stock, plugin):
    """Two segments of each index. Rows are deleted before and after, if that rewrites no file."""
    if stock.has_stock_index:
        stock.delete([5])
    table = lakedex.open(stock.uri, plugins=plugin)
    for column, (type, metric, options, _) in VECTOR_INDEXES.items():
        if type != "hnsw" or table.info()["format"] == "lance":
            table.build_index(column, type=type, metric=metric, shard_rows=200, options=options)
    for column, (type, _) in SCALAR_INDEXES.items():
        native = stock.has_stock_index and type in ("btree", "bitmap")
        table.build_index(column, type=type, shard_rows=200, native=native)
    table.build_index("title", type="text", shard_rows=200, options={"language": "english"})
    if stock.has_stock_index:
        stock.delete([3, 123, 250])


def record_index(table, rows, index):
    """The index's own answer, once NumPy or a scan has shown it to be a good one."""
    column = index["column"]
    kept = ("column", "type", "metric", "location", "options", "covered_rows")
    record = {"info": {key: index[key] for key in kept}}
    if index["type"] == "text":
        hits = released.search_text(table, column, TEXT)
        assert hits == released.search_text(table, column, TEXT, exact=True)
        return record | {"text": TEXT, "hits": hits}
    if column in SCALAR_INDEXES:
        where = SCALAR_INDEXES[column][1]
        found = pyarrow.table(table.query(where, select="id"))["id"].to_pylist()
        assert found == duckdb.arrow(rows).filter(where).to_arrow_table()["id"].to_pylist()
        return record | {"where": where, "ids": found}
    options = VECTOR_INDEXES[column][3]
    hits = table.search(column, QUERIES, K, options=options)
    truth, _ = nearest(rows, QUERIES, K, column=column, metric=index["metric"])
    assert recall(hits.row_ids.tolist(), truth) >= 0.8, column
    distances = [[round(distance, 4) for distance in row] for row in hits.distances.tolist()]
    return record | {"options": options, "row_ids": hits.row_ids.tolist(), "distances": distances}


def leave_a_job(stock, folder):
    """A plan of three tasks, the descriptors of the first two, and a plan that merges those.

    Its model has enough lists to be stored in groups.
    """
    table = lakedex.open(stock.uri)
    plan = table.plan_index("pending", type="ivf-rq", shard_rows=100, options={"nlist": 144})
    segments = [task.run() for task in plan.tasks[:2]]
    merge = table.plan_segments(segments, target_bytes="1G")
    documents = {"plan": plan, "segment-0": segments[0], "segment-1": segments[1], "merge": merge}
    for name, document in documents.items():
        (folder / f"{name}.json").write_text(document.to_json())


def write_tables(folder, plugin):
    answers = {}
    for name in FORMATS:
        stock = write_table(name, folder)
        index_table(stock, plugin)
        leave_a_job(stock, folder / name)
        table = lakedex.open(stock.uri, plugins=plugin)
        answers[name] = {
            "path": str(stock.path.relative_to(folder)),
            "indexes": [record_index(table, stock.read(), i) for i in table.info()["indexes"]],
        }
    return {"queries": QUERIES.tolist(), "tables": answers}


def pack(folder, path):
    """Leaves out everything that tells of this machine."""
    released.replace_in(folder.rglob("*.json"), folder, released.PLACEHOLDER)
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    with tarfile.open(path, "w:xz") as archive:
        for file in files:
            content = file.read_bytes()
            for trace in (folder.parent.name, f"{ROOT}/", f'"{socket.gethostname()}"'):
                assert trace.encode() not in content, f"{file} holds {trace}"
            member = tarfile.TarInfo(str(file.relative_to(folder)))
            member.size, member.mtime = len(content), int(file.stat().st_mtime)
            archive.addfile(member, io.BytesIO(content))


def freeze_headers(release):
    (release / "lakedex").mkdir(parents=True, exist_ok=True)
    for header in (ROOT / "include" / "lakedex").iterdir():
        without_comments = ["cc", "-fpreprocessed", "-dD", "-E", "-P", "-w", header]
        (release / "lakedex" / header.name).write_text(
            f"/* {header.name} as lakedex {release.name} released it, without its comments. */\n"
            "/* clang-format off */\n" + subprocess.check_output(without_comments, text=True)
        )


def write_answers(path, answers):
    """With a line for each index."""
    text = json.dumps(answers).replace('{"info"', '\n {"info"')
    path.write_text(text.replace(", \n", ",\n") + "\n")


def main(scratch):
    release = released.RELEASED / lakedex.__version__.rpartition(".")[0]
    freeze_headers(release)
    for name in PROGRAMS:
        if not (release / name).exists():
            shutil.copy(released.RELEASES[-1] / name, release)
    plugin = released.compile_plugin(release, scratch)
    write_answers(release / "answers.json", write_tables(scratch / "tables", plugin))
    pack(scratch / "tables", release / "tables.tar.xz")
    moved = released.unpack(release, scratch / "moved")
    shutil.copy(plugin, moved)
    names = sorted(released.public_names(release, moved))
    (release / "names.txt").write_text("".join(f"{name}\n" for name in names))
    print(f"Wrote {release}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", lakedex.LakedexWarning)
    with tempfile.TemporaryDirectory(prefix="lakedex-release-") as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        main(Path(scratch).resolve())
