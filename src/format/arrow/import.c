/* Arrow C data as types and arrays. C data does not give the sizes of its buffers, so those are
 * taken on trust; shapes, lengths and the order of offsets are checked. */
#include "format/arrow/c_data.h"
#include "format/arrow/forms.h"

#include <stdlib.h>
#include <string.h>

static ldx_status malformed(ldx_context *ctx, const struct ArrowSchema *schema, const char *fault) {
    return ldx_fail(ctx, LDX_BAD_DATA, "the Arrow field '%s' has %s",
                    schema->name ? schema->name : "", fault);
}

/* ---- Types ---- */

static bool parse_decimal(const char *text, ldx_type *type) {
    char *end;
    long precision = strtol(text, &end, 10);
    if (*end != ',')
        return false;
    long scale = strtol(end + 1, &end, 10);
    type->precision = (uint8_t)precision;
    type->scale = (int8_t)scale;
    return precision >= 1 && precision <= 38 && scale == type->scale &&
           (*end == '\0' || strcmp(end, ",128") == 0);
}

/* Leaves the zone pointing into `format`. */
static bool parse_parameters(const ldx_arrow_form *form, const char *format, ldx_type *type) {
    const char *text = format + strlen(form->format);
    if (form->id == LDX_TYPE_DECIMAL)
        return parse_decimal(text, type);
    if (form->format[0] == 't') {
        type->unit = (ldx_time_unit)form->ipc_fields[0];
        type->zone = *text ? text : NULL;
        return true;
    }
    char *end;
    long length = strtol(text, &end, 10);
    type->length = (uint32_t)length;
    return *end == '\0' && length >= 0 && length <= INT32_MAX;
}

static bool children_fit(const ldx_arrow_form *form, const struct ArrowSchema *schema) {
    if (schema->n_children < 0 || (schema->n_children > 0 && !schema->children))
        return false;
    for (int64_t at = 0; at < schema->n_children; at++)
        if (!schema->children[at])
            return false;
    bool is_list = form->shape == LDX_ARROW_LIST || form->shape == LDX_ARROW_FIXED_LIST;
    return form->shape == LDX_ARROW_STRUCT || schema->n_children == is_list;
}

static ldx_status import_type(ldx_context *ctx, ldx_arena *arena, const struct ArrowSchema *schema,
                              size_t depth, ldx_type *type) {
    if (!schema->format || depth > LDX_TYPE_MAX_DEPTH)
        return malformed(ctx, schema, schema->format ? "too many levels" : "no format");
    const char *format =
        ldx_arena_strdup(ctx, arena, schema->dictionary ? "dictionary" : schema->format);
    if (!format)
        return LDX_NO_MEMORY;
    const ldx_arrow_form *form = ldx_arrow_form_of_format(format);
    *type = (ldx_type){.id = form ? form->id : LDX_TYPE_UNSUPPORTED};
    if (!form || !parse_parameters(form, format, type)) {
        *type = (ldx_type){.id = LDX_TYPE_UNSUPPORTED, .native_name = format};
        return LDX_OK;
    }
    if (!children_fit(form, schema))
        return malformed(ctx, schema, "children that do not fit its type");
    size_t count = (size_t)schema->n_children;
    ldx_field *fields = ldx_arena_alloc(ctx, arena, count + 1, sizeof *fields);
    if (!fields)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < count; at++) {
        const struct ArrowSchema *child = schema->children[at];
        fields[at] = (ldx_field){ldx_arena_strdup(ctx, arena, child->name ? child->name : ""), -1,
                                 child->flags & ARROW_FLAG_NULLABLE};
        if (!fields[at].name)
            return LDX_NO_MEMORY;
        LDX_TRY(import_type(ctx, arena, child, depth + 1, &fields[at].type));
    }
    if (type->id == LDX_TYPE_MAP && fields->type.child_count != 2)
        return malformed(ctx, schema, "entries that are not a key and a value");
    type->child_count = count;
    type->children = fields;
    return LDX_OK;
}

ldx_status ldx_arrow_import_type(ldx_context *ctx, ldx_arena *arena,
                                 const struct ArrowSchema *schema, ldx_type *type) {
    return import_type(ctx, arena, schema, 0, type);
}

/* ---- Arrays ---- */

typedef struct source {
    const struct ArrowSchema *schema;
    const struct ArrowArray *array;
} source;

static ldx_status import_rows(ldx_context *ctx, source from, size_t first, size_t count,
                              ldx_array *into);

static source child_of(source from, size_t at) {
    return (source){from.schema->children[at], from.array->children[at]};
}

static bool bit_at(const void *bits, size_t at) {
    return (((const uint8_t *)bits)[at / 8] >> (at % 8)) & 1;
}

/* Buffers inside IPC bytes need not be aligned. */
static int64_t integer_at(const void *integers, size_t width, size_t at) {
    const uint8_t *bytes = (const uint8_t *)integers + at * width;
    int32_t narrow;
    int64_t wide;
    if (width == sizeof narrow)
        return *(int32_t *)memcpy(&narrow, bytes, sizeof narrow);
    return *(int64_t *)memcpy(&wide, bytes, sizeof wide);
}

/* Appends the rows' offsets, and turns `first` and `count` into those of their bytes or items. */
static ldx_status import_offsets(ldx_context *ctx, source from, const ldx_arrow_form *form,
                                 size_t *first, size_t *count, ldx_array *into) {
    int64_t base = ldx_array_offsets(into)[into->length], length = into->type->length;
    int64_t *ends = ldx_buffer_extend(ctx, &into->offsets, *count * sizeof *ends);
    if (!ends)
        return LDX_NO_MEMORY;
    const void *offsets = form->width ? from.array->buffers[1] : NULL;
    int64_t start = offsets ? integer_at(offsets, form->width, *first) : (int64_t)*first * length;
    int64_t end = start;
    for (size_t row = 0; row < *count; row++) {
        int64_t next = offsets ? integer_at(offsets, form->width, *first + row + 1) : end + length;
        if (start < 0 || next < end || next > INT64_MAX / 2)
            return malformed(ctx, from.schema, "offsets that are out of order");
        end = next;
        ends[row] = base + (end - start);
    }
    *first = (size_t)start;
    *count = (size_t)(end - start);
    return LDX_OK;
}

static ldx_status import_bytes(ldx_context *ctx, source from, size_t first, size_t size,
                               ldx_array *into) {
    const uint8_t *bytes = from.array->buffers[from.array->n_buffers - 1];
    if (size == 0)
        return LDX_OK;
    if (!bytes)
        return malformed(ctx, from.schema, "no values");
    return ldx_buffer_append(ctx, &into->values, bytes + first, size);
}

/* Booleans and 32-bit times. */
static ldx_status import_widened(ldx_context *ctx, const void *values, size_t first, size_t count,
                                 ldx_array *into) {
    size_t width = ldx_type_width(into->type);
    void *added = ldx_buffer_extend(ctx, &into->values, count * width);
    for (size_t row = 0; added && row < count; row++) {
        if (width == 1)
            ((uint8_t *)added)[row] = bit_at(values, first + row);
        else
            ((int64_t *)added)[row] = integer_at(values, sizeof(int32_t), first + row);
    }
    return added ? LDX_OK : LDX_NO_MEMORY;
}

/* Rows that are not null. `first` includes the array's offset. */
static ldx_status import_values(ldx_context *ctx, source from, const ldx_arrow_form *form,
                                size_t first, size_t count, ldx_array *into) {
    const ldx_type *type = into->type;
    bool needs_buffer = form->shape == LDX_ARROW_BITS || form->width > 0;
    if (needs_buffer && !from.array->buffers[1])
        return malformed(ctx, from.schema, "no values");
    if (ldx_type_has_offsets(type)) {
        LDX_TRY(import_offsets(ctx, from, form, &first, &count, into));
        if (type->child_count == 0)
            return import_bytes(ctx, from, first, count, into);
    }
    for (size_t at = 0; at < type->child_count; at++)
        LDX_TRY(import_rows(ctx, child_of(from, at), first, count, &into->children[at]));
    if (form->shape != LDX_ARROW_FIXED && form->shape != LDX_ARROW_BITS)
        return LDX_OK;
    if (form->width < ldx_type_width(type))
        return import_widened(ctx, from.array->buffers[1], first, count, into);
    return import_bytes(ctx, from, first * form->width, count * form->width, into);
}

static bool shape_fits(source from, const ldx_arrow_form *form) {
    const struct ArrowArray *array = from.array;
    return array && array->length >= 0 && array->length <= INT32_MAX && array->offset >= 0 &&
           array->offset <= INT32_MAX && array->n_children == from.schema->n_children &&
           (array->n_children == 0 || array->children) &&
           (form->shape == LDX_ARROW_NOTHING ||
            (array->n_buffers == (int64_t)ldx_arrow_buffer_count(form) && array->buffers));
}

static ldx_status import_rows(ldx_context *ctx, source from, size_t first, size_t count,
                              ldx_array *into) {
    if (into->type->id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read the Arrow type '%s'",
                        into->type->native_name);
    const ldx_arrow_form *form = ldx_arrow_form_of_format(from.schema->format);
    if (!shape_fits(from, form))
        return malformed(ctx, from.schema, "an array that does not fit its type");
    size_t length = (size_t)from.array->length;
    if (first > length || count > length - first)
        return malformed(ctx, from.schema, "fewer rows than its parent needs");
    if (form->shape == LDX_ARROW_NOTHING)
        return ldx_array_append_nulls(ctx, into, count);

    const void *validity = from.array->null_count != 0 ? from.array->buffers[0] : NULL;
    first += (size_t)from.array->offset;
    for (size_t end = first + count, next; first < end; first = next) {
        bool valid = !validity || bit_at(validity, first);
        for (next = validity ? first + 1 : end; next < end && bit_at(validity, next) == valid;)
            next++;
        if (valid) {
            LDX_TRY(import_values(ctx, from, form, first, next - first, into));
            into->length += next - first;
        } else {
            LDX_TRY(ldx_array_append_nulls(ctx, into, next - first));
        }
    }
    return LDX_OK;
}

ldx_status ldx_arrow_import_array(ldx_context *ctx, const struct ArrowSchema *schema,
                                  const struct ArrowArray *array, ldx_array *into) {
    return import_rows(ctx, (source){schema, array}, 0, (size_t)array->length, into);
}
