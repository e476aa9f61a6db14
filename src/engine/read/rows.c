/* Which columns a result has, and their reading in order of position, whatever the order of its
 * rows. */
#include "engine/read/rows.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/runtime.h"
#include "engine/read/fetch.h"
#include "engine/refresh.h"
#include "engine/scan.h"

#include <string.h>

enum { BATCH_BYTES = 16 << 20, MOST_BATCH_ROWS = 1 << 16, BATCH_ONE_IN = 8 };
enum { POSSIBLE_ROW_BYTES = 128 << 10, LEAST_FIRST_ROWS = 16 };
/* Fewer rows are copied from the cache sooner than a thread wakes. */
enum { LEAST_SHARED_ROWS = 256 };

static ldx_status select_once(ldx_context *ctx, size_t column, ldx_buffer *selected) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(selected, size_t); at++)
        if (LDX_BUFFER_ITEMS(selected, size_t)[at] == column)
            return LDX_OK;
    return ldx_buffer_append(ctx, selected, &column, sizeof column);
}

/* The name of a part of the type that cannot be read, or NULL. */
static const char *unreadable_in(const ldx_type *type) {
    const char *name = type->id == LDX_TYPE_UNSUPPORTED ? type->native_name : NULL;
    for (size_t child = 0; child < type->child_count && !name; child++)
        name = unreadable_in(&type->children[child].type);
    return name;
}

static bool is_own_field(const ldx_row_layout *layout, const char *name) {
    for (size_t at = 0; at < layout->field_count; at++)
        if (strcmp(name, layout->fields[at].name) == 0)
            return true;
    return false;
}

ldx_status ldx_select_all(ldx_context *ctx, const ldx_snapshot *snapshot,
                          const ldx_row_layout *layout, ldx_buffer *selected) {
    for (size_t column = 0; column < snapshot->column_count; column++) {
        const ldx_field *field = &snapshot->columns[column];
        const char *unreadable = unreadable_in(&field->type);
        if (unreadable)
            ldx_warn(ctx, "column '%s' is left out: lakedex cannot read the type %s", field->name,
                     unreadable);
        else if (is_own_field(layout, field->name))
            ldx_warn(ctx, "column '%s' is left out: the result has its own", field->name);
        else
            LDX_TRY(select_once(ctx, column, selected));
    }
    return LDX_OK;
}

static ldx_status select_by_name(ldx_context *ctx, const ldx_snapshot *snapshot, const char *name,
                                 const ldx_row_layout *layout, ldx_buffer *selected) {
    if (strcmp(name, "*") == 0)
        return ldx_select_all(ctx, snapshot, layout, selected);
    if (is_own_field(layout, name))
        return LDX_OK;
    size_t column = ldx_snapshot_path_of(snapshot, name);
    if (column == LDX_NO_COLUMN)
        LDX_TRY(ldx_snapshot_find_column(ctx, snapshot, name, &column));
    const char *unreadable = unreadable_in(&snapshot->columns[column].type);
    if (unreadable)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "column '%s' cannot be selected: lakedex cannot read the type %s", name,
                        unreadable);
    return select_once(ctx, column, selected);
}

ldx_status ldx_select_columns(ldx_context *ctx, const ldx_snapshot *snapshot,
                              const ldx_options *options, const ldx_row_layout *layout,
                              ldx_buffer *selected) {
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const ldx_option *option = ldx_options_at(options, at);
        if (strcmp(option->key, "select") == 0)
            LDX_TRY(select_by_name(ctx, snapshot, option->value, layout, selected));
    }
    return LDX_OK;
}

void *ldx_rows_extend(ldx_context *ctx, ldx_array *column, size_t count) {
    column->length += count;
    return ldx_buffer_extend(ctx, &column->values, count * ldx_type_width(column->type));
}

typedef struct row_stream {
    ldx_batch_stream stream;
    ldx_result *result;
    const ldx_row_layout *layout;
    ldx_type row;
    size_t column_count; /* of the table's */
    ldx_block_reader *readers;
    size_t row_bytes, batch_rows;
    uint64_t resume;
    ldx_row_cursor *cursor;
    bool holds_result; /* else the result holds it */
    bool has_failed;
    ldx_array first_batch; /* zeroed unless it was read early and is still to be given */

    ldx_array *columns;       /* the table's, in the batch being filled */
    atomic_size_t long_bytes; /* of those that came out far larger than a batch is meant to be */
    ldx_buffer positions;     /* of its rows */
    ldx_buffer sorted;        /* the same, ascending and distinct; empty if they are so already */
} row_stream;

static ldx_status sort_positions(ldx_context *ctx, row_stream *self) {
    const uint64_t *positions = LDX_BUFFER_ITEMS(&self->positions, uint64_t);
    size_t count = LDX_BUFFER_COUNT(&self->positions, uint64_t), ascending = 1;
    while (ascending < count && positions[ascending - 1] < positions[ascending])
        ascending++;
    self->sorted.size = 0;
    if (ascending == count)
        return LDX_OK;
    LDX_TRY(ldx_buffer_append(ctx, &self->sorted, positions, self->positions.size));
    uint64_t *sorted = LDX_BUFFER_ITEMS(&self->sorted, uint64_t);
    self->sorted.size = ldx_sort_positions(sorted, count) * sizeof *sorted;
    return LDX_OK;
}

/* A batch of them has too few rows to look like a scan, which keeps its reader and caches nothing.
 */
static bool scans_long_values(const ldx_block_reader *reader, const uint64_t *positions,
                              size_t count) {
    enum { LONG_VALUE_BYTES = 32 << 10 };
    size_t row_bytes = ldx_row_bytes(reader->view->snapshot, reader->column, 0);
    return row_bytes >= LONG_VALUE_BYTES && count > LDX_BATCH_BYTES / row_bytes &&
           ldx_positions_are_dense(positions, count);
}

static ldx_status fetch_and_arrange(ldx_context *ctx, row_stream *self, size_t column,
                                    ldx_array *fetched) {
    const uint64_t *positions = LDX_BUFFER_ITEMS(&self->positions, uint64_t);
    const uint64_t *sorted = LDX_BUFFER_ITEMS(&self->sorted, uint64_t);
    size_t count = LDX_BUFFER_COUNT(&self->positions, uint64_t);
    size_t distinct = LDX_BUFFER_COUNT(&self->sorted, uint64_t);
    ldx_array *into = &self->columns[column];
    ldx_block_reader *reader = &self->readers[column];
    if (distinct == 0 && scans_long_values(reader, positions, count))
        return ldx_column_cursor_fetch(ctx, &reader->cursor, positions, count, into);
    if (distinct == 0)
        return ldx_fetch_values(ctx, reader, positions, count, into);
    LDX_TRY(ldx_array_init(ctx, fetched, into->type));
    LDX_TRY(ldx_fetch_values(ctx, reader, sorted, distinct, fetched));
    for (size_t at = 0; at < count; at++)
        LDX_TRY(ldx_array_append_rows(ctx, into, fetched,
                                      ldx_first_at_least(sorted, distinct, positions[at]), 1));
    return LDX_OK;
}

/* Whether the readers up to this column's may stay open, with their pages, for the next batch. */
static bool can_stay_open(const ldx_context *ctx, size_t column) {
    enum { DECOMPRESSOR_BYTES = 128 << 10 }; /* which ldx_alloc does not count */
    size_t used = atomic_load(&ctx->runtime->usage->used) + column * DECOMPRESSOR_BYTES;
    size_t allowed = ldx_working_budget(ctx) / 2;
    return used <= allowed || used <= allowed + ldx_cache_read_stats(ctx->runtime->cache).bytes;
}

/* A reader knows only its own column, and the batch holds them all. */
static ldx_status count_long_values(ldx_context *ctx, row_stream *self, size_t column) {
    size_t bytes = ldx_array_bytes(&self->columns[column]);
    if (bytes <= (size_t)2 * BATCH_BYTES)
        return LDX_OK;
    size_t others = atomic_fetch_add(&self->long_bytes, bytes);
    return others > 0 ? ldx_check_long_values(ctx, others + bytes) : LDX_OK;
}

static ldx_status fill_column(ldx_context *ctx, void *payload, size_t column, size_t worker) {
    (void)worker;
    ldx_array fetched = {0};
    ldx_status status = fetch_and_arrange(ctx, payload, column, &fetched);
    ldx_array_release(&fetched);
    if (status == LDX_OK)
        status = count_long_values(ctx, payload, column);
    ldx_column_cursor *cursor = &((row_stream *)payload)->readers[column].cursor;
    if (cursor->reader && !can_stay_open(ctx, column))
        ldx_column_cursor_release(cursor);
    return status;
}

static size_t rows_in_batch(const ldx_context *ctx, size_t row_bytes) {
    size_t bytes = LDX_MAX(ldx_working_budget(ctx) / BATCH_ONE_IN, LDX_BATCH_BYTES);
    return LDX_MIN(LDX_MIN(bytes, BATCH_BYTES) / row_bytes + 1, MOST_BATCH_ROWS);
}

static ldx_status fill_batch(ldx_context *ctx, row_stream *self, ldx_array *batch) {
    LDX_TRY(ldx_poll(ctx));
    self->positions.size = 0;
    LDX_TRY(self->cursor ? self->cursor->next(ctx, self->cursor, self->batch_rows, batch->children,
                                              &self->positions)
                         : self->layout->next(ctx, self->result, self->batch_rows, &self->resume,
                                              batch->children, &self->positions));
    batch->length = batch->children[0].length;
    if (batch->length == 0 || self->column_count == 0)
        return LDX_OK;
    LDX_TRY(sort_positions(ctx, self));
    self->columns = batch->children + self->layout->field_count;
    self->long_bytes = 0;
    ldx_view *view = self->result->view;
    for (size_t column = 0; column < self->column_count && !self->readers[column].call; column++)
        self->readers[column].call = ldx_call_serial(ctx, view->session);
    ldx_loop_fn loop = batch->length >= LEAST_SHARED_ROWS
                           ? ldx_parallel_for
                           : ldx_store_loop(view->snapshot->store, ldx_serial_for);
    LDX_TRY(loop(ctx, self->column_count, fill_column, self));
    /* The size of a row was a guess. */
    size_t row_bytes = ldx_array_bytes(batch) / batch->length;
    self->batch_rows = rows_in_batch(ctx, LDX_MAX(row_bytes, self->row_bytes));
    return LDX_OK;
}

/* A consumer of an Arrow stream calls from outside, so each of its batches is a call of its own. */
static ldx_status next_batch(ldx_context *ctx, ldx_batch_stream *stream, ldx_array *batch) {
    row_stream *self = (row_stream *)stream;
    if (self->first_batch.type) {
        ldx_array_release(batch);
        *batch = self->first_batch;
        self->first_batch = (ldx_array){0};
        return LDX_OK;
    }
    if (self->has_failed)
        return ldx_fail(ctx, LDX_INVALID, "this stream has failed; open another");
    ldx_view *view = self->result->view;
    ldx_call call;
    ldx_context *own = ctx->call ? ctx : ldx_call_begin(&call, view->session->runtime, NULL);
    ldx_call_set_timeout(own->call, self->result->timeout);
    own->call->uses_disk_cache = true;
    ldx_status status = ldx_failed_in_view(own, fill_batch(own, self, batch), view);
    self->has_failed = status != LDX_OK;
    return own == ctx ? status : ldx_call_end(&call, status, &ctx->error);
}

static void close_rows(ldx_batch_stream *stream) {
    row_stream *self = (row_stream *)stream;
    ldx_result *held = self->holds_result ? self->result : NULL;
    ldx_batch_stream *none = NULL;
    self->holds_result = false;
    /* Some readers open a stream for its schema alone. The next one then has its first batch. */
    if (held && self->first_batch.type &&
        atomic_compare_exchange_strong(&held->begun_rows, &none, stream)) {
        ldx_result_free(held);
        return;
    }
    if (self->cursor)
        self->cursor->close(self->cursor);
    for (size_t column = 0; column < self->column_count; column++)
        ldx_block_reader_release(&self->readers[column]);
    ldx_buffer_release(&self->positions);
    ldx_buffer_release(&self->sorted);
    ldx_array_release(&self->first_batch);
    ldx_result_free(held);
    ldx_free(self);
}

ldx_status ldx_rows_open(ldx_context *ctx, ldx_result *result, const ldx_row_layout *layout,
                         const ldx_buffer *selected, ldx_batch_stream **stream) {
    *stream = atomic_exchange(&result->begun_rows, NULL);
    if (*stream) {
        ((row_stream *)*stream)->holds_result = true;
        ldx_result_retain(result);
        return LDX_OK;
    }
    size_t count = LDX_BUFFER_COUNT(selected, size_t), field_count = layout->field_count + count;
    row_stream *self = ldx_alloc_zeroed(
        ctx, 1, sizeof *self + count * sizeof *self->readers + field_count * sizeof(ldx_field));
    if (!self)
        return LDX_NO_MEMORY;
    ldx_block_reader *readers = (ldx_block_reader *)(self + 1);
    ldx_field *fields = (ldx_field *)(readers + count);
    memcpy(fields, layout->fields, layout->field_count * sizeof *fields);
    ldx_snapshot *snapshot = result->view->snapshot;
    size_t row_bytes = sizeof(uint64_t);
    bool has_varying_rows = false;
    for (size_t at = 0; at < count; at++) {
        size_t column = LDX_BUFFER_ITEMS(selected, size_t)[at];
        readers[at] = (ldx_block_reader){.view = result->view,
                                         .column = column,
                                         .cursor = {.snapshot = snapshot, .column = column}};
        fields[layout->field_count + at] = snapshot->columns[column];
        row_bytes += ldx_row_bytes(snapshot, column, 0);
        const ldx_type *type = &snapshot->columns[column].type;
        has_varying_rows |= ldx_type_width(type) == 0 && !ldx_type_is_vector(type);
    }
    size_t batch_rows = rows_in_batch(ctx, row_bytes);
    if (has_varying_rows) /* until a batch has been measured */
        batch_rows = LDX_MIN(batch_rows,
                             ldx_working_budget(ctx) / 4 / POSSIBLE_ROW_BYTES + LEAST_FIRST_ROWS);
    ldx_result_retain(result);
    *self =
        (row_stream){.stream = {&self->row, next_batch, close_rows},
                     .result = result,
                     .layout = layout,
                     .row = {.id = LDX_TYPE_STRUCT, .child_count = field_count, .children = fields},
                     .column_count = count,
                     .readers = readers,
                     .row_bytes = row_bytes,
                     .batch_rows = batch_rows,
                     .holds_result = true};
    ldx_status status =
        layout->open_cursor ? layout->open_cursor(ctx, result, &self->cursor) : LDX_OK;
    if (status == LDX_OK)
        *stream = &self->stream;
    else
        close_rows(&self->stream);
    return status;
}

ldx_status ldx_rows_begin(ldx_context *ctx, ldx_result *result, const ldx_row_cursor **cursor) {
    ldx_batch_stream *stream;
    LDX_TRY(result->ops->open_rows(ctx, result, &stream));
    /* The result holds the stream until then, and not the stream the result. */
    result->begun_rows = stream;
    ldx_result_free(result);
    row_stream *self = (row_stream *)stream;
    self->holds_result = false;
    if (cursor)
        *cursor = self->cursor;
    LDX_TRY(ldx_array_init(ctx, &self->first_batch, &self->row));
    return fill_batch(ctx, self, &self->first_batch);
}
