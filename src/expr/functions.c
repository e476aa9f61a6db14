/* The functions that a filter may call, under DuckDB's names and Substrait's. */
#include "base/text.h"
#include "expr/temporal.h"
#include "expr/term.h"

#include <math.h>
#include <strings.h>

typedef struct call {
    const ldx_expr_scope *scope;
    const ldx_term *const *arguments;
    size_t count;
    int variant;
} call;

ldx_status ldx_term_change_case(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term_op op,
                                const ldx_term *text, const ldx_term **term) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (ldx_term_is_null(text))
        return ldx_term_null(ctx, scope, term);
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &text));
    if (text->type.id != LDX_TYPE_STRING)
        return ldx_fail(ctx, LDX_INVALID, "only text has a case, not a value of type %s",
                        ldx_type_text(&text->type, type));
    ldx_term step = {.op = op, .type.id = LDX_TYPE_STRING, .arguments = {text}};
    return ldx_term_add(ctx, scope, step, term);
}

static ldx_status call_case(ldx_context *ctx, call given, const ldx_term **term) {
    return ldx_term_change_case(ctx, given.scope, (ldx_term_op)given.variant, given.arguments[0],
                                term);
}

static ldx_status call_length(ldx_context *ctx, call given, const ldx_term **term) {
    const ldx_term *value = given.arguments[0];
    char type[LDX_TYPE_TEXT_SIZE];
    if (ldx_term_is_null(value))
        return ldx_term_null(ctx, given.scope, term);
    if (value->op == LDX_TERM_LIST) {
        ldx_literal length = {.kind = LDX_LITERAL_DECIMAL, .number = value->list->count};
        return ldx_term_of_literal(ctx, given.scope, length, term);
    }
    LDX_TRY(ldx_term_give_type(ctx, given.scope, NULL, &value));
    if (!ldx_type_has_offsets(&value->type) || value->type.id == LDX_TYPE_BINARY)
        return ldx_fail(ctx, LDX_INVALID,
                        "length needs text, a list or a map, not a value of type %s",
                        ldx_type_text(&value->type, type));
    ldx_term step = {.op = LDX_TERM_LENGTH, .type.id = LDX_TYPE_INT64, .arguments = {value}};
    return ldx_term_add(ctx, given.scope, step, term);
}

static ldx_status call_coalesce(ldx_context *ctx, call given, const ldx_term **term) {
    *term = given.arguments[0];
    for (size_t at = 1; at < given.count; at++)
        LDX_TRY(ldx_term_coalesce(ctx, given.scope, *term, given.arguments[at], term));
    return LDX_OK;
}

static ldx_status call_abs(ldx_context *ctx, call given, const ldx_term **term) {
    return ldx_term_abs(ctx, given.scope, given.arguments[0], term);
}

static ldx_status call_negate(ldx_context *ctx, call given, const ldx_term **term) {
    return ldx_term_negate(ctx, given.scope, given.arguments[0], term);
}

static ldx_status call_calculate(ldx_context *ctx, call given, const ldx_term **term) {
    return ldx_term_calculate(ctx, given.scope, (ldx_term_op)given.variant, given.arguments[0],
                              given.arguments[1], term);
}

static ldx_status call_is_nan(ldx_context *ctx, call given, const ldx_term **term) {
    const ldx_term *nan;
    ldx_expr *test;
    LDX_TRY(ldx_term_of_literal(ctx, given.scope,
                                (ldx_literal){.kind = LDX_LITERAL_DOUBLE, .real = NAN}, &nan));
    LDX_TRY(ldx_test_compare(ctx, given.scope, given.arguments[0], LDX_EQUAL, nan, &test));
    return ldx_term_of_condition(ctx, given.scope, test, term);
}

static ldx_status call_has(ldx_context *ctx, call given, const ldx_term **term) {
    ldx_expr *test;
    LDX_TRY(ldx_test_has(ctx, given.scope, (ldx_term_op)given.variant, given.arguments[0],
                         given.arguments[1], &test));
    return ldx_term_of_condition(ctx, given.scope, test, term);
}

static ldx_status call_contains(ldx_context *ctx, call given, const ldx_term **term) {
    const ldx_term *whole = given.arguments[0];
    if (given.variant == LDX_ANYWHERE &&
        (whole->op == LDX_TERM_LIST || whole->type.id == LDX_TYPE_LIST ||
         whole->type.id == LDX_TYPE_MAP)) {
        given.variant = LDX_TERM_HAS;
        return call_has(ctx, given, term);
    }
    ldx_expr *test;
    LDX_TRY(ldx_test_contains(ctx, given.scope, whole, given.arguments[1],
                              (ldx_anchor)given.variant, &test));
    return ldx_term_of_condition(ctx, given.scope, test, term);
}

static ldx_status call_clock(ldx_context *ctx, call given, const ldx_term **term) {
    enum { MICRO_DIGITS = 6, MICROS = 1000000 };
    ldx_literal now = {
        .kind = LDX_LITERAL_TIMESTAMP, .number = given.scope->now_micros, .scale = MICRO_DIGITS};
    if (given.variant == LDX_TYPE_DATE) {
        now.number -= now.number % ((int64_t)LDX_DAY_SECONDS * MICROS);
        now.narrowed = LDX_TYPE_DATE;
    }
    return ldx_term_of_literal(ctx, given.scope, now, term);
}

enum { ONE_OR_MORE = -1, MOST_NAMES = 5 };

static const struct function {
    const char *names[MOST_NAMES];
    int argument_count;
    ldx_status (*build)(ldx_context *ctx, call given, const ldx_term **term);
    int variant;
} FUNCTIONS[] = {
    {{"array_has", "list_has", "array_contains", "list_contains", "map_contains"},
     2,
     call_has,
     LDX_TERM_HAS},
    {{"array_has_any", "list_has_any"}, 2, call_has, LDX_TERM_HAS_ANY},
    {{"array_has_all", "list_has_all"}, 2, call_has, LDX_TERM_HAS_ALL},
    {{"contains"}, 2, call_contains, LDX_ANYWHERE},
    {{"starts_with", "prefix"}, 2, call_contains, LDX_AT_START},
    {{"ends_with", "suffix"}, 2, call_contains, LDX_AT_END},
    {{"lower", "lcase"}, 1, call_case, LDX_TERM_LOWER},
    {{"upper", "ucase"}, 1, call_case, LDX_TERM_UPPER},
    {{"length", "len", "char_length", "array_length", "cardinality"}, 1, call_length},
    {{"coalesce", "ifnull"}, ONE_OR_MORE, call_coalesce},
    {{"abs"}, 1, call_abs},
    {{"negate"}, 1, call_negate},
    {{"add"}, 2, call_calculate, LDX_TERM_ADD},
    {{"subtract"}, 2, call_calculate, LDX_TERM_SUBTRACT},
    {{"multiply"}, 2, call_calculate, LDX_TERM_MULTIPLY},
    {{"divide"}, 2, call_calculate, LDX_TERM_DIVIDE_WHOLE},
    {{"mod", "modulus"}, 2, call_calculate, LDX_TERM_MODULO},
    {{"isnan", "is_nan"}, 1, call_is_nan},
    {{"now"}, 0, call_clock, LDX_TYPE_TIMESTAMP},
    {{"today"}, 0, call_clock, LDX_TYPE_DATE},
};

ldx_status ldx_term_call(ldx_context *ctx, const ldx_expr_scope *scope, const char *name,
                         const ldx_term *const *arguments, size_t count, const ldx_term **term) {
    const struct function *found = NULL, *end = FUNCTIONS + LDX_COUNT_OF(FUNCTIONS);
    for (const struct function *each = FUNCTIONS; !found && each < end; each++)
        for (size_t at = 0; at < MOST_NAMES && each->names[at]; at++)
            found = strcasecmp(each->names[at], name) == 0 ? each : found;
    if (!found) {
        ldx_suggestion suggestion = {.wanted = name};
        for (const struct function *each = FUNCTIONS; each < end; each++)
            for (size_t at = 0; at < MOST_NAMES && each->names[at]; at++)
                ldx_suggestion_offer(&suggestion, each->names[at]);
        return ldx_fail(ctx, LDX_INVALID, "the function '%.80s' is not supported%s", name,
                        suggestion.hint);
    }
    int wanted = found->argument_count;
    if (wanted == ONE_OR_MORE ? count == 0 : count != (size_t)wanted)
        return ldx_fail(ctx, LDX_INVALID, "'%s' takes %s%d argument%s, not %zu", name,
                        wanted < 0 ? "at least " : "", wanted < 0 ? 1 : wanted,
                        wanted == 1 || wanted < 0 ? "" : "s", count);
    call given = {
        .scope = scope, .arguments = arguments, .count = count, .variant = found->variant};
    return found->build(ctx, given, term);
}
