"""Where a table object of another library points. Each library is one function in `_LOCATORS`."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

from ._errors import InvalidArgumentError, UnsupportedError


class Location(NamedTuple):
    uri: str
    at: int | str | None = None  # None for the newest version
    storage_options: dict[str, Any] | None = None
    catalog: str | None = None  # If set, `uri` is a name in it.
    catalog_options: dict[str, Any] | None = None


_Names: TypeAlias = Mapping[str, Mapping[str, tuple[str, ...]]]
"""For each cloud and each of our storage options, what a library calls it."""

_CLOUDS = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "s3"),
    **dict.fromkeys(("gs", "gcs"), "gcs"),
    **dict.fromkeys(("az", "azure", "abfs", "abfss", "wasb", "wasbs"), "azure"),
}


def _storage_options(uri: str, given: Mapping[str, Any], names: _Names) -> dict[str, Any] | None:
    lowered = {key.lower(): value for key, value in given.items()}
    found = {
        ours: lowered[name.lower()]
        for ours, theirs in names.get(_CLOUDS.get(uri.partition("://")[0], ""), {}).items()
        for name in theirs
        if name.lower() in lowered
    }
    return found or None


def _azure(*names: str) -> tuple[str, ...]:
    return tuple(prefix + name for name in names for prefix in ("", "azure_", "azure_storage_"))


# Those of Rust's object_store.
_OBJECT_STORE_NAMES: _Names = {
    "s3": {
        "access_key_id": ("access_key_id", "aws_access_key_id"),
        "secret_access_key": ("secret_access_key", "aws_secret_access_key"),
        "session_token": ("token", "aws_token", "session_token", "aws_session_token"),
        "region": ("default_region", "aws_default_region", "region", "aws_region"),
        "endpoint": ("endpoint", "endpoint_url", "aws_endpoint", "aws_endpoint_url"),
    },
    "gcs": {
        "gcs_credentials_file": (
            "google_application_credentials",
            "service_account",
            "service_account_path",
            "google_service_account",
            "google_service_account_path",
        ),
        "gcs_token": ("google_storage_token",),
    },
    "azure": {
        "azure_account": _azure("account_name"),
        "azure_account_key": _azure("master_key", "access_key", "account_key"),
        "azure_sas_token": _azure("sas_key", "sas_token"),
        "azure_token": _azure("bearer_token", "token"),
        "azure_tenant_id": _azure("authority_id", "tenant_id"),
        "azure_client_id": _azure("client_id"),
        "azure_client_secret": _azure("client_secret"),
        "azure_endpoint": _azure("endpoint"),
    },
}

_PAIMON_NAMES: _Names = {
    "s3": {
        "access_key_id": ("s3.access-key", "fs.s3.accessKeyId"),
        "secret_access_key": ("s3.secret-key", "fs.s3.accessKeySecret"),
        "session_token": ("s3.session-token", "fs.s3.securityToken"),
        "region": ("s3.region", "fs.s3.region"),
        "endpoint": ("s3.endpoint", "fs.s3.endpoint"),
    },
    "gcs": {"gcs_token": ("gcs.access-token",)},
}

_ICEBERG_NAMES: _Names = {
    "s3": {
        "access_key_id": ("client.access-key-id", "s3.access-key-id"),
        "secret_access_key": ("client.secret-access-key", "s3.secret-access-key"),
        "session_token": ("client.session-token", "s3.session-token"),
        "profile": ("client.profile-name", "s3.profile-name"),
        "region": ("client.region", "s3.region"),
        "endpoint": ("s3.endpoint",),
    },
    "gcs": {"gcs_token": ("gcs.oauth2.token",), "gcs_endpoint": ("gcs.service.host",)},
    "azure": {
        "azure_account": ("adls.account-name",),
        "azure_account_key": ("adls.account-key",),
        "azure_sas_token": ("adls.sas-token",),
        "azure_connection_string": ("adls.connection-string",),
        "azure_token": ("adls.token",),
        "azure_tenant_id": ("adls.tenant-id",),
        "azure_client_id": ("adls.client-id",),
        "azure_client_secret": ("adls.client-secret",),
    },
}


def _locate_delta(table: Any) -> Location:
    from urllib.parse import unquote

    uri, options = table.table_uri, table._storage_options or {}
    # It escapes the URL of a local folder.
    uri = unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
    return Location(uri, table.version(), _storage_options(uri, options, _OBJECT_STORE_NAMES))


def _locate_iceberg(table: Any) -> Location:
    """The metadata file is one version, and only the catalog knows which file is current."""
    uri, given = table.metadata_location, dict(table.io.properties)
    # A catalog gives a signature for each of Azure's accounts.
    host = uri.partition("://")[2].partition("/")[0].partition("@")[2]
    for account in (host.partition(".")[0], host):
        if signature := given.get(f"adls.sas-token.{account}"):
            given["adls.sas-token"] = signature
    return Location(uri, None, _storage_options(uri, given, _ICEBERG_NAMES))


def _locate_lance(dataset: Any) -> Location:
    options = dataset.latest_storage_options() or {}
    uri = dataset.uri
    return Location(uri, dataset.version, _storage_options(uri, options, _OBJECT_STORE_NAMES))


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
    storage_options = _storage_options(table.table_path, given, _PAIMON_NAMES)
    loader = table.catalog_environment.catalog_loader
    if type(loader).__name__ != "RESTCatalogLoader":
        return Location(table.table_path, at, storage_options)
    # Only its catalog may commit to such a table.
    given, parts = loader.context().options.to_map(), table.identifier
    name = ".".join(
        "`" + part.replace("`", "``") + "`" if set(part) & set("./`") else part
        for part in (parts.get_database_name(), parts.get_table_name())
    )
    catalog_options = {
        key: value
        for key, value in given.items()
        if key in ("warehouse", "token", "token.provider") or key.startswith("header.")
    }
    return Location(
        name, at, storage_options, given["uri"], {**catalog_options, "protocol": "paimon"}
    )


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
