/* The rows of a view that pass a filter. Indexes and statistics only spare reading: the answer is
 * the same without them. */
#ifndef LDX_ENGINE_READ_FILTER_H
#define LDX_ENGINE_READ_FILTER_H

#include "engine/view.h"

/* Starts zeroed. Its texts each end in NUL. */
typedef struct ldx_matches {
    ldx_rowset rows; /* live ones only */
    uint64_t count;
    uint64_t rows_scanned; /* values read, over all the filter's tests */
    ldx_buffer indexes;    /* texts such as "btree(price)" */
    ldx_buffer explanation;
} ldx_matches;

/* The keys of a call's options that give a filter: SQL text, or Substrait bytes. */
#define LDX_FILTER_KEYS "where", "substrait"

/* Appends bytes that are equal only for equal filters, and none if `options` give no filter. Check
 * ldx_buffer_status afterwards. */
void ldx_filter_put_key(ldx_context *ctx, const ldx_options *options, ldx_buffer *key);
/* Finds the first `limit` matches. Without a filter, every live row matches. */
LDX_MUST_USE ldx_status ldx_filter_match(ldx_context *ctx, ldx_view *view,
                                         const ldx_options *options, uint64_t limit, bool explains,
                                         ldx_matches *matches);
void ldx_matches_release(ldx_matches *matches);

#endif
