/* The targets whose input is a filter. */
#include "fuzz.h"

#include "expr/substrait.h"

#include <stdlib.h>
#include <string.h>

static const ldx_field columns[] = {
    {"flag", -1, true, {LDX_TYPE_BOOL}},
    {"id", -1, false, {LDX_TYPE_INT64}},
    {"tiny", -1, true, {LDX_TYPE_INT8}},
    {"huge", -1, true, {LDX_TYPE_UINT64}},
    {"ratio", -1, true, {LDX_TYPE_FLOAT}},
    {"cost", -1, true, {LDX_TYPE_DECIMAL, .precision = 20, .scale = 2}},
    {"day", -1, true, {LDX_TYPE_DATE}},
    {"clock", -1, true, {LDX_TYPE_TIME, .unit = LDX_MICROS}},
    {"instant", -1, true, {LDX_TYPE_TIMESTAMP, .unit = LDX_NANOS, .zone = "UTC"}},
    {"text", -1, true, {LDX_TYPE_STRING}},
    {"blob", -1, true, {LDX_TYPE_BINARY}},
};

static ldx_status parse_and_print(ldx_context *ctx, const char *sql, ldx_bytes substrait) {
    ldx_arena arena = {0};
    ldx_expr_scope scope = {columns, LDX_COUNT_OF(columns), &arena};
    ldx_expr *expr;
    ldx_buffer text = {0};
    ldx_status status = sql ? ldx_expr_parse(ctx, &scope, sql, &expr)
                            : ldx_substrait_parse(ctx, &scope, substrait, &expr);
    if (status == LDX_OK)
        ldx_expr_put_text(ctx, &text, expr);
    ldx_buffer_release(&text);
    ldx_arena_release(&arena);
    return status;
}

ldx_status fuzz_sql(ldx_context *ctx, ldx_bytes input) {
    char *sql = strndup((const char *)input.data, input.size);
    ldx_status status = parse_and_print(ctx, sql, (ldx_bytes){0});
    free(sql);
    return status;
}

ldx_status fuzz_substrait(ldx_context *ctx, ldx_bytes input) {
    return parse_and_print(ctx, NULL, input);
}
