/* plugin.h as lakedex 0.1 released it, without its comments. */
/* clang-format off */
#ifndef LAKEDEX_PLUGIN_H
#define LAKEDEX_PLUGIN_H 
#include <stddef.h>
#include <stdint.h>
#if UINTPTR_MAX != UINT64_MAX
#error "the lakedex plugin ABI is for 64-bit targets"
#endif
#ifdef __cplusplus
extern "C" {
#endif
#define LDX_ABI_VERSION 1
#define LDX_ABI_SCALAR_PLUGIN_ID "lakedex.scalar-index-plugin"
#define LDX_ABI_SCALAR_INDEX_ID "lakedex.scalar-index"
#define LDX_ABI_VECTOR_PLUGIN_ID "lakedex.vector-index-plugin"
#define LDX_ABI_VECTOR_INDEX_ID "lakedex.vector-index"
#define LDX_ABI_TRAINING_DATA_ID "lakedex.training-data"
#define LDX_ABI_STORE_ID "lakedex.index-store"
#define LDX_ABI_PROGRESS_ID "lakedex.index-build-progress"
enum {
    LDX_ABI_SCALAR_PLUGIN_MIN_SIZE = 96,
    LDX_ABI_SCALAR_PLUGIN_FULL_SIZE = 112,
    LDX_ABI_SCALAR_INDEX_MIN_SIZE = 40,
    LDX_ABI_SCALAR_INDEX_FULL_SIZE = 104,
    LDX_ABI_VECTOR_PLUGIN_MIN_SIZE = 80,
    LDX_ABI_VECTOR_PLUGIN_FULL_SIZE = 112,
    LDX_ABI_VECTOR_INDEX_MIN_SIZE = 40,
    LDX_ABI_VECTOR_INDEX_FULL_SIZE = 64,
    LDX_ABI_TRAINING_DATA_MIN_SIZE = 48,
    LDX_ABI_TRAINING_DATA_FULL_SIZE = 48,
    LDX_ABI_STORE_MIN_SIZE = 88,
    LDX_ABI_STORE_FULL_SIZE = 88,
    LDX_ABI_PROGRESS_MIN_SIZE = 64,
    LDX_ABI_PROGRESS_FULL_SIZE = 64
};
#define LDX_ABI_PREFIX \
    uint32_t size; \
    uint32_t abi_version
#define LDX_ABI_INIT(type) .size = sizeof(type), .abi_version = LDX_ABI_VERSION
#define LDX_ABI_HAS(type,pointer,field) \
    ((pointer)->size >= offsetof(type, field) + sizeof((pointer)->field))
#define LDX_ABI_OBJECT \
    LDX_ABI_PREFIX; \
    uint64_t capabilities; \
    void *self; \
    void (*release)(void *self)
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
typedef struct ldx_abi_view {
    const void *data;
    uint64_t size;
} ldx_abi_view;
#define LDX_ABI_TEXT(literal) \
    { "" literal, sizeof(literal) - 1 }
#define LDX_ABI_LITERAL(literal) ((ldx_abi_view)LDX_ABI_TEXT(literal))
typedef struct ldx_abi_bytes {
    const void *data;
    uint64_t size;
    void (*free)(void *owner);
    void *owner;
} ldx_abi_bytes;
typedef struct ldx_abi_range {
    uint64_t first;
    uint64_t count;
} ldx_abi_range;
typedef int32_t ldx_abi_status;
enum {
    LDX_ABI_OK = 0,
    LDX_ABI_INVALID = 1,
    LDX_ABI_UNSUPPORTED = 2,
    LDX_ABI_IO = 3,
    LDX_ABI_NO_MEMORY = 4,
    LDX_ABI_CANCELLED = 5,
    LDX_ABI_INTERNAL = 6,
    LDX_ABI_BAD_DATA = 7
};
typedef struct ldx_abi_error {
    LDX_ABI_PREFIX;
    char message[760];
} ldx_abi_error;
typedef struct ldx_abi_progress {
    LDX_ABI_OBJECT;
    void (*stage_start)(void *self, ldx_abi_view stage, uint64_t total);
    void (*stage_progress)(void *self, uint64_t amount);
    void (*stage_complete)(void *self);
    uint32_t (*cancelled)(void *self);
} ldx_abi_progress;
typedef struct ldx_abi_training_data {
    LDX_ABI_OBJECT;
    ldx_abi_status (*next_batch_ipc)(void *self, ldx_abi_bytes *batch, ldx_abi_error *error);
    ldx_abi_status (*rewind)(void *self, ldx_abi_error *error);
} ldx_abi_training_data;
typedef struct ldx_abi_store {
    LDX_ABI_OBJECT;
    ldx_abi_status (*write_record_batches)(void *self, ldx_abi_view name, ldx_abi_view ipc,
                                           ldx_abi_error *error);
    ldx_abi_status (*read_record_batches)(void *self, ldx_abi_view name, ldx_abi_bytes *ipc,
                                          ldx_abi_error *error);
    ldx_abi_status (*create)(void *self, ldx_abi_view name, uint64_t *file, ldx_abi_error *error);
    ldx_abi_status (*append)(void *self, uint64_t file, ldx_abi_view bytes, ldx_abi_error *error);
    ldx_abi_status (*finish)(void *self, uint64_t file, ldx_abi_error *error);
    ldx_abi_status (*file_size)(void *self, ldx_abi_view name, uint64_t *size,
                                ldx_abi_error *error);
    ldx_abi_status (*read_ranges)(void *self, ldx_abi_view name, const ldx_abi_range *ranges,
                                  uint64_t count, void *into, ldx_abi_error *error);
} ldx_abi_store;
typedef ldx_abi_status (*ldx_abi_item_fn)(void *payload, uint64_t item, uint32_t worker,
                                          ldx_abi_error *error);
typedef struct ldx_abi_host {
    LDX_ABI_OBJECT;
    void *(*allocate)(void *self, uint64_t size);
    void (*deallocate)(void *block);
    uint64_t (*memory_available)(void *self);
    uint32_t (*thread_count)(void *self);
    ldx_abi_status (*parallel_for)(void *self, const ldx_abi_progress *call, uint64_t count,
                                   ldx_abi_item_fn run, void *payload, ldx_abi_error *error);
    ldx_abi_status (*scratch_folder)(void *self, const ldx_abi_progress *call, ldx_abi_bytes *path,
                                     ldx_abi_error *error);
    ldx_abi_status (*ipc_decode)(void *self, ldx_abi_view ipc, struct ArrowSchema *schema,
                                 struct ArrowArray *batch, ldx_abi_error *error);
    ldx_abi_status (*ipc_encode)(void *self, const struct ArrowSchema *schema,
                                 const struct ArrowArray *batch, ldx_abi_bytes *ipc,
                                 ldx_abi_error *error);
    ldx_abi_status (*json_text)(void *self, ldx_abi_view json, ldx_abi_view key, uint64_t item,
                                ldx_abi_bytes *text, ldx_abi_error *error);
} ldx_abi_host;
enum { LDX_ABI_L2 = 0, LDX_ABI_COSINE = 1, LDX_ABI_DOT = 2 };
typedef struct ldx_abi_spec {
    LDX_ABI_PREFIX;
    ldx_abi_view field_json;
    ldx_abi_view options_json;
    uint64_t seed;
    uint32_t dimension;
    uint32_t metric;
} ldx_abi_spec;
enum { LDX_ABI_ORDER_NONE = 0, LDX_ABI_ORDER_VALUE = 1, LDX_ABI_ORDER_ID = 2 };
typedef struct ldx_abi_training_plan {
    LDX_ABI_PREFIX;
    ldx_abi_bytes options_json;
    uint64_t order;
    uint64_t shard_rows;
    uint64_t bytes_per_row;
    uint64_t sample_rows;
} ldx_abi_training_plan;
typedef struct ldx_abi_build {
    LDX_ABI_PREFIX;
    const ldx_abi_spec *spec;
    const ldx_abi_training_data *data;
    uint64_t rows;
    const ldx_abi_store *store;
    const ldx_abi_progress *progress;
    ldx_abi_view model;
} ldx_abi_build;
typedef struct ldx_abi_built {
    LDX_ABI_PREFIX;
    ldx_abi_bytes details;
    uint64_t format_version;
} ldx_abi_built;
typedef struct ldx_abi_load {
    LDX_ABI_PREFIX;
    ldx_abi_view field_json;
    ldx_abi_view details;
    uint64_t format_version;
    const ldx_abi_store *store;
    const ldx_abi_view *file_names;
    uint64_t file_count;
} ldx_abi_load;
typedef struct ldx_abi_id_mapping {
    LDX_ABI_PREFIX;
    const ldx_abi_range *old_ids;
    const uint64_t *new_firsts;
    uint64_t count;
} ldx_abi_id_mapping;
#define LDX_ABI_PLUGIN(index_type) \
    LDX_ABI_OBJECT; \
    ldx_abi_view (*name)(void *self); \
    uint32_t (*version)(void *self); \
    ldx_abi_view (*details_type)(void *self); \
    ldx_abi_status (*new_training_plan)(void *self, const ldx_abi_spec *spec, \
                                        ldx_abi_training_plan *plan, ldx_abi_error *error); \
    ldx_abi_status (*train_index)(void *self, const ldx_abi_build *build, ldx_abi_built *built, \
                                  ldx_abi_error *error); \
    ldx_abi_status (*load_index)(void *self, const ldx_abi_load *load, struct index_type *index, \
                                 ldx_abi_error *error)
typedef ldx_abi_status (*ldx_abi_describe_fn)(void *self, const ldx_abi_load *load,
                                              ldx_abi_bytes *json, ldx_abi_error *error);
typedef struct ldx_abi_predicate {
    LDX_ABI_PREFIX;
    ldx_abi_view substrait;
    uint32_t substrait_major;
    uint32_t substrait_minor;
    ldx_abi_view schema_ipc;
    ldx_abi_view context_json;
    ldx_abi_view details;
} ldx_abi_predicate;
typedef struct ldx_abi_query_plan {
    LDX_ABI_PREFIX;
    uint32_t accepted;
    uint32_t needs_recheck;
    ldx_abi_bytes query;
} ldx_abi_query_plan;
typedef struct ldx_abi_scalar_query {
    LDX_ABI_PREFIX;
    ldx_abi_view query;
    const ldx_abi_progress *progress;
    uint64_t wants_nulls;
} ldx_abi_scalar_query;
enum {
    LDX_ABI_EXACT = 1,
    LDX_ABI_AT_MOST = 2,
    LDX_ABI_AT_LEAST = 3
};
typedef struct ldx_abi_matches {
    LDX_ABI_PREFIX;
    uint64_t exactness;
    ldx_abi_bytes ids;
    ldx_abi_bytes null_ids;
} ldx_abi_matches;
enum { LDX_ABI_UPDATE_NEEDS_OLD_ROWS = 1 };
typedef struct ldx_abi_scalar_index {
    LDX_ABI_OBJECT;
    ldx_abi_status (*search)(void *self, const ldx_abi_scalar_query *query,
                             ldx_abi_matches *matches, ldx_abi_error *error);
    ldx_abi_status (*prewarm)(void *self, ldx_abi_error *error);
    ldx_abi_status (*statistics)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
    ldx_abi_status (*included_ranges)(void *self, ldx_abi_bytes *ranges, ldx_abi_error *error);
    uint32_t (*can_remap)(void *self);
    ldx_abi_status (*remap)(void *self, const ldx_abi_id_mapping *mapping,
                            const ldx_abi_build *build, ldx_abi_built *built, ldx_abi_error *error);
    ldx_abi_status (*update)(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                             ldx_abi_error *error);
    uint64_t (*update_criteria)(void *self);
    ldx_abi_status (*derive_params_json)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
} ldx_abi_scalar_index;
typedef struct ldx_abi_scalar_plugin {
    LDX_ABI_PLUGIN(ldx_abi_scalar_index);
    uint32_t (*provides_exact_answer)(void *self);
    ldx_abi_status (*plan_query)(void *self, const ldx_abi_predicate *predicate,
                                 ldx_abi_query_plan *plan, ldx_abi_error *error);
    ldx_abi_describe_fn load_statistics;
    ldx_abi_describe_fn details_as_json;
} ldx_abi_scalar_plugin;
enum {
    LDX_ABI_CAN_L2 = 1 << LDX_ABI_L2,
    LDX_ABI_CAN_COSINE = 1 << LDX_ABI_COSINE,
    LDX_ABI_CAN_DOT = 1 << LDX_ABI_DOT,
    LDX_ABI_CAN_FILTER = 1 << 16,
    LDX_ABI_EXACT_DISTANCES = 1 << 17
};
typedef struct ldx_abi_vector_query {
    LDX_ABI_PREFIX;
    const float *queries;
    uint64_t count;
    uint64_t dimension;
    uint64_t k;
    uint64_t effort;
    ldx_abi_view options_json;
    const uint64_t *allowed;
    uint64_t allowed_bits;
    const ldx_abi_progress *progress;
} ldx_abi_vector_query;
typedef struct ldx_abi_hits {
    LDX_ABI_PREFIX;
    uint64_t *ids;
    float *distances;
    uint32_t *counts;
} ldx_abi_hits;
typedef struct ldx_abi_vector_index {
    LDX_ABI_OBJECT;
    ldx_abi_status (*search)(void *self, const ldx_abi_vector_query *query,
                             const ldx_abi_hits *found, ldx_abi_error *error);
    ldx_abi_status (*prewarm)(void *self, ldx_abi_error *error);
    ldx_abi_status (*statistics)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
    ldx_abi_status (*derive_params_json)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
} ldx_abi_vector_index;
typedef struct ldx_abi_vector_plugin {
    LDX_ABI_PLUGIN(ldx_abi_vector_index);
    ldx_abi_describe_fn load_statistics;
    ldx_abi_describe_fn details_as_json;
    ldx_abi_status (*train_model)(void *self, const ldx_abi_build *build, ldx_abi_bytes *model,
                                  ldx_abi_error *error);
    ldx_abi_status (*merge)(void *self, void *const *indexes,
                            const ldx_abi_id_mapping *const *mappings, uint64_t count,
                            const ldx_abi_build *build, ldx_abi_built *built, ldx_abi_error *error);
} ldx_abi_vector_plugin;
typedef struct ldx_abi_export {
    LDX_ABI_PREFIX;
    ldx_abi_view contract;
    uint64_t contract_version;
    ldx_abi_status (*make)(const ldx_abi_host *host, void *plugin, ldx_abi_error *error);
    ldx_abi_view summary;
    ldx_abi_view build_options;
    ldx_abi_view effort_option;
    ldx_abi_view search_options;
} ldx_abi_export;
typedef struct ldx_abi_manifest {
    LDX_ABI_PREFIX;
    const ldx_abi_export *const *exports;
    uint64_t export_count;
} ldx_abi_manifest;
__attribute__((visibility("default"))) const ldx_abi_manifest *
ldx_plugin_manifest(const ldx_abi_host *host);
static inline void ldx_abi_fill(void *to, const void *from) {
    uint32_t room = *(const uint32_t *)to, size = *(const uint32_t *)from;
    __builtin_memcpy(to, from, room < size ? room : size);
    *(uint32_t *)to = room < size ? room : size;
}
static inline ldx_abi_status ldx_abi_fail(ldx_abi_error *error, ldx_abi_status status,
                                          const char *message) {
    size_t size = 0;
    for (; message[size] && size + 1 < sizeof error->message; size++)
        error->message[size] = message[size];
    error->message[size] = '\0';
    return status;
}
static inline void ldx_abi_free(ldx_abi_bytes *bytes) {
    if (bytes->free)
        bytes->free(bytes->owner);
    __builtin_memset(bytes, 0, sizeof *bytes);
}
static inline ldx_abi_view ldx_abi_view_of(ldx_abi_bytes bytes) {
    ldx_abi_view view = {bytes.data, bytes.size};
    return view;
}
#define LDX_ABI_TRY(call) \
    do { \
        ldx_abi_status ldx_abi_tried = (call); \
        if (ldx_abi_tried != LDX_ABI_OK) \
            return ldx_abi_tried; \
    } while (0)
#ifdef __cplusplus
}
#endif
#endif
