/* Settles a recipe from flags, the present index and the table. */
#include "engine/write/choose.h"

#include <string.h>

/* The layers of options, from the weakest. All are under lakedex's names but `given`. */
typedef struct choice {
    const char *default_type;
    ldx_placed_segment *present; /* a segment of the index that the build continues, or NULL */
    ldx_options inherited;
    ldx_options given;
    ldx_options merged;
    ldx_options for_kind;
    ldx_recipe unchanged; /* what the present index alone would give */
} choice;

static void choice_release(choice *state) {
    ldx_options_release(&state->inherited);
    ldx_options_release(&state->given);
    ldx_options_release(&state->merged);
    ldx_options_release(&state->for_kind);
    ldx_recipe_release(&state->unchanged);
}

static ldx_status inherit_options(ldx_context *ctx, ldx_view *view, choice *state) {
    const ldx_options *recorded = &state->present->record->options;
    ldx_index *index = NULL;
    if (ldx_options_count(recorded) == 0)
        LDX_TRY(ldx_segment_try_open(ctx, view, state->present, &index));
    return ldx_options_copy(ctx, &state->inherited, index ? &index->options : recorded, "");
}

static ldx_status inherit_metric(ldx_context *ctx, ldx_view *view, ldx_placed_segment *segment,
                                 choice *state) {
    const char *metric;
    LDX_TRY(ldx_segment_metric(ctx, view, segment, &metric));
    return metric ? ldx_options_set(ctx, &state->inherited, "metric", "%s", metric) : LDX_OK;
}

static ldx_status read_vector_options(ldx_context *ctx, const ldx_options *merged,
                                      ldx_recipe *recipe) {
    const char *metric = ldx_options_get(merged, "metric");
    if (metric)
        LDX_TRY(ldx_metric_parse(ctx, metric, &recipe->spec.metric));
    uint64_t stated = 0;
    LDX_TRY(ldx_options_integer(ctx, merged, "dimension", 1, LDX_MOST_DIMENSIONS, &stated));
    size_t fixed = recipe->spec.column->type.length;
    recipe->spec.dimension = fixed > 0 ? fixed : stated;
    if (recipe->spec.dimension > 0)
        return LDX_OK;
    return ldx_view_dimension(ctx, recipe->view, recipe->column, &recipe->spec.dimension);
}

static bool is_engine_option(const char *key) {
    return strcmp(key, "metric") == 0 || strcmp(key, "dimension") == 0 ||
           strcmp(key, "shard_rows") == 0 || strcmp(key, "seed") == 0;
}

/* Completes a started recipe from the table's options with `given` on top. */
static ldx_status configure(ldx_context *ctx, choice *state, const ldx_options *given,
                            ldx_recipe *recipe) {
    ldx_catalog *catalog = recipe->catalog;
    const ldx_kind *kind = recipe->spec.kind;
    state->merged.entries.size = state->for_kind.entries.size = 0;
    LDX_TRY(catalog->ops->read_options
                ? catalog->ops->read_options(ctx, catalog, recipe->column, kind->name, given,
                                             &state->merged)
                : ldx_options_copy(ctx, &state->merged, given, ""));
    LDX_TRY(
        ldx_options_integer(ctx, &state->merged, "shard_rows", 1, INT64_MAX, &recipe->shard_rows));
    LDX_TRY(ldx_options_integer(ctx, &state->merged, "seed", 0, INT64_MAX, &recipe->spec.seed));
    if (ldx_kind_is_vector(kind))
        LDX_TRY(read_vector_options(ctx, &state->merged, recipe));
    if (ldx_recipe_is_blank(recipe))
        return LDX_OK;
    for (size_t at = 0; at < ldx_options_count(&state->merged); at++) {
        const ldx_option *option = ldx_options_at(&state->merged, at);
        if (!is_engine_option(option->key))
            LDX_TRY(ldx_options_set(ctx, &state->for_kind, option->key, "%s", option->value));
    }
    ldx_index_spec asked = recipe->spec;
    asked.options = &state->for_kind;
    LDX_TRY(kind->configure(ctx, &asked, &recipe->options));
    ldx_estimate estimate;
    LDX_TRY(ldx_recipe_estimate(ctx, recipe, 1, &estimate));
    if (recipe->shard_rows == 0)
        recipe->shard_rows = estimate.shard_rows;
    return LDX_OK;
}

static ldx_status continue_present(ldx_context *ctx, ldx_view *view, choice *state,
                                   ldx_recipe *recipe) {
    ldx_placed_segment *present = state->present;
    const ldx_kind *kind;
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, present->record->type, &kind));
    LDX_TRY(ldx_recipe_start(ctx, view, present->column, present->catalog, kind, recipe));
    recipe->name = present->record->name;
    LDX_TRY(inherit_options(ctx, view, state));
    LDX_TRY(inherit_metric(ctx, view, present, state));
    return configure(ctx, state, &state->inherited, recipe);
}

ldx_status ldx_recipe_continue(ldx_context *ctx, ldx_view *view, ldx_placed_segment *present,
                               ldx_recipe *recipe) {
    choice state = {.present = present};
    ldx_status status = continue_present(ctx, view, &state, recipe);
    choice_release(&state);
    return status;
}

/* The largest segment that lakedex can read and the flags do not rule out. */
static ldx_placed_segment *find_present(const ldx_view *view, ldx_placed_segment *segments,
                                        size_t count, const ldx_index_key *wanted) {
    ldx_placed_segment *best = NULL;
    for (ldx_placed_segment *segment = segments; segment < segments + count; segment++) {
        ldx_index_key key = {wanted->catalog ? wanted->catalog : segment->catalog,
                             wanted->type ? wanted->type : segment->record->type, wanted->name};
        if (segment->kind && ldx_view_may_write(view, segment->catalog) &&
            ldx_segment_belongs(segment, &key) &&
            (!best || segment->existing.rows > best->existing.rows))
            best = segment;
    }
    return best;
}

static ldx_status refuse_change(ldx_context *ctx, const ldx_recipe *recipe, const char *what,
                                const char *present, const char *wanted) {
    return ldx_fail(
        ctx, LDX_INVALID,
        "the %s index on column '%s' has %s %s, not %s; pass --replace to build it anew",
        recipe->spec.kind->name, recipe->spec.column->name, what, present, wanted);
}

static ldx_status check_unchanged(ldx_context *ctx, const ldx_recipe *present,
                                  const ldx_recipe *wanted) {
    if (present->spec.metric != wanted->spec.metric)
        return refuse_change(ctx, wanted, "metric", ldx_recipe_metric(present),
                             ldx_recipe_metric(wanted));
    if (wanted->spec.kind->mixes_options)
        return LDX_OK;
    for (size_t at = 0; at < ldx_options_count(&wanted->options); at++) {
        const ldx_option *option = ldx_options_at(&wanted->options, at);
        const char *value = ldx_options_get(&present->options, option->key);
        if (!value || strcmp(value, option->value) != 0)
            return refuse_change(ctx, wanted, option->key, value ? value : "unset", option->value);
    }
    return LDX_OK;
}

static ldx_status gather_given(ldx_context *ctx, const ldx_options *options, choice *state,
                               const ldx_recipe *recipe) {
    LDX_TRY(ldx_options_copy(ctx, &state->given, &state->inherited, ""));
    LDX_TRY(ldx_options_copy(ctx, &state->given, options, LDX_OPTION_PREFIX));
    if (ldx_options_get(&state->given, "metric") || ldx_options_get(options, "metric"))
        if (!ldx_kind_is_vector(recipe->spec.kind))
            return ldx_fail(ctx, LDX_INVALID, "--metric is for vector indexes, and %s is not one",
                            recipe->spec.kind->name);
    static const char *const flags[] = {"metric", "shard_rows"};
    for (size_t at = 0; at < LDX_COUNT_OF(flags); at++) {
        const char *value = ldx_options_get(options, flags[at]);
        if (value)
            LDX_TRY(ldx_options_set(ctx, &state->given, flags[at], "%s", value));
    }
    return LDX_OK;
}

/* Settles the type, the catalog and the name. */
static ldx_status choose_index(ldx_context *ctx, ldx_view *view, size_t column,
                               ldx_index_key wanted, const ldx_placed_segment *present,
                               ldx_recipe *recipe) {
    const ldx_kind *kind;
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, wanted.type, &kind));
    ldx_catalog *catalog = present ? present->catalog : view->catalogs[0];
    if (wanted.catalog || !catalog->ops->accepts(catalog, column, kind->name))
        catalog = ldx_view_sidecar(view);
    if (catalog->ops->check_build)
        LDX_TRY(catalog->ops->check_build(ctx, catalog, column, kind->name));
    recipe->name = wanted.name || !present ? wanted.name : present->record->name;
    return ldx_recipe_start(ctx, view, column, catalog, kind, recipe);
}

static ldx_status choose(ldx_context *ctx, ldx_view *view, size_t column,
                         const ldx_options *options, choice *state, ldx_recipe *recipe) {
    bool replace = false, sidecar = false;
    LDX_TRY(ldx_options_flag(ctx, options, "replace", &replace));
    LDX_TRY(ldx_options_flag(ctx, options, "sidecar", &sidecar));
    ldx_index_key wanted = {sidecar || view->index_location ? ldx_view_sidecar(view) : NULL,
                            ldx_options_get(options, "type"), ldx_options_get(options, "name")};
    ldx_placed_segment *segments;
    size_t count;
    const ldx_rowset *live;
    LDX_TRY(ldx_view_segments(ctx, view, column, &segments, &count));
    LDX_TRY(ldx_view_live_rows(ctx, view, &live));
    state->present = find_present(view, segments, count, &wanted);
    ldx_placed_segment *any = find_present(view, segments, count, &(ldx_index_key){0});
    /* An index that was kept from stock readers by choice stays so under another type. */
    if (replace && !state->present && any && any->catalog == ldx_view_sidecar(view) &&
        view->catalogs[0]->ops->accepts(view->catalogs[0], column, any->record->type))
        wanted.catalog = any->catalog;
    if (!wanted.type)
        wanted.type = state->present ? state->present->record->type : state->default_type;
    LDX_TRY(choose_index(ctx, view, column, wanted, state->present, recipe));

    bool continues = state->present && !replace;
    if (continues)
        LDX_TRY(continue_present(ctx, view, state, &state->unchanged));
    /* A replacement keeps the meaning of distances, but not the old options. */
    if (!continues && any && ldx_kind_is_vector(recipe->spec.kind))
        LDX_TRY(inherit_metric(ctx, view, state->present ? state->present : any, state));
    LDX_TRY(gather_given(ctx, options, state, recipe));
    LDX_TRY(configure(ctx, state, &state->given, recipe));
    if (continues && !ldx_segment_is_dead(state->present, live))
        LDX_TRY(check_unchanged(ctx, &state->unchanged, recipe));
    return LDX_OK;
}

ldx_status ldx_recipe_choose(ldx_context *ctx, ldx_view *view, size_t column,
                             const ldx_options *options, ldx_recipe *recipe) {
    const char *const *types = ldx_default_kind_names(&view->snapshot->columns[column].type);
    ldx_status status;
    do {
        choice state = {.default_type = *types};
        ldx_recipe_release(recipe);
        *recipe = (ldx_recipe){0};
        status = choose(ctx, view, column, options, &state, recipe);
        choice_release(&state);
    } while (status == LDX_UNSUPPORTED && *++types);
    return status;
}
