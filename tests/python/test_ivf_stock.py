"""IVF files against the stock tools: they search ours as well as their own; we search theirs."""

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.lance import LanceTable
from support.paimon import PaimonTable
from support.tables import clustered_vectors, distances, make_rows, nearest, recall, vector_array

ROWS, DIMENSION, LISTS, PROBES, K = 3000, 72, 16, 4, 10
QUERIES = clustered_vectors(120, DIMENSION, seed=99)

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")

WRITERS = pytest.mark.parametrize("writer", [PaimonTable, LanceTable], ids=["paimon", "lance"])
METRICS = pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])


def create(writer, folder, rows=None):
    # pypaimon-rust opens only the lists that are not of a fixed size.
    fixed = writer is LanceTable
    return writer.create(folder, rows or make_rows(ROWS, dimension=DIMENSION, fixed=fixed))


def build_stock(table, type, metric="l2", *, bits=None, m=None, **extra):
    if isinstance(table, LanceTable):
        options = {"num_partitions": LISTS, "num_bits": bits, "num_sub_vectors": m, **extra}
    else:
        named = {"nlist": LISTS, "rq.bits": bits, "pq.m": m, **extra}
        options = {f"{type}.{key}": value and str(value) for key, value in named.items()}
    options = {key: value for key, value in options.items() if value is not None}
    table.build_index("embedding", type, metric=metric, options=options)


def stock_hits(table, queries=QUERIES, probes=PROBES, metric="l2"):
    is_lance = isinstance(table, LanceTable)
    options = {"nprobes": probes, "metric": metric} if is_lance else {"ivf.nprobe": str(probes)}
    return table.search("embedding", queries, K, options=options)


def our_hits(table, probes=PROBES):
    hits = lakedex.open(table.uri).search("embedding", QUERIES, k=K, options={"nprobe": probes})
    assert hits.report["segments_searched"] == 1
    assert hits.report["rows_scanned_exactly"] == 0
    return np.asarray(hits.row_ids), np.asarray(hits.distances)


def at_least(mark):
    """Two builds differ by chance, and coarse codes more. This leaves several times the spread."""
    return mark - 0.03 - 0.15 * (1 - mark)


def compare_builders(writer, folder, type, metric, **options):
    """The stock reader's recall on the stock index is the mark for the three other pairings."""
    ours, theirs = create(writer, folder / "ours"), create(writer, folder / "theirs")
    truth, _ = nearest(ours.read(), QUERIES, K, metric=metric)
    build_stock(theirs, type, metric, **options)
    options |= {"nlist": LISTS}
    lakedex.open(ours.uri).build_index("embedding", type=type, metric=metric, options=options)

    mark = recall(stock_hits(theirs, metric=metric), truth)
    assert mark > 0.15
    assert recall(stock_hits(ours, metric=metric), truth) >= at_least(mark)
    assert recall(our_hits(theirs)[0], truth) >= at_least(mark)
    assert recall(our_hits(ours)[0], truth) >= at_least(mark)
    return ours, theirs, truth


@WRITERS
@METRICS
@pytest.mark.parametrize(
    ("type", "options", "error"),
    [
        ("ivf-flat", {}, 1e-4),
        ("ivf-sq", {}, 0.03),
        ("ivf-pq", {"m": 36}, 0.15),
        ("ivf-rq", {"bits": 7}, 0.03),
    ],
    ids=["flat", "sq", "pq", "rq"],
)
def test_each_side_searches_the_other(writer, tmp_path, metric, type, options, error):
    ours, theirs, truth = compare_builders(writer, tmp_path, type, metric, **options)
    exact = distances(clustered_vectors(ROWS, DIMENSION), QUERIES, metric)
    for table in (ours, theirs):
        row_ids, found = our_hits(table)
        wanted = np.take_along_axis(
            exact, np.searchsorted(table.read()["_row_id"], row_ids), axis=1
        )
        assert np.abs(found - wanted).mean() <= error * np.abs(wanted).mean()
    if writer is PaimonTable:
        few = QUERIES[:10]
        mark = recall(theirs.search_rust("embedding", few, K), truth[:10])
        assert (
            recall(ours.search_rust("embedding", few, K), truth[:10]) >= at_least(mark) - 0.05 > 0
        )


@WRITERS
@pytest.mark.parametrize("bits", [1, 2, 3, 4, 5, 6, 8])
def test_every_width_of_rq(writer, tmp_path, bits):
    compare_builders(writer, tmp_path, "ivf-rq", ["l2", "cosine", "dot"][bits % 3], bits=bits)


def test_four_bit_pq_on_lance(tmp_path):
    compare_builders(LanceTable, tmp_path, "ivf-pq", "l2", m=36, bits=4)


def test_pypaimon_searches_our_four_bit_pq(tmp_path):
    table = create(PaimonTable, tmp_path)
    options = {"nlist": LISTS, "m": 72, "bits": 4}
    lakedex.open(table.uri).build_index("embedding", type="ivf-pq", options=options)
    truth, _ = nearest(table.read(), QUERIES, K)
    assert recall(stock_hits(table), truth) > 0.55
    assert recall(our_hits(table)[0], truth) > 0.55


@pytest.mark.parametrize(
    ("writer", "type", "options"),
    [(PaimonTable, "ivf-pq", {"m": 9, "pq.use-opq": "true"}), (LanceTable, "ivf-rq", {"bits": 9})],
    ids=["opq", "nine-bits"],
)
def test_we_search_forms_that_we_do_not_write(writer, tmp_path, type, options):
    table = create(writer, tmp_path)
    build_stock(table, type, **options)
    assert recall(our_hits(table, LISTS)[0], stock_hits(table, probes=LISTS)) > 0.9


@pytest.mark.parametrize("element", [np.float16, np.float64])
@pytest.mark.parametrize("type", ["ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq"])
def test_lance_columns_of_halves_and_doubles(tmp_path, element, type):
    vectors = clustered_vectors(ROWS, DIMENSION).astype(element)
    rows = pa.table({"id": np.arange(ROWS), "embedding": vector_array(vectors)})
    ours, theirs = (create(LanceTable, tmp_path / name, rows) for name in ("ours", "theirs"))
    options = {"m": 36} if type == "ivf-pq" else {}
    lakedex.open(ours.uri).build_index("embedding", type=type, options=options | {"nlist": LISTS})
    build_stock(theirs, type, **options)
    truth, _ = nearest(ours.read(), QUERIES, K)
    mark = recall(stock_hits(theirs, QUERIES.astype(element)), truth)
    assert recall(stock_hits(ours, QUERIES.astype(element)), truth) >= at_least(mark) > 0.5
    assert recall(our_hits(theirs)[0], truth) >= at_least(mark)
    assert recall(our_hits(ours)[0], truth) >= at_least(mark)


@WRITERS
@pytest.mark.parametrize("type", ["ivf-flat", "ivf-sq", "ivf-rq"])
def test_zero_vectors_do_not_crowd_out_neighbours_under_cosine(writer, tmp_path, type):
    vectors = clustered_vectors(ROWS, DIMENSION)
    vectors[::7] = 0
    table = create(
        writer, tmp_path, pa.table({"id": np.arange(ROWS), "embedding": vector_array(vectors)})
    )
    options = {"nlist": LISTS}
    lakedex.open(table.uri).build_index("embedding", type=type, metric="cosine", options=options)
    truth, _ = nearest(table.read(), QUERIES, K, metric="cosine")
    assert recall(stock_hits(table, probes=LISTS, metric="cosine"), truth) > 0.85
    assert recall(our_hits(table, LISTS)[0], truth) > 0.9


@WRITERS
def test_stock_readers_get_a_good_recall_from_the_default_index(writer, tmp_path):
    """Rows without clusters, and enough of them for a default probe to leave lists out."""
    vectors, queries = np.split(np.random.default_rng(0).normal(size=(40_040, 16)), [40_000])
    rows = pa.table({"id": np.arange(40_000), "embedding": vector_array(vectors.astype("f"))})
    ours, theirs = (create(writer, tmp_path / name, rows) for name in ("ours", "theirs"))
    lakedex.open(ours.uri).build_index("embedding")
    theirs.build_index(
        "embedding", "ivf-rq", options={"num_partitions": None} if writer is LanceTable else {}
    )
    truth, _ = nearest(ours.read(), queries, K)
    on_ours, on_theirs = (
        recall(table.search("embedding", queries, K), truth) for table in (ours, theirs)
    )
    assert on_ours >= max(on_theirs, 0.85)
