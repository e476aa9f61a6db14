"""A missing peer skips a test on a developer's machine, and fails it under CI=true."""

import importlib
import os
import shutil

import pytest


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"{what} is missing, and CI runs every test", pytrace=False)
    pytest.skip(f"{what} is missing", allow_module_level=True)


def require_module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(f"the Python module {name}")


def require_program(name):
    return shutil.which(name) or missing(f"the program {name}")
