/* Whether an index goes in the table's own manifest, where stock readers use it, or in the sidecar.
 */
#ifndef LDX_ENGINE_WRITE_LOCATION_H
#define LDX_ENGINE_WRITE_LOCATION_H

#include "engine/indexes.h"
#include "engine/write/recipe.h"

typedef struct ldx_location_request {
    bool sidecar, native; /* the flags */
    bool may_move;        /* the build takes in all rows, so it can replace the present index */
    bool replaces;
    const ldx_table_index *present; /* the index that is continued or replaced, or NULL */
} ldx_location_request;

/* Reads the keys sidecar and native. */
LDX_MUST_USE ldx_status ldx_location_request_read(ldx_context *ctx, const ldx_view *view,
                                                  const ldx_options *options,
                                                  ldx_location_request *request);
/* Whether lakedex built every segment. Another tool's index stays as its owner arranged it. */
LDX_MUST_USE ldx_status ldx_index_is_all_ours(ldx_context *ctx, ldx_view *view,
                                              const ldx_table_index *index, bool *ours);
/* For a recipe that has its column, type and metric. Sets its catalog and the reason for that, and
 * `replaces` if the present index has to move. */
LDX_MUST_USE ldx_status ldx_choose_location(ldx_context *ctx, const ldx_location_request *request,
                                            ldx_recipe *recipe);

#endif
