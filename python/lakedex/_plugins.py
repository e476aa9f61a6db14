"""The conformance run for plugin authors."""

from . import _native
from ._keywords import Options, Path, path_bytes, prefixed
from ._results import Report, report_of


def check_plugin(library: Path, *, options: Options | None = None) -> Report:
    """Tests a plugin against a scan. Faults do not raise: see the report's "ok" and "checks"."""
    return report_of(_native.plugin_check(path_bytes(library), prefixed("option", options)))
