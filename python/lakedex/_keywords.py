"""Python's values as the library's option keys and their text."""

import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TypeAlias, TypedDict

from ._errors import InvalidArgumentError

Path: TypeAlias = str | os.PathLike[str]
Duration: TypeAlias = timedelta | float | str
Paths: TypeAlias = Path | Iterable[Path]

Options: TypeAlias = Mapping[str, object]
"""The command's `-o name=value`."""

StorageOptions: TypeAlias = Mapping[str, str | float | bool | None]
"""The command's `--storage name=value`."""

CatalogOptions: TypeAlias = Mapping[str, str | bool | os.PathLike[str] | None]
"""The command's `--catalog-option name=value`."""

Partition: TypeAlias = Mapping[str, object] | str | Iterable[str]
"""{"day": "2024-05-01"}, or the command's "day=2024-05-01" once or several times."""


class BuildKeywords(TypedDict, total=False):
    """The keywords of `Table.build_index` and `Table.plan_index`."""

    type: str | None
    metric: str | None
    name: str | None
    shard_rows: int | None
    tasks: int | None
    partition: Partition | None
    replace: bool
    if_latest: bool
    sidecar: bool
    native: bool
    explain: bool
    options: Options | None


def path_bytes(path: Path) -> bytes:
    return os.fsencode(os.path.expanduser(path))


def optional_path(path: Path | None) -> bytes | None:
    return None if path is None else path_bytes(path)


def each_path(paths: Paths | None) -> tuple[Path, ...]:
    return (paths,) if isinstance(paths, (str, os.PathLike)) else tuple(paths or ())


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def items(values: Partition | None) -> tuple[str, ...]:
    """The value of a key that is added once for each item."""
    if values is None:
        return ()
    if isinstance(values, Mapping):
        return tuple(f"{key}={_text(value)}" for key, value in values.items())
    return (values,) if isinstance(values, str) else tuple(values)


def partitions(partition: Partition | None) -> tuple[str, ...]:
    if (named := items(partition)) or partition is None:
        return named
    raise InvalidArgumentError("partition is empty; give None if every partition is meant")


def add_prefixed(keywords: dict[str, object], prefix: str, options: Options) -> None:
    if not isinstance(options, (dict, Mapping)):  # a dict is the quicker test
        raise InvalidArgumentError(
            f"options are a dict of names and values, not {type(options).__name__}"
        )
    for name, value in options.items():
        if value is not None:
            keywords[f"{prefix}.{name}"] = value if type(value) is int else _text(value)


def prefixed(prefix: str, options: Options | None) -> dict[str, object]:
    keywords: dict[str, object] = {}
    if options is not None:
        add_prefixed(keywords, prefix, options)
    return keywords


def build_keywords(given: BuildKeywords) -> dict[str, object]:
    for name in given:
        if name not in BuildKeywords.__annotations__:
            raise InvalidArgumentError(
                f"a build has no keyword '{name}', only {', '.join(BuildKeywords.__annotations__)}."
                " Give an index type's options as options={'nlist': 64}, and threads and memory to"
                " lakedex.open"
            )
    return {
        **given,
        "partition": partitions(given.get("partition")),
        "options": None,
        **prefixed("option", given.get("options")),
    }


def seconds(duration: Duration | None) -> float | str | None:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration
