/* The loop under every change to a table's indexes: read the newest version, draft the change
 * against it, try to publish, and start again if another writer was faster. */
#ifndef LDX_ENGINE_WRITE_PUBLISH_H
#define LDX_ENGINE_WRITE_PUBLISH_H

#include "engine/write/access.h"
#include "engine/write/candidates.h"
#include "engine/write/job.h"

/* One attempt's change. Its lists are of const ldx_segment_record *. */
typedef struct ldx_draft {
    ldx_view *view;       /* the newest version */
    ldx_catalog *catalog; /* in it, the one to change */
    ldx_buffer added;
    ldx_buffer removed;
    const ldx_definition *defined; /* these two are for the sidecar */
    ldx_buffer undefined;          /* of const ldx_definition * */
    bool insists;
    ldx_candidates candidates; /* for the drafter's use; released with the draft */
    bool was_done_before;      /* the change is empty because the version holds it already */
} ldx_draft;

/* Makes every check and fills the draft. An empty one publishes nothing. */
typedef ldx_status (*ldx_draft_fn)(ldx_context *ctx, void *payload, ldx_draft *draft);

/* Starts zeroed, and sums up any number of changes. */
typedef struct ldx_outcome {
    bool is_unreported; /* the changes alter no answer, so users need not hear of them */
    bool committed;
    bool may_have_committed; /* an attempt ended in something other than a lost race */
    int64_t version;
    uint64_t rows, invalid_rows, bytes; /* of the added segments */
    size_t added, removed;
    ldx_buffer settings; /* see ldx_change */
} ldx_outcome;

static inline void ldx_outcome_release(ldx_outcome *outcome) {
    ldx_buffer_release(&outcome->settings);
}

/* Makes changes that follow each other at once. They share a lease, and each starts from the
 * version that the one before has read. Starts zeroed but for the first two members. */
typedef struct ldx_publisher {
    ldx_table *table;
    const ldx_view *view; /* any version of the table; it outlives the publisher */
    ldx_view *newest;     /* retained; NULL if the next change must read the table */
    ldx_job job;          /* keeps gc from the metadata files of an attempt in flight */
    uint64_t random;
    /* Another writer may win while an attempt reads, so each goes on from what the last one had. */
    ldx_view *last_tried; /* retained until `newest` is read; or NULL */
    ldx_last_survey survey;
} ldx_publisher;

void ldx_publisher_release(const ldx_context *ctx, ldx_publisher *publisher);
/* Sets `newest`, unless it is set. */
LDX_MUST_USE ldx_status ldx_publisher_read(ldx_context *ctx, ldx_publisher *publisher);

/* `catalog` is one of the publisher's `view`. After a commit, the table has moved to the newest
 * version. */
LDX_MUST_USE ldx_status ldx_publish(ldx_context *ctx, ldx_publisher *publisher,
                                    const ldx_catalog *catalog, ldx_draft_fn write_draft,
                                    void *payload, ldx_outcome *outcome);
/* The same for the sidecar, unless the draft against `view` is empty, which spares reading the
 * table again. `outcome` is NULL for an unreported change. */
LDX_MUST_USE ldx_status ldx_publish_if_due(ldx_context *ctx, ldx_publisher *publisher,
                                           ldx_view *view, ldx_draft_fn write_draft, void *payload,
                                           ldx_outcome *outcome);
/* Gives the table the options that its native indexes need. */
LDX_MUST_USE ldx_status ldx_publish_settings(ldx_context *ctx, ldx_view *view,
                                             ldx_outcome *outcome);
/* Removes those of a set of ids that `view` has and the newest version still has. */
LDX_MUST_USE ldx_status ldx_publish_removal(ldx_context *ctx, ldx_publisher *publisher,
                                            const ldx_view *view, const ldx_id_set *ids,
                                            ldx_outcome *outcome);

static inline LDX_MUST_USE ldx_status ldx_draft_list(ldx_context *ctx, ldx_buffer *list,
                                                     const ldx_segment_record *record) {
    return ldx_buffer_append(ctx, list, &record, sizeof(void *));
}

/* Sets version, committed, segments_added, segments_removed and table_options. */
LDX_MUST_USE ldx_status ldx_outcome_report(ldx_context *ctx, const ldx_outcome *outcome,
                                           json_t *report);

#endif
