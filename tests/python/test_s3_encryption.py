"""On S3, all that lakedex writes takes the encryption key of the data."""

import lance
import pytest

import lakedex
from support.builds import make_table, run_all
from support.memory_s3 import bucket_fixture, split  # noqa: F401
from support.tables import make_rows, table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
NAMES = ["paimon", "lance", "parquet"]
each_format = pytest.mark.parametrize("format", [table_format(name) for name in NAMES], ids=NAMES)
URI, HEADER = "s3://lake/t", "x-amz-server-side-encryption"


def under(key):
    return {
        HEADER: "aws:kms",
        f"{HEADER}-aws-kms-key-id": f"arn:aws:kms:us-east-1:1:key/{key}",
        f"{HEADER}-bucket-key-enabled": "true",
    }


def encryptions(bucket, keys):
    found = [bucket.objects[key].headers for key in keys]
    found = [{name: text for name, text in each.items() if HEADER in name} for each in found]
    return [each for at, each in enumerate(found) if each not in found[:at]]


def data_keys(bucket):
    return sorted(key for key in bucket.objects if key.endswith((".parquet", ".lance")))


@each_format
@pytest.mark.parametrize(
    ("encryption", "location"),
    [(under("a"), None), (under("a"), "s3://lake/own"), ({HEADER: "AES256"}, None), ({}, None)],
)
def test_every_new_object_takes_it(format, encryption, location, bucket, tmp_path):
    bucket.upload(make_table(format, tmp_path, parts=2).path, "t", encryption)
    table = lakedex.open(URI, index_location=location)
    table.commit(run_all(table.plan_index("embedding", type="ivf-flat", tasks=2)))
    table.build_index("price")
    table.drop_index("price")
    writes = [request.headers for request in bucket.requests if request.method == "PUT"]
    assert len(writes) > 10
    for headers in writes:
        assert {name: text for name, text in headers.items() if HEADER in name} == encryption


def test_an_upload_in_parts_takes_it(bucket):
    bucket.write_rows("t/rows.parquet", make_rows(2100, dimension=1024), under("a"))
    lakedex.open(URI).build_index("embedding", type="ivf-flat", options={"nlist": 2})
    assert encryptions(bucket, bucket.objects) == [under("a")]
    parts = [request for request in bucket.requests if "partNumber" in request.path]
    assert parts
    assert not any(HEADER in request.headers for request in parts), "S3 refuses it on a part"


@pytest.fixture
def many_files(bucket, tmp_path):
    """A table whose files are not all read when it is opened, in the table's order."""
    stock = make_table(table_format("lance"), tmp_path, parts=30, rows=10)
    bucket.upload(stock.path, "t")
    fragments = lance.dataset(stock.uri).get_fragments()
    return [f"t/data/{fragment.data_files()[0].path}" for fragment in fragments]


def test_few_files_are_asked_about_while_they_agree(bucket, many_files):
    for key in many_files:
        bucket.objects[key].headers = under("a")
    lakedex.open(URI).build_index("price")
    asked = {split(request)[0] for request in bucket.requests if request.method == "HEAD"}
    assert len(asked & set(many_files)) == 8


def test_one_file_under_a_key_is_enough(bucket, many_files):
    bucket.objects[many_files[1]].headers = under("a")
    table = lakedex.open(URI)
    table.build_index("price")
    paths = table.info()["indexes"][0]["segments"][0]["files"]
    assert encryptions(bucket, [path.removeprefix("s3://lake/") for path in paths]) == [under("a")]


def test_several_keys_are_refused_until_one_is_chosen(bucket, many_files):
    for key in many_files:
        bucket.objects[key].headers = under("b" if key == many_files[1] else "a")
    before = set(bucket.objects)
    with pytest.raises(lakedex.InvalidArgumentError, match=r"several keys.*encryption_key"):
        lakedex.open(URI).build_index("price")
    assert set(bucket.objects) == before
    lakedex.open(URI, storage_options={"encryption_key": "alias/c"}).build_index("price")
    assert encryptions(bucket, bucket.objects.keys() - before) == [
        {HEADER: "aws:kms", f"{HEADER}-aws-kms-key-id": "alias/c"}
    ]


@each_format
def test_optimize_gives_it_to_an_index_that_lacks_it(format, bucket, tmp_path):
    bucket.upload(make_table(format, tmp_path, parts=1).path, "t")
    before, data = set(bucket.objects), data_keys(bucket)
    lakedex.open(URI).build_index("embedding", type="ivf-flat")
    folders = ("/index/", "/_indices/", "lakedex/")
    ours = [key for key in bucket.objects.keys() - before if any(map(key.count, folders))]
    for key in data:
        bucket.objects[key].headers = under("a")
    assert lakedex.open(URI).optimize()["files_restricted"] == len(ours)
    assert encryptions(bucket, ours) == [under("a")]
    assert lakedex.open(URI).optimize()["files_restricted"] == 0
    assert lakedex.open(URI).verify()["ok"]


@pytest.mark.parametrize(
    ("credentials", "folder_mode", "mode"),
    [("keys", 0o755, 0o600), ("keys", 0o2775, 0o640), ("none", 0o755, 0o644)],
)
def test_a_local_index_of_a_bucket_is_private(
    credentials, folder_mode, mode, bucket, cli, tmp_path
):
    bucket.write_rows("t/rows.parquet", make_rows(10))
    (own := tmp_path / "own").mkdir()
    own.chmod(folder_mode)
    flags = ["--index-location", own, "--storage", f"credentials={credentials}"]
    cli("build", URI, "id", *flags, umask=0o022)
    assert {path.stat().st_mode & 0o777 for path in own.rglob("*") if path.is_file()} == {mode}
