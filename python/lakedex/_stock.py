"""Where a table object of another library points. Each library is one function in `_LOCATORS`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ._errors import InvalidArgumentError, UnsupportedError


class Location(NamedTuple):
    uri: str
    at: int | str | None = None  # None for the newest version
    storage_options: dict[str, Any] | None = None


def _s3_options(
    uri: str, given: Mapping[str, Any], names: Mapping[str, tuple[str, ...]]
) -> dict[str, Any] | None:
    """`names` has, for each of our options, what the library calls it."""
    lowered = {key.lower(): value for key, value in given.items()}
    found = {
        ours: lowered[name.lower()]
        for ours, theirs in names.items()
        for name in theirs
        if name.lower() in lowered
    }
    return found if found and uri.startswith(("s3://", "s3a://")) else None


# Those of Rust's object_store.
_OBJECT_STORE_NAMES = {
    "access_key_id": ("access_key_id", "aws_access_key_id"),
    "secret_access_key": ("secret_access_key", "aws_secret_access_key"),
    "session_token": ("token", "aws_token", "session_token", "aws_session_token"),
    "region": ("default_region", "aws_default_region", "region", "aws_region"),
    "endpoint": ("endpoint", "endpoint_url", "aws_endpoint", "aws_endpoint_url"),
}

_PAIMON_NAMES = {
    "access_key_id": ("s3.access-key", "fs.s3.accessKeyId"),
    "secret_access_key": ("s3.secret-key", "fs.s3.accessKeySecret"),
    "session_token": ("s3.session-token", "fs.s3.securityToken"),
    "region": ("s3.region", "fs.s3.region"),
    "endpoint": ("s3.endpoint", "fs.s3.endpoint"),
}

_ICEBERG_NAMES = {
    "access_key_id": ("client.access-key-id", "s3.access-key-id"),
    "secret_access_key": ("client.secret-access-key", "s3.secret-access-key"),
    "session_token": ("client.session-token", "s3.session-token"),
    "region": ("client.region", "s3.region"),
    "endpoint": ("s3.endpoint",),
}


def _locate_delta(table: Any) -> Location:
    from urllib.parse import unquote

    uri, options = table.table_uri, table._storage_options or {}
    # It escapes the URL of a local folder.
    uri = unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
    return Location(uri, table.version(), _s3_options(uri, options, _OBJECT_STORE_NAMES))


def _locate_iceberg(table: Any) -> Location:
    """The metadata file is one version, and only the catalog knows which file is current."""
    uri = table.metadata_location
    return Location(uri, None, _s3_options(uri, table.io.properties, _ICEBERG_NAMES))


def _locate_lance(dataset: Any) -> Location:
    options = dataset.latest_storage_options() or {}
    uri = dataset.uri
    return Location(uri, dataset.version, _s3_options(uri, options, _OBJECT_STORE_NAMES))


def _locate_paimon(table: Any) -> Location:
    from pypaimon.snapshot.time_travel_util import TimeTravelUtil

    if table.current_branch() != "main":
        raise UnsupportedError(
            f"this is the branch '{table.current_branch()}' of {table.table_path}, and only the "
            "main branch of a Paimon table can be read"
        )
    options, tags = table.options.options, table.tag_manager()
    snapshot = TimeTravelUtil.try_travel_to_snapshot(options, tags, table.snapshot_manager())
    at = snapshot and snapshot.id
    # A tag outlives its snapshot.
    named = options.to_map().get("scan.tag-name") or options.to_map().get("scan.version")
    if named and tags.tag_exists(named):
        at = named
    properties = getattr(table.file_io, "properties", None)
    given = properties.to_map() if properties else {}
    return Location(table.table_path, at, _s3_options(table.table_path, given, _PAIMON_NAMES))


# By the package and name of a class, so that none of them has to be imported.
_LOCATORS: dict[tuple[str, str], Callable[[Any], Location]] = {
    ("deltalake", "DeltaTable"): _locate_delta,
    ("lance", "LanceDataset"): _locate_lance,
    ("pyiceberg", "Table"): _locate_iceberg,
    ("pypaimon", "FileStoreTable"): _locate_paimon,
}


def locate(table: object) -> Location:
    """Of a path, a URL or a table object."""
    if isinstance(table, (str, bytes, os.PathLike)):
        return Location(os.fsdecode(table))
    for kind in type(table).__mro__:
        if locator := _LOCATORS.get((kind.__module__.partition(".")[0], kind.__name__)):
            return locator(table)
    known = ", ".join(".".join(name) for name in _LOCATORS)
    raise InvalidArgumentError(
        f"a table is a path, a URL or one of {known}; not {type(table).__name__}"
    )
