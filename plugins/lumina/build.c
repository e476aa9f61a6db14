/* Gathers a shard's vectors, has the library build and dump to the host's scratch folder, and
 * copies the file into the segment. The library cannot be stopped inside a step. */
#include "lumina.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

enum { COPY_BYTES = 4 << 20 };

typedef struct shard {
    const ldx_abi_host *host;
    const ldx_abi_build *build;
    lumina_api api;
    json_t *options;
    ldx_abi_bytes options_text, folder;
    float *vectors;
    uint64_t *ids;
    uint64_t count;
    void *builder;
} shard;

static ldx_abi_status add_batch(shard *state, ldx_abi_view ipc, ldx_abi_error *error) {
    struct ArrowSchema schema;
    struct ArrowArray batch;
    LDX_ABI_TRY(state->host->ipc_decode(state->host->self, ipc, &schema, &batch, error));
    uint64_t rows = (uint64_t)batch.length, dimension = state->build->spec->dimension;
    memcpy(state->vectors + state->count * dimension, batch.children[0]->children[0]->buffers[1],
           rows * dimension * sizeof(float));
    memcpy(state->ids + state->count, batch.children[1]->buffers[1], rows * sizeof(uint64_t));
    state->count += rows;
    batch.release(&batch);
    schema.release(&schema);
    return LDX_ABI_OK;
}

static ldx_abi_status gather(shard *state, ldx_abi_error *error) {
    const ldx_abi_host *host = state->host;
    const ldx_abi_build *build = state->build;
    state->vectors =
        host->allocate(host->self, build->rows * build->spec->dimension * sizeof(float));
    state->ids = host->allocate(host->self, build->rows * sizeof(uint64_t));
    if (!state->vectors || !state->ids)
        return LDX_ABI_NO_MEMORY;
    for (;;) {
        ldx_abi_bytes ipc;
        LDX_ABI_TRY(build->data->next_batch_ipc(build->data->self, &ipc, error));
        if (ipc.size == 0)
            return LDX_ABI_OK;
        ldx_abi_status status = add_batch(state, ldx_abi_view_of(ipc), error);
        ldx_abi_free(&ipc);
        LDX_ABI_TRY(status);
    }
}

/* The details leave out the thread count, which is this machine's. */
static ldx_abi_status write_options(shard *state, ldx_abi_bytes *details) {
    static const char *const metrics[] = {
        [LDX_ABI_L2] = "l2", [LDX_ABI_COSINE] = "cosine", [LDX_ABI_DOT] = "inner_product"};
    const ldx_abi_spec *spec = state->build->spec;
    json_t *options = state->options = lumina_options_parse(spec->options_json);
    json_object_del(options, "index.dimension");
    if (json_object_set_new(options, "distance.metric", json_string(metrics[spec->metric])) ||
        !lumina_option_default(options, "index.dimension", spec->dimension))
        return LDX_ABI_NO_MEMORY;
    LDX_ABI_TRY(lumina_json_dump(state->host, options, details));
    if (!lumina_option_default(options, "diskann.build.thread_count",
                               state->host->thread_count(state->host->self)))
        return LDX_ABI_NO_MEMORY;
    return lumina_json_dump(state->host, options, &state->options_text);
}

static ldx_abi_status start_step(const shard *state, ldx_abi_view name) {
    const ldx_abi_progress *progress = state->build->progress;
    progress->stage_start(progress->self, name, 0);
    return progress->cancelled(progress->self) ? LDX_ABI_CANCELLED : LDX_ABI_OK;
}

static ldx_abi_status run_library(shard *state, const char *path, ldx_abi_error *error) {
    const lumina_api *api = &state->api;
    uint32_t dimension = state->build->spec->dimension;
    state->builder = api->builder_create(state->options_text.data, LUMINA_INTO(error));
    if (!state->builder)
        return lumina_failed(error, LDX_ABI_INVALID, "Lumina refused the options");
    LDX_ABI_TRY(start_step(state, LDX_ABI_LITERAL("lumina pretrain")));
    if (api->builder_pretrain(state->builder, state->vectors, state->count, dimension,
                              LUMINA_INTO(error)))
        return lumina_failed(error, LDX_ABI_INTERNAL, "Lumina failed in pretrain");
    LDX_ABI_TRY(start_step(state, LDX_ABI_LITERAL("lumina insert")));
    if (api->builder_insert(state->builder, state->vectors, state->ids, state->count, dimension,
                            LUMINA_INTO(error)))
        return lumina_failed(error, LDX_ABI_INTERNAL, "Lumina failed in insert");
    LDX_ABI_TRY(start_step(state, LDX_ABI_LITERAL("lumina dump")));
    if (api->builder_dump(state->builder, path, LUMINA_INTO(error)))
        return lumina_failed(error, LDX_ABI_IO,
                             "Lumina failed in dump; is the temporary folder full?");
    return LDX_ABI_OK;
}

static ldx_abi_status cannot_copy(ldx_abi_error *error) {
    ldx_abi_fail(error, LDX_ABI_IO, strerror(errno));
    return lumina_failed(error, LDX_ABI_IO, "cannot copy the file that Lumina dumped");
}

static ldx_abi_status copy_bytes(const ldx_abi_store *store, FILE *from, char *buffer,
                                 ldx_abi_error *error) {
    uint64_t file;
    LDX_ABI_TRY(store->create(store->self, LDX_ABI_LITERAL("index"), &file, error));
    for (size_t size; (size = fread(buffer, 1, COPY_BYTES, from)) > 0;)
        LDX_ABI_TRY(store->append(store->self, file, (ldx_abi_view){buffer, size}, error));
    return ferror(from) ? cannot_copy(error) : store->finish(store->self, file, error);
}

static ldx_abi_status copy_file(const shard *state, const char *path, ldx_abi_error *error) {
    FILE *from = fopen(path, "rbe");
    if (!from)
        return cannot_copy(error);
    char *buffer = state->host->allocate(state->host->self, COPY_BYTES);
    ldx_abi_status status =
        buffer ? copy_bytes(state->build->store, from, buffer, error) : LDX_ABI_NO_MEMORY;
    state->host->deallocate(buffer);
    fclose(from);
    return status;
}

static ldx_abi_status build_shard(shard *state, ldx_abi_built *built, ldx_abi_error *error) {
    const ldx_abi_host *host = state->host;
    LDX_ABI_TRY(lumina_api_load(&state->api, error));
    LDX_ABI_TRY(write_options(state, &built->details));
    LDX_ABI_TRY(gather(state, error));
    if (state->count == 0) /* as in Paimon, a shard of nulls has no file */
        return LDX_ABI_OK;
    LDX_ABI_TRY(host->scratch_folder(host->self, state->build->progress, &state->folder, error));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/index.lmi", (const char *)state->folder.data);
    LDX_ABI_TRY(run_library(state, path, error));
    return copy_file(state, path, error);
}

ldx_abi_status lumina_train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                  ldx_abi_error *error) {
    shard state = {self, build};
    ldx_abi_status status = build_shard(&state, built, error);
    if (state.builder)
        state.api.builder_destroy(state.builder);
    state.host->deallocate(state.vectors);
    state.host->deallocate(state.ids);
    ldx_abi_free(&state.options_text);
    ldx_abi_free(&state.folder);
    json_decref(state.options);
    return status;
}
