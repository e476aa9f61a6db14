"""The first rows of a result, for a terminal or a notebook."""

from typing import Any

ROWS = 10
_CELL_WIDTH = 40
_LIST_ITEMS = 4


def amount(count: int, one: str, several: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        items = [*map(_text, value[:_LIST_ITEMS]), *["..."][: len(value) > _LIST_ITEMS]]
        return f"[{', '.join(items)}]"
    return str(value)


def _cell(value: object) -> str:
    text = _text(value)[: _CELL_WIDTH + 1]
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def _lines(head: Any, length: int | None) -> list[list[str]]:
    """The heading, the rows, and a row of dots if there are more."""
    columns = [[_cell(value) for value in column.to_pylist()] for column in head.columns]
    lines = [list(map(_cell, head.column_names)), *map(list, zip(*columns, strict=True))]
    return lines if length == head.num_rows else [*lines, ["..."] * head.num_columns]


def as_text(title: str, head: Any, length: int | None) -> str:
    lines = _lines(head, length)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ("  ".join(map(str.rjust, line, widths)) for line in lines)
    return "\n".join([f"<{title}>", *rows])


def as_html(title: str, head: Any, length: int | None) -> str:
    from html import escape  # A new process should answer soon.

    def row(line: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in line) + "</tr>"

    heading, *lines = _lines(head, length)
    body = "".join(row(line, "td") for line in lines)
    return (
        f"<table><caption>{escape(title)}</caption>"
        f"<thead>{row(heading, 'th')}</thead><tbody>{body}</tbody></table>"
    )
