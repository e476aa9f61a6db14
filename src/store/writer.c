/* Gathers appended bytes into the backend's pieces, and sums their checksum on the way. */
#include "store/backend.h"

#include "base/memory.h"

#include <string.h>

struct ldx_writer {
    ldx_store *store;
    ldx_upload *upload;
    uint64_t size;
    uint64_t checksum;
    ldx_buffer head;   /* the first whole pieces, held back until the end */
    size_t head_limit; /* 0 if no head was reserved */
    ldx_buffer piece;  /* the end of the file, short of a whole piece */
};

ldx_status ldx_writer_open(ldx_context *ctx, ldx_store *store, const char *path,
                           ldx_writer **writer) {
    *writer = LDX_NEW(ctx, ldx_writer);
    if (!*writer)
        return LDX_NO_MEMORY;
    (*writer)->store = store;
    ldx_status status = store->backend->open_upload(ctx, store, path, &(*writer)->upload);
    if (status != LDX_OK) {
        ldx_free(*writer);
        *writer = NULL;
    }
    return status;
}

static ldx_status send(ldx_context *ctx, ldx_writer *writer, uint64_t offset, ldx_bytes piece) {
    if (piece.size == 0)
        return LDX_OK;
    writer->checksum += ldx_checksum_piece(offset, piece);
    return writer->store->backend->write(ctx, writer->upload, offset, piece);
}

static ldx_status send_piece(ldx_context *ctx, ldx_writer *writer) {
    ldx_bytes piece = ldx_buffer_bytes(&writer->piece);
    writer->piece.size = 0;
    return send(ctx, writer, writer->size - piece.size, piece);
}

ldx_status ldx_writer_append(ldx_context *ctx, ldx_writer *writer, const void *bytes, size_t size) {
    size_t piece_bytes = writer->store->piece_bytes;
    for (const uint8_t *next = bytes; size > 0;) {
        size_t taken;
        if (writer->size < writer->head_limit) {
            taken = LDX_MIN(size, writer->head_limit - writer->size);
            LDX_TRY(ldx_buffer_append(ctx, &writer->head, next, taken));
        } else if (writer->piece.size == 0 && size >= piece_bytes) {
            taken = piece_bytes;
            LDX_TRY(send(ctx, writer, writer->size, (ldx_bytes){next, taken}));
        } else {
            taken = LDX_MIN(size, piece_bytes - writer->piece.size);
            LDX_TRY(ldx_buffer_append(ctx, &writer->piece, next, taken));
        }
        writer->size += taken;
        next += taken;
        size -= taken;
        if (writer->piece.size == piece_bytes)
            LDX_TRY(send_piece(ctx, writer));
    }
    return LDX_OK;
}

ldx_status ldx_writer_reserve_head(ldx_context *ctx, ldx_writer *writer, size_t size,
                                   uint8_t **head) {
    if (writer->size > 0)
        return ldx_fail(ctx, LDX_INTERNAL, "a file's head must be reserved first");
    writer->head_limit = ldx_round_up(size, writer->store->piece_bytes);
    LDX_TRY(ldx_buffer_reserve(ctx, &writer->head, writer->head_limit));
    writer->size = writer->head.size = size;
    *head = memset(writer->head.data, 0, size);
    return LDX_OK;
}

uint64_t ldx_writer_size(const ldx_writer *writer) { return writer->size; }

ldx_status ldx_writer_finish(ldx_context *ctx, ldx_writer *writer, uint64_t *checksum) {
    LDX_TRY(send_piece(ctx, writer));
    LDX_TRY(send(ctx, writer, 0, ldx_buffer_bytes(&writer->head)));
    if (checksum)
        *checksum = writer->checksum;
    return writer->store->backend->finish_upload(ctx, writer->upload);
}

void ldx_writer_close(ldx_writer *writer) {
    if (!writer)
        return;
    writer->store->backend->close_upload(writer->upload);
    ldx_buffer_release(&writer->head);
    ldx_buffer_release(&writer->piece);
    ldx_free(writer);
}
