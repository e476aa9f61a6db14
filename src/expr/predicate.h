/* One test of one column: the leaf of a filter, and what a scalar index is asked.
 *
 * Its values are of the column's own type, as ldx_array_value gives them, so a literal that the
 * type cannot hold has been folded away: on integers `x < 1.5` is `x <= 1`, and `x = 1.5` is an IN
 * with no values. Values are ordered as in expr/value.h. A test other than IS NULL is NULL for a
 * null row, and only then. */
#ifndef LDX_EXPR_PREDICATE_H
#define LDX_EXPR_PREDICATE_H

#include "base/rowset.h"
#include "format/array.h"

typedef enum ldx_test { LDX_TEST_IS_NULL, LDX_TEST_IN, LDX_TEST_RANGE, LDX_TEST_LIKE } ldx_test;

/* What is tested. The elements of a map are its keys. For a list, the test is NULL only if the list
 * is, and a null element counts for nothing unless the test is IS NULL. */
typedef enum ldx_quantifier {
    LDX_OF_VALUE,
    LDX_OF_ANY_ELEMENT,
    LDX_OF_EVERY_ELEMENT
} ldx_quantifier;

typedef struct ldx_bound {
    bool present;
    bool inclusive;
    ldx_bytes value;
} ldx_bound;

typedef struct ldx_predicate {
    size_t column;
    const ldx_field *field; /* its type is that of the elements, where those are tested */
    ldx_quantifier of;
    ldx_test test;

    /* IN, and so equality: ascending and distinct. There may be none. */
    const ldx_bytes *values;
    size_t value_count;
    const uint32_t *slots; /* a hash table of indexes into `values`, counted from 1 */
    size_t slot_mask;
    /* RANGE: at least one is present. IN and LIKE set them too, to enclose their matches; the upper
     * bound of a LIKE need not be UTF-8. */
    ldx_bound lower, upper;
    /* LIKE: has a wildcard, and a backslash before each literal %, _ and backslash. */
    ldx_bytes pattern;
    const struct ldx_like *like;
} ldx_predicate;

/* The elements of a list, or the keys of a map. */
static inline const ldx_type *ldx_type_elements(const ldx_type *type) {
    const ldx_type *child = &type->children->type;
    return type->id == LDX_TYPE_MAP ? &child->children->type : child;
}

static inline const ldx_array *ldx_array_elements(const ldx_array *array) {
    return array->type->id == LDX_TYPE_MAP ? array->children->children : array->children;
}

/* Makes it an IN of these values, which it sorts and goes on pointing at. */
LDX_MUST_USE ldx_status ldx_predicate_set_values(ldx_context *ctx, ldx_arena *arena,
                                                 ldx_predicate *predicate, ldx_bytes *values,
                                                 size_t count);

/* Sets a byte for each of the rows: 1 where the test is TRUE, or if `negated` where it is FALSE,
 * else 0. In place of a type whose values are integers, `values` may be of any integer type. */
void ldx_predicate_select(const ldx_predicate *predicate, bool negated, const ldx_array *values,
                          ldx_range rows, uint8_t *selected);
/* Whether the test is TRUE of one value that is not null. */
bool ldx_predicate_accepts(const ldx_predicate *predicate, ldx_bytes value);

typedef enum ldx_verdict { LDX_NO_ROWS, LDX_SOME_ROWS, LDX_ALL_ROWS } ldx_verdict;

/* Which rows of a zone ldx_predicate_select would select; LDX_SOME_ROWS if statistics cannot tell.
 */
ldx_verdict ldx_predicate_judge(const ldx_predicate *predicate, bool negated, const ldx_zone *zone);

#endif
