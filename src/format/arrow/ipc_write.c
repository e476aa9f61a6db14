/* Arrow IPC streams, written from exported C data so that both have one idea of each layout. */
#include "format/arrow/flatbuffers.h"
#include "format/arrow/forms.h"
#include "format/arrow/ipc.h"
#include "format/arrow/ipc_fields.h"

#define PUT_TABLE(ctx, out, link, ...)                                                             \
    ldx_flat_put_table(ctx, out, link, (const uint64_t[]){__VA_ARGS__},                            \
                       LDX_COUNT_OF(((const uint64_t[]){__VA_ARGS__})))

static size_t cell(size_t table, size_t field) { return table + field * LDX_FLAT_CELL; }

/* Returns the place from which to link the header. */
static size_t put_message(ldx_context *ctx, ldx_buffer *meta, uint64_t type, uint64_t body_size) {
    return cell(PUT_TABLE(ctx, meta, 0, METADATA_V5, type, 0, body_size), MESSAGE_HEADER);
}

static void put_padded(ldx_context *ctx, ldx_buffer *out, ldx_bytes bytes) {
    if (bytes.size > 0)
        ldx_buffer_put(ctx, out, bytes.data, bytes.size);
    ldx_buffer_put_zeros(ctx, out, ldx_round_up(bytes.size, 8) - bytes.size);
}

/* Takes over `meta`. */
static ldx_status put_metadata(ldx_context *ctx, ldx_buffer *meta, ldx_buffer *out) {
    ldx_buffer_put_le(ctx, out, MESSAGE_MARKER, 4);
    ldx_buffer_put_le(ctx, out, ldx_round_up(meta->size, 8), 4);
    put_padded(ctx, out, ldx_buffer_bytes(meta));
    ldx_status status = ldx_buffer_status(ctx, meta->failed ? meta : out);
    ldx_buffer_release(meta);
    return status;
}

static void put_type(ldx_context *ctx, ldx_buffer *meta, size_t link, const ldx_arrow_form *form,
                     const ldx_type *type) {
    if (type->id == LDX_TYPE_DECIMAL) {
        PUT_TABLE(ctx, meta, link, type->precision, (uint32_t)type->scale);
    } else if (type->id == LDX_TYPE_TIMESTAMP) {
        size_t table = PUT_TABLE(ctx, meta, link, type->unit, type->zone ? 0 : LDX_FLAT_ABSENT);
        if (type->zone)
            ldx_flat_put_vector(ctx, meta, cell(table, TIMESTAMP_ZONE), type->zone,
                                strlen(type->zone), 1);
    } else if (form->ipc_type == LDX_IPC_FIXED_BINARY || form->ipc_type == LDX_IPC_FIXED_LIST) {
        PUT_TABLE(ctx, meta, link, type->length);
    } else {
        PUT_TABLE(ctx, meta, link, form->ipc_fields[0], form->ipc_fields[1]);
    }
}

static void put_fields(ldx_context *ctx, ldx_buffer *meta, size_t link, const ldx_type *parent,
                       const struct ArrowSchema *schema) {
    size_t links = ldx_flat_put_vector(ctx, meta, link, NULL, parent->child_count, 4);
    for (size_t at = 0; at < parent->child_count; at++) {
        const ldx_type *type = &parent->children[at].type;
        const struct ArrowSchema *child = schema->children[at];
        const ldx_arrow_form *form = ldx_arrow_form_of_type(type);
        size_t field = PUT_TABLE(ctx, meta, links + 4 * at, 0, child->flags == ARROW_FLAG_NULLABLE,
                                 form->ipc_type, 0, LDX_FLAT_ABSENT, 0);
        ldx_flat_put_vector(ctx, meta, cell(field, FIELD_NAME), child->name, strlen(child->name),
                            1);
        put_type(ctx, meta, cell(field, FIELD_TYPE), form, type);
        put_fields(ctx, meta, cell(field, FIELD_CHILDREN), type, child);
    }
}

ldx_status ldx_ipc_put_schema(ldx_context *ctx, const ldx_type *row, ldx_buffer *out) {
    struct ArrowSchema schema;
    LDX_TRY(ldx_arrow_export_type(ctx, row, &schema));
    ldx_buffer meta = {0};
    size_t header = put_message(ctx, &meta, HEADER_SCHEMA, 0);
    put_fields(ctx, &meta, cell(PUT_TABLE(ctx, &meta, header, 0, 0), SCHEMA_FIELDS), row, &schema);
    schema.release(&schema);
    return put_metadata(ctx, &meta, out);
}

typedef struct body {
    ldx_buffer nodes;
    ldx_buffer places;
    ldx_buffer pieces; /* of ldx_bytes */
    size_t size;
} body;

static size_t buffer_size(const ldx_arrow_form *form, const ldx_type *type,
                          const struct ArrowArray *array, int64_t slot) {
    size_t length = (size_t)array->length;
    if (slot == 0 || form->shape == LDX_ARROW_BITS)
        return array->buffers[slot] ? ldx_divide_up(length, 8) : 0;
    if (slot == 2)
        return (size_t)((const int32_t *)array->buffers[1])[length];
    return (length + (form->shape != LDX_ARROW_FIXED)) * ldx_arrow_width(form, type);
}

static void list_children(ldx_context *ctx, const ldx_type *parent, const struct ArrowArray *arrays,
                          body *listed) {
    for (size_t at = 0; at < parent->child_count; at++) {
        const ldx_type *type = &parent->children[at].type;
        const struct ArrowArray *array = arrays->children[at];
        ldx_buffer_put_le(ctx, &listed->nodes, (uint64_t)array->length, 8);
        ldx_buffer_put_le(ctx, &listed->nodes, (uint64_t)array->null_count, 8);
        for (int64_t slot = 0; slot < array->n_buffers; slot++) {
            ldx_bytes piece = {array->buffers[slot],
                               buffer_size(ldx_arrow_form_of_type(type), type, array, slot)};
            ldx_buffer_put(ctx, &listed->pieces, &piece, sizeof piece);
            ldx_buffer_put_le(ctx, &listed->places, listed->size, 8);
            ldx_buffer_put_le(ctx, &listed->places, piece.size, 8);
            listed->size += ldx_round_up(piece.size, 8);
        }
        list_children(ctx, type, array, listed);
    }
}

static ldx_status put_body(ldx_context *ctx, uint64_t rows, const body *listed, ldx_buffer *out) {
    if (listed->nodes.failed || listed->places.failed || listed->pieces.failed)
        return ldx_fail_no_memory(ctx);
    ldx_buffer meta = {0};
    size_t header = put_message(ctx, &meta, HEADER_BATCH, listed->size);
    size_t table = PUT_TABLE(ctx, &meta, header, rows, 0, 0);
    ldx_flat_put_vector(ctx, &meta, cell(table, BATCH_NODES), listed->nodes.data,
                        listed->nodes.size / PAIR_SIZE, PAIR_SIZE);
    ldx_flat_put_vector(ctx, &meta, cell(table, BATCH_BUFFERS), listed->places.data,
                        listed->places.size / PAIR_SIZE, PAIR_SIZE);
    LDX_TRY(put_metadata(ctx, &meta, out));
    LDX_TRY(ldx_buffer_reserve(ctx, out, listed->size + 8));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&listed->pieces, ldx_bytes); at++)
        put_padded(ctx, out, LDX_BUFFER_ITEMS(&listed->pieces, ldx_bytes)[at]);
    return ldx_buffer_status(ctx, out);
}

ldx_status ldx_ipc_put_batch(ldx_context *ctx, ldx_array *batch, ldx_buffer *out) {
    struct ArrowArray exported;
    LDX_TRY(ldx_arrow_export_array(ctx, batch, &exported));
    body listed = {0};
    list_children(ctx, batch->type, &exported, &listed);
    ldx_status status = put_body(ctx, (uint64_t)exported.length, &listed, out);
    ldx_buffer_release(&listed.nodes);
    ldx_buffer_release(&listed.places);
    ldx_buffer_release(&listed.pieces);
    exported.release(&exported);
    return status;
}

ldx_status ldx_ipc_put_end(ldx_context *ctx, ldx_buffer *out) {
    ldx_buffer_put_le(ctx, out, MESSAGE_MARKER, 8); /* and a size of 0 */
    return ldx_buffer_status(ctx, out);
}

static ldx_status write_messages(ldx_context *ctx, ldx_batch_stream *stream, ldx_write_fn write,
                                 void *payload, ldx_array *batch, ldx_buffer *out) {
    LDX_TRY(ldx_array_init(ctx, batch, stream->row));
    LDX_TRY(ldx_ipc_put_schema(ctx, stream->row, out));
    for (bool more = true; more; out->size = 0) {
        LDX_TRY(stream->next(ctx, stream, batch));
        more = batch->length > 0;
        LDX_TRY(more ? ldx_ipc_put_batch(ctx, batch, out) : ldx_ipc_put_end(ctx, out));
        if (write(payload, out->data, out->size) != 0)
            return ldx_fail(ctx, LDX_IO, "the Arrow stream could not be written");
    }
    return LDX_OK;
}

ldx_status ldx_ipc_write_stream(ldx_context *ctx, ldx_batch_stream *stream, ldx_write_fn write,
                                void *payload) {
    ldx_array batch = {0};
    ldx_buffer out = {0};
    ldx_status status = write_messages(ctx, stream, write, payload, &batch, &out);
    ldx_array_release(&batch);
    ldx_buffer_release(&out);
    return status;
}
