/* Nothing here allocates. */
#include "base/text.h"

#include <ctype.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_COMPARED = 96 };

bool ldx_starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ldx_ends_with(const char *text, const char *suffix) {
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

bool ldx_same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

const char *ldx_last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool ldx_is_utf8(const uint8_t *bytes, size_t size) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    for (size_t at = 0; at < size;) {
        uint32_t code = bytes[at++];
        if (code < 0x80)
            continue;
        size_t tail = (size_t)(code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
        if (tail == 0 || code >= 0xF8 || tail > size - at)
            return false;
        code &= 0x3FU >> tail;
        for (size_t end = at + tail; at < end; at++) {
            if ((bytes[at] & 0xC0) != 0x80)
                return false;
            code = code << 6 | (bytes[at] & 0x3F);
        }
        if (code < least[tail] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF))
            return false;
    }
    return true;
}

const char *ldx_parse_double(const char *text, double *value) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    *value = 0;
    if (!plain)
        return text;
    char *end;
    *value = strtod_l(text, &end, plain);
    freelocale(plain);
    return end;
}

/* Levenshtein's, ignoring case. */
static size_t edit_distance(const char *a, const char *b) {
    size_t row[LONGEST_COMPARED + 1], length = strnlen(b, LONGEST_COMPARED);
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < LONGEST_COMPARED; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 0; j < length; j++) {
            bool differs = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j]);
            size_t gap = LDX_MIN(row[j], row[j + 1]) + 1, swap = diagonal + differs;
            diagonal = row[j + 1];
            row[j + 1] = LDX_MIN(gap, swap);
        }
    }
    return row[length];
}

void ldx_suggestion_offer(ldx_suggestion *suggestion, const char *name) {
    const char *wanted = suggestion->wanted;
    size_t distance = edit_distance(wanted, name);
    size_t longer = LDX_MAX(strlen(wanted), strlen(name));
    bool near = distance <= (longer + 1) / 2 || (strlen(wanted) > 2 && strcasestr(name, wanted));
    if (!near || strlen(name) > LONGEST_COMPARED ||
        (suggestion->hint[0] && distance >= suggestion->distance))
        return;
    suggestion->distance = distance;
    snprintf(suggestion->hint, sizeof suggestion->hint, "; did you mean '%s'?", name);
}

char *ldx_percent_decode(char *text) {
    char *out = text;
    for (const char *in = text; *in; out++) {
        bool is_escape = in[0] == '%' && isxdigit((uint8_t)in[1]) && isxdigit((uint8_t)in[2]);
        long byte = is_escape ? strtol((const char[]){in[1], in[2], '\0'}, NULL, 16) : 0;
        *out = byte ? (char)byte : *in;
        in += byte ? 3 : 1;
    }
    *out = '\0';
    return text;
}
