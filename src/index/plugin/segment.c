/* A plugin's loaded segment: opening, verifying and describing it. */
#include "base/memory.h"
#include "format/arrow/ipc.h"
#include "index/plugin/adapter.h"

typedef ldx_abi_status (*bytes_method)(void *self, ldx_abi_bytes *bytes, ldx_abi_error *error);

/* The caller frees `bytes`, also after a failure. */
static ldx_status ask_index(ldx_context *ctx, ldx_plugin_index *loaded, bytes_method method,
                            ldx_abi_bytes *bytes) {
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    pthread_mutex_lock(&loaded->lock);
    ldx_abi_status returned = method(LDX_INDEX_ABI(loaded, self), bytes, &plugin_call.error);
    pthread_mutex_unlock(&loaded->lock);
    return ldx_plugin_call_end(&plugin_call, returned);
}

static ldx_status ask_plugin(ldx_context *ctx, ldx_plugin_index *loaded, ldx_abi_describe_fn method,
                             ldx_abi_bytes *bytes) {
    void *self = ldx_plugin_of(loaded->index.kind)->abi.common.self;
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    return ldx_plugin_call_end(&plugin_call,
                               method(self, &loaded->load, bytes, &plugin_call.error));
}

/* From the first of the two methods that exists; `*json` stays NULL if neither does. */
static ldx_status ask_json(ldx_context *ctx, ldx_plugin_index *loaded, const char *name,
                           ldx_abi_describe_fn of_plugin, bytes_method of_index, json_t **json) {
    *json = NULL;
    if (!of_plugin && !of_index)
        return LDX_OK;
    ldx_abi_bytes bytes = {0};
    ldx_status status = of_plugin ? ask_plugin(ctx, loaded, of_plugin, &bytes)
                                  : ask_index(ctx, loaded, of_index, &bytes);
    if (status == LDX_OK)
        status = ldx_plugin_parse_json(ctx, bytes, json);
    ldx_abi_free(&bytes);
    return ldx_plugin_blame(ctx, loaded->index.kind, name, status);
}

/* ---- Opening ---- */

static ldx_status read_notes(ldx_context *ctx, ldx_plugin_index *loaded,
                             const ldx_stored_index *stored) {
    const ldx_plugin *plugin = ldx_plugin_of(loaded->index.kind);
    const char *type = json_string_value(json_object_get(stored->notes, "details_type"));
    if (type && strcmp(type, plugin->details_type) != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the segment is of type %s, and it reads %s", type,
                        plugin->details_type);
    if (stored->details_version > plugin->version)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the segment has format version %" PRIu32 ", and it reads up to %" PRIu32
                        "; upgrade the plugin",
                        stored->details_version, plugin->version);
    uint64_t rows = (uint64_t)json_integer_value(json_object_get(stored->notes, "rows"));
    loaded->id_limit = (uint64_t)json_integer_value(json_object_get(stored->notes, "id_limit"));
    loaded->index.entries = rows > 0 ? rows : stored->rows;
    loaded->index.max_effort = LDX_MAX(loaded->id_limit, stored->rows);
    if (!plugin->kind.merge ||
        !ldx_json_to_hash(json_object_get(stored->notes, "model"), &loaded->index.model_hash))
        loaded->index.model_hash = 0;
    return LDX_OK;
}

static ldx_status prepare_load(ldx_context *ctx, ldx_plugin_index *loaded,
                               const ldx_stored_index *stored) {
    LDX_TRY(ldx_plugin_put_field(ctx, stored->column, &loaded->field_json));
    ldx_type row = {LDX_TYPE_STRUCT, .child_count = 1, .children = stored->column};
    LDX_TRY(ldx_ipc_put_schema(ctx, &row, &loaded->schema_ipc));
    LDX_TRY(ldx_ipc_put_end(ctx, &loaded->schema_ipc));
    for (size_t at = 0; at < ldx_file_set_count(stored->files); at++) {
        const char *name = ldx_file_set_at(stored->files, at)->name;
        ldx_abi_view view = {name, strlen(name)};
        LDX_TRY(ldx_buffer_append(ctx, &loaded->file_names, &view, sizeof view));
    }
    ldx_plugin_files_init(ctx, &loaded->files, stored->files, NULL, &loaded->fault);
    loaded->load = (ldx_abi_load){LDX_ABI_INIT(ldx_abi_load),
                                  .field_json = ldx_buffer_lend(&loaded->field_json),
                                  .details = {stored->details.data, stored->details.size},
                                  .format_version = stored->details_version,
                                  .store = &loaded->files.store,
                                  .file_names = LDX_BUFFER_ITEMS(&loaded->file_names, ldx_abi_view),
                                  .file_count = ldx_file_set_count(stored->files)};
    return LDX_OK;
}

static ldx_status load_index(ldx_context *ctx, ldx_plugin_index *loaded,
                             const ldx_stored_index *stored) {
    static const char *const required[] = {"search", NULL};
    const ldx_plugin *plugin = ldx_plugin_of(loaded->index.kind);
    LDX_TRY(read_notes(ctx, loaded, stored));
    LDX_TRY(prepare_load(ctx, loaded, stored));
    size_t room = plugin->is_vector ? sizeof loaded->abi.vector : sizeof loaded->abi.scalar;
    loaded->abi.scalar = (ldx_abi_scalar_index){(uint32_t)room, LDX_ABI_VERSION};
    void *self = plugin->abi.common.self;
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    ldx_abi_status returned =
        plugin->is_vector ? plugin->abi.vector.load_index(self, &loaded->load, &loaded->abi.vector,
                                                          &plugin_call.error)
                          : plugin->abi.scalar.load_index(self, &loaded->load, &loaded->abi.scalar,
                                                          &plugin_call.error);
    if (returned != LDX_ABI_OK)
        memset(&loaded->abi, 0, sizeof loaded->abi);
    LDX_TRY(ldx_plugin_call_end(&plugin_call, returned));
    return ldx_object_check(ctx, &loaded->abi, room,
                            plugin->is_vector ? LDX_ABI_VECTOR_INDEX_ID : LDX_ABI_SCALAR_INDEX_ID,
                            required);
}

/* Takes the metric and the dimension out of `params`; the notes stand in where it has none. */
static ldx_status read_geometry(ldx_context *ctx, ldx_index *index, const json_t *notes,
                                json_t *params) {
    ldx_options known = {0};
    uint64_t dimension = 0;
    ldx_status status = notes ? ldx_json_to_options(ctx, notes, &known) : LDX_OK;
    if (status == LDX_OK && params)
        status = ldx_json_to_options(ctx, params, &known);
    if (status == LDX_OK)
        status = ldx_options_integer(ctx, &known, "dimension", 0, UINT32_MAX, &dimension);
    const char *metric = ldx_options_get(&known, "metric");
    if (status == LDX_OK)
        status = metric ? ldx_metric_parse(ctx, metric, &index->metric)
                        : ldx_fail(ctx, LDX_UNSUPPORTED, "the segment's metric is not recorded");
    index->dimension = dimension;
    json_object_del(params, "metric");
    json_object_del(params, "dimension");
    ldx_options_release(&known);
    return ldx_plugin_blame(ctx, index->kind, "derive_params_json", status);
}

static ldx_status derive_params(ldx_context *ctx, ldx_plugin_index *loaded, const json_t *notes) {
    const ldx_plugin *plugin = ldx_plugin_of(loaded->index.kind);
    json_t *params;
    LDX_TRY(ask_json(ctx, loaded, "derive_params_json", NULL,
                     LDX_INDEX_ABI(loaded, derive_params_json), &params));
    ldx_status status =
        plugin->is_vector ? read_geometry(ctx, &loaded->index, notes, params) : LDX_OK;
    if (status == LDX_OK && params)
        status = ldx_json_to_options(ctx, params, &loaded->index.options);
    json_decref(params);
    return status;
}

ldx_status ldx_plugin_open(ldx_context *ctx, const ldx_kind *kind, const ldx_stored_index *stored,
                           ldx_index **index) {
    const ldx_plugin *plugin = ldx_plugin_of(kind);
    ldx_plugin_index *loaded = LDX_NEW(ctx, ldx_plugin_index);
    *index = NULL;
    if (!loaded)
        return LDX_NO_MEMORY;
    bool exact = plugin->abi.common.capabilities & LDX_ABI_EXACT_DISTANCES;
    *loaded = (ldx_plugin_index){
        {kind, .exact_distances = exact, .needs_rescoring = plugin->is_vector && !exact},
        .fault = LDX_NO_FAULT,
        .lock = PTHREAD_MUTEX_INITIALIZER};
    ldx_status status = ldx_plugin_blame(ctx, kind, "load_index", load_index(ctx, loaded, stored));
    loaded->index.hides_rows = plugin->is_vector || !loaded->abi.scalar.included_ranges;
    if (status == LDX_OK)
        status = derive_params(ctx, loaded, stored->notes);
    if (status == LDX_OK)
        *index = &loaded->index;
    else
        ldx_plugin_close(&loaded->index);
    return status;
}

void ldx_plugin_close(ldx_index *index) {
    ldx_plugin_index *loaded = (ldx_plugin_index *)index;
    if (LDX_INDEX_ABI(loaded, release))
        LDX_INDEX_ABI(loaded, release)(LDX_INDEX_ABI(loaded, self));
    ldx_plugin_files_release(&loaded->files);
    ldx_buffer_release(&loaded->field_json);
    ldx_buffer_release(&loaded->schema_ipc);
    ldx_buffer_release(&loaded->file_names);
    ldx_options_release(&index->options);
    ldx_free(loaded);
}

/* ---- Verifying and describing ---- */

static ldx_status prewarm(ldx_context *ctx, ldx_plugin_index *loaded) {
    ldx_plugin_call plugin_call;
    ldx_plugin_call_begin(ctx, &plugin_call, &loaded->fault);
    pthread_mutex_lock(&loaded->lock);
    ldx_abi_status returned =
        LDX_INDEX_ABI(loaded, prewarm)(LDX_INDEX_ABI(loaded, self), &plugin_call.error);
    pthread_mutex_unlock(&loaded->lock);
    return ldx_plugin_call_end(&plugin_call, returned);
}

static ldx_status mark_ranges(ldx_context *ctx, const ldx_mapped_index *segment,
                              ldx_abi_bytes bytes, ldx_rowset *held) {
    LDX_TRY(ldx_abi_view_check(ctx, ldx_abi_view_of(bytes), sizeof(ldx_abi_range), "the ranges"));
    const ldx_abi_range *ranges = bytes.data;
    uint64_t limit = ldx_plugin_id_limit(segment);
    for (size_t at = 0; at < bytes.size / sizeof *ranges; at++) {
        for (uint64_t id = ranges[at].first; id - ranges[at].first < ranges[at].count; id++) {
            uint64_t position;
            LDX_TRY(ldx_plugin_place_id(ctx, segment, id, &position));
            if (id >= limit)
                break;
            if (ldx_rowset_contains(held, position))
                return ldx_fail(ctx, LDX_BAD_DATA, "id %" PRIu64 " is held twice", id);
            LDX_TRY(ldx_rowset_add(ctx, held, position));
        }
    }
    return LDX_OK;
}

ldx_status ldx_plugin_warm(ldx_context *ctx, const ldx_mapped_index *segments, size_t count) {
    for (size_t at = 0; at < count; at++) {
        ldx_plugin_index *loaded = (ldx_plugin_index *)segments[at].index;
        if (LDX_INDEX_ABI(loaded, prewarm))
            LDX_TRY(ldx_plugin_blame(ctx, loaded->index.kind, "prewarm", prewarm(ctx, loaded)));
    }
    return LDX_OK;
}

ldx_status ldx_plugin_verify(ldx_context *ctx, const ldx_mapped_index *segment, ldx_rowset *held) {
    ldx_index *index = segment->index;
    ldx_plugin_index *loaded = (ldx_plugin_index *)index;
    LDX_TRY(ldx_plugin_warm(ctx, segment, 1));
    if (index->hides_rows)
        return LDX_OK;
    ldx_abi_bytes ranges = {0};
    ldx_status status = ask_index(ctx, loaded, loaded->abi.scalar.included_ranges, &ranges);
    if (status == LDX_OK)
        status = mark_ranges(ctx, segment, ranges, held);
    ldx_abi_free(&ranges);
    return ldx_plugin_blame(ctx, index->kind, "included_ranges", status);
}

ldx_status ldx_plugin_describe(ldx_context *ctx, ldx_index *index, json_t *segment) {
    ldx_plugin_index *loaded = (ldx_plugin_index *)index;
    const ldx_plugin *plugin = ldx_plugin_of(index->kind);
    const ldx_abi_scalar_plugin *scalar = &plugin->abi.scalar;
    const ldx_abi_vector_plugin *vector = &plugin->abi.vector;
    json_t *json;
    LDX_TRY(ask_json(ctx, loaded, "statistics",
                     plugin->is_vector ? vector->load_statistics : scalar->load_statistics,
                     LDX_INDEX_ABI(loaded, statistics), &json));
    if (json)
        LDX_TRY(ldx_json_set(ctx, segment, "statistics", json));
    LDX_TRY(ask_json(ctx, loaded, "details_as_json",
                     plugin->is_vector ? vector->details_as_json : scalar->details_as_json, NULL,
                     &json));
    return json ? ldx_json_set(ctx, segment, "details", json) : LDX_OK;
}
