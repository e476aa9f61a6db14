/* Cuts points into overlapping leaves, and lets each point pick neighbours within each of its
 * leaves. A group that is too large draws random leaders, and each member joins the nearest few. */
#include "base/arena.h"
#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "index/cluster/byte_rows.h"
#include "index/graph/linking.h"

#include <math.h>
#include <string.h>

enum { MOST_LEADERS = LDX_MOST_CODE_COLUMNS, STRIPE_ROWS = LDX_MOST_SCORED_ROWS, MOST_DEPTH = 16 };

typedef struct group {
    const uint32_t *members;
    const uint8_t *places; /* in each member's picks, of those that it makes here */
    size_t count;
    size_t depth;
    size_t picks; /* that each member may make in it */
    uint64_t seed;
    uint64_t progress; /* to report; only the group of all has any */
} group;

/* One worker's room: a panel of leaders or of a leaf, and scores against it. */
typedef struct bench {
    ldx_code_panel columns;
    float scores[LDX_MOST_LEAF_ROWS * LDX_MOST_LEAF_ROWS];
    uint16_t picked[LDX_MOST_LEAF_ROWS * LDX_MOST_PICKS];
} bench;

_Static_assert(STRIPE_ROWS *MOST_LEADERS <= LDX_MOST_LEAF_ROWS * LDX_MOST_LEAF_ROWS,
               "a stripe's scores fit");

typedef struct picker {
    const ldx_points *points;
    uint32_t *picks, *order;
    bench **benches;
} picker;

/* A group being cut. */
typedef struct cut {
    const picker *picker;
    group whole;
    size_t leaders, fanout;
    const ldx_byte_panel *panel;
    uint16_t *choices; /* [member][fanout] */
    uint32_t *members; /* by leader */
    uint8_t *places;
    size_t *ends;
    size_t worker; /* below the top, one worker does it all */
} cut;

size_t ldx_leaf_worker_bytes(size_t dimension) {
    return sizeof(bench) + MOST_LEADERS * ldx_byte_row_length(dimension);
}

static void pack_panel(const ldx_points *points, const uint32_t *members, size_t count,
                       bench *own) {
    ldx_code_prefetch(&points->codes, members, count);
    ldx_code_panel_pack(&points->codes, points->shape.dimension, members, count, &own->columns);
}

static uint32_t *picks_in(const picker *self, const group *leaf, size_t member) {
    return self->picks + (size_t)leaf->members[member] * LDX_PICK_WORDS + 1 + leaf->places[member];
}

static void add_picks(const picker *self, const group *leaf, size_t member,
                      const uint16_t *picked) {
    uint32_t *picks = picks_in(self, leaf, member);
    for (size_t at = 0; at < leaf->picks && picked[at] != LDX_NO_PICK; at++)
        picks[at] = leaf->members[picked[at]] + 1;
}

/* Each pick strikes out the members that it is much nearer to, so picks spread in all directions
 * and reach beyond a tight cluster. */
static void pick_in_leaf(const picker *self, const group *leaf, bench *own) {
    pack_panel(self->points, leaf->members, leaf->count, own);
    const ldx_byte_panel *panel = &own->columns.panel;
    for (size_t first = 0; first < leaf->count; first += STRIPE_ROWS)
        ldx_code_panel_scores(&self->points->codes, leaf->members + first,
                              LDX_MIN(leaf->count - first, STRIPE_ROWS), panel,
                              own->scores + first * panel->columns);
    ldx_score_square square = {own->scores, panel->biases, leaf->count, panel->columns};
    for (size_t first = 0; first < leaf->count; first += LDX_PICKERS) {
        for (size_t member = first; member < LDX_MIN(first + LDX_PICKERS, leaf->count); member++)
            ldx_prefetch(picks_in(self, leaf, member), leaf->picks * sizeof(uint32_t));
        ldx_kernels()->pick_apart(&square, first, self->points->shape.alpha, leaf->picks,
                                  own->picked + first * leaf->picks);
    }
    for (size_t member = 0; member < leaf->count; member++)
        add_picks(self, leaf, member, own->picked + member * leaf->picks);
}

static ldx_status choose_leaders(ldx_context *ctx, void *payload, size_t stripe, size_t worker) {
    const cut *self = payload;
    size_t first = stripe * STRIPE_ROWS, count = LDX_MIN(self->whole.count - first, STRIPE_ROWS);
    float *scores = self->picker->benches[worker]->scores;
    uint16_t *choices = self->choices + first * self->fanout;
    const ldx_code_rows *codes = &self->picker->points->codes;
    ldx_code_prefetch(codes, self->whole.members + first, count);
    ldx_code_panel_scores(codes, self->whole.members + first, count, self->panel, scores);
    size_t columns = self->panel->columns;
    for (size_t taken = 0; taken < self->fanout; taken++) {
        uint32_t nearest[STRIPE_ROWS];
        ldx_kernels()->least_of_rows(scores, count, columns, nearest);
        for (size_t row = 0; row < count; row++) {
            size_t leader = LDX_MIN(nearest[row], self->leaders - 1);
            choices[row * self->fanout + taken] = (uint16_t)leader;
            scores[row * columns + leader] = INFINITY;
        }
    }
    return ldx_poll(ctx);
}

static ldx_status pick_in_group(ldx_context *ctx, const picker *self, group whole, size_t worker);

static ldx_status pick_under_leader(ldx_context *ctx, void *payload, size_t leader, size_t worker) {
    const cut *self = payload;
    size_t first = leader ? self->ends[leader - 1] : 0;
    group part = {self->members + first,
                  self->places + first,
                  self->ends[leader] - first,
                  self->whole.depth + 1,
                  self->whole.picks / self->fanout,
                  ldx_mix(self->whole.seed + leader + 1)};
    LDX_TRY(pick_in_group(ctx, self->picker, part, worker));
    return ldx_progress_advance(ctx,
                                ldx_progress_part(self->whole.progress, first, self->ends[leader],
                                                  self->whole.count * self->fanout));
}

static ldx_status run_items(ldx_context *ctx, cut *self, size_t count, ldx_item_fn run) {
    if (self->whole.depth == 0)
        return ldx_parallel_within(ctx, self->picker->points->workers, count, run, self);
    for (size_t item = 0; item < count; item++)
        LDX_TRY(run(ctx, self, item, self->worker));
    return LDX_OK;
}

static void sort_by_leader(cut *self) {
    size_t choices = self->whole.count * self->fanout;
    for (size_t at = 0; at < choices; at++)
        self->ends[self->choices[at] + 1]++;
    for (size_t leader = 1; leader < self->leaders; leader++)
        self->ends[leader] += self->ends[leader - 1];
    size_t share = self->whole.picks / self->fanout;
    for (size_t member = 0, at = 0; member < self->whole.count; member++) {
        for (size_t taken = 0; taken < self->fanout; taken++) {
            size_t to = self->ends[self->choices[at++]]++;
            self->members[to] = self->whole.members[member];
            self->places[to] = (uint8_t)(self->whole.places[member] + taken * share);
        }
    }
}

/* Each member under its nearest leader. */
static void write_order(const cut *self) {
    size_t starts[MOST_LEADERS + 1] = {0};
    for (size_t member = 0; member < self->whole.count; member++)
        starts[self->choices[member * self->fanout] + 1]++;
    for (size_t leader = 1; leader < self->leaders; leader++)
        starts[leader] += starts[leader - 1];
    for (uint32_t member = 0; member < self->whole.count; member++)
        self->picker->order[starts[self->choices[member * self->fanout]]++] = member;
}

static ldx_status run_cut(ldx_context *ctx, cut *self) {
    uint32_t leaders[MOST_LEADERS];
    uint64_t state = self->whole.seed;
    size_t count = self->whole.count, step = count / self->leaders;
    for (size_t at = 0; at < self->leaders; at++)
        leaders[at] =
            self->whole.members[at * count / self->leaders + ldx_random_next(&state) % step];
    bench *own = self->picker->benches[self->worker];
    pack_panel(self->picker->points, leaders, self->leaders, own);
    self->panel = &own->columns.panel;
    LDX_TRY(run_items(ctx, self, ldx_divide_up(count, STRIPE_ROWS), choose_leaders));
    sort_by_leader(self);
    if (self->whole.depth == 0)
        write_order(self);
    return run_items(ctx, self, self->leaders, pick_under_leader);
}

static ldx_status cut_group(ldx_context *ctx, const picker *self, group whole, size_t worker) {
    static const struct {
        size_t fanout, rows_per_leader;
    } depths[] = {{8, 128}, {3, 64}, {1, 128}};
    size_t depth = LDX_MIN(whole.depth, LDX_COUNT_OF(depths) - 1), fanout = depths[depth].fanout;
    size_t leaders = LDX_MAX(whole.count / depths[depth].rows_per_leader, 3 * fanout);
    cut work = {self, whole, LDX_MIN(leaders, MOST_LEADERS), fanout, .worker = worker};
    work.choices = ldx_alloc(ctx, whole.count * fanout, sizeof *work.choices);
    work.members = ldx_alloc(ctx, whole.count * fanout, sizeof *work.members);
    work.places = ldx_alloc(ctx, whole.count, fanout);
    work.ends = ldx_alloc_zeroed(ctx, work.leaders + 1, sizeof *work.ends);
    ldx_status status = work.choices && work.members && work.places && work.ends
                            ? run_cut(ctx, &work)
                            : LDX_NO_MEMORY;
    ldx_free(work.choices);
    ldx_free(work.members);
    ldx_free(work.places);
    ldx_free(work.ends);
    return status;
}

static ldx_status pick_in_group(ldx_context *ctx, const picker *self, group whole, size_t worker) {
    if (whole.count > LDX_MOST_LEAF_ROWS && whole.depth < MOST_DEPTH)
        return cut_group(ctx, self, whole, worker);
    /* Points that leaders cannot tell apart are cut as they come. */
    for (size_t first = 0; first < whole.count; first += LDX_MOST_LEAF_ROWS) {
        group leaf = {whole.members + first, whole.places + first,
                      LDX_MIN(whole.count - first, LDX_MOST_LEAF_ROWS), .picks = whole.picks};
        pick_in_leaf(self, &leaf, self->benches[worker]);
    }
    return ldx_progress_advance(ctx, whole.progress);
}

static ldx_status pick_in_all(ldx_context *ctx, ldx_arena *arena, picker *self) {
    const ldx_points *points = self->points;
    uint32_t *all = ldx_arena_alloc(ctx, arena, points->count, sizeof *all);
    uint8_t *places = ldx_arena_alloc(ctx, arena, points->count, 1);
    self->benches = ldx_arena_alloc(ctx, arena, points->workers, sizeof(bench *));
    if (!all || !places || !self->benches)
        return LDX_NO_MEMORY;
    for (size_t point = 0; point < points->count; point++)
        all[point] = self->order[point] = (uint32_t)point;
    for (size_t worker = 0; worker < points->workers; worker++) {
        size_t columns = ldx_round_up(LDX_MIN(points->count, MOST_LEADERS), LDX_BYTE_PANEL_WIDTH);
        bench *own = self->benches[worker] = ldx_arena_alloc_aligned(ctx, arena, 1, sizeof *own);
        if (!own || !(own->columns.values = ldx_arena_alloc_aligned(
                          ctx, arena, columns, ldx_byte_row_length(points->shape.dimension))))
            return LDX_NO_MEMORY;
    }
    group whole = {
        all, places, points->count, 0, LDX_MOST_PICKS, points->seed, points->progress / 2};
    return pick_in_group(ctx, self, whole, 0);
}

ldx_status ldx_pick_in_leaves(ldx_context *ctx, const ldx_points *points, uint32_t *picks,
                              uint32_t *order) {
    ldx_arena arena = {0};
    ldx_status status = pick_in_all(ctx, &arena, &(picker){points, picks, order});
    ldx_arena_release(&arena);
    return status;
}
