/* The types that arithmetic, comparisons and coalesce work in. As in DuckDB, a float wins over an
 * exact number and a double over both. Exact numbers and times are computed in 128 bits. */
#include "expr/temporal.h"
#include "expr/term.h"

static const ldx_type DOUBLE = {.id = LDX_TYPE_DOUBLE};

static bool is_number(const ldx_type *type) {
    return type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_DECIMAL;
}

static bool is_instant(const ldx_type *type) {
    return type->id == LDX_TYPE_DATE || type->id == LDX_TYPE_TIMESTAMP;
}

static bool is_duration(const ldx_type *type) { return type->id == LDX_TYPE_DURATION; }

/* After the point; for times, that of seconds. */
static int digits_of(const ldx_type *type) {
    return type->id == LDX_TYPE_DECIMAL ? type->scale
           : ldx_type_has_unit(type)    ? 3 * (int)type->unit
                                        : 0;
}

static ldx_type decimal_type(int scale) {
    if (scale > LDX_DECIMAL_DIGITS || scale < 0)
        return DOUBLE;
    return (ldx_type){
        .id = LDX_TYPE_DECIMAL, .precision = LDX_DECIMAL_DIGITS, .scale = (int8_t)scale};
}

static ldx_type time_type(ldx_type_id id, const ldx_type *a, const ldx_type *b) {
    return (ldx_type){.id = id, .unit = (ldx_time_unit)(LDX_MAX(digits_of(a), digits_of(b)) / 3)};
}

static ldx_type common_number(const ldx_type *a, const ldx_type *b) {
    if (a->id == LDX_TYPE_DOUBLE || b->id == LDX_TYPE_DOUBLE || digits_of(a) < 0 ||
        digits_of(b) < 0)
        return DOUBLE;
    if (ldx_type_is_floating(a) || ldx_type_is_floating(b))
        return (ldx_type){.id = LDX_TYPE_FLOAT};
    return decimal_type(LDX_MAX(digits_of(a), digits_of(b)));
}

/* The type that holds the values of both; LDX_TYPE_UNSUPPORTED if there is none. */
static ldx_type common_type(const ldx_type *a, const ldx_type *b) {
    if (is_number(a) && is_number(b))
        return common_number(a, b);
    if (ldx_type_equal(a, b) || (ldx_type_is_ordered(a) && a->id == b->id && !ldx_type_has_unit(a)))
        return *a;
    if (is_instant(a) && is_instant(b))
        return time_type(LDX_TYPE_TIMESTAMP, a, b);
    return a->id == b->id && ldx_type_has_unit(a) ? time_type(a->id, a, b) : (ldx_type){0};
}

/* A step whose arguments are brought to the unit of `shared`, if that is given. */
static ldx_status add_step(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                           const ldx_type *shared, const ldx_term **term) {
    const ldx_type *works_in = shared ? shared : &step.type;
    step.computed_as = ldx_type_is_floating(works_in) ? works_in->id : LDX_TYPE_DECIMAL;
    for (size_t at = 0; at < LDX_COUNT_OF(step.factors); at++) {
        step.factors[at] = 1;
        if (!shared || !step.arguments[at] || step.computed_as != LDX_TYPE_DECIMAL)
            continue;
        const ldx_type *own = &step.arguments[at]->type;
        if (own->id == LDX_TYPE_DATE && shared->id != LDX_TYPE_DATE)
            step.factors[at] = LDX_DAY_SECONDS;
        for (int digit = digits_of(own); digit < digits_of(shared); digit++)
            step.factors[at] *= 10;
    }
    return ldx_term_add(ctx, scope, step, term);
}

static ldx_status refuse_types(ldx_context *ctx, const char *verb, const ldx_term *left,
                               const ldx_term *right) {
    char types[2][LDX_TYPE_TEXT_SIZE];
    return ldx_fail(ctx, LDX_INVALID, "values of type %s and %s cannot be %s",
                    ldx_type_text(&left->type, types[0]), ldx_type_text(&right->type, types[1]),
                    verb);
}

/* ---- Arithmetic ---- */

/* Text in a calculation, such as a parameter's, is whichever of these it reads as. */
static ldx_status read_text(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term **term) {
    static const ldx_literal_kind kinds[] = {LDX_LITERAL_DECIMAL, LDX_LITERAL_TIMESTAMP,
                                             LDX_LITERAL_DURATION};
    if (!ldx_term_is_text(*term))
        return LDX_OK;
    ldx_bytes text = (*term)->literal.bytes;
    ldx_literal literal;
    for (size_t at = 0; at < LDX_COUNT_OF(kinds); at++) {
        if (ldx_literal_parse(ctx, kinds[at], text, &literal) != LDX_OK)
            continue;
        if (kinds[at] == LDX_LITERAL_TIMESTAMP && !memchr(text.data, ':', text.size))
            literal.narrowed = LDX_TYPE_DATE;
        return ldx_term_of_literal(ctx, scope, literal, term);
    }
    return ldx_fail(ctx, LDX_INVALID, "'%.*s' is no number, timestamp or interval",
                    (int)LDX_MIN(text.size, 60), text.size > 0 ? (const char *)text.data : "");
}

static bool has_months(const ldx_term *term) {
    return term->op == LDX_TERM_LITERAL && term->literal.months != 0;
}

/* An interval with months, whose length depends on the date. Leaves in `*interval` what is left to
 * add to `*left`. */
static ldx_status add_months(ldx_context *ctx, const ldx_expr_scope *scope, int sign,
                             const ldx_term **left, const ldx_term **interval) {
    ldx_literal rest = (*interval)->literal;
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, left));
    if (!is_instant(&(*left)->type))
        return ldx_fail(ctx, LDX_INVALID, "months can only be added to a date or a timestamp");
    ldx_term step = {.op = LDX_TERM_ADD_MONTHS,
                     .type = time_type(LDX_TYPE_TIMESTAMP, &(*left)->type, &(*left)->type),
                     .arguments = {*left},
                     .variant = (int64_t)sign * rest.months};
    LDX_TRY(add_step(ctx, scope, step, &step.type, left));
    rest.months = 0;
    return ldx_term_of_literal(ctx, scope, rest, interval);
}

static ldx_status multiply_months(ldx_context *ctx, const ldx_expr_scope *scope,
                                  const ldx_term *times, const ldx_term *interval,
                                  const ldx_term **term) {
    ldx_literal product = interval->literal;
    ldx_int128 by = times->literal.number;
    if (times->op != LDX_TERM_LITERAL || times->literal.kind != LDX_LITERAL_DECIMAL ||
        times->literal.scale != 0 || __builtin_mul_overflow(product.months, by, &product.months) ||
        __builtin_mul_overflow(product.number, by, &product.number))
        return ldx_fail(ctx, LDX_INVALID,
                        "months can only be multiplied by a small, constant whole number");
    return ldx_term_of_literal(ctx, scope, product, term);
}

static ldx_status calculate_numbers(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                                    const ldx_term **term) {
    const ldx_type *a = &step.arguments[0]->type, *b = &step.arguments[1]->type;
    step.type = common_number(a, b);
    if (step.type.id != LDX_TYPE_DECIMAL)
        return add_step(ctx, scope, step, NULL, term);
    if (step.op == LDX_TERM_DIVIDE || (step.op == LDX_TERM_DIVIDE_WHOLE && step.type.scale > 0))
        step.type = DOUBLE;
    if (step.op == LDX_TERM_MULTIPLY)
        step.type = decimal_type(digits_of(a) + digits_of(b));
    return add_step(ctx, scope, step, step.op == LDX_TERM_MULTIPLY ? NULL : &step.type, term);
}

static ldx_status calculate_times(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                                  const ldx_term **term) {
    static const char *const verbs[] = {"added", "subtracted", "multiplied"};
    const ldx_type *a = &step.arguments[0]->type, *b = &step.arguments[1]->type;
    bool adds = step.op == LDX_TERM_ADD, subtracts = step.op == LDX_TERM_SUBTRACT;
    if (subtracts && a->id == LDX_TYPE_DATE && b->id == LDX_TYPE_DATE) {
        step.type.id = LDX_TYPE_INT64;
        return add_step(ctx, scope, step, NULL, term);
    }
    if (((adds || subtracts) && a->id == LDX_TYPE_DATE && ldx_type_is_whole(b)) ||
        (adds && ldx_type_is_whole(a) && b->id == LDX_TYPE_DATE)) {
        step.type.id = LDX_TYPE_DATE;
        return add_step(ctx, scope, step, NULL, term);
    }
    if (step.op == LDX_TERM_MULTIPLY &&
        (is_duration(a) ? ldx_type_is_whole(b) : ldx_type_is_whole(a) && is_duration(b))) {
        step.type = time_type(LDX_TYPE_DURATION, a, b);
        return add_step(ctx, scope, step, NULL, term);
    }
    if (((adds || subtracts) && is_instant(a) && is_duration(b)) ||
        (adds && is_duration(a) && is_instant(b)))
        step.type = time_type(LDX_TYPE_TIMESTAMP, a, b);
    else if (((adds || subtracts) && is_duration(a) && is_duration(b)) ||
             (subtracts && is_instant(a) && is_instant(b)))
        step.type = time_type(LDX_TYPE_DURATION, a, b);
    else
        return refuse_types(
            ctx, step.op <= LDX_TERM_MULTIPLY ? verbs[step.op - LDX_TERM_ADD] : "divided",
            step.arguments[0], step.arguments[1]);
    return add_step(ctx, scope, step, &step.type, term);
}

ldx_status ldx_term_calculate(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term_op op,
                              const ldx_term *left, const ldx_term *right, const ldx_term **term) {
    LDX_TRY(read_text(ctx, scope, &left));
    LDX_TRY(read_text(ctx, scope, &right));
    if (has_months(left) && !has_months(right) && (op == LDX_TERM_ADD || op == LDX_TERM_MULTIPLY))
        return ldx_term_calculate(ctx, scope, op, right, left, term);
    if (has_months(right) && !ldx_term_is_null(left)) {
        if (op == LDX_TERM_MULTIPLY)
            return multiply_months(ctx, scope, left, right, term);
        if (op == LDX_TERM_ADD || op == LDX_TERM_SUBTRACT)
            LDX_TRY(add_months(ctx, scope, op == LDX_TERM_ADD ? 1 : -1, &left, &right));
    }
    if (ldx_term_is_null(left) || ldx_term_is_null(right))
        return ldx_term_null(ctx, scope, term);
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &left));
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &right));
    ldx_term step = {.op = op, .arguments = {left, right}};
    return is_number(&left->type) && is_number(&right->type)
               ? calculate_numbers(ctx, scope, step, term)
               : calculate_times(ctx, scope, step, term);
}

ldx_status ldx_term_negate(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                           const ldx_term **term) {
    ldx_literal number = value->literal;
    if (value->op == LDX_TERM_LITERAL &&
        (number.kind == LDX_LITERAL_DECIMAL || number.kind == LDX_LITERAL_DOUBLE) &&
        !__builtin_sub_overflow(0, number.number, &number.number)) {
        number.real = -number.real; /* which keeps every digit, however many */
        return ldx_term_of_literal(ctx, scope, number, term);
    }
    const ldx_term *minus_one;
    LDX_TRY(ldx_term_of_literal(
        ctx, scope, (ldx_literal){.kind = LDX_LITERAL_DECIMAL, .number = -1}, &minus_one));
    return ldx_term_calculate(ctx, scope, LDX_TERM_MULTIPLY, minus_one, value, term);
}

/* A step on one number, which gives `type`, or without one the number's widest. */
static ldx_status apply_to_number(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                                  const ldx_term **term) {
    const ldx_term **value = &step.arguments[0];
    char type[LDX_TYPE_TEXT_SIZE];
    if (ldx_term_is_null(*value))
        return ldx_term_null(ctx, scope, term);
    LDX_TRY(ldx_term_give_type(ctx, scope, &DOUBLE, value));
    if (!is_number(&(*value)->type))
        return ldx_fail(ctx, LDX_INVALID, "a number is needed, not a value of type %s",
                        ldx_type_text(&(*value)->type, type));
    if (!step.type.id)
        step.type = common_number(&(*value)->type, &(*value)->type);
    return add_step(ctx, scope, step, NULL, term);
}

ldx_status ldx_term_abs(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *value,
                        const ldx_term **term) {
    return apply_to_number(ctx, scope, (ldx_term){.op = LDX_TERM_ABS, .arguments = {value}}, term);
}

ldx_status ldx_term_to_floating(ldx_context *ctx, const ldx_expr_scope *scope,
                                const ldx_term *value, ldx_type_id type, const ldx_term **term) {
    ldx_term step = {.op = LDX_TERM_CAST, .type.id = type, .arguments = {value}};
    return apply_to_number(ctx, scope, step, term);
}

/* ---- Two values of one sort ---- */

static ldx_status convert(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_type *type,
                          const ldx_term **term) {
    if (ldx_type_width(type) == 0 || ldx_type_equal(type, &(*term)->type))
        return LDX_OK;
    ldx_term step = {.op = LDX_TERM_CAST, .type = *type, .arguments = {*term}, .steps = 1};
    /* So that a constant is not folded back into a literal, which has no type. */
    step.reads_columns = true;
    return add_step(ctx, scope, step, type, term);
}

ldx_status ldx_term_coalesce(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *first,
                             const ldx_term *second, const ldx_term **term) {
    if (!first->reads_columns || ldx_term_is_null(second)) {
        *term = ldx_term_is_null(first) ? second : first;
        return LDX_OK;
    }
    LDX_TRY(ldx_term_give_type(ctx, scope, &first->type, &second));
    ldx_type type = common_type(&first->type, &second->type);
    if (!type.id)
        return refuse_types(ctx, "given to one coalesce", first, second);
    LDX_TRY(convert(ctx, scope, &type, &first));
    LDX_TRY(convert(ctx, scope, &type, &second));
    ldx_term step = {.op = LDX_TERM_COALESCE, .type = type, .arguments = {first, second}};
    return ldx_term_add(ctx, scope, step, term);
}

ldx_status ldx_term_compare(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *left,
                            ldx_comparison comparison, const ldx_term *right,
                            const ldx_term **term) {
    ldx_type shared = common_type(&left->type, &right->type);
    if (!ldx_type_is_ordered(&shared))
        return refuse_types(ctx, "compared; text goes in single quotes", left, right);
    ldx_term step = {.op = LDX_TERM_COMPARE,
                     .type.id = LDX_TYPE_BOOL,
                     .arguments = {left, right},
                     .variant = comparison};
    return ldx_type_has_offsets(&shared) ? ldx_term_add(ctx, scope, step, term)
                                         : add_step(ctx, scope, step, &shared, term);
}
