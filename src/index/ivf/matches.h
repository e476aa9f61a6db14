/* Which rows of each list pass one filter. A list is worked out when it is first probed, and a
 * group keeps its last few filters, since the same one tends to come with many queries. */
#ifndef LDX_INDEX_IVF_MATCHES_H
#define LDX_INDEX_IVF_MATCHES_H

#include "index/ivf/group.h"

typedef struct ldx_list_matches {
    size_t count;
    const uint64_t *words; /* a bit for each row of the list */
} ldx_list_matches;

LDX_MUST_USE ldx_status ldx_ivf_matches_acquire(ldx_context *ctx, ldx_ivf_group *group,
                                                const ldx_row_filter *filter, size_t lists_probed,
                                                ldx_ivf_matches **matches);
void ldx_ivf_matches_release(ldx_ivf_matches *matches);

/* Whether the list is known to have no match, so that it need not be read. */
bool ldx_ivf_matches_none(const ldx_ivf_matches *matches, size_t list);
/* `rows` are those of the filter that `matches` was acquired for. */
ldx_list_matches ldx_ivf_matches_in(ldx_ivf_matches *matches, ldx_ivf_group *group,
                                    const ldx_rowset *rows, const ldx_ivf_list *list);

#endif
