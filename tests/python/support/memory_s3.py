"""An S3 bucket in memory, for what a real server cannot be made to do: keep one time for every
object, or name encryption keys. It checks no signature."""

import hashlib
import io
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import pyarrow.parquet as pq
import pytest

from .s3 import BUCKET, Mock, error_reply, use_endpoint

KEPT_HEADERS = ("x-amz-meta-", "x-amz-server-side-encryption")


@dataclass
class Object:
    data: bytes
    headers: dict = field(default_factory=dict)

    @cached_property
    def tag(self):
        return f'"{hashlib.md5(self.data).hexdigest()}"'


def element(name, *children, **texts):
    texts = "".join(f"<{key}>{escape(str(text))}</{key}>" for key, text in texts.items())
    return f"<{name}>{texts}{''.join(children)}</{name}>"


def xml_reply(name, *children, **texts):
    return 200, {}, element(name, *children, **texts).encode()


def split(request):
    """The key and the query of a path-style request."""
    url = urlsplit(request.path)
    key = unquote(url.path).partition(f"/{BUCKET}")[2].removeprefix("/")
    return key, dict(parse_qsl(url.query, keep_blank_values=True))


class MemoryS3(Mock):
    """Serves `objects`, unless a test sets `answer` to something else than `serve`."""

    def __init__(self):
        self.objects, self.uploads = {}, {}
        super().__init__(self.serve)

    def write_rows(self, key, rows, headers=None, **options):
        sink = io.BytesIO()
        pq.write_table(rows, sink, **options)
        self.objects[key] = Object(sink.getvalue(), headers or {})

    def upload(self, folder, prefix, headers=None):
        for path in folder.rglob("*"):
            if path.is_file():
                key = f"{prefix}/{path.relative_to(folder)}"
                self.objects[key] = Object(path.read_bytes(), headers or {})

    def serve(self, request):
        key, query = split(request)
        kept = {name: v for name, v in request.headers.items() if name.startswith(KEPT_HEADERS)}
        if not key:
            return self.list(query)
        if request.method in ("GET", "HEAD"):
            return self.read(key, request.headers)
        if "if-none-match" in request.headers and key in self.objects:
            return error_reply(412, "PreconditionFailed")
        if "uploads" in query or "uploadId" in query:
            return self.serve_upload(request, key, query, kept)
        if request.method == "DELETE":
            self.objects.pop(key, None)
            return 204, {}, b""
        if source := request.headers.get("x-amz-copy-source"):
            data = self.objects[unquote(source).lstrip("/").removeprefix(f"{BUCKET}/")].data
            self.objects[key] = Object(data, kept)
            return xml_reply("CopyObjectResult")
        self.objects[key] = Object(request.body, kept)
        return 200, {}, b""

    def serve_upload(self, request, key, query, kept):
        if "uploads" in query:
            self.uploads[name := uuid.uuid4().hex] = (kept, {})
            return xml_reply("InitiateMultipartUploadResult", UploadId=name)
        if request.method == "PUT":
            self.uploads[query["uploadId"]][1][int(query["partNumber"])] = request.body
            return 200, {"etag": Object(request.body).tag}, b""
        headers, parts = self.uploads.pop(query["uploadId"])
        if request.method == "DELETE":
            return 204, {}, b""
        self.objects[key] = Object(b"".join(parts[number] for number in sorted(parts)), headers)
        return xml_reply("CompleteMultipartUploadResult")

    def read(self, key, headers):
        if not (found := self.objects.get(key)):
            return error_reply(404, "NoSuchKey")
        if headers.get("if-match", found.tag) != found.tag:
            return error_reply(412, "PreconditionFailed")
        size = len(found.data)
        reply = {"etag": found.tag, "last-modified": "Wed, 01 Jan 2020 00:00:00 GMT"}
        if "range" not in headers:
            return 200, reply | found.headers, found.data
        first, last = headers["range"].removeprefix("bytes=").split("-")
        first, end = (int(first), int(last) + 1) if first else (max(size - int(last), 0), size)
        if first >= size:
            return error_reply(416, "InvalidRange")
        reply["content-range"] = f"bytes {first}-{min(end, size) - 1}/{size}"
        return 206, reply | found.headers, found.data[first:end]

    def list(self, query):
        if "uploads" in query:
            return xml_reply("ListMultipartUploadsResult", IsTruncated="false")
        prefix, entries = query["prefix"], {}
        for key, found in sorted(self.objects.copy().items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if "delimiter" not in query:
                name, slash = key, ""
            if key.startswith(prefix) and slash:
                entries[name + slash] = element("CommonPrefixes", Prefix=prefix + name + slash)
            elif key.startswith(prefix):
                entries[name] = element(
                    "Contents",
                    Key=key,
                    Size=len(found.data),
                    LastModified="2020-01-01T00:00:00Z",
                    ETag=found.tag,
                )
        return xml_reply("ListBucketResult", *entries.values(), IsTruncated="false")


@pytest.fixture(name="bucket")
def bucket_fixture(monkeypatch, tmp_path):
    """An empty bucket, made the endpoint."""
    with MemoryS3() as bucket:
        use_endpoint(bucket.endpoint, monkeypatch, tmp_path)
        yield bucket
