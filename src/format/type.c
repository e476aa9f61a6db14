/* What each type is, and comparing, describing and copying types. */
#include "format/type.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    uint8_t width;
} facts[] = {
    [LDX_TYPE_UNSUPPORTED] = {"unsupported", 0},
    [LDX_TYPE_NULL] = {"null", 0},
    [LDX_TYPE_BOOL] = {"bool", 1},
    [LDX_TYPE_INT8] = {"int8", 1},
    [LDX_TYPE_INT16] = {"int16", 2},
    [LDX_TYPE_INT32] = {"int32", 4},
    [LDX_TYPE_INT64] = {"int64", 8},
    [LDX_TYPE_UINT8] = {"uint8", 1},
    [LDX_TYPE_UINT16] = {"uint16", 2},
    [LDX_TYPE_UINT32] = {"uint32", 4},
    [LDX_TYPE_UINT64] = {"uint64", 8},
    [LDX_TYPE_HALF] = {"half", 2},
    [LDX_TYPE_FLOAT] = {"float", 4},
    [LDX_TYPE_DOUBLE] = {"double", 8},
    [LDX_TYPE_DECIMAL] = {"decimal", 16},
    [LDX_TYPE_DATE] = {"date", 4},
    [LDX_TYPE_TIME] = {"time", 8},
    [LDX_TYPE_TIMESTAMP] = {"timestamp", 8},
    [LDX_TYPE_DURATION] = {"duration", 8},
    [LDX_TYPE_STRING] = {"string", 0},
    [LDX_TYPE_BINARY] = {"binary", 0},
    [LDX_TYPE_LIST] = {"list", 0},
    [LDX_TYPE_MAP] = {"map", 0},
    [LDX_TYPE_STRUCT] = {"struct", 0},
};

size_t ldx_type_width(const ldx_type *type) { return facts[type->id].width; }

bool ldx_type_has_offsets(const ldx_type *type) {
    return type->id >= LDX_TYPE_STRING && type->id <= LDX_TYPE_MAP;
}

static bool is_list_of(const ldx_type *type, ldx_type_id first, ldx_type_id last) {
    return type->id == LDX_TYPE_LIST && type->children[0].type.id >= first &&
           type->children[0].type.id <= last;
}

static bool is_list_of_bytes(const ldx_type *type) {
    return is_list_of(type, LDX_TYPE_INT8, LDX_TYPE_INT8) ||
           is_list_of(type, LDX_TYPE_UINT8, LDX_TYPE_UINT8);
}

bool ldx_type_holds_vectors(const ldx_type *type) {
    return type->id == LDX_TYPE_BINARY || is_list_of(type, LDX_TYPE_INT8, LDX_TYPE_DOUBLE);
}

bool ldx_type_is_vector(const ldx_type *type) {
    return is_list_of(type, LDX_TYPE_HALF, LDX_TYPE_DOUBLE) || is_list_of_bytes(type);
}

bool ldx_type_is_float_vector(const ldx_type *type) {
    return is_list_of(type, LDX_TYPE_HALF, LDX_TYPE_DOUBLE) &&
           !ldx_type_is_bfloat16(&type->children[0].type);
}

bool ldx_type_holds_bits(const ldx_type *type) {
    return type->id == LDX_TYPE_BINARY || is_list_of_bytes(type);
}

bool ldx_type_is_bfloat16(const ldx_type *type) {
    return type->id == LDX_TYPE_FLOAT && type->native_name &&
           strcmp(type->native_name, LDX_BFLOAT16) == 0;
}

bool ldx_type_has_unit(const ldx_type *type) {
    return type->id >= LDX_TYPE_TIME && type->id <= LDX_TYPE_DURATION;
}

static bool same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

bool ldx_type_holds_all(ldx_type_id wide, ldx_type_id narrow) {
    /* The binary digits of the largest whole number below which none is missing. */
    static const uint8_t digits[LDX_TYPE_STRUCT + 1] = {
        [LDX_TYPE_INT8] = 7,    [LDX_TYPE_INT16] = 15,  [LDX_TYPE_INT32] = 31,
        [LDX_TYPE_INT64] = 63,  [LDX_TYPE_UINT8] = 8,   [LDX_TYPE_UINT16] = 16,
        [LDX_TYPE_UINT32] = 32, [LDX_TYPE_UINT64] = 64, [LDX_TYPE_FLOAT] = 24,
        [LDX_TYPE_DOUBLE] = 53};
    if (narrow == LDX_TYPE_FLOAT || narrow == LDX_TYPE_DOUBLE)
        return wide == LDX_TYPE_DOUBLE;
    bool loses_sign = narrow <= LDX_TYPE_INT64 && wide >= LDX_TYPE_UINT8 && wide <= LDX_TYPE_UINT64;
    return digits[narrow] > 0 && digits[wide] >= digits[narrow] && !loses_sign;
}

bool ldx_type_narrows(const ldx_type *was, const ldx_type *is) {
    ldx_type_limit old = was->limit, now = is->limit;
    return now.is_declared && (!old.is_declared || now.size < old.size ||
                               (now.is_padded && (!old.is_padded || now.size != old.size)));
}

bool ldx_type_equal(const ldx_type *a, const ldx_type *b) {
    if (a->id != b->id || a->length != b->length || a->child_count != b->child_count ||
        !same_text(a->zone, b->zone) ||
        (a->id == LDX_TYPE_UNSUPPORTED && !same_text(a->native_name, b->native_name)) ||
        (ldx_type_has_unit(a) && a->unit != b->unit) ||
        (a->id == LDX_TYPE_DECIMAL && (a->precision != b->precision || a->scale != b->scale)))
        return false;
    for (size_t i = 0; i < a->child_count; i++)
        if (!ldx_type_equal(&a->children[i].type, &b->children[i].type) ||
            (a->id == LDX_TYPE_STRUCT && !same_text(a->children[i].name, b->children[i].name)))
            return false;
    return true;
}

const ldx_field *ldx_type_field_by_id(const ldx_type *row, int32_t id) {
    /* Ids mostly ascend from 0 or 1, so the field is at its id's place or shortly before. */
    size_t start = LDX_MIN((size_t)LDX_MAX(id, 0) + 1, row->child_count);
    for (size_t step = 0; step < row->child_count; step++) {
        size_t i = step < start ? start - 1 - step : step;
        if (row->children[i].id == id)
            return &row->children[i];
    }
    return NULL;
}

const ldx_field *ldx_type_field_by_name(const ldx_type *row, const char *name) {
    for (size_t i = 0; i < row->child_count; i++) {
        if (strcmp(row->children[i].name, name) == 0)
            return &row->children[i];
    }
    return NULL;
}

LDX_PRINTF(2) static void add_text(char *text, const char *format, ...) {
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    int added = vsnprintf(text + length, LDX_TYPE_TEXT_SIZE - length, format, arguments);
    va_end(arguments);
    /* Never cut a name in the middle of a character. */
    if (length + (size_t)added >= LDX_TYPE_TEXT_SIZE)
        text[length] = '\0';
}

static void describe(const ldx_type *type, char *text) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    add_text(text, "%s",
             type->id == LDX_TYPE_UNSUPPORTED && type->native_name ? type->native_name
                                                                   : facts[type->id].name);
    if (type->id == LDX_TYPE_DECIMAL)
        add_text(text, "(%d, %d)", type->precision, type->scale);
    if (ldx_type_has_unit(type))
        add_text(text, "[%s%s%s]", units[type->unit], type->zone ? ", " : "",
                 type->zone ? type->zone : "");
    if (type->id == LDX_TYPE_BINARY && type->length > 0)
        add_text(text, "(%" PRIu32 ")", type->length);
    if (type->child_count == 0)
        return;
    const ldx_type *parent = type->id == LDX_TYPE_MAP ? &type->children[0].type : type;
    for (size_t i = 0; i < parent->child_count; i++) {
        add_text(text, i == 0 ? "<" : ", ");
        if (type->id == LDX_TYPE_STRUCT)
            add_text(text, "%s: ", parent->children[i].name);
        describe(&parent->children[i].type, text);
    }
    if (type->length > 0)
        add_text(text, ", %" PRIu32, type->length);
    add_text(text, ">");
}

const char *ldx_type_text(const ldx_type *type, char text[LDX_TYPE_TEXT_SIZE]) {
    text[0] = '\0';
    describe(type, text);
    return text;
}

static ldx_status copy_text(ldx_context *ctx, ldx_arena *arena, const char **text) {
    return !*text || (*text = ldx_arena_strdup(ctx, arena, *text)) ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_type_copy(ldx_context *ctx, ldx_arena *arena, const ldx_type *type, ldx_type *copy) {
    *copy = *type;
    LDX_TRY(copy_text(ctx, arena, &copy->zone));
    LDX_TRY(copy_text(ctx, arena, &copy->native_name));
    if (type->child_count == 0)
        return LDX_OK;
    ldx_field *children = ldx_arena_alloc(ctx, arena, type->child_count, sizeof *children);
    if (!children)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < type->child_count; i++) {
        children[i] = type->children[i];
        LDX_TRY(copy_text(ctx, arena, &children[i].name));
        LDX_TRY(ldx_type_copy(ctx, arena, &type->children[i].type, &children[i].type));
    }
    copy->children = children;
    return LDX_OK;
}
