from pathlib import Path

PACKAGE = Path(__file__).parent


def get_include() -> str:
    """The folder that holds `lakedex/lakedex.h` and `lakedex/plugin.h`, for a compiler's `-I`."""
    return str(PACKAGE / "include")


def get_library_dir() -> str:
    """The folder that holds `liblakedex.so`, for a linker's `-L` and `-rpath`."""
    return str(PACKAGE / "lib")
