"""Rows with several kinds of query each, most of which do not resemble the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import data_sets
import make_data
from make_data import Array

QUERIES = 1000
TUNED_QUERIES = 200  # the stop rule is fitted on these first ones of some kinds
UNTUNED_KINDS = ("sentences", "noisy")
METRICS = {
    "minilm": ["cosine", "dot"],
    "e5": ["cosine", "l2"],
    "fashion": ["l2"],
    "sift": ["l2", "cosine", "dot"],
    "normal": ["l2", "dot"],
    "blobs": ["l2"],
    "copies": ["cosine"],
    "long": ["l2", "dot"],
    "filled": ["l2"],
    "offset": ["l2", "cosine"],
    "tiny": ["dot"],
    "prices": ["l2"],
}
HARDEST = {"minilm": "words", "e5": "words", "fashion": "means", "sift": "means"}


@dataclass
class Workload:
    rows: Array
    queries: dict[str, Array]  # by kind; those called "rows" are held-out rows


def wordnet_terms() -> list[str]:
    lines = Path("/usr/share/wordnet/index.noun").read_text("latin-1").splitlines()
    return [line.split()[0].replace("_", " ") for line in lines if line[0].isalpha()]


def passages(model: str, rows: int, as_passage: str = "", as_query: str = "") -> dict[str, Array]:
    """WordNet's definitions, with questions, bare words and example sentences as queries."""
    random = np.random.default_rng(1)
    glosses = sorted(set(make_data.wordnet_glosses()))
    definitions = sorted({gloss.partition('; "')[0] for gloss in glosses})
    examples = sorted({gloss.split('"')[1] for gloss in glosses if gloss.count('"') > 1})
    chosen = [as_passage + definitions[at] for at in random.permutation(len(definitions))]
    terms = random.choice(wordnet_terms(), 2 * QUERIES, replace=False)
    texts = {
        "base": chosen[:rows],
        "rows": chosen[-QUERIES:],
        "questions": [f"{as_query}what is {term}?" for term in terms[:QUERIES]],
        "words": [as_query + term for term in terms[QUERIES:]],
        "sentences": [as_query + text for text in random.choice(examples, QUERIES, replace=False)],
    }
    return {kind: make_data.embed_sentences(some, model) for kind, some in texts.items()}


def altered(base: Array, queries: Array) -> dict[str, Array]:
    """Held-out rows, their means, and rows that are noisy, dimmed or half blank."""
    random = np.random.default_rng(1)
    own = queries[:QUERIES]
    return {
        "base": base,
        "rows": own,
        "means": own[random.integers(0, QUERIES, (3, QUERIES))].mean(0),
        "noisy": own + random.normal(0, base[:10_000].std(), own.shape).astype(np.float32),
        "dimmed": own * np.float32(0.4),
        "halves": own * (np.arange(own.shape[1]) < own.shape[1] // 2),
    }


def sift() -> dict[str, Array]:
    data = data_sets.load("sift", 200_000)
    return altered(data.base(), data.queries)


def blobs(dimension: int, count: int, spread: float, size: int = 40_000) -> dict[str, Array]:
    """Made-up rows round `count` centres, as people try a library with."""
    random = np.random.default_rng(1)
    centres = random.normal(0, 1, (count, dimension))[random.integers(0, count, size + QUERIES)]
    rows = (centres + random.normal(0, spread, centres.shape)).astype(np.float32)
    return altered(rows[QUERIES:], rows[:QUERIES])


def curved() -> dict[str, Array]:
    """A bent surface of 16 dimensions among 80."""
    random = np.random.default_rng(1)
    places = random.normal(0, 1, (25_000 + QUERIES, 16))
    rows = np.sin(places @ random.normal(0, 0.3, (16, 80)) + np.arange(80)).astype(np.float32)
    return altered(rows[QUERIES:], rows[:QUERIES])


def copies() -> dict[str, Array]:
    """Each row a dozen times, all but alike."""
    random = np.random.default_rng(1)
    data = load("minilm")
    rows = data.rows[random.integers(0, 3000, 36_000)]
    return {"base": rows + random.normal(0, 1e-3, rows.shape).astype(np.float32), **data.queries}


def odd(change: Callable[[Array], Array], queries_too: bool = False) -> dict[str, Array]:
    """Part of `sift`, spoilt."""
    data = load("sift")
    queries = {kind: data.queries[kind] for kind in ("rows", "means")}
    changed = {kind: change(some) for kind, some in queries.items()}
    return {"base": change(data.rows[:20_000]), **(changed if queries_too else queries)}


def one_row(rows: Array, times: float, plus: float) -> Array:
    return np.vstack([rows[:1] * np.float32(times) + np.float32(plus), rows[1:]])


def prices() -> dict[str, Array]:
    """Eight one-hot features, a small measure and an unscaled price."""
    random = np.random.default_rng(1)
    one_hot = np.eye(8)[random.integers(0, 8, (21_000, 8))].reshape(21_000, -1)[:, 2:]
    numbers = [random.normal(0, 1, 21_000), random.lognormal(6, 1, 21_000)]
    rows = np.column_stack([one_hot, *numbers]).astype(np.float32)
    return {kind: altered(rows[1000:], rows[:1000])[kind] for kind in ("base", "rows", "means")}


MAKERS: dict[str, Callable[[], dict[str, Array]]] = {
    "minilm": lambda: passages(make_data.MINILM, 40_000),
    "e5": lambda: passages("intfloat/e5-small-v2", 20_000, "passage: ", "query: "),
    "fashion": lambda: altered(*make_data.fashion()[:2]),
    "sift": sift,
    "normal": lambda: blobs(64, 1, 10),
    "blobs": lambda: blobs(96, 50, 0.4),
    "flat": lambda: blobs(8, 10, 0.5),
    "small": lambda: blobs(20, 1, 10, 5000),
    "curved": curved,
    "copies": copies,
    "long": lambda: odd(lambda rows: one_row(rows, 1000, 0)),
    "filled": lambda: odd(lambda rows: one_row(rows, 0, -9999)),
    "offset": lambda: odd(lambda rows: rows / 100 + 10_000, queries_too=True),
    "tiny": lambda: odd(lambda rows: rows * np.float32(1e-7), queries_too=True),
    "prices": prices,
}


def load(name: str) -> Workload:
    """Makes it on first use."""
    path = data_sets.DATA / "recall" / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, allow_pickle=False, **MAKERS[name]())
    arrays = dict(np.load(path))
    return Workload(arrays.pop("base"), arrays)


def write_table(rows: Array, path: Path, as_lance: bool = False) -> Path:
    """Column `v`, and two to filter by: `draw` at random, and `topic` by where a row lies."""
    import lance
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(1)
    along = rows @ (rows[5] - rows[11])
    draw = random.random(len(rows))
    # A few rows from everywhere are among those of the first topics.
    topic = np.where(draw > 0.996, 0, np.argsort(np.argsort(along)) / len(rows))
    vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    table = pa.table({"v": vectors, "draw": draw, "topic": topic})
    if as_lance:
        lance.write_dataset(table, path)
    else:
        path.mkdir(parents=True)
        pq.write_table(table, path / "rows.parquet", compression="none", use_dictionary=False)
    return path
