/* Numbers keep every digit that tells them apart, times are ISO 8601, and binaries are hex. */
#include "output/value.h"

#include "console.h"
#include "output/text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <time.h>

enum { SECONDS_A_DAY = 86400 };

static int64_t integer_of(cell value) {
    const char *format = value.schema->format;
    const void *values = value.array->buffers[1];
    bool is_narrow_time =
        !strcmp(format, "tdD") || !strcmp(format, "tts") || !strcmp(format, "ttm");
    if (is_narrow_time)
        return ((const int32_t *)values)[value.at];
    return strchr("lLt", *format) ? ((const int64_t *)values)[value.at]
                                  : (int64_t)cell_number(value);
}

/* The fewest digits that read back as the same number. */
static void put_float(FILE *stream, double number, bool is_double) {
    if (!isfinite(number)) {
        fputs(isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity", stream);
        return;
    }
    char text[32];
    for (int digits = is_double ? DBL_DIG : FLT_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if ((is_double ? strtod(text, NULL) : strtof(text, NULL)) == number)
            break;
    }
    fputs(text, stream);
    if (!strpbrk(text, ".e"))
        fputs(".0", stream);
}

static void put_decimal(FILE *stream, cell value) {
    __extension__ unsigned __int128 magnitude;
    memcpy(&magnitude, (const char *)value.array->buffers[1] + value.at * sizeof magnitude,
           sizeof magnitude);
    if (magnitude >> 127) {
        fputc('-', stream);
        magnitude = -magnitude;
    }
    long scale = strtol(strchr(value.schema->format, ',') + 1, NULL, 10), count = 0;
    char digits[INT8_MAX + 1];
    do {
        digits[count++] = (char)('0' + magnitude % 10);
        magnitude /= 10;
    } while (magnitude || count <= scale);
    while (count--) {
        fputc(digits[count], stream);
        if (count && count == scale)
            fputc('.', stream);
    }
    if (scale < 0)
        fprintf(stream, "e%ld", -scale);
}

static int fraction_digits(char unit) {
    return unit == 'm' ? 3 : unit == 'u' ? 6 : unit == 'n' ? 9 : 0;
}

static int64_t units_a_second(char unit) { return llround(pow(10, fraction_digits(unit))); }

static void put_fraction(FILE *stream, int64_t fraction, char unit) {
    if (fraction)
        fprintf(stream, ".%0*" PRId64, fraction_digits(unit), fraction);
}

static void put_duration(FILE *stream, int64_t units, char unit) {
    imaxdiv_t parts = imaxdiv(units, units_a_second(unit));
    uint64_t seconds = parts.quot < 0 ? -(uint64_t)parts.quot : (uint64_t)parts.quot;
    fprintf(stream, "%sPT%" PRIu64, units < 0 ? "-" : "", seconds);
    put_fraction(stream, imaxabs(parts.rem), unit);
    fputc('S', stream);
}

/* Formats are "tdD" (date), "tt" and a unit (time), or "ts", a unit, a colon and a zone. */
static void put_calendar(FILE *stream, int64_t units, const char *format) {
    char kind = format[1], unit = format[2];
    imaxdiv_t parts = imaxdiv(kind == 'd' ? units * SECONDS_A_DAY : units, units_a_second(unit));
    if (parts.rem < 0)
        parts = (imaxdiv_t){.quot = parts.quot - 1, .rem = parts.rem + units_a_second(unit)};
    struct tm fields;
    if (!gmtime_r(&(time_t){parts.quot}, &fields)) {
        fprintf(stream, "%" PRId64, units);
        return;
    }
    long year = fields.tm_year + 1900L;
    if (kind != 't')
        fprintf(stream, "%s%04ld-%02d-%02d%s", year < 0 ? "-" : "", labs(year), fields.tm_mon + 1,
                fields.tm_mday, kind == 's' ? "T" : "");
    if (kind != 'd')
        fprintf(stream, "%02d:%02d:%02d", fields.tm_hour, fields.tm_min, fields.tm_sec);
    put_fraction(stream, parts.rem, unit);
    if (kind == 's' && format[4])
        fputc('Z', stream);
}

static void put_bytes(FILE *stream, cell value) {
    size_t size;
    const char *bytes = cell_bytes(value, &size);
    if (value.schema->format[0] == 'u') {
        fwrite(bytes, 1, size, stream);
        return;
    }
    fputs("0x", stream);
    for (size_t i = 0; i < size; i++) {
        putc_unlocked("0123456789abcdef"[(unsigned char)bytes[i] >> 4], stream);
        putc_unlocked("0123456789abcdef"[bytes[i] & 15], stream);
    }
}

static void put_struct(FILE *stream, cell value) {
    fputc('{', stream);
    for (int64_t i = 0; i < value.schema->n_children; i++) {
        cell field = cell_field(value, i);
        fputs(i ? "," : "", stream);
        put_json_string(stream, field.schema->name, strlen(field.schema->name));
        fputc(':', stream);
        put_json(stream, field);
    }
    fputc('}', stream);
}

static void put_list(FILE *stream, cell value) {
    int64_t count;
    cell item = cell_items(value, &count);
    fputc('[', stream);
    for (int64_t i = 0; i < count; i++, item.at++) {
        fputs(i ? "," : "", stream);
        put_json(stream, item);
    }
    fputc(']', stream);
}

static void put_map(FILE *stream, cell value) {
    int64_t count;
    scratch key = {0};
    cell entry = cell_items(value, &count);
    fputc('{', stream);
    for (int64_t i = 0; i < count; i++, entry.at++) {
        put_plain(scratch_begin(&key), cell_field(entry, 0));
        scratch_end(&key);
        fputs(i ? "," : "", stream);
        put_json_string(stream, key.text, key.size);
        fputc(':', stream);
        put_json(stream, cell_field(entry, 1));
    }
    fputc('}', stream);
    scratch_release(&key);
}

void put_plain(FILE *stream, cell value) {
    const char *format = value.schema->format;
    if (cell_is_null(value))
        return;
    if (strchr("cCsSiIl", *format)) {
        fprintf(stream, "%" PRId64, integer_of(value));
    } else if (*format == 'L') {
        fprintf(stream, "%" PRIu64, (uint64_t)integer_of(value));
    } else if (strchr("efg", *format)) {
        put_float(stream, cell_number(value), *format == 'g');
    } else if (strchr("uzw", *format)) {
        put_bytes(stream, value);
    } else if (*format == 'b') {
        const uint8_t *bits = value.array->buffers[1];
        fputs(bits[value.at / 8] >> (value.at % 8) & 1 ? "true" : "false", stream);
    } else if (*format == 'd') {
        put_decimal(stream, value);
    } else if (*format == 't' && format[1] == 'D') {
        put_duration(stream, integer_of(value), format[2]);
    } else if (*format == 't') {
        put_calendar(stream, integer_of(value), format);
    } else if (!strcmp(format, "+s")) {
        put_struct(stream, value);
    } else if (!strcmp(format, "+m")) {
        put_map(stream, value);
    } else {
        put_list(stream, value);
    }
}

void put_json(FILE *stream, cell value) {
    char format = value.schema->format[0];
    if (cell_is_null(value)) {
        fputs("null", stream);
    } else if (format == 'u') {
        size_t size;
        const char *text = cell_bytes(value, &size);
        put_json_string(stream, text, size);
    } else if (strchr("zwt", format) || (strchr("efg", format) && !isfinite(cell_number(value)))) {
        fputc('"', stream);
        put_plain(stream, value);
        fputc('"', stream);
    } else {
        put_plain(stream, value);
    }
}
