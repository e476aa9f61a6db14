/* A 32-bit bitmap is a directory and one container for each high 16 bits in use. A container is a
 * sorted array, a bitset or a list of runs. */
#include "format/roaring.h"

enum {
    COOKIE_WITHOUT_RUNS = 12346,
    COOKIE_WITH_RUNS = 12347,
    OFFSETS_FROM = 4, /* with runs, a bitmap of fewer containers has no offsets */
    CONTAINER_VALUES = 1 << 16,
    BITSET_BYTES = CONTAINER_VALUES / 8,
    ARRAY_LIMIT = 4096,
    BATCH_RUNS = 256
};

typedef struct run_batch {
    ldx_runs_fn visit;
    void *payload;
    size_t count;
    ldx_range runs[BATCH_RUNS];
} run_batch;

static ldx_status damaged(ldx_context *ctx, const char *how) {
    return ldx_fail(ctx, LDX_BAD_DATA, "a Roaring bitmap %s", how);
}

static ldx_status flush(ldx_context *ctx, run_batch *batch) {
    size_t count = batch->count;
    batch->count = 0;
    return count > 0 ? batch->visit(ctx, batch->payload, batch->runs, count) : LDX_OK;
}

static inline ldx_status emit(ldx_context *ctx, run_batch *batch, uint64_t first, uint64_t count) {
    if (batch->count > 0 && ldx_range_end(batch->runs[batch->count - 1]) == first) {
        batch->runs[batch->count - 1].count += count;
        return LDX_OK;
    }
    if (batch->count == BATCH_RUNS)
        LDX_TRY(flush(ctx, batch));
    batch->runs[batch->count++] = (ldx_range){first, count};
    return LDX_OK;
}

/* Reads `count` values, or with `has_lengths` as many runs. Adds their values to `*values`. */
static ldx_status read_sorted(ldx_context *ctx, ldx_cursor *cursor, size_t count, bool has_lengths,
                              uint64_t base, run_batch *batch, size_t *values) {
    ldx_cursor body = ldx_cursor_slice(cursor, count * (has_lengths ? 4 : 2));
    uint64_t end = 0;
    while (body.left > 0) {
        uint64_t first = ldx_cursor_le(&body, 2);
        uint64_t length = has_lengths ? ldx_cursor_le(&body, 2) + 1 : 1;
        if (first < end || first + length > CONTAINER_VALUES)
            return damaged(ctx, "has values out of order");
        LDX_TRY(emit(ctx, batch, base + first, length));
        end = first + length;
        *values += length;
    }
    return LDX_OK;
}

static ldx_status read_bitset(ldx_context *ctx, ldx_cursor *cursor, uint64_t base, run_batch *batch,
                              size_t *values) {
    for (ldx_cursor body = ldx_cursor_slice(cursor, BITSET_BYTES); body.left > 0; base += 64) {
        for (uint64_t word = ldx_cursor_le(&body, 8); word != 0;) {
            uint64_t carried = word + (word & (0 - word)); /* clears the lowest run of ones */
            unsigned first = __builtin_ctzll(word);
            unsigned end = carried != 0 ? __builtin_ctzll(carried) : 64;
            LDX_TRY(emit(ctx, batch, base + first, end - first));
            *values += end - first;
            word &= carried;
        }
    }
    return LDX_OK;
}

static ldx_status read_container(ldx_context *ctx, ldx_cursor *cursor, bool is_runs,
                                 size_t cardinality, uint64_t base, run_batch *batch) {
    size_t values = 0;
    if (is_runs)
        LDX_TRY(read_sorted(ctx, cursor, ldx_cursor_le(cursor, 2), true, base, batch, &values));
    else if (cardinality <= ARRAY_LIMIT)
        LDX_TRY(read_sorted(ctx, cursor, cardinality, false, base, batch, &values));
    else
        LDX_TRY(read_bitset(ctx, cursor, base, batch, &values));
    if (values != cardinality)
        return damaged(ctx, cursor->failed ? "is cut short" : "miscounts its values");
    return LDX_OK;
}

static ldx_status read_32(ldx_context *ctx, ldx_cursor *cursor, uint64_t base, run_batch *batch) {
    uint64_t cookie = ldx_cursor_le(cursor, 4);
    bool has_runs = (cookie & 0xFFFF) == COOKIE_WITH_RUNS;
    if (!has_runs && cookie != COOKIE_WITHOUT_RUNS)
        return damaged(ctx, cursor->failed ? "is cut short" : "has an unknown header");
    uint64_t count = has_runs ? (cookie >> 16) + 1 : ldx_cursor_le(cursor, 4);
    const uint8_t *run_flags = ldx_cursor_take(cursor, has_runs ? (count + 7) / 8 : 0);
    ldx_cursor directory = ldx_cursor_slice(cursor, count * 4);
    ldx_cursor_take(cursor, !has_runs || count >= OFFSETS_FROM ? count * 4 : 0);
    if (cursor->failed)
        return damaged(ctx, "is cut short");

    uint64_t least_key = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t key = ldx_cursor_le(&directory, 2);
        size_t cardinality = ldx_cursor_le(&directory, 2) + 1;
        if (key < least_key)
            return damaged(ctx, "has containers out of order");
        least_key = key + 1;
        bool is_runs = has_runs && ((run_flags[i / 8] >> (i % 8)) & 1);
        LDX_TRY(read_container(ctx, cursor, is_runs, cardinality, base + (key << 16), batch));
    }
    return LDX_OK;
}

static ldx_status read_64(ldx_context *ctx, ldx_cursor *cursor, run_batch *batch) {
    uint64_t least_high = 0;
    for (uint64_t left = ldx_cursor_le(cursor, 8); left > 0 && !cursor->failed; left--) {
        uint64_t high = ldx_cursor_le(cursor, 4);
        /* The last high word is refused so that the end of every run can be expressed. */
        if (!cursor->failed && (high < least_high || high == UINT32_MAX))
            return damaged(ctx, "has high words out of order or range");
        least_high = high + 1;
        LDX_TRY(read_32(ctx, cursor, high << 32, batch));
    }
    return cursor->failed ? damaged(ctx, "is cut short") : LDX_OK;
}

ldx_status ldx_roaring_read(ldx_context *ctx, ldx_cursor *cursor, ldx_roaring_width width,
                            ldx_runs_fn visit, void *payload) {
    run_batch batch; /* not zeroed: most bitmaps of an index are tiny */
    batch.visit = visit;
    batch.payload = payload;
    batch.count = 0;
    LDX_TRY(width == LDX_ROARING_64 ? read_64(ctx, cursor, &batch)
                                    : read_32(ctx, cursor, 0, &batch));
    return flush(ctx, &batch);
}

typedef struct marking {
    ldx_range within;
    ldx_rowset *set;
} marking;

static ldx_status mark_runs(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    const marking *target = payload;
    uint64_t last = ldx_range_end(runs[count - 1]) - 1;
    if (last >= target->within.count)
        return ldx_fail(ctx, LDX_BAD_DATA, "a bitmap names row %" PRIu64 " of %" PRIu64 " rows",
                        last, target->within.count);
    for (size_t i = 0; i < count; i++) {
        ldx_range run = {target->within.first + runs[i].first, runs[i].count};
        LDX_TRY(ldx_rowset_add_range(ctx, target->set, run));
    }
    return LDX_OK;
}

ldx_status ldx_roaring_mark(ldx_context *ctx, ldx_cursor *cursor, ldx_roaring_width width,
                            ldx_range within, ldx_rowset *set) {
    return ldx_roaring_read(ctx, cursor, width, mark_runs, &(marking){within, set});
}

typedef struct container {
    uint64_t key;
    uint32_t cardinality;
    uint16_t size;
    bool is_runs;
} container;

static void encode_runs(const uint16_t *values, size_t count, size_t run_count, uint16_t *body) {
    *body++ = (uint16_t)run_count;
    for (size_t first = 0, last = 0; last < count; last++) {
        if (last + 1 < count && values[last + 1] == values[last] + 1)
            continue;
        *body++ = values[first];
        *body++ = (uint16_t)(last - first);
        first = last + 1;
    }
}

/* Encodes the open values in the smallest of the three forms. */
static ldx_status close_container(ldx_context *ctx, ldx_roaring_writer *writer) {
    const uint16_t *values = LDX_BUFFER_ITEMS(&writer->open_values, const uint16_t);
    size_t count = LDX_BUFFER_COUNT(&writer->open_values, uint16_t);
    if (count == 0)
        return LDX_OK;
    size_t run_count = 1;
    for (size_t i = 1; i < count; i++)
        run_count += values[i] != values[i - 1] + 1;
    size_t plain_size = LDX_MIN(2 * count, (size_t)BITSET_BYTES), runs_size = 2 + 4 * run_count;
    container closed = {writer->open_key, (uint32_t)count, (uint16_t)LDX_MIN(plain_size, runs_size),
                        runs_size < plain_size};
    uint8_t *body = ldx_buffer_extend(ctx, &writer->bodies, closed.size);
    if (!body)
        return LDX_NO_MEMORY;
    if (closed.is_runs) {
        encode_runs(values, count, run_count, (uint16_t *)(void *)body);
    } else if (count <= ARRAY_LIMIT) {
        memcpy(body, values, closed.size);
    } else {
        memset(body, 0, BITSET_BYTES);
        for (size_t i = 0; i < count; i++)
            body[values[i] / 8] |= 1u << (values[i] % 8);
    }
    writer->open_values.size = 0;
    return ldx_buffer_append(ctx, &writer->containers, &closed, sizeof closed);
}

ldx_status ldx_roaring_writer_add(ldx_context *ctx, ldx_roaring_writer *writer, const uint64_t *ids,
                                  size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t key = ids[first] >> 16;
        while (end < count && ids[end] >> 16 == key)
            end++;
        if (key != writer->open_key)
            LDX_TRY(close_container(ctx, writer));
        writer->open_key = key;
        uint16_t *values = ldx_buffer_extend(ctx, &writer->open_values, 2 * (end - first));
        if (!values)
            return LDX_NO_MEMORY;
        for (size_t i = first; i < end; i++)
            *values++ = (uint16_t)ids[i];
    }
    return LDX_OK;
}

/* Writes containers that share a high word, whose bodies come next in `bodies`. */
static void put_32(ldx_context *ctx, const container *containers, size_t count, ldx_cursor *bodies,
                   ldx_buffer *bytes) {
    bool has_runs = false;
    for (size_t i = 0; i < count; i++)
        has_runs |= containers[i].is_runs;
    size_t start = bytes->size;
    if (has_runs)
        ldx_buffer_put_le(ctx, bytes, COOKIE_WITH_RUNS | (count - 1) << 16, 4);
    else
        ldx_buffer_put_le(ctx, bytes, COOKIE_WITHOUT_RUNS | (uint64_t)count << 32, 8);
    for (size_t i = 0; has_runs && i < count; i += 8) {
        unsigned flags = 0;
        for (size_t bit = 0; bit < 8 && i + bit < count; bit++)
            flags |= (unsigned)containers[i + bit].is_runs << bit;
        ldx_buffer_put_le(ctx, bytes, flags, 1);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t cardinality = containers[i].cardinality;
        ldx_buffer_put_le(ctx, bytes, (containers[i].key & 0xFFFF) | (cardinality - 1) << 16, 4);
    }
    size_t first_body = bytes->size - start + 4 * count, size = 0;
    for (size_t i = 0; i < count; i++) {
        if (!has_runs || count >= OFFSETS_FROM)
            ldx_buffer_put_le(ctx, bytes, first_body + size, 4);
        size += containers[i].size;
    }
    if (size > 0)
        ldx_buffer_put(ctx, bytes, ldx_cursor_take(bodies, size), size);
}

static void put_64(ldx_context *ctx, const container *containers, size_t count, ldx_cursor *bodies,
                   ldx_buffer *bytes) {
    size_t high_words = 0;
    for (size_t i = 0; i < count; i++)
        high_words += i == 0 || containers[i].key >> 16 != containers[i - 1].key >> 16;
    ldx_buffer_put_le(ctx, bytes, high_words, 8);
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t high = containers[first].key >> 16;
        while (end < count && containers[end].key >> 16 == high)
            end++;
        ldx_buffer_put_le(ctx, bytes, high, 4);
        put_32(ctx, containers + first, end - first, bodies, bytes);
    }
}

ldx_status ldx_roaring_writer_finish(ldx_context *ctx, ldx_roaring_writer *writer,
                                     ldx_roaring_width width, ldx_buffer *bytes) {
    LDX_TRY(close_container(ctx, writer));
    const container *containers = LDX_BUFFER_ITEMS(&writer->containers, const container);
    size_t count = LDX_BUFFER_COUNT(&writer->containers, container);
    ldx_cursor bodies = ldx_cursor_over(writer->bodies.data, writer->bodies.size);
    writer->containers.size = writer->bodies.size = 0;
    if (width == LDX_ROARING_64)
        put_64(ctx, containers, count, &bodies, bytes);
    else if (count == 0 || containers[count - 1].key >> 16 == 0)
        put_32(ctx, containers, count, &bodies, bytes);
    else
        return ldx_fail(ctx, LDX_UNSUPPORTED, "a row id does not fit in a 32-bit bitmap");
    return ldx_buffer_status(ctx, bytes);
}

void ldx_roaring_writer_release(ldx_roaring_writer *writer) {
    ldx_buffer_release(&writer->open_values);
    ldx_buffer_release(&writer->containers);
    ldx_buffer_release(&writer->bodies);
}
