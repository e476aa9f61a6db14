/* Row-group statistics and the column index, as zones. A bound is passed on only where the format
 * vouches for its order: a wrong one would lose rows. */
#include "format/parquet/convert.h"
#include "format/parquet/positions.h"
#include "format/parquet/values.h"

#include "base/half.h"

#include <math.h>

typedef struct visitor {
    ldx_parquet_source source;
    const ldx_parquet_leaf *leaf;
    bool is_field; /* of a struct, whose own nulls not every writer may count */
    ldx_zone_fn visit;
    void *payload;
    ldx_array stored, bounds;
    ldx_buffer positions, column_index;
} visitor;

static bool is_ordered(const ldx_parquet_leaf *leaf, bool is_legacy) {
    ldx_type_id id = leaf->type->id;
    if (leaf->physical == LDX_PARQUET_INT96 || ldx_type_is_bfloat16(leaf->type))
        return false;
    if (!is_legacy)
        return leaf->has_order;
    return leaf->physical < LDX_PARQUET_BYTE_ARRAY && (id < LDX_TYPE_UINT8 || id > LDX_TYPE_UINT64);
}

static bool is_nan(const ldx_array *array, size_t row) {
    const void *values = array->values.data;
    ldx_type_id id = array->type->id;
    return (id == LDX_TYPE_HALF && isnan(ldx_half_to_float(((const uint16_t *)values)[row]))) ||
           (id == LDX_TYPE_FLOAT && isnan(((const float *)values)[row])) ||
           (id == LDX_TYPE_DOUBLE && isnan(((const double *)values)[row]));
}

static ldx_status set_bounds(ldx_context *ctx, visitor *self,
                             const ldx_parquet_statistics *statistics, ldx_zone *zone) {
    size_t width = self->leaf->width;
    ldx_bytes min = statistics->min, max = statistics->max;
    /* An empty maximum is what some writers put where they have none. */
    if (!is_ordered(self->leaf, statistics->is_legacy) || !min.data || max.size == 0 ||
        (width > 0 && (min.size != width || max.size != width)))
        return LDX_OK;
    ldx_array_clear(&self->stored);
    ldx_array_clear(&self->bounds);
    LDX_TRY(ldx_array_append_value(ctx, &self->stored, min));
    LDX_TRY(ldx_array_append_value(ctx, &self->stored, max));
    ldx_status status = ldx_parquet_convert(ctx, self->leaf, &self->stored, &self->bounds);
    if (status != LDX_OK)
        return status == LDX_BAD_DATA ? LDX_OK : status;
    zone->has_min = zone->has_max = !is_nan(&self->bounds, 0) && !is_nan(&self->bounds, 1);
    zone->min = ldx_array_value(&self->bounds, 0);
    zone->max = ldx_array_value(&self->bounds, 1);
    return LDX_OK;
}

static ldx_status offer(ldx_context *ctx, visitor *self, uint64_t first, uint64_t count,
                        const ldx_parquet_statistics *statistics, bool *finer) {
    bool is_optional = self->leaf->max_definition > 0;
    bool is_counted = statistics->has_null_count;
    ldx_zone zone = {
        first, count,
        .may_have_nulls =
            is_optional && (!is_counted || self->is_field || statistics->null_count != 0),
        .all_null = is_optional && is_counted && (uint64_t)statistics->null_count == count};
    if (!zone.all_null)
        LDX_TRY(set_bounds(ctx, self, statistics, &zone));
    *finer = false;
    return self->visit(ctx, self->payload, &zone, finer);
}

/* One of the column index's lists, which have an element for each page. */
typedef struct page_list {
    ldx_cursor cursor;
    ldx_thrift_field element;
    size_t count;
} page_list;

enum { NULL_PAGES = 1, MINIMA, MAXIMA, NULL_COUNTS = 5, LIST_COUNT };

static bool find_lists(ldx_bytes index, size_t pages, page_list lists[LIST_COUNT]) {
    ldx_cursor cursor = ldx_cursor_over(index.data, index.size);
    for (ldx_thrift_field field = {0}; ldx_thrift_next(&cursor, &field);) {
        if (field.id < LIST_COUNT) {
            page_list *list = &lists[field.id];
            list->cursor = cursor;
            list->count = ldx_thrift_list(&list->cursor, field, &list->element);
        }
        ldx_thrift_skip(&cursor, field);
    }
    return !cursor.failed && lists[NULL_PAGES].count == pages && lists[MINIMA].count == pages &&
           lists[MAXIMA].count == pages;
}

static ldx_parquet_statistics next_statistics(page_list lists[LIST_COUNT]) {
    page_list *nulls = &lists[NULL_COUNTS];
    ldx_parquet_statistics page = {
        .min = ldx_thrift_binary(&lists[MINIMA].cursor, lists[MINIMA].element),
        .max = ldx_thrift_binary(&lists[MAXIMA].cursor, lists[MAXIMA].element),
        .null_count = ldx_thrift_integer(&nulls->cursor, nulls->element)};
    page.has_null_count = nulls->count == lists[MINIMA].count && !nulls->cursor.failed;
    /* parquet-mr also flags pages that it kept no statistics for, so the count decides all_null. */
    if (ldx_thrift_bool(&lists[NULL_PAGES].cursor, lists[NULL_PAGES].element)) {
        page.min = page.max = (ldx_bytes){0};
        page.has_null_count &= page.null_count > 0;
    }
    return page;
}

static ldx_status visit_pages(ldx_context *ctx, visitor *self, const ldx_parquet_row_group *group,
                              const ldx_parquet_chunk *chunk) {
    LDX_TRY(ldx_parquet_list_pages(ctx, self->source, chunk, &self->positions));
    LDX_TRY(ldx_parquet_load(ctx, self->source, chunk->column_index, &self->column_index));
    const ldx_parquet_position *pages =
        LDX_BUFFER_ITEMS(&self->positions, const ldx_parquet_position);
    size_t count = LDX_BUFFER_COUNT(&self->positions, ldx_parquet_position);
    page_list lists[LIST_COUNT] = {0};
    if (!find_lists(ldx_buffer_bytes(&self->column_index), count, lists))
        return ldx_parquet_damaged(ctx, "column index");
    for (size_t i = 0; i < count; i++) {
        uint64_t rows = (i + 1 < count ? pages[i + 1].row : group->rows) - pages[i].row;
        ldx_parquet_statistics statistics = next_statistics(lists);
        bool finer;
        if (rows > 0)
            LDX_TRY(offer(ctx, self, group->first_row + pages[i].row, rows, &statistics, &finer));
    }
    return LDX_OK;
}

static ldx_status visit_groups(ldx_context *ctx, visitor *self, const ldx_type *type) {
    LDX_TRY(ldx_parquet_stored_init(ctx, &self->stored));
    LDX_TRY(ldx_array_init(ctx, &self->bounds, type));
    const ldx_parquet *file = self->source.file;
    for (size_t i = 0; i < file->group_count; i++) {
        const ldx_parquet_row_group *group = &file->groups[i];
        ldx_parquet_chunk chunk;
        ldx_parquet_chunk_at(file, i, (size_t)(self->leaf - file->leaves), &chunk);
        bool finer;
        LDX_TRY(offer(ctx, self, group->first_row, group->rows, &chunk.statistics, &finer));
        if (finer && !chunk.obstacle && chunk.column_index.size > 0 && chunk.offset_index.size > 0)
            LDX_TRY(visit_pages(ctx, self, group, &chunk));
    }
    return LDX_OK;
}

ldx_status ldx_parquet_visit_zones(ldx_context *ctx, ldx_parquet_source source, size_t column,
                                   const ldx_type *type, ldx_field_path inside, ldx_zone_fn visit,
                                   void *payload) {
    const ldx_parquet *file = source.file;
    const ldx_type *stored = &file->schema.children[column].type;
    const ldx_parquet_node *node = &file->root.children[column];
    for (const size_t *place = inside.places; inside.depth-- > 0; place++) {
        size_t at = ldx_parquet_find_field(stored, &type->children[*place]);
        if (stored->id != LDX_TYPE_STRUCT || at == stored->child_count)
            return LDX_OK;
        type = &type->children[*place].type;
        stored = &stored->children[at].type;
        node = &node->children[at];
    }
    if (stored->id == LDX_TYPE_NULL || !ldx_parquet_can_widen(stored, type))
        return LDX_OK;
    visitor self = {.source = source,
                    .leaf = &file->leaves[node->first_leaf],
                    .is_field = node != &file->root.children[column],
                    .visit = visit,
                    .payload = payload};
    ldx_status status = visit_groups(ctx, &self, type);
    ldx_array_release(&self.stored);
    ldx_array_release(&self.bounds);
    ldx_buffer_release(&self.positions);
    ldx_buffer_release(&self.column_index);
    return ldx_parquet_failed_in(ctx, status, source, column);
}
