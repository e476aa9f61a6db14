"""Checks that every #include points at a folder that its file is allowed to see."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["base", "simd", "store", "format", "expr", "index", "table", "engine"]
# Outside src/, a folder sees itself and one public header.
PUBLIC_HEADER = dict.fromkeys(["cli", "duckdb", "java", "python"], "lakedex.h") | {
    "plugins": "plugin.h"
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def visible_to(path: Path) -> list[Path]:
    top, layer = path.parts[:2]
    if top in PUBLIC_HEADER:
        return [Path(top), Path("include/lakedex", PUBLIC_HEADER[top])]
    lower = LAYERS[: LAYERS.index(layer) + 1]
    if layer == "table":
        lower.remove("index")
    return [Path("include"), *(Path("src", name) for name in lower)]


def resolve(root: Path, source: Path, name: str) -> Path | None:
    """The project's header that an include names, or None for a system header."""
    for folder in (source.parent, source.parts[0], "src", "include"):
        header = (root / folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header.relative_to(root)
    return None


def violations(root: Path) -> Iterator[str]:
    for top in ("src", *PUBLIC_HEADER):
        for file in sorted((root / top).rglob("*.[ch]")):
            source = file.relative_to(root)
            allowed = visible_to(source)
            for number, line in enumerate(file.read_text().splitlines(), 1):
                include = INCLUDE.match(line)
                header = resolve(root, source, include[1]) if include else None
                if header and not any(header.is_relative_to(place) for place in allowed):
                    yield f"{source}:{number}: may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path.cwd().resolve())) or None)
