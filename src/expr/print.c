/* A filter as SQL text, for explanations. */
#include "expr/term.h"
#include "expr/token.h"

enum { MOST_VALUES_SHOWN = 8 };

static void put_quoted(ldx_context *ctx, ldx_buffer *text, ldx_bytes content, char quote) {
    ldx_buffer_put_text(ctx, text, "%c", quote);
    for (size_t at = 0; at < content.size; at++) {
        if (content.data[at] == (uint8_t)quote)
            ldx_buffer_put(ctx, text, &quote, 1);
        if (content.data[at] == 0) /* which would end the explanation */
            ldx_buffer_put_text(ctx, text, "\\0");
        else
            ldx_buffer_put(ctx, text, content.data + at, 1);
    }
    ldx_buffer_put_text(ctx, text, "%c", quote);
}

static void put_name(ldx_context *ctx, ldx_buffer *text, const char *name) {
    ldx_token token = ldx_token_at(name);
    if (token.kind == LDX_TOKEN_WORD && token.size == strlen(name) && !ldx_token_is_reserved(token))
        ldx_buffer_put_text(ctx, text, "%s", name);
    else
        put_quoted(ctx, text, (ldx_bytes){(const uint8_t *)name, strlen(name)}, '"');
}

static void put_value(ldx_context *ctx, ldx_buffer *text, const char *before, const ldx_type *type,
                      ldx_bytes value) {
    ldx_buffer_put_text(ctx, text, "%s", before);
    if (type->id == LDX_TYPE_STRING) {
        put_quoted(ctx, text, value, '\'');
        return;
    }
    const char *quote = ldx_literal_kind_of(type) > LDX_LITERAL_DOUBLE ? "'" : "";
    ldx_buffer_put_text(ctx, text, "%s%s", type->id == LDX_TYPE_BINARY ? "X" : "", quote);
    ldx_value_put_text(ctx, text, type, value);
    ldx_buffer_put_text(ctx, text, "%s", quote);
}

static void put_values(ldx_context *ctx, ldx_buffer *text, const ldx_predicate *predicate) {
    const ldx_type *type = &predicate->field->type;
    for (size_t at = 0; at < LDX_MIN(predicate->value_count, MOST_VALUES_SHOWN); at++)
        put_value(ctx, text, at > 0 ? ", " : "", type, predicate->values[at]);
    if (predicate->value_count > MOST_VALUES_SHOWN)
        ldx_buffer_put_text(ctx, text, ", %zu more", predicate->value_count - MOST_VALUES_SHOWN);
}

/* ---- Terms ---- */

static const char *function_of(const ldx_term *term) {
    static const char *const names[LDX_TERM_MODULO + 1] = {
        [LDX_TERM_COALESCE] = "coalesce",     [LDX_TERM_LOWER] = "lower",
        [LDX_TERM_UPPER] = "upper",           [LDX_TERM_LENGTH] = "length",
        [LDX_TERM_HAS] = "array_has",         [LDX_TERM_HAS_ANY] = "array_has_any",
        [LDX_TERM_HAS_ALL] = "array_has_all", [LDX_TERM_ABS] = "abs"};
    return term->op == LDX_TERM_CONTAINS ? ldx_anchor_function((ldx_anchor)term->variant)
                                         : names[term->op];
}

static const char *operator_of(const ldx_term *term) {
    static const char *const comparisons[] = {
        [LDX_EQUAL] = "=",       [LDX_NOT_EQUAL] = "!=", [LDX_LESS] = "<",
        [LDX_LESS_EQUAL] = "<=", [LDX_GREATER] = ">",    [LDX_GREATER_EQUAL] = ">="};
    static const char *const others[] = {
        [LDX_TERM_ADD] = "+",    [LDX_TERM_SUBTRACT] = "-",      [LDX_TERM_MULTIPLY] = "*",
        [LDX_TERM_DIVIDE] = "/", [LDX_TERM_DIVIDE_WHOLE] = "//", [LDX_TERM_MODULO] = "%"};
    return term->op == LDX_TERM_COMPARE ? comparisons[term->variant] : others[term->op];
}

/* In parentheses where an operator beside it would bind more tightly. */
static void put_operand(ldx_context *ctx, ldx_buffer *text, const ldx_term *term) {
    bool encloses =
        operator_of(term) || term->op == LDX_TERM_CONDITION || term->op == LDX_TERM_ADD_MONTHS;
    ldx_buffer_put_text(ctx, text, "%s", encloses ? "(" : "");
    ldx_term_put_text(ctx, text, term);
    ldx_buffer_put_text(ctx, text, "%s", encloses ? ")" : "");
}

/* What follows the first argument of a term that is no call. */
static void put_suffix(ldx_context *ctx, ldx_buffer *text, const ldx_term *term) {
    switch (term->op) {
    case LDX_TERM_FIELD:
        ldx_buffer_put_text(ctx, text, ".");
        put_name(ctx, text, term->arguments[0]->type.children[term->variant].name);
        break;
    case LDX_TERM_ELEMENT:
        ldx_buffer_put_text(ctx, text, "[%" PRId64 "]", term->variant);
        break;
    case LDX_TERM_ENTRY:
        ldx_buffer_put_text(ctx, text, "[");
        ldx_term_put_text(ctx, text, term->arguments[1]);
        ldx_buffer_put_text(ctx, text, "]");
        break;
    case LDX_TERM_ADD_MONTHS:
        ldx_buffer_put_text(ctx, text, " + INTERVAL '%" PRId64 " months'", term->variant);
        break;
    case LDX_TERM_CAST: /* the others lose nothing */
        if (ldx_type_is_floating(&term->type))
            ldx_buffer_put_text(ctx, text,
                                term->type.id == LDX_TYPE_FLOAT ? "::FLOAT" : "::DOUBLE");
        break;
    default:
        ldx_buffer_put_text(ctx, text, " %s ", operator_of(term));
        put_operand(ctx, text, term->arguments[1]);
    }
}

void ldx_term_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_term *term) {
    if (term->op == LDX_TERM_COLUMN) {
        put_name(ctx, text, term->field->name);
    } else if (term->op == LDX_TERM_CONDITION) {
        ldx_expr_put_text(ctx, text, term->condition);
    } else if (term->op == LDX_TERM_CONSTANT && term->type.id == LDX_TYPE_LIST) {
        ldx_buffer_put_text(ctx, text, "[]");
    } else if (term->op == LDX_TERM_CONSTANT) {
        put_value(ctx, text, "", &term->type, ldx_array_value(term->constant, 0));
    } else if (function_of(term)) {
        ldx_buffer_put_text(ctx, text, "%s(", function_of(term));
        for (size_t at = 0; at < LDX_COUNT_OF(term->arguments) && term->arguments[at]; at++) {
            ldx_buffer_put_text(ctx, text, "%s", at > 0 ? ", " : "");
            ldx_term_put_text(ctx, text, term->arguments[at]);
        }
        ldx_buffer_put_text(ctx, text, ")");
    } else {
        put_operand(ctx, text, term->arguments[0]);
        put_suffix(ctx, text, term);
    }
}

/* ---- Tests ---- */

static void put_subject(ldx_context *ctx, ldx_buffer *text, const ldx_expr *test) {
    (test->subject->type.id == LDX_TYPE_BOOL ? put_operand : ldx_term_put_text)(ctx, text,
                                                                                test->subject);
}

static void put_list(ldx_context *ctx, ldx_buffer *text, const ldx_predicate *predicate) {
    bool is_single = predicate->value_count == 1;
    ldx_buffer_put_text(ctx, text, is_single ? " = " : " IN (");
    put_values(ctx, text, predicate);
    ldx_buffer_put_text(ctx, text, "%s", is_single ? "" : ")");
}

static void put_range(ldx_context *ctx, ldx_buffer *text, const ldx_expr *test) {
    const ldx_type *type = &test->predicate.field->type;
    ldx_bound lower = test->predicate.lower;
    ldx_bound upper = test->predicate.upper;
    if (lower.present)
        put_value(ctx, text, lower.inclusive ? " >= " : " > ", type, lower.value);
    if (lower.present && upper.present) {
        ldx_buffer_put_text(ctx, text, " AND ");
        put_subject(ctx, text, test);
    }
    if (upper.present)
        put_value(ctx, text, upper.inclusive ? " <= " : " < ", type, upper.value);
}

static void put_value_test(ldx_context *ctx, ldx_buffer *text, const ldx_expr *test) {
    const ldx_predicate *predicate = &test->predicate;
    if (test->subject->op >= LDX_TERM_CONTAINS && test->subject->op <= LDX_TERM_COMPARE &&
        predicate->value_count == 1 && predicate->values[0].data[0]) {
        ldx_term_put_text(ctx, text, test->subject); /* without "= true" */
        return;
    }
    put_subject(ctx, text, test);
    switch (predicate->test) {
    case LDX_TEST_IS_NULL:
        ldx_buffer_put_text(ctx, text, " IS NULL");
        break;
    case LDX_TEST_IN:
        put_list(ctx, text, predicate);
        break;
    case LDX_TEST_RANGE:
        put_range(ctx, text, test);
        break;
    case LDX_TEST_LIKE:
        put_value(ctx, text, " LIKE ", &predicate->field->type, predicate->pattern);
        if (memchr(predicate->pattern.data, '\\', predicate->pattern.size))
            ldx_buffer_put_text(ctx, text, " ESCAPE '\\'");
    }
}

static void put_element_test(ldx_context *ctx, ldx_buffer *text, const ldx_expr *test) {
    put_subject(ctx, text, test);
    if (test->predicate.test == LDX_TEST_IS_NULL) {
        ldx_buffer_put_text(ctx, text, " has a null element");
        return;
    }
    ldx_buffer_put_text(ctx, text, test->predicate.of == LDX_OF_ANY_ELEMENT ? " && [" : " <@ [");
    put_values(ctx, text, &test->predicate);
    ldx_buffer_put_text(ctx, text, "]");
}

void ldx_expr_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_expr *expr) {
    bool is_and = expr->kind == LDX_EXPR_AND;
    if (ldx_expr_is_test(expr)) {
        ldx_buffer_put_text(ctx, text, "%s", expr->negated ? "NOT (" : "");
        if (expr->predicate.of == LDX_OF_VALUE)
            put_value_test(ctx, text, expr);
        else
            put_element_test(ctx, text, expr);
        ldx_buffer_put_text(ctx, text, "%s", expr->negated ? ")" : "");
    } else if (!expr->children) {
        ldx_buffer_put_text(ctx, text,
                            expr->kind == LDX_EXPR_NULL ? "NULL"
                            : is_and                    ? "TRUE"
                                                        : "FALSE");
    }
    for (const ldx_expr *child = expr->children; child; child = child->next) {
        bool encloses = is_and && child->children;
        ldx_buffer_put_text(ctx, text, "%s", encloses ? "(" : "");
        ldx_expr_put_text(ctx, text, child);
        ldx_buffer_put_text(ctx, text, "%s%s", encloses ? ")" : "",
                            !child->next ? ""
                            : is_and     ? " AND "
                                         : " OR ");
    }
}
