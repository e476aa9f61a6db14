/* How a search takes on its segments. Those of one model are a group, which a query is routed
 * through once. A group's segments are read in a few parts, each of which has its lists joined. */
#ifndef LDX_INDEX_IVF_GROUP_H
#define LDX_INDEX_IVF_GROUP_H

#include "index/ivf/list_source.h"

enum { LDX_IVF_MOST_PARTS = 8 };

typedef struct ldx_ivf_matches ldx_ivf_matches;

typedef struct ldx_ivf_part {
    ldx_ivf_lists *lists;
    const ldx_mapped_index *members;
    ldx_ivf_matches *_Atomic matches; /* made by the first search that wants them */
} ldx_ivf_part;

typedef struct ldx_ivf_group {
    ldx_ivf_search_model *model;
    const ldx_store *store;
    uint64_t entries, rows; /* in its parts' files, and that may be returned */
    size_t part_count;
    ldx_ivf_part parts[LDX_IVF_MOST_PARTS];
} ldx_ivf_group;

/* Holds for as long as the segments, their id maps and the filter are the same. */
typedef struct ldx_ivf_groups {
    ldx_cached cached;
    uint64_t entries, rows; /* in their files, and that may be returned */
    bool is_filtered;       /* the filter rules out some of their rows */
    size_t count;
    ldx_ivf_group *items;
    ldx_mapped_index *members; /* part after part */
} ldx_ivf_groups;

/* From the cache of `scope`, which may be NULL. The caller drops them, also after a failure. */
LDX_MUST_USE ldx_status ldx_ivf_groups_get(ldx_context *ctx, const ldx_mapped_index *segments,
                                           size_t count, ldx_cache_owner *scope,
                                           ldx_ivf_groups **groups);

/* Opens a source for each part, for the length of one search. */
void ldx_ivf_group_open(const ldx_context *ctx, const ldx_ivf_group *group,
                        ldx_list_source *sources);
void ldx_ivf_group_close(const ldx_ivf_group *group, ldx_list_source *sources);

#endif
