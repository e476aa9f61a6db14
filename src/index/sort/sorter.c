/* The external sort: threads turn the source into runs, which are merged as they are read. Half of
 * the memory sorts, and later reads spilled runs; the other half keeps runs from being spilled. */
#include "index/sort/sorter.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "index/sort/chunk.h"
#include "index/sort/key.h"

enum {
    PARTS = 2,
    /* Larger slabs leave the caches, and gain less in the merge than they lose. */
    MOST_SLAB_BYTES = 24 << 20,
    BATCH_ROWS = 32 << 10,
    BATCH_KEY_BYTES = 512 << 10,
    ALL_BATCHES_BYTES = 4 << 20
};

typedef struct group_batch {
    ldx_key_groups groups;
    ldx_array keys;
    uint32_t ends[BATCH_ROWS];
    uint64_t ids[BATCH_ROWS];
} group_batch;

struct ldx_sorter {
    ldx_key_form form;
    ldx_run_store store;
    ldx_buffer runs[PARTS]; /* of ldx_run */
    ldx_chunk (*chunks)[PARTS];
    size_t workers;

    ldx_sorted_part part;
    ldx_merger merger;    /* of `part`, once reading has begun */
    group_batch *batches; /* two */
    size_t rows_given;    /* of the first batch, by ldx_sorter_next */
    ldx_array expanded;
};

static ldx_status add_keys(ldx_context *ctx, ldx_key_form form, ldx_chunk *chunk,
                           const ldx_batch *batch, size_t row, size_t end) {
    const uint8_t *values = batch->values->values.data;
    const int64_t *offsets = ldx_array_offsets(batch->values);
    for (; row < end; row++) {
        uint8_t decimal[LDX_WIDEST_VALUE];
        ldx_bytes key = {decimal, form.width};
        if (form.width > 0)
            ldx_mirror_decimal(values + row * form.width, 0, decimal);
        else if (offsets[row + 1] > offsets[row])
            key = (ldx_bytes){values + offsets[row], (size_t)(offsets[row + 1] - offsets[row])};
        LDX_TRY(ldx_chunk_add_key(ctx, chunk, key, batch->ids[row]));
    }
    return LDX_OK;
}

/* A key may be copied into runs, pages, their bounds and the segment's record, which is text. */
static ldx_status check_long_keys(ldx_context *ctx, const ldx_array *keys) {
    enum { COPIES = 16 };
    for (size_t row = 0; keys->values.size >= LDX_LONG_VALUE_BYTES && row < keys->length; row++) {
        size_t size = ldx_array_value(keys, row).size;
        if (size >= LDX_LONG_VALUE_BYTES && COPIES * size > ldx_working_budget(ctx))
            return ldx_fail(ctx, LDX_INVALID,
                            "a key of %zuM needs a memory budget of at least %zuM; raise the "
                            "budget, or index a shorter column, such as a hash of this one",
                            ldx_divide_up(size, 1 << 20),
                            ldx_divide_up(ldx_budget_for_working(ctx, COPIES * size), 1 << 20));
    }
    return LDX_OK;
}

/* Nulls are sorted apart, as words that are all 0. */
static ldx_status add_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                            size_t worker) {
    LDX_TRY(check_long_keys(ctx, batch->values));
    enum { STEP = 256 };
    static const uint64_t zeros[STEP];
    ldx_sorter *sorter = payload;
    ldx_key_form form = sorter->form;
    const ldx_array *values = batch->values;
    for (size_t first = 0, count; first < batch->count; first += count) {
        bool is_null = ldx_array_is_null(values, first);
        size_t most = LDX_MIN(batch->count - first, STEP);
        count = first < values->nulls.size ? 1 : most;
        while (count < most && ldx_array_is_null(values, first + count) == is_null)
            count++;
        ldx_chunk *chunk = &sorter->chunks[worker][is_null ? LDX_SORTED_NULLS : LDX_SORTED_VALUES];
        if (!chunk->has_words) {
            LDX_TRY(add_keys(ctx, form, chunk, batch, first, first + count));
            continue;
        }
        uint64_t words[STEP];
        for (size_t at = 0; !is_null && at < count; at++)
            words[at] = ldx_word_of_value(form, values->values.data + (first + at) * form.width);
        LDX_TRY(
            ldx_chunk_add_words(ctx, chunk, is_null ? zeros : words, batch->ids + first, count));
    }
    return LDX_OK;
}

static ldx_status finish_chunk(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    ldx_sorter *sorter = payload;
    ldx_chunk *chunk = &sorter->chunks[item / PARTS][item % PARTS];
    LDX_TRY(ldx_chunk_flush(ctx, chunk));
    ldx_chunk_release(chunk);
    return LDX_OK;
}

static ldx_status make_runs(ldx_context *ctx, ldx_sorter *sorter, ldx_source *source,
                            size_t memory) {
    enum { LIKELY_KEY_BYTES = 64 };
    size_t workers = LDX_MIN(ldx_thread_count(ctx), 1 + memory / 2 / LDX_SCAN_THREAD_BYTES);
    memory -= (workers - 1) * LDX_SCAN_THREAD_BYTES;
    size_t share = LDX_MIN(memory / 2 / workers, MOST_SLAB_BYTES);
    sorter->store.room = memory - LDX_MAX(share * workers, memory / 4);
    share = LDX_MIN(share, (source->rows + 64) * (LDX_CHUNK_KEY_BYTES + LIKELY_KEY_BYTES));
    sorter->chunks = ldx_alloc(ctx, workers, sizeof *sorter->chunks);
    if (!sorter->chunks)
        return LDX_NO_MEMORY;
    for (; sorter->workers < workers; sorter->workers++) {
        for (size_t part = 0; part < PARTS; part++) {
            bool for_nulls = part == LDX_SORTED_NULLS;
            sorter->chunks[sorter->workers][part] =
                (ldx_chunk){.writer.store = &sorter->store,
                            .runs = &sorter->runs[part],
                            .has_words = for_nulls || ldx_key_form_has_words(sorter->form),
                            .slab_size = for_nulls ? share / 8 : share - share / 8};
        }
    }
    LDX_TRY(source->scan(ctx, source, workers, add_batch, sorter));
    return ldx_parallel_for(ctx, workers * PARTS, finish_chunk, sorter);
}

static ldx_status copy_merged(ldx_context *ctx, ldx_sorter *sorter, ldx_run_writer *writer) {
    uint64_t *ids = sorter->batches->ids;
    writer->run.shared_size = sorter->merger.shared_size;
    for (size_t reads = 0;; reads++) {
        ldx_merged merged;
        LDX_TRY(ldx_merger_read(ctx, &sorter->merger, ids, BATCH_ROWS, &merged));
        if (merged.count == 0)
            return LDX_OK;
        LDX_TRY(ldx_run_writer_put(ctx, writer, merged.key, ids, merged.count));
        if (merged.unfinished || reads % BATCH_ROWS == 0)
            LDX_TRY(ldx_poll(ctx));
    }
}

/* Replaces the first `count` runs by one at the end. */
static ldx_status join_runs(ldx_context *ctx, ldx_sorter *sorter, ldx_buffer *list, size_t count) {
    ldx_run_writer writer = {.store = &sorter->store};
    ldx_status status = ldx_merger_init(ctx, &sorter->merger, &sorter->store,
                                        LDX_BUFFER_ITEMS(list, ldx_run), count);
    if (status == LDX_OK)
        status = copy_merged(ctx, sorter, &writer);
    if (status == LDX_OK)
        status = ldx_run_writer_finish(ctx, &writer, list);
    ldx_merger_release(&sorter->merger);
    ldx_run_writer_release(&writer);
    LDX_TRY(status);
    ldx_run *runs = LDX_BUFFER_ITEMS(list, ldx_run);
    for (size_t at = 0; at < count; at++)
        ldx_run_release(&runs[at]);
    list->size -= count * sizeof *runs;
    memmove(runs, runs + count, list->size);
    return LDX_OK;
}

static ldx_status sort(ldx_context *ctx, ldx_sorter *sorter, const ldx_type *type,
                       ldx_source *source, size_t memory) {
    memory = LDX_MAX(memory, LDX_SORTER_LEAST_MEMORY) - ALL_BATCHES_BYTES;
    sorter->batches = ldx_alloc_zeroed(ctx, 2, sizeof *sorter->batches);
    if (!sorter->batches)
        return LDX_NO_MEMORY;
    for (group_batch *batch = sorter->batches; batch < sorter->batches + 2; batch++) {
        batch->groups = (ldx_key_groups){&batch->keys, batch->ends, batch->ids};
        LDX_TRY(ldx_array_init(ctx, &batch->keys, type));
    }
    LDX_TRY(ldx_array_init(ctx, &sorter->expanded, type));
    LDX_TRY(make_runs(ctx, sorter, source, memory));

    size_t most_runs =
        LDX_MAX(memory / 8 / LDX_MAX(sorter->store.largest_block, LDX_RUN_BLOCK_BYTES), 2);
    for (ldx_buffer *runs = sorter->runs; runs < sorter->runs + PARTS; runs++)
        for (size_t count; (count = LDX_BUFFER_COUNT(runs, ldx_run)) > most_runs;)
            LDX_TRY(join_runs(ctx, sorter, runs, LDX_MIN(most_runs, count - most_runs + 1)));
    return LDX_OK;
}

ldx_status ldx_sorter_open(ldx_context *ctx, const ldx_type *type, ldx_source *source,
                           size_t memory, ldx_sorter **sorter) {
    *sorter = LDX_NEW(ctx, ldx_sorter);
    if (!*sorter)
        return LDX_NO_MEMORY;
    (*sorter)->form = ldx_key_form_of(type);
    pthread_mutex_init(&(*sorter)->store.lock, NULL);
    ldx_status status = sort(ctx, *sorter, type, source, memory);
    if (status != LDX_OK) {
        ldx_sorter_close(*sorter);
        *sorter = NULL;
    }
    return status;
}

void ldx_sorter_close(ldx_sorter *sorter) {
    if (!sorter)
        return;
    ldx_merger_release(&sorter->merger);
    for (size_t part = 0; part < PARTS; part++) {
        for (size_t worker = 0; worker < sorter->workers; worker++)
            ldx_chunk_release(&sorter->chunks[worker][part]);
        for (size_t at = 0; at < LDX_BUFFER_COUNT(&sorter->runs[part], ldx_run); at++)
            ldx_run_release(LDX_BUFFER_ITEMS(&sorter->runs[part], ldx_run) + at);
        ldx_buffer_release(&sorter->runs[part]);
    }
    for (size_t at = 0; sorter->batches && at < 2; at++)
        ldx_array_release(&sorter->batches[at].keys);
    ldx_array_release(&sorter->expanded);
    ldx_free(sorter->batches);
    ldx_free(sorter->chunks);
    ldx_spill_close(sorter->store.spill);
    pthread_mutex_destroy(&sorter->store.lock);
    ldx_free(sorter);
}

void ldx_sorter_rewind(ldx_sorter *sorter) {
    ldx_merger_release(&sorter->merger);
    ldx_array_clear(&sorter->batches->keys);
    sorter->rows_given = 0;
}

static ldx_status start_part(ldx_context *ctx, ldx_sorter *sorter, ldx_sorted_part part) {
    ldx_sorter_rewind(sorter);
    sorter->part = part;
    return ldx_merger_init(ctx, &sorter->merger, &sorter->store,
                           LDX_BUFFER_ITEMS(&sorter->runs[part], ldx_run),
                           LDX_BUFFER_COUNT(&sorter->runs[part], ldx_run));
}

/* Room for values of fixed width has been reserved. */
static inline ldx_status append_key(ldx_context *ctx, const ldx_sorter *sorter, ldx_bytes key,
                                    ldx_array *keys) {
    ldx_key_form form = sorter->form;
    if (sorter->part == LDX_SORTED_NULLS)
        return ldx_array_append_nulls(ctx, keys, 1);
    if (form.width == 0)
        return ldx_array_append_value(ctx, keys, key);
    uint8_t *value = keys->values.data + keys->values.size;
    if (ldx_key_form_has_words(form)) {
        uint64_t word;
        memcpy(&word, key.data, sizeof word);
        word = ldx_value_of_word(form, __builtin_bswap64(word));
        memcpy(value, &word, sizeof word);
    } else {
        ldx_mirror_decimal(key.data, LDX_WIDEST_VALUE - 1, value);
    }
    keys->values.size += form.width;
    keys->length++;
    return LDX_OK;
}

/* Leaves the batch without keys at the end of the part. */
static ldx_status fill_batch(ldx_context *ctx, ldx_sorter *sorter, group_batch *batch) {
    ldx_array *keys = &batch->keys;
    ldx_array_clear(keys);
    LDX_TRY(
        ldx_buffer_reserve(ctx, &keys->values, BATCH_ROWS * sorter->form.width + sizeof(uint64_t)));
    ldx_merged merged = {0};
    for (size_t rows = 0; rows < BATCH_ROWS && keys->values.size < BATCH_KEY_BYTES;) {
        LDX_TRY(
            ldx_merger_read(ctx, &sorter->merger, batch->ids + rows, BATCH_ROWS - rows, &merged));
        if (merged.count == 0)
            break;
        rows += merged.count;
        batch->ends[keys->length] = (uint32_t)rows;
        LDX_TRY(append_key(ctx, sorter, merged.key, keys));
    }
    batch->groups.unfinished = merged.unfinished;
    return ldx_poll(ctx);
}

typedef struct double_buffer {
    ldx_sorter *sorter;
    size_t ready; /* the batch to visit while the other is filled */
    ldx_key_groups_fn visit;
    void *payload;
} double_buffer;

static ldx_status visit_or_fill(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    double_buffer *step = payload;
    group_batch *batches = step->sorter->batches;
    return item == 0 ? step->visit(ctx, step->payload, &batches[step->ready].groups)
                     : fill_batch(ctx, step->sorter, &batches[!step->ready]);
}

ldx_status ldx_sorter_visit(ldx_context *ctx, ldx_sorter *sorter, ldx_sorted_part part,
                            ldx_key_groups_fn visit, void *payload) {
    double_buffer step = {sorter, 0, visit, payload};
    LDX_TRY(start_part(ctx, sorter, part));
    LDX_TRY(fill_batch(ctx, sorter, sorter->batches));
    for (; sorter->batches[step.ready].keys.length > 0; step.ready = !step.ready)
        LDX_TRY(ldx_parallel_for(ctx, 2, visit_or_fill, &step));
    ldx_sorter_rewind(sorter);
    return LDX_OK;
}

static size_t key_of_row(const ldx_key_groups *groups, size_t row) {
    size_t low = 0;
    for (size_t high = groups->keys->length - 1; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (groups->ends[middle] <= row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

ldx_status ldx_key_groups_expand(ldx_context *ctx, const ldx_key_groups *groups, size_t first,
                                 ldx_array *values) {
    const ldx_array *keys = groups->keys;
    size_t rows = ldx_key_groups_start(groups, keys->length);
    ldx_array_clear(values);
    if (ldx_array_is_null(keys, 0))
        return ldx_array_append_nulls(ctx, values, rows - first);
    if (rows == keys->length)
        return ldx_array_append_rows(ctx, values, keys, first, rows - first);
    for (size_t row = first, key = key_of_row(groups, first); row < rows; key++) {
        ldx_bytes value = ldx_array_value(keys, key);
        for (; row < groups->ends[key]; row++) {
            if (values->values.size >= BATCH_KEY_BYTES)
                return LDX_OK;
            LDX_TRY(ldx_array_append_value(ctx, values, value));
        }
    }
    return LDX_OK;
}

ldx_status ldx_sorter_next(ldx_context *ctx, ldx_sorter *sorter, ldx_sorted_rows *rows) {
    group_batch *batch = sorter->batches;
    *rows = (ldx_sorted_rows){.values = &sorter->expanded};
    ldx_array_clear(&sorter->expanded);
    if (!sorter->merger.tree)
        LDX_TRY(start_part(ctx, sorter, LDX_SORTED_VALUES));
    while (sorter->rows_given == ldx_key_groups_start(&batch->groups, batch->keys.length)) {
        sorter->rows_given = 0;
        LDX_TRY(fill_batch(ctx, sorter, batch));
        if (batch->keys.length == 0 && sorter->part == LDX_SORTED_NULLS)
            return LDX_OK;
        if (batch->keys.length == 0)
            LDX_TRY(start_part(ctx, sorter, LDX_SORTED_NULLS));
    }
    LDX_TRY(ldx_key_groups_expand(ctx, &batch->groups, sorter->rows_given, &sorter->expanded));
    rows->ids = batch->ids + sorter->rows_given;
    rows->count = sorter->expanded.length;
    sorter->rows_given += rows->count;
    return LDX_OK;
}
