/* S3's protocol, which many other servers speak too. */
#include "store/s3/s3.h"

#include "store/auth/aws.h"
#include "store/auth/sources.h"
#include "store/http/xml.h"

#include <string.h>

#define MARK_HEADER "x-amz-meta-lakedex-write"
#define ALGORITHM_HEADER "x-amz-server-side-encryption"
#define KEY_HEADER ALGORITHM_HEADER "-aws-kms-key-id"
#define BUCKET_KEY_HEADER ALGORITHM_HEADER "-bucket-key-enabled"

static ldx_status find_credentials(ldx_context *ctx, const ldx_options *options,
                                   const ldx_object_settings *settings,
                                   ldx_credentials **credentials) {
    (void)settings;
    return ldx_aws_credentials(ctx, options, credentials);
}

static ldx_status address(ldx_context *ctx, ldx_object_draft *draft) {
    const ldx_object_settings *settings = draft->settings;
    ldx_http_message *message = &draft->message;
    ldx_arena *arena = &draft->arena;
    const char *bucket = draft->url.bucket;
    const char *key =
        ldx_object_lists(draft->request) ? "" : ldx_http_encode(ctx, arena, draft->url.key, true);
    if (!key)
        return LDX_NO_MEMORY;
    /* AWS's certificates do not cover a bucket that has a dot in its name. */
    if (settings->path_style || (!settings->has_endpoint && strchr(bucket, '.'))) {
        const char *base = ldx_http_encode(ctx, arena, settings->base_path, true);
        message->path =
            base ? ldx_arena_format(ctx, arena, "%s/%s%s%s", base, bucket, *key ? "/" : "", key)
                 : NULL;
    } else {
        message->host = ldx_arena_format(ctx, arena, "%s.%s", bucket, settings->host);
        message->path = ldx_arena_format(ctx, arena, "%s/%s", settings->base_path, key);
    }
    return message->host && message->path ? LDX_OK : LDX_NO_MEMORY;
}

static void ask_encryption(const ldx_encryption *encryption, ldx_http_fields headers) {
    const char *key = ldx_either(encryption->key, NULL);
    ldx_http_fields_add(headers, ALGORITHM_HEADER,
                        ldx_either(encryption->algorithm, key ? "aws:kms" : NULL));
    ldx_http_fields_add(headers, KEY_HEADER, key);
    ldx_http_fields_add(headers, BUCKET_KEY_HEADER, encryption->uses_bucket_key ? "true" : NULL);
}

static ldx_status write_request(ldx_context *ctx, ldx_object_draft *draft) {
    const ldx_object_request *request = draft->request;
    ldx_http_field *query = draft->message.query, *headers = draft->message.headers;
    if (request->action == LDX_OBJECT_LIST) {
        ldx_http_fields_add(query, "list-type", "2");
        ldx_http_fields_add(query, "prefix", request->prefix);
        ldx_http_fields_add(query, "delimiter", request->delimiter);
        ldx_http_fields_add(query, "max-keys", request->most_keys);
        ldx_http_fields_add(query, "start-after", request->token ? NULL : request->start);
        ldx_http_fields_add(query, "continuation-token", request->token);
    }
    ldx_http_fields_add(headers, "if-match", request->version);
    ldx_http_fields_add(headers, "if-none-match", request->is_conditional ? "*" : NULL);
    ldx_http_fields_add(headers, MARK_HEADER, request->mark);
    /* A bucket with Object Lock refuses a body without a checksum, and every server knows this one.
     */
    ldx_http_fields_add(headers, "content-md5", draft->digest);
    ldx_http_fields_add(headers, "content-type", draft->digest ? LDX_OBJECT_TYPE : NULL);
    ask_encryption(&draft->encryption, headers);
    return address(ctx, draft);
}

static ldx_status read_facts(ldx_context *ctx, const ldx_http *http, const char *path,
                             const ldx_http_reply *reply, ldx_object_facts *facts) {
    ldx_object_read_headers(http, reply, MARK_HEADER, facts);
    ldx_encryption *found = &facts->encryption;
    found->uses_bucket_key = strcmp(ldx_http_header(reply, BUCKET_KEY_HEADER), "true") == 0;
    if (!ldx_http_copy_line(ldx_http_header(reply, ALGORITHM_HEADER), found->algorithm,
                            sizeof found->algorithm) ||
        !ldx_http_copy_line(ldx_http_header(reply, KEY_HEADER), found->key, sizeof found->key))
        return ldx_object_fail_malformed(ctx, path, "encryption key");
    return LDX_OK;
}

static bool read_file(ldx_bytes xml, ldx_entry *entry) {
    char text[LDX_OBJECT_TAG_SIZE];
    time_t modified;
    if (!ldx_xml_text(xml, "Size", text, sizeof text) ||
        !ldx_object_parse_size(text, &entry->size) ||
        !ldx_xml_text(xml, "LastModified", text, sizeof text) ||
        !ldx_http_parse_time(text, &modified))
        return false;
    entry->modified_nanos = ldx_object_nanos_of(modified);
    ldx_xml_text(xml, "ETag", text, sizeof text);
    entry->tag = ldx_http_hash_tag(text);
    return true;
}

static ldx_status visit_entries(ldx_context *ctx, const char *folder, ldx_bytes xml, bool is_folder,
                                ldx_entry_fn visit, void *payload) {
    for (ldx_bytes item; ldx_xml_next(&xml, is_folder ? "CommonPrefixes" : "Contents", &item);) {
        char key[LDX_S3_KEY_SIZE];
        ldx_entry entry = {.name = key, .is_folder = is_folder};
        if (!ldx_xml_text(item, is_folder ? "Prefix" : "Key", key, sizeof key) ||
            (!is_folder && !read_file(item, &entry)))
            return ldx_object_fail_malformed(ctx, folder, "entry");
        LDX_TRY(visit(ctx, payload, &entry));
    }
    return LDX_OK;
}

static ldx_status read_page(ldx_context *ctx, const ldx_http *http, const char *folder,
                            ldx_bytes xml, ldx_entry_fn visit, void *payload,
                            char token[LDX_OBJECT_TOKEN_SIZE]) {
    (void)http;
    char is_truncated[8];
    ldx_bytes page;
    *token = '\0';
    if (!ldx_xml_next(&xml, "ListBucketResult", &page) ||
        !ldx_xml_text(page, "IsTruncated", is_truncated, sizeof is_truncated))
        return ldx_object_fail_malformed(ctx, folder, "listing");
    LDX_TRY(visit_entries(ctx, folder, page, false, visit, payload));
    LDX_TRY(visit_entries(ctx, folder, page, true, visit, payload));
    if (strcmp(is_truncated, "false") != 0 &&
        (!ldx_xml_text(page, "NextContinuationToken", token, LDX_OBJECT_TOKEN_SIZE) || !*token))
        return ldx_object_fail_malformed(ctx, folder, "token for its next page");
    return LDX_OK;
}

/* An object takes another key by being copied onto itself, which some servers allow only if its
 * metadata is replaced too. */
static ldx_status change_key(ldx_context *ctx, ldx_object_store *store, const char *path,
                             const ldx_encryption *encryption) {
    ldx_buffer source = {0};
    ldx_http_put_encoded(ctx, &source, strstr(path, "//") + 1, true);
    ldx_object_request request = {
        .action = LDX_OBJECT_OTHER,
        .path = path,
        .message = {.method = "PUT",
                    .headers = {{"x-amz-copy-source", (const char *)source.data},
                                {"x-amz-metadata-directive", "REPLACE"}}},
        .result = "CopyObjectResult"};
    ask_encryption(encryption, request.message.headers);
    ldx_status status = ldx_buffer_status(ctx, &source);
    if (status == LDX_OK)
        status = ldx_object_perform(ctx, store, &request);
    ldx_buffer_release(&source);
    return status;
}

const ldx_cloud ldx_s3 = {
    .url_form = "an S3 URL is s3://bucket/key",
    .condition = "If-None-Match",
    .endpoint_option = "endpoint",
    .version_header = "etag",
    .key_header = KEY_HEADER,
    .has_suffix_ranges = true,
    .configure = ldx_s3_configure,
    .find_credentials = find_credentials,
    .trusts_host = ldx_s3_trusts_host,
    .write_request = write_request,
    .read_facts = read_facts,
    .read_page = read_page,
    .begin_parts = ldx_s3_begin_parts,
    .send_part = ldx_s3_send_part,
    .join_parts = ldx_s3_join_parts,
    .discard_parts = ldx_s3_discard_parts,
    .list_uploads = ldx_s3_list_uploads,
    .abort_upload = ldx_s3_abort_upload,
    .change_key = change_key,
};
