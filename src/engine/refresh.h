/* Moving a table to its newest version without making it cold. */
#ifndef LDX_ENGINE_REFRESH_H
#define LDX_ENGINE_REFRESH_H

#include "engine/view.h"

/* Leaves `*newer` NULL if `view` is still the newest version, with the same indexes. */
LDX_MUST_USE ldx_status ldx_view_open_newer(ldx_context *ctx, const ldx_view *view,
                                            ldx_view **newer);
/* Keeps for `view` what is open and cached for `earlier`. It reads no file, and without memory
 * `view` just starts cold. */
void ldx_view_inherit(ldx_view *view, ldx_view *earlier);
/* Also does beforehand the work that `earlier`'s searches would have to do again. */
LDX_MUST_USE ldx_status ldx_view_prepare(ldx_context *ctx, ldx_view *view, ldx_view *earlier);

/* Whether a failure may come from files that have since been replaced or collected. */
static inline bool ldx_status_may_be_outdated(ldx_status status) {
    return status == LDX_NOT_FOUND || status == LDX_BAD_DATA || status == LDX_IO ||
           status == LDX_CONFLICT;
}
/* For such a failure of a read: if the table has changed since, gives LDX_CONFLICT and says to
 * refresh. Else, and for a conflict, which has said so itself, gives `status`. */
ldx_status ldx_failed_in_view(ldx_context *ctx, ldx_status status, const ldx_view *view);

#endif
