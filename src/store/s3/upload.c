/* Writing to S3. A new file is made by a PUT, or the end of a multipart upload, on the condition
 * that its key is free. A reply can be lost, and a retry then meets the file that the first try
 * made; so each file carries a random mark, which is read back before a failure is believed. */
#include "store/s3/client.h"

#include "base/memory.h"
#include "base/pool.h"
#include "base/random.h"
#include "base/text.h"
#include "store/s3/xml.h"

#include <stdio.h>
#include <string.h>

#define MARK_HEADER "x-amz-meta-lakedex-write"

enum { MOST_PARTS = 10000 };

typedef struct part_tag {
    char text[LDX_S3_TAG_SIZE];
} part_tag;

typedef struct s3_upload {
    ldx_upload base;
    ldx_context cleanup;
    char mark[LDX_UUID_TEXT_SIZE];
    char id[LDX_S3_UPLOAD_ID_SIZE]; /* empty unless a multipart upload is open */
    ldx_buffer tags;                /* of part_tag */
    bool is_sent, is_finished;
    char path[];
} s3_upload;

static ldx_status make_mark(ldx_context *ctx, char mark[LDX_UUID_TEXT_SIZE]) {
    ldx_uuid uuid;
    LDX_TRY(ldx_uuid_random(ctx, &uuid));
    ldx_uuid_format(&uuid, mark);
    return LDX_OK;
}

static ldx_status fail_taken(ldx_context *ctx, const char *path) {
    return ldx_fail(ctx, LDX_CONFLICT, "cannot write %s: it exists", path);
}

static ldx_status compare_content(ldx_context *ctx, ldx_s3_store *store, const char *path,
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
static ldx_status read_back(ldx_context *ctx, ldx_s3_store *store, const char *path,
                            const char *mark, ldx_bytes content) {
    ldx_http_reply reply = {0};
    ldx_status status =
        ldx_s3_send(ctx, store, &(ldx_s3_request){path, .message = {"HEAD"}}, &reply);
    const char *found = ldx_http_header(&reply, MARK_HEADER);
    if (status == LDX_OK && strcmp(found, mark) != 0)
        status = !*found && content.size > 0 ? compare_content(ctx, store, path, content)
                                             : fail_taken(ctx, path);
    ldx_http_reply_release(&reply);
    return status;
}

/* Sends a request that makes a file unless it exists. LDX_CONFLICT promises that the file is not
 * ours. */
static ldx_status create(ldx_context *ctx, ldx_s3_store *store, const ldx_s3_request *request,
                         const char *mark) {
    ldx_http_reply reply = {0};
    ldx_status sent = ldx_s3_send(ctx, store, request, &reply);
    /* Without a refusal, the server may still be at work on the request. */
    bool was_refused = reply.status / 100 == LDX_HTTP_BAD_REQUEST / 100;
    ldx_http_reply_release(&reply);
    if (sent == LDX_OK || sent == LDX_CANCELLED)
        return sent;
    ldx_error failure = ctx->error;
    ldx_bytes content = request->result ? (ldx_bytes){0} : request->message.body;
    ldx_status found = read_back(ctx, store, request->path, mark, content);
    if (found == LDX_OK || found == LDX_CONFLICT || found == LDX_CANCELLED)
        return found;
    if (found == LDX_NOT_FOUND)
        return ldx_fail(ctx, sent == LDX_CONFLICT ? sent : LDX_IO, "%s%s", failure.message,
                        was_refused ? "" : "; the file is not there, but may yet appear");
    return ldx_failed_in(ctx, LDX_IO, "%s; whether it was written is unknown", failure.message);
}

static ldx_s3_request conditional_put(const char *path, ldx_bytes bytes, const char *mark) {
    return (ldx_s3_request){
        path,
        .message = {"PUT", .headers = {{"if-none-match", "*"}, {MARK_HEADER, mark}}, .body = bytes},
        .starts_object = true};
}

static ldx_status try_to_overwrite(ldx_context *ctx, ldx_s3_store *store, const char *probe,
                                   ldx_http_reply *reply) {
    ldx_bytes content = {(const uint8_t *)"probe", strlen("probe")};
    LDX_TRY(ldx_s3_put(ctx, &store->base, probe, content, true));
    ldx_s3_request request = conditional_put(probe, content, NULL);
    ldx_status status = ldx_s3_send(ctx, store, &request, reply);
    if (status == LDX_OK || reply->status == LDX_HTTP_NOT_IMPLEMENTED)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s does not honour If-None-Match, so a commit there could overwrite "
                        "another writer's; upgrade the server, or keep the indexes elsewhere with "
                        "--index-location",
                        store->settings.host);
    return status == LDX_CONFLICT ? LDX_OK : status;
}

/* Some servers accept the condition and ignore it. A scratch file beside `path` shows which. */
static ldx_status check_conditions(ldx_context *ctx, ldx_s3_store *store, const char *path) {
    if (atomic_load(&store->obeys_conditions))
        return LDX_OK;
    char name[LDX_UUID_TEXT_SIZE];
    LDX_TRY(make_mark(ctx, name));
    char *probe = ldx_format(ctx, "%.*s/" LDX_TEMPORARY_PREFIX "%s" LDX_TEMPORARY_SUFFIX,
                             (int)(strrchr(path, '/') - path), path, name);
    if (!probe)
        return LDX_NO_MEMORY;
    ldx_http_reply reply = {0};
    ldx_status status = try_to_overwrite(ctx, store, probe, &reply);
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    ldx_s3_remove(&cleanup, &store->base, probe);
    ldx_http_reply_release(&reply);
    ldx_free(probe);
    atomic_store(&store->obeys_conditions, status == LDX_OK);
    return status;
}

ldx_status ldx_s3_put(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes bytes,
                      bool overwrite) {
    ldx_s3_store *s3 = (ldx_s3_store *)store;
    if (overwrite)
        return ldx_s3_perform(
            ctx, s3,
            &(ldx_s3_request){path, .message = {"PUT", .body = bytes}, .starts_object = true});
    char mark[LDX_UUID_TEXT_SIZE];
    LDX_TRY(make_mark(ctx, mark));
    LDX_TRY(check_conditions(ctx, s3, path));
    ldx_s3_request request = conditional_put(path, bytes, mark);
    request.is_commit = true;
    /* A cancel would leave the outcome of a commit unknown. */
    ldx_context steady = ldx_context_for_cleanup(ctx);
    ldx_status status = create(&steady, s3, &request, mark);
    return status == LDX_OK ? LDX_OK : ldx_fail(ctx, status, "%s", steady.error.message);
}

ldx_status ldx_s3_remove(ldx_context *ctx, ldx_store *store, const char *path) {
    /* A folder goes with its last file. Without a key, the request would be for the bucket. */
    if (ldx_ends_with(path, "/") || !*ldx_s3_key(path))
        return LDX_OK;
    ldx_s3_request request = {path, .message = {"DELETE"}};
    ldx_status status = ldx_s3_perform(ctx, (ldx_s3_store *)store, &request);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* ---- Files that are written piece by piece ---- */

static ldx_s3_store *store_of(const s3_upload *upload) {
    return (ldx_s3_store *)upload->base.store;
}

ldx_status ldx_s3_open_upload(ldx_context *ctx, ldx_store *store, const char *path,
                              ldx_upload **opened) {
    char mark[LDX_UUID_TEXT_SIZE];
    LDX_TRY(make_mark(ctx, mark));
    s3_upload *upload = ldx_alloc_zeroed(ctx, 1, sizeof *upload + strlen(path) + 1);
    if (!upload)
        return LDX_NO_MEMORY;
    upload->base.store = store;
    upload->cleanup = ldx_context_for_cleanup(ctx);
    memcpy(upload->mark, mark, sizeof mark);
    memcpy(upload->path, path, strlen(path) + 1);
    *opened = &upload->base;
    return LDX_OK;
}

static ldx_status send_whole(ldx_context *ctx, s3_upload *upload, ldx_bytes bytes) {
    ldx_s3_request request = conditional_put(upload->path, bytes, upload->mark);
    upload->is_sent = true;
    return create(ctx, store_of(upload), &request, upload->mark);
}

static ldx_status begin_parts(ldx_context *ctx, s3_upload *upload) {
    ldx_s3_request request = {
        upload->path,
        .message = {"POST", .query = {{"uploads", ""}}, .headers = {{MARK_HEADER, upload->mark}}},
        .result = "UploadId", .starts_object = true};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_s3_send(ctx, store_of(upload), &request, &reply);
    if (status == LDX_OK)
        ldx_xml_text(ldx_buffer_bytes(&reply.body), "UploadId", upload->id, sizeof upload->id);
    ldx_http_reply_release(&reply);
    LDX_TRY(status);
    return upload->id[0] ? LDX_OK : ldx_s3_fail_malformed(ctx, upload->path, "upload id");
}

typedef struct parts {
    s3_upload *upload;
    size_t first;
    ldx_bytes bytes;
} parts;

static ldx_status send_part(ldx_context *ctx, void *payload, size_t item, size_t worker) {
    (void)worker;
    const parts *batch = payload;
    s3_upload *upload = batch->upload;
    size_t part = batch->first + item, at = item * LDX_S3_PART_BYTES;
    ldx_bytes bytes = {batch->bytes.data + at, LDX_MIN(batch->bytes.size - at, LDX_S3_PART_BYTES)};
    char number[24];
    snprintf(number, sizeof number, "%zu", part + 1);
    ldx_s3_request request = {
        upload->path,
        .message = {"PUT", .query = {{"partNumber", number}, {"uploadId", upload->id}},
                    .body = bytes}};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_s3_send(ctx, store_of(upload), &request, &reply);
    char *tag = LDX_BUFFER_ITEMS(&upload->tags, part_tag)[part].text;
    snprintf(tag, sizeof(part_tag), "%s", ldx_http_header(&reply, "etag"));
    ldx_http_reply_release(&reply);
    return status != LDX_OK || *tag ? status : ldx_s3_fail_malformed(ctx, upload->path, "ETag");
}

ldx_status ldx_s3_write(ldx_context *ctx, ldx_upload *base, uint64_t offset, ldx_bytes piece) {
    s3_upload *upload = (s3_upload *)base;
    if (offset == 0 && piece.size < LDX_S3_PART_BYTES) /* only a file's last piece is short */
        return send_whole(ctx, upload, piece);
    parts batch = {upload, offset / LDX_S3_PART_BYTES, piece};
    size_t count = ldx_divide_up(piece.size, LDX_S3_PART_BYTES), end = batch.first + count;
    if (end > MOST_PARTS)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "%s would pass %d GiB; make smaller segments",
                        upload->path, MOST_PARTS * (LDX_S3_PART_BYTES >> 20) >> 10);
    LDX_TRY(
        ldx_buffer_resize(ctx, &upload->tags, LDX_MAX(upload->tags.size, end * sizeof(part_tag))));
    if (!upload->id[0])
        LDX_TRY(begin_parts(ctx, upload));
    return ldx_parallel_waits(ctx, count, send_part, &batch);
}

static ldx_status join_parts(ldx_context *ctx, s3_upload *upload, ldx_buffer *xml) {
    ldx_buffer_put_text(ctx, xml, "<CompleteMultipartUpload>");
    for (size_t part = 0; part < LDX_BUFFER_COUNT(&upload->tags, part_tag); part++) {
        ldx_buffer_put_text(ctx, xml, "<Part><PartNumber>%zu</PartNumber><ETag>", part + 1);
        ldx_xml_put_escaped(ctx, xml, LDX_BUFFER_ITEMS(&upload->tags, part_tag)[part].text);
        ldx_buffer_put_text(ctx, xml, "</ETag></Part>");
    }
    ldx_buffer_put_text(ctx, xml, "</CompleteMultipartUpload>");
    LDX_TRY(ldx_buffer_status(ctx, xml));
    ldx_s3_request request = {upload->path,
                              .message = {"POST", .query = {{"uploadId", upload->id}},
                                          .headers = {{"if-none-match", "*"}},
                                          .body = ldx_buffer_bytes(xml)},
                              .result = "CompleteMultipartUploadResult"};
    upload->is_sent = true;
    LDX_TRY(create(ctx, store_of(upload), &request, upload->mark));
    upload->id[0] = '\0';
    return LDX_OK;
}

ldx_status ldx_s3_finish_upload(ldx_context *ctx, ldx_upload *base) {
    s3_upload *upload = (s3_upload *)base;
    ldx_buffer xml = {0};
    ldx_status status = LDX_OK;
    if (upload->id[0])
        status = join_parts(ctx, upload, &xml);
    else if (!upload->is_sent)
        status = send_whole(ctx, upload, (ldx_bytes){0});
    ldx_buffer_release(&xml);
    upload->is_finished = status == LDX_OK;
    return status;
}

void ldx_s3_close_upload(ldx_upload *base) {
    s3_upload *upload = (s3_upload *)base;
    ldx_context *ctx = &upload->cleanup;
    if (upload->id[0]) /* if this fails, gc ends it */
        ldx_s3_abort_upload(ctx, base->store, upload->path, upload->id);
    if (upload->is_sent && !upload->is_finished &&
        read_back(ctx, store_of(upload), upload->path, upload->mark, (ldx_bytes){0}) == LDX_OK)
        ldx_s3_remove(ctx, base->store, upload->path);
    ldx_buffer_release(&upload->tags);
    ldx_free(upload);
}
