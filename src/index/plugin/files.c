/* The index store contract. A plugin names files and never sees a path. */
#include "index/plugin/files.h"

#include "format/arrow/ipc.h"

enum { MAX_NAME = 128 };

typedef struct created_file {
    char name[MAX_NAME + 1];
    ldx_writer *writer; /* NULL once finished */
} created_file;

static ldx_status copy_name(ldx_context *ctx, ldx_abi_view view, char name[MAX_NAME + 1]) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    size_t size = view.data ? LDX_MIN(view.size, MAX_NAME) : 0;
    memcpy(name, size ? view.data : "", size);
    name[size] = '\0';
    if (size > 0 && name[0] != '.' && strspn(name, allowed) == view.size)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "the file name '%s' could leave its segment; use up to %d letters, digits, "
                    "dots, dashes and underscores, with no dot first",
                    name, MAX_NAME);
}

static ldx_status create_file(ldx_context *ctx, ldx_plugin_files *files, ldx_abi_view name,
                              uint64_t *handle) {
    if (!files->writable || !handle)
        return ldx_fail(ctx, LDX_INVALID, "%s",
                        handle ? "a loaded segment cannot be written to" : "create was given NULL");
    created_file file = {0};
    LDX_TRY(copy_name(ctx, name, file.name));
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&files->created, created_file); at++)
        if (strcmp(LDX_BUFFER_ITEMS(&files->created, created_file)[at].name, file.name) == 0)
            return ldx_fail(ctx, LDX_INVALID, "the file '%s' is created twice", file.name);
    LDX_TRY(ldx_buffer_reserve(ctx, &files->created, sizeof file));
    LDX_TRY(ldx_file_set_create(ctx, files->set, file.name, &file.writer));
    *handle = LDX_BUFFER_COUNT(&files->created, created_file);
    return ldx_buffer_append(ctx, &files->created, &file, sizeof file);
}

static ldx_status find_created(ldx_context *ctx, ldx_plugin_files *files, uint64_t handle,
                               created_file **file) {
    created_file *all = LDX_BUFFER_ITEMS(&files->created, created_file);
    *file = handle < LDX_BUFFER_COUNT(&files->created, created_file) ? &all[handle] : NULL;
    if (*file && (*file)->writer)
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID, "file %" PRIu64 " is not open for writing", handle);
}

static ldx_status append_bytes(ldx_context *ctx, ldx_plugin_files *files, uint64_t handle,
                               ldx_abi_view bytes) {
    created_file *file;
    LDX_TRY(find_created(ctx, files, handle, &file));
    LDX_TRY(ldx_abi_view_check(ctx, bytes, 1, "the bytes to append"));
    return bytes.size ? ldx_writer_append(ctx, file->writer, bytes.data, bytes.size) : LDX_OK;
}

static ldx_status finish_file(ldx_context *ctx, ldx_plugin_files *files, uint64_t handle) {
    created_file *file;
    LDX_TRY(find_created(ctx, files, handle, &file));
    pthread_mutex_lock(&files->lock);
    ldx_status status =
        ldx_file_set_finish(ctx, files->writable, file->writer, (ldx_file){.name = file->name});
    pthread_mutex_unlock(&files->lock);
    ldx_writer_close(file->writer);
    file->writer = NULL;
    return status;
}

static ldx_status write_ipc(ldx_context *ctx, ldx_plugin_files *files, ldx_abi_view name,
                            ldx_abi_view ipc) {
    LDX_TRY(ldx_abi_view_check(ctx, ipc, 1, "the IPC bytes"));
    ldx_ipc_reader reader;
    ldx_status status = ldx_ipc_reader_init(ctx, &reader, (ldx_bytes){ipc.data, ipc.size});
    if (status == LDX_OK)
        status = ldx_ipc_check_types(ctx, &reader);
    ldx_ipc_reader_release(&reader);
    LDX_TRY(status);
    uint64_t handle = 0;
    LDX_TRY(create_file(ctx, files, name, &handle));
    LDX_TRY(append_bytes(ctx, files, handle, ipc));
    return finish_file(ctx, files, handle);
}

static ldx_status open_locked(ldx_context *ctx, ldx_plugin_files *files, const char *name,
                              ldx_reader **reader) {
    const ldx_file *file = ldx_file_set_find(files->set, name);
    if (!file)
        return ldx_fail(ctx, LDX_BAD_DATA, "the segment has no file named '%s'", name);
    size_t at = (size_t)(file - ldx_file_set_at(files->set, 0));
    while (LDX_BUFFER_COUNT(&files->readers, ldx_reader *) <= at)
        LDX_TRY(ldx_buffer_append(ctx, &files->readers, &(ldx_reader *){0}, sizeof(void *)));
    ldx_reader **kept = &LDX_BUFFER_ITEMS(&files->readers, ldx_reader *)[at];
    if (!*kept)
        LDX_TRY(ldx_file_set_open(ctx, files->set, file, kept));
    *reader = *kept;
    return LDX_OK;
}

static ldx_status find_reader(ldx_context *ctx, ldx_plugin_files *files, ldx_abi_view view,
                              const void *result, ldx_reader **reader) {
    char name[MAX_NAME + 1];
    LDX_TRY(copy_name(ctx, view, name));
    if (!result)
        return ldx_fail(ctx, LDX_INTERNAL, "a read of '%s' was given NULL", name);
    pthread_mutex_lock(&files->lock);
    ldx_status status = open_locked(ctx, files, name, reader);
    pthread_mutex_unlock(&files->lock);
    return status;
}

static ldx_status read_runs(ldx_context *ctx, ldx_plugin_files *files, ldx_abi_view name,
                            const ldx_abi_range *ranges, uint64_t count, char *into) {
    ldx_reader *reader = NULL;
    LDX_TRY(find_reader(ctx, files, name, ranges ? into : NULL, &reader));
    for (uint64_t at = 0; at < count;) {
        ldx_abi_range run = ranges[at++];
        while (at < count && ranges[at].first == run.first + run.count)
            run.count += ranges[at++].count;
        LDX_TRY(ldx_reader_read(ctx, reader, run.first, run.count, into));
        into += run.count;
    }
    return LDX_OK;
}

static ldx_status read_whole(ldx_context *ctx, ldx_plugin_files *files, ldx_abi_view name,
                             ldx_abi_bytes *bytes) {
    ldx_reader *reader = NULL;
    LDX_TRY(find_reader(ctx, files, name, bytes, &reader));
    ldx_buffer content = {0};
    ldx_status status = ldx_reader_load(ctx, reader, 0, ldx_reader_size(reader), &content);
    if (status == LDX_OK)
        *bytes = ldx_buffer_hand_over(&content);
    ldx_buffer_release(&content);
    return status;
}

/* The body of a method: `work` may use `ctx` and `files`. */
#define STORE_METHOD(work)                                                                         \
    ldx_plugin_files *files = self;                                                                \
    ldx_context *ctx = &(ldx_context){.runtime = files->runtime};                                  \
    return ldx_callback_end(ctx, work, files->fault, error)

static ldx_abi_status write_record_batches(void *self, ldx_abi_view name, ldx_abi_view ipc,
                                           ldx_abi_error *error) {
    STORE_METHOD(write_ipc(ctx, files, name, ipc));
}

static ldx_abi_status read_record_batches(void *self, ldx_abi_view name, ldx_abi_bytes *ipc,
                                          ldx_abi_error *error) {
    STORE_METHOD(read_whole(ctx, files, name, ipc));
}

static ldx_abi_status create(void *self, ldx_abi_view name, uint64_t *file, ldx_abi_error *error) {
    STORE_METHOD(create_file(ctx, files, name, file));
}

static ldx_abi_status append(void *self, uint64_t file, ldx_abi_view bytes, ldx_abi_error *error) {
    STORE_METHOD(append_bytes(ctx, files, file, bytes));
}

static ldx_abi_status finish(void *self, uint64_t file, ldx_abi_error *error) {
    STORE_METHOD(finish_file(ctx, files, file));
}

static ldx_abi_status read_ranges(void *self, ldx_abi_view name, const ldx_abi_range *ranges,
                                  uint64_t count, void *into, ldx_abi_error *error) {
    STORE_METHOD(count ? read_runs(ctx, files, name, ranges, count, into) : LDX_OK);
}

/* A failure here is no fault of the call: it is how a plugin asks whether a file exists. */
static ldx_abi_status file_size(void *self, ldx_abi_view name, uint64_t *size,
                                ldx_abi_error *error) {
    ldx_plugin_files *files = self;
    ldx_context ctx = {.runtime = files->runtime};
    ldx_reader *reader = NULL;
    ldx_status status = find_reader(&ctx, files, name, size, &reader);
    if (status == LDX_OK)
        *size = ldx_reader_size(reader);
    return ldx_callback_end(&ctx, status, files->writable ? NULL : files->fault, error);
}

void ldx_plugin_files_init(ldx_context *ctx, ldx_plugin_files *files, const ldx_file_set *set,
                           ldx_file_set *writable, ldx_fault *fault) {
    *files = (ldx_plugin_files){.store = {LDX_ABI_INIT(ldx_abi_store), .self = files,
                                          .write_record_batches = write_record_batches,
                                          .read_record_batches = read_record_batches,
                                          .create = create, .append = append, .finish = finish,
                                          .file_size = file_size, .read_ranges = read_ranges},
                                .runtime = ctx->runtime,
                                .set = set,
                                .writable = writable,
                                .fault = fault,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
}

ldx_status ldx_plugin_files_check_finished(ldx_context *ctx, const ldx_plugin_files *files) {
    const created_file *created = LDX_BUFFER_ITEMS(&files->created, const created_file);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&files->created, created_file); at++)
        if (created[at].writer)
            return ldx_fail(ctx, LDX_INTERNAL, "the file '%s' was not finished", created[at].name);
    return LDX_OK;
}

void ldx_plugin_files_release(ldx_plugin_files *files) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&files->created, created_file); at++)
        ldx_writer_close(LDX_BUFFER_ITEMS(&files->created, created_file)[at].writer);
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&files->readers, ldx_reader *); at++)
        ldx_reader_close(LDX_BUFFER_ITEMS(&files->readers, ldx_reader *)[at]);
    ldx_buffer_release(&files->created);
    ldx_buffer_release(&files->readers);
}
