#include "columns.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_ARRAY = 100000, MOST_DIGITS = 38 };

typedef struct form {
    const char *format; /* one that ends in a colon may go on */
    duck_type_id id;
    uint8_t width; /* in Arrow, of values that are copied as they are */
} form;

static const form *form_of(const struct ArrowSchema *field) {
    static const form forms[] = {{"i", DUCK_INTEGER, 4},
                                 {"L", DUCK_UBIGINT, 8},
                                 {"f", DUCK_FLOAT, 4},
                                 {"l", DUCK_BIGINT, 8},
                                 {"g", DUCK_DOUBLE, 8},
                                 {"c", DUCK_TINYINT, 1},
                                 {"s", DUCK_SMALLINT, 2},
                                 {"C", DUCK_UTINYINT, 1},
                                 {"S", DUCK_USMALLINT, 2},
                                 {"I", DUCK_UINTEGER, 4},
                                 {"u", DUCK_VARCHAR},
                                 {"z", DUCK_BLOB},
                                 {"w:", DUCK_BLOB},
                                 {"b", DUCK_BOOLEAN},
                                 {"e", DUCK_FLOAT},
                                 {"n", DUCK_INTEGER},
                                 {"d:", DUCK_DECIMAL},
                                 {"+l", DUCK_LIST},
                                 {"+w:", DUCK_ARRAY},
                                 {"+m", DUCK_MAP},
                                 {"+s", DUCK_STRUCT},
                                 {"tdD", DUCK_DATE, 4},
                                 {"tts", DUCK_TIME},
                                 {"ttm", DUCK_TIME},
                                 {"ttu", DUCK_TIME, 8},
                                 {"ttn", DUCK_TIME_NS, 8},
                                 {"tss:", DUCK_TIMESTAMP_S, 8},
                                 {"tsm:", DUCK_TIMESTAMP_MS, 8},
                                 {"tsu:", DUCK_TIMESTAMP, 8},
                                 {"tsn:", DUCK_TIMESTAMP_NS, 8},
                                 {"tDs", DUCK_INTERVAL},
                                 {"tDm", DUCK_INTERVAL},
                                 {"tDu", DUCK_INTERVAL},
                                 {"tDn", DUCK_INTERVAL}};
    static const form instant = {"", DUCK_TIMESTAMP_TZ};
    size_t size = strcspn(field->format, ":") + 1;
    if (strncmp(field->format, "ts", 2) == 0 && field->format[size])
        return &instant;
    for (size_t at = 0; at < sizeof forms / sizeof *forms; at++)
        if (strncmp(forms[at].format, field->format, size) == 0)
            return &forms[at];
    return NULL;
}

/* Such as the 4 of "+w:4". */
static long number_after(const struct ArrowSchema *field, char mark) {
    return strtol(strchr(field->format, mark) + 1, NULL, 10);
}

/* ---- Types ---- */

static duck_type nested_type(const struct ArrowSchema *field, duck_type_id id) {
    const struct ArrowSchema *parent = id == DUCK_MAP ? field->children[0] : field;
    size_t count = (size_t)parent->n_children, made = 0;
    duck_type *types = calloc(count + 1, sizeof(duck_type)), type = NULL;
    const char **names = calloc(count + 1, sizeof *names);
    for (; types && names && made < count && (types[made] = column_type(parent->children[made]));
         made++)
        names[made] = parent->children[made]->name;
    if (made == count && count > 0) {
        if (id == DUCK_STRUCT)
            type = duck.create_struct_type(types, names, count);
        else if (id == DUCK_MAP)
            type = duck.create_map_type(types[0], types[1]);
        else if (id == DUCK_LIST)
            type = duck.create_list_type(types[0]);
        else if (number_after(field, ':') < LONGEST_ARRAY)
            type = duck.create_array_type(types[0], number_after(field, ':'));
    }
    while (made > 0)
        duck.destroy_logical_type(&types[--made]);
    free(types);
    free(names);
    return type;
}

duck_type column_type(const struct ArrowSchema *field) {
    const form *found = form_of(field);
    if (!found)
        return NULL;
    if (field->format[0] == '+')
        return nested_type(field, found->id);
    if (found->id != DUCK_DECIMAL)
        return duck.create_logical_type(found->id);
    long precision = number_after(field, ':'), scale = number_after(field, ',');
    return precision > 0 && precision <= MOST_DIGITS && scale >= 0 && scale <= precision
               ? duck.create_decimal_type(precision, scale)
               : NULL;
}

bool column_types_equal(const struct ArrowSchema *a, const struct ArrowSchema *b) {
    bool equal = strcmp(a->format, b->format) == 0 && strcmp(a->name, b->name) == 0 &&
                 a->n_children == b->n_children;
    for (int64_t at = 0; equal && at < a->n_children; at++)
        equal = column_types_equal(a->children[at], b->children[at]);
    return equal;
}

/* ---- Values ---- */

/* Rows of an Arrow array, with `first` counted from the start of its buffers. */
typedef struct slice {
    const struct ArrowSchema *field;
    const struct ArrowArray *array;
    size_t first, count;
} slice;

static bool bit_at(const void *bits, size_t at) {
    return ((const uint8_t *)bits)[at / 8] >> (at % 8) & 1;
}

static bool is_null(slice rows, size_t row) {
    return rows.field->format[0] == 'n' ||
           (rows.array->buffers[0] && !bit_at(rows.array->buffers[0], rows.first + row));
}

void column_set_null(duck_vector vector, size_t row) {
    duck.vector_ensure_validity_writable(vector);
    duck.vector_get_validity(vector)[row / 64] &= ~(UINT64_C(1) << (row % 64));
}

/* DuckDB expects all that lies under a null struct or array to be null too. */
static void set_null_deeply(duck_vector vector, const struct ArrowSchema *field, size_t row) {
    column_set_null(vector, row);
    if (strcmp(field->format, "+s") == 0)
        for (int64_t at = 0; at < field->n_children; at++)
            set_null_deeply(duck.struct_vector_get_child(vector, at), field->children[at], row);
    if (strncmp(field->format, "+w", 2) == 0)
        for (size_t at = 0, length = number_after(field, ':'); at < length; at++)
            set_null_deeply(duck.array_vector_get_child(vector), field->children[0],
                            row * length + at);
}

static float from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31 ? (fraction ? NAN : INFINITY)
                 : exponent     ? ldexpf((float)(1024 + fraction), exponent - 25)
                                : ldexpf((float)fraction, -24);
    return bits >> 15 ? -size : size;
}

/* DuckDB has these in microseconds alone. */
static bool copy_times(void *to, duck_type_id id, slice rows, ldx_error *error) {
    const void *values = rows.array->buffers[1];
    char unit = rows.field->format[2];
    int64_t factor = unit == 's' ? 1000000 : unit == 'm' ? 1000 : 1;
    for (size_t row = 0; row < rows.count; row++) {
        int64_t time = id == DUCK_TIME ? ((const int32_t *)values)[rows.first + row]
                                       : ((const int64_t *)values)[rows.first + row];
        if (__builtin_mul_overflow(unit == 'n' ? time / 1000 : time, factor, &time) &&
            !is_null(rows, row))
            return refuse(error, "'%s' holds a time beyond DuckDB's range", rows.field->name);
        if (id == DUCK_INTERVAL)
            ((duck_interval *)to)[row] = (duck_interval){.micros = time};
        else
            ((int64_t *)to)[row] = time;
    }
    return true;
}

static bool copy_strings(duck_vector vector, slice rows, ldx_error *error) {
    char format = rows.field->format[0];
    size_t width = format == 'w' ? number_after(rows.field, ':') : 0;
    const int32_t *offsets = rows.array->buffers[1];
    const char *bytes = rows.array->buffers[width ? 1 : 2];
    for (size_t row = 0, at = rows.first; row < rows.count; row++, at++) {
        size_t size = width ? width : (size_t)(offsets[at + 1] - offsets[at]);
        const char *value = size ? bytes + (width ? at * width : (size_t)offsets[at]) : "";
        duck_handle fault = format == 'u' ? duck.valid_utf8_check(value, size) : NULL;
        if (fault) {
            duck.destroy_error_data(&fault);
            return refuse(error, "'%s' holds text that is not UTF-8", rows.field->name);
        }
        duck.unsafe_vector_assign_string_element_len(vector, row, value, size);
    }
    return true;
}

static bool copy_lists(duck_vector vector, slice rows, ldx_error *error) {
    const int32_t *offsets = (const int32_t *)rows.array->buffers[1] + rows.first;
    size_t items = offsets[rows.count] - offsets[0];
    if (duck.list_vector_reserve(vector, items) != 0 ||
        duck.list_vector_set_size(vector, items) != 0)
        return out_of_memory(error);
    duck_list *spans = duck.vector_get_data(vector);
    for (size_t row = 0; row < rows.count; row++)
        spans[row] = (duck_list){offsets[row] - offsets[0], offsets[row + 1] - offsets[row]};
    return column_copy(duck.list_vector_get_child(vector), rows.field->children[0],
                       rows.array->children[0], offsets[0], items, error);
}

static bool copy_nested(duck_vector vector, duck_type_id id, slice rows, ldx_error *error) {
    if (id == DUCK_LIST || id == DUCK_MAP)
        return copy_lists(vector, rows, error);
    size_t length = id == DUCK_ARRAY ? number_after(rows.field, ':') : 1;
    for (int64_t at = 0; at < rows.field->n_children; at++)
        if (!column_copy(id == DUCK_ARRAY ? duck.array_vector_get_child(vector)
                                          : duck.struct_vector_get_child(vector, at),
                         rows.field->children[at], rows.array->children[at], rows.first * length,
                         rows.count * length, error))
            return false;
    return true;
}

static bool copy_values(duck_vector vector, slice rows, ldx_error *error) {
    const form *found = form_of(rows.field);
    char format = rows.field->format[0];
    if (format == 'n')
        return true;
    if (format == '+')
        return copy_nested(vector, found->id, rows, error);
    if (found->id == DUCK_VARCHAR || found->id == DUCK_BLOB)
        return copy_strings(vector, rows, error);
    void *to = duck.vector_get_data(vector);
    const char *from = rows.array->buffers[1];
    if (found->width) {
        memcpy(to, from + rows.first * found->width, rows.count * found->width);
    } else if (format == 'd') { /* the low bytes of 16, as many as the precision needs */
        long digits = number_after(rows.field, ':');
        size_t width = digits <= 4 ? 2 : digits <= 9 ? 4 : digits <= 18 ? 8 : 16;
        for (size_t row = 0; row < rows.count; row++)
            memcpy((char *)to + row * width, from + (rows.first + row) * 16, width);
    } else if (format == 'b') {
        for (size_t row = 0; row < rows.count; row++)
            ((bool *)to)[row] = bit_at(from, rows.first + row);
    } else if (format == 'e') {
        for (size_t row = 0; row < rows.count; row++)
            ((float *)to)[row] = from_half(((const uint16_t *)from)[rows.first + row]);
    } else {
        return copy_times(to, found->id, rows, error);
    }
    return true;
}

bool column_copy(duck_vector vector, const struct ArrowSchema *field,
                 const struct ArrowArray *array, size_t first, size_t count, ldx_error *error) {
    slice rows = {.field = field, .array = array, .first = first + array->offset, .count = count};
    if (count > 0 && !copy_values(vector, rows, error))
        return false;
    for (size_t row = 0; (array->null_count != 0 || field->format[0] == 'n') && row < count; row++)
        if (is_null(rows, row))
            set_null_deeply(vector, field, row);
    return true;
}
