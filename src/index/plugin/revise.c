/* New segments from old ones: a scalar plugin's remap and update, and a vector plugin's merge. */
#include "index/plugin/adapter.h"
#include "index/plugin/interim.h"

/* ---- Id mappings ---- */

typedef struct mapping {
    ldx_abi_id_mapping abi;
    ldx_buffer old_ids, new_firsts;
    uint64_t rows;
    bool moves_ids;
} mapping;

static void mapping_release(mapping *map) {
    ldx_buffer_release(&map->old_ids);
    ldx_buffer_release(&map->new_firsts);
}

static ldx_status mapping_add(ldx_context *ctx, mapping *map, uint64_t old_id, uint64_t new_id) {
    size_t runs = map->abi.count;
    map->rows++;
    map->moves_ids |= old_id != new_id;
    if (runs > 0) {
        ldx_abi_range *last = &LDX_BUFFER_ITEMS(&map->old_ids, ldx_abi_range)[runs - 1];
        if (old_id == last->first + last->count &&
            new_id == LDX_BUFFER_ITEMS(&map->new_firsts, uint64_t)[runs - 1] + last->count) {
            last->count++;
            return LDX_OK;
        }
    }
    map->abi.count++;
    LDX_TRY(ldx_buffer_append(ctx, &map->new_firsts, &new_id, sizeof new_id));
    return ldx_buffer_append(ctx, &map->old_ids, &(ldx_abi_range){old_id, 1},
                             sizeof(ldx_abi_range));
}

/* `kept` is of new ids, or NULL for all. `map` starts zeroed. */
static ldx_status mapping_init(ldx_context *ctx, mapping *map, const ldx_id_map *from,
                               const ldx_id_map *to, const ldx_rowset *kept) {
    const ldx_id_run *runs = LDX_BUFFER_ITEMS(&from->by_id, const ldx_id_run);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&from->by_id, ldx_id_run); at++) {
        for (uint64_t row = 0; row < runs[at].count; row++) {
            uint64_t id = ldx_id_map_id(to, runs[at].position + row);
            if (id != LDX_NO_ROW && (!kept || ldx_rowset_contains(kept, id)))
                LDX_TRY(mapping_add(ctx, map, runs[at].id + row, id));
        }
    }
    map->abi = (ldx_abi_id_mapping){LDX_ABI_INIT(ldx_abi_id_mapping),
                                    LDX_BUFFER_ITEMS(&map->old_ids, ldx_abi_range),
                                    LDX_BUFFER_ITEMS(&map->new_firsts, uint64_t), map->abi.count};
    return LDX_OK;
}

/* ---- Merge ---- */

typedef struct merge_inputs {
    const ldx_abi_vector_plugin *plugin;
    size_t count;
    mapping *maps;
    const ldx_abi_id_mapping **abi_maps;
    void **selves;
} merge_inputs;

static ldx_abi_status call_merge(const ldx_plugin_write *write, const ldx_abi_build *build,
                                 ldx_abi_built *built, ldx_abi_error *error) {
    const merge_inputs *inputs = write->payload;
    return inputs->plugin->merge(inputs->plugin->self, inputs->selves, inputs->abi_maps,
                                 inputs->count, build, built, error);
}

ldx_status ldx_plugin_merge(ldx_context *ctx, const ldx_index_spec *spec,
                            const ldx_mapped_index *inputs, size_t count, ldx_new_index *output) {
    ldx_arena arena = {0};
    merge_inputs all = {&ldx_plugin_of(spec->kind)->abi.vector, count,
                        ldx_arena_alloc(ctx, &arena, count, sizeof(mapping)),
                        ldx_arena_alloc(ctx, &arena, count, sizeof(void *)),
                        ldx_arena_alloc(ctx, &arena, count, sizeof(void *))};
    ldx_status status = all.maps && all.abi_maps && all.selves ? LDX_OK : LDX_NO_MEMORY;
    for (size_t at = 0; status == LDX_OK && at < count; at++) {
        const ldx_plugin_index *loaded = (const ldx_plugin_index *)inputs[at].index;
        all.selves[at] = loaded->abi.vector.self;
        all.abi_maps[at] = &all.maps[at].abi;
        status = mapping_init(ctx, &all.maps[at], inputs[at].ids, output->ids, NULL);
    }
    ldx_plugin_write write = {"merge", call_merge, &all, .model_hash = inputs->index->model_hash};
    if (status == LDX_OK)
        status = ldx_plugin_write_segment(ctx, spec, &write, output);
    for (size_t at = 0; all.maps && at < count; at++)
        mapping_release(&all.maps[at]);
    ldx_arena_release(&arena);
    return status;
}

/* ---- Remap and update ---- */

/* As a source, it gives the rows of `all` that the old segment lacks. */
typedef struct revision {
    ldx_source added;
    ldx_source *all;
    const ldx_index_spec *spec;
    ldx_plugin_index *base;
    const ldx_id_map *old_ids;
    const ldx_id_map *new_ids;
    ldx_rowset kept; /* the new ids of the old segment's live rows */
    mapping map;

    ldx_batch_fn visit;
    void *visit_payload;
    ldx_array values;
    ldx_buffer ids;
} revision;

static ldx_status survey_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    (void)worker;
    revision *state = payload;
    for (size_t row = 0; row < batch->count; row++) {
        uint64_t position = ldx_id_map_position(state->new_ids, batch->ids[row]);
        if (ldx_id_map_id(state->old_ids, position) == LDX_NO_ROW)
            state->added.rows++;
        else
            LDX_TRY(ldx_rowset_add(ctx, &state->kept, batch->ids[row]));
    }
    return LDX_OK;
}

static ldx_status pass_added(ldx_context *ctx, void *payload, const ldx_batch *batch,
                             size_t worker) {
    revision *state = payload;
    ldx_array_clear(&state->values);
    state->ids.size = 0;
    for (size_t row = 0; row < batch->count; row++) {
        if (ldx_rowset_contains(&state->kept, batch->ids[row]))
            continue;
        LDX_TRY(ldx_array_append_rows(ctx, &state->values, batch->values, row, 1));
        LDX_TRY(ldx_buffer_append(ctx, &state->ids, &batch->ids[row], sizeof(uint64_t)));
    }
    ldx_batch added = {state->values.length, LDX_BUFFER_ITEMS(&state->ids, uint64_t), NULL,
                       &state->values};
    return added.count > 0 ? state->visit(ctx, state->visit_payload, &added, worker) : LDX_OK;
}

static ldx_status scan_added(ldx_context *ctx, ldx_source *source, size_t workers,
                             ldx_batch_fn visit, void *payload) {
    (void)workers;
    revision *state = (revision *)source;
    state->visit = visit;
    state->visit_payload = payload;
    return state->all->scan(ctx, state->all, LDX_SCAN_IN_ORDER, pass_added, state);
}

static ldx_abi_status call_remap(const ldx_plugin_write *write, const ldx_abi_build *build,
                                 ldx_abi_built *built, ldx_abi_error *error) {
    const ldx_abi_scalar_index *abi = &write->base->abi.scalar;
    return abi->remap(abi->self, write->payload, build, built, error);
}

static ldx_abi_status call_update(const ldx_plugin_write *write, const ldx_abi_build *build,
                                  ldx_abi_built *built, ldx_abi_error *error) {
    const ldx_abi_scalar_index *abi = &write->base->abi.scalar;
    return abi->update(abi->self, build, built, error);
}

static ldx_status remap(ldx_context *ctx, revision *state, ldx_new_index *output) {
    ldx_plugin_write write = {"remap", call_remap, &state->map.abi, state->base};
    return ldx_plugin_write_segment(ctx, state->spec, &write, output);
}

static ldx_status update(ldx_context *ctx, revision *state, ldx_plugin_index *base,
                         ldx_new_index *output) {
    const ldx_abi_scalar_index *abi = &base->abi.scalar;
    pthread_mutex_lock(&base->lock);
    uint64_t criteria = abi->update_criteria ? abi->update_criteria(abi->self) : 0;
    pthread_mutex_unlock(&base->lock);
    ldx_plugin_write write = {"update", call_update, NULL, base,
                              criteria & LDX_ABI_UPDATE_NEEDS_OLD_ROWS ? state->all
                                                                       : &state->added};
    if (!abi->update)
        return ldx_plugin_build(ctx, state->spec, (ldx_bytes){0}, state->all, output);
    return ldx_plugin_write_segment(ctx, state->spec, &write, output);
}

/* The remapped segment exists only to be updated, so it lies in a scratch folder. */
static ldx_status remap_and_update(ldx_context *ctx, revision *state, ldx_new_index *output) {
    ldx_interim_segment interim;
    ldx_status status = ldx_interim_segment_init(ctx, &interim, state->new_ids);
    if (status == LDX_OK)
        status = remap(ctx, state, &interim.written);
    if (status == LDX_OK)
        status = ldx_interim_segment_open(ctx, &interim, state->spec);
    if (status == LDX_OK)
        status = update(ctx, state, (ldx_plugin_index *)interim.index, output);
    ldx_interim_segment_release(&interim);
    return status;
}

static bool can_remap(ldx_plugin_index *loaded) {
    const ldx_abi_scalar_index *abi = &loaded->abi.scalar;
    pthread_mutex_lock(&loaded->lock);
    bool can = abi->remap && (!abi->can_remap || abi->can_remap(abi->self));
    pthread_mutex_unlock(&loaded->lock);
    return can;
}

static ldx_status revise(ldx_context *ctx, revision *state, ldx_new_index *output) {
    ldx_plugin_index *base = state->base;
    bool remaps = can_remap(base), updates = base->abi.scalar.update != NULL;
    if (remaps || updates) {
        LDX_TRY(ldx_rowset_init(ctx, &state->kept, ldx_id_map_limit(state->new_ids)));
        LDX_TRY(ldx_array_init(ctx, &state->values, &state->spec->column->type));
        LDX_TRY(state->all->scan(ctx, state->all, LDX_SCAN_IN_ORDER, survey_batch, state));
        LDX_TRY(mapping_init(ctx, &state->map, state->old_ids, state->new_ids, &state->kept));
    }
    bool ids_hold =
        base->id_limit > 0 && !state->map.moves_ids && state->map.rows == base->index.entries;
    if (remaps && state->added.rows == 0)
        return remap(ctx, state, output);
    if (updates && ids_hold)
        return update(ctx, state, base, output);
    if (updates && remaps)
        return remap_and_update(ctx, state, output);
    return ldx_plugin_build(ctx, state->spec, (ldx_bytes){0}, state->all, output);
}

ldx_status ldx_plugin_rebuild(ldx_context *ctx, const ldx_index_spec *spec,
                              const ldx_mapped_index *base, ldx_source *source,
                              ldx_new_index *output) {
    revision state = {
        {.scan = scan_added}, source, spec, (ldx_plugin_index *)base->index, base->ids,
        output->ids};
    ldx_status status = revise(ctx, &state, output);
    ldx_rowset_release(&state.kept);
    mapping_release(&state.map);
    ldx_array_release(&state.values);
    ldx_buffer_release(&state.ids);
    return status;
}
