/* The lists of segments that have one model, joined as they are read, so that a warm search costs
 * the same however many segments hold the rows. They hold the files' own ids, and so serve every
 * version of the table that has those segments. */
#ifndef LDX_INDEX_IVF_LISTS_H
#define LDX_INDEX_IVF_LISTS_H

#include "index/ivf/router.h"
#include "index/ivf/segment.h"

enum { LDX_IVF_MOST_JOINED = UINT16_MAX };

/* A model made ready for searching, which its segments share. Safe for many threads. */
typedef struct ldx_ivf_search_model {
    atomic_size_t references;
    ldx_ivf_model model;
    ldx_coder coder;
    ldx_router router;
} ldx_ivf_search_model;

/* For segments that share one. The caller releases it. */
LDX_MUST_USE ldx_status ldx_ivf_search_model_get(ldx_context *ctx, const ldx_mapped_index *members,
                                                 size_t count, ldx_ivf_search_model **model);
/* Accepts NULL. */
void ldx_ivf_search_model_release(ldx_ivf_search_model *model);

/* Safe for many threads. */
typedef struct ldx_ivf_lists {
    atomic_size_t references;
    ldx_cache_owner cache;
    size_t member_count;
    uint64_t *members; /* the serial of each segment's cache owner */
    uint64_t entries;
    uint32_t *sizes;
    size_t largest;
    size_t bytes;              /* of all lists in the cache */
    atomic_size_t filters_met; /* by matches.c */
    /* For list_source.c: visits to short lists, and each list's recent need of records. */
    atomic_size_t visits;
    _Atomic uint32_t *demand;
} ldx_ivf_lists;

/* Those of exactly these segments, which the first of them keeps. The caller releases them. */
LDX_MUST_USE ldx_status ldx_ivf_lists_get(ldx_context *ctx, const ldx_coder *coder,
                                          const ldx_mapped_index *members, size_t count,
                                          ldx_ivf_lists **lists);
/* Accepts NULL. */
void ldx_ivf_lists_release(ldx_ivf_lists *lists);

/* Where the parts of a list lie in its block of memory, which starts with its ldx_ivf_list. */
typedef struct ldx_list_layout {
    size_t ids, members, signs, body, end;
} ldx_list_layout;

ldx_list_layout ldx_list_layout_of(const ldx_ivf_lists *lists, const ldx_coder *coder, size_t rows);

#endif
