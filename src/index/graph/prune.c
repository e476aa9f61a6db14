/* Chooses each point's links from its candidates by DiskANN's RobustPrune: nearest first, leaving
 * out a candidate that lies alpha times nearer to one already chosen. */
#include "base/arena.h"
#include "base/call.h"
#include "base/memory.h"
#include "index/cluster/byte_rows.h"
#include "index/graph/linking.h"

#include <math.h>
#include <string.h>

enum { MOST_CANDIDATES = 256, BLOCK_POINTS = 256, SEEN_SLOTS = 1024, TRIED_AT_ONCE = 4 };

typedef struct pruner {
    const ldx_points *points;
    uint32_t *picks;
    const uint32_t *order; /* in which points share candidates, which then stay in the cache */
    uint32_t *links;
    size_t *ends;      /* of each point's part of `pickers` */
    uint32_t *pickers; /* the points that picked it */
} pruner;

/* Nearest first. */
typedef struct candidates {
    size_t count;
    uint32_t points[2 * MOST_CANDIDATES];
    float distances[2 * MOST_CANDIDATES];
} candidates;

/* A set of at most LDX_MOST_PICKS points. Starts zeroed. */
typedef struct point_set {
    uint32_t slots[SEEN_SLOTS];
} point_set;

static uint32_t *slot_of(point_set *set, uint32_t point) {
    size_t at = (point * 0x9E3779B1u >> 16) % SEEN_SLOTS;
    while (set->slots[at] && set->slots[at] != point + 1)
        at = (at + 1) % SEEN_SLOTS;
    return &set->slots[at];
}

/* Leaves a count, and then the distinct picks. */
static void drop_repeats(uint32_t *picks) {
    point_set set = {0};
    uint32_t kept = 0;
    for (size_t at = 1; at <= LDX_MOST_PICKS; at++) {
        /* A gap takes an empty slot and leaves it so. */
        uint32_t point = picks[at] - 1, *slot = slot_of(&set, point);
        picks[1 + kept] = point;
        kept += *slot != point + 1;
        *slot = point + 1;
    }
    picks[0] = kept;
}

static ldx_status tidy_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    const pruner *self = payload;
    size_t end = LDX_MIN((block + 1) * BLOCK_POINTS, self->points->count);
    for (size_t point = block * BLOCK_POINTS; point < end; point++)
        drop_repeats(self->picks + point * LDX_PICK_WORDS);
    return ldx_poll(ctx);
}

static ldx_status list_pickers(ldx_context *ctx, ldx_arena *arena, pruner *self) {
    size_t count = self->points->count;
    self->ends = ldx_arena_alloc(ctx, arena, count + 1, sizeof *self->ends);
    if (!self->ends)
        return LDX_NO_MEMORY;
    for (size_t point = 0; point < count; point++) {
        const uint32_t *picks = self->picks + point * LDX_PICK_WORDS;
        for (size_t at = 1; at <= picks[0]; at++)
            self->ends[picks[at] + 1]++;
    }
    for (size_t point = 0; point < count; point++)
        self->ends[point + 1] += self->ends[point];
    self->pickers = ldx_arena_alloc(ctx, arena, self->ends[count] + 1, sizeof *self->pickers);
    if (!self->pickers)
        return LDX_NO_MEMORY;
    for (size_t point = 0; point < count; point++) {
        const uint32_t *picks = self->picks + point * LDX_PICK_WORDS;
        for (size_t at = 1; at <= picks[0]; at++)
            self->pickers[self->ends[picks[at]]++] = (uint32_t)point;
        if (point % BLOCK_POINTS == 0)
            LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

/* Few share a key's leading bits, so after a pass that orders by those, insertion has little to do.
 */
static void sort_keys(const uint64_t *keys, size_t count, uint64_t *sorted) {
    enum { BINS = 256 };
    uint64_t low = UINT64_MAX, high = 0;
    for (size_t at = 0; at < count; at++) {
        low = LDX_MIN(low, keys[at]);
        high = LDX_MAX(high, keys[at]);
    }
    int shift = 56 - __builtin_clzll((high - low) | BINS);
    uint16_t starts[BINS + 1] = {0};
    for (size_t at = 0; at < count; at++)
        starts[((keys[at] - low) >> shift) + 1]++;
    for (size_t bin = 1; bin < BINS; bin++)
        starts[bin] += starts[bin - 1];
    for (size_t at = 0; at < count; at++)
        sorted[starts[(keys[at] - low) >> shift]++] = keys[at];
    for (size_t at = 1, place; at < count; at++) {
        uint64_t key = sorted[at];
        for (place = at; place > 0 && sorted[place - 1] > key; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = key;
    }
}

/* Ties go by point, so the order in which threads made the picks does not matter. */
static void keep_nearest(candidates *list) {
    uint64_t unsorted[2 * MOST_CANDIDATES], keys[2 * MOST_CANDIDATES];
    for (size_t at = 0; at < list->count; at++) {
        uint32_t bits;
        memcpy(&bits, &list->distances[at], sizeof bits);
        unsorted[at] = (uint64_t)bits << 32 | list->points[at];
    }
    if (list->count > 0)
        sort_keys(unsorted, list->count, keys);
    list->count = LDX_MIN(list->count, MOST_CANDIDATES);
    for (size_t at = 0; at < list->count; at++) {
        uint32_t bits = (uint32_t)(keys[at] >> 32);
        memcpy(&list->distances[at], &bits, sizeof bits);
        list->points[at] = (uint32_t)keys[at];
    }
}

static void gather(const pruner *self, uint32_t point, candidates *list) {
    const ldx_code_rows *codes = &self->points->codes;
    const uint32_t *picks = self->picks + (size_t)point * LDX_PICK_WORDS;
    point_set picked = {0};
    for (size_t at = 1; at <= picks[0]; at++)
        *slot_of(&picked, picks[at]) = picks[at] + 1;
    list->count = picks[0];
    memcpy(list->points, picks + 1, list->count * sizeof *picks);
    size_t next = point ? self->ends[point - 1] : 0, measured = 0;
    do {
        for (; next < self->ends[point] && list->count < LDX_COUNT_OF(list->points); next++) {
            list->points[list->count] = self->pickers[next];
            list->count += *slot_of(&picked, self->pickers[next]) == 0;
        }
        ldx_code_prefetch(codes, list->points + measured, list->count - measured);
        ldx_code_distances(codes, point, list->points + measured, list->count - measured,
                           list->distances + measured);
        keep_nearest(list);
        measured = list->count;
    } while (next < self->ends[point]);
}

/* One worker's. */
typedef struct contest {
    ldx_code_panel columns;
    /* From each candidate to the nearest of the chosen ones before it; below 0 once it is chosen.
     */
    _Alignas(64) float gaps[MOST_CANDIDATES];
    float scores[TRIED_AT_ONCE * MOST_CANDIDATES];
} contest;

/* `scores` are the winner's, from the strip that starts at `first`. */
static void choose(size_t winner, size_t first, float *restrict scores, contest *state) {
    float square = state->columns.squares[winner], *restrict gaps = state->gaps + first;
    for (size_t at = first; at < winner; at++)
        scores[at - first] = INFINITY;
    for (size_t left = state->columns.panel.columns - first; left > 0; left -= LDX_BYTE_PANEL_WIDTH,
                gaps += LDX_BYTE_PANEL_WIDTH, scores += LDX_BYTE_PANEL_WIDTH) {
        for (size_t i = 0; i < LDX_BYTE_PANEL_WIDTH; i++) {
            float gap = scores[i] + square;
            gap = gap > 0 ? gap : 0;
            gaps[i] = gap < gaps[i] ? gap : gaps[i];
        }
    }
    state->gaps[winner] = -1;
}

/* Chooses up to `room` candidates whose gap, times `alpha`, is no less than their distance. A few
 * are scored together, though one may then rule out the next. Gives the room that is left. */
static size_t choose_apart(const ldx_points *points, const candidates *list, float alpha,
                           size_t room, contest *state) {
    for (size_t next = 0; next < list->count && room > 0;) {
        uint32_t places[TRIED_AT_ONCE], rows[TRIED_AT_ONCE];
        size_t count = 0;
        for (; next < list->count && count < TRIED_AT_ONCE; next++) {
            places[count] = (uint32_t)next;
            rows[count] = list->points[next];
            count += alpha * state->gaps[next] >= list->distances[next];
        }
        size_t first = places[0] - places[0] % LDX_BYTE_PANEL_WIDTH;
        ldx_byte_panel rest = ldx_byte_panel_slice(state->columns.panel, first, MOST_CANDIDATES);
        ldx_code_panel_scores(&points->codes, rows, count, &rest, state->scores);
        for (size_t at = 0; at < count && room > 0; at++) {
            if (alpha * state->gaps[places[at]] >= list->distances[places[at]]) {
                choose(places[at], first, state->scores + at * rest.columns, state);
                room--;
            }
        }
    }
    return room;
}

/* Those that no chosen one is nearer to go first, so that a full list still points in every
 * direction. */
static void prune(const ldx_points *points, const candidates *list, contest *state,
                  uint32_t *links) {
    ldx_code_panel_pack(&points->codes, points->shape.dimension, list->points, list->count,
                        &state->columns);
    for (size_t at = 0; at < MOST_CANDIDATES; at++)
        state->gaps[at] = INFINITY;
    size_t room = choose_apart(points, list, 1, points->shape.degree, state);
    choose_apart(points, list, points->shape.alpha, room, state);
    uint32_t chosen[MOST_CANDIDATES], count = 0;
    for (size_t at = 0; at < list->count; at++) {
        chosen[count] = list->points[at];
        count += state->gaps[at] < 0;
    }
    links[0] = count;
    memcpy(links + 1, chosen, count * sizeof *links);
}

static void prefetch_point(const pruner *self, size_t point) {
    size_t words = ldx_link_words(&self->points->shape), first = point ? self->ends[point - 1] : 0;
    ldx_prefetch(self->picks + point * LDX_PICK_WORDS, LDX_PICK_WORDS * sizeof(uint32_t));
    ldx_prefetch(self->pickers + first,
                 LDX_MIN(self->ends[point] - first + 1, MOST_CANDIDATES) * sizeof(uint32_t));
    ldx_prefetch(self->links + point * words, words * sizeof(uint32_t));
}

static ldx_status prune_block(ldx_context *ctx, void *payload, size_t block, size_t worker) {
    (void)worker;
    const pruner *self = payload;
    size_t end = LDX_MIN((block + 1) * BLOCK_POINTS, self->points->count);
    contest *state =
        ldx_alloc(ctx, 1, sizeof *state + MOST_CANDIDATES * self->points->codes.length);
    if (!state)
        return LDX_NO_MEMORY;
    state->columns.values = (int8_t *)(state + 1);
    for (size_t at = block * BLOCK_POINTS; at < end; at++) {
        if (at + 4 < end)
            ldx_prefetch_line(self->ends + self->order[at + 4]);
        if (at + 2 < end)
            prefetch_point(self, self->order[at + 2]);
        size_t point = self->order[at];
        candidates list;
        gather(self, (uint32_t)point, &list);
        prune(self->points, &list, state,
              self->links + point * ldx_link_words(&self->points->shape));
    }
    ldx_free(state);
    uint64_t progress = self->points->progress - self->points->progress / 2;
    return ldx_progress_advance(
        ctx, ldx_progress_part(progress, block * BLOCK_POINTS, end, self->points->count));
}

ldx_status ldx_prune_picks(ldx_context *ctx, const ldx_points *points, uint32_t *picks,
                           const uint32_t *order, uint32_t *links) {
    pruner self = {points, picks, order, links};
    size_t blocks = ldx_divide_up(points->count, BLOCK_POINTS);
    LDX_TRY(ldx_parallel_for(ctx, blocks, tidy_block, &self));
    ldx_arena arena = {0};
    ldx_status status = list_pickers(ctx, &arena, &self);
    if (status == LDX_OK)
        status = ldx_parallel_within(ctx, points->workers, blocks, prune_block, &self);
    ldx_arena_release(&arena);
    return status;
}
