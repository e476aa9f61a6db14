"""Keyword searches give the scores of a plain BM25, whatever an index covers."""

import random
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

import lakedex
from support.peers import require_module
from support.tables import FORMATS, table_format
from support.texts import (
    WORDS,
    Reference,
    assert_best,
    assert_searches,
    found,
    made_up_texts,
    ranking,
    text_rows,
)

pytestmark = pytest.mark.filterwarnings("error::lakedex.LakedexWarning")


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    """The body's index has three segments and the title's one. Neither covers the last rows."""
    stock = table_format("lance").create(tmp_path_factory.mktemp("text"), text_rows(1500))
    lakedex.open(stock.uri).build_index("title", type="text")
    for first_id in (1500, 2000, 2500):
        lakedex.open(stock.uri).build_index("body", type="text")
        stock.append(text_rows(500, first_id))
    stock.delete(list(range(0, 3000, 17)))
    return stock


@pytest.fixture(scope="module")
def table(stock):
    return lakedex.open(stock.uri)


@pytest.fixture(scope="module")
def reference(stock):
    return Reference(stock.read())


@pytest.mark.filterwarnings("ignore:the data files under")
@pytest.mark.parametrize("name", FORMATS)
def test_a_random_history(name, tmp_path):
    format, chance = table_format(name), random.Random(name)
    fixed = name not in ("iceberg", "delta")
    stock = format.create(tmp_path, text_rows(400, fixed=fixed))
    table = lakedex.open(stock.uri)
    assert assert_searches(table, stock.read()) == 400
    assert table.build_index("body", type="text")["location"] == "sidecar"
    assert assert_searches(table, stock.read()) == 0
    past = {}

    def some():
        return sorted(chance.sample(stock.read()["id"].to_pylist(), 40))

    def append():
        stock.append(text_rows(150, 1000 * (len(past) + 1), fixed=fixed))

    def update():
        stock.update(pa.table({"id": some(), "body": made_up_texts(40, len(past))}))

    steps = [append, append, table.optimize]
    steps += [lambda: stock.delete(some())] * 2 * format.can_delete + [update] * format.can_update
    steps += [stock.compact] * (format.can_compact and not format.compacts_in_java)
    for number, step in enumerate(chance.sample(steps, len(steps))):
        past[number] = table.version, stock.read()
        step()
        table.refresh()
        assert_searches(table, stock.read())
    table.optimize(target_bytes="1G", purge=True)
    assert assert_searches(table, stock.read()) == 0
    assert table.verify()["ok"]
    for version, rows in past.values() if format.has_versions else ():
        assert_searches(lakedex.open(stock.uri, at=version), rows)


def test_random_queries(table, reference):
    chance = random.Random(1)
    for _ in range(60):
        words = chance.choices(WORDS[: chance.choice([8, 60, 540])], k=chance.randint(1, 14))
        k = chance.choice([1, 10, 200])
        hits = table.search("body", text=" ".join(words), k=k)
        assert_best(hits, reference.scores("body", words), k)
    assert (hits.report["index"], hits.report["segments_searched"]) == ("text", 3)


def test_coverage_changes_no_bit(table):
    texts = [" ".join(WORDS[first:200:7]) for first in range(7)]
    indexed, exact = (table.search("body", text=texts, k=50, exact=own) for own in (False, True))
    assert indexed.to_arrow() == exact.to_arrow()
    assert (exact.report["index"], exact.report["segments_searched"]) == (None, 0)


def test_a_batch(table, reference):
    texts = ["bam dup", "", "nothing", "gos"]
    for given in (texts, iter(texts), pa.array(texts)):
        hits = table.search("body", text=given, k=3)
        assert list(hits.counts) == [3, 0, 0, 3]
        assert_best(hits, reference.scores("body", ["gos"]), 3, query=3)
    assert hits.to_arrow().schema.names == ["_query", "_row_id", "_score"]
    assert len(table.search("body", text=[])) == 0


@pytest.mark.parametrize("match", ["any", "all"])
def test_several_columns(table, reference, match):
    words = ["bam", "bano", "bat"]
    hits = table.search("title^2.5, body", text=" ".join(words), match=match, k=40)
    role = "optional" if match == "any" else "required"
    assert_best(hits, reference.scores({"title": 2.5, "body": 1}, **{role: words}), 40)


@pytest.mark.parametrize("limit", [2, 100, 900])
@pytest.mark.parametrize("match", ["any", "all"])
def test_a_filter_comes_before_the_top_k_and_changes_no_score(table, reference, limit, match):
    rows = reference.rows.to_pylist()
    passing = {row["_row_id"] for row in rows if row["price"] < limit}
    role = "optional" if match == "any" else "required"
    scores = reference.scores("body", **{role: ["bam", "bamo"]})
    hits = table.search(
        "body", text="bam bamo", match=match, where="price < $p", params={"p": limit}
    )
    assert hits.counts[0] > 0
    assert_best(hits, {id: score for id, score in scores.items() if id in passing})


def test_offset_and_groups(table, reference):
    scores = reference.scores("body", ["bam", "dim"])
    assert_best(table.search("body", text="bam dim", k=5, offset=7), scores, 5, offset=7)
    for column in ("category", "price"):
        groups = dict(zip(reference.ids, reference.rows[column].to_pylist(), strict=True))
        firsts = {groups[id]: id for id in reversed(ranking(scores))}.values()
        hits = table.search("body", text="bam dim", k=30, offset=1, group_by=column)
        assert_best(hits, {id: scores[id] for id in firsts}, 30, offset=1)


def test_text_is_words_unless_operators_are_asked_for(table, reference):
    text = '+bam -bamo "ban* OR NOT (dim) title:gos \0'
    plain = ["bam", "bamo", "ban", "dim", "gos"]
    assert_best(table.search("body", text=text), reference.scores("body", plain))


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("\u201cbam bamo\u201d\u00a0dim", {"optional": ["bam bamo", "dim"]}),
        ('dim "bam bamo', {"optional": ["dim", "bam bamo"]}),
        ("+bam-bamo dim-gos", {"required": ["bam bamo"], "optional": ["dim", "gos"]}),
        ('"bam ba"* - + * ""', {"optional": ["bam ba*"]}),
        ("b* -ba*", {"optional": ["b*"], "excluded": ["ba*"]}),
        ("-bam", {}),
        ("dim +nothing", {}),
    ],
)
def test_operators(table, reference, text, meaning):
    hits = table.search("body", text=text, operators=True)
    assert_best(hits, reference.scores("body", **meaning))
    assert bool(hits) == bool(meaning)


def test_many_spans_large_counts_and_a_small_budget(tmp_path):
    body = made_up_texts(40_000, 5, longest=8).to_pylist()
    body[::1000] = [" ".join(["bam", "bamo"] * count) for count in range(1, 400, 10)]
    stock = table_format("parquet").create(tmp_path, pa.table({"id": range(40_000), "body": body}))
    lakedex.open(stock.uri).build_index("body", type="text")
    table = lakedex.open(stock.uri, memory="32M")
    assert assert_searches(table, stock.read()) == 0
    scores = Reference(stock.read()).scores("body", ["bam", "bamo", "ban"])
    assert_best(table.search("body", text="bam bamo ban", k=40_000), scores, 40_000)


def test_threads_share_a_table(stock, reference):
    table = lakedex.Session().open(stock.uri)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: assert_searches(table, reference.rows), range(4)))) == 1


def test_a_refresh_reads_only_the_new_rows(tmp_path):
    stock = table_format("lance").create(tmp_path, text_rows(300))
    stock.append(text_rows(300, 300))
    table = lakedex.Session().open(stock.uri)
    table.search("body", text="bam")
    earlier = list(stock.path.glob("data/*"))
    stock.append(text_rows(300, 600))
    rows = stock.read()
    for path in earlier:
        path.write_bytes(bytes(path.stat().st_size))
    table.refresh()
    assert assert_searches(table, rows) == 900


def test_explain(table, reference):
    report = table.search("body", text="bam LUTIX", k=1, where="price >= 0", explain=True).report
    lines, work = "\n".join(report["explain"]), report["text"]
    for word in ("bam", "lutix"):
        assert f"{word}, in {len(reference.scores('body', [word]))} rows of body" in lines
    assert f"{work['blocks_skipped']} of {work['blocks']} blocks" in lines
    assert work["blocks_skipped"] > work["blocks"] / 2 and "price" in lines
    report = table.search("body", text='-a* +"b c"', operators=True, explain=True).report
    assert '-a*, in 0 rows of body\nterm of the query: +"b c"' in "\n".join(report["explain"])


def test_the_command(cli, stock, reference):
    rows = cli.rows("search", stock.uri, "body", "--text", "-dim", "--text=gos", "--select", "id")
    for query, word in enumerate(["dim", "gos"]):
        best = ranking(reference.scores("body", [word]))[:10]
        assert [row["_row_id"] for row in rows if row["_query"] == query] == best
    assert list(rows[0]) == ["_query", "_row_id", "_score", "id"]
    done = cli("search", stock.uri, "body", "--text", "bam bamo", "--match", "phrase", "--explain")
    assert '"bam bamo", in' in done.stderr
    assert "--text" in cli("search", stock.uri, "body", status=2).stderr


def test_a_query_of_ten_thousand_words(table, reference):
    words = (WORDS * 19)[:10_000]
    scores = reference.scores("body", WORDS)
    for word in words[18 * len(WORDS) :]:
        for id, score in reference.pattern_scores("body", word).items():
            scores[id] += score / 18
    hits = table.search("body", text=" ".join(words))
    assert_best(hits, {id: 18 * score for id, score in scores.items()})
    different = " ".join(f"w{number}" for number in range(10_000))
    for text, match in [(different, "any"), (" ".join(words), "phrase")]:
        with pytest.raises(lakedex.InvalidArgumentError, match="more than 1024 different words"):
            table.search("body", text=text, match=match)


@pytest.mark.parametrize(
    ("column", "keywords", "message"),
    [
        ("price", {}, "'price' is of type int32, but keywords need one of text"),
        ("bodi", {}, "did you mean 'body'"),
        ("body,body", {}, "named twice"),
        ("title^x,body", {}, "weight of column 'title' must be a number"),
        ("title^0", {}, "weight of column 'title' must be a number"),
        ("title^", {}, "weight of column 'title' must be a number"),
        ("body", {"match": "most"}, "any"),
        ("body", {"match": "phrase", "operators": True}, "double quotes"),
        ("body", {"text_weight": 0.5}, "`text_weight` is for a search that has query vectors"),
        ("body", {"within": 1}, "`within` is for a search by vectors alone"),
        ("body", {"options": {"nprobe": 3}}, "nprobe"),
        ("body", {"options": {"language": "german"}}, "has another analyser"),
        ("body", {"text": "caf\udce9"}, "query 0 is not UTF-8"),
        ("body", {"text": b"bam"}, "not bytes"),
        ("body", {"text": ["bam", None]}, "not NoneType"),
        ("embedding", {"text": None, "like_row": 1, "match": "all"}, "`match` needs `text`"),
    ],
)
def test_a_wrong_call(table, column, keywords, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        table.search(column, **{"text": "bam"} | keywords)


def test_scores_and_distances_are_not_mistaken_for_each_other(table):
    with pytest.raises(lakedex.InvalidArgumentError, match="has `scores`"):
        _ = table.search("body", text="bam").distances
    with pytest.raises(lakedex.InvalidArgumentError, match="has `distances`"):
        _ = table.search("embedding", like_row=1).scores


def test_pylance_ranks_alike_and_keeps_its_own_index(tmp_path):
    lance = require_module("lance")
    stock = table_format("lance").create(tmp_path, text_rows(2000))
    plain = {"stem": False, "remove_stop_words": False}
    lance.dataset(stock.uri).create_scalar_index("body", "INVERTED", **plain)
    version = stock.version
    table = lakedex.open(stock.uri)
    table.build_index("body", type="text")
    for first in range(20):
        text = " ".join(WORDS[first : 60 * first + 1 : 50])
        theirs = lance.dataset(stock.uri).to_table(
            ["_score"], full_text_query=text, limit=10, with_row_id=True
        )
        hits = table.search("body", text=text, k=2000)
        ours = dict(zip(*found(hits), strict=True))
        # Row for row, and so in the same order but for ties.
        scores = pytest.approx(theirs["_score"].to_pylist(), rel=1e-4)
        assert [ours[id] for id in theirs["_rowid"].to_pylist()] == scores
        assert found(hits)[1][:10] == scores
    assert hits.report["rows_scanned_exactly"] == 0
    with pytest.warns(lakedex.LakedexWarning, match="inverted index .* is left as it is"):
        table.optimize()
    table.drop_index("body", type="text")
    assert stock.version == version
    assert len(lance.dataset(stock.uri).describe_indices()) == 1
