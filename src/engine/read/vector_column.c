/* Opens a column's segments, and finds its metric and the rows that they leave uncovered. */
#include "engine/read/vector_column.h"

#include "engine/indexes.h"
#include "engine/read/index_use.h"

static void release_column(ldx_cached *cached) {
    ldx_vector_column *self = (ldx_vector_column *)cached;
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
    ldx_column_segment segment = {.placed = placed};
    LDX_TRY(ldx_use_index(ctx, view, placed, &segment.mapped));
    const ldx_index *index = segment.mapped.index;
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
    LDX_TRY(ldx_buffer_append(ctx, &self->segments, &segment, sizeof segment));
    return ldx_id_map_mark(ctx, &placed->ids, covered);
}

/* For a search that uses no segment: an index's metric, else the table's, else l2. */
static ldx_status find_metric(ldx_context *ctx, ldx_view *view, ldx_vector_column *self) {
    const char *name;
    LDX_TRY(ldx_view_metric(ctx, view, self->column, &name));
    if (!name)
        name = ldx_options_get(&self->table_options, "metric");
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

static ldx_status fill_column(ldx_context *ctx, ldx_view *view, bool is_exact,
                              ldx_vector_column *self) {
    size_t warned = ctx->call->warnings.size, count;
    const ldx_rowset *live;
    ldx_placed_segment *segments;
    if (!is_exact)
        LDX_TRY(ldx_open_indexes(ctx, view, self->column, LDX_VECTOR_SEARCH));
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
        LDX_TRY(find_metric(ctx, view, self));
    self->ids_ascend = ldx_id_map_ascends(&view->snapshot->row_ids);
    self->uncovered_count = ldx_rowset_count(&self->uncovered);
    self->cached.bytes += self->segments.capacity + ldx_rowset_bytes(&self->uncovered);
    LDX_TRY(ldx_keep_warnings(ctx, warned, &self->warnings));
    for (size_t at = 0; at < count && !is_exact; at++)
        ldx_warn_if_confirmed_by_content(ctx, view, &segments[at]);
    return LDX_OK;
}

ldx_status ldx_vector_column_get(ldx_context *ctx, ldx_view *view, size_t number, bool is_exact,
                                 ldx_vector_column **column) {
    uint64_t words[] = {LDX_VECTOR_COLUMN_KEY, number, is_exact, view->damaged};
    ldx_bytes key = LDX_CACHE_KEY(words);
    *column = ldx_cache_find(&view->cache, key);
    if (*column)
        return LDX_OK;
    *column = ldx_cached_new(ctx, sizeof **column, key, release_column);
    if (!*column)
        return LDX_NO_MEMORY;
    (*column)->column = number;
    LDX_TRY(fill_column(ctx, view, is_exact, *column));
    *column = ldx_cache_add(&view->cache, *column);
    return LDX_OK;
}

ldx_status ldx_vector_column_copy(ldx_context *ctx, const ldx_vector_column *column,
                                  ldx_vector_column **copy) {
    ldx_vector_column *self = *copy =
        ldx_cached_new(ctx, sizeof *self, ldx_bytes_of(""), release_column);
    if (!self)
        return LDX_NO_MEMORY;
    self->column = column->column;
    self->dimension = column->dimension;
    self->metric = column->metric;
    self->ids_ascend = column->ids_ascend;
    self->uncovered_count = column->uncovered_count;
    ldx_buffer_put(ctx, &self->segments, column->segments.data, column->segments.size);
    LDX_TRY(ldx_buffer_status(ctx, &self->segments));
    return ldx_rowset_copy(ctx, &self->uncovered, &column->uncovered);
}
