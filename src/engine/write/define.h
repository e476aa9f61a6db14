/* Records what an index is, so that this outlasts its segments.
 *
 * A definition joins the commit of sidecar segments. For a table's own manifest it takes a commit
 * of its own: after segments are added, and before they are removed. Until then the segments tell
 * what it would, so a kill between the two changes no answer. */
#ifndef LDX_ENGINE_WRITE_DEFINE_H
#define LDX_ENGINE_WRITE_DEFINE_H

#include "engine/indexes.h"
#include "engine/write/publish.h"

/* Starts zeroed. It outlives the view that it was made from. */
typedef struct ldx_defining {
    ldx_definition definition;
    ldx_arena arena;
    bool is_new; /* the index had no live row before, so it displaces the column's others */
} ldx_defining;

/* Starts `defining` anew. The caller adds the options. */
LDX_MUST_USE ldx_status ldx_defining_start(ldx_context *ctx, ldx_defining *defining,
                                           const ldx_field *column, const ldx_index_key *key,
                                           const char *metric);
LDX_MUST_USE ldx_status ldx_defining_from_index(ldx_context *ctx, ldx_defining *defining,
                                                ldx_view *view, const ldx_table_index *index);
void ldx_defining_release(ldx_defining *defining);

/* An ldx_draft_fn for the sidecar, whose payload is an ldx_defining. It adds nothing if that is
 * what is recorded. */
LDX_MUST_USE ldx_status ldx_draft_definition(ldx_context *ctx, void *defining, ldx_draft *draft);
/* One that removes the definitions which ldx_view_indexes leaves out. It takes no payload. */
LDX_MUST_USE ldx_status ldx_draft_obsolete_definitions(ldx_context *ctx, void *unused,
                                                       ldx_draft *draft);

#endif
