#include "index/ivf/calibrate.h"

#include "base/memory.h"
#include "index/exact.h"

#include <string.h>

enum { KEPT = LDX_TRIAL_NEIGHBOURS, TILE_ROWS = 24 };

typedef struct neighbour {
    uint64_t id;
    float key; /* the distance by bytes, and later the index's estimate */
    float distance;
    uint32_t list;
} neighbour;

/* A heap by key, farthest first. */
typedef struct neighbours {
    size_t count;
    neighbour rows[KEPT];
} neighbours;

typedef struct observer {
    neighbours *of_query;
    float *limits; /* each heap's farthest key, once it is full */
} observer;

typedef struct sighting {
    neighbour *row;
    size_t query;
} sighting;

struct ldx_calibrator {
    const ldx_shared_model *shared;
    const ldx_coder *coder;
    ldx_metric metric;
    ldx_byte_panel panel;
    ldx_ivf_query *queries;
    sighting *sightings; /* the final neighbours, by list */
    uint32_t *starts;    /* of each list's sightings */
    ldx_arena arena;
    size_t workers;
    observer observers[];
};

static const float *query_vector(const ldx_calibrator *calibrator, size_t query) {
    return calibrator->shared->queries + query * calibrator->shared->clustering.dimension;
}

static ldx_status prepare_queries(ldx_context *ctx, ldx_calibrator *calibrator) {
    size_t count = calibrator->shared->query_count, size = ldx_ivf_query_bytes(calibrator->coder);
    calibrator->queries = ldx_arena_alloc(ctx, &calibrator->arena, count, sizeof(ldx_ivf_query));
    char *storage = ldx_arena_alloc_aligned(ctx, &calibrator->arena, count, size);
    float *scratch = ldx_arena_alloc(ctx, &calibrator->arena,
                                     ldx_coder_scratch_floats(calibrator->coder), sizeof(float));
    if (!calibrator->queries || !storage || !scratch)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < count; query++)
        calibrator->queries[query] = ldx_ivf_query_prepare(
            calibrator->coder, query_vector(calibrator, query), storage + query * size, scratch);
    return LDX_OK;
}

ldx_status ldx_calibrator_open(ldx_context *ctx, const ldx_shared_model *shared,
                               const ldx_coder *coder, size_t workers, ldx_calibrator **opened) {
    ldx_calibrator *calibrator = *opened =
        ldx_alloc_zeroed(ctx, 1, sizeof *calibrator + workers * sizeof(observer));
    if (!calibrator)
        return LDX_NO_MEMORY;
    /* Vectors are unit by now, so cosine ranks as L2 does. */
    bool by_dot = shared->model.shape.metric == LDX_METRIC_DOT;
    *calibrator = (ldx_calibrator){shared, coder, by_dot ? LDX_METRIC_DOT : LDX_METRIC_L2,
                                   .workers = workers};
    ldx_arena *arena = &calibrator->arena;
    LDX_TRY(ldx_byte_panel_pack(
        ctx, arena, shared->queries, shared->query_count, shared->clustering.dimension,
        shared->centre, by_dot ? LDX_SCORE_NEGATED_DOT : LDX_SCORE_DISTANCE, &calibrator->panel));
    for (observer *own = calibrator->observers; own < calibrator->observers + workers; own++) {
        own->of_query = ldx_arena_alloc(ctx, arena, shared->query_count, sizeof *own->of_query);
        own->limits = ldx_arena_alloc(ctx, arena, shared->query_count, sizeof *own->limits);
        if (!own->of_query || !own->limits)
            return LDX_NO_MEMORY;
        for (size_t query = 0; query < shared->query_count; query++)
            own->limits[query] = INFINITY;
    }
    return prepare_queries(ctx, calibrator);
}

void ldx_calibrator_close(ldx_calibrator *calibrator) {
    if (calibrator)
        ldx_arena_release(&calibrator->arena);
    ldx_free(calibrator);
}

static bool is_farther(const neighbour *a, const neighbour *b) {
    return a->key > b->key || (a->key == b->key && a->id > b->id);
}

static bool admits(const neighbours *heap, const neighbour *row) {
    return heap->count < KEPT || is_farther(&heap->rows[0], row);
}

static void admit(neighbours *heap, neighbour row) {
    size_t at = 0;
    if (heap->count < KEPT) {
        for (at = heap->count++; at > 0 && is_farther(&row, &heap->rows[(at - 1) / 2]);
             at = (at - 1) / 2)
            heap->rows[at] = heap->rows[(at - 1) / 2];
    } else {
        for (size_t child; (child = 2 * at + 1) < KEPT; at = child) {
            child += child + 1 < KEPT && is_farther(&heap->rows[child + 1], &heap->rows[child]);
            if (!is_farther(&heap->rows[child], &row))
                break;
            heap->rows[at] = heap->rows[child];
        }
    }
    heap->rows[at] = row;
}

static void consider(const ldx_calibrator *calibrator, observer *own, size_t query,
                     const float *vector, neighbour row) {
    size_t dimension = calibrator->shared->clustering.dimension;
    const float *own_vector = query_vector(calibrator, query);
    neighbours *heap = &own->of_query[query];
    /* A query is itself a row, which would be too easy to find. */
    if (!admits(heap, &row) || memcmp(vector, own_vector, dimension * sizeof *vector) == 0)
        return;
    /* Only a dot product cancels, and so needs doubles. */
    row.distance = calibrator->metric == LDX_METRIC_L2
                       ? ldx_kernels()->squared_distance(own_vector, vector, dimension)
                       : (float)ldx_exact_distance(LDX_METRIC_DOT, own_vector, vector, dimension);
    admit(heap, row);
    if (heap->count == KEPT)
        own->limits[query] = heap->rows[0].key;
}

void ldx_calibrator_see_rows(ldx_calibrator *calibrator, size_t worker, const ldx_batch *batch,
                             const ldx_byte_batch *bytes, const uint32_t *lists) {
    const ldx_kernel_table *kernels = ldx_kernels();
    observer *own = &calibrator->observers[worker];
    size_t queries = calibrator->shared->query_count;
    _Alignas(64) float scores[TILE_ROWS * LDX_SAMPLE_QUERIES];
    for (size_t first = 0; first < batch->count; first += TILE_ROWS) {
        size_t count = LDX_MIN(batch->count - first, TILE_ROWS);
        kernels->byte_panel_scores((const uint8_t *const *)bytes->bytes + first,
                                   bytes->scales + first, count, &calibrator->panel, scores);
        for (size_t row = first; row < first + count; row++) {
            const float *of_row = scores + (row - first) * calibrator->panel.columns;
            float square = calibrator->metric == LDX_METRIC_L2 ? bytes->squares[row] : 0;
            uint32_t near[LDX_SAMPLE_QUERIES];
            /* With room for rounding, so that the order of arrival cannot matter. */
            for (size_t found =
                     kernels->find_within(of_row, own->limits, queries, -square * 0.9999f, near);
                 found-- > 0;)
                consider(calibrator, own, near[found], batch->vectors + row * bytes->dimension,
                         (neighbour){batch->ids[row], of_row[near[found]] + square, 0, lists[row]});
        }
    }
}

ldx_status ldx_calibrator_end_rows(ldx_context *ctx, ldx_calibrator *calibrator) {
    size_t queries = calibrator->shared->query_count, lists = calibrator->shared->clustering.count;
    neighbours *all = calibrator->observers[0].of_query;
    uint32_t *starts = calibrator->starts =
        ldx_arena_alloc(ctx, &calibrator->arena, lists + 2, sizeof *starts);
    calibrator->sightings =
        ldx_arena_alloc(ctx, &calibrator->arena, queries * KEPT, sizeof(sighting));
    if (!starts || !calibrator->sightings)
        return LDX_NO_MEMORY;
    for (size_t query = 0; query < queries; query++) {
        for (size_t worker = 1; worker < calibrator->workers; worker++) {
            const neighbours *theirs = &calibrator->observers[worker].of_query[query];
            for (const neighbour *row = theirs->rows; row < theirs->rows + theirs->count; row++)
                if (admits(&all[query], row))
                    admit(&all[query], *row);
        }
        for (size_t i = 0; i < all[query].count; i++)
            starts[all[query].rows[i].list + 2]++;
    }
    for (size_t list = 0; list < lists; list++)
        starts[list + 2] += starts[list + 1];
    for (size_t query = 0; query < queries; query++)
        for (neighbour *row = all[query].rows; row < all[query].rows + all[query].count; row++)
            calibrator->sightings[starts[row->list + 1]++] = (sighting){row, query};
    return LDX_OK;
}

ldx_status ldx_calibrator_see_list(ldx_context *ctx, ldx_calibrator *calibrator, size_t list,
                                   const ldx_ivf_rows *rows, ldx_buffer *scratch) {
    const ldx_coder *coder = calibrator->coder;
    size_t scratch_bytes = ldx_coder_scratch_floats(coder) * sizeof(float);
    LDX_TRY(
        ldx_buffer_resize(ctx, scratch, scratch_bytes + coder->quantiser->body_bytes(coder, 1)));
    float *floats = LDX_BUFFER_ITEMS(scratch, float);
    ldx_ivf_list one_row = {.number = list, .rows = 1, .body = scratch->data + scratch_bytes};
    for (size_t at = calibrator->starts[list]; at < calibrator->starts[list + 1]; at++) {
        sighting seen = calibrator->sightings[at];
        size_t row = 0;
        while (row + 1 < rows->count && ldx_ivf_ids(rows)[row] != seen.row->id)
            row++;
        coder->quantiser->arrange(coder, list, rows->records.data + row * coder->record_bytes, 1,
                                  scratch->data + scratch_bytes, floats);
        ldx_ivf_probe probe = ldx_ivf_probe_at(coder, &calibrator->queries[seen.query], list);
        coder->quantiser->score(coder, &one_row, &probe, &(uint32_t){0}, 1, &seen.row->key, floats);
    }
    return LDX_OK;
}

ldx_code_recall ldx_calibrator_finish(const ldx_calibrator *calibrator) {
    size_t queries = calibrator->shared->query_count;
    ldx_code_recall recall = {0};
    for (size_t query = 0; query < queries; query++) {
        const neighbours *found = &calibrator->observers[0].of_query[query];
        ldx_coded_row rows[KEPT];
        for (size_t at = 0; at < found->count; at++)
            rows[at] = (ldx_coded_row){found->rows[at].distance, found->rows[at].key};
        ldx_code_recall_add_trial(&recall, queries, rows, found->count);
    }
    return recall;
}
