/* The rows of a cached page's keys, with their ids decoded and placed once, so that a search of a
 * range only sets bits. */
#ifndef LDX_INDEX_SCALAR_PAGE_ROWS_H
#define LDX_INDEX_SCALAR_PAGE_ROWS_H

#include "index/scalar/segment.h"

typedef struct ldx_page_rows {
    ldx_cached cached;
    uint64_t first_position;
    uint32_t *offsets; /* from that position, key after key; NULL if there are too many */
    uint32_t starts[]; /* of each key's offsets, and then their end */
} ldx_page_rows;

/* From the cache, or made and put there: all of a btree's page, or one key of a bitmap's. The
 * caller drops them. `*rows` is NULL for keys that are better read as they are stored. */
LDX_MUST_USE ldx_status ldx_page_rows_get(ldx_context *ctx, const ldx_mapped_index *segment,
                                          const ldx_key_file *file, size_t number,
                                          const ldx_key_page *page, ldx_range keys,
                                          ldx_page_rows **rows);

/* `keys` count from the first that the rows were made for. */
static inline LDX_MUST_USE ldx_status ldx_page_rows_mark(ldx_context *ctx,
                                                         const ldx_page_rows *rows, ldx_range keys,
                                                         ldx_rowset *marked) {
    uint32_t first = rows->starts[keys.first], end = rows->starts[ldx_range_end(keys)];
    return ldx_rowset_add_offsets(ctx, marked, rows->first_position, rows->offsets + first,
                                  end - first);
}

#endif
