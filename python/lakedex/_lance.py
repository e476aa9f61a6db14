"""Describes to the library a segment that pylance built but did not commit."""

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


def describe_lance_segment(segment: LanceSegment, uri: str) -> str:
    extras = ("covering_fields", "clustering_id", "metadata")
    if len(segment.fields) != 1 or any(getattr(segment, extra, None) for extra in extras):
        raise UnsupportedError(
            f"segment {segment.uuid} has several fields, clustering or metadata of its own; "
            "commit it with pylance's commit_existing_index_segments"
        )
    url, value = segment.index_details or ("", b"")
    files = segment.files or ()
    return json.dumps(
        {
            "format": "lance-segment",
            "uri": uri,
            "uuid": segment.uuid,
            "name": segment.name,
            "field": segment.fields[0],
            "dataset_version": segment.dataset_version,
            "fragment_ids": sorted(segment.fragment_ids),
            "index_version": segment.index_version,
            "files": [{"path": file.path, "size_bytes": file.size_bytes} for file in files],
            "index_details": [url, value.hex()],
        }
    )
