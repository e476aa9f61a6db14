"""An Iceberg table that pyiceberg writes, as a stock table."""

import json
import uuid
import warnings
from contextlib import contextmanager
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

from .deletion_vectors import framed_vector
from .peers import require_module
from .tables import StockTable, updated, with_places, with_plain_lists

SUFFIXES = ("parquet", "parquet", "puffin")
VECTOR_FIELDS = [
    {"name": "referenced_data_file", "type": ["null", "string"], "default": None},
    {"name": "content_offset", "type": ["null", "long"], "default": None},
]


def with_ids(**fields):
    return pa.schema(
        pa.field(name, type, metadata={"PARQUET:field_id": str(id)})
        for name, (type, id) in fields.items()
    )


POSITION_SCHEMA = with_ids(file_path=(pa.string(), 2147483546), pos=(pa.int64(), 2147483545))
KEY_SCHEMA = with_ids(id=(pa.int64(), 1))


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
        catalog, data = new_catalog(folder), with_plain_lists(data)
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
            table.append(with_plain_lists(data))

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

    def edit_manifests(self, change=lambda file: None):
        """Changes each entry's file in place, and stores the manifests uncompressed."""
        for path in self.path.glob("metadata/*.avro"):
            with path.open("rb") as file:
                reader = fastavro.reader(file)
                entries = list(reader)
            for entry in entries:
                if "data_file" in entry:
                    change(entry["data_file"])
            schema = json.loads(reader.metadata["avro.schema"])
            for field in schema["fields"]:
                members = field["type"]["fields"] if field["name"] == "data_file" else None
                if members and members[-1]["name"] != "content_offset":
                    members += VECTOR_FIELDS
            with path.open("wb") as file:
                fastavro.writer(file, schema, entries)

    def add_delete_files(self, positions, ids, vector):
        """Commits one delete file of each kind to a table without partitions. The positions and the
        vector are for its first and its last data file. Only lakedex reads the table after this."""
        manifest = require_module("pyiceberg.manifest")
        first, *_, last = (f"file://{path}" for path in self.data_files())
        paths = [self.path / "data" / f"{uuid.uuid4()}-deletes.{kind}" for kind in SUFFIXES]
        named = [[first] * len(positions), positions]
        pq.write_table(pa.table(named, POSITION_SCHEMA), paths[0], compression="none")
        pq.write_table(pa.table([ids], KEY_SCHEMA), paths[1], compression="none")
        paths[2].write_bytes(b"PFA1" + framed_vector(vector))
        with (
            self.changing() as table,
            table.transaction() as change,
            change.update_snapshot().fast_append() as append,
        ):
            for path, rows in zip(paths, (positions, ids, vector), strict=True):
                file = manifest.DataFile.from_args(
                    content=manifest.DataFileContent.DATA,
                    file_path=f"file://{path}",
                    file_format=manifest.FileFormat.PARQUET,
                    partition=require_module("pyiceberg.typedef").Record(),
                    record_count=len(rows),
                    file_size_in_bytes=path.stat().st_size,
                )
                file.spec_id = 0
                append.append_data_file(file)
        of_vector = {"file_format": "PUFFIN", "referenced_data_file": last, "content_offset": 4}
        kinds = [{"content": 1}, {"content": 2, "equality_ids": [1]}, {"content": 1, **of_vector}]
        changes = {f"file://{path}": kind for path, kind in zip(paths, kinds, strict=True)}
        self.edit_manifests(lambda file: file.update(changes.get(file["file_path"], {})))
