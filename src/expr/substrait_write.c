/* One predicate as a Substrait ExtendedExpression. Substrait has no unsigned types and no half, so
 * those are widened, and a duration is written as its count of units. */
#include "expr/substrait.h"
#include "expr/substrait_fields.h"
#include "format/protobuf.h"

typedef struct kinds {
    uint8_t type, literal;
} kinds;

static kinds kinds_of(const ldx_type *type) {
    static const uint8_t shared[LDX_TYPE_STRUCT + 1] = {
        [LDX_TYPE_BOOL] = KIND_BOOL,       [LDX_TYPE_INT8] = KIND_I8,
        [LDX_TYPE_INT16] = KIND_I16,       [LDX_TYPE_INT32] = KIND_I32,
        [LDX_TYPE_INT64] = KIND_I64,       [LDX_TYPE_UINT8] = KIND_I16,
        [LDX_TYPE_UINT16] = KIND_I32,      [LDX_TYPE_UINT32] = KIND_I64,
        [LDX_TYPE_UINT64] = KIND_DECIMAL,  [LDX_TYPE_HALF] = KIND_FP32,
        [LDX_TYPE_FLOAT] = KIND_FP32,      [LDX_TYPE_DOUBLE] = KIND_FP64,
        [LDX_TYPE_DECIMAL] = KIND_DECIMAL, [LDX_TYPE_DATE] = KIND_DATE,
        [LDX_TYPE_DURATION] = KIND_I64,    [LDX_TYPE_STRING] = KIND_STRING,
        [LDX_TYPE_BINARY] = KIND_BINARY};
    if (type->id == LDX_TYPE_TIME)
        return (kinds){TYPE_TIME, LITERAL_TIME};
    if (type->id == LDX_TYPE_TIMESTAMP)
        return type->zone ? (kinds){TYPE_INSTANT, LITERAL_INSTANT}
                          : (kinds){TYPE_TIMESTAMP, LITERAL_TIMESTAMP};
    return (kinds){shared[type->id], shared[type->id]};
}

bool ldx_substrait_can_write(const ldx_predicate *predicate) {
    return predicate->of == LDX_OF_VALUE && kinds_of(&predicate->field->type).type != 0 &&
           (predicate->test != LDX_TEST_IN || predicate->value_count > 0);
}

/* A function's anchor is its place here plus one. */
typedef enum function { LT, LTE, GT, GTE, EQUAL, BETWEEN, IS_NULL, LIKE, AND } function;

static const struct {
    const char *name;
    const char *urn;
} functions[] = {
#define URN(name) "extension:io.substrait:functions_" name
    {"lt:any_any", URN("comparison")},    {"lte:any_any", URN("comparison")},
    {"gt:any_any", URN("comparison")},    {"gte:any_any", URN("comparison")},
    {"equal:any_any", URN("comparison")}, {"between:any_any_any", URN("comparison")},
    {"is_null:any", URN("comparison")},   {"like:str_str", URN("string")},
    {"and:bool", URN("boolean")}};

enum { MAX_NESTING = 16, UINT64_DIGITS = 20 };

typedef struct writer {
    ldx_context *ctx;
    ldx_buffer *out;
    const ldx_field *field;
    unsigned used; /* a bit for each function */
    size_t depth;
    size_t begun[MAX_NESTING];
} writer;

static void enter(writer *to, uint32_t number) {
    to->begun[to->depth++] = ldx_proto_begin(to->ctx, to->out, number);
}

static void leave(writer *to, size_t levels) {
    while (levels-- > 0)
        ldx_proto_end(to->ctx, to->out, to->begun[--to->depth]);
}

static void put(writer *to, uint32_t number, int64_t value) {
    ldx_proto_put_integer(to->ctx, to->out, number, (uint64_t)value);
}

static int precision_of(const ldx_type *type) {
    return type->id == LDX_TYPE_UINT64 ? UINT64_DIGITS : type->precision;
}

static void put_type(writer *to, uint32_t number, const ldx_type *type, bool nullable) {
    uint32_t kind = kinds_of(type).type, nullability_field = SIMPLE_TYPE_NULLABILITY;
    enter(to, number);
    enter(to, kind);
    if (kind == KIND_DECIMAL) {
        put(to, DECIMAL_TYPE_SCALE, type->scale);
        put(to, DECIMAL_TYPE_PRECISION, precision_of(type));
        nullability_field = DECIMAL_TYPE_NULLABILITY;
    } else if (kind >= TYPE_TIMESTAMP) {
        put(to, TEMPORAL_PRECISION, 3 * (int64_t)type->unit);
        nullability_field = TEMPORAL_TYPE_NULLABILITY;
    }
    put(to, nullability_field, nullable ? NULLABLE : REQUIRED);
    leave(to, 2);
}

static void put_real(writer *to, uint32_t kind, double wide) {
    enum { WIRE_FIXED64 = 1, WIRE_FIXED32 = 5 };
    float narrow = (float)wide;
    bool is_wide = kind == KIND_FP64;
    ldx_buffer_put_varint(to->ctx, to->out, kind << 3 | (is_wide ? WIRE_FIXED64 : WIRE_FIXED32));
    ldx_buffer_put(to->ctx, to->out, is_wide ? (void *)&wide : (void *)&narrow, is_wide ? 8 : 4);
}

static void put_ranked(writer *to, uint32_t kind, ldx_int128 rank) {
    const ldx_type *type = &to->field->type;
    if (ldx_type_is_floating(type)) {
        put_real(to, kind, ldx_rank_to_double(type, rank));
    } else if (kind == KIND_DECIMAL) {
        enter(to, kind);
        ldx_proto_put_bytes(to->ctx, to->out, DECIMAL_BYTES,
                            (ldx_bytes){(const uint8_t *)&rank, sizeof rank});
        put(to, DECIMAL_PRECISION, precision_of(type));
        put(to, DECIMAL_SCALE, type->scale);
        leave(to, 1);
    } else if (kind >= LITERAL_TIMESTAMP) {
        enter(to, kind);
        put(to, TEMPORAL_PRECISION, 3 * (int64_t)type->unit);
        put(to, TEMPORAL_VALUE, (int64_t)rank);
        leave(to, 1);
    } else {
        put(to, kind, (int64_t)rank);
    }
}

static void put_literal(writer *to, uint32_t number, ldx_bytes value) {
    uint32_t kind = kinds_of(&to->field->type).literal;
    enter(to, number);
    enter(to, EXPRESSION_LITERAL);
    if (kind == KIND_STRING || kind == KIND_BINARY)
        ldx_proto_put_bytes(to->ctx, to->out, kind, value);
    else
        put_ranked(to, kind, ldx_value_rank(&to->field->type, value.data));
    leave(to, 2);
}

static void put_column(writer *to, uint32_t number) {
    enter(to, number);
    enter(to, EXPRESSION_SELECTION);
    enter(to, SELECTION_DIRECT);
    enter(to, SEGMENT_STRUCT_FIELD); /* field 0 */
    leave(to, 2);
    enter(to, SELECTION_ROOT);
    leave(to, 3);
}

static void enter_call(writer *to, function called) {
    to->used |= 1u << called;
    enter(to, EXPRESSION_FUNCTION);
    put(to, CALL_ANCHOR, called + 1);
    put_type(to, CALL_OUTPUT_TYPE, &(ldx_type){LDX_TYPE_BOOL},
             called != IS_NULL && to->field->nullable);
}

/* A function of the column and some values. */
static void put_test(writer *to, function called, const ldx_bytes *values, size_t count) {
    enter_call(to, called);
    for (size_t at = 0; at <= count; at++) {
        enter(to, CALL_ARGUMENTS);
        if (at == 0)
            put_column(to, ARGUMENT_VALUE);
        else
            put_literal(to, ARGUMENT_VALUE, values[at - 1]);
        leave(to, 1);
    }
    leave(to, 1);
}

static void put_range(writer *to, const ldx_bound *lower, const ldx_bound *upper) {
    const ldx_bytes values[] = {lower->value, upper->value};
    const function sides[] = {lower->inclusive ? GTE : GT, upper->inclusive ? LTE : LT};
    if (!lower->present || !upper->present) {
        put_test(to, sides[upper->present], &values[upper->present], 1);
    } else if (lower->inclusive && upper->inclusive) {
        put_test(to, BETWEEN, values, 2);
    } else {
        enter_call(to, AND);
        for (size_t side = 0; side < 2; side++) {
            enter(to, CALL_ARGUMENTS);
            enter(to, ARGUMENT_VALUE);
            put_test(to, sides[side], &values[side], 1);
            leave(to, 2);
        }
        leave(to, 1);
    }
}

static void put_predicate(writer *to, const ldx_predicate *predicate) {
    if (predicate->test == LDX_TEST_IS_NULL) {
        put_test(to, IS_NULL, NULL, 0);
    } else if (predicate->test == LDX_TEST_LIKE) {
        put_test(to, LIKE, &predicate->pattern, 1);
    } else if (predicate->test == LDX_TEST_RANGE) {
        put_range(to, &predicate->lower, &predicate->upper);
    } else if (predicate->value_count == 1) {
        put_test(to, EQUAL, predicate->values, 1);
    } else {
        enter(to, EXPRESSION_IN_LIST);
        put_column(to, IN_LIST_VALUE);
        for (size_t at = 0; at < predicate->value_count; at++)
            put_literal(to, IN_LIST_OPTIONS, predicate->values[at]);
        leave(to, 1);
    }
}

static void declare_functions(writer *to) {
    const char *urn = "";
    int64_t urn_anchor = 0;
    for (size_t at = 0; at < LDX_COUNT_OF(functions); at++) {
        if (!(to->used & 1u << at))
            continue;
        if (strcmp(urn, functions[at].urn) != 0) {
            urn = functions[at].urn;
            enter(to, EXTENDED_URNS);
            put(to, URN_ANCHOR, ++urn_anchor);
            ldx_proto_put_text(to->ctx, to->out, URN_TEXT, urn);
            leave(to, 1);
        }
        enter(to, EXTENDED_EXTENSIONS);
        enter(to, EXTENSION_FUNCTION);
        put(to, DECLARED_ANCHOR, (int64_t)at + 1);
        ldx_proto_put_text(to->ctx, to->out, DECLARED_NAME, functions[at].name);
        put(to, DECLARED_URN, urn_anchor);
        leave(to, 2);
    }
}

ldx_status ldx_substrait_write(ldx_context *ctx, const ldx_predicate *predicate,
                               ldx_buffer *message) {
    enum { USUAL_SIZE = 512 };
    writer *to = &(writer){ctx, message, predicate->field};
    LDX_TRY(ldx_buffer_reserve(ctx, message, USUAL_SIZE));
    enter(to, EXTENDED_EXPRESSIONS);
    ldx_proto_put_text(ctx, message, REFERRED_NAMES, "matches");
    enter(to, REFERRED_EXPRESSION);
    put_predicate(to, predicate);
    leave(to, 2);
    declare_functions(to);

    enter(to, EXTENDED_SCHEMA);
    ldx_proto_put_text(ctx, message, SCHEMA_NAMES, to->field->name);
    enter(to, SCHEMA_STRUCT);
    put_type(to, STRUCT_TYPES, &to->field->type, to->field->nullable);
    put(to, STRUCT_NULLABILITY, REQUIRED);
    leave(to, 2);

    enter(to, EXTENDED_VERSION);
    put(to, VERSION_MINOR, LDX_SUBSTRAIT_MINOR);
    ldx_proto_put_text(ctx, message, VERSION_PRODUCER, "lakedex");
    leave(to, 1);
    return ldx_buffer_status(ctx, message);
}
