"""Rows of made-up text, and a plain BM25 to hold searches to."""

import math
from collections import Counter
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from .tables import make_rows

WORDS = ["".join(letters) for letters in product("bdfgkl", "aeiou", "mnprst", ["", "o", "ix"])]


def made_up_texts(count, seed, *, longest=30, words=WORDS):
    """With words as unevenly common as real ones, and a few values that are null or have none."""
    random = np.random.default_rng(seed)
    chances = 1 / np.arange(1, len(words) + 1)
    lengths = random.integers(0, longest + 1, count)
    drawn = np.array(words, object)[
        random.choice(len(words), lengths.sum(), p=chances / chances.sum())
    ]
    texts = [" ".join(own) for own in np.split(drawn, np.cumsum(lengths)[:-1])]
    return pa.array(texts, pa.string(), mask=random.random(count) < 0.03)


def text_rows(count, first_id=0, seed=None, **keywords):
    """The rows of `make_rows`, with a `title` and a `body`."""
    seed = first_id if seed is None else seed
    rows = make_rows(count, first_id=first_id, **keywords)
    rows = rows.append_column("title", made_up_texts(count, [seed, 1], longest=4))
    return rows.append_column("body", made_up_texts(count, [seed, 2]))


def count_in(words, pattern):
    """How often a word, a prefix* or a phrase of those occurs."""
    *first, last = pattern.split()
    return sum(
        word.startswith(last[:-1]) if last[-1] == "*" else word == last
        for at, word in enumerate(words[len(first) :])
        if words[at : at + len(first)] == first
    )


class Reference:
    """BM25 over rows that have `_row_id`, for text that is words with spaces between."""

    def __init__(self, rows):
        self.rows = rows
        self.ids = rows["_row_id"].to_pylist()
        self.words = {}

    def pattern_scores(self, column, pattern):
        if column not in self.words:
            self.words[column] = [(text or "").split() for text in self.rows[column].to_pylist()]
        texts = self.words[column]
        rows = sum(map(bool, texts))
        mean = sum(map(len, texts)) / max(rows, 1)
        is_word = pattern.isalnum()
        counts = [words.count(pattern) if is_word else count_in(words, pattern) for words in texts]
        having = sum(map(bool, counts))
        rarity = math.log(1 + (rows - having + 0.5) / (having + 0.5))
        return {
            id: rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * len(words) / mean))
            for id, words, count in zip(self.ids, texts, counts, strict=True)
            if count
        }

    def scores(self, columns, optional=(), required=(), excluded=()):
        """By row id. `columns` is a name, or names and weights."""
        weights = {columns: 1} if isinstance(columns, str) else columns

        def of(pattern):
            summed = Counter()
            for column, weight in weights.items():
                for id, score in self.pattern_scores(column, pattern).items():
                    summed[id] += weight * score
            return summed

        total = Counter()
        for pattern in [*optional, *required]:
            total.update(of(pattern))
        kept = set(total).intersection(*map(of, required)).difference(*map(of, excluded))
        return {id: total[id] for id in kept}


def ranking(scores):
    """Best first, and ties by row id."""
    return sorted(scores, key=lambda id: (-np.float32(scores[id]), id))


def found(hits, query=0):
    count = hits.counts[query]
    return hits.row_ids.tolist()[query][:count], hits.scores.tolist()[query][:count]


def assert_best(hits, scores, k=10, *, offset=0, query=0):
    ids, given = found(hits, query)
    assert ids == ranking(scores)[offset : offset + k]
    assert given == pytest.approx([scores[id] for id in ids], rel=1e-6)


# The text, the keywords of the search, and what the reference takes them for.
SEARCHES = [
    ("bam", {}, {"optional": ["bam"]}),
    ("Bamo, lutix; ban BAM bam!", {}, {"optional": ["bamo", "lutix", "ban", "bam", "bam"]}),
    (" ".join(WORDS[::20]), {}, {"optional": WORDS[::20]}),
    ("bam banix bar", {"match": "all"}, {"required": ["bam", "banix", "bar"]}),
    ("bam bamo", {"match": "phrase"}, {"optional": ["bam bamo"]}),
    ("bam bam bamo", {"match": "phrase"}, {"optional": ["bam bam bamo"]}),
    (
        'du* +bamo -"bam bam" "bam be*" nothing',
        {"operators": True},
        {"optional": ["du*", "bam be*"], "required": ["bamo"], "excluded": ["bam bam"]},
    ),
]


def assert_searches(table, rows, column="body"):
    """Gives the number of rows that no index covered."""
    reference = Reference(rows)
    for text, keywords, meaning in SEARCHES:
        hits = table.search(column, text=text, **keywords)
        assert hits.counts[0] > 0
        assert_best(hits, reference.scores(column, **meaning))
    return hits.report["rows_scanned_exactly"]
