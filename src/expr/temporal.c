/* Dates, times and durations as text. */
#include "expr/temporal.h"

#include "base/cursor.h"

#include <strings.h>
#include <time.h>

static const int64_t SECOND = 1000000000;

/* Takes `word`, in any case, if it comes next. */
static bool accept(ldx_cursor *text, const char *word) {
    size_t size = strlen(word);
    return size <= text->left && strncasecmp((const char *)text->at, word, size) == 0 &&
           ldx_cursor_take(text, size);
}

static void skip_spaces(ldx_cursor *text) {
    while (accept(text, " ")) {
    }
}

static bool at_digit(const ldx_cursor *text) {
    return text->left > 0 && *text->at >= '0' && *text->at <= '9';
}

/* From one to `digits` digits, worth at most `most`. */
static int64_t read_field(ldx_cursor *text, int digits, int64_t most) {
    text->failed |= !at_digit(text);
    int64_t value = 0;
    for (; digits > 0 && !text->failed && at_digit(text); digits--)
        value = value * 10 + (int64_t)(ldx_cursor_le(text, 1) - '0');
    text->failed |= value > most;
    return value;
}

/* What follows a decimal point, if there is one, in billionths. */
static int64_t read_fraction(ldx_cursor *text) {
    int64_t nanos = 0;
    if (accept(text, "."))
        for (int64_t worth = SECOND / 10; worth > 0 && !text->failed && at_digit(text); worth /= 10)
            nanos += worth * read_field(text, 1, 9);
    return nanos;
}

/* In seconds since 1970. */
static int64_t read_date(ldx_cursor *text) {
    int sign = accept(text, "-") ? -1 : 1;
    struct tm date = {.tm_year = sign * (int)read_field(text, 7, INT32_MAX) - 1900};
    text->failed |= !accept(text, "-");
    int month = (int)read_field(text, 2, 12) - 1;
    text->failed |= !accept(text, "-");
    date.tm_mon = month;
    date.tm_mday = (int)read_field(text, 2, 31);
    int64_t seconds = timegm(&date);
    text->failed |= date.tm_mon != month; /* such as the 30th of February */
    return seconds;
}

static int64_t read_time(ldx_cursor *text) {
    int64_t seconds = 3600 * read_field(text, 2, 24);
    text->failed |= !accept(text, ":");
    seconds += 60 * read_field(text, 2, 59);
    int64_t nanos = seconds * SECOND;
    if (accept(text, ":")) {
        nanos += SECOND * read_field(text, 2, 59);
        nanos += read_fraction(text);
    }
    text->failed |= nanos > LDX_DAY_SECONDS * SECOND;
    return nanos;
}

/* In seconds east of UTC. */
static int64_t read_zone(ldx_cursor *text) {
    skip_spaces(text);
    if (accept(text, "Z") || accept(text, "UTC") || accept(text, "GMT"))
        return 0;
    int sign = accept(text, "-") ? -1 : accept(text, "+");
    if (sign == 0)
        return 0;
    int64_t seconds = 3600 * read_field(text, 2, 23);
    if (accept(text, ":") || at_digit(text))
        seconds += 60 * read_field(text, 2, 59);
    return sign * seconds;
}

static bool is_finished(const ldx_cursor *text) { return !text->failed && text->left == 0; }

bool ldx_timestamp_parse(ldx_bytes text, ldx_int128 *nanos) {
    ldx_cursor cursor = ldx_cursor_over(text.data, text.size);
    *nanos = (ldx_int128)read_date(&cursor) * SECOND;
    if (accept(&cursor, " ") || accept(&cursor, "T")) {
        *nanos += read_time(&cursor);
        *nanos -= read_zone(&cursor) * SECOND;
    }
    return is_finished(&cursor);
}

bool ldx_time_parse(ldx_bytes text, ldx_int128 *nanos) {
    ldx_cursor cursor = ldx_cursor_over(text.data, text.size);
    *nanos = read_time(&cursor);
    return is_finished(&cursor);
}

typedef struct unit {
    const char *name;
    int64_t nanos;
    int months;
} unit;

static unit read_unit(ldx_cursor *text) {
    static const unit units[] = {{"nanosecond", 1},        {"microsecond", 1000},
                                 {"millisecond", 1000000}, {"second", 1000000000},
                                 {"minute", 60000000000},  {"hour", 3600000000000},
                                 {"day", 86400000000000},  {"week", 604800000000000},
                                 {"month", 0, 1},          {"year", 0, 12}};
    for (size_t at = 0; at < LDX_COUNT_OF(units); at++) {
        if (accept(text, units[at].name)) {
            accept(text, "s");
            return units[at];
        }
    }
    text->failed = true;
    return (unit){0};
}

bool ldx_duration_parse(ldx_bytes text, ldx_int128 *nanos, int32_t *months) {
    enum { MOST_TERMS = 8 };
    ldx_cursor cursor = ldx_cursor_over(text.data, text.size);
    *nanos = 0;
    *months = 0;
    for (int term = 0; term < MOST_TERMS && (term == 0 || cursor.left > 0); term++) {
        int sign = accept(&cursor, "-") ? -1 : 1;
        ldx_int128 whole = read_field(&cursor, 18, INT64_MAX);
        ldx_int128 fraction = read_fraction(&cursor);
        skip_spaces(&cursor);
        unit each = read_unit(&cursor);
        *nanos += sign * (whole * each.nanos + fraction * each.nanos / SECOND);
        cursor.failed |= (each.months > 0 && fraction > 0) ||
                         __builtin_add_overflow(*months, sign * whole * each.months, months);
        skip_spaces(&cursor);
    }
    return is_finished(&cursor);
}

static const int64_t TICKS_IN_SECOND[] = {1, 1000, 1000000, 1000000000};

bool ldx_add_months(ldx_int128 timestamp, ldx_time_unit time_unit, int64_t months,
                    ldx_int128 *moved) {
    const int64_t most_seconds = (int64_t)1 << 50, most_months = 1 << 30;
    int64_t ticks = TICKS_IN_SECOND[time_unit];
    ldx_int128 fraction = (timestamp % ticks + ticks) % ticks,
               whole = (timestamp - fraction) / ticks;
    time_t seconds = (time_t)whole;
    struct tm civil;
    if (whole > most_seconds || whole < -most_seconds || months > most_months ||
        months < -most_months || !gmtime_r(&seconds, &civil))
        return false;
    int day = civil.tm_mday;
    civil.tm_mon += (int)months;
    seconds = timegm(&civil);
    if (civil.tm_mday != day) /* it ran over into the next month */
        seconds -= (time_t)civil.tm_mday * LDX_DAY_SECONDS;
    *moved = (ldx_int128)seconds * ticks + fraction;
    return true;
}

void ldx_temporal_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_type *type,
                           int64_t value) {
    bool is_date = type->id == LDX_TYPE_DATE;
    int64_t ticks = is_date ? 1 : TICKS_IN_SECOND[type->unit];
    int64_t fraction = (value % ticks + ticks) % ticks;
    time_t seconds = is_date ? value * LDX_DAY_SECONDS : value / ticks - (value % ticks < 0);
    struct tm civil;
    if (!gmtime_r(&seconds, &civil)) {
        ldx_buffer_put_text(ctx, text, "%sinfinity", value < 0 ? "-" : "");
        return;
    }
    if (type->id != LDX_TYPE_TIME)
        ldx_buffer_put_text(ctx, text, "%.4ld-%02d-%02d%s", civil.tm_year + 1900L, civil.tm_mon + 1,
                            civil.tm_mday, is_date ? "" : " ");
    if (is_date)
        return;
    bool ends_day = type->id == LDX_TYPE_TIME && seconds == LDX_DAY_SECONDS;
    ldx_buffer_put_text(ctx, text, "%02d:%02d:%02d", ends_day ? 24 : civil.tm_hour, civil.tm_min,
                        civil.tm_sec);
    if (fraction != 0)
        ldx_buffer_put_text(ctx, text, ".%0*" PRId64, 3 * (int)type->unit, fraction);
    if (type->id == LDX_TYPE_TIMESTAMP && type->zone)
        ldx_buffer_put_text(ctx, text, "Z");
}
