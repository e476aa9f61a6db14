/* Single values that a table's metadata gives: those of partitions, defaults and bounds. They are
 * bytes as from ldx_array_value, and null has no data. */
#ifndef LDX_TABLE_VALUES_H
#define LDX_TABLE_VALUES_H

#include "expr/value.h"

/* Text and binaries are `text` itself. LDX_BAD_DATA if the type has no such value. */
LDX_MUST_USE ldx_status ldx_value_from_text(ldx_context *ctx, ldx_arena *arena,
                                            const ldx_type *type, ldx_bytes text, ldx_bytes *value);
/* For a type of fixed width. A rank beyond the type's gives its first or last value. */
LDX_MUST_USE ldx_status ldx_value_from_rank(ldx_context *ctx, ldx_arena *arena,
                                            const ldx_type *type, ldx_int128 rank,
                                            ldx_bytes *value);
/* A bound, though not text, above every string that starts with `prefix`. */
LDX_MUST_USE ldx_status ldx_value_after_prefix(ldx_context *ctx, ldx_arena *arena, ldx_bytes prefix,
                                               ldx_bytes *value);
/* Reads a date or time, in UTC unless it has an offset, as milliseconds since 1970. */
bool ldx_millis_from_text(const char *text, int64_t *millis);
/* Reads "decimal(P, S)". */
bool ldx_decimal_type_parse(const char *name, ldx_type *type);

/* Of rows that all have this value. */
static inline ldx_zone ldx_zone_of_value(uint64_t rows, ldx_bytes value) {
    return (ldx_zone){.count = rows,
                      .has_min = value.data != NULL,
                      .has_max = value.data != NULL,
                      .min = value,
                      .max = value,
                      .may_have_nulls = !value.data,
                      .all_null = !value.data};
}

#endif
