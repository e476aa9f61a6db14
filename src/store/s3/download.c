/* Reading from S3. Opening a file fetches its end, which tells its size and is where formats keep
 * their metadata; a small file needs no other request. Later reads name the version first seen. */
#include "store/s3/client.h"

#include "base/memory.h"
#include "base/pool.h"

#include <stdio.h>
#include <string.h>

#define TAIL_RANGE "bytes=-65536"

/* One connection is slow, so a long read is cut into slices that are fetched at once. */
enum { SLICE_BYTES = 2 << 20 };

typedef struct s3_reader {
    ldx_reader base;
    char tag[LDX_S3_TAG_SIZE]; /* empty if it was opened by its size, as index files never change */
} s3_reader;

typedef struct sliced_read {
    const s3_reader *reader;
    uint64_t offset;
    size_t size, slice_bytes;
    uint8_t *into;
} sliced_read;

static ldx_status fetch_tail(ldx_context *ctx, s3_reader *reader, ldx_http_reply *reply) {
    ldx_reader *base = &reader->base;
    ldx_s3_request request = {base->path, .message = {"GET", .headers = {{"range", TAIL_RANGE}}}};
    ldx_status status = ldx_s3_send(ctx, (ldx_s3_store *)base->store, &request, reply);
    if (reply->status == LDX_HTTP_BAD_RANGE) /* the file is empty */
        return LDX_OK;
    LDX_TRY(status);
    uint64_t first = 0;
    base->size = reply->body.size;
    if (reply->status == LDX_HTTP_PARTIAL &&
        (!ldx_http_content_range(reply, &first, &base->size) || first > base->size ||
         base->size - first != reply->body.size))
        return ldx_s3_fail_malformed(ctx, base->path, "range");
    snprintf(reader->tag, sizeof reader->tag, "%s", ldx_http_header(reply, "etag"));
    base->tag = ldx_http_tag(reply);
    ldx_reader_offer(base, first, &reply->body);
    return LDX_OK;
}

ldx_status ldx_s3_open_sized_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                    uint64_t size, ldx_reader **opened) {
    s3_reader *reader = ldx_alloc_zeroed(ctx, 1, sizeof *reader + strlen(path) + 1);
    if (!reader)
        return LDX_NO_MEMORY;
    reader->base = (ldx_reader){store, memcpy(reader + 1, path, strlen(path) + 1), size};
    *opened = &reader->base;
    return LDX_OK;
}

ldx_status ldx_s3_open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_reader **opened) {
    ldx_reader *reader;
    LDX_TRY(ldx_s3_open_sized_reader(ctx, store, path, 0, &reader));
    ldx_http_reply reply = {0};
    ldx_status status = fetch_tail(ctx, (s3_reader *)reader, &reply);
    ldx_http_reply_release(&reply);
    if (status == LDX_OK)
        *opened = reader;
    else
        ldx_reader_close(reader);
    return status;
}

static ldx_status check_slice(ldx_context *ctx, const ldx_reader *reader, ldx_range wanted,
                              const ldx_http_reply *reply) {
    uint64_t first, file_size, tag = ldx_http_tag(reply);
    if (tag && reader->tag && tag != reader->tag)
        return LDX_CONFLICT;
    if (!ldx_http_content_range(reply, &first, &file_size))
        return ldx_s3_fail_malformed(ctx, reader->path, "range");
    if (file_size != reader->size)
        return ldx_fail_wrong_size(ctx, reader->path, file_size, reader->size);
    return first == wanted.first && reply->filled == wanted.count
               ? LDX_OK
               : ldx_s3_fail_malformed(ctx, reader->path, "range");
}

static ldx_status fetch_slice(ldx_context *ctx, void *payload, size_t slice, size_t worker) {
    (void)worker;
    const sliced_read *read = payload;
    const s3_reader *reader = read->reader;
    size_t start = slice * read->slice_bytes, size = LDX_MIN(read->size - start, read->slice_bytes);
    uint64_t offset = read->offset + start;
    char range[64];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    ldx_s3_request request = {
        reader->base.path,
        .message = {"GET", .headers = {{"range", range},
                                       {"if-match", reader->tag[0] ? reader->tag : NULL}}},
        .into = read->into + start, .into_size = size};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_s3_send(ctx, (ldx_s3_store *)reader->base.store, &request, &reply);
    if (status == LDX_OK)
        status = check_slice(ctx, &reader->base, (ldx_range){offset, size}, &reply);
    else if (reply.status == LDX_HTTP_BAD_RANGE)
        status =
            ldx_fail(ctx, LDX_BAD_DATA, "%s is cut short: it was written with %" PRIu64 " bytes",
                     reader->base.path, reader->base.size);
    ldx_http_reply_release(&reply);
    if (status == LDX_CONFLICT)
        return ldx_fail(ctx, status, "%s changed while it was open; open the table again",
                        reader->base.path);
    return status;
}

ldx_status ldx_s3_read(ldx_context *ctx, ldx_reader *base, uint64_t offset, size_t size,
                       void *into) {
    size_t slices = ldx_divide_up(size, SLICE_BYTES);
    sliced_read read = {(const s3_reader *)base, offset, size, ldx_divide_up(size, slices), into};
    return ldx_parallel_waits(ctx, slices, fetch_slice, &read);
}

void ldx_s3_close_reader(ldx_reader *base) { ldx_free(base); }
