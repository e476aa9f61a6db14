/* Arrow IPC: the stream format both ways, and the file format for reading. Types are written as
 * c_data.h exports them. */
#ifndef LDX_FORMAT_ARROW_IPC_H
#define LDX_FORMAT_ARROW_IPC_H

#include "base/cursor.h"
#include "format/arrow/c_data.h"

/* A stream is the schema, any number of batches, and the end. Each call appends to `out`. */
LDX_MUST_USE ldx_status ldx_ipc_put_schema(ldx_context *ctx, const ldx_type *row, ldx_buffer *out);
/* Leaves `batch` empty. */
LDX_MUST_USE ldx_status ldx_ipc_put_batch(ldx_context *ctx, ldx_array *batch, ldx_buffer *out);
LDX_MUST_USE ldx_status ldx_ipc_put_end(ldx_context *ctx, ldx_buffer *out);
/* Writes all of `stream`, which stays the caller's. LDX_IO if `write` gives other than 0. */
LDX_MUST_USE ldx_status ldx_ipc_write_stream(ldx_context *ctx, ldx_batch_stream *stream,
                                             ldx_write_fn write, void *payload);

typedef struct ldx_ipc_reader {
    ldx_type row;

    ldx_arena arena;
    struct ArrowSchema schema;
    ldx_bytes bytes;
    bool is_file;
    ldx_cursor rest; /* a stream's messages, or a file's blocks */
} ldx_ipc_reader;

/* Reads the schema of a stream or a file, plain or compressed. `bytes` outlive the reader, which
 * must not move, and is to be released even after a failure. */
LDX_MUST_USE ldx_status ldx_ipc_reader_init(ldx_context *ctx, ldx_ipc_reader *reader,
                                            ldx_bytes bytes);
/* LDX_UNSUPPORTED, naming the field, if the schema has a type whose rows cannot be read. */
LDX_MUST_USE ldx_status ldx_ipc_check_types(ldx_context *ctx, const ldx_ipc_reader *reader);
/* Appends the rows of every batch to `into`, an array of type `reader->row`. */
LDX_MUST_USE ldx_status ldx_ipc_read_all(ldx_context *ctx, ldx_ipc_reader *reader, ldx_array *into);
void ldx_ipc_reader_release(ldx_ipc_reader *reader);

#endif
