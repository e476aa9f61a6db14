"""Iceberg and Delta Lake

Builds are of `sift` in 20 files that pyiceberg and deltalake wrote with their defaults, against the
same files as a plain folder. The compaction is pyiceberg's overwrite, deltalake's own, or with row
ids one by pyarrow, and the fresh build is of its output.
The large tables list 100,000 files with bounds for ten columns, in commits of 1,000; Delta's has a
checkpoint. Each is opened in a new process, after the imports.
"""

import os
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import lakedex
import logged_tables
from data_sets import DATA, SCRATCH, Data, linked_copy, load
from harness import apart, best_of_three, build_with_command, run_command
from results import Row, figure, speed_row

MOST_MIB = 256


def kept(path: Path, write: Callable[[Path], None]) -> Path:
    """Writes a table unless an earlier run has. pyiceberg's name their place, so none is moved."""
    done = path.with_name(f"{path.name}.done")
    if not done.exists():
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(parents=True)
        write(path)
        done.touch()
    return path


def build_seconds(source: Path, inner: str = "") -> float:
    def once() -> float:
        copy = linked_copy(source, SCRATCH / "open" / "table")
        shutil.rmtree(f"{copy}.lakedex", ignore_errors=True)
        return build_with_command(copy / inner, "v").seconds

    return best_of_three(once)


def against_folder(name: str, source: Path, inner: str = "") -> Row:
    folder = SCRATCH / "open" / name
    folder.mkdir(parents=True)
    for path in source.rglob("*.parquet"):
        if "_delta_log" not in path.parts:
            os.link(path, folder / path.name)
    ours, plain = build_seconds(source, inner), build_seconds(folder)
    against = f"a folder: {figure(plain)} s"
    return Row(f"{name}: build", f"{figure(ours)} s", against, ours / plain, 1.2, at_most=True)


def after_compaction(name: str, table: Path, inner: str = "") -> Row:
    def once() -> float:
        copy = linked_copy(table, SCRATCH / "open" / "table")
        return run_command("optimize", str(copy / inner), "--quiet").seconds

    ours = best_of_three(once)
    shutil.rmtree(next(table.rglob("_lakedex")))
    fresh = build_seconds(table, inner)
    measure, against = f"{name}: optimize after a compaction", f"a build: {figure(fresh)} s"
    return Row(measure, f"{figure(ours)} s", against, ours / fresh, 0.5, at_most=True)


def compacted_iceberg(data: Data) -> Row:
    folder = SCRATCH / "open" / "rewritten"
    table = logged_tables.write_iceberg(folder, data.batches(False))
    build_with_command(logged_tables.metadata_files(folder)[-1], "v")
    table.overwrite(table.scan().to_arrow())
    metadata = logged_tables.metadata_files(folder)[-1]
    return after_compaction("Iceberg", folder, str(metadata.relative_to(folder)))


def compacted_delta(source: Path, *, tracks_rows: bool) -> Row:
    from deltalake import DeltaTable

    table = linked_copy(source, SCRATCH / "open" / "compacted")
    if tracks_rows:
        logged_tables.track_rows(table)
    build_with_command(table, "v")
    if tracks_rows:
        logged_tables.compact_tracked(table)
    else:
        DeltaTable(table).optimize.compact()
    return after_compaction("Delta Lake with row ids" if tracks_rows else "Delta Lake", table)


def builds(data: Data) -> Iterator[Row]:
    iceberg = kept(
        data.folder / f"rows{data.rows}.iceberg",
        lambda path: logged_tables.write_iceberg(path, data.batches(False)),
    )
    delta = kept(
        data.folder / f"rows{data.rows}.delta",
        lambda path: logged_tables.write_delta(path, data.batches(False)),
    )
    metadata = logged_tables.metadata_files(iceberg)[-1]
    yield against_folder("Iceberg", iceberg, str(metadata.relative_to(iceberg)))
    yield against_folder("Delta Lake", delta)
    yield compacted_iceberg(data)
    yield compacted_delta(delta, tracks_rows=False)
    yield compacted_delta(delta, tracks_rows=True)


def open_with_lakedex(path: Path) -> float:
    start = time.perf_counter()
    lakedex.open(path)
    return time.perf_counter() - start


def plan_with_pyiceberg(path: Path) -> float:
    from pyiceberg.table import StaticTable

    start = time.perf_counter()
    list(StaticTable.from_metadata(str(path)).scan().plan_files())
    return time.perf_counter() - start


def plan_with_deltalake(path: Path) -> float:
    from deltalake import DeltaTable

    start = time.perf_counter()
    DeltaTable(path).file_uris()
    return time.perf_counter() - start


def opening(name: str, path: Path, peer: str, plan: Callable[[Path], float]) -> Iterator[Row]:
    ours = best_of_three(lambda: apart(open_with_lakedex, path))
    theirs = best_of_three(lambda: apart(plan, path), patience=5)
    yield speed_row(f"{name}: open a large table", ours, peer, theirs, 1)
    peak = run_command("info", str(path)).peak_mb
    measure = f"{name}: memory of `info` on it"
    yield Row(measure, f"{figure(peak)} MiB", f"{MOST_MIB} MiB", peak / MOST_MIB, 1, at_most=True)


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def refreshing(name: str, folder: Path, commit: list[Path]) -> Row:
    """`commit` has the files of the table's last commit, of which the first publishes it."""
    copy = linked_copy(folder, SCRATCH / "open" / "table")
    last, aside = copy / commit[0].relative_to(folder), SCRATCH / "open" / "aside"
    last.rename(aside)
    table = lakedex.Session().open(copy)
    aside.rename(last)
    before, start = bytes_read(), time.perf_counter()
    table.refresh()
    seconds, read = time.perf_counter() - start, bytes_read() - before
    new = sum(path.stat().st_size for path in commit)
    return Row(
        f"{name}: refresh after one commit",
        f"{figure(read / 1024)} KiB read, in {figure(seconds * 1000)} ms",
        f"the commit: {figure(new / 1024)} KiB",
        read / (new + 1024),  # the count itself is read too
        1,
        at_most=True,
    )


def large_tables(files: int) -> Iterator[Row]:
    folder = DATA / "open-tables"
    iceberg = kept(folder / f"iceberg{files}", lambda it: logged_tables.list_in_iceberg(it, files))
    delta = kept(folder / f"delta{files}", lambda it: logged_tables.list_in_delta(it, files))
    metadata = logged_tables.metadata_files(iceberg)[-1]
    yield from opening("Iceberg", metadata, "pyiceberg", plan_with_pyiceberg)
    yield from opening("Delta Lake", delta, "deltalake", plan_with_deltalake)
    avro = sorted(metadata.parent.glob("*.avro"), key=lambda path: path.stat().st_mtime_ns)
    with warnings.catch_warnings(action="ignore", category=lakedex.LakedexWarning):
        yield refreshing("Iceberg", metadata.parents[1], [metadata, *avro[-2:]])
    yield refreshing("Delta Lake", delta, [max(delta.glob("_delta_log/*.json"))])


def run(quick: bool) -> Iterator[Row]:
    yield from builds(load("sift", 100_000 if quick else None))
    yield from large_tables(5000 if quick else 100_000)
