/* A Substrait ExtendedExpression as a filter. Functions are known by their names, with or without a
 * signature, since producers disagree on how to cite the files that define them. */
#include "expr/substrait_parser.h"

#include <math.h>
#include <strings.h>

/* ---- Tests of one column ---- */

typedef enum test { COMPARE, BETWEEN, IS_NULL, IS_NAN, LIKE, CONTAINS } test;
enum { MAX_OPERANDS = 3, AT_START = 1, AT_END = 2, NEGATED = 1 };

typedef struct known_test {
    const char *name;
    size_t operands;
    test test;
    int variant;
} known_test;

static const known_test known_tests[] = {{"equal", 2, COMPARE, LDX_EQUAL},
                                         {"not_equal", 2, COMPARE, LDX_NOT_EQUAL},
                                         {"lt", 2, COMPARE, LDX_LESS},
                                         {"lte", 2, COMPARE, LDX_LESS_EQUAL},
                                         {"gt", 2, COMPARE, LDX_GREATER},
                                         {"gte", 2, COMPARE, LDX_GREATER_EQUAL},
                                         {"between", 3, BETWEEN},
                                         {"is_null", 1, IS_NULL},
                                         {"is_not_null", 1, IS_NULL, NEGATED},
                                         {"is_nan", 1, IS_NAN},
                                         {"like", 2, LIKE},
                                         {"starts_with", 2, CONTAINS, AT_START},
                                         {"ends_with", 2, CONTAINS, AT_END},
                                         {"contains", 2, CONTAINS}};

static ldx_status build_test(ldx_context *ctx, const ldx_expr_scope *scope, known_test known,
                             const ldx_substrait_operand *operands, ldx_expr **expr) {
    size_t column = operands[0].column;
    const ldx_literal *value = &operands[1].literal;
    ldx_expr *upper;
    switch (known.test) {
    case COMPARE:
        return ldx_expr_compare(ctx, scope, column, (ldx_comparison)known.variant, value, expr);
    case BETWEEN:
        /* Unlike SQL's, it is null for a null bound even if the other bound fails. */
        if (value->kind == LDX_LITERAL_NULL || operands[2].literal.kind == LDX_LITERAL_NULL)
            return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_NULL}, expr);
        LDX_TRY(ldx_expr_compare(ctx, scope, column, LDX_GREATER_EQUAL, value, expr));
        LDX_TRY(ldx_expr_compare(ctx, scope, column, LDX_LESS_EQUAL, &operands[2].literal, &upper));
        return ldx_expr_join(ctx, scope, LDX_EXPR_AND, upper, expr);
    case IS_NULL:
        LDX_TRY(ldx_expr_is_null(ctx, scope, column, expr));
        if (known.variant == NEGATED)
            ldx_expr_negate(*expr);
        return LDX_OK;
    case IS_NAN:
        return ldx_expr_compare(ctx, scope, column, LDX_EQUAL,
                                &(ldx_literal){LDX_LITERAL_DOUBLE, .real = NAN}, expr);
    case LIKE:
        return ldx_expr_like(ctx, scope, column, value, (ldx_bytes){(const uint8_t *)"\\", 1},
                             expr);
    default:
        return ldx_expr_contains(ctx, scope, column, value, known.variant & AT_START,
                                 known.variant & AT_END, expr);
    }
}

/* Gives the expression of the next argument, or NULL data at the end. */
static ldx_status next_argument(ldx_context *ctx, ldx_cursor *call, ldx_bytes *expression) {
    ldx_proto_field argument, kind;
    *expression = (ldx_bytes){0};
    if (!ldx_proto_next_of(call, CALL_ARGUMENTS, &argument))
        return LDX_OK;
    LDX_TRY(ldx_substrait_case(ctx, argument.bytes, &kind));
    *expression = kind.bytes;
    bool is_value = kind.number == ARGUMENT_VALUE && kind.bytes.data;
    return is_value ? LDX_OK : ldx_substrait_refuse(ctx, "an argument that is not a value");
}

static ldx_status parse_test(ldx_context *ctx, const ldx_substrait_parser *state, known_test known,
                             ldx_cursor arguments, ldx_expr **expr) {
    ldx_substrait_operand operands[MAX_OPERANDS + 1] = {0};
    size_t count = 0, columns = 0;
    for (ldx_bytes argument; count <= known.operands; count++) {
        LDX_TRY(next_argument(ctx, &arguments, &argument));
        if (!argument.data)
            break;
        LDX_TRY(ldx_substrait_read_operand(ctx, state, argument, &operands[count]));
        columns += operands[count].is_column;
    }
    if (known.test == COMPARE && operands[1].is_column) {
        operands[1].literal = operands[0].literal;
        operands[0] = operands[1];
        known.variant = (int)ldx_comparison_mirror((ldx_comparison)known.variant);
    }
    if (count != known.operands || columns != 1 || !operands[0].is_column)
        return ldx_fail(ctx, LDX_INVALID, "'%s' is supported on one column and %zu literal(s)",
                        known.name, known.operands - 1);
    return build_test(ctx, state->scope, known, operands, expr);
}

static ldx_status parse_in_list(ldx_context *ctx, const ldx_substrait_parser *state,
                                ldx_bytes bytes, ldx_expr **expr) {
    ldx_proto_message list;
    ldx_substrait_operand tested, item;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &list));
    LDX_TRY(ldx_substrait_read_operand(ctx, state, list.bytes[IN_LIST_VALUE], &tested));
    ldx_literal *literals = ldx_arena_alloc(
        ctx, state->scope->arena, ldx_proto_count(bytes, IN_LIST_OPTIONS) + 1, sizeof *literals);
    if (!literals)
        return LDX_NO_MEMORY;
    size_t count = 0;
    bool supported = tested.is_column;
    ldx_cursor fields = ldx_proto_fields(&list);
    for (ldx_proto_field option; ldx_proto_next_of(&fields, IN_LIST_OPTIONS, &option);) {
        LDX_TRY(ldx_substrait_read_operand(ctx, state, option.bytes, &item));
        supported &= !item.is_column;
        literals[count++] = item.literal;
    }
    return supported ? ldx_expr_in(ctx, state->scope, tested.column, literals, count, expr)
                     : ldx_substrait_refuse(ctx, "an IN of anything but a column and literals");
}

/* ---- Logic ---- */

static ldx_status parse_condition(ldx_context *ctx, const ldx_substrait_parser *state,
                                  ldx_bytes bytes, size_t depth, ldx_expr **expr);

static ldx_status parse_junction(ldx_context *ctx, const ldx_substrait_parser *state,
                                 ldx_expr_kind kind, ldx_cursor arguments, size_t depth,
                                 ldx_expr **expr) {
    ldx_bytes argument;
    LDX_TRY(next_argument(ctx, &arguments, &argument));
    if (!argument.data)
        return ldx_expr_constant(ctx, state->scope,
                                 &(ldx_literal){LDX_LITERAL_BOOL, kind == LDX_EXPR_AND}, expr);
    LDX_TRY(parse_condition(ctx, state, argument, depth + 1, expr));
    for (;;) {
        ldx_expr *other;
        LDX_TRY(next_argument(ctx, &arguments, &argument));
        if (!argument.data)
            return LDX_OK;
        LDX_TRY(parse_condition(ctx, state, argument, depth + 1, &other));
        LDX_TRY(ldx_expr_join(ctx, state->scope, kind, other, expr));
    }
}

static bool is_word(ldx_bytes bytes, const char *word) {
    return bytes.size == strlen(word) &&
           strncasecmp((const char *)bytes.data, word, bytes.size) == 0;
}

/* A consumer takes the first of an option's preferences that it supports. */
static bool is_supported(const ldx_proto_message *option) {
    ldx_cursor fields = ldx_proto_fields(option);
    for (ldx_proto_field preference; ldx_proto_next_of(&fields, OPTION_PREFERENCE, &preference);)
        if (is_word(preference.bytes, "case_sensitive"))
            return is_word(option->bytes[OPTION_NAME], "case_sensitivity");
    return false;
}

/* The message is parsed here, away from the recursion, because it is large. */
static ldx_status name_call(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                            const char **name) {
    ldx_proto_message call, option;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &call));
    LDX_TRY(ldx_substrait_find_function(ctx, state, call.integers[CALL_ANCHOR], name));
    ldx_cursor fields = ldx_proto_fields(&call);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, CALL_OPTIONS, &field);) {
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &option));
        ldx_bytes option_name = option.bytes[OPTION_NAME];
        if (!is_supported(&option))
            return ldx_fail(ctx, LDX_INVALID, "the option '%.*s' of '%s' is not supported",
                            (int)LDX_MIN(option_name.size, 100),
                            option_name.size ? (const char *)option_name.data : "", *name);
    }
    return LDX_OK;
}

static ldx_status parse_call(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                             size_t depth, ldx_expr **expr) {
    const char *name = NULL;
    LDX_TRY(name_call(ctx, state, bytes, &name));
    ldx_cursor arguments = ldx_cursor_over(bytes.data, bytes.size);
    if (strcmp(name, "and") == 0 || strcmp(name, "or") == 0)
        return parse_junction(ctx, state, *name == 'a' ? LDX_EXPR_AND : LDX_EXPR_OR, arguments,
                              depth, expr);
    if (strcmp(name, "not") == 0 && ldx_proto_count(bytes, CALL_ARGUMENTS) == 1) {
        LDX_TRY(parse_junction(ctx, state, LDX_EXPR_AND, arguments, depth, expr));
        ldx_expr_negate(*expr);
        return LDX_OK;
    }
    for (size_t at = 0; at < LDX_COUNT_OF(known_tests); at++)
        if (strcmp(name, known_tests[at].name) == 0)
            return parse_test(ctx, state, known_tests[at], arguments, expr);
    return ldx_fail(ctx, LDX_INVALID, "the function '%s' is not supported", name);
}

static ldx_status parse_condition(ldx_context *ctx, const ldx_substrait_parser *state,
                                  ldx_bytes bytes, size_t depth, ldx_expr **expr) {
    ldx_proto_field kind;
    LDX_TRY(ldx_substrait_case(ctx, bytes, &kind));
    if (depth >= LDX_EXPR_MAX_DEPTH)
        return ldx_substrait_refuse(ctx, "an expression nested this deeply");
    if (kind.number == EXPRESSION_FUNCTION)
        return parse_call(ctx, state, kind.bytes, depth, expr);
    if (kind.number == EXPRESSION_IN_LIST)
        return parse_in_list(ctx, state, kind.bytes, expr);
    ldx_substrait_operand alone;
    LDX_TRY(ldx_substrait_read_operand(ctx, state, bytes, &alone));
    return alone.is_column ? ldx_expr_compare(ctx, state->scope, alone.column, LDX_EQUAL,
                                              &(ldx_literal){LDX_LITERAL_BOOL, true}, expr)
                           : ldx_expr_constant(ctx, state->scope, &alone.literal, expr);
}

static ldx_status parse_message(ldx_context *ctx, ldx_substrait_parser *state, ldx_bytes message,
                                ldx_expr **expr) {
    ldx_proto_message root, referred;
    LDX_TRY(ldx_proto_parse(ctx, message, &root));
    if (ldx_proto_count(message, EXTENDED_EXPRESSIONS) != 1)
        return ldx_fail(ctx, LDX_INVALID, "it must be an ExtendedExpression of one expression");
    LDX_TRY(ldx_substrait_read_schema(ctx, state, &root));
    LDX_TRY(ldx_substrait_read_functions(ctx, state, &root));
    LDX_TRY(ldx_proto_parse(ctx, root.bytes[EXTENDED_EXPRESSIONS], &referred));
    return parse_condition(ctx, state, referred.bytes[REFERRED_EXPRESSION], 0, expr);
}

ldx_status ldx_substrait_parse(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes message,
                               ldx_expr **expr) {
    ldx_substrait_parser state = {scope};
    ldx_status status = parse_message(ctx, &state, message, expr);
    ldx_buffer_release(&state.functions);
    ldx_buffer_release(&state.fields);
    /* A filter is an argument, so a damaged one is a wrong call. */
    return ldx_failed_in(ctx, status == LDX_BAD_DATA ? LDX_INVALID : status,
                         "the Substrait filter");
}
