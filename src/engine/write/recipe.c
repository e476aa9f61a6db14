/* A recipe as JSON, what is derived from it, and what it costs. */
#include "engine/write/recipe.h"

#include "engine/write/document.h"

#include <string.h>

enum {
    DEFAULT_SEED = 42,
    /* A tight budget makes segments smaller, but not smaller than this. */
    FEWEST_SEGMENT_ROWS = 1 << 16,
};

void ldx_recipe_release(ldx_recipe *recipe) { ldx_options_release(&recipe->options); }

const char *ldx_recipe_metric(const ldx_recipe *recipe) {
    return ldx_kind_is_vector(recipe->spec.kind) ? ldx_metric_name(recipe->spec.metric) : NULL;
}

bool ldx_recipe_is_blank(const ldx_recipe *recipe) {
    return ldx_kind_is_vector(recipe->spec.kind) && recipe->spec.dimension == 0;
}

ldx_status ldx_recipe_start(ldx_context *ctx, ldx_view *view, size_t column, ldx_catalog *catalog,
                            const ldx_kind *kind, ldx_recipe *recipe) {
    const ldx_field *field = &view->snapshot->columns[column];
    recipe->view = view;
    recipe->column = column;
    recipe->catalog = catalog;
    recipe->spec = (ldx_index_spec){.kind = kind,
                                    .dialect = catalog->dialect,
                                    .column = field,
                                    .options = &recipe->options,
                                    .seed = DEFAULT_SEED};
    char type[LDX_TYPE_TEXT_SIZE];
    if (ldx_kind_is_vector(kind) && !ldx_type_is_vector(&field->type))
        return ldx_fail(ctx, LDX_INVALID,
                        "column '%s' has type %s, but %s indexes vectors: lists of half, float or "
                        "double; choose another column or --type",
                        field->name, ldx_type_text(&field->type, type), kind->name);
    return LDX_OK;
}

json_t *ldx_recipe_to_json(const ldx_recipe *recipe) {
    const ldx_index_spec *spec = &recipe->spec;
    json_t *json =
        json_pack("{s:s,s:i,s:s,s:s?,s:s?,s:I,s:o,s:I}", "column", spec->column->name, "column_id",
                  spec->column->id, "type", spec->kind->name, "name", recipe->name, "metric",
                  ldx_recipe_metric(recipe), "dimension", (json_int_t)spec->dimension, "options",
                  ldx_json_from_options(&recipe->options), "seed", (json_int_t)spec->seed);
    if ((recipe->insists && json_object_set_new(json, "native", json_true()) != 0) ||
        (*recipe->reason &&
         json_object_set_new(json, "reason", json_string(recipe->reason)) != 0)) {
        json_decref(json);
        return NULL;
    }
    return ldx_json_omit_null(ldx_json_omit_null(json, "name"), "metric");
}

ldx_status ldx_recipe_read(ldx_context *ctx, ldx_view *view, const json_t *document,
                           ldx_recipe *recipe) {
    const char *column_name, *type, *metric = NULL, *reason = "";
    int column_id, insists = 0;
    json_int_t dimension, seed;
    json_t *options;
    LDX_TRY(ldx_json_unpack(ctx, json_object_get(document, "index"), "the plan's \"index\"",
                            "{s:s,s:i,s:s,s?s,s?s,s:I,s:o,s:I,s?b,s?s}", "column", &column_name,
                            "column_id", &column_id, "type", &type, "name", &recipe->name, "metric",
                            &metric, "dimension", &dimension, "options", &options, "seed", &seed,
                            "native", &insists, "reason", &reason));
    recipe->insists = insists;
    if (strlen(reason) < sizeof recipe->reason)
        memcpy(recipe->reason, reason, strlen(reason) + 1);
    ldx_catalog *catalog;
    const ldx_kind *kind;
    LDX_TRY(ldx_failed_in(ctx, ldx_document_catalog(ctx, document, view, &catalog),
                          "cannot use the plan"));
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, type, &kind));
    size_t column = ldx_snapshot_column_of(view->snapshot, column_id, column_name);
    if (column == LDX_NO_COLUMN)
        return ldx_fail(ctx, LDX_CONFLICT, "column '%s' has been dropped since the plan",
                        column_name);
    LDX_TRY(ldx_recipe_start(ctx, view, column, catalog, kind, recipe));
    if (ldx_kind_is_vector(kind)) {
        if (!metric || dimension < 1 || dimension > LDX_MOST_DIMENSIONS)
            return ldx_fail(ctx, LDX_BAD_DATA, "the plan's \"index\" lacks a metric or dimension");
        LDX_TRY(ldx_metric_parse(ctx, metric, &recipe->spec.metric));
        recipe->spec.dimension = (size_t)dimension;
    }
    recipe->spec.seed = (uint64_t)seed;
    /* The type checks them again: a plan is input like any other. */
    ldx_options planned = {0};
    ldx_index_spec asked = recipe->spec;
    asked.options = &planned;
    ldx_status status = ldx_json_to_options(ctx, options, &planned);
    if (status == LDX_OK)
        status = kind->configure(ctx, &asked, &recipe->options);
    ldx_options_release(&planned);
    return status;
}

ldx_segment_record ldx_recipe_record(const ldx_recipe *recipe, json_t *coverage) {
    return (ldx_segment_record){.name = recipe->name,
                                .type = recipe->spec.kind->name,
                                .column_name = recipe->spec.column->name,
                                .column_id = recipe->spec.column->id,
                                .metric = ldx_recipe_metric(recipe),
                                .built_from = recipe->view->snapshot->version,
                                .coverage = coverage,
                                .is_overflow = recipe->is_overflow};
}

ldx_scan ldx_recipe_scan(const ldx_recipe *recipe, const ldx_id_map *ids) {
    ldx_scan scan = {.view = recipe->view,
                     .column = recipe->column,
                     .dimension = recipe->spec.dimension,
                     .ids = ids,
                     .wants_hash = true,
                     .bounds_length = recipe->spec.metric != LDX_METRIC_COSINE};
    ldx_scan_init(&scan);
    return scan;
}

ldx_status ldx_recipe_estimate(ldx_context *ctx, const ldx_recipe *recipe, uint64_t rows,
                               ldx_estimate *estimate) {
    *estimate = (ldx_estimate){0};
    return recipe->spec.kind->estimate(ctx, &recipe->spec, rows, estimate);
}

ldx_status ldx_recipe_check_budget(ldx_context *ctx, const ldx_recipe *recipe, uint64_t rows) {
    ldx_estimate estimate;
    LDX_TRY(ldx_recipe_estimate(ctx, recipe, rows, &estimate));
    if (estimate.least_memory <= ldx_working_budget(ctx))
        return LDX_OK;
    size_t least = ldx_divide_up(ldx_budget_for_working(ctx, estimate.least_memory), 1 << 20);
    return ldx_fail(ctx, LDX_INVALID,
                    "the memory budget of %zuM is below the minimum for this %s build; pass at "
                    "least --memory %zuM",
                    ctx->runtime->memory_budget >> 20, recipe->spec.kind->name, least);
}

ldx_status ldx_recipe_most_rows(ldx_context *ctx, const ldx_recipe *recipe, uint64_t rows,
                                uint64_t file_bytes, uint64_t *most) {
    uint64_t fits = 1, too_many = rows + 1;
    while (too_many - fits > 1) {
        uint64_t middle = fits + (too_many - fits) / 2;
        ldx_estimate estimate;
        LDX_TRY(ldx_recipe_estimate(ctx, recipe, middle, &estimate));
        bool has_memory =
            middle <= FEWEST_SEGMENT_ROWS || estimate.least_memory <= ldx_working_budget(ctx);
        if (has_memory && estimate.file_bytes <= file_bytes)
            fits = middle;
        else
            too_many = middle;
    }
    *most = fits;
    return LDX_OK;
}
