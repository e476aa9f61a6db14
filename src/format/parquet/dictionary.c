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

static ldx_status flush(ldx_context *ctx, ldx_parquet_dictionary *dictionary) {
    ldx_buffer *bytes = &dictionary->entries.values;
    uint64_t start = ldx_spill_extend(dictionary->spill, bytes->size);
    LDX_TRY(ldx_spill_write(ctx, dictionary->spill, start, bytes->data, bytes->size));
    bytes->size = 0;
    return ldx_poll(ctx);
}

static ldx_status spill_bytes(ldx_context *ctx, ldx_parquet_dictionary *dictionary,
                              ldx_parquet_values *values, size_t size) {
    for (ldx_bytes piece; size > 0; size -= piece.size) {
        LDX_TRY(ldx_parquet_next_piece(ctx, values, size, &piece));
        LDX_TRY(ldx_buffer_append(ctx, &dictionary->entries.values, piece.data, piece.size));
        if (dictionary->entries.values.size >= PIECE_BYTES)
            LDX_TRY(flush(ctx, dictionary));
    }
    return LDX_OK;
}

static ldx_status spill_entries(ldx_context *ctx, ldx_parquet_dictionary *dictionary,
                                ldx_parquet_values *values, size_t count) {
    ldx_array *entries = &dictionary->entries;
    size_t width = values->width, offset_bytes = width > 0 ? 0 : count * sizeof(int64_t);
    LDX_TRY(ldx_parquet_check_memory(ctx, "dictionary's list of offsets", offset_bytes));
    LDX_TRY(ldx_buffer_reserve(ctx, &entries->offsets, offset_bytes));
    LDX_TRY(ldx_spill_open(ctx, &dictionary->spill));
    while (width > 0 && entries->length < count) {
        size_t step = LDX_MIN(PIECE_BYTES / width + 1, count - entries->length);
        LDX_TRY(values->read(ctx, values, step, entries));
        LDX_TRY(flush(ctx, dictionary));
    }
    for (size_t size; entries->length < count; entries->length++) {
        LDX_TRY(ldx_parquet_next_plain_size(ctx, values, &size));
        LDX_TRY(spill_bytes(ctx, dictionary, values, size));
        int64_t end = ldx_array_offsets(entries)[entries->length] + (int64_t)size;
        LDX_TRY(ldx_buffer_append(ctx, &entries->offsets, &end, sizeof end));
    }
    return entries->values.size > 0 ? flush(ctx, dictionary) : LDX_OK;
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
        if (offsets[at] - offsets[at - 1] >= LDX_LONG_VALUE_BYTES)
            LDX_TRY(ldx_array_check_room(ctx, into, size));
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
