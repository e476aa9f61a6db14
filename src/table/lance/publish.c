/* A commit is a CreateIndex transaction, in a file and in the manifest, and the next manifest: a
 * copy of this one, byte for byte, but for its version, its writer and its list of indexes. */
#include "base/clock.h"
#include "base/memory.h"
#include "format/lance/container.h"
#include "format/roaring.h"
#include "table/lance/catalog.h"
#include "table/lance/mem_wal.h"

#include <stdio.h>

enum { READ_VERSION = 1, TRANSACTION_UUID, CREATE_INDEX = 103 };
enum { NEW_INDICES = 1, REMOVED_INDICES };
/* An index holds addresses although row ids are stable, which only stock Lance starts. The flag
 * locks older writers out, so it lasts only as long as such an index may be there. */
enum { ADDRESS_INDEX_FLAG = 18 };

typedef struct commit {
    const ldx_lance_catalog *catalog;
    const ldx_change *change;
    char uuid[LDX_UUID_TEXT_SIZE];
    int64_t millis;
    json_t *removed;   /* a set of ids */
    json_t *names;     /* the set of the names of entries that stay */
    json_t *changed;   /* the set of the names of indexes that gain or lose a segment */
    json_t *fragments; /* the set of ids that the index covers */
    const ldx_segment_record *model; /* a segment of the index that stays, or the first new one */
    ldx_bytes mem_wal;               /* that index's entry, if there is one */
    uint64_t writer_flags;
    ldx_buffer name, entry, section, operation, transaction, manifest;
    ldx_roaring_writer bitmap;
    char *transaction_path, *manifest_path;
} commit;

static bool stays(const commit *state, const char *id) {
    return !json_object_get(state->removed, id);
}

static ldx_status keep_entries(ldx_context *ctx, commit *state) {
    for (size_t i = 0; i < state->change->removed_count; i++)
        LDX_TRY(ldx_json_set(ctx, state->removed, state->change->removed[i]->id, json_true()));
    ldx_bytes section = state->catalog->manifest->index_section;
    ldx_cursor entries = ldx_cursor_over(section.data, section.size);
    for (ldx_proto_field field; ldx_proto_next_of(&entries, 1, &field);) {
        ldx_proto_message entry;
        char id[LDX_UUID_TEXT_SIZE];
        LDX_TRY(ldx_proto_parse(ctx, field.bytes, &entry));
        LDX_TRY(ldx_lance_segment_id(ctx, &entry, id));
        if (!stays(state, id)) {
            ldx_proto_put_bytes(ctx, &state->operation, REMOVED_INDICES, field.bytes);
            continue;
        }
        if (field.bytes.data != state->mem_wal.data)
            ldx_proto_put_bytes(ctx, &state->section, 1, field.bytes);
        bool avoids_addresses;
        LDX_TRY(ldx_lance_avoids_addresses(ctx, &entry, &avoids_addresses));
        if (!avoids_addresses)
            state->writer_flags |=
                state->catalog->manifest->message.integers[LDX_MANIFEST_WRITER_FLAGS];
        ldx_bytes name = entry.bytes[LDX_INDEX_NAME];
        if (name.data && json_object_setn_nocheck(state->names, (const char *)name.data, name.size,
                                                  json_true()) != 0)
            return ldx_fail_no_memory(ctx);
    }
    return LDX_OK;
}

static bool is_sibling(const ldx_segment_record *added, const ldx_segment_record *other) {
    return other->column_id == added->column_id && strcmp(other->type, added->type) == 0 &&
           (!added->name || strcmp(added->name, other->name) == 0);
}

/* That of the index which the segments join; else the one asked for; else Lance's usual one. */
static ldx_status choose_name(ldx_context *ctx, commit *state, const ldx_segment_record *added) {
    const ldx_catalog *catalog = &state->catalog->base;
    const char *name = added->name;
    bool joins = false;
    state->model = added;
    for (size_t i = 0; !joins && i < catalog->segment_count; i++) {
        joins = stays(state, catalog->segments[i].id) && is_sibling(added, &catalog->segments[i]);
        state->model = joins ? &catalog->segments[i] : added;
    }
    name = joins ? state->model->name : name;
    if (name && !joins &&
        (!*name || json_object_get(state->names, name) || !strncmp(name, "__", 2)))
        return ldx_fail(ctx, LDX_INVALID,
                        "the index name '%s' is taken or not allowed; choose another --name", name);
    const char *column =
        catalog->snapshot
            ->columns[ldx_snapshot_column_of(catalog->snapshot, added->column_id, NULL)]
            .name;
    ldx_buffer *text = &state->name;
    ldx_buffer_put_text(ctx, text, name ? "%s" : "%s_idx", name ? name : column);
    for (unsigned number = 2;
         !name && !text->failed && json_object_get(state->names, (const char *)text->data);
         number++) {
        text->size = 0;
        ldx_buffer_put_text(ctx, text, "%s_idx_%u", column, number);
    }
    return ldx_buffer_status(ctx, text);
}

/* The engine has checked this by rows. It is checked again in Lance's own terms, since stock Lance
 * can no longer append to a table with segments that overlap. */
static ldx_status claim_fragments(ldx_context *ctx, commit *state, const ldx_segment_record *record,
                                  bool is_new) {
    const json_t *ids;
    LDX_TRY(ldx_lance_covered_fragments(ctx, record, &ids));
    for (size_t at = 0; at < json_array_size(ids); at++) {
        char id[24];
        snprintf(id, sizeof id, "%lld", (long long)json_integer_value(json_array_get(ids, at)));
        if (is_new && json_object_get(state->fragments, id))
            return ldx_fail(ctx, LDX_INVALID, "two segments of index '%s' would cover fragment %s",
                            (const char *)state->name.data, id);
        LDX_TRY(ldx_json_set(ctx, state->fragments, id, json_true()));
    }
    return LDX_OK;
}

static ldx_status put_bitmap(ldx_context *ctx, commit *state, const ldx_segment_record *record) {
    const json_t *ids = json_object_get(record->coverage, "fragments");
    for (size_t at = 0; at < json_array_size(ids); at++) {
        uint64_t id = (uint64_t)json_integer_value(json_array_get(ids, at));
        LDX_TRY(ldx_roaring_writer_add(ctx, &state->bitmap, &id, 1));
    }
    size_t bitmap = ldx_proto_begin(ctx, &state->entry, LDX_INDEX_FRAGMENT_BITMAP);
    LDX_TRY(ldx_roaring_writer_finish(ctx, &state->bitmap, LDX_ROARING_32, &state->entry));
    ldx_proto_end(ctx, &state->entry, bitmap);
    return LDX_OK;
}

/* Readers look for a segment's files in its own folder and nowhere else. */
static ldx_status put_files(ldx_context *ctx, commit *state, const ldx_segment_record *record) {
    for (size_t i = 0; i < ldx_file_set_count(&record->files); i++) {
        const ldx_file *file = ldx_file_set_at(&record->files, i);
        char *path = ldx_format(ctx, "%s/" LDX_LANCE_INDICES "/%s/%s", state->catalog->base.root,
                                record->id, file->name);
        if (!path)
            return LDX_NO_MEMORY;
        bool is_in_place = strcmp(path, file->path) == 0;
        ldx_free(path);
        if (!is_in_place)
            return ldx_fail(ctx, LDX_INVALID, "%s is not in the folder of segment %s", file->path,
                            record->id);
        size_t message = ldx_proto_begin(ctx, &state->entry, LDX_INDEX_FILES);
        ldx_proto_put_text(ctx, &state->entry, 1, file->name);
        ldx_proto_put_integer(ctx, &state->entry, 2, file->size);
        ldx_proto_end(ctx, &state->entry, message);
    }
    return LDX_OK;
}

/* A scalar index's version tells only its kind of id, and must be the same in all its segments. */
static ldx_status choose_version(ldx_context *ctx, commit *state, const ldx_segment_record *record,
                                 uint32_t *version) {
    const ldx_lance_manifest *manifest = state->catalog->manifest;
    *version = record->details_version;
    if (ldx_lance_index_type_named(record->type)->is_vector)
        return LDX_OK;
    uint32_t for_row_ids = ldx_lance_row_id_version(manifest, record);
    bool is_new = state->model == record && record->details.size == 0;
    *version = is_new ? for_row_ids : state->model->details_version;
    bool by_address = ldx_lance_holds_addresses(manifest, record);
    if (by_address != ldx_lance_holds_addresses(manifest, state->model))
        return ldx_fail(
            ctx, LDX_INVALID,
            "segment %s holds row %s, unlike others of index '%s', and Lance cannot mix "
            "them; build it again with lakedex",
            record->id, by_address ? "addresses" : "ids", (const char *)state->name.data);
    if (by_address && ldx_lance_has_flag(manifest, LDX_LANCE_STABLE_ROW_IDS)) {
        *version = LDX_MAX(*version, for_row_ids + 1);
        state->writer_flags |= (uint64_t)1 << ADDRESS_INDEX_FLAG;
    }
    return LDX_OK;
}

static ldx_status add_entry(ldx_context *ctx, commit *state, const ldx_segment_record *record) {
    ldx_uuid uuid;
    if (strlen(record->id) != LDX_UUID_TEXT_SIZE - 1 || !ldx_uuid_parse(record->id, &uuid))
        return ldx_fail(ctx, LDX_INVALID, "the segment id '%s' is not a UUID", record->id);
    LDX_TRY(claim_fragments(ctx, state, record, true));
    uint32_t version;
    LDX_TRY(choose_version(ctx, state, record, &version));
    ldx_buffer *entry = &state->entry;
    entry->size = 0;
    ldx_lance_put_segment_id(ctx, &uuid, entry);
    ldx_proto_put_integer(ctx, entry, LDX_INDEX_FIELDS, (uint64_t)record->column_id);
    ldx_proto_put_bytes(ctx, entry, LDX_INDEX_NAME, ldx_buffer_bytes(&state->name));
    ldx_proto_put_integer(ctx, entry, LDX_INDEX_DATASET_VERSION, (uint64_t)record->built_from);
    LDX_TRY(put_bitmap(ctx, state, record));
    size_t part = ldx_proto_begin(ctx, entry, LDX_INDEX_DETAILS);
    LDX_TRY(ldx_lance_write_details(ctx, state->catalog, record, entry));
    ldx_proto_end(ctx, entry, part);
    ldx_proto_put_integer(ctx, entry, LDX_INDEX_VERSION, version);
    ldx_proto_put_integer(ctx, entry, LDX_INDEX_CREATED_AT, (uint64_t)state->millis);
    LDX_TRY(put_files(ctx, state, record));
    LDX_TRY(ldx_buffer_status(ctx, entry));
    ldx_proto_put_bytes(ctx, &state->section, 1, ldx_buffer_bytes(entry));
    ldx_proto_put_bytes(ctx, &state->operation, NEW_INDICES, ldx_buffer_bytes(entry));
    return LDX_OK;
}

static ldx_status add_entries(ldx_context *ctx, commit *state) {
    const ldx_change *change = state->change;
    if (change->added_count == 0)
        return LDX_OK;
    LDX_TRY(choose_name(ctx, state, change->added[0]));
    const ldx_catalog *catalog = &state->catalog->base;
    for (size_t i = 0; i < catalog->segment_count; i++) {
        const ldx_segment_record *record = &catalog->segments[i];
        if (stays(state, record->id) && strcmp(record->name, (const char *)state->name.data) == 0)
            LDX_TRY(claim_fragments(ctx, state, record, false));
    }
    for (size_t i = 0; i < change->added_count; i++)
        LDX_TRY(add_entry(ctx, state, change->added[i]));
    return LDX_OK;
}

static ldx_status check_mem_wal_keeps(ldx_context *ctx, const commit *state,
                                      const ldx_segment_record *removed) {
    const ldx_change *change = state->change;
    bool is_needed;
    LDX_TRY(ldx_lance_mem_wal_needs(ctx, state->mem_wal, removed->name, &is_needed));
    if (!is_needed || json_object_get(state->names, removed->name) ||
        (change->added_count > 0 && ldx_bytes_are(ldx_buffer_bytes(&state->name), removed->name) &&
         ldx_lance_types_are_alike(change->added[0]->type, removed->type)))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the table's MemWAL maintains the index '%s', and its writers would fail "
                    "without it; take it out of maintained_indexes with Lance first",
                    removed->name);
}

static ldx_status add_mem_wal(ldx_context *ctx, commit *state) {
    const ldx_change *change = state->change;
    for (size_t i = 0; i < change->removed_count; i++) {
        LDX_TRY(check_mem_wal_keeps(ctx, state, change->removed[i]));
        LDX_TRY(ldx_json_set(ctx, state->changed, change->removed[i]->name, json_true()));
    }
    if (change->added_count > 0)
        LDX_TRY(ldx_json_set(ctx, state->changed, (const char *)state->name.data, json_true()));
    return ldx_lance_mem_wal_put(ctx, state->mem_wal, state->changed,
                                 state->catalog->manifest->version + 1, &state->section);
}

static ldx_status describe_transaction(ldx_context *ctx, commit *state) {
    LDX_TRY(ldx_buffer_status(ctx, &state->section));
    LDX_TRY(ldx_buffer_status(ctx, &state->operation));
    const ldx_lance_manifest *manifest = state->catalog->manifest;
    ldx_buffer *out = &state->transaction;
    ldx_proto_put_integer(ctx, out, READ_VERSION, (uint64_t)manifest->version);
    ldx_proto_put_text(ctx, out, TRANSACTION_UUID, state->uuid);
    ldx_proto_put_bytes(ctx, out, CREATE_INDEX, ldx_buffer_bytes(&state->operation));
    LDX_TRY(ldx_buffer_status(ctx, out));
    if (ldx_lance_has_flag(manifest, LDX_LANCE_NO_TRANSACTION_FILE))
        return LDX_OK;
    state->transaction_path = ldx_format(ctx, "%s/" LDX_LANCE_TRANSACTIONS "/%" PRId64 "-%s.txn",
                                         manifest->home.root, manifest->version, state->uuid);
    return state->transaction_path ? LDX_OK : LDX_NO_MEMORY;
}

static bool belongs_to_version(uint32_t field) {
    switch (field) {
    case LDX_MANIFEST_VERSION:
    case LDX_MANIFEST_AUXILIARY_DATA:
    case LDX_MANIFEST_INDEX_SECTION:
    case LDX_MANIFEST_TIMESTAMP:
    case LDX_MANIFEST_TAG:
    case LDX_MANIFEST_WRITER_FLAGS:
    case LDX_MANIFEST_TRANSACTION_FILE:
    case LDX_MANIFEST_WRITER_VERSION:
    case LDX_MANIFEST_OLD_TRANSACTION_SECTION:
    case LDX_MANIFEST_TRANSACTION_SECTION:
        return true;
    default:
        return false;
    }
}

static void put_manifest(ldx_context *ctx, commit *state, uint64_t transaction_offset) {
    const ldx_lance_manifest *manifest = state->catalog->manifest;
    ldx_buffer *out = &state->manifest;
    ldx_cursor fields = ldx_proto_fields(&manifest->message);
    for (ldx_proto_field field; ldx_proto_next(&fields, &field);)
        if (!belongs_to_version(field.number))
            ldx_buffer_put(ctx, out, field.whole.data, field.whole.size);
    ldx_proto_put_integer(ctx, out, LDX_MANIFEST_VERSION, (uint64_t)manifest->version + 1);
    ldx_proto_put_integer(ctx, out, LDX_MANIFEST_WRITER_FLAGS, state->writer_flags);
    ldx_proto_put_integer(ctx, out, LDX_MANIFEST_INDEX_SECTION, 0);
    ldx_proto_put_integer(ctx, out, LDX_MANIFEST_TRANSACTION_SECTION, transaction_offset);
    if (state->transaction_path)
        ldx_proto_put_text(ctx, out, LDX_MANIFEST_TRANSACTION_FILE,
                           strrchr(state->transaction_path, '/') + 1);
    size_t part = ldx_proto_begin(ctx, out, LDX_MANIFEST_TIMESTAMP);
    ldx_proto_put_integer(ctx, out, 1, (uint64_t)(state->millis / 1000));
    ldx_proto_put_integer(ctx, out, 2, (uint64_t)(state->millis % 1000 * 1000000));
    ldx_proto_end(ctx, out, part);
    /* Under the name "lance", a low version would have stock Lance recompute every coverage. */
    part = ldx_proto_begin(ctx, out, LDX_MANIFEST_WRITER_VERSION);
    ldx_proto_put_text(ctx, out, 1, "lakedex");
    ldx_proto_put_text(ctx, out, 2, LDX_VERSION);
    ldx_proto_end(ctx, out, part);
}

static ldx_status frame_manifest(ldx_context *ctx, commit *state) {
    ldx_buffer *out = &state->manifest;
    ldx_buffer_put_le(ctx, out, state->section.size, 4);
    ldx_buffer_put(ctx, out, state->section.data, state->section.size);
    size_t transaction_offset = out->size;
    ldx_buffer_put_le(ctx, out, state->transaction.size, 4);
    ldx_buffer_put(ctx, out, state->transaction.data, state->transaction.size);
    size_t manifest_offset = out->size;
    ldx_buffer_put_le(ctx, out, 0, 4);
    put_manifest(ctx, state, transaction_offset);
    uint32_t size = (uint32_t)(out->size - manifest_offset - 4);
    ldx_buffer_put_le(ctx, out, manifest_offset, 8);
    ldx_buffer_put_le(ctx, out, 0, 2);
    ldx_buffer_put_le(ctx, out, 2, 2);
    ldx_buffer_put(ctx, out, LDX_LANCE_MAGIC, 4);
    LDX_TRY(ldx_buffer_status(ctx, out));
    memcpy(out->data + manifest_offset, &size, sizeof size);
    return LDX_OK;
}

/* The next version's name is free also once that version has been cleaned up. */
static ldx_status check_still_newest(ldx_context *ctx, const ldx_lance_manifest *manifest) {
    ldx_lance_listing listing = {0};
    LDX_TRY(ldx_lance_list_committed_versions(ctx, manifest->home.store, manifest->home.root,
                                              &listing));
    if (listing.newest != manifest->version)
        return ldx_fail(ctx, LDX_CONFLICT,
                        "another writer moved the table from version %" PRId64 " to %" PRId64,
                        manifest->version, listing.newest);
    return LDX_OK;
}

static ldx_status attempt(ldx_context *ctx, commit *state) {
    const ldx_lance_manifest *manifest = state->catalog->manifest;
    LDX_TRY(ldx_lance_check_writable(ctx, manifest));
    LDX_TRY(check_still_newest(ctx, manifest));
    LDX_TRY(ldx_lance_mem_wal_find(ctx, manifest, &state->mem_wal));
    LDX_TRY(keep_entries(ctx, state));
    LDX_TRY(add_entries(ctx, state));
    if (state->mem_wal.data)
        LDX_TRY(add_mem_wal(ctx, state));
    LDX_TRY(describe_transaction(ctx, state));
    LDX_TRY(frame_manifest(ctx, state));
    state->manifest_path = ldx_lance_manifest_path(ctx, &manifest->home, manifest->version + 1);
    if (!state->manifest_path)
        return LDX_NO_MEMORY;
    ldx_store *store = manifest->home.store;
    if (state->transaction_path)
        LDX_TRY(ldx_store_put(ctx, store, state->transaction_path,
                              ldx_buffer_bytes(&state->transaction)));
    ldx_status status = ldx_store_put_if_absent(ctx, store, state->manifest_path,
                                                ldx_buffer_bytes(&state->manifest));
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    if (status == LDX_CONFLICT && state->transaction_path)
        ldx_store_remove(&cleanup, store, state->transaction_path);
    return status;
}

ldx_status ldx_lance_publish(ldx_context *ctx, ldx_catalog *base, const ldx_change *change,
                             const ldx_uuid *uuid) {
    const ldx_lance_catalog *catalog = (const ldx_lance_catalog *)base;
    commit state = {.catalog = catalog,
                    .change = change,
                    .millis = ldx_clock_unix_millis(),
                    .removed = json_object(),
                    .names = json_object(),
                    .changed = json_object(),
                    .fragments = json_object(),
                    .writer_flags = catalog->manifest->message.integers[LDX_MANIFEST_WRITER_FLAGS] &
                                    ~((uint64_t)1 << ADDRESS_INDEX_FLAG)};
    ldx_uuid_format(uuid, state.uuid);
    ldx_status status = attempt(ctx, &state);
    json_decref(state.removed);
    json_decref(state.names);
    json_decref(state.changed);
    json_decref(state.fragments);
    ldx_buffer *buffers[] = {&state.name,      &state.entry,       &state.section,
                             &state.operation, &state.transaction, &state.manifest};
    for (size_t i = 0; i < LDX_COUNT_OF(buffers); i++)
        ldx_buffer_release(buffers[i]);
    ldx_roaring_writer_release(&state.bitmap);
    ldx_free(state.transaction_path);
    ldx_free(state.manifest_path);
    return status;
}
