"""Sessions: threads, the memory budget, caches and plugins."""

import os
import weakref
from typing import TYPE_CHECKING, Self

from . import _native
from ._errors import InvalidArgumentError
from ._keywords import (
    CatalogOptions,
    Duration,
    Path,
    Paths,
    StorageOptions,
    each_path,
    optional_path,
    path_bytes,
    prefixed,
    seconds,
)
from ._results import Report, report_of
from ._stock import locate

if TYPE_CHECKING:
    from ._table import Table


class Session:
    """What tables share. It may be used from many threads; a forked child opens its own.

    `memory` is a number of bytes or text such as "2G". `plugins` are paths of shared libraries.
    `storage_options` say how to reach a cloud, such as `{"region": "eu-west-1"}`.
    `cache_dir` keeps up to `cache_dir_bytes` of what searches read from there on a local disk.
    With `catalog`, the URL of a REST catalog, a table is also opened by a name such as "db.docs".
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        temp_dir: Path | None = None,
        cache_dir: Path | None = None,
        cache_dir_bytes: int | str | None = None,
        plugins: Paths | None = None,
        storage_options: StorageOptions | None = None,
        catalog: str | None = None,
        catalog_options: CatalogOptions | None = None,
    ) -> None:
        self._catalog = catalog
        self._handle: _native.Session | None = _native.session_open(
            {
                "threads": threads,
                "memory": memory,
                "temp_dir": optional_path(temp_dir),
                "cache_dir": optional_path(cache_dir),
                "cache_dir_bytes": cache_dir_bytes,
                "plugin": tuple(map(path_bytes, each_path(plugins))),
                **prefixed("storage", storage_options),
                "catalog": catalog,
                **prefixed("catalog", catalog_options),
            }
        )

    def open(
        self,
        uri: Path | object,
        *,
        at: int | str | None = None,
        index_location: Path | None = None,
        refresh_every: Duration | None = None,
    ) -> "Table":
        """Opens a table at its newest version, or at a version or tag. The format is detected.

        Another library's table object is opened at its own version, unless one is given.
        With `refresh_every`, seconds or text such as "5s", it follows the table in the background.
        """
        from ._table import Table  # Tables make tasks, and tasks make sessions.

        location = locate(uri)
        if location.catalog and location.catalog.rstrip("/") != (self._catalog or "").rstrip("/"):
            raise InvalidArgumentError(
                f"{location.uri} is in a REST catalog that is not this session's; use lakedex.open "
                "without a catalog, or give the session that catalog and its options"
            )
        keywords: dict[str, object] = {
            "at": location.at if at is None and refresh_every is None else at,
            "index_location": optional_path(index_location),
            "refresh_every": seconds(refresh_every),
        }
        handle = _native.table_open(self._handle, path_bytes(location.uri), keywords)
        return Table(handle, location.uri, self)

    def stats(self) -> Report:
        """The cache's bytes, entries, hits, misses and evictions, and the memory in use."""
        return report_of(_native.session_stats(self._handle))

    def list_plugins(self) -> Report:
        """The index types that plugins provide, shipped ones included, under "plugins"."""
        return report_of(_native.plugin_list(self._handle))

    def cancel(self) -> None:
        """Makes the calls that other threads are running in this session raise `Error`."""
        _native.session_cancel(self._handle)

    def close(self) -> None:
        """Lets go of the session. Tables that are open keep working."""
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


# By process, since a forked child cannot use its parent's.
_defaults: weakref.WeakValueDictionary[int, Session] = weakref.WeakValueDictionary()


def default_session() -> Session:
    """The session of tables that are opened without settings. It lasts while one of them does."""
    session = _defaults.get(os.getpid())
    if session is None:
        return _defaults.setdefault(os.getpid(), Session())
    if session._handle is None:
        session = _defaults[os.getpid()] = Session()
    return session
