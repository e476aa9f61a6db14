/* What a table's options say of an index, and what they make stock readers do with it. */
#include "base/call.h"
#include "base/cursor.h"
#include "base/metric.h"
#include "base/text.h"
#include "table/paimon/catalog.h"

#include <string.h>

#define SHARD_OPTION "global-index.row-count-per-shard"

/* Paimon's names, after their prefix, for the options that lakedex has too. */
static const struct {
    const char *type; /* the start of the index types that take it; "" for every vector type */
    const char *stock_name;
    const char *name;
} shared_options[] = {
    {"", "metric", "metric"},
    {"", "distance.metric", "metric"},
    {"", "dimension", "dimension"},
    {"", "index.dimension", "dimension"},
    {"ivf-", "nlist", "nlist"},
    {"ivf-pq", "pq.m", "m"},
    {"ivf-rq", "rq.bits", "bits"},
    {"diskann", "build-preset", "preset"},
    {"diskann", "max-degree", "degree"},
    {"diskann", "alpha", "alpha"},
    {"diskann", "seed", "seed"},
    {"diskann", "storage-layout", "layout"},
    {"diskann", "raw-vector-encoding", "encoding"},
    {"diskann", "pq.m", "m"},
    {"diskann", "pq.bits", "bits"},
    {"diskann", "pq.code-ratio", "code_ratio"},
    {"btree", "block-size", "block_size"},
    {"btree", "compression", "compression"},
    {"bitmap", "dictionary-block-size", "block_size"},
    {"bitmap", "compression", "compression"},
};

/* Groups of Lumina's options, which keep their names. */
static const char *const lumina_groups[] = {"index.", "encoding.", "pretrain.", "diskann.",
                                            "search."};

typedef struct option_scope {
    const ldx_paimon_index_type *type; /* or NULL */
    const char *column;
} option_scope;

/* Later levels win. */
enum { LEVEL_TYPE, LEVEL_COLUMN, LEVEL_COUNT };

static const char *after(const char *text, const char *prefix) {
    return text && ldx_starts_with(text, prefix) ? text + strlen(prefix) : NULL;
}

/* What follows "<type>." or "fields.<column>." in a key, or NULL. */
static const char *unprefixed(const option_scope *scope, int level, const char *key) {
    if (level == LEVEL_TYPE)
        return scope->type ? after(key, scope->type->option_prefix) : NULL;
    return after(after(after(key, "fields."), scope->column), ".");
}

/* NULL for an option that lakedex does not have. */
static const char *own_name(const option_scope *scope, const char *stock_name) {
    const char *type = scope->type ? scope->type->name : "";
    if (!stock_name)
        return NULL;
    bool is_scalar = scope->type && !scope->type->is_vector;
    for (size_t i = 0; i < LDX_COUNT_OF(shared_options); i++) {
        if (ldx_starts_with(type, shared_options[i].type) &&
            (*shared_options[i].type || !is_scalar) &&
            strcmp(stock_name, shared_options[i].stock_name) == 0)
            return shared_options[i].name;
    }
    for (size_t i = 0; strcmp(type, "lumina") == 0 && i < LDX_COUNT_OF(lumina_groups); i++) {
        if (ldx_starts_with(stock_name, lumina_groups[i]))
            return stock_name;
    }
    return NULL;
}

/* Options that are meant for the stock builders alone are passed over. */
static ldx_status read_table_options(ldx_context *ctx, const ldx_paimon_schema *schema,
                                     const option_scope *scope, ldx_options *options) {
    const char *shard_rows = ldx_paimon_option(schema, SHARD_OPTION);
    if (shard_rows && scope->type && scope->type->is_vector)
        LDX_TRY(ldx_options_set(ctx, options, "shard_rows", "%s", shard_rows));
    json_t *table_options = json_object_get(schema->json, "options"), *value;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const char *key;
        json_object_foreach(table_options, key, value) {
            const char *name = own_name(scope, unprefixed(scope, level, key));
            if (name && json_is_string(value))
                LDX_TRY(ldx_options_set(ctx, options, name, "%s", json_string_value(value)));
        }
    }
    return LDX_OK;
}

/* An unknown name comes through, so that the index type refuses it. */
static const char *name_of_given(const option_scope *scope, const char *key) {
    if (strcmp(key, SHARD_OPTION) == 0)
        return "shard_rows";
    if (strcmp(key, "ivf.nprobe") == 0)
        return "nprobe";
    if (strcmp(key, "diskann.l_search") == 0)
        return "l_search";
    for (int level = 0; level < LEVEL_COUNT; level++) {
        const char *rest = unprefixed(scope, level, key);
        key = rest ? rest : key;
    }
    const char *name = own_name(scope, key);
    return name ? name : key;
}

ldx_status ldx_paimon_read_options(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                   const char *type, const ldx_options *given,
                                   ldx_options *options) {
    option_scope scope = {type ? ldx_paimon_index_type_named(type) : NULL,
                          catalog->snapshot->columns[column].name};
    LDX_TRY(
        read_table_options(ctx, ldx_paimon_catalog_of(catalog)->table->schema, &scope, options));
    for (size_t i = 0; i < ldx_options_count(given); i++) {
        const ldx_option *option = ldx_options_at(given, i);
        LDX_TRY(
            ldx_options_set(ctx, options, name_of_given(&scope, option->key), "%s", option->value));
    }
    return LDX_OK;
}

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

static void advise_on_metric(ldx_context *ctx, const ldx_paimon_schema *schema,
                             const option_scope *scope, const char *metric_name) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_options options = {0};
    ldx_metric metric, assumed = LDX_METRIC_DOT;
    if (read_table_options(&aside, schema, scope, &options) == LDX_OK && metric_name &&
        ldx_metric_parse(&aside, metric_name, &metric) == LDX_OK) {
        const char *set = ldx_options_get(&options, "metric");
        if ((set && ldx_metric_parse(&aside, set, &assumed) != LDX_OK) || assumed != metric)
            ldx_warn(ctx,
                     "this index uses the metric %s, but Paimon's Java readers take %s from the "
                     "table's options when they refine hits or scan rows; set the table option "
                     "fields.%s.distance.metric=%s",
                     metric_name, set ? set : "inner_product", scope->column,
                     metric == LDX_METRIC_DOT ? "inner_product" : ldx_metric_name(metric));
    }
    ldx_options_release(&options);
}

static void advise_on_scalar(ldx_context *ctx, const ldx_paimon_catalog *catalog,
                             const option_scope *scope, int32_t column_id) {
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
                 scope->type->name, scope->column);
    for (size_t i = 0; i < catalog->base.segment_count; i++) {
        const ldx_segment_record *other = &catalog->base.segments[i];
        const ldx_paimon_index_type *other_type = ldx_paimon_index_type_named(other->type);
        if (other->column_id == column_id && other_type && other_type != scope->type)
            ldx_warn(ctx,
                     "with both a btree and a bitmap index on '%s', pypaimon loses the rows that "
                     "only one of them covers; keep both up to date, or drop one",
                     scope->column);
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
    const ldx_paimon_schema *schema = catalog->table->schema;
    const ldx_field *column = ldx_type_field_by_id(&schema->row, record->column_id);
    option_scope scope = {ldx_paimon_index_type_named(record->type), column ? column->name : NULL};
    if (!scope.type || !column)
        return;
    if (scope.type->is_vector)
        advise_on_metric(ctx, schema, &scope, record->metric);
    else
        advise_on_scalar(ctx, catalog, &scope, column->id);
    if (strcmp(record->type, "bitmap") == 0 && ldx_file_set_count(&record->files) > 0 &&
        !has_one_key_order(&column->type, ldx_file_set_at(&record->files, 0)))
        ldx_warn(ctx,
                 "pypaimon 2.1 misses rows when it looks up values of '%s' in a bitmap index, as "
                 "it orders the keys unlike Paimon's Java library, which lakedex follows; if "
                 "pypaimon reads this table, use --type btree or --sidecar",
                 column->name);
}
