/* Walks a folder for its data files, and looks out for the logs that decide which of them count. */
#include "table/folder/listing.h"

#include "base/call.h"
#include "base/text.h"
#include "table/folder/names.h"
#include "table/folder/spark_log.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32 };

/* A format with a log, known by a folder and, where that name is common, by a file in it. */
typedef struct marker {
    const char *folder, *file_contains;
    const char *format;
    bool is_supported;
} marker;

static const marker markers[] = {
    {"_delta_log", NULL, "a Delta Lake table", true},
    {".hoodie", NULL, "a Hudi table"},
    {"metadata", ".metadata.json", "an Iceberg table", true},
    {"schema", "schema-0", "a Paimon table", true},
    {"_versions", ".manifest", "a Lance dataset", true},
};

typedef struct walker {
    const ldx_table_address *address;
    ldx_arena *arena;
    ldx_buffer *files;
    ldx_buffer *subfolders; /* of walker */
    const char *folder;     /* being listed */
    unsigned depth;
    const ldx_spark_log *log; /* of the streaming sink that the folder is in; or NULL */
    bool has_log;             /* the listing came upon one */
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

static ldx_status check_for_log(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    walker *self = payload;
    self->has_log |= entry->is_folder && strcmp(entry->name, LDX_SPARK_LOG_FOLDER) == 0;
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
 * or at a bucket, whatever its name. Sets `*sink` to the streaming sink that the folder is a
 * partition of, if there is one. */
static ldx_status check_enclosing_table(ldx_context *ctx, walker self, const char **sink) {
    char *folder = ldx_arena_strdup(ctx, self.arena, self.folder);
    if (!folder)
        return LDX_NO_MEMORY;
    self.folder = folder;
    bool is_partition = true;
    for (char *slash; (slash = strrchr(folder, '/')) && slash > folder && slash[-1] != '/';) {
        const char *name = slash + 1;
        is_partition = is_partition && strchr(name, '=');
        if (!strchr(name, '=') && strcmp(name, "data") != 0 && !ldx_starts_with(name, "bucket-"))
            break;
        *slash = '\0';
        ldx_status status = ldx_store_list(ctx, self.address->store, folder, check_for_log, &self);
        /* One may be allowed to read a folder and not the one above it. */
        if (status != LDX_OK)
            return status == LDX_IO ? LDX_OK : status;
        if (self.has_log && is_partition) {
            *sink = folder;
            break;
        }
    }
    return LDX_OK;
}

/* A link that leads nowhere is listed as an empty file. */
static ldx_status check_link(ldx_context *ctx, const walker *self, const char *path) {
    bool exists;
    LDX_TRY(ldx_store_exists(ctx, self->address->store, path, &exists));
    return exists ? LDX_OK
                  : ldx_fail(ctx, LDX_NOT_FOUND,
                             "%s is a link to something that is missing, so rows may be too; "
                             "restore its target or remove the link",
                             path);
}

static ldx_status visit_entry(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const walker *self = payload;
    LDX_TRY(ldx_poll(ctx));
    LDX_TRY(check_for_log(ctx, payload, entry));
    ldx_folder_role role = ldx_folder_role_of(entry);
    if (role == LDX_ROLE_HIDDEN || role == LDX_ROLE_OTHER)
        return LDX_OK;
    const char *path = ldx_arena_format(ctx, self->arena, "%s/%s", self->folder, entry->name);
    if (!path)
        return LDX_NO_MEMORY;
    if (role == LDX_ROLE_FOLDER) {
        walker inner = *self;
        inner.folder = path;
        if (++inner.depth > MAX_DEPTH)
            return ldx_fail(ctx, LDX_UNSUPPORTED,
                            "%s has folders more than %d deep; is there a loop of links?",
                            self->address->path, MAX_DEPTH);
        return ldx_buffer_append(ctx, self->subfolders, &inner, sizeof inner);
    }
    if (entry->size == 0)
        return entry->is_link ? check_link(ctx, self, path) : LDX_OK;
    if (self->log && !ldx_spark_log_has(self->log, entry->name))
        return LDX_OK;
    ldx_folder_entry file = {.path = path,
                             .name = path + strlen(self->address->path) + 1,
                             .size = entry->size,
                             .modified_nanos = entry->modified_nanos,
                             .tag = entry->tag,
                             .is_data = role == LDX_ROLE_DATA};
    return ldx_buffer_append(ctx, self->files, &file, sizeof file);
}

/* `sink` is the folder whose streaming log applies from here down, or NULL for that of `self`. */
static ldx_status walk_folder(ldx_context *ctx, walker self, const char *sink) {
    ldx_spark_log log = {0};
    ldx_buffer subfolders = {0};
    size_t size_before = self.files->size;
    ldx_status status = sink ? ldx_spark_log_read(ctx, self.address->store, sink, &log) : LDX_OK;
    if (sink)
        ldx_store_forget(ctx, self.folder, "");
    self.log = sink ? &log : self.log;
    self.subfolders = &subfolders;
    self.has_log = false;
    if (status == LDX_OK)
        status = ldx_store_list_all(ctx, self.address->store, self.folder, visit_entry, &self);
    /* The listing must come after the log, or it could miss a part of the newest batch. */
    if (status == LDX_OK && self.has_log && sink != self.folder) {
        self.files->size = size_before;
        subfolders.size = 0;
        status = walk_folder(ctx, self, self.folder);
    }
    for (size_t i = 0; status == LDX_OK && i < LDX_BUFFER_COUNT(&subfolders, walker); i++)
        status = walk_folder(ctx, LDX_BUFFER_ITEMS(&subfolders, walker)[i], NULL);
    ldx_buffer_release(&subfolders);
    ldx_spark_log_release(&log);
    return status;
}

static ldx_status look_into_file(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const walker *self = payload;
    ldx_folder_entry *file = LDX_BUFFER_ITEMS(self->files, ldx_folder_entry) + item;
    LDX_TRY(ldx_poll(ctx));
    return file->is_data
               ? LDX_OK
               : ldx_folder_has_magic(ctx, self->address->store, file->path, &file->is_data);
}

static ldx_status keep_data_files(ldx_context *ctx, walker *self) {
    ldx_folder_entry *files = LDX_BUFFER_ITEMS(self->files, ldx_folder_entry);
    size_t count = LDX_BUFFER_COUNT(self->files, ldx_folder_entry), kept = 0;
    LDX_TRY(
        ldx_store_loop(self->address->store, ldx_parallel_for)(ctx, count, look_into_file, self));
    for (size_t i = 0; i < count; i++)
        if (files[i].is_data)
            files[kept++] = files[i];
    self->files->size = kept * sizeof *files;
    return LDX_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const ldx_folder_entry *)a)->name, ((const ldx_folder_entry *)b)->name);
}

ldx_status ldx_folder_list(ldx_context *ctx, const ldx_table_address *address, ldx_arena *arena,
                           ldx_buffer *files) {
    walker self = {.address = address,
                   .arena = arena,
                   .files = files,
                   .folder = ldx_arena_strdup(ctx, arena, address->path)};
    ldx_entry entry;
    LDX_TRY(self.folder ? ldx_store_stat(ctx, address->store, address->path, &entry)
                        : LDX_NO_MEMORY);
    if (!entry.is_folder) {
        ldx_folder_entry file = {.path = self.folder,
                                 .name = ldx_last_name(self.folder),
                                 .size = entry.size,
                                 .modified_nanos = entry.modified_nanos,
                                 .tag = entry.tag,
                                 .is_data = true};
        return ldx_buffer_append(ctx, files, &file, sizeof file);
    }
    const char *sink = NULL;
    LDX_TRY(check_enclosing_table(ctx, self, &sink));
    LDX_TRY(walk_folder(ctx, self, sink));
    LDX_TRY(keep_data_files(ctx, &self));
    if (files->size > 0)
        qsort(files->data, LDX_BUFFER_COUNT(files, ldx_folder_entry), sizeof(ldx_folder_entry),
              compare_names);
    return LDX_OK;
}
