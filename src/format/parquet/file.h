/* The inside of an open Parquet file: its schema with Dremel's levels, and its column chunks. */
#ifndef LDX_FORMAT_PARQUET_FILE_H
#define LDX_FORMAT_PARQUET_FILE_H

#include "format/parquet/parquet.h"
#include "format/parquet/thrift.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum ldx_parquet_physical {
    LDX_PARQUET_BOOLEAN,
    LDX_PARQUET_INT32,
    LDX_PARQUET_INT64,
    LDX_PARQUET_INT96,
    LDX_PARQUET_FLOAT,
    LDX_PARQUET_DOUBLE,
    LDX_PARQUET_BYTE_ARRAY,
    LDX_PARQUET_FIXED_LEN_BYTE_ARRAY
} ldx_parquet_physical;

/* A column as it is stored: one for each primitive of the schema. */
typedef struct ldx_parquet_leaf {
    ldx_type *type;
    ldx_parquet_physical physical;
    size_t width; /* of a decoded value; 0 for a byte array */
    uint8_t max_definition, max_repetition;
    bool has_order;       /* its statistics are in the order of its type */
    bool rounds_integers; /* see ldx_parquet_round_integers */
} ldx_parquet_leaf;

/* What the levels mean for one type of the schema. Nodes and types have the same children. */
typedef struct ldx_parquet_node {
    uint8_t repetition;    /* an entry repeated at this level or below starts a value, */
    uint8_t slot_level;    /* if it is defined this far; */
    uint8_t present_level; /* and the value is not null if it is defined this far */
    size_t first_leaf;
    const struct ldx_parquet_node *children;
} ldx_parquet_node;

typedef struct ldx_parquet_span {
    uint64_t offset, size;
} ldx_parquet_span;

typedef struct ldx_parquet_statistics {
    ldx_bytes min, max; /* without data if absent */
    bool is_legacy;     /* compared as signed, whatever the type */
    bool has_null_count;
    int64_t null_count;
} ldx_parquet_statistics;

/* A page that starts with a new row. */
typedef struct ldx_parquet_landmark {
    uint64_t offset;
    uint64_t row; /* in its row group */
} ldx_parquet_landmark;

typedef struct ldx_parquet_chunk {
    ldx_parquet_span pages, offset_index, column_index;
    uint64_t entries; /* values, nulls and empty lists */
    uint32_t codec;
    const char *obstacle; /* why it cannot be read; or NULL */
    ldx_parquet_statistics statistics;
    ldx_buffer landmarks; /* see landmarks.h */
} ldx_parquet_chunk;

typedef struct ldx_parquet_row_group {
    uint64_t first_row, rows;
    ldx_parquet_chunk *chunks; /* one for each leaf */
} ldx_parquet_row_group;

struct ldx_parquet {
    atomic_size_t references;
    ldx_reader *reader;
    ldx_arena arena;
    ldx_bytes footer;
    uint64_t footer_hash;
    uint64_t rows;
    ldx_bytes writer;

    ldx_type schema;
    ldx_parquet_node root;
    size_t leaf_count;
    ldx_parquet_leaf *leaves;
    size_t group_count;
    ldx_parquet_row_group *groups; /* without the empty ones */
    pthread_mutex_t *landmarks_lock;
};

/* Sets `schema`, `root` and `leaves` from the footer's list of schema elements. `writer` is the
 * footer's created_by. */
LDX_MUST_USE ldx_status ldx_parquet_read_schema(ldx_context *ctx, ldx_parquet *file,
                                                ldx_cursor *cursor, ldx_thrift_field list,
                                                ldx_bytes writer);

/* Refines `schema` by the Arrow schema in the footer's list of keys and values, if it has one. */
LDX_MUST_USE ldx_status ldx_parquet_read_arrow_schema(ldx_context *ctx, ldx_parquet *file,
                                                      ldx_cursor *cursor, ldx_thrift_field list);

static inline ldx_status ldx_parquet_damaged(ldx_context *ctx, const char *what) {
    return ldx_fail(ctx, LDX_BAD_DATA, "damaged Parquet %s; restore or rewrite the file", what);
}

/* Puts the file's and the column's name before an error. */
ldx_status ldx_parquet_failed_in(ldx_context *ctx, ldx_status status, const ldx_parquet *file,
                                 size_t column);

#endif
