/* A group's number is its value if that fits in 64 bits, and else a hash of it. So long values take
 * no memory once they have been read. */
#include "engine/read/groups.h"

#include "base/memory.h"
#include "base/random.h"
#include "engine/read/fetch.h"
#include "engine/scan.h"

enum { MOST_ROWS_AT_ONCE = 4096 };
#define NULL_GROUP UINT64_C(0x9E6C63D0676A9A99)

ldx_status ldx_groups_find_column(ldx_context *ctx, const ldx_view *view, const char *name,
                                  size_t *column) {
    LDX_TRY(ldx_view_find_column(ctx, view, name, column));
    const ldx_type *type = &view->snapshot->columns[*column].type;
    char text[LDX_TYPE_TEXT_SIZE];
    if (type->child_count == 0 && type->id != LDX_TYPE_UNSUPPORTED)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "column '%s' has type %s; --group-by takes a column of single values, such as "
                    "numbers or text",
                    name, ldx_type_text(type, text));
}

uint64_t ldx_group_of_value(const ldx_type *type, ldx_bytes value) {
    size_t width = ldx_type_width(type);
    if (width == 0 || width > sizeof(uint64_t))
        return ldx_hash(value.data, value.size, 0);
    uint64_t bits = 0;
    memcpy(&bits, value.data, width);
    ldx_type_id id = type->id;
    if (id != LDX_TYPE_HALF && id != LDX_TYPE_FLOAT && id != LDX_TYPE_DOUBLE)
        return bits;
    /* Both zeros are one value, and so are all NaNs. */
    uint64_t magnitude = bits & ~(UINT64_C(1) << (8 * width - 1));
    uint64_t infinity = id == LDX_TYPE_HALF    ? 0x7C00
                        : id == LDX_TYPE_FLOAT ? 0x7F800000
                                               : UINT64_C(0x7FF) << 52;
    return magnitude > infinity ? infinity + 1 : magnitude == 0 ? 0 : bits;
}

static uint64_t group_of(const ldx_array *values, size_t row) {
    return values->type->id == LDX_TYPE_NULL || ldx_array_is_null(values, row)
               ? NULL_GROUP
               : ldx_group_of_value(values->type, ldx_array_value(values, row));
}

typedef struct group_reader {
    ldx_block_reader blocks;
    ldx_array values;
} group_reader;

static ldx_status group_reader_init(ldx_context *ctx, group_reader *reader, ldx_view *view,
                                    size_t column) {
    *reader = (group_reader){.blocks = {.view = view,
                                        .column = column,
                                        .call = ldx_call_serial(ctx, view->session),
                                        .cursor = {.snapshot = view->snapshot, .column = column}}};
    return ldx_array_init(ctx, &reader->values, &view->snapshot->columns[column].type);
}

static void group_reader_release(group_reader *reader) {
    ldx_block_reader_release(&reader->blocks);
    ldx_array_release(&reader->values);
}

static ldx_status read_ascending(ldx_context *ctx, group_reader *reader, const uint64_t *positions,
                                 size_t count, uint64_t *groups) {
    size_t row_bytes = ldx_row_bytes(reader->blocks.view->snapshot, reader->blocks.column, 0);
    size_t most = LDX_MIN(LDX_BATCH_BYTES / row_bytes + 1, MOST_ROWS_AT_ONCE);
    for (size_t first = 0; first < count; first += most) {
        size_t rows = LDX_MIN(count - first, most);
        ldx_array_clear(&reader->values);
        LDX_TRY(ldx_fetch_values(ctx, &reader->blocks, positions + first, rows, &reader->values));
        for (size_t row = 0; row < rows; row++)
            groups[first + row] = group_of(&reader->values, row);
    }
    return LDX_OK;
}

ldx_status ldx_groups_read(ldx_context *ctx, ldx_view *view, size_t column,
                           const uint64_t *positions, size_t count, uint64_t *groups) {
    if (count == 0)
        return LDX_OK;
    uint64_t *sorted = ldx_alloc(ctx, count, 2 * sizeof *sorted);
    if (!sorted)
        return LDX_NO_MEMORY;
    size_t distinct = ldx_sort_positions(memcpy(sorted, positions, count * sizeof *sorted), count);
    group_reader reader;
    ldx_status status = group_reader_init(ctx, &reader, view, column);
    if (status == LDX_OK)
        status = read_ascending(ctx, &reader, sorted, distinct, sorted + count);
    for (size_t at = 0; status == LDX_OK && at < count; at++)
        groups[at] = sorted[count + ldx_first_at_least(sorted, distinct, positions[at])];
    group_reader_release(&reader);
    ldx_free(sorted);
    return status;
}

/* Leaves in `groups` those of all the heaps' hits, one heap after another. */
static ldx_status read_for_hits(ldx_context *ctx, ldx_view *view, size_t column,
                                const ldx_top_k *heaps, size_t count, ldx_buffer *groups) {
    for (const ldx_top_k *own = heaps; own < heaps + count; own++)
        for (size_t at = 0; at < own->count; at++)
            ldx_buffer_put(ctx, groups, &own->hits[at].position, sizeof(uint64_t));
    LDX_TRY(ldx_buffer_status(ctx, groups));
    uint64_t *items = LDX_BUFFER_ITEMS(groups, uint64_t);
    return ldx_groups_read(ctx, view, column, items, LDX_BUFFER_COUNT(groups, uint64_t), items);
}

/* `slots` is a hash table of places among the hits that are kept, counted from 1. */
static ldx_status keep_first(ldx_context *ctx, ldx_top_k *own, uint64_t *groups,
                             ldx_buffer *slots) {
    unsigned bits = 1;
    while ((size_t)1 << bits < 2 * own->count)
        bits++;
    LDX_TRY(ldx_buffer_resize(ctx, slots, sizeof(uint32_t) << bits));
    uint32_t *places = memset(slots->data, 0, slots->size), kept = 0;
    for (size_t at = 0; at < own->count; at++) {
        size_t slot = groups[at] * UINT64_C(0x9E3779B97F4A7C15) >> (64 - bits);
        while (places[slot] && groups[places[slot] - 1] != groups[at])
            slot = (slot + 1) % ((size_t)1 << bits);
        if (places[slot])
            continue;
        groups[kept] = groups[at];
        own->hits[kept] = own->hits[at];
        places[slot] = ++kept;
    }
    own->count = kept;
    return LDX_OK;
}

ldx_status ldx_groups_keep_first(ldx_context *ctx, ldx_view *view, size_t column, ldx_hits *hits) {
    ldx_buffer groups = {0}, slots = {0};
    ldx_status status = read_for_hits(ctx, view, column, hits->best, hits->count, &groups);
    for (size_t query = 0, first = 0; status == LDX_OK && query < hits->count; query++) {
        size_t count = hits->best[query].count;
        status = keep_first(ctx, &hits->best[query], LDX_BUFFER_ITEMS(&groups, uint64_t) + first,
                            &slots);
        first += count;
    }
    ldx_buffer_release(&groups);
    ldx_buffer_release(&slots);
    return status;
}

/* `wanted` is sorted. */
static ldx_status find_members(ldx_context *ctx, group_reader *reader, const uint64_t *wanted,
                               size_t count, const ldx_rowset *rows, ldx_rowset *members) {
    uint64_t positions[MOST_ROWS_AT_ONCE], groups[MOST_ROWS_AT_ONCE], next = 0;
    for (size_t taken;
         (taken = ldx_rowset_take(rows, &next, rows->size, positions, MOST_ROWS_AT_ONCE));) {
        LDX_TRY(read_ascending(ctx, reader, positions, taken, groups));
        for (size_t at = 0; at < taken; at++) {
            size_t place = ldx_first_at_least(wanted, count, groups[at]);
            if (place < count && wanted[place] == groups[at])
                LDX_TRY(ldx_rowset_add(ctx, members, positions[at]));
        }
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

ldx_status ldx_groups_remove(ldx_context *ctx, ldx_view *view, size_t column, const ldx_top_k *hits,
                             ldx_rowset *rows) {
    ldx_buffer groups = {0};
    ldx_rowset members = {0};
    group_reader reader;
    ldx_status status = group_reader_init(ctx, &reader, view, column);
    if (status == LDX_OK)
        status = read_for_hits(ctx, view, column, hits, 1, &groups);
    if (status == LDX_OK)
        status = ldx_rowset_init(ctx, &members, rows->size);
    uint64_t *wanted = LDX_BUFFER_ITEMS(&groups, uint64_t);
    if (status == LDX_OK)
        status = find_members(ctx, &reader, wanted, ldx_sort_positions(wanted, hits->count), rows,
                              &members);
    if (status == LDX_OK)
        status = ldx_rowset_subtract(ctx, rows, &members);
    group_reader_release(&reader);
    ldx_rowset_release(&members);
    ldx_buffer_release(&groups);
    return status;
}
