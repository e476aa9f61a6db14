/* Row ids: addresses, or with stable row ids each fragment's own sequence of them.
 *
 * An updated row takes its stable id along to another fragment and is deleted in the old one. So
 * that ids stay unique, and no old index entry is taken for the new row, deleted rows are given an
 * id that no file holds: their address with the top bit set. */
#include "table/lance/dataset.h"

enum { RANGE = 1, RANGE_WITH_HOLES, RANGE_WITH_BITMAP, SORTED_ARRAY, ARRAY };
enum { HIDDEN_COLUMN_ID = -3, BATCH_ROWS = 1 << 16 };

#define DELETED_ID_BIT ((uint64_t)1 << 63)

/* Gives ids to a fragment's rows in turn. */
typedef struct id_writer {
    ldx_lance_dataset *dataset;
    const ldx_lance_fragment *fragment;
    uint64_t position;
    ldx_range next_deleted; /* the first run that ends after `position`; empty at the end */
} id_writer;

static ldx_status fail_sequence(ldx_context *ctx) {
    return ldx_fail(ctx, LDX_BAD_DATA, "they are malformed, or not one for each row");
}

static void find_next_deleted(id_writer *writer) {
    uint64_t end = ldx_range_end(writer->fragment->rows);
    if (!ldx_rowset_next_run(&writer->dataset->deleted, end, &writer->next_deleted))
        writer->next_deleted = (ldx_range){end, 0};
}

static ldx_status add_ids(ldx_context *ctx, id_writer *writer, uint64_t id, uint64_t count) {
    const ldx_lance_fragment *fragment = writer->fragment;
    if (count > ldx_range_end(fragment->rows) - writer->position || id >= DELETED_ID_BIT)
        return fail_sequence(ctx);
    while (count > 0) {
        uint64_t position = writer->position, deleted_end = ldx_range_end(writer->next_deleted);
        bool is_deleted = position >= writer->next_deleted.first;
        uint64_t stop = is_deleted ? deleted_end : writer->next_deleted.first;
        uint64_t address = ldx_lance_addresses(fragment).id + position - fragment->rows.first;
        ldx_id_run run = {is_deleted ? DELETED_ID_BIT | address : id, position,
                          LDX_MIN(count, stop - position)};
        LDX_TRY(ldx_id_map_add(ctx, &writer->dataset->base.row_ids, run));
        id += run.count;
        count -= run.count;
        writer->position += run.count;
        if (writer->position == deleted_end)
            find_next_deleted(writer);
    }
    return LDX_OK;
}

/* An EncodedU64Array: a base, and offsets of 16, 32 or 64 bits. */
typedef struct id_array {
    uint64_t base;
    size_t width;
    ldx_cursor offsets;
} id_array;

static ldx_status open_array(ldx_context *ctx, ldx_bytes bytes, id_array *array) {
    uint32_t kind;
    ldx_proto_message body;
    LDX_TRY(ldx_proto_parse_case(ctx, bytes, &kind, &body));
    *array = (id_array){body.integers[1], (size_t)1 << LDX_MIN(kind, 3),
                        ldx_cursor_over(body.bytes[2].data, body.bytes[2].size)};
    return kind > 3 || array->offsets.left % array->width != 0 ? fail_sequence(ctx) : LDX_OK;
}

static bool next_id(id_array *array, uint64_t *id) {
    *id = array->base + ldx_cursor_le(&array->offsets, array->width);
    return !array->offsets.failed;
}

/* Lance's own comment says that the first id is the highest bit; its files have the lowest. */
static ldx_status add_bitmap(ldx_context *ctx, id_writer *writer, uint64_t start, uint64_t count,
                             ldx_bytes bitmap) {
    if (count > (uint64_t)bitmap.size * 8)
        return fail_sequence(ctx);
    uint64_t run_start = 0;
    for (uint64_t i = 0; i <= count; i++) {
        if (i < count && (bitmap.data[i / 8] >> i % 8) & 1)
            continue;
        LDX_TRY(add_ids(ctx, writer, start + run_start, i - run_start));
        run_start = i + 1;
    }
    return LDX_OK;
}

static ldx_status add_segment(ldx_context *ctx, id_writer *writer, ldx_bytes bytes) {
    uint32_t kind;
    ldx_proto_message body;
    LDX_TRY(ldx_proto_parse_case(ctx, bytes, &kind, &body));
    uint64_t start = body.integers[1], end = body.integers[2], id;
    id_array array = {.width = 1};
    switch (kind) {
    case RANGE_WITH_BITMAP:
        return add_bitmap(ctx, writer, start, end - start, body.bytes[3]);
    case RANGE:
    case RANGE_WITH_HOLES:
        LDX_TRY(open_array(ctx, body.bytes[3], &array));
        for (; next_id(&array, &id); start = id + 1)
            LDX_TRY(add_ids(ctx, writer, start, id - start));
        return add_ids(ctx, writer, start, end - start);
    case SORTED_ARRAY:
    case ARRAY:
        LDX_TRY(open_array(ctx, body.whole, &array));
        while (next_id(&array, &id))
            LDX_TRY(add_ids(ctx, writer, id, 1));
        return LDX_OK;
    default:
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "lakedex cannot read sequences of segment type %" PRIu32, kind);
    }
}

static ldx_status add_column(ldx_context *ctx, id_writer *writer, ldx_column_reader *reader,
                             ldx_array *ids) {
    uint64_t rows = writer->fragment->rows.count;
    for (uint64_t first = 0; first < rows; first += BATCH_ROWS) {
        ldx_array_clear(ids);
        LDX_TRY(reader->read(ctx, reader, first, LDX_MIN(BATCH_ROWS, rows - first), ids));
        if (ids->nulls.size > 0)
            return fail_sequence(ctx);
        for (size_t i = 0; i < ids->length; i++)
            LDX_TRY(add_ids(ctx, writer, LDX_BUFFER_ITEMS(&ids->values, uint64_t)[i], 1));
    }
    return LDX_OK;
}

static ldx_status add_hidden_column(ldx_context *ctx, id_writer *writer, size_t part) {
    static const ldx_field field = {"_rowid", HIDDEN_COLUMN_ID, false, {LDX_TYPE_UINT64}};
    ldx_column_reader *reader;
    LDX_TRY(ldx_lance_open_field(ctx, writer->dataset, part, &field, &reader));
    ldx_array ids;
    ldx_status status = ldx_array_init(ctx, &ids, &field.type);
    if (status == LDX_OK)
        status = add_column(ctx, writer, reader, &ids);
    ldx_array_release(&ids);
    reader->close(reader);
    return status;
}

static ldx_status add_stable_ids(ldx_context *ctx, ldx_lance_dataset *dataset, size_t part) {
    const ldx_lance_fragment *fragment = &dataset->manifest.fragments[part];
    id_writer writer = {dataset, fragment, fragment->rows.first, {fragment->rows.first, 0}};
    find_next_deleted(&writer);
    if (!fragment->row_ids.data)
        return add_hidden_column(ctx, &writer, part);
    ldx_cursor segments = ldx_cursor_over(fragment->row_ids.data, fragment->row_ids.size);
    for (ldx_proto_field field; ldx_proto_next_of(&segments, 1, &field);)
        LDX_TRY(add_segment(ctx, &writer, field.bytes));
    return writer.position == ldx_range_end(fragment->rows) ? LDX_OK : fail_sequence(ctx);
}

ldx_status ldx_lance_read_row_ids(ldx_context *ctx, ldx_lance_dataset *dataset) {
    const ldx_lance_manifest *manifest = &dataset->manifest;
    for (size_t part = 0; part < manifest->fragment_count; part++) {
        const ldx_lance_fragment *fragment = &manifest->fragments[part];
        ldx_status status =
            ldx_lance_has_flag(manifest, LDX_LANCE_STABLE_ROW_IDS)
                ? add_stable_ids(ctx, dataset, part)
                : ldx_id_map_add(ctx, &dataset->base.row_ids, ldx_lance_addresses(fragment));
        LDX_TRY(ldx_failed_in(ctx, status, "the row ids of fragment %" PRIu32, fragment->id));
    }
    return ldx_id_map_finish(ctx, &dataset->base.row_ids);
}
