"""Azurite and fake-gcs-server on loopback, which pyarrow's own clients write to and read from."""

import base64
import hmac
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from datetime import timedelta
from urllib.parse import urlencode

from pyarrow import fs

from . import no_metadata, s3
from .command import ROOT
from .peers import missing
from .s3 import BUCKET, HOST

PROGRAMS = ROOT / "build" / "emulators" / "bin"
ACCOUNT, ACCOUNT_KEY = "company", base64.b64encode(b"hush, it is the key of an account").decode()


class Emulator(s3.Server):
    def __init__(self, port):
        self.port, self.endpoint = port, f"http://{HOST}:{port}"
        self.files = self.connect()

    def url(self, key):
        return f"{self.scheme}://{BUCKET}/{key}"

    def sizes(self, uri):
        return super().sizes(f"{BUCKET}/{uri.split('/', 3)[3]}")

    def read(self, key):
        return self.files.open_input_stream(f"{BUCKET}/{key}").read()


class Google(Emulator):
    scheme = "gs"

    @staticmethod
    def command(port):
        flags = f"-scheme http -host {HOST} -port {port} -backend memory -log-level error"
        return ["fake-gcs-server", *flags.split(), "-external-url", f"http://{HOST}:{port}"]

    def connect(self):
        return fs.GcsFileSystem(
            anonymous=True,
            scheme="http",
            endpoint_override=f"{HOST}:{self.port}",
            project_id="tests",
            retry_time_limit=timedelta(seconds=5),
        )

    @staticmethod
    def variables(endpoint):
        return {"STORAGE_EMULATOR_HOST": endpoint}


class Azure(Emulator):
    scheme = "az"

    @staticmethod
    def command(port):
        flags = "--silent --inMemoryPersistence --disableTelemetry --skipApiVersionCheck"
        return ["azurite-blob", *flags.split(), "--blobHost", HOST, "--blobPort", str(port)]

    def connect(self):
        address = f"{HOST}:{self.port}"
        return fs.AzureFileSystem(
            ACCOUNT,
            account_key=ACCOUNT_KEY,
            blob_storage_authority=address,
            dfs_storage_authority=address,
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )

    @staticmethod
    def variables(endpoint):
        return {
            "AZURE_STORAGE_ACCOUNT_NAME": ACCOUNT,
            "AZURE_STORAGE_ACCOUNT_KEY": ACCOUNT_KEY,
            "AZURE_STORAGE_ENDPOINT": f"{endpoint}/{ACCOUNT}",
        }


def signature(permissions="rwdl"):
    """A shared access signature for the account."""
    fields = {"sp": permissions, "ss": "b", "srt": "sco", "se": "2201-01-01", "sv": "2019-12-12"}
    text = "{0}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(ACCOUNT, **fields)
    digest = hmac.digest(base64.b64decode(ACCOUNT_KEY), text.encode(), "sha256")
    return urlencode({**fields, "sig": base64.b64encode(digest)})


@contextmanager
def emulator(kind, folder):
    (port,) = s3.free_ports(1)
    name, *flags = kind.command(port)
    if not (PROGRAMS / name).exists():
        missing(f"the program {name}")
    variables = {"PATH": str(PROGRAMS), "AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}
    variables |= no_metadata.VARIABLES
    with (log := folder / "log").open("w") as output:
        process = subprocess.Popen(
            [PROGRAMS / name, *flags], cwd=folder, env=variables, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            with suppress(OSError):
                socket.create_connection((HOST, port)).close()
                break
            time.sleep(0.1)
        server = kind(port)
        server.files.create_dir(BUCKET)
        yield server
    finally:
        process.kill()
        process.wait()


def use(variables, monkeypatch, home):
    """Leaves these as the only settings of any cloud."""
    s3.hide_settings(monkeypatch, home)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
