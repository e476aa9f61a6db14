"""Real passages and queries for keyword search, from Debian's dictionaries and manuals.

A passage is a paragraph of at least five words, and none occurs twice. Each source keeps its own
order. The queries are WordNet's, and their glosses are not among the passages.
"""

import gzip
import html
import json
import random
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from data_sets import DATA

ROWS = 1_000_000
QUERIES = 1000
FOLDER = DATA / "passages"
DOC = Path("/usr/share/doc")
BLOCK_TAGS = re.compile(r"</?(?:p|div|li|d[dt]|tr|h\d|pre|section)\b[^>]*>", re.IGNORECASE)


def read(path: Path) -> str:
    raw = path.read_bytes()
    return (gzip.decompress(raw) if path.suffix in (".gz", ".dz") else raw).decode(errors="ignore")


def paragraphs(paths: Iterable[Path]) -> Iterator[str]:
    for path in sorted(paths):
        text = read(path)
        if path.suffix == ".html":
            blocks = BLOCK_TAGS.split(text.partition("<body")[2])
            yield from (html.unescape(re.sub("<[^>]*>", "", block)) for block in blocks)
        else:
            yield from re.split(r"\n\s*\n", text)


def wordnet() -> list[tuple[str, str]]:
    """Each meaning's first word, and its gloss."""
    files = [Path(f"/usr/share/wordnet/data.{part}") for part in ("noun", "verb", "adj", "adv")]
    lines = [line.partition(" | ") for file in files for line in read(file).splitlines()]
    return [
        (re.sub(r"\(.*", "", fields.split()[4]).replace("_", " "), gloss.strip())
        for fields, _, gloss in lines
        if gloss
    ]


def sources(glosses: list[str]) -> Iterator[str]:
    dictionaries = Path("/usr/share/dictd")
    return chain(
        paragraphs([dictionaries / "gcide.dict.dz", dictionaries / "foldoc.dict.dz"]),
        glosses,
        paragraphs((DOC / "linux-doc-6.1/html/_sources").rglob("*.txt")),
        paragraphs((DOC / "python3.11/html/_sources").rglob("*.txt")),
        paragraphs((DOC / "postgresql-doc-15/html").glob("*.html")),
        paragraphs(Path("/usr/share/perl/5.36/pod").glob("*.pod")),
        paragraphs((DOC / "openjdk-17-jre-headless/api").rglob("*.html")),
        paragraphs([dictionaries / "freedict-eng-deu.dict.dz"]),
    )


def distinct_passages(texts: Iterable[str]) -> Iterator[str]:
    seen = set()
    for text in texts:
        passage = " ".join(text.split())
        if len(re.findall(r"[^\W\d]{2,}", passage)) >= 5 and passage not in seen:
            seen.add(passage)
            yield passage


def make() -> None:
    meanings = wordnet()
    asked = random.Random(0).sample(meanings, 2 * QUERIES)
    several = [word for word, _ in meanings if " " in word]
    queries = {
        "short": [word for word, _ in asked[:QUERIES]],
        "long": [gloss for _, gloss in asked[QUERIES:]],
        "compound": random.Random(0).sample(several, QUERIES),
    }
    held_out = set(queries["long"])
    glosses = [f"{word}: {gloss}" for word, gloss in meanings if gloss not in held_out]
    FOLDER.mkdir(parents=True, exist_ok=True)
    passages = islice(distinct_passages(sources(glosses)), ROWS)
    (FOLDER / "passages.txt").write_text("".join(f"{passage}\n" for passage in passages))
    (FOLDER / "queries.json").write_text(json.dumps(queries))


def load() -> tuple[list[str], dict[str, list[str]]]:
    """The passages, and the queries by their sort. Makes them on first use."""
    if not (FOLDER / "queries.json").exists():
        make()
    passages = (FOLDER / "passages.txt").read_text().split("\n")[:-1]
    return passages, json.loads((FOLDER / "queries.json").read_text())
