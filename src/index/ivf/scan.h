/* The one scan loop: some queries against one list, for every quantiser and kind of filter. */
#ifndef LDX_INDEX_IVF_SCAN_H
#define LDX_INDEX_IVF_SCAN_H

#include "index/ivf/matches.h"
#include "index/ivf/progress.h"

/* One thread's. */
typedef struct ldx_scanner {
    const ldx_ivf_group *group;
    const ldx_list_source *sources; /* one for each of its parts */
    const ldx_rowset *filter;       /* NULL for none */
    bool has_matches; /* the parts have; if not, only the rows that are near enough are tested */
    bool scores_all;  /* without ruling rows out by their signs */

    ldx_context *ctx;
    ldx_status status;             /* of reading the rows of short lists */
    const ldx_list_source *source; /* of the list being scanned */
    ldx_position_hint hint;
    ldx_list_reader reader;
    size_t padded_rows;
    float *bounds, *distances, *scratch;
    uint64_t *masks, *allowed;
    uint32_t *rows;
    uint64_t rows_scanned, rows_scored;
} ldx_scanner;

/* Takes a scanner that is zeroed but for its first five members. */
LDX_MUST_USE ldx_status ldx_scanner_init(ldx_context *ctx, ldx_scanner *scanner);
void ldx_scanner_release(ldx_scanner *scanner);

/* Offers the list's rows to the queries at `chosen`. */
LDX_MUST_USE ldx_status ldx_scanner_visit(ldx_context *ctx, ldx_scanner *scanner, size_t list,
                                          ldx_query_state *states, const uint32_t *chosen,
                                          size_t count);

#endif
