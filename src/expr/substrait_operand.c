/* The parts of a Substrait message that name things: its schema, its functions, columns and
 * literals. */
#include "expr/parameters.h"
#include "expr/substrait_parser.h"
#include "expr/temporal.h"

#include <stdio.h>

enum { MAX_FUNCTIONS = 1024, MAX_SCALE = 38 };

typedef struct declared {
    uint64_t anchor;
    const char *name;
} declared;

ldx_status ldx_substrait_refuse(ldx_context *ctx, const char *what) {
    return ldx_fail(ctx, LDX_INVALID, "%s is not supported", what);
}

static ldx_status parse_member(ldx_context *ctx, const ldx_proto_message *outer, uint32_t number,
                               ldx_proto_message *inner) {
    return ldx_proto_parse(ctx, outer->bytes[number], inner);
}

ldx_status ldx_substrait_case(ldx_context *ctx, ldx_bytes bytes, ldx_proto_field *chosen) {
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

/* `members` is the body of a struct, list or map type, in which the only messages are types. */
static ldx_status read_members(ldx_context *ctx, ldx_arena *arena, ldx_bytes members,
                               bool are_named, size_t depth, name_walk *walk,
                               ldx_substrait_field *parent) {
    if (depth > LDX_TYPE_MAX_DEPTH)
        return ldx_substrait_refuse(ctx, "a schema nested this deeply");
    ldx_proto_field member, kind;
    size_t count = 0;
    for (ldx_cursor each = ldx_cursor_over(members.data, members.size);
         ldx_proto_next(&each, &member);)
        count += member.bytes.data != NULL;
    parent->child_count = 0;
    parent->children = ldx_arena_alloc(ctx, arena, count + 1, sizeof *parent->children);
    if (!parent->children)
        return LDX_NO_MEMORY;
    for (ldx_cursor each = ldx_cursor_over(members.data, members.size);
         ldx_proto_next(&each, &member);) {
        if (!member.bytes.data)
            continue;
        ldx_substrait_field *child = &parent->children[parent->child_count++];
        child->name = are_named ? next_name(walk) : (ldx_bytes){0};
        LDX_TRY(ldx_substrait_case(ctx, member.bytes, &kind));
        bool is_list = kind.number == TYPE_LIST || kind.number == TYPE_MAP;
        if (kind.number == TYPE_STRUCT || (is_list && walk->enters_lists))
            LDX_TRY(read_members(ctx, arena, kind.bytes, !is_list, depth + 1, walk, child));
    }
    return LDX_OK;
}

ldx_status ldx_substrait_read_schema(ldx_context *ctx, ldx_substrait_parser *state,
                                     const ldx_proto_message *root) {
    ldx_proto_message schema, row;
    LDX_TRY(parse_member(ctx, root, EXTENDED_SCHEMA, &schema));
    LDX_TRY(parse_member(ctx, &schema, SCHEMA_STRUCT, &row));
    for (int attempt = 0; attempt < 2; attempt++) {
        name_walk walk = {ldx_proto_fields(&schema), .enters_lists = attempt == 0};
        ldx_proto_field name;
        LDX_TRY(read_members(ctx, state->scope->arena, row.whole, true, 0, &walk, &state->row));
        if (!walk.ran_out && !ldx_proto_next_of(&walk.names, SCHEMA_NAMES, &name))
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_INVALID, "its schema's names do not fit its types");
}

static char *copy_text(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes text) {
    return ldx_arena_copy(ctx, state->scope->arena, text.size ? text.data : (const void *)"",
                          text.size);
}

ldx_status ldx_substrait_read_functions(ldx_context *ctx, ldx_substrait_parser *state,
                                        const ldx_proto_message *root) {
    ldx_cursor fields = ldx_proto_fields(root);
    for (ldx_proto_field field, kind; ldx_proto_next_of(&fields, EXTENDED_EXTENSIONS, &field);) {
        LDX_TRY(ldx_substrait_case(ctx, field.bytes, &kind));
        if (kind.number != EXTENSION_FUNCTION)
            continue;
        if (LDX_BUFFER_COUNT(&state->functions, declared) == MAX_FUNCTIONS)
            return ldx_substrait_refuse(ctx, "declaring this many functions");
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

ldx_status ldx_substrait_find_function(ldx_context *ctx, const ldx_substrait_parser *state,
                                       uint64_t anchor, const char **name) {
    const declared *functions = LDX_BUFFER_ITEMS(&state->functions, const declared);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->functions, declared); at++) {
        *name = functions[at].name;
        if (functions[at].anchor == anchor)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_INVALID, "function %" PRIu64 " is called but not declared", anchor);
}

/* ---- Literals ---- */

static ldx_status add_months(ldx_context *ctx, ldx_bytes bytes, ldx_literal *interval) {
    ldx_proto_message parts;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &parts));
    int64_t months = 12 * (int64_t)(int32_t)parts.integers[INTERVAL_YEARS] +
                     (int32_t)parts.integers[INTERVAL_MONTHS];
    interval->months = (int32_t)months;
    return interval->months == months ? LDX_OK : ldx_substrait_refuse(ctx, "an interval this long");
}

static ldx_status add_seconds(ldx_context *ctx, ldx_bytes bytes, ldx_literal *interval) {
    enum { MICRO_DIGITS = 6, MOST_DIGITS = 12 };
    ldx_proto_message parts;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &parts));
    bool has_micros = ldx_proto_has(&parts, INTERVAL_MICROS); /* as older releases wrote it */
    if (parts.integers[INTERVAL_PRECISION] > MOST_DIGITS)
        return ldx_substrait_refuse(ctx, "an interval finer than picoseconds");
    interval->scale = has_micros ? MICRO_DIGITS : (int)parts.integers[INTERVAL_PRECISION];
    interval->number = (int64_t)(int32_t)parts.integers[INTERVAL_DAYS] * LDX_DAY_SECONDS +
                       (int32_t)parts.integers[INTERVAL_SECONDS];
    for (int digit = 0; digit < interval->scale; digit++)
        interval->number *= 10;
    interval->number += (int64_t)parts.integers[has_micros ? INTERVAL_MICROS : INTERVAL_SUBSECONDS];
    return LDX_OK;
}

static ldx_status parse_interval(ldx_context *ctx, ldx_proto_field field, ldx_literal *literal) {
    *literal = (ldx_literal){.kind = LDX_LITERAL_DURATION};
    if (field.number != LITERAL_INTERVAL)
        return (field.number == LITERAL_MONTHS ? add_months : add_seconds)(ctx, field.bytes,
                                                                           literal);
    ldx_proto_message parts;
    LDX_TRY(ldx_proto_parse(ctx, field.bytes, &parts));
    LDX_TRY(add_months(ctx, parts.bytes[INTERVAL_MONTH_PART], literal));
    return add_seconds(ctx, parts.bytes[INTERVAL_SECOND_PART], literal);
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
            return ldx_substrait_refuse(ctx, "a decimal literal that is not 16 bytes");
        memcpy(&literal->number, parts.bytes[DECIMAL_BYTES].data, sizeof literal->number);
    } else {
        *literal = (ldx_literal){
            field.number == LITERAL_TIME ? LDX_LITERAL_TIME : LDX_LITERAL_TIMESTAMP,
            (int64_t)parts.integers[TEMPORAL_VALUE], (int)parts.integers[TEMPORAL_PRECISION]};
    }
    bool fits = literal->scale >= 0 && literal->scale <= MAX_SCALE;
    return fits ? LDX_OK : ldx_substrait_refuse(ctx, "a literal with a scale outside 0 to 38");
}

static double real_of(ldx_proto_field field) {
    double wide;
    float narrow;
    memcpy(&wide, &field.integer, sizeof wide);
    memcpy(&narrow, &field.integer, sizeof narrow);
    return field.number == KIND_FP64 ? wide : narrow;
}

static bool has_variation(ldx_bytes literal) {
    ldx_cursor fields = ldx_cursor_over(literal.data, literal.size);
    ldx_proto_field variation;
    return ldx_proto_next_of(&fields, LITERAL_VARIATION, &variation) && variation.integer != 0;
}

ldx_status ldx_substrait_read_literal(ldx_context *ctx, ldx_bytes bytes, ldx_literal *literal) {
    ldx_proto_field field;
    LDX_TRY(ldx_substrait_case(ctx, bytes, &field));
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
        /* DataFusion writes unsigned integers so, and no standard says what a variation means. */
        if (number < 0 && has_variation(bytes))
            return ldx_substrait_refuse(
                ctx,
                "a negative integer with a type variation, which may stand for an unsigned one,");
        *literal = (ldx_literal){LDX_LITERAL_DECIMAL, number};
        return LDX_OK;
    case KIND_FP32:
    case KIND_FP64:
        *literal = (ldx_literal){LDX_LITERAL_DOUBLE, .real = real_of(field),
                                 .narrowed = field.number == KIND_FP32 ? LDX_TYPE_FLOAT : 0};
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
        *literal = (ldx_literal){LDX_LITERAL_TIMESTAMP, (ldx_int128)number * LDX_DAY_SECONDS,
                                 .narrowed = LDX_TYPE_DATE};
        return LDX_OK;
    case LITERAL_TIMESTAMP_MICROS:
    case LITERAL_INSTANT_MICROS:
        *literal = (ldx_literal){LDX_LITERAL_TIMESTAMP, number, 6};
        return LDX_OK;
    case LITERAL_TIME_MICROS:
        *literal = (ldx_literal){LDX_LITERAL_TIME, number, 6};
        return LDX_OK;
    case LITERAL_MONTHS:
    case LITERAL_SECONDS:
    case LITERAL_INTERVAL:
        return parse_interval(ctx, field, literal);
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

/* A Literal, which may be a list. */
static ldx_status parse_constant(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes bytes,
                                 const ldx_term **term) {
    ldx_proto_field kind, item;
    LDX_TRY(ldx_substrait_case(ctx, bytes, &kind));
    if (kind.number != LITERAL_LIST && kind.number != LITERAL_EMPTY_LIST) {
        ldx_literal literal;
        LDX_TRY(ldx_substrait_read_literal(ctx, bytes, &literal));
        return ldx_term_of_literal(ctx, scope, literal, term);
    }
    size_t count = kind.number == LITERAL_LIST ? ldx_proto_count(kind.bytes, LIST_VALUES) : 0;
    LDX_TRY(ldx_check_list_length(ctx, count));
    ldx_literal *items = ldx_arena_alloc(ctx, scope->arena, count + 1, sizeof *items);
    if (!items)
        return LDX_NO_MEMORY;
    ldx_cursor values = ldx_cursor_over(kind.bytes.data, kind.bytes.size);
    for (size_t at = 0; ldx_proto_next_of(&values, LIST_VALUES, &item) && at < count; at++)
        LDX_TRY(ldx_substrait_read_literal(ctx, item.bytes, &items[at]));
    if (values.failed)
        return ldx_fail(ctx, LDX_INVALID, "it is not valid protobuf");
    return ldx_term_of_list(ctx, scope, (ldx_literal_list){.items = items, .count = count}, term);
}

/* ---- Fields ---- */

/* Gives the key that one step of a reference stands for, and moves `*field` along it. */
static ldx_status read_step(ldx_context *ctx, uint32_t kind, const ldx_proto_message *step,
                            const ldx_substrait_field **field, ldx_literal *key) {
    static const ldx_substrait_field unnamed = {0};
    const ldx_substrait_field *parent = *field;
    uint64_t choice = step->integers[SEGMENT_CHOICE];
    if (kind == SEGMENT_STRUCT_FIELD) {
        if (choice >= parent->child_count)
            return ldx_fail(ctx, LDX_INVALID, "its schema has no name for field %" PRIu64, choice);
        *field = &parent->children[choice];
        *key = (ldx_literal){.kind = LDX_LITERAL_STRING, .bytes = (*field)->name};
        return LDX_OK;
    }
    *field = parent->child_count > 0 ? &parent->children[parent->child_count - 1] : &unnamed;
    if (kind == SEGMENT_MAP_KEY)
        return ldx_substrait_read_literal(ctx, step->bytes[SEGMENT_CHOICE], key);
    int64_t offset = (int32_t)choice; /* from 0, or from -1 at the end */
    *key = (ldx_literal){.kind = LDX_LITERAL_DECIMAL, .number = offset + (offset >= 0)};
    return kind == SEGMENT_LIST_ELEMENT ? LDX_OK
                                        : ldx_substrait_refuse(ctx, "this kind of reference");
}

static ldx_status parse_field(ldx_context *ctx, const ldx_substrait_parser *state, ldx_bytes bytes,
                              const ldx_term **term) {
    ldx_proto_message step;
    LDX_TRY(ldx_proto_parse(ctx, bytes, &step));
    if (!ldx_proto_has(&step, SELECTION_DIRECT) || ldx_proto_has(&step, SELECTION_OUTER) ||
        ldx_proto_has(&step, SELECTION_EXPRESSION))
        return ldx_substrait_refuse(ctx, "a reference to anything but a path from a column");
    const ldx_substrait_field *field = &state->row;
    ldx_bytes segment = step.bytes[SELECTION_DIRECT];
    *term = NULL;
    do {
        uint32_t kind;
        ldx_literal literal = {0};
        LDX_TRY(ldx_proto_parse_case(ctx, segment, &kind, &step));
        LDX_TRY(read_step(ctx, kind, &step, &field, &literal));
        if (*term) {
            const ldx_term *key;
            LDX_TRY(ldx_term_of_literal(ctx, state->scope, literal, &key));
            LDX_TRY(ldx_term_subscript(ctx, state->scope, *term, key, term));
        } else {
            const char *name = copy_text(ctx, state, literal.bytes);
            LDX_TRY(name ? ldx_term_of_column(ctx, state->scope, name, term) : LDX_NO_MEMORY);
        }
        segment = step.bytes[SEGMENT_CHILD];
    } while (segment.data);
    return LDX_OK;
}

/* ---- Parameters and the time ---- */

/* Substrait numbers them from 0, and SQL from $1. */
static ldx_status parse_parameter(ldx_context *ctx, const ldx_expr_scope *scope, ldx_bytes bytes,
                                  const ldx_term **term) {
    ldx_proto_message parameter;
    char name[sizeof "4294967296"];
    LDX_TRY(ldx_proto_parse(ctx, bytes, &parameter));
    snprintf(name, sizeof name, "%" PRIu64,
             (uint32_t)parameter.integers[PARAMETER_REFERENCE] + UINT64_C(1));
    return ldx_term_of_parameter(ctx, scope, name, term);
}

/* The parser takes the time only after this tag, so a message without the two bytes has none. */
static const uint8_t CLOCK_TAG[] = {0x8A, 0x01};

bool ldx_substrait_reads_clock(ldx_bytes message) {
    return message.size > 0 && memmem(message.data, message.size, CLOCK_TAG, sizeof CLOCK_TAG);
}

static ldx_status parse_clock(ldx_context *ctx, const ldx_expr_scope *scope, ldx_proto_field kind,
                              const ldx_term **term) {
    ldx_proto_field variable;
    LDX_TRY(ldx_substrait_case(ctx, kind.bytes, &variable));
    if (!ldx_substrait_reads_clock(kind.whole) ||
        (variable.number != CURRENT_TIMESTAMP && variable.number != CURRENT_DATE))
        return ldx_substrait_refuse(ctx, "this context variable");
    return ldx_term_call(ctx, scope, variable.number == CURRENT_DATE ? "today" : "now", NULL, 0,
                         term);
}

ldx_status ldx_substrait_read_operand(ldx_context *ctx, const ldx_substrait_parser *state,
                                      ldx_proto_field kind, const ldx_term **term) {
    switch (kind.number) {
    case EXPRESSION_SELECTION:
        return parse_field(ctx, state, kind.bytes, term);
    case EXPRESSION_LITERAL:
        return parse_constant(ctx, state->scope, kind.bytes, term);
    case EXPRESSION_PARAMETER:
        return parse_parameter(ctx, state->scope, kind.bytes, term);
    case EXPRESSION_CONTEXT_VARIABLE:
        return parse_clock(ctx, state->scope, kind, term);
    case EXPRESSION_IF_THEN:
        return ldx_substrait_refuse(ctx, "if_then");
    case EXPRESSION_SUBQUERY:
        return ldx_substrait_refuse(ctx, "a subquery");
    default:
        return ldx_fail(ctx, LDX_INVALID, "the expression in field %" PRIu32 " is not supported",
                        kind.number);
    }
}
