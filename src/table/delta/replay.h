/* Applies a Delta log's actions in order, from JSON or from a checkpoint's columns. */
#ifndef LDX_TABLE_DELTA_REPLAY_H
#define LDX_TABLE_DELTA_REPLAY_H

#include "table/delta/log.h"
#include "table/delta/table.h"

/* A column's name as JSON had it, and its ldx_delta_key. */
typedef struct ldx_delta_known_key {
    uint64_t key;
    size_t size;
    uint8_t text[48];
} ldx_delta_known_key;

/* Starts zeroed, apart from `table`. */
typedef struct ldx_delta_replay {
    ldx_delta_table *table;
    bool is_piece;               /* it only collects a piece of a checkpoint, for another replay */
    json_t *protocol, *metadata; /* the last actions of those kinds */
    ldx_file_list *added;
    ldx_buffer adopted; /* of pointers to the pieces' lists */
    ldx_buffer files;   /* one for each path, with whether it was removed */
    uint32_t *slots;    /* one more than a place in `files` */
    size_t slot_count;
    ldx_buffer sidecars; /* the names that a checkpoint gives, each ending in NUL */
    ldx_delta_known_key known_keys[32];

    /* Of the action that is being read. */
    ldx_delta_file file;
    ldx_bytes uri;
    ldx_summaries summaries;
    ldx_buffer partition, packed, name, room, statistics;
    ldx_arena texts;
} ldx_delta_replay;

/* replay.c */

/* Starts from an earlier version's state. */
LDX_MUST_USE ldx_status ldx_delta_replay_resume(ldx_context *ctx, ldx_delta_replay *replay,
                                                const ldx_delta_table *previous);
/* An action is begun, filled in, and then added or removed. */
void ldx_delta_replay_begin(ldx_delta_replay *replay);
LDX_MUST_USE ldx_status ldx_delta_replay_set_partition(ldx_context *ctx, ldx_delta_replay *replay,
                                                       ldx_bytes key, ldx_bytes value);
LDX_MUST_USE ldx_status ldx_delta_replay_add(ldx_context *ctx, ldx_delta_replay *replay);
LDX_MUST_USE ldx_status ldx_delta_replay_remove(ldx_context *ctx, ldx_delta_replay *replay);
/* A protocol, metaData or sidecar action. Takes over `action`, which is NULL when out of memory. */
LDX_MUST_USE ldx_status ldx_delta_replay_other(ldx_context *ctx, ldx_delta_replay *replay,
                                               const char *kind, json_t *action);
/* Applies what a piece has collected, and takes that from it. */
LDX_MUST_USE ldx_status ldx_delta_replay_adopt(ldx_context *ctx, ldx_delta_replay *replay,
                                               ldx_delta_replay *piece);
/* Gives the table its live files. */
LDX_MUST_USE ldx_status ldx_delta_replay_finish(ldx_context *ctx, ldx_delta_replay *replay);
/* Leaves it as it started. */
void ldx_delta_replay_release(ldx_delta_replay *replay);

/* commit.c */

/* An ldx_content_fn for a commit, or a checkpoint in JSON. */
LDX_MUST_USE ldx_status ldx_delta_replay_json(ldx_context *ctx, void *replay, const char *path,
                                              ldx_bytes content);
/* Reads the JSON of the action's statistics, which must last until it is added. */
LDX_MUST_USE ldx_status ldx_delta_replay_statistics(ldx_context *ctx, ldx_delta_replay *replay,
                                                    ldx_bytes text);

/* checkpoint.c */

/* `first` is followed by the checkpoint's other parts. */
LDX_MUST_USE ldx_status ldx_delta_replay_checkpoint(ldx_context *ctx, ldx_delta_replay *replay,
                                                    ldx_delta_log *log,
                                                    const ldx_delta_checkpoint *first);

#endif
