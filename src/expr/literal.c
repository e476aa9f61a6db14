/* Literals: reading them from text, placing them among a type's values, and writing values back. */
#include "expr/literal.h"

#include "base/text.h"
#include "expr/temporal.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { NUMBER_TEXT_SIZE = 400 };

/* 10^38, which no value of any type reaches. */
static const ldx_int128 BEYOND = (ldx_int128)10000000000000000000u * 10000000000000000000u;

static bool is_word(ldx_bytes text, const char *word) {
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool parse_double(ldx_bytes text, ldx_literal *literal) {
    char copy[NUMBER_TEXT_SIZE];
    if (text.size == 0 || text.size >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    *literal = (ldx_literal){.kind = LDX_LITERAL_DOUBLE};
    return !strpbrk(copy, "xX") && ldx_parse_double(copy, &literal->real) == copy + text.size;
}

/* Plain digits are exact while they fit. */
static bool parse_number(ldx_bytes text, ldx_literal *literal) {
    bool negative = text.size > 0 && text.data[0] == '-';
    bool has_point = false;
    bool has_digit = false;
    for (size_t at = negative || (text.size > 0 && text.data[0] == '+'); at < text.size; at++) {
        uint8_t character = text.data[at];
        if (character == '.' && !has_point) {
            has_point = true;
            continue;
        }
        if (character < '0' || character > '9' || literal->number >= BEYOND / 10 ||
            literal->scale == NUMBER_TEXT_SIZE)
            return parse_double(text, literal);
        literal->number = literal->number * 10 + (character - '0');
        literal->scale += has_point;
        has_digit = true;
    }
    if (negative)
        literal->number = -literal->number;
    return has_digit;
}

static bool parse_bool(ldx_bytes text, ldx_literal *literal) {
    literal->number = is_word(text, "true") || is_word(text, "t") || is_word(text, "1");
    return literal->number || is_word(text, "false") || is_word(text, "f") || is_word(text, "0");
}

static ldx_bytes trim(ldx_bytes text) {
    while (text.size > 0 && text.data[0] == ' ')
        text = (ldx_bytes){text.data + 1, text.size - 1};
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

static const char *expected_text(ldx_literal_kind kind) {
    switch (kind) {
    case LDX_LITERAL_BOOL:
        return "true or false";
    case LDX_LITERAL_TIME:
        return "a time such as 13:45:00.25";
    case LDX_LITERAL_TIMESTAMP:
        return "a date or timestamp such as 2024-02-29 or 2024-02-29 13:45:00+01:00";
    case LDX_LITERAL_DURATION:
        return "a duration such as 2 days 1.5 hours";
    default:
        return "a number";
    }
}

static bool parse_trimmed(ldx_bytes text, ldx_literal *literal) {
    switch (literal->kind) {
    case LDX_LITERAL_BOOL:
        return parse_bool(text, literal);
    case LDX_LITERAL_DECIMAL:
        return parse_number(text, literal);
    case LDX_LITERAL_DOUBLE:
        return parse_double(text, literal);
    case LDX_LITERAL_TIME:
        return ldx_time_parse(text, &literal->number);
    case LDX_LITERAL_TIMESTAMP:
        return ldx_timestamp_parse(text, &literal->number);
    case LDX_LITERAL_DURATION:
        return ldx_duration_parse(text, &literal->number, &literal->months);
    default:
        return true;
    }
}

ldx_status ldx_literal_parse(ldx_context *ctx, ldx_literal_kind kind, ldx_bytes text,
                             ldx_literal *literal) {
    *literal = (ldx_literal){
        .kind = kind, .scale = kind >= LDX_LITERAL_TIME ? LDX_NANO_DIGITS : 0, .bytes = text};
    if (parse_trimmed(trim(text), literal))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "'%.*s' is not %s", (int)LDX_MIN(text.size, 60),
                    text.size > 0 ? (const char *)text.data : "", expected_text(kind));
}

static ldx_int128 divide_down(ldx_int128 number, int divisor, bool *exact) {
    ldx_int128 remainder = number % divisor;
    *exact &= remainder == 0;
    return number / divisor - (remainder < 0);
}

/* The literal in units of 10^-scale, rounded down and kept within BEYOND. */
static ldx_int128 rescale(const ldx_literal *literal, int scale, bool *exact) {
    ldx_int128 number = literal->number;
    for (int at = literal->scale; at > scale && number != 0; at--) {
        number = divide_down(number, 10, exact);
        if (number == -1 && !*exact)
            break;
    }
    for (int at = literal->scale; at < scale && number != 0; at++) {
        if (number >= BEYOND / 10 || number <= -BEYOND / 10)
            return number < 0 ? -BEYOND : BEYOND;
        number *= 10;
    }
    return LDX_MAX(-BEYOND, LDX_MIN(number, BEYOND));
}

/* Writes the digits of `number` so that they end at `end`, and returns the first. */
static char *write_digits(ldx_int128 number, char *end) {
    ldx_uint128 rest = number < 0 ? 0 - (ldx_uint128)number : (ldx_uint128)number;
    *end = '\0';
    do {
        *--end = (char)('0' + (int)(rest % 10));
        rest /= 10;
    } while (rest > 0);
    return end;
}

double ldx_literal_to_double(const ldx_literal *literal) {
    if (literal->kind == LDX_LITERAL_DOUBLE)
        return literal->real;
    char digits[48];
    char text[80];
    snprintf(text, sizeof text, "%s%se%ld", literal->number < 0 ? "-" : "",
             write_digits(literal->number, digits + sizeof digits - 1), -(long)literal->scale);
    double value = 0;
    ldx_parse_double(text, &value);
    return value;
}

/* The decimal of the fewest digits that reads back as this finite value. */
static ldx_literal shortest_decimal(double value, bool as_float) {
    ldx_literal decimal = {.kind = LDX_LITERAL_DECIMAL};
    for (int places = 0; places < DBL_DECIMAL_DIG; places++) {
        char text[48];
        snprintf(text, sizeof text, "%.*e", places, fabs(value));
        const char *exponent = strchr(text, 'e');
        decimal.number = 0;
        for (const char *at = text; at < exponent; at++) /* the point depends on the locale */
            if (*at >= '0' && *at <= '9')
                decimal.number = decimal.number * 10 + (value < 0 ? '0' - *at : *at - '0');
        decimal.scale = places - (int)strtol(exponent + 1, NULL, 10);
        double read_back = ldx_literal_to_double(&decimal);
        if (as_float ? (float)read_back == (float)value : read_back == value)
            break;
    }
    return decimal;
}

static ldx_int128 rank_among_floats(const ldx_type *type, double value, bool *exact) {
    ldx_int128 low;
    ldx_int128 high;
    ldx_type_ranks(type, &low, &high);
    if (isnan(value))
        return high;
    while (high - low > 1) {
        ldx_int128 middle = low + (high - low) / 2;
        if (ldx_rank_to_double(type, middle) <= value)
            low = middle;
        else
            high = middle;
    }
    *exact = ldx_rank_to_double(type, low) == value;
    return low;
}

static ldx_int128 rank_among_exact(const ldx_type *type, const ldx_literal *literal, bool *exact) {
    int scale = type->id == LDX_TYPE_DECIMAL ? type->scale : 0;
    if (literal->kind != LDX_LITERAL_DOUBLE)
        return rescale(literal, scale, exact);
    double value = literal->real;
    if (!isfinite(value) || (type->id != LDX_TYPE_DECIMAL && fabs(value) > 1e30))
        return value < 0 ? -BEYOND : BEYOND;
    if (type->id == LDX_TYPE_DECIMAL) {
        ldx_literal decimal = shortest_decimal(value, false); /* so that 1e-1 equals 0.1 */
        return rescale(&decimal, scale, exact);
    }
    *exact = floor(value) == value;
    return (ldx_int128)floor(value);
}

ldx_literal_kind ldx_literal_kind_of(const ldx_type *type) {
    switch (type->id) {
    case LDX_TYPE_BOOL:
        return LDX_LITERAL_BOOL;
    case LDX_TYPE_DATE:
    case LDX_TYPE_TIMESTAMP:
        return LDX_LITERAL_TIMESTAMP;
    case LDX_TYPE_TIME:
        return LDX_LITERAL_TIME;
    case LDX_TYPE_DURATION:
        return LDX_LITERAL_DURATION;
    case LDX_TYPE_STRING:
        return LDX_LITERAL_STRING;
    case LDX_TYPE_BINARY:
        return LDX_LITERAL_BINARY;
    default:
        return LDX_LITERAL_DECIMAL;
    }
}

ldx_status ldx_literal_check(ldx_context *ctx, const ldx_literal *literal, const ldx_type *type) {
    static const char *const names[] = {
        "NULL",   "a boolean",           "a number",  "a number", "text", "binary data",
        "a time", "a date or timestamp", "a duration"};
    ldx_literal_kind given =
        literal->kind == LDX_LITERAL_DOUBLE ? LDX_LITERAL_DECIMAL : literal->kind;
    ldx_literal_kind wanted = ldx_literal_kind_of(type);
    if (given == wanted || given == LDX_LITERAL_STRING ||
        (given == LDX_LITERAL_DECIMAL && wanted == LDX_LITERAL_BOOL))
        return LDX_OK;
    char text[LDX_TYPE_TEXT_SIZE];
    return ldx_fail(ctx, LDX_INVALID, "%s cannot be compared with %s; give %s%s",
                    ldx_type_text(type, text), names[given], names[wanted],
                    wanted > LDX_LITERAL_DOUBLE ? " in single quotes" : "");
}

ldx_status ldx_literal_rank(ldx_context *ctx, const ldx_literal *literal, const ldx_type *type,
                            ldx_int128 *rank, bool *exact) {
    LDX_TRY(ldx_literal_check(ctx, literal, type));
    ldx_literal typed = *literal;
    if (literal->kind == LDX_LITERAL_STRING)
        LDX_TRY(ldx_literal_parse(ctx, ldx_literal_kind_of(type), literal->bytes, &typed));
    if (typed.months != 0)
        return ldx_fail(
            ctx, LDX_INVALID,
            "a month has no fixed length, so it can only be added to a date or a timestamp");
    *exact = true;
    if (ldx_type_is_floating(type)) {
        /* As in DuckDB, 0.1 means the float nearest to it, while 1e-1 is a double. */
        double value = ldx_literal_to_double(&typed);
        if (type->id != LDX_TYPE_DOUBLE && literal->kind != LDX_LITERAL_DOUBLE &&
            isfinite((float)value))
            value = (float)value;
        *rank = rank_among_floats(type, value, exact);
    } else if (type->id == LDX_TYPE_DATE) {
        *rank = divide_down(rescale(&typed, 0, exact), LDX_DAY_SECONDS, exact);
    } else if (typed.kind >= LDX_LITERAL_TIME) {
        *rank = rescale(&typed, 3 * (int)type->unit, exact);
    } else {
        *rank = rank_among_exact(type, &typed, exact);
    }
    return LDX_OK;
}

ldx_status ldx_literal_place(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                             const ldx_literal *literal, ldx_placed_literal *placed) {
    uint8_t fixed[LDX_WIDEST_VALUE] = {0};
    *placed = (ldx_placed_literal){LDX_AT_VALUE, literal->bytes};
    if (ldx_type_has_offsets(type)) {
        LDX_TRY(ldx_literal_check(ctx, literal, type));
    } else {
        ldx_int128 rank;
        ldx_int128 least;
        ldx_int128 most;
        bool exact;
        LDX_TRY(ldx_literal_rank(ctx, literal, type, &rank, &exact));
        ldx_type_ranks(type, &least, &most);
        if (rank < least || rank > most)
            placed->place = rank < least ? LDX_BEFORE_ALL : LDX_AFTER_ALL;
        else if (!exact)
            placed->place = LDX_JUST_AFTER_VALUE;
        ldx_value_of_rank(type, rank, fixed);
        placed->value = (ldx_bytes){fixed, ldx_type_width(type)};
    }
    placed->value.data = ldx_arena_copy(ctx, arena, placed->value.data, placed->value.size);
    return placed->value.data ? LDX_OK : LDX_NO_MEMORY;
}

ldx_literal ldx_literal_of_value(const ldx_type *type, ldx_bytes value) {
    ldx_literal literal = {.kind = ldx_literal_kind_of(type)};
    if (ldx_type_has_offsets(type)) {
        literal.bytes = value;
        return literal;
    }
    ldx_int128 rank = ldx_value_rank(type, value.data);
    if (ldx_type_is_floating(type))
        return (ldx_literal){.kind = LDX_LITERAL_DOUBLE,
                             .real = ldx_rank_to_double(type, rank),
                             .narrowed = type->id == LDX_TYPE_DOUBLE ? 0 : LDX_TYPE_FLOAT};
    literal.number = type->id == LDX_TYPE_DATE ? rank * LDX_DAY_SECONDS : rank;
    literal.narrowed = type->id == LDX_TYPE_DATE ? LDX_TYPE_DATE : 0;
    literal.scale = type->id == LDX_TYPE_DECIMAL ? type->scale
                    : ldx_type_has_unit(type)    ? 3 * (int)type->unit
                                                 : 0;
    return literal;
}

ldx_literal ldx_literal_as_written(double value) {
    enum { MOST_PLACES = 20 };
    ldx_literal decimal = shortest_decimal(value, false);
    /* Above 2^53 the shortest digits are not the number's own. */
    if (fabs(value) >= 0x1p53 || decimal.scale > MOST_PLACES)
        return (ldx_literal){.kind = LDX_LITERAL_DOUBLE, .real = value};
    for (; decimal.scale < 1; decimal.scale++)
        decimal.number *= 10;
    return decimal;
}

ldx_literal ldx_literal_list_at(const ldx_literal_list *list, size_t at) {
    if (list->items)
        return list->items[at];
    uint64_t id;
    memcpy(&id, list->ids + at * sizeof id, sizeof id);
    return (ldx_literal){.kind = LDX_LITERAL_DECIMAL, .number = id};
}

ldx_status ldx_check_list_length(ldx_context *ctx, size_t count) {
    if (count <= LDX_MOST_LIST_VALUES)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "a list may hold at most %d values; split the call",
                    LDX_MOST_LIST_VALUES);
}

static void put_decimal(ldx_context *ctx, ldx_buffer *text, ldx_int128 number, int scale) {
    char room[48];
    const char *digits = write_digits(number, room + sizeof room - 1);
    int whole = (int)strlen(digits) - scale;
    const char *sign = number < 0 ? "-" : "";
    if (scale <= 0)
        ldx_buffer_put_text(ctx, text, "%s%s%.*d", sign, digits, -scale, 0);
    else if (whole > 0)
        ldx_buffer_put_text(ctx, text, "%s%.*s.%s", sign, whole, digits, digits + whole);
    else
        ldx_buffer_put_text(ctx, text, "%s0.%.*d%s", sign, -whole, 0, digits);
}

static void put_floating(ldx_context *ctx, ldx_buffer *text, double value, bool as_float) {
    enum { MOST_ZEROS = 20 };
    if (!isfinite(value)) {
        ldx_buffer_put_text(ctx, text, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
        return;
    }
    ldx_literal decimal = shortest_decimal(value, as_float);
    bool is_plain = abs(decimal.scale) <= MOST_ZEROS;
    put_decimal(ctx, text, decimal.number, is_plain ? decimal.scale : 0);
    if (!is_plain)
        ldx_buffer_put_text(ctx, text, "e%d", -decimal.scale);
}

void ldx_value_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_type *type, ldx_bytes value) {
    if (ldx_type_has_offsets(type)) {
        if (type->id == LDX_TYPE_STRING)
            ldx_buffer_put(ctx, text, value.data, value.size);
        for (size_t at = 0; type->id != LDX_TYPE_STRING && at < value.size; at++)
            ldx_buffer_put_text(ctx, text, "%02x", value.data[at]);
        ldx_buffer_put_text(ctx, text, "%s", "");
        return;
    }
    ldx_int128 rank = ldx_value_rank(type, value.data);
    if (type->id == LDX_TYPE_BOOL) {
        ldx_buffer_put_text(ctx, text, rank ? "true" : "false");
    } else if (ldx_type_is_floating(type)) {
        put_floating(ctx, text, ldx_rank_to_double(type, rank), type->id != LDX_TYPE_DOUBLE);
    } else if (type->id == LDX_TYPE_DURATION) {
        put_decimal(ctx, text, rank, 3 * (int)type->unit);
        ldx_buffer_put_text(ctx, text, " seconds");
    } else if (ldx_literal_kind_of(type) == LDX_LITERAL_DECIMAL) {
        put_decimal(ctx, text, rank, type->id == LDX_TYPE_DECIMAL ? type->scale : 0);
    } else {
        ldx_temporal_put_text(ctx, text, type, (int64_t)rank);
    }
}
