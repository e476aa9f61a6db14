/* Rebuilds structs, lists and nulls from the repetition and definition levels of one column.
 *
 * Unlike Parquet's, Lance's levels count from the inside: definition 0 is a valid value and higher
 * ones are nulls or empty lists further out; repetition r starts the r innermost lists anew. */
#ifndef LDX_FORMAT_LANCE_LEVELS_H
#define LDX_FORMAT_LANCE_LEVELS_H

#include "format/lance/block.h"

/* The arrays from a top-level field down to one column's. Columns under one struct share the first
 * few, which only the first of those columns fills. */
typedef struct ldx_lance_path {
    size_t length;
    size_t shared; /* the arrays before this one are filled by another column */
    ldx_array *arrays[LDX_LANCE_MAX_DEPTH];
} ldx_lance_path;

static inline ldx_array *ldx_lance_path_leaf(const ldx_lance_path *path) {
    return path->arrays[path->length - 1];
}

/* What a page's levels mean, for each array of the path. */
typedef struct ldx_lance_layers {
    size_t count;
    struct ldx_lance_layer {
        bool is_list;
        uint16_t lists;       /* at or inside this layer: a repetition so high starts a row of it */
        uint16_t null_level;  /* 0 if it has no nulls */
        uint16_t empty_level; /* 0 if it has no empty lists */
    } layers[LDX_LANCE_MAX_DEPTH];
    uint16_t max_definition;
    uint16_t max_visible; /* entries up to this definition have a place among the values */
} ldx_lance_layers;

/* Reads the repeated RepDefLayer field `number` of a page layout. */
LDX_MUST_USE ldx_status ldx_lance_layers_parse(ldx_context *ctx, const ldx_proto_message *layout,
                                               uint32_t number, ldx_lance_layers *layers);

static inline uint16_t ldx_lance_row_level(const ldx_lance_layers *layers) {
    return layers->layers[0].lists;
}

/* A stretch of a page. Levels that are NULL are all 0. */
typedef struct ldx_lance_entries {
    size_t count;
    const uint16_t *repetitions;
    const uint16_t *definitions;
    const ldx_lance_block *values;
} ldx_lance_entries;

/* Appends the entries from `first` up to `end`. `*slot` is the place of the first among the values,
 * and is moved past the last. The first entry of a read starts a row. */
LDX_MUST_USE ldx_status ldx_lance_assemble(ldx_context *ctx, const ldx_lance_layers *layers,
                                           const ldx_lance_entries *entries, size_t first,
                                           size_t end, size_t *slot, const ldx_lance_path *path);

#endif
