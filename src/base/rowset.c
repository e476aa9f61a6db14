/* Bits at and above the size may be set in the last chunk; every reader stops at the size. */
#include "base/rowset.h"

#include "base/memory.h"

#include <string.h>

enum { CHUNK_ROWS = LDX_ROWSET_CHUNK_ROWS, CHUNK_WORDS = CHUNK_ROWS / 64 };

static const uint64_t empty[CHUNK_WORDS];
static const uint64_t full[CHUNK_WORDS] = {[0 ... CHUNK_WORDS - 1] = UINT64_MAX};

static size_t chunk_count(const ldx_rowset *set) { return ldx_divide_up(set->size, CHUNK_ROWS); }
static bool is_shared(const uint64_t *chunk) { return chunk == empty || chunk == full; }

static void share(ldx_rowset *set, size_t chunk, const uint64_t *shared) {
    if (!is_shared(set->chunks[chunk]))
        ldx_free((void *)set->chunks[chunk]);
    set->chunks[chunk] = shared;
}

static uint64_t *writable(ldx_context *ctx, ldx_rowset *set, size_t chunk) {
    if (is_shared(set->chunks[chunk])) {
        uint64_t *words = ldx_alloc(ctx, CHUNK_WORDS, sizeof *words);
        if (!words)
            return NULL;
        set->chunks[chunk] = memset(words, set->chunks[chunk] == full ? 0xFF : 0, sizeof empty);
    }
    return (uint64_t *)set->chunks[chunk];
}

ldx_status ldx_rowset_init(ldx_context *ctx, ldx_rowset *set, uint64_t size) {
    *set = (ldx_rowset){0};
    set->chunks = ldx_alloc(ctx, size / CHUNK_ROWS + 1, sizeof *set->chunks);
    if (!set->chunks)
        return LDX_NO_MEMORY;
    set->size = size;
    for (size_t chunk = 0; chunk < chunk_count(set); chunk++)
        set->chunks[chunk] = empty;
    return LDX_OK;
}

ldx_status ldx_rowset_copy(ldx_context *ctx, ldx_rowset *copy, const ldx_rowset *set) {
    LDX_TRY(ldx_rowset_init(ctx, copy, set->size));
    return ldx_rowset_unite(ctx, copy, set);
}

void ldx_rowset_release(ldx_rowset *set) {
    for (size_t chunk = 0; chunk < chunk_count(set); chunk++)
        share(set, chunk, empty);
    ldx_free((void *)set->chunks);
    *set = (ldx_rowset){0};
}

size_t ldx_rowset_bytes(const ldx_rowset *set) {
    size_t bytes = chunk_count(set) * sizeof *set->chunks;
    for (size_t chunk = 0; chunk < chunk_count(set); chunk++)
        bytes += is_shared(set->chunks[chunk]) ? 0 : sizeof empty;
    return bytes;
}

static uint64_t word_of(const ldx_rowset *set, uint64_t word) {
    return set->chunks[word / CHUNK_WORDS][word % CHUNK_WORDS];
}

void ldx_rowset_read_bits(const ldx_rowset *set, ldx_range range, uint64_t *bits) {
    uint64_t word = range.first / 64, shift = range.first % 64;
    for (uint64_t left = range.count, taken; left > 0; left -= taken, word++, bits++) {
        taken = LDX_MIN(left, 64);
        *bits = word_of(set, word) >> shift;
        if (shift + taken > 64)
            *bits |= word_of(set, word + 1) << (64 - shift);
        *bits &= UINT64_MAX >> (64 - taken);
    }
}

ldx_status ldx_rowset_add_bits(ldx_context *ctx, ldx_rowset *set, ldx_range range,
                               const uint64_t *bits) {
    uint64_t count = ldx_divide_up(range.count, 64), shift = range.first % 64, carry = 0;
    for (uint64_t at = 0, word = range.first / 64; at <= count; at++, word++) {
        uint64_t own = at < count ? bits[at] : 0, added = own << shift | carry;
        carry = shift > 0 ? own >> (64 - shift) : 0;
        uint64_t *words = added ? writable(ctx, set, word / CHUNK_WORDS) : NULL;
        if (added && !words)
            return LDX_NO_MEMORY;
        if (added)
            words[word % CHUNK_WORDS] |= added;
    }
    return LDX_OK;
}

ldx_status ldx_rowset_add(ldx_context *ctx, ldx_rowset *set, uint64_t row) {
    if (row >= set->size || set->chunks[row / CHUNK_ROWS] == full)
        return LDX_OK;
    uint64_t *words = writable(ctx, set, row / CHUNK_ROWS);
    if (!words)
        return LDX_NO_MEMORY;
    words[row % CHUNK_ROWS / 64] |= (uint64_t)1 << (row % 64);
    return LDX_OK;
}

ldx_status ldx_rowset_add_offsets(ldx_context *ctx, ldx_rowset *set, uint64_t first,
                                  const uint32_t *offsets, size_t count) {
    const uint64_t **chunks = set->chunks;
    for (const uint32_t *end = offsets + count; offsets < end; offsets++) {
        uint64_t row = first + *offsets, *words = (uint64_t *)chunks[row / CHUNK_ROWS];
        if (__builtin_expect(is_shared(words), 0))
            LDX_TRY(ldx_rowset_add(ctx, set, row));
        else
            words[row % CHUNK_ROWS / 64] |= (uint64_t)1 << (row % 64);
    }
    return LDX_OK;
}

static uint64_t clipped_end(const ldx_rowset *set, ldx_range range) {
    return range.first >= set->size ? 0
                                    : range.first + LDX_MIN(range.count, set->size - range.first);
}

static uint64_t chunk_end(const ldx_rowset *set, uint64_t row) {
    return LDX_MIN((row | (CHUNK_ROWS - 1)) + 1, set->size);
}

/* The bits of `row`'s word from it up to `end`. */
static uint64_t word_mask(uint64_t row, uint64_t end) {
    uint64_t mask = UINT64_MAX << (row % 64);
    return end > (row | 63) ? mask : mask & ~(UINT64_MAX << (end % 64));
}

static ldx_status paint(ldx_context *ctx, ldx_rowset *set, ldx_range range,
                        const uint64_t *colour) {
    uint64_t end = clipped_end(set, range);
    for (uint64_t row = range.first; row < end; row = chunk_end(set, row)) {
        size_t chunk = row / CHUNK_ROWS;
        uint64_t stop = LDX_MIN(end, chunk_end(set, row));
        if (set->chunks[chunk] == colour ||
            (row % CHUNK_ROWS == 0 && stop == chunk_end(set, row))) {
            share(set, chunk, colour);
            continue;
        }
        uint64_t *words = writable(ctx, set, chunk);
        if (!words)
            return LDX_NO_MEMORY;
        for (uint64_t at = row; at < stop; at = (at | 63) + 1) {
            uint64_t *word = &words[at % CHUNK_ROWS / 64], mask = word_mask(at, stop);
            *word = (*word & ~mask) | (colour[0] & mask);
        }
        /* Ranges painted end to end would otherwise keep a block for every seam. */
        if (stop % CHUNK_ROWS == 0 && memcmp(words, colour, sizeof empty) == 0)
            share(set, chunk, colour);
    }
    return LDX_OK;
}

ldx_status ldx_rowset_add_range(ldx_context *ctx, ldx_rowset *set, ldx_range range) {
    return paint(ctx, set, range, full);
}

/* The multiplication gathers the low bits of eight bytes in the top one. */
static uint64_t pack_flags(const uint8_t *flags, size_t count) {
    uint64_t bits = 0, eight;
    size_t at = 0;
    for (; at + 8 <= count; at += 8) {
        memcpy(&eight, flags + at, sizeof eight);
        bits |= (eight * 0x0102040810204080u) >> 56 << at;
    }
    for (; at < count; at++)
        bits |= (uint64_t)flags[at] << at;
    return bits;
}

ldx_status ldx_rowset_add_flags(ldx_context *ctx, ldx_rowset *set, ldx_range range,
                                const uint8_t *flags) {
    uint64_t end = clipped_end(set, range);
    for (uint64_t row = range.first; row < end; row = (row | 63) + 1) {
        uint64_t bits = pack_flags(flags + (row - range.first), LDX_MIN(64 - row % 64, end - row));
        if (!bits)
            continue;
        uint64_t *words = writable(ctx, set, row / CHUNK_ROWS);
        if (!words)
            return LDX_NO_MEMORY;
        words[row % CHUNK_ROWS / 64] |= bits << (row % 64);
    }
    return LDX_OK;
}

ldx_status ldx_rowset_remove_range(ldx_context *ctx, ldx_rowset *set, ldx_range range) {
    return paint(ctx, set, range, empty);
}

/* Gives the colour to each row whose bit in `other` equals those of `where`. */
static ldx_status paint_where(ldx_context *ctx, ldx_rowset *set, const ldx_rowset *other,
                              const uint64_t *where, const uint64_t *colour) {
    for (size_t chunk = 0; chunk < chunk_count(set); chunk++) {
        const uint64_t *theirs = chunk < chunk_count(other) ? other->chunks[chunk] : empty;
        if (theirs == where)
            share(set, chunk, colour);
        if (is_shared(theirs) || set->chunks[chunk] == colour)
            continue;
        uint64_t *words = writable(ctx, set, chunk), flip = ~where[0], bits = colour[0];
        if (!words)
            return LDX_NO_MEMORY;
        for (size_t i = 0; i < CHUNK_WORDS; i++) {
            uint64_t mask = theirs[i] ^ flip;
            words[i] = (words[i] & ~mask) | (bits & mask);
        }
    }
    return LDX_OK;
}

ldx_status ldx_rowset_unite(ldx_context *ctx, ldx_rowset *set, const ldx_rowset *other) {
    return paint_where(ctx, set, other, full, full);
}

ldx_status ldx_rowset_intersect(ldx_context *ctx, ldx_rowset *set, const ldx_rowset *other) {
    return paint_where(ctx, set, other, empty, empty);
}

ldx_status ldx_rowset_subtract(ldx_context *ctx, ldx_rowset *set, const ldx_rowset *other) {
    return paint_where(ctx, set, other, full, empty);
}

void ldx_rowset_invert(ldx_rowset *set) {
    for (size_t chunk = 0; chunk < chunk_count(set); chunk++) {
        uint64_t *words = (uint64_t *)set->chunks[chunk];
        if (is_shared(words))
            set->chunks[chunk] = words == empty ? full : empty;
        else
            for (size_t i = 0; i < CHUNK_WORDS; i++)
                words[i] = ~words[i];
    }
}

enum { BLOCK_WORDS = 16, BLOCK_ROWS = 64 * BLOCK_WORDS };

/* Sums within bytes, which vectorises; baseline x86-64 would call a function for each word. */
static uint64_t count_block(const uint64_t *words) {
    uint64_t sums = 0;
    for (size_t at = 0; at < BLOCK_WORDS; at++) {
        uint64_t pairs = words[at] - (words[at] >> 1 & 0x5555555555555555u);
        uint64_t fours = (pairs & 0x3333333333333333u) + (pairs >> 2 & 0x3333333333333333u);
        sums += (fours + (fours >> 4)) & 0x0F0F0F0F0F0F0F0Fu;
    }
    sums = (sums & 0x00FF00FF00FF00FFu) + (sums >> 8 & 0x00FF00FF00FF00FFu);
    return sums * 0x0001000100010001u >> 48;
}

uint64_t ldx_rowset_count_in(const ldx_rowset *set, ldx_range range) {
    uint64_t count = 0, end = clipped_end(set, range);
    for (uint64_t row = range.first; row < end; row = chunk_end(set, row)) {
        const uint64_t *words = set->chunks[row / CHUNK_ROWS];
        uint64_t stop = LDX_MIN(end, chunk_end(set, row));
        if (is_shared(words)) {
            count += words == full ? stop - row : 0;
            continue;
        }
        for (uint64_t at = row; at < stop;) {
            const uint64_t *word = &words[at % CHUNK_ROWS / 64];
            bool is_block = at % 64 == 0 && stop - at >= BLOCK_ROWS;
            count += is_block ? count_block(word)
                              : (uint64_t)__builtin_popcountll(*word & word_mask(at, stop));
            at = is_block ? at + BLOCK_ROWS : (at | 63) + 1;
        }
    }
    return count;
}

uint64_t ldx_rowset_count(const ldx_rowset *set) {
    return ldx_rowset_count_in(set, (ldx_range){0, set->size});
}

/* Without a branch for each word, so that it vectorises. */
static bool is_block_of(const uint64_t *words, uint64_t word) {
    uint64_t differences = 0;
    for (size_t at = 0; at < BLOCK_WORDS; at++)
        differences |= words[at] ^ word;
    return differences == 0;
}

/* The first row from `row` on whose bit differs from those of `passed`, or `end`. */
static uint64_t skip(const ldx_rowset *set, uint64_t row, uint64_t end, const uint64_t *passed) {
    for (; row < end; row = chunk_end(set, row)) {
        const uint64_t *words = set->chunks[row / CHUNK_ROWS];
        if (words == passed)
            continue;
        size_t at = row % CHUNK_ROWS / 64;
        uint64_t word = (words[at] ^ passed[0]) & (UINT64_MAX << (row % 64));
        while (!word && ++at < CHUNK_WORDS) {
            if (at % BLOCK_WORDS == 0 && is_block_of(words + at, passed[0]))
                at += BLOCK_WORDS - 1;
            else
                word = words[at] ^ passed[0];
        }
        if (word) {
            row = row / CHUNK_ROWS * CHUNK_ROWS + at * 64 + (uint64_t)__builtin_ctzll(word);
            return LDX_MIN(row, end);
        }
    }
    return end;
}

uint64_t ldx_rowset_next(const ldx_rowset *set, uint64_t from) {
    return skip(set, from, set->size, empty);
}

size_t ldx_rowset_take(const ldx_rowset *set, uint64_t *next, uint64_t end, uint64_t *rows,
                       size_t most) {
    size_t count = 0;
    end = LDX_MIN(end, set->size);
    while (count < most && (*next = skip(set, *next, end, empty)) < end) {
        const uint64_t *words = set->chunks[*next / CHUNK_ROWS];
        /* Among sparse rows, a search for each word that has any would be mispredicted. */
        for (uint64_t stop = LDX_MIN(LDX_MIN(chunk_end(set, *next), end), *next + 1024);
             *next < stop && count < most;) {
            uint64_t first = *next / 64 * 64,
                     word = words[first % CHUNK_ROWS / 64] & word_mask(*next, end);
            rows[count] = first + (uint64_t)__builtin_ctzll(word | UINT64_C(1) << 63);
            count += word != 0;
            for (word &= word - 1; word && count < most; word &= word - 1)
                rows[count++] = first + (uint64_t)__builtin_ctzll(word);
            *next = word ? rows[count - 1] + 1 : first + 64;
        }
    }
    return count;
}

bool ldx_rowset_next_run(const ldx_rowset *set, uint64_t end, ldx_range *run) {
    end = LDX_MIN(end, set->size);
    run->first = skip(set, ldx_range_end(*run), end, empty);
    run->count = skip(set, run->first, end, full) - run->first;
    return run->count > 0;
}
