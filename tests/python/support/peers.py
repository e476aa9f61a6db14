"""A missing peer skips a test on a developer's machine. In CI, skips.py makes that a failure."""

import importlib
import shutil

import pytest


def missing(what):
    pytest.skip(f"{what} is missing", allow_module_level=True)


def require_module(name):
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError:
        return missing(f"the Python module {name}")


def require_program(name):
    return shutil.which(name) or missing(f"the program {name}")
