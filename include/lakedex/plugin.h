/* The lakedex plugin ABI: index types as shared libraries. A plugin needs this header and links
 * nothing of lakedex. Plugins are trusted code; the host checks for mistakes, not for malice.
 *
 * Growth    Every struct starts with its size and LDX_ABI_VERSION, and only ever gains fields at
 *           its end. A field past the other side's `size` reads as zero, and is not written.
 *           Growth leaves the version as it is. The three value types (view, bytes, range) have no
 *           prefix and never change.
 * Objects   An object is a table of methods with capabilities, `self` and `release`; its methods
 *           start at byte 32. Those past the minimum size are optional: one that is absent or NULL
 *           is unsupported. Whoever receives an object as a result releases it once. The host's own
 *           objects are only lent, and have no `release`.
 * Ownership Arguments are borrowed for the call, except that the host lives until the plugin's
 *           `release`, and the store of load_index until that index's. The caller allocates
 *           results, zeroed but for the prefix. It frees the bytes in them, also after a failure.
 * Errors    A call returns a status and puts a failure's cause in `error`. If a host method fails,
 *           return its status: the host reports its own error. Nothing may unwind across a call.
 * Threads   Calls block. Plugin objects, `search`, the host, progress and a store's reading methods
 *           are used from many threads at once. The other calls on one object never overlap each
 *           other, though they may overlap searches.
 * Ids       An id names a row within one segment. The host maps ids to the table's rows.
 * Text      is UTF-8 with a size, and need not end in NUL. Options are JSON objects of strings. */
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

/* The contracts: an id, and the least and the full size of each one's object. */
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

/* The first fields of every struct, and an initialiser for them. */
#define LDX_ABI_PREFIX                                                                             \
    uint32_t size;                                                                                 \
    uint32_t abi_version
#define LDX_ABI_INIT(type) .size = sizeof(type), .abi_version = LDX_ABI_VERSION
/* Whether the other side's struct is long enough to have a field. */
#define LDX_ABI_HAS(type, pointer, field)                                                          \
    ((pointer)->size >= offsetof(type, field) + sizeof((pointer)->field))

/* The first fields of every object. */
#define LDX_ABI_OBJECT                                                                             \
    LDX_ABI_PREFIX;                                                                                \
    uint64_t capabilities;                                                                         \
    void *self;                                                                                    \
    void (*release)(void *self)

/* The Arrow C data interface, under the guard that its specification sets. */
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

/* ---- Values and errors ---- */

/* Borrowed bytes or text. */
typedef struct ldx_abi_view {
    const void *data;
    uint64_t size;
} ldx_abi_view;

/* A string literal as a view: an initialiser, and an expression. */
#define LDX_ABI_TEXT(literal)                                                                      \
    { "" literal, sizeof(literal) - 1 }
#define LDX_ABI_LITERAL(literal) ((ldx_abi_view)LDX_ABI_TEXT(literal))

/* Bytes that change hands, aligned for their content. The receiver calls `free(owner)` unless
 * `free` is NULL. Text from the host has a NUL after its `size`. */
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
    LDX_ABI_INVALID = 1, /* a wrong option, column or call */
    LDX_ABI_UNSUPPORTED = 2,
    LDX_ABI_IO = 3,
    LDX_ABI_NO_MEMORY = 4,
    LDX_ABI_CANCELLED = 5,
    LDX_ABI_INTERNAL = 6,
    LDX_ABI_BAD_DATA = 7 /* an index file is not as it was written */
};

typedef struct ldx_abi_error {
    LDX_ABI_PREFIX;
    char message[760]; /* the cause and the remedy, ending in NUL */
} ldx_abi_error;

/* ---- What the host lends ---- */

/* Stands for the call in flight. */
typedef struct ldx_abi_progress {
    LDX_ABI_OBJECT;
    /* `total` is 0 if unknown. */
    void (*stage_start)(void *self, ldx_abi_view stage, uint64_t total);
    /* Adds to the work done in the stage. */
    void (*stage_progress)(void *self, uint64_t amount);
    void (*stage_complete)(void *self);
    /* Ask every few milliseconds; once it gives 1, return LDX_ABI_CANCELLED. */
    uint32_t (*cancelled)(void *self);
} ldx_abi_progress;

/* The rows to index. Deleted rows and null vectors are left out; other nulls are not. */
typedef struct ldx_abi_training_data {
    LDX_ABI_OBJECT;
    /* A whole Arrow IPC stream with one batch of `value` and uint64 `id`; no bytes at the end.
     * Vectors are fixed-size lists of finite float32, not normalised. */
    ldx_abi_status (*next_batch_ipc)(void *self, ldx_abi_bytes *batch, ldx_abi_error *error);
    ldx_abi_status (*rewind)(void *self, ldx_abi_error *error);
} ldx_abi_training_data;

/* The files of one segment. A name is at most 128 letters, digits, dots, dashes and underscores,
 * and starts with no dot. A file is written once, and can be read once it is finished. */
typedef struct ldx_abi_store {
    LDX_ABI_OBJECT;
    /* A whole file that is an Arrow IPC stream. */
    ldx_abi_status (*write_record_batches)(void *self, ldx_abi_view name, ldx_abi_view ipc,
                                           ldx_abi_error *error);
    ldx_abi_status (*read_record_batches)(void *self, ldx_abi_view name, ldx_abi_bytes *ipc,
                                          ldx_abi_error *error);
    ldx_abi_status (*create)(void *self, ldx_abi_view name, uint64_t *file, ldx_abi_error *error);
    ldx_abi_status (*append)(void *self, uint64_t file, ldx_abi_view bytes, ldx_abi_error *error);
    ldx_abi_status (*finish)(void *self, uint64_t file, ldx_abi_error *error);
    ldx_abi_status (*file_size)(void *self, ldx_abi_view name, uint64_t *size,
                                ldx_abi_error *error);
    /* Puts the bytes of the ranges in `into`, one after another. */
    ldx_abi_status (*read_ranges)(void *self, ldx_abi_view name, const ldx_abi_range *ranges,
                                  uint64_t count, void *into, ldx_abi_error *error);
} ldx_abi_store;

/* `worker` is below the thread count, and no two running items of one loop share it. */
typedef ldx_abi_status (*ldx_abi_item_fn)(void *payload, uint64_t item, uint32_t worker,
                                          ldx_abi_error *error);

/* One session's services. */
typedef struct ldx_abi_host {
    LDX_ABI_OBJECT;
    /* Aligned to 64 bytes and not zeroed. NULL for a large block that would pass the budget. */
    void *(*allocate)(void *self, uint64_t size);
    /* Takes NULL too, and may serve as the `free` of bytes. */
    void (*deallocate)(void *block);
    /* What is left of the budget now. */
    uint64_t (*memory_available)(void *self);
    uint32_t (*thread_count)(void *self);
    /* Runs items 0 to count - 1 on the session's threads, and stops after a failure. */
    ldx_abi_status (*parallel_for)(void *self, const ldx_abi_progress *call, uint64_t count,
                                   ldx_abi_item_fn run, void *payload, ldx_abi_error *error);
    /* A local folder of the call's own. The host removes it when the call ends, however it ends. */
    ldx_abi_status (*scratch_folder)(void *self, const ldx_abi_progress *call, ldx_abi_bytes *path,
                                     ldx_abi_error *error);
    /* All rows of a stream as one struct array, with no offsets. The caller releases both. */
    ldx_abi_status (*ipc_decode)(void *self, ldx_abi_view ipc, struct ArrowSchema *schema,
                                 struct ArrowArray *batch, ldx_abi_error *error);
    /* A struct array as a whole stream. Releases neither. */
    ldx_abi_status (*ipc_encode)(void *self, const struct ArrowSchema *schema,
                                 const struct ArrowArray *batch, ldx_abi_bytes *ipc,
                                 ldx_abi_error *error);
    /* A member of a JSON object as text; if it is an array, its item number `item`. A string loses
     * its quotes and escapes. `text->data` stays NULL if there is no such member or item. */
    ldx_abi_status (*json_text)(void *self, ldx_abi_view json, ldx_abi_view key, uint64_t item,
                                ldx_abi_bytes *text, ldx_abi_error *error);
} ldx_abi_host;

/* ---- Building and loading ---- */

enum { LDX_ABI_L2 = 0, LDX_ABI_COSINE = 1, LDX_ABI_DOT = 2 };

/* What is to be built. */
typedef struct ldx_abi_spec {
    LDX_ABI_PREFIX;
    /* {"name", "type" as `lakedex info` shows it, "format" as in Arrow C data, "nullable"} */
    ldx_abi_view field_json;
    /* The user's for new_training_plan; for later calls, what that made of them. */
    ldx_abi_view options_json;
    uint64_t seed;
    uint32_t dimension; /* this and `metric` are for vectors alone */
    uint32_t metric;
} ldx_abi_spec;

/* By value: ascending, then by id, with nulls last. */
enum { LDX_ABI_ORDER_NONE = 0, LDX_ABI_ORDER_VALUE = 1, LDX_ABI_ORDER_ID = 2 };

typedef struct ldx_abi_training_plan {
    LDX_ABI_PREFIX;
    /* Every option that decides the bytes, defaults included. Empty keeps the user's as they are. A
     * plan made from these options must give them again. */
    ldx_abi_bytes options_json;
    uint64_t order;
    uint64_t shard_rows;    /* rows for a segment unless the user says; 0 for as many as fit */
    uint64_t bytes_per_row; /* of index, roughly; 0 if unknown */
    uint64_t sample_rows;   /* for train_model; 0 if there is no model */
} ldx_abi_training_plan;

/* For every method that writes a segment. */
typedef struct ldx_abi_build {
    LDX_ABI_PREFIX;
    const ldx_abi_spec *spec;
    const ldx_abi_training_data *data; /* NULL for remap and merge */
    uint64_t rows;                     /* in `data`, at most */
    const ldx_abi_store *store;        /* of the new segment; NULL for train_model */
    const ldx_abi_progress *progress;
    ldx_abi_view model; /* from train_model; may be empty */
} ldx_abi_build;

typedef struct ldx_abi_built {
    LDX_ABI_PREFIX;
    ldx_abi_bytes details; /* a few bytes, kept in the table's metadata */
    uint64_t format_version;
} ldx_abi_built;

typedef struct ldx_abi_load {
    LDX_ABI_PREFIX;
    ldx_abi_view field_json;
    ldx_abi_view details;
    uint64_t format_version; /* 0 if the table's format does not record it */
    const ldx_abi_store *store;
    const ldx_abi_view *file_names;
    uint64_t file_count;
} ldx_abi_load;

/* New ids for old: old_ids[i].first + n becomes new_firsts[i] + n. The runs ascend by old id, and
 * an id in none of them is gone. */
typedef struct ldx_abi_id_mapping {
    LDX_ABI_PREFIX;
    const ldx_abi_range *old_ids;
    const uint64_t *new_firsts;
    uint64_t count;
} ldx_abi_id_mapping;

/* The first six methods of both kinds of plugin. The views that they return live as long as it.
 *
 * name               What users give as --type: lower-case letters, digits, dashes, underscores.
 * version            The newest format_version that it reads. The host keeps newer ones from it.
 * details_type       Names its format among all plugins, such as "org.example.trie".
 * new_training_plan  Checks the field and the options. Cheap: it is called often.
 * train_index        Writes a segment. After a failure the host removes the files.
 * load_index         Fills `index`, which the host releases if the call succeeds. */
#define LDX_ABI_PLUGIN(index_type)                                                                 \
    LDX_ABI_OBJECT;                                                                                \
    ldx_abi_view (*name)(void *self);                                                              \
    uint32_t (*version)(void *self);                                                               \
    ldx_abi_view (*details_type)(void *self);                                                      \
    ldx_abi_status (*new_training_plan)(void *self, const ldx_abi_spec *spec,                      \
                                        ldx_abi_training_plan *plan, ldx_abi_error *error);        \
    ldx_abi_status (*train_index)(void *self, const ldx_abi_build *build, ldx_abi_built *built,    \
                                  ldx_abi_error *error);                                           \
    ldx_abi_status (*load_index)(void *self, const ldx_abi_load *load, struct index_type *index,   \
                                 ldx_abi_error *error)

/* Optional in both: JSON objects that describe a segment without loading it, for `lakedex info`. */
typedef ldx_abi_status (*ldx_abi_describe_fn)(void *self, const ldx_abi_load *load,
                                              ldx_abi_bytes *json, ldx_abi_error *error);

/* ---- Scalar indexes ---- */

/* One test of the indexed column, never negated: the host does AND, OR and NOT. */
typedef struct ldx_abi_predicate {
    LDX_ABI_PREFIX;
    ldx_abi_view substrait; /* an ExtendedExpression over the one column */
    uint32_t substrait_major;
    uint32_t substrait_minor;
    ldx_abi_view schema_ipc; /* an Arrow IPC stream of that column, with no rows */
    /* {"column", "op", "values"} with values as text. `op` is is_null, equal, in, like, lt, lte, gt
     * or gte; or, with a lower and an upper value, between, gt_lt, gt_lte or gte_lt. The escape
     * character of `like` is the backslash. */
    ldx_abi_view context_json;
    ldx_abi_view details; /* of the segment that will be searched */
} ldx_abi_predicate;

typedef struct ldx_abi_query_plan {
    LDX_ABI_PREFIX;
    uint32_t accepted;      /* 0 declines, and the host scans */
    uint32_t needs_recheck; /* the host reads every row that the search returns */
    ldx_abi_bytes query;    /* the plugin's own, for `search` */
} ldx_abi_query_plan;

typedef struct ldx_abi_scalar_query {
    LDX_ABI_PREFIX;
    ldx_abi_view query;
    const ldx_abi_progress *progress;
    uint64_t wants_nulls; /* if 0, `null_ids` may stay empty */
} ldx_abi_scalar_query;

enum {
    LDX_ABI_EXACT = 1,
    LDX_ABI_AT_MOST = 2, /* a superset: the host rechecks these rows */
    LDX_ABI_AT_LEAST = 3 /* a subset: the host scans the others */
};

typedef struct ldx_abi_matches {
    LDX_ABI_PREFIX;
    uint64_t exactness;
    ldx_abi_bytes ids; /* of uint64, strictly ascending */
    /* Likewise: every row where the predicate is NULL, whatever the exactness. */
    ldx_abi_bytes null_ids;
} ldx_abi_matches;

enum { LDX_ABI_UPDATE_NEEDS_OLD_ROWS = 1 };

typedef struct ldx_abi_scalar_index {
    LDX_ABI_OBJECT;
    ldx_abi_status (*search)(void *self, const ldx_abi_scalar_query *query,
                             ldx_abi_matches *matches, ldx_abi_error *error);

    /* Reads what searches would read lazily. `verify` calls it, so it should check that too. */
    ldx_abi_status (*prewarm)(void *self, ldx_abi_error *error);
    /* A JSON object, for `lakedex info`. */
    ldx_abi_status (*statistics)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
    /* Of ldx_abi_range, disjoint: the ids that it holds, those of nulls too. */
    ldx_abi_status (*included_ranges)(void *self, ldx_abi_bytes *ranges, ldx_abi_error *error);
    uint32_t (*can_remap)(void *self);
    /* Writes a new segment with its rows under their new ids. */
    ldx_abi_status (*remap)(void *self, const ldx_abi_id_mapping *mapping,
                            const ldx_abi_build *build, ldx_abi_built *built, ldx_abi_error *error);
    /* Writes a new segment with its rows and those of `build->data`. */
    ldx_abi_status (*update)(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                             ldx_abi_error *error);
    /* With LDX_ABI_UPDATE_NEEDS_OLD_ROWS, the data of `update` has the old rows too. */
    uint64_t (*update_criteria)(void *self);
    /* The options that would build it again. */
    ldx_abi_status (*derive_params_json)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
} ldx_abi_scalar_index;

typedef struct ldx_abi_scalar_plugin {
    LDX_ABI_PLUGIN(ldx_abi_scalar_index);
    /* If 0, the host reads every row that a search returns. */
    uint32_t (*provides_exact_answer)(void *self);
    ldx_abi_status (*plan_query)(void *self, const ldx_abi_predicate *predicate,
                                 ldx_abi_query_plan *plan, ldx_abi_error *error);

    ldx_abi_describe_fn load_statistics;
    ldx_abi_describe_fn details_as_json;
} ldx_abi_scalar_plugin;

/* ---- Vector indexes ---- */

/* The capabilities of a vector plugin. */
enum {
    LDX_ABI_CAN_L2 = 1 << LDX_ABI_L2,
    LDX_ABI_CAN_COSINE = 1 << LDX_ABI_COSINE,
    LDX_ABI_CAN_DOT = 1 << LDX_ABI_DOT,
    LDX_ABI_CAN_FILTER = 1 << 16,     /* else the host asks for more rows and drops some */
    LDX_ABI_EXACT_DISTANCES = 1 << 17 /* else the host rescores from the table */
};

typedef struct ldx_abi_vector_query {
    LDX_ABI_PREFIX;
    const float *queries; /* finite, not normalised */
    uint64_t count;
    uint64_t dimension;
    uint64_t k;
    uint64_t effort; /* the value of the export's effort_option; 0 for the plugin's default */
    ldx_abi_view options_json;
    /* NULL for all ids. Else id i is allowed if it is below `allowed_bits`, and bit i % 64 of word
     * i / 64 is set. */
    const uint64_t *allowed;
    uint64_t allowed_bits;
    const ldx_abi_progress *progress;
} ldx_abi_vector_query;

/* The host's arrays: k places for each query, of which the plugin fills the first `counts[query]`
 * with distinct ids. Distances are squared L2, 1 - cosine or 1 - dot. */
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
    /* The options that would build it again. With "metric" (l2, cosine, dot) and "dimension" among
     * them, the host can search segments that other tools wrote. */
    ldx_abi_status (*derive_params_json)(void *self, ldx_abi_bytes *json, ldx_abi_error *error);
} ldx_abi_vector_index;

typedef struct ldx_abi_vector_plugin {
    LDX_ABI_PLUGIN(ldx_abi_vector_index);

    ldx_abi_describe_fn load_statistics;
    ldx_abi_describe_fn details_as_json;
    /* From a sample in `build->data`: the model that all segments of a plan will share. */
    ldx_abi_status (*train_model)(void *self, const ldx_abi_build *build, ldx_abi_bytes *model,
                                  ldx_abi_error *error);
    /* Writes one segment from loaded ones that share a model, each given by its `self`. */
    ldx_abi_status (*merge)(void *self, void *const *indexes,
                            const ldx_abi_id_mapping *const *mappings, uint64_t count,
                            const ldx_abi_build *build, ldx_abi_built *built, ldx_abi_error *error);
} ldx_abi_vector_plugin;

/* ---- The entry point ---- */

/* One index type. */
typedef struct ldx_abi_export {
    LDX_ABI_PREFIX;
    ldx_abi_view contract;     /* LDX_ABI_SCALAR_PLUGIN_ID or LDX_ABI_VECTOR_PLUGIN_ID */
    uint64_t contract_version; /* 1 */
    /* Fills `plugin`, the contract's object, once for each session. */
    ldx_abi_status (*make)(const ldx_abi_host *host, void *plugin, ldx_abi_error *error);

    /* The rest may be left out. In a list of options, names stand between spaces, and one that ends
     * in a dot admits all that start with it. The host refuses other names. */
    ldx_abi_view summary;        /* one line, for `lakedex plugin list` */
    ldx_abi_view build_options;  /* left out, any name passes; "", none does */
    ldx_abi_view effort_option;  /* the search option that trades speed for recall */
    ldx_abi_view search_options; /* the other options of a vector search */
} ldx_abi_export;

typedef struct ldx_abi_manifest {
    LDX_ABI_PREFIX;
    const ldx_abi_export *const *exports;
    uint64_t export_count;
} ldx_abi_manifest;

/* The one symbol that a plugin exports. The manifest lives as long as the library, which is never
 * unloaded. NULL refuses this host. */
__attribute__((visibility("default"))) const ldx_abi_manifest *
ldx_plugin_manifest(const ldx_abi_host *host);

/* ---- Conveniences ---- */

/* Copies a struct of the plugin's to the host's, as far as both reach. */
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

/* Returns from the calling function on failure. */
#define LDX_ABI_TRY(call)                                                                          \
    do {                                                                                           \
        ldx_abi_status ldx_abi_tried = (call);                                                     \
        if (ldx_abi_tried != LDX_ABI_OK)                                                           \
            return ldx_abi_tried;                                                                  \
    } while (0)

#ifdef __cplusplus
}
#endif

#endif
