/* Finds, sizes and loads blocks. */
#include "engine/read/blocks.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "engine/scan.h"
#include "expr/value.h"

#include <string.h>

/* About a page, since a page is what reading one row decodes. */
enum { BLOCK_BYTES = 1 << 20, SEEKABLE_BLOCK_BYTES = 64 << 10, VECTOR_BLOCK_BYTES = 512 << 10 };
enum { MOST_BLOCK_ROWS = 1 << 16, SAMPLE_ROWS = 16, STEP_ROWS = 256 };
/* Where rows differ in size, a block may come out larger than it was meant to be. */
enum { MOST_BLOCK_BYTES = 8 << 20 };

/* A column of a part. */
typedef struct source {
    ldx_shared shared;
    atomic_uint_fast64_t first_call;
    atomic_size_t block_rows[LDX_BLOCK_FORMS]; /* 0 until a block is wanted */
} source;

typedef struct column_sources {
    ldx_fact fact;
    atomic_bool is_wanted[LDX_BLOCK_FORMS];
    size_t count;
    source *_Atomic parts[];
} column_sources;

uint64_t ldx_call_serial(ldx_context *ctx, ldx_session *session) {
    uint_fast64_t serial = ctx->call->serial;
    if (serial == 0)
        atomic_compare_exchange_strong(&ctx->call->serial, &serial,
                                       atomic_fetch_add(&session->calls_numbered, 1) + 1);
    return ctx->call->serial;
}

bool ldx_blocks_fit(const ldx_context *ctx, uint64_t rows, size_t row_bytes) {
    return rows <= ldx_cache_budget(ctx) / 2 / row_bytes;
}

/* ---- Sources ---- */

static void release_sources(ldx_fact *fact) {
    column_sources *sources = (column_sources *)fact;
    for (size_t part = 0; part < sources->count; part++)
        ldx_shared_release(sources->parts[part]);
}

static ldx_status make_sources(ldx_context *ctx, ldx_view *view, size_t column, ldx_fact **fact) {
    (void)column;
    size_t count = view->snapshot->part_count;
    column_sources *sources = ldx_alloc_zeroed(ctx, 1, sizeof *sources + count * sizeof(void *));
    if (!sources)
        return LDX_NO_MEMORY;
    sources->fact.release = release_sources;
    sources->count = count;
    *fact = &sources->fact;
    return LDX_OK;
}

static column_sources *sources_of(const ldx_view *view, size_t column) {
    return (column_sources *)view->facts[column].sources;
}

/* There can be one for each column of each file, so past a share of the budget it gives NULL. */
static ldx_status find_source(ldx_context *ctx, ldx_view *view, size_t column, size_t part,
                              source **found) {
    LDX_TRY(ldx_fact_ensure(ctx, &view->facts[column].sources, make_sources, view, column));
    source *_Atomic *slot = &sources_of(view, column)->parts[part];
    *found = *slot;
    enum { SOURCE_BYTES = 512, BUDGET_ONE_IN = 8 };
    if (*found ||
        view->session->shared.count > ldx_working_budget(ctx) / BUDGET_ONE_IN / SOURCE_BYTES)
        return LDX_OK;
    ldx_buffer key = {0};
    ldx_key_put_text(ctx, &key, "source");
    ldx_key_put_text(ctx, &key, view->snapshot->path);
    ldx_status status = ldx_key_put_source(ctx, &key, view->snapshot, part, column);
    source *made = status == LDX_OK
                       ? ldx_shared_get(ctx, &view->session->shared, sizeof *made, &key, NULL)
                       : NULL;
    ldx_buffer_release(&key);
    if (!made)
        return status == LDX_OK ? LDX_NO_MEMORY : status;
    if (atomic_compare_exchange_strong(slot, found, made))
        *found = made;
    else
        ldx_shared_release(made);
    return LDX_OK;
}

static bool keeps_for(source *from, uint64_t call) {
    uint_fast64_t first_call = from->first_call;
    if (first_call == 0 && atomic_compare_exchange_strong(&from->first_call, &first_call, call))
        first_call = call;
    return first_call != call || call == LDX_WARMING_CALL;
}

ldx_status ldx_source_owner(ldx_context *ctx, ldx_view *view, size_t column, size_t part,
                            ldx_cache_owner **owner) {
    source *from;
    LDX_TRY(find_source(ctx, view, column, part, &from));
    *owner =
        from && keeps_for(from, ldx_call_serial(ctx, view->session)) ? &from->shared.cache : NULL;
    return LDX_OK;
}

ldx_status ldx_blocks_inherit(ldx_context *ctx, ldx_view *view, ldx_view *earlier) {
    for (size_t at = 0; at < earlier->snapshot->path_count; at++) {
        if (!earlier->facts[at].sources)
            continue;
        const ldx_field *field = &earlier->snapshot->columns[at];
        size_t column = ldx_snapshot_path_of(view->snapshot, field->name);
        for (size_t part = 0; column != LDX_NO_COLUMN && part < view->snapshot->part_count;
             part++) {
            source *found;
            LDX_TRY(find_source(ctx, view, column, part, &found));
            if (found)
                found->first_call = LDX_WARMING_CALL;
        }
        column_sources *own = column == LDX_NO_COLUMN ? NULL : sources_of(view, column);
        for (size_t form = 0; own && form < LDX_BLOCK_FORMS; form++)
            own->is_wanted[form] = sources_of(earlier, at)->is_wanted[form];
    }
    return LDX_OK;
}

/* ---- Forms ---- */

static bool can_narrow(const ldx_type *type) {
    return ldx_type_is_ordered(type) && !ldx_type_has_offsets(type) &&
           !ldx_type_is_floating(type) && ldx_type_width(type) > 1;
}

/* The narrowest type that holds the values, which may be their own. */
static ldx_type narrowest_type(const ldx_array *values) {
    static const ldx_type integers[] = {
        {.id = LDX_TYPE_INT8}, {.id = LDX_TYPE_INT16}, {.id = LDX_TYPE_INT32}};
    const ldx_type *type = values->type;
    ldx_int128 low = 0, high = 0;
    for (size_t row = 0; row < values->length; row++) {
        if (ldx_array_is_null(values, row))
            continue;
        ldx_int128 rank = ldx_value_rank(type, ldx_array_value(values, row).data);
        low = LDX_MIN(low, rank);
        high = LDX_MAX(high, rank);
    }
    for (size_t at = 0; at < LDX_COUNT_OF(integers); at++) {
        ldx_int128 least, most;
        ldx_type_ranks(&integers[at], &least, &most);
        if (least <= low && high <= most && ldx_type_width(&integers[at]) < ldx_type_width(type))
            return integers[at];
    }
    return *type;
}

/* Most 64-bit columns hold small numbers, and a test takes time by the byte. */
static void narrow(ldx_block *block) {
    size_t former_width = ldx_type_width(&block->type);
    block->type = narrowest_type(&block->values);
    size_t width = ldx_type_width(&block->type);
    ldx_buffer *values = &block->values.values;
    if (width == former_width)
        return;
    for (size_t row = 0; row < block->values.length; row++)
        memmove(values->data + row * width, values->data + row * former_width, width);
    values->size = block->values.length * width;
}

static ldx_status take_vectors(ldx_context *ctx, size_t dimension, ldx_block *block) {
    const ldx_array *lists = &block->values;
    LDX_TRY(ldx_buffer_resize(ctx, &block->vectors, lists->length * dimension * sizeof(float)));
    size_t count = 0;
    for (uint32_t row = 0; row < lists->length; row++) {
        if (ldx_array_is_null(lists, row))
            continue;
        float *vector = LDX_BUFFER_ITEMS(&block->vectors, float) + count * dimension;
        bool is_valid = ldx_take_vector(lists, row, dimension, false, vector, row, &block->invalid);
        count += is_valid;
        LDX_TRY(ldx_buffer_append(ctx, is_valid ? &block->vector_rows : &block->invalid_rows, &row,
                                  sizeof row));
    }
    ldx_array_release(&block->values);
    return LDX_OK;
}

/* Buffers grow by doubling, and the cache should not pay for the slack. */
static ldx_status trim_buffer(ldx_context *ctx, ldx_buffer *buffer, size_t *bytes) {
    ldx_status status = LDX_OK;
    if (buffer->capacity - buffer->size > buffer->size / 8 + 256) {
        ldx_buffer former = *buffer;
        *buffer = (ldx_buffer){0};
        status = ldx_buffer_append(ctx, buffer, former.data, former.size);
        ldx_buffer_release(&former);
    }
    *bytes += buffer->capacity;
    return status;
}

static ldx_status trim(ldx_context *ctx, ldx_array *values, size_t *bytes) {
    LDX_TRY(trim_buffer(ctx, &values->values, bytes));
    LDX_TRY(trim_buffer(ctx, &values->offsets, bytes));
    LDX_TRY(trim_buffer(ctx, &values->nulls, bytes));
    for (size_t child = 0; values->children && child < values->type->child_count; child++)
        LDX_TRY(trim(ctx, &values->children[child], bytes));
    return LDX_OK;
}

/* ---- Blocks ---- */

static void release_block(ldx_cached *cached) {
    ldx_block *block = (ldx_block *)cached;
    ldx_array_release(&block->values);
    ldx_arena_release(&block->arena);
    ldx_buffer_release(&block->vectors);
    ldx_buffer_release(&block->vector_rows);
    ldx_buffer_release(&block->invalid_rows);
}

static const ldx_type *type_of(const ldx_block_reader *reader) {
    return &reader->view->snapshot->columns[reader->column].type;
}

/* A value that the budget cannot hold is an error only for a read that needs it. */
static ldx_status read_unasked(ldx_context *ctx, ldx_block_reader *reader, ldx_range rows,
                               ldx_array *into, bool *is_too_large) {
    ldx_status status = ldx_column_cursor_read(ctx, &reader->cursor, rows, into);
    *is_too_large = status == LDX_INVALID;
    if (*is_too_large)
        ldx_column_cursor_release(&reader->cursor);
    return *is_too_large ? LDX_OK : status;
}

static ldx_status fill_block(ldx_context *ctx, ldx_block_reader *reader, ldx_block *block) {
    const ldx_type *type = type_of(reader);
    /* An evicted block may outlive every view. One without children only needs its type's id. */
    block->type = *type;
    block->type.zone = block->type.native_name = NULL;
    if (type->child_count > 0)
        LDX_TRY(ldx_type_copy(ctx, &block->arena, type, &block->type));
    LDX_TRY(ldx_array_init(ctx, &block->values, &block->type));
    bool is_fixed = ldx_type_width(type) > 0 || reader->dimension > 0;
    for (ldx_range left = reader->rows; left.count > 0 && !block->is_too_large;) {
        ldx_range step = {left.first, is_fixed ? left.count : LDX_MIN(left.count, STEP_ROWS)};
        LDX_TRY(read_unasked(ctx, reader, step, &block->values, &block->is_too_large));
        left = (ldx_range){ldx_range_end(step), left.count - step.count};
        block->is_too_large |= !is_fixed && ldx_array_bytes(&block->values) > MOST_BLOCK_BYTES;
    }
    if (block->is_too_large)
        ldx_array_release(&block->values);
    else if (reader->form == LDX_BLOCK_KEYS)
        narrow(block);
    else if (reader->form == LDX_BLOCK_VECTORS)
        LDX_TRY(take_vectors(ctx, reader->dimension, block));
    block->cached.bytes += block->vectors.capacity + block->vector_rows.capacity;
    return trim(ctx, &block->values, &block->cached.bytes);
}

static ldx_status measure_rows(ldx_context *ctx, ldx_block_reader *reader, ldx_range rows,
                               size_t *row_bytes) {
    ldx_array sample = {0};
    ldx_status status = ldx_array_init(ctx, &sample, type_of(reader));
    bool is_too_large = false;
    if (status == LDX_OK)
        status = read_unasked(ctx, reader, rows, &sample, &is_too_large);
    *row_bytes = is_too_large ? MOST_BLOCK_BYTES : ldx_array_bytes(&sample) / rows.count + 1;
    ldx_array_release(&sample);
    return status;
}

static ldx_status size_blocks(ldx_context *ctx, ldx_block_reader *reader, ldx_range rest,
                              atomic_size_t *block_rows) {
    size_t row_bytes =
        reader->dimension ? reader->dimension * sizeof(float) : ldx_type_width(type_of(reader));
    if (row_bytes == 0)
        LDX_TRY(measure_rows(ctx, reader, (ldx_range){rest.first, LDX_MIN(rest.count, SAMPLE_ROWS)},
                             &row_bytes));
    bool is_small =
        reader->form == LDX_BLOCK_VALUES && reader->view->snapshot->format->seeks_freely;
    size_t bytes = reader->form == LDX_BLOCK_VECTORS ? VECTOR_BLOCK_BYTES
                   : is_small                        ? SEEKABLE_BLOCK_BYTES
                                                     : BLOCK_BYTES;
    size_t unset = 0;
    atomic_compare_exchange_strong(block_rows, &unset,
                                   LDX_MIN(LDX_MAX(bytes / row_bytes, 1), MOST_BLOCK_ROWS));
    return LDX_OK;
}

static ldx_status load_block(ldx_context *ctx, ldx_block_reader *reader, source *from,
                             ldx_bytes key) {
    ldx_block *block = ldx_cached_new(ctx, sizeof *block, key, release_block);
    ldx_status status = block ? fill_block(ctx, reader, block) : LDX_NO_MEMORY;
    if (status == LDX_OK) {
        reader->block = ldx_cache_add(&from->shared.cache, block);
        return LDX_OK;
    }
    ldx_cached_drop(block);
    /* A damaged page is left for a read that needs it. */
    ldx_column_cursor_release(&reader->cursor);
    return status == LDX_BAD_DATA ? LDX_OK : status;
}

ldx_status ldx_block_seek(ldx_context *ctx, ldx_block_reader *reader, uint64_t position,
                          bool loads) {
    if (position - reader->rows.first < reader->rows.count && !(loads && reader->is_missing))
        return LDX_OK;
    ldx_snapshot *snapshot = reader->cursor.snapshot = reader->view->snapshot;
    reader->cursor.column = reader->column;
    if (reader->form == LDX_BLOCK_KEYS && !can_narrow(type_of(reader)))
        reader->form = LDX_BLOCK_VALUES;
    ldx_cached_drop(reader->block);
    reader->block = NULL;
    size_t part = ldx_snapshot_part_at(snapshot, position);
    ldx_range whole = reader->rows = snapshot->parts[part].rows;
    source *from;
    LDX_TRY(find_source(ctx, reader->view, reader->column, part, &from));
    atomic_bool *is_wanted = &sources_of(reader->view, reader->column)->is_wanted[reader->form];
    if (!*is_wanted)
        *is_wanted = true;
    reader->is_missing = false;
    if (!from)
        return LDX_OK;
    atomic_size_t *block_rows = &from->block_rows[reader->form];
    reader->is_missing = keeps_for(from, reader->call) && ldx_blocks_fit(ctx, 2, BLOCK_BYTES);
    if (!reader->is_missing || (*block_rows == 0 && !loads))
        return LDX_OK;
    if (*block_rows == 0)
        LDX_TRY(size_blocks(ctx, reader, (ldx_range){position, ldx_range_end(whole) - position},
                            block_rows));
    uint64_t rows = *block_rows, number = (position - whole.first) / rows;
    uint64_t key[] = {reader->form, reader->dimension, number};
    reader->rows = ldx_range_overlap(whole, (ldx_range){whole.first + number * rows, rows});
    reader->block = ldx_cache_find(&from->shared.cache, LDX_CACHE_KEY(key));
    reader->is_missing = !reader->block && !loads;
    if (!reader->block && loads)
        LDX_TRY(load_block(ctx, reader, from, LDX_CACHE_KEY(key)));
    if (reader->block && reader->block->is_too_large) {
        ldx_cached_drop(reader->block);
        reader->block = NULL;
    }
    return LDX_OK;
}

void ldx_block_reader_release(ldx_block_reader *reader) {
    ldx_cached_drop(reader->block);
    ldx_column_cursor_release(&reader->cursor);
    reader->block = NULL;
    reader->rows = (ldx_range){0};
}

ldx_status ldx_blocks_load_appended(ldx_context *ctx, ldx_view *view, size_t column) {
    enum { MOST_PARTS = 8 };
    const ldx_snapshot *snapshot = view->snapshot;
    const column_sources *sources = sources_of(view, column);
    ldx_status status = LDX_OK;
    for (ldx_block_form form = 0; sources && form < LDX_BLOCK_VECTORS; form++) {
        ldx_block_reader reader = {
            .view = view, .column = column, .form = form, .call = LDX_WARMING_CALL};
        size_t first = snapshot->part_count - LDX_MIN(snapshot->part_count, MOST_PARTS);
        for (size_t part = first;
             sources->is_wanted[form] && status == LDX_OK && part < snapshot->part_count; part++)
            if (snapshot->parts[part].bytes <= BLOCK_BYTES)
                status = ldx_block_seek(ctx, &reader, snapshot->parts[part].rows.first, true);
        ldx_block_reader_release(&reader);
    }
    return status;
}
