/* A scope is cached under the whole text of its filter. */
#include "engine/read/search_scope.h"

#include "engine/read/index_use.h"
#include "engine/read/interim_index.h"

static void release_scope(ldx_cached *cached) {
    ldx_search_scope *self = (ldx_search_scope *)cached;
    ldx_cache_owner_release(&self->cache);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&self->groups, ldx_segment_group); at++)
        ldx_buffer_release(&LDX_BUFFER_ITEMS(&self->groups, ldx_segment_group)[at].segments);
    ldx_buffer_release(&self->groups);
    ldx_filter_free(self->deferred);
    ldx_matches_release(&self->matches);
    ldx_rowset_release(&self->rest);
    ldx_buffer_release(&self->warnings);
    ldx_cached_drop(self->column);
}

/* A kind is given the segments without a qualifying row too, so that what it has cached for them
 * all serves every filter. */
static ldx_status add_group(ldx_context *ctx, ldx_search_scope *self, ldx_scope_key key,
                            size_t first) {
    const ldx_column_segment *all = LDX_BUFFER_ITEMS(&self->column->segments, ldx_column_segment);
    size_t count = LDX_BUFFER_COUNT(&self->column->segments, ldx_column_segment);
    const ldx_kind *kind = all[first].placed->kind;
    for (size_t at = first; at >= key.shares;)
        if (all[at -= key.shares].placed->kind == kind)
            return LDX_OK;
    ldx_segment_group group = {0};
    for (size_t at = first; at < count; at += key.shares) {
        ldx_mapped_index mapped = all[at].mapped;
        if (mapped.index->kind != kind)
            continue;
        mapped.rows = ldx_id_map_count_in(mapped.ids, self->rows);
        ldx_buffer_put(ctx, &group.segments, &mapped, sizeof mapped);
        if (mapped.rows == 0)
            continue;
        group.first = group.first ? group.first : all[at].placed;
        group.searched++;
        group.rows += mapped.ids->rows;
        group.qualify += mapped.rows;
        self->has_estimates |= !mapped.index->exact_distances;
        self->needs_rescoring |= mapped.index->needs_rescoring;
    }
    self->indexed_count += group.qualify;
    self->cached.bytes += group.segments.capacity;
    ldx_status status = ldx_buffer_status(ctx, &group.segments);
    if (status == LDX_OK && group.first)
        status = ldx_buffer_append(ctx, &self->groups, &group, sizeof group);
    if (status != LDX_OK || !group.first)
        ldx_buffer_release(&group.segments);
    return status;
}

static ldx_status apply_filter(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                               const ldx_options *filter, ldx_search_scope *self) {
    size_t warned = ctx->call->warnings.size;
    bool may_defer = key.may_defer && self->column->segments.size > 0;
    LDX_TRY(ldx_filter_match_or_defer(ctx, view, filter, &self->matches,
                                      may_defer ? &self->deferred : NULL));
    self->rows = &self->matches.rows;
    self->cached.is_speculative = true;
    self->cached.bytes += ldx_rowset_bytes(self->rows) + self->matches.explanation.capacity +
                          (self->deferred ? 4 * self->cached.key.size : 0);
    return ldx_keep_warnings(ctx, warned, &self->warnings);
}

static ldx_status fill_scope(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                             const ldx_options *filter, ldx_search_scope *self) {
    ldx_cache_owner_init(ctx, &self->cache);
    if (key.interim) {
        self->column = key.interim->column;
        ldx_cached_retain(&self->column->cached);
    } else {
        LDX_TRY(ldx_vector_column_get(ctx, view, key.column, key.is_exact, &self->column));
    }
    if (!self->rows)
        LDX_TRY(ldx_view_live_rows(ctx, view, &self->rows));
    if (filter)
        LDX_TRY(apply_filter(ctx, view, key, filter, self));
    if (self->deferred)
        return LDX_OK;
    for (size_t at = key.share; at < LDX_BUFFER_COUNT(&self->column->segments, ldx_column_segment);
         at += key.shares)
        LDX_TRY(add_group(ctx, self, key, at));
    if (key.share == 0 && self->column->dimension > 0 && self->column->uncovered_count > 0) {
        LDX_TRY(ldx_rowset_copy(ctx, &self->rest, &self->column->uncovered));
        LDX_TRY(ldx_rowset_intersect(ctx, &self->rest, self->rows));
        self->rest_count = ldx_rowset_count(&self->rest);
        self->cached.bytes += ldx_rowset_bytes(&self->rest);
    }
    return LDX_OK;
}

static ldx_status find_or_make(ldx_context *ctx, ldx_view *view, ldx_scope_key of, ldx_bytes key,
                               const ldx_options *filter, ldx_search_scope **scope) {
    ldx_cache_owner *owner = of.interim ? &of.interim->cache : &view->cache;
    *scope = ldx_cache_find(owner, key);
    if (!*scope) {
        *scope = ldx_cached_new(ctx, sizeof **scope, key, release_scope);
        if (!*scope)
            return LDX_NO_MEMORY;
        LDX_TRY(fill_scope(ctx, view, of, filter, *scope));
        *scope = ldx_cache_add(owner, *scope);
    }
    ldx_repeat_warnings(ctx, &(*scope)->column->warnings);
    ldx_repeat_warnings(ctx, &(*scope)->warnings);
    return LDX_OK;
}

ldx_status ldx_search_scope_get(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                                const ldx_options *options, ldx_search_scope **scope) {
    *scope = NULL;
    uint64_t words[] = {LDX_SCOPE_KEY, key.column, key.is_exact, key.may_defer,
                        key.share,     key.shares, view->damaged};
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

ldx_status ldx_search_scope_among(ldx_context *ctx, ldx_view *view, ldx_scope_key key,
                                  const ldx_rowset *rows, ldx_search_scope **scope) {
    *scope = ldx_cached_new(ctx, sizeof **scope, ldx_bytes_of(""), release_scope);
    if (!*scope)
        return LDX_NO_MEMORY;
    (*scope)->rows = rows;
    return fill_scope(ctx, view, key, NULL, *scope);
}

ldx_status ldx_search_scope_list_rows(ldx_context *ctx, const ldx_search_scope *scope,
                                      ldx_rowset *rows) {
    LDX_TRY(scope->rest_count > 0 ? ldx_rowset_copy(ctx, rows, &scope->rest)
                                  : ldx_rowset_init(ctx, rows, scope->rows->size));
    for (size_t group = 0; group < LDX_BUFFER_COUNT(&scope->groups, ldx_segment_group); group++) {
        const ldx_buffer *segments =
            &LDX_BUFFER_ITEMS(&scope->groups, ldx_segment_group)[group].segments;
        for (size_t at = 0; at < LDX_BUFFER_COUNT(segments, ldx_mapped_index); at++)
            LDX_TRY(
                ldx_id_map_mark(ctx, LDX_BUFFER_ITEMS(segments, ldx_mapped_index)[at].ids, rows));
    }
    return ldx_rowset_intersect(ctx, rows, scope->rows);
}
