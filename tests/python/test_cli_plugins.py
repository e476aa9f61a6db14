"""Faulty plugins, through the command, so that the sanitized build runs them too."""

import shutil

import pytest

from support.plugins import (
    compile_library,
    environment,
    mock_btree,
    mock_flat,
    numbers,
    parquet_folder,
)
from support.tables import beside, make_rows

BUILD = ["n", "--type", "mock-btree"]
VECTOR = ["embedding", "--vector", ",".join("1" * 16)]
REQUIRED = [
    *["name", "version", "details_type", "new_training_plan", "train_index", "load_index"],
    *["provides_exact_answer", "plan_query"],
]
TOLD = "the mock was told to fail"


@pytest.fixture
def folder(tmp_path):
    return parquet_folder(tmp_path / "table", numbers(1000))


@pytest.fixture(scope="module")
def indexed(tmp_path_factory, cli):
    folder = parquet_folder(tmp_path_factory.mktemp("scalar") / "table", numbers(1000))
    cli("build", folder, *BUILD, "--plugin", mock_btree())
    return folder


def complaint(cli, *arguments, plugin=None, **variables):
    """What a failing command prints, which must name the library."""
    plugin = plugin or mock_btree()
    done = cli(*arguments, "--plugin", plugin, env=environment(**variables), status=None)
    assert done.returncode in (1, 2), done.stderr
    assert "Sanitizer" not in done.stderr
    output = " ".join((done.stdout + done.stderr).split())
    assert str(plugin) in output
    return output


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no manifest", "its manifest is NULL"),
        ("manifest version", "its manifest has ABI version 2, and this lakedex has version 1"),
        ("short manifest", "its manifest has 8 bytes, under the minimum of 24"),
        ("no exports", "must list 1 to 256 exports"),
        ("null second export", "an export is NULL"),
        ("unknown contract", "the contract 'other'"),
        ("contract version", "version 2 of the contract 'lakedex.scalar-index-plugin'"),
        ("no make", "lacks the function make"),
        ("make", f"make: {TOLD}"),
        ("plugin version", "lakedex.scalar-index-plugin has ABI version 2"),
        ("short plugin", "lakedex.scalar-index-plugin has 88 bytes, under the minimum of 96"),
    ],
)
def test_a_faulty_library_is_refused(cli, fault, cause):
    assert cause in complaint(cli, "plugin", "list", MOCK_FAULT=fault)


@pytest.mark.parametrize(("slot", "method"), list(enumerate(REQUIRED)))
def test_a_missing_method_is_named(cli, slot, method):
    assert f"required method {method}" in complaint(cli, "plugin", "list", MOCK_NULL_SLOT=slot)


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("MOCK_NAME", "btree", "'btree' is taken"),
        ("MOCK_NAME", "ngram", "'ngram' is taken"),
        ("MOCK_NAME", "../Up", "the type name '../Up' is not"),
        ("MOCK_DETAILS_TYPE", "lakedex.ngram", "'lakedex.ngram' is taken by ngram"),
        ("MOCK_DETAILS_TYPE", "", "details type of 'mock-btree' is empty"),
    ],
)
def test_a_bad_or_taken_name_is_refused(cli, variable, value, cause):
    assert cause in complaint(cli, "plugin", "list", **{variable: value})


def test_what_is_no_plugin_is_refused(cli, tmp_path):
    assert "No such file" in complaint(cli, "plugin", "list", plugin=tmp_path / "absent.so")
    other = compile_library("lumina_stand_in.c")
    assert "exports no ldx_plugin_manifest" in complaint(cli, "plugin", "list", plugin=other)


def test_a_bare_name_is_a_file_in_the_current_folder(cli):
    listed = cli.json("plugin", "list", "--plugin", mock_btree().name, cwd=mock_btree().parent)
    assert listed["plugins"][-1] == {
        "type": "mock-btree",
        "contract": "lakedex.scalar-index-plugin",
        "version": 2,
        "details_type": "test.btree",
        "library": "libmock_btree.so",
        "summary": "a btree for tests",
    }


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("MOCK_FAULT", "new_training_plan", f"new_training_plan: {TOLD}"),
        ("MOCK_FAULT", "unknown status", "failed with status 99 and no message"),
        ("MOCK_FAULT", "unknown order", "cannot be put in order 9"),
        ("MOCK_FAULT", "options are no JSON", "its JSON"),
        ("MOCK_FAULT", "train_index", f"train_index: {TOLD}"),
        ("MOCK_FAULT", "written", f"train_index: {TOLD}"),
        ("MOCK_FAULT", "unfinished file", "the file 'other' was not finished"),
        ("MOCK_FAULT", "file created twice", "'rows.arrow' is created twice"),
        ("MOCK_FAULT", "unknown handle", "file 7 is not open for writing"),
        ("MOCK_FAULT", "not IPC", "not valid Arrow IPC data"),
        ("MOCK_FAULT", "null details", "the pointer to the details is NULL"),
        ("MOCK_FAULT", "newer format", "wrote format version 3, but reads only up to 2"),
        *[
            ("MOCK_FILE_NAME", name, "could leave its segment")
            for name in ["../out", "a/b", "..", "", "a\\b", "x" * 129]
        ],
    ],
)
def test_a_failed_build_leaves_nothing(cli, folder, variable, value, cause):
    assert cause in complaint(cli, "build", folder, *BUILD, **{variable: value})
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["rows.parquet"]


def test_a_wrong_column_or_option_is_a_wrong_call(cli, tmp_path):
    folder = parquet_folder(tmp_path / "table", make_rows(10))
    build = ["build", folder, "--type", "mock-btree", "--plugin", mock_btree()]
    assert "int64 only" in cli(*build, "category", status=2).stderr
    assert "did you mean 'answers'" in cli(*build, "id", "-o", "answer=exact", status=2).stderr


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("load_index", f"load_index: {TOLD}"),
        ("short index", "lakedex.scalar-index has 32 bytes, under the minimum of 40"),
        ("no search", "lacks the required method search"),
        ("derive_params_json", f"derive_params_json: {TOLD}"),
        ("plan_query", f"plan_query: {TOLD}"),
        ("null query", "the pointer to the query is NULL"),
        ("search", f"search: {TOLD}"),
        ("ids out of order", "ids are out of order"),
        ("id out of range", "id 1000000 is out of range"),
        ("null ids", "the pointer to the ids is NULL"),
        ("half an id", "the ids are not whole"),
        ("no exactness", "0 is not an exactness"),
    ],
)
def test_a_faulty_answer_is_an_error(cli, indexed, fault, cause):
    assert cause in complaint(cli, "query", indexed, "--where", "n = 37", MOCK_FAULT=fault)


@pytest.mark.parametrize("method", ["prewarm", "included_ranges"])
def test_verify_reports_a_failing_method(cli, indexed, method):
    assert f"{method}: {TOLD}" in complaint(cli, "verify", indexed, MOCK_FAULT=method)


def test_verify_compares_included_ranges(cli, indexed):
    faulty = environment(MOCK_FAULT="loses a row")
    report = cli.json("verify", indexed, "--plugin", mock_btree(), env=faulty, status=1)
    assert len(report["problems"]) == 1


@pytest.mark.parametrize("method", ["statistics", "details_as_json"])
def test_info_reports_a_failing_method(cli, indexed, method):
    assert f"{method}: {TOLD}" in complaint(cli, "info", indexed, MOCK_FAULT=method)


def test_the_error_of_a_host_callback_survives(cli, indexed, tmp_path):
    copy = shutil.copytree(indexed, tmp_path / "table")
    next(shutil.copytree(beside(indexed), beside(copy)).rglob("*rows.arrow")).write_bytes(b"short")
    done = cli("query", copy, "--where", "n = 37", "--plugin", mock_btree(), status=None)
    assert "has 5 bytes, but was written with" in done.stderr
    assert "hides the cause" not in done.stderr


@pytest.fixture(scope="module")
def vectors(tmp_path_factory, cli):
    folder = parquet_folder(tmp_path_factory.mktemp("vector") / "table", make_rows(1000))
    cli("build", folder, "embedding", "--type", "mock-flat", "--plugin", mock_flat())
    return folder


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("search_one", f"search: {TOLD}"),
        ("too many rows", "rows where k is"),
        ("id twice", "is returned twice"),
        ("id out of range", "id 1000000 is out of range"),
    ],
)
def test_faulty_neighbours_are_an_error(cli, vectors, fault, cause):
    assert cause in complaint(cli, "search", vectors, *VECTOR, plugin=mock_flat(), MOCK_FAULT=fault)


def check(cli, library, fault, *options):
    variables = environment(MOCK_FAULT=fault, ASAN_OPTIONS=f"detect_leaks={fault != 'leak':d}")
    done = cli("plugin", "check", library, *options, env=variables, status=None)
    assert "Sanitizer" not in done.stderr
    assert done.returncode == ("FAIL" in done.stdout), done.stderr
    return done.stdout


@pytest.mark.parametrize("answers", ["exact", "at_most", "at_least"])
@pytest.mark.parametrize("variant", ["", "shortest structs", "longer structs", "needs old rows"])
def test_check_passes_sound_plugins(cli, variant, answers):
    assert "7 checks, 0 failed" in check(cli, mock_btree(), variant, "-o", f"answers={answers}")


def test_check_passes_a_vector_plugin_and_a_shipped_one(cli):
    assert "5 checks, 0 failed" in check(cli, mock_flat(), "")
    assert "7 checks, 0 failed" in check(cli, "ngram", "")


@pytest.mark.parametrize(
    ("library", "fault", "answers", "verdict"),
    [
        (mock_btree, "claims exact", "at_most", "is returned as a sure match, but does not match"),
        (mock_btree, "claims exact", "at_least", "matches, but is left out"),
        (mock_btree, "forgets nulls", "exact", "null_ids"),
        (mock_btree, "loses a row", "exact", "included_ranges is wrong"),
        (mock_btree, "remap keeps ids", "exact", "FAIL  mock-btree, int64: after deletes"),
        (mock_btree, "remap", "exact", f"remap: {TOLD}"),
        (mock_btree, "update", "exact", f"update: {TOLD}"),
        (mock_btree, "leak", "exact", "never freed"),
        (mock_btree, "new_training_plan", "exact", "FAIL  mock-btree, planning"),
        (mock_flat, "claims exact", "", "it claims exact distances"),
        (mock_flat, "train_model", "", f"train_model: {TOLD}"),
        (mock_flat, "merge", "", f"merge: {TOLD}"),
        (mock_flat, "load_statistics", "", f"statistics: {TOLD}"),
    ],
)
def test_check_finds_faults(cli, library, fault, answers, verdict):
    assert verdict in check(cli, library(), fault, "-o", f"answers={answers}")
