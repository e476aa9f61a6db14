/* A loaded segment. It keeps only its footer in memory, so opening one costs a single read. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* memmem */
#endif
#include "ngram.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Reading one more block costs about as much as decoding this many bytes of a list. */
enum { LIST_BYTES_PER_BLOCK = 1024, MAX_LISTS = 64 };
/* Blocks that are read at once, however few of them are wanted, if they lie this close. */
enum { MAX_BLOCK_GAP = 8, MAX_BLOCKS_PER_READ = 2048 };

typedef struct ngram_index {
    const ldx_abi_host *host;
    const ldx_abi_store *store;
    ngram_footer footer;
    uint64_t block_ends_at; /* the list ends follow directly, so both are one array of ends */
} ngram_index;

typedef struct walk walk;
/* `text.data` is NULL for a null. */
typedef ldx_abi_status row_fn(walk *state, uint64_t id, ldx_abi_view text);

/* One visit to the rows of some blocks. */
struct walk {
    const ngram_index *index;
    const ldx_abi_scalar_query *query; /* NULL outside a search */
    row_fn *visit;
    ldx_abi_error *error;
    ngram_buffer blocks; /* of uint32_t, ascending */
    ngram_buffer bytes, found;
};

static ldx_abi_status damaged(ldx_abi_error *error) {
    return ldx_abi_fail(error, LDX_ABI_BAD_DATA, "its file is damaged; build the index again");
}

static bool take_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static ldx_abi_status read_range(const ngram_index *index, ldx_abi_range range, void *into,
                                 ldx_abi_error *error) {
    return index->store->read_ranges(index->store->self, NGRAM_FILE, &range, 1, into, error);
}

/* Where pieces `first` to `last` lie, counting the blocks from 1 and then the lists. */
static ldx_abi_status locate(walk *state, uint64_t first, uint64_t last, ldx_abi_range *range) {
    const ngram_index *index = state->index;
    uint64_t ends[MAX_BLOCKS_PER_READ + 1], count = last - first + 2, skipped = first == 1;
    ends[0] = 0;
    ldx_abi_range place = {index->block_ends_at + 8 * (first + skipped - 2), 8 * (count - skipped)};
    LDX_ABI_TRY(read_range(index, place, ends + skipped, state->error));
    *range = (ldx_abi_range){ends[0], ends[count - 1] - ends[0]};
    bool valid = ends[0] <= ends[count - 1] && ends[count - 1] <= index->block_ends_at;
    return valid ? LDX_ABI_OK : damaged(state->error);
}

static ldx_abi_status locate_list(walk *state, uint32_t bucket, ldx_abi_range *list) {
    uint64_t piece = state->index->footer.blocks + 1 + bucket;
    return locate(state, piece, piece, list);
}

static ldx_abi_status load_bytes(walk *state, ldx_abi_range range) {
    const ldx_abi_progress *progress = state->query ? state->query->progress : NULL;
    if (progress && progress->cancelled(progress->self))
        return LDX_ABI_CANCELLED;
    LDX_ABI_TRY(ngram_reserve(&state->bytes, range.count));
    return read_range(state->index, range, state->bytes.data, state->error);
}

/* Keeps the blocks that are in the list; the first list supplies them. */
static ldx_abi_status apply_list(walk *state, ldx_abi_range list, bool is_first) {
    LDX_ABI_TRY(load_bytes(state, list));
    if (is_first) {
        state->blocks.size = 0;
        LDX_ABI_TRY(ngram_reserve(&state->blocks, list.count * sizeof(uint32_t)));
    }
    uint32_t *blocks = (uint32_t *)state->blocks.data;
    uint64_t count = state->blocks.size / sizeof *blocks, next = 0, kept = 0, block = 0, gap;
    for (const uint8_t *at = state->bytes.data, *end = at + list.count; at < end;) {
        if (!take_varint(&at, end, &gap) || gap - 1 >= state->index->footer.blocks - block)
            return damaged(state->error);
        block += gap;
        while (next < count && blocks[next] < block)
            next++;
        if (is_first || (next < count && blocks[next] == block))
            blocks[kept++] = (uint32_t)block;
    }
    state->blocks.size = kept * sizeof *blocks;
    return LDX_ABI_OK;
}

static ldx_abi_status visit_run(walk *state, uint64_t first, uint64_t last) {
    ldx_abi_range range;
    LDX_ABI_TRY(locate(state, first, last, &range));
    LDX_ABI_TRY(load_bytes(state, range));
    for (const uint8_t *at = state->bytes.data, *end = at + range.count; at < end;) {
        uint64_t id, stored;
        if (!take_varint(&at, end, &id) || !take_varint(&at, end, &stored) ||
            stored > (uint64_t)(end - at) + 1)
            return damaged(state->error);
        ldx_abi_view text = {stored ? at : NULL, stored ? stored - 1 : 0};
        LDX_ABI_TRY(state->visit(state, id, text));
        at += text.size;
    }
    return LDX_ABI_OK;
}

/* May visit other blocks too. */
static ldx_abi_status visit_blocks(walk *state, row_fn *visit, ldx_abi_bytes *found) {
    const uint32_t *blocks = (const uint32_t *)state->blocks.data;
    uint64_t count = state->blocks.size / sizeof *blocks;
    state->visit = visit;
    for (uint64_t first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && blocks[last + 1] - blocks[last] <= MAX_BLOCK_GAP &&
               blocks[last + 1] - blocks[first] < MAX_BLOCKS_PER_READ)
            last++;
        LDX_ABI_TRY(visit_run(state, blocks[first], blocks[last]));
    }
    *found = ngram_hand_over(&state->found);
    return LDX_ABI_OK;
}

static walk walk_of(const ngram_index *index, ldx_abi_error *error) {
    const ldx_abi_host *host = index->host;
    return (walk){index, .error = error, .blocks = {host}, .bytes = {host}, .found = {host}};
}

static ldx_abi_status end_walk(walk *state, ldx_abi_status status) {
    ngram_release(&state->blocks);
    ngram_release(&state->bytes);
    ngram_release(&state->found);
    return status;
}

/* ---- Searching ---- */

/* Takes the next run of literal text from what is left of a query. */
static ldx_abi_view take_run(ldx_abi_view *rest) {
    uint32_t size;
    memcpy(&size, rest->data, sizeof size);
    const uint8_t *text = (const uint8_t *)rest->data + sizeof size;
    *rest = (ldx_abi_view){text + size, rest->size - sizeof size - size};
    return (ldx_abi_view){text, size};
}

static bool matches_pattern(ldx_abi_view rest, const uint8_t *at, const uint8_t *end) {
    ldx_abi_view run = take_run(&rest);
    if (run.size > (uint64_t)(end - at) || memcmp(at, run.data, run.size) != 0)
        return false;
    for (at += run.size; rest.size > 0; at += run.size) {
        run = take_run(&rest);
        if (rest.size == 0)
            return run.size <= (uint64_t)(end - at) &&
                   memcmp(end - run.size, run.data, run.size) == 0;
        at = memmem(at, (size_t)(end - at), run.data, run.size);
        if (!at)
            return false;
    }
    return at == end;
}

static ldx_abi_status keep_if_match(walk *state, uint64_t id, ldx_abi_view text) {
    const uint8_t *start = text.data;
    bool matches = start && matches_pattern(state->query->query, start, start + text.size);
    return matches ? ngram_append(&state->found, &id, sizeof id) : LDX_ABI_OK;
}

static ldx_abi_status keep_if_null(walk *state, uint64_t id, ldx_abi_view text) {
    return text.data ? LDX_ABI_OK : ngram_append(&state->found, &id, sizeof id);
}

static int by_size(const void *a, const void *b) {
    uint64_t left = ((const ldx_abi_range *)a)->count, right = ((const ldx_abi_range *)b)->count;
    return (left > right) - (left < right);
}

static ldx_abi_status find_rows(walk *state, ldx_abi_matches *matches) {
    uint64_t bucket_bits = state->index->footer.bucket_bits, count = 0;
    ldx_abi_range lists[MAX_LISTS];
    for (ldx_abi_view rest = state->query->query; rest.size > 0;) {
        ldx_abi_view run = take_run(&rest);
        for (uint64_t at = 0; at + 3 <= run.size && count < MAX_LISTS; at++)
            LDX_ABI_TRY(locate_list(
                state, ngram_bucket((const uint8_t *)run.data + at, bucket_bits), &lists[count++]));
    }
    qsort(lists, count, sizeof *lists, by_size);
    for (uint64_t at = 0; at < count; at++)
        if (at == 0 ||
            lists[at].count < state->blocks.size / sizeof(uint32_t) * LIST_BYTES_PER_BLOCK)
            LDX_ABI_TRY(apply_list(state, lists[at], at == 0));
    LDX_ABI_TRY(visit_blocks(state, keep_if_match, &matches->ids));
    if (!state->query->wants_nulls)
        return LDX_ABI_OK;
    LDX_ABI_TRY(locate_list(state, 1u << bucket_bits, lists));
    LDX_ABI_TRY(apply_list(state, lists[0], true));
    return visit_blocks(state, keep_if_null, &matches->null_ids);
}

static ldx_abi_status search(void *self, const ldx_abi_scalar_query *query,
                             ldx_abi_matches *matches, ldx_abi_error *error) {
    walk state = walk_of(self, error);
    state.query = query;
    matches->exactness = LDX_ABI_EXACT; /* for the query, which plan_query may have loosened */
    return end_walk(&state, find_rows(&state, matches));
}

/* ---- The optional methods ---- */

static ldx_abi_status keep_in_range(walk *state, uint64_t id, ldx_abi_view text) {
    (void)text;
    ldx_abi_range *last =
        state->found.size ? (ldx_abi_range *)(state->found.data + state->found.size) - 1 : NULL;
    if (!last || last->first + last->count != id)
        return ngram_append(&state->found, &(ldx_abi_range){id, 1}, sizeof *last);
    last->count++;
    return LDX_ABI_OK;
}

static ldx_abi_status visit_all(walk *state, ldx_abi_bytes *ranges) {
    for (uint32_t block = 1; block <= state->index->footer.blocks; block++)
        LDX_ABI_TRY(ngram_append(&state->blocks, &block, sizeof block));
    return visit_blocks(state, keep_in_range, ranges);
}

static ldx_abi_status included_ranges(void *self, ldx_abi_bytes *ranges, ldx_abi_error *error) {
    walk state = walk_of(self, error);
    return end_walk(&state, visit_all(&state, ranges));
}

static ldx_abi_status statistics(void *self, ldx_abi_bytes *json, ldx_abi_error *error) {
    (void)error;
    const ngram_index *index = self;
    char text[128];
    int size = snprintf(text, sizeof text,
                        "{\"rows\": %" PRIu64 ", \"blocks\": %" PRIu64 ", \"buckets\": %u}",
                        index->footer.rows, index->footer.blocks, 1u << index->footer.bucket_bits);
    ngram_buffer copy = {index->host};
    LDX_ABI_TRY(ngram_append(&copy, text, (uint64_t)size));
    *json = ngram_hand_over(&copy);
    return LDX_ABI_OK;
}

/* ---- Loading ---- */

static ldx_abi_status read_footer(ngram_index *index, ldx_abi_error *error) {
    ngram_footer *footer = &index->footer;
    uint64_t size;
    LDX_ABI_TRY(index->store->file_size(index->store->self, NGRAM_FILE, &size, error));
    if (size < sizeof *footer)
        return damaged(error);
    size -= sizeof *footer;
    LDX_ABI_TRY(read_range(index, (ldx_abi_range){size, sizeof *footer}, footer, error));
    if (footer->bucket_bits - 1 >= NGRAM_MAX_BUCKET_BITS || footer->blocks > INT32_MAX)
        return damaged(error);
    uint64_t ends_size = 8 * (footer->blocks + (1u << footer->bucket_bits) + 1);
    index->block_ends_at = size - ends_size;
    return ends_size <= size ? LDX_ABI_OK : damaged(error);
}

ldx_abi_status ngram_load_index(void *self, const ldx_abi_load *load, ldx_abi_scalar_index *index,
                                ldx_abi_error *error) {
    const ldx_abi_host *host = self;
    ngram_index opened = {host, load->store};
    LDX_ABI_TRY(read_footer(&opened, error));
    ngram_index *kept = host->allocate(host->self, sizeof opened);
    if (!kept)
        return LDX_ABI_NO_MEMORY;
    *kept = opened;
    ldx_abi_fill(index, &(ldx_abi_scalar_index){LDX_ABI_INIT(ldx_abi_scalar_index), .self = kept,
                                                .release = host->deallocate, .search = search,
                                                .statistics = statistics,
                                                .included_ranges = included_ranges});
    return LDX_ABI_OK;
}
