/* The hits of a batch of queries. */
#ifndef LDX_ENGINE_READ_HITS_H
#define LDX_ENGINE_READ_HITS_H

#include "base/top_k.h"

/* Starts zeroed. */
typedef struct ldx_hits {
    size_t count;
    ldx_top_k *best; /* one for each query */
    bool *has_more;  /* for each query: asking for more hits may bring some */
} ldx_hits;

/* Replaces `hits` by empty heaps. */
LDX_MUST_USE ldx_status ldx_hits_reset(ldx_context *ctx, ldx_hits *hits, size_t count, uint64_t k);
void ldx_hits_sort(ldx_hits *hits);
void ldx_hits_release(ldx_hits *hits);

#endif
