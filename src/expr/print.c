/* A filter as SQL text, for explanations. */
#include "expr/expr.h"

#include "expr/token.h"

enum { MOST_VALUES_SHOWN = 8 };

static void put_quoted(ldx_context *ctx, ldx_buffer *text, ldx_bytes content, char quote) {
    ldx_buffer_put_text(ctx, text, "%c", quote);
    for (size_t at = 0; at < content.size; at++) {
        if (content.data[at] == (uint8_t)quote)
            ldx_buffer_put(ctx, text, &quote, 1);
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

static void put_list(ldx_context *ctx, ldx_buffer *text, const ldx_predicate *predicate) {
    const ldx_type *type = &predicate->field->type;
    if (predicate->value_count == 1) {
        put_value(ctx, text, " = ", type, predicate->values[0]);
        return;
    }
    ldx_buffer_put_text(ctx, text, " IN (");
    for (size_t at = 0; at < LDX_MIN(predicate->value_count, MOST_VALUES_SHOWN); at++)
        put_value(ctx, text, at > 0 ? ", " : "", type, predicate->values[at]);
    if (predicate->value_count > MOST_VALUES_SHOWN)
        ldx_buffer_put_text(ctx, text, ", %zu more", predicate->value_count - MOST_VALUES_SHOWN);
    ldx_buffer_put_text(ctx, text, ")");
}

static void put_range(ldx_context *ctx, ldx_buffer *text, const ldx_predicate *predicate) {
    const ldx_type *type = &predicate->field->type;
    ldx_bound lower = predicate->lower;
    ldx_bound upper = predicate->upper;
    if (lower.present)
        put_value(ctx, text, lower.inclusive ? " >= " : " > ", type, lower.value);
    if (lower.present && upper.present) {
        ldx_buffer_put_text(ctx, text, " AND ");
        put_name(ctx, text, predicate->field->name);
    }
    if (upper.present)
        put_value(ctx, text, upper.inclusive ? " <= " : " < ", type, upper.value);
}

static void put_predicate(ldx_context *ctx, ldx_buffer *text, const ldx_predicate *predicate) {
    put_name(ctx, text, predicate->field->name);
    switch (predicate->test) {
    case LDX_TEST_IS_NULL:
        ldx_buffer_put_text(ctx, text, " IS NULL");
        break;
    case LDX_TEST_IN:
        put_list(ctx, text, predicate);
        break;
    case LDX_TEST_RANGE:
        put_range(ctx, text, predicate);
        break;
    case LDX_TEST_LIKE:
        put_value(ctx, text, " LIKE ", &predicate->field->type, predicate->pattern);
        if (memchr(predicate->pattern.data, '\\', predicate->pattern.size))
            ldx_buffer_put_text(ctx, text, " ESCAPE '\\'");
    }
}

static void put_comparison(ldx_context *ctx, ldx_buffer *text,
                           const ldx_column_comparison *between) {
    static const char *const symbols[] = {
        [LDX_EQUAL] = "=",       [LDX_NOT_EQUAL] = "!=", [LDX_LESS] = "<",
        [LDX_LESS_EQUAL] = "<=", [LDX_GREATER] = ">",    [LDX_GREATER_EQUAL] = ">="};
    put_name(ctx, text, between->fields[0]->name);
    ldx_buffer_put_text(ctx, text, " %s ", symbols[between->comparison]);
    put_name(ctx, text, between->fields[1]->name);
}

void ldx_expr_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_expr *expr) {
    bool is_and = expr->kind == LDX_EXPR_AND;
    if (ldx_expr_is_test(expr)) {
        ldx_buffer_put_text(ctx, text, "%s", expr->negated ? "NOT (" : "");
        if (expr->kind == LDX_EXPR_LEAF)
            put_predicate(ctx, text, &expr->predicate);
        else
            put_comparison(ctx, text, &expr->between);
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
