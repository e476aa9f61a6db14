/* A table function's arguments, as what lakedex.h takes. */
#ifndef LAKEDEX_DUCKDB_ARGUMENTS_H
#define LAKEDEX_DUCKDB_ARGUMENTS_H

#include "duck.h"

/* Keys and values in turn, each ended by NUL, so that equal settings have equal bytes. */
typedef struct settings {
    char *text;
    size_t size;
} settings;

typedef struct query_vectors {
    float *values; /* NULL if none were given */
    size_t count, dimension;
} query_vectors;

/* The named argument that gives a key of the library, or NULL. */
const char *argument_name(const char *key);

/* These set their output also on failure, and the caller frees it. */
bool read_settings(duck_handle bind, const char *call, settings *given, ldx_error *error);
bool read_vectors(duck_handle bind, query_vectors *queries, ldx_error *error);
/* Destroys `value`. The text is NULL if the value is absent or NULL. */
bool read_text(duck_value value, const char *name, char **text, ldx_error *error);

/* NULL if it is not there. */
const char *settings_get(const settings *given, const char *key);
/* All but the key `without`, which may be NULL. NULL when out of memory. */
ldx_options *settings_options(const settings *given, const char *without);

#endif
