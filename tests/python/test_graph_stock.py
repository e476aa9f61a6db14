"""Graph files and the stock tools: they search ours as well as their own, and we search theirs."""

import struct
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lakedex
from support.lance import LanceTable, StableLanceTable
from support.paimon import PaimonTable
from support.tables import clustered_vectors, distances, make_rows, nearest, recall, vector_array

ROWS, DIMENSION, K, WIDTH = 1500, 24, 10, 30
QUERIES = clustered_vectors(20, DIMENSION, seed=99)
# Two builds differ by chance, and 200 neighbours measure a recall to about this.
CHANCE = 0.05

pytestmark = pytest.mark.filterwarnings("ignore:this index uses the metric")

METRICS = pytest.mark.parametrize("metric", ["l2", "cosine", "dot"])


def create(writer, folder, vectors=None):
    vectors = clustered_vectors(ROWS, DIMENSION) if vectors is None else vectors
    # pypaimon-rust opens only the lists that are not of a fixed size.
    column = vector_array(vectors, fixed=writer is not PaimonTable)
    return writer.create(folder, pa.table({"id": np.arange(len(vectors)), "embedding": column}))


def build(table, metric="l2", **keywords):
    type = "diskann" if isinstance(table, PaimonTable) else "hnsw"
    lakedex.open(table.uri).build_index("embedding", type=type, metric=metric, **keywords)
    assert lakedex.open(table.uri).verify()["ok"]
    return table


def described(table):
    (index,) = lakedex.open(table.uri).info()["indexes"]
    return index


def stock_hits(table, metric="l2", queries=QUERIES, width=WIDTH):
    if isinstance(table, PaimonTable):
        # This reader counts the nodes that it expands, 16 for each hop, and so needs more.
        return table.search("embedding", queries, K, options={"diskann.l_search": str(5 * width)})
    options = {"ef": width, "nprobes": 100, "metric": metric}
    return table.search("embedding", queries, K, options=options)


def our_hits(table):
    hits = lakedex.open(table.uri).search("embedding", QUERIES, k=K, options={"l_search": WIDTH})
    assert hits.report["segments_searched"] > 0
    assert hits.report["rows_scanned_exactly"] == 0
    return np.asarray(hits.row_ids), np.asarray(hits.distances)


def truth_of(table, metric="l2"):
    return nearest(table.read(), QUERIES, K, metric=metric)[0]


def compare(ours, theirs, metric, error):
    """The stock reader's recall on the stock index is the mark for the three other pairings."""
    truth = truth_of(ours, metric)
    mark = recall(stock_hits(theirs, metric), truth)
    assert mark > 0.5
    assert recall(stock_hits(ours, metric), truth) >= mark - CHANCE
    exact = distances(clustered_vectors(ROWS, DIMENSION), QUERIES, metric)
    for table in (ours, theirs):
        row_ids, found = our_hits(table)
        assert recall(row_ids, truth) >= mark - CHANCE
        rows = np.searchsorted(table.read()["_row_id"], row_ids)
        wanted = np.take_along_axis(exact, rows, axis=1)
        assert np.abs(found - wanted).mean() <= error * np.abs(wanted).mean()
    assert lakedex.open(theirs.uri).verify()["ok"]
    return truth


@pytest.mark.parametrize(
    ("metric", "layout", "encoding", "bits", "m"),
    [
        ("l2", "compact", "f16", 8, 6),
        ("cosine", "interleaved", "f16", 4, 11),
        ("dot", "compact", "f32", 4, 24),
        ("l2", "interleaved", "f32", 8, 7),
    ],
)
def test_each_side_searches_the_others_diskann(tmp_path, metric, layout, encoding, bits, m):
    options = {
        "diskann.max-degree": "24",
        "diskann.storage-layout": layout,
        "diskann.raw-vector-encoding": encoding,
        "diskann.pq.bits": str(bits),
        "diskann.pq.m": str(m),
    }
    ours = build(create(PaimonTable, tmp_path / "ours"), metric, options=options)
    theirs = create(PaimonTable, tmp_path / "theirs")
    theirs.build_index("embedding", "diskann", metric=metric, options=options)

    truth = compare(ours, theirs, metric, 1e-2 if encoding == "f16" else 1e-4)[:5]
    mark = recall(theirs.search_rust("embedding", QUERIES[:5], K), truth)
    assert recall(ours.search_rust("embedding", QUERIES[:5], K), truth) >= max(mark - CHANCE, 0.5)
    wanted = {"layout": layout, "encoding": encoding, "bits": str(bits), "m": str(m)}
    assert described(ours)["options"] == described(theirs)["options"]
    assert described(ours)["options"] == wanted | {"degree": "24", "alpha": "1.20"}


@METRICS
@pytest.mark.parametrize(("encoding", "error"), [("sq", 0.05), ("flat", 1e-4)])
def test_each_side_searches_the_others_hnsw(tmp_path, metric, encoding, error):
    ours = build(create(LanceTable, tmp_path / "ours"), metric, options={"encoding": encoding})
    theirs = create(LanceTable, tmp_path / "theirs")
    theirs.build_index("embedding", f"ivf-hnsw-{encoding}", metric=metric)

    compare(ours, theirs, metric, error)
    (index,), (stock_index,) = ours.stock().describe_indices(), theirs.stock().describe_indices()
    assert index.index_type == stock_index.index_type == f"IVF_HNSW_{encoding.upper()}"
    assert index.details["hnsw"] == stock_index.details["hnsw"]


@pytest.mark.parametrize(("metric", "bits"), [("l2", 8), ("cosine", 4), ("dot", 8)])
def test_we_search_hnsw_over_product_codes(tmp_path, metric, bits):
    table = create(LanceTable, tmp_path)
    options = {"num_sub_vectors": 12, "num_bits": bits}
    table.build_index("embedding", "ivf-hnsw-pq", metric=metric, options=options)
    truth = truth_of(table, metric)
    assert (
        recall(our_hits(table)[0], truth) >= recall(stock_hits(table, metric), truth) - CHANCE > 0.3
    )
    assert lakedex.open(table.uri).verify()["ok"]


def test_pylance_walks_our_graph(tmp_path):
    """On noise a narrow walk misses neighbours that a wide one finds, which no scan would."""
    noise = np.random.default_rng(1).normal(size=(ROWS, DIMENSION)).astype(np.float32)
    table = build(create(LanceTable, tmp_path, noise), options={"m": 4, "encoding": "flat"})
    truth = truth_of(table)
    assert recall(stock_hits(table, width=K), truth) < 0.9
    assert recall(stock_hits(table, width=ROWS), truth) > 0.99

    counts = []
    wanted = {"column": "embedding", "q": QUERIES[0], "k": K}
    scanner = table.stock().scanner(
        ["_distance"], nearest=wanted, scan_stats_callback=counts.append
    )
    plan = scanner.explain_plan()
    assert table.segments()[0].uuid in plan
    assert "KNNVectorDistance" not in plan
    scanner.to_table()
    assert counts[0].parts_loaded > 0


@pytest.mark.parametrize("element", [np.float16, np.float64])
@pytest.mark.parametrize("encoding", ["sq", "flat"])
def test_lance_columns_of_halves_and_doubles(tmp_path, element, encoding):
    table = create(LanceTable, tmp_path, clustered_vectors(ROWS, DIMENSION).astype(element))
    truth = truth_of(build(table, options={"encoding": encoding}))
    assert recall(stock_hits(table, queries=QUERIES.astype(element)), truth) > 0.85
    assert recall(our_hits(table)[0], truth) > 0.85


@pytest.mark.parametrize("writer", [PaimonTable, LanceTable], ids=["paimon", "lance"])
@pytest.mark.parametrize("rows", [1, 2, 9])
def test_stock_readers_find_every_row_of_a_tiny_graph(writer, tmp_path, rows):
    table = build(create(writer, tmp_path, clustered_vectors(rows, DIMENSION)))
    assert sorted(stock_hits(table, queries=QUERIES[:1])[0]) == list(range(rows))


def test_pylance_searches_past_a_segment_without_vectors(tmp_path):
    table = build(create(LanceTable, tmp_path))
    nulls = pa.nulls(5, table.stock().schema.field("embedding").type)
    table.append(pa.table({"id": np.arange(ROWS, ROWS + 5), "embedding": nulls}))
    assert len(build(table).segments()) == 2
    assert recall(stock_hits(table), truth_of(table)) > 0.9
    assert recall(our_hits(table)[0], truth_of(table)) > 0.9


@pytest.mark.parametrize(("writer", "encoding"), [(LanceTable, "sq"), (StableLanceTable, "flat")])
def test_pylance_keeps_up_our_index(writer, tmp_path, encoding):
    def check():
        truth = truth_of(table)
        assert recall(stock_hits(table), truth) > 0.9
        assert recall(our_hits(table)[0], truth) > 0.9
        assert lakedex.open(table.uri).verify()["ok"]

    rows = make_rows(ROWS, dimension=DIMENSION)
    table = build(writer.create(tmp_path, rows[:1000]), options={"encoding": encoding, "m": 12})
    table.append(rows[1000:1250])
    table.stock().optimize.optimize_indices()
    check()
    table.append(rows[1250:])
    build(table).delete(range(0, ROWS, 7))
    assert table.compact().fragments_removed > 0
    check()
    if encoding == "flat":
        table.stock().optimize.optimize_indices(num_indices_to_merge=10)
    else:
        # Stock Lance cannot join SQ segments of different ranges, even its own.
        lakedex.open(table.uri).optimize(target_bytes=1 << 30)
    assert len(table.segments()) == 1
    assert described(table)["options"]["degree"] == "24"
    check()


def test_we_extend_a_stock_hnsw(tmp_path):
    rows = make_rows(ROWS, dimension=DIMENSION)
    table = LanceTable.create(tmp_path, rows[:1000])
    table.build_index("embedding", "ivf-hnsw-flat", options={"m": 12})
    table.append(rows[1000:])
    assert len(build(table).segments()) == 2
    assert recall(stock_hits(table), truth_of(table)) > 0.9


def test_table_options_and_presets_choose_the_diskann_file(tmp_path):
    options = {
        "diskann.build-preset": "high_recall",
        "diskann.pq.code-ratio": "0.125",
        "fields.embedding.alpha": "1.1",
    }
    table = PaimonTable.create(tmp_path, make_rows(200, dimension=DIMENSION), options=options)
    build(table, options={"diskann.build-search-list-size": "150"})
    wanted = {"degree": "96", "alpha": "1.10", "encoding": "f32", "m": "12", "bits": "8"}
    assert described(table)["options"] == wanted | {"layout": "compact"}


@pytest.mark.parametrize(
    ("writer", "dimension", "options", "message"),
    [
        (PaimonTable, 1000, {"layout": "interleaved", "encoding": "f32"}, "layout=compact"),
        (PaimonTable, 8, {"layout": "striped"}, "one of compact, interleaved"),
        (PaimonTable, 8, {"bits": 6}, "4 or 8 bits"),
        (PaimonTable, 8, {"degree": 1024}, "degree must be .* to 1023"),
        (LanceTable, 8, {"encoding": "pq"}, "does not write it.*encoding=sq"),
        (LanceTable, 8, {"degree": 21}, "twice Lance's m"),
    ],
)
def test_what_a_file_cannot_hold_is_refused_in_the_plan(
    writer, tmp_path, dimension, options, message
):
    table = lakedex.open(create(writer, tmp_path, clustered_vectors(20, dimension)).uri)
    type = "diskann" if writer is PaimonTable else "hnsw"
    with pytest.raises(lakedex.Error, match=message):
        table.plan_index("embedding", type=type, options=options)


def test_the_stock_reader_finds_a_row_beyond_f16(tmp_path):
    vectors = clustered_vectors(300, DIMENSION)
    vectors[123, 5] = -70000
    table = create(PaimonTable, tmp_path, vectors)
    build(table, options={"encoding": "f16"})
    assert stock_hits(table, queries=vectors[123:124])[0][0] == 123


@pytest.mark.parametrize(
    ("section", "at", "message"),
    [(0, 28, "codebooks"), (3, 2, "out of order"), (4, 4, "locator"), (5, -1, "end in zeros")],
)
def test_verify_finds_what_a_stock_reader_would_refuse(tmp_path, section, at, message):
    """A stock index has no checksum, so only its structure can tell."""
    table = create(PaimonTable, tmp_path, clustered_vectors(300, DIMENSION))
    table.build_index("embedding", "diskann", options={"diskann.pq.bits": "4"})
    path = Path(described(table)["segments"][0]["files"][0])
    data = bytearray(path.read_bytes())
    offset, length = struct.unpack_from("<QQ", data, 96 + 16 * section)
    data[offset + at % length] ^= 0x55
    path.write_bytes(data)
    (problem,) = lakedex.open(table.uri).verify()["problems"]
    assert message in problem["message"]
