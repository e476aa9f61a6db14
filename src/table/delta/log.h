/* The files in a Delta table's log, by their names. */
#ifndef LDX_TABLE_DELTA_LOG_H
#define LDX_TABLE_DELTA_LOG_H

#include "store/store.h"

typedef struct ldx_delta_commit {
    int64_t version, modified_nanos;
    uint64_t size;
    uint64_t stamp; /* of its size, time and tag */
} ldx_delta_commit;

/* A checkpoint's file. */
typedef struct ldx_delta_checkpoint {
    int64_t version;
    uint64_t part, part_count; /* from 1 */
    uint64_t size;
    const char *path;
} ldx_delta_checkpoint;

/* Starts zeroed. Both lists ascend, and the second has only whole checkpoints. */
typedef struct ldx_delta_log {
    ldx_store *store;
    const char *folder;
    ldx_buffer commits, checkpoints;
    int64_t first, newest; /* nothing before `first` was listed */
    ldx_arena arena;
} ldx_delta_log;

/* The version at which some writer has said that it made a checkpoint; 0 if none has. */
LDX_MUST_USE ldx_status ldx_delta_read_hint(ldx_context *ctx, ldx_store *store, const char *table,
                                            int64_t *version);
LDX_MUST_USE ldx_status ldx_delta_log_list(ldx_context *ctx, ldx_store *store, const char *table,
                                           int64_t first, ldx_delta_log *log);
void ldx_delta_log_release(ldx_delta_log *log);

/* NULL if it is not there. */
const ldx_delta_commit *ldx_delta_log_find(const ldx_delta_log *log, int64_t version);
/* Whether each commit after `base`, up to `version`, is there. */
bool ldx_delta_log_leads(const ldx_delta_log *log, int64_t base, int64_t version);
/* In the log's arena. */
const char *ldx_delta_commit_path(ldx_context *ctx, ldx_delta_log *log, int64_t version);
/* Appends, as int64_t, those that a checkpoint or the first commit leads to. */
LDX_MUST_USE ldx_status ldx_delta_log_versions(ldx_context *ctx, const ldx_delta_log *log,
                                               ldx_buffer *versions);
/* The last version that was committed at or before a time; -1 if there is none. */
LDX_MUST_USE ldx_status ldx_delta_log_version_at(ldx_context *ctx, ldx_delta_log *log,
                                                 int64_t millis, int64_t *version);

#endif
