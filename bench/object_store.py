"""As much of S3 as a benchmark needs, on loopback, with a delay before each reply.

A real server on the same machine takes about as much processor time as the build that it serves, so
it would be half of what is measured. This one checks no signature and sends bytes by sendfile.
"""

import os
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

BUCKET = "lake"


class Piece:
    """An open file that holds an object or one of its parts."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.size = descriptor, os.fstat(descriptor).st_size

    def __del__(self) -> None:
        os.close(self.descriptor)


@dataclass
class Object:
    pieces: Sequence[Piece]
    tag: str = field(default_factory=lambda: f'"{uuid.uuid4().hex}"')
    modified: float = field(default_factory=time.time)

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


@dataclass
class Exchange:
    line: str
    started: float
    answered: float
    sent_bytes: int = 0
    received_bytes: int = 0


def rounds(exchanges: Sequence[Exchange]) -> int:
    """The longest chain of requests in which each began after the one before was answered."""
    count, free_from = 0, 0.0
    for exchange in sorted(exchanges, key=lambda exchange: exchange.answered):
        if exchange.started >= free_from:
            count, free_from = count + 1, exchange.answered
    return count


class ObjectStore(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.delay = delay
        self.settings = {
            "endpoint": f"http://127.0.0.1:{self.server_port}",
            "access_key_id": "any",
            "secret_access_key": "any",
        }
        self.objects: dict[str, Object] = {}
        self.uploads: dict[str, dict[int, Piece]] = {}
        self.exchanges: list[Exchange] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def hold(self, folder: Path) -> str:
        """Makes a folder's files the only objects, and gives its URL."""
        self.objects = {
            str(path.relative_to(folder.parent)): Object([Piece(os.open(path, os.O_RDONLY))])
            for path in folder.rglob("*")
            if path.is_file()
        }
        return f"s3://{BUCKET}/{folder.name}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ObjectStore

    def serve(self) -> None:
        started = time.perf_counter()
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix(f"/{BUCKET}").removeprefix("/")
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        time.sleep(self.server.delay)
        line = f"{self.command} {self.path} {self.headers.get('range', '')}"
        self.exchange = Exchange(line, started, time.perf_counter())
        self.server.exchanges.append(self.exchange)
        if self.command in ("PUT", "POST"):
            self.write(key, query, self.receive())
        elif self.command == "DELETE":
            self.server.objects.pop(key, None)
            self.reply(200)
        elif "list-type" in query:
            self.list(query.get("prefix", ""))
        elif key in self.server.objects:
            self.read(self.server.objects[key])
        else:
            self.reply(404)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def reply(self, status: int, text: str = "", headers: dict[str, str] | None = None) -> None:
        body = text.encode()
        self.send_response_only(status)
        for header in {"content-length": str(len(body)), **(headers or {})}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def receive(self) -> Piece:
        descriptor = os.memfd_create("object")
        left = self.exchange.received_bytes = int(self.headers.get("content-length", 0))
        while left > 0 and (chunk := self.rfile.read(min(left, 1 << 18))):
            left -= os.write(descriptor, chunk)
        return Piece(descriptor)

    def write(self, key: str, query: dict[str, str], body: Piece) -> None:
        uploads, objects = self.server.uploads, self.server.objects
        if "uploads" in query:
            uploads[name := uuid.uuid4().hex] = {}
            self.reply(200, f"<UploadId>{name}</UploadId>")
        elif "partNumber" in query:
            uploads[query["uploadId"]][int(query["partNumber"])] = body
            self.reply(200, headers={"etag": query["partNumber"]})
        elif "if-none-match" in self.headers and key in objects:
            self.reply(412)
        elif "uploadId" in query:
            objects[key] = Object(
                [part for _, part in sorted(uploads.pop(query["uploadId"]).items())]
            )
            self.reply(200, "<CompleteMultipartUploadResult/>")
        else:
            objects[key] = Object([body])
            self.reply(200)

    def list(self, prefix: str) -> None:
        entries = set()
        for key, found in self.server.objects.copy().items():
            name, slash, _ = key.removeprefix(prefix).partition("/")
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(found.modified))
            if key.startswith(prefix):
                entries.add(
                    f"<CommonPrefixes><Prefix>{escape(prefix + name)}/</Prefix></CommonPrefixes>"
                    if slash
                    else f"<Contents><Key>{escape(key)}</Key><Size>{found.size}</Size>"
                    f"<LastModified>{when}</LastModified><ETag>{found.tag}</ETag></Contents>"
                )
        page = "<IsTruncated>false</IsTruncated>" + "".join(sorted(entries))
        self.reply(200, f"<ListBucketResult>{page}</ListBucketResult>")

    def read(self, found: Object) -> None:
        first, _, last = self.headers.get("range", "0-").removeprefix("bytes=").partition("-")
        start = int(first) if first else max(found.size - int(last), 0)
        end = min(int(last) + 1, found.size) if first and last else found.size
        headers = {
            "content-length": str(end - start),
            "content-range": f"bytes {start}-{end - 1}/{found.size}",
            "etag": found.tag,
            "last-modified": formatdate(found.modified, usegmt=True),
        }
        self.reply(206 if "range" in self.headers else 200, headers=headers)
        for piece in found.pieces if self.command == "GET" else []:
            while (count := min(end, piece.size) - start) > 0:
                sent = os.sendfile(self.connection.fileno(), piece.descriptor, start, count)
                self.exchange.sent_bytes += sent
                start += sent
            start, end = start - piece.size, end - piece.size
