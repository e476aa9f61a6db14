/* Each lane of a sweep fills an array, drops from it the rows that must not be seen, and hands the
 * rest on in place: a column of floats is never copied. */
#include "engine/scan.h"

#include "base/memory.h"
#include "engine/column_cursor.h"
#include "engine/read_size.h"
#include "engine/sweep.h"
#include "simd/kernels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_BATCH_ROWS = 1 << 15, VARIABLE_WIDTH_STEP_ROWS = 1 << 10 };
/* A scan in order may be stopped after its first batch, so that does not wait to be full. */
enum { FIRST_BATCH_ROWS = 64 };

typedef struct lane {
    _Alignas(64) ldx_column_cursor cursor;
    ldx_array values;
    ldx_buffer positions; /* of the rows in `values`; they become the batch's ids */
    ldx_buffer floats;    /* for a column of other numbers */
    ldx_array kept;       /* plain values without the deleted rows */
    uint64_t rows_given;
    ldx_read_size read_size;
    ldx_value_hash hash;
    ldx_invalid_rows invalid;
} lane;

typedef struct pass {
    ldx_scan *scan;
    const ldx_field *field;
    const ldx_rowset *live;
    ldx_rowset rows; /* to read */
    bool reads_deleted, is_in_order;
    bool has_varying_rows;
    size_t batch_rows;
    size_t lane_count;
    lane *lanes;
    ldx_batch_fn visit;
    void *payload;
} pass;

size_t ldx_row_bytes(const ldx_snapshot *snapshot, size_t column, size_t dimension) {
    const ldx_type *type = &snapshot->columns[column].type;
    if (dimension > 0 || (ldx_type_is_vector(type) && type->length > 0)) {
        size_t width =
            LDX_MAX(type->child_count ? ldx_type_width(&type->children->type) : 1, sizeof(float));
        return width * (dimension > 0 ? dimension : type->length);
    }
    if (ldx_type_width(type) > 0)
        return ldx_type_width(type);
    /* The column is at most all of a stored row, which is seldom compressed below a half. */
    return 16 + 2 * snapshot->most_row_bytes;
}

static uint64_t id_of(const pass *self, uint64_t position, ldx_id_run *run) {
    return self->scan->ids ? ldx_id_map_next_id(self->scan->ids, position, run) : position;
}

static bool is_deleted(const pass *self, uint64_t position) {
    return self->reads_deleted && !ldx_rowset_contains(self->live, position);
}

static bool has_shape(const ldx_array *lists, size_t row, size_t dimension, uint64_t position,
                      ldx_invalid_rows *invalid) {
    const int64_t *offsets = ldx_array_offsets(lists);
    size_t first = offsets[row], length = offsets[row + 1] - offsets[row];
    const ldx_buffer *nulls = lists->type->child_count ? &lists->children->nulls : &(ldx_buffer){0};
    const uint8_t *null = first < nulls->size
                              ? memchr(nulls->data + first, 1, LDX_MIN(length, nulls->size - first))
                              : NULL;
    if (length == dimension && !null)
        return true;
    char cause[sizeof invalid->cause];
    if (length != dimension)
        snprintf(cause, sizeof cause, "it has length %zu, but the column's have length %zu", length,
                 dimension);
    else
        snprintf(cause, sizeof cause, "element %zu is null", (size_t)(null - nulls->data) - first);
    invalid->misfits += length != dimension && length > 0 && !null;
    ldx_invalid_rows_add(invalid, position, cause);
    return false;
}

static void note_unsound(const float *vector, size_t dimension, uint64_t position,
                         ldx_invalid_rows *invalid) {
    size_t at = 0;
    while (at < dimension && isfinite(vector[at]))
        at++;
    char cause[sizeof invalid->cause] =
        "it is longer than 1e17, so that only cosine distances do not overflow";
    if (at < dimension)
        snprintf(cause, sizeof cause, "element %zu is %s", at,
                 isnan(vector[at]) ? "NaN" : "infinite (or too large for a 32-bit float)");
    invalid->misfits += at == dimension;
    ldx_invalid_rows_add(invalid, position, cause);
}

/* In sixteens, which the compiler makes one step each. */
#define CONVERT(type)                                                                              \
    do {                                                                                           \
        const type *restrict from = (const type *)values + first;                                  \
        float *restrict out = to;                                                                  \
        for (; count >= 16; count -= 16, from += 16, out += 16)                                    \
            for (size_t at = 0; at < 16; at++)                                                     \
                out[at] = (float)from[at];                                                         \
        for (size_t at = 0; at < count; at++)                                                      \
            out[at] = (float)from[at];                                                             \
    } while (0)

/* `to` may lie at or before the source in the same memory if the elements are floats. */
static void to_floats(const ldx_array *lists, size_t first, size_t count, float *to) {
    const ldx_array *elements = lists->type->child_count ? lists->children : lists;
    const void *values = elements->values.data;
    switch (elements->type->id) {
    case LDX_TYPE_FLOAT:
        if ((const float *)values + first != to)
            memmove(to, (const float *)values + first, count * sizeof(float));
        break;
    case LDX_TYPE_HALF:
        ldx_kernels()->half_to_float((const uint16_t *)values + first, count, to);
        break;
    case LDX_TYPE_DOUBLE:
        CONVERT(double);
        break;
    case LDX_TYPE_INT8:
        CONVERT(int8_t);
        break;
    case LDX_TYPE_INT16:
        CONVERT(int16_t);
        break;
    case LDX_TYPE_INT32:
        CONVERT(int32_t);
        break;
    case LDX_TYPE_INT64:
        CONVERT(int64_t);
        break;
    case LDX_TYPE_UINT16:
        CONVERT(uint16_t);
        break;
    case LDX_TYPE_UINT32:
        CONVERT(uint32_t);
        break;
    case LDX_TYPE_UINT64:
        CONVERT(uint64_t);
        break;
    default: /* uint8, or a binary */
        CONVERT(uint8_t);
    }
}

bool ldx_take_vector(const ldx_array *lists, size_t row, size_t dimension, bool bounds_length,
                     float *vector, uint64_t position, ldx_invalid_rows *invalid) {
    if (!has_shape(lists, row, dimension, position, invalid))
        return false;
    to_floats(lists, ldx_array_offsets(lists)[row], dimension, vector);
    bool is_sound = bounds_length ? ldx_kernels()->dot(vector, vector, dimension) < 1e34f
                                  : ldx_kernels()->all_finite(vector, dimension);
    if (!is_sound)
        note_unsound(vector, dimension, position, invalid);
    return is_sound;
}

/* Both of these leave the positions of the batch's rows at the start of the lane's. */
static ldx_status gather_vectors(ldx_context *ctx, const pass *self, lane *own, ldx_batch *batch) {
    const ldx_array *lists = &own->values;
    bool has_floats = lists->type->child_count && lists->children->type->id == LDX_TYPE_FLOAT;
    ldx_buffer *floats = has_floats ? &lists->children->values : &own->floats;
    size_t dimension = self->scan->dimension;
    if (!has_floats)
        LDX_TRY(ldx_buffer_resize(ctx, floats, lists->length * dimension * sizeof(float)));
    batch->vectors = LDX_BUFFER_ITEMS(floats, float);
    uint64_t *positions = LDX_BUFFER_ITEMS(&own->positions, uint64_t);
    for (size_t row = 0; row < lists->length; row++) {
        if (!ldx_array_is_null(lists, row) && !is_deleted(self, positions[row]) &&
            ldx_take_vector(lists, row, dimension, self->scan->bounds_length,
                            batch->vectors + batch->count * dimension, positions[row],
                            &own->invalid))
            positions[batch->count++] = positions[row];
    }
    return LDX_OK;
}

static ldx_status gather_values(ldx_context *ctx, const pass *self, lane *own, ldx_batch *batch) {
    size_t length = own->values.length;
    if (!self->reads_deleted) {
        *batch = (ldx_batch){.count = length, .values = &own->values};
        return LDX_OK;
    }
    uint64_t *positions = LDX_BUFFER_ITEMS(&own->positions, uint64_t);
    ldx_array_clear(&own->kept);
    batch->values = &own->kept;
    for (size_t row = 0; row < length; row++) {
        size_t first = row;
        while (row < length && !is_deleted(self, positions[row]))
            positions[batch->count++] = positions[row++];
        if (row > first)
            LDX_TRY(ldx_array_append_rows(ctx, &own->kept, &own->values, first, row - first));
    }
    return LDX_OK;
}

static ldx_status report_rows(ldx_context *ctx, const ldx_scan *scan, uint64_t rows) {
    return ldx_progress_advance(ctx, scan->source.defers_progress ? 0 : rows);
}

static ldx_status flush(ldx_context *ctx, void *payload, size_t lane_number) {
    const pass *self = payload;
    lane *own = &self->lanes[lane_number];
    size_t length = own->values.length;
    uint64_t *positions = LDX_BUFFER_ITEMS(&own->positions, uint64_t);
    ldx_id_run run = {0};
    for (size_t row = 0; self->scan->wants_hash && row < length; row++) {
        ldx_value_hash one = {1, ldx_value_hash_of(&own->values, row), 0};
        uint64_t id = id_of(self, positions[row], &run);
        ldx_value_hash_add(&own->hash, one, id);
        if (self->scan->row_hashes)
            self->scan->row_hashes[id] = one.sum;
    }
    ldx_batch batch = {0};
    LDX_TRY(self->scan->dimension > 0 ? gather_vectors(ctx, self, own, &batch)
                                      : gather_values(ctx, self, own, &batch));
    for (size_t row = 0; row < batch.count; row++)
        positions[row] = id_of(self, positions[row], &run);
    batch.ids = positions;
    if (batch.count > 0)
        LDX_TRY(self->visit(ctx, self->payload, &batch, ldx_sweep_worker(ctx, lane_number)));
    own->rows_given += batch.count;
    ldx_array_clear(&own->values);
    own->positions.size = 0;
    return report_rows(ctx, self->scan, length);
}

static ldx_status read_rows(ldx_context *ctx, lane *own, ldx_range rows) {
    uint64_t *positions = ldx_buffer_extend(ctx, &own->positions, rows.count * sizeof(uint64_t));
    if (!positions)
        return LDX_NO_MEMORY;
    for (size_t at = 0; at < rows.count; at++)
        positions[at] = rows.first + at;
    return ldx_column_cursor_read(ctx, &own->cursor, rows, &own->values);
}

static ldx_status read_varying_rows(ldx_context *ctx, pass *self, size_t lane_number,
                                    ldx_range rows) {
    lane *own = &self->lanes[lane_number];
    for (size_t count; rows.count > 0; rows.first += count, rows.count -= count) {
        if (ldx_array_bytes(&own->values) >= LDX_BATCH_BYTES)
            LDX_TRY(flush(ctx, self, lane_number));
        size_t before = ldx_array_bytes(&own->values);
        count = LDX_MIN(rows.count, ldx_read_size_rows(own->read_size));
        LDX_TRY(read_rows(ctx, own, (ldx_range){.first = rows.first, .count = count}));
        ldx_read_size_update(&own->read_size, count, ldx_array_bytes(&own->values) - before);
    }
    return LDX_OK;
}

static ldx_status read_span(ldx_context *ctx, void *payload, ldx_range span, size_t lane_number) {
    pass *self = payload;
    lane *own = &self->lanes[lane_number];
    bool has_first =
        self->is_in_order && own->rows_given == 0 && own->values.length >= FIRST_BATCH_ROWS;
    if (has_first ||
        own->values.length + ldx_rowset_count_in(&self->rows, span) > self->batch_rows ||
        ldx_array_bytes(&own->values) >= LDX_BATCH_BYTES)
        LDX_TRY(flush(ctx, self, lane_number));
    ldx_range run = {span.first, 0};
    while (ldx_rowset_next_run(&self->rows, ldx_range_end(span), &run))
        LDX_TRY(self->has_varying_rows ? read_varying_rows(ctx, self, lane_number, run)
                                       : read_rows(ctx, own, run));
    return LDX_OK;
}

static ldx_status finish_lane(ldx_context *ctx, void *payload, size_t lane_number) {
    pass *self = payload;
    ldx_column_cursor_release(&self->lanes[lane_number].cursor);
    return flush(ctx, self, lane_number);
}

static ldx_status choose_rows(ldx_context *ctx, pass *self) {
    const ldx_scan *scan = self->scan;
    LDX_TRY(ldx_view_live_rows(ctx, scan->view, &self->live));
    if (scan->ids) {
        LDX_TRY(ldx_rowset_init(ctx, &self->rows, self->live->size));
        LDX_TRY(ldx_id_map_mark(ctx, scan->ids, &self->rows));
    } else {
        LDX_TRY(ldx_rowset_copy(ctx, &self->rows, scan->rows));
    }
    if (scan->wants_hash) {
        self->reads_deleted = ldx_rowset_count(self->live) < self->live->size;
        return LDX_OK;
    }
    LDX_TRY(ldx_rowset_intersect(ctx, &self->rows, self->live));
    return report_rows(ctx, scan, scan->source.rows - ldx_rowset_count(&self->rows));
}

static ldx_status open_lanes(ldx_context *ctx, pass *self, size_t count) {
    self->lanes = ldx_alloc_zeroed(ctx, count, sizeof(lane));
    if (!self->lanes)
        return LDX_NO_MEMORY;
    self->lane_count = count;
    for (lane *own = self->lanes; own < self->lanes + count; own++) {
        own->cursor = (ldx_column_cursor){self->scan->view->snapshot, self->scan->column};
        LDX_TRY(ldx_array_init(ctx, &own->values, &self->field->type));
        if (self->reads_deleted)
            LDX_TRY(ldx_array_init(ctx, &own->kept, &self->field->type));
    }
    return LDX_OK;
}

static ldx_status run_pass(ldx_context *ctx, pass *self, size_t workers) {
    const ldx_scan *scan = self->scan;
    LDX_TRY(choose_rows(ctx, self));
    self->is_in_order = workers == LDX_SCAN_IN_ORDER;
    size_t lanes = self->is_in_order ? 1 : ldx_sweep_lanes(scan->view->snapshot, workers);
    LDX_TRY(open_lanes(ctx, self, lanes));
    ldx_sweep sweep = {
        scan->view->snapshot, &self->rows,           .lanes = lanes, .workers = LDX_MAX(workers, 1),
        .step = read_span,    .finish = finish_lane, .payload = self};
    sweep.row_bytes = ldx_row_bytes(sweep.snapshot, scan->column, scan->dimension);
    sweep.step_rows = LDX_MIN(LDX_MAX(LDX_BATCH_BYTES / sweep.row_bytes, 1), MOST_BATCH_ROWS);
    self->batch_rows = sweep.step_rows;
    self->has_varying_rows = scan->dimension == 0 && ldx_type_width(&self->field->type) == 0;
    if (self->has_varying_rows) {
        /* The size of a row is a guess, so batches are closed by what they have come to hold. */
        sweep.step_rows = LDX_MIN(sweep.step_rows, VARIABLE_WIDTH_STEP_ROWS);
        self->batch_rows = MOST_BATCH_ROWS;
    }
    return ldx_sweep_run(ctx, &sweep);
}

static ldx_status scan_source(ldx_context *ctx, ldx_source *source, size_t workers,
                              ldx_batch_fn visit, void *payload) {
    ldx_scan *scan = (ldx_scan *)source;
    pass self = {scan, &scan->view->snapshot->columns[scan->column], .visit = visit,
                 .payload = payload};
    ldx_status status = run_pass(ctx, &self, workers);
    scan->rows_given = 0;
    scan->hash = (ldx_value_hash){0};
    scan->invalid = (ldx_invalid_rows){0};
    for (size_t at = 0; at < self.lane_count; at++) {
        lane *own = &self.lanes[at];
        scan->rows_given += own->rows_given;
        ldx_invalid_rows_merge(&scan->invalid, &own->invalid);
        ldx_value_hash_add(&scan->hash, own->hash, 0);
        ldx_column_cursor_release(&own->cursor);
        ldx_array_release(&own->values);
        ldx_array_release(&own->kept);
        ldx_buffer_release(&own->positions);
        ldx_buffer_release(&own->floats);
    }
    ldx_free(self.lanes);
    ldx_rowset_release(&self.rows);
    return status;
}

void ldx_scan_init(ldx_scan *scan) {
    scan->source.rows = scan->ids ? scan->ids->rows : ldx_rowset_count(scan->rows);
    scan->source.scan = scan_source;
}

static ldx_status ignore_batch(ldx_context *ctx, void *payload, const ldx_batch *batch,
                               size_t worker) {
    (void)ctx, (void)payload, (void)batch, (void)worker;
    return LDX_OK;
}

ldx_status ldx_scan_through(ldx_context *ctx, ldx_scan *scan) {
    ldx_scan_init(scan);
    return scan_source(ctx, &scan->source, ldx_scan_workers(ctx, 0, 0), ignore_batch, NULL);
}
