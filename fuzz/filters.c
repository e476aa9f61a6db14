/* The targets whose input is a filter. One that parses is printed, and tested on a few rows. */
#include "fuzz.h"

#include "expr/evaluate.h"
#include "expr/parameters.h"
#include "expr/substrait.h"

#include <stdlib.h>
#include <string.h>

#define FIELD(field_name, ...)                                                                     \
    {                                                                                              \
        .name = (field_name), .id = -1, .nullable = true, .type = { __VA_ARGS__ }                  \
    }
#define NESTED(type_id, fields)                                                                    \
    .id = (type_id), .child_count = LDX_COUNT_OF(fields), .children = (fields)

static const ldx_field texts[] = {FIELD("element", LDX_TYPE_STRING)};
static const ldx_field numbers[] = {FIELD("element", LDX_TYPE_INT32)};
static const ldx_field members[] = {FIELD("lang", LDX_TYPE_STRING),
                                    FIELD("sizes", NESTED(LDX_TYPE_LIST, numbers))};
static const ldx_field pair[] = {FIELD("key", LDX_TYPE_STRING),
                                 FIELD("value", NESTED(LDX_TYPE_STRUCT, members))};
static const ldx_field entries[] = {FIELD("entries", NESTED(LDX_TYPE_STRUCT, pair))};

static const ldx_field columns[] = {
    FIELD("flag", LDX_TYPE_BOOL),
    FIELD("id", LDX_TYPE_INT64),
    FIELD("tiny", LDX_TYPE_INT8),
    FIELD("huge", LDX_TYPE_UINT64),
    FIELD("ratio", LDX_TYPE_FLOAT),
    FIELD("cost", LDX_TYPE_DECIMAL, .precision = 20, .scale = 2),
    FIELD("day", LDX_TYPE_DATE),
    FIELD("clock", LDX_TYPE_TIME, .unit = LDX_MICROS),
    FIELD("instant", LDX_TYPE_TIMESTAMP, .unit = LDX_NANOS, .zone = "UTC"),
    FIELD("span", LDX_TYPE_DURATION, .unit = LDX_SECONDS),
    FIELD("text", LDX_TYPE_STRING),
    FIELD("blob", LDX_TYPE_BINARY),
    FIELD("tags", NESTED(LDX_TYPE_LIST, texts)),
    FIELD("meta", NESTED(LDX_TYPE_STRUCT, members)),
    FIELD("attrs", NESTED(LDX_TYPE_MAP, entries)),
};

enum { ROWS = 6 };

/* Row 0 is null. The others have extreme bits, text that is not all UTF-8, and `row - 1` elements.
 */
static ldx_status append_row(ldx_context *ctx, ldx_array *array, size_t row) {
    static const char *const words[ROWS] = {"",           "",     "a", "\xC3\x89t\xC3\xA9",
                                            "a%\xE8\xAA", "\x80z"};
    static const uint8_t fills[ROWS][2] = {{0},       {0, 0},       {0xFF, 0xFF},
                                           {0, 0x80}, {0xFF, 0x7F}, {1, 0}};
    const ldx_type *type = array->type;
    if (row == 0)
        return ldx_array_append_nulls(ctx, array, 1);
    if (type->child_count == 0) {
        uint8_t value[LDX_WIDEST_VALUE];
        ldx_bytes bytes = {.data = value, .size = ldx_type_width(type)};
        if (bytes.size == 0)
            return ldx_array_append_value(ctx, array, ldx_bytes_of(words[row]));
        memset(value, fills[row][0], bytes.size);
        value[bytes.size - 1] = type->id == LDX_TYPE_BOOL ? row % 2 : fills[row][1];
        return ldx_array_append_value(ctx, array, bytes);
    }
    array->length++;
    for (size_t at = 0; type->id == LDX_TYPE_STRUCT && at < type->child_count; at++)
        LDX_TRY(append_row(ctx, &array->children[at], row));
    if (type->id == LDX_TYPE_STRUCT)
        return LDX_OK;
    for (size_t element = 0; element + 1 < row; element++)
        LDX_TRY(append_row(ctx, array->children, element));
    return ldx_buffer_append(ctx, &array->offsets, &(int64_t){(int64_t)array->children->length},
                             sizeof(int64_t));
}

static ldx_status test_rows(ldx_context *ctx, const ldx_expr *expr) {
    ldx_array arrays[LDX_COUNT_OF(columns)] = {0};
    ldx_test_values values[LDX_COUNT_OF(columns)];
    size_t numbers_of_columns[LDX_COUNT_OF(columns)];
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < LDX_COUNT_OF(columns); at++) {
        numbers_of_columns[at] = at;
        values[at] = (ldx_test_values){.array = &arrays[at]};
        status = ldx_array_init(ctx, &arrays[at], &columns[at].type);
        for (size_t row = 0; status == LDX_OK && row < ROWS; row++)
            status = append_row(ctx, &arrays[at], row);
    }
    ldx_term_input input = {
        .test = &(ldx_expr){.columns = numbers_of_columns}, .values = values, .count = ROWS};
    uint8_t holds[ROWS], fails[ROWS];
    if (status == LDX_OK)
        status = ldx_expr_select(ctx, &input, expr, false, holds);
    if (status == LDX_OK)
        status = ldx_expr_select(ctx, &input, expr, true, fails);
    for (size_t row = 0; status == LDX_OK && row < ROWS; row++)
        if (holds[row] + fails[row] > 1)
            abort(); /* no condition is both TRUE and FALSE */
    for (size_t at = 0; at < LDX_COUNT_OF(columns); at++)
        ldx_array_release(&arrays[at]);
    return status;
}

/* `given` is both the JSON of the parameters and the value of $raw and $ids. */
static ldx_status run_filter(ldx_context *ctx, const char *sql, ldx_bytes substrait,
                             const char *given) {
    ldx_arena arena = {0};
    ldx_options options = {0};
    ldx_parameters parameters = {.options = &options};
    ldx_expr_scope scope = {.columns = columns,
                            .column_count = LDX_COUNT_OF(columns),
                            .arena = &arena,
                            .parameters = &parameters,
                            .now_micros = INT64_C(1700000000123456)};
    ldx_expr *expr = NULL;
    ldx_buffer text = {0};
    ldx_status status = ldx_options_add(&options, LDX_PARAMETERS_KEY, *given == '{' ? given : "{}");
    if (status == LDX_OK)
        status = ldx_options_add(&options, LDX_TEXT_PARAMETER_PREFIX "raw", given);
    if (status == LDX_OK)
        status = ldx_options_add(&options, LDX_IDS_PARAMETER_PREFIX "ids", given);
    if (status == LDX_OK)
        status = ldx_parameters_init(ctx, &parameters);
    if (status == LDX_OK)
        status = sql ? ldx_expr_parse(ctx, &scope, sql, &expr)
                     : ldx_substrait_parse(ctx, &scope, substrait, &expr);
    /* Before the filter is used, which must have copied what it keeps. */
    ldx_parameters_release(&parameters);
    ldx_options_release(&options);
    if (status == LDX_OK) {
        ldx_expr_put_text(ctx, &text, expr);
        ldx_expr_put_key(ctx, &text, expr, SIZE_MAX);
        status = test_rows(ctx, expr);
    }
    ldx_buffer_release(&text);
    ldx_arena_release(&arena);
    return status;
}

/* The parameters follow a form feed. */
ldx_status fuzz_sql(ldx_context *ctx, ldx_bytes input) {
    char *sql = strndup((const char *)input.data, input.size), *given = sql;
    strsep(&given, "\f");
    ldx_status status = run_filter(ctx, sql, (ldx_bytes){0}, given ? given : "");
    free(sql);
    return status;
}

ldx_status fuzz_substrait(ldx_context *ctx, ldx_bytes input) {
    return run_filter(ctx, NULL, input, "{\"1\": \"a\", \"2\": [1, 2.5, null]}");
}
