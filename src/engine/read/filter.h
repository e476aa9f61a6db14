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

/* The keys of a call's options that give a filter: SQL text or Substrait bytes, and the
 * parameters of expr/parameters.h. */
#define LDX_FILTER_KEYS "where", "substrait", "params", "param.", "param_ids."

bool ldx_filter_is_given(const ldx_options *options);
/* Appends bytes that are equal only for equal filters with equal parameters, at the same time if
 * they ask for it, and none if `options` give no filter. Check ldx_buffer_status afterwards. */
void ldx_filter_put_key(ldx_context *ctx, const ldx_options *options, ldx_buffer *key);
/* Finds the first `limit` matches. Without a filter, every live row matches. */
LDX_MUST_USE ldx_status ldx_filter_match(ldx_context *ctx, ldx_view *view,
                                         const ldx_options *options, uint64_t limit, bool explains,
                                         ldx_matches *matches);
void ldx_matches_release(ldx_matches *matches);

/* A filter that is bound to a view's columns, to be tested on a few rows at a time. */
typedef struct ldx_filter ldx_filter;

/* Finds and explains all matches. But if that takes reading many values, and most rows of a sample
 * pass, it sets `*deferred` instead, unless that is NULL. */
LDX_MUST_USE ldx_status ldx_filter_match_or_defer(ldx_context *ctx, ldx_view *view,
                                                  const ldx_options *options, ldx_matches *matches,
                                                  ldx_filter **deferred);
/* Sets a byte for each of these ascending positions: 1 if the row passes, else 0. */
LDX_MUST_USE ldx_status ldx_filter_test(ldx_context *ctx, ldx_view *view, const ldx_filter *filter,
                                        const uint64_t *positions, size_t count, uint8_t *passes);
/* The share of the sample that passed. */
double ldx_filter_pass_rate(const ldx_filter *filter);
/* Accepts NULL. */
void ldx_filter_free(ldx_filter *filter);

#endif
