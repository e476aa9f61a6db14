/* Segments that are offered for a commit or a merge, and the proofs that both ask of them. */
#ifndef LDX_ENGINE_WRITE_CANDIDATES_H
#define LDX_ENGINE_WRITE_CANDIDATES_H

#include "engine/membership.h"
#include "engine/write/document.h"

typedef struct ldx_candidate {
    ldx_descriptor *descriptor; /* borrowed */
    ldx_segment_record record;
    ldx_placed_segment placed;
    bool is_skipped; /* by the proofs */
} ldx_candidate;

/* Starts zeroed, and is released before its view. */
typedef struct ldx_candidates {
    ldx_view *view;
    ldx_catalog *catalog;
    size_t count;
    ldx_candidate *items;
    ldx_rowset rows; /* of those that were proved */
} ldx_candidates;

/* Refuses a segment of another table, a duplicate, and mixed columns, types or metrics. */
LDX_MUST_USE ldx_status ldx_candidates_read(ldx_context *ctx, ldx_view *view,
                                            const ldx_descriptors *descriptors,
                                            ldx_candidates *list);
/* Places them, and proves that their column, rows and values are as they were built, that their
 * files exist at their size, and that no two overlap. */
LDX_MUST_USE ldx_status ldx_candidates_prove(ldx_context *ctx, ldx_candidates *list);
/* Fails unless the view descends from the versions that the segments were planned on. Where
 * `if_latest` or a segment's plan says so, it must be that version itself. */
LDX_MUST_USE ldx_status ldx_candidates_check_origins(ldx_context *ctx, const ldx_candidates *list,
                                                     bool if_latest);
void ldx_candidates_release(ldx_candidates *list);

/* Whether `to` gives every row of `from` its id plus one and the same `*shift` (modulo 2^64). */
bool ldx_id_maps_differ_by_shift(const ldx_id_map *from, const ldx_id_map *to, uint64_t *shift);

#endif
