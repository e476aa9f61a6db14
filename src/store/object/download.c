/* Reading objects. Opening a file fetches its end, which tells its size and is where formats keep
 * their metadata; a small file needs no other request. Later reads name the version first seen. */
#include "store/object/client.h"

#include "base/memory.h"
#include "base/pool.h"

#include <stdio.h>
#include <string.h>

/* One connection is slow, so a long read is cut into slices that are fetched at once. */
enum { SLICE_BYTES = 2 << 20, TAIL_BYTES = 64 << 10, RANGE_SIZE = 64 };

typedef struct object_reader {
    ldx_reader base;
    char tag[LDX_OBJECT_TAG_SIZE]; /* empty if it was opened by its size, as index files never
                                      change */
} object_reader;

typedef struct sliced_read {
    const object_reader *reader;
    uint64_t offset;
    size_t size, slice_bytes;
    uint8_t *into;
} sliced_read;

static const char *version_of(const ldx_reader *reader, const ldx_http_reply *reply) {
    return ldx_http_header(reply, ((const ldx_object_store *)reader->store)->cloud->version_header);
}

/* A cloud that cannot count a range from the end is asked for the start first, which is all of a
 * small file. */
static ldx_status fetch_tail(ldx_context *ctx, object_reader *reader, ldx_http_reply *reply) {
    ldx_reader *base = &reader->base;
    ldx_object_store *store = (ldx_object_store *)base->store;
    bool is_suffix = store->cloud->has_suffix_ranges;
    char range[RANGE_SIZE];
    snprintf(range, sizeof range, "bytes=%s-%d", is_suffix ? "" : "0", TAIL_BYTES - !is_suffix);
    ldx_object_request request = {
        .action = LDX_OBJECT_READ, .path = base->path, .message = {.headers = {{"range", range}}}};
    ldx_status status = ldx_object_send(ctx, store, &request, reply);
    if (reply->status == LDX_HTTP_BAD_RANGE) /* the file is empty */
        return LDX_OK;
    LDX_TRY(status);
    uint64_t first = 0;
    base->size = reply->body.size;
    if (reply->status == LDX_HTTP_PARTIAL &&
        (!ldx_http_content_range(reply, &first, &base->size) || first > base->size ||
         (is_suffix ? base->size - first != reply->body.size
                    : first > 0 || LDX_MIN(base->size, TAIL_BYTES) != reply->body.size)))
        return ldx_object_fail_malformed(ctx, base->path, "range");
    snprintf(reader->tag, sizeof reader->tag, "%s", version_of(base, reply));
    base->tag = ldx_http_hash_tag(version_of(base, reply));
    if (first + reply->body.size < base->size) {
        first = base->size - reply->body.size;
        LDX_TRY(ldx_object_read(ctx, base, first, reply->body.size, reply->body.data));
    }
    ldx_reader_offer(base, first, &reply->body);
    return LDX_OK;
}

ldx_status ldx_object_open_sized_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                        uint64_t size, ldx_reader **opened) {
    object_reader *reader = ldx_alloc_zeroed(ctx, 1, sizeof *reader + strlen(path) + 1);
    if (!reader)
        return LDX_NO_MEMORY;
    reader->base = (ldx_reader){store, memcpy(reader + 1, path, strlen(path) + 1), size};
    *opened = &reader->base;
    return LDX_OK;
}

ldx_status ldx_object_open_reader(ldx_context *ctx, ldx_store *store, const char *path,
                                  ldx_reader **opened) {
    ldx_reader *reader;
    LDX_TRY(ldx_object_open_sized_reader(ctx, store, path, 0, &reader));
    ldx_http_reply reply = {0};
    ldx_status status = fetch_tail(ctx, (object_reader *)reader, &reply);
    ldx_http_reply_release(&reply);
    if (status == LDX_OK)
        *opened = reader;
    else
        ldx_reader_close(reader);
    return status;
}

static ldx_status check_slice(ldx_context *ctx, const ldx_reader *reader, ldx_range wanted,
                              const ldx_http_reply *reply) {
    uint64_t first, file_size, tag = ldx_http_hash_tag(version_of(reader, reply));
    if (tag && reader->tag && tag != reader->tag)
        return LDX_CONFLICT;
    if (!ldx_http_content_range(reply, &first, &file_size))
        return ldx_object_fail_malformed(ctx, reader->path, "range");
    if (file_size != reader->size)
        return ldx_fail_wrong_size(ctx, reader->path, file_size, reader->size);
    return first == wanted.first && reply->filled == wanted.count
               ? LDX_OK
               : ldx_object_fail_malformed(ctx, reader->path, "range");
}

static ldx_status fetch_slice(ldx_context *ctx, void *payload, size_t slice, size_t worker) {
    (void)worker;
    const sliced_read *read = payload;
    const object_reader *reader = read->reader;
    size_t start = slice * read->slice_bytes, size = LDX_MIN(read->size - start, read->slice_bytes);
    uint64_t offset = read->offset + start;
    char range[RANGE_SIZE];
    snprintf(range, sizeof range, "bytes=%" PRIu64 "-%" PRIu64, offset, offset + size - 1);
    ldx_object_request request = {.action = LDX_OBJECT_READ,
                                  .path = reader->base.path,
                                  .message = {.headers = {{"range", range}}},
                                  .version = reader->tag[0] ? reader->tag : NULL,
                                  .into = read->into + start,
                                  .into_size = size};
    ldx_http_reply reply = {0};
    ldx_status status =
        ldx_object_send(ctx, (ldx_object_store *)reader->base.store, &request, &reply);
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

ldx_status ldx_object_read(ldx_context *ctx, ldx_reader *base, uint64_t offset, size_t size,
                           void *into) {
    size_t slices = ldx_divide_up(size, SLICE_BYTES);
    sliced_read read = {(const object_reader *)base, offset, size, ldx_divide_up(size, slices),
                        into};
    return ldx_parallel_waits(ctx, slices, fetch_slice, &read);
}

void ldx_object_close_reader(ldx_reader *base) { ldx_free(base); }
