/* The table of Arrow types. Where several forms hold one type, the first is the one written. */
#include "format/arrow/forms.h"

#include "base/text.h"

#include <string.h>

static const ldx_arrow_form forms[] = {
    {"n", LDX_TYPE_NULL, LDX_ARROW_NOTHING, 0, LDX_IPC_NULL},
    {"b", LDX_TYPE_BOOL, LDX_ARROW_BITS, 0, LDX_IPC_BOOL},
    {"c", LDX_TYPE_INT8, LDX_ARROW_FIXED, 1, LDX_IPC_INT, {8, true}},
    {"s", LDX_TYPE_INT16, LDX_ARROW_FIXED, 2, LDX_IPC_INT, {16, true}},
    {"i", LDX_TYPE_INT32, LDX_ARROW_FIXED, 4, LDX_IPC_INT, {32, true}},
    {"l", LDX_TYPE_INT64, LDX_ARROW_FIXED, 8, LDX_IPC_INT, {64, true}},
    {"C", LDX_TYPE_UINT8, LDX_ARROW_FIXED, 1, LDX_IPC_INT, {8, false}},
    {"S", LDX_TYPE_UINT16, LDX_ARROW_FIXED, 2, LDX_IPC_INT, {16, false}},
    {"I", LDX_TYPE_UINT32, LDX_ARROW_FIXED, 4, LDX_IPC_INT, {32, false}},
    {"L", LDX_TYPE_UINT64, LDX_ARROW_FIXED, 8, LDX_IPC_INT, {64, false}},
    {"e", LDX_TYPE_HALF, LDX_ARROW_FIXED, 2, LDX_IPC_FLOAT, {0}},
    {"f", LDX_TYPE_FLOAT, LDX_ARROW_FIXED, 4, LDX_IPC_FLOAT, {1}},
    {"g", LDX_TYPE_DOUBLE, LDX_ARROW_FIXED, 8, LDX_IPC_FLOAT, {2}},
    {"d:", LDX_TYPE_DECIMAL, LDX_ARROW_FIXED, 16, LDX_IPC_DECIMAL},
    {"tdD", LDX_TYPE_DATE, LDX_ARROW_FIXED, 4, LDX_IPC_DATE, {0}},
    {"tts", LDX_TYPE_TIME, LDX_ARROW_FIXED, 4, LDX_IPC_TIME, {LDX_SECONDS, 32}},
    {"ttm", LDX_TYPE_TIME, LDX_ARROW_FIXED, 4, LDX_IPC_TIME, {LDX_MILLIS, 32}},
    {"ttu", LDX_TYPE_TIME, LDX_ARROW_FIXED, 8, LDX_IPC_TIME, {LDX_MICROS, 64}},
    {"ttn", LDX_TYPE_TIME, LDX_ARROW_FIXED, 8, LDX_IPC_TIME, {LDX_NANOS, 64}},
    {"tss:", LDX_TYPE_TIMESTAMP, LDX_ARROW_FIXED, 8, LDX_IPC_TIMESTAMP, {LDX_SECONDS}},
    {"tsm:", LDX_TYPE_TIMESTAMP, LDX_ARROW_FIXED, 8, LDX_IPC_TIMESTAMP, {LDX_MILLIS}},
    {"tsu:", LDX_TYPE_TIMESTAMP, LDX_ARROW_FIXED, 8, LDX_IPC_TIMESTAMP, {LDX_MICROS}},
    {"tsn:", LDX_TYPE_TIMESTAMP, LDX_ARROW_FIXED, 8, LDX_IPC_TIMESTAMP, {LDX_NANOS}},
    {"tDs", LDX_TYPE_DURATION, LDX_ARROW_FIXED, 8, LDX_IPC_DURATION, {LDX_SECONDS}},
    {"tDm", LDX_TYPE_DURATION, LDX_ARROW_FIXED, 8, LDX_IPC_DURATION, {LDX_MILLIS}},
    {"tDu", LDX_TYPE_DURATION, LDX_ARROW_FIXED, 8, LDX_IPC_DURATION, {LDX_MICROS}},
    {"tDn", LDX_TYPE_DURATION, LDX_ARROW_FIXED, 8, LDX_IPC_DURATION, {LDX_NANOS}},
    {"u", LDX_TYPE_STRING, LDX_ARROW_BYTES, 4, LDX_IPC_UTF8},
    {"U", LDX_TYPE_STRING, LDX_ARROW_BYTES, 8, LDX_IPC_LARGE_UTF8},
    {"z", LDX_TYPE_BINARY, LDX_ARROW_BYTES, 4, LDX_IPC_BINARY},
    {"Z", LDX_TYPE_BINARY, LDX_ARROW_BYTES, 8, LDX_IPC_LARGE_BINARY},
    {"w:", LDX_TYPE_BINARY, LDX_ARROW_FIXED, 0, LDX_IPC_FIXED_BINARY},
    {"+l", LDX_TYPE_LIST, LDX_ARROW_LIST, 4, LDX_IPC_LIST},
    {"+L", LDX_TYPE_LIST, LDX_ARROW_LIST, 8, LDX_IPC_LARGE_LIST},
    {"+w:", LDX_TYPE_LIST, LDX_ARROW_FIXED_LIST, 0, LDX_IPC_FIXED_LIST},
    {"+m", LDX_TYPE_MAP, LDX_ARROW_LIST, 4, LDX_IPC_MAP},
    {"+s", LDX_TYPE_STRUCT, LDX_ARROW_STRUCT, 0, LDX_IPC_STRUCT},
};

static bool form_holds(const ldx_arrow_form *form, const ldx_type *type) {
    switch (type->id) {
    case LDX_TYPE_TIME:
    case LDX_TYPE_TIMESTAMP:
    case LDX_TYPE_DURATION:
        return form->ipc_fields[0] == type->unit;
    case LDX_TYPE_BINARY:
    case LDX_TYPE_LIST:
        return (form->width == 0) == (type->length > 0);
    default:
        return true;
    }
}

const ldx_arrow_form *ldx_arrow_form_of_type(const ldx_type *type) {
    for (const ldx_arrow_form *form = forms; form < forms + LDX_COUNT_OF(forms); form++)
        if (form->id == type->id && form_holds(form, type))
            return form;
    return NULL;
}

const ldx_arrow_form *ldx_arrow_form_of_format(const char *format) {
    size_t size = strcspn(format, ":");
    for (const ldx_arrow_form *form = forms; form < forms + LDX_COUNT_OF(forms); form++)
        if (form->format[0] == format[0] && strncmp(form->format, format, size + 1) == 0)
            return form;
    return NULL;
}

const ldx_arrow_form *ldx_arrow_form_of_ipc(unsigned ipc_type, uint64_t first, uint64_t second) {
    for (const ldx_arrow_form *form = forms; form < forms + LDX_COUNT_OF(forms); form++)
        if (form->ipc_type == ipc_type && form->ipc_fields[0] == first &&
            form->ipc_fields[1] == second)
            return form;
    return NULL;
}

size_t ldx_arrow_buffer_count(const ldx_arrow_form *form) {
    static const uint8_t counts[] = {
        [LDX_ARROW_BITS] = 2, [LDX_ARROW_FIXED] = 2,      [LDX_ARROW_BYTES] = 3,
        [LDX_ARROW_LIST] = 2, [LDX_ARROW_FIXED_LIST] = 1, [LDX_ARROW_STRUCT] = 1};
    return counts[form->shape];
}

char *ldx_arrow_format(ldx_context *ctx, ldx_arena *arena, const ldx_arrow_form *form,
                       const ldx_type *type) {
    if (form->id == LDX_TYPE_DECIMAL)
        return ldx_arena_format(ctx, arena, "d:%d,%d", type->precision, type->scale);
    if (form->id == LDX_TYPE_TIMESTAMP)
        return ldx_arena_format(ctx, arena, "%s%s", form->format, type->zone ? type->zone : "");
    if (ldx_ends_with(form->format, ":"))
        return ldx_arena_format(ctx, arena, "%s%" PRIu32, form->format, type->length);
    return ldx_arena_strdup(ctx, arena, form->format);
}
