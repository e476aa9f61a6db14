/* Opens a merge task's inputs, and hands them to their type if they can be joined as they are. */
#include "engine/write/join.h"

#include "base/pool.h"
#include "engine/write/candidates.h"
#include "engine/write/file_checks.h"

typedef struct join {
    ldx_candidates inputs;
    ldx_buffer indexes;       /* of ldx_mapped_index, for the inputs that have files */
    ldx_mapped_index largest; /* zeroed if the files are of no use */
    bool has_one_model;
    ldx_id_map live_ids;
} join;

static ldx_value_hash add_hashes(const ldx_candidates *inputs, const ldx_id_map *output_ids) {
    ldx_value_hash total = {0};
    for (size_t at = 0; at < inputs->count; at++) {
        const ldx_candidate *input = &inputs->items[at];
        ldx_value_hash hash;
        uint64_t shift;
        if (!ldx_segment_value_hash(&input->placed, &hash) || hash.rows != input->placed.ids.rows ||
            !ldx_id_maps_differ_by_shift(&input->placed.ids, output_ids, &shift))
            return (ldx_value_hash){0};
        ldx_value_hash_add(&total, hash, shift);
    }
    return total;
}

/* Of the one model that they share. */
static uint64_t model_rows_of(const ldx_candidates *inputs) {
    uint64_t rows = 0;
    for (size_t at = 0; at < inputs->count && rows == 0; at++)
        rows = ldx_notes_model_rows(inputs->items[at].record.notes);
    return rows;
}

/* An id that the map lacks does not reach the output. */
static ldx_status forget_deleted(ldx_context *ctx, const ldx_rowset *live, ldx_id_map *ids,
                                 ldx_id_map *scratch) {
    LDX_TRY(ldx_id_map_select(ctx, ids, live, scratch));
    ldx_id_map_release(ids);
    *ids = *scratch;
    *scratch = (ldx_id_map){0};
    return LDX_OK;
}

/* A damaged input would pass into a file with a fresh checksum, where nothing could find it. */
static ldx_status check_content(ldx_context *ctx, void *payload, size_t at, size_t worker) {
    (void)worker;
    const ldx_file_set *files = &((const ldx_candidates *)payload)->items[at].record.files;
    for (size_t file = 0; file < ldx_file_set_count(files); file++)
        LDX_TRY(ldx_file_check_content(ctx, files, ldx_file_set_at(files, file)));
    return LDX_OK;
}

static ldx_status open_inputs(ldx_context *ctx, const ldx_kind *kind, const ldx_rowset *live,
                              join *state) {
    state->has_one_model = true;
    for (size_t at = 0; at < state->inputs.count; at++) {
        ldx_candidate *input = &state->inputs.items[at];
        if (ldx_file_set_count(&input->record.files) == 0)
            continue;
        if (input->placed.is_widened && !ldx_kind_is_vector(kind))
            return ldx_fail(ctx, LDX_UNSUPPORTED, "its keys have a narrower type");
        ldx_index *index;
        LDX_TRY(forget_deleted(ctx, live, &input->placed.ids, &state->live_ids));
        LDX_TRY(ldx_view_open_index(ctx, state->inputs.view, &input->placed, &index));
        ldx_mapped_index mapped = {.index = index, .ids = &input->placed.ids};
        const ldx_index *largest = state->largest.index;
        LDX_TRY(ldx_buffer_append(ctx, &state->indexes, &mapped, sizeof mapped));
        if (index->model_hash == 0 || (largest && index->model_hash != largest->model_hash))
            state->has_one_model = false;
        if (!largest || index->entries > largest->entries)
            state->largest = mapped;
    }
    if (!(kind->merge && state->has_one_model) && !kind->rebuild)
        state->largest.index = NULL;
    return state->largest.index
               ? ldx_parallel_for(ctx, state->inputs.count, check_content, &state->inputs)
               : LDX_OK;
}

static ldx_status extend_largest(ldx_context *ctx, const ldx_recipe *recipe, const join *state,
                                 ldx_new_index *output, ldx_provenance *provenance) {
    ldx_scan scan = ldx_recipe_scan(recipe, output->ids);
    LDX_TRY(recipe->spec.kind->rebuild(ctx, &recipe->spec, &state->largest, &scan.source, output));
    provenance->values = scan.hash;
    provenance->invalid = scan.invalid;
    return LDX_OK;
}

static ldx_status join_inputs(ldx_context *ctx, const ldx_recipe *recipe, join *state,
                              ldx_new_index *output, ldx_provenance *provenance, bool *joined) {
    const ldx_kind *kind = recipe->spec.kind;
    const ldx_rowset *live;
    LDX_TRY(ldx_candidates_prove(ctx, &state->inputs));
    LDX_TRY(ldx_view_live_rows(ctx, recipe->view, &live));
    LDX_TRY(ldx_rowset_intersect(ctx, &state->inputs.rows, live));
    uint64_t held = ldx_rowset_count(&state->inputs.rows);
    if (held != ldx_id_map_count_in(output->ids, live) ||
        held != ldx_id_map_count_in(output->ids, &state->inputs.rows) ||
        state->inputs.items[0].placed.kind != kind ||
        state->inputs.items[0].placed.column != recipe->column)
        return ldx_fail(ctx, LDX_INVALID, "the task's inputs are not of its rows; plan again");

    ldx_provenance inherited = {.values = add_hashes(&state->inputs, output->ids),
                                .model_rows = model_rows_of(&state->inputs)};
    ldx_status status = open_inputs(ctx, kind, live, state);
    if (status == LDX_BAD_DATA)
        ldx_warn(ctx, "%s; its rows are indexed again from the table", ctx->error.message);
    if (status != LDX_OK || !state->largest.index)
        return ldx_status_is_verdict(status) ? LDX_OK : status;
    *joined = true;
    if (!kind->merge || !state->has_one_model)
        return extend_largest(ctx, recipe, state, output, provenance);
    *provenance = inherited;
    for (const ldx_candidate *input = state->inputs.items;
         input < state->inputs.items + state->inputs.count; input++)
        ldx_invalid_rows_add_noted(&provenance->invalid,
                                   ldx_notes_invalid_rows(input->record.notes), &input->placed.ids);
    return kind->merge(ctx, &recipe->spec, LDX_BUFFER_ITEMS(&state->indexes, ldx_mapped_index),
                       LDX_BUFFER_COUNT(&state->indexes, ldx_mapped_index), output);
}

ldx_status ldx_join_segments(ldx_context *ctx, const ldx_recipe *recipe,
                             const ldx_descriptors *descriptors, ldx_new_index *output,
                             ldx_provenance *provenance, bool *joined) {
    *joined = false;
    join state = {0};
    ldx_status status = ldx_candidates_read(ctx, recipe->view, descriptors, &state.inputs);
    if (status == LDX_OK)
        status = join_inputs(ctx, recipe, &state, output, provenance, joined);
    ldx_candidates_release(&state.inputs);
    ldx_buffer_release(&state.indexes);
    ldx_id_map_release(&state.live_ids);
    return status;
}
