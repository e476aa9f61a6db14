"""Vector, text and scalar indexes on Iceberg, Delta Lake, Paimon, Lance and Parquet tables."""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from . import _keywords, _native, _stock
from ._errors import (
    BadDataError,
    ConflictError,
    Error,
    InvalidArgumentError,
    LakedexWarning,
    NotFoundError,
    TimedOutError,
    UnsupportedError,
)
from ._paths import get_include, get_library_dir
from ._plans import Plan, Segment, Task
from ._plugins import check_plugin
from ._results import Hits, Rows
from ._session import Session, default_session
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
    "TimedOutError",
    "UnsupportedError",
    "check_plugin",
    "get_include",
    "get_library_dir",
    "open",
]
__version__ = _native.version()


def open(
    uri: _keywords.Path | object,
    *,
    at: int | str | None = None,
    index_location: _keywords.Path | None = None,
    refresh_every: _keywords.Duration | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
    temp_dir: _keywords.Path | None = None,
    cache_dir: _keywords.Path | None = None,
    cache_dir_bytes: int | str | None = None,
    plugins: _keywords.Paths | None = None,
    storage_options: _keywords.StorageOptions | None = None,
    catalog: str | None = None,
    catalog_options: _keywords.CatalogOptions | None = None,
) -> Table:
    """Opens a table. See `Session` and `Session.open`.

    With any of a session's settings it has a session of its own. Otherwise it shares one with the
    other tables that were opened so. Another library's table object brings its settings.
    """
    location = _stock.locate(uri)
    if storage_options is None:
        storage_options = location.storage_options
    if catalog is None and location.catalog:
        catalog = location.catalog
        catalog_options = location.catalog_options if catalog_options is None else catalog_options
    settings = (
        threads,
        memory,
        temp_dir,
        cache_dir,
        cache_dir_bytes,
        plugins,
        storage_options,
        catalog,
        catalog_options,
    )
    if all(each is None for each in settings):
        session = default_session()
    else:
        session = Session(
            threads=threads,
            memory=memory,
            temp_dir=temp_dir,
            cache_dir=cache_dir,
            cache_dir_bytes=cache_dir_bytes,
            plugins=plugins,
            storage_options=storage_options,
            catalog=catalog,
            catalog_options=catalog_options,
        )
    return session.open(uri, at=at, index_location=index_location, refresh_every=refresh_every)


# Pickles and tracebacks then hold the public names, and the private modules are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        # The engines are optional and slow to import, so their modules load on first use.
        if name in ("duckdb", "ray", "spark"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module 'lakedex' has no attribute {name!r}")
