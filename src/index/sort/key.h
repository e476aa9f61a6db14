/* Values of fixed width as sort keys: unsigned numbers of the same order. */
#ifndef LDX_INDEX_SORT_KEY_H
#define LDX_INDEX_SORT_KEY_H

#include "base/sanitizer.h"
#include "expr/value.h"

/* How a type's values become keys. Strings and binaries, of width 0, are their own. */
typedef struct ldx_key_form {
    size_t width;
    uint64_t sign; /* the sign bit of a signed type of up to 8 bytes; else 0 */
    bool is_floating;
} ldx_key_form;

static inline bool ldx_key_form_has_words(ldx_key_form form) {
    return form.width > 0 && form.width <= sizeof(uint64_t);
}

static inline ldx_key_form ldx_key_form_of(const ldx_type *type) {
    ldx_key_form form = {.width = ldx_type_width(type), .is_floating = ldx_type_is_floating(type)};
    if (ldx_key_form_has_words(form) && !ldx_type_is_unsigned(type))
        form.sign = (uint64_t)1 << (8 * form.width - 1);
    return form;
}

/* `value` lies in a block from ldx_alloc, so a whole word may be read. */
static inline uint64_t ldx_word_of_value(ldx_key_form form, const uint8_t *value) {
    uint64_t mask = UINT64_MAX >> (64 - 8 * form.width);
    uint64_t bits = ldx_load_word(value) & mask;
    if (form.is_floating && (bits & ~form.sign) > ldx_infinity_bits(form.width))
        bits = ldx_nan_bits(form.width);
    return form.is_floating && (bits & form.sign) ? ~bits & mask : bits ^ form.sign;
}

/* The value is in the low bytes. */
static inline uint64_t ldx_value_of_word(ldx_key_form form, uint64_t word) {
    return form.is_floating && !(word & form.sign) ? ~word : word ^ form.sign;
}

/* Turns a decimal into its key, with `sign_at` 0, or a key back, with LDX_WIDEST_VALUE - 1. */
static inline void ldx_mirror_decimal(const uint8_t *from, size_t sign_at, uint8_t *to) {
    for (size_t at = 0; at < LDX_WIDEST_VALUE; at++)
        to[at] = from[LDX_WIDEST_VALUE - 1 - at];
    to[sign_at] ^= 0x80;
}

#endif
