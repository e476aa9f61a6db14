/* Trials of a vector plugin: neighbours and distances against exact ones, also after a merge. */
#include "base/pool.h"
#include "index/exact.h"
#include "index/plugin/conformance.h"

enum { K = 10, QUERIES_PER_CALL = 4, CALLS = 8 };

typedef struct comparison {
    const ldx_trial_segment *segment;
    ldx_rowset live, few;
} comparison;

static const float *vector_of(const ldx_trial_table *table, uint64_t row) {
    return LDX_BUFFER_ITEMS(&table->vectors, const float) + row * LDX_TRIAL_DIMENSION;
}

static float distance_to(const ldx_trial_table *table, const float *query, uint64_t row) {
    return ldx_exact_distance(table->spec.metric, query, vector_of(table, row),
                              LDX_TRIAL_DIMENSION);
}

static ldx_status compare_query(ldx_context *ctx, const ldx_trial_segment *segment,
                                const ldx_rowset *allowed, const float *query,
                                const ldx_top_k *found, size_t *true_hits) {
    const ldx_trial_table *table = segment->table;
    ldx_hit hits[K];
    ldx_top_k exact = {hits, K};
    for (uint64_t row = 0; row < LDX_TRIAL_ROWS; row++)
        if (ldx_rowset_contains(allowed, row))
            ldx_top_k_offer(&exact, row, distance_to(table, query, row));
    if (found->count < K)
        return ldx_fail(ctx, LDX_BAD_DATA, "%zu of %d rows were found, even at the greatest effort",
                        found->count, K);
    for (const ldx_hit *hit = found->hits; hit < found->hits + K; hit++) {
        float distance = distance_to(table, query, hit->position);
        *true_hits += distance <= ldx_top_k_limit(&exact);
        if (segment->stored.index->exact_distances && !(fabs(distance - hit->distance) < 1e-3))
            return ldx_fail(ctx, LDX_BAD_DATA,
                            "it claims exact distances, but gives %g for id %" PRIu64 " at %g",
                            ldx_published_distance(table->spec.metric, hit->distance),
                            hit->position - segment->rows.first,
                            ldx_published_distance(table->spec.metric, distance));
    }
    return LDX_OK;
}

static ldx_status compare_call(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const comparison *state = payload;
    ldx_mapped_index mapped = ldx_interim_segment_mapped(&state->segment->stored);
    const ldx_rowset *allowed = item % 2 ? &state->few : &state->live;
    if (item % 2)
        mapped.rows = ldx_id_map_count_in(mapped.ids, allowed);
    ldx_vector_request request = {vector_of(state->segment->table, item * QUERIES_PER_CALL),
                                  QUERIES_PER_CALL, item % 2 ? allowed : NULL};
    ldx_hit hits[QUERIES_PER_CALL][K];
    ldx_top_k best[QUERIES_PER_CALL];
    for (size_t query = 0; query < QUERIES_PER_CALL; query++)
        best[query] = (ldx_top_k){hits[query], K};
    LDX_TRY(mapped.index->kind->vector->search(ctx, &mapped, 1, &request, best,
                                               &(ldx_vector_report){0}));
    size_t true_hits = 0;
    for (size_t query = 0; query < QUERIES_PER_CALL; query++)
        LDX_TRY(compare_query(ctx, state->segment, allowed,
                              request.queries + query * LDX_TRIAL_DIMENSION, &best[query],
                              &true_hits));
    if (2 * true_hits < QUERIES_PER_CALL * K)
        return ldx_fail(ctx, LDX_BAD_DATA, "only %zu of %d true neighbours were found%s", true_hits,
                        QUERIES_PER_CALL * K, request.filter ? " under a filter" : "");
    return LDX_OK;
}

static ldx_status mark_rows(ldx_context *ctx, comparison *state) {
    LDX_TRY(ldx_rowset_init(ctx, &state->live, LDX_TRIAL_ROWS));
    LDX_TRY(ldx_rowset_init(ctx, &state->few, LDX_TRIAL_ROWS));
    for (uint64_t row = 0; row < LDX_TRIAL_ROWS; row++) {
        if (!ldx_trial_segment_holds(state->segment, row))
            continue;
        LDX_TRY(ldx_rowset_add(ctx, &state->live, row));
        LDX_TRY(row % 7 == 0 ? ldx_rowset_add(ctx, &state->few, row) : LDX_OK);
    }
    return LDX_OK;
}

/* From all threads at once. */
static ldx_status compare_with_exact(ldx_context *ctx, ldx_trial_segment *segment) {
    comparison state = {segment};
    ldx_status status = mark_rows(ctx, &state);
    if (status == LDX_OK)
        status = ldx_parallel_for(ctx, CALLS, compare_call, &state);
    ldx_rowset_release(&state.live);
    ldx_rowset_release(&state.few);
    return status == LDX_OK ? ldx_trial_segment_inspect(ctx, segment) : status;
}

static ldx_status try_searching(ldx_context *ctx, const ldx_trial_table *table,
                                ldx_trial_segment *segments) {
    segments[0] = (ldx_trial_segment){.table = table, .rows = {100, 900}, .has_deletions = true};
    LDX_TRY(ldx_trial_segment_build(ctx, segments, (ldx_bytes){0}));
    return compare_with_exact(ctx, segments);
}

static ldx_status merge_halves(ldx_context *ctx, const ldx_index_spec *spec,
                               ldx_trial_segment *segments, ldx_buffer *model) {
    ldx_trial_segment *whole = &segments[2];
    LDX_TRY(ldx_trial_segment_init(ctx, whole));
    if (spec->kind->train)
        LDX_TRY(spec->kind->train(ctx, spec, whole->rows.count, &whole->source, model));
    LDX_TRY(ldx_trial_segment_build(ctx, &segments[0], ldx_buffer_bytes(model)));
    LDX_TRY(ldx_trial_segment_build(ctx, &segments[1], ldx_buffer_bytes(model)));
    ldx_mapped_index halves[] = {ldx_interim_segment_mapped(&segments[0].stored),
                                 ldx_interim_segment_mapped(&segments[1].stored)};
    LDX_TRY(spec->kind->merge(ctx, spec, halves, 2, &whole->stored.written));
    LDX_TRY(ldx_interim_segment_open(ctx, &whole->stored, spec));
    return compare_with_exact(ctx, whole);
}

static ldx_status try_merging(ldx_context *ctx, const ldx_trial_table *table,
                              ldx_trial_segment *segments) {
    if (!table->spec.kind->merge)
        return LDX_OK;
    const ldx_range rows[] = {{0, 500}, {500, 500}, {0, 1000}};
    for (size_t at = 0; at < LDX_COUNT_OF(rows); at++)
        segments[at] = (ldx_trial_segment){.table = table, .rows = rows[at], .has_deletions = true};
    ldx_buffer model = {0};
    ldx_status status = merge_halves(ctx, &table->spec, segments, &model);
    ldx_buffer_release(&model);
    return status;
}

const ldx_trial ldx_vector_trials[] = {{"searches agree with exact ones", try_searching},
                                       {"after a merge, if it has one", try_merging},
                                       {0}};
