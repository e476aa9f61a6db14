"""Lucene, tantivy and pylance, each with word positions, and without stems or stop words."""

import json
import re
import subprocess
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from data_sets import SCRATCH
from harness import K

LUCENE = Path(__file__).parents[1] / "build" / "lucene"
Hits = list[list[int]]
Search = Callable[[str, str], Any]
"""From a way to match and a text, to the best rows."""


def lines_file(name: str, texts: list[str]) -> Path:
    path = SCRATCH / f"{name}.txt"
    path.write_text("".join(f"{text}\n" for text in texts))
    return path


def run_lucene(*arguments: object) -> list[Any]:
    java = [LUCENE / "bin" / "java", "--add-modules=jdk.incubator.vector", "-XX:+UseParallelGC"]
    program = ["-cp", LUCENE / "jars" / "*", Path(__file__).parent / "lucene" / "LuceneBench.java"]
    words = list(map(str, [*java, "--enable-native-access=ALL-UNNAMED", *program, *arguments]))
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def build_lucene(index: Path, passages: list[str]) -> float:
    return float(run_lucene("build", index, lines_file("passages", passages))[0])


def search_lucene(index: Path, searches: list[tuple[str, list[str]]]) -> list[tuple[float, Hits]]:
    """For each way to match and its texts: the seconds that they take, and their hits.

    All run twice over, since the compiler goes on changing code that they share.
    """
    arguments: list[object] = []
    for number, (match, texts) in enumerate(searches):
        arguments += [match, lines_file(f"queries{number}", texts)]
    results = [(seconds, hits) for seconds, hits in run_lucene("search", index, *arguments * 2)]
    return list(map(min, results, results[len(searches) :]))


def build_tantivy(index: Path, passages: list[str], memory: int) -> float:
    """Its documents are made before the clock starts."""
    tantivy = import_module("tantivy")
    schema = tantivy.SchemaBuilder().add_text_field("body", stored=False).build()
    documents = [tantivy.Document(body=[passage]) for passage in passages]
    index.mkdir()
    start = time.perf_counter()
    writer = tantivy.Index(schema, path=str(index)).writer(memory)
    for document in documents:
        writer.add_document(document)
    writer.commit()
    seconds = time.perf_counter() - start
    writer.wait_merging_threads()
    return seconds


def open_tantivy(index: Path) -> Search:
    opened = import_module("tantivy").Index.open(str(index))
    searcher = opened.searcher()

    def search(match: str, text: str) -> Any:
        words = re.sub(r"[\W_]+", " ", text.lower())
        query = opened.parse_query(
            f'"{words}"' if match == "phrase" else words,
            ["body"],
            conjunction_by_default=match == "all",
        )
        return searcher.search(query, K, count=False).hits

    return search


def build_pylance(path: Path) -> None:
    import lance

    plain: Any = {"with_position": True, "stem": False, "remove_stop_words": False}
    lance.dataset(path).create_scalar_index("body", "INVERTED", **plain)


def open_pylance(path: Path) -> Search:
    import lance
    from lance.query import FullTextOperator, MatchQuery, PhraseQuery

    dataset = lance.dataset(path)

    def search(match: str, text: str) -> Any:
        operator = FullTextOperator.AND if match == "all" else FullTextOperator.OR
        query = (
            PhraseQuery(text, "body")
            if match == "phrase"
            else MatchQuery(text, "body", operator=operator)
        )
        return dataset.to_table(["_score"], full_text_query=query, limit=K, with_row_id=True)

    return search
