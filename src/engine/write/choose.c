/* Makes a recipe from flags, the present index and the table. */
#include "engine/write/choose.h"

#include "engine/write/location.h"
#include "engine/write/model.h"

#include <string.h>

/* At which the options of a column without vectors are tried. Many numbers divide it. */
enum { TRIAL_DIMENSION = 960 };

/* The layers of options, from the weakest. All are under lakedex's names but `given`. */
typedef struct choice {
    const char *default_type;
    bool is_for_bits;               /* which another type's replacement could not take */
    ldx_buffer indexes;             /* of ldx_table_index: the column's */
    const ldx_table_index *present; /* that the build continues, or NULL */
    ldx_options inherited;
    ldx_options given;
    ldx_options merged;
    ldx_options for_kind;
    ldx_recipe unchanged; /* what the present index alone would give */
} choice;

static void choice_release(choice *state) {
    ldx_buffer_release(&state->indexes);
    ldx_options_release(&state->inherited);
    ldx_options_release(&state->given);
    ldx_options_release(&state->merged);
    ldx_options_release(&state->for_kind);
    ldx_recipe_release(&state->unchanged);
}

static ldx_status inherit_metric(ldx_context *ctx, ldx_view *view, const ldx_table_index *index,
                                 size_t column, choice *state) {
    const char *metric;
    LDX_TRY(index ? ldx_table_index_metric(ctx, view, index, &metric)
                  : ldx_view_metric(ctx, view, column, &metric));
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

/* Gives a started recipe what the engine takes from the table's options with `given` on top. */
static ldx_status merge_options(ldx_context *ctx, choice *state, const ldx_options *given,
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
    return ldx_kind_is_vector(kind) ? read_vector_options(ctx, &state->merged, recipe) : LDX_OK;
}

/* The options stay as they were given, since their defaults may depend on the dimension. */
static ldx_status configure_blank(ldx_context *ctx, ldx_index_spec asked, ldx_recipe *recipe) {
    ldx_options complete = {0};
    asked.dimension = TRIAL_DIMENSION;
    ldx_status status = asked.kind->configure(ctx, &asked, &complete);
    ldx_options_release(&complete);
    LDX_TRY(ldx_failed_in(ctx, status,
                          "column '%s' holds no vector yet, so the options were tried at length %d "
                          "(-o dimension=N names another)",
                          asked.column->name, TRIAL_DIMENSION));
    return ldx_options_copy(ctx, &recipe->options, asked.options, "");
}

/* Hands the rest of the merged options to the index type. */
static ldx_status configure(ldx_context *ctx, choice *state, ldx_recipe *recipe) {
    const ldx_kind *kind = recipe->spec.kind;
    for (size_t at = 0; at < ldx_options_count(&state->merged); at++) {
        const ldx_option *option = ldx_options_at(&state->merged, at);
        if (!is_engine_option(option->key))
            LDX_TRY(ldx_options_set(ctx, &state->for_kind, option->key, "%s", option->value));
    }
    ldx_index_spec asked = recipe->spec;
    asked.options = &state->for_kind;
    if (ldx_recipe_is_blank(recipe))
        return configure_blank(ctx, asked, recipe);
    LDX_TRY(kind->configure(ctx, &asked, &recipe->options));
    ldx_estimate estimate;
    LDX_TRY(ldx_recipe_estimate(ctx, recipe, 1, &estimate));
    if (recipe->shard_rows == 0)
        recipe->shard_rows = estimate.shard_rows;
    return LDX_OK;
}

/* `location` is NULL if the index stays where it is. */
static ldx_status continue_present(ldx_context *ctx, ldx_view *view, choice *state,
                                   const ldx_location_request *location, ldx_recipe *recipe) {
    const ldx_table_index *present = state->present;
    const ldx_kind *kind;
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, present->key.type, &kind));
    LDX_TRY(ldx_recipe_start(ctx, view, present->column, present->key.catalog, kind, recipe));
    recipe->name = present->key.name;
    LDX_TRY(ldx_table_index_options(ctx, view, present, &state->inherited));
    LDX_TRY(inherit_metric(ctx, view, present, present->column, state));
    LDX_TRY(merge_options(ctx, state, &state->inherited, recipe));
    if (location)
        LDX_TRY(ldx_choose_location(ctx, location, recipe));
    return configure(ctx, state, recipe);
}

ldx_status ldx_recipe_continue(ldx_context *ctx, ldx_view *view, const ldx_table_index *present,
                               ldx_recipe *recipe) {
    choice state = {.present = present};
    ldx_status status = continue_present(ctx, view, &state, NULL, recipe);
    choice_release(&state);
    return status;
}

ldx_status ldx_recipe_keep_up(ldx_context *ctx, ldx_view *view, const ldx_table_index *present,
                              ldx_recipe *recipe) {
    choice state = {.present = present};
    ldx_location_request location = {.may_move = true, .present = present};
    ldx_status status = continue_present(ctx, view, &state, &location, recipe);
    choice_release(&state);
    return status;
}

static uint64_t rank_of(const ldx_table_index *index) {
    return index->largest ? 1 + index->largest->existing.rows : 0;
}

/* The largest index that lakedex can build and the flags do not rule out. */
static const ldx_table_index *find_present(const ldx_view *view, const choice *state,
                                           const ldx_index_key *wanted) {
    const ldx_table_index *best = NULL;
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&state->indexes, ldx_table_index); at++) {
        const ldx_table_index *index = LDX_BUFFER_ITEMS(&state->indexes, ldx_table_index) + at;
        ldx_index_key key = {.catalog = wanted->catalog ? wanted->catalog : index->key.catalog,
                             .type = wanted->type ? wanted->type : index->key.type,
                             .name = wanted->name};
        if (ldx_registry_find(&view->session->kinds, index->key.type) &&
            ldx_view_may_write(view, index->key.catalog) &&
            ldx_index_keys_match(&index->key, &key) && (!best || rank_of(index) > rank_of(best)))
            best = index;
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

/* An index that is kept from stock readers, though their manifest could hold it, stays so under
 * another type. */
static bool keeps_to_sidecar(const ldx_view *view, const ldx_table_index *index) {
    const ldx_catalog *first = view->catalogs[0];
    return index && index->key.catalog == ldx_view_sidecar(view) &&
           first->ops->accepts(first, index->column, index->key.type);
}

static ldx_status choose(ldx_context *ctx, ldx_view *view, size_t column,
                         const ldx_options *options, choice *state, ldx_recipe *recipe) {
    ldx_location_request location = {.may_move = !ldx_options_get(options, "partition")};
    LDX_TRY(ldx_options_flag(ctx, options, "replace", &location.replaces));
    LDX_TRY(ldx_location_request_read(ctx, view, options, &location));
    ldx_index_key wanted = {.type = ldx_options_get(options, "type"),
                            .name = ldx_options_get(options, "name")};
    if (location.sidecar || location.native)
        wanted.catalog = location.native ? view->snapshot->catalog : ldx_view_sidecar(view);
    LDX_TRY(ldx_view_indexes(ctx, view, column, &state->indexes));
    const ldx_table_index *present = find_present(view, state, &wanted);
    const ldx_table_index *any = find_present(view, state, &(ldx_index_key){0});
    bool continues = present && !location.replaces;
    state->present = location.present = present;
    if (location.replaces && !present && keeps_to_sidecar(view, any))
        location.present = any;
    /* A move between the manifest and the sidecar keeps the type. */
    const ldx_table_index *typed = present || !location.replaces ? present : any;
    if (!wanted.type)
        wanted.type = typed && !(location.replaces && state->is_for_bits) ? typed->key.type
                                                                          : state->default_type;

    const ldx_kind *kind;
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, wanted.type, &kind));
    LDX_TRY(ldx_recipe_start(ctx, view, column, ldx_view_sidecar(view), kind, recipe));
    recipe->name = wanted.name || !present ? wanted.name : present->key.name;
    recipe->replaces = location.replaces;
    if (continues)
        LDX_TRY(continue_present(ctx, view, state, NULL, &state->unchanged));
    /* A replacement keeps the meaning of distances, but not the old options. */
    if (!continues && (any || view->is_pinned) && ldx_kind_is_vector(kind))
        LDX_TRY(inherit_metric(ctx, view, present ? present : any, column, state));
    LDX_TRY(gather_given(ctx, options, state, recipe));
    LDX_TRY(merge_options(ctx, state, &state->given, recipe));
    LDX_TRY(ldx_choose_location(ctx, &location, recipe));
    LDX_TRY(configure(ctx, state, recipe));
    if (!continues && kind->fit_codes && !ldx_recipe_is_blank(recipe)) {
        LDX_TRY(ldx_model_fit_codes(ctx, recipe, &state->merged));
        LDX_TRY(configure(ctx, state, recipe));
    }
    return continues && present->has_rows ? check_unchanged(ctx, &state->unchanged, recipe)
                                          : LDX_OK;
}

ldx_status ldx_recipe_choose(ldx_context *ctx, ldx_view *view, size_t column,
                             const ldx_options *options, ldx_recipe *recipe) {
    const char *named = ldx_options_get(options, "metric");
    ldx_metric metric;
    named = named ? named : ldx_options_get(options, LDX_OPTION_PREFIX "metric");
    if (named)
        LDX_TRY(ldx_metric_parse(ctx, named, &metric));
    const char *const *types =
        ldx_default_kind_names(&view->snapshot->columns[column].type, named ? &metric : NULL);
    ldx_status status;
    do {
        choice state = {.default_type = *types,
                        .is_for_bits = named && metric == LDX_METRIC_HAMMING};
        ldx_recipe_release(recipe);
        *recipe = (ldx_recipe){0};
        status = choose(ctx, view, column, options, &state, recipe);
        choice_release(&state);
    } while (status == LDX_UNSUPPORTED && *++types);
    return status;
}
