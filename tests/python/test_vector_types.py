"""Vectors that are stored as integers, as bfloat16 or as packed bits."""

import lance
import numpy as np
import pyarrow as pa
import pytest
from lance.arrow import bfloat16_array

import lakedex
from support.command import Command
from support.searches import ALL_LISTS, assert_true_answer, indexed, with_vectors
from support.tables import FORMATS, clustered_vectors, recall, table_format, vector_array

ROWS = 1500


def create(name, folder, vectors):
    return table_format(name).create(folder, with_vectors(vectors, vectors.type))


def is_in_sidecar(table):
    return [index["location"] for index in table.info()["indexes"]] == ["sidecar"]


def whole_numbers(rows, dtype, seed=0):
    middle = 0 if np.issubdtype(dtype, np.signedinteger) else 128
    return (
        (clustered_vectors(rows, seed=seed) * 30 + middle)
        .clip(middle - 128, middle + 127)
        .astype(dtype)
    )


def packed_bits(rows, width=16, seed=0):
    return np.packbits(clustered_vectors(rows, 8 * width, seed=seed) > 0, axis=1)


def as_binary(bits, type=None):
    return pa.array([row.tobytes() for row in bits], type or pa.binary())


def stored_bits(name, bits):
    """As the users of each format keep them: only some formats have 8-bit integers."""
    if name.startswith("lance"):
        return vector_array(bits)
    if name.startswith("paimon"):
        return vector_array(bits.view(np.int8), fixed=False)
    return as_binary(bits, pa.binary(bits.shape[1]) if name == "parquet" else None)


def differing_bits(bits, queries):
    return np.stack([np.unpackbits(bits ^ query, axis=1).sum(axis=1) for query in queries])


def assert_nearest_bits(hits, stock, bits, queries, allowed=lambda ids: ids >= 0):
    """Ties go by row id, so the whole answer is known."""
    rows = stock.read().sort_by("_row_id")
    ids, row_ids = rows["id"].to_numpy(), rows["_row_id"].to_numpy()
    ids, row_ids = ids[allowed(ids)], row_ids[allowed(ids)]
    matrix = differing_bits(bits[ids], queries)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :10]
    np.testing.assert_array_equal(hits.distances, np.take_along_axis(matrix, order, axis=1))
    np.testing.assert_array_equal(hits.row_ids, row_ids[order])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("parquet", np.int8),
        ("parquet", np.uint8),
        ("lance", np.int8),
        ("lance", np.uint8),
        ("paimon", np.int8),
        ("delta", np.int8),
        ("iceberg", np.int32),
    ],
)
@pytest.mark.parametrize("metric", ["l2", "dot"])
def test_integers_are_searched_as_numbers(tmp_path, name, dtype, metric):
    stock = create(name, tmp_path, vector_array(whole_numbers(ROWS, dtype), fixed=name == "lance"))
    queries, rows = whole_numbers(20, dtype, seed=9), stock.read()
    table = lakedex.open(stock.uri)
    exact = table.search("embedding", queries, metric=metric)
    assert_true_answer(exact, rows, queries, metric=metric)
    for type in (None, "ivf-flat", "ivf-sq", "diskann"):
        table.build_index("embedding", type=type, metric=metric, replace=True)
        hits = table.search("embedding", queries)
        assert hits.report["rows_scanned_exactly"] == 0
        assert recall(np.asarray(hits.row_ids), np.asarray(exact.row_ids)) > 0.9, type
    # Stock readers would refuse these, or rank them as bits.
    assert is_in_sidecar(table)
    assert name != "lance" or stock.segments() == []


def test_bytes_get_a_vector_index_and_wider_integers_a_bitmap(tmp_path):
    lists = {
        "bytes": vector_array(whole_numbers(300, np.int8)),
        "groups": vector_array(whole_numbers(300, np.int32), fixed=False),
    }
    stock = table_format("parquet").create(tmp_path, pa.table({"id": range(300), **lists}))
    table = lakedex.open(stock.uri)
    assert [table.build_index(name)["type"] for name in lists] == ["ivf-rq", "bitmap"]


def as_bfloat16(vectors):
    """The array, and the floats that it holds."""
    kept = (vectors.view(np.uint32) & 0xFFFF0000).view(np.float32)
    values = bfloat16_array(kept.ravel().tolist())
    return pa.FixedSizeListArray.from_arrays(values, vectors.shape[1]), kept


@pytest.mark.parametrize(
    ("name", "version"), [("lance", "2.0"), ("lance", "2.1"), ("lance", "2.2"), ("parquet", None)]
)
def test_bfloat16_is_read_as_floats(tmp_path, name, version):
    array, kept = as_bfloat16(clustered_vectors(ROWS))
    stock = table_format(name).create(
        tmp_path,
        pa.table({"id": range(ROWS), "embedding": array}),
        options=version and {"data_storage_version": version},
    )
    table = indexed(stock)
    for queries in (kept[:5], array[:5]):
        hits = table.search("embedding", queries, k=1, select=["id", "embedding"])
        assert hits.report["rows_scanned_exactly"] == 0
        assert pa.table(hits)["id"].to_pylist() == [0, 1, 2, 3, 4]
        assert pa.table(hits)["embedding"].to_pylist() == kept[:5].tolist()
        assert not np.asarray(hits.distances).round(3).any()
    assert is_in_sidecar(table)


@pytest.mark.parametrize("name", FORMATS)
def test_hamming_through_a_table_s_life(tmp_path, name):
    bits, queries = packed_bits(ROWS + 300), packed_bits(20, seed=9)
    rows = with_vectors(stored_bits(name, bits), stored_bits(name, bits).type)
    stock = table_format(name).create(tmp_path, rows[:ROWS])
    table = lakedex.open(stock.uri)
    assert_nearest_bits(table.search("embedding", queries, metric="hamming"), stock, bits, queries)

    def check(scanned):
        table.refresh()
        hits = table.search("embedding", queries, options=ALL_LISTS)
        assert_nearest_bits(hits, stock, bits, queries)
        assert hits.report["rows_scanned_exactly"] == scanned
        for share in (2, 50):
            hits = table.search("embedding", queries, where=f"id % {share} = 1", options=ALL_LISTS)
            assert_nearest_bits(hits, stock, bits, queries, lambda ids, n=share: ids % n == 1)

    assert table.build_index("embedding", metric="hamming", tasks=3)["type"] == "ivf-flat"
    check(0)
    stock.append(rows[ROWS:])
    if stock.can_delete:
        stock.delete(list(range(0, 200, 3)))
    table.refresh()
    assert_nearest_bits(table.search("embedding", queries, options=ALL_LISTS), stock, bits, queries)
    table.optimize(target_bytes=1 << 30)
    check(0)
    table.verify()


@pytest.mark.parametrize("width", [1, 3, 8, 13, 48, 128, 200])
def test_hamming_at_any_width(tmp_path, width):
    bits, queries = packed_bits(ROWS, width), packed_bits(9, width, seed=9)
    stock = create("parquet", tmp_path, as_binary(bits))
    table = indexed(stock, metric="hamming", options={"nlist": 2})
    for some in (queries, queries[:1], ~bits[:3]):
        assert_nearest_bits(table.search("embedding", some, options=ALL_LISTS), stock, bits, some)


@pytest.fixture(scope="module")
def hashes(tmp_path_factory):
    bits = packed_bits(20_000, 32)
    stock = create("parquet", tmp_path_factory.mktemp("hashes"), as_binary(bits))
    return stock, indexed(stock, metric="hamming"), bits


@pytest.mark.parametrize("target", [0.9, 0.99])
def test_hamming_reaches_its_recall_in_a_part_of_the_lists(hashes, target):
    _, table, bits = hashes
    queries = packed_bits(100, 32, seed=9)
    hits = table.search("embedding", queries, recall=target)
    tenth = np.sort(differing_bits(bits, queries), axis=1)[:, 9:10]
    assert (np.asarray(hits.distances) <= tenth).mean() >= target - 0.02
    assert hits.report["effort"] < 64
    assert table.eval("embedding", queries, recall=target)["default"]["recall"] >= target - 0.02


def test_hamming_in_every_stage(hashes):
    _, table, bits = hashes
    matrix = differing_bits(bits, bits[:1])[0]
    radius = int(np.sort(matrix)[30])
    hits = table.search("embedding", like_row=0, within=radius, options=ALL_LISTS)
    assert (
        sorted(pa.table(hits)["_row_id"].to_pylist()) == np.flatnonzero(matrix <= radius).tolist()
    )
    pairs = pa.table(table.join("embedding", k=1, where="id < 500", options=ALL_LISTS))
    among = differing_bits(bits[:500], bits[:500]) + 999 * np.eye(500)
    assert pairs["_distance"].to_pylist() == among.min(axis=1).tolist()


def test_packed_queries_in_any_form(hashes):
    stock, table, bits = hashes
    some = bits[5:8]
    forms = [
        some,
        some.view(np.int8),
        [row.tobytes() for row in some],
        as_binary(bits[:8])[5:],
        as_binary(some, pa.binary(32)),
        pa.table({"key": as_binary(some[::-1]), "bits": vector_array(some)}),
        pa.table({"embedding": as_binary(some)}).to_pandas(),
    ]
    for queries in forms:
        assert np.asarray(table.search("embedding", queries, k=1).row_ids).tolist() == [
            [5],
            [6],
            [7],
        ]
    assert table.search("embedding", some[0].tobytes(), k=1).to_list()[0]["_row_id"] == 5
    vector = ",".join(map(str, some[0]))
    printed = Command().rows("search", stock.uri, "embedding", "--vector", vector, "-k", 1)
    assert printed == [{"_query": 0, "_row_id": 5, "_distance": 0}]


def test_pylance_and_lakedex_search_each_other_s_hamming_indexes(tmp_path):
    bits, queries = packed_bits(ROWS), packed_bits(5, seed=9)
    stock = create("lance", tmp_path, vector_array(bits))
    truth = np.sort(differing_bits(bits, queries), axis=1)[:, :10]
    table = indexed(stock, metric="hamming", options={"nlist": 4}, tasks=2)
    assert not is_in_sidecar(table)
    numbers = dict(zip(*stock.read().select(["_row_id", "id"]).to_pydict().values(), strict=True))
    found = stock.search("embedding", queries, 10, options={"nprobes": 4})
    for query, row_ids, distances in zip(queries, found, truth, strict=True):
        rows = bits[[numbers[row_id] for row_id in row_ids]]
        assert differing_bits(rows, [query])[0].tolist() == distances.tolist()

    table.drop_index("embedding")
    stock.build_index("embedding", "ivf-flat", metric="hamming")
    hits = lakedex.open(stock.uri).search("embedding", queries, options=ALL_LISTS)
    assert_nearest_bits(hits, stock, bits, queries)
    assert hits.report["rows_scanned_exactly"] == 0


def test_a_stock_graph_of_bits_is_scanned(tmp_path):
    bits, queries = packed_bits(300), packed_bits(5, seed=9)
    stock = create("lance", tmp_path, vector_array(bits))
    dataset = lance.dataset(stock.uri)
    dataset.create_index("embedding", "IVF_HNSW_FLAT", metric="hamming", num_partitions=1)
    with pytest.warns(lakedex.LakedexWarning, match="hamming"):
        hits = lakedex.open(stock.uri).search("embedding", queries)
    assert_nearest_bits(hits, stock, bits, queries)


@pytest.mark.parametrize("value", [0.5, 256, -129, float("nan")])
def test_a_query_that_is_not_bytes_is_refused(hashes, value):
    with pytest.raises(lakedex.InvalidArgumentError, match=r"element 3 of query 0 .* byte"):
        hashes[1].search("embedding", [0, 0, 0, value] + [0] * 28)


@pytest.mark.parametrize(
    ("vectors", "keywords", "cause"),
    [
        (vector_array(clustered_vectors(50)), {"metric": "hamming"}, "hamming is for packed bits"),
        (as_binary(packed_bits(50)), {"type": "ivf-rq"}, "set `metric` to hamming"),
        (as_binary(packed_bits(50)), {"type": "ivf-rq", "metric": "hamming"}, "ivf-flat"),
        (as_binary(packed_bits(50)), {"type": "diskann", "metric": "hamming"}, "ivf-flat"),
    ],
    ids=["floats", "no-metric", "ivf-rq", "diskann"],
)
def test_what_cannot_be_indexed_leaves_nothing(tmp_path, vectors, keywords, cause):
    stock = create("parquet", tmp_path, vectors)
    before = stock.files()
    with pytest.raises(lakedex.InvalidArgumentError, match=cause):
        lakedex.open(stock.uri).build_index("embedding", **keywords)
    assert stock.files() == before


def test_bits_of_another_length_count_as_null(tmp_path):
    values = [row.tobytes() for row in packed_bits(2000)]
    values[7:10] = [None, b"", values[9][:-1]]
    stock = create("parquet", tmp_path, pa.array(values))
    table = lakedex.open(stock.uri)
    with pytest.warns(lakedex.LakedexWarning):
        assert table.build_index("embedding", metric="hamming")["invalid_rows"] == 2
    hits = table.search("embedding", values[0], k=2000, options=ALL_LISTS)
    assert set(pa.table(hits)["_row_id"].to_pylist()) == set(range(2000)) - {7, 8, 9}
