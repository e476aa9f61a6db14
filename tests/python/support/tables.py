"""One interface over the stock writers of every table format, with test data and an exact oracle.

Tests name rows by the column `id`, which every table here has. A test that holds for all formats
takes a `TableFormat` class through `@each_format()`.
"""

import os
from abc import ABC, abstractmethod
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

# The name of each format, and its class in a module of this package.
FORMATS = {
    "paimon": "paimon.PaimonTable",
    "paimon-plain": "paimon.PlainPaimonTable",
    "lance": "lance.LanceTable",
    "lance-stable": "lance.StableLanceTable",
    "parquet": "folder.FolderTable",
    "iceberg": "iceberg.IcebergTable",
    "delta": "delta.DeltaTable",
}
# These take the engine's paths that plain Paimon does, so they run only where a test names them.
LOGGED = ("iceberg", "delta")


def beside(folder):
    """The sidecar of a plain Parquet folder."""
    return Path(f"{folder}.lakedex")


class StockTable(ABC):
    """A table that only its format's own tools write and read."""

    has_versions = True  # `version` counts commits, and `at` works
    has_partitions = True
    has_stock_index = True  # indexes go in the table's own manifest, where stock readers find them
    has_stable_row_ids = True  # across updates and compaction
    overwrite_keeps_indexes = True
    can_delete = True
    can_update = True
    can_compact = True
    compacts_in_java = False

    def __init__(self, path):
        self.path = Path(path)
        self.uri = str(path)

    @classmethod
    @abstractmethod
    def create(cls, folder, data, *, partition_keys=(), options=None):
        """Makes a table somewhere in `folder` and commits `data`. `options` are the format's."""

    @property
    @abstractmethod
    def version(self):
        """The newest version."""

    @abstractmethod
    def append(self, data): ...

    @abstractmethod
    def overwrite(self, data):
        """Replaces every row."""

    @abstractmethod
    def read(self):
        """The live rows in order of `id`, with `_row_id` as lakedex should report it."""

    def delete(self, ids):
        raise NotImplementedError

    def update(self, data):
        """Sets the other columns of `data` in the rows that its `id` names."""
        raise NotImplementedError

    def compact(self):
        raise NotImplementedError

    def roll_back(self):
        """Undoes the newest commit, so that the next one takes its number."""
        raise NotImplementedError

    def build_index(self, column, type, *, metric="l2", options=None):
        """Has the stock builder index a column. `options` are the format's."""
        raise NotImplementedError

    def search(self, column, queries, k, *, options=None):
        """For each query, the row ids that the stock reader finds in the index, nearest first."""
        raise NotImplementedError

    @property
    def sidecar(self):
        return self.path / "_lakedex" if self.has_versions else beside(self.path)

    def row_ids(self, ids):
        rows = self.read()
        return rows["_row_id"].take(pc.index_in(pa.array(ids), rows["id"])).to_pylist()

    def files(self):
        """Every file of the table and its sidecar, to show that a failure left nothing behind."""
        paths = {*self.path.rglob("*"), *self.sidecar.rglob("*")}
        return {Path(os.path.relpath(path, self.path)) for path in paths if path.is_file()}


def with_places(rows, files):
    """`rows` in order of `id`, with each one's place in these files as `_row_id`."""
    ids = [pq.ParquetFile(path).read(["id"])["id"].cast(pa.int64()) for path in files]
    order = pa.chunked_array([chunk for each in ids for chunk in each.chunks], pa.int64())
    places = pc.index_in(rows["id"].cast(pa.int64()), order).cast(pa.uint64())
    return rows.append_column("_row_id", places).sort_by("id")


def with_plain_lists(rows):
    """For formats that have no lists of a fixed length."""
    for at, field in enumerate(rows.schema):
        if pa.types.is_fixed_size_list(field.type):
            rows = rows.set_column(at, field.name, rows[at].cast(pa.list_(field.type.value_type)))
    return rows


def updated(rows, data):
    """`rows` with the columns of `data` where their `id` is in it."""
    new = {row["id"]: row for row in data.to_pylist()}
    merged = [row | new.get(row["id"], {}) for row in rows.to_pylist()]
    return pa.Table.from_pylist(merged, rows.schema)


def table_format(name):
    module, _, member = FORMATS[name].partition(".")
    return getattr(import_module(f".{module}", __package__), member)


def each_format(*needs):
    """Gives a test the argument `format`: each class that has all the flags named."""
    cases = []
    for name in (name for name in FORMATS if name not in LOGGED):
        format = table_format(name)
        if all(getattr(format, need) for need in needs):
            is_slow = "can_compact" in needs and format.compacts_in_java
            cases.append(pytest.param(format, id=name, marks=[pytest.mark.slow] if is_slow else []))
    return pytest.mark.parametrize("format", cases)


def clustered_vectors(rows, dimension=16, *, seed=0, clusters=20):
    """Float32 rows around centres that do not depend on `seed`, so any seed also makes queries."""
    centres = np.random.default_rng([dimension, clusters]).normal(size=(clusters, dimension))
    random = np.random.default_rng(seed)
    noise = random.normal(scale=0.4, size=(rows, dimension))
    return (centres[random.integers(clusters, size=rows)] + noise).astype(np.float32)


def vector_array(vectors, *, fixed=True):
    array = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])
    return array if fixed else array.cast(pa.list_(array.type.value_type))


def make_rows(count, *, first_id=0, dimension=16, seed=None, fixed=True):
    """Rows of `id`, `category` (a to d in turn), `price` (0 to 999) and `embedding`."""
    ids = np.arange(first_id, first_id + count, dtype=np.int64)
    vectors = clustered_vectors(count, dimension, seed=first_id if seed is None else seed)
    return pa.table(
        {
            "id": ids,
            "category": pa.array(np.array(list("abcd"))[ids % 4], pa.string()),
            "price": (ids * 7919 % 1000).astype(np.int32),
            "embedding": vector_array(vectors, fixed=fixed),
        }
    )


def distances(vectors, queries, metric="l2"):
    """The (queries, vectors) matrix on lakedex's scale, in double precision."""
    vectors, queries = np.asarray(vectors, np.float64), np.atleast_2d(queries).astype(np.float64)
    if metric == "l2":
        return np.stack([((vectors - query) ** 2).sum(axis=1) for query in queries])
    products = queries @ vectors.T
    if metric == "dot":
        return 1 - products
    norms = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(vectors, axis=1))
    return 1 - np.divide(products, norms, out=np.zeros_like(products), where=norms > 0)


def nearest(rows, queries, k, *, column="embedding", metric="l2"):
    """The true row ids and distances, each (queries, k), among `rows` from `StockTable.read`."""
    rows = rows.filter(pc.is_valid(rows[column])).sort_by("_row_id")
    values = pc.list_flatten(rows[column]).to_numpy()
    matrix = distances(values.reshape(-1, np.shape(queries)[-1]), queries, metric)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return rows["_row_id"].to_numpy()[order], np.take_along_axis(matrix, order, axis=1)


def recall(found, truth):
    """The share of each row of `truth` that is in the same row of `found`."""
    hits = sum(len(set(map(int, a)) & set(map(int, b))) for a, b in zip(found, truth, strict=True))
    return hits / sum(len(row) for row in truth)
