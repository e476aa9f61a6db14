"""A pyarrow expression as SQL text with parameters.

pyarrow's own way out, Substrait, lacks its string functions, and takes twice as long with each
term of an OR. So this reads the form that it pickles: an Arrow file whose one row holds the
literals and options, and whose metadata lists the steps of a walk over the expression.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from ._errors import InvalidArgumentError

_OPERATORS = {
    "and_kleene": "AND",
    "or_kleene": "OR",
    "equal": "=",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "//",
}
_FORMS = {
    "invert": "(NOT {})",
    "is_valid": "({} IS NOT NULL)",
    "negate": "negate({})",
    "abs": "abs({})",
    "is_nan": "isnan({})",
    "utf8_lower": "lower({})",
    "utf8_upper": "upper({})",
    "utf8_length": "length({})",
    "list_value_length": "length({})",
    "coalesce": "coalesce({})",
}
_TEXT_TESTS = {
    "match_substring": "contains",
    "starts_with": "starts_with",
    "ends_with": "ends_with",
}
_CASTS = {"double": "DOUBLE", "float": "FLOAT", "date32[day]": "DATE"}
_EVERY_OCCURRENCE = 2  # of map_lookup, which then gives a list


@dataclass
class _Call:
    name: str
    arguments: list[str] = field(default_factory=list)
    options: Any = None


def as_sql(expression: Any) -> tuple[str, dict[str, object]]:
    pa = import_module("pyarrow")
    try:
        file = pa.ipc.open_file(expression.__reduce__()[1][0])
    except pa.ArrowException as failure:
        raise InvalidArgumentError(
            f"the pyarrow expression cannot be read ({failure}); name each field"
        ) from None
    writer = _Writer()
    return writer.write(_steps(file.schema), file.get_batch(0)), writer.values


def _steps(schema: Any) -> Iterator[tuple[str, str]]:
    """The schema's metadata, from its flatbuffer: pyarrow's dict would drop the repeated keys."""
    data = schema.serialize().to_pybytes()[8:]

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, data, at)[0])

    def follow(at: int) -> int:
        return at + number("<I", at)

    def member(table: int, slot: int) -> int:
        return follow(table + number("<H", table - number("<i", table) + 4 + 2 * slot))

    def text(at: int) -> str:
        return str(data[at + 4 : at + 4 + number("<I", at)].decode())

    pairs = member(member(follow(0), 2), 2)  # Message.header, and its Schema.custom_metadata
    for at in range(number("<I", pairs)):
        pair = follow(pairs + 4 + 4 * at)
        yield text(member(pair, 0)), text(member(pair, 1))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _refusal(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{what} is not supported in a pyarrow expression")


class _Writer:
    """No value goes into the text: each becomes a parameter."""

    def __init__(self) -> None:
        self.values: dict[str, object] = {}

    def write(self, steps: Iterator[tuple[str, str]], row: Any) -> str:
        calls = [_Call("")]
        for kind, value in steps:
            if kind == "call":
                calls.append(_Call(value.removesuffix("_checked")))
            elif kind == "options":
                calls[-1].options = row.column(int(value))[0]
            elif kind == "literal":
                calls[-1].arguments.append(self._literal(row.column(int(value))[0]))
            elif kind == "field_ref":
                calls[-1].arguments.append(_quoted(value))
            elif kind == "nested_field_ref":
                names = [_quoted(next(steps)[1]) for _ in range(int(value))]
                calls[-1].arguments.append(".".join(names))
            elif calls[-1].name == calls[-2].name in ("and_kleene", "or_kleene"):
                inner = calls.pop()  # a chain of any length needs no parentheses
                if calls[-1].arguments:
                    calls[-1].arguments += inner.arguments
                else:
                    calls[-1].arguments = inner.arguments
            else:
                done = self._call(calls.pop())
                calls[-1].arguments.append(done)
        return calls[0].arguments[0]

    def _parameter(self, value: object) -> str:
        name = str(len(self.values) + 1)
        self.values[name] = value
        return f"${name}"

    def _literal(self, scalar: Any) -> str:
        cast = _CASTS.get(str(scalar.type))
        return self._parameter(scalar) + (f"::{cast}" if cast else "")

    def _call(self, call: _Call) -> str:
        name, arguments, options = call.name, call.arguments, call.options
        if name in _OPERATORS:
            return "(" + f" {_OPERATORS[name]} ".join(arguments) + ")"
        if name in _FORMS:
            return _FORMS[name].format(", ".join(arguments))
        if name == "is_null":
            nan_counts = options is not None and options["nan_is_null"].as_py()
            subject = f"coalesce(isnan({arguments[0]}), TRUE)"
            return subject if nan_counts else f"({arguments[0]} IS NULL)"
        if name == "is_in":
            return f"({arguments[0]} = ANY({self._parameter(options['value_set'].values)}))"
        if name == "match_like" or name in _TEXT_TESTS:
            return self._text_test(name, arguments[0], options)
        if name == "list_element":
            return f"{arguments[0]}[{arguments[1]} + 1]"
        if name == "map_lookup" and options["occurrence"].as_py() != _EVERY_OCCURRENCE:
            return f"{arguments[0]}[{self._parameter(options['query_key'])}]"
        if name == "struct_field":
            return arguments[0] + _path(options["field_ref"].as_py())
        if name == "cast" and (type := str(options["to_type"].type)) in ("double", "float"):
            return f"{arguments[0]}::{_CASTS[type]}"
        raise _refusal(f"this use of '{name}'" if name in ("cast", "map_lookup") else f"'{name}'")

    def _text_test(self, name: str, text: str, options: Any) -> str:
        pattern, ignores_case = self._parameter(options["pattern"]), options["ignore_case"].as_py()
        if name == "match_like":
            return f"({text} {'ILIKE' if ignores_case else 'LIKE'} {pattern} ESCAPE '\\')"
        if ignores_case:
            text, pattern = f"lower({text})", f"lower({pattern})"
        return f"{_TEXT_TESTS[name]}({text}, {pattern})"


def _path(dotted: str) -> str:
    """Arrow writes .a.b, with a backslash before a dot or a bracket in a name, or else [0]."""
    step = r"\.((?:[^.\[\\]|\\.)*)"
    if not re.fullmatch(f"(?:{step})+", dotted):
        raise _refusal("a struct's field by its number")
    return "".join(
        "." + _quoted(re.sub(r"\\(.)", r"\1", name)) for name in re.findall(step, dotted)
    )
