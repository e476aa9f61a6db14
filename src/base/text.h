/* Small helpers for names and messages. */
#ifndef LDX_BASE_TEXT_H
#define LDX_BASE_TEXT_H

#include "base/context.h"

bool ldx_starts_with(const char *text, const char *prefix);
bool ldx_ends_with(const char *text, const char *suffix);
/* Either may be NULL, which equals only NULL. */
bool ldx_same_text(const char *a, const char *b);
/* What follows the last slash, or all of it. */
const char *ldx_last_name(const char *path);
/* In place; returns `text`. A % that starts no escape stays, and so does %00. */
char *ldx_percent_decode(char *text);
bool ldx_is_utf8(const uint8_t *bytes, size_t size);
/* Reads a decimal number whatever the locale. Returns the first character after it. */
const char *ldx_parse_double(const char *text, double *value);

/* Finds the name that a misspelt one most likely meant: set `wanted`, offer each name, read `hint`.
 */
typedef struct ldx_suggestion {
    const char *wanted;
    size_t distance;
    char hint[160]; /* "; did you mean 'name'?", or empty while nothing is near */
} ldx_suggestion;

void ldx_suggestion_offer(ldx_suggestion *suggestion, const char *name);

#endif
