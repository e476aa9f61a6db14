"""Turns a segment that pylance built but did not commit into a lakedex descriptor."""

import json
from collections.abc import Iterable, Sequence
from typing import Protocol, runtime_checkable

from ._errors import UnsupportedError


class _LanceFile(Protocol):
    @property
    def path(self) -> str: ...
    @property
    def size_bytes(self) -> int: ...


@runtime_checkable
class LanceSegment(Protocol):
    """What pylance's `create_index_uncommitted` and `merge_existing_index_segments` return."""

    @property
    def uuid(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def fields(self) -> Sequence[int]: ...
    @property
    def dataset_version(self) -> int: ...
    @property
    def fragment_ids(self) -> Iterable[int]: ...
    @property
    def index_version(self) -> int: ...
    @property
    def files(self) -> Sequence[_LanceFile] | None: ...
    @property
    def index_details(self) -> tuple[str, bytes] | None: ...


def _protobuf_field(number: int, value: bytes) -> bytes:
    header, size = bytearray([number << 3 | 2]), len(value)
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size]) + value


def describe_lance_segment(segment: LanceSegment, uri: str) -> str:
    """The type and column are left empty: the library reads them from the table and the details."""
    extras = ("covering_fields", "clustering_id", "metadata")
    if len(segment.fields) != 1 or any(getattr(segment, extra, None) for extra in extras):
        raise UnsupportedError(
            f"segment {segment.uuid} has several fields, clustering or metadata of its own; "
            "commit it with pylance's commit_existing_index_segments"
        )
    url, value = segment.index_details or ("", b"")
    folder = f"_indices/{segment.uuid}"
    record = {
        "id": segment.uuid,
        "name": segment.name,
        "type": "",
        "column": "",
        "column_id": segment.fields[0],
        "options": {},
        "built_from": segment.dataset_version,
        "rows": 0,
        "coverage": {"fragments": sorted(segment.fragment_ids)},
        "files": [
            {"name": file.path, "path": f"{folder}/{file.path}", "size": file.size_bytes}
            for file in segment.files or ()
        ],
        "details": (_protobuf_field(1, url.encode()) + _protobuf_field(2, value)).hex(),
        "details_version": segment.index_version,
    }
    table = {
        "uri": uri,
        "location": "lance",
        "has_versions": True,
        "version": segment.dataset_version,
        "catalog_version": segment.dataset_version,
    }
    return json.dumps(
        {"format": "lakedex-segment", "version": 1, "table": table, "segment": record}
    )
