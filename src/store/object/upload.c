/* Writing objects. A new file is made by one request, or by joining its parts, on the condition
 * that its key is free. A reply can be lost, and a retry then meets the file that the first try
 * made; so each file carries a random mark, which is read back before a failure is believed. */
#include "store/object/client.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

enum { MOST_PARTS = 10000 };

static ldx_status make_mark(ldx_context *ctx, char mark[LDX_UUID_TEXT_SIZE]) {
    ldx_uuid uuid;
    LDX_TRY(ldx_uuid_random(ctx, &uuid));
    ldx_uuid_format(&uuid, mark);
    return LDX_OK;
}

static ldx_status fail_taken(ldx_context *ctx, const char *path) {
    return ldx_fail(ctx, LDX_CONFLICT, "cannot write %s: it exists", path);
}

static ldx_status compare_content(ldx_context *ctx, ldx_object_store *store, const char *path,
                                  ldx_bytes ours) {
    ldx_buffer found = {0};
    ldx_status status = ldx_store_get(ctx, &store->base, path, &found);
    if (status == LDX_OK &&
        (found.size != ours.size || memcmp(found.data, ours.data, ours.size) != 0))
        status = fail_taken(ctx, path);
    ldx_buffer_release(&found);
    return status;
}

/* LDX_CONFLICT if the file is another writer's, and LDX_NOT_FOUND if there is none. Some gateways
 * drop a file's metadata, so one without a mark is known by its `content`, if that is given. */
static ldx_status read_back(ldx_context *ctx, ldx_object_store *store, const char *path,
                            const char *mark, ldx_bytes content) {
    ldx_object_facts facts;
    LDX_TRY(ldx_object_inspect(ctx, store, path, NULL, &facts));
    if (strcmp(facts.mark, mark) == 0)
        return LDX_OK;
    return !facts.mark[0] && content.size > 0 ? compare_content(ctx, store, path, content)
                                              : fail_taken(ctx, path);
}

/* Sends a request that makes a file unless it exists. LDX_CONFLICT promises that the file is not
 * ours. */
static ldx_status create(ldx_context *ctx, ldx_object_store *store,
                         const ldx_object_request *request, const char *mark) {
    ldx_http_reply reply = {0};
    ldx_status sent = ldx_object_send(ctx, store, request, &reply);
    /* Without a refusal, the server may still be at work on the request. */
    bool was_refused = reply.status / 100 == LDX_HTTP_BAD_REQUEST / 100;
    ldx_http_reply_release(&reply);
    if (sent == LDX_OK || sent == LDX_CANCELLED)
        return sent;
    ldx_error failure = ctx->error;
    ldx_bytes content = request->action == LDX_OBJECT_PUT ? request->message.body : (ldx_bytes){0};
    ldx_status found = read_back(ctx, store, request->path, mark, content);
    if (found == LDX_OK || found == LDX_CONFLICT || found == LDX_CANCELLED)
        return found;
    if (found == LDX_NOT_FOUND)
        return ldx_fail(ctx, sent == LDX_CONFLICT ? sent : LDX_IO, "%s%s", failure.message,
                        was_refused ? "" : "; the file is not there, but may yet appear");
    return ldx_failed_in(ctx, LDX_IO, "%s; whether it was written is unknown", failure.message);
}

/* On a condition if it has a mark. */
static ldx_object_request put_of(const char *path, ldx_bytes bytes, const char *mark) {
    return (ldx_object_request){.action = LDX_OBJECT_PUT,
                                .path = path,
                                .message = {.body = bytes},
                                .mark = mark,
                                .is_conditional = mark != NULL,
                                .encrypted_like = path};
}

static ldx_status try_to_overwrite(ldx_context *ctx, ldx_object_store *store, const char *probe,
                                   const char *mark, ldx_http_reply *reply) {
    ldx_bytes content = {(const uint8_t *)"probe", strlen("probe")};
    LDX_TRY(ldx_object_put(ctx, &store->base, probe, content, true));
    ldx_object_request request = put_of(probe, content, mark);
    ldx_status status = ldx_object_send(ctx, store, &request, reply);
    if (status == LDX_OK || reply->status == LDX_HTTP_NOT_IMPLEMENTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s does not honour %s, so a commit there could overwrite "
                        "another writer's; upgrade the server, or keep the indexes elsewhere with "
                        "--index-location",
                        store->settings.host, store->cloud->condition);
    return status == LDX_CONFLICT ? LDX_OK : status;
}

/* Some servers accept the condition and ignore it. A scratch file beside `path` shows which. */
static ldx_status check_conditions(ldx_context *ctx, ldx_object_store *store, const char *path) {
    if (store->base.obeyed_at > 0)
        return LDX_OK;
    char name[LDX_UUID_TEXT_SIZE];
    LDX_TRY(make_mark(ctx, name));
    char *probe = ldx_format(ctx, "%.*s/" LDX_TEMPORARY_PREFIX "%s" LDX_TEMPORARY_SUFFIX,
                             (int)(strrchr(path, '/') - path), path, name);
    if (!probe)
        return LDX_NO_MEMORY;
    ldx_http_reply reply = {0};
    ldx_status status = try_to_overwrite(ctx, store, probe, name, &reply);
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    ldx_object_remove(&cleanup, &store->base, probe);
    ldx_http_reply_release(&reply);
    ldx_free(probe);
    store->base.obeyed_at = status == LDX_OK ? ldx_clock_seconds() : 0;
    return status;
}

ldx_status ldx_object_put(ldx_context *ctx, ldx_store *base, const char *path, ldx_bytes bytes,
                          bool overwrite) {
    ldx_object_store *store = (ldx_object_store *)base;
    char mark[LDX_UUID_TEXT_SIZE];
    ldx_object_request request = put_of(path, bytes, overwrite ? NULL : mark);
    if (overwrite)
        return ldx_object_perform(ctx, store, &request);
    LDX_TRY(make_mark(ctx, mark));
    LDX_TRY(check_conditions(ctx, store, path));
    request.is_commit = true;
    /* A cancel would leave the outcome of a commit unknown. */
    ldx_context steady = ldx_context_for_cleanup(ctx);
    ldx_status status = create(&steady, store, &request, mark);
    return status == LDX_OK ? LDX_OK : ldx_fail(ctx, status, "%s", steady.error.message);
}

ldx_status ldx_object_remove(ldx_context *ctx, ldx_store *store, const char *path) {
    /* A folder goes with its last file. Without a key, the request would be for the bucket. */
    if (ldx_ends_with(path, "/") || !*ldx_object_key(path))
        return LDX_OK;
    ldx_object_request request = {.action = LDX_OBJECT_DELETE, .path = path};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_object_send(ctx, (ldx_object_store *)store, &request, &reply);
    /* Folders are real on ADLS. */
    bool is_full_folder =
        strcmp(ldx_http_header(&reply, "x-ms-error-code"), "DirectoryIsNotEmpty") == 0;
    ldx_http_reply_release(&reply);
    return status == LDX_NOT_FOUND || is_full_folder ? LDX_OK : status;
}

/* ---- Files that are written piece by piece ---- */

ldx_status ldx_object_open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                                  ldx_upload **opened) {
    char mark[LDX_UUID_TEXT_SIZE];
    LDX_TRY(make_mark(ctx, mark));
    ldx_object_upload *upload = ldx_alloc_zeroed(ctx, 1, sizeof *upload + strlen(path) + 1);
    if (!upload)
        return LDX_NO_MEMORY;
    upload->base.store = store;
    upload->store = (ldx_object_store *)store;
    upload->cleanup = ldx_context_for_cleanup(ctx);
    memcpy(upload->mark, mark, sizeof mark);
    memcpy(upload->path, path, strlen(path) + 1);
    *opened = &upload->base;
    return LDX_OK;
}

static ldx_status send_whole(ldx_context *ctx, ldx_object_upload *upload, ldx_bytes bytes) {
    ldx_object_request request = put_of(upload->path, bytes, upload->mark);
    upload->is_sent = true;
    return create(ctx, upload->store, &request, upload->mark);
}

typedef struct parts {
    ldx_object_upload *upload;
    size_t first;
    ldx_bytes bytes;
} parts;

static ldx_status send_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const parts *batch = payload;
    ldx_object_upload *upload = batch->upload;
    size_t part = batch->first + item, at = item * LDX_OBJECT_PART_BYTES;
    ldx_bytes bytes = {batch->bytes.data + at,
                       LDX_MIN(batch->bytes.size - at, LDX_OBJECT_PART_BYTES)};
    return upload->store->cloud->send_part(ctx, upload, part, bytes);
}

ldx_status ldx_object_write(ldx_context *ctx, ldx_upload *base, uint64_t offset, ldx_bytes piece) {
    ldx_object_upload *upload = (ldx_object_upload *)base;
    if (offset == 0 && piece.size < LDX_OBJECT_PART_BYTES) /* only a file's last piece is short */
        return send_whole(ctx, upload, piece);
    parts batch = {upload, offset / LDX_OBJECT_PART_BYTES, piece};
    size_t count = ldx_divide_up(piece.size, LDX_OBJECT_PART_BYTES), end = batch.first + count;
    if (end > MOST_PARTS)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s would pass %d GiB; make smaller segments",
                        upload->path, MOST_PARTS * (LDX_OBJECT_PART_BYTES >> 20) >> 10);
    const ldx_cloud *cloud = upload->store->cloud;
    if (upload->tags.size == 0 && cloud->begin_parts)
        LDX_TRY(cloud->begin_parts(ctx, upload));
    LDX_TRY(ldx_buffer_resize(ctx, &upload->tags,
                              LDX_MAX(upload->tags.size, end * sizeof(ldx_part_tag))));
    return ldx_parallel_waits(ctx, count, send_part, &batch);
}

ldx_status ldx_object_complete(ldx_context *ctx, ldx_object_upload *upload,
                               ldx_object_request request) {
    request.is_conditional = upload->is_sent = true;
    return create(ctx, upload->store, &request, upload->mark);
}

ldx_status ldx_object_finish_upload(ldx_context *ctx, ldx_upload *base) {
    ldx_object_upload *upload = (ldx_object_upload *)base;
    ldx_buffer scratch = {0};
    ldx_status status = LDX_OK;
    if (upload->tags.size > 0)
        status = upload->store->cloud->join_parts(ctx, upload, &scratch);
    else if (!upload->is_sent)
        status = send_whole(ctx, upload, (ldx_bytes){0});
    ldx_buffer_release(&scratch);
    upload->is_finished = status == LDX_OK;
    return status;
}

void ldx_object_close_upload(ldx_upload *base) {
    ldx_object_upload *upload = (ldx_object_upload *)base;
    ldx_context *ctx = &upload->cleanup;
    if (upload->store->cloud->discard_parts)
        upload->store->cloud->discard_parts(ctx, upload);
    if (upload->is_sent && !upload->is_finished &&
        read_back(ctx, upload->store, upload->path, upload->mark, (ldx_bytes){0}) == LDX_OK)
        ldx_object_remove(ctx, base->store, upload->path);
    ldx_buffer_release(&upload->tags);
    ldx_free(upload);
}
