/* lakedex: vector, text and scalar indexes on lake tables.
 *
 * Calls     A call that can fail returns a status and, if `error` is not NULL, fills it. Outputs
 *           come last and are set to NULL on failure. `options` may always be NULL.
 * Ownership Arguments are borrowed for the call. A handle received through an output is yours, to
 *           be closed or freed once; NULL is accepted there. A returned pointer is borrowed from
 *           the handle it came from. Handles may be closed in any order.
 * Threads   Sessions and tables may be used from many threads at once. Plans and segments are
 *           immutable. Options and results belong to one thread at a time. A forked child opens
 *           its own session.
 * Options   Keys are the command's flags with underscores ("shard_rows"); values are their text,
 *           "true" for a switch. `-o name=value` is the key "option.name". A key that a call does
 *           not know is an error. Messages name options by these keys.
 * Growth    Later releases add functions, keys, report fields and statuses, and change none. Keys
 *           and report fields that start with an underscore are lakedex's own, and may change. */
#ifndef LAKEDEX_LAKEDEX_H
#define LAKEDEX_LAKEDEX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LDX_VERSION "0.1.0"
#define LDX_API __attribute__((visibility("default")))

/* The Arrow C data and stream interfaces, under the guards that their specification sets. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE
struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* ---- Errors ---- */

/* Take a value that is not listed here for a failure. */
typedef enum ldx_status {
    LDX_OK = 0,
    LDX_INVALID = 1,     /* a wrong call: an option, a column, a query */
    LDX_NOT_FOUND = 2,   /* no such table, version or file */
    LDX_UNSUPPORTED = 3, /* a valid table or file that lakedex cannot handle */
    LDX_BAD_DATA = 4,    /* a damaged file, or a value that cannot be indexed */
    LDX_CONFLICT = 5,    /* another writer changed the table */
    LDX_IO = 6,
    LDX_NO_MEMORY = 7,
    LDX_CANCELLED = 8,
    LDX_INTERNAL = 9,
    LDX_TIMEOUT = 10
} ldx_status;

typedef struct ldx_error {
    int32_t status;     /* an ldx_status */
    char message[1020]; /* UTF-8: the cause and, where there is one, the remedy */
} ldx_error;

/* The version of the library that is loaded, in the form of LDX_VERSION. */
LDX_API const char *ldx_version(void);

/* ---- Options ---- */

typedef struct ldx_options ldx_options;

/* Called on the thread that made the call, about twenty times a second while it works. `total` is 0
 * when unknown. A result other than 0 cancels the call. */
typedef int (*ldx_progress_fn)(void *payload, const char *stage, uint64_t done, uint64_t total);
/* Called on the thread that made the call, once for each distinct warning. */
typedef void (*ldx_warning_fn)(void *payload, const char *message);

/* NULL when out of memory. */
LDX_API ldx_options *ldx_options_new(void);
LDX_API void ldx_options_free(ldx_options *options);
/* Copies both strings. Keys that take a list ("select", "text", "partition") are added once for
 * each item; for the others the last value wins. */
LDX_API ldx_status ldx_options_add(ldx_options *options, const char *key, const char *value);
/* The same for a value that is not text. */
LDX_API ldx_status ldx_options_add_bytes(ldx_options *options, const char *key, const void *value,
                                         size_t size);
/* The keys of the call "session_open", "table_open", "search", "join" or "query", up to a NULL;
 * NULL for another name. A key that ends in a dot is a prefix. */
LDX_API const char *const *ldx_options_keys(const char *call);
/* Callbacks in a call's options take the place of those that its session was opened with. */
LDX_API void ldx_options_on_progress(ldx_options *options, ldx_progress_fn callback, void *payload);
LDX_API void ldx_options_on_warning(ldx_options *options, ldx_warning_fn callback, void *payload);

/* ---- Sessions: threads, the memory budget, caches and plugins ---- */

typedef struct ldx_session ldx_session;

/* Keys: threads, memory, temp_dir, cache_dir, cache_dir_bytes, plugin, storage.* (see
 * docs/clouds.md), catalog and catalog.* (on the same page). */
LDX_API ldx_status ldx_session_open(const ldx_options *options, ldx_session **session,
                                    ldx_error *error);
LDX_API void ldx_session_close(ldx_session *session);
/* Makes the calls now running end with LDX_CANCELLED. Safe in a signal handler. */
LDX_API void ldx_session_cancel(ldx_session *session);

/* ---- Results ---- */

typedef struct ldx_result ldx_result;

/* What the call did, as a JSON object; NULL when out of memory. That of a query is complete once
 * its rows have been read. */
LDX_API const char *ldx_result_report(ldx_result *result);
/* Of a search: k places for each query, nearest first, valid up to that query's count. This k is
 * the one asked for, unless that is above both 1,024 and the number of rows that could match. A
 * search with the key within and without k has only a stream: its k is 0 and these arrays NULL. */
LDX_API size_t ldx_result_query_count(const ldx_result *result);
LDX_API size_t ldx_result_k(const ldx_result *result);
LDX_API const uint64_t *ldx_result_row_ids(const ldx_result *result);
LDX_API const float *ldx_result_distances(const ldx_result *result);
/* A search with the key text has these in place of distances, highest first. The other is NULL. */
LDX_API const float *ldx_result_scores(const ldx_result *result);
LDX_API const uint32_t *ldx_result_counts(const ldx_result *result);
/* The rows of a search, join or query from the first on. The stream is yours and outlives the
 * result. */
LDX_API ldx_status ldx_result_stream(ldx_result *result, struct ArrowArrayStream *stream,
                                     ldx_error *error);
/* The same rows as the bytes of an Arrow IPC stream. A result other than 0 from `write` ends the
 * call with LDX_IO. */
typedef int (*ldx_write_fn)(void *payload, const void *bytes, size_t size);
LDX_API ldx_status ldx_result_write_ipc(ldx_result *result, ldx_write_fn write, void *payload,
                                        ldx_error *error);
LDX_API void ldx_result_free(ldx_result *result);

/* The report has the cache's "bytes", "entries", "hits", "misses" and "evictions", and the
 * session's "memory" budget and "memory_used". */
LDX_API ldx_status ldx_session_stats(ldx_session *session, const ldx_options *options,
                                     ldx_result **result, ldx_error *error);

/* ---- Tables ---- */

typedef struct ldx_table ldx_table;

/* Detects the format. The table stays at its version until its own commit or a refresh. With
 * refresh_every, a time such as "5s", a thread of its own refreshes it.
 * Keys: at, index_location, refresh_every. */
LDX_API ldx_status ldx_table_open(ldx_session *session, const char *uri, const ldx_options *options,
                                  ldx_table **table, ldx_error *error);
LDX_API void ldx_table_close(ldx_table *table);
/* Moves to the newest version. */
LDX_API ldx_status ldx_table_refresh(ldx_table *table, const ldx_options *options,
                                     ldx_error *error);
LDX_API int64_t ldx_table_version(ldx_table *table);

/* Columns, indexes, segments, and their covered, uncovered and stale rows. */
LDX_API ldx_status ldx_info(ldx_table *table, const ldx_options *options, ldx_result **result,
                            ldx_error *error);

/* ---- Reading ---- */

/* In place of the SQL text "where", these take "substrait": the bytes of an ExtendedExpression.
 * The value of a filter's $NAME is a member of "params", a JSON object; or "param.NAME", text;
 * or "param_ids.NAME", the bytes of an array of uint64_t. See docs/filters.md. */

/* `queries` holds `count` vectors of `dimension` floats; it is NULL with the key like_row. The key
 * text, added once for each query, searches by keywords: alone in `column` if there are no vectors,
 * else in text_column and fused with them. Its rows have _score. See docs/text.md.
 * Keys: k, within, offset, group_by, where, select, recall, exact, refine, metric, like_row,
 * exclude_self, text, text_column, text_weight, match, operators, explain, timeout, option.*. */
LDX_API ldx_status ldx_search(ldx_table *table, const char *column, const float *queries,
                              size_t count, size_t dimension, const ldx_options *options,
                              ldx_result **result, ldx_error *error);
/* For each row of `table`, the nearest rows of `other`. With `other` and `other_column` both NULL,
 * the nearest other rows of `table` itself. The result has only a stream, of _left_row_id, _row_id,
 * _distance and the selected columns, and the join runs as that is read. The filter and the
 * selection are of the table that is searched.
 * Keys: k, within, where, select, recall, exact, refine, metric, explain, timeout, option.*. */
LDX_API ldx_status ldx_join(ldx_table *table, const char *column, ldx_table *other,
                            const char *other_column, const ldx_options *options,
                            ldx_result **result, ldx_error *error);
/* Merges `count` hits, from searches that each had some of the rows, into the k nearest for each
 * query. The arrays are the columns _query, _row_id and _distance of their streams. `ranks`, unless
 * NULL, choose the k in place of the distances. Of a query's hits that have one number in `groups`,
 * unless that is NULL, only the best counts. `sources` may be NULL, or have room for `count`: it
 * gets the place in the arrays of each hit that is kept, in the result's order, by which to take
 * other columns. The result has no stream.
 * Keys: queries (their number), k, offset, places (for each query, if fewer than k will do; 0 for
 * counts alone), report (each search's; it repeats). */
LDX_API ldx_status ldx_merge_hits(const int32_t *queries, const uint64_t *row_ids,
                                  const float *distances, const double *ranks,
                                  const uint64_t *groups, size_t count, const ldx_options *options,
                                  uint64_t *sources, ldx_result **result, ldx_error *error);
/* Keys: where, select, count, limit, explain, timeout. */
LDX_API ldx_status ldx_query(ldx_table *table, const ldx_options *options, ldx_result **result,
                             ldx_error *error);
/* The schema that the stream of the call "search", "join" or "query" would have with these options,
 * found without reading any rows. For a join, `table` is the one that is searched. The schema is
 * yours to release. Keys: those of the call. */
LDX_API ldx_status ldx_schema(ldx_table *table, const char *call, const ldx_options *options,
                              struct ArrowSchema *schema, ldx_error *error);
/* Reads into the cache, as far as it has room, a column's indexes, and its values or the vectors
 * that no index covers. */
LDX_API ldx_status ldx_warm(ldx_table *table, const char *column, const ldx_options *options,
                            ldx_result **result, ldx_error *error);
/* Recall against queries per second. With NULL `queries`, rows of the table serve as queries.
 * With the key labels, it gives the nDCG of searches by keywords, by vectors and by both. That key
 * is added once for each query, as JSON: a list of the relevant rows' ids, or an object of grades.
 * Keys: k, where, recall, refine, samples, labels, id_column, group_by, text, text_column,
 * text_weight, match, operators, option.*. */
LDX_API ldx_status ldx_eval(ldx_table *table, const char *column, const float *queries,
                            size_t count, size_t dimension, const ldx_options *options,
                            ldx_result **result, ldx_error *error);

/* ---- Building and upkeep ---- */

/* Plans, builds each segment and commits.
 * Keys: type, metric, name, shard_rows, tasks, partition, replace, if_latest, sidecar, native,
 * explain, option.*. */
LDX_API ldx_status ldx_build_index(ldx_table *table, const char *column, const ldx_options *options,
                                   ldx_result **result, ldx_error *error);
/* Keys: type, partition, dry_run. */
LDX_API ldx_status ldx_drop_index(ldx_table *table, const char *column, const ldx_options *options,
                                  ldx_result **result, ldx_error *error);
/* Covers new rows, rebuilds stale segments, merges small ones and drops dead ones.
 * Keys: target_bytes, purge, explain, tasks (to cut the rows that are indexed into). */
LDX_API ldx_status ldx_optimize(ldx_table *table, const ldx_options *options, ldx_result **result,
                                ldx_error *error);
/* Checks every segment against its checksums and the table's data. Faults that it finds do not fail
 * the call: the report has "ok": false and lists them under "problems". */
LDX_API ldx_status ldx_verify(ldx_table *table, const ldx_options *options, ldx_result **result,
                              ldx_error *error);
/* Deletes lakedex's own files that no version, tag, branch or running job names.
 * Keys: older_than, dry_run. */
LDX_API ldx_status ldx_gc(ldx_table *table, const ldx_options *options, ldx_result **result,
                          ldx_error *error);

/* ---- Distributed builds: plan, build each segment anywhere, commit once ---- */

typedef struct ldx_plan ldx_plan;
typedef struct ldx_segment ldx_segment;

/* Keys: those of ldx_build_index. A plan has no tasks when every row is covered already. */
LDX_API ldx_status ldx_plan_index(ldx_table *table, const char *column, const ldx_options *options,
                                  ldx_plan **plan, ldx_error *error);
/* A plan whose tasks merge joinable segments. Keys: target_bytes. */
LDX_API ldx_status ldx_plan_segments(ldx_table *table, const ldx_segment *const *segments,
                                     size_t count, const ldx_options *options, ldx_plan **plan,
                                     ldx_error *error);
LDX_API ldx_status ldx_plan_parse(const char *json, size_t size, ldx_plan **plan, ldx_error *error);
LDX_API const char *ldx_plan_json(const ldx_plan *plan);
LDX_API size_t ldx_plan_task_count(const ldx_plan *plan);
/* A plan that holds this one task, as its task 0: all that a worker needs. */
LDX_API ldx_status ldx_plan_task(const ldx_plan *plan, size_t task, ldx_plan **single,
                                 ldx_error *error);
LDX_API void ldx_plan_free(ldx_plan *plan);

/* ldx_optimize calls it, on the thread that made the call, with each plan that it makes. It may
 * have the tasks run anywhere by ldx_segment_build; ldx_optimize then runs those that are left. A
 * result other than 0 cancels the call. */
typedef int (*ldx_tasks_fn)(void *payload, const ldx_plan *plan);
LDX_API void ldx_options_on_tasks(ldx_options *options, ldx_tasks_fn callback, void *payload);

/* Runs one task of either kind of plan. A task that has finished before returns its segment. */
LDX_API ldx_status ldx_segment_build(ldx_session *session, const ldx_plan *plan, size_t task,
                                     const ldx_options *options, ldx_segment **segment,
                                     ldx_error *error);
LDX_API ldx_status ldx_segment_parse(const char *json, size_t size, ldx_segment **segment,
                                     ldx_error *error);
LDX_API const char *ldx_segment_json(const ldx_segment *segment);
LDX_API void ldx_segment_free(ldx_segment *segment);

/* Adds the segments in one new version. A failure leaves the table unchanged, unless its message
 * says otherwise. Keys: if_latest. */
LDX_API ldx_status ldx_commit(ldx_table *table, const ldx_segment *const *segments, size_t count,
                              const ldx_options *options, ldx_result **result, ldx_error *error);

/* ---- Plugins: see plugin.h ---- */

/* The index types that the session has from plugins, shipped ones included. */
LDX_API ldx_status ldx_plugin_list(ldx_session *session, const ldx_options *options,
                                   ldx_result **result, ldx_error *error);
/* Runs each index type of a library, or the shipped one of that name, against a scan. Faults that
 * it finds do not fail the call: the report has "ok": false, and the verdicts under "checks".
 * Keys: option.*. */
LDX_API ldx_status ldx_plugin_check(const char *library, const ldx_options *options,
                                    ldx_result **result, ldx_error *error);

#ifdef __cplusplus
}
#endif

#endif
