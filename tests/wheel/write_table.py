"""Writes docs.parquet for use_wheel.py, with a column in each codec that the wheel bundles."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CODECS = ["brotli", "gzip", "lz4", "snappy", "zstd"]
ROWS = 2000

columns = {
    "id": np.arange(ROWS),
    "embedding": list(np.random.default_rng(0).normal(size=(ROWS, 16)).astype("float32")),
    **{codec: [f"document {number}" for number in range(ROWS)] for codec in CODECS},
}
pq.write_table(pa.table(columns), "docs.parquet", compression={codec: codec for codec in CODECS})
