/* A Substrait ExtendedExpression as a filter. Functions are known by their names, with or without a
 * signature, since producers disagree on how to cite the files that define them. */
#include "expr/substrait_parser.h"

#include <strings.h>

static ldx_status parse_term(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                             size_t depth, const ldx_term **term);

/* The last field of this number. A whole ldx_proto_message is too large to hold through recursion.
 */
static ldx_status find_member(ldx_context *ctx, ldx_bytes message, uint32_t number,
                              ldx_bytes *member) {
    ldx_cursor fields = ldx_cursor_over(message.data, message.size);
    *member = (ldx_bytes){0};
    for (ldx_proto_field field; ldx_proto_next_of(&fields, number, &field);)
        *member = field.bytes;
    return fields.failed ? ldx_fail(ctx, LDX_INVALID, "it is not valid protobuf") : LDX_OK;
}

/* ---- The functions that SQL writes as operators ---- */

typedef enum test { COMPARE, BETWEEN, IS_NULL, SAME, LIKE } test;

typedef struct known_test {
    const char *name;
    size_t operands;
    test test;
    bool negated;
    ldx_comparison comparison;
} known_test;

static const known_test known_tests[] = {{"equal", 2, COMPARE, .comparison = LDX_EQUAL},
                                         {"not_equal", 2, COMPARE, .comparison = LDX_NOT_EQUAL},
                                         {"lt", 2, COMPARE, .comparison = LDX_LESS},
                                         {"lte", 2, COMPARE, .comparison = LDX_LESS_EQUAL},
                                         {"gt", 2, COMPARE, .comparison = LDX_GREATER},
                                         {"gte", 2, COMPARE, .comparison = LDX_GREATER_EQUAL},
                                         {"between", 3, BETWEEN},
                                         {"is_null", 1, IS_NULL},
                                         {"is_not_null", 1, IS_NULL, .negated = true},
                                         {"is_not_distinct_from", 2, SAME},
                                         {"is_distinct_from", 2, SAME, .negated = true},
                                         {"like", 2, LIKE}};

static ldx_status build_test(ldx_context *ctx, const ldx_expr_scope *scope, const known_test *known,
                             const ldx_term *const *operands, bool ignores_case, ldx_expr **expr) {
    switch (known->test) {
    case COMPARE:
        return ldx_test_compare(ctx, scope, operands[0], known->comparison, operands[1], expr);
    case BETWEEN:
        /* Unlike SQL's, it is null for a null bound even if the other bound fails. */
        if (ldx_term_is_null(operands[1]) || ldx_term_is_null(operands[2]))
            return ldx_expr_constant(ctx, scope, &(ldx_literal){.kind = LDX_LITERAL_NULL}, expr);
        if (operands[1]->reads_columns || operands[2]->reads_columns)
            return ldx_substrait_refuse(ctx, "a 'between' whose bounds are not constant");
        return ldx_test_between(ctx, scope, operands[0], operands[1], operands[2], expr);
    case IS_NULL:
        return ldx_test_is_null(ctx, scope, operands[0], expr);
    case SAME:
        return ldx_test_same(ctx, scope, operands[0], operands[1], expr);
    default:
        return ldx_test_like(ctx, scope, operands[0], operands[1], ldx_bytes_of("\\"), ignores_case,
                             expr);
    }
}

/* ---- Calls ---- */

typedef struct call {
    const char *name;
    bool ignores_case;
    ldx_cursor arguments;
    size_t depth;
} call;

static bool is_word(ldx_bytes bytes, const char *word) {
    return bytes.size == strlen(word) &&
           strncasecmp((const char *)bytes.data, word, bytes.size) == 0;
}

static bool compares_text(const char *name) {
    return strcmp(name, "like") == 0 || strcmp(name, "contains") == 0 ||
           strcmp(name, "starts_with") == 0 || strcmp(name, "ends_with") == 0;
}

/* An option lists the behaviours that will do. Numbers are computed in 128 bits, so none overflows
 * in the producer's sense, and every choice for that will do. */
static bool take_option(const ldx_proto_message *option, call *called) {
    static const char *const supported[][2] = {{"case_sensitivity", "case_sensitive"},
                                               {"char_set", "utf8"},
                                               {"rounding", "tie_to_even"},
                                               {"division_type", "truncate"},
                                               {"on_division_by_zero", "ieee"},
                                               {"on_division_by_zero", "null"},
                                               {"on_domain_error", "null"}};
    ldx_bytes name = option->bytes[OPTION_NAME];
    ldx_cursor fields = ldx_proto_fields(option);
    bool may_ignore_case = false;
    for (ldx_proto_field preference; ldx_proto_next_of(&fields, OPTION_PREFERENCE, &preference);) {
        for (size_t at = 0; at < LDX_COUNT_OF(supported); at++)
            if (is_word(name, supported[at][0]) && is_word(preference.bytes, supported[at][1]))
                return true;
        may_ignore_case |= is_word(name, "case_sensitivity") &&
                           is_word(preference.bytes, "case_insensitive") &&
                           compares_text(called->name);
    }
    called->ignores_case |= may_ignore_case;
    return may_ignore_case || is_word(name, "overflow");
}

__attribute__((noinline)) static ldx_status
read_call_head(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes, call *called) {
    ldx_proto_message whole, option;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &whole));
    LDX_TRY(ldx_substrait_find_function(ctx, state, whole.integers[CALL_ANCHOR], &called->name));
    ldx_cursor fields = called->arguments = ldx_proto_fields(&whole);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, CALL_OPTIONS, &field);) {
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &option));
        ldx_bytes name = option.bytes[OPTION_NAME];
        if (!take_option(&option, called))
            return ldx_fail(ctx, LDX_INVALID, "the option '%.*s' of '%s' is not supported",
                            (int)LDX_MIN(name.size, 100), name.size ? (const char *)name.data : "",
                            called->name);
    }
    return LDX_OK;
}

/* Gives NULL after the last. */
static ldx_status next_argument(ldx_context *ctx, const ldx_substrait_parser *state, call *called,
                                const ldx_term **term) {
    ldx_proto_field argument;
    *term = NULL;
    if (!ldx_proto_next_of(&called->arguments, CALL_ARGUMENTS, &argument))
        return LDX_OK;
    LDX_TRY(ldx_substrait_case(ctx, argument.bytes, &argument));
    if (argument.number != ARGUMENT_VALUE || !argument.bytes.data)
        return ldx_substrait_refuse(ctx, "an argument that is not a value");
    return parse_term(ctx, state, argument.bytes, called->depth + 1, term);
}

static ldx_status parse_junction(ldx_context *ctx, const ldx_substrait_parser *state,
                                 ldx_expr_kind kind, call *called, ldx_expr **expr) {
    LDX_TRY(ldx_expr_constant(ctx, state->scope,
                              &(ldx_literal){LDX_LITERAL_BOOL, kind == LDX_EXPR_AND}, expr));
    for (;;) {
        const ldx_term *argument;
        ldx_expr *other;
        LDX_TRY(next_argument(ctx, state, called, &argument));
        if (!argument)
            return LDX_OK;
        LDX_TRY(ldx_term_to_condition(ctx, state->scope, argument, &other));
        LDX_TRY(ldx_expr_join(ctx, state->scope, kind, other, expr));
    }
}

static ldx_status apply(ldx_context *ctx, const ldx_expr_scope *scope, const call *called,
                        const ldx_term **arguments, size_t count, const ldx_term **term) {
    for (const known_test *known = known_tests; known < known_tests + LDX_COUNT_OF(known_tests);
         known++) {
        if (strcmp(called->name, known->name) != 0)
            continue;
        if (count != known->operands)
            return ldx_fail(ctx, LDX_INVALID, "'%s' takes %zu argument(s), not %zu", known->name,
                            known->operands, count);
        ldx_expr *expr = NULL;
        LDX_TRY(build_test(ctx, scope, known, arguments, called->ignores_case, &expr));
        if (known->negated)
            ldx_expr_negate(expr);
        return ldx_term_of_condition(ctx, scope, expr, term);
    }
    /* Substrait has a context variable for the time, by which a cache can tell that it is read. */
    if (count == 0)
        return ldx_fail(ctx, LDX_INVALID, "'%s' without arguments is not supported", called->name);
    for (size_t at = 0; called->ignores_case && at < count; at++)
        LDX_TRY(ldx_term_change_case(ctx, scope, LDX_TERM_LOWER, arguments[at], &arguments[at]));
    return ldx_term_call(ctx, scope, called->name, arguments, count, term);
}

static ldx_status parse_call(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                             size_t depth, const ldx_term **term) {
    call called = {.name = "", .depth = depth};
    LDX_TRY(read_call_head(ctx, state, bytes, &called));
    bool is_or = strcmp(called.name, "or") == 0;
    bool is_not = strcmp(called.name, "not") == 0 && ldx_proto_count(bytes, CALL_ARGUMENTS) == 1;
    if (is_or || is_not || strcmp(called.name, "and") == 0) {
        ldx_expr *expr;
        LDX_TRY(parse_junction(ctx, state, is_or ? LDX_EXPR_OR : LDX_EXPR_AND, &called, &expr));
        if (is_not)
            ldx_expr_negate(expr);
        return ldx_term_of_condition(ctx, state->scope, expr, term);
    }
    const ldx_term *arguments[LDX_MOST_ARGUMENTS + 1];
    for (size_t count = 0; count < LDX_COUNT_OF(arguments); count++) {
        LDX_TRY(next_argument(ctx, state, &called, &arguments[count]));
        if (!arguments[count])
            return apply(ctx, state->scope, &called, arguments, count, term);
    }
    return ldx_substrait_refuse(ctx, "a call with this many arguments");
}

/* ---- Lists and casts ---- */

/* The Expressions that are the fields of this number. */
static ldx_status parse_constants(ldx_context *ctx, const ldx_substrait_parser *state,
                                  ldx_bytes bytes, uint32_t number, size_t depth,
                                  const ldx_term **list) {
    size_t most = ldx_proto_count(bytes, number), count = 0;
    LDX_TRY(ldx_check_list_length(ctx, most));
    ldx_literal *items = ldx_arena_alloc(ctx, state->scope->arena, most + 1, sizeof *items);
    if (!items)
        return LDX_NO_MEMORY;
    ldx_cursor fields = ldx_cursor_over(bytes.data, bytes.size);
    for (ldx_proto_field field, kind; ldx_proto_next_of(&fields, number, &field); count++) {
        LDX_TRY(ldx_substrait_case(ctx, field.bytes, &kind));
        if (kind.number == EXPRESSION_LITERAL) {
            LDX_TRY(ldx_substrait_read_literal(ctx, kind.bytes, &items[count]));
            continue;
        }
        const ldx_term *item;
        LDX_TRY(parse_term(ctx, state, field.bytes, depth + 1, &item));
        if (item->op != LDX_TERM_LITERAL)
            return ldx_substrait_refuse(ctx, "a list of anything but constants");
        items[count] = item->literal;
    }
    if (fields.failed)
        return ldx_fail(ctx, LDX_INVALID, "it is not valid protobuf");
    return ldx_term_of_list(ctx, state->scope, (ldx_literal_list){.items = items, .count = count},
                            list);
}

static ldx_status parse_in_list(ldx_context *ctx, const ldx_substrait_parser *state,
                                ldx_bytes bytes, size_t depth, const ldx_term **term) {
    ldx_bytes tested;
    const ldx_term *value = NULL, *list = NULL;
    ldx_expr *expr;
    LDX_TRY(find_member(ctx, bytes, IN_LIST_VALUE, &tested));
    LDX_TRY(parse_term(ctx, state, tested, depth + 1, &value));
    LDX_TRY(parse_constants(ctx, state, bytes, IN_LIST_OPTIONS, depth, &list));
    LDX_TRY(ldx_test_in(ctx, state->scope, value, list, &expr));
    return ldx_term_of_condition(ctx, state->scope, expr, term);
}

static ldx_status parse_cast(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                             size_t depth, const ldx_term **term) {
    ldx_bytes member;
    ldx_proto_field type;
    LDX_TRY(find_member(ctx, bytes, CAST_TYPE, &member));
    LDX_TRY(ldx_substrait_case(ctx, member, &type));
    if (type.number != KIND_FP32 && type.number != KIND_FP64)
        return ldx_fail(ctx, LDX_INVALID, "a cast is not supported, except to fp32 or fp64");
    LDX_TRY(find_member(ctx, bytes, CAST_INPUT, &member));
    LDX_TRY(parse_term(ctx, state, member, depth + 1, term));
    return ldx_term_to_floating(ctx, state->scope, *term,
                                type.number == KIND_FP32 ? LDX_TYPE_FLOAT : LDX_TYPE_DOUBLE, term);
}

static ldx_status parse_term(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                             size_t depth, const ldx_term **term) {
    ldx_proto_field kind;
    ldx_bytes list;
    LDX_TRY(ldx_substrait_case(ctx, bytes, &kind));
    if (depth >= LDX_EXPR_MAX_DEPTH)
        return ldx_substrait_refuse(ctx, "an expression nested this deeply");
    switch (kind.number) {
    case EXPRESSION_FUNCTION:
        return parse_call(ctx, state, kind.bytes, depth, term);
    case EXPRESSION_IN_LIST:
        return parse_in_list(ctx, state, kind.bytes, depth, term);
    case EXPRESSION_CAST:
        return parse_cast(ctx, state, kind.bytes, depth, term);
    case EXPRESSION_NESTED:
        LDX_TRY(find_member(ctx, kind.bytes, NESTED_LIST, &list));
        return list.data ? parse_constants(ctx, state, list, LIST_VALUES, depth, term)
                         : ldx_substrait_refuse(ctx, "making a struct or a map");
    default:
        return ldx_substrait_read_operand(ctx, state, kind, term);
    }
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
    const ldx_term *term = NULL;
    LDX_TRY(parse_term(ctx, state, referred.bytes[REFERRED_EXPRESSION], 0, &term));
    return ldx_term_to_condition(ctx, state->scope, term, expr);
}

ldx_status ldx_substrait_parse(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes message,
                               ldx_expr **expr) {
    ldx_substrait_parser state = {scope};
    ldx_status status = parse_message(ctx, &state, message, expr);
    ldx_buffer_release(&state.functions);
    /* A filter is an argument, so a damaged one is a wrong call. */
    return ldx_failed_in(ctx, status == LDX_BAD_DATA ? LDX_INVALID : status,
                         "the Substrait filter");
}
