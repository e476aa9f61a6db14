/* The files that say what a Paimon table is: snapshots (here "commits", since a snapshot is what
 * lakedex opens), tags, and the Avro files in manifest/. */
#ifndef LDX_TABLE_PAIMON_METADATA_H
#define LDX_TABLE_PAIMON_METADATA_H

#include "format/avro/avro.h"
#include "table/snapshot.h"

/* The newest format of snapshot and schema files that lakedex knows. */
enum { LDX_PAIMON_FORMAT_VERSION = 3 };

/* From the table's path and the id. */
#define LDX_PAIMON_SCHEMA_PATH "%s/schema/schema-%" PRId64

/* Starts zeroed. The strings live in `json`. */
typedef struct ldx_paimon_commit {
    json_t *json;
    int64_t id;
    int64_t schema_id;
    int64_t next_row_id; /* 0 without row tracking */
    bool is_tag;
    const char *kind;
    const char *base_list, *delta_list;
    const char *changelog_list, *index_manifest; /* or NULL */
} ldx_paimon_commit;

/* These read the file `root`/`name`. */
LDX_MUST_USE ldx_status ldx_paimon_read_json(ldx_context *ctx, ldx_store *store, const char *root,
                                             const char *name, json_t **json);
LDX_MUST_USE ldx_status ldx_paimon_commit_read(ldx_context *ctx, ldx_store *store, const char *root,
                                               const char *name, ldx_paimon_commit *commit);
/* LDX_NOT_FOUND once it has expired. */
LDX_MUST_USE ldx_status ldx_paimon_commit_by_id(ldx_context *ctx, const ldx_snapshot *table,
                                                int64_t id, ldx_paimon_commit *commit);
/* The one that the address asks for. Before a table's first, that is version 0, which stays zeroed.
 */
LDX_MUST_USE ldx_status ldx_paimon_commit_at(ldx_context *ctx, const ldx_snapshot *table,
                                             const ldx_table_address *address,
                                             ldx_paimon_commit *commit);
void ldx_paimon_commit_release(ldx_paimon_commit *commit);

/* May take the commit over by zeroing it. */
typedef ldx_status (*ldx_paimon_commit_fn)(ldx_context *ctx, void *payload,
                                           ldx_paimon_commit *commit);
/* Reads each file `root`/`kind`/`kind`-*, where `kind` is snapshot, tag or changelog. */
LDX_MUST_USE ldx_status ldx_paimon_visit_commits(ldx_context *ctx, ldx_store *store,
                                                 const char *root, const char *kind,
                                                 ldx_paimon_commit_fn visit, void *payload);
/* Reads the retained snapshots after the id `after`, in order, up to the table's own. */
LDX_MUST_USE ldx_status ldx_paimon_visit_recent(ldx_context *ctx, const ldx_snapshot *table,
                                                int64_t after, ldx_paimon_commit_fn visit,
                                                void *payload);

/* Puts `json` as the table's file `kind`/`kind`-ID, with the id that it holds. LDX_CONFLICT if
 * another writer's has that place. With `must_last`, a put that took effect but may not outlast a
 * power cut is a failure. `may_be_seen` is false only if no reader can have met it. */
LDX_MUST_USE ldx_status ldx_paimon_put_numbered(ldx_context *ctx, const ldx_snapshot *table,
                                                const char *kind, const json_t *json,
                                                bool must_last, bool *may_be_seen);

/* Appends to `ids` (of int64_t) each N of the files `root`/`kind`/`kind`-N, in rising order. */
LDX_MUST_USE ldx_status ldx_paimon_list_ids(ldx_context *ctx, ldx_store *store, const char *root,
                                            const char *kind, ldx_buffer *ids);
/* The same for the snapshots that `at` reaches, in no order: those retained, and those tagged. */
ldx_status ldx_paimon_list_versions(ldx_context *ctx, ldx_snapshot *table, ldx_buffer *ids);
/* 0 if the table has no snapshot. Of a managed table, the one that it had when it was opened. */
LDX_MUST_USE ldx_status ldx_paimon_newest_id(ldx_context *ctx, const ldx_snapshot *table,
                                             int64_t *id);

/* These name what will be asked of the store: see lookahead.h. `likely` and `name` may be NULL. */
void ldx_paimon_expect_newest(ldx_context *ctx, ldx_store *store, const char *root,
                              const ldx_snapshot *likely);
void ldx_paimon_expect_no_snapshot(ldx_context *ctx, ldx_store *store, const char *root,
                                   int64_t id);
void ldx_paimon_expect_schema(ldx_context *ctx, const ldx_snapshot *table, int64_t id);
void ldx_paimon_expect_manifest(ldx_context *ctx, const ldx_snapshot *table, const char *name);

/* Reads the content of the manifest at `path`, which errors name. */
LDX_MUST_USE ldx_status ldx_paimon_decode_records(ldx_context *ctx, const char *path,
                                                  ldx_bytes content, ldx_avro_record_fn visit,
                                                  void *payload, json_t **schema);
/* Reads manifest/`name`. `schema` is as for ldx_avro_read. */
LDX_MUST_USE ldx_status ldx_paimon_visit_records(ldx_context *ctx, const ldx_snapshot *table,
                                                 const char *name, ldx_avro_record_fn visit,
                                                 void *payload, json_t **schema);
/* Appends the entries of a manifest list or index manifest, which each have a _FILE_NAME, to the
 * array `records`. NULL is taken as a failed json_array. */
LDX_MUST_USE ldx_status ldx_paimon_read_records(ldx_context *ctx, const ldx_snapshot *table,
                                                const char *name, json_t *records, json_t **schema);

/* A member that is a string, or NULL. */
static inline const char *ldx_paimon_text(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

/* A member that is an integer, or `absent`. */
static inline int64_t ldx_paimon_integer(const json_t *object, const char *key, int64_t absent) {
    const json_t *value = json_object_get(object, key);
    return json_is_integer(value) ? json_integer_value(value) : absent;
}

#endif
