/* Field numbers and constants of Arrow's Message.fbs, Schema.fbs and File.fbs. */
#ifndef LDX_FORMAT_ARROW_IPC_FIELDS_H
#define LDX_FORMAT_ARROW_IPC_FIELDS_H

enum { MESSAGE_VERSION, MESSAGE_HEADER_TYPE, MESSAGE_HEADER, MESSAGE_BODY_SIZE };
enum { SCHEMA_ENDIANNESS, SCHEMA_FIELDS };
enum {
    FIELD_NAME,
    FIELD_NULLABLE,
    FIELD_TYPE_TAG,
    FIELD_TYPE,
    FIELD_DICTIONARY,
    FIELD_CHILDREN,
    FIELD_METADATA
};
enum { PAIR_KEY, PAIR_VALUE };
enum { BATCH_LENGTH, BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION };
enum { FOOTER_SCHEMA = 1, FOOTER_BATCHES = 3 };
enum { TIMESTAMP_ZONE = 1 };

enum { METADATA_V4 = 3, METADATA_V5 = 4 };
enum { HEADER_SCHEMA = 1, HEADER_BATCH = 3 };
/* A node is a length and a null count; a buffer, an offset and a size. */
enum { PAIR_SIZE = 16, BLOCK_SIZE = 24 };

#define MESSAGE_MARKER 0xFFFFFFFFu

#endif
