/* The layouts of the Arrow C data interface, as far as the library uses them. */
#include "arrow.h"

#include "console.h"

#include <math.h>
#include <string.h>

static void check_stream(row_reader *reader, int code) {
    console_clear_progress();
    if (code == 0)
        return;
    const char *message = reader->stream.get_last_error(&reader->stream);
    fail(EXIT_FAILURE, "%s", message ? message : strerror(code));
}

void row_reader_init(row_reader *reader, ldx_result *result) {
    ldx_error error;
    *reader = (row_reader){0};
    check(ldx_result_stream(result, &reader->stream, &error), &error);
    console_hold_stream(&reader->stream);
    check_stream(reader, reader->stream.get_schema(&reader->stream, &reader->schema));
}

bool row_reader_next(row_reader *reader, cell *row) {
    console_poll();
    while (reader->next == reader->batch.length) {
        if (reader->batch.release)
            reader->batch.release(&reader->batch);
        check_stream(reader, reader->stream.get_next(&reader->stream, &reader->batch));
        if (!reader->batch.release)
            return false;
        reader->next = 0;
    }
    *row = (cell){&reader->schema, &reader->batch, reader->batch.offset + reader->next++};
    return true;
}

void row_reader_release(row_reader *reader) {
    if (reader->batch.release)
        reader->batch.release(&reader->batch);
    reader->schema.release(&reader->schema);
    console_hold_stream(NULL);
    reader->stream.release(&reader->stream);
}

bool is_number_format(const char *format) { return strchr("cCsSiIlLefgd", format[0]) != NULL; }

bool cell_is_null(cell value) {
    if (value.schema->format[0] == 'n')
        return true;
    const uint8_t *validity = value.array->buffers[0];
    return validity && !(validity[value.at / 8] >> (value.at % 8) & 1);
}

static cell child_at(cell value, int64_t child, int64_t row) {
    const struct ArrowArray *array = value.array->children[child];
    return (cell){value.schema->children[child], array, array->offset + row};
}

cell cell_field(cell value, int64_t field) { return child_at(value, field, value.at); }

/* Where the value's items or bytes start. `fixed` is the length in its format, if it has one. */
static int64_t extent(cell value, const char *fixed, int64_t *count) {
    if (fixed) {
        *count = strtoll(fixed + 1, NULL, 10);
        return value.at * *count;
    }
    const int32_t *offsets = value.array->buffers[1];
    *count = offsets[value.at + 1] - offsets[value.at];
    return offsets[value.at];
}

cell cell_items(cell value, int64_t *count) {
    return child_at(value, 0, extent(value, strchr(value.schema->format, ':'), count));
}

const char *cell_bytes(cell value, size_t *size) {
    int64_t count, start = extent(value, strchr(value.schema->format, ':'), &count);
    *size = count;
    return count ? (const char *)value.array->buffers[value.array->n_buffers - 1] + start : "";
}

double cell_number(cell value) {
    return number_at(value.schema->format[0], value.array->buffers[1], value.at);
}

static double half_value(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? ldexp(fraction, -24)
                                       : ldexp(fraction + 1024, exponent - 25);
    return bits >> 15 ? -magnitude : magnitude;
}

double number_at(char format, const void *values, size_t at) {
    switch (format) {
    case 'c':
        return ((const int8_t *)values)[at];
    case 'C':
        return ((const uint8_t *)values)[at];
    case 's':
        return ((const int16_t *)values)[at];
    case 'S':
        return ((const uint16_t *)values)[at];
    case 'i':
        return ((const int32_t *)values)[at];
    case 'I':
        return ((const uint32_t *)values)[at];
    case 'l':
        return (double)((const int64_t *)values)[at];
    case 'L':
        return (double)((const uint64_t *)values)[at];
    case 'e':
        return half_value(((const uint16_t *)values)[at]);
    case 'f':
        return ((const float *)values)[at];
    case 'g':
        return ((const double *)values)[at];
    default:
        return NAN;
    }
}
