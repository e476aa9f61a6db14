/* Multipart uploads that were begun and never ended. No listing of keys shows them. */
#include "store/s3/client.h"

#include "base/text.h"
#include "store/s3/xml.h"

#include <stdio.h>
#include <string.h>

enum { PATH_SIZE = 2 * LDX_S3_KEY_SIZE };

/* Where a page starts. */
typedef struct marker {
    char key[LDX_S3_KEY_SIZE], id[LDX_S3_UPLOAD_ID_SIZE];
} marker;

static ldx_status visit_page(ldx_context *ctx, ldx_bytes page, const char *folder,
                             const char *prefix, ldx_open_upload_fn visit, void *payload) {
    for (ldx_bytes item; ldx_xml_next(&page, "Upload", &item);) {
        marker found;
        char path[PATH_SIZE], time_text[64];
        if (!ldx_xml_text(item, "Key", found.key, sizeof found.key) ||
            !ldx_xml_text(item, "UploadId", found.id, sizeof found.id) || !found.id[0])
            return ldx_s3_fail_malformed(ctx, folder, "upload");
        if (!ldx_starts_with(found.key, prefix))
            continue;
        snprintf(path, sizeof path, "%s/%s", folder, found.key + strlen(prefix));
        time_t started = 0;
        ldx_xml_text(item, "Initiated", time_text, sizeof time_text);
        ldx_xml_parse_time(time_text, &started);
        ldx_open_upload upload = {
            .path = path, .id = found.id, .started_nanos = ldx_s3_nanos_of(started)};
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
            return ldx_s3_fail_malformed(ctx, folder, "marker for its next page");
    }
    *start = next;
    return LDX_OK;
}

ldx_status ldx_s3_list_uploads(ldx_context *ctx, ldx_store *store, const char *folder,
                               ldx_open_upload_fn visit, void *payload) {
    const char *key = ldx_s3_key(folder);
    char prefix[LDX_S3_KEY_SIZE];
    snprintf(prefix, sizeof prefix, "%s%s", key, *key ? "/" : "");
    marker start = {0};
    ldx_http_reply reply = {0};
    ldx_status status;
    do {
        ldx_s3_request request = {
            .path = folder,
            .is_for_bucket = true,
            .message = {.method = "GET",
                        .query = {{"uploads", ""},
                                  {"prefix", prefix},
                                  {"key-marker", start.key[0] ? start.key : NULL},
                                  {"upload-id-marker", start.id[0] ? start.id : NULL}}}};
        status = ldx_s3_send(ctx, (ldx_s3_store *)store, &request, &reply);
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

ldx_status ldx_s3_abort_upload(ldx_context *ctx, ldx_store *store, const char *path,
                               const char *id) {
    ldx_s3_request request = {.path = path,
                              .message = {.method = "DELETE", .query = {{"uploadId", id}}}};
    ldx_status status = ldx_s3_perform(ctx, (ldx_s3_store *)store, &request);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}
