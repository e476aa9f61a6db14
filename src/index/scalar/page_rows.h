/* The rows of a kept page's keys, with their ids decoded and placed once, so that a search of a
 * range only sets bits. */
#ifndef LDX_INDEX_SCALAR_PAGE_ROWS_H
#define LDX_INDEX_SCALAR_PAGE_ROWS_H

#include "index/scalar/segment.h"

/* One block. */
typedef struct ldx_page_rows {
    size_t bytes; /* taken from the cache budget */
    uint64_t first_position;
    uint32_t *offsets; /* from that position, key after key */
    uint32_t starts[]; /* of each key's offsets, and then their end */
} ldx_page_rows;

/* Makes them on first use. `*rows` is NULL if the page is not kept or the cache has no room. */
LDX_MUST_USE ldx_status ldx_page_rows_get(ldx_context *ctx, const ldx_scalar_segment *segment,
                                          const ldx_key_file *file, const ldx_key_page *page,
                                          const ldx_page_rows **rows);
/* Accepts NULL. */
void ldx_page_rows_free(ldx_runtime *runtime, ldx_page_rows *rows);

static inline LDX_MUST_USE ldx_status ldx_page_rows_mark(ldx_context *ctx,
                                                         const ldx_page_rows *rows, ldx_range keys,
                                                         ldx_rowset *marked) {
    uint32_t first = rows->starts[keys.first], end = rows->starts[ldx_range_end(keys)];
    return ldx_rowset_add_offsets(ctx, marked, rows->first_position, rows->offsets + first,
                                  end - first);
}

#endif
