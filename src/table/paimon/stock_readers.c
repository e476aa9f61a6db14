/* What Paimon's own readers would make of a new index. One that they would fail on is refused, and
 * one that changes their answers draws a warning. */
#include "base/call.h"
#include "base/cursor.h"
#include "base/metric.h"
#include "base/text.h"
#include "table/paimon/catalog.h"

ldx_status ldx_paimon_check_build(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                  const char *type) {
    if (ldx_paimon_option_is(ldx_paimon_catalog_of(catalog)->table->schema, "global-index.enabled",
                             "false"))
        return ldx_fail(ctx, LDX_INVALID,
                        "the table sets global-index.enabled=false; set it to true, or keep the "
                        "index out of the table's manifest with --sidecar");
    if (catalog->snapshot->columns[column].type.id == LDX_TYPE_BINARY)
        return ldx_fail(ctx, LDX_INVALID,
                        "column '%s' is binary, and Paimon's readers fail on a %s index of that; "
                        "use --sidecar",
                        catalog->snapshot->columns[column].name, type);
    for (size_t i = 0; i < catalog->segment_count; i++) {
        const ldx_segment_record *other = &catalog->segments[i];
        if (other->column_id == catalog->snapshot->columns[column].id &&
            ldx_ends_with(other->type, LDX_PAIMON_COMPOSITE_MARK))
            return ldx_fail(ctx, LDX_INVALID,
                            "column '%s' leads a %s index, beside which Paimon's readers accept no "
                            "%s index; drop it, or use --sidecar",
                            other->column_name, other->type, type);
    }
    return LDX_OK;
}

static void advise_on_metric(ldx_context *ctx, ldx_catalog *catalog, const ldx_field *column,
                             const ldx_segment_record *record) {
    const char *metric_name = record->metric;
    size_t at = (size_t)(column - catalog->snapshot->columns);
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_options options = {0};
    ldx_metric metric, assumed = LDX_METRIC_DOT;
    if (ldx_paimon_read_options(&aside, catalog, at, record->type, NULL, &options) == LDX_OK &&
        metric_name && ldx_metric_parse(&aside, metric_name, &metric) == LDX_OK) {
        const char *set = ldx_options_get(&options, "metric");
        if ((set && ldx_metric_parse(&aside, set, &assumed) != LDX_OK) || assumed != metric)
            ldx_warn(ctx,
                     "this index uses the metric %s, but Paimon's Java readers take %s from the "
                     "table's options when they refine hits or scan rows; set the table option "
                     "fields.%s.distance.metric=%s",
                     metric_name, set ? set : "inner_product", column->name,
                     metric == LDX_METRIC_DOT ? "inner_product" : ldx_metric_name(metric));
    }
    ldx_options_release(&options);
}

static void advise_on_scalar(ldx_context *ctx, const ldx_paimon_catalog *catalog,
                             const ldx_field *column, const ldx_paimon_index_type *type) {
    const ldx_paimon_schema *schema = catalog->table->schema;
    const char *mode = "scalar-index.search-mode";
    if (!ldx_paimon_option(schema, mode))
        mode = "global-index.search-mode";
    if (!ldx_paimon_option_is(schema, mode, "full") &&
        !ldx_paimon_option_is(schema, mode, "detail"))
        ldx_warn(ctx,
                 "Paimon's own readers will now leave out rows that this %s index does not cover, "
                 "such as later appends, whenever they filter on '%s'; set the table option "
                 "scalar-index.search-mode=full, or build with --sidecar, which they do not see",
                 type->name, column->name);
    for (size_t i = 0; i < catalog->base.segment_count; i++) {
        const ldx_segment_record *other = &catalog->base.segments[i];
        const ldx_paimon_index_type *other_type = ldx_paimon_index_type_named(other->type);
        if (other->column_id == column->id && other_type && other_type != type)
            ldx_warn(ctx,
                     "with both a btree and a bitmap index on '%s', pypaimon loses the rows that "
                     "only one of them covers; keep both up to date, or drop one",
                     column->name);
    }
}

/* Whether a bitmap file's keys have the same order as values and as bytes: strings do, and so do
 * integers whose bounds, which its details start with, fit the first byte. */
static bool has_one_key_order(const ldx_type *type, const ldx_file *file) {
    if (type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BOOL)
        return true;
    ldx_cursor bounds = ldx_cursor_over(file->details.data, file->details.size);
    bool fits = type->id >= LDX_TYPE_INT8 && type->id <= LDX_TYPE_INT64;
    for (int bound = 0; fits && bound < 2; bound++) {
        size_t size = ldx_cursor_le(&bounds, sizeof(int32_t));
        fits = size <= sizeof(int64_t) &&
               ldx_cursor_le(&bounds, size) <= (size == 1 ? INT8_MAX : UINT8_MAX);
    }
    return fits;
}

void ldx_paimon_advise(ldx_context *ctx, ldx_catalog *base, const ldx_segment_record *record) {
    const ldx_paimon_catalog *catalog = ldx_paimon_catalog_of(base);
    const ldx_field *column = ldx_type_field_by_id(&catalog->table->schema->row, record->column_id);
    const ldx_paimon_index_type *type = ldx_paimon_index_type_named(record->type);
    if (!type || !column)
        return;
    if (type->is_vector)
        advise_on_metric(ctx, base, column, record);
    else
        advise_on_scalar(ctx, catalog, column, type);
    if (strcmp(record->type, "bitmap") == 0 && ldx_file_set_count(&record->files) > 0 &&
        !has_one_key_order(&column->type, ldx_file_set_at(&record->files, 0)))
        ldx_warn(ctx,
                 "pypaimon 2.1 misses rows when it looks up values of '%s' in a bitmap index, as "
                 "it orders the keys unlike Paimon's Java library, which lakedex follows; if "
                 "pypaimon reads this table, use --type btree or --sidecar",
                 column->name);
}
