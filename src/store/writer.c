/* Gathers appended bytes into the backend's pieces, and sums their checksum on the way. */
#include "store/backend.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "store/block_sums.h"

#include <string.h>

enum { MOST_PIECES_AT_ONCE = 16 };

struct ldx_writer {
    ldx_store *store;
    ldx_upload *upload;
    uint64_t size;
    uint64_t checksum;
    bool keeps_sums;
    ldx_buffer sums;
    ldx_buffer head;    /* the first whole pieces, held back until the end */
    size_t head_limit;  /* 0 if no head was reserved */
    ldx_buffer piece;   /* the end of the file, short of `batch_bytes` */
    size_t batch_bytes; /* whole pieces; those after the first are from the transfer budget */
};

ldx_status ldx_writer_open(ldx_context *ctx, ldx_store *store, const char *path,
                           ldx_writer **writer) {
    *writer = LDX_NEW(ctx, ldx_writer);
    if (!*writer)
        return LDX_NO_MEMORY;
    (*writer)->store = store;
    (*writer)->batch_bytes = store->piece_bytes;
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
    if (writer->keeps_sums)
        LDX_TRY(ldx_block_sums_add(ctx, &writer->sums, offset, piece));
    return writer->store->backend->write(ctx, writer->upload, offset, piece);
}

static ldx_status send_piece(ldx_context *ctx, ldx_writer *writer) {
    ldx_bytes piece = ldx_buffer_bytes(&writer->piece);
    writer->piece.size = 0;
    return send(ctx, writer, writer->size - piece.size, piece);
}

/* A remote store sends the pieces of one write at once, so it is given as many as fit. */
static bool widen_batch(ldx_writer *writer) {
    const ldx_store *store = writer->store;
    if (!ldx_store_is_remote(store) ||
        writer->batch_bytes == MOST_PIECES_AT_ONCE * store->piece_bytes ||
        !ldx_transfer_reserve(store->runtime, 1, store->piece_bytes, 0))
        return false;
    writer->batch_bytes += store->piece_bytes;
    return true;
}

static void release_buffers(ldx_writer *writer) {
    ldx_buffer_release(&writer->head);
    ldx_buffer_release(&writer->piece);
    if (writer->batch_bytes > writer->store->piece_bytes)
        ldx_transfer_return(writer->store->runtime,
                            writer->batch_bytes - writer->store->piece_bytes);
    writer->batch_bytes = writer->store->piece_bytes;
}

ldx_status ldx_writer_append(ldx_context *ctx, ldx_writer *writer, const void *bytes, size_t size) {
    bool is_remote = ldx_store_is_remote(writer->store);
    for (const uint8_t *next = bytes; size > 0;) {
        size_t taken;
        if (writer->size < writer->head_limit) {
            taken = LDX_MIN(size, writer->head_limit - writer->size);
            LDX_TRY(ldx_buffer_append(ctx, &writer->head, next, taken));
        } else if (!is_remote && writer->piece.size == 0 && size >= writer->batch_bytes) {
            taken = writer->batch_bytes;
            LDX_TRY(send(ctx, writer, writer->size, (ldx_bytes){next, taken}));
        } else {
            taken = LDX_MIN(size, writer->batch_bytes - writer->piece.size);
            LDX_TRY(ldx_buffer_append(ctx, &writer->piece, next, taken));
        }
        writer->size += taken;
        next += taken;
        size -= taken;
        if (writer->piece.size == writer->batch_bytes && !widen_batch(writer))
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

void ldx_writer_keep_sums(ldx_writer *writer) { writer->keeps_sums = true; }
ldx_bytes ldx_writer_sums(const ldx_writer *writer) { return ldx_buffer_bytes(&writer->sums); }
uint64_t ldx_writer_size(const ldx_writer *writer) { return writer->size; }

ldx_status ldx_writer_finish(ldx_context *ctx, ldx_writer *writer, uint64_t *checksum) {
    LDX_TRY(send_piece(ctx, writer));
    LDX_TRY(send(ctx, writer, 0, ldx_buffer_bytes(&writer->head)));
    release_buffers(writer);
    if (checksum)
        *checksum = writer->checksum;
    return writer->store->backend->finish_upload(ctx, writer->upload);
}

void ldx_writer_close(ldx_writer *writer) {
    if (!writer)
        return;
    writer->store->backend->close_upload(writer->upload);
    release_buffers(writer);
    ldx_buffer_release(&writer->sums);
    ldx_free(writer);
}
