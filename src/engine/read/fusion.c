#include "engine/read/fusion.h"

#include <stdlib.h>

enum { RANK_CONSTANT = 60, GROWTH = 8, CANDIDATE_BYTES = 128 };

/* What one half gives a row. */
typedef struct vote {
    uint64_t position;
    double score;
} vote;

typedef struct halves {
    ldx_hits vectors, text;
    ldx_buffer votes;
} halves;

/* As a search of that half alone gives them: by insertion, since few hits have another rank. */
static void sort_by_distance(ldx_top_k *found) {
    for (size_t next = 1, at; next < found->count; next++) {
        ldx_hit hit = found->hits[next];
        for (at = next; at > 0 && (float)found->hits[at - 1].distance > (float)hit.distance; at--)
            found->hits[at] = found->hits[at - 1];
        found->hits[at] = hit;
    }
}

/* Weighted scores go from `weight` for the best row down to 0 for a distance of `worst`. */
static vote *cast_votes(const ldx_fusion *self, const ldx_top_k *found, double weight, double worst,
                        vote *votes) {
    for (size_t at = 0; at < found->count; at++) {
        double range = worst - found->hits[0].distance;
        double share =
            range > 0 && isfinite(range) ? (worst - found->hits[at].distance) / range : 1;
        *votes++ = (vote){.position = found->hits[at].position,
                          .score = self->is_weighted ? weight * share
                                                     : 1.0 / (double)(RANK_CONSTANT + at + 1)};
    }
    return votes;
}

static int compare_positions(const void *left, const void *right) {
    const vote *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

/* Gives the number of rows that it offered. */
static size_t fuse(const ldx_fusion *self, ldx_top_k *near, const ldx_top_k *matching,
                   const ldx_rowset *among, vote *votes, ldx_top_k *best) {
    sort_by_distance(near);
    double farthest = near->count > 0 ? near->hits[near->count - 1].distance : 0;
    vote *end = cast_votes(self, near, 1 - self->text_weight, farthest, votes);
    end = cast_votes(self, matching, self->text_weight, 0, end);
    qsort(votes, (size_t)(end - votes), sizeof *votes, compare_positions);
    size_t offered = 0;
    best->row_ids = self->row_ids;
    for (const vote *own = votes; own < end; own++) {
        double score = own->score;
        if (own + 1 < end && own[1].position == own->position)
            score += (++own)->score;
        if (among && !ldx_rowset_contains(among, own->position))
            continue;
        ldx_top_k_offer(best, own->position, -(float)score);
        offered++;
    }
    ldx_top_k_sort(best);
    return offered;
}

/* A row's rank counts all the rows before it, so the halves are never narrowed to `among`. */
static ldx_status fuse_at(ldx_context *ctx, ldx_fusion *self, const ldx_rank_request *request,
                          uint64_t depth, halves *both, ldx_hits *hits) {
    ldx_rank_request whole = {.first = request->first,
                              .count = request->count,
                              .numbers = request->numbers,
                              .depth = LDX_MAX(LDX_MIN(depth, self->ranker.rows), 1)};
    if (whole.depth > ldx_working_budget(ctx) / 2 / CANDIDATE_BYTES)
        return ldx_fail(
            ctx, LDX_INVALID,
            "the hybrid search needs more candidates than fit in the memory budget; ask "
            "for fewer rows or groups, or raise --memory");
    self->depth = LDX_MAX(self->depth, whole.depth);
    LDX_TRY(self->vectors->rank(ctx, self->vectors, &whole, &both->vectors));
    LDX_TRY(self->text->rank(ctx, self->text, &whole, &both->text));
    LDX_TRY(ldx_buffer_resize(ctx, &both->votes, 2 * whole.depth * sizeof(vote)));
    LDX_TRY(ldx_hits_reset(ctx, hits, request->count, LDX_MIN(request->depth, 2 * whole.depth)));
    for (size_t at = 0; at < request->count; at++) {
        size_t offered = fuse(self, &both->vectors.best[at], &both->text.best[at], request->among,
                              LDX_BUFFER_ITEMS(&both->votes, vote), &hits->best[at]);
        hits->has_more[at] =
            offered > request->depth || both->vectors.has_more[at] || both->text.has_more[at];
    }
    return LDX_OK;
}

static ldx_status rank(ldx_context *ctx, ldx_ranker *ranker, const ldx_rank_request *request,
                       ldx_hits *hits) {
    halves both = {0};
    ldx_status status;
    uint64_t depth = LDX_MAX(request->depth, LDX_LEAST_FUSED_ROWS);
    do {
        status = fuse_at(ctx, (ldx_fusion *)ranker, request, depth, &both, hits);
        depth *= GROWTH;
    } while (status == LDX_OK && request->among && hits->best->count == 0 && *hits->has_more);
    ldx_hits_release(&both.vectors);
    ldx_hits_release(&both.text);
    ldx_buffer_release(&both.votes);
    return status;
}

/* Some of the rows may have no vector. */
static ldx_status list_rows(ldx_context *ctx, ldx_ranker *ranker, ldx_rowset *rows) {
    ldx_ranker *text = ((ldx_fusion *)ranker)->text;
    return text->list_rows(ctx, text, rows);
}

ldx_status ldx_fusion_init(ldx_context *ctx, ldx_fusion *fusion, const ldx_view *view,
                           const ldx_options *options, ldx_ranker *vectors, ldx_ranker *text) {
    *fusion =
        (ldx_fusion){.ranker = {.rank = rank,
                                .list_rows = list_rows,
                                .rows = text->rows,
                                .query_bytes = vectors->query_bytes + text->query_bytes +
                                               (size_t)LDX_LEAST_FUSED_ROWS * CANDIDATE_BYTES},
                     .vectors = vectors,
                     .text = text,
                     .row_ids = &view->snapshot->row_ids,
                     .is_weighted = ldx_options_get(options, "text_weight") != NULL};
    return ldx_options_number(ctx, options, "text_weight", 0, 1, &fusion->text_weight);
}

ldx_status ldx_fusion_describe(ldx_context *ctx, const ldx_fusion *fusion, json_t *report) {
    const char *how = fusion->is_weighted ? "weighted scores" : "reciprocal rank";
    json_t *lines = json_object_get(report, "explain");
    LDX_TRY(ldx_json_set(ctx, report, "fusion", json_string(how)));
    return lines ? ldx_json_append(ctx, lines,
                                   json_sprintf("the best %" PRIu64
                                                " rows of each half are fused by %s",
                                                fusion->depth, how))
                 : LDX_OK;
}
