/* Google Cloud Storage, by its JSON API. An object's version is its generation. */
#include "store/gcs/gcs.h"

#include "base/text.h"
#include "store/auth/google.h"
#include "store/auth/sources.h"

#include <stdio.h>
#include <string.h>

static const char *emulator_of(const ldx_options *options) {
    return ldx_option_text(options, "gcs_endpoint") ? NULL : ldx_variable("STORAGE_EMULATOR_HOST");
}

static ldx_status configure(ldx_context *ctx, const ldx_options *options, const ldx_object_url *url,
                            ldx_object_settings *settings) {
    (void)url;
    const char *emulator = emulator_of(options);
    const char *endpoint = ldx_either(ldx_options_get(options, "gcs_endpoint"), emulator);
    if (emulator && !strstr(emulator, "://") &&
        !(endpoint = ldx_arena_format(ctx, &settings->arena, "http://%s", emulator)))
        return LDX_NO_MEMORY;
    return endpoint ? ldx_object_set_endpoint(ctx, endpoint, settings)
                    : ldx_object_set_host("storage.googleapis.com", settings);
}

/* An emulator needs none, and must not get those that the machine has for Google. */
static ldx_status find_credentials(ldx_context *ctx, const ldx_options *options,
                                   const ldx_object_settings *settings,
                                   ldx_credentials **credentials) {
    (void)settings;
    bool are_given =
        ldx_option_text(options, "gcs_token") || ldx_option_text(options, "gcs_credentials_file");
    return emulator_of(options) && !are_given ? LDX_OK
                                              : ldx_google_credentials(ctx, options, credentials);
}

/* Metadata can only travel in the body, before the content. The mark is random, so it serves as the
 * boundary too. */
static ldx_status wrap_body(ldx_context *ctx, ldx_object_draft *draft, const char **type) {
    const char *mark = draft->request->mark;
    ldx_buffer *body = &draft->body;
    json_t *metadata = json_pack("{s:s, s:s, s:{s:s}}", "name", draft->url.key, "md5Hash",
                                 draft->digest, "metadata", LDX_GCS_MARK, mark);
    ldx_buffer_put_text(ctx, body, "--%s\r\nContent-Type: application/json\r\n\r\n", mark);
    ldx_status status = ldx_json_write(ctx, metadata, body);
    json_decref(metadata);
    LDX_TRY(status);
    ldx_buffer_put_text(ctx, body, "\r\n--%s\r\nContent-Type: " LDX_OBJECT_TYPE "\r\n\r\n", mark);
    LDX_TRY(
        ldx_buffer_reserve(ctx, body, draft->message.body.size + 2 * (size_t)LDX_UUID_TEXT_SIZE));
    ldx_buffer_put(ctx, body, draft->message.body.data, draft->message.body.size);
    ldx_buffer_put_text(ctx, body, "\r\n--%s--", mark);
    draft->message.body = ldx_buffer_bytes(body);
    *type = ldx_arena_format(ctx, &draft->arena, "multipart/related; boundary=%s", mark);
    return *type ? ldx_buffer_status(ctx, body) : LDX_NO_MEMORY;
}

static ldx_status write_upload(ldx_context *ctx, ldx_object_draft *draft) {
    ldx_http_message *message = &draft->message;
    const char *type = LDX_OBJECT_TYPE, *key = draft->url.key;
    if (!ldx_is_utf8((const uint8_t *)key, strlen(key)))
        return ldx_fail(ctx, LDX_INVALID, "an object's name must be in UTF-8");
    message->method = "POST";
    ldx_http_fields_add(message->query, "name", key);
    ldx_http_fields_add(message->query, "uploadType", draft->request->mark ? "multipart" : "media");
    if (draft->request->mark) {
        LDX_TRY(wrap_body(ctx, draft, &type));
    } else {
        const char *hash = ldx_arena_format(ctx, &draft->arena, "md5=%s", draft->digest);
        if (!hash)
            return LDX_NO_MEMORY;
        ldx_http_fields_add(message->headers, "x-goog-hash", hash);
    }
    ldx_http_fields_add(message->headers, "content-type", type);
    return LDX_OK;
}

static ldx_status write_request(ldx_context *ctx, ldx_object_draft *draft) {
    const ldx_object_request *request = draft->request;
    ldx_http_message *message = &draft->message;
    const char *service = "", *key = "";
    if (request->action == LDX_OBJECT_LIST) {
        ldx_http_fields_add(message->query, "prefix", request->prefix);
        ldx_http_fields_add(message->query, "delimiter", request->delimiter);
        ldx_http_fields_add(message->query, "maxResults", request->most_keys);
        ldx_http_fields_add(message->query, "startOffset", request->start);
        ldx_http_fields_add(message->query, "pageToken", request->token);
        ldx_http_fields_add(message->query, "fields",
                            "kind,nextPageToken,prefixes,items(name,size,updated,generation)");
    } else if (request->action == LDX_OBJECT_PUT) {
        service = "/upload";
        LDX_TRY(write_upload(ctx, draft));
    } else if (!(key = ldx_http_encode(ctx, &draft->arena, draft->url.key, false))) {
        return LDX_NO_MEMORY;
    } else if (!*key) { /* the request would be for a listing */
        return ldx_fail(ctx, LDX_NOT_FOUND, "a bucket is not a file");
    } else if (request->action == LDX_OBJECT_READ) {
        service = "/download";
        ldx_http_fields_add(message->query, "alt", "media");
    } else if (request->action == LDX_OBJECT_STAT) {
        message->method = "GET";
    }
    ldx_http_fields_add(message->query, "ifGenerationMatch",
                        request->is_conditional ? "0" : request->version);
    ldx_http_fields_add(message->query, "kmsKeyName", ldx_either(draft->encryption.key, NULL));
    message->path = ldx_arena_format(ctx, &draft->arena, "%s%s/storage/v1/b/%s/o%s%s%s",
                                     draft->settings->base_path, service, draft->url.bucket,
                                     *key ? "/" : "", key, ldx_either(message->path, ""));
    return message->path ? LDX_OK : LDX_NO_MEMORY;
}

static bool read_file(const json_t *object, ldx_entry *entry) {
    const char *size = ldx_text_member(object, "size"), *time = ldx_text_member(object, "updated");
    time_t modified;
    entry->tag = ldx_http_hash_tag(ldx_either(ldx_text_member(object, "generation"), ""));
    if (!size || !ldx_object_parse_size(size, &entry->size) || !time ||
        !ldx_http_parse_time(time, &modified))
        return false;
    entry->modified_nanos = ldx_object_nanos_of(modified);
    return true;
}

static ldx_status read_facts(ldx_context *ctx, const ldx_http *http, const char *path,
                             const ldx_http_reply *reply, ldx_object_facts *facts) {
    (void)http;
    json_t *object;
    LDX_TRY(ldx_json_parse_if_valid(ctx, ldx_buffer_bytes(&reply->body), &object));
    facts->has_size_and_time = read_file(object, &facts->entry);
    snprintf(facts->mark, sizeof facts->mark, "%s",
             ldx_either(ldx_text_member(json_object_get(object, "metadata"), LDX_GCS_MARK), ""));
    char *key = facts->encryption.key;
    bool is_sound =
        json_is_object(object) &&
        ldx_http_copy_line(ldx_text_member(object, "kmsKeyName"), key, LDX_KEY_NAME_SIZE);
    json_decref(object);
    /* A new object names the key alone, and gets its current version. */
    char *version = strstr(key, "/cryptoKeyVersions/");
    if (version)
        *version = '\0';
    return is_sound ? LDX_OK : ldx_object_fail_malformed(ctx, path, "metadata");
}

static ldx_status visit_entries(ldx_context *ctx, const char *folder, const json_t *list,
                                bool is_folder, ldx_entry_fn visit, void *payload) {
    if (list && !json_is_array(list) && !json_is_null(list))
        return ldx_object_fail_malformed(ctx, folder, "listing");
    for (size_t at = 0; at < json_array_size(list); at++) {
        const json_t *item = json_array_get(list, at);
        ldx_entry entry = {.name =
                               is_folder ? json_string_value(item) : ldx_text_member(item, "name"),
                           .is_folder = is_folder};
        if (!entry.name || (!is_folder && !read_file(item, &entry)))
            return ldx_object_fail_malformed(ctx, folder, "entry");
        LDX_TRY(visit(ctx, payload, &entry));
    }
    return LDX_OK;
}

static ldx_status visit_page(ldx_context *ctx, const char *folder, const json_t *page,
                             ldx_entry_fn visit, void *payload, char token[LDX_OBJECT_TOKEN_SIZE]) {
    /* An empty page has nothing else by which to tell it from any other JSON. */
    if (!ldx_same_text(ldx_text_member(page, "kind"), "storage#objects"))
        return ldx_object_fail_malformed(ctx, folder, "listing");
    LDX_TRY(visit_entries(ctx, folder, json_object_get(page, "items"), false, visit, payload));
    LDX_TRY(visit_entries(ctx, folder, json_object_get(page, "prefixes"), true, visit, payload));
    const json_t *next = json_object_get(page, "nextPageToken");
    if ((next && !json_is_string(next) && !json_is_null(next)) ||
        !ldx_http_copy_line(json_string_value(next), token, LDX_OBJECT_TOKEN_SIZE))
        return ldx_object_fail_malformed(ctx, folder, "token for its next page");
    return LDX_OK;
}

static ldx_status read_page(ldx_context *ctx, const ldx_http *http, const char *folder,
                            ldx_bytes text, ldx_entry_fn visit, void *payload,
                            char token[LDX_OBJECT_TOKEN_SIZE]) {
    (void)http;
    json_t *page;
    LDX_TRY(ldx_json_parse_if_valid(ctx, text, &page));
    ldx_status status = visit_page(ctx, folder, page, visit, payload, token);
    json_decref(page);
    return status;
}

const ldx_cloud ldx_gcs = {
    .url_form = "a URL of Google Cloud Storage is gs://bucket/key",
    .condition = "ifGenerationMatch",
    .endpoint_option = "gcs_endpoint",
    .version_header = "x-goog-generation",
    .has_suffix_ranges = true,
    .configure = configure,
    .find_credentials = find_credentials,
    .write_request = write_request,
    .read_facts = read_facts,
    .read_page = read_page,
    .send_part = ldx_gcs_send_part,
    .join_parts = ldx_gcs_join_parts,
    .discard_parts = ldx_gcs_discard_parts,
};
