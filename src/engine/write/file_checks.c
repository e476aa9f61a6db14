/* Sizes cost a look at each file, and checksums a reading of it. */
#include "engine/write/file_checks.h"

ldx_status ldx_files_check_sizes(ldx_context *ctx, const ldx_file_set *files) {
    for (size_t at = 0; at < ldx_file_set_count(files); at++) {
        const ldx_file *file = ldx_file_set_at(files, at);
        ldx_entry entry;
        ldx_status status = ldx_store_stat(ctx, files->store, file->path, &entry);
        if (status == LDX_NOT_FOUND)
            return ldx_fail(ctx, status, "the index file %s is missing", file->path);
        LDX_TRY(status);
        if (entry.size != file->size)
            return ldx_fail(
                ctx, LDX_BAD_DATA,
                "the index file %s is too %s: its size is %" PRIu64 " bytes, not %" PRIu64,
                file->path, entry.size < file->size ? "short" : "long", entry.size, file->size);
    }
    return LDX_OK;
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
