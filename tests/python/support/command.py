"""Where the build is, and a way to run its command."""

import json
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("LAKEDEX_BUILD", ROOT / "build" / "release")).resolve()


def tool(name):
    """The program built from tests/c/tools/NAME.c."""
    return BUILD / "tests" / "c" / name


class Command:
    path = Path(os.environ.get("LAKEDEX_COMMAND", BUILD / "lakedex")).resolve()

    def __call__(self, *arguments, status=0, text=True, **options):
        """Runs the command and checks its exit status, unless that is None."""
        words = [str(self.path), *map(str, arguments)]
        done = subprocess.run(words, capture_output=True, text=text, timeout=300, **options)
        assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
        return done

    def json(self, *arguments, **options):
        """The report that `--json` prints."""
        return json.loads(self(*arguments, "--json", **options).stdout)

    def rows(self, *arguments, **options):
        """The rows of a search or query, as dicts."""
        return [json.loads(line) for line in self(*arguments, **options).stdout.split("\n")[:-1]]

    def commands(self):
        """The names that --help lists."""
        listing = self("--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
        return re.findall(r"^  (\S+(?: \S+)?)  ", listing, re.MULTILINE)


def run_inside(budget, *arguments):
    """The command's rows or report, once its peak memory is known to be below `budget` MiB."""
    words = ["time", "-f%M", Command.path, *map(str, arguments), "--memory", f"{budget}M"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert int(done.stderr.split()[-1]) / 1024 < budget
    return done.stdout.splitlines()
