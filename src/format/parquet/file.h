/* The inside of an open Parquet file: its schema with Dremel's levels, and its column chunks. */
#ifndef LDX_FORMAT_PARQUET_FILE_H
#define LDX_FORMAT_PARQUET_FILE_H

#include "format/parquet/parquet.h"
#include "format/parquet/thrift.h"

#include <pthread.h>

enum { LDX_PARQUET_MAX_FOOTER_SIZE = 256 << 20 };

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
    bool has_order;        /* its statistics are in the order of its type */
    bool rounds_integers;  /* see ldx_parquet_round_integers */
    bool has_values;       /* the statistics do not show that all are null */
    size_t unreadable_in;  /* one more than the first row group whose chunk cannot be read; or 0 */
    uint64_t decoded_size; /* of its chunks */
    ldx_buffer *positions; /* for each row group, or NULL: see positions.h */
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

typedef struct ldx_parquet_chunk {
    size_t group, leaf;
    uint64_t rows;
    ldx_parquet_span pages, offset_index, column_index;
    uint64_t data_offset;   /* of the first page after the dictionary, if the writer tells */
    uint64_t indexed_pages; /* that use the dictionary, and come first; UINT64_MAX if unknown */
    uint64_t entries;       /* values, nulls and empty lists */
    uint64_t decoded_size;  /* as far as the footer tells */
    uint32_t codec;
    const char *obstacle; /* why it cannot be read; or NULL */
    ldx_parquet_statistics statistics;
} ldx_parquet_chunk;

typedef struct ldx_parquet_row_group {
    uint64_t first_row, rows;
    uint32_t *chunks; /* for each leaf, where its chunk is described in the file's `chunk_bytes` */
} ldx_parquet_row_group;

struct ldx_parquet {
    ldx_arena arena;
    uint64_t size;
    ldx_bytes
        chunk_bytes; /* the footer's list of row groups, decoded for the columns that are read */
    ldx_bytes tail;  /* of a remote file: the bytes before the footer that came with it */
    uint64_t tail_offset;
    uint64_t footer_hash;
    uint64_t rows;
    ldx_bytes writer;

    ldx_type schema;
    ldx_parquet_node root;
    size_t leaf_count;
    ldx_parquet_leaf *leaves;
    size_t group_count;
    ldx_parquet_row_group *groups; /* without the empty ones */
    pthread_mutex_t *positions_lock;
};

void ldx_parquet_chunk_at(const ldx_parquet *file, size_t group, size_t leaf,
                          ldx_parquet_chunk *chunk);
/* Sets `rows`, `groups` and what the leaves' chunks show, from the footer's list of row groups. */
LDX_MUST_USE ldx_status ldx_parquet_read_row_groups(ldx_context *ctx, ldx_parquet *file,
                                                    ldx_cursor *cursor, ldx_thrift_field list);

/* NULL unless the file's `tail` has all of these bytes. */
const uint8_t *ldx_parquet_find_in_tail(const ldx_parquet *file, uint64_t offset, uint64_t size);
/* Replaces the content of `bytes`. */
LDX_MUST_USE ldx_status ldx_parquet_load(ldx_context *ctx, ldx_parquet_source source,
                                         ldx_parquet_span span, ldx_buffer *bytes);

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
ldx_status ldx_parquet_failed_in(ldx_context *ctx, ldx_status status, ldx_parquet_source source,
                                 size_t column);

#endif
