/* Arithmetic and comparisons on numbers and times. A result that its type cannot hold is NULL, and
 * so is an exact division by zero: an error would depend on which rows happen to be read. */
#include "expr/evaluate.h"
#include "expr/temporal.h"

#include <math.h>

enum { STEP_ROWS = 128 };

#define LOAD_AS(Type)                                                                              \
    for (size_t row = 0; row < rows.count; row++)                                                  \
    ranks[row] = LDX_BUFFER_ITEMS(&array->values, const Type)[first + row * values->step]

static void load_ranks(const ldx_term_values *values, ldx_range rows, ldx_int128 *ranks) {
    const ldx_array *array = values->array;
    size_t first = ldx_term_row(values, rows.first);
    bool is_signed = !ldx_type_is_unsigned(array->type) && !ldx_type_is_floating(array->type);
    size_t width = ldx_type_width(array->type);
    if (is_signed && width == sizeof(int64_t))
        LOAD_AS(int64_t);
    else if (is_signed && width == sizeof(int32_t))
        LOAD_AS(int32_t);
    else if (is_signed && width == sizeof(ldx_int128))
        LOAD_AS(ldx_int128);
    else
        for (size_t row = 0; row < rows.count; row++)
            ranks[row] = ldx_value_rank(array->type,
                                        array->values.data + (first + row * values->step) * width);
}

static void load_reals(const ldx_term_values *values, ldx_range rows, bool as_float,
                       double *reals) {
    const ldx_array *array = values->array;
    const ldx_type *type = array->type;
    if (type->id == LDX_TYPE_DOUBLE || type->id == LDX_TYPE_FLOAT) {
        for (size_t row = 0; row < rows.count; row++) {
            size_t at = ldx_term_row(values, rows.first + row);
            reals[row] = type->id == LDX_TYPE_DOUBLE ? LDX_BUFFER_ITEMS(&array->values, double)[at]
                                                     : LDX_BUFFER_ITEMS(&array->values, float)[at];
        }
    } else {
        ldx_int128 ranks[STEP_ROWS];
        double unit = pow(10, type->id == LDX_TYPE_DECIMAL ? type->scale : 0);
        load_ranks(values, rows, ranks);
        for (size_t row = 0; row < rows.count; row++)
            reals[row] = type->id == LDX_TYPE_HALF ? ldx_rank_to_double(type, ranks[row])
                                                   : (double)ranks[row] / unit;
    }
    for (size_t row = 0; as_float && row < rows.count; row++)
        reals[row] = (float)reals[row];
}

/* As everywhere, NaN equals itself and follows infinity. */
static int order_reals(double a, double b) {
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static double calculate_real(ldx_term_op op, double a, double b) {
    switch (op) {
    case LDX_TERM_ADD:
        return a + b;
    case LDX_TERM_SUBTRACT:
        return a - b;
    case LDX_TERM_MULTIPLY:
        return a * b;
    case LDX_TERM_DIVIDE:
    case LDX_TERM_DIVIDE_WHOLE:
        return a / b;
    case LDX_TERM_MODULO:
        return fmod(a, b);
    case LDX_TERM_ABS:
        return fabs(a);
    default:
        return a;
    }
}

static void evaluate_reals(const ldx_term *term, const ldx_term_values *arguments, ldx_range rows,
                           ldx_array *result) {
    double a[STEP_ROWS], b[STEP_ROWS] = {0};
    double *doubles = LDX_BUFFER_ITEMS(&result->values, double);
    float *floats = LDX_BUFFER_ITEMS(&result->values, float);
    load_reals(&arguments[0], rows, term->computed_as == LDX_TYPE_FLOAT, a);
    if (arguments[1].array)
        load_reals(&arguments[1], rows, term->computed_as == LDX_TYPE_FLOAT, b);
    for (size_t at = 0, row = rows.first; at < rows.count; at++, row++) {
        double value = calculate_real(term->op, a[at], b[at]);
        if (term->op == LDX_TERM_COMPARE)
            result->values.data[row] =
                ldx_comparison_holds((ldx_comparison)term->variant, order_reals(a[at], b[at]));
        else if (term->type.id == LDX_TYPE_FLOAT)
            floats[row] = (float)value;
        else
            doubles[row] = value;
        result->nulls.data[row] |= term->op == LDX_TERM_DIVIDE_WHOLE && b[at] == 0;
    }
}

static bool scale(ldx_int128 *value, ldx_int128 factor) {
    return factor == 1 || !__builtin_mul_overflow(*value, factor, value);
}

/* A value that overflows when it is scaled lies beyond the other, which is then not scaled. */
static int order_exactly(const ldx_term *term, ldx_int128 a, ldx_int128 b) {
    int a_sign = a < 0 ? -1 : 1, b_sign = b < 0 ? -1 : 1;
    if (!scale(&a, term->factors[0]))
        return a_sign;
    return scale(&b, term->factors[1]) ? (a > b) - (a < b) : -b_sign;
}

/* False if there is no result. */
static bool calculate_exactly(const ldx_term *term, ldx_int128 a, ldx_int128 b,
                              ldx_int128 *result) {
    if (term->op == LDX_TERM_COMPARE) {
        *result = ldx_comparison_holds((ldx_comparison)term->variant, order_exactly(term, a, b));
        return true;
    }
    if (!scale(&a, term->factors[0]) || !scale(&b, term->factors[1]))
        return false;
    switch (term->op) {
    case LDX_TERM_ADD:
        return !__builtin_add_overflow(a, b, result);
    case LDX_TERM_SUBTRACT:
        return !__builtin_sub_overflow(a, b, result);
    case LDX_TERM_MULTIPLY:
        return !__builtin_mul_overflow(a, b, result);
    case LDX_TERM_DIVIDE_WHOLE:
        if (b == -1) /* the one division that can overflow */
            return !__builtin_sub_overflow(0, a, result);
        *result = b == 0 ? 0 : a / b;
        return b != 0;
    case LDX_TERM_MODULO:
        *result = b == 0 || b == -1 ? 0 : a % b;
        return b != 0;
    case LDX_TERM_ABS:
        return !__builtin_mul_overflow(a, a < 0 ? -1 : 1, result);
    case LDX_TERM_ADD_MONTHS:
        return ldx_add_months(a, term->type.unit, term->variant, result);
    default:
        *result = a;
        return true;
    }
}

static void evaluate_exactly(const ldx_term *term, const ldx_term_values *arguments, ldx_range rows,
                             ldx_array *result) {
    ldx_int128 a[STEP_ROWS], b[STEP_ROWS] = {0}, least, most;
    size_t width = ldx_type_width(&term->type);
    ldx_type_ranks(&term->type, &least, &most);
    load_ranks(&arguments[0], rows, a);
    if (arguments[1].array)
        load_ranks(&arguments[1], rows, b);
    for (size_t at = 0, row = rows.first; at < rows.count; at++, row++) {
        ldx_int128 value = 0;
        bool exists = calculate_exactly(term, a[at], b[at], &value);
        result->nulls.data[row] |= !exists || value < least || value > most;
        /* Always the whole of it, which is faster; the next value overwrites the rest. */
        memcpy(result->values.data + row * width, &value, sizeof value);
    }
}

ldx_status ldx_evaluate_numbers(ldx_context *ctx, const ldx_term *term,
                                const ldx_term_values *arguments, size_t count, ldx_array *result) {
    size_t size = count * ldx_type_width(&term->type);
    LDX_TRY(ldx_buffer_reserve(ctx, &result->values, size + LDX_WIDEST_VALUE));
    LDX_TRY(ldx_buffer_resize(ctx, &result->nulls, count));
    result->values.size = size;
    result->length = count;
    for (size_t row = 0; row < count; row++)
        result->nulls.data[row] =
            ldx_term_row_is_null(&arguments[0], row) || ldx_term_row_is_null(&arguments[1], row);
    for (size_t first = 0; first < count; first += STEP_ROWS) {
        ldx_range rows = {.first = first, .count = LDX_MIN(count - first, STEP_ROWS)};
        if (term->computed_as == LDX_TYPE_DECIMAL)
            evaluate_exactly(term, arguments, rows, result);
        else
            evaluate_reals(term, arguments, rows, result);
    }
    return LDX_OK;
}
