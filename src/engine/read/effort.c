/* Built-in kinds stop by themselves, and only need to be told when their codes are too coarse. Any
 * other kind's effort is measured once, on the whole column without a filter, and cached. */
#include "engine/read/effort.h"

#include "base/spelling.h"
#include "engine/read/recall.h"

#include <string.h>

enum { CALIBRATION_QUERIES = 256, MOST_CALIBRATED_K = 1000 };
/* The share of the allowed misses that a calibration holds back. */
static const double MARGIN = 0.4;

typedef struct chosen_effort {
    ldx_cached cached;
    uint64_t effort;
    double limit;
} chosen_effort;

static ldx_status calibrate(ldx_context *ctx, ldx_searcher *whole, chosen_effort *chosen) {
    /* The sample is small, and its rows, which the index was trained on, are a little easier than
     * real queries. */
    double target = whole->recall, enough = target + (1 - target) * MARGIN;
    ldx_recall_trial trial = {whole, .count = CALIBRATION_QUERIES};
    ldx_status status = ldx_recall_trial_run(ctx, &trial, enough);
    const ldx_recall_point *points = LDX_BUFFER_ITEMS(&trial.points, ldx_recall_point);
    size_t count = LDX_BUFFER_COUNT(&trial.points, ldx_recall_point);
    if (status == LDX_OK && count > 0) {
        double best = points[count - 1].recall;
        while (points->recall < LDX_MIN(enough, best - LDX_LEAST_RECALL_GAIN))
            points++;
        chosen->effort = points->effort;
        chosen->limit = best < target ? best : 1;
    }
    ldx_recall_trial_release(&trial);
    return status;
}

static ldx_status find_effort(ldx_context *ctx, const ldx_searcher *searcher,
                              chosen_effort *chosen) {
    ldx_searcher whole = *searcher; /* borrows the kind's options */
    whole.key = ldx_scope_key_of_whole(searcher->key);
    whole.k = LDX_MIN(searcher->k, MOST_CALIBRATED_K);
    LDX_TRY(ldx_search_scope_get(ctx, whole.view, whole.key, NULL, &whole.scope));
    chosen->limit = 1;
    ldx_status status = calibrate(ctx, &whole, chosen);
    ldx_cached_drop(whole.scope);
    return status;
}

/* All that an effort depends on. Rows that no segment covers are found anyway. */
static void put_key(ldx_context *ctx, const ldx_searcher *searcher, ldx_buffer *key) {
    ldx_key_put_text(ctx, key, "effort");
    ldx_key_put_number(ctx, key, searcher->k);
    ldx_key_put_number(ctx, key, searcher->refine);
    ldx_buffer_put(ctx, key, &searcher->recall, sizeof searcher->recall);
    ldx_key_put_number(ctx, key, ldx_options_count(&searcher->kind_options));
    for (size_t at = 0; at < ldx_options_count(&searcher->kind_options); at++) {
        const ldx_option *option = ldx_options_at(&searcher->kind_options, at);
        ldx_key_put_text(ctx, key, option->key);
        ldx_key_put_text(ctx, key, option->value);
    }
    const ldx_buffer *segments = &searcher->scope->column->segments;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_column_segment); at++)
        ldx_key_put_number(ctx, key,
                           LDX_BUFFER_ITEMS(segments, ldx_column_segment)[at].mapped.cache->serial);
}

static ldx_status take_measured_effort(ldx_context *ctx, ldx_searcher *searcher) {
    ldx_cache_owner *owner =
        LDX_BUFFER_ITEMS(&searcher->scope->column->segments, ldx_column_segment)->mapped.cache;
    ldx_buffer key = {0};
    chosen_effort *chosen = NULL;
    put_key(ctx, searcher, &key);
    ldx_status status = ldx_buffer_status(ctx, &key);
    if (status != LDX_OK)
        goto done;
    chosen = ldx_cache_find(owner, ldx_buffer_bytes(&key));
    if (!chosen) {
        chosen = ldx_cached_new(ctx, sizeof *chosen, ldx_buffer_bytes(&key), NULL);
        status = chosen ? find_effort(ctx, searcher, chosen) : LDX_NO_MEMORY;
        if (status != LDX_OK)
            goto done;
        chosen->cached.is_speculative = true;
        chosen = ldx_cache_add(owner, chosen);
    }
    searcher->effort = chosen->effort;
    if (chosen->limit < searcher->recall)
        ldx_warn(ctx,
                 "the index reaches a recall of about %.3f, not %g; %s, or build it with more bits",
                 chosen->limit, searcher->recall,
                 LDX_SPELL(ctx, searcher->refine ? "raise --refine"
                                                 : "add --refine 4 to rescore from the table"));
done:
    ldx_buffer_release(&key);
    ldx_cached_drop(chosen);
    return status;
}

/* Of the worst segment that is searched. */
static double least_code_recall(const ldx_searcher *searcher) {
    const ldx_buffer *groups = &searcher->scope->groups;
    double least = 1;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(groups, ldx_segment_group); at++) {
        const ldx_segment_group *group = LDX_BUFFER_ITEMS(groups, ldx_segment_group) + at;
        const ldx_mapped_index *segment = LDX_BUFFER_ITEMS(&group->segments, ldx_mapped_index);
        for (size_t left = LDX_BUFFER_COUNT(&group->segments, ldx_mapped_index);
             left > 0 && group->first->kind->vector->stops_itself; left--, segment++)
            if (segment->rows > 0 && segment->index->entries > 0)
                least = fmin(least, ldx_index_code_recall(segment->index, searcher->k));
    }
    return least;
}

ldx_status ldx_choose_effort(ldx_context *ctx, ldx_searcher *searcher) {
    if (searcher->effort > 0 || searcher->scope->groups.size == 0)
        return LDX_OK;
    double codes = least_code_recall(searcher);
    /* A first guess, which each query raises if it must. */
    if (!searcher->has_refine && !ldx_codes_suffice(codes, searcher->recall))
        searcher->refine = codes > 0.9 ? 2 : 4;
    bool stops_itself = ldx_leading_segment(searcher->scope->column)->kind->vector->stops_itself;
    return searcher->has_recall && !stops_itself ? take_measured_effort(ctx, searcher) : LDX_OK;
}
