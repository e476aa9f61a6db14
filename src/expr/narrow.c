/* Widening keeps the order of values, so each bound is found by bisecting the narrow type's ranks.
 */
#include "expr/narrow.h"

#include "expr/value.h"

typedef struct narrowing {
    const ldx_type *wide, *narrow;
    ldx_int128 least, most;
} narrowing;

/* Of the narrow value that has this rank, against a wide value. */
static int compare(const narrowing *types, ldx_int128 rank, ldx_bytes value) {
    uint8_t widened[LDX_WIDEST_VALUE];
    double real = ldx_type_is_floating(types->narrow) ? ldx_rank_to_double(types->narrow, rank)
                                                      : (double)rank;
    float single = (float)real;
    if (types->wide->id == LDX_TYPE_DOUBLE)
        memcpy(widened, &real, sizeof real);
    else if (types->wide->id == LDX_TYPE_FLOAT)
        memcpy(widened, &single, sizeof single);
    else
        ldx_value_of_rank(types->wide, rank, widened);
    return ldx_value_compare(types->wide, (ldx_bytes){widened, value.size}, value);
}

/* The first rank above `value`, or if `or_at` the first not below it. May be past the last. */
static ldx_int128 first_above(const narrowing *types, ldx_bytes value, bool or_at) {
    ldx_int128 low = types->least, high = types->most + 1;
    while (low < high) {
        ldx_int128 middle = low + (high - low) / 2;
        if (compare(types, middle, value) >= !or_at)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static ldx_status make_value(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                             ldx_int128 rank, ldx_bytes *value) {
    uint8_t *bytes = ldx_arena_alloc(ctx, arena, 1, LDX_WIDEST_VALUE);
    if (!bytes)
        return LDX_NO_MEMORY;
    ldx_value_of_rank(type, rank, bytes);
    *value = (ldx_bytes){bytes, ldx_type_width(type)};
    return LDX_OK;
}

static ldx_status narrow_values(ldx_context *ctx, ldx_arena *arena, const narrowing *types,
                                const ldx_bytes *wide, size_t count, ldx_predicate *narrow) {
    ldx_bytes *values = ldx_arena_alloc(ctx, arena, count + 1, sizeof *values);
    if (!values)
        return LDX_NO_MEMORY;
    size_t kept = 0;
    for (size_t at = 0; at < count; at++) {
        ldx_int128 rank = first_above(types, wide[at], true);
        if (rank <= types->most && compare(types, rank, wide[at]) == 0)
            LDX_TRY(make_value(ctx, arena, types->narrow, rank, &values[kept++]));
    }
    return ldx_predicate_set_values(ctx, arena, narrow, values, kept);
}

ldx_status ldx_predicate_narrow(ldx_context *ctx, ldx_arena *arena, const ldx_predicate *wide,
                                const ldx_field *field, ldx_predicate *narrow) {
    *narrow = (ldx_predicate){.column = wide->column, .field = field, .test = wide->test};
    narrowing types = {.wide = &wide->field->type, .narrow = &field->type};
    ldx_type_ranks(types.narrow, &types.least, &types.most);
    if (wide->test == LDX_TEST_IS_NULL)
        return LDX_OK;
    if (wide->test == LDX_TEST_IN)
        return narrow_values(ctx, arena, &types, wide->values, wide->value_count, narrow);
    const ldx_bound *lower = &wide->lower, *upper = &wide->upper;
    ldx_int128 first =
        lower->present ? first_above(&types, lower->value, lower->inclusive) : types.least;
    ldx_int128 last =
        upper->present ? first_above(&types, upper->value, !upper->inclusive) - 1 : types.most;
    if (first > last)
        return narrow_values(ctx, arena, &types, NULL, 0, narrow);
    narrow->lower = narrow->upper = (ldx_bound){.present = true, .inclusive = true};
    LDX_TRY(make_value(ctx, arena, types.narrow, first, &narrow->lower.value));
    return make_value(ctx, arena, types.narrow, last, &narrow->upper.value);
}
