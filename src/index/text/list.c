/* A list's tables grow with its rows, so that a rare term stays small and a common one can be
 * tested for any row with one load. */
#include "index/text/list.h"

#include "base/memory.h"

enum { LEAST_BOUNDS_A_ROW = 2, LEAST_BOUND_SHIFT = 3, MOST_ROWS_A_START = 8 };

static void release_list(ldx_cached *cached) { ldx_free(((ldx_text_list *)cached)->large); }

/* The greatest that leaves at least `wanted` groups of rows. */
static uint8_t shift_for(size_t span_rows, size_t wanted) {
    uint8_t shift = 0;
    while (span_rows >> (shift + 1) >= LDX_MAX(wanted, 1))
        shift++;
    return shift;
}

static size_t groups_of(size_t span_rows, unsigned shift) { return ((span_rows - 1) >> shift) + 1; }

static void fill_postings(ldx_text_list *self, const ldx_list_input *input) {
    const float base = (float)(LDX_BM25_K1 * (1 - LDX_BM25_B));
    const float slope = (float)(LDX_BM25_K1 * LDX_BM25_B / input->mean_length);
    ldx_row_count *large = self->large;
    for (size_t at = 0; at < input->count; at++) {
        uint32_t row = (uint32_t)(input->rows[at] >> 32), count = (uint32_t)input->rows[at];
        float share = (float)count / ((float)count + base + slope * (float)input->lengths[row]);
        uint32_t impact = LDX_MIN((uint32_t)(share * LDX_MOST_IMPACT) + 1, LDX_MOST_IMPACT);
        self->postings[at] =
            row << LDX_POSTING_ROW_SHIFT | impact << 4 | LDX_MIN(count, LDX_LARGE_COUNT);
        if (count >= LDX_LARGE_COUNT)
            *large++ = input->rows[at];
    }
}

static void fill_starts_and_tops(ldx_text_list *self, size_t starts) {
    const ldx_posting *postings = self->postings;
    uint32_t *ends = self->starts + 1;
    unsigned shift = self->start_shift;
    for (uint32_t first = 0; first < self->count; first += LDX_LIST_BLOCK_ROWS) {
        uint32_t top = 0, end = LDX_MIN(first + LDX_LIST_BLOCK_ROWS, self->count);
        for (uint32_t at = first; at < end; at++) {
            ends[ldx_posting_row(postings[at]) >> shift] = at + 1;
            top = LDX_MAX(top, ldx_posting_impact(postings[at]));
        }
        self->block_tops[first / LDX_LIST_BLOCK_ROWS] = (uint8_t)top;
        self->top = (uint8_t)LDX_MAX(self->top, top);
    }
    for (size_t at = 1; at < starts; at++)
        self->starts[at] = LDX_MAX(self->starts[at], self->starts[at - 1]);
}

static void fill_impacts(ldx_text_list *self) {
    uint8_t *impacts = self->impacts;
    for (const ldx_posting *at = self->postings, *end = at + self->count; at < end; at++)
        impacts[ldx_posting_row(*at)] = (uint8_t)ldx_posting_impact(*at);
}

static void fill_bounds(ldx_text_list *self) {
    uint16_t *bounds = self->bounds;
    unsigned shift = self->bound_shift;
    uint32_t last_group = 0, top = 0, bits = 0;
    for (const ldx_posting *at = self->postings, *end = at + self->count; at < end; at++) {
        uint32_t row = ldx_posting_row(*at), same = 0u - (row >> shift == last_group);
        top = LDX_MAX(top & same, ldx_posting_impact(*at));
        bits = (bits & same) | 0x100u << (row >> (shift - 3)) % 8;
        bounds[last_group = row >> shift] = (uint16_t)(bits | top);
    }
}

ldx_text_list *ldx_text_list_new(ldx_context *ctx, ldx_bytes key, const ldx_list_input *input) {
    ldx_text_list *self = ldx_cached_new(ctx, sizeof *self, key, release_list);
    if (!self || input->count == 0)
        return self;
    self->count = (uint32_t)input->count;
    for (size_t at = 0; at < input->count; at++)
        self->large_count += (uint32_t)input->rows[at] >= LDX_LARGE_COUNT;
    self->bound_shift = shift_for(input->span_rows, input->count * LEAST_BOUNDS_A_ROW);
    self->start_shift = shift_for(input->span_rows, input->count / MOST_ROWS_A_START);
    size_t starts = groups_of(input->span_rows, self->start_shift) + 1;
    size_t blocks = ldx_divide_up(input->count, LDX_LIST_BLOCK_ROWS);
    bool is_long = self->bound_shift < LEAST_BOUND_SHIFT;
    size_t bound_bytes = is_long
                             ? input->span_rows
                             : groups_of(input->span_rows, self->bound_shift) * sizeof(uint16_t);
    size_t tables = starts * sizeof *self->starts + bound_bytes + blocks;
    size_t size =
        self->large_count * sizeof *self->large + input->count * sizeof *self->postings + tables;
    self->large = ldx_alloc(ctx, size, 1);
    if (!self->large) {
        ldx_cached_drop(self);
        return NULL;
    }
    self->cached.bytes += size;
    self->postings = (ldx_posting *)(self->large + self->large_count);
    self->starts = memset(self->postings + input->count, 0, tables);
    self->block_tops = (uint8_t *)(self->starts + starts) + bound_bytes;
    fill_postings(self, input);
    fill_starts_and_tops(self, starts);
    if (is_long) {
        self->impacts = (uint8_t *)(self->starts + starts);
        fill_impacts(self);
    } else {
        self->bounds = (uint16_t *)(self->starts + starts);
        fill_bounds(self);
    }
    return self;
}

uint32_t ldx_text_list_count_of(const ldx_text_list *list, ldx_posting posting) {
    if ((posting & LDX_LARGE_COUNT) < LDX_LARGE_COUNT)
        return posting & LDX_LARGE_COUNT;
    const ldx_row_count *at = list->large;
    for (size_t half, count = list->large_count; (half = count / 2) > 0; count -= half)
        at += at[half] >> 32 <= ldx_posting_row(posting) ? half : 0;
    return (uint32_t)*at;
}
