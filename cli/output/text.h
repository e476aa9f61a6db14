/* Text for people and for JSON: escaping, and numbers with their units. */
#ifndef LAKEDEX_CLI_OUTPUT_TEXT_H
#define LAKEDEX_CLI_OUTPUT_TEXT_H

#include <stdint.h>
#include <stdio.h>

/* Writes text with everything that could steer a terminal escaped. Text wider than `most` columns
 * is cut, and ends in an ellipsis. Returns the columns used; a NULL stream only measures. */
size_t put_printable(FILE *stream, const char *text, size_t size, size_t most);
/* Bytes that are not UTF-8 become U+FFFD. */
void put_json_string(FILE *stream, const char *text, size_t size);

typedef struct short_text {
    char text[64];
} short_text;

short_text count_text(uint64_t count);                    /* 1,234,567 */
short_text plural_text(uint64_t count, const char *noun); /* 1 row, 2,000 rows */
short_text size_text(uint64_t bytes);                     /* 1.2 MiB */

/* A stream that collects text in memory. */
typedef struct scratch {
    FILE *stream;
    char *text;
    size_t size;
} scratch;

/* Empties the scratch, which starts zeroed and must not move, and returns its stream. */
FILE *scratch_begin(scratch *pad);
/* Makes `text` and `size` valid until the next scratch_begin. */
void scratch_end(scratch *pad);
void scratch_release(scratch *pad);

#endif
