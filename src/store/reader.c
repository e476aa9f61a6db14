#include "store/backend.h"

#include "base/call.h"
#include "base/random.h"

enum { CHECKSUM_READ_BYTES = 16 * LDX_CHECKSUM_BLOCK_BYTES };

ldx_status ldx_reader_open(ldx_context *ctx, ldx_store *store, const char *path,
                           ldx_reader **reader) {
    *reader = NULL;
    return store->backend->open_reader(ctx, store, path, reader);
}

void ldx_reader_close(ldx_reader *reader) {
    if (reader)
        reader->store->backend->close_reader(reader);
}

uint64_t ldx_reader_size(const ldx_reader *reader) { return reader->size; }
const char *ldx_reader_path(const ldx_reader *reader) { return reader->path; }
size_t ldx_reader_read_ahead(const ldx_reader *reader) { return reader->store->read_ahead_bytes; }

static ldx_status check_range(ldx_context *ctx, const ldx_reader *reader, uint64_t offset,
                              uint64_t size) {
    if (offset <= reader->size && size <= reader->size - offset)
        return LDX_OK;
    return ldx_fail(ctx, LDX_BAD_DATA,
                    "%s is cut short or damaged: it has %" PRIu64 " bytes, but refers to %" PRIu64
                    " at offset %" PRIu64,
                    reader->path, reader->size, size, offset);
}

ldx_status ldx_reader_read(ldx_context *ctx, ldx_reader *reader, uint64_t offset, size_t size,
                           void *into) {
    LDX_TRY(check_range(ctx, reader, offset, size));
    return size == 0 ? LDX_OK : reader->store->backend->read(ctx, reader, offset, size, into);
}

ldx_status ldx_reader_load(ldx_context *ctx, ldx_reader *reader, uint64_t offset, uint64_t size,
                           ldx_buffer *bytes) {
    LDX_TRY(check_range(ctx, reader, offset, size));
    bytes->size = 0;
    LDX_TRY(ldx_buffer_resize(ctx, bytes, size));
    return ldx_reader_read(ctx, reader, offset, size, bytes->data);
}

uint64_t ldx_checksum_piece(uint64_t offset, ldx_bytes piece) {
    uint64_t sum = 0;
    for (size_t at = 0; at < piece.size; at += LDX_CHECKSUM_BLOCK_BYTES)
        sum += ldx_hash(piece.data + at, LDX_MIN(piece.size - at, LDX_CHECKSUM_BLOCK_BYTES),
                        offset + at);
    return sum;
}

ldx_status ldx_reader_checksum(ldx_context *ctx, ldx_reader *reader, uint64_t *checksum) {
    ldx_buffer piece = {0};
    ldx_status status = LDX_OK;
    size_t step = LDX_MAX(ldx_reader_read_ahead(reader), CHECKSUM_READ_BYTES);
    *checksum = 0;
    for (uint64_t at = 0; status == LDX_OK && at < reader->size; at += step) {
        status = ldx_reader_load(ctx, reader, at, LDX_MIN(reader->size - at, step), &piece);
        if (status == LDX_OK) {
            *checksum += ldx_checksum_piece(at, ldx_buffer_bytes(&piece));
            status = ldx_poll(ctx);
        }
    }
    ldx_buffer_release(&piece);
    return status;
}
