/* Finds the exact answers once, then searches at rising efforts. */
#include "engine/read/recall.h"

#include "base/clock.h"
#include "base/memory.h"
#include "index/exact.h"

#include <stdlib.h>

/* Recall has levelled off when this many steps, four times the effort, bring less than the gain. */
enum { LEVEL_STEPS = 4 };

static ldx_status read_sample(ldx_context *ctx, ldx_recall_trial *self, const ldx_rowset *sample,
                              size_t *count) {
    const ldx_vector_column *column = self->searcher->scope->column;
    uint64_t rows = ldx_rowset_count(sample);
    LDX_TRY(ldx_buffer_resize(ctx, &self->sampled_positions, rows * sizeof(uint64_t)));
    LDX_TRY(
        ldx_buffer_resize(ctx, &self->sampled_vectors, rows * column->dimension * sizeof(float)));
    return ldx_read_vectors(ctx, self->searcher->view, column->column, column->dimension, sample,
                            LDX_BUFFER_ITEMS(&self->sampled_vectors, float),
                            LDX_BUFFER_ITEMS(&self->sampled_positions, uint64_t), count);
}

/* Where most vectors are null, it asks for more rows. */
static ldx_status sample_queries(ldx_context *ctx, ldx_recall_trial *self) {
    enum { MOST_OVERSAMPLING = 64 };
    const ldx_rowset *live;
    LDX_TRY(ldx_view_live_rows(ctx, self->searcher->view, &live));
    size_t count = 0, vector_bytes = self->searcher->scope->column->dimension * sizeof(float);
    for (size_t times = 1; times <= MOST_OVERSAMPLING && 4 * count < self->count; times *= 4) {
        ldx_rowset sample = {0};
        ldx_status status =
            ldx_sample_rows(ctx, live, times * self->count, vector_bytes, 0, &sample);
        if (status == LDX_OK)
            status = read_sample(ctx, self, &sample, &count);
        ldx_rowset_release(&sample);
        LDX_TRY(status);
    }
    self->queries = LDX_BUFFER_ITEMS(&self->sampled_vectors, float);
    self->count = LDX_MIN(count, self->count);
    return LDX_OK;
}

/* One more for a sampled row, which finds itself. */
static uint64_t hits_wanted(const ldx_recall_trial *self) {
    return LDX_MIN(self->searcher->k + (self->sampled_positions.size > 0),
                   ldx_searcher_rows(self->searcher));
}

static int compare_hit_positions(const void *a, const void *b) {
    uint64_t left = ((const ldx_hit *)a)->position, right = ((const ldx_hit *)b)->position;
    return (left > right) - (left < right);
}

/* Leaves each query's k nearest other rows, in order of position. */
static void keep_neighbours(const ldx_recall_trial *self, ldx_hits *hits) {
    for (size_t query = 0; query < hits->count; query++) {
        ldx_top_k *best = &hits->best[query];
        uint64_t own = self->sampled_positions.size > 0
                           ? LDX_BUFFER_ITEMS(&self->sampled_positions, uint64_t)[query]
                           : LDX_NO_ROW;
        size_t kept = 0;
        for (size_t at = 0; at < best->count && kept < self->searcher->k; at++)
            if (best->hits[at].position != own)
                best->hits[kept++] = best->hits[at];
        best->count = kept;
        qsort(best->hits, kept, sizeof(ldx_hit), compare_hit_positions);
    }
}

static ldx_status find_truth(ldx_context *ctx, ldx_recall_trial *self) {
    const ldx_searcher *searcher = self->searcher;
    const ldx_vector_column *column = searcher->scope->column;
    ldx_scan scan = {.view = searcher->view,
                     .column = column->column,
                     .dimension = column->dimension,
                     .rows = searcher->scope->rows};
    ldx_scan_init(&scan);
    LDX_TRY(ldx_hits_reset(ctx, &self->truth, self->count, hits_wanted(self)));
    ldx_progress_stage(ctx, "finding exact answers", scan.source.rows);
    double start = ldx_clock_seconds();
    LDX_TRY(ldx_exact_search(ctx, searcher->metric, self->queries, self->count, column->dimension,
                             &scan.source, self->truth.best));
    self->exact_seconds = ldx_clock_seconds() - start;
    ldx_hits_sort(&self->truth);
    keep_neighbours(self, &self->truth);
    return LDX_OK;
}

/* Whole-numbered distances often tie, and then any of the rows is right. */
static double recall_of(const ldx_hits *found, const ldx_hits *truth, bool counts_ties) {
    uint64_t right = 0, wanted = 0;
    for (size_t query = 0; query < truth->count; query++) {
        const ldx_top_k *own = &found->best[query], *exact = &truth->best[query];
        wanted += exact->count;
        double farthest = -INFINITY;
        for (size_t at = 0; counts_ties && at < exact->count; at++)
            farthest = fmax(farthest, exact->hits[at].distance);
        for (size_t at = 0; at < own->count; at++)
            right += own->hits[at].distance <= farthest ||
                     bsearch(&own->hits[at], exact->hits, exact->count, sizeof(ldx_hit),
                             compare_hit_positions) != NULL;
    }
    return wanted > 0 ? (double)right / (double)wanted : 1;
}

ldx_status ldx_recall_trial_measure(ldx_context *ctx, ldx_recall_trial *self,
                                    ldx_recall_point *point) {
    for (int run = 0; run <= self->is_timed; run++) {
        double start = ldx_clock_seconds();
        LDX_TRY(ldx_searcher_run(ctx, self->searcher, self->queries, self->count, hits_wanted(self),
                                 &self->found));
        point->seconds = ldx_clock_seconds() - start;
    }
    keep_neighbours(self, &self->found);
    point->recall =
        recall_of(&self->found, &self->truth, self->searcher->metric == LDX_METRIC_HAMMING);
    point->effort = self->searcher->effort ? self->searcher->effort : self->searcher->report.effort;
    return ldx_poll(ctx);
}

/* 0 for a kind that has no effort to vary. */
static uint64_t most_effort(const ldx_vector_column *column) {
    const ldx_kind *kind = ldx_leading_segment(column)->kind;
    uint64_t most = 0;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&column->segments, ldx_column_segment); at++) {
        const ldx_index *index =
            LDX_BUFFER_ITEMS(&column->segments, ldx_column_segment)[at].mapped.index;
        if (index->kind == kind && kind->vector->effort_option)
            most = LDX_MAX(most, index->max_effort);
    }
    return LDX_MIN(most, UINT32_MAX);
}

/* A graph treats every effort below k alike, so that stretch does not count as level. */
static bool has_levelled_off(const ldx_recall_trial *self) {
    const ldx_recall_point *points = LDX_BUFFER_ITEMS(&self->points, ldx_recall_point);
    size_t count = LDX_BUFFER_COUNT(&self->points, ldx_recall_point);
    if (count <= LEVEL_STEPS)
        return false;
    const ldx_recall_point *earlier = &points[count - 1 - LEVEL_STEPS];
    return earlier->effort >= hits_wanted(self) * LDX_MAX(self->searcher->refine, 1) &&
           points[count - 1].recall - earlier->recall < LDX_LEAST_RECALL_GAIN;
}

/* 1, 2, 3, 4, 6, 8, 12, 16 and so on. */
static uint64_t next_effort(uint64_t effort) {
    bool is_power_of_two = (effort & (effort - 1)) == 0;
    return effort + LDX_MAX(effort / (is_power_of_two ? 2 : 3), 1);
}

ldx_status ldx_recall_trial_run(ldx_context *ctx, ldx_recall_trial *trial, double enough) {
    if (!trial->queries)
        LDX_TRY(sample_queries(ctx, trial));
    if (trial->count == 0 || hits_wanted(trial) == 0)
        return LDX_OK;
    LDX_TRY(find_truth(ctx, trial));
    uint64_t most = most_effort(trial->searcher->scope->column);
    for (uint64_t effort = 1;; effort = next_effort(effort)) {
        ldx_recall_point point;
        trial->searcher->effort = LDX_MIN(effort, most);
        ldx_progress_stage(ctx, "measuring recall", 0);
        LDX_TRY(ldx_recall_trial_measure(ctx, trial, &point));
        LDX_TRY(ldx_buffer_append(ctx, &trial->points, &point, sizeof point));
        if (effort >= most || point.recall >= enough || has_levelled_off(trial))
            return LDX_OK;
    }
}

void ldx_recall_trial_release(ldx_recall_trial *trial) {
    ldx_buffer_release(&trial->points);
    ldx_buffer_release(&trial->sampled_vectors);
    ldx_buffer_release(&trial->sampled_positions);
    ldx_hits_release(&trial->truth);
    ldx_hits_release(&trial->found);
}
