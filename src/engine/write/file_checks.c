/* Sizes cost a look at each file, and checksums a reading of it. */
#include "engine/write/file_checks.h"

static ldx_status check_size(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const ldx_file_set *files = payload;
    const ldx_file *file = ldx_file_set_at(files, item);
    ldx_entry entry;
    ldx_status status = ldx_store_stat(ctx, files->store, file->path, &entry);
    if (status == LDX_NOT_FOUND)
        return ldx_fail(ctx, status, "the index file %s is missing", file->path);
    if (status != LDX_OK || entry.size == file->size)
        return status;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "the index file %s is too %s: its size is %" PRIu64 " bytes, not %" PRIu64,
                    file->path, entry.size < file->size ? "short" : "long", entry.size, file->size);
}

ldx_status ldx_files_check_sizes(ldx_context *ctx, const ldx_file_set *files) {
    size_t count = ldx_file_set_count(files);
    return count == 0 ? LDX_OK
                      : ldx_store_loop(files->store, ldx_serial_for)(ctx, count, check_size,
                                                                     (void *)files);
}

ldx_status ldx_file_check_content(ldx_context *ctx, const ldx_file_set *files,
                                  const ldx_file *file) {
    ldx_reader *reader;
    LDX_TRY(ldx_file_set_open(ctx, files, file, &reader));
    uint64_t checksum = file->checksum;
    ldx_status status = file->has_checksum ? ldx_reader_checksum(ctx, reader, &checksum) : LDX_OK;
    ldx_reader_close(reader);
    if (status == LDX_OK && checksum != file->checksum)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s is damaged: it differs from its checksum",
                        file->path);
    return status;
}
