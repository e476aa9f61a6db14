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

enum { MOST_LEADERS = 1024, STRIPE_ROWS = 96, MOST_DEPTH = 16 };

typedef struct group {
    const uint32_t *members;
    size_t count;
    size_t depth;
    size_t picks; /* that each member may make in it */
    uint64_t seed;
    uint64_t progress; /* to report; only the group of all has any */
} group;

/* One worker's room: a panel of leaders or of a leaf, and scores against it. */
typedef struct bench {
    ldx_byte_panel panel;
    int8_t *values;
    int32_t starts[MOST_LEADERS];
    float scales[MOST_LEADERS], biases[MOST_LEADERS];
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
    size_t *ends;
    size_t worker; /* below the top, one worker does it all */
} cut;

size_t ldx_leaf_worker_bytes(size_t dimension) {
    return sizeof(bench) + MOST_LEADERS * ldx_byte_row_length(dimension);
}

static void pack_panel(const ldx_points *points, const uint32_t *members, size_t count,
                       bench *own) {
    const size_t width = LDX_BYTE_PANEL_WIDTH,
                 length = ldx_byte_row_length(points->shape.dimension);
    const ldx_code_rows *codes = &points->codes;
    for (size_t column = 0; column < count; column++) {
        if (column + 4 < count)
            ldx_prefetch(ldx_code_record(codes, members[column + 4]), codes->stride);
        const uint8_t *row = ldx_code_record(codes, members[column]);
        int8_t *to = own->values + column / width * width * length + column % width * 4;
        for (size_t i = 0; i < length; i += 4) {
            uint32_t four;
            memcpy(&four, row + i, sizeof four);
            four = (four + 0x40404040u) ^ 0x80808080u; /* each byte less LDX_BYTE_ZERO */
            memcpy(to + i * width, &four, sizeof four);
        }
        const ldx_code_factors *factors = ldx_code_factors_of(codes, members[column]);
        own->starts[column] = -LDX_BYTE_ZERO * factors->sum;
        own->scales[column] = -2 * factors->scale;
        own->biases[column] = factors->square;
    }
    own->panel = (ldx_byte_panel){
        ldx_round_up(count, width), length, own->values, own->starts, own->scales, own->biases};
}

/* Squared distances, less each row's own square. */
static void score_stripe(const ldx_code_rows *codes, const uint32_t *members, size_t count,
                         const ldx_byte_panel *panel, float *scores) {
    const uint8_t *rows[STRIPE_ROWS];
    float scales[STRIPE_ROWS];
    for (size_t at = 0; at < count; at++) {
        rows[at] = ldx_code_record(codes, members[at]);
        ldx_prefetch(rows[at], codes->length);
        scales[at] = ldx_code_factors_of(codes, members[at])->scale;
    }
    ldx_kernels()->byte_panel_scores(rows, scales, count, panel, scores);
}

static void add_picks(const picker *self, const group *leaf, size_t member,
                      const uint16_t *picked) {
    size_t count = leaf->picks;
    while (count > 0 && picked[count - 1] == LDX_NO_PICK)
        count--;
    uint32_t *picks = self->picks + (size_t)leaf->members[member] * LDX_PICK_WORDS;
    picks += 1 + __atomic_fetch_add(picks, (uint32_t)count, __ATOMIC_RELAXED);
    for (size_t at = 0; at < count; at++)
        picks[at] = leaf->members[picked[at]];
}

/* Each pick strikes out the members that it is much nearer to, so picks spread in all directions
 * and reach beyond a tight cluster. */
static void pick_in_leaf(const picker *self, const group *leaf, bench *own) {
    pack_panel(self->points, leaf->members, leaf->count, own);
    for (size_t first = 0; first < leaf->count; first += STRIPE_ROWS)
        score_stripe(&self->points->codes, leaf->members + first,
                     LDX_MIN(leaf->count - first, STRIPE_ROWS), &own->panel,
                     own->scores + first * own->panel.columns);
    ldx_score_square square = {own->scores, own->biases, leaf->count, own->panel.columns};
    for (size_t first = 0; first < leaf->count; first += LDX_PICKERS) {
        for (size_t member = first; member < LDX_MIN(first + LDX_PICKERS, leaf->count); member++)
            ldx_prefetch(self->picks + (size_t)leaf->members[member] * LDX_PICK_WORDS,
                         LDX_PICK_WORDS * sizeof(uint32_t));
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
    uint16_t *choice = self->choices + first * self->fanout;
    score_stripe(&self->picker->points->codes, self->whole.members + first, count, self->panel,
                 scores);
    for (size_t row = 0; row < count; row++, scores += self->panel->columns) {
        for (size_t taken = 0; taken < self->fanout; taken++, choice++) {
            *choice = (uint16_t)ldx_kernels()->least(scores, self->leaders);
            scores[*choice] = INFINITY;
        }
    }
    return ldx_poll(ctx);
}

static ldx_status pick_in_group(ldx_context *ctx, const picker *self, group whole, size_t worker);

static ldx_status pick_under_leader(ldx_context *ctx, void *payload, size_t leader, size_t worker) {
    const cut *self = payload;
    size_t first = leader ? self->ends[leader - 1] : 0;
    group part = {self->members + first, self->ends[leader] - first, self->whole.depth + 1,
                  self->whole.picks / self->fanout, ldx_mix(self->whole.seed + leader + 1)};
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
    for (size_t member = 0, at = 0; member < self->whole.count; member++)
        for (size_t taken = 0; taken < self->fanout; taken++)
            self->members[self->ends[self->choices[at++]]++] = self->whole.members[member];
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
    self->panel = &own->panel;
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
    work.ends = ldx_alloc_zeroed(ctx, work.leaders + 1, sizeof *work.ends);
    ldx_status status =
        work.choices && work.members && work.ends ? run_cut(ctx, &work) : LDX_NO_MEMORY;
    ldx_free(work.choices);
    ldx_free(work.members);
    ldx_free(work.ends);
    return status;
}

static ldx_status pick_in_group(ldx_context *ctx, const picker *self, group whole, size_t worker) {
    if (whole.count > LDX_MOST_LEAF_ROWS && whole.depth < MOST_DEPTH)
        return cut_group(ctx, self, whole, worker);
    /* Points that leaders cannot tell apart are cut as they come. */
    for (size_t first = 0; first < whole.count; first += LDX_MOST_LEAF_ROWS) {
        group leaf = {whole.members + first, LDX_MIN(whole.count - first, LDX_MOST_LEAF_ROWS),
                      .picks = whole.picks};
        pick_in_leaf(self, &leaf, self->benches[worker]);
    }
    return ldx_progress_advance(ctx, whole.progress);
}

static ldx_status pick_in_all(ldx_context *ctx, ldx_arena *arena, picker *self) {
    const ldx_points *points = self->points;
    uint32_t *all = ldx_arena_alloc(ctx, arena, points->count, sizeof *all);
    self->benches = ldx_arena_alloc(ctx, arena, points->workers, sizeof(bench *));
    if (!all || !self->benches)
        return LDX_NO_MEMORY;
    for (size_t point = 0; point < points->count; point++)
        all[point] = self->order[point] = (uint32_t)point;
    for (size_t worker = 0; worker < points->workers; worker++) {
        size_t columns = ldx_round_up(LDX_MIN(points->count, MOST_LEADERS), LDX_BYTE_PANEL_WIDTH);
        bench *own = self->benches[worker] = ldx_arena_alloc_aligned(ctx, arena, 1, sizeof *own);
        if (!own || !(own->values = ldx_arena_alloc_aligned(
                          ctx, arena, columns, ldx_byte_row_length(points->shape.dimension))))
            return LDX_NO_MEMORY;
    }
    group whole = {all, points->count, 0, LDX_MOST_PICKS, points->seed, points->progress / 2};
    return pick_in_group(ctx, self, whole, 0);
}

ldx_status ldx_pick_in_leaves(ldx_context *ctx, const ldx_points *points, uint32_t *picks,
                              uint32_t *order) {
    ldx_arena arena = {0};
    ldx_status status = pick_in_all(ctx, &arena, &(picker){points, picks, order});
    ldx_arena_release(&arena);
    return status;
}
