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
} ldx_ivf_lists;

/* Those of exactly these segments, which the first of them keeps. The caller releases them. */
LDX_MUST_USE ldx_status ldx_ivf_lists_get(ldx_context *ctx, const ldx_coder *coder,
                                          const ldx_mapped_index *members, size_t count,
                                          ldx_ivf_lists **lists);
/* Accepts NULL. */
void ldx_ivf_lists_release(ldx_ivf_lists *lists);

/* Where the cache has room for all the lists, they are one entry, which is filled as they are read.
 * That gets huge pages, which spare a scan most of its address translations. Otherwise each list is
 * an entry, and the cache keeps those that are used most. */
typedef struct ldx_ivf_all_lists {
    ldx_cached cached;
    const ldx_ivf_list *_Atomic *loaded;
    atomic_size_t missing; /* that are not empty */
    pthread_mutex_t *locks;
    uint8_t *space;
    atomic_size_t used;
} ldx_ivf_all_lists;

/* One search's access to the lists. It may be shared by that search's threads. */
typedef struct ldx_list_source {
    ldx_ivf_lists *lists;
    const ldx_mapped_index *members;
    const ldx_coder *coder;
    ldx_ivf_all_lists *all; /* set by ldx_list_source_open; or NULL */
} ldx_list_source;

void ldx_list_source_open(const ldx_context *ctx, ldx_list_source *source);
void ldx_list_source_close(ldx_list_source *source);
/* What a list takes in the cache. */
size_t ldx_list_source_bytes(const ldx_list_source *source, size_t number);
bool ldx_list_source_has(const ldx_list_source *source, size_t number);
/* Starts to bring the beginning of a cached list to the processor. */
void ldx_list_source_prefetch(const ldx_list_source *source, size_t number);

/* One thread's space for reading lists. Starts zeroed. */
typedef struct ldx_list_reader {
    ldx_ivf_rows rows;
    ldx_buffer bytes;
    ldx_cached *pinned;
} ldx_list_reader;

void ldx_list_reader_release(ldx_list_reader *reader);
/* The list is valid until the reader's next use. */
LDX_MUST_USE ldx_status ldx_list_source_read(ldx_context *ctx, const ldx_list_source *source,
                                             size_t number, ldx_list_reader *reader,
                                             const ldx_ivf_list **list);

/* The row's position, or LDX_NO_ROW. `hint` starts zeroed, and is kept between the rows of a
 * source.
 */
typedef struct ldx_position_hint {
    size_t member;
    ldx_id_run run;
} ldx_position_hint;

static inline uint64_t ldx_list_position(const ldx_list_source *source, const ldx_ivf_list *list,
                                         size_t row, ldx_position_hint *hint) {
    size_t member = list->members ? list->members[row] : 0;
    if (member != hint->member)
        *hint = (ldx_position_hint){.member = member};
    return ldx_id_map_next_position(source->members[member].ids, list->ids[row], &hint->run);
}

#endif
