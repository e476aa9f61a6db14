"""optimize merges in tiers, so that many appends rewrite few bytes."""

import math

import numpy as np
import pytest

import lakedex
from support.builds import ALL_LISTS, only_index
from support.folder import FolderTable
from support.lance import LanceTable
from support.paimon import PaimonTable
from support.tables import clustered_vectors, make_rows, nearest, recall


@pytest.mark.parametrize("format", [LanceTable, FolderTable, PaimonTable])
def test_bytes_written_over_many_appends_grow_as_n_log_n(format, tmp_path):
    first, step, appends, dimension = 16_000, 250, 32, 256
    stock = format.create(tmp_path, make_rows(first, dimension=dimension))
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 16})
    (large,) = only_index(stock.uri)["segments"]
    written, lifetime = {}, 0
    for append in range(appends):
        stock.append(make_rows(step, first_id=first + append * step, dimension=dimension))
        table.optimize()
        segments = only_index(stock.uri)["segments"]
        assert len(segments) <= 4
        written |= {s["id"]: s["bytes"] for s in segments if s["id"] != large["id"]}
        lifetime += large in segments
    assert lifetime >= first / 4 / step - 2
    size = only_index(stock.uri)["bytes"]
    assert sum(written.values()) < (size - large["bytes"]) * math.log2(appends) + size

    assert len(segments) > 1
    queries = clustered_vectors(4, dimension, seed=99)
    truth, _ = nearest(stock.read(), queries, 10)
    hits = table.search("embedding", queries, options=ALL_LISTS)
    assert recall(np.asarray(hits.row_ids), truth) == 1
    if format is LanceTable:
        assert recall(stock.search("embedding", queries, 10, options={"nprobes": 16}), truth) == 1
