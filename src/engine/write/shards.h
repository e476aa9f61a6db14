/* Divides the rows that a build must cover among its tasks. */
#ifndef LDX_ENGINE_WRITE_SHARDS_H
#define LDX_ENGINE_WRITE_SHARDS_H

#include "engine/write/recipe.h"

typedef struct ldx_shard {
    ldx_range rows;
    uint64_t bytes; /* of the data files, in proportion to their rows */
} ldx_shard;

/* Appends to `shards` (of ldx_shard), ascending, leaving out those without a live row. With a shard
 * size in the recipe, the catalog cuts. Otherwise there are `wanted` shards of about equal bytes:
 * more if holes, partitions, the file size or the memory budget demand it, and fewer if the rows
 * cannot be cut so finely. */
LDX_MUST_USE ldx_status ldx_cut_shards(ldx_context *ctx, const ldx_recipe *recipe,
                                       const ldx_rowset *rows, uint64_t wanted, ldx_buffer *shards);

#endif
