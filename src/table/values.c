/* Metadata writes values as filters do, so their parser serves. */
#include "table/values.h"

#include "base/text.h"
#include "expr/literal.h"
#include "expr/temporal.h"

#include <stdlib.h>

ldx_status ldx_value_from_rank(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                               ldx_int128 rank, ldx_bytes *value) {
    ldx_int128 least, most;
    ldx_type_ranks(type, &least, &most);
    uint8_t *bytes = ldx_arena_alloc(ctx, arena, 1, LDX_WIDEST_VALUE);
    if (!bytes)
        return LDX_NO_MEMORY;
    ldx_value_of_rank(type, LDX_MAX(least, LDX_MIN(rank, most)), bytes);
    *value = (ldx_bytes){bytes, ldx_type_width(type)};
    return LDX_OK;
}

static bool find_rank(ldx_bytes text, const ldx_type *type, ldx_int128 *rank) {
    ldx_context aside = {0};
    ldx_literal literal = {.kind = LDX_LITERAL_STRING, .bytes = text};
    ldx_int128 least, most;
    bool exact;
    if (!ldx_type_is_ordered(type) ||
        ldx_literal_rank(&aside, &literal, type, rank, &exact) != LDX_OK)
        return false;
    ldx_type_ranks(type, &least, &most);
    return exact && *rank >= least && *rank <= most;
}

ldx_status ldx_value_from_text(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                               ldx_bytes text, ldx_bytes *value) {
    *value = text;
    if (!text.data || type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BINARY)
        return LDX_OK;
    ldx_int128 rank;
    char name[LDX_TYPE_TEXT_SIZE];
    if (find_rank(text, type, &rank))
        return ldx_value_from_rank(ctx, arena, type, rank, value);
    return ldx_fail(ctx, LDX_BAD_DATA, "'%.*s' is not a value of the type %s",
                    (int)LDX_MIN(text.size, 60u), (const char *)text.data,
                    ldx_type_text(type, name));
}

ldx_status ldx_value_after_prefix(ldx_context *ctx, ldx_arena *arena, ldx_bytes prefix,
                                  ldx_bytes *value) {
    uint8_t *bytes = ldx_arena_copy(ctx, arena, prefix.data, prefix.size);
    if (!bytes)
        return LDX_NO_MEMORY;
    bytes[prefix.size] = 0xFF;
    *value = (ldx_bytes){bytes, prefix.size + 1};
    return LDX_OK;
}

bool ldx_millis_from_text(const char *text, int64_t *millis) {
    ldx_int128 nanos;
    if (!ldx_timestamp_parse(ldx_bytes_of(text), &nanos))
        return false;
    *millis = (int64_t)(nanos / 1000000);
    return true;
}

bool ldx_decimal_type_parse(const char *name, ldx_type *type) {
    static const char start[] = "decimal(";
    if (!ldx_starts_with(name, start))
        return false;
    char *end;
    long precision = strtol(name + strlen(start), &end, 10);
    long scale = *end == ',' ? strtol(end + 1, &end, 10) : -1;
    if (*end != ')' || precision < 1 || precision > LDX_DECIMAL_DIGITS || scale < 0 ||
        scale > precision)
        return false;
    *type =
        (ldx_type){.id = LDX_TYPE_DECIMAL, .precision = (uint8_t)precision, .scale = (int8_t)scale};
    return true;
}
