/* A vector's slack is how far its bytes may lie from it. By the triangle inequality, the bytes of a
 * row and a query are no farther apart than the vectors are, plus both slacks. Cosine is the same
 * on unit vectors, and a dot product is off by at most each slack times the other's length. */
#include "index/screen.h"

#include "base/call.h"
#include "index/cluster/sample.h"
#include "index/source.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { PANEL_QUERIES = 128, BLOCK_ROWS = 384, TILE_ROWS = 24 };

/* Between these, squares and their sums neither overflow nor lose anything that counts. */
#define LEAST_SQUARE 1e-24f
#define MOST_SQUARE 1e18f

/* Upper bounds, for one vector or for all rows of a block. */
typedef struct extent {
    float length, slack;
} extent;

/* A worker's rows as bytes. Their `squares` are those of the rounded rows. */
typedef struct row_block {
    ldx_byte_batch rows;
    size_t first, count;
    extent most;
    float *spare;
} row_block;

struct ldx_screen {
    ldx_metric metric;
    size_t count, dimension, block_rows;
    float error; /* of any float sum here, relative to its terms */
    float *centre;
    ldx_byte_panel *panels;
    extent *queries;
    row_block *blocks;
};

/* False for a vector too long to be screened, in whose place `out` has zeros. */
static bool to_screen_space(const ldx_screen *screen, const float *vector, float *out) {
    size_t dimension = screen->dimension;
    if (screen->metric == LDX_METRIC_COSINE) {
        ldx_normalise(vector, dimension, out);
        vector = out;
    } else if (!(ldx_kernels()->dot(vector, vector, dimension) < MOST_SQUARE)) {
        memset(out, 0, dimension * sizeof *out);
        return false;
    }
    ldx_kernels()->scale_subtract(vector, 1, screen->centre, dimension, out);
    return true;
}

/* Any point serves. One among the queries keeps the slacks small for the rows that are near them,
 * but near is not what a dot product asks for. */
static void find_centre(ldx_screen *screen, const float *queries, float *centre, float *spare) {
    size_t taken = screen->metric == LDX_METRIC_DOT ? 0 : LDX_MIN(screen->count, 64);
    for (size_t at = 0; at < taken; at++) {
        to_screen_space(screen, queries + at * screen->count / taken * screen->dimension, spare);
        for (size_t i = 0; i < screen->dimension; i++)
            centre[i] += spare[i] / (float)taken;
    }
    screen->centre = centre;
}

static extent extent_of(const ldx_screen *screen, float square, float slack) {
    float length = sqrtf(square + LEAST_SQUARE) * (1 + screen->error);
    slack += screen->error * (length + slack);
    return (extent){length + slack, slack};
}

static ldx_status pack_queries(ldx_context *ctx, ldx_arena *arena, ldx_screen *screen,
                               const float *queries, size_t first, float *spare) {
    size_t dimension = screen->dimension, count = LDX_MIN(screen->count - first, PANEL_QUERIES);
    bool by_dot = screen->metric == LDX_METRIC_DOT, is_screened[PANEL_QUERIES];
    for (size_t j = 0; j < count; j++)
        is_screened[j] =
            to_screen_space(screen, queries + (first + j) * dimension, spare + j * dimension);
    ldx_byte_panel *panel = &screen->panels[first / PANEL_QUERIES];
    LDX_TRY(ldx_byte_panel_pack(ctx, arena, spare, count, dimension, NULL,
                                by_dot ? LDX_SCORE_NEGATED_DOT : LDX_SCORE_DISTANCE, panel));
    for (size_t j = 0; j < count; j++, spare += dimension) {
        /* Each value is within half a step, and a distance's scale is twice the step. */
        float slack = -panel->scales[j] * (by_dot ? 0.501f : 0.251f) * sqrtf((float)dimension);
        screen->queries[first + j] = extent_of(screen, ldx_kernels()->dot(spare, spare, dimension),
                                               is_screened[j] ? slack : INFINITY);
    }
    return LDX_OK;
}

ldx_status ldx_screen_new(ldx_context *ctx, ldx_arena *arena, ldx_metric metric,
                          const float *queries, size_t count, size_t dimension, size_t workers,
                          ldx_screen **made) {
    size_t row_bytes = dimension * sizeof(float);
    ldx_screen *screen = *made = ldx_arena_alloc(ctx, arena, 1, sizeof *screen);
    float *centre = ldx_arena_alloc(ctx, arena, 1 + LDX_MIN(count, PANEL_QUERIES), row_bytes);
    if (!screen || !centre)
        return LDX_NO_MEMORY;
    *screen = (ldx_screen){
        metric,
        count,
        dimension,
        LDX_MIN(LDX_BATCH_BYTES / row_bytes, BLOCK_ROWS),
        FLT_EPSILON * (float)(dimension + 16),
        .panels = ldx_arena_alloc(ctx, arena, count / PANEL_QUERIES + 1, sizeof(ldx_byte_panel)),
        .queries = ldx_arena_alloc(ctx, arena, count, sizeof(extent)),
        .blocks = ldx_arena_alloc(ctx, arena, workers, sizeof(row_block))};
    if (!screen->panels || !screen->queries || !screen->blocks)
        return LDX_NO_MEMORY;
    for (row_block *own = screen->blocks; own < screen->blocks + workers; own++) {
        LDX_TRY(ldx_byte_batch_init(ctx, arena, screen->block_rows, dimension, &own->rows));
        if (!(own->spare = ldx_arena_alloc(ctx, arena, 1, row_bytes)))
            return LDX_NO_MEMORY;
    }
    find_centre(screen, queries, centre, centre + dimension);
    for (size_t first = 0; first < count; first += PANEL_QUERIES)
        LDX_TRY(pack_queries(ctx, arena, screen, queries, first, centre + dimension));
    return LDX_OK;
}

static void round_rows(const ldx_screen *screen, const float *vectors, row_block *block) {
    size_t dimension = screen->dimension;
    ldx_byte_batch *rows = &block->rows;
    float *exact = rows->centred;
    float weight = screen->metric == LDX_METRIC_DOT ? 0 : 1 - 2 * screen->error;
    ldx_rounding most = {0};
    for (size_t row = 0; row < block->count; row++) {
        bool is_screened = to_screen_space(screen, vectors + row * dimension, exact);
        rows->scales[row] = ldx_byte_row_from(exact, NULL, dimension, exact, rows->bytes[row]);
        ldx_rounding own = ldx_byte_row_rounding(rows->bytes[row], rows->scales[row], exact,
                                                 dimension, block->spare);
        most = (ldx_rounding){LDX_MAX(most.square, own.square), LDX_MAX(most.error, own.error)};
        rows->squares[row] = is_screened ? weight * own.square : -INFINITY;
    }
    block->most = extent_of(screen, most.square, sqrtf(most.error + LEAST_SQUARE));
}

/* The most that a row's score plus its square can be, if the row is within the query's limit. */
static float threshold_of(const ldx_screen *screen, const ldx_screen_client *client, size_t query,
                          extent rows) {
    extent own = screen->queries[query];
    float limit = atomic_load_explicit(&client->limits[query], memory_order_relaxed);
    float error = screen->error;
    if (!isfinite(limit) || !isfinite(own.slack))
        return INFINITY;
    if (screen->metric == LDX_METRIC_DOT)
        return limit + 4 * FLT_EPSILON * fabsf(limit) + rows.slack * own.length +
               rows.length * own.slack;
    float radius = screen->metric == LDX_METRIC_COSINE ? sqrtf(2 * (limit + 2 * error)) + 2 * error
                                                       : sqrtf(limit + LEAST_SQUARE);
    radius += own.slack + rows.slack;
    return radius * radius * (1 + 2 * error) + 2 * error * own.length * own.length;
}

static void screen_block(const ldx_screen *screen, const row_block *block, size_t first_query,
                         const ldx_screen_client *client) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const ldx_byte_panel *panel = &screen->panels[first_query / PANEL_QUERIES];
    size_t queries = LDX_MIN(screen->count - first_query, PANEL_QUERIES);
    _Alignas(64) float thresholds[PANEL_QUERIES], scores[TILE_ROWS * PANEL_QUERIES];
    for (size_t j = 0; j < queries; j++)
        thresholds[j] = threshold_of(screen, client, first_query + j, block->most);
    for (size_t first = 0; first < block->count; first += TILE_ROWS) {
        size_t count = LDX_MIN(block->count - first, TILE_ROWS);
        kernels->byte_panel_scores((const uint8_t *const *)block->rows.bytes + first,
                                   block->rows.scales + first, count, panel, scores);
        for (size_t row = first; row < first + count; row++) {
            uint32_t passed[PANEL_QUERIES];
            size_t found = kernels->find_within(scores + (row - first) * panel->columns, thresholds,
                                                queries, -block->rows.squares[row], passed);
            for (const uint32_t *j = passed; j < passed + found; j++) {
                client->measure(client->payload, first_query + *j, block->first + row);
                thresholds[*j] = threshold_of(screen, client, first_query + *j, block->most);
            }
        }
    }
}

ldx_status ldx_screen_rows(ldx_context *ctx, ldx_screen *screen, size_t worker,
                           const float *vectors, size_t count, const ldx_screen_client *client) {
    row_block block = screen->blocks[worker];
    for (block.first = 0; block.first < count; block.first += block.count) {
        block.count = LDX_MIN(count - block.first, screen->block_rows);
        round_rows(screen, vectors + block.first * screen->dimension, &block);
        for (size_t query = 0; query < screen->count; query += PANEL_QUERIES)
            screen_block(screen, &block, query, client);
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}
