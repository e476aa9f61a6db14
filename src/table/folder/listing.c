/* Follows Hadoop's convention that names starting with a dot or an underscore are not data. */
#include "table/folder/listing.h"

#include "base/call.h"
#include "base/text.h"
#include "table/sidecar/folders.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_DEPTH = 32 };

/* A format with a log, known by a folder and, where that name is common, by a file in it. */
typedef struct marker {
    const char *folder, *file_contains;
    const char *format;
    bool is_supported;
} marker;

static const marker markers[] = {
    {"_delta_log", NULL, "a Delta Lake table"},
    {".hoodie", NULL, "a Hudi table"},
    {"metadata", ".metadata.json", "an Iceberg table"},
    {"schema", "schema-0", "a Paimon table", true},
    {"_versions", ".manifest", "a Lance dataset", true},
};

typedef struct walker {
    const ldx_table_address *address;
    ldx_arena *arena;
    ldx_buffer *files;
    const char *folder; /* being listed */
    unsigned depth;
} walker;

typedef struct name_search {
    const char *part;
    bool found;
} name_search;

static ldx_status match_name(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    (void)ctx;
    name_search *search = payload;
    search->found |= strstr(entry->name, search->part) != NULL;
    return LDX_OK;
}

static ldx_status refuse_marker(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const walker *self = payload;
    const marker *sign = markers;
    while (sign < markers + LDX_COUNT_OF(markers) && strcmp(sign->folder, entry->name) != 0)
        sign++;
    if (sign == markers + LDX_COUNT_OF(markers) || !entry->is_folder)
        return LDX_OK;
    name_search search = {sign->file_contains, !sign->file_contains};
    const char *path = ldx_arena_format(ctx, self->arena, "%s/%s", self->folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    if (!search.found)
        LDX_TRY(ldx_store_list(ctx, self->address->store, path, match_name, &search));
    if (!search.found)
        return LDX_OK;
    if (sign->is_supported)
        return ldx_fail(ctx, LDX_INVALID, "%s is not a table, but %s is %s; open that",
                        self->address->path, self->folder, sign->format);
    return ldx_fail(
        ctx, LDX_UNSUPPORTED,
        "%s is %s, which is not supported: as a Parquet folder it would show deleted and "
        "replaced rows; export its current rows to a new folder",
        self->folder, sign->format);
}

/* The data and partition folders of such a table hold dead files too. The way up ends at the root,
 * or at a bucket, whatever its name. */
static ldx_status refuse_enclosing_table(ldx_context *ctx, walker self) {
    char *folder = ldx_arena_strdup(ctx, self.arena, self.folder);
    if (!folder)
        return LDX_NO_MEMORY;
    self.folder = folder;
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder && slash[-1] != '/';) {
        const char *name = slash + 1;
        if (!strchr(name, '=') && strcmp(name, "data") != 0 && !ldx_starts_with(name, "bucket-"))
            break;
        *slash = '\0';
        ldx_status status = ldx_store_list(ctx, self.address->store, folder, refuse_marker, &self);
        /* One may be allowed to read a folder and not the one above it. */
        if (status != LDX_OK)
            return status == LDX_IO ? LDX_OK : status;
    }
    return LDX_OK;
}

static ldx_status has_magic(ldx_context *ctx, ldx_store *store, const char *path, bool *found) {
    char magic[4];
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    ldx_status status = ldx_reader_read(ctx, reader, 0, sizeof magic, magic);
    ldx_reader_close(reader);
    *found = status == LDX_OK && memcmp(magic, "PAR1", sizeof magic) == 0;
    return status == LDX_BAD_DATA ? LDX_OK : status;
}

static ldx_status walk(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const walker *self = payload;
    LDX_TRY(ldx_poll(ctx));
    LDX_TRY(refuse_marker(ctx, payload, entry));
    if (entry->is_folder && strcmp(entry->name, "_spark_metadata") == 0)
        ldx_warn(ctx,
                 "the log in %s/_spark_metadata is not read, so files that a failed batch left "
                 "count as data",
                 self->folder);
    bool is_partition = entry->is_folder && strchr(entry->name, '=');
    if (entry->name[0] == '.' ||
        (entry->is_folder && ldx_ends_with(entry->name, LDX_SIDECAR_SUFFIX)) ||
        (entry->name[0] == '_' && !is_partition) || (!entry->is_folder && entry->size == 0))
        return LDX_OK;
    const char *path = ldx_arena_format(ctx, self->arena, "%s/%s", self->folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    if (entry->is_folder) {
        walker inner = {self->address, self->arena, self->files, path, self->depth + 1};
        if (inner.depth > MAX_DEPTH)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "%s has folders more than %d deep; is there a loop of links?",
                            self->address->path, MAX_DEPTH);
        return ldx_store_list(ctx, self->address->store, path, walk, &inner);
    }
    const char *extension = strrchr(entry->name, '.');
    bool is_data =
        extension && (strcasecmp(extension, ".parquet") == 0 ||
                      strcasecmp(extension, ".parq") == 0 || strcasecmp(extension, ".pq") == 0);
    /* Hive and Trino give their files no extension, and Spark's Hive writer a counter for one. */
    if (!extension || ldx_starts_with(extension, ".c0"))
        LDX_TRY(has_magic(ctx, self->address->store, path, &is_data));
    ldx_folder_entry file = {path, path + strlen(self->address->path) + 1, entry->size,
                             entry->modified_nanos};
    return is_data ? ldx_buffer_append(ctx, self->files, &file, sizeof file) : LDX_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ldx_folder_entry *)a)->name, ((const ldx_folder_entry *)b)->name);
}

ldx_status ldx_folder_list(ldx_context *ctx, const ldx_table_address *address, ldx_arena *arena,
                           ldx_buffer *files) {
    walker self = {address, arena, files, ldx_arena_strdup(ctx, arena, address->path)};
    ldx_entry entry;
    LDX_TRY(self.folder ? ldx_store_stat(ctx, address->store, address->path, &entry)
                        : LDX_NO_MEMORY);
    if (!entry.is_folder) {
        ldx_folder_entry file = {self.folder, ldx_last_name(self.folder), entry.size,
                                 entry.modified_nanos};
        return ldx_buffer_append(ctx, files, &file, sizeof file);
    }
    LDX_TRY(refuse_enclosing_table(ctx, self));
    LDX_TRY(ldx_store_list(ctx, address->store, address->path, walk, &self));
    if (files->size > 0)
        qsort(files->data, LDX_BUFFER_COUNT(files, ldx_folder_entry), sizeof(ldx_folder_entry),
              compare_names);
    return LDX_OK;
}
