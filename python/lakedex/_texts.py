"""Keyword queries and relevance labels as the library's options."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from ._errors import InvalidArgumentError

Texts: TypeAlias = str | Iterable[str]
"""The keywords of one query, or of several."""

Labels: TypeAlias = Iterable[int | str] | Mapping[Any, float]
"""The ids of one query's relevant rows, or their grades by id."""


def _as_list(values: Any) -> Any:
    """Arrow's arrays give their own scalars when they are iterated."""
    return values.to_pylist() if hasattr(values, "to_pylist") else values


def _each_text(text: Texts) -> tuple[str, ...]:
    if isinstance(text, str):
        return (text,)
    is_many = isinstance(text, Iterable) and not isinstance(text, (bytes, Mapping))
    texts = tuple(_as_list(text)) if is_many else (text,)
    for one in texts:
        if not isinstance(one, str):
            raise InvalidArgumentError(
                f"`text` is a string, or one for each query, not {type(one).__name__}"
            )
    return texts


def text_keywords(text: Texts | None, column: str | None) -> dict[str, object]:
    if column is not None and not isinstance(column, str):
        raise InvalidArgumentError(
            '`text_column` is a name, or a list in one string: "title^2,body"'
        )
    texts = () if text is None else _each_text(text)
    return {"text": texts, "_has_text": text is not None and not texts, "text_column": column}


def _label_text(labels: Labels) -> str:
    if isinstance(labels, Mapping):
        return json.dumps({str(name): float(grade) for name, grade in labels.items()})
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InvalidArgumentError(
            "`labels` has for each query a list of ids, or a dict of ids and grades"
        )
    return json.dumps([str(name) for name in labels])


def label_texts(labels: Iterable[Labels] | None) -> tuple[str, ...]:
    return () if labels is None else tuple(map(_label_text, _as_list(labels))) or ("[]",)
