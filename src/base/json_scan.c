/* Finds where JSON values end, and decodes strings. */
#include "base/json_scan.h"

#include <stdlib.h>

enum { SPACE = 1, ENDS_VALUE = 2, NESTS = 4 };
static const uint8_t roles[256] = {[' '] = SPACE | ENDS_VALUE,
                                   ['\n'] = SPACE | ENDS_VALUE,
                                   ['\t'] = SPACE | ENDS_VALUE,
                                   ['\r'] = SPACE | ENDS_VALUE,
                                   [','] = ENDS_VALUE,
                                   ['}'] = ENDS_VALUE | NESTS,
                                   [']'] = ENDS_VALUE | NESTS,
                                   ['{'] = NESTS,
                                   ['['] = NESTS,
                                   ['"'] = NESTS};

static inline const uint8_t *skip_spaces(const uint8_t *at, const uint8_t *end) {
    while (at < end && roles[*at] & SPACE)
        at++;
    return at;
}

static inline bool take_mark(ldx_json_members *in, uint8_t mark) {
    const uint8_t *at = skip_spaces(in->at, in->end);
    bool found = at < in->end && *at == mark;
    in->at = at + found;
    return found;
}

/* From after the opening quote to after the closing one; NULL if there is none. */
static inline const uint8_t *skip_string(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        uint8_t byte = *at++;
        if (byte == '"')
            return at;
        if (byte == '\\' && at < end)
            at++;
    }
    return NULL;
}

/* From after an opening bracket to after the one that closes it; NULL if there is none. */
static const uint8_t *skip_nested(const uint8_t *at, const uint8_t *end) {
    for (size_t depth = 1; at && at < end;) {
        uint8_t byte = *at++;
        if (!(roles[byte] & NESTS))
            continue;
        if (byte == '"')
            at = skip_string(at, end);
        else if (!(roles[byte] & ENDS_VALUE))
            depth++;
        else if (--depth == 0)
            return at;
    }
    return NULL;
}

/* The end of the value at `at`, or NULL. */
static inline const uint8_t *skip_value(const uint8_t *at, const uint8_t *end) {
    if (at == end || roles[*at] & ENDS_VALUE)
        return NULL;
    if (roles[*at] & NESTS)
        return *at == '"' ? skip_string(at + 1, end) : skip_nested(at + 1, end);
    while (at < end && !roles[*at])
        at++;
    return at < end ? at : NULL;
}

static inline bool take_value(ldx_json_members *in, ldx_bytes *value) {
    const uint8_t *at = skip_spaces(in->at, in->end), *end = skip_value(at, in->end);
    if (!end)
        return false;
    *value = (ldx_bytes){at, (size_t)(end - at)};
    in->at = end;
    return true;
}

ldx_json_members ldx_json_members_of(ldx_bytes object) {
    if (object.size == 0)
        return (ldx_json_members){.failed = true};
    ldx_json_members members = {.at = object.data, .end = object.data + object.size};
    members.failed = !take_mark(&members, '{');
    return members;
}

bool ldx_json_next_key(ldx_json_members *members) {
    if (members->failed)
        return false;
    if (!take_mark(members, '}')) {
        members->failed = (members->key.data && !take_mark(members, ',')) ||
                          !take_value(members, &members->key) || members->key.data[0] != '"' ||
                          !take_mark(members, ':');
        return !members->failed;
    }
    if (members->outer) {
        members->outer->at = members->at;
        members->outer->failed = false;
    } else {
        members->failed = skip_spaces(members->at, members->end) < members->end;
    }
    return false;
}

bool ldx_json_take_value(ldx_json_members *members) {
    members->failed = !take_value(members, &members->value);
    return !members->failed;
}

bool ldx_json_next(ldx_json_members *members) {
    return ldx_json_next_key(members) && ldx_json_take_value(members);
}

bool ldx_json_enter(ldx_json_members *members, ldx_json_members *inner) {
    if (!take_mark(members, '{'))
        return false;
    *inner = (ldx_json_members){.at = members->at, .end = members->end, .outer = members};
    members->failed = true; /* until the inner object is seen to end */
    return true;
}

bool ldx_json_text_to_integer(ldx_bytes text, int64_t *value) {
    bool is_negative = text.size > 0 && text.data[0] == '-';
    int64_t number = 0;
    for (size_t at = is_negative; at < text.size; at++) {
        int digit = text.data[at] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, is_negative ? -digit : digit, &number))
            return false;
    }
    if (text.size > is_negative)
        *value = number;
    return text.size > is_negative;
}

static bool take_code_unit(const uint8_t **at, const uint8_t *end, uint32_t *unit) {
    char digits[5] = "";
    if (end - *at < 5 || **at != 'u' ||
        strspn(memcpy(digits, *at + 1, 4), "0123456789abcdefABCDEF") != 4)
        return false;
    *at += 5;
    *unit = (uint32_t)strtoul(digits, NULL, 16);
    return true;
}

static bool take_code_point(const uint8_t **at, const uint8_t *end, uint32_t *code) {
    if (!take_code_unit(at, end, code) || (*code & 0xFC00) == 0xDC00)
        return false;
    if ((*code & 0xFC00) != 0xD800)
        return true;
    uint32_t low;
    if (*at == end || *(*at)++ != '\\' || !take_code_unit(at, end, &low) ||
        (low & 0xFC00) != 0xDC00)
        return false;
    *code = 0x10000 + ((*code & 0x3FF) << 10 | (low & 0x3FF));
    return true;
}

size_t ldx_json_unescape(const uint8_t **at, const uint8_t *end, uint8_t bytes[4]) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; *at < end && i < sizeof letters - 1; i++)
        if (**at == (uint8_t)letters[i]) {
            ++*at;
            bytes[0] = (uint8_t)meanings[i];
            return 1;
        }
    uint32_t code;
    if (!take_code_point(at, end, &code))
        return 0;
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    size_t tail = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    bytes[0] = (uint8_t)(leads[tail] | code >> 6 * tail);
    for (size_t i = 1; i <= tail; i++)
        bytes[i] = 0x80 | (code >> 6 * (tail - i) & 0x3F);
    return tail + 1;
}

ldx_status ldx_json_text_decode(ldx_context *ctx, ldx_bytes text, ldx_buffer *room,
                                ldx_bytes *value) {
    if (text.size < 2 || text.data[0] != '"') {
        bool is_null =
            text.size == strlen("null") && memcmp(text.data, "null", strlen("null")) == 0;
        *value = is_null ? (ldx_bytes){0} : text;
        return LDX_OK;
    }
    const uint8_t *at = text.data + 1, *end = text.data + text.size - 1;
    *value = (ldx_bytes){at, text.size - 2};
    if (!memchr(at, '\\', value->size))
        return LDX_OK;
    LDX_TRY(ldx_buffer_resize(ctx, room, text.size)); /* no escape is shorter than its meaning */
    uint8_t *out = room->data;
    while (at < end) {
        size_t size = 1;
        if ((*out = *at++) == '\\' && (size = ldx_json_unescape(&at, end, out)) == 0)
            return ldx_fail(ctx, LDX_BAD_DATA, "a JSON string has an invalid escape");
        out += size;
    }
    *value = (ldx_bytes){room->data, (size_t)(out - room->data)};
    return LDX_OK;
}
