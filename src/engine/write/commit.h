/* Adds segments to a table in one version, together with the removal of those they displace. */
#ifndef LDX_ENGINE_WRITE_COMMIT_H
#define LDX_ENGINE_WRITE_COMMIT_H

#include "engine/write/publish.h"

/* `descriptors` is not empty. Segments that are committed already are passed over,
 * unless they replace themselves, to be stamped with the newest version. */
LDX_MUST_USE ldx_status ldx_commit_descriptors(ldx_context *ctx, ldx_table *table,
                                               const ldx_view *view,
                                               const ldx_descriptors *descriptors, bool if_latest,
                                               ldx_outcome *outcome);
/* The fields that build and commit report. `metric` and `reason` may be NULL. */
LDX_MUST_USE ldx_status ldx_commit_report(ldx_context *ctx, const char *column,
                                          const ldx_index_key *index, const char *metric,
                                          const char *reason, const ldx_outcome *outcome,
                                          json_t *report);

#endif
