/* A radix sort from the most significant end. Each pass spreads the span between the least and the
 * greatest prefix over its buckets, so bits that do not vary cost nothing, and each bucket is
 * written to the run while it is still in the cache. */
#include "index/sort/chunk.h"

#include "base/memory.h"
#include "expr/value.h"

#include <stdlib.h>

enum {
    MOST_RADIX_BITS = 11,
    FEW_ENTRIES = 24,
    /* Keys such as a, aa, aaa part one at a time; this bounds the stack. */
    MOST_LEVELS = 16
};

typedef struct entry {
    uint64_t prefix; /* the whole of a word */
    uint64_t row;    /* the id with a word; else the offset of a key_header */
} entry;

typedef struct key_header {
    uint64_t id;
    uint64_t size;
} key_header;

/* Entries to sort, and as much free room. Their keys agree before `depth`. */
typedef struct span {
    entry *entries;
    entry *spare;
    size_t count;
    size_t depth;
} span;

static inline key_header header_of(const ldx_chunk *chunk, entry item) {
    key_header header;
    memcpy(&header, chunk->slab + item.row, sizeof header);
    return header;
}

static inline ldx_bytes key_of(const ldx_chunk *chunk, entry item) {
    return (ldx_bytes){chunk->slab + item.row + sizeof(key_header), header_of(chunk, item).size};
}

static inline uint64_t id_of(const ldx_chunk *chunk, entry item) {
    return chunk->has_words ? item.row : header_of(chunk, item).id;
}

static inline bool prefix_decides(const ldx_chunk *chunk, uint64_t prefix) {
    return chunk->has_words || ldx_prefix_ends_key(prefix);
}

static inline int compare_keys(const ldx_chunk *chunk, entry a, entry b) {
    if (a.prefix != b.prefix)
        return a.prefix < b.prefix ? -1 : 1;
    return prefix_decides(chunk, a.prefix) ? 0
                                           : ldx_bytes_compare(key_of(chunk, a), key_of(chunk, b));
}

static int compare_entries(const void *a, const void *b, void *chunk) {
    return compare_keys(chunk, *(const entry *)a, *(const entry *)b);
}

static int compare_ids(const void *a, const void *b) {
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

/* Writes entries of one key. Rows mostly come in the order of their ids, and the passes keep it. */
static inline ldx_status put_group(ldx_context *ctx, ldx_chunk *chunk, const entry *entries,
                                   size_t count, uint64_t *ids) {
    bool ascending = true;
    ids[0] = id_of(chunk, entries[0]);
    for (size_t at = 1; at < count; at++) {
        ids[at] = id_of(chunk, entries[at]);
        ascending &= ids[at - 1] < ids[at];
    }
    if (!ascending)
        qsort(ids, count, sizeof *ids, compare_ids);
    uint64_t word = __builtin_bswap64(entries[0].prefix);
    ldx_bytes key = chunk->has_words ? (ldx_bytes){(const uint8_t *)&word, sizeof word}
                                     : key_of(chunk, entries[0]);
    return ldx_run_writer_put(ctx, &chunk->writer, key, ids, count);
}

static ldx_status put_sorted(ldx_context *ctx, ldx_chunk *chunk, span sorted) {
    const entry *entries = sorted.entries;
    for (size_t first = 0, end; first < sorted.count; first = end) {
        end = first + 1;
        while (end < sorted.count && compare_keys(chunk, entries[first], entries[end]) == 0)
            end++;
        LDX_TRY(put_group(ctx, chunk, entries + first, end - first, (uint64_t *)sorted.spare));
    }
    return LDX_OK;
}

/* For entries that are each near their place. */
static ldx_status put_nearly_sorted(ldx_context *ctx, ldx_chunk *chunk, span part) {
    entry *entries = part.entries;
    for (size_t next = 0; next < part.count; next++) {
        entry item = entries[next];
        if (!chunk->has_words)
            __builtin_prefetch(chunk->slab + item.row + sizeof(key_header) / 2);
        size_t at = next;
        for (; at > 0 && compare_keys(chunk, item, entries[at - 1]) < 0; at--)
            entries[at] = entries[at - 1];
        entries[at] = item;
    }
    return put_sorted(ctx, chunk, part);
}

/* Moves the prefixes on through the keys until some differ, and gives their least and their spread,
 * which is 0 if all keys are equal. */
static uint64_t find_spread(const ldx_chunk *chunk, span *part, uint64_t *least) {
    entry *entries = part->entries;
    for (;;) {
        uint64_t low = UINT64_MAX;
        uint64_t high = 0;
        for (size_t at = 0; at < part->count; at++) {
            low = LDX_MIN(low, entries[at].prefix);
            high = LDX_MAX(high, entries[at].prefix);
        }
        *least = low;
        if (low < high || prefix_decides(chunk, low))
            return high - low;
        part->depth += LDX_PREFIX_BYTES;
        for (size_t at = 0; at < part->count; at++)
            entries[at].prefix = ldx_key_prefix(key_of(chunk, entries[at]), part->depth);
    }
}

static int bit_length(uint64_t value) { return 64 - __builtin_clzll(value); }

/* Moves the entries into buckets in the spare room, and returns how many buckets there are. */
static size_t scatter(span part, uint64_t least, uint64_t spread, uint32_t *ends) {
    int bits = LDX_MIN(bit_length(part.count), MOST_RADIX_BITS);
    int shift = LDX_MAX(bit_length(spread) - bits, 0);
    size_t buckets = (spread >> shift) + 1;
    memset(ends, 0, buckets * sizeof *ends);
    for (size_t at = 0; at < part.count; at++)
        ends[(part.entries[at].prefix - least) >> shift]++;
    uint32_t start = 0;
    for (size_t bucket = 0; bucket < buckets; bucket++) {
        uint32_t size = ends[bucket];
        ends[bucket] = start;
        start += size;
    }
    for (size_t at = 0; at < part.count; at++)
        part.spare[ends[(part.entries[at].prefix - least) >> shift]++] = part.entries[at];
    return buckets;
}

/* Entries from `first` to `end` of a span that has been scattered. */
static span scattered_part(span whole, size_t first, size_t end) {
    return (span){whole.spare + first, whole.entries + first, end - first, whole.depth};
}

static ldx_status put_unsorted(ldx_context *ctx, ldx_chunk *chunk, span part, int level) {
    uint64_t least;
    uint64_t spread = find_spread(chunk, &part, &least);
    if (spread == 0)
        return put_group(ctx, chunk, part.entries, part.count, (uint64_t *)part.spare);
    if (level == MOST_LEVELS) {
        qsort_r(part.entries, part.count, sizeof(entry), compare_entries, chunk);
        return put_sorted(ctx, chunk, part);
    }
    uint32_t ends[1 << MOST_RADIX_BITS];
    size_t buckets = scatter(part, least, spread, ends);
    size_t written = 0;
    for (size_t bucket = 0, start = 0; bucket < buckets; start = ends[bucket++]) {
        if (ends[bucket] - start <= FEW_ENTRIES)
            continue;
        LDX_TRY(put_nearly_sorted(ctx, chunk, scattered_part(part, written, start)));
        LDX_TRY(put_unsorted(ctx, chunk, scattered_part(part, start, ends[bucket]), level + 1));
        written = ends[bucket];
    }
    return put_nearly_sorted(ctx, chunk, scattered_part(part, written, part.count));
}

/* Skips the bytes that all keys start with, and returns how many they are. */
static size_t set_prefixes(const ldx_chunk *chunk, entry *entries) {
    ldx_bytes shared = key_of(chunk, entries[0]);
    for (size_t at = 1; at < chunk->count && shared.size > 0; at++)
        shared.size = ldx_shared_size(shared, key_of(chunk, entries[at]));
    for (size_t at = 0; at < chunk->count; at++)
        entries[at].prefix = ldx_key_prefix(key_of(chunk, entries[at]), shared.size);
    return shared.size;
}

static size_t shared_word_size(const entry *entries, size_t count) {
    uint64_t varying = 0;
    for (size_t at = 1; at < count; at++)
        varying |= entries[at].prefix ^ entries[0].prefix;
    return varying == 0 ? sizeof varying : (size_t)__builtin_clzll(varying) / 8;
}

ldx_status ldx_chunk_flush(ldx_context *ctx, ldx_chunk *chunk) {
    if (chunk->count == 0)
        return LDX_OK;
    entry *entries = (entry *)chunk->slab;
    size_t shared =
        chunk->has_words ? shared_word_size(entries, chunk->count) : set_prefixes(chunk, entries);
    chunk->writer.run.shared_size = shared;
    LDX_TRY(
        put_unsorted(ctx, chunk, (span){entries, entries + chunk->count, chunk->count, shared}, 0));
    chunk->count = 0;
    chunk->back_size = 0;
    return ldx_run_writer_finish(ctx, &chunk->writer, chunk->runs);
}

static inline size_t free_size(const ldx_chunk *chunk) {
    return chunk->slab ? chunk->slab_size - chunk->back_size - 2 * sizeof(entry) * chunk->count : 0;
}

static ldx_status make_room(ldx_context *ctx, ldx_chunk *chunk, size_t size) {
    LDX_TRY(ldx_chunk_flush(ctx, chunk));
    if (size <= free_size(chunk))
        return LDX_OK;
    ldx_free(chunk->slab);
    chunk->slab_size = LDX_MAX(chunk->slab_size, size);
    chunk->slab = ldx_alloc(ctx, chunk->slab_size, 1);
    return chunk->slab ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_chunk_add_words(ldx_context *ctx, ldx_chunk *chunk, const uint64_t *words,
                               const uint64_t *ids, size_t count) {
    for (size_t done = 0, taken; done < count; done += taken) {
        if (free_size(chunk) < LDX_CHUNK_WORD_BYTES)
            LDX_TRY(make_room(ctx, chunk, LDX_CHUNK_WORD_BYTES));
        taken = LDX_MIN(count - done, free_size(chunk) / LDX_CHUNK_WORD_BYTES);
        entry *entries = (entry *)chunk->slab + chunk->count;
        for (size_t at = 0; at < taken; at++)
            entries[at] = (entry){words[done + at], ids[done + at]};
        chunk->count += taken;
    }
    return LDX_OK;
}

ldx_status ldx_chunk_add_key(ldx_context *ctx, ldx_chunk *chunk, ldx_bytes key, uint64_t id) {
    if (free_size(chunk) < LDX_CHUNK_KEY_BYTES + key.size)
        LDX_TRY(make_room(ctx, chunk, LDX_CHUNK_KEY_BYTES + key.size));
    key_header header = {id, key.size};
    chunk->back_size += sizeof header + key.size;
    size_t offset = chunk->slab_size - chunk->back_size;
    memcpy(chunk->slab + offset, &header, sizeof header);
    if (key.size > 0)
        memcpy(chunk->slab + offset + sizeof header, key.data, key.size);
    ((entry *)chunk->slab)[chunk->count++].row = offset;
    return LDX_OK;
}

void ldx_chunk_release(ldx_chunk *chunk) {
    ldx_run_writer_release(&chunk->writer);
    ldx_free(chunk->slab);
    chunk->slab = NULL;
}
