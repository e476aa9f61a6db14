/* Writers number values as they first occur, so neighbours in a page are often neighbours in the
 * dictionary, and come from the spill file in one read. */
#include "format/parquet/dictionary.h"

#include "base/call.h"
#include "base/runtime.h"

enum {
    LEAST_SPILLED_BYTES = 3 << 20,
    LONG_VALUE_BYTES = 256,
    PIECE_BYTES = 256 << 10,
    BATCH = 512,
};

/* A read from a file costs much beside the copy of a short value, so those get more room. */
static bool spills(const ldx_context *ctx, size_t count, size_t size) {
    size_t one_in = size / count >= LONG_VALUE_BYTES ? 8 : 2;
    return size >= LEAST_SPILLED_BYTES &&
           size > ldx_working_budget(ctx) / one_in / ldx_thread_count(ctx);
}

static ldx_status spill_entries(ldx_context *ctx, ldx_parquet_dictionary *dictionary,
                                ldx_parquet_values *values, size_t count) {
    ldx_array *entries = &dictionary->entries;
    size_t width = values->width, offset_bytes = width > 0 ? 0 : count * sizeof(int64_t);
    LDX_TRY(ldx_parquet_check_memory(ctx, "dictionary's list of offsets", offset_bytes));
    LDX_TRY(ldx_buffer_reserve(ctx, &entries->offsets, offset_bytes));
    LDX_TRY(ldx_spill_open(ctx, &dictionary->spill));
    while (entries->length < count) {
        size_t first = entries->length, step = width > 0 ? PIECE_BYTES / width + 1 : 1;
        while (entries->length < count && entries->values.size < PIECE_BYTES)
            LDX_TRY(values->read(ctx, values, LDX_MIN(step, count - entries->length), entries));
        uint64_t start = ldx_spill_extend(dictionary->spill, entries->values.size);
        for (size_t at = first; width == 0 && at < entries->length; at++)
            LDX_BUFFER_ITEMS(&entries->offsets, int64_t)[at + 1] += (int64_t)start;
        LDX_TRY(ldx_spill_write(ctx, dictionary->spill, start, entries->values.data,
                                entries->values.size));
        entries->values.size = 0;
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

ldx_status ldx_parquet_dictionary_load(ldx_context *ctx, ldx_parquet_dictionary *dictionary,
                                       ldx_parquet_values *values, size_t count, size_t size) {
    ldx_spill_close(dictionary->spill);
    dictionary->spill = NULL;
    ldx_array_clear(&dictionary->entries);
    if (count == 0)
        return LDX_OK;
    if (spills(ctx, count, size))
        return spill_entries(ctx, dictionary, values, count);
    size_t offset_bytes = values->width > 0 ? 0 : count * sizeof(int64_t);
    LDX_TRY(ldx_parquet_check_memory(ctx, "dictionary", size + offset_bytes));
    LDX_TRY(ldx_buffer_reserve(ctx, &dictionary->entries.values, size));
    return values->read(ctx, values, count, &dictionary->entries);
}

/* Appends `count` entries that follow one another. */
static ldx_status append_entries(ldx_context *ctx, const ldx_parquet_dictionary *dictionary,
                                 size_t width, size_t first, size_t count, ldx_array *into) {
    const int64_t *offsets = width > 0 ? NULL : ldx_array_offsets(&dictionary->entries) + first;
    uint64_t start = offsets ? (uint64_t)offsets[0] : first * width;
    size_t size = offsets ? (size_t)(offsets[count] - offsets[0]) : count * width;
    for (size_t at = 1; offsets && at <= count; at++) {
        int64_t end = (int64_t)into->values.size + offsets[at] - offsets[0];
        LDX_TRY(ldx_buffer_append(ctx, &into->offsets, &end, sizeof end));
    }
    into->length += count;
    if (size == 0)
        return LDX_OK;
    uint8_t *added = ldx_buffer_extend(ctx, &into->values, size);
    return added ? ldx_spill_read(ctx, dictionary->spill, start, size, added) : LDX_NO_MEMORY;
}

ldx_status ldx_parquet_read_spilled(ldx_context *ctx, ldx_parquet_values *values, size_t count,
                                    ldx_array *into) {
    const ldx_parquet_dictionary *dictionary = values->dictionary;
    uint32_t indices[BATCH];
    for (size_t batch; count > 0; count -= batch) {
        batch = LDX_MIN(count, BATCH);
        if (!ldx_rle_read(&values->indices, batch, indices))
            return ldx_parquet_damaged_values(ctx);
        for (size_t at = 0, run; at < batch; at += run) {
            for (run = 1; at + run < batch && indices[at + run] == indices[at] + run;)
                run++;
            if (indices[at] + run > dictionary->entries.length)
                return ldx_parquet_damaged_values(ctx);
            LDX_TRY(append_entries(ctx, dictionary, values->width, indices[at], run, into));
        }
    }
    return LDX_OK;
}

void ldx_parquet_dictionary_release(ldx_parquet_dictionary *dictionary) {
    ldx_spill_close(dictionary->spill);
    ldx_array_release(&dictionary->entries);
}
