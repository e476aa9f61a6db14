/* Plans and segment descriptors: what travels between machines. document_json.h has their stored
 * form. */
#ifndef LDX_ENGINE_WRITE_DOCUMENT_H
#define LDX_ENGINE_WRITE_DOCUMENT_H

#include "engine/view.h"
#include "engine/write/id_set.h"

/* The table version that a document was made from. */
typedef struct ldx_origin {
    const char *uri;
    const char *rest_url, *name; /* the REST catalog that it was found in, and as what; or NULL */
    const char *index_location;  /* or NULL */
    const char *location;        /* the catalog's name */
    bool has_versions;
    int64_t version;
    bool has_identity; /* a descriptor of a stock builder's segment need not */
    uint64_t identity;
    int64_t catalog_version;
    bool if_latest;
} ldx_origin;

/* It borrows from the view. */
ldx_origin ldx_origin_of(const ldx_view *view, const ldx_catalog *catalog, bool if_latest);
/* Fails unless `snapshot` is the version that the origin names. Catalogs judge a segment by that
 * version's number, which a rollback gives to other data. */
LDX_MUST_USE ldx_status ldx_origin_check_snapshot(ldx_context *ctx, const ldx_origin *origin,
                                                  const ldx_snapshot *snapshot);
/* Opens the table as the origin names it; at its newest state if it has no versions. The caller
 * releases `*view` also on failure. */
LDX_MUST_USE ldx_status ldx_origin_open_view(ldx_context *ctx, ldx_session *session,
                                             const ldx_origin *origin, ldx_view **view);
/* The catalog of `view` that the origin names. Fails if it is of another table. */
LDX_MUST_USE ldx_status ldx_origin_catalog(ldx_context *ctx, const ldx_origin *origin,
                                           const ldx_view *view, ldx_catalog **catalog);

/* A recipe, apart from any view. */
typedef struct ldx_planned_index {
    const char *type; /* NULL if the document has none, as for a stock builder's segment */
    const char *column;
    int32_t column_id;
    const char *name, *metric, *reason; /* each may be NULL */
    int64_t dimension;
    ldx_options options;
    uint64_t seed;
    bool insists;
} ldx_planned_index;

/* What both documents start with. */
typedef struct ldx_heading {
    ldx_origin origin;
    ldx_planned_index index;
    ldx_arena strings;
} ldx_heading;

/* Copies all that it is given. `index` may be NULL. */
LDX_MUST_USE ldx_status ldx_heading_init(ldx_context *ctx, ldx_heading *heading,
                                         const ldx_origin *origin, const ldx_planned_index *index);

/* How many of a job's tasks a descriptor stands for. */
typedef struct ldx_completion {
    uint64_t job, tasks, of;
} ldx_completion;

/* Adds to the counts in `sum` (of ldx_completion). */
LDX_MUST_USE ldx_status ldx_completions_add(ldx_context *ctx, ldx_buffer *sum,
                                            const ldx_completion *more, size_t count);

/* A segment that waits for a merge or a commit. Descriptors are counted, and nobody changes one
 * that is shared. */
typedef struct ldx_descriptor {
    atomic_size_t references;
    ldx_heading heading;
    ldx_segment_record record; /* its paths are relative to its catalog, and it has no store */
    ldx_id_set replaces;       /* its own id, if it is committed and wants a new stamp */
    ldx_buffer completes;      /* of ldx_completion */
} ldx_descriptor;

/* Copies all that it is given. `record` lies under `root`, which is NULL if its paths are relative.
 * The caller releases `*descriptor`, also on failure. */
LDX_MUST_USE ldx_status ldx_descriptor_new(ldx_context *ctx, const ldx_origin *origin,
                                           const ldx_planned_index *index,
                                           const ldx_segment_record *record, const char *root,
                                           ldx_descriptor **descriptor);
void ldx_descriptor_release(ldx_descriptor *descriptor);
/* Its record in a catalog. One with an empty type is a stock builder's, which the catalog
 * completes. The caller releases `record`, also on failure. */
LDX_MUST_USE ldx_status ldx_descriptor_record(ldx_context *ctx, const ldx_descriptor *descriptor,
                                              ldx_catalog *catalog, ldx_segment_record *record);

/* Starts zeroed, and holds a reference to each. */
typedef struct ldx_descriptors {
    ldx_buffer items; /* of ldx_descriptor * */
} ldx_descriptors;

static inline size_t ldx_descriptors_count(const ldx_descriptors *list) {
    return LDX_BUFFER_COUNT(&list->items, ldx_descriptor *);
}

static inline ldx_descriptor *ldx_descriptors_at(const ldx_descriptors *list, size_t at) {
    return LDX_BUFFER_ITEMS(&list->items, ldx_descriptor *)[at];
}

LDX_MUST_USE ldx_status ldx_descriptors_add(ldx_context *ctx, ldx_descriptors *list,
                                            ldx_descriptor *descriptor);
/* Adds up what they complete, in `sum` (of ldx_completion). */
LDX_MUST_USE ldx_status ldx_descriptors_completions(ldx_context *ctx, const ldx_descriptors *list,
                                                    ldx_buffer *sum);
void ldx_descriptors_release(ldx_descriptors *list);

/* Makes one segment: from the table, or from `inputs` if it is a merge. It owns its members. */
typedef struct ldx_task {
    uint64_t rows, bytes;
    json_t *coverage; /* the catalog's own; NULL if the one input stays as it is */
    ldx_id_set replaces;
    bool shares_model;
    ldx_descriptors inputs;
    char *apart; /* why the task before could not take it in, or NULL */
} ldx_task;

void ldx_task_release(ldx_task *task);

/* Starts zeroed. */
typedef struct ldx_job_plan {
    ldx_heading heading;
    ldx_buffer tasks; /* of ldx_task */
    bool has_job;
    uint64_t job;
    uint64_t job_tasks; /* more than it has, if a task was singled out */
    struct {
        const char *path; /* NULL if there is no model; in the heading's strings, as is `from` */
        uint64_t hash;
        uint64_t rows;    /* that it was trained for */
        const char *from; /* the segment that it was taken from, or NULL */
        ldx_buffer bytes; /* empty unless this process made the plan, or runs it */
    } model;
} ldx_job_plan;

static inline size_t ldx_job_plan_count(const ldx_job_plan *plan) {
    return LDX_BUFFER_COUNT(&plan->tasks, ldx_task);
}

static inline ldx_task *ldx_job_plan_at(const ldx_job_plan *plan, size_t at) {
    return LDX_BUFFER_ITEMS(&plan->tasks, ldx_task) + at;
}

/* Appends an empty task, which stays in place until the next. NULL when out of memory. */
ldx_task *ldx_job_plan_add(ldx_context *ctx, ldx_job_plan *plan);
/* For a number that a caller gave. */
LDX_MUST_USE ldx_status ldx_job_plan_check_number(ldx_context *ctx, const ldx_job_plan *plan,
                                                  size_t number);
void ldx_job_plan_release(ldx_job_plan *plan);

#endif
