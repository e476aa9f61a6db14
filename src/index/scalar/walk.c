/* Walking every entry of a segment, to verify it or to merge it into another. */
#include "index/scalar/segment.h"

#include "base/call.h"
#include "base/memory.h"
#include "expr/value.h"

typedef struct walk walk;

/* A user of a walk starts with this struct. */
struct walk {
    /* Gets the rows that still count. `key` is NULL for null rows. */
    ldx_status (*visit)(ldx_context *ctx, walk *state, const ldx_bytes *key, uint64_t position);
    const ldx_scalar_segment *segment;
    const ldx_id_map *ids;
    ldx_key_file *file;
    size_t page;
    const ldx_bytes *key;
    ldx_key_census census;
};

static ldx_status walk_ids(ldx_context *ctx, void *payload, const ldx_range *runs, size_t count) {
    walk *state = payload;
    for (size_t at = 0; at < count; at++) {
        *(state->key ? &state->census.keyed_rows : &state->census.null_rows) += runs[at].count;
        ldx_range found;
        for (ldx_range ids = runs[at]; ldx_id_map_take(state->ids, &ids, &found);)
            for (uint64_t position = found.first; position < ldx_range_end(found); position++)
                LDX_TRY(state->visit(ctx, state, state->key, position));
    }
    return LDX_OK;
}

static ldx_status walk_page(ldx_context *ctx, void *payload, const ldx_key_page *page) {
    walk *state = payload;
    for (size_t at = 0; at < page->keys.length; at++) {
        ldx_bytes key = ldx_array_value(&page->keys, at);
        state->key = &key;
        ldx_status status = state->segment->codec->read_ids(ctx, state->file, page, at,
                                                            (ldx_id_sink){walk_ids, state});
        state->key = NULL;
        LDX_TRY(status);
    }
    return ldx_poll(ctx);
}

static ldx_status walk_file(ldx_context *ctx, walk *state, ldx_key_page_fn visit_page) {
    state->census.keyed_rows = 0;
    state->census.null_rows = 0;
    for (state->page = 0; state->page < ldx_key_file_page_count(state->file); state->page++)
        LDX_TRY(ldx_scalar_segment_read_page(ctx, state->segment, state->file, state->page,
                                             visit_page, state));
    return state->segment->codec->read_nulls(ctx, state->file, (ldx_id_sink){walk_ids, state});
}

typedef struct checking_walk {
    walk walk;
    ldx_rowset *held;
} checking_walk;

static ldx_status hold_row(ldx_context *ctx, walk *state, const ldx_bytes *key, uint64_t position) {
    (void)key;
    ldx_rowset *held = ((checking_walk *)state)->held;
    if (!state->file->of_lists && ldx_rowset_contains(held, position))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: it has two entries for id %" PRIu64,
                        state->file->path, ldx_id_map_id(state->ids, position));
    return ldx_rowset_add(ctx, held, position);
}

static bool are_in_order(const ldx_array *a, size_t in_a, const ldx_array *b, size_t in_b) {
    return ldx_value_compare(a->type, ldx_array_value(a, in_a), ldx_array_value(b, in_b)) <= 0;
}

/* Whether the keys ascend, and lie between the separators that lead a search to their page. */
static bool is_findable(const ldx_key_file *file, size_t page, const ldx_array *keys) {
    if (!ldx_keys_ascend(keys))
        return false;
    if (page < file->loose_pages)
        return true;
    const ldx_array *separators = &file->separators;
    size_t after = page - file->loose_pages;
    return (after == 0 || are_in_order(separators, after - 1, keys, 0)) &&
           (after == separators->length || are_in_order(keys, keys->length - 1, separators, after));
}

static ldx_status check_page(ldx_context *ctx, void *payload, const ldx_key_page *page) {
    walk *state = payload;
    const ldx_array *keys = &page->keys;
    if (keys->length == 0)
        return LDX_OK;
    if (!is_findable(state->file, state->page, keys))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s: the keys of page %zu are out of order",
                        state->file->path, state->page);
    ldx_key_census *census = &state->census;
    size_t last = keys->length - 1;
    bool is_first = census->keyed_rows == 0;
    if (is_first || ldx_value_compare(keys->type, ldx_array_value(keys, 0),
                                      ldx_buffer_bytes(&census->first_key)) < 0)
        LDX_TRY(ldx_key_page_copy_key(ctx, page, 0, &census->first_key));
    if (is_first || ldx_value_compare(keys->type, ldx_array_value(keys, last),
                                      ldx_buffer_bytes(&census->last_key)) > 0)
        LDX_TRY(ldx_key_page_copy_key(ctx, page, last, &census->last_key));
    return walk_page(ctx, state, page);
}

ldx_status ldx_scalar_verify(ldx_context *ctx, const ldx_mapped_index *mapped, ldx_rowset *held) {
    const ldx_scalar_segment *segment = (const ldx_scalar_segment *)mapped->index;
    checking_walk check = {{.visit = hold_row, .segment = segment, .ids = mapped->ids}, held};
    ldx_status status = LDX_OK;
    for (size_t at = 0; status == LDX_OK && at < segment->file_count; at++) {
        check.walk.file = segment->files[at];
        status = walk_file(ctx, &check.walk, check_page);
        if (status == LDX_OK && segment->codec->verify)
            status = segment->codec->verify(ctx, check.walk.file, &check.walk.census);
    }
    ldx_buffer_release(&check.walk.census.first_key);
    ldx_buffer_release(&check.walk.census.last_key);
    return status;
}

enum { COPIED_ROWS = 16 << 10 };

typedef struct copying_walk {
    walk walk;
    const ldx_id_map *new_ids;
    ldx_batch_fn visit;
    void *payload;
    ldx_array values;
    uint64_t *ids;
} copying_walk;

static ldx_status hand_over(ldx_context *ctx, copying_walk *copy) {
    ldx_batch batch = {.count = copy->values.length, .ids = copy->ids, .values = &copy->values};
    if (batch.count > 0)
        LDX_TRY(copy->visit(ctx, copy->payload, &batch, 0));
    ldx_array_clear(&copy->values);
    return ldx_progress_advance(ctx, batch.count);
}

static ldx_status copy_row(ldx_context *ctx, walk *state, const ldx_bytes *key, uint64_t position) {
    copying_walk *copy = (copying_walk *)state;
    ldx_array *values = &copy->values;
    copy->ids[values->length] = ldx_id_map_id(copy->new_ids, position);
    if (copy->ids[values->length] == LDX_NO_ROW)
        return LDX_OK;
    LDX_TRY(key ? ldx_array_append_value(ctx, values, *key)
                : ldx_array_append_nulls(ctx, values, 1));
    bool is_full = values->length == COPIED_ROWS || values->values.size >= LDX_BATCH_BYTES;
    return is_full ? hand_over(ctx, copy) : LDX_OK;
}

static ldx_status copy_segments(ldx_context *ctx, const ldx_scalar_rows *rows, copying_walk *copy) {
    const ldx_scalar_segment *first = (const ldx_scalar_segment *)rows->segments->index;
    LDX_TRY(ldx_array_init(ctx, &copy->values, first->files[0]->type));
    copy->ids = ldx_alloc(ctx, COPIED_ROWS, sizeof *copy->ids);
    if (!copy->ids)
        return LDX_NO_MEMORY;
    for (size_t input = 0; input < rows->count; input++) {
        copy->walk.segment = (const ldx_scalar_segment *)rows->segments[input].index;
        copy->walk.ids = rows->segments[input].ids;
        for (size_t at = 0; at < copy->walk.segment->file_count; at++) {
            copy->walk.file = copy->walk.segment->files[at];
            LDX_TRY(walk_file(ctx, &copy->walk, walk_page));
        }
    }
    return hand_over(ctx, copy);
}

static ldx_status scan_segments(ldx_context *ctx, ldx_source *source, size_t workers,
                                ldx_batch_fn visit, void *payload) {
    (void)workers;
    const ldx_scalar_rows *rows = (const ldx_scalar_rows *)source;
    copying_walk copy = {{copy_row}, rows->new_ids, visit, payload};
    ldx_status status = copy_segments(ctx, rows, &copy);
    ldx_array_release(&copy.values);
    ldx_free(copy.ids);
    return status;
}

ldx_source *ldx_scalar_rows_source(ldx_scalar_rows *rows) {
    rows->source = (ldx_source){rows->new_ids->rows, scan_segments};
    return &rows->source;
}
