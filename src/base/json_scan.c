/* Finds where JSON values end, and decodes strings. */
#include "base/json_scan.h"

#include <stdlib.h>

static bool is_space(uint8_t byte) {
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

static bool take_mark(ldx_json_members *in, uint8_t mark) {
    while (in->at < in->end && is_space(*in->at))
        in->at++;
    bool found = in->at < in->end && *in->at == mark;
    in->at += found;
    return found;
}

/* From after the opening quote to after the closing one; NULL if there is none. */
static const uint8_t *skip_string(const uint8_t *at, const uint8_t *end) {
    while (at < end) {
        uint8_t byte = *at++;
        if (byte == '"')
            return at;
        at += byte == '\\' && at < end;
    }
    return NULL;
}

/* The end of the value at `at`, or NULL. */
static const uint8_t *skip_value(const uint8_t *at, const uint8_t *end) {
    for (size_t depth = 0; at && at < end;) {
        uint8_t byte = *at;
        bool closes = byte == '}' || byte == ']';
        if (depth == 0 && (closes || byte == ',' || is_space(byte)))
            return at;
        at = byte == '"' ? skip_string(at + 1, end) : at + 1;
        depth += byte == '{' || byte == '[';
        depth -= closes;
        if (depth == 0 && (closes || byte == '"'))
            return at;
    }
    return NULL;
}

static bool take_value(ldx_json_members *in, ldx_bytes *value) {
    while (in->at < in->end && is_space(*in->at))
        in->at++;
    const uint8_t *end = skip_value(in->at, in->end);
    if (!end || end == in->at)
        return false;
    *value = (ldx_bytes){in->at, (size_t)(end - in->at)};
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

bool ldx_json_next(ldx_json_members *members) {
    if (members->failed)
        return false;
    if (take_mark(members, '}')) {
        members->failed = take_mark(members, '}') || members->at < members->end;
        return false;
    }
    members->failed = (members->key.data && !take_mark(members, ',')) ||
                      !take_value(members, &members->key) || members->key.data[0] != '"' ||
                      !take_mark(members, ':') || !take_value(members, &members->value);
    return !members->failed;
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
        *value = ldx_bytes_are(text, "null") ? (ldx_bytes){0} : text;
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
