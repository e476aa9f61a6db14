/* The values of a page that is decompressed a piece at a time. */
#ifndef LDX_FORMAT_PARQUET_LARGE_VALUES_H
#define LDX_FORMAT_PARQUET_LARGE_VALUES_H

#include "format/parquet/values.h"

/* Whether the page is to be read by ldx_parquet_page_begin rather than whole. */
bool ldx_parquet_reads_in_pieces(const ldx_context *ctx, const ldx_parquet_pages *pages,
                                 const ldx_parquet_leaf *leaf, const ldx_parquet_page *page);
/* As ldx_parquet_values_start, where `input` is what `pages` holds so far, which may be all. */
LDX_MUST_USE ldx_status ldx_parquet_values_start_in(ldx_context *ctx, ldx_parquet_values *values,
                                                    ldx_parquet_pages *pages,
                                                    const ldx_parquet_leaf *leaf, uint32_t encoding,
                                                    ldx_cursor input,
                                                    const ldx_parquet_dictionary *dictionary);

#endif
