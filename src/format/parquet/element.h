/* One entry of the footer's flattened schema, with its annotation turned into a type. */
#ifndef LDX_FORMAT_PARQUET_ELEMENT_H
#define LDX_FORMAT_PARQUET_ELEMENT_H

#include "format/parquet/file.h"

typedef enum ldx_parquet_repetition {
    LDX_PARQUET_REQUIRED,
    LDX_PARQUET_OPTIONAL,
    LDX_PARQUET_REPEATED
} ldx_parquet_repetition;

typedef struct ldx_parquet_element {
    ldx_bytes name;
    int32_t id;
    ldx_parquet_repetition repetition;
    size_t child_count;
    bool is_primitive;
    ldx_parquet_physical physical;
    size_t width;  /* as in ldx_parquet_leaf */
    ldx_type type; /* for a group, only whether it claims to be a list or a map */
} ldx_parquet_element;

/* Fails the cursor if the element is damaged. */
void ldx_parquet_read_element(ldx_cursor *cursor, ldx_thrift_field field,
                              ldx_parquet_element *element);

#endif
