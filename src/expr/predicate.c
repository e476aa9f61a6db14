/* Testing a predicate against values and against statistics. */
#include "expr/predicate.h"

#include "base/random.h"
#include "expr/like.h"
#include "expr/value.h"

#include <stdlib.h>

/* Up to this many values, a pass over the column for each beats hashing every row. */
enum { FEW_VALUES = 8 };
/* Compilers vectorise a loop of constant length even at -O2. */
enum { LANES = 32 };

static uint64_t hash_value(const ldx_type *type, ldx_bytes value) {
    if (ldx_type_has_offsets(type))
        return ldx_hash(value.data, value.size, 0);
    return ldx_mix((uint64_t)ldx_value_rank(type, value.data));
}

static int compare_values(const void *a, const void *b, void *type) {
    return ldx_value_compare(type, *(const ldx_bytes *)a, *(const ldx_bytes *)b);
}

ldx_status ldx_predicate_set_values(ldx_context *ctx, ldx_arena *arena, ldx_predicate *predicate,
                                    ldx_bytes *values, size_t count) {
    const ldx_type *type = &predicate->field->type;
    if (count >= UINT32_MAX)
        return ldx_fail(ctx, LDX_INVALID, "IN has too many values");
    size_t ascending = 1;
    while (ascending < count &&
           ldx_value_compare(type, values[ascending - 1], values[ascending]) <= 0)
        ascending++;
    if (ascending < count)
        qsort_r(values, count, sizeof *values, compare_values, (void *)type);
    size_t slot_count = 1;
    while (slot_count < 4 * count)
        slot_count *= 2;
    uint32_t *slots = ldx_arena_alloc(ctx, arena, slot_count, sizeof *slots);
    if (!slots)
        return LDX_NO_MEMORY;

    size_t distinct = 0;
    for (size_t at = 0; at < count; at++) {
        if (distinct > 0 && ldx_value_compare(type, values[distinct - 1], values[at]) == 0)
            continue;
        values[distinct++] = values[at];
        size_t slot = hash_value(type, values[at]) & (slot_count - 1);
        while (slots[slot] != 0)
            slot = (slot + 1) & (slot_count - 1);
        slots[slot] = (uint32_t)distinct;
    }
    *predicate = (ldx_predicate){.column = predicate->column,
                                 .field = predicate->field,
                                 .of = predicate->of,
                                 .test = LDX_TEST_IN,
                                 .values = values,
                                 .value_count = distinct,
                                 .slots = slots,
                                 .slot_mask = slot_count - 1};
    if (distinct > 0) {
        predicate->lower = (ldx_bound){true, true, values[0]};
        predicate->upper = (ldx_bound){true, true, values[distinct - 1]};
    }
    return LDX_OK;
}

static bool is_listed(const ldx_predicate *predicate, ldx_bytes value) {
    const ldx_type *type = &predicate->field->type;
    for (size_t slot = hash_value(type, value);; slot++) {
        uint32_t entry = predicate->slots[slot & predicate->slot_mask];
        if (entry == 0)
            return false;
        if (ldx_value_compare(type, predicate->values[entry - 1], value) == 0)
            return true;
    }
}

static bool is_below(const ldx_predicate *predicate, ldx_bytes value) {
    const ldx_bound *lower = &predicate->lower;
    return lower->present &&
           ldx_value_compare(&predicate->field->type, value, lower->value) < !lower->inclusive;
}

static bool is_above(const ldx_predicate *predicate, ldx_bytes value) {
    const ldx_bound *upper = &predicate->upper;
    return upper->present &&
           ldx_value_compare(&predicate->field->type, upper->value, value) < !upper->inclusive;
}

bool ldx_predicate_accepts(const ldx_predicate *predicate, ldx_bytes value) {
    switch (predicate->test) {
    case LDX_TEST_IN:
        return is_listed(predicate, value);
    case LDX_TEST_RANGE:
        return !is_below(predicate, value) && !is_above(predicate, value);
    case LDX_TEST_LIKE:
        return ldx_like_matches(predicate->like, value);
    default:
        return false;
    }
}

/* Each of these marks the rows whose rank is from `low` to `low + span`. In wrapping arithmetic
 * that is one comparison, and the same for signed and unsigned types. */
#define DEFINE_MARK(name, Word, rank_of)                                                           \
    static void name(const void *values, size_t count, Word low, Word span,                        \
                     uint8_t *restrict marks) {                                                    \
        const Word *restrict words = values;                                                       \
        size_t row = 0;                                                                            \
        for (; row + LANES <= count; row += LANES)                                                 \
            for (size_t lane = 0; lane < LANES; lane++)                                            \
                marks[row + lane] |= (Word)(rank_of(Word, words[row + lane]) - low) <= span;       \
        for (; row < count; row++)                                                                 \
            marks[row] |= (Word)(rank_of(Word, words[row]) - low) <= span;                         \
    }
#define INTEGER_RANK(Word, word) (word)
#define MAGNITUDE(Word, word) ((Word)((word) & ((Word) ~(Word)0 >> 1)))
#define FLOAT_RANK(Word, word)                                                                     \
    (MAGNITUDE(Word, word) > (Word)ldx_infinity_bits(sizeof(Word))                                 \
         ? (Word)(ldx_infinity_bits(sizeof(Word)) + 1)                                             \
     : MAGNITUDE(Word, word) == (word) ? (word)                                                    \
                                       : (Word)(0 - MAGNITUDE(Word, word)))

DEFINE_MARK(mark_8, uint8_t, INTEGER_RANK)
DEFINE_MARK(mark_16, uint16_t, INTEGER_RANK)
DEFINE_MARK(mark_32, uint32_t, INTEGER_RANK)
DEFINE_MARK(mark_64, uint64_t, INTEGER_RANK)
DEFINE_MARK(mark_128, ldx_uint128, INTEGER_RANK)
DEFINE_MARK(mark_half, uint16_t, FLOAT_RANK)
DEFINE_MARK(mark_float, uint32_t, FLOAT_RANK)
DEFINE_MARK(mark_double, uint64_t, FLOAT_RANK)

/* Marks the rows whose values lie within the bounds, which are of the predicate's type. */
static void mark_between(const ldx_predicate *predicate, ldx_bound lower, ldx_bound upper,
                         const ldx_array *values, ldx_range rows, uint8_t *marks) {
    const ldx_type *type = &predicate->field->type;
    ldx_int128 low;
    ldx_int128 high;
    ldx_type_ranks(values->type, &low, &high);
    if (lower.present)
        low = LDX_MAX(low, ldx_value_rank(type, lower.value.data) + !lower.inclusive);
    if (upper.present)
        high = LDX_MIN(high, ldx_value_rank(type, upper.value.data) - !upper.inclusive);
    if (low > high)
        return;
    ldx_uint128 span = (ldx_uint128)high - (ldx_uint128)low;
    const void *data = ldx_array_value(values, rows.first).data;
    size_t count = rows.count;
    bool floating = ldx_type_is_floating(type);
    switch (ldx_type_width(values->type)) {
    case 1:
        mark_8(data, count, (uint8_t)low, (uint8_t)span, marks);
        break;
    case 2:
        (floating ? mark_half : mark_16)(data, count, (uint16_t)low, (uint16_t)span, marks);
        break;
    case 4:
        (floating ? mark_float : mark_32)(data, count, (uint32_t)low, (uint32_t)span, marks);
        break;
    case 8:
        (floating ? mark_double : mark_64)(data, count, (uint64_t)low, (uint64_t)span, marks);
        break;
    default:
        mark_128(data, count, (ldx_uint128)low, span, marks);
    }
}

static bool lists_number(const ldx_predicate *predicate, const ldx_array *values, size_t row) {
    const ldx_type *type = &predicate->field->type;
    uint8_t value[LDX_WIDEST_VALUE];
    ldx_value_of_rank(type, ldx_value_rank(values->type, ldx_array_value(values, row).data), value);
    return is_listed(predicate, (ldx_bytes){value, ldx_type_width(type)});
}

static void mark_numbers(const ldx_predicate *predicate, const ldx_array *values, ldx_range rows,
                         uint8_t *marks) {
    if (predicate->test == LDX_TEST_IN && predicate->value_count <= FEW_VALUES) {
        for (size_t at = 0; at < predicate->value_count; at++) {
            ldx_bound bound = {true, true, predicate->values[at]};
            mark_between(predicate, bound, bound, values, rows, marks);
        }
        return;
    }
    mark_between(predicate, predicate->lower, predicate->upper, values, rows, marks);
    for (size_t at = 0; predicate->test == LDX_TEST_IN && at < rows.count; at++)
        marks[at] = marks[at] && lists_number(predicate, values, rows.first + at);
}

static void mark_strings(const ldx_predicate *predicate, const ldx_array *values, ldx_range rows,
                         uint8_t *marks) {
    const int64_t *offsets = ldx_array_offsets(values) + rows.first;
    const uint8_t *text = values->values.data ? values->values.data : (const uint8_t *)"";
    bool is_equality = predicate->test == LDX_TEST_IN && predicate->value_count == 1;
    ldx_bytes wanted = predicate->lower.value;
    for (size_t at = 0; at < rows.count; at++) {
        ldx_bytes value = {text + offsets[at], (size_t)(offsets[at + 1] - offsets[at])};
        if (is_equality)
            marks[at] = value.size == wanted.size && ldx_bytes_compare(value, wanted) == 0;
        else
            marks[at] = ldx_predicate_accepts(predicate, value);
    }
}

static void select_values(const ldx_predicate *predicate, bool negated, const ldx_array *values,
                          ldx_range rows, uint8_t *selected) {
    memset(selected, 0, rows.count);
    bool is_null_test = predicate->test == LDX_TEST_IS_NULL;
    if (!is_null_test && ldx_type_has_offsets(values->type))
        mark_strings(predicate, values, rows, selected);
    else if (!is_null_test)
        mark_numbers(predicate, values, rows, selected);
    if (negated)
        for (size_t at = 0; at < rows.count; at++)
            selected[at] ^= 1;
    const uint8_t *nulls = values->nulls.data;
    size_t end = LDX_MIN(values->nulls.size, ldx_range_end(rows));
    uint8_t when_null = is_null_test && !negated;
    for (size_t row = rows.first; row < end; row++, selected++)
        *selected = nulls[row] ? when_null : *selected;
}

/* One element decides a list: for ANY one that passes, and for EVERY one that fails. */
static void select_lists(const ldx_predicate *predicate, bool negated, const ldx_array *lists,
                         ldx_range rows, uint8_t *selected) {
    enum { STEP = 4096 };
    const int64_t *offsets = ldx_array_offsets(lists) + rows.first;
    bool of_every = predicate->of == LDX_OF_EVERY_ELEMENT;
    uint8_t undecided = of_every != negated, decisive[STEP];
    memset(selected, undecided, rows.count);
    size_t row = 0;
    for (int64_t first = offsets[0]; first < offsets[rows.count]; first += STEP) {
        size_t count = (size_t)LDX_MIN(offsets[rows.count] - first, STEP);
        select_values(predicate, of_every, ldx_array_elements(lists),
                      (ldx_range){.first = (uint64_t)first, .count = count}, decisive);
        for (const uint8_t *at = decisive; (at = memchr(at, 1, (size_t)(decisive + count - at)));
             at++) {
            while (offsets[row + 1] <= first + (at - decisive))
                row++;
            selected[row] = !undecided;
        }
    }
    for (row = rows.first; row < LDX_MIN(lists->nulls.size, ldx_range_end(rows)); row++)
        selected[row - rows.first] &= !lists->nulls.data[row];
}

void ldx_predicate_select(const ldx_predicate *predicate, bool negated, const ldx_array *values,
                          ldx_range rows, uint8_t *selected) {
    if (rows.count > 0)
        (predicate->of == LDX_OF_VALUE ? select_values : select_lists)(predicate, negated, values,
                                                                       rows, selected);
}

/* Which results a predicate may have among some rows. */
typedef struct outcomes {
    bool may_hold, may_fail;
} outcomes;

static bool is_usable_bound(const ldx_type *type, ldx_bytes bound) {
    if (ldx_type_has_offsets(type))
        return true;
    return bound.size == ldx_type_width(type) &&
           (!ldx_type_is_floating(type) ||
            ldx_value_rank(type, bound.data) <= ldx_infinity_bits(bound.size));
}

static bool lists_any_between(const ldx_predicate *predicate, ldx_bytes min, ldx_bytes max) {
    const ldx_type *type = &predicate->field->type;
    size_t low = 0;
    for (size_t high = predicate->value_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ldx_value_compare(type, predicate->values[middle], min) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < predicate->value_count &&
           ldx_value_compare(type, predicate->values[low], max) <= 0;
}

static bool may_have_any(const ldx_predicate *predicate, const ldx_zone *zone) {
    for (size_t at = 0; at < predicate->value_count; at++)
        if (!zone->may_have || zone->may_have(zone->payload, predicate->values[at]))
            return true;
    return false;
}

static outcomes outcomes_within_bounds(const ldx_predicate *predicate, const ldx_zone *zone) {
    const ldx_type *type = &predicate->field->type;
    bool has_min = zone->has_min && is_usable_bound(type, zone->min);
    bool has_max = zone->has_max && is_usable_bound(type, zone->max);
    if ((predicate->test == LDX_TEST_IN && !may_have_any(predicate, zone)) ||
        (has_min && is_above(predicate, zone->min)) || (has_max && is_below(predicate, zone->max)))
        return (outcomes){false, true};
    if (!has_min || !has_max)
        return (outcomes){true, true};
    if (predicate->test == LDX_TEST_RANGE)
        return (outcomes){true, is_below(predicate, zone->min) || is_above(predicate, zone->max)};
    if (ldx_value_compare(type, zone->min, zone->max) == 0) {
        bool holds = ldx_predicate_accepts(predicate, zone->min);
        return (outcomes){holds, !holds};
    }
    return (outcomes){predicate->test == LDX_TEST_LIKE ||
                          lists_any_between(predicate, zone->min, zone->max),
                      true};
}

static outcomes outcomes_in_zone(const ldx_predicate *predicate, const ldx_zone *zone) {
    const ldx_type *type = &predicate->field->type;
    if (predicate->test == LDX_TEST_IS_NULL)
        return (outcomes){zone->may_have_nulls || zone->all_null, !zone->all_null};
    if (zone->all_null)
        return (outcomes){false, false};
    outcomes possible = outcomes_within_bounds(predicate, zone);
    if (ldx_type_is_floating(type)) {
        size_t width = ldx_type_width(type);
        uint64_t nan = ldx_nan_bits(width);
        bool holds = ldx_predicate_accepts(predicate, (ldx_bytes){(const uint8_t *)&nan, width});
        possible.may_hold |= holds;
        possible.may_fail |= !holds;
    }
    return possible;
}

ldx_verdict ldx_predicate_judge(const ldx_predicate *predicate, bool negated,
                                const ldx_zone *zone) {
    outcomes possible = outcomes_in_zone(predicate, zone);
    if (negated)
        possible = (outcomes){possible.may_fail, possible.may_hold};
    if (!possible.may_hold)
        return LDX_NO_ROWS;
    bool may_be_null = predicate->test != LDX_TEST_IS_NULL && zone->may_have_nulls;
    return possible.may_fail || may_be_null ? LDX_SOME_ROWS : LDX_ALL_ROWS;
}
