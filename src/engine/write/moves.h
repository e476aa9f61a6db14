/* A compaction moves rows to new files, and a sidecar segment then covers them no more. This finds
 * them there, and records the segment again with the same files and their new places. */
#ifndef LDX_ENGINE_WRITE_MOVES_H
#define LDX_ENGINE_WRITE_MOVES_H

#include "engine/indexes.h"
#include "engine/write/publish.h"
#include "engine/write/recipe.h"

/* Whether an index that holds `purged` rows too many gets a new model. A model is made of averages
 * of rows, and the average of few rows gives them away, so it does wherever that is cheap. */
bool ldx_purge_retrains(ldx_purge purge, const ldx_kind *kind, uint64_t bytes, uint64_t rows,
                        uint64_t purged);

/* Follows the rows of every index, with a commit for each that has any. */
LDX_MUST_USE ldx_status ldx_follow_moves(ldx_context *ctx, ldx_table *table, ldx_view *view,
                                         ldx_purge purge, json_t *report, ldx_outcome *outcome);

/* Whether its rows were followed. A merge then rids it of those that were not found. */
bool ldx_segment_has_moved(const ldx_placed_segment *segment);
/* Whether its ids lie in runs so short that they slow its searches. */
bool ldx_ids_are_scattered(const ldx_id_map *ids);

#endif
