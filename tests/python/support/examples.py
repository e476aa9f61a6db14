"""Runs the examples of a page of the manual, in order, in the current folder.

Blocks fenced as sh, python, sql or c are run, unless the line before the fence is a comment of the
form `<!-- not run: why -->`. Python blocks share a namespace. C is compiled, and run if it has a
main. SQL goes to the DuckDB `connection` that a Python block has made.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

from .command import BUILD, ROOT

BLOCK = re.compile(
    r"(?P<skip>^ *<!-- not run: .*-->\n)?^ *```(?P<language>\w*)\n(?P<code>(?s:.*?))^ *```$",
    re.MULTILINE,
)


def examples(page):
    """The language, first line and code of each block that is to be run."""
    text = page.read_text()
    return [
        (
            block["language"],
            text.count("\n", 0, block.start("code")),
            textwrap.dedent(block["code"]),
        )
        for block in BLOCK.finditer(text)
        if block["language"] in ("sh", "python", "sql", "c") and not block["skip"]
    ]


def run_c(code):
    Path("example.c").write_text(code)
    compiler = ["cc", "-std=c11", "-Wall", "-Werror", f"-I{ROOT / 'include'}", "example.c"]
    if "int main(" in code:
        libraries = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-llakedex", "-lm"]
        subprocess.run([*compiler, "-o", "example", *libraries], check=True)
        subprocess.run(["./example"], check=True)
    else:
        subprocess.run([*compiler, "-fsyntax-only"], check=True)


def run_page(page):
    namespace = {"__name__": "__main__"}
    for language, line, code in examples(page):
        print(f"--- {page.name}:{line}", file=sys.stderr, flush=True)
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), namespace)
        elif language == "sql":
            for statement in namespace["connection"].extract_statements(code):
                assert namespace["connection"].execute(statement).fetchall(), statement.query
        elif language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True)
        else:
            run_c(code)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
