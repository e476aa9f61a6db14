/* What an index is, apart from its segments. It is recorded in the sidecar, whichever catalog holds
 * the segments, and lasts until the index is dropped. */
#ifndef LDX_TABLE_DEFINITION_H
#define LDX_TABLE_DEFINITION_H

#include "base/json.h"
#include "table/snapshot.h"

/* Starts zeroed. It owns `options` and borrows its strings. */
typedef struct ldx_definition {
    const char *column_name;
    int32_t column_id;       /* the field id, or -1 */
    const char *column_type; /* as text, when this was recorded */
    const char *type;
    const char *name;   /* or NULL */
    const char *metric; /* NULL for a scalar index */
    ldx_options options;
    const char *location; /* the name of the catalog that its segments go in */
    bool insists;         /* it was built with --native */
    /* A version whose own manifest had segments of it, or -1 if it should have none there. If they
     * vanish later, the versions since then tell why. */
    int64_t native_since;
} ldx_definition;

void ldx_definition_release(ldx_definition *definition);
/* NULL when out of memory. */
json_t *ldx_definition_to_json(const ldx_definition *definition);
/* `definition` borrows from `json`. The caller releases it, also after a failure. */
LDX_MUST_USE ldx_status ldx_definition_from_json(ldx_context *ctx, const json_t *json,
                                                 ldx_definition *definition);
bool ldx_definition_equal(const ldx_definition *a, const ldx_definition *b);
/* Its column in the snapshot, or LDX_NO_COLUMN. */
size_t ldx_definition_column(const ldx_definition *definition, const ldx_snapshot *snapshot);

#endif
