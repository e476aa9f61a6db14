"""The command as a whole: calls right and wrong, summaries, the terminal, completion."""

import json
import os
import re
import signal
import subprocess

import pyarrow.parquet as pq
import pytest

from support.paimon import PaimonTable
from support.peers import require_program
from support.tables import make_rows
from support.terminal import on_terminal

QUERY = ",".join(["1"] * 16)


@pytest.fixture
def table(tmp_path):
    return PaimonTable.create(tmp_path, make_rows(2000))


@pytest.fixture(scope="module")
def large_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    pq.write_table(make_rows(100_000, dimension=64), folder / "rows.parquet")
    return folder


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage: lakedex COMMAND"),
        ("serach t v", "did you mean 'search'?"),
        ("frobnicate", "see 'lakedex --help'"),
        ("segment", "use 'segment build' or 'segment plan'"),
        ("--threads 2 info t", "the command comes before --threads"),
        ("build t", "build needs TABLE COLUMN"),
        ("info t extra", "unexpected 'extra'"),
        ("build t v --metirc l2", "did you mean --metric?"),
        ("build t v --shard_rows 5", "did you mean --shard-rows?"),
        ("build t v -type btree", "did you mean --type?"),
        ("build t v --exact", "build does not take --exact"),
        ("build t v --type", "--type needs a value"),
        ("build t v --replace=no", "--replace takes no value"),
        ("build t v -o nlist", "-o takes KEY=VALUE"),
        ("query t --where a=1 --where b=2", "--where is given twice"),
        ("query t --select a,,b", "is not a list of names"),
        ("query t --format xml", "use table, jsonl, csv or arrow"),
        ("query t --format csv --json", "give it or --format"),
        ("search t v", "exactly one of --vector, --queries and --like-row"),
        ("search t v --vector 1 --like-row 0", "exactly one of"),
        ("search t v --vector [1, 2]", "quotes if it has spaces"),
        ("query t price<3", "a value needs its flag"),
        ("version", "did you mean '--version'?"),
        ("index t v", "did you mean 'build'?"),
        ("search t v --limit 3", "did you mean -k?"),
        ("query t --filter a=1", "did you mean --where?"),
        ("info t --filter a=1", "unknown flag --filter; see"),
        ("build t v --nlist 4", "-o nlist=VALUE"),
        ("commit t segment.json --at 1", "commit does not take --at"),
        ("segment build plan.json -1", "not a task number"),
        ("info t --threads many", "many"),
        ("completion csh", "use bash, zsh or fish"),
    ],
)
def test_wrong_calls(cli, line, message):
    done = cli(*line.split(), status=2)
    assert message in done.stderr
    assert done.stdout == "" or "--json" in line


def test_help_in_every_spelling(cli):
    assert cli("help").stdout == cli("-h").stdout == cli("segment", "--help").stdout
    assert cli("help", "segment", "plan").stdout == cli("segment", "plan", "t", "-h").stdout
    assert re.fullmatch(r"lakedex \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_flags_in_every_spelling(cli, table):
    expected = cli.rows("search", table.uri, "embedding", "--vector", QUERY, "-k", 3)
    assert len(expected) == 3
    for words in (["-k3"], ["-k=3"], ["--k", "3"], ["--k=3", "--"]):
        assert cli.rows("search", f"--vector={QUERY}", *words, table.uri, "embedding") == expected


def test_exit_statuses(cli, table, tmp_path):
    assert "absent" in cli("info", tmp_path / "absent", status=1).stderr
    assert "did you mean 'embedding'" in cli("build", table.uri, "embeding", status=2).stderr
    plan = cli("plan", table.uri, "embedding", "--tasks", 1).stdout
    segment = cli("segment", "build", "-", 0, input=plan).stdout
    table.update(make_rows(10, seed=5).select(["id", "embedding"]))
    cli("commit", table.uri, "-", input=segment, status=3)


def test_summaries_through_an_index_life(cli, table):
    assert "No indexes" in cli("info", table.uri).stdout
    built = cli("build", table.uri, "embedding", "--type", "ivf-flat", "--explain")
    assert "Indexed 2,000 rows of embedding with ivf-flat (l2)" in built.stdout
    assert "Version 2" in built.stdout
    assert built.stderr
    assert "Nothing to add" in cli("build", table.uri, "embedding").stdout

    table.append(make_rows(500, first_id=2000))
    assert "2,000 rows covered, 500 uncovered, 0 stale" in cli("info", table.uri).stdout
    assert "indexed" in cli("optimize", table.uri).stdout
    assert "Nothing to do" in cli("optimize", table.uri).stdout
    assert "no problems" in cli("verify", table.uri).stdout
    assert "Would delete" in cli("gc", table.uri, "--dry-run", "--quiet").stdout
    assert "Dropped ivf-flat" in cli("drop", table.uri, "embedding").stdout

    quiet = cli("build", table.uri, "price", "--quiet")
    assert (quiet.stdout, quiet.stderr) == ("", "")


def test_summaries_name_no_version_where_there_is_none(cli, tmp_path):
    pq.write_table(make_rows(50), tmp_path / "rows.parquet")
    calls = [("build", "price"), ("build", "price"), ("info",), ("optimize",), ("drop", "price")]
    output = "".join(cli(name, tmp_path, *rest).stdout for name, *rest in calls)
    assert "Sidecar: 1 segment added" in output
    assert not re.search(r"\bversion\b", output, re.IGNORECASE)


def test_verify_fails_on_damage(cli, table):
    cli("build", table.uri, "embedding")
    file = next((table.path / "index").glob("*.index"))
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert re.search(r"\d problem", cli("verify", table.uri, status=1).stdout)
    assert cli.json("verify", table.uri, status=1)["ok"] is False


def test_eval_prints_a_table_and_a_plot(cli, table):
    cli("build", table.uri, "embedding", "-o", "nlist=64")
    heading, points, plot = cli("eval", table.uri, "embedding").stdout.split("\n\n")
    assert "recall@10" in heading
    assert points.split()[:3] == ["nprobe", "recall", "queries/s"]
    assert float(points.split()[-2]) > 0.9
    assert 1 < plot.count("*") <= len(points.splitlines()) - 2


def test_json_holds_the_rows_and_the_report(cli, table):
    search = ("search", table.uri, "embedding", "--like-row", 7, "--select", "id")
    report = cli.json(*search)
    assert report["rows"] == cli.rows(*search)
    assert report["rows"][0] == {"_query": 0, "_row_id": 7, "_distance": 0, "id": 7}
    assert report["rows_scanned_exactly"] == 2000


def test_plans_and_segments_as_people_save_them(cli, table, tmp_path):
    def save(name, *documents):
        text = "\n".join(json.dumps(json.loads(d), indent=2, sort_keys=True) for d in documents)
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
        return tmp_path / name

    plan = save("plan.json", cli("plan", table.uri, "embedding", "--shard-rows", 1000).stdout)
    segments = save("all.json", *(cli("segment", "build", plan, task).stdout for task in (0, 1)))
    assert "plan.json" in cli("commit", table.uri, plan, status=None).stderr
    twice = plan.read_text("utf-8-sig") * 2
    assert "more than one plan" in cli("segment", "build", "-", 0, input=twice, status=2).stderr
    assert "not valid JSON" in cli("segment", "build", "-", 0, input=twice[:99], status=2).stderr
    assert "is empty" in cli("commit", table.uri, "-", input="", status=2).stderr
    assert cli.json("commit", table.uri, segments)["segments_added"] == 2


def test_a_terminal_shows_progress_and_ctrl_c_leaves_no_index(cli, large_folder):
    build = (cli.path, "build", large_folder, "embedding", "--threads", 1, "-o", "nlist=2000")
    status, screen = on_terminal(*build, interrupt_at="\033[K")
    assert status == -signal.SIGINT
    assert screen.endswith("\r\033[Klakedex: interrupted\n")
    assert cli.json("info", large_folder)["indexes"] == []


def test_a_reader_may_stop_early(cli, large_folder):
    script = f"set -o pipefail; '{cli.path}' query '{large_folder}' | head -1"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr, json.loads(done.stdout)["id"]) == (0, "", 0)


def test_a_full_disk_is_a_failure(cli, table):
    with open("/dev/full", "w") as full:
        done = subprocess.run([cli.path, "info", table.uri], stdout=full, stderr=subprocess.PIPE)
    assert done.returncode == 1
    assert b"No space left" in done.stderr


# A real shell on a terminal, since each has its own way of cutting a line into words.
SHELLS = {
    "bash": (["--norc", "-i"], "source <({} completion bash)"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -uD; source <({} completion zsh)"),
    "fish": (["--no-config", "-i"], "{} completion fish | source"),
}
COMPLETIONS = {
    "sea": "search",
    "--v": "--version",
    "segment p": "segment plan",
    "build t v --re": "build t v --replace",
    "search t v --rec": "search t v --recall",
    "search t v --metric c": "search t v --metric cosine",
    "search t v --metric=d": "search t v --metric=dot",
    "segment plan t --ta": "segment plan t --target-bytes",
    "completion z": "completion zsh",
    "search t v --queries que": "search t v --queries queries.npy",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key(cli, shell, tmp_path, monkeypatch):
    """A stand-in that is not on PATH has the command complete each line, and logs the result."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TERM", "dumb")
    flags, load = SHELLS[shell]
    command = [
        "setsid",
        "--ctty",
        "timeout",
        "--foreground",
        "-sKILL",
        60,
        require_program(shell),
        *flags,
    ]
    monkeypatch.setenv("PATH", os.defpath)
    (tmp_path / "queries.npy").touch()
    (tmp_path / "lakedex").write_text(
        f'#!/bin/sh\n[ "$1" = --complete ] && exec {cli.path} "$@"\necho "$@" >> log\n'
    )
    (tmp_path / "lakedex").chmod(0o755)
    lines = [load.format(cli.path), *(f"./lakedex {start}\t" for start in COMPLETIONS), "exit"]
    on_terminal(*command, typed="".join(f"{line}\n" for line in lines))
    assert (tmp_path / "log").read_text().splitlines() == list(COMPLETIONS.values())


def test_manual_page(cli):
    groff = [require_program("groff"), "-man", "-ww", "-Tascii", "-P-cbou"]
    page = subprocess.run(groff, input=cli("manual").stdout, capture_output=True, text=True)
    assert page.stderr == ""
    for name in cli.commands():
        assert f"lakedex {name}" in page.stdout
    assert "--where \"price < 5 AND lang = 'en'\"" in " ".join(page.stdout.split())


def test_what_a_plugin_prints_stays_out_of_the_results(cli, tmp_path):
    source = '#include <stdio.h>\n__attribute__((constructor)) void chat() { puts("chatter"); }'
    library = tmp_path / "chatty.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=source.encode())
    done = cli("plugin", "list", "--plugin", library, status=None)
    assert (done.stdout, "chatter" in done.stderr) == ("", True)
