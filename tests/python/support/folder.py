"""A folder of Parquet files that pyarrow writes, as a stock table."""

from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .tables import StockTable, updated


class FolderTable(StockTable):
    """Deletes and updates rewrite the files they touch. A row's id is its place in path order."""

    has_versions = False
    has_stock_index = False
    has_stable_row_ids = False

    def __init__(self, path):
        super().__init__(path)
        self.partition_keys, self.options, self.written = [], {}, len(self.data_files())

    @classmethod
    def create(cls, folder, data, *, partition_keys=(), options=None):
        table = cls(Path(folder) / "table-parquet")
        table.partition_keys, table.options = list(partition_keys), options or {}
        table.append(data)
        return table

    @property
    def version(self):
        return 0

    def data_files(self):
        return sorted(self.path.rglob("part-*.parquet"), key=str)

    def append(self, data):
        keys = self.partition_keys
        for values in data.group_by(keys).aggregate([]).to_pylist() if keys else [{}]:
            rows, folder = data, self.path
            for key, value in values.items():
                is_null = value is None
                rows = rows.filter(pc.field(key).is_null() if is_null else pc.field(key) == value)
                folder /= (
                    f"{key}={'__HIVE_DEFAULT_PARTITION__' if is_null else quote(str(value), '')}"
                )
            folder.mkdir(parents=True, exist_ok=True)
            pq.write_table(rows, folder / ".unfinished", **self.options)
            (folder / ".unfinished").rename(folder / f"part-{self.written:05}.parquet")
        self.written += 1

    def overwrite(self, data):
        for path in self.data_files():
            path.unlink()
        self.append(data)

    def read(self):
        rows = pa.concat_tables(pq.ParquetFile(path).read() for path in self.data_files())
        return rows.append_column("_row_id", [np.arange(len(rows), dtype=np.uint64)]).sort_by("id")

    def delete(self, ids):
        self._rewrite(pa.array(ids), lambda rows, is_named: rows.filter(pc.invert(is_named)))

    def update(self, data):
        self._rewrite(data["id"], lambda rows, _: updated(rows, data))

    def compact(self):
        self.overwrite(self.read().sort_by("_row_id").drop_columns("_row_id"))

    def _rewrite(self, ids, change):
        for path in self.data_files():
            rows = pq.ParquetFile(path).read()
            is_named = pc.is_in(rows["id"], ids.cast(rows["id"].type))
            if pc.any(is_named).as_py():
                pq.write_table(change(rows, is_named), path, **self.options)
