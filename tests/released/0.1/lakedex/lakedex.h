/* lakedex.h as lakedex 0.1 released it, without its comments. */
/* clang-format off */
#ifndef LAKEDEX_LAKEDEX_H
#define LAKEDEX_LAKEDEX_H 
#include <stddef.h>
#include <stdint.h>
#ifdef __cplusplus
extern "C" {
#endif
#define LDX_VERSION "0.1.0"
#define LDX_API __attribute__((visibility("default")))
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
typedef enum ldx_status {
    LDX_OK = 0,
    LDX_INVALID = 1,
    LDX_NOT_FOUND = 2,
    LDX_UNSUPPORTED = 3,
    LDX_BAD_DATA = 4,
    LDX_CONFLICT = 5,
    LDX_IO = 6,
    LDX_NO_MEMORY = 7,
    LDX_CANCELLED = 8,
    LDX_INTERNAL = 9
} ldx_status;
typedef struct ldx_error {
    int32_t status;
    char message[1020];
} ldx_error;
LDX_API const char *ldx_version(void);
typedef struct ldx_options ldx_options;
typedef int (*ldx_progress_fn)(void *payload, const char *stage, uint64_t done, uint64_t total);
typedef void (*ldx_warning_fn)(void *payload, const char *message);
LDX_API ldx_options *ldx_options_new(void);
LDX_API void ldx_options_free(ldx_options *options);
LDX_API ldx_status ldx_options_add(ldx_options *options, const char *key, const char *value);
LDX_API ldx_status ldx_options_add_bytes(ldx_options *options, const char *key, const void *value,
                                         size_t size);
LDX_API void ldx_options_on_progress(ldx_options *options, ldx_progress_fn callback, void *payload);
LDX_API void ldx_options_on_warning(ldx_options *options, ldx_warning_fn callback, void *payload);
typedef struct ldx_session ldx_session;
LDX_API ldx_status ldx_session_open(const ldx_options *options, ldx_session **session,
                                    ldx_error *error);
LDX_API void ldx_session_close(ldx_session *session);
LDX_API void ldx_session_cancel(ldx_session *session);
typedef struct ldx_result ldx_result;
LDX_API const char *ldx_result_report(ldx_result *result);
LDX_API size_t ldx_result_query_count(const ldx_result *result);
LDX_API size_t ldx_result_k(const ldx_result *result);
LDX_API const uint64_t *ldx_result_row_ids(const ldx_result *result);
LDX_API const float *ldx_result_distances(const ldx_result *result);
LDX_API const uint32_t *ldx_result_counts(const ldx_result *result);
LDX_API ldx_status ldx_result_stream(ldx_result *result, struct ArrowArrayStream *stream,
                                     ldx_error *error);
typedef int (*ldx_write_fn)(void *payload, const void *bytes, size_t size);
LDX_API ldx_status ldx_result_write_ipc(ldx_result *result, ldx_write_fn write, void *payload,
                                        ldx_error *error);
LDX_API void ldx_result_free(ldx_result *result);
typedef struct ldx_table ldx_table;
LDX_API ldx_status ldx_table_open(ldx_session *session, const char *uri, const ldx_options *options,
                                  ldx_table **table, ldx_error *error);
LDX_API void ldx_table_close(ldx_table *table);
LDX_API ldx_status ldx_table_refresh(ldx_table *table, const ldx_options *options,
                                     ldx_error *error);
LDX_API int64_t ldx_table_version(ldx_table *table);
LDX_API ldx_status ldx_info(ldx_table *table, const ldx_options *options, ldx_result **result,
                            ldx_error *error);
LDX_API ldx_status ldx_search(ldx_table *table, const char *column, const float *queries,
                              size_t count, size_t dimension, const ldx_options *options,
                              ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_query(ldx_table *table, const ldx_options *options, ldx_result **result,
                             ldx_error *error);
LDX_API ldx_status ldx_eval(ldx_table *table, const char *column, const float *queries,
                            size_t count, size_t dimension, const ldx_options *options,
                            ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_build_index(ldx_table *table, const char *column, const ldx_options *options,
                                   ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_drop_index(ldx_table *table, const char *column, const ldx_options *options,
                                  ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_optimize(ldx_table *table, const ldx_options *options, ldx_result **result,
                                ldx_error *error);
LDX_API ldx_status ldx_verify(ldx_table *table, const ldx_options *options, ldx_result **result,
                              ldx_error *error);
LDX_API ldx_status ldx_gc(ldx_table *table, const ldx_options *options, ldx_result **result,
                          ldx_error *error);
typedef struct ldx_plan ldx_plan;
typedef struct ldx_segment ldx_segment;
LDX_API ldx_status ldx_plan_index(ldx_table *table, const char *column, const ldx_options *options,
                                  ldx_plan **plan, ldx_error *error);
LDX_API ldx_status ldx_plan_segments(ldx_table *table, const ldx_segment *const *segments,
                                     size_t count, const ldx_options *options, ldx_plan **plan,
                                     ldx_error *error);
LDX_API ldx_status ldx_plan_parse(const char *json, size_t size, ldx_plan **plan, ldx_error *error);
LDX_API const char *ldx_plan_json(const ldx_plan *plan);
LDX_API size_t ldx_plan_task_count(const ldx_plan *plan);
LDX_API ldx_status ldx_plan_task(const ldx_plan *plan, size_t task, ldx_plan **single,
                                 ldx_error *error);
LDX_API void ldx_plan_free(ldx_plan *plan);
LDX_API ldx_status ldx_segment_build(ldx_session *session, const ldx_plan *plan, size_t task,
                                     const ldx_options *options, ldx_segment **segment,
                                     ldx_error *error);
LDX_API ldx_status ldx_segment_parse(const char *json, size_t size, ldx_segment **segment,
                                     ldx_error *error);
LDX_API const char *ldx_segment_json(const ldx_segment *segment);
LDX_API void ldx_segment_free(ldx_segment *segment);
LDX_API ldx_status ldx_commit(ldx_table *table, const ldx_segment *const *segments, size_t count,
                              const ldx_options *options, ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_plugin_list(ldx_session *session, const ldx_options *options,
                                   ldx_result **result, ldx_error *error);
LDX_API ldx_status ldx_plugin_check(const char *library, const ldx_options *options,
                                    ldx_result **result, ldx_error *error);
#ifdef __cplusplus
}
#endif
#endif
