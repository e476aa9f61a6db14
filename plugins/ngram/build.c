/* Writes the file in passes over the training data. The first writes the blocks and measures the
 * lists; each later one fills as many lists as the memory budget has room for. */
#include "ngram.h"

enum { BLOCK_BYTES = 256, MAX_VARINT = 10, MIN_BUCKET_BITS = 8 };

typedef struct bucket {
    uint32_t last_block;
    uint32_t size; /* of its list in the first pass; in a later one, where its next gap goes */
} bucket;

typedef struct builder {
    const ldx_abi_host *host;
    const ldx_abi_build *build;
    uint64_t file;
    ngram_footer footer;
    uint32_t null_bucket;
    bucket *buckets;
    ngram_buffer block_ends, list_ends, output;
    uint64_t written;

    /* Of the pass. */
    bool is_first;
    uint32_t first_bucket, bucket_count;
    uint32_t block;
    uint64_t block_bytes;
} builder;

static uint32_t put_varint(uint8_t *to, uint64_t value) {
    uint32_t size = 0;
    for (; value >= 0x80; value >>= 7)
        to[size++] = (uint8_t)(value | 0x80);
    to[size] = (uint8_t)value;
    return size + 1;
}

static inline void list_block(builder *state, uint32_t number) {
    bucket *listed = &state->buckets[number];
    if (number - state->first_bucket >= state->bucket_count || listed->last_block == state->block)
        return;
    uint8_t measured[MAX_VARINT];
    listed->size += put_varint(state->is_first ? measured : state->output.data + listed->size,
                               state->block - listed->last_block);
    listed->last_block = state->block;
}

static ldx_abi_status end_block(builder *state) {
    uint64_t end = state->written + state->output.size;
    state->block++;
    state->block_bytes = 0;
    return state->is_first ? ngram_append(&state->block_ends, &end, sizeof end) : LDX_ABI_OK;
}

/* `text` is NULL for a null. */
static ldx_abi_status add_row(builder *state, uint64_t id, const uint8_t *text, uint64_t size) {
    if (state->is_first) {
        ngram_buffer *output = &state->output;
        LDX_ABI_TRY(ngram_reserve(output, 2 * MAX_VARINT + size));
        output->size += put_varint(output->data + output->size, id);
        output->size += put_varint(output->data + output->size, text ? size + 1 : 0);
        LDX_ABI_TRY(text ? ngram_append(output, text, size) : LDX_ABI_OK);
        state->footer.rows++;
    }
    if (!text)
        list_block(state, state->null_bucket);
    for (uint64_t at = 0; text && at + 3 <= size; at++)
        list_block(state, ngram_bucket(text + at, state->footer.bucket_bits));
    state->block_bytes += size + 1;
    return state->block_bytes >= BLOCK_BYTES ? end_block(state) : LDX_ABI_OK;
}

static ldx_abi_status flush(builder *state, ngram_buffer *bytes, ldx_abi_error *error) {
    const ldx_abi_store *store = state->build->store;
    ldx_abi_view view = {bytes->data, bytes->size};
    state->written += bytes->size;
    bytes->size = 0;
    return store->append(store->self, state->file, view, error);
}

static ldx_abi_status add_rows(builder *state, const struct ArrowArray *batch) {
    const struct ArrowArray *values = batch->children[0];
    const uint8_t *valid = values->buffers[0], *text = values->buffers[2];
    const int32_t *offsets = values->buffers[1];
    const uint64_t *ids = batch->children[1]->buffers[1];
    for (int64_t row = 0; row < batch->length; row++) {
        bool is_null = valid && !(valid[row / 8] >> (row % 8) & 1);
        LDX_ABI_TRY(add_row(state, ids[row], is_null ? NULL : text + offsets[row],
                            (uint64_t)(offsets[row + 1] - offsets[row])));
    }
    const ldx_abi_progress *progress = state->build->progress;
    progress->stage_progress(progress->self, (uint64_t)batch->length);
    return progress->cancelled(progress->self) ? LDX_ABI_CANCELLED : LDX_ABI_OK;
}

/* Frees `ipc`. */
static ldx_abi_status add_batch(builder *state, ldx_abi_bytes ipc, ldx_abi_error *error) {
    struct ArrowSchema schema;
    struct ArrowArray batch;
    ldx_abi_status status =
        state->host->ipc_decode(state->host->self, ldx_abi_view_of(ipc), &schema, &batch, error);
    ldx_abi_free(&ipc);
    LDX_ABI_TRY(status);
    status = add_rows(state, &batch);
    batch.release(&batch);
    schema.release(&schema);
    return status;
}

static ldx_abi_status run_pass(builder *state, ldx_abi_view stage, ldx_abi_error *error) {
    const ldx_abi_training_data *data = state->build->data;
    const ldx_abi_progress *progress = state->build->progress;
    state->block = 1;
    state->block_bytes = 0;
    progress->stage_start(progress->self, stage, state->build->rows);
    LDX_ABI_TRY(data->rewind(data->self, error));
    for (;;) {
        ldx_abi_bytes ipc;
        LDX_ABI_TRY(data->next_batch_ipc(data->self, &ipc, error));
        if (ipc.size == 0)
            break;
        LDX_ABI_TRY(add_batch(state, ipc, error));
        LDX_ABI_TRY(state->is_first ? flush(state, &state->output, error) : LDX_ABI_OK);
    }
    progress->stage_complete(progress->self);
    return state->block_bytes > 0 ? end_block(state) : LDX_ABI_OK;
}

/* Writes the lists of the next buckets. */
static ldx_abi_status write_lists(builder *state, ldx_abi_error *error) {
    uint64_t room = state->host->memory_available(state->host->self) / 2, size = 0;
    room = room < INT32_MAX ? room : INT32_MAX;
    state->first_bucket += state->bucket_count;
    state->bucket_count = 0;
    for (uint32_t number = state->first_bucket; number <= state->null_bucket; number++) {
        uint64_t list_size = state->buckets[number].size, end = state->written + size + list_size;
        if (size > 0 && size + list_size > room)
            break;
        LDX_ABI_TRY(ngram_append(&state->list_ends, &end, sizeof end));
        state->buckets[number] = (bucket){.size = (uint32_t)size};
        state->bucket_count++;
        size += list_size;
    }
    LDX_ABI_TRY(ngram_reserve(&state->output, size));
    LDX_ABI_TRY(run_pass(state, LDX_ABI_LITERAL("listing trigrams"), error));
    state->output.size = size;
    LDX_ABI_TRY(flush(state, &state->output, error));
    ngram_release(&state->output);
    return LDX_ABI_OK;
}

static ldx_abi_status write_file(builder *state, ldx_abi_error *error) {
    const ldx_abi_store *store = state->build->store;
    ngram_footer *footer = &state->footer;
    footer->bucket_bits = MIN_BUCKET_BITS;
    while (footer->bucket_bits < NGRAM_MAX_BUCKET_BITS && state->build->rows >> footer->bucket_bits)
        footer->bucket_bits++;
    state->null_bucket = 1u << footer->bucket_bits;
    state->bucket_count = state->null_bucket + 1;
    state->buckets = state->host->allocate(state->host->self, state->bucket_count * sizeof(bucket));
    if (!state->buckets)
        return LDX_ABI_NO_MEMORY;
    memset(state->buckets, 0, state->bucket_count * sizeof(bucket));

    LDX_ABI_TRY(store->create(store->self, NGRAM_FILE, &state->file, error));
    LDX_ABI_TRY(run_pass(state, LDX_ABI_LITERAL("counting trigrams"), error));
    footer->blocks = state->block - 1;
    state->is_first = false;
    state->bucket_count = 0;
    while (state->first_bucket + state->bucket_count <= state->null_bucket)
        LDX_ABI_TRY(write_lists(state, error));
    LDX_ABI_TRY(flush(state, &state->block_ends, error));
    LDX_ABI_TRY(ngram_append(&state->list_ends, footer, sizeof *footer));
    LDX_ABI_TRY(flush(state, &state->list_ends, error));
    return store->finish(store->self, state->file, error);
}

ldx_abi_status ngram_train_index(void *self, const ldx_abi_build *build, ldx_abi_built *built,
                                 ldx_abi_error *error) {
    if (build->rows > INT32_MAX)
        return ldx_abi_fail(error, LDX_ABI_INVALID, "too many rows; build segments of fewer");
    builder state = {
        self, build, .block_ends = {self}, .list_ends = {self}, .output = {self}, .is_first = true};
    ldx_abi_status status = write_file(&state, error);
    state.host->deallocate(state.buckets);
    ngram_release(&state.block_ends);
    ngram_release(&state.list_ends);
    ngram_release(&state.output);
    built->format_version = NGRAM_FORMAT_VERSION;
    return status;
}
