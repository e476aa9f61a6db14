"""Deletion vectors as Iceberg and Delta Lake store them, which only Spark's writers make."""

import struct
import uuid
import zlib

from pyroaring import BitMap64

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def z85(data):
    data += bytes(-len(data) % 4)
    words = struct.unpack(f">{len(data) // 4}I", data)
    return "".join(Z85[word // 85**power % 85] for word in words for power in range(4, -1, -1))


def framed_vector(positions):
    vector = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    return struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))


def delta_vector(stock, storage, positions):
    """The member `deletionVector` of an action, whose file it writes."""
    framed, name = framed_vector(positions), uuid.uuid4()
    vector = framed[4:-4]
    path = stock.path / "ab" / f"deletion_vector_{name}.bin"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"\1" + framed)
    text = {"i": z85(vector), "u": "ab" + z85(name.bytes), "p": path.as_uri()}[storage]
    sizes = {"sizeInBytes": len(vector), "cardinality": len(positions)}
    place = {} if storage == "i" else {"offset": 1}
    return {"storageType": storage, "pathOrInlineDv": text, **place, **sizes}
