/* Arrow's C data and stream interfaces. A batch is an array of a struct type, the `row` type, whose
 * children are the columns.
 *
 * Exports use the types that every consumer knows: 32-bit offsets, and fixed-size lists and
 * binaries where the type has a length. They own their memory, and may outlive the session. */
#ifndef LDX_FORMAT_ARROW_C_DATA_H
#define LDX_FORMAT_ARROW_C_DATA_H

#include "format/array.h"

LDX_MUST_USE ldx_status ldx_arrow_export_type(ldx_context *ctx, const ldx_type *type,
                                              struct ArrowSchema *schema);
/* Takes the values without copying them, and leaves `array` empty. */
LDX_MUST_USE ldx_status ldx_arrow_export_array(ldx_context *ctx, ldx_array *array,
                                               struct ArrowArray *exported);

/* A type that has no counterpart, such as a dictionary, becomes LDX_TYPE_UNSUPPORTED. */
LDX_MUST_USE ldx_status ldx_arrow_import_type(ldx_context *ctx, ldx_arena *arena,
                                              const struct ArrowSchema *schema, ldx_type *type);
/* Appends a copy to `into`, whose type was imported from `schema`. Releases nothing. */
LDX_MUST_USE ldx_status ldx_arrow_import_array(ldx_context *ctx, const struct ArrowSchema *schema,
                                               const struct ArrowArray *array, ldx_array *into);

/* Batches on demand. An implementation starts with this struct. */
typedef struct ldx_batch_stream ldx_batch_stream;
struct ldx_batch_stream {
    const ldx_type *row;
    /* Fills the children of the empty `batch` and sets its length, which stays 0 only at the end.
     */
    ldx_status (*next)(ldx_context *ctx, ldx_batch_stream *stream, ldx_array *batch);
    void (*close)(ldx_batch_stream *stream);
};

/* Takes over `stream`, also on failure. Its `next` then gets a context with no runtime and no call,
 * whose error is what get_last_error returns. */
LDX_MUST_USE ldx_status ldx_arrow_export_stream(ldx_context *ctx, ldx_batch_stream *stream,
                                                struct ArrowArrayStream *exported);

#endif
