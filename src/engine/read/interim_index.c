/* Builds as `lakedex build` would with its defaults: one model, and segments that fit the budget.
 */
#include "engine/read/interim_index.h"

#include "base/memory.h"
#include "engine/write/model.h"
#include "engine/write/reservation.h"
#include "index/plugin/interim.h"

typedef struct segment {
    ldx_id_map ids;
    ldx_interim_segment files;
    ldx_cache_owner mapping;
} segment;

static ldx_status write_recipe(ldx_context *ctx, const ldx_searcher *searcher,
                               ldx_interim_index *self) {
    ldx_view *view = searcher->view;
    size_t column = searcher->scope->column->column;
    const char *type =
        *ldx_default_kind_names(&view->snapshot->columns[column].type, &searcher->metric);
    const ldx_kind *kind;
    LDX_TRY(ldx_registry_require(ctx, &view->session->kinds, type, &kind));
    LDX_TRY(ldx_recipe_start(ctx, view, column, ldx_view_sidecar(view), kind, &self->recipe));
    self->recipe.spec.dimension = searcher->scope->column->dimension;
    self->recipe.spec.metric = searcher->metric;
    self->record = ldx_recipe_record(&self->recipe, NULL);
    self->placed = (ldx_placed_segment){.record = &self->record, .kind = kind, .column = column};
    ldx_index_spec asked = self->recipe.spec;
    asked.options = &(ldx_options){0};
    return kind->configure(ctx, &asked, &self->recipe.options);
}

/* Numbers at most `most` of the rows from `*next` on. */
static ldx_status take_rows(ldx_context *ctx, const ldx_rowset *rows, uint64_t most, uint64_t *next,
                            ldx_id_map *ids) {
    uint64_t taken = 0;
    for (ldx_range run = {*next, 0}; taken < most && ldx_rowset_next_run(rows, rows->size, &run);) {
        run.count = LDX_MIN(run.count, most - taken);
        LDX_TRY(ldx_id_map_add(
            ctx, ids, (ldx_id_run){.id = taken, .position = run.first, .count = run.count}));
        taken += run.count;
        *next = ldx_range_end(run);
    }
    return ldx_id_map_finish(ctx, ids);
}

static ldx_status add_segment(ldx_context *ctx, ldx_interim_index *self, const ldx_rowset *rows,
                              uint64_t most, uint64_t *next, ldx_bytes model) {
    LDX_TRY(ldx_buffer_reserve(ctx, &self->segments, sizeof(segment *)));
    segment *own = LDX_NEW(ctx, segment);
    if (!own)
        return LDX_NO_MEMORY;
    LDX_TRY(ldx_buffer_append(ctx, &self->segments, (const void *)&own, sizeof(segment *)));
    ldx_cache_owner_init(ctx, &own->mapping);
    LDX_TRY(take_rows(ctx, rows, most, next, &own->ids));
    LDX_TRY(ldx_interim_segment_init(ctx, &own->files, &own->ids));
    const ldx_index_spec *spec = &self->recipe.spec;
    ldx_scan scan = ldx_recipe_scan(&self->recipe, &own->ids);
    scan.wants_hash = false;
    ldx_progress_stage(ctx, "indexing for the join", own->ids.rows);
    LDX_TRY(spec->kind->build(ctx, spec, model, &scan.source, &own->files.written));
    LDX_TRY(ldx_invalid_rows_warn(ctx, &scan.invalid, scan.view->snapshot, scan.column));
    self->rows += own->ids.rows;
    LDX_TRY(ldx_id_map_mark(ctx, &own->ids, &self->column->uncovered));
    if (scan.rows_given == 0)
        return LDX_OK;
    LDX_TRY(ldx_interim_segment_open(ctx, &own->files, spec));
    ldx_column_segment listed = {.placed = &self->placed,
                                 .mapped = ldx_interim_segment_mapped(&own->files)};
    listed.mapped.cache = &own->mapping;
    return ldx_buffer_append(ctx, &self->column->segments, &listed, sizeof listed);
}

/* Meanwhile the column's `uncovered` is turned inside out. */
static ldx_status build_segments(ldx_context *ctx, const ldx_search_scope *scope,
                                 ldx_interim_index *self) {
    const ldx_recipe *recipe = &self->recipe;
    uint64_t most, next = 0;
    ldx_memory_need need;
    LDX_TRY(ldx_recipe_most_rows(ctx, recipe, scope->rest_count, LDX_SEGMENT_BYTES_LIMIT, &most));
    LDX_TRY(ldx_recipe_check_budget(ctx, recipe, most));
    LDX_TRY(ldx_memory_for_segment(ctx, recipe, most, 0, &need));
    ldx_reservation reservation = {0};
    ldx_buffer model = {0};
    ldx_status status = ldx_reservation_take(ctx, recipe->view->session, need, &reservation);
    if (status == LDX_OK)
        status = ldx_model_train(ctx, recipe, &scope->rest, most, &model);
    ldx_rowset_invert(&self->column->uncovered);
    while (status == LDX_OK && self->rows < scope->rest_count)
        status = add_segment(ctx, self, &scope->rest, most, &next, ldx_buffer_bytes(&model));
    ldx_rowset_invert(&self->column->uncovered);
    self->column->uncovered_count -= self->rows;
    ldx_buffer_release(&model);
    ldx_reservation_release(&reservation);
    return status;
}

ldx_status ldx_interim_index_build(ldx_context *ctx, const ldx_searcher *searcher,
                                   ldx_interim_index **index) {
    ldx_interim_index *self = *index = LDX_NEW(ctx, ldx_interim_index);
    if (!self)
        return LDX_NO_MEMORY;
    ldx_cache_owner_init(ctx, &self->cache);
    LDX_TRY(ldx_vector_column_copy(ctx, searcher->scope->column, &self->column));
    self->column->metric = searcher->metric;
    ldx_status status = write_recipe(ctx, searcher, self);
    if (status == LDX_OK)
        status = build_segments(ctx, searcher->scope, self);
    if (status != LDX_INVALID && status != LDX_UNSUPPORTED)
        return status;
    ldx_warn(ctx, "every pair is compared, since the rows cannot be indexed: %s",
             ctx->error.message);
    ldx_interim_index_close(self);
    *index = NULL;
    return LDX_OK;
}

void ldx_interim_index_close(ldx_interim_index *index) {
    if (!index)
        return;
    ldx_cache_owner_release(&index->cache);
    ldx_cached_drop(index->column);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&index->segments, segment *); at++) {
        segment *own = LDX_BUFFER_ITEMS(&index->segments, segment *)[at];
        ldx_cache_owner_release(&own->mapping);
        ldx_interim_segment_release(&own->files);
        ldx_id_map_release(&own->ids);
        ldx_free(own);
    }
    ldx_buffer_release(&index->segments);
    ldx_recipe_release(&index->recipe);
    ldx_free(index);
}
