"""An Iceberg table that pyiceberg writes, as a stock table."""

import warnings
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .peers import require_module
from .tables import StockTable, updated, with_places


def new_catalog(folder):
    catalog = require_module("pyiceberg.catalog.memory").InMemoryCatalog(
        "tests", warehouse=f"file://{folder}"
    )
    catalog.create_namespace("db")
    return catalog


class IcebergTable(StockTable):
    """Deletes and updates rewrite the files they touch. A version hint follows the catalog."""

    has_stock_index = False
    has_stable_row_ids = False

    def __init__(self, catalog, table):
        super().__init__(table.location().removeprefix("file://"))
        self.catalog, self.table = catalog, table

    @classmethod
    def create(cls, folder, data, *, partition_keys=(), options=None):
        """A partition key may also be a pair of a column and a transform."""
        catalog = new_catalog(folder)
        stock = cls(catalog, catalog.create_table("db.t", data.schema, properties=options or {}))
        with stock.changing() as table, table.update_spec() as spec:
            for key in partition_keys:
                spec.add_field(*((key, "identity") if isinstance(key, str) else key))
        if len(data):
            stock.append(data)
        return stock

    @contextmanager
    def changing(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Delete operation did not match")
            yield self.table
        self.hint.with_name(".hint").write_text(self.metadata.name.removesuffix(".metadata.json"))
        self.hint.with_name(".hint").rename(self.hint)

    @property
    def hint(self):
        return self.path / "metadata" / "version-hint.text"

    @property
    def metadata(self):
        return Path(self.table.metadata_location.removeprefix("file://"))

    @property
    def version(self):
        return self.table.metadata.current_snapshot_id or 0

    def append(self, data):
        with self.changing() as table:
            table.append(data)

    def overwrite(self, data):
        with self.changing() as table:
            table.overwrite(data)

    def data_files(self):
        snapshot = self.table.current_snapshot()
        return [
            Path(entry.data_file.file_path.removeprefix("file://"))
            for manifest in reversed(snapshot.manifests(self.table.io) if snapshot else [])
            for entry in manifest.fetch_manifest_entry(self.table.io)
        ]

    def read(self):
        return with_places(self.table.scan().to_arrow(), self.data_files())

    def _named(self, ids):
        return require_module("pyiceberg.expressions").In("id", [int(id) for id in ids])

    def delete(self, ids):
        with self.changing() as table:
            table.delete(self._named(ids))

    def update(self, data):
        named = self._named(data["id"].to_pylist())
        with self.changing() as table:
            table.overwrite(updated(table.scan(named).to_arrow(), data), named)

    def compact(self):
        self.overwrite(self.table.scan().to_arrow())

    def roll_back(self):
        with self.changing() as table:
            parent = table.current_snapshot().parent_snapshot_id
            table.manage_snapshots().rollback_to_snapshot(parent).commit()

    def expire(self):
        """Leaves the current snapshot alone, and only its data files."""
        with self.changing() as table:
            others = [it.snapshot_id for it in table.snapshots() if it.snapshot_id != self.version]
            if others:
                table.maintenance.expire_snapshots().by_ids(others).commit()
        for path in {*self.path.glob("data/**/*.parquet")} - {*self.data_files()}:
            path.unlink()

    def add_file(self, data, name="imported.parquet"):
        """Takes in a file without field ids, which makes a name mapping."""
        pq.write_table(pa.table(data), self.path / name)
        with self.changing() as table:
            table.add_files([f"file://{self.path / name}"])
