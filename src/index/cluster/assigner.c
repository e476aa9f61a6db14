#include "index/cluster/assigner.h"

#include "base/memory.h"
#include "base/pool.h"
#include "index/cluster/select.h"

#include <string.h>

enum {
    CHUNK_ROWS = 512,
    TILE_ROWS = 3 * LDX_MARKED_ROWS,
    TILE_COLUMNS = 256,
    ROWS_PER_ITEM = 4 * CHUNK_ROWS
};

static ldx_status pack_group(ldx_context *ctx, ldx_arena *arena, const ldx_clustering *clustering,
                             const float *centre, ldx_panel_score score,
                             ldx_centroid_group *group) {
    size_t dimension = clustering->dimension;
    float *gathered = NULL;
    if (clustering->numbers &&
        !(gathered = ldx_alloc(ctx, group->count, dimension * sizeof(float))))
        return LDX_NO_MEMORY;
    for (size_t at = 0; gathered && at < group->count; at++)
        memcpy(gathered + at * dimension,
               clustering->centroids + clustering->numbers[group->first + at] * dimension,
               dimension * sizeof(float));
    ldx_status status = ldx_byte_panel_pack(
        ctx, arena, gathered ? gathered : clustering->centroids + group->first * dimension,
        group->count, dimension, centre, score, &group->panel);
    ldx_free(gathered);
    return status;
}

ldx_status ldx_assigner_init(ldx_context *ctx, ldx_arena *arena, const ldx_clustering *clustering,
                             const float *centre, ldx_panel_score score, ldx_assigner *assigner) {
    size_t groups = LDX_MAX(clustering->group_count, 1);
    *assigner = (ldx_assigner){.group_count = groups, .numbers = clustering->numbers};
    assigner->groups = ldx_arena_alloc(ctx, arena, groups, sizeof *assigner->groups);
    if (!assigner->groups)
        return LDX_NO_MEMORY;
    uint32_t first = 0;
    for (size_t at = 0; at < groups; at++) {
        ldx_centroid_group *group = &assigner->groups[at];
        group->first = first;
        first = groups > 1 ? clustering->group_ends[at] : (uint32_t)clustering->count;
        group->count = first - group->first;
        LDX_TRY(pack_group(ctx, arena, clustering, centre, score, group));
    }
    if (groups == 1)
        return LDX_OK;
    return ldx_byte_panel_pack(ctx, arena, clustering->group_centres, groups, clustering->dimension,
                               centre, score, &assigner->centres);
}

typedef struct chunk {
    ldx_byte_rows rows;
    int64_t best[CHUNK_ROWS];                           /* a score's rank, then its centroid */
    uint64_t members[LDX_MOST_GROUPS][CHUNK_ROWS / 64]; /* the rows that try each group */
    _Alignas(64) float scores[TILE_ROWS * TILE_COLUMNS];
} chunk;

/* In few dimensions, further groups gain about a thousandth of recall. */
static size_t groups_to_try(const ldx_assigner *assigner) {
    enum { FEW_DIMENSIONS = 128, MOST_IN_FEW_DIMENSIONS = 6 };
    size_t most =
        assigner->centres.length <= FEW_DIMENSIONS ? MOST_IN_FEW_DIMENSIONS : LDX_MOST_MARKS;
    return LDX_MIN(LDX_MIN(4 + assigner->group_count / 16, most), assigner->group_count);
}

static void choose_groups(const ldx_assigner *assigner, chunk *work) {
    const ldx_kernel_table *kernels = ldx_kernels();
    size_t groups = assigner->group_count, columns = assigner->centres.columns;
    size_t tried = groups_to_try(assigner);
    memset(work->members, 0, groups * sizeof *work->members);
    for (size_t first = 0; first < work->rows.count; first += TILE_ROWS) {
        ldx_byte_rows tile = ldx_byte_rows_slice(work->rows, first, TILE_ROWS);
        kernels->byte_panel_scores(tile.bytes, tile.scales, tile.count, &assigner->centres,
                                   work->scores);
        memset(work->scores + tile.count * columns, 0,
               (TILE_ROWS - tile.count) * columns * sizeof(float));
        for (size_t row = first; row < first + tile.count; row += LDX_MARKED_ROWS) {
            uint16_t marks[LDX_MOST_GROUPS];
            kernels->mark_least(work->scores + (row - first) * columns, columns, tried, marks);
            for (size_t group = 0; group < groups; group++)
                work->members[group][row / 64] |= (uint64_t)marks[group] << row % 64;
        }
    }
}

static void try_tile(const ldx_centroid_group *group, const uint32_t *rows, size_t count,
                     chunk *work) {
    const ldx_kernel_table *kernels = ldx_kernels();
    const uint8_t *bytes[TILE_ROWS];
    float scales[TILE_ROWS];
    uint32_t places[TILE_ROWS];
    for (size_t i = 0; i < count; i++) {
        bytes[i] = work->rows.bytes[rows[i]];
        scales[i] = work->rows.scales[rows[i]];
    }
    for (size_t first = 0; first < group->count; first += TILE_COLUMNS) {
        ldx_byte_panel panel = ldx_byte_panel_slice(group->panel, first, TILE_COLUMNS);
        kernels->byte_panel_scores(bytes, scales, count, &panel, work->scores);
        kernels->least_of_rows(work->scores, count, panel.columns, places);
        for (size_t i = 0; i < count; i++) {
            int64_t rank = ldx_rank_of(work->scores[i * panel.columns + places[i]]);
            size_t centroid = group->first + LDX_MIN(first + places[i], group->count - 1);
            int64_t key = rank * ((int64_t)1 << 32) + (int64_t)centroid;
            work->best[rows[i]] = LDX_MIN(key, work->best[rows[i]]);
        }
    }
}

static void try_group(const ldx_assigner *assigner, size_t group, chunk *work) {
    uint32_t rows[CHUNK_ROWS];
    size_t count = 0;
    for (uint32_t word = 0; word < CHUNK_ROWS / 64; word++)
        for (uint64_t bits = work->members[group][word]; bits; bits &= bits - 1)
            rows[count++] = 64 * word + (uint32_t)__builtin_ctzll(bits);
    while (count > 0 && rows[count - 1] >= work->rows.count)
        count--;
    for (size_t first = 0; first < count; first += TILE_ROWS)
        try_tile(&assigner->groups[group], rows + first, LDX_MIN(count - first, TILE_ROWS), work);
}

void ldx_assign(const ldx_assigner *assigner, ldx_byte_rows rows, uint32_t *nearest) {
    chunk work;
    for (size_t first = 0; first < rows.count; first += CHUNK_ROWS) {
        work.rows = ldx_byte_rows_slice(rows, first, CHUNK_ROWS);
        for (size_t row = 0; row < work.rows.count; row++)
            work.best[row] = (int64_t)INT32_MAX << 32;
        if (assigner->group_count > 1)
            choose_groups(assigner, &work);
        else
            memset(work.members, 0xFF, sizeof *work.members);
        for (size_t group = 0; group < assigner->group_count; group++)
            try_group(assigner, group, &work);
        for (size_t row = 0; row < work.rows.count; row++) {
            uint32_t place = (uint32_t)work.best[row];
            nearest[first + row] = assigner->numbers ? assigner->numbers[place] : place;
        }
    }
}

typedef struct assignment {
    ldx_assigner assigner;
    ldx_byte_rows rows;
    uint32_t *nearest;
} assignment;

static ldx_status assign_item(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)ctx;
    (void)worker;
    const assignment *work = payload;
    size_t first = item * ROWS_PER_ITEM;
    ldx_assign(&work->assigner, ldx_byte_rows_slice(work->rows, first, ROWS_PER_ITEM),
               work->nearest + first);
    return LDX_OK;
}

ldx_status ldx_assign_in_parallel(ldx_context *ctx, ldx_byte_rows rows,
                                  const ldx_clustering *clustering, uint32_t *nearest) {
    ldx_arena arena = {0};
    assignment work = {.rows = rows, .nearest = nearest};
    ldx_status status =
        ldx_assigner_init(ctx, &arena, clustering, NULL, LDX_SCORE_DISTANCE, &work.assigner);
    if (status == LDX_OK)
        status =
            ldx_parallel_for(ctx, ldx_divide_up(rows.count, ROWS_PER_ITEM), assign_item, &work);
    ldx_arena_release(&arena);
    return status;
}
