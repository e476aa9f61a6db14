/* JSON text in place, for logs of very many objects and for numbers that no double holds. A value
 * is its own text. Only what is walked is checked: of the rest, just quotes and brackets. */
#ifndef LDX_BASE_JSON_SCAN_H
#define LDX_BASE_JSON_SCAN_H

#include "base/buffer.h"

/* for (ldx_json_members each = ldx_json_members_of(text); ldx_json_next(&each);) */
typedef struct ldx_json_members {
    ldx_bytes key, value; /* a string has its quotes */
    const uint8_t *at, *end;
    struct ldx_json_members *outer; /* if it was entered */
    bool failed;                    /* the text is not one object */
} ldx_json_members;

ldx_json_members ldx_json_members_of(ldx_bytes object);
bool ldx_json_next(ldx_json_members *members);
/* Its two halves, for a caller who reads some values with ldx_json_enter and so passes them once.
 */
bool ldx_json_next_key(ldx_json_members *members);
bool ldx_json_take_value(ldx_json_members *members);
/* False unless the value is an object. `members` counts as failed until `inner` has reached its
 * end. */
bool ldx_json_enter(ldx_json_members *members, ldx_json_members *inner);

/* Whether a key or value is this string, written without escapes. */
static inline bool ldx_json_text_is(ldx_bytes text, const char *string) {
    size_t size = strlen(string);
    return text.size == size + 2 && text.data[0] == '"' && memcmp(text.data + 1, string, size) == 0;
}

/* Leaves `*value` alone unless the text is an integer that fits. */
bool ldx_json_text_to_integer(ldx_bytes text, int64_t *value);
/* Sets `*value` to a string's content, which is in `room` if it had escapes; to any other value's
 * text; and for null to no data. */
LDX_MUST_USE ldx_status ldx_json_text_decode(ldx_context *ctx, ldx_bytes text, ldx_buffer *room,
                                             ldx_bytes *value);
/* Decodes the escape that follows a backslash at `*at` into UTF-8, and moves past it. Gives the
 * number of bytes, or 0 if it is invalid. */
size_t ldx_json_unescape(const uint8_t **at, const uint8_t *end, uint8_t bytes[4]);

#endif
