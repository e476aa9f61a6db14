/* upload_parts URL COUNT: writes a file of a whole part of zeros, which is sent last, and then
 * COUNT parts of one byte, each its own number. So a test needs no gigabytes to have many parts. */
#include "base/memory.h"
#include "base/runtime.h"
#include "store/backend.h"

#include <stdio.h>
#include <stdlib.h>

static ldx_status write_parts(ldx_context *ctx, ldx_upload *upload, uint8_t count,
                              ldx_buffer *zeros) {
    const ldx_store *store = upload->store;
    for (uint8_t part = count; part > 0; part--)
        LDX_TRY(store->backend->write(ctx, upload, part * store->piece_bytes,
                                      (ldx_bytes){.data = &part, .size = 1}));
    ldx_buffer_put_zeros(ctx, zeros, store->piece_bytes);
    LDX_TRY(store->backend->write(ctx, upload, 0, ldx_buffer_bytes(zeros)));
    return store->backend->finish_upload(ctx, upload);
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    ldx_context ctx = {0};
    ldx_runtime *runtime = NULL;
    ldx_store *store = NULL;
    ldx_upload *upload = NULL;
    ldx_buffer zeros = {0};
    char *path = NULL;
    ldx_status status = ldx_runtime_open(&ctx, NULL, &runtime);
    ctx.runtime = runtime;
    if (status == LDX_OK)
        status = ldx_store_open(&ctx, arguments[1], &store, &path);
    if (status == LDX_OK)
        status = store->backend->open_upload(&ctx, store, path, &upload);
    if (status == LDX_OK) {
        status = write_parts(&ctx, upload, (uint8_t)strtoul(arguments[2], NULL, 10), &zeros);
        store->backend->close_upload(upload);
    }
    if (status != LDX_OK)
        fprintf(stderr, "%s\n", ctx.error.message);
    ldx_buffer_release(&zeros);
    ldx_free(path);
    ldx_store_close(store);
    ldx_runtime_close(runtime);
    return status != LDX_OK;
}
