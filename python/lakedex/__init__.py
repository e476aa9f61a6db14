"""Vector and scalar indexes on Paimon tables, Lance datasets and Parquet folders."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

try:
    from . import _native
except ImportError as error:
    if "cannot open shared object" in str(error):
        error.add_note("lakedex uses the system's libraries; docs/install.md lists their packages.")
    raise

from ._errors import (
    BadDataError,
    ConflictError,
    Error,
    InvalidArgumentError,
    LakedexWarning,
    NotFoundError,
    UnsupportedError,
)
from ._plans import Plan, Segment, Task
from ._plugins import check_plugin
from ._results import Hits, Rows
from ._session import Path as _Path
from ._session import Session
from ._session import StorageOptions as _StorageOptions
from ._table import Table

__all__ = [
    "BadDataError",
    "ConflictError",
    "Error",
    "Hits",
    "InvalidArgumentError",
    "LakedexWarning",
    "NotFoundError",
    "Plan",
    "Rows",
    "Segment",
    "Session",
    "Table",
    "Task",
    "UnsupportedError",
    "check_plugin",
    "open",
]
__version__ = _native.version()


def open(
    uri: _Path,
    *,
    at: int | str | None = None,
    index_location: _Path | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: _Path | None = None,
    plugins: _Path | Iterable[_Path] | None = None,
    storage_options: _StorageOptions | None = None,
) -> Table:
    """Opens a table in a session of its own. See `Session` and `Session.open`."""
    session = Session(
        threads=threads,
        memory=memory,
        temp_dir=temp_dir,
        plugins=plugins,
        storage_options=storage_options,
    )
    return session.open(uri, at=at, index_location=index_location)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # Ray and Spark are optional and slow to import, so their modules load on first use.
        if name in ("ray", "spark"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module 'lakedex' has no attribute {name!r}")
