"""Compiles and runs programs against the jars of `make java`."""

import os
import re
import subprocess

from .command import ROOT
from .peers import missing, require_program

JARS = ROOT / "dist" / "java"
CHECKS = ROOT / "tests" / "java" / "checks"
QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]


def run(*words, folder, **variables):
    done = subprocess.run(
        list(map(str, words)),
        cwd=folder,
        env={**os.environ, "LC_ALL": "C.UTF-8", **variables},
        capture_output=True,
        text=True,
        timeout=600,
    )
    errors = re.sub(r"\tat (org|scala|java|jdk)\..*\n", "", done.stderr)
    assert done.returncode == 0, done.stdout[-3000:] + errors[-6000:]
    return done


def write_example(name, folder):
    """The class of this name in the manual, as a source file."""
    blocks = re.findall(r"```java\n(.*?)```", (ROOT / "docs/java.md").read_text(), re.S)
    (code,) = (block for block in blocks if f"class {name} " in block)
    (folder / f"{name}.java").write_text(code)
    return folder / f"{name}.java"


def compile_into(folder, *sources, libraries=JARS / "lib"):
    if not (JARS / "lakedex-spark.jar").exists():
        missing("the jars of `make java`")
    path = f"{JARS}/lakedex.jar:{JARS}/lakedex-spark.jar:{libraries}/*"
    flags = [f"-J{flag}" for flag in QUICK_START]
    run(
        require_program("javac"),
        *flags,
        "-proc:none",
        "-cp",
        path,
        "-d",
        folder,
        *sources,
        folder=folder,
    )
    return folder


def run_class(classes, *arguments, folder):
    """The JVM also checks every use of JNI."""
    path = f"{classes}:{JARS}/lakedex.jar:{JARS}/lib/*"
    opens = "--add-opens=java.base/java.nio=ALL-UNNAMED"
    done = run("java", *QUICK_START, "-Xcheck:jni", opens, "-cp", path, *arguments, folder=folder)
    assert "lakedex.Native" not in done.stdout, done.stdout
    return done
