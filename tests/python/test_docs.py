"""The manual and --help stay true: their examples run, and the pages name every flag."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import lakedex
from support.command import BUILD, ROOT
from support.examples import examples
from support.released import RELEASES
from support.sample import write_sample

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SOURCE_NOTES = sorted(
    page
    for folder in ("fuzz", "plugins", "src", "tests")
    for page in (ROOT / folder).rglob("README.md")
)


def page_case(page):
    code = "".join(code for _, _, code in examples(page))
    is_slow = re.search(r"\b(ray|pyspark|cargo|pip)\b", code)
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] if is_slow else [])


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    write_sample(folder)
    return folder


@pytest.fixture
def run_page(sample, tmp_path, ray_home):
    def run(page):
        return subprocess.run(
            [sys.executable, "-m", "support.examples", page],
            cwd=shutil.copytree(sample, tmp_path / "work"),
            env={**os.environ, "LAKEDEX_BUILD": str(BUILD), "LAKEDEX_SOURCE": str(ROOT)},
            capture_output=True,
            text=True,
            errors="replace",
            timeout=600,
        )

    return run


@pytest.mark.parametrize("page", [page_case(page) for page in PAGES if examples(page)])
def test_examples_run(run_page, page):
    done = run_page(page)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "block", ["sh\nfalse | cat", "python\nassert 1 == 2", "c\nint main(void) { return 1; }"]
)
def test_a_broken_example_is_noticed(run_page, tmp_path, block):
    page = tmp_path / "page.md"
    page.write_text(f"<!-- not run: a decoy -->\n```sh\nexit 1\n```\n\n```{block}\n```\n")
    done = run_page(page)
    assert done.returncode != 0
    assert re.findall(r"^--- (.*)", done.stderr, re.MULTILINE) == ["page.md:6"]


def test_examples_in_help_run(cli, run_page, tmp_path):
    lines = [cli(*name.split(), "--help").stdout.splitlines()[-1] for name in cli.commands()]
    assert all(line.startswith("  lakedex ") for line in lines)
    needs_no_library = [line for line in lines if ".so" not in line]
    page = tmp_path / "help.md"
    page.write_text("```sh\n" + "\n".join(needs_no_library) + "\n```\n")
    done = run_page(page)
    assert done.returncode == 0, done.stderr


def test_command_page_names_every_command_and_flag(cli):
    page = (ROOT / "docs/cli.md").read_text()
    for name in cli.commands():
        assert f"lakedex {name}" in page
        for flag in re.findall(r"^  (?:-\w, )?(--?[\w-]+)", cli(*name.split(), "-h").stdout, re.M):
            assert f"`{flag}" in page


def test_command_page_names_every_report_field():
    reports = (ROOT / "docs/cli.md").read_text().partition("## Reports")[2]
    names = (RELEASES[-1] / "names.txt").read_text()
    fields = re.findall(r"^report (?!.*\.(?:options|rows\[\])\.).*\.(\w+):", names, re.MULTILINE)
    assert len(fields) > 100
    assert {field for field in fields if f"`{field}`" not in reports} == set()


def test_python_and_c_pages_name_everything_public():
    page = (ROOT / "docs/python.md").read_text()
    members = [*vars(lakedex.Table), *vars(lakedex.Session), *vars(lakedex.Hits)]
    for name in [*lakedex.__all__, *members]:
        assert name.startswith("_") or re.search(rf"\b{name}\b", page), name
    page = (ROOT / "docs/c-api.md").read_text()
    header = (ROOT / "include/lakedex/lakedex.h").read_text()
    for name in re.findall(r"^LDX_API [^(]*(ldx_\w+)\(", header, re.MULTILINE):
        assert f"`{name}`" in page


@pytest.mark.parametrize("page", PAGES + SOURCE_NOTES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for file, section in re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
            assert section in anchors, f"{file}#{section}"


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
