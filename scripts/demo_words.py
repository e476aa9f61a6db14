"""The demo's real text: the animals of Princeton's WordNet, with vectors that need no model."""

import os
import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

NOUNS = Path(os.environ.get("WORDNET", "/usr/share/wordnet")) / "data.noun"
ANIMALS = "05"  # Their lexicographer file.
VOCABULARY = 2000
DIMENSION = 64


def read_definitions() -> list[str]:
    definitions = []
    for line in NOUNS.read_text("latin-1").splitlines():
        fields, _, gloss = line.partition(" | ")
        if line[0] != " " and (parts := fields.split())[1] == ANIMALS:
            definitions.append(f"{parts[4].replace('_', ' ')}: {gloss.strip()}")
    return definitions


def embed(texts: list[str]) -> NDArray[np.float32]:
    """By latent semantic analysis: texts are near if their words tend to occur together."""
    words = [set(re.findall("[a-z]+", text.lower())) for text in texts]
    common = Counter(word for own in words for word in sorted(own)).most_common(VOCABULARY)
    places = {word: place for place, (word, _) in enumerate(common)}
    weights = np.zeros((len(texts), VOCABULARY), np.float32)
    for row, own in enumerate(words):
        weights[row, [places[word] for word in own if word in places]] = 1
    weights *= np.log(len(texts) / weights.sum(axis=0))
    _, axes = np.linalg.eigh(weights.T @ weights)
    return np.asarray(weights @ axes[:, -DIMENSION:], np.float32)


def write_animals(path: Path, query: str) -> NDArray[np.float32]:
    """Gives the query's vector."""
    definitions = read_definitions()
    vectors = embed([query, *definitions])
    embedding = pa.FixedSizeListArray.from_arrays(vectors[1:].ravel(), DIMENSION)
    pq.write_table(pa.table({"definition": definitions, "embedding": embedding}), path)
    return vectors[:1]
