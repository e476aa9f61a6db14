/* Making terms: constants, columns, and paths into them. */
#include "expr/evaluate.h"
#include "expr/temporal.h"

static const ldx_field ROW_ID = {.name = "_row_id", .id = -1, .type.id = LDX_TYPE_UINT64};

bool ldx_type_is_whole(const ldx_type *type) {
    return (type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_UINT64) ||
           (type->id == LDX_TYPE_DECIMAL && type->scale == 0);
}

bool ldx_types_match(const ldx_type *a, const ldx_type *b) {
    return (ldx_type_is_whole(a) && ldx_type_is_whole(b)) ||
           (ldx_type_is_ordered(a) && a->id == b->id &&
            (a->id != LDX_TYPE_DECIMAL || a->scale == b->scale) &&
            (!ldx_type_has_unit(a) || a->unit == b->unit));
}

static ldx_status keep(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *made,
                       const ldx_term **term) {
    *term = ldx_arena_copy(ctx, scope->arena, made, sizeof *made);
    return *term ? LDX_OK : LDX_NO_MEMORY;
}

/* ---- Constants ---- */

ldx_status ldx_term_of_literal(ldx_context *ctx, const ldx_expr_scope *scope, ldx_literal literal,
                               const ldx_term **term) {
    return keep(ctx, scope, &(ldx_term){.op = LDX_TERM_LITERAL, .literal = literal}, term);
}

ldx_status ldx_term_null(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term **term) {
    return ldx_term_of_literal(ctx, scope, (ldx_literal){.kind = LDX_LITERAL_NULL}, term);
}

ldx_status ldx_term_of_list(ldx_context *ctx, const ldx_expr_scope *scope, ldx_literal_list list,
                            const ldx_term **term) {
    ldx_term made = {.op = LDX_TERM_LIST,
                     .list = ldx_arena_copy(ctx, scope->arena, &list, sizeof list)};
    return made.list ? keep(ctx, scope, &made, term) : LDX_NO_MEMORY;
}

/* The array lies in the arena, and is never released. */
static ldx_status make_constant(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_type *type,
                                ldx_bytes value, const ldx_term **term) {
    struct {
        ldx_term term;
        ldx_array array;
        int64_t offsets[2];
    } *made = ldx_arena_alloc(ctx, scope->arena, 1, sizeof *made);
    uint8_t *bytes =
        ldx_arena_copy(ctx, scope->arena, value.size ? value.data : (const void *)"", value.size);
    if (!made || !bytes)
        return LDX_NO_MEMORY;
    made->term =
        (ldx_term){.op = LDX_TERM_CONSTANT, .type = *type, .constant = &made->array, .steps = 1};
    made->offsets[1] = (int64_t)value.size;
    made->array =
        (ldx_array){.type = &made->term.type,
                    .length = 1,
                    .offsets = {.data = (uint8_t *)made->offsets, .size = sizeof made->offsets},
                    .values = {.data = bytes, .size = value.size}};
    *term = &made->term;
    return LDX_OK;
}

/* The type that a literal has when it stands alone, with the coarsest unit that holds it. */
static ldx_type own_type(const ldx_literal *literal) {
    static const ldx_type_id ids[] = {
        [LDX_LITERAL_BOOL] = LDX_TYPE_BOOL,           [LDX_LITERAL_DECIMAL] = LDX_TYPE_DECIMAL,
        [LDX_LITERAL_DOUBLE] = LDX_TYPE_DOUBLE,       [LDX_LITERAL_STRING] = LDX_TYPE_STRING,
        [LDX_LITERAL_BINARY] = LDX_TYPE_BINARY,       [LDX_LITERAL_TIME] = LDX_TYPE_TIME,
        [LDX_LITERAL_TIMESTAMP] = LDX_TYPE_TIMESTAMP, [LDX_LITERAL_DURATION] = LDX_TYPE_DURATION};
    ldx_type type = {.id = literal->narrowed ? literal->narrowed : ids[literal->kind]};
    if (type.id == LDX_TYPE_DECIMAL) {
        if (literal->scale == 0 && literal->number == (int64_t)literal->number)
            return (ldx_type){.id = LDX_TYPE_INT64};
        if (literal->scale > LDX_DECIMAL_DIGITS)
            return (ldx_type){.id = LDX_TYPE_DOUBLE};
        type.precision = LDX_DECIMAL_DIGITS;
        type.scale = (int8_t)literal->scale;
    } else if (ldx_type_has_unit(&type)) {
        int digits = literal->scale;
        for (ldx_int128 rest = literal->number; digits > 0 && rest % 10 == 0; rest /= 10)
            digits--;
        type.unit = (ldx_time_unit)LDX_MIN((digits + 2) / 3, LDX_NANOS);
    }
    return type;
}

ldx_status ldx_term_give_type(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_type *like,
                              const ldx_term **term) {
    if ((*term)->op == LDX_TERM_LIST) {
        if (like && like->id == LDX_TYPE_LIST && (*term)->list->count == 0)
            return make_constant(ctx, scope, like, (ldx_bytes){0}, term);
        return ldx_fail(ctx, LDX_INVALID, "a list stands where a single value is needed");
    }
    if ((*term)->op != LDX_TERM_LITERAL)
        return LDX_OK;
    ldx_literal literal = (*term)->literal;
    if (literal.kind == LDX_LITERAL_STRING && like && ldx_type_is_ordered(like))
        LDX_TRY(ldx_literal_parse(ctx, ldx_literal_kind_of(like), literal.bytes, &literal));
    ldx_type type = own_type(&literal);
    if (ldx_type_has_offsets(&type))
        return make_constant(ctx, scope, &type, literal.bytes, term);
    ldx_int128 rank, least, most;
    bool exact;
    uint8_t value[LDX_WIDEST_VALUE];
    LDX_TRY(ldx_literal_rank(ctx, &literal, &type, &rank, &exact));
    ldx_type_ranks(&type, &least, &most);
    if (rank < least || rank > most)
        return ldx_fail(ctx, LDX_INVALID, "this value is too large to compute with");
    ldx_value_of_rank(&type, rank, value);
    return make_constant(ctx, scope, &type, (ldx_bytes){value, ldx_type_width(&type)}, term);
}

/* Computes a term that reads no column. */
static ldx_status fold(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *step,
                       const ldx_term **term) {
    ldx_term_values result = {0};
    ldx_literal literal = {.kind = LDX_LITERAL_NULL};
    ldx_status status = ldx_term_evaluate(ctx, &(ldx_term_input){.count = 1}, step, &result);
    if (status == LDX_OK && !ldx_array_is_null(result.array, 0)) {
        literal = ldx_literal_of_value(&step->type, ldx_array_value(result.array, 0));
        if (literal.bytes.data && !(literal.bytes.data = ldx_arena_copy(
                                        ctx, scope->arena, literal.bytes.data, literal.bytes.size)))
            status = LDX_NO_MEMORY;
    }
    ldx_array_release(&result.own);
    return status == LDX_OK ? ldx_term_of_literal(ctx, scope, literal, term) : status;
}

/* ---- Steps ---- */

ldx_status ldx_term_check_size(ldx_context *ctx, const ldx_term *term) {
    if (term->depth > LDX_EXPR_MAX_DEPTH)
        return ldx_fail(ctx, LDX_INVALID, "operators and functions nest more than %d deep",
                        LDX_EXPR_MAX_DEPTH);
    if (term->steps > LDX_TERM_MOST_STEPS)
        return ldx_fail(ctx, LDX_INVALID, "this value takes more than %d steps to compute",
                        LDX_TERM_MOST_STEPS);
    return LDX_OK;
}

static void count_in(ldx_term *whole, const ldx_term *part, size_t depth) {
    whole->reads_columns |= part->reads_columns;
    whole->depth = LDX_MAX(whole->depth, part->depth + depth);
    whole->steps += part->steps + 1;
}

ldx_status ldx_term_add(ldx_context *ctx, const ldx_expr_scope *scope, ldx_term step,
                        const ldx_term **term) {
    char type[LDX_TYPE_TEXT_SIZE];
    if (step.type.id == LDX_TYPE_NULL)
        return ldx_term_null(ctx, scope, term);
    if (step.type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "values of type %s cannot be read",
                        ldx_type_text(&step.type, type));
    for (size_t at = 0; at < LDX_COUNT_OF(step.arguments) && step.arguments[at]; at++)
        count_in(&step, step.arguments[at], 1);
    LDX_TRY(ldx_term_check_size(ctx, &step));
    return step.reads_columns ? keep(ctx, scope, &step, term) : fold(ctx, scope, &step, term);
}

static void count_tests(ldx_term *whole, const ldx_expr *expr, size_t depth) {
    if (ldx_expr_is_test(expr))
        count_in(whole, expr->subject, depth);
    for (const ldx_expr *child = expr->children; child; child = child->next)
        count_tests(whole, child, depth + 1);
}

ldx_status ldx_term_of_condition(ldx_context *ctx, const ldx_expr_scope *scope, ldx_expr *condition,
                                 const ldx_term **term) {
    ldx_term made = {.op = LDX_TERM_CONDITION, .type.id = LDX_TYPE_BOOL, .condition = condition};
    count_tests(&made, condition, 1);
    made.steps *= 2; /* once to find the rows where it is TRUE, and once for FALSE */
    return made.reads_columns ? keep(ctx, scope, &made, term) : fold(ctx, scope, &made, term);
}

ldx_status ldx_term_to_condition(ldx_context *ctx, const ldx_expr_scope *scope,
                                 const ldx_term *term, ldx_expr **condition) {
    static const ldx_literal truth = {.kind = LDX_LITERAL_BOOL, .number = 1};
    if (term->op == LDX_TERM_LITERAL)
        return ldx_expr_constant(ctx, scope, &term->literal, condition);
    if (term->type.id != LDX_TYPE_BOOL)
        return ldx_fail(ctx, LDX_INVALID, "a value alone is no condition; compare it with another");
    *condition = term->condition;
    return *condition ? LDX_OK : ldx_expr_compare(ctx, scope, term, LDX_EQUAL, &truth, condition);
}

/* ---- Columns and paths ---- */

static ldx_status make_column(ldx_context *ctx, const ldx_expr_scope *scope, size_t column,
                              const ldx_term **term) {
    const ldx_field *field = column == LDX_ROW_ID_COLUMN ? &ROW_ID : &scope->columns[column];
    char type[LDX_TYPE_TEXT_SIZE];
    if (field->type.id == LDX_TYPE_NULL)
        return ldx_term_null(ctx, scope, term);
    if (field->type.id == LDX_TYPE_UNSUPPORTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "column '%s' is of type %s, which cannot be read",
                        field->name, ldx_type_text(&field->type, type));
    ldx_term made = {.op = LDX_TERM_COLUMN,
                     .type = field->type,
                     .column = column,
                     .field = field,
                     .reads_columns = true,
                     .steps = 1};
    return keep(ctx, scope, &made, term);
}

ldx_status ldx_term_of_column(ldx_context *ctx, const ldx_expr_scope *scope, const char *name,
                              const ldx_term **term) {
    ldx_type row = {.child_count = scope->column_count, .children = scope->columns};
    size_t column = LDX_ROW_ID_COLUMN;
    if (!scope->has_row_ids || strcmp(name, ROW_ID.name) != 0 || ldx_type_field_by_name(&row, name))
        LDX_TRY(ldx_expr_find_column(ctx, scope, name, &column));
    return make_column(ctx, scope, column, term);
}

/* A struct's fields are columns of their own where the table numbers them. */
static ldx_status select_field(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *whole,
                               const ldx_term *key, const ldx_term **term) {
    const ldx_type *type = &whole->type;
    ldx_expr_scope fields = {.columns = type->children, .column_count = type->child_count};
    ldx_bytes text = key->literal.bytes;
    if (!ldx_term_is_text(key) || text.size == 0 || memchr(text.data, 0, text.size))
        return ldx_fail(ctx, LDX_INVALID, "a struct's field is chosen by its name");
    const char *name = ldx_arena_copy(ctx, scope->arena, text.data, text.size);
    size_t field;
    if (!name)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_expr_find_column(ctx, &fields, name, &field));
    if (whole->op == LDX_TERM_COLUMN && scope->paths)
        return make_column(ctx, scope, scope->paths[whole->column].first_field + field, term);
    ldx_term step = {.op = LDX_TERM_FIELD,
                     .type = type->children[field].type,
                     .arguments = {whole},
                     .variant = (int64_t)field};
    return ldx_term_add(ctx, scope, step, term);
}

static ldx_status select_entry(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *map,
                               const ldx_term *key, const ldx_term **term) {
    const ldx_field *pair = map->type.children->type.children;
    char types[2][LDX_TYPE_TEXT_SIZE];
    if (key->op == LDX_TERM_LITERAL && ldx_type_is_ordered(&pair[0].type)) {
        ldx_placed_literal placed;
        LDX_TRY(ldx_literal_place(ctx, scope->arena, &pair[0].type, &key->literal, &placed));
        if (placed.place != LDX_AT_VALUE)
            return ldx_term_null(ctx, scope, term);
        LDX_TRY(make_constant(ctx, scope, &pair[0].type, placed.value, &key));
    }
    LDX_TRY(ldx_term_give_type(ctx, scope, NULL, &key));
    if (!ldx_types_match(&pair[0].type, &key->type))
        return ldx_fail(ctx, LDX_INVALID, "a map whose keys are %s cannot be looked up by %s",
                        ldx_type_text(&pair[0].type, types[0]),
                        ldx_type_text(&key->type, types[1]));
    ldx_term step = {.op = LDX_TERM_ENTRY, .type = pair[1].type, .arguments = {map, key}};
    return ldx_term_add(ctx, scope, step, term);
}

static ldx_status select_element(ldx_context *ctx, const ldx_expr_scope *scope,
                                 const ldx_term *list, const ldx_term *key, const ldx_term **term) {
    LDX_TRY(ldx_term_give_type(ctx, scope, &(ldx_type){.id = LDX_TYPE_INT64}, &key));
    if (key->op != LDX_TERM_CONSTANT || key->type.id != LDX_TYPE_INT64)
        return ldx_fail(ctx, LDX_INVALID, "a list's element is chosen by a whole number, from 1");
    ldx_term step = {.op = LDX_TERM_ELEMENT,
                     .type = list->type.children->type,
                     .arguments = {list},
                     .variant = (int64_t)ldx_value_rank(&key->type, key->constant->values.data)};
    return ldx_term_add(ctx, scope, step, term);
}

ldx_status ldx_term_subscript(ldx_context *ctx, const ldx_expr_scope *scope, const ldx_term *whole,
                              const ldx_term *key, const ldx_term **term) {
    if (ldx_term_is_null(whole) || ldx_term_is_null(key))
        return ldx_term_null(ctx, scope, term);
    switch (whole->type.id) {
    case LDX_TYPE_STRUCT:
        return select_field(ctx, scope, whole, key, term);
    case LDX_TYPE_MAP:
        return select_entry(ctx, scope, whole, key, term);
    case LDX_TYPE_LIST:
        return select_element(ctx, scope, whole, key, term);
    default:
        return ldx_fail(ctx, LDX_INVALID, "'%.80s' has no fields or elements",
                        whole->field ? whole->field->name : "this value");
    }
}
