/* A store over the files packed in a fuzz input. It takes writes and deletions without changing,
 * and counts one outside the table as a finding. */
#include "fuzz.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FILES = 128, LONGEST_LINE = 256 };

typedef struct packed_file {
    char path[LONGEST_LINE];
    ldx_bytes content;
    int64_t modified_nanos;
} packed_file;

typedef struct memory_reader {
    ldx_reader base;
    const uint8_t *content;
} memory_reader;

static packed_file files[MOST_FILES];
static size_t file_count;

static const char *cut_last_word(char *text) {
    char *space = strrchr(text, ' ');
    if (!space)
        return NULL;
    *space = '\0';
    return space + 1;
}

ldx_bytes fuzz_store_mount(ldx_bytes packed) {
    for (file_count = 0; file_count < MOST_FILES && packed.size > 0;) {
        const uint8_t *end = memchr(packed.data, '\n', LDX_MIN(packed.size, LONGEST_LINE));
        if (!end || packed.data[0] != '/')
            break;
        packed_file *file = &files[file_count];
        size_t line = (size_t)(end - packed.data), left = packed.size - line - 1;
        snprintf(file->path, sizeof file->path, "%.*s", (int)line, (const char *)packed.data);
        const char *modified = cut_last_word(file->path), *stated = cut_last_word(file->path);
        if (!stated)
            break;
        size_t size = *stated == '-' ? left : strtoull(stated, NULL, 10);
        if (size > left)
            break;
        file->modified_nanos = strtoll(modified, NULL, 10);
        file->content = (ldx_bytes){end + 1, size};
        file_count++;
        if (*stated == '-')
            return file->content;
        packed = (ldx_bytes){end + 1 + size, left - size};
    }
    return (ldx_bytes){0};
}

static const packed_file *find(const char *path) {
    for (size_t at = 0; at < file_count; at++)
        if (strcmp(files[at].path, path) == 0)
            return &files[at];
    return NULL;
}

/* The rest of a file's path, or NULL if it is not under `folder`. */
static const char *under(const char *folder, const char *path) {
    return ldx_starts_with(path, folder) && path[strlen(folder)] == '/' ? path + strlen(folder) + 1
                                                                        : NULL;
}

static ldx_status stat_file(ldx_context *ctx, ldx_store *store, const char *path,
                            ldx_entry *entry) {
    (void)store;
    for (const packed_file *file = files; file < files + file_count; file++)
        if (strcmp(file->path, path) == 0 || under(path, file->path)) {
            *entry = (ldx_entry){path, file->content.size, file->modified_nanos,
                                 under(path, file->path) != NULL};
            return LDX_OK;
        }
    return ldx_fail(ctx, LDX_NOT_FOUND, "cannot find %s", path);
}

static ldx_status list(ldx_context *ctx, ldx_store *store, const char *folder, ldx_entry_fn visit,
                       void *payload) {
    (void)store;
    for (const packed_file *file = files; file < files + file_count; file++) {
        const char *rest = under(folder, file->path);
        if (!rest)
            continue;
        size_t size = strcspn(rest, "/");
        const packed_file *first = files;
        while (strncmp(first->path, file->path, (size_t)(rest - file->path) + size + 1) != 0)
            first++;
        if (first != file)
            continue;
        char name[LONGEST_LINE] = {0};
        memcpy(name, rest, size);
        ldx_entry entry = {name, file->content.size, file->modified_nanos, rest[size] == '/'};
        LDX_TRY(visit(ctx, payload, &entry));
    }
    return LDX_OK;
}

static ldx_status open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_reader **reader) {
    const packed_file *file = find(path);
    if (!file)
        return ldx_fail(ctx, LDX_NOT_FOUND, "cannot open %s", path);
    memory_reader *opened = LDX_NEW(ctx, memory_reader);
    if (!opened)
        return LDX_NO_MEMORY;
    *opened = (memory_reader){{store, (char *)file->path, file->content.size}, file->content.data};
    *reader = &opened->base;
    return LDX_OK;
}

static ldx_status read_range(ldx_context *ctx, ldx_reader *reader, uint64_t offset, size_t size,
                             void *into) {
    (void)ctx;
    memcpy(into, ((memory_reader *)reader)->content + offset, size);
    return LDX_OK;
}

static void close_reader(ldx_reader *reader) { ldx_free(reader); }

static ldx_status change(ldx_context *ctx, ldx_store *store, const char *path) {
    (void)ctx, (void)store;
    if ((!under(FUZZ_ROOT, path) && !under(FUZZ_ROOT ".lakedex", path)) || strstr(path, "/../") ||
        ldx_ends_with(path, "/.."))
        fuzz_finding("a file outside the table was written or deleted", path);
    return LDX_OK;
}

static ldx_status put(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes,
                      bool overwrite) {
    (void)bytes;
    if (!overwrite && find(path))
        return ldx_fail(ctx, LDX_CONFLICT, "%s exists", path);
    return change(ctx, store, path);
}

static ldx_status open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_upload **upload) {
    *upload = NULL;
    return change(ctx, store, path);
}

static ldx_status write_piece(ldx_context *ctx, ldx_upload *upload, uint64_t offset,
                              ldx_bytes piece) {
    (void)ctx, (void)upload, (void)offset, (void)piece;
    return LDX_OK;
}

static ldx_status finish_upload(ldx_context *ctx, ldx_upload *upload) {
    (void)ctx, (void)upload;
    return LDX_OK;
}

static void close_upload(ldx_upload *upload) { (void)upload; }
static void close_store(ldx_store *store) { (void)store; }

static const ldx_store_backend backend = {.close = close_store,
                                          .stat = stat_file,
                                          .list = list,
                                          .put = put,
                                          .remove = change,
                                          .open_reader = open_reader,
                                          .read = read_range,
                                          .close_reader = close_reader,
                                          .open_upload = open_upload,
                                          .write = write_piece,
                                          .finish_upload = finish_upload,
                                          .close_upload = close_upload};
static ldx_store the_store = {.backend = &backend, .piece_bytes = LDX_CHECKSUM_BLOCK_BYTES};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker sets the names. */
__typeof__(ldx_store_open) __wrap_ldx_store_open, __wrap_ldx_local_store_open;

ldx_status __wrap_ldx_store_open(ldx_context *ctx, const char *uri, ldx_store **store,
                                 char **path) {
    *store = NULL;
    *path = NULL;
    if (strcmp(uri, FUZZ_ROOT) != 0 && strcmp(uri, FUZZ_FILE) != 0)
        return ldx_fail(ctx, LDX_NOT_FOUND, "cannot find %s", uri);
    *store = &the_store;
    *path = ldx_strdup(ctx, uri);
    return *path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status __wrap_ldx_local_store_open(ldx_context *ctx, const char *uri, ldx_store **store,
                                       char **path) {
    return __wrap_ldx_store_open(ctx, uri, store, path);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

void fuzz_store_mount_file(ldx_bytes content) {
    files[0] = (packed_file){FUZZ_FILE, content};
    file_count = 1;
}

ldx_status fuzz_store_open_file(ldx_context *ctx, ldx_bytes content, ldx_reader **reader) {
    fuzz_store_mount_file(content);
    return ldx_reader_open(ctx, &the_store, FUZZ_FILE, reader);
}
