/* Counting characters, and changing their case. */
#include "expr/unicode.h"

#include <utf8proc.h>

size_t ldx_count_characters(ldx_bytes text) {
    size_t count = 0;
    for (size_t at = 0; at < text.size; at++)
        count += !ldx_continues_character(text.data[at]);
    return count;
}

ldx_status ldx_append_in_case(ldx_context *ctx, ldx_buffer *out, ldx_bytes text, bool upper) {
    enum { LETTERS = 26, CASE_BIT = 0x20 };
    /* A character of two bytes or more becomes one of at most four. */
    LDX_TRY(ldx_buffer_reserve(ctx, out, 2 * text.size));
    uint8_t *to = out->data + out->size, first_letter = upper ? 'a' : 'A';
    for (size_t at = 0; at < text.size;) {
        uint8_t byte = text.data[at];
        utf8proc_int32_t code = 0;
        utf8proc_ssize_t size =
            byte < 0x80
                ? 0
                : utf8proc_iterate(text.data + at, (utf8proc_ssize_t)(text.size - at), &code);
        if (size > 0) {
            to += utf8proc_encode_char(upper ? utf8proc_toupper(code) : utf8proc_tolower(code), to);
            at += (size_t)size;
        } else {
            *to++ = (uint8_t)(byte - first_letter) < LETTERS ? byte ^ CASE_BIT : byte;
            at++;
        }
    }
    out->size = (size_t)(to - out->data);
    return LDX_OK;
}
