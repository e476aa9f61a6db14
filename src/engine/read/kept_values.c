/* A column is loaded once filters have read it twice over, so a single command never pays for it.
 */
#include "engine/read/kept_values.h"

#include "engine/column_cursor.h"
#include "expr/value.h"

enum { READINGS_BEFORE_LOADING = 2, STEP_ROWS = 8192 };

typedef struct kept_values {
    ldx_cached cached;
    ldx_runtime *runtime;
    atomic_uint_fast64_t rows_read;
    atomic_bool is_claimed, is_loaded;
    size_t bytes; /* taken from the cache budget */
    ldx_array values;
} kept_values;

static void release_values(ldx_cached *cached) {
    kept_values *kept = (kept_values *)cached;
    ldx_cache_return(kept->runtime, kept->bytes);
    ldx_array_release(&kept->values);
}

static size_t bytes_of(const ldx_array *values) {
    return values->values.capacity + values->offsets.capacity + values->nulls.capacity;
}

/* Half of the budget stays for the indexes. */
static bool has_room(const ldx_context *ctx, uint64_t bytes) {
    return atomic_load(&ctx->runtime->cached_bytes) + bytes <= ldx_cache_budget(ctx) / 2;
}

/* Stops short if the values outgrow the room. */
static ldx_status read_column(ldx_context *ctx, ldx_column_cursor *cursor, ldx_array *values) {
    uint64_t rows = cursor->snapshot->rows;
    LDX_TRY(ldx_array_init(ctx, values, &cursor->snapshot->columns[cursor->column].type));
    LDX_TRY(ldx_buffer_reserve(ctx, &values->values, rows * ldx_type_width(values->type)));
    ldx_progress_stage(ctx, "reading values", rows);
    while (values->length < rows && has_room(ctx, bytes_of(values))) {
        ldx_range step = {values->length, LDX_MIN(rows - values->length, STEP_ROWS)};
        LDX_TRY(ldx_column_cursor_read(ctx, cursor, step, values));
        LDX_TRY(ldx_progress_advance(ctx, step.count));
    }
    return LDX_OK;
}

/* The narrowest type that holds the values, which may be their own. */
static const ldx_type *narrowest_type(const ldx_array *values) {
    static const ldx_type integers[] = {{LDX_TYPE_INT8}, {LDX_TYPE_INT16}, {LDX_TYPE_INT32}};
    const ldx_type *type = values->type;
    if (ldx_type_has_offsets(type) || ldx_type_is_floating(type))
        return type;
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
            return &integers[at];
    }
    return type;
}

/* Most 64-bit columns hold small numbers, and a test takes time by the byte. */
static ldx_status narrow(ldx_context *ctx, ldx_array *values) {
    const ldx_type *type = narrowest_type(values);
    if (type == values->type)
        return LDX_OK;
    size_t width = ldx_type_width(type), former_width = ldx_type_width(values->type);
    ldx_buffer narrowed = {0};
    LDX_TRY(ldx_buffer_resize(ctx, &narrowed, values->length * width));
    for (size_t row = 0; row < values->length; row++)
        memcpy(narrowed.data + row * width, values->values.data + row * former_width, width);
    ldx_buffer_release(&values->values);
    values->values = narrowed;
    values->type = type;
    return LDX_OK;
}

/* A file that cannot be read is left for a filter that meets it. */
static ldx_status load(ldx_context *ctx, ldx_snapshot *snapshot, size_t column, kept_values *kept) {
    size_t width = ldx_type_width(&snapshot->columns[column].type);
    if (!has_room(ctx, snapshot->rows * (width > 0 ? width : sizeof(int64_t))))
        return LDX_OK;
    ldx_column_cursor cursor = {snapshot, column};
    ldx_status status = read_column(ctx, &cursor, &kept->values);
    ldx_column_cursor_release(&cursor);
    bool is_whole = status == LDX_OK && kept->values.length == snapshot->rows;
    if (is_whole)
        status = narrow(ctx, &kept->values);
    if (is_whole && status == LDX_OK && ldx_cache_reserve(kept->runtime, bytes_of(&kept->values))) {
        kept->bytes = bytes_of(&kept->values);
        atomic_store(&kept->is_loaded, true);
        return LDX_OK;
    }
    ldx_array_release(&kept->values);
    if (status == LDX_OK || ldx_status_is_verdict(status))
        return LDX_OK;
    atomic_store(&kept->is_claimed, false);
    return status;
}

/* The view's cache holds the entry from here on. */
static kept_values *find_entry(ldx_context *ctx, ldx_view *view, size_t column) {
    uint64_t words[] = {LDX_KEPT_VALUES_KEY, column};
    ldx_bytes key = {(const uint8_t *)words, sizeof words};
    kept_values *kept;
    while (!(kept = ldx_cache_find(&view->cache, key))) {
        kept = ldx_cached_new(ctx, sizeof *kept, key, release_values);
        if (!kept)
            return NULL;
        kept->cached.is_pinned = true;
        kept->runtime = view->session->runtime;
        ldx_cache_add(&view->cache, &kept->cached); /* unless another thread was quicker */
        ldx_cached_drop(kept);
    }
    ldx_cached_drop(kept);
    return kept;
}

ldx_status ldx_kept_values_get(ldx_context *ctx, ldx_view *view, size_t column, uint64_t rows,
                               const ldx_array **values) {
    ldx_snapshot *snapshot = view->snapshot;
    *values = NULL;
    if (!ldx_type_is_ordered(&snapshot->columns[column].type))
        return LDX_OK;
    kept_values *kept = find_entry(ctx, view, column);
    if (!kept)
        return LDX_NO_MEMORY;
    if (atomic_fetch_add(&kept->rows_read, rows) >= READINGS_BEFORE_LOADING * snapshot->rows &&
        !atomic_exchange(&kept->is_claimed, true))
        LDX_TRY(load(ctx, snapshot, column, kept));
    if (atomic_load(&kept->is_loaded))
        *values = &kept->values;
    return LDX_OK;
}
