"""Iceberg and Delta Lake tables for the benchmarks, written by pyiceberg and deltalake."""

import json
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS = [f"c{number}" for number in range(10)]
SCHEMA = pa.schema((name, pa.int64()) for name in ["part", *COLUMNS])
FILES_PER_COMMIT = 1000
ROW_TRACKING = {
    "delta.enableRowTracking": "true",
    "delta.rowTracking.materializedRowIdColumnName": "row_id",
    "delta.rowTracking.materializedRowCommitVersionColumnName": "row_version",
}


def new_iceberg(folder: Path, schema: pa.Schema) -> Any:
    from pyiceberg.catalog.memory import InMemoryCatalog

    catalog = InMemoryCatalog("bench", warehouse=f"file://{folder}")
    catalog.create_namespace("db")
    return catalog.create_table("db.t", schema)


def metadata_files(folder: Path) -> list[Path]:
    """The metadata files of the table that `new_iceberg` made there, the newest last."""
    return sorted(folder.glob("db/t/metadata/*.metadata.json"))


def write_iceberg(folder: Path, batches: Iterable[pa.Table]) -> Any:
    table = None
    for batch in batches:
        table = table or new_iceberg(folder, batch.schema)
        table.append(batch)
    return table


def write_delta(folder: Path, batches: Iterable[pa.Table]) -> None:
    from deltalake import write_deltalake

    for batch in batches:
        write_deltalake(folder, batch, mode="append")


def log_actions(folder: Path) -> dict[Path, list[Any]]:
    paths = sorted(folder.glob("_delta_log/*.json"))
    return {path: [json.loads(line) for line in path.read_text().splitlines()] for path in paths}


def write_actions(path: Path, actions: list[Any]) -> None:
    path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def track_rows(folder: Path) -> None:
    """Gives an appended Delta table the row ids that Spark would have, since deltalake has none."""
    rows = 0
    for version, (path, actions) in enumerate(log_actions(folder).items()):
        for action in actions:
            if "metaData" in action:
                action["metaData"]["configuration"] |= ROW_TRACKING
            if add := action.get("add"):
                add |= {"baseRowId": rows, "defaultRowCommitVersion": version}
                rows += json.loads(add["stats"])["numRecords"]
        write_actions(path, actions)


def compact_tracked(folder: Path) -> None:
    """Rewrites such a table as one file, which stores each row's id and version."""
    log = log_actions(folder)
    files = [action["add"] for actions in log.values() for action in actions if "add" in action]
    parts = []
    for file in files:
        rows = pq.read_table(folder / file["path"])
        rows = rows.append_column("row_id", [np.arange(len(rows)) + file["baseRowId"]])
        versions = np.full(len(rows), file["defaultRowCommitVersion"])
        parts.append(rows.append_column("row_version", [versions]))
    whole, path = pa.concat_tables(parts), folder / "compacted.parquet"
    pq.write_table(whole, path, row_group_size=100_000)
    added = files[-1] | {"path": path.name, "size": path.stat().st_size, "stats": None}
    added |= {"baseRowId": len(whole), "defaultRowCommitVersion": len(log)}
    actions = [*({"remove": file} for file in files), {"add": added}]
    write_actions(folder / "_delta_log" / f"{len(log):020}.json", actions)


def commits(files: int) -> list[range]:
    """Runs of files, and one file on its own at the end."""
    starts = range(0, files - 1, FILES_PER_COMMIT)
    runs = [range(first, min(first + FILES_PER_COMMIT, files - 1)) for first in starts]
    return [*runs, range(files - 1, files)]


def file_name(number: int) -> str:
    return (
        f"part={number % 100}/00000-{number}-{number * 0x9E3779B97F4A7C15F39CC0605CED:032x}.parquet"
    )


def list_in_iceberg(folder: Path, files: int) -> None:
    """Only the metadata: the files that it names, with bounds for every column, do not exist."""
    from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
    from pyiceberg.typedef import Record

    table = new_iceberg(folder, SCHEMA)
    with table.update_spec() as spec:
        spec.add_identity("part")
    ids = [field.field_id for field in table.schema().fields]
    for run in commits(files):
        with table.transaction() as change, change.update_snapshot().fast_append() as append:
            for number in run:
                file = DataFile.from_args(
                    content=DataFileContent.DATA,
                    file_path=f"{table.location()}/data/{file_name(number)}",
                    file_format=FileFormat.PARQUET,
                    partition=Record(number % 100),
                    record_count=1000,
                    file_size_in_bytes=100_000,
                    column_sizes=dict.fromkeys(ids, 9000),
                    value_counts=dict.fromkeys(ids, 1000),
                    null_value_counts=dict.fromkeys(ids, 0),
                    lower_bounds=dict.fromkeys(ids, struct.pack("<q", 1000 * number)),
                    upper_bounds=dict.fromkeys(ids, struct.pack("<q", 1000 * number + 999)),
                )
                file.spec_id = table.spec().spec_id
                append.append_data_file(file)


def list_in_delta(folder: Path, files: int) -> None:
    """The same, with a checkpoint before the last commit."""
    from deltalake import DeltaTable

    DeltaTable.create(folder, SCHEMA, partition_by=["part"])
    for version, run in enumerate(commits(files), 1):
        if run.stop == files:
            DeltaTable(folder).create_checkpoint()
        with (folder / "_delta_log" / f"{version:020}.json").open("w") as log:
            for number in run:
                statistics = {
                    "numRecords": 1000,
                    "minValues": dict.fromkeys(COLUMNS, 1000 * number),
                    "maxValues": dict.fromkeys(COLUMNS, 1000 * number + 999),
                    "nullCount": dict.fromkeys(COLUMNS, 0),
                }
                add = {
                    "path": file_name(number),
                    "partitionValues": {"part": str(number % 100)},
                    "size": 100_000,
                    "modificationTime": version,
                    "dataChange": True,
                    "stats": json.dumps(statistics, separators=(",", ":")),
                }
                print(json.dumps({"add": add}, separators=(",", ":")), file=log)
