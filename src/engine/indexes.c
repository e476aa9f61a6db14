/* Groups a column's segments into indexes, then gives each definition its place among them. */
#include "engine/indexes.h"

#include "base/text.h"
#include "table/removal.h"

static bool is_same_index(const ldx_table_index *a, const ldx_table_index *b) {
    return ldx_index_keys_match(&a->key, &b->key) && ldx_same_text(a->column_name, b->column_name);
}

static ldx_status add_segment(ldx_context *ctx, ldx_placed_segment *segment,
                              const char *column_name, const ldx_rowset *live, size_t first,
                              ldx_buffer *indexes) {
    ldx_table_index added = ldx_table_index_of(segment);
    added.column_name = column_name;
    size_t at = first, count = LDX_BUFFER_COUNT(indexes, ldx_table_index);
    while (at < count && !is_same_index(LDX_BUFFER_ITEMS(indexes, ldx_table_index) + at, &added))
        at++;
    if (at == count)
        LDX_TRY(ldx_buffer_append(ctx, indexes, &added, sizeof added));
    ldx_table_index *index = LDX_BUFFER_ITEMS(indexes, ldx_table_index) + at;
    index->has_rows = index->has_rows || !ldx_segment_is_dead(segment, live);
    if (segment->existing.rows > index->largest->existing.rows)
        index->largest = segment;
    return LDX_OK;
}

static ldx_status add_definition(ldx_context *ctx, ldx_view *view, size_t column,
                                 const ldx_definition *definition, size_t first,
                                 ldx_buffer *indexes) {
    ldx_table_index added = {.column = column,
                             .column_name = column == LDX_NO_COLUMN
                                                ? definition->column_name
                                                : view->snapshot->columns[column].name,
                             .key = {.catalog = ldx_view_catalog_named(view, definition->location),
                                     .type = definition->type,
                                     .name = definition->name},
                             .definition = definition};
    bool is_displaced = !added.key.catalog;
    for (size_t at = first; at < LDX_BUFFER_COUNT(indexes, ldx_table_index); at++) {
        ldx_table_index *index = LDX_BUFFER_ITEMS(indexes, ldx_table_index) + at;
        if (!index->definition && is_same_index(index, &added)) {
            index->definition = definition;
            return LDX_OK;
        }
        is_displaced |=
            index->has_rows && ldx_segment_competes(view, index->largest, added.key.type);
    }
    ldx_removal removal = LDX_REMOVED_WITH_DATA;
    if (!is_displaced && column != LDX_NO_COLUMN && definition->native_since >= 0)
        LDX_TRY(ldx_find_removal(ctx, view->snapshot, definition, &removal));
    added.may_be_dropped = removal == LDX_REMOVAL_UNKNOWN;
    return is_displaced || removal == LDX_REMOVED_ON_PURPOSE
               ? LDX_OK
               : ldx_buffer_append(ctx, indexes, &added, sizeof added);
}

/* A column that is gone is known by the name in its definition: a manifest has only its id. */
static const char *column_name_of(const ldx_view *view, const ldx_placed_segment *segment) {
    const ldx_catalog *sidecar = ldx_view_sidecar(view);
    if (segment->column != LDX_NO_COLUMN)
        return view->snapshot->columns[segment->column].name;
    for (size_t at = 0; segment->record->column_id >= 0 && at < sidecar->definition_count; at++)
        if (sidecar->definitions[at].column_id == segment->record->column_id)
            return sidecar->definitions[at].column_name;
    return segment->record->column_name;
}

const ldx_table_index *ldx_table_indexes_find(const ldx_buffer *indexes, const ldx_index_key *key) {
    const ldx_table_index *all = LDX_BUFFER_ITEMS(indexes, const ldx_table_index);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(indexes, ldx_table_index); at++)
        if (ldx_index_keys_match(&all[at].key, key))
            return &all[at];
    return NULL;
}

bool ldx_table_index_has(const ldx_view *view, const ldx_table_index *index,
                         const ldx_placed_segment *segment) {
    return ldx_segment_belongs(segment, &index->key) &&
           ldx_same_text(column_name_of(view, segment), index->column_name);
}

ldx_status ldx_view_indexes(ldx_context *ctx, ldx_view *view, size_t column, ldx_buffer *indexes) {
    size_t first = LDX_BUFFER_COUNT(indexes, ldx_table_index), count;
    ldx_placed_segment *segments;
    const ldx_rowset *live = NULL;
    LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
    if (count > 0)
        LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    for (size_t at = 0; at < count; at++)
        if (!ldx_segment_record_is_orphan(segments[at].record, view->snapshot))
            LDX_TRY(add_segment(ctx, &segments[at], column_name_of(view, &segments[at]), live,
                                first, indexes));
    const ldx_catalog *sidecar = ldx_view_sidecar(view);
    for (size_t at = 0; at < sidecar->definition_count; at++)
        if (ldx_definition_column(&sidecar->definitions[at], view->snapshot) == column)
            LDX_TRY(add_definition(ctx, view, column, &sidecar->definitions[at], first, indexes));
    return LDX_OK;
}

ldx_status ldx_view_former_indexes(ldx_context *ctx, ldx_view *view, const char *name,
                                   ldx_buffer *indexes) {
    size_t kept = LDX_BUFFER_COUNT(indexes, ldx_table_index);
    LDX_TRY(ldx_view_indexes(ctx, view, LDX_NO_COLUMN, indexes));
    ldx_table_index *all = LDX_BUFFER_ITEMS(indexes, ldx_table_index);
    for (size_t at = kept; at < LDX_BUFFER_COUNT(indexes, ldx_table_index); at++)
        if (ldx_same_text(all[at].column_name, name))
            all[kept++] = all[at];
    indexes->size = kept * sizeof *all;
    return LDX_OK;
}

ldx_status ldx_table_index_metric(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                  const char **metric) {
    *metric = NULL;
    if (index->largest)
        LDX_TRY(ldx_segment_metric(ctx, view, index->largest, metric));
    if (!*metric && index->definition)
        *metric = index->definition->metric;
    return LDX_OK;
}

ldx_status ldx_table_index_options(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                   ldx_options *options) {
    const ldx_options *found = index->largest ? &index->largest->record->options : NULL;
    ldx_index *opened = NULL;
    /* A record with notes is lakedex's, and lists every option. */
    if (index->largest && !index->largest->record->notes && ldx_options_count(found) == 0)
        LDX_TRY(ldx_segment_try_open(ctx, view, index->largest, &opened));
    if (opened)
        found = &opened->options;
    else if (index->definition && ldx_options_count(found) == 0)
        found = &index->definition->options;
    return ldx_options_copy(ctx, options, found, "");
}

/* `*metric` outlives the view. */
static ldx_status find_metric(ldx_context *ctx, ldx_view *view, size_t column,
                              const char **metric) {
    ldx_buffer indexes = {0};
    ldx_status status = ldx_view_indexes(ctx, view, column, &indexes);
    for (size_t at = 0;
         status == LDX_OK && !*metric && at < LDX_BUFFER_COUNT(&indexes, ldx_table_index); at++) {
        const char *name;
        ldx_metric parsed;
        status = ldx_table_index_metric(ctx, view, LDX_BUFFER_ITEMS(&indexes, ldx_table_index) + at,
                                        &name);
        if (status == LDX_OK && name && ldx_metric_parse(ctx, name, &parsed) == LDX_OK)
            *metric = ldx_metric_name(parsed);
    }
    ldx_buffer_release(&indexes);
    return status;
}

ldx_status ldx_view_open_today(ldx_context *ctx, ldx_view *view, size_t column, ldx_view **latest,
                               size_t *today) {
    const ldx_field *field = &view->snapshot->columns[column];
    char type[LDX_TYPE_TEXT_SIZE];
    ldx_definition then = {.column_name = field->name,
                           .column_id = field->id,
                           .column_type = ldx_type_text(&field->type, type)};
    LDX_TRY(ldx_view_open_latest(ctx, view, latest));
    *today = ldx_definition_column(&then, (*latest)->snapshot);
    return LDX_OK;
}

ldx_status ldx_view_metric(ldx_context *ctx, ldx_view *view, size_t column, const char **metric) {
    *metric = NULL;
    LDX_TRY(find_metric(ctx, view, column, metric));
    if (*metric || !view->is_pinned)
        return LDX_OK;
    ldx_view *latest;
    size_t today;
    LDX_TRY(ldx_view_open_today(ctx, view, column, &latest, &today));
    ldx_status status = today == LDX_NO_COLUMN ? LDX_OK : find_metric(ctx, latest, today, metric);
    ldx_view_release(latest);
    return status;
}
