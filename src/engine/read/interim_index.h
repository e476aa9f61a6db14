/* A join's own index of rows that the table's indexes do not cover. Its files lie in the session's
 * temporary folder, and the table is not touched. */
#ifndef LDX_ENGINE_READ_INTERIM_INDEX_H
#define LDX_ENGINE_READ_INTERIM_INDEX_H

#include "engine/read/searcher.h"
#include "engine/write/recipe.h"

typedef struct ldx_interim_index {
    ldx_vector_column *column; /* with the table's segments and these */
    ldx_cache_owner cache;     /* of the scopes on that column */
    uint64_t rows;

    ldx_recipe recipe;
    ldx_segment_record record;
    ldx_placed_segment placed; /* only says what type they are */
    ldx_buffer segments;       /* of pointers */
} ldx_interim_index;

/* Indexes the rows that the searcher would scan. Leaves `*index` NULL, after a warning, if they
 * cannot be indexed. The caller closes it, also after a failure. */
LDX_MUST_USE ldx_status ldx_interim_index_build(ldx_context *ctx, const ldx_searcher *searcher,
                                                ldx_interim_index **index);
/* After the searchers that use it. Accepts NULL. */
void ldx_interim_index_close(ldx_interim_index *index);

#endif
