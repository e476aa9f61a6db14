/* Parquet's logical and converted types. An annotation that is unknown, or does not suit the
 * physical type, is ignored, which leaves the values as they are stored. */
#include "format/parquet/element.h"

enum { MAX_DECIMAL_DIGITS = 38, MAX_FIXED_WIDTH = 64 << 20 };

static const struct {
    ldx_type type;
    size_t width;
} physical_types[] = {
    [LDX_PARQUET_BOOLEAN] = {{LDX_TYPE_BOOL}, 1},
    [LDX_PARQUET_INT32] = {{LDX_TYPE_INT32}, 4},
    [LDX_PARQUET_INT64] = {{LDX_TYPE_INT64}, 8},
    /* It counts nanoseconds, but 64 bits of those span only the years 1677 to 2262. */
    [LDX_PARQUET_INT96] = {{LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS}, 12},
    [LDX_PARQUET_FLOAT] = {{LDX_TYPE_FLOAT}, 4},
    [LDX_PARQUET_DOUBLE] = {{LDX_TYPE_DOUBLE}, 8},
    [LDX_PARQUET_BYTE_ARRAY] = {{LDX_TYPE_BINARY}, 0},
    [LDX_PARQUET_FIXED_LEN_BYTE_ARRAY] = {{LDX_TYPE_BINARY}, 0},
};

/* By the number of the ConvertedType. */
static const ldx_type converted_types[] = {
    {LDX_TYPE_STRING},
    {LDX_TYPE_MAP},
    {LDX_TYPE_MAP}, /* MAP_KEY_VALUE, which old writers put on the outer group */
    {LDX_TYPE_LIST},
    {LDX_TYPE_STRING}, /* ENUM */
    {LDX_TYPE_DECIMAL},
    {LDX_TYPE_DATE},
    {LDX_TYPE_TIME, .unit = LDX_MILLIS},
    {LDX_TYPE_TIME, .unit = LDX_MICROS},
    {LDX_TYPE_TIMESTAMP, .unit = LDX_MILLIS, .zone = "UTC"},
    {LDX_TYPE_TIMESTAMP, .unit = LDX_MICROS, .zone = "UTC"},
    {LDX_TYPE_UINT8},
    {LDX_TYPE_UINT16},
    {LDX_TYPE_UINT32},
    {LDX_TYPE_UINT64},
    {LDX_TYPE_INT8},
    {LDX_TYPE_INT16},
    {LDX_TYPE_INT32},
    {LDX_TYPE_INT64},
    {LDX_TYPE_STRING}, /* JSON */
};

/* By the member of the LogicalType union. ENUM (4) and JSON (12) are text. */
static const ldx_type_id logical_types[] = {
    [1] = LDX_TYPE_STRING,  [2] = LDX_TYPE_MAP,   [3] = LDX_TYPE_LIST,    [4] = LDX_TYPE_STRING,
    [5] = LDX_TYPE_DECIMAL, [6] = LDX_TYPE_DATE,  [7] = LDX_TYPE_TIME,    [8] = LDX_TYPE_TIMESTAMP,
    [10] = LDX_TYPE_INT64,  [11] = LDX_TYPE_NULL, [12] = LDX_TYPE_STRING, [15] = LDX_TYPE_HALF,
};

static ldx_type decimal_type(int64_t precision, int64_t scale) {
    if (precision > MAX_DECIMAL_DIGITS)
        return (ldx_type){LDX_TYPE_UNSUPPORTED, .native_name = "decimal of over 38 digits"};
    if (precision < 1 || scale < 0 || scale > precision)
        return (ldx_type){0};
    return (ldx_type){LDX_TYPE_DECIMAL, .precision = (uint8_t)precision, .scale = (int8_t)scale};
}

static ldx_type integer_type(int64_t bits, bool is_signed) {
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
        return (ldx_type){0};
    return (ldx_type){(is_signed ? LDX_TYPE_INT8 : LDX_TYPE_UINT8) + __builtin_ctzll(bits / 8)};
}

/* Every logical type that has parameters has two. */
static ldx_type read_parameters(ldx_cursor *cursor, ldx_thrift_field field, ldx_type_id id) {
    bool is_time = id == LDX_TYPE_TIME || id == LDX_TYPE_TIMESTAMP;
    int64_t first = 0, second = 0;
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == 1 && (is_time || id == LDX_TYPE_DECIMAL || id == LDX_TYPE_INT64))
            first = is_time ? ldx_thrift_bool(cursor, field) : ldx_thrift_integer(cursor, field);
        else if (field.id == 2 && is_time)
            second = ldx_thrift_choice(cursor, field);
        else if (field.id == 2 && id == LDX_TYPE_DECIMAL)
            second = ldx_thrift_integer(cursor, field);
        else if (field.id == 2 && id == LDX_TYPE_INT64)
            second = ldx_thrift_bool(cursor, field);
        else
            ldx_thrift_skip(cursor, field);
    }
    if (id == LDX_TYPE_DECIMAL)
        return decimal_type(second, first);
    if (id == LDX_TYPE_INT64)
        return integer_type(first, second);
    if (is_time && (second < LDX_MILLIS || second > LDX_NANOS))
        return (ldx_type){0};
    return (ldx_type){id, .unit = (ldx_time_unit)second,
                      .zone = first && id == LDX_TYPE_TIMESTAMP ? "UTC" : NULL};
}

static ldx_type read_logical_type(ldx_cursor *cursor, ldx_thrift_field field) {
    ldx_type type = {0};
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);)
        type = read_parameters(cursor, field,
                               field.id < LDX_COUNT_OF(logical_types) ? logical_types[field.id]
                                                                      : LDX_TYPE_UNSUPPORTED);
    return type;
}

static bool suits(const ldx_type *type, const ldx_parquet_element *element) {
    ldx_parquet_physical physical = element->physical;
    switch (type->id) {
    case LDX_TYPE_UNSUPPORTED:
        return type->native_name != NULL;
    case LDX_TYPE_NULL:
        return true;
    case LDX_TYPE_LIST:
    case LDX_TYPE_MAP:
        return false;
    case LDX_TYPE_STRING:
        return physical == LDX_PARQUET_BYTE_ARRAY;
    case LDX_TYPE_HALF:
        return physical == LDX_PARQUET_FIXED_LEN_BYTE_ARRAY && element->width == 2;
    case LDX_TYPE_DECIMAL:
        return physical == LDX_PARQUET_INT32 || physical == LDX_PARQUET_INT64 ||
               physical >= LDX_PARQUET_BYTE_ARRAY;
    case LDX_TYPE_TIME:
        return physical == (type->unit == LDX_MILLIS ? LDX_PARQUET_INT32 : LDX_PARQUET_INT64);
    default:
        return physical == (ldx_type_width(type) <= 4 ? LDX_PARQUET_INT32 : LDX_PARQUET_INT64);
    }
}

static void check_primitive(ldx_cursor *cursor, ldx_parquet_element *element) {
    ldx_type stored = physical_types[element->physical].type;
    if (element->physical != LDX_PARQUET_FIXED_LEN_BYTE_ARRAY)
        element->width = physical_types[element->physical].width;
    else if (element->width == 0 || element->width > MAX_FIXED_WIDTH)
        cursor->failed = true;
    else
        stored.length = (uint32_t)element->width;
    if (!suits(&element->type, element))
        element->type = stored;
}

void ldx_parquet_read_element(ldx_cursor *cursor, ldx_thrift_field field,
                              ldx_parquet_element *element) {
    enum { TYPE = 1, LENGTH, REPETITION, NAME, CHILDREN, CONVERTED, SCALE, PRECISION, ID, LOGICAL };
    int64_t numbers[ID + 1] = {[TYPE] = -1, [CONVERTED] = -1, [ID] = -1};
    *element = (ldx_parquet_element){0};
    for (field = ldx_thrift_enter(cursor, field); ldx_thrift_next(cursor, &field);) {
        if (field.id == NAME)
            element->name = ldx_thrift_binary(cursor, field);
        else if (field.id == LOGICAL)
            element->type = read_logical_type(cursor, field);
        else if (field.id == TYPE)
            numbers[TYPE] =
                (int64_t)ldx_thrift_count(cursor, field, LDX_COUNT_OF(physical_types) - 1);
        else if (field.id == REPETITION)
            element->repetition = ldx_thrift_count(cursor, field, LDX_PARQUET_REPEATED);
        else if (field.id == CHILDREN)
            element->child_count = ldx_thrift_count(cursor, field, INT32_MAX);
        else if (field.id <= ID)
            numbers[field.id] = ldx_thrift_integer(cursor, field);
        else
            ldx_thrift_skip(cursor, field);
    }
    element->id = numbers[ID] >= 0 && numbers[ID] <= INT32_MAX ? (int32_t)numbers[ID] : -1;
    if (element->type.id == LDX_TYPE_UNSUPPORTED &&
        (uint64_t)numbers[CONVERTED] < LDX_COUNT_OF(converted_types)) {
        element->type = converted_types[numbers[CONVERTED]];
        if (element->type.id == LDX_TYPE_DECIMAL)
            element->type = decimal_type(numbers[PRECISION], numbers[SCALE]);
    }
    element->is_primitive = element->child_count == 0 && numbers[TYPE] >= 0;
    if (element->is_primitive) {
        element->physical = (ldx_parquet_physical)numbers[TYPE];
        element->width = (size_t)numbers[LENGTH];
        check_primitive(cursor, element);
    }
}
