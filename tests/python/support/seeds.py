"""Seeds for the fuzz targets, from the stock writers: `python -m support.seeds FOLDER`."""

import datetime as dt
import io
import json
import sys
import tempfile
import warnings
import zlib
from decimal import Decimal
from pathlib import Path
from struct import pack

import fastavro
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pyarrow.substrait
from lance.file import LanceFileWriter
from pyroaring import BitMap, BitMap64

import lakedex

from .tables import clustered_vectors, table_format, vector_array

ROOT = "/table"  # FUZZ_ROOT in fuzz/fuzz.h
IVF_TYPES = ("ivf-flat", "ivf-sq", "ivf-pq", "ivf-rq")
N = np.arange(150)
NULLS = N % 7 == 3
# The columns of fuzz/filters.c.
SCALARS = {
    "flag": pa.array(N % 3 == 0, mask=NULLS),
    "id": pa.array(N),
    "tiny": pa.array(N // 40, pa.int8(), mask=NULLS),
    "huge": pa.array(N**4, pa.uint64()),
    "ratio": pa.array(N / 4, pa.float32(), mask=NULLS),
    "cost": pa.array([Decimal(int(n)) / 4 for n in N], pa.decimal128(20, 2)),
    "day": pa.array(N.astype(np.int32), pa.date32()),
    "clock": pa.array(N, pa.time64("us")),
    "instant": pa.array(N, pa.timestamp("ns", "UTC"), mask=NULLS),
    "text": pa.array([f"text {n % 11}" for n in N], mask=NULLS),
    "blob": pa.array([bytes([n]) * (n % 4) for n in N]),
}
NESTED = {
    "vector": vector_array(clustered_vectors(len(N), 2)),
    "lists": pa.array([None if n % 5 == 0 else [[n, None], []][: n % 3] for n in N.tolist()]),
    "record": pa.array([{"a": n, "b": [str(n)]} if n % 4 else None for n in N.tolist()]),
    "coded": SCALARS["text"].dictionary_encode(),
    "absent": pa.nulls(len(N), pa.int32()),
}
COLUMNS = [pa.table({name: values}) for name, values in (SCALARS | NESTED).items()]


def written(write, *arguments, **keywords):
    sink = io.BytesIO()
    write(sink, *arguments, **keywords)
    return sink.getvalue()


def parquet_files():
    encodings = {"id": "DELTA_BINARY_PACKED", "ratio": "BYTE_STREAM_SPLIT"}
    encodings |= {"text": "DELTA_BYTE_ARRAY", "blob": "DELTA_LENGTH_BYTE_ARRAY"}
    plain = {"use_dictionary": False, "column_encoding": encodings, "data_page_version": "2.0"}
    paged = {"write_page_index": True, "data_page_size": 64, "write_batch_size": 40}

    def write(sink, rows, compression="none", **options):
        pq.write_table(rows, sink, compression=compression, store_schema=False, **options)

    for rows in COLUMNS:
        yield written(write, rows, row_group_size=100)
        yield written(write, rows, **plain, **paged)
    yield written(
        lambda sink: pq.write_table(pa.table(SCALARS | NESTED)[:3], sink, compression="none")
    )
    for compression in ("snappy", "zstd", "gzip", "lz4", "brotli"):
        yield written(write, pa.table({"text": SCALARS["text"]}), compression)


def lance_files(folder):
    def write(rows, version):
        with LanceFileWriter(str(folder / "file.lance"), version=version) as writer:
            writer.write_batch(rows)
        return (folder / "file.lance").read_bytes()

    long_text = pa.table({"text": ["ab" * (n * 40) if n else None for n in range(9)]})
    wide = pa.table({"wide": vector_array(clustered_vectors(6, 80))})
    for rows in [*COLUMNS, long_text, wide]:
        has_null_records = rows.column_names == ["record"]
        for version in ("2.1", "2.2") if has_null_records else ("2.0", "2.1", "2.2"):
            yield write(rows, version)
    # Lance packs bits, finds runs and compresses only where there is enough to gain.
    many = np.arange(1100)
    for values, compression in (
        (pa.array(many * 7 % 13, mask=many % 5 == 0), None),
        (pa.array(many // 300), None),
        (pa.array([f"{'the same words ' * 3}{n}" for n in many]), "fsst"),
        (pa.array(many / 4), "zstd"),
        (pa.array(many % 9 / 4), "lz4"),
        (long_text["text"], "zstd"),
    ):
        metadata = compression and {"lance-encoding:compression": compression}
        schema = pa.schema([pa.field("x", values.type, metadata=metadata)])
        yield write(pa.table([values], schema=schema), "2.2")


def arrow_files():
    def write(sink, rows, open_writer, compression=None):
        options = pa.ipc.IpcWriteOptions(compression=compression)
        with open_writer(sink, rows.schema, options=options) as writer:
            writer.write_table(rows[:20], max_chunksize=12)

    for rows in COLUMNS:
        if rows.column_names != ["coded"]:
            yield written(write, rows, pa.ipc.new_stream)
    for compression in ("zstd", "lz4"):
        yield written(write, COLUMNS[1], pa.ipc.new_file, compression)


def avro_files():
    fields = {
        "number": ("long", 5),
        "choice": (["null", "string", "double"], "x"),
        "colour": ({"type": "enum", "name": "colour", "symbols": ["a", "b"]}, "b"),
        "digest": ({"type": "fixed", "name": "digest", "size": 2}, b"ab"),
        "map": ({"type": "map", "values": {"type": "array", "items": "boolean"}}, {"k": [True]}),
    }
    members = [{"name": name, "type": type} for name, (type, _) in fields.items()]
    schema = {"type": "record", "name": "row", "fields": members}
    record = {name: value for name, (_, value) in fields.items()}
    for codec in ("null", "deflate"):
        yield written(fastavro.writer, schema, [record] * 3, codec=codec)


def compressed_blocks():
    """The first two bytes are an ldx_compression and the size of the text."""
    text = b"a block of text, " * 9
    codecs = {1: "zstd", 2: "snappy", 3: "gzip", 5: "brotli", 6: "lz4_raw", 7: "lz4"}
    blocks = {method: pa.compress(text, codec, asbytes=True) for method, codec in codecs.items()}
    blocks |= {4: zlib.compress(text)[2:-4], 8: pack(">II", len(text), len(blocks[6])) + blocks[6]}
    yield from (bytes([method, len(text)]) + block for method, block in blocks.items())
    yield b"\x09\4\x15abcd\x11\0\0"


def cloud_exchanges():
    """For fuzz/clouds.c: what is done, a URL with options, a file of settings, and the replies."""

    def reply(body="", *headers, status=200):
        return "\r\n".join([f"HTTP/1.1 {status} X", *headers]) + "\n\n" + body

    def error(status, code):
        body = f"<Error><Code>{code}</Code><Message>It&apos;s &#xE9;</Message></Error>"
        return reply(body, "x-amz-bucket-region: eu-west-1", status=status)

    def page(ending):
        return reply(
            "<ListBucketResult><Contents><Key>t/a&amp;b</Key><Size>7</Size><LastModified>"
            "2013-05-24T00:00:00.750Z</LastModified></Contents><CommonPrefixes><Prefix>t/d/"
            f"</Prefix></CommonPrefixes>{ending}</ListBucketResult>"
        )

    profile = "[profile a]\n# b\n[default]\naws_access_key_id = c\naws_secret_access_key=secret\n"
    more = page("<IsTruncated>true</IsTruncated><NextContinuationToken>a=</NextContinuationToken>")
    last = page("<IsTruncated>false</IsTruncated>")
    head = reply("", "Content-Length: 7", "Last-Modified: Fri, 24 May 2013 00:00:00 GMT")
    tail = reply("5678", "Content-Range: bytes 4-7/8", 'ETag: "a"', status=206)
    keys = {"AccessKeyId": "a", "SecretAccessKey": "secret", "Token": "token"}
    granted = reply(json.dumps(keys | {"Expiration": "2999-01-01T00:00:00Z"}))
    joined = reply("<CompleteMultipartUploadResult/>")
    whole = reply("12345678", "Content-Range: bytes 0-7/8", status=206)
    publishing = [reply(), error(412, "PreconditionFailed"), reply(status=204), reply()]
    role = "[profile a]\nrole_arn=a\nweb_identity_token_file=/table/file\n"
    role += "[default]\nrole_arn=b\nsource_profile=a\n"
    fields = "AccessKeyId", "SecretAccessKey", "SessionToken", "Expiration"
    assumed = reply("".join(f"<{name}>2999-01-01T00:00:00Z</{name}>" for name in fields))
    token = reply('{"access_token": "token", "expires_in": "60"}')
    login = {
        "type": "authorized_user",
        "client_id": "a",
        "client_secret": "b",
        "refresh_token": "c",
    }
    outside = {"type": "external_account", "service_account_impersonation_url": "http://a/b"}
    outside["credential_source"] = {"url": "http://a/c", "headers": {"a": "b"}}
    impersonated = reply('{"accessToken": "a", "expireTime": "2999-01-01T00:00:00+01:00"}')
    item = {"name": "t/a", "size": "7", "updated": "2013-05-24T00:00:00Z", "generation": "1"}
    items = {"kind": "storage#objects", "items": [item], "prefixes": ["t/d/"]}
    pages = [reply(json.dumps(items | {"nextPageToken": "a"})), reply(json.dumps(items))]
    found = reply(json.dumps(item | {"kmsKeyName": "k/cryptoKeyVersions/1", "metadata": {}}))
    blobs = reply(
        '<EnumerationResults><Blob><Name Encoded="true">t/%61</Name><Content-Length>7'
        "</Content-Length><Last-Modified>Fri, 24 May 2013 00:00:00 GMT</Last-Modified></Blob>"
        "<BlobPrefix><Name>t/d/</Name></BlobPrefix><NextMarker/></EnumerationResults>"
    )
    s3, google = "s3://bucket/t/a.b\nstorage.endpoint=http://a", "gs://bucket/t/a.b"
    azure = "az://bucket/t/a.b\nstorage.azure_connection_string=AccountName=a;AccountKey=YQ=="
    client = "".join(f"\nstorage.azure_{n}=a" for n in ("tenant_id", "client_id", "client_secret"))
    login = json.dumps(login)
    scenarios = [
        (0, "s3://bucket/t", profile, more, last),
        (1, s3, profile, error(404, "NoSuchKey"), last),
        (2, s3, profile, tail, whole),
        (3, s3, profile, *publishing),
        (4, s3, profile, reply("<UploadId>a</UploadId>"), reply("", 'ETag: "a"'), joined),
        (1, f"{s3}\nstorage.credentials=instance", "", reply("a"), reply("role"), granted, head),
        (1, s3, "", granted, head),
        (1, s3, role, assumed, assumed, head),
        (0, "gs://bucket/t", login, token, *pages),
        (1, google, json.dumps(outside), reply("a"), token, impersonated, found),
        (3, google, login, token, *publishing),
        (4, google, login, token, reply(), reply()),
        (0, f"abfss://bucket@a.dfs.core.windows.net/t{client}", "", token, blobs),
        (1, azure, "", head),
        (2, azure, "", whole, whole),
        (4, azure, "", reply(), reply()),
    ]

    def said(status=200, **members):
        return reply(json.dumps(members), status=status)

    def iceberg(location, **members):
        return said(metadata={"location": location}, **members)

    named = "db.`a.b`\ncatalog=http://a/b\ncatalog.header.a=b"
    config = said(defaults={"uri": "http://a/c", "header.c": "d"}, overrides={"prefix": "a%7Cb"})
    vended = {"s3.access-key-id": "a", "s3.secret-access-key": "b", "s3.session-token": "c"}
    sets = [{"prefix": "s3://bucket/t", "config": vended | {"expiration-time": "1000"}}]
    expiring = iceberg("s3://bucket/t/a.b", **{"storage-credentials": sets})
    renewed = expiring.replace('"1000"', f'"{1 << 50}"')
    signed = iceberg(
        "abfss://bucket@a.dfs.core.windows.net/t/a.b", config={"adls.sas-token.a": "sig=a"}
    )
    paimon = [
        said(overrides={"data-token.enabled": "true"}),
        said(404, code=404),
        said(path=google, schemaId=0, schema={"options": {"type": "table"}}),
        said(snapshot={"snapshot": {"id": 1}}),
        said(token={"gcs.oauth2.token": "a"}, expiresAtMillis=1 << 50),
    ]
    scenarios += [
        (1, f"{named}\ncatalog.credential=a:b", "", token, config, expiring, renewed, head),
        (1, f"{named}\ncatalog.rest.sigv4-enabled=true", profile, config, signed, head),
        (1, f"{named}\ncatalog.token-file=/table/file", "a", *paimon, found),
    ]
    for use, *parts in scenarios:
        yield bytes([use]) + "\f".join(parts).encode()


def roaring_bitmaps():
    for values in ([1, 5, 70_000], range(10, 300_000), range(0, 10_000, 2)):
        for width, bitmap in enumerate([BitMap(values), BitMap64([*values, 1 << 40])]):
            bitmap.run_optimize()
            yield bytes([width]) + bitmap.serialize()


def substrait_filters():
    field, schema = pc.field, pa.table(SCALARS).schema
    for expression in (
        field("flag") | ~(field("tiny") < 3) & field("text").is_null(),
        field("id").isin([1, 5]) | (field("ratio") >= 2.5) | field("ratio").is_nan(),
        (field("cost") == Decimal("1.25")) | (field("blob") > b"a") | (field("text") != "x"),
        (field("day") < dt.date(1970, 1, 9)) & (field("clock") >= dt.time(0, 0, 5)),
    ):
        columns = schema.remove(schema.get_field_index("instant"))
        yield bytes(expression.to_substrait(columns, allow_arrow_extensions=True))


SQL_FILTERS = [
    b'flag AND NOT (id BETWEEN -1 AND 2e3 OR "tiny" <> 4) OR huge IN (1, 2, NULL)',
    b"text NOT LIKE 'a!%_%' ESCAPE '!' OR text IS NOT NULL AND cost >= 1.25 AND 0.5 < ratio",
    b"day < DATE '2024-02-29' OR instant >= TIMESTAMP '2024-01-01 10:00:00.5+02:00'",
    b"clock = '10:00:01' OR blob = 'ab' OR instant > DATE '2024-01-01'",
]


def query_files():
    """The first byte picks a reader of fuzz/queries.c."""
    for type in ("<f2", "<f4", ">f8", "u1"):
        yield b"\0" + written(np.save, np.ones((2, 3), type))
    yield b"\1" + (np.int32(2).tobytes() + np.ones(2, np.float32).tobytes()) * 2
    yield from (b"\2[[1, 2], [3, 4]]", b'\2{"embedding": [1, 2]}\n{"embedding": [3, 4]}')
    yield from (b"\3a,b\n1,2\r\n3,4\n", b'\3id;embedding\n1;"[1, 2]"\n', b"\4(1,5; 2)")


def packed(stock, subject, content=None):
    """The table's files as fuzz_store_mount reads them, with `subject` last."""

    def entry(path, size, content):
        modified = path.stat().st_mtime_ns if path.exists() else 0
        return f"{ROOT}{str(path).removeprefix(stock.uri)} {size} {modified}\n".encode() + content

    others = sorted({(stock.path / name).resolve() for name in stock.files()} - {subject})
    entries = [entry(path, path.stat().st_size, path.read_bytes()) for path in others]
    return b"".join(entries) + entry(subject, "-", content or subject.read_bytes())


def each_file(stock, *patterns):
    """The sidecar counts as `_lakedex` wherever it is, and loses the checksums of its versions."""
    for path in stock.sidecar.glob("versions/*"):
        path.write_text(json.dumps(json.loads(path.read_text())))
    paths = []
    for pattern in patterns:
        inside = pattern.removeprefix("_lakedex/")
        paths += (stock.path if inside == pattern else stock.sidecar).glob(inside)
    paths = [path for path in paths if path.is_file()]
    return [packed(stock, path) for path in sorted(paths)]


def small_rows(ids):
    """The columns that fuzz/tables.c asks for."""
    rows = {
        "id": ids,
        "price": pa.array(ids * 37 % 50, pa.int32()),
        "text": pa.array([f"text {n % 5}" for n in ids], mask=ids % 7 == 3),
        "embedding": vector_array(clustered_vectors(len(ids), 8)),
    }
    return pa.table(rows)


def small_table(format, folder, count=40, **keywords):
    folder = Path(tempfile.mkdtemp(dir=folder))
    return table_format(format).create(folder, small_rows(np.arange(count)), **keywords)


def index_tables(folder, format, type, columns):
    """Without their notes, since `verify` goes no further than a checksum that differs."""
    for column in columns:
        stock = small_table(format, folder, 260 if type == "ivf-pq" else 40)
        options = {"nlist": 2} if type in IVF_TYPES else {}
        lakedex.open(stock.uri).build_index(column, type=type, options=options)
        if type != "ngram":
            for path in stock.path.glob("_lakedex/**/*.json"):
                path.unlink()
        yield from each_file(stock, "index/*", "_indices/*/*", "_lakedex/segments/*/*")


def text_files(folder):
    """With a term of several pages, and a dictionary of several blocks."""
    for count, options in [(4, {"language": "english"}), (140, {}), (600, {})]:
        texts = [f"text w{n * n} text {n % 5}" if n % 40 != 3 else None for n in range(count)]
        rows = pa.table({"id": range(count), "text": texts})
        stock = table_format("parquet").create(Path(tempfile.mkdtemp(dir=folder)), rows)
        lakedex.open(stock.uri).build_index("text", type="text", options=options)
        yield from (path.read_bytes() for path in stock.sidecar.glob("segments/*/text.index"))


def texts():
    """The first byte picks an analyser of fuzz/text.c."""
    samples = [
        'The +"running cats" of ERR_CONN_RESET -a* ' + "x" * 260,
        "l'été à Łódź cafe\u0301 ﬁ co\u00adop ΟΔΌΣ مُحَمَّد हिन्दी",
        "東京タワー iPhone用 猫 한국어 \u1112\u1161\u11ab ｶﾞｲﾄﾞ ภาษาไทย",
    ]
    return [bytes([first]) + text.encode() for first in range(6) for text in samples]


def bit_index_tables(folder, format):
    rows = small_rows(np.arange(40)).drop_columns("embedding")
    bits = np.packbits(clustered_vectors(40, 64) > 0, axis=1)
    bits = bits if format == "lance" else bits.view(np.int8)
    rows = rows.append_column("embedding", vector_array(bits))
    stock = table_format(format).create(Path(tempfile.mkdtemp(dir=folder)), rows)
    lakedex.open(stock.uri).build_index("embedding", metric="hamming", options={"nlist": 2})
    return each_file(stock, "_indices/*/*", "_lakedex/segments/*/*")


def update_and_append(stock):
    stock.update(small_rows(np.arange(7, 9)).select(["id", "embedding"]))
    stock.append(small_rows(np.arange(40, 44)))


def compact_without_remapping(stock):
    stock.compact(defer_index_remap=True)


def metadata_tables(folder, format, *patterns, change=None, **keywords):
    stock = small_table(format, folder, **keywords)
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat", options={"nlist": 2})
    lakedex.open(stock.uri).build_index("price", type="btree", native=stock.has_stock_index)
    if stock.has_versions and stock.can_delete:
        stock.delete([3, 4])
    if change:
        change(stock)
    for path in stock.path.glob("manifest/*"):
        with stock.editing(path.name):  # which stores it uncompressed
            pass
    return each_file(stock, *patterns)


def add_iceberg_deletes(stock):
    stock.append(small_rows(np.arange(40, 44)))
    stock.add_delete_files(positions=[1, 2], ids=[7, 41], vector=[3])


def evolve_iceberg(stock):
    stock.add_file(small_rows(np.arange(40, 44)))
    with stock.changing() as table, table.update_spec() as spec:
        for column, transform in (
            ("text", "identity"),
            ("id", "bucket[2]"),
            ("price", "truncate[30]"),
        ):
            spec.add_field(column, transform, f"{column}_part")
    stock.append(small_rows(np.arange(44, 47)))
    stock.edit_manifests()


def checkpoint_delta(stock):
    stock.expire()
    for path in stock.log.glob("*.parquet"):
        pq.write_table(pq.read_table(path), path, compression="none", store_schema=False)


def add_delta_deletes(stock):
    stock.append(small_rows(np.arange(40, 44)))
    stock.mask_first_rows()


def follow_a_sort(stock):
    stock.overwrite(stock.read().drop_columns("_row_id").sort_by("price"))
    lakedex.open(stock.uri).optimize()


def open_tables(folder, format, change, *patterns, **keywords):
    stock = small_table(format, folder, **keywords)
    lakedex.open(stock.uri).build_index("embedding", type="ivf-flat", options={"nlist": 2})
    lakedex.open(stock.uri).build_index("price", type="btree")
    change(stock)
    return each_file(stock, *patterns)


def job_documents(folder):
    """Pairs of a plan and of the descriptor that its task gives."""
    for format in ("paimon", "lance", "parquet"):
        for column, type in (("embedding", "ivf-flat"), ("text", "btree")):
            stock = small_table(format, folder)
            plan = lakedex.open(stock.uri).plan_index(column, type=type)

            def beside_table(document, stock=stock):
                text = json.dumps(json.loads(document.to_json())).replace(stock.uri, ROOT)
                return packed(stock, stock.path / "_document.json", text.encode())

            yield beside_table(plan), beside_table(plan.tasks[0].run())


def seeds(folder):
    """The inputs of each target in fuzz/targets.c."""
    plans, descriptors = zip(*job_documents(folder), strict=True)
    paimon_metadata = ("schema/*", "snapshot/snapshot-[34]", "manifest/*", "index/index-*")
    lance_metadata = ("_versions/*.manifest", "_deletions/*", "_lakedex/**/*.json")
    as_columns = {"delta.checkpoint.writeStatsAsStruct": "true"}
    found = {
        "arrow": arrow_files(),
        "avro": avro_files(),
        "clouds": cloud_exchanges(),
        "compression": compressed_blocks(),
        "delta-metadata": [
            *open_tables(folder, "delta", add_delta_deletes, "_delta_log/*", "ab/*"),
            *open_tables(
                folder, "delta", checkpoint_delta, "_delta_log/0*", partition_keys=["text"]
            ),
            *open_tables(
                folder, "delta", checkpoint_delta, "_delta_log/*.parquet", options=as_columns
            ),
        ],
        "descriptor": descriptors,
        "diskann": index_tables(folder, "paimon", "diskann", ["embedding"]),
        "hnsw": index_tables(folder, "lance", "hnsw", ["embedding"]),
        "iceberg-metadata": [
            *open_tables(folder, "iceberg", add_iceberg_deletes, "metadata/*", "data/*-deletes.*"),
            *open_tables(folder, "iceberg", evolve_iceberg, "metadata/00004-*", "metadata/*.avro"),
        ],
        "json": [json.dumps({"a": [1, -2.5e-30, None, True, {}], "é\n": '😀"'}).encode()],
        "lance-metadata": [
            *metadata_tables(folder, "lance", *lance_metadata),
            *metadata_tables(folder, "lance-stable", *lance_metadata, change=update_and_append),
            *metadata_tables(folder, "lance", *lance_metadata, change=compact_without_remapping),
        ],
        "lance-pages": lance_files(folder),
        "ngram": index_tables(folder, "parquet", "ngram", ["text"]),
        "paimon-metadata": [
            *metadata_tables(folder, "paimon", *paimon_metadata),
            *metadata_tables(folder, "paimon", "manifest/*", change=update_and_append),
            *metadata_tables(folder, "paimon-plain", "manifest/*", partition_keys=["text"]),
        ],
        "parquet": parquet_files(),
        "plan": plans,
        "queries": query_files(),
        "roaring": roaring_bitmaps(),
        "sidecar": [
            *metadata_tables(folder, "parquet", "_lakedex/versions/*"),
            *metadata_tables(folder, "paimon-plain", "_lakedex/versions/*"),
            *open_tables(folder, "delta", follow_a_sort, "_lakedex/versions/3.json"),
        ],
        "sql": SQL_FILTERS,
        "substrait": substrait_filters(),
        "text": text_files(folder),
        "words": texts(),
    }
    split_lists = {
        "paimon": [*index_tables(folder, "parquet", "ivf-rq", ["embedding"])],
        "lance": [],
    }
    for format in ("paimon", "lance"):
        found[f"ivf-{format}"] = (
            split_lists[format]
            + [
                seed
                for type in IVF_TYPES
                for seed in index_tables(folder, format, type, ["embedding"])
            ]
            + bit_index_tables(folder, format)
        )
        for type in ("btree", "bitmap"):
            found[f"{type}-{format}"] = index_tables(folder, format, type, ["price", "text"])
    return found


def write_seeds(destination):
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", lakedex.LakedexWarning)
        for target, inputs in seeds(Path(folder)).items():
            (destination / target).mkdir(parents=True, exist_ok=True)
            for number, content in enumerate(inputs):
                (destination / target / str(number)).write_bytes(content)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
