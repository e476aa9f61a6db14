"""The conformance run for plugin authors."""

import os

from . import _native
from ._results import Report, report_of
from ._session import Path
from ._table import Options, with_options


def check_plugin(library: Path, *, options: Options | None = None) -> Report:
    """Tests a plugin against a scan. Faults do not raise: see the report's "ok" and "checks"."""
    return report_of(_native.plugin_check(os.fsencode(library), with_options({}, options)))
