"""The one JVM of a test session, which runs tests/java/PaimonDriver.java."""

import atexit
import functools
import json
import os
import subprocess
from pathlib import Path

from .peers import missing, require_program

ROOT = Path(__file__).parents[3]
JARS = Path(os.environ.get("LAKEDEX_JARS", ROOT / "build" / "jars"))


class JavaError(Exception):
    """Paimon threw; the message is its stack trace."""


@functools.cache
def _driver():
    if not any(JARS.glob("paimon-bundle-*.jar")):
        missing(f"Paimon's jar in {JARS} (`make test` fetches it)")
    quick_start = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1g"]
    source = ROOT / "tests" / "java" / "PaimonDriver.java"
    process = subprocess.Popen(
        [require_program("java"), *quick_start, "-cp", f"{JARS}/*", source],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TZ": "UTC", "LC_ALL": "C.UTF-8"},
        encoding="utf-8",
    )
    atexit.register(process.communicate)
    return process


def _as_text(value):
    if isinstance(value, bytes):
        return value.hex()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def run(command, path, **arguments):
    driver = _driver()
    request = {"command": command, "path": str(path), **arguments}
    print(json.dumps(request, default=_as_text), file=driver.stdin, flush=True)
    reply = json.loads(driver.stdout.readline() or '{"error": "the JVM has ended"}')
    if "error" in reply:
        raise JavaError(reply["error"])
    return reply["result"]
