/* A column's values, decoded, in the session's cache. A block belongs to a column of a data file,
 * not to a version, so it stays warm as the table changes. It knows nothing of deletions.
 *
 * The first call that wants a file's column reads it from the table, and blocks are kept from the
 * second on. So a single command never pays for them. */
#ifndef LDX_ENGINE_READ_BLOCKS_H
#define LDX_ENGINE_READ_BLOCKS_H

#include "engine/column_cursor.h"
#include "engine/invalid.h"
#include "engine/view.h"

typedef enum ldx_block_form {
    LDX_BLOCK_VALUES,
    LDX_BLOCK_KEYS, /* for filters: integers may come in a narrower type */
    LDX_BLOCK_VECTORS,
    LDX_BLOCK_FORMS
} ldx_block_form;

/* Its rows count from its first. */
typedef struct ldx_block {
    ldx_cached cached;
    bool is_too_large; /* it then holds nothing */
    ldx_type type;
    ldx_arena arena;
    ldx_array values;

    /* In place of `values`: the vectors that are valid. */
    ldx_buffer vectors;
    ldx_buffer vector_rows, invalid_rows; /* of uint32_t, ascending */
    ldx_invalid_rows invalid;
} ldx_block;

/* Starts zeroed but for the inputs. It belongs to one thread at a time. */
typedef struct ldx_block_reader {
    ldx_view *view;
    size_t column;
    ldx_block_form form;
    size_t dimension; /* of vectors */
    uint64_t call;    /* from ldx_call_serial */

    ldx_range rows;   /* round the position that was sought last */
    ldx_block *block; /* which holds them; NULL if they are to be read through `cursor` */
    bool is_missing;  /* there is no block only because it was not to be loaded */
    ldx_column_cursor cursor;
} ldx_block_reader;

/* As a call's serial: it keeps blocks even if it is the first. */
#define LDX_WARMING_CALL UINT64_MAX

/* A number that no other call of the session has. */
uint64_t ldx_call_serial(ldx_context *ctx, ldx_session *session);

LDX_MUST_USE ldx_status ldx_block_seek(ldx_context *ctx, ldx_block_reader *reader,
                                       uint64_t position, bool loads);
/* The reader may be used again. */
void ldx_block_reader_release(ldx_block_reader *reader);

/* For other things that a part's column alone decides. NULL for the first call that wants it. */
LDX_MUST_USE ldx_status ldx_source_owner(ldx_context *ctx, ldx_view *view, size_t column,
                                         size_t part, ldx_cache_owner **owner);

/* Whether so many rows of this size would leave half of the cache for the indexes. */
bool ldx_blocks_fit(const ldx_context *ctx, uint64_t rows, size_t row_bytes);

/* Keeps for `view` the blocks of those of its files that `earlier` has too. */
LDX_MUST_USE ldx_status ldx_blocks_inherit(ldx_context *ctx, ldx_view *view, ldx_view *earlier);
/* Loads the column of the last few parts, if they are small, in the forms that have been wanted. */
LDX_MUST_USE ldx_status ldx_blocks_load_appended(ldx_context *ctx, ldx_view *view, size_t column);

#endif
