/* A source pushes its batches and a plugin pulls them, so they wait on disk in between: in the
 * sorter's runs, or as finished IPC streams. The table is read once however often it rewinds. */
#include "index/plugin/training.h"

#include "base/call.h"
#include "base/runtime.h"
#include "format/arrow/ipc.h"

static ldx_status append_vectors(ldx_context *ctx, const ldx_batch *rows, ldx_array *into) {
    size_t dimension = into->type->length;
    for (size_t row = 1; row <= rows->count; row++)
        ldx_buffer_put_le(ctx, &into->offsets, row * dimension, sizeof(int64_t));
    LDX_TRY(ldx_buffer_status(ctx, &into->offsets));
    into->length = rows->count;
    into->children->length = rows->count * dimension;
    return ldx_buffer_append(ctx, &into->children->values, rows->vectors,
                             into->children->length * sizeof(float));
}

/* Leaves a whole stream in `training->ipc`. */
static ldx_status encode(ldx_context *ctx, ldx_training *training, const ldx_batch *rows) {
    ldx_array *values = &training->batch.children[0], *ids = &training->batch.children[1];
    LDX_TRY(rows->vectors ? append_vectors(ctx, rows, values)
                          : ldx_array_append_rows(ctx, values, rows->values, 0, rows->count));
    LDX_TRY(ldx_buffer_append(ctx, &ids->values, rows->ids, rows->count * sizeof *rows->ids));
    training->batch.length = ids->length = rows->count;
    training->ipc.size = 0;
    LDX_TRY(ldx_ipc_put_schema(ctx, &training->row, &training->ipc));
    LDX_TRY(ldx_ipc_put_batch(ctx, &training->batch, &training->ipc));
    return ldx_ipc_put_end(ctx, &training->ipc);
}

static ldx_status spill_batch(ldx_context *ctx, void *payload, const ldx_batch *rows,
                              size_t worker) {
    (void)worker;
    ldx_training *training = payload;
    for (size_t row = 0; training->order == LDX_ABI_ORDER_ID && row < rows->count; row++) {
        if (training->rows + row > 0 && rows->ids[row] <= training->last_id)
            return ldx_fail(ctx, LDX_INTERNAL, "the segment's ids do not follow its rows");
        training->last_id = rows->ids[row];
    }
    training->rows += rows->count;
    LDX_TRY(encode(ctx, training, rows));
    uint64_t size = training->ipc.size, at = ldx_spill_extend(training->spill, sizeof size + size);
    training->spill_end = at + sizeof size + size;
    LDX_TRY(ldx_spill_write(ctx, training->spill, at, &size, sizeof size));
    return ldx_spill_write(ctx, training->spill, at + sizeof size, training->ipc.data, size);
}

static ldx_status next_spilled(ldx_context *ctx, ldx_training *training) {
    uint64_t size, at = training->spill_at;
    if (at == training->spill_end)
        return LDX_OK;
    LDX_TRY(ldx_spill_read(ctx, training->spill, at, sizeof size, &size));
    LDX_TRY(ldx_buffer_resize(ctx, &training->ipc, size));
    training->spill_at += sizeof size + size;
    return ldx_spill_read(ctx, training->spill, at + sizeof size, size, training->ipc.data);
}

static ldx_status next_sorted(ldx_context *ctx, ldx_training *training) {
    ldx_sorted_rows sorted;
    LDX_TRY(ldx_sorter_next(ctx, training->sorter, &sorted));
    if (sorted.count == 0)
        return LDX_OK;
    return encode(ctx, training, &(ldx_batch){sorted.count, sorted.ids, NULL, sorted.values});
}

static ldx_abi_status next_batch_ipc(void *self, ldx_abi_bytes *batch, ldx_abi_error *error) {
    ldx_training *training = self;
    ldx_context ctx = ldx_plugin_call_context(training->plugin_call);
    training->ipc.size = 0;
    ldx_status status =
        batch ? ldx_poll(&ctx) : ldx_fail(&ctx, LDX_INTERNAL, "next_batch_ipc was given NULL");
    if (status == LDX_OK)
        status = training->sorter ? next_sorted(&ctx, training) : next_spilled(&ctx, training);
    if (batch)
        *batch = status == LDX_OK && training->ipc.size > 0 ? ldx_buffer_hand_over(&training->ipc)
                                                            : (ldx_abi_bytes){0};
    return ldx_callback_end(&ctx, status, &training->plugin_call->fault, error);
}

static ldx_abi_status rewind_data(void *self, ldx_abi_error *error) {
    (void)error;
    ldx_training *training = self;
    training->spill_at = 0;
    if (training->sorter)
        ldx_sorter_rewind(training->sorter);
    return LDX_ABI_OK;
}

static ldx_status sort_source(ldx_context *ctx, ldx_training *training, ldx_source *source) {
    const ldx_type *type = &training->fields[0].type;
    /* Half of the budget stays with the plugin. */
    size_t memory = LDX_MAX(ldx_working_budget(ctx) / 2, LDX_SORTER_LEAST_MEMORY);
    training->rows = source->rows;
    return ldx_sorter_open(ctx, type, source, memory, &training->sorter);
}

ldx_status ldx_training_init(ldx_context *ctx, ldx_training *training, const ldx_index_spec *spec,
                             uint64_t order, ldx_source *source) {
    *training = (ldx_training){
        .data = {LDX_ABI_INIT(ldx_abi_training_data), .self = training,
                 .next_batch_ipc = next_batch_ipc, .rewind = rewind_data},
        .fields = {{"value", -1, true, spec->column->type}, {"id", -1, false, {LDX_TYPE_UINT64}}},
        .element = {"item", -1, true, {LDX_TYPE_FLOAT}},
        .row = {LDX_TYPE_STRUCT, .child_count = 2, .children = training->fields},
        .order = order};
    if (ldx_kind_is_vector(spec->kind))
        training->fields[0].type = (ldx_type){LDX_TYPE_LIST, (uint32_t)spec->dimension,
                                              .child_count = 1, .children = &training->element};
    LDX_TRY(ldx_array_init(ctx, &training->batch, &training->row));
    if (order == LDX_ABI_ORDER_VALUE)
        return sort_source(ctx, training, source);
    LDX_TRY(ldx_spill_open(ctx, &training->spill));
    return source->scan(ctx, source, LDX_SCAN_IN_ORDER, spill_batch, training);
}

void ldx_training_release(ldx_training *training) {
    ldx_array_release(&training->batch);
    ldx_buffer_release(&training->ipc);
    if (training->sorter)
        ldx_sorter_close(training->sorter);
    if (training->spill)
        ldx_spill_close(training->spill);
}
