"""The IVF types on awkward data, and their promises of recall, determinism and memory."""

import re
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import BUILD
from support.tables import clustered_vectors, distances, recall, vector_array

TYPES = pytest.mark.parametrize("type", ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"])
METRICS = pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])
ALL_LISTS = {"nprobe": 1 << 30}


def write(folder, vectors):
    """A Parquet folder, in which a row's id is its number."""
    folder.mkdir(exist_ok=True)
    rows = pa.table({"v": vector_array(np.asarray(vectors, np.float32))})
    pq.write_table(rows, folder / "rows.parquet", compression="none", use_dictionary=False)
    return folder


def indexed(folder, vectors, **keywords):
    table = lakedex.open(write(folder, vectors))
    table.build_index("v", **keywords)
    return table


def search(table, queries, k=10, **keywords):
    hits = table.search("v", queries, k=k, **keywords)
    assert hits.report["rows_scanned_exactly"] == 0
    assert list(hits.counts) == [k] * len(queries)
    return np.asarray(hits.row_ids).astype(np.int64), np.asarray(hits.distances)


def true_rows(vectors, queries, k=10, metric="l2"):
    if metric == "l2":  # The same order as the oracle's, from one matrix product.
        squares = (vectors.astype(np.float64) ** 2).sum(axis=1)
        matrix = squares - 2 * queries.astype(np.float64) @ vectors.T
    else:
        matrix = distances(vectors, queries, metric)
    return np.argsort(matrix, axis=1)[:, :k]


def folded_sheet(rows, dimension, seed):
    """Rows without clusters, near a 10-dimensional space: recall has to be earned."""
    basis = np.random.default_rng(dimension).normal(size=(10, dimension))
    random = np.random.default_rng(seed)
    noise = random.normal(scale=0.3, size=(rows, dimension))
    return (random.normal(size=(rows, 10)) @ basis + noise + 1).astype(np.float32)


@TYPES
@METRICS
def test_one_row(tmp_path, type, metric):
    vectors, query = [[3.0, -4.0]], [[1.0, 2.0]]
    rows, found = search(indexed(tmp_path, vectors, type=type, metric=metric), query, k=1)
    assert rows.tolist() == [[0]]
    assert found == pytest.approx(distances(vectors, query, metric), abs=1e-3)


@TYPES
@pytest.mark.parametrize(("dimension", "rows"), [(1, 3000), (3, 3000), (65, 1000), (4096, 300)])
def test_any_dimension(tmp_path, type, dimension, rows):
    vectors, queries = (folded_sheet(n, dimension, n) for n in (rows, 20))
    found, _ = search(indexed(tmp_path, vectors, type=type), queries, refine=3, options=ALL_LISTS)
    assert recall(found, true_rows(vectors, queries)) >= (0.9 if type == "ivf-pq" else 0.99)


@TYPES
def test_thousands_of_duplicates(tmp_path, type):
    vectors = clustered_vectors(9000, 16)
    vectors[1000:8000] = vectors[1000]
    table = indexed(tmp_path, vectors, type=type)
    rows, _ = search(table, vectors[1000:1001], k=50)
    assert rows.tolist() == [list(range(1000, 1050))]
    rows, _ = search(table, vectors[:50], k=1, refine=20)
    assert rows.ravel().tolist() == list(range(50))
    assert table.verify()["ok"]


@TYPES
@METRICS
def test_nothing_but_zeros(tmp_path, type, metric):
    table = indexed(tmp_path, np.zeros((500, 8)), type=type, metric=metric)
    queries = np.array([[0] * 8, [2] * 8], np.float32)
    rows, found = search(table, queries, k=3)
    assert rows.tolist() == [[0, 1, 2]] * 2
    assert found == pytest.approx(distances(np.zeros((3, 8)), queries, metric), abs=0.01)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e12, 0), (1, 3000)])
def test_scale_and_offset_do_not_matter(tmp_path, scale, offset):
    vectors, queries = (folded_sheet(n, 32, n) * np.float32(scale) + offset for n in (5000, 50))
    found, _ = search(indexed(tmp_path, vectors), queries, recall=0.95)
    assert recall(found, true_rows(vectors, queries)) >= 0.95


def test_vectors_whose_distances_overflow_are_refused_but_for_cosine(tmp_path):
    vectors = clustered_vectors(500, 8) * np.float32(1e30)
    with pytest.raises(lakedex.BadDataError, match=r"only cosine distances do not overflow"):
        indexed(tmp_path, vectors)
    rows, _ = search(indexed(tmp_path, vectors, metric="cosine"), vectors[:20], k=1)
    assert rows.ravel().tolist() == list(range(20))


def test_a_query_whose_distances_overflow_still_gets_k_rows(tmp_path):
    table = indexed(tmp_path, clustered_vectors(3000, 8))
    _, found = search(table, np.full((2, 8), 3e38, np.float32))
    assert np.isinf(found).all()


@pytest.fixture(scope="module", params=["l2", "cosine", "dot"])
def hard(request, tmp_path_factory):
    vectors, queries = (folded_sheet(n, 96, n) for n in (30_000, 600))
    table = indexed(tmp_path_factory.mktemp("hard"), vectors, metric=request.param)
    return table, queries, true_rows(vectors, queries, 100, request.param)


def test_the_default_index_reaches_a_high_recall_without_refinement(hard):
    table, queries, truth = hard
    assert recall(search(table, queries, options=ALL_LISTS)[0], truth[:, :10]) >= 0.98


@pytest.mark.parametrize("k", [1, 10, 100])
@pytest.mark.parametrize("target", [0.8, 0.95])
def test_a_recall_target_is_met_without_probing_everything(hard, k, target):
    table, queries, truth = hard
    hits = table.search("v", queries, k=k, recall=target)
    assert recall(np.asarray(hits.row_ids), truth[:, :k]) >= target - 0.02
    assert hits.report["effort"] < 192


def test_a_query_has_the_same_answer_alone_and_in_a_batch(hard):
    table, queries, _ = hard
    rows, found = search(table, queries)
    for at in range(0, len(queries), 17):
        alone = search(table, queries[at : at + 1])
        assert (alone[0][0].tolist(), alone[1][0].tolist()) == (
            rows[at].tolist(),
            found[at].tolist(),
        )


def test_the_answer_does_not_depend_on_how_rows_are_divided(tmp_path):
    """Bounds prune against a limit that differs as rows come in another order."""
    vectors, queries = (folded_sheet(n, 64, n) for n in (8000, 500))
    one, many = (indexed(tmp_path / str(n), vectors, tasks=n) for n in (1, 4))
    whole = search(one, queries, options={"nprobe": 40})
    shares = []
    for share in range(4):
        many._share = f"{share}/4"
        shares.append(pa.table(many.search("v", queries, options={"nprobe": 40})))
    merged = pa.concat_tables(shares).sort_by([("_query", "ascending"), ("_rank", "ascending")])
    best = merged["_row_id"].to_numpy().reshape(len(queries), -1)[:, :10]
    assert np.sort(best).tolist() == np.sort(whole[0]).tolist()
    assert (merged["_rank"].to_numpy() > merged["_distance"].to_numpy()).any()
    assert (np.diff(whole[1]) >= 0).all()


@pytest.mark.parametrize(
    ("type", "options", "message"),
    [
        ("ivf-rq", {"bits": 9}, "bits must be a whole number from 1 to 8"),
        ("ivf-rq", {"nlist": 0}, "nlist must be"),
        ("ivf-rq", {"nlists": 4}, "did you mean 'nlist'"),
        ("ivf-flat", {"bits": 4}, "unknown option 'bits'"),
        ("ivf-pq", {"m": 5}, "m must divide the dimension, 12"),
        ("ivf-pq", {"m": 3, "bits": 4}, "4 with an even m"),
    ],
)
def test_a_wrong_option_is_explained(tmp_path, type, options, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        indexed(tmp_path, clustered_vectors(100, 12), type=type, options=options)


@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_an_estimate_is_never_negative(tmp_path, metric):
    vectors = clustered_vectors(500, 16)
    _, found = search(indexed(tmp_path, vectors, metric=metric, options={"bits": 3}), vectors, k=1)
    assert found.min() == 0


def test_more_lists_than_rows(tmp_path):
    vectors = clustered_vectors(40, 8)
    rows, _ = search(indexed(tmp_path, vectors, options={"nlist": 1000}), vectors, k=40)
    assert (np.sort(rows) == np.arange(40)).all()


def run_measured(*arguments):
    """The command's output and its peak resident memory in MiB."""
    done = subprocess.run(
        ["time", "-f%M", BUILD / "lakedex", *map(str, arguments)], capture_output=True, check=True
    )
    return done.stdout, int(done.stderr.split()[-1]) / 1024


def index_bytes(location):
    (file,) = (location / "segments").glob("*/index")
    return file.read_bytes()


def test_a_small_budget_is_kept_and_changes_nothing(tmp_path, cli):
    """The index is larger than the budget, so the build spills and the search cannot cache."""
    folder = write(tmp_path / "table", folded_sheet(100_000, 256, 0))
    np.save(tmp_path / "queries.npy", folded_sheet(100, 256, 1))
    build = ("build", folder, "v", "--type", "ivf-flat")
    refusal = cli(*build, "--memory", "1M", status=2).stderr
    least = max(map(int, re.findall(r"(\d+) ?M", refusal)))
    assert least < 90

    answers = []
    for name, flags in {"small": ("--memory", f"{least}M"), "large": ()}.items():
        flags = (*flags, "--index-location", tmp_path / name)
        _, built = run_measured(*build, *flags)
        answer, searched = run_measured(
            "search", folder, "v", "--queries", tmp_path / "queries.npy", "-o", "nprobe=64", *flags
        )
        assert (max(built, searched) <= least) == (name == "small")
        answers.append(answer)
    assert answers[0] == answers[1]
    assert index_bytes(tmp_path / "small") == index_bytes(tmp_path / "large")


@pytest.mark.parametrize("kernels", ["scalar", "avx2"])
def test_the_lesser_kernels_build_and_search_as_well(tmp_path, cli, monkeypatch, kernels):
    vectors, queries = (folded_sheet(n, 80, n) for n in (6000, 50))
    folder = write(tmp_path / "table", vectors)
    np.save(tmp_path / "queries.npy", queries)
    monkeypatch.setenv("LAKEDEX_SIMD", kernels)
    cli("build", folder, "v", "-o", "nlist=200")
    hits = cli.rows("search", folder, "v", "--queries", tmp_path / "queries.npy")
    found = np.array([hit["_row_id"] for hit in hits]).reshape(-1, 10)
    assert recall(found, true_rows(vectors, queries)) >= 0.95


def test_a_filter_over_thousands_of_lists(tmp_path):
    vectors = folded_sheet(12000, 8, 1)
    rows = pa.table({"n": np.arange(12000) % 10, "v": vector_array(vectors)})
    pq.write_table(rows, tmp_path / "rows.parquet")
    table = lakedex.open(tmp_path)
    table.build_index("v", type="ivf-flat", options={"nlist": 5000})
    found, _ = search(table, vectors[:3], where="n = 3", options=ALL_LISTS)
    assert found.tolist() == (true_rows(vectors[3::10], vectors[:3]) * 10 + 3).tolist()


def test_no_row_is_lost_when_a_large_run_is_given_back_in_parts(tmp_path):
    """From 32 MiB, a worker's records lie in bands that are freed as their lists are written."""
    vectors = folded_sheet(26_000, 512, 1)
    table = lakedex.open(write(tmp_path, vectors), threads=1)
    table.build_index("v", type="ivf-flat", options={"nlist": 64})
    rows, found = search(table, vectors[::13], k=1, options={"nprobe": 4})
    assert rows.ravel().tolist() == list(range(0, len(vectors), 13))
    assert found.max() < 0.01
