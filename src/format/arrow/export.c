/* Types, arrays and streams as Arrow C data. Each node owns its memory, because a consumer may move
 * a child out and release its parent. */
#include "base/memory.h"
#include "format/arrow/c_data.h"
#include "format/arrow/forms.h"

#include <errno.h>
#include <string.h>

typedef struct node {
    ldx_arena arena;
    ldx_buffer values;
    const void *buffers[3];
} node;

static void node_free(node *owner) {
    ldx_arena_release(&owner->arena);
    ldx_buffer_release(&owner->values);
    ldx_free(owner);
}

/* `count` pointers to zeroed structs of `size` bytes. */
static void *new_children(ldx_context *ctx, node *owner, size_t count, size_t size) {
    void **children = ldx_arena_alloc(ctx, &owner->arena, count + 1, sizeof *children);
    for (size_t at = 0; children && at < count; at++) {
        children[at] = ldx_arena_alloc(ctx, &owner->arena, 1, size);
        if (!children[at])
            return NULL;
    }
    return children;
}

static ldx_status find_form(ldx_context *ctx, const ldx_type *type, const ldx_arrow_form **form) {
    char text[LDX_TYPE_TEXT_SIZE];
    *form = ldx_arrow_form_of_type(type);
    if (*form)
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read values of type %s",
                    ldx_type_text(type, text));
}

/* ---- Types ---- */

static void release_schema(struct ArrowSchema *schema) {
    for (int64_t at = 0; at < schema->n_children; at++)
        if (schema->children[at]->release)
            schema->children[at]->release(schema->children[at]);
    node_free(schema->private_data);
    schema->release = NULL;
}

static ldx_status export_field(ldx_context *ctx, const ldx_field *field,
                               struct ArrowSchema *schema) {
    const ldx_type *type = &field->type;
    const ldx_arrow_form *form;
    LDX_TRY(find_form(ctx, type, &form));
    node *owner = LDX_NEW(ctx, node);
    if (!owner)
        return LDX_NO_MEMORY;
    *schema = (struct ArrowSchema){
        .format = ldx_arrow_format(ctx, &owner->arena, form, type),
        .name = ldx_arena_strdup(ctx, &owner->arena, field->name ? field->name : ""),
        .flags = field->nullable ? ARROW_FLAG_NULLABLE : 0,
        .children = new_children(ctx, owner, type->child_count, sizeof *schema),
        .release = release_schema,
        .private_data = owner};
    if (!schema->format || !schema->name || !schema->children)
        return LDX_NO_MEMORY;
    schema->n_children = (int64_t)type->child_count;
    for (size_t at = 0; at < type->child_count; at++)
        LDX_TRY(export_field(ctx, &type->children[at], schema->children[at]));
    if (type->id == LDX_TYPE_MAP) { /* Arrow forbids nullable entries and keys */
        schema->children[0]->flags = 0;
        schema->children[0]->children[0]->flags = 0;
    }
    return LDX_OK;
}

ldx_status ldx_arrow_export_type(ldx_context *ctx, const ldx_type *type,
                                 struct ArrowSchema *schema) {
    *schema = (struct ArrowSchema){0};
    ldx_status status = export_field(ctx, &(ldx_field){.type = *type}, schema);
    if (status != LDX_OK && schema->release)
        schema->release(schema);
    return status;
}

/* ---- Arrays ---- */

static void release_array(struct ArrowArray *array) {
    for (int64_t at = 0; at < array->n_children; at++)
        if (array->children[at]->release)
            array->children[at]->release(array->children[at]);
    node_free(array->private_data);
    array->release = NULL;
}

static bool has_nulls(const ldx_array *array) {
    size_t marked = LDX_MIN(array->nulls.size, array->length);
    return marked > 0 && memchr(array->nulls.data, 1, marked);
}

/* Whether a row only fills the place under a null struct or fixed-size list. */
static bool is_filler(const ldx_array *parent, size_t row) {
    if (parent->type->id == LDX_TYPE_STRUCT)
        return ldx_array_is_null(parent, row);
    return parent->type->id == LDX_TYPE_LIST && parent->type->length > 0 &&
           ldx_array_is_null(parent, row / parent->type->length);
}

/* `strict_parent` is the array's parent if its field is NOT NULL. Arrow's Parquet writer refuses a
 * null in such a field even under a null, so fillers leave as zero or empty values. */
static ldx_status export_validity(ldx_context *ctx, const ldx_array *array,
                                  const ldx_array *strict_parent, node *owner,
                                  int64_t *null_count) {
    if (!has_nulls(array))
        return LDX_OK;
    uint8_t *bits = ldx_arena_alloc(ctx, &owner->arena, ldx_divide_up(array->length, 8), 1);
    if (!bits)
        return LDX_NO_MEMORY;
    for (size_t row = 0; row < array->length; row++) {
        bool is_null =
            ldx_array_is_null(array, row) && !(strict_parent && is_filler(strict_parent, row));
        bits[row / 8] |= (uint8_t)(!is_null << (row % 8));
        *null_count += is_null;
    }
    owner->buffers[0] = *null_count > 0 ? bits : NULL;
    return LDX_OK;
}

static ldx_status export_bits(ldx_context *ctx, const ldx_array *array, node *owner) {
    uint8_t *bits = ldx_arena_alloc(ctx, &owner->arena, array->length / 8 + 1, 1);
    for (size_t row = 0; bits && row < array->length; row++)
        bits[row / 8] |= (uint8_t)((array->values.data[row] != 0) << (row % 8));
    owner->buffers[1] = bits;
    return bits ? LDX_OK : LDX_NO_MEMORY;
}

/* For offsets and times of day, which have 64 bits here and 32 in Arrow. */
static ldx_status export_narrowed(ldx_context *ctx, const ldx_buffer *wide, node *owner) {
    size_t count = LDX_BUFFER_COUNT(wide, int64_t);
    int32_t *narrow = ldx_arena_alloc(ctx, &owner->arena, count + 1, sizeof *narrow);
    for (size_t at = 0; narrow && at < count; at++)
        narrow[at] = (int32_t)LDX_BUFFER_ITEMS(wide, const int64_t)[at];
    owner->buffers[1] = narrow;
    return narrow ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status export_offsets(ldx_context *ctx, const ldx_array *array, node *owner) {
    if (array->length > 0 && ldx_array_offsets(array)[array->length] > INT32_MAX)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "a column's values pass the 2 GiB that one Arrow batch can hold");
    return export_narrowed(ctx, &array->offsets, owner);
}

static ldx_status take_values(ldx_context *ctx, ldx_array *array, node *owner, size_t slot) {
    owner->values = array->values;
    array->values = (ldx_buffer){0};
    if (!owner->values.data) /* some consumers refuse a null buffer even if it is empty */
        LDX_TRY(ldx_buffer_reserve(ctx, &owner->values, 1));
    owner->buffers[slot] = owner->values.data;
    return LDX_OK;
}

static ldx_status check_lengths(ldx_context *ctx, const ldx_array *array) {
    const int64_t *offsets = ldx_array_offsets(array);
    for (size_t row = 0; row < array->length; row++) {
        int64_t length = offsets[row + 1] - offsets[row];
        if (length != (ldx_array_is_null(array, row) ? 0 : (int64_t)array->type->length))
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "a value has length %" PRId64 " where its type says %" PRIu32, length,
                            array->type->length);
    }
    return LDX_OK;
}

/* A null is empty here, but takes a whole place in Arrow's fixed-size types. */
static ldx_status pad_binaries(ldx_context *ctx, const ldx_array *array, node *owner) {
    size_t width = array->type->length;
    uint8_t *padded = ldx_arena_alloc(ctx, &owner->arena, array->length + 1, width);
    for (size_t row = 0; padded && row < array->length; row++)
        if (!ldx_array_is_null(array, row))
            memcpy(padded + row * width, ldx_array_value(array, row).data, width);
    owner->buffers[1] = padded;
    return padded ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status pad_lists(ldx_context *ctx, ldx_array *array) {
    size_t width = array->type->length;
    ldx_array *items = array->children, padded = {0};
    ldx_status status = ldx_array_init(ctx, &padded, items->type);
    for (size_t row = 0; status == LDX_OK && row < array->length; row++)
        status = ldx_array_is_null(array, row)
                     ? ldx_array_append_nulls(ctx, &padded, width)
                     : ldx_array_append_rows(ctx, &padded, items,
                                             (size_t)ldx_array_offsets(array)[row], width);
    if (status == LDX_OK) {
        ldx_array unpadded = *items;
        *items = padded;
        padded = unpadded;
    }
    ldx_array_release(&padded);
    return status;
}

static ldx_status export_content(ldx_context *ctx, const ldx_arrow_form *form, ldx_array *array,
                                 node *owner) {
    switch (form->shape) {
    case LDX_ARROW_BITS:
        return export_bits(ctx, array, owner);
    case LDX_ARROW_FIXED:
        if (form->id == LDX_TYPE_BINARY) {
            LDX_TRY(check_lengths(ctx, array));
            return pad_binaries(ctx, array, owner);
        }
        return form->width < ldx_type_width(array->type)
                   ? export_narrowed(ctx, &array->values, owner)
                   : take_values(ctx, array, owner, 1);
    case LDX_ARROW_BYTES:
        LDX_TRY(export_offsets(ctx, array, owner));
        return take_values(ctx, array, owner, 2);
    case LDX_ARROW_LIST:
        return export_offsets(ctx, array, owner);
    case LDX_ARROW_FIXED_LIST:
        LDX_TRY(check_lengths(ctx, array));
        return has_nulls(array) ? pad_lists(ctx, array) : LDX_OK;
    default:
        return LDX_OK;
    }
}

static ldx_status export_node(ldx_context *ctx, ldx_array *array, const ldx_array *strict_parent,
                              struct ArrowArray *exported) {
    const ldx_type *type = array->type;
    const ldx_arrow_form *form;
    LDX_TRY(find_form(ctx, type, &form));
    node *owner = LDX_NEW(ctx, node);
    if (!owner)
        return LDX_NO_MEMORY;
    *exported = (struct ArrowArray){
        .length = (int64_t)array->length,
        .n_buffers = (int64_t)ldx_arrow_buffer_count(form),
        .buffers = owner->buffers,
        .children = new_children(ctx, owner, type->child_count, sizeof *exported),
        .release = release_array,
        .private_data = owner};
    if (!exported->children)
        return LDX_NO_MEMORY;
    exported->n_children = (int64_t)type->child_count;
    if (form->shape == LDX_ARROW_NOTHING) {
        exported->null_count = exported->length;
        return LDX_OK;
    }
    LDX_TRY(export_validity(ctx, array, strict_parent, owner, &exported->null_count));
    LDX_TRY(export_content(ctx, form, array, owner));
    for (size_t at = 0; at < type->child_count; at++)
        LDX_TRY(export_node(ctx, &array->children[at], type->children[at].nullable ? NULL : array,
                            exported->children[at]));
    return LDX_OK;
}

ldx_status ldx_arrow_export_array(ldx_context *ctx, ldx_array *array, struct ArrowArray *exported) {
    *exported = (struct ArrowArray){0};
    ldx_status status = export_node(ctx, array, NULL, exported);
    if (status != LDX_OK && exported->release)
        exported->release(exported);
    ldx_array_clear(array);
    return status;
}

/* ---- Streams ---- */

typedef struct stream_state {
    ldx_context context;
    ldx_batch_stream *batches;
    ldx_array batch;
    ldx_status failure; /* of get_next, which stays failed so that no rows go missing unnoticed */
} stream_state;

static int errno_of(ldx_status status) {
    switch (status) {
    case LDX_OK:
        return 0;
    case LDX_INVALID:
        return EINVAL;
    case LDX_NOT_FOUND:
        return ENOENT;
    case LDX_UNSUPPORTED:
        return ENOSYS;
    case LDX_BAD_DATA:
        return EBADMSG;
    case LDX_CONFLICT:
        return ESTALE;
    case LDX_NO_MEMORY:
        return ENOMEM;
    case LDX_CANCELLED:
        return ECANCELED;
    case LDX_TIMEOUT:
        return ETIMEDOUT;
    default:
        return EIO;
    }
}

static int stream_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema) {
    stream_state *state = stream->private_data;
    return errno_of(ldx_arrow_export_type(&state->context, state->batches->row, schema));
}

static int stream_next(struct ArrowArrayStream *stream, struct ArrowArray *exported) {
    stream_state *state = stream->private_data;
    *exported = (struct ArrowArray){0};
    if (state->failure == LDX_OK)
        state->failure = state->batches->next(&state->context, state->batches, &state->batch);
    if (state->failure == LDX_OK && state->batch.length > 0)
        state->failure = ldx_arrow_export_array(&state->context, &state->batch, exported);
    return errno_of(state->failure);
}

static const char *stream_error(struct ArrowArrayStream *stream) {
    const char *message = ((stream_state *)stream->private_data)->context.error.message;
    return message[0] ? message : NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
    stream_state *state = stream->private_data;
    ldx_array_release(&state->batch);
    state->batches->close(state->batches);
    ldx_free(state);
    stream->release = NULL;
}

ldx_status ldx_arrow_export_stream(ldx_context *ctx, ldx_batch_stream *stream,
                                   struct ArrowArrayStream *exported) {
    *exported = (struct ArrowArrayStream){0};
    stream_state *state = LDX_NEW(ctx, stream_state);
    if (!state) {
        stream->close(stream);
        return LDX_NO_MEMORY;
    }
    state->batches = stream;
    *exported =
        (struct ArrowArrayStream){stream_schema, stream_next, stream_error, release_stream, state};
    ldx_status status = ldx_array_init(ctx, &state->batch, stream->row);
    if (status != LDX_OK)
        release_stream(exported);
    return status;
}
