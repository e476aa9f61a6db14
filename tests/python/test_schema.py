"""ldx_schema and ldx_options_keys, called as a C program does."""

import ctypes

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.command import BUILD
from support.sample import sample_rows

library = ctypes.CDLL(str(BUILD / "liblakedex.so"))
library.ldx_options_new.restype = ctypes.c_void_p
library.ldx_options_keys.restype = ctypes.POINTER(ctypes.c_char_p)


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    pq.write_table(sample_rows(50), folder / "part-0.parquet")
    return str(folder)


def schema_of(uri, call, keys):
    """The schema, or else the error's message."""
    session, table = ctypes.c_void_p(), ctypes.c_void_p()
    schema, error = ctypes.create_string_buffer(72), ctypes.create_string_buffer(1024)
    options = ctypes.c_void_p(library.ldx_options_new())
    for key, value in keys.items():
        library.ldx_options_add(options, key.encode(), str(value).lower().encode())
    assert library.ldx_session_open(None, ctypes.byref(session), None) == 0
    assert library.ldx_table_open(session, uri.encode(), None, ctypes.byref(table), None) == 0
    status = library.ldx_schema(table, call.encode(), options, schema, error)
    library.ldx_options_free(options)
    library.ldx_table_close(table)
    library.ldx_session_close(session)
    if status != 0:
        return error.raw[4:].rstrip(b"\0").decode()
    return pa.Schema._import_from_c(ctypes.addressof(schema))


@pytest.mark.parametrize(
    ("call", "operands", "keys"),
    [
        ("search", ["embedding"], {"like_row": 1}),
        ("search", ["embedding"], {"like_row": 1, "within": 1, "select": "*"}),
        ("search", ["title"], {"text": "7", "select": "lang"}),
        ("join", ["embedding"], {"select": "price"}),
        ("query", [], {}),
        ("query", [], {"select": "_row_id"}),
        ("query", [], {"count": True, "select": "id"}),
    ],
)
def test_the_schema_is_that_of_the_result(uri, call, operands, keys):
    result = getattr(lakedex.open(uri), call)(*operands, **keys)
    assert schema_of(uri, call, keys) == pa.table(result).schema


def test_wrong_calls(uri):
    assert "only the calls" in schema_of(uri, "table_open", {})
    assert "title" in schema_of(uri, "join", {"select": "titel"})
    assert "unknown option 'limit'" in schema_of(uri, "search", {"limit": 1})
    assert not library.ldx_options_keys(b"serch") and not library.ldx_options_keys(None)
