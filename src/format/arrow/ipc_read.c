/* Arrow IPC streams and files. A message is checked against its bytes, presented as C data, and
 * imported like any other. */
#include "format/arrow/flatbuffers.h"
#include "format/arrow/forms.h"
#include "format/arrow/ipc.h"
#include "format/arrow/ipc_fields.h"
#include "format/compression.h"

static const char file_magic[] = "ARROW1";
enum { MAGIC_SIZE = sizeof file_magic - 1 };
/* For arrays of nulls, whose length no buffer vouches for. */
enum { MAX_ROWS_WITHOUT_BYTES = 1 << 22 };

static ldx_status damaged(ldx_context *ctx, const char *part) {
    return ldx_fail(ctx, LDX_BAD_DATA, "not valid Arrow IPC data: %s is damaged or cut short",
                    part);
}

typedef struct message {
    ldx_cursor metadata;
    uint64_t type; /* 0 at the end of a stream */
    ldx_flat_table header;
    ldx_cursor body;
} message;

static ldx_status read_message(ldx_context *ctx, ldx_cursor *stream, message *read) {
    *read = (message){0};
    uint64_t size = stream->left > 0 ? ldx_cursor_le(stream, 4) : 0;
    if (size == MESSAGE_MARKER) /* which old writers leave out */
        size = ldx_cursor_le(stream, 4);
    if (size == 0 && !stream->failed)
        return LDX_OK;
    read->metadata = ldx_cursor_slice(stream, size);
    ldx_flat_table root = ldx_flat_follow(&read->metadata, 0);
    uint64_t version = ldx_flat_integer(root, MESSAGE_VERSION, 2, 0);
    read->type = ldx_flat_integer(root, MESSAGE_HEADER_TYPE, 1, 0);
    read->header = ldx_flat_child(root, MESSAGE_HEADER);
    read->body = ldx_cursor_slice(stream, ldx_flat_integer(root, MESSAGE_BODY_SIZE, 8, 0));
    if (read->metadata.failed || stream->failed || read->type == 0)
        return damaged(ctx, "a message");
    if (version != METADATA_V4 && version != METADATA_V5)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "Arrow IPC metadata V%" PRIu64 " is not supported",
                        version + 1);
    return LDX_OK;
}

/* ---- The schema ---- */

typedef struct schema_parser {
    ldx_arena *arena;
    size_t bytes_left; /* tables may be shared, so a small message could describe a vast tree */
} schema_parser;

static bool spend(schema_parser *parser, size_t bytes) {
    bool enough = bytes <= parser->bytes_left;
    parser->bytes_left -= enough ? bytes : 0;
    return enough;
}

static ldx_status parse_text(ldx_context *ctx, schema_parser *parser, ldx_flat_table table,
                             size_t field, const char **copy) {
    ldx_cursor text = ldx_flat_vector(table, field, 1);
    if (!spend(parser, text.left))
        return damaged(ctx, "the schema");
    *copy = ldx_arena_copy(ctx, parser->arena, text.left ? text.at : (const void *)"", text.left);
    return *copy ? LDX_OK : LDX_NO_MEMORY;
}

/* Fills what ldx_arrow_format needs of `type`, but for a zone. */
static const ldx_arrow_form *parse_form(unsigned tag, ldx_flat_table table, ldx_type *type) {
    uint64_t first = 0, second = 0;
    if (tag == LDX_IPC_INT) {
        first = ldx_flat_integer(table, 0, 4, 0);
        second = ldx_flat_integer(table, 1, 1, false);
    } else if (tag == LDX_IPC_FLOAT || tag == LDX_IPC_TIMESTAMP) {
        first = ldx_flat_integer(table, 0, 2, 0);
    } else if (tag == LDX_IPC_DATE || tag == LDX_IPC_TIME || tag == LDX_IPC_DURATION) {
        first = ldx_flat_integer(table, 0, 2, LDX_MILLIS);
        second = tag == LDX_IPC_TIME ? ldx_flat_integer(table, 1, 4, 32) : 0;
    } else if (tag == LDX_IPC_FIXED_BINARY || tag == LDX_IPC_FIXED_LIST) {
        type->length = (uint32_t)ldx_flat_integer(table, 0, 4, 0);
    } else if (tag == LDX_IPC_DECIMAL) {
        type->precision = (uint8_t)ldx_flat_integer(table, 0, 4, 0);
        type->scale = (int8_t)ldx_flat_integer(table, 1, 4, 0);
        if (ldx_flat_integer(table, 2, 4, 128) != 128)
            return NULL;
    }
    return ldx_arrow_form_of_ipc(tag, first, second);
}

static ldx_status parse_field(ldx_context *ctx, schema_parser *parser, ldx_flat_table field,
                              struct ArrowSchema *schema) {
    LDX_TRY(parse_text(ctx, parser, field, FIELD_NAME, &schema->name));
    schema->flags = ldx_flat_integer(field, FIELD_NULLABLE, 1, false) ? ARROW_FLAG_NULLABLE : 0;
    unsigned tag = (unsigned)ldx_flat_integer(field, FIELD_TYPE_TAG, 1, 0);
    ldx_flat_table parameters = ldx_flat_child(field, FIELD_TYPE);
    ldx_type type = {0};
    const ldx_arrow_form *form = parse_form(tag, parameters, &type);
    bool is_dictionary = ldx_flat_child(field, FIELD_DICTIONARY).at != 0;
    if (field.whole->failed)
        return damaged(ctx, "the schema");
    if (!form || is_dictionary) {
        /* Names that are no format, so the type is imported as unsupported. */
        schema->format = is_dictionary ? "a dictionary" : "of a rare type";
        return LDX_OK;
    }
    if (tag == LDX_IPC_TIMESTAMP)
        LDX_TRY(parse_text(ctx, parser, parameters, TIMESTAMP_ZONE, &type.zone));
    schema->format = ldx_arrow_format(ctx, parser->arena, form, &type);
    return schema->format ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_flat_table item_of(ldx_flat_table parent, ldx_cursor links, size_t at) {
    return ldx_flat_follow(parent.whole, (size_t)(links.at - parent.whole->at) + 4 * at);
}

static ldx_status parse_children(ldx_context *ctx, schema_parser *parser, ldx_flat_table parent,
                                 size_t list, size_t depth, struct ArrowSchema *schema) {
    ldx_cursor links = ldx_flat_vector(parent, list, 4);
    if (parent.whole->failed || depth > LDX_TYPE_MAX_DEPTH || !spend(parser, links.left))
        return damaged(ctx, "the schema");
    size_t count = links.left / 4;
    struct ArrowSchema *children = ldx_arena_alloc(ctx, parser->arena, count + 1, sizeof *children);
    schema->children = ldx_arena_alloc(ctx, parser->arena, count + 1, sizeof(void *));
    if (!children || !schema->children)
        return LDX_NO_MEMORY;
    schema->n_children = (int64_t)count;
    for (size_t at = 0; at < count; at++) {
        ldx_flat_table field = item_of(parent, links, at);
        schema->children[at] = &children[at];
        LDX_TRY(parse_field(ctx, parser, field, &children[at]));
        LDX_TRY(parse_children(ctx, parser, field, FIELD_CHILDREN, depth + 1, &children[at]));
    }
    return LDX_OK;
}

/* For a type that was imported from these fields. C data's metadata is not imported. */
static void name_extensions(ldx_flat_table parent, size_t list, const ldx_type *type) {
    ldx_cursor links = ldx_flat_vector(parent, list, 4);
    for (size_t at = 0; at < LDX_MIN(type->child_count, links.left / 4); at++) {
        ldx_flat_table field = item_of(parent, links, at);
        ldx_type *own = (ldx_type *)&type->children[at].type;
        ldx_cursor pairs = ldx_flat_vector(field, FIELD_METADATA, 4);
        for (size_t pair = 0; own->id == LDX_TYPE_BINARY && pair < LDX_MIN(pairs.left / 4, 16);
             pair++) {
            ldx_cursor value = ldx_flat_vector(item_of(field, pairs, pair), PAIR_VALUE, 1);
            if (ldx_bytes_are((ldx_bytes){value.at, value.left}, LDX_BFLOAT16))
                own->native_name = LDX_BFLOAT16;
        }
        name_extensions(field, FIELD_CHILDREN, own);
    }
}

static ldx_status parse_schema(ldx_context *ctx, ldx_ipc_reader *reader, ldx_flat_table table) {
    if (table.at == 0)
        return damaged(ctx, "the schema");
    if (ldx_flat_integer(table, SCHEMA_ENDIANNESS, 2, 0) != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "big-endian Arrow IPC data is not supported");
    schema_parser parser = {&reader->arena, 4 * table.whole->left};
    reader->schema.format = "+s";
    LDX_TRY(parse_children(ctx, &parser, table, SCHEMA_FIELDS, 0, &reader->schema));
    LDX_TRY(ldx_arrow_import_type(ctx, &reader->arena, &reader->schema, &reader->row));
    name_extensions(table, SCHEMA_FIELDS, &reader->row);
    return LDX_OK;
}

/* A file ends in its footer, the footer's size and the magic. */
static ldx_status parse_footer(ldx_context *ctx, ldx_ipc_reader *reader) {
    size_t end = reader->bytes.size - MAGIC_SIZE - 4;
    ldx_cursor tail = ldx_cursor_over(reader->bytes.data + end, 4);
    uint64_t size = ldx_cursor_le(&tail, 4);
    if (size > end || memcmp(tail.at, file_magic, MAGIC_SIZE) != 0)
        return damaged(ctx, "the footer");
    ldx_cursor footer = ldx_cursor_over(reader->bytes.data + end - size, size);
    ldx_flat_table root = ldx_flat_follow(&footer, 0);
    reader->rest = ldx_flat_vector(root, FOOTER_BATCHES, BLOCK_SIZE);
    return parse_schema(ctx, reader, ldx_flat_child(root, FOOTER_SCHEMA));
}

ldx_status ldx_ipc_reader_init(ldx_context *ctx, ldx_ipc_reader *reader, ldx_bytes bytes) {
    *reader = (ldx_ipc_reader){.bytes = bytes, .rest = ldx_cursor_over(bytes.data, bytes.size)};
    reader->is_file =
        bytes.size > 2 * MAGIC_SIZE + 4 && memcmp(bytes.data, file_magic, MAGIC_SIZE) == 0;
    if (reader->is_file)
        return parse_footer(ctx, reader);
    message first;
    LDX_TRY(read_message(ctx, &reader->rest, &first));
    if (first.type != HEADER_SCHEMA)
        return damaged(ctx, "the schema");
    return parse_schema(ctx, reader, first.header);
}

/* ---- Batches ---- */

typedef struct batch_parser {
    ldx_cursor nodes, buffers, body;
    ldx_compression compression;
    ldx_compressor compressor;
    ldx_arena arena;
} batch_parser;

static ldx_status next_buffer(ldx_context *ctx, batch_parser *parser, ldx_bytes *buffer) {
    ldx_cursor body = parser->body;
    ldx_cursor_take(&body, ldx_cursor_le(&parser->buffers, 8));
    ldx_cursor stored = ldx_cursor_slice(&body, ldx_cursor_le(&parser->buffers, 8));
    bool has_size = parser->compression != LDX_COMPRESSION_NONE && stored.left > 0;
    uint64_t size = has_size ? ldx_cursor_le(&stored, 8) : UINT64_MAX;
    if (parser->buffers.failed || stored.failed)
        return damaged(ctx, "a buffer");
    *buffer = (ldx_bytes){stored.at, size == 0 ? 0 : stored.left};
    if (size == UINT64_MAX || size == 0) /* left as it was */
        return LDX_OK;
    if (!ldx_compression_can_hold(parser->compression, stored.left, size))
        return damaged(ctx, "a compressed buffer");
    uint8_t *plain = ldx_arena_alloc(ctx, &parser->arena, size, 1);
    if (!plain)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_decompress(ctx, &parser->compressor, parser->compression, *buffer, plain, size));
    *buffer = (ldx_bytes){plain, size};
    return LDX_OK;
}

static bool offsets_within(ldx_bytes offsets, size_t width, uint64_t length, size_t limit) {
    ldx_cursor cursor = ldx_cursor_over(offsets.data, offsets.size);
    for (uint64_t at = 0; at <= length; at++)
        if (ldx_cursor_le(&cursor, width) > limit || cursor.failed)
            return false;
    return true;
}

/* Whether the buffers are as large as the import will take them to be. */
static bool buffers_suffice(const ldx_arrow_form *form, const ldx_type *type, uint64_t length,
                            const ldx_bytes *buffers) {
    size_t width = ldx_arrow_width(form, type);
    if (form->shape == LDX_ARROW_BITS)
        return buffers[1].size >= ldx_divide_up(length, 8);
    if (form->shape == LDX_ARROW_BYTES)
        return length == 0 || offsets_within(buffers[1], width, length, buffers[2].size);
    if (form->shape == LDX_ARROW_LIST)
        return length == 0 || buffers[1].size >= (length + 1) * width;
    if (form->shape == LDX_ARROW_FIXED && width > 0)
        return buffers[1].size >= length * width;
    return (type->child_count > 0 && (form->shape == LDX_ARROW_STRUCT || width > 0)) ||
           length <= MAX_ROWS_WITHOUT_BYTES;
}

static ldx_status parse_array(ldx_context *ctx, batch_parser *parser, const ldx_arrow_form *form,
                              const ldx_type *type, struct ArrowArray *array) {
    uint64_t length = ldx_cursor_le(&parser->nodes, 8);
    bool has_nulls = ldx_cursor_le(&parser->nodes, 8) != 0;
    ldx_bytes buffers[3] = {0};
    array->n_buffers = (int64_t)ldx_arrow_buffer_count(form);
    for (int64_t slot = 0; slot < array->n_buffers; slot++) {
        LDX_TRY(next_buffer(ctx, parser, &buffers[slot]));
        array->buffers[slot] = buffers[slot].data;
    }
    if (parser->nodes.failed || length > INT32_MAX ||
        (has_nulls && array->n_buffers > 0 && buffers[0].size < ldx_divide_up(length, 8)) ||
        !buffers_suffice(form, type, length, buffers))
        return damaged(ctx, "a record batch");
    array->length = (int64_t)length;
    array->null_count = has_nulls ? -1 : 0;
    return LDX_OK;
}

static ldx_status parse_arrays(ldx_context *ctx, batch_parser *parser,
                               const struct ArrowSchema *schema, const ldx_type *type,
                               struct ArrowArray *parent) {
    size_t count = type->child_count;
    struct {
        struct ArrowArray array;
        const void *buffers[3];
    } *children = ldx_arena_alloc(ctx, &parser->arena, count + 1, sizeof *children);
    parent->children = ldx_arena_alloc(ctx, &parser->arena, count + 1, sizeof(void *));
    if (!children || !parent->children)
        return LDX_NO_MEMORY;
    parent->n_children = (int64_t)count;
    for (size_t at = 0; at < count; at++) {
        const ldx_type *child_type = &type->children[at].type;
        struct ArrowArray *child = parent->children[at] = &children[at].array;
        child->buffers = children[at].buffers;
        const ldx_arrow_form *form = ldx_arrow_form_of_format(schema->children[at]->format);
        LDX_TRY(parse_array(ctx, parser, form, child_type, child));
        LDX_TRY(parse_arrays(ctx, parser, schema->children[at], child_type, child));
    }
    return LDX_OK;
}

static ldx_status read_batch(ldx_context *ctx, ldx_ipc_reader *reader, const message *read,
                             ldx_array *into) {
    ldx_flat_table compression = ldx_flat_child(read->header, BATCH_COMPRESSION);
    batch_parser parser = {.nodes = ldx_flat_vector(read->header, BATCH_NODES, PAIR_SIZE),
                           .buffers = ldx_flat_vector(read->header, BATCH_BUFFERS, PAIR_SIZE),
                           .body = read->body};
    if (compression.at != 0)
        parser.compression = ldx_flat_integer(compression, 0, 1, 0) == 0 ? LDX_COMPRESSION_LZ4_FRAME
                                                                         : LDX_COMPRESSION_ZSTD;
    struct ArrowArray batch = {.length =
                                   (int64_t)ldx_flat_integer(read->header, BATCH_LENGTH, 8, 0),
                               .n_buffers = 1,
                               .buffers = (const void *[]){NULL}};
    if (read->type != HEADER_BATCH || read->metadata.failed)
        return damaged(ctx, "a record batch");
    ldx_status status = parse_arrays(ctx, &parser, &reader->schema, &reader->row, &batch);
    if (status == LDX_OK)
        status = ldx_arrow_import_array(ctx, &reader->schema, &batch, into);
    ldx_compressor_release(&parser.compressor);
    ldx_arena_release(&parser.arena);
    return status;
}

static ldx_status next_message(ldx_context *ctx, ldx_ipc_reader *reader, message *read) {
    if (!reader->is_file)
        return read_message(ctx, &reader->rest, read);
    ldx_cursor block = ldx_cursor_slice(&reader->rest, BLOCK_SIZE);
    ldx_cursor file = ldx_cursor_over(reader->bytes.data, reader->bytes.size);
    ldx_cursor_take(&file, ldx_cursor_le(&block, 8));
    LDX_TRY(read_message(ctx, &file, read));
    return read->type == 0 ? damaged(ctx, "the footer") : LDX_OK;
}

static ldx_status check_fields(ldx_context *ctx, const ldx_type *parent) {
    for (size_t at = 0; at < parent->child_count; at++) {
        const ldx_field *field = &parent->children[at];
        if (field->type.id == LDX_TYPE_UNSUPPORTED)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "the Arrow field '%s' is %s, which lakedex cannot read", field->name,
                            field->type.native_name);
        LDX_TRY(check_fields(ctx, &field->type));
    }
    return LDX_OK;
}

ldx_status ldx_ipc_check_types(ldx_context *ctx, const ldx_ipc_reader *reader) {
    return check_fields(ctx, &reader->row);
}

ldx_status ldx_ipc_read_all(ldx_context *ctx, ldx_ipc_reader *reader, ldx_array *into) {
    LDX_TRY(ldx_ipc_check_types(ctx, reader));
    while (reader->rest.left > 0) {
        message read;
        LDX_TRY(next_message(ctx, reader, &read));
        if (read.type == 0)
            break;
        LDX_TRY(read_batch(ctx, reader, &read, into));
    }
    return LDX_OK;
}

void ldx_ipc_reader_release(ldx_ipc_reader *reader) { ldx_arena_release(&reader->arena); }
