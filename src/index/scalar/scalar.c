/* The lifecycle of btree and bitmap: sort the rows, and let the format's codec write them. */
#include "index/scalar/scalar.h"

#include "base/runtime.h"
#include "expr/value.h"
#include "index/scalar/elements.h"
#include "index/scalar/segment.h"

#include <string.h>

enum {
    WRITER_BYTES = 12 << 20,
    /* Holding more would spare little spilling, as the system caches the spill file. */
    MOST_SORT_BYTES = 1 << 30,
    /* Segments have no model, so any can be merged. */
    MODEL_HASH = 1
};

static const ldx_scalar_codec *find_codec(const ldx_kind *kind, const char *dialect) {
    bool is_btree = kind == &ldx_btree_kind;
    if (strcmp(dialect, "lance") == 0)
        return is_btree ? &ldx_lance_btree_codec : &ldx_lance_bitmap_codec;
    return is_btree ? &ldx_paimon_btree_codec : &ldx_paimon_bitmap_codec;
}

static bool can_index(const ldx_kind *kind, const ldx_field *column) {
    return ldx_type_is_ordered(kind == &ldx_bitmap_kind ? ldx_key_type(column) : &column->type);
}

static ldx_status configure(ldx_context *ctx, const ldx_index_spec *spec, ldx_options *complete) {
    const ldx_field *column = spec->column;
    char text[LDX_TYPE_TEXT_SIZE];
    bool is_vector = column->type.id == LDX_TYPE_LIST && ldx_type_is_floating(ldx_key_type(column));
    if (!can_index(spec->kind, column) || is_vector)
        return ldx_fail(
            ctx, LDX_INVALID,
            "column '%s' is of type %s, but %s indexes numbers, text, binary data, "
            "booleans, dates and times; bitmap also indexes lists of those, except floats",
            column->name, ldx_type_text(&column->type, text), spec->kind->name);
    return find_codec(spec->kind, spec->dialect)->configure(ctx, spec, complete);
}

/* Writing holds a few sets of rows, each of up to a bit a row. */
static size_t memory_beside_sort(uint64_t rows) {
    return LDX_SCAN_THREAD_BYTES + WRITER_BYTES + rows / 2;
}

static ldx_status estimate(ldx_context *ctx, const ldx_index_spec *spec, uint64_t rows,
                           ldx_estimate *estimate) {
    enum { LIKELY_STRING_BYTES = 24, ENTRY_BYTES = 10 };
    (void)ctx;
    size_t width = ldx_type_width(&spec->column->type);
    size_t per_row = spec->kind == &ldx_bitmap_kind
                         ? sizeof(uint32_t)
                         : (width > 0 ? width : LIKELY_STRING_BYTES) + ENTRY_BYTES;
    *estimate = (ldx_estimate){.file_bytes = rows * per_row,
                               .least_memory = memory_beside_sort(rows) + LDX_SORTER_LEAST_MEMORY};
    return LDX_OK;
}

static ldx_status sort_and_write(ldx_context *ctx, const ldx_index_spec *spec, ldx_source *source,
                                 ldx_new_index *output) {
    size_t memory = ldx_working_budget(ctx);
    memory -= LDX_MIN(memory, memory_beside_sort(output->ids->rows));
    ldx_sorter *sorter;
    LDX_TRY(ldx_sorter_open(ctx, ldx_key_type(spec->column), source,
                            LDX_MIN(memory, MOST_SORT_BYTES), &sorter));
    ldx_status status = find_codec(spec->kind, spec->dialect)->write(ctx, spec, sorter, output);
    ldx_sorter_close(sorter);
    return status;
}

static ldx_status build(ldx_context *ctx, const ldx_index_spec *spec, ldx_bytes model,
                        ldx_source *source, ldx_new_index *output) {
    (void)model;
    ldx_element_rows elements = {.lists = source, .type = ldx_key_type(spec->column)};
    bool has_lists = spec->column->type.id == LDX_TYPE_LIST;
    return sort_and_write(ctx, spec, has_lists ? ldx_element_rows_source(&elements) : source,
                          output);
}

static ldx_status merge(ldx_context *ctx, const ldx_index_spec *spec,
                        const ldx_mapped_index *inputs, size_t count, ldx_new_index *output) {
    ldx_scalar_rows rows = {.segments = inputs, .count = count, .new_ids = output->ids};
    return sort_and_write(ctx, spec, ldx_scalar_rows_source(&rows), output);
}

static ldx_status open_segment(ldx_context *ctx, const ldx_kind *kind,
                               const ldx_stored_index *stored, ldx_index **index) {
    char text[LDX_TYPE_TEXT_SIZE];
    if (!can_index(kind, stored->column))
        return ldx_fail(ctx, LDX_UNSUPPORTED, "lakedex cannot read a %s index of %s values",
                        kind->name, ldx_type_text(&stored->column->type, text));
    LDX_TRY(ldx_scalar_segment_open(ctx, find_codec(kind, stored->dialect), stored, index));
    (*index)->kind = kind;
    (*index)->model_hash = MODEL_HASH;
    return LDX_OK;
}

static const ldx_scalar_search scalar_search = {.search = ldx_scalar_look_up};

#define SCALAR_KIND(kind_name)                                                                     \
    {                                                                                              \
        .name = (kind_name), .mixes_options = true, .configure = configure, .estimate = estimate,  \
        .build = build, .merge = merge, .open = open_segment, .close = ldx_scalar_segment_close,   \
        .verify = ldx_scalar_verify, .warm = ldx_scalar_warm, .scalar = &scalar_search             \
    }

const ldx_kind ldx_btree_kind = SCALAR_KIND("btree");
const ldx_kind ldx_bitmap_kind = SCALAR_KIND("bitmap");
