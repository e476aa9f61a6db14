"""Rows with several kinds of query each, most of which do not resemble the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import data_sets
import make_data
from make_data import Array

QUERIES = 300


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
        "base": chosen[QUERIES : QUERIES + rows],
        "rows": chosen[:QUERIES],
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
        "means": queries[: 3 * QUERIES].reshape(3, QUERIES, -1).mean(0),
        "noisy": own + random.normal(0, base[:10_000].std(), own.shape).astype(np.float32),
        "dimmed": own * np.float32(0.4),
        "halves": own * (np.arange(own.shape[1]) < own.shape[1] // 2),
    }


def sift() -> dict[str, Array]:
    data = data_sets.load("sift", 200_000)
    return altered(data.base(), data.queries)


MAKERS: dict[str, Callable[[], dict[str, Array]]] = {
    "minilm": lambda: passages(make_data.MINILM, 40_000),
    "e5": lambda: passages("intfloat/e5-small-v2", 20_000, "passage: ", "query: "),
    "fashion": lambda: altered(*make_data.fashion()[:2]),
    "sift": sift,
}


def load(name: str) -> Workload:
    """Makes it on first use."""
    path = data_sets.DATA / "recall" / f"{name}.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, allow_pickle=False, **MAKERS[name]())
    arrays = dict(np.load(path))
    return Workload(arrays.pop("base"), arrays)
