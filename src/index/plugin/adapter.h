/* The one adapter that makes a plugin an index type, as its files share it. */
#ifndef LDX_INDEX_PLUGIN_ADAPTER_H
#define LDX_INDEX_PLUGIN_ADAPTER_H

#include "index/kind.h"
#include "index/plugin/files.h"

typedef struct ldx_plugin {
    ldx_kind kind;
    ldx_vector_search vector_search;
    const char *library; /* its path, or "lakedex" for one that ships inside */
    const char *details_type;
    const char *summary;
    const char *const *build_options; /* NULL if the plugin checks their names itself */
    uint32_t version;
    bool is_vector;
    union {
        struct {
            LDX_ABI_PLUGIN(ldx_abi_scalar_index);
        } common; /* but for load_index */
        ldx_abi_scalar_plugin scalar;
        ldx_abi_vector_plugin vector;
    } abi;
    ldx_arena arena;
} ldx_plugin;

typedef struct ldx_plugin_index {
    ldx_index index;
    uint64_t id_limit; /* above every id in its files; 0 if its notes are lost */
    union {
        ldx_abi_scalar_index scalar;
        ldx_abi_vector_index vector;
    } abi;
    ldx_abi_load load;
    ldx_buffer field_json, schema_ipc, file_names;
    ldx_plugin_files files;
    ldx_fault fault;
    pthread_mutex_t lock; /* round every method but `search` */
} ldx_plugin_index;

static inline const ldx_plugin *ldx_plugin_of(const ldx_kind *kind) {
    return (const ldx_plugin *)kind;
}

/* The same member of either kind of loaded index. */
#define LDX_INDEX_ABI(loaded, member)                                                              \
    (ldx_plugin_of((loaded)->index.kind)->is_vector ? (loaded)->abi.vector.member                  \
                                                    : (loaded)->abi.scalar.member)

/* Names the plugin, its library and `method` in a failure's message, and returns `status`. */
ldx_status ldx_plugin_blame(ldx_context *ctx, const ldx_kind *kind, const char *method,
                            ldx_status status);
/* Parses a JSON object from a plugin. Empty bytes are an empty object. */
LDX_MUST_USE ldx_status ldx_plugin_parse_json(ldx_context *ctx, ldx_abi_bytes bytes, json_t **json);
LDX_MUST_USE ldx_status ldx_plugin_put_field(ldx_context *ctx, const ldx_field *field,
                                             ldx_buffer *json);
LDX_MUST_USE ldx_status ldx_plugin_put_options(ldx_context *ctx, const ldx_options *options,
                                               ldx_buffer *json);
/* The position of an id that the plugin returned; LDX_NO_ROW if its row is gone. */
LDX_MUST_USE ldx_status ldx_plugin_place_id(ldx_context *ctx, const ldx_mapped_index *segment,
                                            uint64_t id, uint64_t *position);

/* Above every id that it has, or that the map places. */
static inline uint64_t ldx_plugin_id_limit(const ldx_mapped_index *segment) {
    return LDX_MAX(((const ldx_plugin_index *)segment->index)->id_limit,
                   ldx_id_map_limit(segment->ids));
}

/* One call of a method that writes a segment. */
typedef struct ldx_plugin_write {
    const char *method;
    ldx_abi_status (*call)(const struct ldx_plugin_write *write, const ldx_abi_build *build,
                           ldx_abi_built *built, ldx_abi_error *error);
    const void *payload;
    ldx_plugin_index *base; /* whose method it is, or NULL */
    ldx_source *source;     /* may be NULL */
    ldx_bytes model;
    uint64_t model_hash;
} ldx_plugin_write;

LDX_MUST_USE ldx_status ldx_plugin_write_segment(ldx_context *ctx, const ldx_index_spec *spec,
                                                 const ldx_plugin_write *write,
                                                 ldx_new_index *output);

/* The methods of ldx_kind: in build.c, */
ldx_status ldx_plugin_configure(ldx_context *ctx, const ldx_index_spec *spec,
                                ldx_options *complete);
ldx_status ldx_plugin_estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                               ldx_estimate *estimate);
ldx_status ldx_plugin_train(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                            ldx_source *sample, ldx_buffer *model);
ldx_status ldx_plugin_build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                            ldx_source *source, ldx_new_index *output);
/* revise.c, */
ldx_status ldx_plugin_merge(ldx_context *ctx, const ldx_index_spec *spec,
                            const ldx_mapped_index *inputs, size_t count, ldx_new_index *output);
ldx_status ldx_plugin_rebuild(ldx_context *ctx, const ldx_index_spec *spec,
                              const ldx_mapped_index *base, ldx_source *source,
                              ldx_new_index *output);
/* segment.c, */
ldx_status ldx_plugin_open(ldx_context *ctx, const ldx_kind *kind, const ldx_stored_index *stored,
                           ldx_index **index);
void ldx_plugin_close(ldx_index *index);
ldx_status ldx_plugin_verify(ldx_context *ctx, const ldx_mapped_index *segment, ldx_rowset *held);
ldx_status ldx_plugin_warm(ldx_context *ctx, const ldx_mapped_index *segments, size_t count);
ldx_status ldx_plugin_describe(ldx_context *ctx, ldx_index *index, json_t *segment);
/* and the two searches. */
ldx_status ldx_plugin_search_vectors(ldx_context *ctx, const ldx_mapped_index *segments,
                                     size_t count, const ldx_vector_request *request,
                                     ldx_top_k *best, ldx_vector_report *report);
ldx_status ldx_plugin_search_scalar(ldx_context *ctx, const ldx_mapped_index *segment,
                                    const struct ldx_predicate *predicate,
                                    struct ldx_answer *answer, bool *answered);

#endif
