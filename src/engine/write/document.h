/* Plans and segment descriptors: the two JSON documents that travel between machines. The engine
 * works on their JSON, which nobody changes once a handle holds it. docs/distributed.md gives the
 * fields. */
#ifndef LDX_ENGINE_WRITE_DOCUMENT_H
#define LDX_ENGINE_WRITE_DOCUMENT_H

#include "engine/view.h"

/* What both say of the table version that they were made from. Borrows from the document. */
typedef struct ldx_origin {
    const char *uri;
    const char *index_location; /* or NULL */
    const char *location;       /* the catalog's name */
    bool has_versions;
    int64_t version;
    bool has_identity; /* a descriptor of a stock builder's segment need not */
    uint64_t identity;
    int64_t catalog_version;
    bool if_latest;
} ldx_origin;

/* NULL when out of memory. */
json_t *ldx_origin_new(const ldx_view *view, const ldx_catalog *catalog, bool if_latest);
LDX_MUST_USE ldx_status ldx_origin_read(ldx_context *ctx, const json_t *document,
                                        ldx_origin *origin);
/* Fails unless `snapshot` is the version that the origin names. Catalogs judge a segment by that
 * version's number, which a rollback gives to other data. */
LDX_MUST_USE ldx_status ldx_origin_check_snapshot(ldx_context *ctx, const ldx_origin *origin,
                                                  const ldx_snapshot *snapshot);
/* Opens the table as the origin names it; at its newest state if it has no versions. The caller
 * releases `*view` also on failure. */
LDX_MUST_USE ldx_status ldx_origin_open_view(ldx_context *ctx, ldx_session *session,
                                             const ldx_origin *origin, ldx_view **view);
/* The catalog of `view` that a document is meant for. Fails if it is of another table. */
LDX_MUST_USE ldx_status ldx_document_catalog(ldx_context *ctx, const json_t *document,
                                             const ldx_view *view, ldx_catalog **catalog);

/* A plan with no job yet. Takes over `origin`; NULL when out of memory. */
json_t *ldx_plan_document_new(json_t *origin, json_t *index, json_t *tasks);
/* Takes over `record`; NULL when out of memory. */
json_t *ldx_descriptor_new(json_t *origin, json_t *index, json_t *record);
LDX_MUST_USE ldx_status ldx_descriptor_check(ldx_context *ctx, const json_t *descriptor);
/* `record` starts zeroed. One with an empty type is a stock builder's, which the catalog completes.
 */
LDX_MUST_USE ldx_status ldx_descriptor_record(ldx_context *ctx, const json_t *descriptor,
                                              ldx_catalog *catalog, ldx_segment_record *record);

LDX_MUST_USE ldx_status ldx_plan_check(ldx_context *ctx, const json_t *plan);
/* A number past the last task is an error. */
LDX_MUST_USE ldx_status ldx_plan_find_task(ldx_context *ctx, const json_t *plan, size_t number,
                                           json_t **task);

/* Adds the strings of an array to a set, which is an object whose members are all true. */
LDX_MUST_USE ldx_status ldx_id_set_add_all(ldx_context *ctx, json_t *set, const json_t *ids);
/* Adds a descriptor's "completes", which counts finished tasks by job, to `sum`. */
LDX_MUST_USE ldx_status ldx_add_completed_tasks(ldx_context *ctx, json_t *sum,
                                                const json_t *descriptor);

/* Of the value's compact text. */
LDX_MUST_USE ldx_status ldx_document_hash(ldx_context *ctx, const json_t *value, uint64_t seed,
                                          uint64_t *hash);

#endif
