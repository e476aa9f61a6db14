/* Reads the Arrow IPC stream or file at argv[1] and writes its rows to standard output as a stream,
 * so that tests can compare both directions with pyarrow. */
#include "format/arrow/ipc.h"
#include "store/store.h"

#include "base/memory.h"

#include <stdio.h>

static ldx_status echo(ldx_context *ctx, ldx_bytes input, ldx_ipc_reader *reader, ldx_array *rows,
                       ldx_buffer *output) {
    LDX_TRY(ldx_ipc_reader_init(ctx, reader, input));
    LDX_TRY(ldx_array_init(ctx, rows, &reader->row));
    LDX_TRY(ldx_ipc_read_all(ctx, reader, rows));
    LDX_TRY(ldx_ipc_put_schema(ctx, &reader->row, output));
    LDX_TRY(ldx_ipc_put_batch(ctx, rows, output));
    return ldx_ipc_put_end(ctx, output);
}

int main(int argc, char **argv) {
    ldx_context ctx = {0};
    ldx_store *store = NULL;
    char *path = NULL;
    ldx_buffer input = {0}, output = {0};
    ldx_ipc_reader reader = {0};
    ldx_array rows = {0};
    bool ok = argc == 2 && ldx_store_open(&ctx, argv[1], &store, &path) == LDX_OK &&
              ldx_store_get(&ctx, store, path, &input) == LDX_OK &&
              echo(&ctx, ldx_buffer_bytes(&input), &reader, &rows, &output) == LDX_OK &&
              fwrite(output.data, 1, output.size, stdout) == output.size;
    if (!ok)
        fprintf(stderr, "%s\n", ctx.error.message);
    ldx_array_release(&rows);
    ldx_ipc_reader_release(&reader);
    ldx_buffer_release(&input);
    ldx_buffer_release(&output);
    ldx_free(path);
    ldx_store_close(store);
    return !ok;
}
