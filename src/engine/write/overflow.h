/* Which rows of an index in a table's own manifest go in overflow segments, in the sidecar.
 *
 * A Paimon segment is one run of row ids in one partition, and every file repeats the model. A
 * table that gets small commits to many partitions would have a segment for each of both, for good.
 */
#ifndef LDX_ENGINE_WRITE_OVERFLOW_H
#define LDX_ENGINE_WRITE_OVERFLOW_H

#include "engine/indexes.h"
#include "engine/write/recipe.h"

/* Initialises `rows` to the runs that are too short for a segment of their own. There are none if
 * stock readers would miss them, or the index is not lakedex's to arrange. */
LDX_MUST_USE ldx_status ldx_overflow_rows(ldx_context *ctx, const ldx_recipe *recipe,
                                          const ldx_table_index *index, ldx_rowset *rows);
/* Whether the manifest keeps a segment of the index when `rows` leave it. Overflow segments count
 * only beside one. */
LDX_MUST_USE ldx_status ldx_overflow_is_possible(ldx_context *ctx, const ldx_recipe *recipe,
                                                 const ldx_rowset *rows, bool *possible);
/* Adds to a set of ids the overflow segments that overlap one in the manifest. Rows move between
 * the two in two commits, so a kill can leave such a pair. */
LDX_MUST_USE ldx_status ldx_overflow_list_superseded(ldx_context *ctx, ldx_view *view,
                                                     ldx_id_set *ids);

#endif
