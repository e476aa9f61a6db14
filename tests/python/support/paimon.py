"""Paimon tables as pypaimon, pypaimon-rust and the Java jars see them."""

import json
from contextlib import contextmanager

import fastavro
import pyarrow as pa
import pytest
from pypaimon import CatalogFactory, Schema
from pypaimon.globalindex.indexed_split import IndexedSplit

from . import java
from .tables import StockTable

STOCK_METRICS = {"l2": "l2", "cosine": "cosine", "dot": "inner_product"}
SCALAR_TYPES = ("btree", "bitmap")
SCANNING = {"global-index.search-mode": "full"}
"""The table options of an owner whose readers scan what no index covers."""
PYPAIMON_TESTS = {
    "=": "equal",
    "<": "less_than",
    ">=": "greater_or_equal",
    "between": "between",
    "contains": "contains",
    "is null": "is_null",
    "is not null": "is_not_null",
}


def predicate(table, column, test, *operands):
    predicates = table.new_read_builder().new_predicate_builder()
    return getattr(predicates, PYPAIMON_TESTS[test])(column, *operands)


class PaimonTable(StockTable):
    """A table with row tracking and data evolution, which can hold global indexes."""

    compacts_in_java = True
    default_options = (
        ("row-tracking.enabled", "true"),
        ("data-evolution.enabled", "true"),
        ("deletion-vectors.enabled", "true"),
    )

    @classmethod
    def create(cls, folder, data, *, partition_keys=(), options=None, primary_keys=()):
        table = cls(folder / "db.db" / "rows")
        schema = Schema.from_pyarrow_schema(
            data.schema,
            partition_keys=list(partition_keys),
            primary_keys=list(primary_keys),
            options={**dict(cls.default_options), **(options or {})},
        )
        table._create(schema)
        if data.num_rows > 0:
            table.append(data)
        return table

    def _create(self, schema):
        self.catalog.create_database("db", True)
        self.catalog.create_table(self.identifier, schema, False)

    @property
    def warehouse(self):
        return str(self.path.parent.parent)

    @property
    def identifier(self):
        return f"{self.path.parent.stem}.{self.path.name}"

    @property
    def catalog(self):
        return CatalogFactory.create({"warehouse": self.warehouse})

    def stock(self, options=None):
        """pypaimon's table, with `options` over the table's own."""
        table = self.catalog.get_table(self.identifier)
        return table.copy(options) if options else table

    @property
    def version(self):
        names = (path.name for path in self.path.glob("snapshot/snapshot-*"))
        return max((int(name.removeprefix("snapshot-")) for name in names), default=0)

    def options(self):
        return dict(self.stock().table_schema.options)

    def snapshot(self, version=None):
        return json.loads((self.path / f"snapshot/snapshot-{version or self.version}").read_text())

    def manifest(self, name):
        with (self.path / "manifest" / name).open("rb") as file:
            return list(fastavro.reader(file))

    @contextmanager
    def editing(self, name):
        """Lends a manifest's Avro schema and entries, to stand in for a writer not at hand."""
        path = self.path / "manifest" / name
        with path.open("rb") as file:
            reader = fastavro.reader(file)
            schema, entries = json.loads(reader.metadata["avro.schema"]), list(reader)
        yield schema, entries
        with path.open("wb") as file:
            fastavro.writer(file, schema, entries)

    def data_entries(self):
        """The entries of every manifest, in order."""
        snapshot = self.snapshot()
        lists = (snapshot["baseManifestList"], snapshot["deltaManifestList"])
        manifests = [listed["_FILE_NAME"] for name in lists for listed in self.manifest(name)]
        return [entry for name in manifests for entry in self.manifest(name)]

    def index_entries(self, version=None):
        name = self.snapshot(version).get("indexManifest")
        return self.manifest(name) if name else []

    def index_ranges(self, type):
        """The first and last row id of each index file of a type."""
        metas = [e["_GLOBAL_INDEX"] for e in self.index_entries() if e["_INDEX_TYPE"] == type]
        return sorted((meta["_ROW_RANGE_START"], meta["_ROW_RANGE_END"]) for meta in metas)

    @staticmethod
    def write(builder, data):
        writer = builder.new_write()
        writer.write_arrow(data)
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()

    def append(self, data, options=None):
        self.write(self.stock(options).new_batch_write_builder(), data)

    def overwrite(self, data):
        table = self.stock({"dynamic-partition-overwrite": "false"})
        self.write(table.new_batch_write_builder().overwrite(), data)

    def delete(self, ids):
        self.delete_row_ids(self.row_ids(ids))

    def delete_row_ids(self, row_ids):
        builder = self.stock().new_batch_write_builder()
        builder.new_commit().commit(builder.new_update().delete_by_row_id(row_ids))

    def update(self, data, action="IGNORE"):
        """Leaves indexes on the columns in place, stale. With no `action` the table decides."""
        row_ids = pa.array(self.row_ids(data["id"].to_pylist()), pa.int64())
        values = data.drop_columns("id")
        table = self.stock(action and {"global-index.column-update-action": action})
        builder = table.new_batch_write_builder()
        update = builder.new_update().with_update_type(values.column_names)
        messages = update.update_by_arrow_with_row_id(values.append_column("_ROW_ID", row_ids))
        builder.new_commit().commit(messages)

    def java(self, command, **arguments):
        """Runs a command of tests/java/PaimonDriver.java on this table; mark the test slow."""
        return java.run(command, self.path, **arguments)

    def compact(self):
        before = self.version
        self.java("compact", options={"compaction.min.file-num": "2"})
        assert self.version > before, "there was nothing to compact"

    def roll_back(self):
        self.stock().rollback_to(self.version - 1)

    def query(self, column, test, *operands):
        """pypaimon's {"ids", "used_index"} for a filter such as ("price", "between", 1, 5)."""
        table = self.stock()
        builder = table.new_read_builder().with_projection(["id", column])
        builder = builder.with_filter(predicate(table, column, test, *operands))
        splits = builder.new_scan().plan().splits()
        ids = sorted(builder.new_read().to_arrow(splits)["id"].to_pylist())
        return {"ids": ids, "used_index": all(isinstance(s, IndexedSplit) for s in splits)}

    def query_java(self, column=None, test=None, *values, options=None):
        """The same from Java, also for no filter."""
        return self.java("query", column=column, test=test, values=values, options=options or {})

    def alter(self, *changes):
        """Applies `pypaimon.schema.schema_change.SchemaChange`s."""
        self.catalog.alter_table(self.identifier, list(changes), False)

    def read(self):
        table = self.stock()
        builder = table.new_read_builder().with_projection([*table.field_names, "_ROW_ID"])
        rows = builder.new_read().to_arrow(builder.new_scan().plan().splits())
        row_ids = rows["_ROW_ID"].cast(pa.uint64())
        return rows.drop_columns("_ROW_ID").append_column("_row_id", row_ids).sort_by("id")

    def build_index(self, column, type, *, metric="l2", options=None):
        defaults = {}
        if type not in SCALAR_TYPES:
            defaults[f"{type}.distance.metric"] = STOCK_METRICS[metric]
            defaults[f"{type}.dimension"] = str(len(self.read()[column].drop_null()[0]))
        self.stock().create_global_index(column, type, options={**defaults, **(options or {})})

    def search(self, column, queries, k, *, options=None, where=None, scans=False):
        """Every hit comes from an index, unless `scans` leaves the mode to the table's options."""
        table, found = self.stock({} if scans else {"vector-index.search-mode": "fast"}), []
        for query in queries:
            builder = table.new_vector_search_builder().with_vector_column(column).with_limit(k)
            builder = builder.with_query_vector(query.tolist()).with_options(options or {})
            if where:
                builder = builder.with_filter(predicate(table, *where))
            hits = builder.execute_local()
            row_ids = list(hits.results())
            found.append(sorted(row_ids, key=hits.score_getter(), reverse=True) if row_ids else [])
        return found

    def rust_sql(self, query):
        """pypaimon-rust's rows for a query, in which `{table}` names this table."""
        from pypaimon_rust.datafusion import SQLContext

        context = SQLContext()
        context.register_catalog("p", {"warehouse": self.warehouse})
        batches = context.sql(query.format(table=f"p.{self.identifier}"))
        return [row for batch in batches for row in batch.to_pylist()]

    def search_rust(self, column, queries, k):
        """Row ids in no order. Rust cannot open a VECTOR that pypaimon declared: use an ARRAY."""
        sql = "SELECT \"_ROW_ID\" FROM vector_search('{table}', "
        answers = (self.rust_sql(f"{sql}'{column}', '{query.tolist()}', {k})") for query in queries)
        return [[row["_ROW_ID"] for row in answer] for answer in answers]


class JavaPaimonTable(PaimonTable):
    """Written by the Java jars, but for updates. Mark its tests slow."""

    def _create(self, schema):
        self.java(
            "create",
            fields=[field.to_dict() for field in schema.fields],
            partition_keys=schema.partition_keys,
            primary_keys=schema.primary_keys,
            options=schema.options,
        )

    def append(self, data):
        self.java("write", rows=data.to_pylist())

    def overwrite(self, data):
        options = {"dynamic-partition-overwrite": "false"}
        self.java("write", rows=data.to_pylist(), overwrite=True, options=options)

    def delete_row_ids(self, row_ids):
        self.java("delete", row_ids=row_ids)

    def build_index(self, column, type, *, metric="l2", options=None):
        """The jars have no vector indexes, so pypaimon builds those."""
        if type in SCALAR_TYPES:
            self.java("build_index", column=column, type=type, options=options or {})
        else:
            super().build_index(column, type, metric=metric, options=options)


class PlainPaimonTable(PaimonTable):
    """An append table without row tracking: row ids are positions, indexes go in the sidecar."""

    has_stock_index = False
    has_stable_row_ids = False
    can_delete = False
    can_update = False
    default_options = ()

    def read(self):
        """lakedex numbers the files in the order in which the manifests add them."""
        builder = self.stock().new_read_builder()
        splits = builder.new_scan().plan().splits()
        order = {entry["_FILE"]["_FILE_NAME"]: at for at, entry in enumerate(self.data_entries())}
        pieces = []
        for split in splits:
            rows, first = builder.new_read().to_arrow([split]), 0
            for file in split.files:
                pieces.append((order[file.file_name], rows.slice(first, file.row_count)))
                first += file.row_count
        rows = pa.concat_tables(rows for _, rows in sorted(pieces, key=lambda piece: piece[0]))
        row_ids = pa.array(range(rows.num_rows), pa.uint64())
        return rows.append_column("_row_id", row_ids).sort_by("id")


each_writer = pytest.mark.parametrize(
    "writer",
    [
        pytest.param(PaimonTable, id="pypaimon"),
        pytest.param(JavaPaimonTable, id="java", marks=pytest.mark.slow),
    ],
)
