/* Files that the user names. */
#ifndef LAKEDEX_CLI_INPUT_FILE_H
#define LAKEDEX_CLI_INPUT_FILE_H

#include <jansson.h>
#include <stdbool.h>

typedef struct input_file {
    const char *name; /* for messages */
    char *bytes;      /* followed by a NUL; yours to free */
    size_t size;
} input_file;

/* The whole of a file that is not empty, or of standard input for "-". */
input_file read_file(const char *path);
/* The file's text after any byte-order mark. Fails for a file that is not text. */
char *file_text(const input_file *file);

/* JSON values one after another, as in JSON Lines. */
typedef struct json_values {
    const char *name;
    const char *start, *next, *end;
    size_t line; /* where the last value began, from 1 */
} json_values;

json_values json_values_of(const input_file *file);
/* The next value, yours to release, or NULL at the end. Its text runs from `start` to `next`. */
json_t *json_values_next(json_values *values, size_t flags);

#endif
