/* Which rows a Paimon global index may cover: one unbroken range of row ids in one partition. */
#include "table/paimon/catalog.h"

#include "base/memory.h"
#include "base/random.h"

#include <string.h>

#define SOURCES "sources"

#define VECTOR_TYPE(type, file)                                                                    \
    {                                                                                              \
        .name = (type), .file_prefix = (file), .option_prefix = type ".",                          \
        .metric_option = type ".distance.metric", .is_vector = true                                \
    }

static const ldx_paimon_index_type index_types[] = {
    VECTOR_TYPE("ivf-flat", "vector-ivf-flat"),
    VECTOR_TYPE("ivf-sq", "vector-ivf-sq"),
    VECTOR_TYPE("ivf-pq", "vector-ivf-pq"),
    VECTOR_TYPE("ivf-rq", "vector-ivf-rq"),
    VECTOR_TYPE("diskann", "vector-diskann"),
    VECTOR_TYPE("lumina", "lumina"),
    {.name = "btree", .file_prefix = "btree", .option_prefix = "btree-index."},
    {.name = "bitmap", .file_prefix = "bitmap", .option_prefix = "bitmap-index."},
};

const ldx_paimon_index_type *ldx_paimon_index_type_named(const char *name) {
    if (strcmp(name, "lumina-vector-ann") == 0)
        name = "lumina";
    for (size_t i = 0; i < LDX_COUNT_OF(index_types); i++) {
        if (strcmp(name, index_types[i].name) == 0)
            return &index_types[i];
    }
    return NULL;
}

/* Stock readers know no index on a struct's field, or on the elements of a list. */
static bool accepts(const ldx_catalog *catalog, size_t column, const char *type) {
    const ldx_paimon_index_type *known = ldx_paimon_index_type_named(type);
    if (!known || column >= catalog->snapshot->column_count)
        return false;
    const ldx_type *values = &catalog->snapshot->columns[column].type;
    return known->is_vector ? ldx_type_is_float_vector(values)
                            : strcmp(type, "bitmap") != 0 || values->id != LDX_TYPE_LIST;
}

/* Why a segment cannot go on from the part before `part` into it, or NULL if it can. */
static const char *barrier_before(const ldx_paimon_table *table, size_t part) {
    const ldx_paimon_group *before = &table->groups[part - 1], *after = &table->groups[part];
    if (!ldx_bytes_equal(before->files->partition, after->files->partition) ||
        before->files->bucket != after->files->bucket)
        return "they lie in different partitions";
    return ldx_range_end(before->ids) == after->ids.first ? NULL : "their row ids have a gap";
}

/* The start of `rows` up to the first barrier. `*why` is that barrier, or NULL. */
static ldx_range unbroken_start(const ldx_paimon_table *table, ldx_range rows, const char **why) {
    const ldx_snapshot *snapshot = &table->base;
    *why = NULL;
    for (size_t part = ldx_snapshot_part_at(snapshot, rows.first) + 1;
         part < snapshot->part_count && snapshot->parts[part].rows.first < ldx_range_end(rows);
         part++) {
        *why = barrier_before(table, part);
        if (*why)
            return (ldx_range){rows.first, snapshot->parts[part].rows.first - rows.first};
    }
    return rows;
}

/* Shards align to multiples of their size among all row ids, not to the start of a run. */
static ldx_status cut(ldx_context *ctx, ldx_catalog *catalog, size_t column, ldx_range rows,
                      uint64_t shard_rows, ldx_buffer *pieces) {
    (void)column;
    while (rows.count > 0) {
        ldx_range piece = rows;
        if (shard_rows > 0) {
            uint64_t id = ldx_id_map_id(&catalog->snapshot->row_ids, rows.first);
            piece.count = LDX_MIN(rows.count, shard_rows - id % shard_rows);
        }
        const char *why;
        piece = unbroken_start(ldx_paimon_catalog_of(catalog)->table, piece, &why);
        LDX_TRY(ldx_buffer_append(ctx, pieces, &piece, sizeof piece));
        rows = (ldx_range){ldx_range_end(piece), rows.count - piece.count};
    }
    return LDX_OK;
}

/* A hash of the names of the files that hold a field's values for these row ids. */
static uint64_t hash_sources(const ldx_paimon_table *table, ldx_range ids, int32_t field_id) {
    uint64_t hash = 0;
    for (const ldx_paimon_group *group = table->groups;
         group < table->groups + table->base.part_count; group++) {
        if (ldx_range_overlap(ids, group->ids).count == 0)
            continue;
        for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, field_id, &piece);) {
            if (piece.file)
                hash = ldx_hash(piece.file->name, strlen(piece.file->name), hash);
        }
    }
    return hash;
}

static ldx_status describe_rows(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                const ldx_field *column, ldx_range rows, json_t **coverage) {
    ldx_range ids = {ldx_id_map_id(&catalog->base.snapshot->row_ids, rows.first), rows.count};
    char text[LDX_TYPE_TEXT_SIZE];
    json_t *json =
        json_pack("{s:I, s:I, s:o, s:o}", "first", (json_int_t)ids.first, "last",
                  (json_int_t)ldx_range_end(ids) - 1, LDX_PAIMON_COLUMN_TYPE,
                  json_sprintf("%s", ldx_paimon_type_text(catalog->table, catalog->table->schema,
                                                          column, text)),
                  SOURCES, ldx_json_from_hash(hash_sources(catalog->table, ids, column->id)));
    ldx_status status = json ? ldx_deleted_rows_note(ctx, &catalog->deleted, &rows, 1, json)
                             : ldx_fail_no_memory(ctx);
    if (status == LDX_OK)
        *coverage = json;
    else
        json_decref(json);
    return status;
}

static ldx_status cover(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                        const ldx_range *rows, size_t count, json_t **coverage) {
    (void)type;
    const ldx_snapshot *snapshot = catalog->snapshot;
    ldx_range whole = {count > 0 ? rows[0].first : 0, 0};
    const char *why = NULL;
    for (size_t i = 0; i < count; i++) {
        if (rows[i].first != ldx_range_end(whole))
            why = "other rows lie between them";
        whole.count += rows[i].count;
    }
    if (whole.count == 0 || whole.first >= snapshot->rows ||
        whole.count > snapshot->rows - whole.first)
        why = "they are not rows of the table";
    if (!why)
        unbroken_start(ldx_paimon_catalog_of(catalog)->table, whole, &why);
    if (why)
        return ldx_fail(ctx, LDX_INVALID, "these rows cannot be one Paimon segment: %s", why);
    return describe_rows(ctx, ldx_paimon_catalog_of(catalog), &snapshot->columns[column], whole,
                         coverage);
}

ldx_status ldx_paimon_covered_ids(ldx_context *ctx, const ldx_segment_record *record,
                                  ldx_range *ids) {
    int64_t first = ldx_paimon_integer(record->coverage, "first", -1);
    int64_t last = ldx_paimon_integer(record->coverage, "last", -1);
    *ids = (ldx_range){(uint64_t)first, (uint64_t)last - (uint64_t)first + 1};
    if (first < 0 || last < first)
        return ldx_fail(ctx, LDX_BAD_DATA, "a %s segment has no valid range of Paimon row ids",
                        record->type);
    return LDX_OK;
}

/* Stock writers leave entries behind whose rows were overwritten, so only live ids count. */
static ldx_status map_live_ids(ldx_context *ctx, const ldx_snapshot *snapshot, ldx_range ids,
                               ldx_id_map *map) {
    for (ldx_range left = ids, rows; ldx_id_map_take(&snapshot->row_ids, &left, &rows);) {
        ldx_id_run run = {left.first - rows.count - ids.first, rows.first, rows.count};
        LDX_TRY(ldx_id_map_add(ctx, map, run));
    }
    return ldx_id_map_finish(ctx, map);
}

/* A restore brings back older files, and a compaction may then hide their age. It takes committed
 * segments back with it, so only one that waits for its commit can be left with undone values. */
static ldx_status find_restored(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                const ldx_segment_record *record, ldx_range ids,
                                ldx_placement *placement) {
    if (json_object_get(record->coverage, "file") || record->built_from == catalog->base.version)
        return LDX_OK;
    LDX_TRY(ldx_deleted_rows_find_revived(ctx, &catalog->deleted, record->coverage, placement));
    uint64_t sources;
    if (placement->stale.size > 0 ||
        (ldx_json_to_hash(json_object_get(record->coverage, SOURCES), &sources) &&
         sources == hash_sources(catalog->table, ids, record->column_id)))
        return LDX_OK;
    bool is_possible;
    LDX_TRY(ldx_paimon_may_be_restored(ctx, catalog, record->built_from, &is_possible));
    if (!is_possible)
        return LDX_OK;
    placement->suspect.size = 0;
    for (ldx_range left = {0, ids.count}, rows; ldx_id_map_take(&placement->ids, &left, &rows);)
        LDX_TRY(ldx_buffer_append(ctx, &placement->suspect, &rows, sizeof rows));
    return LDX_OK;
}

static ldx_status place(ldx_context *ctx, ldx_catalog *base, const ldx_segment_record *record,
                        ldx_placement *placement) {
    ldx_paimon_catalog *catalog = ldx_paimon_catalog_of(base);
    ldx_range ids;
    LDX_TRY(ldx_paimon_covered_ids(ctx, record, &ids));
    const ldx_field *column = ldx_type_field_by_id(&catalog->table->schema->row, record->column_id);
    if (column)
        LDX_TRY(ldx_paimon_has_same_type(ctx, catalog, record, column, &placement->has_column));
    if (!placement->has_column)
        return LDX_OK;
    placement->column = (size_t)(column - base->snapshot->columns);
    LDX_TRY(map_live_ids(ctx, base->snapshot, ids, &placement->ids));
    LDX_TRY(ldx_paimon_find_stale(ctx, catalog, record, ids, placement));
    return find_restored(ctx, catalog, record, ids, placement);
}

/* Not in index/, where Paimon's removal of orphan files would take them. */
ldx_status ldx_paimon_locate_sums(ldx_context *ctx, const char *root, ldx_segment_record *record) {
    record->files.sums_prefix = ldx_arena_format(ctx, &record->files.arena,
                                                 "%s/" LDX_ADVICE_FOLDER "/%s.", root, record->id);
    return record->files.sums_prefix ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status locate_files(ldx_context *ctx, ldx_catalog *catalog, ldx_segment_record *record) {
    const ldx_paimon_index_type *type = ldx_paimon_index_type_named(record->type);
    if (!type)
        return ldx_fail(ctx, LDX_INVALID, "Paimon has no index type '%s'; use the sidecar",
                        record->type);
    record->files.store = catalog->store;
    record->files.prefix =
        ldx_arena_format(ctx, &record->files.arena, "%s/index/%s" LDX_PAIMON_NAME_MARK "%s.",
                         catalog->root, type->file_prefix, record->id);
    return record->files.prefix ? ldx_paimon_locate_sums(ctx, catalog->root, record)
                                : LDX_NO_MEMORY;
}

static const ldx_catalog_ops ops = {
    .accepts = accepts,
    .check_build = ldx_paimon_check_build,
    .read_options = ldx_paimon_read_options,
    .find_harm = ldx_paimon_find_harm,
    .scans_uncovered = ldx_paimon_scans_uncovered,
    .mend = ldx_paimon_mend,
    .cut = cut,
    .cover = cover,
    .place = place,
    .locate_files = locate_files,
    .publish = ldx_paimon_publish,
    .visit_unused = ldx_paimon_visit_unused,
};

ldx_status ldx_paimon_catalog_open(ldx_context *ctx, ldx_paimon_table *table,
                                   ldx_catalog *previous) {
    ldx_paimon_catalog *catalog = LDX_NEW(ctx, ldx_paimon_catalog);
    if (!catalog)
        return LDX_NO_MEMORY;
    catalog->base = (ldx_catalog){
        .ops = &ops,
        .name = "paimon",
        .dialect = "paimon",
        .snapshot = &table->base,
        .store = table->base.store,
        .root = table->base.path,
        .version = table->base.version,
        .splits_parts = true,
    };
    catalog->table = table;
    pthread_mutex_init(&catalog->history.lock, NULL);
    ldx_deleted_rows_init(&catalog->deleted, &table->base);
    table->base.catalog = &catalog->base;
    if (previous) {
        catalog->advice.previous = ldx_paimon_catalog_of(previous)->advice.own;
        LDX_TRY(ldx_paimon_inherit_searches(ctx, catalog, ldx_paimon_catalog_of(previous)));
    }
    LDX_TRY(ldx_paimon_read_segments(ctx, catalog));
    catalog->advice.previous = NULL;
    catalog->base.segments = LDX_BUFFER_ITEMS(&catalog->records, const ldx_segment_record);
    catalog->base.segment_count = LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record);
    return LDX_OK;
}

void ldx_paimon_catalog_close(ldx_catalog *base) {
    if (!base)
        return;
    ldx_paimon_catalog *catalog = ldx_paimon_catalog_of(base);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&catalog->records, ldx_segment_record); i++)
        ldx_segment_record_release(&LDX_BUFFER_ITEMS(&catalog->records, ldx_segment_record)[i]);
    ldx_buffer_release(&catalog->records);
    json_decref(catalog->advice.own);
    ldx_paimon_history_release(&catalog->history);
    ldx_deleted_rows_release(&catalog->deleted);
    ldx_free(catalog);
}
