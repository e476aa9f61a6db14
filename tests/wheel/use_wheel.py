"""Uses an installed wheel with nothing but Python, in a folder where write_table.py has run."""

import ctypes.util
import json
import subprocess
import sys
from pathlib import Path

import lakedex

COMMAND = Path(sys.executable).with_name("lakedex")


def command(*arguments):
    done = subprocess.run([COMMAND, *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


assert Path(lakedex.__file__).is_relative_to(sys.prefix)
assert COMMAND.read_bytes().startswith(b"\x7fELF")

built = command("build", "docs.parquet", "embedding", "--json")
table = lakedex.open("docs.parquet")
hits = table.search("embedding", like_row=7, k=3, refine=10)
assert (hits.report["index"], hits.report["rows_scanned_exactly"]) == (built["type"], 0)
assert hits.row_ids[0, 0] == 7
print(f"built and searched an {built['type']} index")

for codec in ("brotli", "gzip", "lz4", "snappy", "zstd"):
    where = f"{codec} = 'document 7'"
    assert command("query", "docs.parquet", "--where", where, "--select", "id")["id"] == 7
    assert table.query(where, count=True).report["count"] == 1
print("read every codec")

if not ctypes.util.find_library("curl"):
    keys = {"access_key_id": "key", "secret_access_key": "secret", "region": "us-east-1"}
    try:
        lakedex.open("s3://bucket/t", storage_options={"endpoint": "http://127.0.0.1:1", **keys})
    except lakedex.UnsupportedError as error:
        assert "apt-get install libcurl4" in str(error)
        print(f"without libcurl: {error}")
    else:
        sys.exit("S3 opened without libcurl")
