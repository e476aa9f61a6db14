/* A Substrait ExtendedExpression as a filter. Functions are known by their names, with or without a
 * signature, since producers disagree on how to cite the files that define them. */
#include "expr/substrait.h"
#include "expr/substrait_fields.h"
#include "format/protobuf.h"

#include <math.h>

enum { MAX_FUNCTIONS = 1024, MAX_OPERANDS = 3, MAX_SCALE = 38, SECONDS_PER_DAY = 86400 };

typedef struct declared {
    uint64_t anchor;
    const char *name;
} declared;

typedef struct parser {
    const ldx_expr_scope *scope;
    ldx_buffer functions; /* of declared */
    ldx_buffer fields;    /* of ldx_bytes: the names of the top-level ones */
} parser;

static ldx_status refuse(ldx_context *ctx, const char *what) {
    return ldx_fail(ctx, LDX_INVALID, "%s is not supported", what);
}

static ldx_status parse_member(ldx_context *ctx, const ldx_proto_message *outer, uint32_t number,
                               ldx_proto_message *inner) {
    return ldx_proto_parse(ctx, outer->bytes[number], inner);
}

/* The one case of a message that is a oneof. */
static ldx_status parse_case(ldx_context *ctx, ldx_bytes bytes, ldx_proto_field *chosen) {
    ldx_cursor fields = ldx_cursor_over(bytes.data, bytes.size);
    *chosen = (ldx_proto_field){0};
    for (ldx_proto_field field; ldx_proto_next(&fields, &field);)
        if (field.number < LITERAL_FIRST_ATTRIBUTE)
            *chosen = field;
    return fields.failed ? ldx_fail(ctx, LDX_INVALID, "it is not valid protobuf") : LDX_OK;
}

/* ---- The schema and the functions ---- */

/* Names are listed depth first. pyarrow, unlike the standard, names nothing inside lists and maps.
 */
typedef struct name_walk {
    ldx_cursor names;
    bool enters_lists;
    bool ran_out;
} name_walk;

static ldx_bytes next_name(name_walk *walk) {
    ldx_proto_field name = {0};
    walk->ran_out |= !ldx_proto_next_of(&walk->names, SCHEMA_NAMES, &name);
    return name.bytes;
}

static ldx_status skip_names(ldx_context *ctx, ldx_bytes type, size_t depth, name_walk *walk) {
    ldx_proto_field kind, member;
    LDX_TRY(parse_case(ctx, type, &kind));
    if (depth > LDX_TYPE_MAX_DEPTH)
        return refuse(ctx, "a schema nested this deeply");
    bool is_list = kind.number == TYPE_LIST || kind.number == TYPE_MAP;
    if (kind.number != TYPE_STRUCT && !(is_list && walk->enters_lists))
        return LDX_OK;
    ldx_cursor members = ldx_cursor_over(kind.bytes.data, kind.bytes.size);
    while (ldx_proto_next(&members, &member)) {
        if (!member.bytes.data) /* the only messages in these are types */
            continue;
        if (!is_list)
            next_name(walk);
        LDX_TRY(skip_names(ctx, member.bytes, depth + 1, walk));
    }
    return LDX_OK;
}

static ldx_status parse_schema(ldx_context *ctx, parser *state, const ldx_proto_message *root) {
    ldx_proto_message schema, row;
    LDX_TRY(parse_member(ctx, root, EXTENDED_SCHEMA, &schema));
    LDX_TRY(parse_member(ctx, &schema, SCHEMA_STRUCT, &row));
    for (int attempt = 0; attempt < 2; attempt++) {
        name_walk walk = {ldx_proto_fields(&schema), .enters_lists = attempt == 0};
        ldx_cursor types = ldx_proto_fields(&row);
        ldx_proto_field field;
        state->fields.size = 0;
        while (ldx_proto_next_of(&types, STRUCT_TYPES, &field)) {
            ldx_bytes name = next_name(&walk);
            LDX_TRY(ldx_buffer_append(ctx, &state->fields, &name, sizeof name));
            LDX_TRY(skip_names(ctx, field.bytes, 0, &walk));
        }
        if (!walk.ran_out && !ldx_proto_next_of(&walk.names, SCHEMA_NAMES, &field))
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_INVALID, "its schema's names do not fit its types");
}

static char *copy_text(ldx_context *ctx, const parser *state, ldx_bytes text) {
    return ldx_arena_copy(ctx, state->scope->arena, text.size ? text.data : (const void *)"",
                          text.size);
}

static ldx_status parse_functions(ldx_context *ctx, parser *state, const ldx_proto_message *root) {
    ldx_cursor fields = ldx_proto_fields(root);
    for (ldx_proto_field field, kind; ldx_proto_next_of(&fields, EXTENDED_EXTENSIONS, &field);) {
        LDX_TRY(parse_case(ctx, field.bytes, &kind));
        if (kind.number != EXTENSION_FUNCTION)
            continue;
        if (LDX_BUFFER_COUNT(&state->functions, declared) == MAX_FUNCTIONS)
            return refuse(ctx, "declaring this many functions");
        ldx_proto_message function;
        LDX_TRY(ldx_proto_parse(ctx, kind.bytes, &function));
        char *name = copy_text(ctx, state, function.bytes[DECLARED_NAME]);
        if (!name)
            return LDX_NO_MEMORY;
        name[strcspn(name, ":")] = '\0';
        declared entry = {function.integers[DECLARED_ANCHOR], name};
        LDX_TRY(ldx_buffer_append(ctx, &state->functions, &entry, sizeof entry));
    }
    return LDX_OK;
}

static ldx_status find_function(ldx_context *ctx, const parser *state, uint64_t anchor,
                                const char **name) {
    const declared *functions = LDX_BUFFER_ITEMS(&state->functions, const declared);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->functions, declared); at++) {
        *name = functions[at].name;
        if (functions[at].anchor == anchor)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_INVALID, "function %" PRIu64 " is called but not declared", anchor);
}

/* ---- Operands: columns and literals ---- */

typedef struct operand {
    bool is_column;
    size_t column;
    ldx_literal literal;
} operand;

static ldx_status parse_column(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                               size_t *column) {
    ldx_proto_message selection, segment, field;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &selection));
    LDX_TRY(parse_member(ctx, &selection, SELECTION_DIRECT, &segment));
    LDX_TRY(parse_member(ctx, &segment, SEGMENT_STRUCT_FIELD, &field));
    if (!ldx_proto_has(&segment, SEGMENT_STRUCT_FIELD) ||
        ldx_proto_has(&field, STRUCT_FIELD_CHILD) || ldx_proto_has(&selection, SELECTION_OUTER) ||
        ldx_proto_has(&selection, SELECTION_EXPRESSION))
        return refuse(ctx, "a reference to anything but a top-level column");
    uint64_t index = field.integers[STRUCT_FIELD_INDEX];
    if (index >= LDX_BUFFER_COUNT(&state->fields, ldx_bytes))
        return ldx_fail(ctx, LDX_INVALID, "its schema has no field %" PRIu64, index);
    const char *name = copy_text(ctx, state, LDX_BUFFER_ITEMS(&state->fields, ldx_bytes)[index]);
    return name ? ldx_expr_find_column(ctx, state->scope, name, column) : LDX_NO_MEMORY;
}

/* Literals that are messages. */
static ldx_status parse_compound(ldx_context *ctx, ldx_proto_field field, ldx_literal *literal) {
    ldx_proto_message parts;
    LDX_TRY(ldx_proto_parse(ctx, field.bytes, &parts));
    if (field.number == LITERAL_VAR_CHAR) {
        *literal = (ldx_literal){LDX_LITERAL_STRING, .bytes = parts.bytes[VAR_CHAR_VALUE]};
    } else if (field.number == KIND_DECIMAL) {
        *literal = (ldx_literal){LDX_LITERAL_DECIMAL, .scale = (int)parts.integers[DECIMAL_SCALE]};
        if (parts.bytes[DECIMAL_BYTES].size != sizeof literal->number)
            return refuse(ctx, "a decimal literal that is not 16 bytes");
        memcpy(&literal->number, parts.bytes[DECIMAL_BYTES].data, sizeof literal->number);
    } else {
        *literal = (ldx_literal){
            field.number == LITERAL_TIME ? LDX_LITERAL_TIME : LDX_LITERAL_TIMESTAMP,
            (int64_t)parts.integers[TEMPORAL_VALUE], (int)parts.integers[TEMPORAL_PRECISION]};
    }
    bool fits = literal->scale >= 0 && literal->scale <= MAX_SCALE;
    return fits ? LDX_OK : refuse(ctx, "a literal with a scale outside 0 to 38");
}

static double real_of(ldx_proto_field field) {
    double wide;
    float narrow;
    memcpy(&wide, &field.integer, sizeof wide);
    memcpy(&narrow, &field.integer, sizeof narrow);
    return field.number == KIND_FP64 ? wide : narrow;
}

static ldx_status parse_literal(ldx_context *ctx, ldx_bytes bytes, ldx_literal *literal) {
    ldx_proto_field field;
    LDX_TRY(parse_case(ctx, bytes, &field));
    int64_t number = (int64_t)field.integer;
    switch (field.number) {
    case LITERAL_NULL:
        *literal = (ldx_literal){LDX_LITERAL_NULL};
        return LDX_OK;
    case KIND_BOOL:
        *literal = (ldx_literal){LDX_LITERAL_BOOL, number != 0};
        return LDX_OK;
    case KIND_I8:
    case KIND_I16:
    case KIND_I32:
    case KIND_I64:
        *literal = (ldx_literal){LDX_LITERAL_DECIMAL, number};
        return LDX_OK;
    case KIND_FP32:
    case KIND_FP64:
        *literal = (ldx_literal){LDX_LITERAL_DOUBLE, .real = real_of(field)};
        return LDX_OK;
    case KIND_STRING:
    case LITERAL_FIXED_CHAR:
        *literal = (ldx_literal){LDX_LITERAL_STRING, .bytes = field.bytes};
        return LDX_OK;
    case KIND_BINARY:
    case LITERAL_FIXED_BINARY:
        *literal = (ldx_literal){LDX_LITERAL_BINARY, .bytes = field.bytes};
        return LDX_OK;
    case KIND_DATE:
        *literal = (ldx_literal){LDX_LITERAL_TIMESTAMP, (ldx_int128)number * SECONDS_PER_DAY};
        return LDX_OK;
    case LITERAL_TIMESTAMP_MICROS:
    case LITERAL_INSTANT_MICROS:
        *literal = (ldx_literal){LDX_LITERAL_TIMESTAMP, number, 6};
        return LDX_OK;
    case LITERAL_TIME_MICROS:
        *literal = (ldx_literal){LDX_LITERAL_TIME, number, 6};
        return LDX_OK;
    case KIND_DECIMAL:
    case LITERAL_VAR_CHAR:
    case LITERAL_TIMESTAMP:
    case LITERAL_INSTANT:
    case LITERAL_TIME:
        return parse_compound(ctx, field, literal);
    default:
        return ldx_fail(ctx, LDX_INVALID, "the literal in field %" PRIu32 " is not supported",
                        field.number);
    }
}

static ldx_status parse_operand(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                                operand *parsed) {
    ldx_proto_field kind;
    LDX_TRY(parse_case(ctx, bytes, &kind));
    *parsed = (operand){.is_column = kind.number == EXPRESSION_SELECTION};
    switch (kind.number) {
    case EXPRESSION_SELECTION:
        return parse_column(ctx, state, kind.bytes, &parsed->column);
    case EXPRESSION_LITERAL:
        return parse_literal(ctx, kind.bytes, &parsed->literal);
    case EXPRESSION_FUNCTION: {
        ldx_proto_message call;
        const char *name = NULL;
        LDX_TRY(ldx_proto_parse(ctx, kind.bytes, &call));
        LDX_TRY(find_function(ctx, state, call.integers[CALL_ANCHOR], &name));
        return ldx_fail(ctx, LDX_INVALID, "the function '%s' is not supported as an operand", name);
    }
    case EXPRESSION_CAST:
        return refuse(ctx, "a cast");
    case EXPRESSION_IF_THEN:
        return refuse(ctx, "if_then");
    case EXPRESSION_SUBQUERY:
        return refuse(ctx, "a subquery");
    default:
        return ldx_fail(ctx, LDX_INVALID, "the expression in field %" PRIu32 " is not supported",
                        kind.number);
    }
}

/* ---- Tests of one column ---- */

typedef enum test { COMPARE, BETWEEN, IS_NULL, IS_NAN, LIKE, CONTAINS } test;
enum { AT_START = 1, AT_END = 2, NEGATED = 1 };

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
                             const operand *operands, ldx_expr **expr) {
    size_t column = operands[0].column;
    const ldx_literal *value = &operands[1].literal;
    ldx_expr *upper;
    switch (known.test) {
    case COMPARE:
        return ldx_expr_compare(ctx, scope, column, (ldx_comparison)known.variant, value, expr);
    case BETWEEN:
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
    LDX_TRY(parse_case(ctx, argument.bytes, &kind));
    *expression = kind.bytes;
    bool is_value = kind.number == ARGUMENT_VALUE && kind.bytes.data;
    return is_value ? LDX_OK : refuse(ctx, "an argument that is not a value");
}

static ldx_status parse_test(ldx_context *ctx, const parser *state, known_test known,
                             ldx_cursor arguments, ldx_expr **expr) {
    operand operands[MAX_OPERANDS + 1] = {0};
    size_t count = 0, columns = 0;
    for (ldx_bytes argument; count <= known.operands; count++) {
        LDX_TRY(next_argument(ctx, &arguments, &argument));
        if (!argument.data)
            break;
        LDX_TRY(parse_operand(ctx, state, argument, &operands[count]));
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

static ldx_status parse_in_list(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                                ldx_expr **expr) {
    ldx_proto_message list;
    operand tested, item;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &list));
    LDX_TRY(parse_operand(ctx, state, list.bytes[IN_LIST_VALUE], &tested));
    ldx_literal *literals = ldx_arena_alloc(
        ctx, state->scope->arena, ldx_proto_count(bytes, IN_LIST_OPTIONS) + 1, sizeof *literals);
    if (!literals)
        return LDX_NO_MEMORY;
    size_t count = 0;
    bool supported = tested.is_column;
    ldx_cursor fields = ldx_proto_fields(&list);
    for (ldx_proto_field option; ldx_proto_next_of(&fields, IN_LIST_OPTIONS, &option);) {
        LDX_TRY(parse_operand(ctx, state, option.bytes, &item));
        supported &= !item.is_column;
        literals[count++] = item.literal;
    }
    return supported ? ldx_expr_in(ctx, state->scope, tested.column, literals, count, expr)
                     : refuse(ctx, "an IN of anything but a column and literals");
}

/* ---- Logic ---- */

static ldx_status parse_condition(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                                  size_t depth, ldx_expr **expr);

static ldx_status parse_junction(ldx_context *ctx, const parser *state, ldx_expr_kind kind,
                                 ldx_cursor arguments, size_t depth, ldx_expr **expr) {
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

/* The message is parsed here, away from the recursion, because it is large. */
static ldx_status name_call(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                            const char **name) {
    ldx_proto_message call, option;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &call));
    LDX_TRY(find_function(ctx, state, call.integers[CALL_ANCHOR], name));
    ldx_cursor fields = ldx_proto_fields(&call);
    for (ldx_proto_field field; ldx_proto_next_of(&fields, CALL_OPTIONS, &field);) {
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &option));
        const char *option_name = copy_text(ctx, state, option.bytes[OPTION_NAME]);
        if (!option_name)
            return LDX_NO_MEMORY;
        if (!ldx_proto_text_is(option.bytes[OPTION_PREFERENCE], "CASE_SENSITIVE"))
            return ldx_fail(ctx, LDX_INVALID, "the option '%s' of '%s' is not supported",
                            option_name, *name);
    }
    return LDX_OK;
}

static ldx_status parse_call(ldx_context *ctx, const parser *state, ldx_bytes bytes, size_t depth,
                             ldx_expr **expr) {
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

static ldx_status parse_condition(ldx_context *ctx, const parser *state, ldx_bytes bytes,
                                  size_t depth, ldx_expr **expr) {
    ldx_proto_field kind;
    LDX_TRY(parse_case(ctx, bytes, &kind));
    if (depth >= LDX_EXPR_MAX_DEPTH)
        return refuse(ctx, "an expression nested this deeply");
    if (kind.number == EXPRESSION_FUNCTION)
        return parse_call(ctx, state, kind.bytes, depth, expr);
    if (kind.number == EXPRESSION_IN_LIST)
        return parse_in_list(ctx, state, kind.bytes, expr);
    operand alone;
    LDX_TRY(parse_operand(ctx, state, bytes, &alone));
    return alone.is_column ? ldx_expr_compare(ctx, state->scope, alone.column, LDX_EQUAL,
                                              &(ldx_literal){LDX_LITERAL_BOOL, true}, expr)
                           : ldx_expr_constant(ctx, state->scope, &alone.literal, expr);
}

static ldx_status parse_message(ldx_context *ctx, parser *state, ldx_bytes message,
                                ldx_expr **expr) {
    ldx_proto_message root, referred;
    LDX_TRY(ldx_proto_parse(ctx, message, &root));
    if (ldx_proto_count(message, EXTENDED_EXPRESSIONS) != 1)
        return ldx_fail(ctx, LDX_INVALID, "it must be an ExtendedExpression of one expression");
    LDX_TRY(parse_schema(ctx, state, &root));
    LDX_TRY(parse_functions(ctx, state, &root));
    LDX_TRY(parse_member(ctx, &root, EXTENDED_EXPRESSIONS, &referred));
    return parse_condition(ctx, state, referred.bytes[REFERRED_EXPRESSION], 0, expr);
}

ldx_status ldx_substrait_parse(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes message,
                               ldx_expr **expr) {
    parser state = {scope};
    ldx_status status = parse_message(ctx, &state, message, expr);
    ldx_buffer_release(&state.functions);
    ldx_buffer_release(&state.fields);
    /* A filter is an argument, so a damaged one is a wrong call. */
    return ldx_failed_in(ctx, status == LDX_BAD_DATA ? LDX_INVALID : status,
                         "the Substrait filter");
}
