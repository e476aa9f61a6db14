/* The inverted-file index types. Rows are divided among lists by k-means, and a search scans the
 * lists nearest to the query. The four differ only in their quantiser. */
#ifndef LDX_INDEX_IVF_IVF_H
#define LDX_INDEX_IVF_IVF_H

#include "index/kind.h"

extern const ldx_kind ldx_ivf_flat_kind, ldx_ivf_sq_kind, ldx_ivf_pq_kind, ldx_ivf_rq_kind;

#endif
