"""The graph builder and search: recall, reachability, determinism and memory."""

import json
import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.builds import index_files
from support.tables import (
    beside,
    clustered_vectors,
    distances,
    each_format,
    make_rows,
    recall,
    table_format,
    vector_array,
)
from test_ivf import METRICS, folded_sheet, indexed, run_measured, search, true_rows, write

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")
EXACT = {"encoding": "f32"}


def walked(table, queries, k=10, **keywords):
    assert table.search("v", queries[:1], k=k, **keywords).report["strategy"] == "walk the graph"
    return search(table, queries, k, **keywords)


@METRICS
@pytest.mark.parametrize("dimension", [24, 400])
def test_recall_targets(tmp_path, metric, dimension):
    vectors, queries = folded_sheet(8000, dimension, 1), folded_sheet(200, dimension, 2)
    table = indexed(tmp_path, vectors, type="diskann", metric=metric)
    truth = true_rows(vectors, queries, metric=metric)
    for target in (0.9, 0.98):
        assert recall(walked(table, queries, recall=target)[0], truth) >= target - 0.01
    assert table.verify()["ok"]


@METRICS
@pytest.mark.parametrize(("rows", "dimension"), [(1, 2), (2, 1), (500, 3), (3000, 65)])
def test_small_segments_are_exact(tmp_path, metric, rows, dimension):
    vectors, queries = folded_sheet(rows, dimension, 1), folded_sheet(5, dimension, 2)
    vectors[rows // 2 :: 100] = 0
    table = indexed(tmp_path, vectors, type="diskann", metric=metric, options=EXACT)
    k = min(rows, 10)
    _, found = search(table, queries, k, options={"l_search": rows})
    wanted = np.sort(distances(vectors, queries, metric), axis=1)[:, :k]
    assert found == pytest.approx(wanted, rel=1e-4, abs=1e-4)
    assert table.verify()["ok"]


def test_a_scan_finds_a_row_whose_small_values_its_code_loses(tmp_path):
    far, near, query = (np.array([127] + [small] * 767, np.float32) for small in (13, 4, 8))
    rows = pa.table({"v": vector_array(np.array([far, -far, near, -near]))})
    table = lakedex.open(table_format("lance").create(tmp_path, rows).uri)
    table.build_index("v", type="hnsw", options={"encoding": "flat"})
    assert search(table, query[None], 1, options={"l_search": 4})[0].tolist() == [[2]]


@pytest.mark.parametrize("degree", [4, 64])
def test_thousands_of_duplicates(tmp_path, degree):
    vectors = clustered_vectors(12000, 16)
    vectors[1000:8000] = vectors[1000]
    table = indexed(tmp_path, vectors, type="diskann", options={"degree": degree})
    assert table.verify()["ok"]
    if degree == 64:
        rows, _ = walked(table, vectors[1000:1001], 50)
        assert rows.tolist() == [list(range(1000, 1050))]
        rows, _ = walked(table, vectors[:200], 1, options={"l_search": 40})
        assert np.mean(rows.ravel() == np.arange(200)) >= 0.99


def test_very_uneven_norms_under_dot(tmp_path):
    lengths = np.random.default_rng(0).lognormal(sigma=1.5, size=(10000, 1))
    vectors, queries = folded_sheet(10000, 32, 1) * lengths, folded_sheet(200, 32, 2)
    table = indexed(tmp_path, vectors, type="diskann", metric="dot", options=EXACT)
    assert table.verify()["ok"]
    found, _ = walked(table, queries, options={"l_search": 50})
    assert recall(found, true_rows(vectors, queries, metric="dot")) >= 0.95


def test_bytes_do_not_depend_on_threads(tmp_path):
    vectors, files = folded_sheet(8000, 20, 1), []
    for threads in (1, 4):
        table = lakedex.open(write(tmp_path / str(threads), vectors), threads=threads)
        table.build_index("v", type="diskann")
        (segment,) = table.info()["indexes"][0]["segments"]
        files.append((tmp_path / str(threads) / segment["files"][0]).read_bytes())
    assert files[0] == files[1]


def test_a_small_budget_cuts_segments_and_changes_no_answer(tmp_path):
    vectors, queries = folded_sheet(100000, 32, 1), folded_sheet(50, 32, 2)
    small = lakedex.open(write(tmp_path, vectors), memory="140M")
    assert small.build_index("v", type="diskann")["segments_added"] > 1
    from_disk, from_memory = (
        walked(lakedex.open(tmp_path, memory=memory), queries) for memory in ("32M", "1G")
    )
    assert np.array_equal(from_disk, from_memory)
    assert recall(from_disk[0], true_rows(vectors, queries)) >= 0.94


@each_format()
def test_filters_keep_the_recall_target(tmp_path, format):
    stock = format.create(tmp_path, make_rows(6000))
    table = lakedex.open(stock.path)
    table.build_index("embedding", type="hnsw" if "ance" in format.__name__ else "diskann")
    queries, strategies = clustered_vectors(50, seed=99), set()
    for where in ("price < 900", "price < 500", "price < 50", "id < 3"):
        hits = table.search("embedding", queries, where=where, recall=0.9)
        exact = table.search("embedding", queries, where=where, exact=True)
        assert hits.report["rows_scanned_exactly"] == 0
        assert list(hits.counts) == list(exact.counts)
        found, truth = (np.asarray(h.row_ids)[:, : exact.counts[0]] for h in (hits, exact))
        assert recall(found, truth) >= 0.89
        strategies.add(hits.report["strategy"])
    assert "score only the matching rows" in strategies


def test_a_filter_that_excludes_the_region_of_the_query(tmp_path):
    vectors, queries = folded_sheet(20000, 24, 1), folded_sheet(400, 24, 2)
    vectors, queries = vectors[np.argsort(vectors[:, 0])], queries[np.argsort(queries[:, 0])[-100:]]
    rows = make_rows(20000).set_column(3, "v", [vectors.tolist()])
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = lakedex.open(tmp_path)
    table.build_index("v", type="diskann")
    found, _ = walked(table, queries, where="id < 10000")
    assert recall(found, true_rows(vectors[:10000], queries)) >= 0.94


@each_format("can_delete")
def test_deleted_rows_never_appear(tmp_path, format):
    rows = make_rows(5000)
    stock = format.create(tmp_path, rows)
    lakedex.open(stock.path).build_index("embedding", type="diskann", options=EXACT)
    stock.delete(list(range(0, 5000, 3)))
    table, queries = lakedex.open(stock.path), clustered_vectors(50, seed=99)
    hits, exact = (table.search("embedding", queries, exact=flag) for flag in (False, True))
    assert list(hits.counts) == [10] * 50
    assert recall(np.asarray(hits.row_ids), np.asarray(exact.row_ids)) >= 0.94
    ids = pa.table(table.search("embedding", queries, select=["id"]))["id"].to_numpy()
    assert (ids % 3 != 0).all()


@each_format()
def test_a_plan_with_merged_segments(tmp_path, format):
    table = lakedex.open(format.create(tmp_path, make_rows(3000)).path)
    tasks = table.plan_index("embedding", type="diskann", shard_rows=1000).tasks
    assert len(tasks) > 1
    merges = table.plan_segments([task.run() for task in tasks], target_bytes=1 << 30).tasks
    table.commit([task.run() for task in merges])
    assert table.info()["indexes"][0]["covered_rows"] == 3000
    assert table.verify()["ok"]


def strand_every_row(path):
    """Makes the last node the entry, and takes its links away."""
    content = bytearray(path.read_bytes())
    (rows,) = struct.unpack_from("<Q", content, 24)
    locators, _, pages, page_bytes = struct.unpack_from("<4Q", content, 160)
    blocks, last = (rows + 15) // 16, rows - 1
    (base,) = struct.unpack_from("<Q", content, locators + 8 * (blocks - 1))
    (offset,) = struct.unpack_from("<H", content, locators + 8 * blocks + 2 * last)
    content[pages + base + offset : pages + page_bytes] = bytes(page_bytes - base - offset)
    struct.pack_into("<H", content, locators + 8 * blocks + 2 * (rows + last), 0)
    struct.pack_into("<I", content, 32, last)
    path.write_bytes(content)


def test_verify_finds_rows_that_no_link_leads_to(tmp_path):
    indexed(tmp_path, clustered_vectors(100, 8), type="diskann")
    strand_every_row(*index_files(tmp_path))
    # Without the checksum, only the walk can tell.
    (version,) = beside(tmp_path).glob("versions/*.json")
    unchecked = json.loads(
        version.read_text(),
        object_hook=lambda fields: {key: fields[key] for key in fields if key != "checksum"},
    )
    version.write_text(json.dumps(unchecked))
    (problem,) = lakedex.open(tmp_path).verify()["problems"]
    assert "no links lead to 99 of the 100 rows" in problem["message"]


def test_a_build_stays_inside_its_budget(tmp_path):
    folder = write(tmp_path, folded_sheet(150_000, 48, 1))
    _, peak = run_measured("build", folder, "v", "--type", "diskann", "--memory", "160M")
    assert peak <= 160
    assert len(index_files(folder)) > 1


def test_a_cancelled_build_resumes(tmp_path):
    def stop_at_commit(stage, done, total):
        if stage == "commit":
            raise KeyboardInterrupt

    table = lakedex.open(write(tmp_path, clustered_vectors(2000, 16)))
    with pytest.raises(KeyboardInterrupt):
        table.build_index("v", type="diskann", tasks=2, progress=stop_at_commit)
    assert table.build_index("v", type="diskann", tasks=2)["segments_reused"] == 2
    assert table.verify()["ok"]


@pytest.mark.parametrize("rows", [1, 300, 20000])
def test_progress_adds_up_to_the_rows(tmp_path, rows):
    seen, vectors = [], clustered_vectors(rows, 16)
    vectors[rows // 2 :] = vectors[0]
    table = lakedex.open(write(tmp_path, vectors))
    table.build_index("v", type="diskann", progress=lambda *report: seen.append(report))
    assert [report for report in seen if report[0] == "build"][-1] == ("build", rows, rows)


def test_hnsw_outside_lance_names_diskann(tmp_path):
    with pytest.raises(lakedex.UnsupportedError, match="`type=diskann`"):
        indexed(tmp_path, [[1.0, 2.0]], type="hnsw")
