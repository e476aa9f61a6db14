"""What a release left in tests/released: its tables, documents, programs and public names."""

import inspect
import json
import re
import subprocess
import tarfile
import typing

import numpy as np
import pyarrow as pa

import lakedex

from .command import ROOT, Command
from .tables import clustered_vectors, vector_array

RELEASED = ROOT / "tests" / "released"
RELEASES = sorted(path.parent for path in RELEASED.glob("*/tables.tar.xz"))
PLACEHOLDER = "/released"
"""Stands in stored files for the folder that holds the tables."""

VECTOR_COLUMNS = (
    "ivf_flat ivf_sq ivf_pq ivf_pq8 ivf_rq diskann diskann_f32 hnsw hnsw_flat old_flat pending"
).split()


def released_rows(count, first_id=0):
    """A column for each index type. The vectors are coarse and alike in all, so they compress."""
    ids = np.arange(first_id, first_id + count, dtype=np.int64)
    vectors = vector_array(np.round(clustered_vectors(count, 8, seed=first_id) * 16) / 16)
    scalars = {
        "id": ids,
        "category": pa.array(np.array(list("abcd"))[ids % 4], pa.string()),
        "price": pa.array(ids * 7919 % 1000, pa.int32(), mask=ids % 50 == 9),
        "size": pa.array(ids % 10, pa.int32(), mask=ids % 7 == 3),
        "title": [f"document {number}" for number in ids],
        "shelf": ["łódź 1"] * count,
    }
    return pa.table(scalars | dict.fromkeys(VECTOR_COLUMNS, vectors))


def search_text(table, column, text, *, exact=False):
    """Each hit's row id and score, from the index alone unless the search is exact."""
    hits = table.search(column, text=text, operators=True, exact=exact)
    assert exact or hits.report["rows_scanned_exactly"] == 0
    return [[hit["_row_id"], round(hit["_score"], 4)] for hit in hits]


def replace_in(paths, old, new):
    for path in paths:
        path.write_text(path.read_text().replace(str(old), str(new)))


def compile_c(source, include, output, *flags):
    warnings = ["-Wall", "-Werror"]
    subprocess.run(
        ["cc", "-std=c11", *warnings, "-I", include, source, "-o", output, *flags], check=True
    )
    return output


def compile_plugin(release, folder, include=None):
    flags = ("-shared", "-fPIC", "-Wl,-z,defs")
    return compile_c(release / "plugin.c", include or release, folder / "plugin.so", *flags)


def unpack(release, folder):
    """Plans and descriptors follow the tables here; a sidecar stays that of a table that moved."""
    with tarfile.open(release / "tables.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # From Python 3.11.4.
        archive.extractall(folder)
    documents = [*folder.glob("*/*.json"), *folder.glob("**/jobs/*/*.json")]
    replace_in(documents, PLACEHOLDER, folder)
    return folder


def _report_fields(value, place):
    kinds = {bool: "boolean", str: "text", list: "list", dict: "object"}
    if value is not None:
        yield f"{place}: {kinds.get(type(value), 'number')}"
    if isinstance(value, dict):
        for key in value.keys() - {"_fingerprint", "statistics"}:  # Ours alone, and a plugin's.
            yield from _report_fields(value[key], f"{place}.{key}")
    if isinstance(value, list):
        for item in value:
            yield from _report_fields(item, f"{place}[]") if isinstance(item, dict) else ()


def _parameters(function):
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:  # Unpack[a TypedDict], or Any
            for keywords in typing.get_args(parameter.annotation):
                yield from keywords.__annotations__
        elif parameter.name != "self":
            yield parameter.name
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self":
            yield f"{parameter.name} at {at}"


def _python_names(owner, place):
    for name in getattr(owner, "__all__", None) or dir(owner):
        if name.startswith("_") or hasattr(Exception, name):
            continue
        member = getattr(owner, name)
        yield f"{place}.{name}"
        if inspect.isclass(member):
            yield from _python_names(member, f"{place}.{name}")
        if callable(member) and (member is lakedex.Session or not inspect.isclass(member)):
            yield from (f"{place}.{name}({parameter})" for parameter in _parameters(member))


def public_names(release, folder):
    """Today's flags and Python names, and the fields of the reports of a release's commands."""
    subprocess.run(["sh", "-x", release / "commands.sh"], cwd=folder, check=True)
    cli, names = Command(), set(_python_names(lakedex, "lakedex"))
    for cluster in ("ray", "spark"):
        names.update(_python_names(getattr(lakedex, cluster), f"lakedex.{cluster}"))
    for command in cli.commands():
        flags = re.findall(r"(?:^  |, )(--?[a-z][\w-]*)", cli(*command.split(), "-h").stdout, re.M)
        names.update(f"lakedex {command} {flag}" for flag in flags)
    for path in folder.glob("reports/*.json"):
        names.update(_report_fields(json.loads(path.read_text()), f"report {path.stem}"))
    return names
