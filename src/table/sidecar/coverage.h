/* A sidecar segment's rows, told by where their values are stored rather than by any version's
 * numbering: pieces of parts, whose rows have the ids 0, 1, 2 and so on in the pieces' order. */
#ifndef LDX_TABLE_SIDECAR_COVERAGE_H
#define LDX_TABLE_SIDECAR_COVERAGE_H

#include "table/deleted_rows.h"

#include <pthread.h>

/* The names of a snapshot's parts, worked out for each column on first use. Safe for many threads.
 */
typedef struct ldx_sidecar_sources {
    ldx_snapshot *snapshot;
    pthread_mutex_t lock;
    struct ldx_sidecar_column *columns;
    ldx_deleted_rows deleted;
} ldx_sidecar_sources;

LDX_MUST_USE ldx_status ldx_sidecar_sources_init(ldx_context *ctx, ldx_sidecar_sources *sources,
                                                 ldx_snapshot *snapshot);
void ldx_sidecar_sources_release(ldx_sidecar_sources *sources);

/* The catalog's cover and place. */
LDX_MUST_USE ldx_status ldx_sidecar_cover(ldx_context *ctx, ldx_sidecar_sources *sources,
                                          size_t column, const ldx_range *rows, size_t count,
                                          json_t **coverage);
LDX_MUST_USE ldx_status ldx_sidecar_place(ldx_context *ctx, ldx_sidecar_sources *sources,
                                          const ldx_segment_record *record,
                                          ldx_placement *placement);

#endif
