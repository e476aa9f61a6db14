/* An index holds its column's values, so it is no more readable than the column's data files. */
#ifndef LDX_ENGINE_WRITE_ACCESS_H
#define LDX_ENGINE_WRITE_ACCESS_H

#include "engine/view.h"
#include "store/access.h"

/* The access for files that hold values of a column, and lie at `destination`. */
LDX_MUST_USE ldx_status ldx_access_of_column(ldx_context *ctx, const ldx_view *view, size_t column,
                                             const char *destination, ldx_access *access);
/* Refuses data under several encryption keys, as an index has only one. */
LDX_MUST_USE ldx_status ldx_access_check(ldx_context *ctx, const ldx_view *view, size_t column,
                                         const ldx_access *access);

/* The last survey of a commit's attempts, which looks at every data file. Starts zeroed; the caller
 * releases `columns`. */
typedef struct ldx_last_survey {
    ldx_buffer columns;
    ldx_access access;
} ldx_last_survey;

/* For as long as the view lives, new files under `folder` get the access of all indexed columns,
 * those of `change` included, which may be NULL. The table's own metadata stays as readable as it
 * is, since all its readers need it. `last`, unless NULL, serves while those columns stay the same.
 */
LDX_MUST_USE ldx_status ldx_access_protect(ldx_context *ctx, const ldx_view *view,
                                           const char *folder, const ldx_change *change,
                                           ldx_last_survey *last);

/* Restricts each file of lakedex's that is more readable than the data, and reports their number
 * as files_restricted. It never makes a private file public. */
LDX_MUST_USE ldx_status ldx_access_tighten(ldx_context *ctx, const ldx_view *view, json_t *report);

#endif
