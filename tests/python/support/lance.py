"""Lance datasets as pylance sees them."""

import lance
import pyarrow as pa
import pytest

from .tables import StockTable

SCALAR_TYPES = ("btree", "bitmap")


def id_filter(ids):
    return f"id IN ({', '.join(map(str, ids))})"


class LanceTable(StockTable):
    """A row's id is its address, which updates and compactions change."""

    has_partitions = False
    has_stable_row_ids = False
    overwrite_keeps_indexes = False
    # A segment covers whole fragments, so small tables need small ones to have several segments.
    fragment_rows = 250

    @classmethod
    def create(cls, folder, data, *, partition_keys=(), options=None):
        """`options` are keywords of `lance.write_dataset`, for later writes too."""
        assert not partition_keys
        table = cls(folder / "rows.lance")
        table.options = options or {}
        table._write(data, "create")
        return table

    def __init__(self, path):
        super().__init__(path)
        self.options = {}

    def _write(self, data, mode, **options):
        defaults = {
            "max_rows_per_file": self.fragment_rows,
            "enable_stable_row_ids": self.has_stable_row_ids,
        }
        lance.write_dataset(data, self.uri, mode=mode, **defaults | self.options | options)

    def stock(self, version=None):
        return lance.dataset(self.uri, version=version)

    @property
    def version(self):
        return self.stock().version

    def append(self, data, **options):
        self._write(data, "append", **options)

    def overwrite(self, data):
        self._write(data, "overwrite")

    def delete(self, ids):
        self.stock().delete(id_filter(ids))

    def update(self, data):
        self.stock().merge_insert("id").when_matched_update_all().execute(data)

    def compact(self, **options):
        """Lance joins only fragments that have the same segments, so this may find no work."""
        defaults = {"materialize_deletions_threshold": 0.0}
        return self.stock().optimize.compact_files(**defaults | options)

    def roll_back(self):
        """As restoring the folder from a backup does. Manifests' names count down."""
        min(self.path.glob("_versions/*.manifest")).unlink()

    def read(self, version=None):
        rows = self.stock(version).to_table(with_row_id=True)
        return rows.rename_columns({"_rowid": "_row_id"}).sort_by("id")

    def build_index(self, column, type, *, metric="l2", options=None):
        if type in SCALAR_TYPES:
            self.stock().create_scalar_index(column, type.upper(), **options or {})
            return
        defaults = {"num_partitions": 4} | ({"num_sub_vectors": 4} if "pq" in type else {})
        stock_type = type.upper().replace("-", "_")
        self.stock().create_index(column, stock_type, metric=metric, **defaults | (options or {}))

    def segments(self, name=None):
        """Of every index, or of one."""
        indexes = self.stock().describe_indices()
        return [part for index in indexes if name in (None, index.name) for part in index.segments]

    @staticmethod
    def _scan_through_index(dataset, marker, **arguments):
        """Stock Lance silently scans if it cannot use an index; its plan and counters tell."""
        counts = []
        scanner = dataset.scanner(with_row_id=True, scan_stats_callback=counts.append, **arguments)
        plan = scanner.explain_plan()
        assert marker in plan, plan
        rows = scanner.to_table()
        assert counts[0].indices_loaded + counts[0].index_comparisons > 0, counts[0]
        return rows

    def search(self, column, queries, k, *, options=None):
        """`options` go into pylance's `nearest`. Rows that no segment covers are left out."""
        dataset, nearest = self.stock(), {"column": column, "k": k, **(options or {})}
        return [
            self._scan_through_index(
                dataset,
                "ANNSubIndex",
                columns=["_distance"],
                nearest={**nearest, "q": query},
                fast_search=True,
            )["_rowid"].to_pylist()
            for query in queries
        ]

    def query(self, where):
        """The sorted `id`s that a filter matches, through a scalar index."""
        rows = self._scan_through_index(
            self.stock(), "ScalarIndexQuery", columns=["id"], filter=where
        )
        return sorted(rows["id"].to_pylist())

    def replace_column(self, name, make_values):
        """Gives a column new files, made from each fragment's `id`s, in place of its old ones."""
        dataset = self.stock()
        updated, modified = [], []
        for fragment in dataset.get_fragments():
            ids = fragment.to_table(columns=["id"])["id"]
            values = pa.table({"id": ids, name: make_values(ids.to_numpy())})
            metadata, modified = fragment.update_columns(values, left_on="id")
            updated.append(metadata)
        operation = lance.LanceOperation.Update(updated_fragments=updated, fields_modified=modified)
        lance.LanceDataset.commit(self.uri, operation, read_version=dataset.version)


class StableLanceTable(LanceTable):
    has_stable_row_ids = True


each_id_scheme = pytest.mark.parametrize("format", [LanceTable, StableLanceTable])
