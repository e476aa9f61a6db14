/* What the retained snapshots show of a table's past: how it is written, and which segments it has
 * had. */
#include "base/text.h"
#include "table/paimon/catalog.h"

#include <stdio.h>

/* Bounds what a build reads of a table that keeps its snapshots for long. */
enum { MOST_COMMITS_READ = 1000 };

/* ---- Searches that found nothing ----
 *
 * A commit searches the past on every attempt, while other writers may overtake it. So the catalog
 * notes, under a key for the question, the [id, delta list] of the snapshot up to which nothing was
 * found, and the next version's catalog inherits the notes. */

static ldx_paimon_history *history_of(const ldx_paimon_table *table) {
    return &ldx_paimon_catalog_of(table->base.catalog)->history;
}

static ldx_status note_searched(ldx_context *ctx, ldx_paimon_history *history, const char *key,
                                json_t *note) {
    history->searched = history->searched ? history->searched : json_object();
    return ldx_json_set(ctx, history->searched, key, note);
}

ldx_status ldx_paimon_inherit_searches(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                       ldx_paimon_catalog *previous) {
    ldx_status status = LDX_OK;
    const char *key;
    json_t *note;
    pthread_mutex_lock(&previous->history.lock);
    json_object_foreach(previous->history.searched, key, note) {
        int64_t age = catalog->base.version - json_integer_value(json_array_get(note, 0));
        if (status == LDX_OK && age >= 0 && age < MOST_COMMITS_READ)
            status = note_searched(ctx, &catalog->history, key, json_deep_copy(note));
    }
    pthread_mutex_unlock(&previous->history.lock);
    return status;
}

static ldx_status end_search(ldx_context *ctx, const ldx_paimon_table *table, const char *key) {
    ldx_paimon_history *history = history_of(table);
    json_t *note = json_pack("[I, s?]", (json_int_t)table->commit.id, table->commit.delta_list);
    pthread_mutex_lock(&history->lock);
    ldx_status status = note_searched(ctx, history, key, note);
    pthread_mutex_unlock(&history->lock);
    return status;
}

/* Reads the commit up to which nothing was found. It stays zeroed if there is none, or if that one
 * has expired or been rolled back. */
static ldx_status resume_search(ldx_context *ctx, const ldx_paimon_table *table, const char *key,
                                ldx_paimon_commit *commit) {
    ldx_paimon_history *history = history_of(table);
    pthread_mutex_lock(&history->lock);
    json_t *note = json_deep_copy(json_object_get(history->searched, key));
    pthread_mutex_unlock(&history->lock);
    int64_t id = json_integer_value(json_array_get(note, 0));
    ldx_status status = id > 0 ? ldx_paimon_commit_by_id(ctx, &table->base, id, commit) : LDX_OK;
    if (status != LDX_OK ||
        !ldx_same_text(commit->delta_list, json_string_value(json_array_get(note, 1)))) {
        ldx_paimon_commit_release(commit);
        *commit = (ldx_paimon_commit){0};
    }
    json_decref(note);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* ---- Kinds of write ---- */

typedef struct write_search {
    const ldx_paimon_table *table;
    int32_t field_id;
    ldx_paimon_writes *seen;
    int64_t last_id, next_row_id; /* of the commit before */
} write_search;

/* Whether a file was written for rows that an older file of its group has too. */
static bool is_update(const ldx_paimon_group *group, const ldx_paimon_file *file) {
    ldx_range ids = {(uint64_t)file->first_row_id, file->rows};
    for (const ldx_paimon_file *other = group->files; other < group->files + group->file_count;
         other++) {
        if (other->sequence < file->sequence &&
            ldx_range_overlap(ids, (ldx_range){(uint64_t)other->first_row_id, other->rows}).count)
            return !file->is_compacted;
    }
    return false;
}

static bool has_live_update(const ldx_paimon_table *table, int32_t field_id) {
    for (const ldx_paimon_group *group = table->groups;
         group < table->groups + table->base.part_count; group++) {
        for (ldx_paimon_piece piece = {0}; ldx_paimon_next_piece(group, field_id, &piece);) {
            if (piece.file && is_update(group, piece.file))
                return true;
        }
    }
    return false;
}

static ldx_status note_writes(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    write_search *search = payload;
    int64_t first_new_id = commit->id == search->last_id + 1 ? search->next_row_id : 0;
    search->last_id = commit->id;
    search->next_row_id = commit->next_row_id;
    bool is_overwrite = strcmp(commit->kind, "OVERWRITE") == 0;
    /* An append whose files have no more rows than it took ids for has only new rows. */
    bool may_update = strcmp(commit->kind, "APPEND") == 0 && first_new_id > 0 &&
                      ldx_paimon_integer(commit->json, "deltaRecordCount", INT64_MAX) >
                          LDX_MAX(commit->next_row_id, first_new_id) - first_new_id;
    if (search->seen->has_update || (!is_overwrite && !may_update))
        return LDX_OK;
    const char *writer = ldx_paimon_text(commit->json, "writerVersion");
    bool is_by_pypaimon = writer && ldx_starts_with(writer, "python-");
    const ldx_paimon_table *table = search->table;
    ldx_paimon_files files = {0};
    ldx_status status =
        ldx_paimon_files_read(ctx, &table->base, &table->schemas, commit->delta_list, &files);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&files.items, ldx_paimon_file); i++) {
        const ldx_paimon_file *file = &LDX_BUFFER_ITEMS(&files.items, ldx_paimon_file)[i];
        search->seen->has_pypaimon_overwrite |= is_overwrite && is_by_pypaimon && file->is_deletion;
        search->seen->has_update |= file->sequence == commit->id && file->first_row_id >= 0 &&
                                    file->first_row_id < first_new_id &&
                                    ldx_paimon_fields_find(&file->fields, search->field_id, NULL);
    }
    ldx_paimon_files_release(&files);
    return status == LDX_NOT_FOUND ? LDX_OK : status; /* it has just expired */
}

ldx_status ldx_paimon_find_writes(ldx_context *ctx, const ldx_paimon_table *table, int32_t field_id,
                                  ldx_paimon_writes *seen) {
    *seen = (ldx_paimon_writes){.has_update = has_live_update(table, field_id)};
    if (seen->has_update)
        return LDX_OK;
    char key[sizeof "writes of -2147483648"];
    snprintf(key, sizeof key, "writes of %" PRId32, field_id);
    ldx_paimon_commit last = {0};
    LDX_TRY(resume_search(ctx, table, key, &last));
    write_search search = {.table = table,
                           .field_id = field_id,
                           .seen = seen,
                           .last_id = last.id,
                           .next_row_id = last.next_row_id};
    ldx_paimon_commit_release(&last);
    int64_t after = LDX_MAX(search.last_id, table->base.version - MOST_COMMITS_READ);
    LDX_TRY(ldx_paimon_visit_recent(ctx, &table->base, after, note_writes, &search));
    return seen->has_update || seen->has_pypaimon_overwrite ? LDX_OK : end_search(ctx, table, key);
}

/* ---- Segments that were dropped ---- */

typedef struct drop_search {
    const ldx_paimon_table *table;
    json_t *new_files; /* the id of each one's segment, by file name */
    json_t *manifests; /* the set of those that have been read */
    int64_t after, commits_read;
} drop_search;

static ldx_status refuse_listed(ldx_context *ctx, void *payload, json_t *entry) {
    const drop_search *search = payload;
    const char *name = ldx_paimon_text(entry, "_FILE_NAME");
    const char *segment = name ? ldx_paimon_text(search->new_files, name) : NULL;
    if (!segment)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "segment %s has been committed before and then removed, so Paimon will delete "
                    "its files when those snapshots expire; plan and build again",
                    segment);
}

/* Only lakedex commits its segments, but that commit may have expired. The oldest snapshot or a tag
 * then lists them, or else their files are gone. */
static ldx_status check_commit(ldx_context *ctx, void *payload, ldx_paimon_commit *commit) {
    drop_search *search = payload;
    const char *user = ldx_paimon_text(commit->json, "commitUser");
    bool matters = commit->is_tag ? commit->id > search->after
                                  : search->commits_read++ == 0 ||
                                        (user && ldx_starts_with(user, LDX_PAIMON_USER_PREFIX));
    if (!matters || !commit->index_manifest ||
        json_object_get(search->manifests, commit->index_manifest))
        return LDX_OK;
    LDX_TRY(ldx_json_set(ctx, search->manifests, commit->index_manifest, json_true()));
    ldx_status status = ldx_paimon_visit_records(ctx, &search->table->base, commit->index_manifest,
                                                 refuse_listed, search, NULL);
    return status == LDX_NOT_FOUND ? LDX_CONFLICT : status; /* it has just expired: look again */
}

static ldx_status list_new_files(ldx_context *ctx, const ldx_segment_record *record,
                                 const json_t *listed, drop_search *search) {
    for (size_t i = 0; i < ldx_file_set_count(&record->files); i++) {
        const char *name = ldx_last_name(ldx_file_set_at(&record->files, i)->path);
        if (json_object_get(listed, name))
            continue;
        LDX_TRY(ldx_json_set(ctx, search->new_files, name, json_string(record->id)));
        ldx_paimon_commit last = {0};
        LDX_TRY(resume_search(ctx, search->table, name, &last));
        search->after = LDX_MIN(search->after, LDX_MAX(record->built_from, last.id));
        ldx_paimon_commit_release(&last);
    }
    return LDX_OK;
}

ldx_status ldx_paimon_check_never_dropped(ldx_context *ctx, const ldx_paimon_table *table,
                                          const ldx_change *change, const json_t *listed) {
    const ldx_snapshot *base = &table->base;
    drop_search search = {.table = table,
                          .new_files = json_object(),
                          .manifests = json_object(),
                          .after = base->version};
    ldx_status status = search.new_files && search.manifests ? LDX_OK : ldx_fail_no_memory(ctx);
    for (size_t i = 0; status == LDX_OK && i < change->added_count; i++)
        status = list_new_files(ctx, change->added[i], listed, &search);
    if (status == LDX_OK && search.after < base->version)
        status = ldx_paimon_visit_recent(ctx, base, search.after, check_commit, &search);
    if (status == LDX_OK && search.commits_read < base->version - search.after)
        status =
            ldx_paimon_visit_commits(ctx, base->store, base->path, "tag", check_commit, &search);
    const char *name;
    json_t *segment;
    json_object_foreach(search.new_files, name, segment) {
        if (status == LDX_OK)
            status = end_search(ctx, table, name);
    }
    json_decref(search.new_files);
    json_decref(search.manifests);
    return status;
}
