/* Memory, threads, scratch space, Arrow IPC and JSON for plugins, so that they need link nothing.
 */
#include "index/plugin/host.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "format/arrow/ipc.h"

static uint64_t memory_available(void *self) {
    ldx_context ctx = {.runtime = self};
    size_t budget = ldx_working_budget(&ctx), used = atomic_load(&ctx.runtime->usage->used);
    return budget - LDX_MIN(used, budget);
}

static void *allocate(void *self, uint64_t size) {
    enum { ALWAYS_GRANTED = 1 << 20 }; /* so that full caches do not fail a search */
    ldx_context ctx = {.runtime = self};
    return size <= ALWAYS_GRANTED || size <= memory_available(self) ? ldx_alloc(&ctx, size, 1)
                                                                    : NULL;
}

static uint32_t thread_count(void *self) {
    return (uint32_t)ldx_thread_count(&(ldx_context){.runtime = self});
}

typedef struct plugin_loop {
    ldx_abi_item_fn run;
    void *payload;
} plugin_loop;

static ldx_status run_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    const plugin_loop *loop = payload;
    ldx_abi_error error = {LDX_ABI_INIT(ldx_abi_error)};
    return ldx_status_from_plugin(ctx, loop->run(loop->payload, item, (uint32_t)worker, &error),
                                  &error);
}

static ldx_abi_status refuse_null(const char *method, ldx_abi_error *error) {
    ldx_context ctx = {0};
    return ldx_callback_end(&ctx, ldx_fail(&ctx, LDX_INTERNAL, "%s was given NULL", method), NULL,
                            error);
}

static ldx_abi_status parallel_for(void *self, const ldx_abi_progress *call, uint64_t count,
                                   ldx_abi_item_fn run, void *payload, ldx_abi_error *error) {
    if (!run)
        return refuse_null("parallel_for", error);
    ldx_context ctx = call ? ldx_plugin_call_context(call->self) : (ldx_context){.runtime = self};
    ldx_status status = ldx_parallel_for(&ctx, count, run_item, &(plugin_loop){run, payload});
    return ldx_callback_end(&ctx, status, NULL, error);
}

static ldx_status give_text(ldx_context *ctx, const char *text, size_t size, ldx_abi_bytes *given) {
    char *copy = ldx_alloc(ctx, size + 1, 1);
    if (!copy)
        return LDX_NO_MEMORY;
    memcpy(copy, text, size + 1);
    *given = (ldx_abi_bytes){copy, size, ldx_free, copy};
    return LDX_OK;
}

static ldx_abi_status scratch_folder(void *self, const ldx_abi_progress *call, ldx_abi_bytes *path,
                                     ldx_abi_error *error) {
    if (!call || !path)
        return refuse_null("scratch_folder", error);
    ldx_context ctx = {.runtime = self};
    ldx_plugin_call *plugin_call = call->self;
    const char *folder;
    ldx_status status = ldx_plugin_call_scratch(&ctx, plugin_call, &folder);
    if (status == LDX_OK)
        status = give_text(&ctx, folder, strlen(folder), path);
    return ldx_callback_end(&ctx, status, &plugin_call->fault, error);
}

static ldx_status decode(ldx_context *ctx, ldx_abi_view ipc, ldx_ipc_reader *reader,
                         ldx_array *rows, struct ArrowSchema *schema, struct ArrowArray *batch) {
    LDX_TRY(ldx_abi_view_check(ctx, ipc, 1, "the IPC bytes"));
    LDX_TRY(ldx_ipc_reader_init(ctx, reader, (ldx_bytes){ipc.data, ipc.size}));
    LDX_TRY(ldx_array_init(ctx, rows, &reader->row));
    LDX_TRY(ldx_ipc_read_all(ctx, reader, rows));
    LDX_TRY(ldx_arrow_export_type(ctx, &reader->row, schema));
    ldx_status status = ldx_arrow_export_array(ctx, rows, batch);
    if (status != LDX_OK)
        schema->release(schema);
    return status;
}

static ldx_abi_status ipc_decode(void *self, ldx_abi_view ipc, struct ArrowSchema *schema,
                                 struct ArrowArray *batch, ldx_abi_error *error) {
    if (!schema || !batch)
        return refuse_null("ipc_decode", error);
    ldx_context ctx = {.runtime = self};
    ldx_ipc_reader reader = {0};
    ldx_array rows = {0};
    ldx_status status = decode(&ctx, ipc, &reader, &rows, schema, batch);
    ldx_array_release(&rows);
    ldx_ipc_reader_release(&reader);
    return ldx_callback_end(&ctx, status, NULL, error);
}

typedef struct encoding {
    ldx_arena arena;
    ldx_type row;
    ldx_array rows;
    ldx_buffer ipc;
} encoding;

/* Arrow marks what was released, or moved out of its parent, by clearing `release`. Nothing else of
 * it may be read then. Other faults are left for the import to name. */
static bool is_released(const struct ArrowSchema *schema, const struct ArrowArray *array,
                        unsigned depth) {
    if ((schema && !schema->release) || (array && !array->release))
        return true;
    int64_t fields = schema && schema->children ? schema->n_children : 0;
    int64_t arrays = array && array->children ? array->n_children : 0;
    for (int64_t at = 0; depth <= LDX_TYPE_MAX_DEPTH && at < fields; at++)
        if (is_released(schema->children[at], at < arrays ? array->children[at] : NULL, depth + 1))
            return true;
    return false;
}

static ldx_status encode(ldx_context *ctx, const struct ArrowSchema *schema,
                         const struct ArrowArray *batch, encoding *state) {
    if (is_released(schema, batch, 0))
        return ldx_fail(ctx, LDX_INVALID,
                        "ipc_encode was given a released schema or array; at every level, "
                        "`release` must not be NULL");
    LDX_TRY(ldx_arrow_import_type(ctx, &state->arena, schema, &state->row));
    if (state->row.id != LDX_TYPE_STRUCT)
        return ldx_fail(ctx, LDX_INVALID, "ipc_encode takes a struct array, not '%s'",
                        schema->format);
    LDX_TRY(ldx_ipc_put_schema(ctx, &state->row, &state->ipc));
    LDX_TRY(ldx_array_init(ctx, &state->rows, &state->row));
    LDX_TRY(ldx_arrow_import_array(ctx, schema, batch, &state->rows));
    LDX_TRY(ldx_ipc_put_batch(ctx, &state->rows, &state->ipc));
    return ldx_ipc_put_end(ctx, &state->ipc);
}

static ldx_abi_status ipc_encode(void *self, const struct ArrowSchema *schema,
                                 const struct ArrowArray *batch, ldx_abi_bytes *ipc,
                                 ldx_abi_error *error) {
    if (!schema || !batch || !ipc)
        return refuse_null("ipc_encode", error);
    ldx_context ctx = {.runtime = self};
    encoding state = {0};
    ldx_status status = encode(&ctx, schema, batch, &state);
    if (status == LDX_OK)
        *ipc = ldx_buffer_hand_over(&state.ipc);
    ldx_buffer_release(&state.ipc);
    ldx_array_release(&state.rows);
    ldx_arena_release(&state.arena);
    return ldx_callback_end(&ctx, status, NULL, error);
}

static ldx_status give_json(ldx_context *ctx, const json_t *value, ldx_abi_bytes *text) {
    if (json_is_string(value))
        return give_text(ctx, json_string_value(value), json_string_length(value), text);
    ldx_buffer dumped = {0};
    ldx_status status = ldx_json_write(ctx, value, &dumped);
    if (status == LDX_OK)
        *text = ldx_buffer_hand_over(&dumped);
    ldx_buffer_release(&dumped);
    return status;
}

static ldx_abi_status json_text(void *self, ldx_abi_view json, ldx_abi_view key, uint64_t item,
                                ldx_abi_bytes *text, ldx_abi_error *error) {
    if (!json.data || !key.data || !text)
        return refuse_null("json_text", error);
    ldx_context ctx = {.runtime = self};
    *text = (ldx_abi_bytes){0};
    json_t *object = NULL;
    /* A filter's value may hold NUL. */
    ldx_status status = ldx_json_parse_with_nuls(&ctx, (ldx_bytes){json.data, json.size},
                                                 "what json_text was given", &object);
    const json_t *value = json_object_getn(object, key.data, key.size);
    if (json_is_array(value) || item > 0)
        value = json_array_get(value, item);
    if (value)
        status = give_json(&ctx, value, text);
    json_decref(object);
    return ldx_callback_end(&ctx, status == LDX_BAD_DATA ? LDX_INVALID : status, NULL, error);
}

ldx_abi_host ldx_plugin_host(ldx_runtime *runtime) {
    return (ldx_abi_host){LDX_ABI_INIT(ldx_abi_host),
                          .self = runtime,
                          .allocate = allocate,
                          .deallocate = ldx_free,
                          .memory_available = memory_available,
                          .thread_count = thread_count,
                          .parallel_for = parallel_for,
                          .scratch_folder = scratch_folder,
                          .ipc_decode = ipc_decode,
                          .ipc_encode = ipc_encode,
                          .json_text = json_text};
}
