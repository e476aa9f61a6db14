"""Sessions: threads, the memory budget, caches and plugins."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self, TypeAlias

from . import _native
from ._results import Report, report_of

if TYPE_CHECKING:
    from ._table import Table

Path: TypeAlias = str | os.PathLike[str]
StorageOptions: TypeAlias = Mapping[str, str | float | bool | None]


def _optional_path(path: Path | None) -> bytes | None:
    return None if path is None else os.fsencode(path)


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
        plugins: Path | Iterable[Path] | None = None,
        storage_options: StorageOptions | None = None,
    ) -> None:
        libraries = [plugins] if isinstance(plugins, (str, os.PathLike)) else plugins or ()
        self._handle: _native.Session | None = _native.session_open(
            {
                "threads": threads,
                "memory": memory,
                "temp_dir": _optional_path(temp_dir),
                "plugin": tuple(map(os.fsencode, libraries)),
                **{
                    f"storage.{name}": str(value)
                    for name, value in (storage_options or {}).items()
                    if value is not None
                },
            }
        )

    def open(
        self, uri: Path, *, at: int | str | None = None, index_location: Path | None = None
    ) -> "Table":
        """Opens a table at its newest version, or at a version or tag. The format is detected."""
        from ._table import Table  # Tables make tasks, and tasks make sessions.

        keywords: dict[str, object] = {"at": at, "index_location": _optional_path(index_location)}
        handle = _native.table_open(self._handle, os.fsencode(uri), keywords)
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
