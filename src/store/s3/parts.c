/* Multipart uploads, and those that were begun and never ended, which no listing of keys shows. */
#include "store/s3/s3.h"

#include "base/text.h"
#include "store/http/xml.h"

#include <stdio.h>
#include <string.h>

enum { PATH_SIZE = 2 * LDX_S3_KEY_SIZE };

ldx_status ldx_s3_begin_parts(ldx_context *ctx, ldx_object_upload *upload) {
    ldx_object_request request = {.action = LDX_OBJECT_OTHER,
                                  .path = upload->path,
                                  .message = {.query = {{"uploads", ""}}},
                                  .mark = upload->mark,
                                  .encrypted_like = upload->path,
                                  .result = "UploadId"};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_object_send(ctx, upload->store, &request, &reply);
    if (status == LDX_OK)
        ldx_xml_text(ldx_buffer_bytes(&reply.body), "UploadId", upload->id, sizeof upload->id);
    ldx_http_reply_release(&reply);
    LDX_TRY(status);
    return upload->id[0] ? LDX_OK : ldx_object_fail_malformed(ctx, upload->path, "upload id");
}

ldx_status ldx_s3_send_part(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                            ldx_bytes bytes) {
    char number[24];
    snprintf(number, sizeof number, "%zu", part + 1);
    ldx_object_request request = {
        .action = LDX_OBJECT_PUT,
        .path = upload->path,
        .message = {.query = {{"partNumber", number}, {"uploadId", upload->id}}, .body = bytes}};
    ldx_http_reply reply = {0};
    ldx_status status = ldx_object_send(ctx, upload->store, &request, &reply);
    char *tag = LDX_BUFFER_ITEMS(&upload->tags, ldx_part_tag)[part].text;
    snprintf(tag, sizeof(ldx_part_tag), "%s", ldx_http_header(&reply, "etag"));
    ldx_http_reply_release(&reply);
    return status != LDX_OK || *tag ? status : ldx_object_fail_malformed(ctx, upload->path, "ETag");
}

ldx_status ldx_s3_join_parts(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *xml) {
    ldx_buffer_put_text(ctx, xml, "<CompleteMultipartUpload>");
    for (size_t part = 0; part < ldx_object_part_count(upload); part++) {
        ldx_buffer_put_text(ctx, xml, "<Part><PartNumber>%zu</PartNumber><ETag>", part + 1);
        ldx_xml_put_escaped(ctx, xml, LDX_BUFFER_ITEMS(&upload->tags, ldx_part_tag)[part].text);
        ldx_buffer_put_text(ctx, xml, "</ETag></Part>");
    }
    ldx_buffer_put_text(ctx, xml, "</CompleteMultipartUpload>");
    LDX_TRY(ldx_buffer_status(ctx, xml));
    ldx_object_request request = {
        .action = LDX_OBJECT_OTHER,
        .path = upload->path,
        .message = {.query = {{"uploadId", upload->id}}, .body = ldx_buffer_bytes(xml)},
        .result = "CompleteMultipartUploadResult"};
    LDX_TRY(ldx_object_complete(ctx, upload, request));
    upload->id[0] = '\0';
    return LDX_OK;
}

void ldx_s3_discard_parts(ldx_context *ctx, ldx_object_upload *upload) {
    if (upload->id[0]) /* if this fails, gc ends it */
        ldx_s3_abort_upload(ctx, upload->store, upload->path, upload->id);
}

/* ---- Those that are open ---- */

/* Where a page starts. */
typedef struct marker {
    char key[LDX_S3_KEY_SIZE], id[LDX_OBJECT_UPLOAD_ID_SIZE];
} marker;

static ldx_status visit_page(ldx_context *ctx, ldx_bytes page, const char *folder,
                             const char *prefix, ldx_open_upload_fn visit, void *payload) {
    for (ldx_bytes item; ldx_xml_next(&page, "Upload", &item);) {
        marker found;
        char path[PATH_SIZE], time_text[64];
        if (!ldx_xml_text(item, "Key", found.key, sizeof found.key) ||
            !ldx_xml_text(item, "UploadId", found.id, sizeof found.id) || !found.id[0])
            return ldx_object_fail_malformed(ctx, folder, "upload");
        if (!ldx_starts_with(found.key, prefix))
            continue;
        snprintf(path, sizeof path, "%s/%s", folder, found.key + strlen(prefix));
        time_t started = 0;
        ldx_xml_text(item, "Initiated", time_text, sizeof time_text);
        ldx_http_parse_time(time_text, &started);
        ldx_open_upload upload = {
            .path = path, .id = found.id, .started_nanos = ldx_object_nanos_of(started)};
        LDX_TRY(visit(ctx, payload, &upload));
    }
    return LDX_OK;
}

/* Leaves the key empty after the last page. */
static ldx_status turn_page(ldx_context *ctx, ldx_bytes page, const char *folder, marker *start) {
    char is_truncated[8];
    marker next = {0};
    ldx_xml_text(page, "IsTruncated", is_truncated, sizeof is_truncated);
    if (strcmp(is_truncated, "true") == 0) {
        ldx_xml_text(page, "NextKeyMarker", next.key, sizeof next.key);
        ldx_xml_text(page, "NextUploadIdMarker", next.id, sizeof next.id);
        if (strcmp(next.key, start->key) == 0 && strcmp(next.id, start->id) == 0)
            return ldx_object_fail_malformed(ctx, folder, "marker for its next page");
    }
    *start = next;
    return LDX_OK;
}

ldx_status ldx_s3_list_uploads(ldx_context *ctx, ldx_object_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload) {
    const char *key = ldx_object_key(folder);
    char prefix[LDX_S3_KEY_SIZE];
    snprintf(prefix, sizeof prefix, "%s%s", key, *key ? "/" : "");
    marker start = {0};
    ldx_http_reply reply = {0};
    ldx_status status;
    do {
        ldx_object_request request = {
            .action = LDX_OBJECT_OTHER_LIST,
            .path = folder,
            .message = {.query = {{"uploads", ""},
                                  {"prefix", prefix},
                                  {"key-marker", start.key[0] ? start.key : NULL},
                                  {"upload-id-marker", start.id[0] ? start.id : NULL}}}};
        status = ldx_object_send(ctx, store, &request, &reply);
        if (reply.status == LDX_HTTP_FORBIDDEN || reply.status == LDX_HTTP_NOT_IMPLEMENTED ||
            reply.status == LDX_HTTP_BAD_METHOD)
            status = ldx_fail(ctx, LDX_UNSUPPORTED,
                              "the server will not list the uploads in %s (HTTP %d); allow "
                              "s3:ListBucketMultipartUploads, or have a lifecycle rule abort them",
                              folder, reply.status);
        if (status == LDX_OK)
            status = visit_page(ctx, ldx_buffer_bytes(&reply.body), folder, prefix, visit, payload);
        if (status == LDX_OK)
            status = turn_page(ctx, ldx_buffer_bytes(&reply.body), folder, &start);
    } while (status == LDX_OK && (start.key[0] || start.id[0]));
    ldx_http_reply_release(&reply);
    return status;
}

ldx_status ldx_s3_abort_upload(ldx_context *ctx, ldx_object_store *store, const char *path,
                               const char *id) {
    ldx_object_request request = {
        .action = LDX_OBJECT_DELETE, .path = path, .message = {.query = {{"uploadId", id}}}};
    ldx_status status = ldx_object_perform(ctx, store, &request);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}
