/* The manifest is the default wherever it has a place for the index and nobody comes to harm. */
#include "engine/write/location.h"

#include "base/spelling.h"
#include "base/text.h"
#include "engine/write/job.h"

#include <stdio.h>

ldx_status ldx_location_request_read(ldx_context *ctx, const ldx_view *view,
                                     const ldx_options *options, ldx_location_request *request) {
    LDX_TRY(ldx_options_flag(ctx, options, "sidecar", &request->sidecar));
    LDX_TRY(ldx_options_flag(ctx, options, "native", &request->native));
    if (request->native && (request->sidecar || view->index_location))
        return ldx_fail(
            ctx, LDX_INVALID,
            "--native puts the index in the table's manifest, and %s keeps it out; give "
            "one of them",
            LDX_SPELL(ctx, request->sidecar ? "--sidecar" : "--index-location"));
    return LDX_OK;
}

static ldx_status place_in(ldx_context *ctx, ldx_recipe *recipe, ldx_catalog *catalog,
                           const char *reason) {
    recipe->catalog = catalog;
    recipe->spec.dialect = catalog->dialect;
    snprintf(recipe->reason, sizeof recipe->reason, "%s", reason);
    for (size_t size = strlen(recipe->reason); !ldx_is_utf8((uint8_t *)recipe->reason, size);)
        recipe->reason[--size] = '\0'; /* it was cut inside a character */
    return catalog->ops->check_build
               ? catalog->ops->check_build(ctx, catalog, recipe->column, recipe->spec.kind->name)
               : LDX_OK;
}

ldx_status ldx_index_is_all_ours(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                 bool *ours) {
    ldx_placed_segment *segments;
    size_t count;
    LDX_TRY(ldx_view_segments(ctx, view, index->column, &segments, &count));
    *ours = true;
    for (size_t at = 0; at < count; at++) {
        ldx_uuid uuid;
        if (ldx_segment_belongs(&segments[at], &index->key))
            *ours &= ldx_uuid_parse(segments[at].record->id, &uuid) && ldx_uuid_is_ours(&uuid);
    }
    return LDX_OK;
}

static ldx_status avoid_harm(ldx_context *ctx, const ldx_location_request *request,
                             ldx_catalog *native, ldx_recipe *recipe) {
    const ldx_table_index *present = request->present;
    bool is_there = present && present->has_rows && !request->replaces;
    bool may_leave = !is_there;
    if (is_there && request->may_move)
        LDX_TRY(ldx_index_is_all_ours(ctx, recipe->view, present, &may_leave));
    if (!may_leave)
        return place_in(ctx, recipe, native, "the index is there already");
    ldx_buffer harm = {0};
    ldx_status status =
        native->ops->find_harm
            ? native->ops->find_harm(ctx, native, recipe->column, recipe->spec.kind->name,
                                     ldx_recipe_metric(recipe), &harm)
            : LDX_OK;
    bool is_harmful = harm.size > 0;
    if (status == LDX_OK)
        status = ldx_buffer_append(ctx, &harm, "", 1);
    if (status == LDX_OK)
        status = is_harmful
                     ? place_in(ctx, recipe, ldx_view_sidecar(recipe->view), (char *)harm.data)
                     : place_in(ctx, recipe, native, "the table's other readers can use it there");
    recipe->replaces |= is_harmful && is_there;
    ldx_buffer_release(&harm);
    return status;
}

ldx_status ldx_choose_location(ldx_context *ctx, const ldx_location_request *request,
                               ldx_recipe *recipe) {
    const ldx_view *view = recipe->view;
    const ldx_table_index *present = request->present;
    ldx_catalog *native = view->snapshot->catalog, *sidecar = ldx_view_sidecar(view);
    if (view->index_location || request->sidecar)
        return place_in(ctx, recipe, sidecar,
                        LDX_SPELL(ctx, request->sidecar ? "--sidecar was given"
                                                        : "--index-location was given"));
    size_t widest = recipe->spec.kind->stock_dimensions;
    bool is_too_wide = widest > 0 && recipe->spec.dimension > widest;
    if (!native || is_too_wide ||
        !native->ops->accepts(native, recipe->column, recipe->spec.kind->name)) {
        const char *reason =
            !native       ? "the table has no manifest for indexes"
            : is_too_wide ? "the table's other readers take no such index of so many dimensions"
                          : "the table's manifest has no place for such an index";
        return request->native ? ldx_fail(ctx, LDX_INVALID, "%s; leave out --native", reason)
                               : place_in(ctx, recipe, sidecar, reason);
    }
    recipe->insists = request->native;
    if (request->native || (present && present->definition && present->definition->insists))
        return place_in(ctx, recipe, native, LDX_SPELL(ctx, "--native was given"));
    if (present && present->key.catalog == sidecar)
        return place_in(ctx, recipe, sidecar, "the index is there already");
    const char *only = recipe->spec.kind->only_dialect;
    if (present && present->may_be_dropped && !request->replaces &&
        (!only || strcmp(only, sidecar->dialect) == 0))
        return place_in(ctx, recipe, sidecar,
                        "it left the manifest in a version that has expired, perhaps on purpose");
    return avoid_harm(ctx, request, native, recipe);
}
