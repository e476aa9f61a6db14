/* A scope is cached under the text of its filter. */
#include "engine/read/search_scope.h"

#include "engine/read/index_use.h"

static void release_scope(ldx_cached *cached) {
    ldx_search_scope *self = (ldx_search_scope *)cached;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->groups, ldx_segment_group); at++)
        ldx_buffer_release(&LDX_BUFFER_ITEMS(&self->groups, ldx_segment_group)[at].indexes);
    ldx_buffer_release(&self->groups);
    ldx_matches_release(&self->matches);
    ldx_rowset_release(&self->rest);
    ldx_buffer_release(&self->warnings);
    ldx_cached_drop(self->column);
}

static ldx_status join_group(ldx_context *ctx, ldx_search_scope *self,
                             const ldx_placed_segment *placed, uint64_t serial) {
    uint64_t count = ldx_id_map_count_in(&placed->ids, self->rows);
    if (count == 0)
        return LDX_OK;
    size_t at = 0, group_count = LDX_BUFFER_COUNT(&self->groups, ldx_segment_group);
    while (at < group_count &&
           LDX_BUFFER_ITEMS(&self->groups, ldx_segment_group)[at].first->kind != placed->kind)
        at++;
    ldx_segment_group fresh = {placed, .filter = {self->rows, 0, serial}};
    if (at == group_count)
        LDX_TRY(ldx_buffer_append(ctx, &self->groups, &fresh, sizeof fresh));
    ldx_segment_group *group = LDX_BUFFER_ITEMS(&self->groups, ldx_segment_group) + at;
    group->rows += placed->ids.rows;
    group->filter.count += count;
    self->has_estimates |= !placed->index->exact_distances;
    self->needs_rescoring |= placed->index->needs_rescoring;
    self->indexed_count += count;
    return ldx_buffer_append(ctx, &group->indexes, &placed->index, sizeof(ldx_index *));
}

static ldx_status fill_scope(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                             const ldx_options *filter, ldx_search_scope *self) {
    LDX_TRY(ldx_vector_column_get(ctx, view, key.column, key.is_exact, &self->column));
    LDX_TRY(ldx_view_live_rows(ctx, view, &self->rows));
    if (filter) {
        size_t warned = ctx->call->warnings.size;
        LDX_TRY(ldx_filter_match(ctx, view, filter, UINT64_MAX, true, &self->matches));
        LDX_TRY(ldx_keep_warnings(ctx, warned, &self->warnings));
        self->rows = &self->matches.rows;
    }
    const ldx_buffer *segments = &self->column->segments;
    uint64_t serial = ldx_hash(self->cached.key.data, self->cached.key.size, 0);
    for (size_t at = key.share; at < LDX_BUFFER_COUNT(segments, ldx_placed_segment *);
         at += key.shares)
        LDX_TRY(
            join_group(ctx, self, LDX_BUFFER_ITEMS(segments, ldx_placed_segment *)[at], serial));
    if (key.share == 0 && self->column->dimension > 0) {
        LDX_TRY(ldx_rowset_copy(ctx, &self->rest, &self->column->uncovered));
        LDX_TRY(ldx_rowset_intersect(ctx, &self->rest, self->rows));
        self->rest_count = ldx_rowset_count(&self->rest);
    }
    self->cached.is_pinned = !filter;
    self->cached.bytes = self->cached.key.size + self->rows->size / 8 * (self->rest_count ? 2 : 1);
    return LDX_OK;
}

static ldx_status find_or_make(ldx_context *ctx, ldx_view *view, ldx_scope_key of, ldx_bytes key,
                               const ldx_options *filter, ldx_search_scope **scope) {
    *scope = ldx_cache_find(&view->cache, key);
    if (!*scope) {
        *scope = ldx_cached_new(ctx, sizeof **scope, key, release_scope);
        if (!*scope)
            return LDX_NO_MEMORY;
        LDX_TRY(fill_scope(ctx, view, of, filter, *scope));
        ldx_cache_add(&view->cache, &(*scope)->cached);
    }
    ldx_repeat_warnings(ctx, &(*scope)->column->warnings);
    ldx_repeat_warnings(ctx, &(*scope)->warnings);
    return LDX_OK;
}

ldx_status ldx_search_scope_get(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                                const ldx_options *options, ldx_search_scope **scope) {
    *scope = NULL;
    uint64_t words[] = {LDX_SCOPE_KEY, key.column, key.is_exact, key.share, key.shares};
    ldx_buffer bytes = {0};
    ldx_buffer_put(ctx, &bytes, words, sizeof words);
    ldx_filter_put_key(ctx, options, &bytes);
    ldx_status status = ldx_buffer_status(ctx, &bytes);
    if (status == LDX_OK)
        status = find_or_make(ctx, view, key, ldx_buffer_bytes(&bytes),
                              bytes.size > sizeof words ? options : NULL, scope);
    ldx_buffer_release(&bytes);
    if (status != LDX_OK) {
        ldx_cached_drop(*scope);
        *scope = NULL;
    }
    return status;
}
