"""Plans, tasks and segments: small immutable values that pickle and are JSON."""

from collections.abc import Callable
from functools import cached_property
from typing import Self, TypeAlias

from . import _native
from ._errors import InvalidArgumentError
from ._session import Session

Progress: TypeAlias = Callable[[str, int, int], object]
"""Called with (stage, done, total); total is 0 when unknown. An exception cancels the call."""


class _Document:
    # Not a dataclass: that module is slow to import, and a new process should answer soon.
    def __init__(self, json: str) -> None:
        self._json = json

    def to_json(self) -> str:
        """The text that `from_json` and the command read."""
        return self._json

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.to_json() == self._json

    def __hash__(self) -> int:
        return hash(self._json)

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (self._json,)

    def __repr__(self) -> str:
        return f"<lakedex.{type(self).__name__}: {len(self._json)} bytes of JSON>"


class Segment(_Document):
    """Describes index files that are written but belong to no version until they are committed."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(_native.segment_check(text))


class Task(_Document):
    """The work for one segment. Its JSON is a plan that holds this task alone."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        tasks = _native.plan_tasks(text)
        if len(tasks) != 1:
            raise InvalidArgumentError(
                f"this is a plan of {len(tasks)} tasks, not one task; use Plan.from_json"
            )
        return cls(tasks[0])

    def run(self, session: Session | None = None, *, progress: Progress | None = None) -> Segment:
        """Writes the segment, on any machine that reaches the table. Safe to run again."""
        handle = (session or Session())._handle
        return Segment(_native.segment_build(handle, self._json, progress))


class Plan(_Document):
    """Independent tasks on one version of a table. It has none when there is nothing to do."""

    @classmethod
    def from_json(cls, text: str) -> Self:
        _native.plan_tasks(text)
        return cls(text)

    @cached_property
    def tasks(self) -> tuple[Task, ...]:
        return tuple(map(Task, _native.plan_tasks(self._json)))
