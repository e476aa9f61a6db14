/* Whether an index still holds its column's values.
 *
 * Mostly the live files tell: a file that a commit wrote carries that commit's id. But compaction
 * gives its output the highest id among its inputs, so a later append, or an update of another
 * column, makes untouched values look new. Only then are the commits since the build read. */
#include "base/memory.h"
#include "table/paimon/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The files that one commit added, other than by compaction. */
typedef struct step {
    int64_t next_row_id;
    bool is_overwrite;
    ldx_paimon_files files;
} step;

/* The question for one segment, and the answer so far as ranges of row ids. */
typedef struct inquiry {
    ldx_paimon_catalog *catalog;
    const ldx_segment_record *record;
    ldx_range ids;
    int64_t built_from;    /* -1 if unknown */
    int64_t last_in_doubt; /* the newest commit that may have written the column */
    ldx_buffer stale, suspect;
    bool was_replayed;
} inquiry;

static void free_step(step *written) {
    if (written)
        ldx_paimon_files_release(&written->files);
    ldx_free(written);
}

void ldx_paimon_history_release(ldx_paimon_history *history) {
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&history->steps, step *); i++)
        free_step(LDX_BUFFER_ITEMS(&history->steps, step *)[i]);
    ldx_buffer_release(&history->steps);
    json_decref(history->arrivals);
    json_decref(history->searched);
    pthread_mutex_destroy(&history->lock);
}

static ldx_status read_step(ldx_context *ctx, const ldx_paimon_table *table, int64_t id,
                            step *written) {
    ldx_paimon_commit commit = {0};
    ldx_status status = ldx_paimon_commit_by_id(ctx, &table->base, id, &commit);
    written->next_row_id = commit.next_row_id;
    written->is_overwrite = status == LDX_OK && strcmp(commit.kind, "OVERWRITE") == 0;
    if (status == LDX_OK && strcmp(commit.kind, "COMPACT") != 0)
        status = ldx_paimon_files_read(ctx, &table->base, &table->schemas, commit.delta_list,
                                       &written->files);
    ldx_paimon_commit_release(&commit);
    return status;
}

/* LDX_NOT_FOUND if the commit has expired. The caller holds the lock. */
static ldx_status find_step(ldx_context *ctx, ldx_paimon_catalog *catalog, int64_t id,
                            const step **found) {
    ldx_buffer *steps = &catalog->history.steps;
    size_t age = (size_t)(catalog->base.version - id), count = LDX_BUFFER_COUNT(steps, step *);
    *found = age < count ? LDX_BUFFER_ITEMS(steps, step *)[age] : NULL;
    if (*found)
        return LDX_OK;
    step *written = LDX_NEW(ctx, step);
    ldx_status status = written ? read_step(ctx, catalog->table, id, written) : LDX_NO_MEMORY;
    if (status == LDX_OK && age >= count) {
        ldx_buffer_put_zeros(ctx, steps, (age + 1 - count) * sizeof(step *));
        status = ldx_buffer_status(ctx, steps);
    }
    if (status == LDX_OK)
        *found = LDX_BUFFER_ITEMS(steps, step *)[age] = written;
    else
        free_step(written);
    return status;
}

/* `since` itself must be retained too: after a rollback, its id may have gone to another commit. */
ldx_status ldx_paimon_may_be_restored(ldx_context *ctx, ldx_paimon_catalog *catalog, int64_t since,
                                      bool *is_possible) {
    *is_possible = since < 1 || since > catalog->base.version;
    ldx_status status = LDX_OK;
    pthread_mutex_lock(&catalog->history.lock);
    for (int64_t id = since; !*is_possible && id <= catalog->base.version; id++) {
        const step *written;
        status = find_step(ctx, catalog, id, &written);
        *is_possible = status != LDX_OK || (id > since && written->is_overwrite);
    }
    pthread_mutex_unlock(&catalog->history.lock);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

typedef struct arrival_walk {
    json_t *arrivals;
    int64_t id;
    bool is_newest;
    size_t still_listed;
} arrival_walk;

static ldx_status note_listed(ldx_context *ctx, void *payload, json_t *entry) {
    arrival_walk *walk = payload;
    const char *name = ldx_paimon_text(entry, "_FILE_NAME");
    if (!name || !json_object_get(entry, "_GLOBAL_INDEX") ||
        (!walk->is_newest && ldx_paimon_integer(walk->arrivals, name, -1) != walk->id + 1))
        return LDX_OK;
    walk->still_listed++;
    return ldx_json_set(ctx, walk->arrivals, name, json_integer(walk->id));
}

/* Goes back until none of today's index files is listed. Those that the oldest retained snapshot
 * lists may have come at any time before it, and get 0. */
static ldx_status read_arrivals(ldx_context *ctx, const ldx_paimon_table *table, json_t *arrivals) {
    arrival_walk walk = {arrivals, table->base.version, true, 1};
    ldx_status status = LDX_OK;
    while (status == LDX_OK && walk.still_listed > 0 && walk.id > 0) {
        ldx_paimon_commit commit = {0};
        walk.still_listed = 0;
        status = ldx_paimon_commit_by_id(ctx, &table->base, walk.id, &commit);
        if (status == LDX_OK && commit.index_manifest)
            status = ldx_paimon_visit_records(ctx, &table->base, commit.index_manifest, note_listed,
                                              &walk, NULL);
        ldx_paimon_commit_release(&commit);
        walk.is_newest = false;
        walk.id -= status == LDX_OK;
    }
    if (status != LDX_NOT_FOUND)
        return status;
    const char *name;
    json_t *arrival;
    json_object_foreach(arrivals, name, arrival) {
        if (json_integer_value(arrival) == walk.id + 1)
            json_integer_set(arrival, 0);
    }
    return LDX_OK;
}

/* The snapshot that committed a record; 0 if that is no longer known. */
static ldx_status find_arrival(ldx_context *ctx, ldx_paimon_catalog *catalog,
                               const ldx_segment_record *record, int64_t *id) {
    ldx_paimon_history *history = &catalog->history;
    const char *name = ldx_paimon_text(record->coverage, "file");
    ldx_status status = LDX_OK;
    pthread_mutex_lock(&history->lock);
    if (name && !history->arrivals) {
        json_t *arrivals = json_object();
        status = read_arrivals(ctx, catalog->table, arrivals);
        history->arrivals = status == LDX_OK ? json_incref(arrivals) : NULL;
        json_decref(arrivals);
    }
    *id = name ? ldx_paimon_integer(history->arrivals, name, 0) : 0;
    pthread_mutex_unlock(&history->lock);
    return status;
}

/* Whether an index on the type `was` has the bytes of one on `is`, as every reader assumes. An
 * integer's key has the integer's width, so it does not last. */
static bool keeps_index(const ldx_type *was, const ldx_type *is) {
    if (ldx_type_narrows(was, is))
        return false;
    if (was->id != is->id || ldx_type_equal(was, is))
        return was->id == is->id;
    if (was->id == LDX_TYPE_DECIMAL)
        return was->scale == is->scale && was->precision < is->precision &&
               (was->precision > LDX_PAIMON_COMPACT_DIGITS) ==
                   (is->precision > LDX_PAIMON_COMPACT_DIGITS);
    if (was->id == LDX_TYPE_TIMESTAMP)
        return was->unit == LDX_MICROS && is->unit == LDX_NANOS && !was->zone == !is->zone;
    return was->id == LDX_TYPE_LIST && was->length == is->length &&
           was->children->type.id == LDX_TYPE_FLOAT && is->children->type.id == LDX_TYPE_DOUBLE;
}

/* The last schema whose type for the column ended its indexes; -1 if none did. */
static int64_t last_retyping(const ldx_paimon_table *table, const ldx_field *column) {
    const ldx_type *type = &column->type;
    for (const ldx_paimon_schema *schema = table->schema; schema > table->schemas.items; schema--) {
        const ldx_field *before = ldx_type_field_by_id(&schema[-1].row, column->id);
        if (!before)
            continue;
        if (!keeps_index(&before->type, type))
            return schema->id;
        type = &before->type;
    }
    return -1;
}

/* The last schema up to this one that narrowed the column; 0 if none did. */
static int64_t last_narrowing(const ldx_paimon_table *table, const ldx_paimon_schema *schema,
                              const ldx_field *column) {
    for (; schema > table->schemas.items; schema--) {
        const ldx_field *before = ldx_type_field_by_id(&schema[-1].row, column->id);
        if (!before)
            break;
        if (ldx_type_narrows(&before->type, &column->type))
            return schema->id;
        column = before;
    }
    return 0;
}

const char *ldx_paimon_type_text(const ldx_paimon_table *table, const ldx_paimon_schema *schema,
                                 const ldx_field *column, char text[LDX_TYPE_TEXT_SIZE]) {
    int64_t narrowed_in = last_narrowing(table, schema, column);
    if (narrowed_in == 0)
        return ldx_type_text(&column->type, text);
    char own[LDX_TYPE_TEXT_SIZE];
    snprintf(text, LDX_TYPE_TEXT_SIZE, "%s since schema %" PRId64,
             ldx_type_text(&column->type, own), narrowed_in);
    return text;
}

/* Whether `wanted` is the text of the field's type in a schema from `first_id` on. */
static bool has_had_type(const ldx_paimon_table *table, int32_t field_id, int64_t first_id,
                         const char *wanted) {
    for (const ldx_paimon_schema *schema = table->schemas.items; schema <= table->schema;
         schema++) {
        const ldx_field *column = ldx_type_field_by_id(&schema->row, field_id);
        char text[LDX_TYPE_TEXT_SIZE];
        if (column && schema->id >= first_id &&
            strcmp(wanted, ldx_paimon_type_text(table, schema, column, text)) == 0)
            return true;
    }
    return false;
}

ldx_status ldx_paimon_has_same_type(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                    const ldx_segment_record *record, const ldx_field *column,
                                    bool *is_same) {
    const char *built_on = ldx_paimon_text(record->coverage, LDX_PAIMON_COLUMN_TYPE);
    int64_t retyped_in = last_retyping(catalog->table, column), arrival;
    *is_same =
        built_on ? has_had_type(catalog->table, column->id, retyped_in, built_on) : retyped_in < 0;
    if (built_on || *is_same)
        return LDX_OK;
    LDX_TRY(find_arrival(ctx, catalog, record, &arrival));
    ldx_paimon_commit commit = {0};
    ldx_status status = ldx_paimon_commit_by_id(ctx, catalog->base.snapshot, arrival, &commit);
    *is_same = status == LDX_OK && commit.schema_id >= retyped_in;
    ldx_paimon_commit_release(&commit);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* The commit that appended a group's rows, as long as no compaction hides it; else -1. */
static int64_t birth_of(const ldx_paimon_group *group) {
    int64_t birth = INT64_MAX;
    for (size_t i = 0; i < group->file_count; i++) {
        if (group->files[i].is_compacted)
            return -1;
        birth = LDX_MIN(birth, group->files[i].sequence);
    }
    return birth;
}

static ldx_status judge_piece(ldx_context *ctx, inquiry *asked, const ldx_paimon_group *group,
                              const ldx_paimon_piece *piece) {
    const ldx_paimon_file *file = piece->file;
    ldx_range ids = ldx_range_overlap(
        asked->ids, (ldx_range){group->ids.first + piece->rows.first, piece->rows.count});
    if (!file || ids.count == 0 || file->sequence == birth_of(group))
        return LDX_OK;
    if (asked->built_from < 0) {
        /* pypaimon and paimon-rust do not say what they indexed: take the version before. */
        LDX_TRY(find_arrival(ctx, asked->catalog, asked->record, &asked->built_from));
        asked->built_from--;
    }
    int64_t sequence = file->sequence;
    size_t at;
    if (file->field_sequences &&
        ldx_paimon_fields_find(&file->fields, asked->record->column_id, &at))
        sequence = file->field_sequences[at];
    if (sequence <= asked->built_from)
        return LDX_OK;
    if (!file->is_compacted && asked->built_from > 0)
        return ldx_buffer_append(ctx, &asked->stale, &ids, sizeof ids);
    asked->last_in_doubt = LDX_MAX(asked->last_in_doubt, sequence);
    return ldx_buffer_append(ctx, &asked->suspect, &ids, sizeof ids);
}

static ldx_status judge_live_files(ldx_context *ctx, inquiry *asked, const ldx_id_map *placed) {
    const ldx_paimon_table *table = asked->catalog->table;
    size_t count;
    const ldx_id_run *runs = ldx_id_map_runs(placed, &count);
    size_t part = count > 0 ? ldx_snapshot_part_at(&table->base, runs->position) : SIZE_MAX;
    for (; part < table->base.part_count; part++) {
        const ldx_paimon_group *group = &table->groups[part];
        if (group->ids.first >= ldx_range_end(asked->ids))
            break;
        for (ldx_paimon_piece piece = {0};
             ldx_paimon_next_piece(group, asked->record->column_id, &piece);)
            LDX_TRY(judge_piece(ctx, asked, group, &piece));
    }
    return LDX_OK;
}

/* LDX_NOT_FOUND if the commits cannot tell. The caller holds the lock. */
static ldx_status replay_commits(ldx_context *ctx, inquiry *asked) {
    int64_t last = LDX_MIN(asked->last_in_doubt, asked->catalog->base.version);
    if (asked->built_from >= last)
        return LDX_NOT_FOUND;
    for (int64_t id = asked->built_from + 1; id <= last; id++) {
        const step *written;
        LDX_TRY(find_step(ctx, asked->catalog, id, &written));
        /* Ids that did not exist then were reassigned since, so that commit spoke of others. */
        if (ldx_range_end(asked->ids) > (uint64_t)written->next_row_id)
            return LDX_NOT_FOUND;
        for (size_t i = 0; i < LDX_BUFFER_COUNT(&written->files.items, ldx_paimon_file); i++) {
            const ldx_paimon_file *file =
                &LDX_BUFFER_ITEMS(&written->files.items, ldx_paimon_file)[i];
            ldx_range ids = ldx_range_overlap(
                asked->ids, (ldx_range){(uint64_t)file->first_row_id, file->rows});
            if (ids.count > 0 && file->sequence > asked->built_from &&
                ldx_paimon_fields_find(&file->fields, asked->record->column_id, NULL))
                LDX_TRY(ldx_buffer_append(ctx, &asked->stale, &ids, sizeof ids));
        }
    }
    return LDX_OK;
}

static ldx_status resolve_suspects(ldx_context *ctx, inquiry *asked) {
    if (asked->suspect.size == 0 || asked->built_from < 1)
        return LDX_OK;
    size_t known_stale = asked->stale.size;
    pthread_mutex_lock(&asked->catalog->history.lock);
    ldx_status status = replay_commits(ctx, asked);
    pthread_mutex_unlock(&asked->catalog->history.lock);
    asked->was_replayed = status == LDX_OK;
    if (asked->was_replayed)
        asked->suspect.size = 0;
    else
        asked->stale.size = known_stale;
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

static int compare_ranges(const void *left, const void *right) {
    const ldx_range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* From row ids in any order to ascending, disjoint ranges of the positions that `placed` has. */
static ldx_status to_positions(ldx_context *ctx, ldx_buffer *row_ids, uint64_t first_id,
                               const ldx_id_map *placed, ldx_buffer *positions) {
    ldx_range *ranges = LDX_BUFFER_ITEMS(row_ids, ldx_range);
    size_t count = LDX_BUFFER_COUNT(row_ids, ldx_range);
    if (count > 0)
        qsort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < count;) {
        uint64_t first = ranges[i].first, end = first;
        for (; i < count && ranges[i].first <= end; i++)
            end = LDX_MAX(end, ldx_range_end(ranges[i]));
        for (ldx_range ids = {first - first_id, end - first}, rows;
             ldx_id_map_take(placed, &ids, &rows);)
            LDX_TRY(ldx_buffer_append(ctx, positions, &rows, sizeof rows));
    }
    return LDX_OK;
}

static ldx_status answer(ldx_context *ctx, inquiry *asked, ldx_placement *placement) {
    const ldx_id_map *placed = &placement->ids;
    if (asked->built_from > asked->catalog->base.version) /* the table was rolled back */
        LDX_TRY(ldx_buffer_append(ctx, &asked->suspect, &asked->ids, sizeof asked->ids));
    else
        LDX_TRY(judge_live_files(ctx, asked, placed));
    LDX_TRY(resolve_suspects(ctx, asked));
    placement->confirmed_by_history = asked->was_replayed;
    LDX_TRY(to_positions(ctx, &asked->stale, asked->ids.first, placed, &placement->stale));
    return to_positions(ctx, &asked->suspect, asked->ids.first, placed, &placement->suspect);
}

ldx_status ldx_paimon_find_stale(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                 const ldx_segment_record *record, ldx_range ids,
                                 ldx_placement *placement) {
    inquiry asked = {catalog, record, ids, record->built_from};
    ldx_status status = answer(ctx, &asked, placement);
    ldx_buffer_release(&asked.stale);
    ldx_buffer_release(&asked.suspect);
    return status;
}
