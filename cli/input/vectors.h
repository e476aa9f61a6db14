/* Query vectors, from --vector and from each kind of --queries file. */
#ifndef LAKEDEX_CLI_INPUT_VECTORS_H
#define LAKEDEX_CLI_INPUT_VECTORS_H

#include "console.h"
#include "input/file.h"

typedef struct vectors {
    float *values; /* yours to free */
    size_t count, dimension;

    /* For the readers. */
    const char *source; /* named in messages */
    const char *column; /* the one being searched: the field to take where a file has several */
    size_t line;        /* named in messages; 0 in a binary file */
    size_t size, capacity;
} vectors;

vectors vectors_from_text(const char *text);
/* The kind of file is told from its content, but for .fvecs, which has no mark. A table is opened
 * in a session with those options. */
vectors vectors_from_file(const ldx_options *session_options, const char *path, const char *column);

/* ---- For the readers ---- */

void vectors_add(vectors *queries, double value);
/* Ends the vector that the values since the last one make. */
void vectors_end(vectors *queries);
/* Adds a whole vector from text such as "1,2", "[1, 2]" or "(1 2)", which it cuts up. */
void vectors_add_list(vectors *queries, char *text);
/* The same from an array of numbers. */
void vectors_add_json(vectors *queries, const json_t *array);
PRINTF_LIKE(2) _Noreturn void vectors_fail(const vectors *queries, const char *format, ...);
/* Whether all of `text` is one decimal number. */
bool parse_number(const char *text, double *value);

void read_npy(vectors *queries, const input_file *file);
void read_fvecs(vectors *queries, const input_file *file);
void read_json(vectors *queries, const input_file *file);
void read_csv(vectors *queries, const input_file *file);
/* A Parquet file, or any other table that the library opens. */
void read_table(vectors *queries, const ldx_options *session_options);

#endif
