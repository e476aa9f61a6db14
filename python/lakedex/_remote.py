"""Tables as workers open them, and the searches and joins that they run there."""

import hashlib
import json
import os
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ._errors import ConflictError, LakedexWarning
from ._keywords import CatalogOptions, Path, Paths, StorageOptions, each_path
from ._results import Report, Rows
from ._session import Session
from ._table import Table

_filters_lock = threading.Lock()  # The warning filters are the process's.


def _absolute(path: Path) -> str:
    text = os.path.expanduser(path)
    return text if "://" in text else os.path.abspath(text)


def _pairs(options: Mapping[str, Any] | None) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted((options or {}).items()))


@dataclass(frozen=True)
class Grant:
    """The settings of a worker's session."""

    threads: int | None
    memory: int | str | None
    temp_dir: Path | None
    plugins: tuple[tuple[str, Path], ...]  # Each as an absolute path, and as it was given.
    storage_options: tuple[tuple[str, Any], ...] = field(repr=False)
    catalog: str | None
    catalog_options: tuple[tuple[str, Any], ...] = field(repr=False)

    @classmethod
    def of(
        cls,
        threads: int | None,
        memory: int | str | None,
        temp_dir: Path | None,
        plugins: Paths | None,
        storage_options: StorageOptions | None,
        catalog: str | None,
        catalog_options: CatalogOptions | None,
    ) -> Self:
        paths = tuple((_absolute(path), path) for path in each_path(plugins))
        return cls(
            threads,
            memory,
            temp_dir,
            paths,
            _pairs(storage_options),
            catalog,
            _pairs(catalog_options),
        )

    def session(self) -> Session:
        # A worker starts in a folder of its own, where a cluster may have put the files it ships.
        plugins = [path if os.path.exists(path) else given for path, given in self.plugins]
        return Session(
            threads=self.threads,
            memory=self.memory,
            temp_dir=self.temp_dir,
            plugins=plugins,
            storage_options=dict(self.storage_options),
            catalog=self.catalog,
            catalog_options=dict(self.catalog_options),
        )

    def for_driver(self) -> Session:
        """With the workers' budget, the planner makes no segment that they could not build."""
        return replace(self, threads=None, temp_dir=None).session()


def describe(table: Table) -> tuple[Report, str]:
    """Its `info`, and a text that is equal only where its rows and segments are."""
    with _filters_lock, warnings.catch_warnings(action="ignore", category=LakedexWarning):
        info = {**table.info(), "seconds": None, "warnings": None}
    return info, hashlib.sha256(json.dumps(info).encode()).hexdigest()


def _shape(table: Table) -> str:
    info = describe(table)[0]
    return json.dumps([info["version"], info["columns"]])


@dataclass(frozen=True)
class Source:
    """A table for workers to open."""

    uri: str
    at: int | str | None
    index_location: str | None
    state: str | None = None  # What `describe` must give, if not None.
    shape: str | None = None  # The same for `_shape`.

    @classmethod
    def of(cls, grant: Grant, uri: Path, at: int | str | None, index_location: Path | None) -> Self:
        is_name = grant.catalog is not None and "/" not in re.sub("`[^`]*`", "", os.fspath(uri))
        return cls(
            os.fspath(uri) if is_name else _absolute(uri),
            at,
            None if index_location is None else _absolute(index_location),
        )

    def open(self, session: Session) -> Table:
        table = session.open(self.uri, at=self.at, index_location=self.index_location)
        is_other = self.shape is not None and _shape(table) != self.shape
        if is_other or (self.state is not None and describe(table)[1] != self.state):
            raise ConflictError(f"{self.uri} has changed while the workers read it; try again")
        return table

    def pinned(self, table: Table) -> Self:
        """One that has the rows and columns of `table` wherever it is opened, or fails."""
        if table.version <= 0:
            return replace(self, state=describe(table)[1])
        # A branch moves on, but an Iceberg snapshot lacks the changes of schema that followed it.
        shape, by_id = _shape(table), replace(self, at=table.version)
        return replace(by_id if _shape(by_id.open(table.session)) == shape else self, shape=shape)


@dataclass(frozen=True)
class Join:
    """A join whose left rows are cut into parts, which workers run one each."""

    grant: Grant
    left: Source
    column: str
    other: Source | None
    other_column: str | None
    parts: int
    keywords: dict[str, Any]

    @classmethod
    def plan(
        cls,
        grant: Grant,
        tables: tuple[Path, str, Path | None, str | None],
        at: int | str | None,
        index_location: Path | None,
        parts: int,
        keywords: dict[str, Any],
    ) -> tuple[Self, Any]:
        """The join at today's versions, and its Arrow schema. A wrong call fails here."""
        uri, column, other_uri, other_column = tables
        session = grant.for_driver()
        searched = Source.of(grant, uri if other_uri is None else other_uri, at, index_location)
        searched = searched.pinned(searched.open(session))
        left, other = searched, None
        if other_uri is not None:
            left, other = Source.of(grant, uri, None, None), searched
            left = left.pinned(left.open(session))
        join = cls(grant, left, column, other, other_column, max(parts, 1), keywords)
        return join, join._run(session, "none").to_arrow().schema

    def _run(self, session: Session, part: str) -> Rows:
        table = self.left.open(session)
        table._part = part
        other = None if self.other is None else self.other.open(session)
        return table.join(self.column, other, self.other_column, **self.keywords)

    def batches(self, part: int) -> Iterator[Any]:
        return self._run(self.grant.session(), f"{part}/{self.parts}").to_batches()
