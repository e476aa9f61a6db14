/* A piece whose source is gone is simply not placed. One whose source has the same name but another
 * time or tag is suspect: a copy changes them, and so does a rewrite that left the footer alike. */
#include "table/sidecar/coverage.h"

#include "base/memory.h"
#include "table/sidecar/chain.h"

#include <string.h>

static const char WHAT[] = "a sidecar segment's coverage";

typedef struct ldx_sidecar_column {
    json_t *names; /* of each part */
    json_t *parts; /* the number of the part with each name */
} column_sources;

ldx_status ldx_sidecar_sources_init(ldx_context *ctx, ldx_sidecar_sources *sources,
                                    ldx_snapshot *snapshot) {
    *sources = (ldx_sidecar_sources){
        snapshot, PTHREAD_MUTEX_INITIALIZER,
        ldx_alloc_zeroed(ctx, snapshot->column_count, sizeof(column_sources))};
    ldx_deleted_rows_init(&sources->deleted, snapshot);
    return sources->columns ? LDX_OK : LDX_NO_MEMORY;
}

static void release_column(column_sources *column) {
    json_decref(column->names);
    json_decref(column->parts);
    *column = (column_sources){0};
}

void ldx_sidecar_sources_release(ldx_sidecar_sources *sources) {
    for (size_t i = 0; sources->columns && i < sources->snapshot->column_count; i++)
        release_column(&sources->columns[i]);
    ldx_free(sources->columns);
    sources->columns = NULL;
    ldx_deleted_rows_release(&sources->deleted);
}

static ldx_status name_parts(ldx_context *ctx, ldx_snapshot *snapshot, size_t column,
                             ldx_buffer *raw, ldx_buffer *name, column_sources *named) {
    *named = (column_sources){json_array(), json_object()};
    for (size_t part = 0; part < snapshot->part_count; part++) {
        raw->size = 0;
        LDX_TRY(snapshot->format->name_source(ctx, snapshot, part, column, raw));
        LDX_TRY(ldx_buffer_append(ctx, raw, "", 1));
        LDX_TRY(ldx_sidecar_escape(ctx, (const char *)raw->data, name));
        /* Parts that store nothing for the column may share a name. */
        if (json_object_get(named->parts, (const char *)name->data))
            ldx_buffer_put_text(ctx, name, " #%zu", part);
        LDX_TRY(ldx_buffer_status(ctx, name));
        LDX_TRY(ldx_json_append(ctx, named->names, json_string((const char *)name->data)));
        LDX_TRY(ldx_json_set(ctx, named->parts, (const char *)name->data,
                             json_integer((json_int_t)part)));
    }
    return LDX_OK;
}

static ldx_status find_sources(ldx_context *ctx, ldx_sidecar_sources *sources, size_t column,
                               column_sources *found) {
    column_sources *kept = &sources->columns[column];
    ldx_buffer raw = {0}, name = {0};
    pthread_mutex_lock(&sources->lock);
    ldx_status status =
        kept->names ? LDX_OK : name_parts(ctx, sources->snapshot, column, &raw, &name, kept);
    if (status != LDX_OK)
        release_column(kept);
    *found = *kept;
    pthread_mutex_unlock(&sources->lock);
    ldx_buffer_release(&raw);
    ldx_buffer_release(&name);
    return status;
}

/* Leaves out a list's length and a time's zone: a new file can change a folder's, but no value. */
static const char *type_name(ldx_type type, char text[LDX_TYPE_TEXT_SIZE]) {
    type.length = 0;
    type.zone = NULL;
    return ldx_type_text(&type, text);
}

static ldx_status add_pieces(ldx_context *ctx, const ldx_snapshot *snapshot, const json_t *names,
                             ldx_range rows, json_t *pieces) {
    if (rows.first > snapshot->rows || rows.count > snapshot->rows - rows.first)
        return ldx_fail(ctx, LDX_INVALID,
                        "a segment cannot cover rows that the table does not have");
    for (size_t at = ldx_snapshot_part_at(snapshot, rows.first); rows.count > 0; at++) {
        const ldx_part *part = &snapshot->parts[at];
        uint64_t count = LDX_MIN(rows.count, ldx_range_end(part->rows) - rows.first);
        json_t *piece = json_pack(
            "{s:s, s:I, s:I, s:I}", "source", json_string_value(json_array_get(names, at)),
            "modified", (json_int_t)part->modified_nanos, "first",
            (json_int_t)(rows.first - part->rows.first), "count", (json_int_t)count);
        LDX_TRY(ldx_json_append(ctx, pieces, piece));
        if (part->tag)
            LDX_TRY(ldx_json_set(ctx, piece, "tag", ldx_json_from_hash(part->tag)));
        rows = (ldx_range){rows.first + count, rows.count - count};
    }
    return LDX_OK;
}

ldx_status ldx_sidecar_cover(ldx_context *ctx, ldx_sidecar_sources *sources, size_t column,
                             const ldx_range *rows, size_t count, json_t **coverage) {
    column_sources found;
    LDX_TRY(find_sources(ctx, sources, column, &found));
    char type[LDX_TYPE_TEXT_SIZE];
    *coverage = json_pack("{s:s, s:[]}", "column_type",
                          type_name(sources->snapshot->columns[column].type, type), "pieces");
    ldx_status status = *coverage ? LDX_OK : ldx_fail_no_memory(ctx);
    for (size_t i = 0; i < count && status == LDX_OK; i++)
        status = add_pieces(ctx, sources->snapshot, found.names, rows[i],
                            json_object_get(*coverage, "pieces"));
    if (status == LDX_OK)
        status = ldx_deleted_rows_note(ctx, &sources->deleted, rows, count, *coverage);
    if (status != LDX_OK) {
        json_decref(*coverage);
        *coverage = NULL;
    }
    return status;
}

/* Whether the column has the values that it had as `built_as`. An index holds vectors as floats,
 * whatever their elements' type. */
static bool has_same_values(const ldx_type *type, const char *built_as, ldx_type_id *former) {
    char text[LDX_TYPE_TEXT_SIZE];
    if (strcmp(type_name(*type, text), built_as) == 0)
        return true;
    for (ldx_type_id id = LDX_TYPE_INT8; id <= LDX_TYPE_DOUBLE; id++) {
        ldx_field element = {.type.id = id};
        ldx_type list = {.id = LDX_TYPE_LIST, .child_count = 1, .children = &element};
        bool is_vector = ldx_type_is_vector(type) && ldx_type_is_vector(&list);
        if ((is_vector || ldx_type_holds_all(type->id, id)) &&
            strcmp(type_name(is_vector ? list : element.type, text), built_as) == 0) {
            *former = id;
            return true;
        }
    }
    return false;
}

static ldx_status place_piece(ldx_context *ctx, const ldx_snapshot *snapshot, const json_t *parts,
                              const json_t *piece, uint64_t *next_id, ldx_placement *placement) {
    const char *source;
    json_int_t modified, first, count;
    LDX_TRY(ldx_json_unpack(ctx, piece, WHAT, "{s:s, s:I, s:I, s:I}", "source", &source, "modified",
                            &modified, "first", &first, "count", &count));
    const json_t *number = json_object_get(parts, source);
    const ldx_part *part = number ? &snapshot->parts[json_integer_value(number)] : NULL;
    if (first < 0 || count <= 0 || *next_id + (uint64_t)count > INT64_MAX ||
        (part && (uint64_t)first + (uint64_t)count > part->rows.count))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s names rows that %s does not have", WHAT, source);
    uint64_t id = *next_id;
    *next_id += (uint64_t)count;
    if (!part)
        return LDX_OK;
    ldx_range rows = {part->rows.first + (uint64_t)first, (uint64_t)count};
    uint64_t tag;
    bool has_tag = ldx_json_to_hash(json_object_get(piece, "tag"), &tag);
    if (modified != part->modified_nanos || (has_tag && tag != part->tag))
        LDX_TRY(ldx_buffer_append(ctx, &placement->suspect, &rows, sizeof rows));
    return ldx_id_map_add(ctx, &placement->ids, (ldx_id_run){id, rows.first, rows.count});
}

ldx_status ldx_sidecar_place(ldx_context *ctx, ldx_sidecar_sources *sources,
                             const ldx_segment_record *record, ldx_placement *placement) {
    const char *type;
    json_t *pieces;
    LDX_TRY(ldx_json_unpack(ctx, record->coverage, WHAT, "{s:s, s:o}", "column_type", &type,
                            "pieces", &pieces));
    const ldx_snapshot *snapshot = sources->snapshot;
    placement->column = ldx_snapshot_column_of(snapshot, record->column_id, record->column_name);
    placement->has_column =
        placement->column != LDX_NO_COLUMN &&
        has_same_values(&snapshot->columns[placement->column].type, type, &placement->former_type);
    if (!placement->has_column || ldx_segment_record_is_orphan(record, snapshot))
        return LDX_OK;
    column_sources found;
    LDX_TRY(find_sources(ctx, sources, placement->column, &found));
    uint64_t next_id = 0;
    for (size_t i = 0; i < json_array_size(pieces); i++)
        LDX_TRY(place_piece(ctx, sources->snapshot, found.parts, json_array_get(pieces, i),
                            &next_id, placement));
    LDX_TRY(ldx_id_map_finish(ctx, &placement->ids));
    return ldx_deleted_rows_find_revived(ctx, &sources->deleted, record->coverage, placement);
}
