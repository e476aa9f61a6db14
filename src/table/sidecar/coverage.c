/* A piece whose source is gone is simply not placed. One whose source has the same name but another
 * time or tag is suspect: a copy changes them, and so does a rewrite that left the footer alike. */
#include "table/sidecar/coverage.h"

#include "base/memory.h"
#include "table/column_paths.h"
#include "table/sidecar/chain.h"
#include "table/sidecar/order.h"
#include "table/sidecar/pieces.h"

#include <stdlib.h>
#include <string.h>

static const char WHAT[] = "a sidecar segment's coverage";

typedef struct source {
    ldx_bytes name;
    size_t part;
} source;

typedef struct ldx_sidecar_column {
    ldx_arena arena;
    ldx_bytes *names; /* of each part */
    source *by_name;
} column_sources;

ldx_status ldx_sidecar_sources_init(ldx_context *ctx, ldx_sidecar_sources *sources,
                                    ldx_snapshot *snapshot) {
    *sources = (ldx_sidecar_sources){
        .snapshot = snapshot,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .columns = ldx_alloc_zeroed(ctx, snapshot->path_count, sizeof(column_sources))};
    ldx_deleted_rows_init(&sources->deleted, snapshot);
    return sources->columns ? LDX_OK : LDX_NO_MEMORY;
}

static void release_column(column_sources *column) {
    ldx_arena_release(&column->arena);
    *column = (column_sources){0};
}

void ldx_sidecar_sources_release(ldx_sidecar_sources *sources) {
    for (size_t i = 0; sources->columns && i < sources->snapshot->path_count; i++)
        release_column(&sources->columns[i]);
    ldx_free(sources->columns);
    sources->columns = NULL;
    ldx_deleted_rows_release(&sources->deleted);
}

static int by_name(const void *left, const void *right) {
    ldx_bytes a = ((const source *)left)->name, b = ((const source *)right)->name;
    return a.size != b.size ? (a.size > b.size) - (a.size < b.size)
                            : memcmp(a.data, b.data, a.size);
}

static int by_name_and_part(const void *left, const void *right) {
    size_t a = ((const source *)left)->part, b = ((const source *)right)->part;
    int order = by_name(left, right);
    return order != 0 ? order : (a > b) - (a < b);
}

/* Takes `name`, which is NULL when out of memory. */
static ldx_status set_name(column_sources *named, source *entry, size_t part, const char *name) {
    if (!name)
        return LDX_NO_MEMORY;
    named->names[part] = (ldx_bytes){.data = (const uint8_t *)name, .size = strlen(name)};
    *entry = (source){.name = named->names[part], .part = part};
    return LDX_OK;
}

static ldx_status name_parts(ldx_context *ctx, ldx_snapshot *snapshot, size_t column,
                             ldx_buffer *raw, ldx_buffer *name, column_sources *named) {
    size_t count = snapshot->part_count;
    named->names = ldx_arena_alloc(ctx, &named->arena, count + 1, sizeof *named->names);
    source *all = named->by_name = ldx_arena_alloc(ctx, &named->arena, count + 1, sizeof *all);
    if (!named->names || !all)
        return LDX_NO_MEMORY;
    for (size_t part = 0; part < count; part++) {
        raw->size = 0;
        LDX_TRY(ldx_snapshot_name_source(ctx, snapshot, part, column, raw));
        LDX_TRY(ldx_buffer_append(ctx, raw, "", 1));
        LDX_TRY(ldx_sidecar_escape(ctx, (const char *)raw->data, name));
        LDX_TRY(set_name(named, &all[part], part,
                         ldx_arena_strdup(ctx, &named->arena, (const char *)name->data)));
    }
    qsort(all, count, sizeof *all, by_name_and_part);
    /* Parts that store nothing for the column may share a name, which the first keeps. */
    for (size_t at = count; at > 1; at--) {
        source *later = &all[at - 1];
        if (by_name(later - 1, later) == 0)
            LDX_TRY(set_name(named, later, later->part,
                             ldx_arena_format(ctx, &named->arena, "%s #%zu",
                                              (const char *)later->name.data, later->part)));
    }
    qsort(all, count, sizeof *all, by_name_and_part);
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

static ldx_status add_pieces(ldx_context *ctx, const ldx_snapshot *snapshot, const ldx_bytes *names,
                             ldx_range rows, ldx_piece_writer *pieces) {
    if (rows.first > snapshot->rows || rows.count > snapshot->rows - rows.first)
        return ldx_fail(ctx, LDX_INVALID,
                        "a segment cannot cover rows that the table does not have");
    for (size_t at = ldx_snapshot_part_at(snapshot, rows.first); rows.count > 0; at++) {
        const ldx_part *part = &snapshot->parts[at];
        uint64_t count = LDX_MIN(rows.count, ldx_range_end(part->rows) - rows.first);
        ldx_piece piece = {.source = names[at],
                           .modified = part->modified_nanos,
                           .first = (int64_t)(rows.first - part->rows.first),
                           .count = (int64_t)count,
                           .tag = part->tag};
        LDX_TRY(ldx_pieces_put(ctx, pieces, &piece));
        rows = (ldx_range){.first = rows.first + count, .count = rows.count - count};
    }
    return LDX_OK;
}

ldx_status ldx_sidecar_cover(ldx_context *ctx, ldx_sidecar_sources *sources, size_t column,
                             const ldx_range *rows, size_t count, json_t **coverage) {
    column_sources found;
    LDX_TRY(find_sources(ctx, sources, column, &found));
    char type[LDX_TYPE_TEXT_SIZE];
    *coverage =
        json_pack("{s:s}", "column_type", type_name(sources->snapshot->columns[column].type, type));
    ldx_piece_writer pieces = {0};
    ldx_status status = *coverage ? LDX_OK : ldx_fail_no_memory(ctx);
    for (size_t i = 0; i < count && status == LDX_OK; i++)
        status = add_pieces(ctx, sources->snapshot, found.names, rows[i], &pieces);
    if (status == LDX_OK)
        status = ldx_pieces_finish(ctx, &pieces, *coverage);
    if (status == LDX_OK)
        status = ldx_deleted_rows_note(ctx, &sources->deleted, rows, count, *coverage);
    ldx_buffer_release(&pieces.text);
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

typedef struct placing {
    const ldx_snapshot *snapshot;
    column_sources sources;
    uint64_t next_id;
    ldx_placement *placement;
} placing;

static ldx_status place_piece(ldx_context *ctx, void *payload, const ldx_piece *piece) {
    placing *state = payload;
    const source *found = bsearch(&(source){.name = piece->source}, state->sources.by_name,
                                  state->snapshot->part_count, sizeof *found, by_name);
    const ldx_part *part = found ? &state->snapshot->parts[found->part] : NULL;
    uint64_t id = state->next_id, first = (uint64_t)piece->first, count = (uint64_t)piece->count;
    if (piece->first < 0 || piece->count <= 0 || id + count > INT64_MAX ||
        (part && first + count > part->rows.count))
        return ldx_fail(ctx, LDX_BAD_DATA, "%s names rows that %.*s does not have", WHAT,
                        (int)piece->source.size, (const char *)piece->source.data);
    state->next_id += count;
    if (!part)
        return LDX_OK;
    ldx_range rows = {.first = part->rows.first + first, .count = count};
    if (piece->modified != part->modified_nanos || (piece->tag && piece->tag != part->tag))
        LDX_TRY(ldx_buffer_append(ctx, &state->placement->suspect, &rows, sizeof rows));
    return ldx_id_map_add(ctx, &state->placement->ids,
                          (ldx_id_run){.id = id, .position = rows.first, .count = count});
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
    placing state = {.snapshot = snapshot, .placement = placement};
    LDX_TRY(find_sources(ctx, sources, placement->column, &state.sources));
    LDX_TRY(ldx_pieces_visit(ctx, record->coverage, place_piece, &state));
    LDX_TRY(ldx_id_map_finish(ctx, &placement->ids));
    LDX_TRY(ldx_order_apply(ctx, record->coverage, &placement->ids));
    return ldx_deleted_rows_find_revived(ctx, &sources->deleted, record->coverage, placement);
}
