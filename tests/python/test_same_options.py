"""The command, Python, Java and SQL offer the same options. Each is asked what it takes."""

import inspect
import json
import re
import subprocess

import pyarrow.parquet as pq
import pytest

import lakedex
from lakedex._keywords import BuildKeywords
from support import jars
from support.sample import sample_rows
from test_duckdb import shell_command

pytestmark = pytest.mark.slow

METHODS = {
    "search": "search",
    "join": "join",
    "query": "query",
    "build": "build_index",
    "plan": "plan_index",
    "segment plan": "plan_segments",
    "commit": "commit",
    "drop": "drop_index",
    "optimize": "optimize",
    "gc": "gc",
}
# Flags that are spelt otherwise.
IN_PYTHON = {
    "options": "option",
    "params": "param",
    "plugins": "plugin",
    "storage_options": "storage",
    "catalog_options": "catalog_option",
}
IN_JAVA = {
    "option.x": "option",
    "param.x": "param",
    "storage.x": "storage",
    "catalog.x": "catalog_option",
}
# What says how to print, or stands for an operand.
NOT_OPTIONS = {
    "format",
    "json",
    "quiet",
    "help",
    "progress",
    "self",
    "uri",
    "column",
    "other",
    "other_column",
    "segments",
    "vector",
    "queries",
    "col0",
    "col1",
}


def flags_of(cli, command):
    flags = re.findall(r"^  (?:-\w, )?--?([\w-]+)", cli(*command.split(), "-h").stdout, re.M)
    return {flag.replace("-", "_") for flag in flags} - NOT_OPTIONS


def keywords_of(function):
    names = set(inspect.signature(function).parameters)
    if "keywords" in names:
        names ^= {"keywords", *BuildKeywords.__annotations__}
    return {IN_PYTHON.get(name, name) for name in names} - NOT_OPTIONS


def keys_in_java(names, folder):
    (folder / "t").mkdir()
    pq.write_table(sample_rows(5), folder / "t/part-0.parquet")
    jars.compile_into(folder, jars.CHECKS / "Checks.java")
    keys = ",".join({*names, *IN_JAVA})
    taken = {}
    for line in jars.run_class(
        folder, "Checks", "options", "t", keys, folder=folder
    ).stdout.splitlines():
        call, key = line.split(":")
        taken.setdefault(call, set()).add(IN_JAVA.get(key, key))
    return taken


def arguments_in_sql():
    listing = """SELECT function_name[9:] AS name, unnest(parameters) AS argument
                 FROM duckdb_functions() WHERE function_name ^@ 'lakedex_'"""
    taken = {}
    for row in json.loads(subprocess.check_output(shell_command(listing))):
        taken.setdefault(row["name"], set()).update({row["argument"]} - NOT_OPTIONS)
    return taken


def test_all_offer_the_same_options(cli, tmp_path):
    # The command ends before it could refresh a table.
    opening = flags_of(cli, "info") | {"refresh_every"}
    flags = {command: flags_of(cli, command) - opening for command in METHODS}
    assert len(opening) > 10 and len(flags["search"]) > 15

    python = {
        command: keywords_of(getattr(lakedex.Table, name)) for command, name in METHODS.items()
    }
    assert python == flags
    assert keywords_of(lakedex.Session.__init__) | keywords_of(lakedex.Session.open) == opening

    java = keys_in_java(opening.union(*flags.values()), tmp_path)
    assert java.pop("session") | java.pop("table") == opening
    java["optimize"].remove("tasks")  # For a cluster, where Python has it too.
    assert java == flags

    reading = {command: flags[command] | opening for command in ("search", "join", "query")}
    assert arguments_in_sql() == {"info": opening, **reading}
