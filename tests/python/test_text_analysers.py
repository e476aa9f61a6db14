"""Which text finds which, in many scripts and under each analyser."""

import random
import re
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lakedex
from support.tables import table_format
from support.texts import found


def open_texts(folder, texts, **options):
    pq.write_table(pa.table({"body": texts}), folder / "texts.parquet")
    table = lakedex.open(folder / "texts.parquet")
    table.build_index("body", type="text", options=options)
    assert table.verify()["ok"]
    return table


def matches(table, text, **keywords):
    hits = table.search("body", text=text, k=1000, **keywords)
    assert hits.report["rows_scanned_exactly"] == 0
    return sorted(found(hits)[0])


@pytest.fixture(scope="module")
def terms_of(tmp_path_factory):
    table = open_texts(tmp_path_factory.mktemp("terms"), ["x"])

    def terms(text, **options):
        report = table.search("body", text=text, explain=True, exact=True, options=options).report
        return re.findall(r"term of the query: (.*), in \d+ rows", "\n".join(report["explain"]))

    return terms


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("ERR_CONN_RESET: __init__ _a_ x86_64", "err_conn_reset init a x86_64"),
        (
            "Café CAFE\u0301S naïve Straße ÆRØ Łódź İstanbul",
            "cafe cafes naive strasse aero lodz istanbul",
        ),
        ("don\u2019t e-mail 3.14 a@b.c", "don t e mail 3 14 a b c"),
        (
            "ﬁne \uff21\uff22\uff3f\uff11 Acme™ co\u00adoperate a\u200bb",
            "fine ab_1 acme cooperate a b",
        ),
        ("ΟΔΌΣ Ёлка", "οδοσ елка"),
        ("हिन्दी مُحَمَّد שָׁלוֹם", "हिन्दी محمد שלום"),
        ("東京タワー iPhone用 猫", "東京 京タ タワ ワー iphone 用* 猫*"),
        ("한국어 ｶﾞｲﾄﾞ", "한국 국어 ガイ イド"),
        (unicodedata.normalize("NFD", "한국어 ガイド"), "한국 국어 ガイ イド"),
        ("🙂 \u0301 ... _", ""),
        ("x" * 300 + " " + "é" * 300, "x" * 255 + " " + "e" * 127),
    ],
)
def test_the_default(terms_of, text, terms):
    assert terms_of(text) == terms.split()


@pytest.mark.parametrize(
    ("options", "text", "terms"),
    [
        ({"language": "English"}, "The cat's running to résumés", "cat run resum"),
        ({"language": "english", "stop_words": False}, "the runs", "the run"),
        ({"language": "english", "stem": False}, "the runs", "runs"),
        ({"language": "french"}, "l'été à des chevaux", "ete cheval"),
        ({"language": "german"}, "die Häuser für", "haus"),
        ({"language": "russian"}, "и красивыми", "красив"),
        ({"language": "turkish"}, "kitaplar", "kitap"),
        ({"fold_accents": False}, "CAFE\u0301 cafe", "café cafe"),
    ],
)
def test_options(terms_of, options, text, terms):
    assert terms_of(text, **options) == terms.split()


def test_plain_ascii_is_cut_as_any_other_text_is(terms_of):
    """Full-width letters take the path of other scripts, and come out as ASCII."""
    chance = random.Random(3)
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    for length in [*range(1, 70), 238, 239, 240, 241, 254, 255, 256, 257]:
        text = "".join(chance.choices("aZ9_" * 4 + " -`{@[/:" * (length < 40), k=length))
        plain = dict.fromkeys(
            word.lstrip("_")[:255].rstrip("_") for word in re.findall(r"\w+", text.lower())
        )
        assert terms_of(text) == terms_of(text.translate(wide)) == [term for term in plain if term]


def test_names_codes_and_accents_are_found(tmp_path):
    texts = ["failed: ERR_CONN_RESET.", "err, conn, reset", "un café", "CAFE", "cafe\u0301"]
    table = open_texts(tmp_path, texts)
    assert matches(table, "err_conn_reset") == [0]
    assert matches(table, "ERR_CONN*", operators=True) == [0]
    assert matches(table, "café") == matches(table, "cafe") == [2, 3, 4]


def test_any_stretch_of_chinese_is_a_phrase(tmp_path):
    chance = random.Random(4)
    texts = ["".join(chance.choices("东京都大学", k=chance.randint(1, 9))) for _ in range(300)]
    table = open_texts(tmp_path, texts)
    for wanted in {text[:length] for text in texts[:30] for length in (1, 2, 3, 5)}:
        having = [row for row, text in enumerate(texts) if wanted in text]
        assert matches(table, wanted, match="phrase") == having


def test_phrases_across_scripts_and_stop_words(tmp_path):
    texts = ["见第3章节", "第4章", "states of the art", "state art", "state for an art"]
    table = open_texts(tmp_path, texts, language="english")
    assert matches(table, "第3章", match="phrase") == [0]
    assert matches(table, "the state of the arts", match="phrase") == [2, 4]
    assert matches(table, "the state", match="all") == [2, 3, 4]
    assert matches(table, "of the") == []


def test_a_stop_word_of_one_column_is_not_required_of_another(tmp_path):
    pq.write_table(pa.table({"a": ["x", "y"], "b": ["the cats", "dogs"]}), tmp_path / "t.parquet")
    table = lakedex.open(tmp_path / "t.parquet")
    table.build_index("b", type="text", options={"language": "english"})
    assert found(table.search("a,b", text="the cat x", match="all"))[0] == [0]


def test_bytes_that_are_not_utf_8_separate_words(tmp_path):
    values = [b"caf\xe9 noir", b"a\xffb\xc3", b"\xed\xa0\x80\xf8\0noir", b"\xe4\xb8"]
    table = open_texts(tmp_path, pa.array(values).view(pa.string()))
    assert matches(table, "noir") == [0, 2]
    assert matches(table, "a b", match="phrase") == [1]


def test_the_analyser_serves_new_rows_and_old_versions(tmp_path):
    stock = table_format("lance").create(tmp_path, pa.table({"id": [0], "body": ["runs"]}))
    stock.append(pa.table({"id": [1], "body": ["walks"]}))
    table = lakedex.open(stock.uri)
    assert len(table.search("body", text="running")) == 0
    assert len(table.search("body", text="running", options={"language": "english"})) == 1
    table.build_index("body", type="text", options={"language": "english"})
    stock.append(pa.table({"id": [2], "body": ["run"]}))
    table.refresh()
    assert len(table.search("body", text="running")) == 2
    assert len(lakedex.open(stock.uri, at=1).search("body", text="running")) == 1
    with pytest.raises(lakedex.InvalidArgumentError, match="has language english, not german"):
        table.build_index("body", type="text", options={"language": "german"})
    table.build_index("body", type="text", replace=True)
    assert len(table.search("body", text="running")) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "englsh"}, "did you mean 'english'"),
        ({"language": "chinese"}, "none, which suits Chinese"),
        ({"stem": True}, "need a language"),
        ({"language": "tamil", "stop_words": True}, "no list of stop words for tamil"),
        ({"stemming": True}, "stemming"),
    ],
)
def test_wrong_options(tmp_path, options, message):
    with pytest.raises(lakedex.InvalidArgumentError, match=message):
        open_texts(tmp_path, ["x"], **options)
