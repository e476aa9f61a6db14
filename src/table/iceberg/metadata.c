/* Finds a table's current metadata file. A file vN is committed by being given that name. A file
 * NNNNN-UUID is written first and then offered to a catalog, so only that knows if it counts. */
#include "base/call.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/spelling.h"
#include "base/text.h"
#include "format/compression.h"
#include "table/iceberg/table.h"
#include "table/rest/rest.h"

#include <stdlib.h>

enum { MOST_METADATA_BYTES = 256 << 20, NEWEST_FORMAT = 3, MOST_DIGITS = 18, MOST_HINT = 256 };

static const char FOLDER[] = "/metadata", HINT[] = "version-hint.text";
static const char REMEDY[] =
    "open the table by its name with --catalog, or give the path of its current "
    "metadata file";

typedef struct candidate {
    const char *name;
    int64_t number, modified_nanos;
    bool is_committed;
} candidate;

typedef struct listing {
    ldx_arena arena;
    ldx_buffer candidates;
    bool has_hint;
} listing;

/* The length of a metadata file's name without its suffix; 0 for another file. */
static size_t stem_size(const char *name) {
    static const char *const suffixes[] = {".gz.metadata.json", ".metadata.json",
                                           ".metadata.json.gz"};
    for (size_t i = 0; i < LDX_COUNT_OF(suffixes); i++)
        if (ldx_ends_with(name, suffixes[i]))
            return strlen(name) - strlen(suffixes[i]);
    return 0;
}

static bool parse_name(const ldx_entry *entry, candidate *file) {
    const char *name = entry->name;
    *file = (candidate){.modified_nanos = entry->modified_nanos, .is_committed = name[0] == 'v'};
    size_t stem = stem_size(name), digits = strspn(name + file->is_committed, "0123456789");
    /* A bare UUID is the name of a vN before its commit. */
    if (entry->is_folder || stem == 0 || digits == 0 || digits > MOST_DIGITS ||
        (stem == LDX_UUID_TEXT_SIZE - 1 && ldx_uuid_parse(name, &(ldx_uuid){0})))
        return false;
    file->number = strtoll(name + file->is_committed, NULL, 10);
    return file->is_committed ? stem == digits + 1 : name[digits] == '-';
}

static ldx_status stop_at_first(ldx_context *ctx, void *found, const ldx_entry *entry) {
    (void)ctx;
    *(bool *)found = parse_name(entry, &(candidate){0});
    return *(bool *)found ? LDX_CANCELLED : LDX_OK;
}

void ldx_iceberg_expect(ldx_context *ctx, const ldx_table_address *address) {
    if (stem_size(ldx_last_name(address->path)) == 0)
        ldx_store_expect(ctx, address->store, LDX_ASK_LIST, "%s%s", address->path, FOLDER);
}

ldx_status ldx_iceberg_detect(ldx_context *ctx, const ldx_table_address *address, bool *found) {
    if (stem_size(ldx_last_name(address->path)) > 0)
        return ldx_store_exists(ctx, address->store, address->path, found);
    char *folder = ldx_format(ctx, "%s%s", address->path, FOLDER);
    ldx_status status =
        folder ? ldx_store_list(ctx, address->store, folder, stop_at_first, found) : LDX_NO_MEMORY;
    ldx_free(folder);
    return *found ? LDX_OK : status;
}

static ldx_status add_candidate(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    listing *listed = payload;
    candidate file;
    listed->has_hint |= strcmp(entry->name, HINT) == 0 && entry->size < MOST_HINT;
    if (!parse_name(entry, &file))
        return LDX_OK;
    file.name = ldx_arena_strdup(ctx, &listed->arena, entry->name);
    return file.name ? ldx_buffer_append(ctx, &listed->candidates, &file, sizeof file)
                     : LDX_NO_MEMORY;
}

static ldx_status read_json(ldx_context *ctx, ldx_store *store, const char *path, json_t **json) {
    ldx_buffer stored = {0}, text = {0};
    ldx_compressor compressor = {0};
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    ldx_status status =
        ldx_reader_size(reader) <= MOST_METADATA_BYTES
            ? ldx_reader_load(ctx, reader, 0, ldx_reader_size(reader), &stored)
            : ldx_fail(ctx, LDX_UNSUPPORTED, "it passes the limit of %d MiB; expire snapshots",
                       MOST_METADATA_BYTES >> 20);
    bool is_gzip = status == LDX_OK && stored.size > 2 && memcmp(stored.data, "\x1F\x8B", 2) == 0;
    if (is_gzip)
        status = ldx_decompress_append(ctx, &compressor, LDX_COMPRESSION_GZIP,
                                       ldx_buffer_bytes(&stored), MOST_METADATA_BYTES, &text);
    if (status == LDX_OK)
        status =
            ldx_json_parse_with_nuls(ctx, ldx_buffer_bytes(is_gzip ? &text : &stored), "it", json);
    ldx_reader_close(reader);
    ldx_compressor_release(&compressor);
    ldx_buffer_release(&stored);
    ldx_buffer_release(&text);
    return ldx_failed_in(ctx, status, "%s", path);
}

/* ---- The choice among a folder's files ---- */

typedef struct choice {
    const candidate *last;   /* the highest of its naming scheme */
    const candidate *rival;  /* another with its number */
    const candidate *newest; /* by time */
    bool is_certain;
} choice;

/* A table may have moved from one naming scheme to the other, which starts counting anew. */
static choice choose(const listing *listed) {
    const candidate *files = LDX_BUFFER_ITEMS(&listed->candidates, const candidate);
    const candidate *end = files + LDX_BUFFER_COUNT(&listed->candidates, candidate);
    choice made = {.newest = files, .is_certain = true};
    for (const candidate *file = files; file < end; file++) {
        made.is_certain &= file->is_committed;
        if (file->modified_nanos > made.newest->modified_nanos)
            made.newest = file;
    }
    made.last = made.newest;
    for (const candidate *file = files; file < end; file++)
        if (file->is_committed == made.last->is_committed && file->number > made.last->number)
            made.last = file;
    for (const candidate *file = files; file < end; file++)
        if (file != made.last && file->is_committed == made.last->is_committed &&
            file->number == made.last->number)
            made.rival = file;
    return made;
}

/* A hint is written after the commit, so it vouches for its file but may lag behind. */
static ldx_status apply_hint(ldx_context *ctx, ldx_store *store, const char *folder,
                             listing *listed, choice *made) {
    const char *path = ldx_arena_format(ctx, &listed->arena, "%s/%s", folder, HINT);
    ldx_buffer text = {0};
    ldx_status status = path ? ldx_store_get(ctx, store, path, &text) : LDX_NO_MEMORY;
    char *hint =
        status == LDX_OK ? ldx_arena_copy(ctx, &listed->arena, text.data, text.size) : NULL;
    ldx_buffer_release(&text);
    if (!hint)
        return status == LDX_OK ? LDX_NO_MEMORY : status == LDX_NOT_FOUND ? LDX_OK : status;
    hint[strcspn(hint, " \r\n")] = '\0';
    size_t size = stem_size(hint) ? stem_size(hint) : strlen(hint);
    const candidate *files = LDX_BUFFER_ITEMS(&listed->candidates, const candidate);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&listed->candidates, candidate); i++)
        if (files[i].number == made->last->number && stem_size(files[i].name) == size &&
            strncmp(files[i].name, hint, size) == 0)
            *made = (choice){.last = &files[i], .newest = &files[i], .is_certain = true};
    return LDX_OK;
}

static ldx_status refuse_guess(ldx_context *ctx, const char *folder, const char *one,
                               const char *other) {
    return ldx_fail(ctx, LDX_INVALID, "either %s or %s in %s may be the table's current state; %s",
                    one, other, folder, LDX_SPELL(ctx, REMEDY));
}

/* Dropping a table may leave its files, and one that is made in its place counts from 0 again. */
static ldx_status check_one_table(ldx_context *ctx, const ldx_iceberg_table *table,
                                  const char *folder, const choice *made) {
    if (made->newest->modified_nanos == made->last->modified_nanos)
        return LDX_OK;
    char *path = ldx_format(ctx, "%s/%s", folder, made->newest->name);
    json_t *other = NULL;
    ldx_status status = path ? read_json(ctx, table->base.base.store, path, &other) : LDX_NO_MEMORY;
    if (status == LDX_OK && !ldx_same_text(ldx_iceberg_text(other, "table-uuid"),
                                           ldx_iceberg_text(table->metadata, "table-uuid")))
        status = refuse_guess(ctx, folder, made->last->name, made->newest->name);
    json_decref(other);
    ldx_free(path);
    return status;
}

static ldx_status read_listed(ldx_context *ctx, const ldx_table_address *address, listing *listed,
                              ldx_iceberg_table *table) {
    const char *folder = ldx_arena_format(ctx, &listed->arena, "%s%s", address->path, FOLDER);
    LDX_TRY(folder ? ldx_store_list(ctx, address->store, folder, add_candidate, listed)
                   : LDX_NO_MEMORY);
    if (listed->candidates.size == 0)
        return ldx_fail(ctx, LDX_NOT_FOUND, "%s has no metadata file", folder);
    choice made = choose(listed);
    if (!made.is_certain && listed->has_hint)
        LDX_TRY(apply_hint(ctx, address->store, folder, listed, &made));
    if (made.rival)
        return refuse_guess(ctx, folder, made.last->name, made.rival->name);
    table->metadata_path =
        ldx_arena_format(ctx, &table->base.arena, "%s/%s", folder, made.last->name);
    LDX_TRY(table->metadata_path
                ? read_json(ctx, address->store, table->metadata_path, &table->metadata)
                : LDX_NO_MEMORY);
    const ldx_iceberg_table *previous = (const ldx_iceberg_table *)address->previous;
    bool goes_on = previous && !ldx_same_text(previous->metadata_path, table->metadata_path) &&
                   ldx_same_text(previous->base.base.table_id,
                                 ldx_iceberg_text(table->metadata, "table-uuid"));
    if (!goes_on)
        LDX_TRY(check_one_table(ctx, table, folder, &made));
    bool is_known = address->by_number ||
                    (previous && ldx_same_text(previous->metadata_path, table->metadata_path));
    if (!made.is_certain && !is_known)
        ldx_warn(ctx,
                 "reading %s, the table's last metadata file, which may be of a commit that its "
                 "catalog did not accept; to be sure, %s",
                 table->metadata_path, LDX_SPELL(ctx, REMEDY));
    return LDX_OK;
}

/* ---- The table's place ---- */

static ldx_status read_location(ldx_context *ctx, ldx_iceberg_table *table) {
    const char *given = ldx_iceberg_text(table->metadata, "location");
    if (!given)
        return ldx_fail(ctx, LDX_BAD_DATA, "it does not give the table's location");
    ldx_buffer name = {0};
    ldx_status status = ldx_file_name_of_uri(ctx, NULL, ldx_bytes_of(given), &name);
    while (name.size > 1 && name.data[name.size - 1] == '/')
        name.size--;
    if (status == LDX_OK)
        table->location = ldx_arena_copy(ctx, &table->base.arena, name.data, name.size);
    ldx_buffer_release(&name);
    return status == LDX_OK && !table->location ? LDX_NO_MEMORY : status;
}

/* A metadata file in its usual folder tells where the table is now, also if that was copied. */
static ldx_status find_root(ldx_context *ctx, ldx_iceberg_table *table) {
    ldx_snapshot *base = &table->base.base;
    char *root = ldx_arena_strdup(ctx, &table->base.arena, table->metadata_path);
    if (!root)
        return LDX_NO_MEMORY;
    base->path = base->uri = table->metadata_path;
    root[ldx_last_name(root) - root - 1] = '\0';
    const json_t *properties = json_object_get(table->metadata, "properties");
    if (ldx_ends_with(root, FOLDER) && !json_object_get(properties, "write.metadata.path")) {
        root[strlen(root) - strlen(FOLDER)] = '\0';
        base->path = root;
        return LDX_OK;
    }
    char *path;
    LDX_TRY(ldx_file_table_path(ctx, &table->base, table->location, &path));
    base->path = ldx_arena_strdup(ctx, &table->base.arena, path);
    ldx_free(path);
    return base->path ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_head(ldx_context *ctx, ldx_iceberg_table *table) {
    int64_t format = ldx_iceberg_integer(table->metadata, "format-version", 0);
    if (format < 1 || json_object_get(table->metadata, "view-uuid"))
        return ldx_fail(ctx, LDX_BAD_DATA, "it is not the metadata of an Iceberg table");
    if (format > NEWEST_FORMAT)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it is of Iceberg format version %" PRId64 ", and lakedex reads up to %d",
                        format, NEWEST_FORMAT);
    table->base.base.table_id = ldx_iceberg_text(table->metadata, "table-uuid");
    LDX_TRY(read_location(ctx, table));
    return table->base.base.path ? LDX_OK : find_root(ctx, table);
}

ldx_status ldx_iceberg_read_metadata(ldx_context *ctx, const ldx_table_address *address,
                                     ldx_iceberg_table *table) {
    const char *path = ldx_arena_strdup(ctx, &table->base.arena, address->path);
    if (!path)
        return LDX_NO_MEMORY;
    if (address->rest) {
        json_t *reply = address->rest->reply;
        const char *file = ldx_iceberg_text(reply, "metadata-location");
        table->base.base.path = path;
        table->metadata_path = file ? file : address->rest->name;
        table->metadata = json_incref(json_object_get(reply, "metadata"));
    } else if (stem_size(ldx_last_name(path)) > 0) {
        table->metadata_path = path;
        LDX_TRY(read_json(ctx, address->store, path, &table->metadata));
    } else {
        listing listed = {0};
        table->base.base.path = path;
        ldx_status status = read_listed(ctx, address, &listed, table);
        ldx_buffer_release(&listed.candidates);
        ldx_arena_release(&listed.arena);
        LDX_TRY(status);
    }
    return ldx_failed_in(ctx, read_head(ctx, table), "%s", table->metadata_path);
}
