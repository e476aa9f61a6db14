#include "engine/read/search_scope.h"

#include "base/pool.h"
#include "engine/read/index_use.h"

#include <string.h>

/* Copies what the call has been warned of since `start`. */
static ldx_status keep_warnings(ldx_context *ctx, size_t start, ldx_buffer *kept) {
    const ldx_buffer *all = &ctx->call->warnings;
    return all->size > start ? ldx_buffer_append(ctx, kept, all->data + start, all->size - start)
                             : LDX_OK;
}

static void repeat_warnings(ldx_context *ctx, const ldx_buffer *kept) {
    for (size_t at = 0; at < kept->size; at += strlen((const char *)kept->data + at) + 1)
        ldx_warn(ctx, "%s", (const char *)kept->data + at);
}

/* ---- The column ---- */

static void release_column(ldx_cached *cached) {
    ldx_vector_column *self = (ldx_vector_column *)cached;
    ldx_kept_vectors_release(&self->kept);
    ldx_buffer_release(&self->segments);
    ldx_options_release(&self->table_options);
    ldx_rowset_release(&self->uncovered);
    ldx_buffer_release(&self->warnings);
}

static bool may_be_vector_index(const ldx_placed_segment *placed) {
    return !placed->kind || ldx_kind_is_vector(placed->kind);
}

/* Where indexes overlap, the one that is listed first serves. */
static ldx_status adopt_segment(ldx_context *ctx, ldx_view *view, ldx_vector_column *self,
                                ldx_placed_segment *placed, ldx_rowset *covered) {
    if (!may_be_vector_index(placed) || placed->ids.rows == 0 ||
        ldx_id_map_count_in(&placed->ids, covered) > 0)
        return LDX_OK;
    if (placed->kind && ldx_file_set_count(&placed->record->files) == 0) /* all its rows are null */
        return ldx_id_map_mark(ctx, &placed->ids, covered);
    ldx_index *index;
    LDX_TRY(ldx_use_index(ctx, view, placed, &index));
    if (!index)
        return LDX_OK;
    if (index->dimension != self->dimension) {
        ldx_fail(ctx, LDX_BAD_DATA, "%s holds vectors of length %zu, not %zu",
                 ldx_file_set_at(&placed->record->files, 0)->path, index->dimension,
                 self->dimension);
        return ldx_failed_in_index(ctx, LDX_BAD_DATA, view, placed);
    }
    if (self->segments.size > 0 && index->metric != self->metric) {
        ldx_warn(ctx, "a part of the %s index on '%s' is for %s, not %s, and its rows are scanned",
                 placed->record->type, view->snapshot->columns[self->column].name,
                 ldx_metric_name(index->metric), ldx_metric_name(self->metric));
        return LDX_OK;
    }
    self->metric = index->metric;
    LDX_TRY(ldx_buffer_append(ctx, &self->segments, &placed, sizeof(ldx_placed_segment *)));
    return ldx_id_map_mark(ctx, &placed->ids, covered);
}

/* For a search that uses no segment: an index's metric, else the table's, else l2. */
static ldx_status find_metric(ldx_context *ctx, ldx_view *view, ldx_vector_column *self,
                              ldx_placed_segment *segments, size_t count) {
    for (ldx_placed_segment *placed = segments; placed < segments + count; placed++) {
        ldx_index *index;
        if (!may_be_vector_index(placed))
            continue;
        if (placed->record->metric &&
            ldx_metric_parse(ctx, placed->record->metric, &self->metric) == LDX_OK)
            return LDX_OK;
        ldx_status status = ldx_view_open_index(ctx, view, placed, &index);
        if (status == LDX_OK)
            self->metric = index->metric;
        if (status == LDX_OK || status == LDX_NO_MEMORY || status == LDX_CANCELLED)
            return status;
    }
    const char *name = ldx_options_get(&self->table_options, "metric");
    return name ? ldx_metric_parse(ctx, name, &self->metric) : LDX_OK;
}

static ldx_status read_table_options(ldx_context *ctx, ldx_view *view, ldx_vector_column *self) {
    const ldx_placed_segment *leading = ldx_leading_segment(self);
    ldx_catalog *catalog = view->catalogs[0];
    if (!catalog->ops->read_options)
        return LDX_OK;
    return catalog->ops->read_options(ctx, catalog, self->column,
                                      leading ? leading->record->type : NULL, NULL,
                                      &self->table_options);
}

static bool ids_ascend(const ldx_id_map *ids) {
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(ids, &count);
    for (size_t at = 1; at < count; at++)
        if (runs[at].id < runs[at - 1].id)
            return false;
    return true;
}

static ldx_status fill_column(ldx_context *ctx, ldx_view *view, bool is_exact,
                              ldx_vector_column *self) {
    size_t warned = ctx->call->warnings.size, count;
    const ldx_rowset *live;
    ldx_placed_segment *segments;
    if (!is_exact)
        LDX_TRY(ldx_open_indexes(ctx, view, self->column, true));
    LDX_TRY(ldx_view_dimension(ctx, view, self->column, &self->dimension));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    LDX_TRY(ldx_view_segments(ctx, view, self->column, &segments, &count));
    LDX_TRY(ldx_rowset_init(ctx, &self->uncovered, live->size));
    for (size_t at = 0; at < count && !is_exact; at++)
        LDX_TRY(adopt_segment(ctx, view, self, &segments[at], &self->uncovered));
    ldx_rowset_invert(&self->uncovered);
    LDX_TRY(ldx_rowset_intersect(ctx, &self->uncovered, live));
    LDX_TRY(read_table_options(ctx, view, self));
    if (self->segments.size == 0)
        LDX_TRY(find_metric(ctx, view, self, segments, count));
    self->ids_ascend = ids_ascend(&view->snapshot->row_ids);
    self->kept = (ldx_kept_vectors){view, self->column, self->dimension, &self->uncovered,
                                    ldx_rowset_count(&self->uncovered)};
    LDX_TRY(keep_warnings(ctx, warned, &self->warnings));
    for (size_t at = 0; at < count && !is_exact; at++)
        ldx_warn_if_confirmed_by_content(ctx, view, &segments[at]);
    return LDX_OK;
}

/* The caller drops `*column` also after a failure. */
static ldx_status get_column(ldx_context *ctx, ldx_view *view, ldx_scope_key of,
                             ldx_vector_column **column) {
    uint64_t words[] = {LDX_VECTOR_COLUMN_KEY, of.column, of.is_exact};
    ldx_bytes key = {(const uint8_t *)words, sizeof words};
    *column = ldx_cache_find(&view->cache, key);
    if (*column)
        return LDX_OK;
    *column = ldx_cached_new(ctx, sizeof **column, key, release_column);
    if (!*column)
        return LDX_NO_MEMORY;
    (*column)->cached.is_pinned = true;
    (*column)->column = of.column;
    LDX_TRY(fill_column(ctx, view, of.is_exact, *column));
    ldx_cache_add(&view->cache, &(*column)->cached);
    return LDX_OK;
}

/* ---- The scope ---- */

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
    LDX_TRY(get_column(ctx, view, key, &self->column));
    LDX_TRY(ldx_view_live_rows(ctx, view, &self->rows));
    if (filter) {
        size_t warned = ctx->call->warnings.size;
        LDX_TRY(ldx_filter_match(ctx, view, filter, UINT64_MAX, true, &self->matches));
        LDX_TRY(keep_warnings(ctx, warned, &self->warnings));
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
    repeat_warnings(ctx, &(*scope)->column->warnings);
    repeat_warnings(ctx, &(*scope)->warnings);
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
