/* A recipe in a plan, what is derived from it, and what it costs. */
#include "engine/write/recipe.h"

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
    return ldx_kind_is_vector(kind)
               ? ldx_failed_in(ctx, ldx_check_holds_vectors(ctx, field),
                               "%s indexes vectors, so choose another column or --type", kind->name)
               : LDX_OK;
}

ldx_planned_index ldx_recipe_planned(const ldx_recipe *recipe) {
    const ldx_index_spec *spec = &recipe->spec;
    return (ldx_planned_index){.type = spec->kind->name,
                               .column = spec->column->name,
                               .column_id = spec->column->id,
                               .name = recipe->name,
                               .metric = ldx_recipe_metric(recipe),
                               .reason = *recipe->reason ? recipe->reason : NULL,
                               .dimension = (int64_t)spec->dimension,
                               .options = recipe->options,
                               .seed = spec->seed,
                               .insists = recipe->insists};
}

ldx_status ldx_recipe_read(ldx_context *ctx, ldx_view *view, const ldx_heading *heading,
                           ldx_recipe *recipe) {
    const ldx_planned_index *index = &heading->index;
    if (!index->type)
        return ldx_fail(ctx, LDX_BAD_DATA, "the plan has no \"index\"; plan again");
    recipe->name = index->name;
    recipe->insists = index->insists;
    if (index->reason && strlen(index->reason) < sizeof recipe->reason)
        memcpy(recipe->reason, index->reason, strlen(index->reason) + 1);
    ldx_catalog *catalog;
    const ldx_kind *kind;
    LDX_TRY(ldx_failed_in(ctx, ldx_origin_catalog(ctx, &heading->origin, view, &catalog),
                          "cannot use the plan"));
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, index->type, &kind));
    size_t column = ldx_snapshot_column_of(view->snapshot, index->column_id, index->column);
    if (column == LDX_NO_COLUMN)
        return ldx_fail(ctx, LDX_CONFLICT, "column '%s' has been dropped since the plan",
                        index->column);
    LDX_TRY(ldx_recipe_start(ctx, view, column, catalog, kind, recipe));
    if (ldx_kind_is_vector(kind)) {
        if (!index->metric || index->dimension < 1 || index->dimension > LDX_MOST_DIMENSIONS)
            return ldx_fail(ctx, LDX_BAD_DATA, "the plan's \"index\" lacks a metric or dimension");
        LDX_TRY(ldx_metric_parse(ctx, index->metric, &recipe->spec.metric));
        recipe->spec.dimension = (size_t)index->dimension;
    }
    recipe->spec.seed = index->seed;
    /* The type checks them again: a plan is input like any other. */
    ldx_index_spec asked = recipe->spec;
    asked.options = &index->options;
    return kind->configure(ctx, &asked, &recipe->options);
}

ldx_segment_record ldx_recipe_record(const ldx_recipe *recipe, json_t *coverage) {
    return (ldx_segment_record){.name = recipe->name,
                                .type = recipe->spec.kind->name,
                                .column_name = recipe->spec.column->name,
                                .column_id = recipe->spec.column->id,
                                .metric = ldx_recipe_metric(recipe),
                                .built_from = recipe->view->snapshot->sequence,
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
