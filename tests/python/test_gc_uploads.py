"""gc and the multipart uploads of builds, on a real S3 server."""

import subprocess
import threading
import uuid
from contextlib import contextmanager

import pytest

import lakedex
from support import s3
from support.memory_s3 import bucket_fixture, element, split, xml_reply  # noqa: F401
from support.tables import make_rows, table_format

BUILD = ["embedding", "--type", "ivf-flat", "-o", "nlist=2"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with s3.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@contextmanager
def build_that_is_uploading(cli, uri, mock):
    """Gives the request for a part, which the server has taken. The build is killed at the end."""
    parts, has_part, is_over, usual = [], threading.Event(), threading.Event(), mock.answer

    def answer(request):
        reply = usual(request)
        if "partNumber" in request.path and not has_part.is_set():
            parts.append(request)
            has_part.set()
            is_over.wait(120)
        return reply

    mock.answer = answer
    with subprocess.Popen([cli.path, "build", uri, *BUILD]) as process:
        try:
            assert has_part.wait(120)
            yield parts[0]
        finally:
            process.kill()
            is_over.set()
    mock.answer = usual


@pytest.mark.slow
@pytest.mark.parametrize("format", ["paimon", "lance", "parquet"])
def test_the_upload_of_a_killed_build_is_aborted(format, cli, server, tmp_path, monkeypatch):
    stock = table_format(format).create(tmp_path, make_rows(2100, dimension=1024))
    server.upload(stock.path, format)
    uri = f"s3://{s3.BUCKET}/{format}"
    with s3.Proxy(server) as proxy:
        s3.use_endpoint(proxy.endpoint, monkeypatch, tmp_path)
        with build_that_is_uploading(cli, uri, proxy) as part:
            report = lakedex.open(uri).gc(older_than=0)
            assert (report["uploads"], report["running_jobs"]) == ([], 1)
        path = f"s3://{s3.BUCKET}/{split(part)[0]}"
        assert lakedex.open(uri).gc(older_than=0, dry_run=True)["uploads"] == [path]
        assert proxy.forward(part)[0] == 200
        assert lakedex.open(uri).gc(older_than=0)["uploads"] == [path]
        assert proxy.forward(part)[0] == 404
        assert lakedex.open(uri).gc(older_than=0)["uploads"] == []


def test_young_uploads_and_those_of_others_are_spared_on_every_page(bucket):
    bucket.write_rows("t/rows.parquet", make_rows(10))
    table = lakedex.open("s3://lake/t", index_location="s3://lake/own")
    table.build_index("id")
    ours = table.info()["indexes"][0]["segments"][0]["id"]
    uploads = [
        (f"own/nested/segments/{ours}/index", "2020"),
        (f"own/segments/{uuid.uuid4()}/index", "2020"),
        (f"own/segments/{ours}/young", "2200"),
        ("own/rows.parquet", "2020"),
        (f"own/segments/{ours}/stale", "2020"),
    ]
    aborted = []

    def answer(request):
        key, query = split(request)
        if "uploadId" in query:
            aborted.append((request.method, key, query["uploadId"]))
            return 204, {}, b""
        if "uploads" not in query:
            return bucket.serve(request)
        at = int(query.get("upload-id-marker", -1)) + 1
        key, year = uploads[at]
        return xml_reply(
            "ListMultipartUploadsResult",
            element("Upload", Key=key, UploadId=at, Initiated=f"{year}-01-01T00:00:00.000Z"),
            IsTruncated=str(at + 1 < len(uploads)).lower(),
            NextKeyMarker=key,
            NextUploadIdMarker=at,
        )

    bucket.answer = answer
    table.gc()
    assert aborted == [("DELETE", uploads[-1][0], "4")]


def test_files_are_deleted_where_uploads_may_not_be_listed(bucket):
    bucket.write_rows("t/rows.parquet", make_rows(10))
    table = lakedex.open("s3://lake/t")
    table.build_index("id")
    table.drop_index("id")
    refusal = s3.error_reply(403, "AccessDenied")
    bucket.answer = lambda request: refusal if "uploads=" in request.path else bucket.serve(request)
    with pytest.warns(lakedex.LakedexWarning, match="s3:ListBucketMultipartUploads"):
        assert table.gc(older_than=0)["files"]
