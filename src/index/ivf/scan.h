/* The one scan loop: some queries against one list, for every quantiser and kind of filter. */
#ifndef LDX_INDEX_IVF_SCAN_H
#define LDX_INDEX_IVF_SCAN_H

#include "index/ivf/matches.h"
#include "index/ivf/stored_rows.h"

/* A query's rows of one list that are to be scored. */
typedef struct ldx_shortlist {
    ldx_query_state *state;
    uint32_t *rows;
    size_t count;
} ldx_shortlist;

/* The queries that have bounded a list together. */
typedef struct ldx_probe_set {
    const ldx_list_source *source;
    const ldx_ivf_list *list;
    size_t count;
    ldx_ivf_probe probes[LDX_SIGN_QUERIES];
    ldx_shortlist shortlists[LDX_SIGN_QUERIES];
} ldx_probe_set;

/* One thread's. */
typedef struct ldx_scanner {
    const ldx_ivf_group *group;
    const ldx_list_source *sources; /* one for each of its parts */
    const ldx_rowset *filter;       /* NULL for none */
    bool has_matches; /* the parts have; if not, only the rows that are near enough are tested */
    bool scores_all;  /* without ruling rows out by their signs */

    ldx_context *ctx;
    ldx_status status;             /* of reading the rows of short lists */
    const ldx_list_source *hinted; /* that `hint` is for */
    ldx_position_hint hint;
    ldx_list_reader reader;
    ldx_row_queue queue;
    /* One is bounded while the other's rows arrive from memory. */
    ldx_probe_set sets[2];
    size_t newest_set;
    bool is_shared; /* several queries visit the list */
    size_t padded_rows;
    float *bounds, *distances, *scratch;
    uint64_t *masks, *allowed;
    uint32_t *rows;
    uint64_t rows_scanned, rows_scored;
} ldx_scanner;

/* Takes a scanner that is zeroed but for its first five members. */
LDX_MUST_USE ldx_status ldx_scanner_init(ldx_context *ctx, ldx_scanner *scanner);
void ldx_scanner_release(ldx_scanner *scanner);

/* Offers the list's rows to the queries at `chosen`. Some may wait until ldx_scanner_finish. */
LDX_MUST_USE ldx_status ldx_scanner_visit(ldx_context *ctx, ldx_scanner *scanner, size_t list,
                                          ldx_query_state *states, const uint32_t *chosen,
                                          size_t count);
LDX_MUST_USE ldx_status ldx_scanner_finish(ldx_scanner *scanner);

#endif
