"""A real S3 server on loopback, and a proxy in front of it that misbehaves on request."""

import http.client
import json
import os
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pyarrow import fs

from . import no_metadata
from .peers import require_program

HOST = "127.0.0.1"
KEY, SECRET, REGION, BUCKET = "lakedex-tests", "very/secret+words", "us-east-1", "lake"
FAULTS = ("busy", "lost", "cut")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def hide_settings(monkeypatch, home):
    """Hides every cloud's variables and files, and any proxy."""
    for name in list(os.environ):
        is_setting = no_metadata.is_cloud_setting(name) or name.lower().endswith("_proxy")
        if is_setting and name not in no_metadata.VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))


def use_endpoint(endpoint, monkeypatch, home):
    """Sets the variables that lead to a server, and hides the developer's own settings."""
    hide_settings(monkeypatch, home)
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


class Server:
    def __init__(self, port):
        self.port, self.endpoint = port, f"http://{HOST}:{port}"
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def write(self, key, data):
        with self.files.open_output_stream(f"{BUCKET}/{key}") as stream:
            stream.write(data)

    def upload(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.write(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())

    def sizes(self, uri):
        """Of every file under a URL."""
        selector = fs.FileSelector(uri.removeprefix("s3://"), recursive=True, allow_not_found=True)
        return {info.path: info.size for info in self.files.get_file_info(selector) if info.is_file}


def wait_until_writable(port, process, log):
    deadline = time.monotonic() + 120
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            socket.create_connection((HOST, port)).close()
            server = Server(port)
            server.files.create_dir(BUCKET)
            server.write("ready", b"ready")
            return server
        time.sleep(0.2)
    raise AssertionError(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")


@contextmanager
def seaweedfs(folder, more_keys=(), catalog_port=0):
    """Each of `more_keys` is one more key id that goes with `SECRET`."""
    weed = require_program("weed")
    identity = {"name": "tests", "actions": ["Admin", "Read", "Write", "List"]}
    identity["credentials"] = [{"accessKey": key, "secretKey": SECRET} for key in (KEY, *more_keys)]
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = {
        **ports,
        "dir": folder,
        "ip": HOST,
        "ip.bind": HOST,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 32,
        "volume.minFreeSpace": 0,
        "s3": "true",
        "s3.config": folder / "identities.json",
        "s3.port.iceberg": catalog_port,
    }
    words = [weed, "server", *(f"-{name}={value}" for name, value in flags.items())]
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(words, cwd=folder, stdout=output, stderr=output)
    try:
        yield wait_until_writable(ports["s3.port"], process, log)
    finally:
        process.kill()
        process.wait()


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    body: bytes
    port: int  # the client's
    status: int = 0  # the server's
    interim: bytes = b""  # sent before the reply
    pause: float = 0  # between the pieces of a body that is a list

    @property
    def is_commit(self):
        folders = ("/snapshot/", "/_versions/", "/versions/")
        is_scratch = self.path.endswith(".tmp")
        is_conditional = "if-none-match" in self.headers
        return is_conditional and not is_scratch and any(name in self.path for name in folders)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, body, self.client_address[1])
        self.server.requests.append(request)
        reply = self.server.answer(request)
        if reply is None:
            self.close_connection = True
            return
        status, headers, body = reply
        pieces = body if isinstance(body, list) else [body]
        body = b"".join(pieces)
        headers = {"content-length": str(len(body)), **headers}
        self.close_connection = self.command != "HEAD" and int(headers["content-length"]) > len(
            body
        )
        with suppress(ConnectionError):
            self.wfile.write(request.interim)
            self.send_response_only(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            for number, piece in enumerate([] if self.command == "HEAD" else pieces):
                time.sleep(request.pause if number else 0)
                self.wfile.write(piece)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def log_message(self, *arguments):
        pass


class Mock(ThreadingHTTPServer):
    """`answer(request)` gives (status, headers, body), or None to hang up."""

    request_queue_size = 1024

    def __init__(self, answer, tls=None, host=HOST):
        super().__init__((host, 0), Handler)
        self.answer, self.requests = answer, []
        self.endpoint = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


def error_reply(status, code, message=""):
    return status, {}, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


class Proxy(Mock):
    """Passes requests on, unless a test sets `answer` to something else than `forward`."""

    def __init__(self, server):
        self.target_port = server.port
        super().__init__(self.forward)

    def forward(self, request):
        connection = http.client.HTTPConnection(HOST, self.target_port)
        try:
            connection.request(request.method, request.path, request.body, request.headers)
            reply = connection.getresponse()
            request.status, body = reply.status, reply.read()
        finally:
            connection.close()
        headers = {name.lower(): value for name, value in reply.getheaders()}
        headers.pop("transfer-encoding", None)
        headers.pop("connection", None)  # "keep-alive" would keep a cut reply open
        return reply.status, headers, body

    def rounds(self, work, holds=lambda request: True, quiet=0.3):
        """The sizes of the rounds of requests that `work` makes, each waiting for the one before.

        A request is held until none has come for a while, so a slow machine can only split rounds.
        """
        sizes, changed = [0], threading.Condition()

        def answer(request):
            if holds(request):
                with changed:
                    sizes[-1] += 1
                    round, place = len(sizes), sizes[-1]
                    changed.wait_for(lambda: len(sizes) > round, quiet)
                    if (len(sizes), sizes[-1]) == (round, place):
                        sizes.append(0)
                        changed.notify_all()
                    changed.wait_for(lambda: len(sizes) > round)
            return self.forward(request)

        self.answer = answer
        work()
        self.answer = self.forward
        return sizes[:-1]


def fail_first_tries(proxy, one_in=1):
    """An answer that spoils the first try of requests, and the count of its faults."""
    tries, faults = Counter(), Counter()

    def answer(request):
        key = (request.method, request.path, request.headers.get("range"))
        tries[key] += 1
        is_chosen = tries[key] == 1 and len(tries) % one_in == 0
        fault = FAULTS[len(tries) % len(FAULTS)] if is_chosen else None
        faults[fault] += 1
        if fault == "busy":
            return error_reply(503, "SlowDown")
        status, headers, body = proxy.forward(request)
        if fault == "cut":
            return status, {"content-length": len(body), **headers}, body[: len(body) // 2]
        return None if fault == "lost" else (status, headers, body)

    return answer, faults
