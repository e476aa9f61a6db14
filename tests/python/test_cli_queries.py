"""--queries and --vector as people save and type them: the clean result, or the cause."""

import io
import json
import struct

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

QUERIES = np.array([[1.5, -2, 0.25], [0, 3, 100]])


def saved(save, array, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


def parquet(**columns):
    return saved(lambda file, rows: pq.write_table(rows, file), pa.table(columns))


FVECS = b"".join(struct.pack("<i3f", 3, *query) for query in QUERIES)
GOOD = {
    "plain.csv": "1.5,-2,0.25\n0,3,100\n",
    "windows.csv": "\ufeffx,y,z\r\n1.5,-2,0.25\r\n\r\n0,3,100",
    "old-mac.csv": "1.5,-2,0.25\r0,3,100\r",
    "semicolons.csv": "sep=;\nx;y;z\n1,5;-2;0,25\n;;\n0;3;1e2\n",
    "title.csv": 'My queries\n\n"x","y","z",\n"1.5", "-2" ,+.25,\n0,3,100,\n',
    "tabs.tsv": "1.5\t−2\t0.25\n0\t3\t100\n",
    "savetxt.txt": saved(np.savetxt, QUERIES, header="made in 2024"),
    "pandas.csv": pd.DataFrame(QUERIES).to_csv(),
    "pandas-no-index.csv": pd.DataFrame(QUERIES).to_csv(index=False),
    "ids.csv": "id,x,y,z\n7,1.5,-2,0.25\n8,0,3,100\n",
    "numbered.csv": "question,e0,e1,e2,score\nwhy,1.5,-2,0.25,7\nhow,0,3,100,\n",
    "shuffled.csv": "d3,d1,d2\n0.25,1.5,-2\n100,0,3\n",
    "pairs.csv": "x1,y1,x2\n1.5,-2,0.25\n0,3,100\n",
    "lists.csv": 'text,v\n"a, b","[1.5, -2, 0.25]"\nc,"[  0.   3.\n 100.]"\n',
    "delimiter-in-text.csv": 'text,v\na;\tb,"[1.5,-2,0.25]"\nc,"[0,3,100]"\n',
    "nested.json": "\ufeff[[1.5, -2, 0.25],\r\n [0, 3, 100]]",
    "records.json": '[{"id": 1, "e": [1.5, -2, 0.25], "tags": ["a"]}, {"e": [0, 3, 100]}]',
    "wrapped.json": '{"data": [{"embedding": [1.5, -2, 0.25]}, {"embedding": [0, 3, 100]}]}',
    "arrays.jsonl": "[1.5, -2, 0.25]\r\n\r\n[0, 3, 100]",
    "named.jsonl": '{"w": [1], "v": [1.5, -2, 0.25]}\n{"w": [1], "v": [0, 3, 100]}\n',
    "float32.npy": saved(np.save, QUERIES.astype(np.float32)),
    "float64.npy": saved(np.save, QUERIES),
    "half.npy": saved(np.save, QUERIES.astype(np.float16)),
    "big-endian.npy": saved(np.save, QUERIES.astype(">f8")),
    "fortran.npy": saved(np.save, np.asfortranarray(QUERIES)),
    "version-2.npy": saved(np.lib.format.write_array, QUERIES, version=(2, 0)),
    "misnamed.csv": saved(np.save, QUERIES),
    "plain.fvecs": FVECS,
    "only-list.parquet": parquet(id=[1, 2], e=QUERIES.tolist()),
    "named.parquet": parquet(w=[[1], [2]], v=pa.array(list(QUERIES), pa.list_(pa.float32(), 3))),
}
BAD = {
    "empty.csv": ("", "is empty"),
    "header-only.csv": ("x,y,z\n", "no vectors"),
    "ragged.csv": ("1,2,3\n\n1,2\n", "line 3: query 1 has 2 values"),
    "word.csv": ("1,2,3\n1,two,3\n", "line 2: field 2 is 'two'"),
    "first-row.csv": ("0,1,x\n1,2,3\n", "line 1: field 3 is 'x'"),
    "spreadsheet-error.csv": ("#DIV/0!,2,3\n1,2,3\n", "line 1: field 1 is '#DIV/0!'"),
    "short-row.csv": ("e0,e1,e2\n1,2\n", "line 2: field 3 is ''"),
    "long-row.csv": ("e0,e1,e2\nwhy,1,2,3\n", "4 fields, but the header has 3"),
    "gap.csv": ("1,,3\n", "field 2 is ''"),
    "nan.csv": ("1,nan,3\n", "finite"),
    "huge.csv": ("1,1e39,3\n", "finite"),
    "thousands.csv": ("1;2;3\n1,234;2;3\n", "line 2: in a number such as 1,234"),
    "mixed.csv": ("1,5;2.5;3\n", "both decimal commas and points"),
    "quote.csv": ('1,"2,3\n', "never closed"),
    "utf-16.csv": ("1,2,3\n".encode("utf-16"), "save it as UTF-8"),
    "short.csv": ("1,2\n", "3"),
    "broken.jsonl": ("[1,2,3]\n[1,2,,]\n", "line 2: not valid JSON"),
    "null.json": ("[1,null,3]", "value 1 of query 0 is not a number"),
    "two.json": ('{"a": [1,2,3], "b": [1,2,3]}', 'both "a" and "b"'),
    "cube.npy": (saved(np.save, np.zeros((2, 2, 3))), "3 axes"),
    "objects.npy": (saved(np.save, np.array([[1], [1, 2]], object)), "not a plain number"),
    "cut.npy": (GOOD["float32.npy"][:-4], "holds 5 values"),
    "cut-header.npy": (GOOD["float32.npy"][:20], "cut short"),
    "archive.npz": (saved(np.savez, QUERIES), "zip archive"),
    "cut.fvecs": (FVECS[:-1], "query 1 runs past the end"),
    "null.parquet": (parquet(v=[[1.0, 2, 3], None]), "query 1 is null"),
    "wide.parquet": (parquet(x=[1.0], y=[2.0], z=[3.0]), "0 of its columns are lists"),
}


@pytest.fixture(scope="module")
def search(cli, tmp_path_factory):
    """Distances to the origin and the three axes tell every value of a query."""
    folder = tmp_path_factory.mktemp("table")
    (folder / "rows.parquet").write_bytes(parquet(v=np.eye(4, 3).tolist()))
    return lambda *flags, **options: cli("search", folder, "v", *flags, **options)


@pytest.fixture(scope="module")
def clean_output(search):
    output = search("--queries", "-", input=GOOD["plain.csv"]).stdout
    assert output.count("\n") == 8
    assert '{"_query":1,"_row_id":3,"_distance":10009.0}' in output
    return output


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", GOOD)
def test_files_that_are_read(search, clean_output, tmp_path, name):
    assert search("--queries", write(tmp_path / name, GOOD[name])).stdout == clean_output


@pytest.mark.parametrize("name", BAD)
def test_files_that_are_refused(search, tmp_path, name):
    content, cause = BAD[name]
    assert cause in search("--queries", write(tmp_path / name, content), status=2).stderr


@pytest.mark.parametrize("type", ["u1", "i2", ">i4", "i8"])
def test_one_vector_of_integers(search, tmp_path, type):
    path = write(tmp_path / "one.npy", saved(np.save, np.array([0, 3, 100], type)))
    assert search("--queries", path).stdout == search("--vector", "0,3,100").stdout


def test_wide_frames_as_pandas_saves_them(cli, tmp_path):
    vectors = np.random.default_rng(0).normal(size=(5, 12))
    (tmp_path / "rows.parquet").write_bytes(parquet(v=vectors.tolist()))
    plain = pd.DataFrame(vectors).assign(question="why, then?")
    sorted_as_text = plain.add_prefix("dim_").sort_index(axis="columns")
    for frame in (plain, sorted_as_text):
        rows = cli.rows("search", tmp_path, "v", "-k1", "--queries", "-", input=frame.to_csv())
        assert [(row["_row_id"], row["_distance"]) for row in rows] == [(n, 0) for n in range(5)]


def test_a_file_given_to_vector(search, tmp_path):
    path = write(tmp_path / "plain.csv", GOOD["plain.csv"])
    assert "give it to --queries" in search("--vector", path, status=2).stderr


def test_a_table_of_queries_is_opened_with_the_session_flags(search, tmp_path):
    done = search("--queries", tmp_path, "--storage", "regoin=x", status=2)
    assert "did you mean 'region'" in done.stderr


def test_a_row_that_counts_up_is_a_query_among_integers(search):
    assert search("--queries", "-", input="0,1,2\n5,5,5\n").stdout.count("\n") == 8


@pytest.mark.parametrize(
    "text",
    ["1.5,-2,.25", "[1.5, -2, 0.25]", "[[ 1.5  -2.\n 0.25]]", "(1.5,-2,25e-2,)", "1,5;-2;0,25"],
)
def test_vectors_as_pasted(search, clean_output, text):
    assert search("--vector", text).stdout.splitlines() == clean_output.splitlines()[:4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "no values"), ("1,,3", "'' is not"), ("[1 ... 3]", "'...' is not"), ("[[1],[2]]", "one")],
)
def test_vectors_that_are_refused(search, text, cause):
    assert cause in search("--vector", text, status=2).stderr


@pytest.fixture
def pairs(tmp_path):
    pq.write_table(pa.table({"v": [[1.0, 2.0], [3.0, 5.0], [4.0, 7.0]]}), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


@pytest.mark.parametrize(
    "last, found",
    [
        ("Total,4,7", [0, 1]),
        ("Average:,2,3.5", [0, 1]),
        ("mean,4,6.9", [0, 1, 2]),
        ("TOTAL,9,9", None),
    ],
)
def test_a_spreadsheets_total_is_no_query(cli, pairs, tmp_path, last, found):
    (tmp_path / "q.csv").write_text(f"label,x,y\na,1,2\nb,3,5\n{last}\n")
    words = "search", pairs, "v", "--queries", tmp_path / "q.csv", "-k", "1", "--json"
    report = json.loads(cli(*words, status=None).stdout)
    if found:
        assert [row["_row_id"] for row in report["rows"]] == found
    else:
        assert "line 4" in report["error"] and "spreadsheet's total" in report["error"]


@pytest.mark.parametrize("words, status", [(["info", "nowhere"], 1), (["info", "--bad"], 2)])
def test_a_failure_under_json_is_json(cli, words, status):
    done = cli(*words, "--json", status=status)
    report = json.loads(done.stdout)
    assert (report["ok"], report["exit_status"]) == (False, status)
    assert report["error"] in done.stderr
