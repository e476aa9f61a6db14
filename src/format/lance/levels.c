/* Walks the levels in runs, so that a column without nulls or a long list costs one copy. */
#include "format/lance/levels.h"

enum {
    ALL_VALID_ITEM = 1,
    ALL_VALID_LIST,
    NULLABLE_ITEM,
    NULLABLE_LIST,
    EMPTYABLE_LIST,
    NULL_AND_EMPTY_LIST
};

/* `kinds` run from the inside out. */
static ldx_status number_layers(ldx_context *ctx, const uint64_t *kinds, size_t count,
                                ldx_lance_layers *layers) {
    if (count == 0 || count > LDX_LANCE_MAX_DEPTH)
        return ldx_lance_fail_page(ctx, "layers");
    *layers = (ldx_lance_layers){.count = count};
    uint16_t lists = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t kind = kinds[i];
        if (kind < ALL_VALID_ITEM || kind > NULL_AND_EMPTY_LIST)
            return ldx_lance_fail_page(ctx, "layers");
        struct ldx_lance_layer *layer = &layers->layers[count - 1 - i];
        layer->is_list = kind != ALL_VALID_ITEM && kind != NULLABLE_ITEM;
        layer->lists = lists += layer->is_list;
        if (kind == NULLABLE_ITEM || kind == NULLABLE_LIST || kind == NULL_AND_EMPTY_LIST)
            layer->null_level = ++layers->max_definition;
        if (kind == EMPTYABLE_LIST || kind == NULL_AND_EMPTY_LIST)
            layer->empty_level = ++layers->max_definition;
        if (lists == 0)
            layers->max_visible = layers->max_definition;
    }
    return LDX_OK;
}

ldx_status ldx_lance_layers_parse(ldx_context *ctx, const ldx_proto_message *layout,
                                  uint32_t number, ldx_lance_layers *layers) {
    ldx_buffer kinds = {0};
    ldx_status status = ldx_proto_integers(ctx, layout, number, &kinds);
    if (status == LDX_OK)
        status = number_layers(ctx, LDX_BUFFER_ITEMS(&kinds, uint64_t),
                               LDX_BUFFER_COUNT(&kinds, uint64_t), layers);
    ldx_buffer_release(&kinds);
    return status;
}

static bool suits_path(const ldx_lance_layers *layers, const ldx_lance_path *path) {
    if (layers->count != path->length)
        return false;
    for (size_t depth = 0; depth < path->length; depth++) {
        bool is_list = depth + 1 < path->length && path->arrays[depth]->type->id != LDX_TYPE_STRUCT;
        if (layers->layers[depth].is_list != is_list)
            return false;
    }
    return true;
}

/* Entries of equal levels. More than one only if they start no list. */
typedef struct run {
    size_t count;
    uint16_t repetition;
    uint16_t definition;
} run;

static run run_at(const ldx_lance_entries *entries, size_t at, size_t end) {
    const uint16_t *repetitions = entries->repetitions, *definitions = entries->definitions;
    run found = {1, repetitions ? repetitions[at] : 0, definitions ? definitions[at] : 0};
    if (!repetitions && !definitions)
        found.count = end - at;
    else if (found.repetition == 0)
        for (size_t i = at + 1; i < end && (!repetitions || repetitions[i] == 0) &&
                                (!definitions || definitions[i] == found.definition);
             i++)
            found.count++;
    return found;
}

/* Adds the run's rows to the arrays above the leaf. `*has_leaf` is false if a list that is null or
 * empty ends the way down. */
static ldx_status add_parents(ldx_context *ctx, const ldx_lance_layers *layers, run entry,
                              const ldx_lance_path *path, bool *has_leaf) {
    bool is_null = false;
    *has_leaf = true;
    for (size_t depth = 0; depth + 1 < path->length && *has_leaf; depth++) {
        const struct ldx_lance_layer *layer = &layers->layers[depth];
        ldx_array *array = path->arrays[depth];
        bool is_new = entry.repetition >= layer->lists;
        is_null |= entry.definition > 0 && entry.definition == layer->null_level;
        bool is_empty = entry.definition > 0 && entry.definition == layer->empty_level;
        *has_leaf = !layer->is_list || !(is_null || is_empty);
        if (!is_new && (is_null || is_empty))
            return ldx_lance_fail_page(ctx, "levels");
        if (depth < path->shared)
            continue;
        if (is_new) {
            if (is_null)
                LDX_TRY(ldx_array_mark_nulls(ctx, array, array->length, entry.count));
            if (layer->is_list) {
                int64_t start = ldx_array_offsets(array)[array->length];
                LDX_TRY(ldx_buffer_append(ctx, &array->offsets, &start, sizeof start));
            }
            array->length += entry.count;
        } else if (array->length == 0) {
            return ldx_lance_fail_page(ctx, "levels");
        }
        if (layer->is_list && *has_leaf && entry.repetition >= layers->layers[depth + 1].lists)
            LDX_BUFFER_ITEMS(&array->offsets, int64_t)[array->length] += (int64_t)entry.count;
    }
    return LDX_OK;
}

ldx_status ldx_lance_assemble(ldx_context *ctx, const ldx_lance_layers *layers,
                              const ldx_lance_entries *entries, size_t first, size_t end,
                              size_t *slot, const ldx_lance_path *path) {
    if (!suits_path(layers, path))
        return ldx_lance_fail_page(ctx, "layers");
    ldx_array *leaf = ldx_lance_path_leaf(path);
    size_t waiting = 0; /* valid values just before `*slot` that are still to be copied */
    for (size_t at = first; at < end;) {
        run entry = run_at(entries, at, end);
        at += entry.count;
        if (entry.definition > layers->max_definition)
            return ldx_lance_fail_page(ctx, "levels");
        bool has_leaf;
        LDX_TRY(add_parents(ctx, layers, entry, path, &has_leaf));
        if (has_leaf && entry.definition > 0) {
            LDX_TRY(ldx_lance_block_append(ctx, entries->values, *slot - waiting, waiting, leaf));
            LDX_TRY(ldx_array_append_nulls(ctx, leaf, entry.count));
            waiting = 0;
        }
        waiting += entry.definition == 0 ? entry.count : 0;
        *slot += has_leaf ? entry.count : 0;
    }
    return ldx_lance_block_append(ctx, entries->values, *slot - waiting, waiting, leaf);
}
