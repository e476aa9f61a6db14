"""Sessions: threads, the memory budget, caches and plugins."""

import os
from typing import TYPE_CHECKING, Self

from . import _native
from ._keywords import Path, Paths, StorageOptions, each_path, optional_path, path_bytes, prefixed
from ._results import Report, report_of

if TYPE_CHECKING:
    from ._table import Table


class Session:
    """What tables share. It may be used from many threads; a forked child opens its own.

    `memory` is a number of bytes or text such as "2G". `plugins` are paths of shared libraries.
    `storage_options` say how to reach S3, such as `{"region": "eu-west-1"}`.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        temp_dir: Path | None = None,
        plugins: Paths | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        self._handle: _native.Session | None = _native.session_open(
            {
                "threads": threads,
                "memory": memory,
                "temp_dir": optional_path(temp_dir),
                "plugin": tuple(map(path_bytes, each_path(plugins))),
                **prefixed("storage", storage_options),
            }
        )

    def open(
        self, uri: Path, *, at: int | str | None = None, index_location: Path | None = None
    ) -> "Table":
        """Opens a table at its newest version, or at a version or tag. The format is detected."""
        from ._table import Table  # Tables make tasks, and tasks make sessions.

        keywords: dict[str, object] = {"at": at, "index_location": optional_path(index_location)}
        handle = _native.table_open(self._handle, path_bytes(uri), keywords)
        return Table(handle, os.fspath(uri))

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
