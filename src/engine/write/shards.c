/* Cuts rows into the pieces that a catalog allows, then splits the pieces evenly by bytes. */
#include "engine/write/shards.h"

#include "base/memory.h"

/* A run of rows that may be one segment, and the number of shards that it is to give. */
typedef struct piece {
    ldx_range rows;
    double bytes;
    uint64_t shards;
    uint64_t most_shards;
} piece;

typedef struct cutter {
    const ldx_snapshot *snapshot;
    const ldx_rowset *live;
    bool splits_parts;
    uint64_t most_rows;
    double *bytes_before; /* each part, and the end */
    ldx_buffer ranges;    /* of ldx_range */
    ldx_buffer pieces;    /* of piece */
} cutter;

static ldx_status sum_part_bytes(ldx_context *ctx, cutter *state) {
    const ldx_snapshot *snapshot = state->snapshot;
    state->bytes_before = ldx_alloc_zeroed(ctx, snapshot->part_count + 1, sizeof(double));
    if (!state->bytes_before)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < snapshot->part_count; at++)
        state->bytes_before[at + 1] =
            state->bytes_before[at] + (double)LDX_MAX(snapshot->parts[at].bytes, 1);
    return LDX_OK;
}

static double bytes_before(const cutter *state, uint64_t position) {
    if (position >= state->snapshot->rows)
        return state->bytes_before[state->snapshot->part_count];
    size_t at = ldx_snapshot_part_at(state->snapshot, position);
    ldx_range rows = state->snapshot->parts[at].rows;
    double share = (double)(position - rows.first) / (double)rows.count;
    return state->bytes_before[at] +
           share * (state->bytes_before[at + 1] - state->bytes_before[at]);
}

static double bytes_of(const cutter *state, ldx_range rows) {
    return bytes_before(state, ldx_range_end(rows)) - bytes_before(state, rows.first);
}

static ldx_status find_pieces(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *rows,
                              cutter *state) {
    ldx_catalog *catalog = recipe->catalog;
    for (ldx_range run = {0}; ldx_rowset_next_run(rows, rows->size, &run);)
        if (ldx_rowset_count_in(state->live, run) > 0)
            LDX_TRY(catalog->ops->cut(ctx, catalog, recipe->column, run, recipe->shard_rows,
                                      &state->ranges));
    const ldx_range *ranges = LDX_BUFFER_ITEMS(&state->ranges, const ldx_range);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->ranges, ldx_range); at++) {
        ldx_range range = ranges[at];
        size_t parts = ldx_snapshot_part_at(state->snapshot, ldx_range_end(range) - 1) -
                       ldx_snapshot_part_at(state->snapshot, range.first) + 1;
        piece found = {.rows = range,
                       .bytes = bytes_of(state, range),
                       .shards = 0,
                       .most_shards = state->splits_parts ? range.count : parts};
        found.shards = LDX_MIN(ldx_divide_up(range.count, state->most_rows), found.most_shards);
        if (ldx_rowset_count_in(state->live, range) > 0)
            LDX_TRY(ldx_buffer_append(ctx, &state->pieces, &found, sizeof found));
    }
    return LDX_OK;
}

/* Gives each further shard to the piece whose shards are the largest. */
static ldx_status share_out(ldx_context *ctx, piece *pieces, size_t count, uint64_t wanted) {
    uint64_t given = 0;
    for (size_t at = 0; at < count; at++)
        given += pieces[at].shards;
    for (; given < wanted; given++) {
        piece *largest = NULL;
        for (piece *next = pieces; next < pieces + count; next++)
            if (next->shards < next->most_shards &&
                (!largest ||
                 next->bytes * (double)largest->shards > largest->bytes * (double)next->shards))
                largest = next;
        if (!largest)
            break;
        largest->shards++;
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

/* Moves `end` to a boundary between parts, leaving a part for each of the shards that follow. */
static uint64_t align_to_part(const cutter *state, ldx_range rest, uint64_t shards, uint64_t end) {
    const ldx_snapshot *snapshot = state->snapshot;
    size_t first = ldx_snapshot_part_at(snapshot, rest.first);
    size_t last = ldx_snapshot_part_at(snapshot, ldx_range_end(rest) - 1);
    size_t at = ldx_snapshot_part_at(snapshot, end - 1);
    ldx_range rows = snapshot->parts[at].rows;
    bool takes_it = end - rows.first >= ldx_range_end(rows) - end &&
                    ldx_range_end(rows) - rest.first <= state->most_rows;
    if (at > first && !takes_it)
        at--;
    if (last - first >= shards - 1)
        at = LDX_MIN(at, last - (shards - 1));
    return LDX_MIN(ldx_range_end(snapshot->parts[at].rows), ldx_range_end(rest));
}

/* Where the first of `shards` equal shards of `rest` ends. */
static uint64_t first_shard_end(const cutter *state, ldx_range rest, uint64_t shards) {
    double goal = bytes_before(state, rest.first) + bytes_of(state, rest) / (double)shards;
    uint64_t low = rest.first + 1;
    uint64_t high = rest.first + LDX_MIN(rest.count - (shards - 1), state->most_rows);
    while (shards > 1 && low < high) {
        uint64_t middle = low + (high - low) / 2;
        /* Half a row's grace, lest rounding move an even cut. */
        if (bytes_before(state, middle) + bytes_before(state, middle + 1) >= 2 * goal)
            high = middle;
        else
            low = middle + 1;
    }
    return state->splits_parts ? high : align_to_part(state, rest, shards, high);
}

static ldx_status split_piece(ldx_context *ctx, const cutter *state, const piece *whole,
                              ldx_buffer *shards) {
    ldx_range rest = whole->rows;
    for (uint64_t left = whole->shards; rest.count > 0; left = LDX_MAX(left - 1, 1)) {
        ldx_range rows = {.first = rest.first,
                          .count =
                              first_shard_end(state, rest, LDX_MIN(left, rest.count)) - rest.first};
        ldx_shard shard = {.rows = rows, .bytes = (uint64_t)bytes_of(state, rows)};
        if (ldx_rowset_count_in(state->live, rows) > 0)
            LDX_TRY(ldx_buffer_append(ctx, shards, &shard, sizeof shard));
        rest = (ldx_range){.first = ldx_range_end(rows), .count = rest.count - rows.count};
    }
    return LDX_OK;
}

static ldx_status cut_shards(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *rows,
                             uint64_t wanted, cutter *state, ldx_buffer *shards) {
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &state->live));
    LDX_TRY(sum_part_bytes(ctx, state));
    state->most_rows = LDX_MAX(rows->size, 1);
    if (recipe->shard_rows == 0)
        LDX_TRY(ldx_recipe_most_rows(ctx, recipe, state->most_rows, LDX_SEGMENT_BYTES_LIMIT,
                                     &state->most_rows));
    LDX_TRY(find_pieces(ctx, recipe, rows, state));
    piece *pieces = LDX_BUFFER_ITEMS(&state->pieces, piece);
    size_t count = LDX_BUFFER_COUNT(&state->pieces, piece);
    if (recipe->shard_rows == 0)
        LDX_TRY(share_out(ctx, pieces, count, wanted));
    for (size_t at = 0; at < count; at++)
        LDX_TRY(split_piece(ctx, state, &pieces[at], shards));
    return LDX_OK;
}

ldx_status ldx_cut_shards(ldx_context *ctx, const ldx_recipe *recipe, const ldx_rowset *rows,
                          uint64_t wanted, ldx_buffer *shards) {
    cutter state = {.snapshot = recipe->view->snapshot,
                    .splits_parts = recipe->catalog->splits_parts};
    ldx_status status = cut_shards(ctx, recipe, rows, wanted, &state, shards);
    ldx_free(state.bytes_before);
    ldx_buffer_release(&state.ranges);
    ldx_buffer_release(&state.pieces);
    return status;
}
