/* Which rows of each list pass one filter. A list is worked out when it is first probed. */
#ifndef LDX_INDEX_IVF_MATCHES_H
#define LDX_INDEX_IVF_MATCHES_H

#include "index/ivf/group.h"

typedef struct ldx_list_matches {
    size_t count;
    const uint64_t *words; /* a bit for each row of the list */
} ldx_list_matches;

size_t ldx_ivf_matches_bytes(const ldx_ivf_lists *lists, size_t list_count);
/* Whether filters have marked so many rows one by one that reading the part's other lists would
 * cost less. Once all are read, a filter costs a step for each match. */
bool ldx_ivf_matches_want_all_lists(const ldx_ivf_part *part, const ldx_list_source *source,
                                    size_t lists_probed);
/* Gives the part its matches, which are one block, unless it has them. `source` is open on it. */
LDX_MUST_USE ldx_status ldx_ivf_matches_make(ldx_context *ctx, ldx_ivf_part *part,
                                             const ldx_list_source *source,
                                             const ldx_rowset *filter, size_t lists_probed);

/* Whether the list is known to have no match, so that it need not be read. */
bool ldx_ivf_matches_none(const ldx_ivf_matches *matches, size_t list);
/* `filter` is the one that they were made for. `spare` has room for the list's words, and is used
 * while another thread works on that list. */
ldx_list_matches ldx_ivf_matches_in(ldx_ivf_matches *matches, const ldx_list_source *source,
                                    const ldx_rowset *filter, const ldx_ivf_list *list,
                                    uint64_t *spare);

#endif
