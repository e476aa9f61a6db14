/* A hard link on a local disk, and an upload elsewhere. */
#include "store/copy.h"

#include "base/call.h"
#include "base/memory.h"

#include <errno.h>
#include <unistd.h>

enum { STEP_BYTES = 8 << 20 };

/* A put makes the folders and syncs them, which a link does not. */
static ldx_status touch_folder_of(ldx_context *ctx, ldx_store *store, const char *path) {
    char *marker = ldx_format(ctx, "%s.copying", path);
    ldx_status status = marker ? ldx_store_put(ctx, store, marker, (ldx_bytes){0}) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = ldx_store_remove(ctx, store, marker);
    ldx_free(marker);
    return status;
}

static ldx_status link_file(ldx_context *ctx, ldx_store *store, const char *from, const char *to) {
    LDX_TRY(touch_folder_of(ctx, store, to));
    if (link(from, to) != 0 && errno != EEXIST)
        return ldx_fail_errno(ctx, "cannot link %s to %s", from, to);
    return touch_folder_of(ctx, store, to);
}

static ldx_status upload_file(ldx_context *ctx, ldx_store *store, const char *from,
                              const char *to) {
    ldx_reader *reader = NULL;
    ldx_writer *writer = NULL;
    ldx_buffer bytes = {0};
    ldx_status status = ldx_reader_open(ctx, store, from, &reader);
    if (status == LDX_OK)
        status = ldx_writer_open(ctx, store, to, &writer);
    for (uint64_t done = 0; status == LDX_OK && done < ldx_reader_size(reader);
         done += bytes.size) {
        status = ldx_reader_load(ctx, reader, done,
                                 LDX_MIN(ldx_reader_size(reader) - done, STEP_BYTES), &bytes);
        if (status == LDX_OK)
            status = ldx_writer_append(ctx, writer, bytes.data, bytes.size);
    }
    uint64_t checksum;
    if (status == LDX_OK)
        status = ldx_writer_finish(ctx, writer, &checksum);
    ldx_writer_close(writer);
    ldx_reader_close(reader);
    ldx_buffer_release(&bytes);
    return status == LDX_CONFLICT ? LDX_OK : status;
}

ldx_status ldx_store_copy(ldx_context *ctx, ldx_store *store, const char *from, const char *to) {
    LDX_TRY(ldx_poll(ctx));
    return ldx_store_is_remote(store) ? upload_file(ctx, store, from, to)
                                      : link_file(ctx, store, from, to);
}
