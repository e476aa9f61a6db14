"""The DuckDB extension, with `lakedex_search`, `lakedex_join`, `lakedex_query` and `lakedex_info`.

Needs DuckDB 1.5.6 or later. `python -m lakedex.duckdb` prints the extension's path.
"""

import os
from typing import TYPE_CHECKING

from ._errors import InvalidArgumentError
from ._paths import get_library_dir

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

__all__ = ["extension_path", "load"]


def extension_path() -> str:
    """The file to `LOAD` in any DuckDB client."""
    return os.path.join(get_library_dir(), "lakedex.duckdb_extension")


def load(connection: "DuckDBPyConnection") -> "DuckDBPyConnection":
    """Adds the functions to the connection's database, and returns the connection."""
    allowed = connection.execute("SELECT current_setting('allow_unsigned_extensions')").fetchall()
    if allowed != [(True,)]:
        raise InvalidArgumentError(
            "DuckDB signs only the extensions that it distributes; connect with "
            "duckdb.connect(config={'allow_unsigned_extensions': True})"
        )
    path = extension_path().replace("'", "''")
    return connection.execute(f"LOAD '{path}'")


if __name__ == "__main__":
    print(extension_path())
