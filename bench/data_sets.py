"""The data sets, and tables of them that the stock writers make."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import make_data
from make_data import Array

# No client asks a cloud's metadata service for credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    AZURE_TOKEN_CREDENTIALS="EnvironmentCredential",
)

DATA = Path(os.environ.get("LAKEDEX_BENCH_DATA") or Path(__file__).parents[1] / "build" / "data")
# The processes that a run starts share its scratch folder.
SCRATCH = DATA / "scratch" / os.environ.setdefault("LAKEDEX_BENCH_RUN", str(os.getpid()))


@dataclass
class Data:
    """The first rows of a data set. In its tables, `id` is a row's number and `v` its vector."""

    name: str
    rows: int
    dimension: int
    metric: str

    @property
    def folder(self) -> Path:
        return DATA / self.name

    def mapped(self) -> Array:
        return np.load(self.folder / "base.npy", mmap_mode="r")

    def base(self) -> Array:
        return np.array(self.mapped()[: self.rows])

    @cached_property
    def queries(self) -> Array:
        return np.load(self.folder / "queries.npy")

    @cached_property
    def truth(self) -> Array:
        is_whole = self.rows == len(self.mapped())
        return (
            np.load(self.folder / "truth.npy")
            if is_whole
            else make_data.nearest(self.base(), self.queries)
        )

    def batches(self, fixed: bool) -> Iterator[Any]:
        import pyarrow as pa

        for start in range(0, self.rows, 50_000):
            block = np.array(self.mapped()[start : min(start + 50_000, self.rows)])
            vectors = pa.FixedSizeListArray.from_arrays(block.ravel(), self.dimension)
            ids = np.arange(start, start + len(block))
            yield pa.table(
                {"id": ids, "v": vectors if fixed else vectors.cast(pa.list_(pa.float32()))}
            )

    def paimon(self, name: str) -> Path:
        """A new copy, without an index, of a table that pypaimon wrote with its defaults."""
        path = self.folder / "paimon" / "db.db" / f"rows{self.rows}"
        if not path.exists():
            options = {"fields.v.distance.metric": self.metric}
            written = write_paimon(f"{self.name}_source", self.batches(False), options)
            path.parent.mkdir(parents=True, exist_ok=True)
            written.rename(path)
        return linked_copy(path, SCRATCH / "db.db" / name)

    def lance(self, name: str) -> Path:
        """The same for pylance."""
        import lance
        import pyarrow as pa

        path = self.folder / f"rows{self.rows}.lance"
        if not path.exists():
            batches = (batch for table in self.batches(True) for batch in table.to_batches())
            reader = pa.RecordBatchReader.from_batches(next(self.batches(True)).schema, batches)
            lance.write_dataset(reader, SCRATCH / "source.lance")
            (SCRATCH / "source.lance").rename(path)
        return linked_copy(path, SCRATCH / f"{name}.lance")


def load(name: str, rows: int | None = None) -> Data:
    """Makes the data set on first use."""
    folder = DATA / name
    if not (folder / "meta.json").exists():
        make_data.save(folder, *make_data.MAKERS[name]())
    total, dimension = np.load(folder / "base.npy", mmap_mode="r").shape
    metric = json.loads((folder / "meta.json").read_text())["metric"]
    return Data(name, min(rows or total, total), dimension, metric)


def open_paimon(path: Path) -> Any:
    from pypaimon import CatalogFactory

    return CatalogFactory.create({"warehouse": str(path.parent.parent)}).get_table(
        f"db.{path.name}"
    )


def write_paimon(name: str, batches: Iterator[Any], options: dict[str, str] | None = None) -> Path:
    """A scratch table that can take global indexes, with one commit for each Arrow table."""
    from pypaimon import CatalogFactory, Schema

    path = SCRATCH / "db.db" / name
    catalog = CatalogFactory.create({"warehouse": str(SCRATCH)})
    catalog.create_database("db", True)
    options = {"row-tracking.enabled": "true", "data-evolution.enabled": "true", **(options or {})}
    for batch in batches:
        catalog.create_table(
            f"db.{name}", Schema.from_pyarrow_schema(batch.schema, options=options), True
        )
        builder = open_paimon(path).new_batch_write_builder()
        writer = builder.new_write()
        writer.write_arrow(batch)
        builder.new_commit().commit(writer.prepare_commit())
        writer.close()
    return path


def linked_copy(table: Path, copy: Path) -> Path:
    """Shares the large files, and reads everything into the page cache."""

    def link_or_copy(source: str, target: str) -> None:
        (os.link if os.path.getsize(source) > 1 << 20 else shutil.copy)(source, target)
        with open(target, "rb") as file:
            while file.read(1 << 22):
                pass

    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(table, copy, copy_function=link_or_copy)
    os.sync()
    return copy
