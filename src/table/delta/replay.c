/* The set of live files. A path has one entry, which a `remove` ends only if it names the same
 * deletion vector: a commit may add a file with its new vector before it removes the old one. */
#include "table/delta/replay.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"

#include <stdlib.h>

enum { FIRST_SLOTS = 64 };

static const uint64_t UNCOUNTED = UINT64_MAX;

typedef struct entry {
    ldx_delta_file *file;
    uint32_t hash;
    bool is_removed;
} entry;

static uint32_t hash_of(const char *name) { return (uint32_t)ldx_hash(name, strlen(name), 0); }

static uint32_t *find_slot(const ldx_delta_replay *replay, const char *name, uint32_t hash) {
    const entry *entries = LDX_BUFFER_ITEMS(&replay->files, const entry);
    for (size_t at = hash;; at++) {
        uint32_t *slot = &replay->slots[at & (replay->slot_count - 1)];
        if (*slot == 0 || (entries[*slot - 1].hash == hash &&
                           strcmp(entries[*slot - 1].file->base.name, name) == 0))
            return slot;
    }
}

static ldx_status make_room(ldx_context *ctx, ldx_delta_replay *replay, size_t more) {
    const entry *entries = LDX_BUFFER_ITEMS(&replay->files, const entry);
    size_t count = LDX_BUFFER_COUNT(&replay->files, entry);
    if (2 * (count + more) <= replay->slot_count)
        return LDX_OK;
    ldx_free(replay->slots);
    while (replay->slot_count < 4 * (count + more))
        replay->slot_count = LDX_MAX(2 * replay->slot_count, FIRST_SLOTS);
    if (!(replay->slots = ldx_alloc_zeroed(ctx, replay->slot_count, sizeof *replay->slots)))
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        *find_slot(replay, entries[i].file->base.name, entries[i].hash) = (uint32_t)i + 1;
    return LDX_OK;
}

static ldx_status put_file(ldx_context *ctx, ldx_delta_replay *replay, ldx_delta_file *file) {
    LDX_TRY(make_room(ctx, replay, 1));
    entry made = {.file = file, .hash = hash_of(file->base.name)};
    uint32_t *slot = find_slot(replay, file->base.name, made.hash);
    if (*slot > 0) {
        LDX_BUFFER_ITEMS(&replay->files, entry)[*slot - 1] = made;
        return LDX_OK;
    }
    LDX_TRY(ldx_buffer_append(ctx, &replay->files, &made, sizeof made));
    *slot = (uint32_t)LDX_BUFFER_COUNT(&replay->files, entry);
    return LDX_OK;
}

ldx_status ldx_delta_replay_resume(ldx_context *ctx, ldx_delta_replay *replay,
                                   const ldx_delta_table *previous) {
    /* Copies, since Jansson's counts of references are not quite safe for threads. */
    LDX_TRY(ldx_delta_replay_other(ctx, replay, "protocol", json_deep_copy(previous->protocol)));
    LDX_TRY(ldx_delta_replay_other(ctx, replay, "metaData", json_deep_copy(previous->metadata)));
    size_t count;
    ldx_listed_file **files = ldx_listed_files(&previous->base.files, &count);
    LDX_TRY(make_room(ctx, replay, count));
    for (size_t i = 0; i < count; i++)
        LDX_TRY(put_file(ctx, replay, (ldx_delta_file *)files[i]));
    return LDX_OK;
}

/* ---- Actions ---- */

void ldx_delta_replay_begin(ldx_delta_replay *replay) {
    replay->file =
        (ldx_delta_file){.base = {.rows = UNCOUNTED, .first_row_id = -1, .row_version = -1}};
    replay->uri = (ldx_bytes){0};
    replay->partition.size = replay->summaries.count = 0;
    ldx_arena_release(&replay->texts);
}

/* Empty text is null, whatever the type. */
ldx_status ldx_delta_replay_set_partition(ldx_context *ctx, ldx_delta_replay *replay, ldx_bytes key,
                                          ldx_bytes value) {
    ldx_summary packed = {.key = ldx_delta_key(key), .min = value};
    return value.size > 0 ? ldx_summary_pack(ctx, &packed, SIZE_MAX, &replay->partition) : LDX_OK;
}

/* Leaves it in `replay->name`. */
static ldx_status name_file(ldx_context *ctx, ldx_delta_replay *replay) {
    LDX_TRY(ldx_delta_name_of_uri(ctx, replay->table, replay->uri, &replay->name));
    replay->file.base.name = (const char *)replay->name.data;
    return LDX_OK;
}

ldx_status ldx_delta_replay_add(ldx_context *ctx, ldx_delta_replay *replay) {
    ldx_listed_file *file = &replay->file.base;
    if (!replay->added && !(replay->added = ldx_file_list_new(ctx)))
        return LDX_NO_MEMORY;
    LDX_TRY(name_file(ctx, replay));
    /* With a vector, bounds may be of the live rows only, and zones must hold for all. */
    if (replay->file.vector.storage)
        replay->summaries.count = 0;
    LDX_TRY(ldx_summaries_pack(ctx, &replay->summaries, &replay->packed));
    file->partition = ldx_buffer_bytes(&replay->partition);
    file->statistics = ldx_buffer_bytes(&replay->packed);
    ldx_delta_file *added =
        (ldx_delta_file *)ldx_file_list_add(ctx, replay->added, file, sizeof replay->file);
    if (!added)
        return (ldx_status)ctx->error.status;
    ldx_bytes *text = &added->vector.text;
    if (added->vector.storage &&
        !(text->data = ldx_arena_copy(ctx, &replay->added->arena, text->data, text->size)))
        return LDX_NO_MEMORY;
    return replay->is_piece ? LDX_OK : put_file(ctx, replay, added);
}

ldx_status ldx_delta_replay_remove(ldx_context *ctx, ldx_delta_replay *replay) {
    LDX_TRY(name_file(ctx, replay));
    LDX_TRY(make_room(ctx, replay, 1));
    const char *name = replay->file.base.name;
    uint32_t place = *find_slot(replay, name, hash_of(name));
    if (place == 0)
        return LDX_OK;
    entry *found = LDX_BUFFER_ITEMS(&replay->files, entry) + place - 1;
    const ldx_delta_vector *own = &found->file->vector, *named = &replay->file.vector;
    found->is_removed |= own->storage == named->storage && own->offset == named->offset &&
                         ldx_bytes_equal(own->text, named->text);
    return LDX_OK;
}

ldx_status ldx_delta_replay_other(ldx_context *ctx, ldx_delta_replay *replay, const char *kind,
                                  json_t *action) {
    if (!action)
        return ldx_fail_no_memory(ctx);
    if (strcmp(kind, "sidecar") != 0) {
        json_t **kept = strcmp(kind, "protocol") == 0 ? &replay->protocol : &replay->metadata;
        json_decref(*kept);
        *kept = action;
        return LDX_OK;
    }
    const char *path = json_string_value(json_object_get(action, "path"));
    ldx_status status = path ? ldx_buffer_append(ctx, &replay->sidecars, ldx_last_name(path),
                                                 strlen(ldx_last_name(path)) + 1)
                             : ldx_fail(ctx, LDX_BAD_DATA, "a sidecar action has no path");
    json_decref(action);
    return status;
}

ldx_status ldx_delta_replay_adopt(ldx_context *ctx, ldx_delta_replay *replay,
                                  ldx_delta_replay *piece) {
    if (piece->protocol)
        LDX_TRY(ldx_delta_replay_other(ctx, replay, "protocol", json_incref(piece->protocol)));
    if (piece->metadata)
        LDX_TRY(ldx_delta_replay_other(ctx, replay, "metaData", json_incref(piece->metadata)));
    LDX_TRY(ldx_buffer_append(ctx, &replay->sidecars, piece->sidecars.data, piece->sidecars.size));
    if (!piece->added)
        return LDX_OK;
    size_t count;
    ldx_listed_file **files = ldx_listed_files(&piece->added->files, &count);
    LDX_TRY(ldx_buffer_append(ctx, &replay->adopted, &piece->added, sizeof(void *)));
    piece->added = NULL;
    if (count > LDX_MOST_LISTED_FILES - LDX_BUFFER_COUNT(&replay->files, entry))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "a checkpoint lists more than %d files; compact the table",
                        LDX_MOST_LISTED_FILES);
    LDX_TRY(make_room(ctx, replay, count));
    for (size_t i = 0; i < count; i++)
        LDX_TRY(put_file(ctx, replay, (ldx_delta_file *)files[i]));
    return LDX_OK;
}

/* ---- The end ---- */

/* With its keys beside it, since the files lie all over memory. */
typedef struct sorted_file {
    int64_t modified_nanos;
    const char *name;
    ldx_delta_file *file;
} sorted_file;

/* An order that does not depend on whether a checkpoint was read, and in which appends come last.
 */
static int compare_files(const void *left, const void *right) {
    const sorted_file *a = left, *b = right;
    if (a->modified_nanos != b->modified_nanos)
        return a->modified_nanos < b->modified_nanos ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* After a small commit the files are in order already, but for the last few. */
static ldx_status sort_files(ldx_context *ctx, ldx_buffer *pointers) {
    ldx_delta_file **files = LDX_BUFFER_ITEMS(pointers, ldx_delta_file *);
    size_t count = LDX_BUFFER_COUNT(pointers, void *), in_order = 1;
    if (count < 2)
        return LDX_OK;
    sorted_file *keys = ldx_alloc(ctx, count, sizeof *keys);
    if (!keys)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        keys[i] = (sorted_file){files[i]->base.modified_nanos, files[i]->base.name, files[i]};
    while (in_order < count && compare_files(&keys[in_order - 1], &keys[in_order]) < 0)
        in_order++;
    qsort(keys + in_order, count - in_order, sizeof *keys, compare_files);
    for (size_t i = 0, head = 0, tail = in_order; i < count; i++) {
        bool takes_head =
            head < in_order && (tail == count || compare_files(&keys[head], &keys[tail]) < 0);
        files[i] = keys[takes_head ? head++ : tail++].file;
    }
    ldx_free(keys);
    return LDX_OK;
}

static int compare_addresses(const void *left, const void *right) {
    uintptr_t a = (uintptr_t) * (void *const *)left, b = (uintptr_t) * (void *const *)right;
    return (a > b) - (a < b);
}

/* So a list goes with the last version in which one of its files is live. */
static ldx_status hold_lists(ldx_context *ctx, ldx_file_table *table) {
    size_t count;
    ldx_listed_file **files = ldx_listed_files(&table->files, &count);
    ldx_buffer used = {0};
    for (size_t i = 0; i < count; i++)
        if (i == 0 || files[i]->list != files[i - 1]->list)
            ldx_buffer_put(ctx, &used, &files[i]->list, sizeof(void *));
    ldx_status status = ldx_buffer_status(ctx, &used);
    ldx_file_list **lists = LDX_BUFFER_ITEMS(&used, ldx_file_list *);
    count = LDX_BUFFER_COUNT(&used, void *);
    if (count > 0)
        qsort(lists, count, sizeof(void *), compare_addresses);
    for (size_t i = 0; status == LDX_OK && i < count; i++) {
        if (i > 0 && lists[i] == lists[i - 1])
            continue;
        atomic_fetch_add(&lists[i]->references, 1);
        status = ldx_file_table_hold(ctx, table, lists[i]);
    }
    ldx_buffer_release(&used);
    return status;
}

typedef struct counting {
    const ldx_file_table *table;
    ldx_buffer files;
} counting;

/* Statistics are optional, so a file's footer may have to tell. */
static ldx_status count_rows(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const counting *work = payload;
    ldx_listed_file *file = LDX_BUFFER_ITEMS(&work->files, ldx_listed_file *)[item];
    char *path = NULL;
    ldx_reader *reader = NULL;
    ldx_parquet *footer = NULL;
    ldx_status status = ldx_poll(ctx);
    if (status == LDX_OK)
        status = ldx_file_table_path(ctx, work->table, file->name, &path);
    if (status == LDX_OK)
        status = ldx_reader_open(ctx, work->table->base.store, path, &reader);
    if (status == LDX_OK)
        status = ldx_parquet_open(ctx, reader, &footer);
    if (status == LDX_OK)
        file->rows = ldx_parquet_rows(footer);
    ldx_parquet_close(footer);
    ldx_reader_close(reader);
    ldx_free(path);
    return status;
}

ldx_status ldx_delta_replay_finish(ldx_context *ctx, ldx_delta_replay *replay) {
    ldx_file_table *table = &replay->table->base;
    const entry *entries = LDX_BUFFER_ITEMS(&replay->files, const entry);
    counting work = {.table = table};
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&replay->files, entry); i++) {
        if (entries[i].is_removed)
            continue;
        ldx_buffer_put(ctx, &table->files, &entries[i].file, sizeof(void *));
        if (entries[i].file->base.rows == UNCOUNTED)
            ldx_buffer_put(ctx, &work.files, &entries[i].file, sizeof(void *));
    }
    ldx_status status = ldx_buffer_status(ctx, work.files.failed ? &work.files : &table->files);
    if (status == LDX_OK)
        status = ldx_file_table_for_each(ctx, table, LDX_BUFFER_COUNT(&work.files, void *),
                                         count_rows, &work);
    ldx_buffer_release(&work.files);
    LDX_TRY(status);
    LDX_TRY(sort_files(ctx, &table->files));
    return hold_lists(ctx, table);
}

void ldx_delta_replay_release(ldx_delta_replay *replay) {
    ldx_file_list_release(replay->added);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&replay->adopted, void *); i++)
        ldx_file_list_release(LDX_BUFFER_ITEMS(&replay->adopted, ldx_file_list *)[i]);
    json_decref(replay->protocol);
    json_decref(replay->metadata);
    ldx_free(replay->slots);
    ldx_buffer *buffers[] = {&replay->adopted,   &replay->files,     &replay->sidecars,
                             &replay->partition, &replay->packed,    &replay->name,
                             &replay->room,      &replay->statistics};
    for (size_t i = 0; i < LDX_COUNT_OF(buffers); i++)
        ldx_buffer_release(buffers[i]);
    ldx_arena_release(&replay->texts);
    *replay = (ldx_delta_replay){.table = replay->table};
}
