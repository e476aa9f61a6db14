/* Dates, times and durations as text, on the proleptic Gregorian calendar and in UTC. */
#ifndef LDX_EXPR_TEMPORAL_H
#define LDX_EXPR_TEMPORAL_H

#include "expr/value.h"

enum { LDX_DAY_SECONDS = 86400, LDX_NANO_DIGITS = 9 };

/* These read all of `text` and give nanoseconds. A timestamp may be a date alone. */
bool ldx_timestamp_parse(ldx_bytes text, ldx_int128 *nanos);
bool ldx_time_parse(ldx_bytes text, ldx_int128 *nanos);
bool ldx_duration_parse(ldx_bytes text, ldx_int128 *nanos, int32_t *months);

/* Moves a timestamp by whole months. A day that the month lacks becomes its last. False if the
 * result is too far off for a calendar. */
bool ldx_add_months(ldx_int128 timestamp, ldx_time_unit unit, int64_t months, ldx_int128 *moved);

/* A date, time or timestamp. */
void ldx_temporal_put_text(ldx_context *ctx, ldx_buffer *text, const ldx_type *type, int64_t value);

#endif
