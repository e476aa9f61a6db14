"""Hybrid searches against a fusion of their halves, and `eval` against measures worked out here."""

import json
import math
from collections import Counter

import pytest

import lakedex
from support.tables import clustered_vectors, nearest, table_format
from support.texts import Reference, assert_best, found, ranking, text_rows

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")

VECTORS = clustered_vectors(3, seed=77)
TEXTS = ["bam dim", "gos lut ban", "nothing"]
EVERY_LIST = {"nprobe": 1000}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    stock = table_format("parquet").create(tmp_path_factory.mktemp("hybrid"), text_rows(2000))
    table = lakedex.open(stock.uri)
    table.build_index("embedding", type="ivf-flat")
    table.build_index("body", type="text")
    stock.append(text_rows(300, 2000))
    return stock


@pytest.fixture(scope="module")
def table(stock):
    return lakedex.open(stock.uri)


def fused(rows, query, *, weight=None, passing=None, depth=100):
    scores = Reference(rows).scores("body", TEXTS[query].split())
    passing = rows if passing is None else passing
    allowed = set(passing["_row_id"].to_pylist())
    by_text = [id for id in ranking(scores) if id in allowed][:depth]
    (near,), (distances,) = nearest(passing, VECTORS[query : query + 1], depth)
    total = Counter()
    for at, id in enumerate(near):
        share = (distances[-1] - distances[at]) / (distances[-1] - distances[0])
        total[int(id)] += 1 / (61 + at) if weight is None else (1 - weight) * share
    for at, id in enumerate(by_text):
        total[id] += 1 / (61 + at) if weight is None else weight * scores[id] / scores[by_text[0]]
    return total


def search(table, **keywords):
    return table.search(
        "embedding", VECTORS, text=TEXTS, text_column="body", options=EVERY_LIST, **keywords
    )


def test_reciprocal_rank(table, stock):
    hits = search(table, explain=True, select="id")
    for query in range(3):
        assert_best(hits, fused(stock.read(), query), query=query)
    report = hits.report
    assert (report["index"], report["text"]["segments_searched"]) == ("ivf-flat", 1)
    assert report["explain"][-1] == "the best 100 rows of each half are fused by reciprocal rank"
    assert hits.to_arrow().schema.names == ["_query", "_row_id", "_score", "id"]


@pytest.mark.parametrize("weight", [0, 0.3, 1])
def test_weighted_scores(table, stock, weight):
    hits = search(table, text_weight=weight)
    for query in range(2):
        scores = fused(stock.read(), query, weight=weight)
        ids, given = found(hits, query)
        assert ids == ranking(scores)[:10]
        assert given == pytest.approx([scores[id] for id in ids], abs=1e-4)


def test_the_filter_is_worked_out_once_for_both_halves(table, stock):
    rows = stock.read()
    hits = search(table, where="price < 300", explain=True)
    passing = rows.filter([price < 300 for price in rows["price"].to_pylist()])
    assert_best(hits, fused(rows, 0, passing=passing))
    alone = table.search("body", text="bam", where="price < 300", explain=True).report["explain"]
    assert "price" in alone[0] and hits.report["explain"].count(alone[0]) == 1
    assert len(search(table, where="price < 0")) == 0


def test_pages_and_many_rows(table, stock):
    rows = stock.read()
    assert_best(search(table, k=20, offset=30), fused(rows, 0), 20, offset=30)
    assert_best(search(table, k=300), fused(rows, 1, depth=300), 300, query=1)
    assert list(search(table, k=10_000).counts) == [2300] * 3


def test_groups(table, stock):
    rows = stock.read()
    scores = fused(rows, 0)
    groups = dict(zip(rows["_row_id"].to_pylist(), rows["category"].to_pylist(), strict=True))
    firsts = {groups[id]: id for id in reversed(ranking(scores))}.values()
    hits = search(table, group_by="category", k=3, offset=1)
    assert_best(hits, {id: scores[id] for id in firsts}, 3, offset=1)
    assert list(search(table, group_by="category").counts) == [4] * 3


def test_like_a_row(table):
    keywords = {"like_row": 5, "text": "nothing", "text_column": "title^2,body", "k": 2}
    with_self, _ = found(table.search("embedding", **keywords))
    without, _ = found(table.search("embedding", exclude_self=True, **keywords))
    assert with_self == [5, without[0]]


def test_the_command(cli, stock):
    vector = ",".join(map(str, VECTORS[0]))
    flags = ["--vector", vector, "--text", TEXTS[0], "-o", "nprobe=1000", "-o", "language=none"]
    rows = cli.rows("search", stock.uri, "embedding", *flags, "--text-column", "body")
    assert [row["_row_id"] for row in rows] == ranking(fused(stock.read(), 0))[:10]
    assert "needs --text-column" in cli("search", stock.uri, "embedding", *flags, status=2).stderr


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"text": "bam"}, "one text for each query vector, not 1 for 3"),
        ({"text_weight": 2}, "text_weight"),
        ({"within": 3}, "by vectors alone"),
        ({"text": None}, "`text_column` needs `text`"),
        ({"text_column": ["body"]}, "title\\^2,body"),
        ({"options": {"nprobes": 1}}, "did you mean 'nprobe'"),
    ],
)
def test_a_wrong_call(table, keywords, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.search("embedding", VECTORS, **{"text": TEXTS, "text_column": "body"} | keywords)


def measures(hits, labels):
    sums = Counter()
    for query, grades in enumerate(labels):
        ids = hits.row_ids.tolist()[query][: hits.counts[query]]
        places = [at for at, id in enumerate(ids) if grades.get(id)]
        best = sorted(grades.values(), reverse=True)[:10]
        ideal = sum(grade / math.log2(at + 2) for at, grade in enumerate(best))
        sums["ndcg"] += sum(grades[ids[at]] / math.log2(at + 2) for at in places) / ideal
        sums["recall"] += len(places) / sum(map(bool, grades.values()))
        sums["mrr"] += 1 / (places[0] + 1) if places else 0
    return {name: total / len(labels) for name, total in sums.items()}


@pytest.fixture(scope="module")
def labels(stock):
    """Grades for some of the rows that each search finds, and for some that none does."""
    best = [ranking(fused(stock.read(), query)) for query in range(3)]
    return [{id: at % 4 for at, id in enumerate(ids[:60:3])} for ids in best]


def test_eval_measures_all_three(table, labels):
    report = table.eval(
        "embedding", VECTORS, labels=labels, text=TEXTS, text_column="body", options=EVERY_LIST
    )
    searches = {
        "keywords": table.search("body", text=TEXTS),
        "vectors": table.search("embedding", VECTORS, options=EVERY_LIST),
        "hybrid": search(table),
    }
    assert list(report["searches"]) == list(searches) and report["queries"] == 3
    for name, hits in searches.items():
        assert report["searches"][name].pop("qps") > 0
        assert report["searches"][name] == pytest.approx(measures(hits, labels))
        assert 0 < report["searches"][name]["ndcg"] < 1


def test_labels_by_a_column(table):
    best = table.search("body", text="dim", k=1, select=["category", "price"]).to_list()[0]
    for column in ("category", "price"):
        report = table.eval("body", text="dim", labels=[[best[column]] * 2], id_column=column)
        assert report["searches"]["keywords"]["ndcg"] == 1
    with pytest.warns(lakedex.LakedexWarning, match="no search found a relevant row"):
        table.eval("body", text="dim", labels=[[10**9]])
    with pytest.warns(lakedex.LakedexWarning, match="1 of the 2 queries have no relevant row"):
        report = table.eval("body", text=["x", "dim"], labels=[[], [best["_row_id"]]])
    assert report["searches"]["keywords"]["ndcg"] == 1


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "give those with `labels`"),
        ({"labels": [[1], [2]]}, "1 queries, but labels for 2"),
        ({"labels": [["doc-1"]]}, "label for 'doc-1', which is no _row_id"),
        ({"labels": [[2**32]], "id_column": "price"}, "no value of the id column"),
        ({"labels": [[1]], "id_column": "embedding"}, "takes text or integers"),
        ({"labels": [1]}, "a list of ids"),
        ({"labels": []}, "no query has a relevant row"),
    ],
)
def test_wrong_labels(table, keywords, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.eval("body", text="dim", **keywords)


def test_ids_as_a_data_frame_writes_them(cli, stock, table):
    best = found(table.search("body", text="dim"))[0][0]
    words = ["eval", stock.uri, "body", "--labels", "-"]
    report = cli.json(*words, input=json.dumps({"text": "dim", "relevant": [float(best)]}))
    assert report["searches"]["keywords"]["ndcg"] == 1
    refusal = cli(*words, input='{"text": "dim", "relevant": [1.5]}', status=2)
    assert "must be a list of ids" in refusal.stderr


def test_a_file_of_labels(cli, stock, table, labels, tmp_path):
    queries = [
        {"text": text, "vector": vector.tolist(), "relevant": grades}
        for text, vector, grades in zip(TEXTS, VECTORS, labels, strict=True)
    ]
    lines = [json.dumps(query) for query in queries]
    path = tmp_path / "labels.jsonl"
    words = ["eval", stock.uri, "embedding", "--labels", path, "--text-column", "body"]
    wanted = measures(search(table), labels)["ndcg"]
    saved = ["\n".join(lines), "\ufeff" + "\r\n\r\n".join(lines), json.dumps(queries, indent=1)]
    quoted = [
        query | {"relevant": {id: str(grade) for id, grade in query["relevant"].items()}}
        for query in queries
    ]
    for text in [*saved, json.dumps(quoted)]:
        path.write_bytes(text.encode())
        report = cli.json(*words, "-o", "nprobe=1000")
        assert report["searches"]["hybrid"]["ndcg"] == pytest.approx(wanted)
    assert f"hybrid    {wanted:.4f}" in cli(*words, "-o", "nprobe=1000").stdout
    for line, message in [
        ('{"text": "a", "relevant": [1]}', 'line 2: only one of queries 0 and 1 has a "vector"'),
        ('{"query": "a"}', "line 2: query 1 is not an object such as"),
    ]:
        path.write_text(f"{lines[0]}\n{line}\n")
        assert message in cli(*words, status=2).stderr
