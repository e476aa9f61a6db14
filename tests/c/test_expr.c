#include "support/testing.h"

#include "base/random.h"
#include "expr/answer.h"
#include "expr/expr.h"
#include "expr/like.h"
#include "expr/unicode.h"

#include <stdio.h>

static const ldx_field COLUMNS[] = {
    {"tiny", 0, true, {LDX_TYPE_INT8}},
    {"big", 1, true, {LDX_TYPE_UINT64}},
    {"ratio", 2, true, {LDX_TYPE_FLOAT}},
    {"price", 3, true, {LDX_TYPE_DECIMAL, .precision = 5, .scale = 2}},
    {"day", 4, true, {LDX_TYPE_DATE}},
    {"at", 5, true, {LDX_TYPE_TIMESTAMP, .unit = LDX_MILLIS, .zone = "UTC"}},
    {"name", 6, true, {LDX_TYPE_STRING}},
    {"odd \"name\"", 7, true, {LDX_TYPE_BOOL}},
    {"time", 8, true, {LDX_TYPE_TIME, .unit = LDX_MICROS}},
    {"span", 9, true, {LDX_TYPE_DURATION, .unit = LDX_SECONDS}},
    {"blob", 10, true, {LDX_TYPE_BINARY}},
    {"half", 11, true, {LDX_TYPE_HALF}},
    {"wide", 12, true, {LDX_TYPE_DOUBLE}},
    {"tags", 13, true, {LDX_TYPE_STRUCT}},
};

static ldx_status parse(ldx_context *ctx, ldx_arena *arena, const char *text, ldx_expr **expr) {
    return ldx_expr_parse(ctx, &(ldx_expr_scope){COLUMNS, LDX_COUNT_OF(COLUMNS), arena}, text,
                          expr);
}

static ldx_bytes bytes_of(const char *text) {
    return (ldx_bytes){(const uint8_t *)text, strlen(text)};
}

static void assert_binds(ldx_context *ctx, const char *text, const char *wanted) {
    ldx_arena arena = {0};
    ldx_buffer printed = {0};
    ldx_expr *expr;
    assert_ok(parse(ctx, &arena, text, &expr));
    ldx_expr_put_text(ctx, &printed, expr);
    assert_string_equal(printed.data, wanted);
    ldx_buffer_release(&printed);
    ldx_arena_release(&arena);
}

static void literals_fold_into_the_column_type(void **state) {
    static const char *const cases[][2] = {
        {"tiny < 1.5", "tiny <= 1"},
        {"tiny >= -1.5", "tiny > -2"},
        {"1.5 < TINY", "tiny > 1"},
        {"tiny = 1.5", "tiny IN ()"},
        {"tiny != 1.5", "NOT (tiny IN ())"},
        {"tiny < 300", "NOT (tiny IN ())"},
        {"tiny > 127.5", "tiny > 127"},
        {"tiny > 1e300", "tiny IN ()"},
        {"tiny < NaN", "NOT (tiny IN ())"},
        {"tiny IN (3, '2', 3.0, 999, 2.5)", "tiny IN (2, 3)"},
        {"big = 18446744073709551615", "big = 18446744073709551615"},
        {"big > -0.001", "NOT (big IN ())"},
        {"ratio = 0.1", "ratio = 0.1"},
        {"ratio = 1e-1", "ratio IN ()"},
        {"ratio IN (-0.0, 0, 'nan'::DOUBLE, -inf)", "ratio IN (-Infinity, 0, NaN)"},
        {"wide > 1e300", "wide > 1e300"},
        {"half <= 65505", "half <= 65504"},
        {"price = 1e-1", "price = 0.10"},
        {"price >= -0.005", "price > -0.01"},
        {"price = 1000", "price IN ()"},
        {"day < '1969-12-31 00:00:01'", "day <= '1969-12-31'"},
        {"day = DATE '0001-01-01'", "day = '0001-01-01'"},
        {"at = TIMESTAMP WITH TIME ZONE '1970-01-01T01:29:59.5+01:30'",
         "at = '1969-12-31 23:59:59.500Z'"},
        {"at > CAST('2024-02-29 00:00:00.0005' AS TIMESTAMP)", "at > '2024-02-29 00:00:00Z'"},
        {"time < TIME '24:00'", "time < '24:00:00'"},
        {"span = INTERVAL '1 day 1.5 hours'", "span = '91800 seconds'"},
        {"blob IN (X'00fF', 'a\\x01'::BLOB)", "blob IN (X'00ff', X'6101')"},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++) {
        assert_binds(testing_context(state), cases[at][0], cases[at][1]);
        assert_binds(testing_context(state), cases[at][1], cases[at][1]);
    }
}

static void trees_are_simplified(void **state) {
    static const char *const cases[][2] = {
        {"NOT (tiny < 1 OR name = 'it''s')", "tiny >= 1 AND NOT (name = 'it''s')"},
        {"tiny > 1 AND big = 2 AND tiny < 9 AND tiny >= 4", "tiny >= 4 AND tiny < 9 AND big = 2"},
        {"tiny NOT BETWEEN 1 AND 2", "NOT (tiny >= 1 AND tiny <= 2)"},
        {"tiny NOT IN (1, NULL)", "NOT (tiny = 1) AND NULL"},
        {"NOT tiny = NULL", "NULL"},
        {"1 = 1 AND (tiny = 1 OR FALSE)", "tiny = 1"},
        {"tiny = 1 OR NOT 2 < 1", "TRUE"},
        {"tiny = 1 OR tiny = 2 AND big = 3", "tiny = 1 OR tiny = 2 AND big = 3"},
        {"(tiny = 1 OR tiny = 2) AND big = 3", "(tiny = 1 OR tiny = 2) AND big = 3"},
        {"`odd \"name\"`", "\"odd \"\"name\"\"\" = true"},
        {"tiny > 2 * (3 + 1) AND name = lower('É')", "tiny > 8 AND name = 'é'"},
        {"at > TIMESTAMP '2024-03-31' - INTERVAL 1 MONTH", "at > '2024-02-29 00:00:00Z'"},
        {"day = DATE '2024-03-01' - 1", "day = '2024-02-29'"},
        {"NULL IS NULL OR tiny = 1", "TRUE"},
        {"starts_with(name, '5%')", "name LIKE '5\\%%' ESCAPE '\\'"},
        {"NOT (tiny + 1) * big < 3", "(tiny + 1) * big >= 3"},
        {"name ILIKE 'É%'", "lower(name) LIKE 'é%'"},
        {"tags IS NOT NULL", "NOT (tags IS NULL)"},
        {"name LIKE '5é%' ESCAPE 'é'", "name = '5%'"},
        {"name LIKE 'a\\%'", "name LIKE 'a\\\\%' ESCAPE '\\'"},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++)
        assert_binds(testing_context(state), cases[at][0], cases[at][1]);
}

static void errors_point_at_the_place(void **state) {
    static const char *const cases[][2] = {
        {"name = 'é' AND prise > 1",
         "character 16: there is no column 'prise'; did you mean 'price'?\n"
         "  name = 'é' AND prise > 1\n"
         "                 ^"},
        {"", "character 1: expected a condition, but the filter ends"},
        {"tiny", "character 5: expected =, !="},
        {"tiny =", "character 7: expected a value"},
        {"tiny = 12abc", "character 8: '12abc' is not a number"},
        {"tiny IN (1, 'x', 3)", "character 13: column 'tiny': 'x' is not a number"},
        {"tiny IN (1 2)", "character 12: expected ',' or ')'"},
        {"name = 5", "character 8: column 'name': string cannot be compared with a number"},
        {"name = en", "character 8: expected a value; text goes in single quotes"},
        {"name = \"en\"", "text goes in single quotes"},
        {"name = 'en", "character 8: this quote is never closed"},
        {"tiny = name", "cannot be compared"},
        {"day = '2023-02-29'", "is not a date"},
        {"day = CAST('2024-02-29 13:45:00' AS DATE)", "no time of day"},
        {"day = 2024-01-01", "cannot be compared with a number"},
        {"at = '2024-01-01 00:00:00 Europe/Paris'", "+01:00"},
        {"tiny LIKE '1%'", "needs a string column"},
        {"name LIKE 'a!' ESCAPE '!'", "ends with its escape"},
        {"lowr(name) = 'a'", "'lowr' is not supported; did you mean 'lower'?"},
        {"lower(tiny) = 'a'", "only text has a case"},
        {"lower(name, 1) = 'a'", "takes 1 argument, not 2"},
        {"tiny + name > 1", "character 6: values of type int8 and string cannot be added"},
        {"span > INTERVAL 1 MONTH", "a month has no fixed length"},
        {"array_has(name, 'a')", "a list is needed here"},
        {"tiny = $x", "parameter $x: no value is given"},
        {"tiny = 1 --2", "character 10: expected AND, OR or the end"},
        {"'name' = 'en'", "one side must be a column"},
        {"tags = 1", "only IS [NOT] NULL"},
        {"blob = X'0'", "two hex digits"},
        {"(tiny = 1", "expected AND, OR or ')'"},
        {"tiny = 1 && big = 2", "character 10: expected AND, OR or the end"},
    };
    ldx_context *ctx = testing_context(state);
    ldx_arena arena = {0};
    ldx_expr *expr;
    for (size_t at = 0; at < LDX_COUNT_OF(cases); at++)
        assert_fails(parse(ctx, &arena, cases[at][0], &expr), LDX_INVALID, cases[at][1]);
    static char deep[100000];
    memset(deep, '(', sizeof deep - 1);
    assert_fails(parse(ctx, &arena, deep, &expr), LDX_INVALID, "nest more than 128 deep");
    ldx_arena_release(&arena);
}

static bool matches_by_definition(const char *pattern, const char *text) {
    size_t step = *text ? ldx_character_size(bytes_of(text), 0) : 0;
    if (*pattern == '%')
        return matches_by_definition(pattern + 1, text) ||
               (step > 0 && matches_by_definition(pattern, text + step));
    if (*pattern == '_')
        return step > 0 && matches_by_definition(pattern + 1, text + step);
    pattern += *pattern == '\\';
    return *pattern == *text && (!*text || matches_by_definition(pattern + 1, text + 1));
}

static void random_text(uint64_t *seed, const char *const pieces[6], char text[32]) {
    int size = 0;
    text[0] = '\0';
    for (uint64_t left = ldx_random_next(seed) % 7; left > 0; left--)
        size += snprintf(text + size, 4, "%s", pieces[ldx_random_next(seed) % 6]);
}

static void like_agrees_with_its_definition(void **state) {
    ldx_context *ctx = testing_context(state);
    uint64_t seed = 1;
    size_t matched = 0;
    for (int round = 0; round < 100000; round++) {
        char pattern[32];
        char text[32];
        random_text(&seed, (const char *const[]){"a", "é", "%", "%", "_", "\\%"}, pattern);
        random_text(&seed, (const char *const[]){"a", "a", "é", "è", "語", "%"}, text);
        ldx_arena arena = {0};
        const ldx_like *like;
        assert_ok(ldx_like_compile(ctx, &arena, bytes_of(pattern), &like));
        bool matches = ldx_like_matches(like, bytes_of(text));
        ldx_arena_release(&arena);
        assert_int_equal(matches, matches_by_definition(pattern, text));
        matched += matches;
    }
    assert_true(matched > 5000);
}

/* Statistics that leave NaN out as files do. */
static ldx_zone zone_of(const ldx_array *values, size_t first, size_t count) {
    ldx_zone zone = {.count = count, .all_null = true};
    for (size_t row = first; row < first + count; row++) {
        ldx_bytes value = ldx_array_value(values, row);
        bool is_null = ldx_array_is_null(values, row);
        zone.may_have_nulls |= is_null;
        zone.all_null &= is_null;
        if (is_null || (ldx_type_is_floating(values->type) &&
                        ldx_value_rank(values->type, value.data) > ldx_infinity_bits(value.size)))
            continue;
        if (!zone.has_min || ldx_value_compare(values->type, value, zone.min) < 0)
            zone.min = value;
        if (!zone.has_max || ldx_value_compare(values->type, value, zone.max) > 0)
            zone.max = value;
        zone.has_min = zone.has_max = true;
    }
    return zone;
}

enum { ROWS = 301 };

static void check_leaves(const ldx_expr *leaf, const ldx_array *values, size_t *verdicts) {
    for (const ldx_expr *child = leaf->children; child; child = child->next)
        check_leaves(child, values, verdicts);
    if (leaf->kind != LDX_EXPR_LEAF)
        return;
    uint8_t selected[ROWS];
    for (ldx_range rows = {0, 43}; rows.first < ROWS; rows.first += rows.count)
        ldx_predicate_select(&leaf->predicate, leaf->negated, values, rows, selected + rows.first);
    for (size_t row = 0; row < ROWS; row++) {
        bool is_null = ldx_array_is_null(values, row);
        bool wanted =
            leaf->predicate.test == LDX_TEST_IS_NULL
                ? is_null != leaf->negated
                : !is_null && leaf->negated != ldx_predicate_accepts(&leaf->predicate,
                                                                     ldx_array_value(values, row));
        assert_int_equal(selected[row], wanted);
    }
    for (size_t first = 0; first + 3 <= ROWS; first++) {
        size_t count = 1 + first % 3;
        ldx_zone zone = zone_of(values, first, count);
        ldx_verdict verdict = ldx_predicate_judge(&leaf->predicate, leaf->negated, &zone);
        verdicts[verdict]++;
        if (verdict != LDX_SOME_ROWS)
            assert_null(memchr(selected + first, verdict == LDX_NO_ROWS, count));
    }
}

static void kernels_and_statistics_agree_with_single_values(void **state) {
    static const char *const tests[] = {"< 0",
                                        ">= 0",
                                        "= 0",
                                        "!= 1",
                                        "NOT BETWEEN -1 AND 1",
                                        "BETWEEN 2 AND 1",
                                        "> 1e30",
                                        "IS NULL",
                                        "IS NOT NULL",
                                        "IN (0, 2, NaN)",
                                        "NOT IN (-3, -2, 0, 1, 3, 4, 5, 6, 7, 8, 9, 10, NaN)"};
    static const size_t columns[] = {0, 1, 2, 3, 11, 12};
    ldx_context *ctx = testing_context(state);
    ldx_arena arena = {0};
    uint64_t seed = 2;
    size_t verdicts[3] = {0};
    for (size_t at = 0; at < LDX_COUNT_OF(columns); at++) {
        const ldx_field *column = &COLUMNS[columns[at]];
        ldx_array values;
        assert_ok(ldx_array_init(ctx, &values, &column->type));
        for (size_t row = 0; row < ROWS; row++) {
            uint64_t draw = ldx_random_next(&seed) % 10;
            ldx_int128 bits = (ldx_int128)draw - 4; /* as a float, a negative number is a NaN */
            size_t width = ldx_type_width(&column->type);
            if (ldx_type_is_floating(&column->type) && draw > 2)
                bits = (ldx_int128)(draw - 3) << (8 * width - 3);
            assert_ok(draw == 9 ? ldx_array_append_nulls(ctx, &values, 1)
                                : ldx_array_append_value(ctx, &values,
                                                         (ldx_bytes){(uint8_t *)&bits, width}));
        }
        for (size_t test = 0; test < LDX_COUNT_OF(tests); test++) {
            ldx_expr *leaf;
            assert_ok(parse(ctx, &arena,
                            ldx_arena_format(ctx, &arena, "%s %s", column->name, tests[test]),
                            &leaf));
            check_leaves(leaf, &values, verdicts);
        }
        ldx_array_release(&values);
    }
    assert_true(verdicts[LDX_NO_ROWS] > 3000 && verdicts[LDX_ALL_ROWS] > 1500);
    ldx_arena_release(&arena);
}

/* A letter for each row: S sure, P possible, N null, and . for false. */
static ldx_answer answer_of(ldx_context *ctx, const char *rows) {
    ldx_answer answer;
    assert_ok(ldx_answer_init(ctx, &answer, strlen(rows), true));
    for (size_t row = 0; rows[row]; row++)
        if (rows[row] != '.')
            assert_ok(ldx_rowset_add(ctx,
                                     rows[row] == 'S'   ? &answer.sure
                                     : rows[row] == 'P' ? &answer.possible
                                                        : &answer.nulls,
                                     row));
    return answer;
}

static void assert_answer(ldx_answer *answer, const char *rows) {
    for (size_t row = 0; rows[row]; row++) {
        assert_int_equal(ldx_rowset_contains(&answer->sure, row), rows[row] == 'S');
        assert_int_equal(ldx_rowset_contains(&answer->possible, row), rows[row] == 'P');
    }
    ldx_answer_release(answer);
}

static void a_negated_answer_keeps_its_bounds(void **state) {
    ldx_context *ctx = testing_context(state);
    ldx_answer answer = answer_of(ctx, "SP.N");
    assert_ok(ldx_answer_negate(ctx, &answer));
    assert_answer(&answer, ".PS.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TESTING_CASE(literals_fold_into_the_column_type),
        TESTING_CASE(trees_are_simplified),
        TESTING_CASE(errors_point_at_the_place),
        TESTING_CASE(like_agrees_with_its_definition),
        TESTING_CASE(kernels_and_statistics_agree_with_single_values),
        TESTING_CASE(a_negated_answer_keeps_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
