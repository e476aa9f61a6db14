/* Azure Blob Storage. An account with a hierarchical namespace (ADLS) speaks this protocol too. */
#include "base/text.h"
#include "store/auth/sources.h"
#include "store/azure/account.h"
#include "store/http/xml.h"
#include "store/object/client.h"

#include <stdio.h>
#include <string.h>

#define VERSION "2021-12-02"
#define MARK_HEADER "x-ms-meta-lakedexwrite" /* the name must be an identifier */
#define SCOPE_HEADER "x-ms-encryption-scope"

/* A name has up to 1024 characters, which may be percent-encoded. */
enum { KEY_SIZE = 9 * 1024 + 1, BLOCK_ID_SIZE = 41 };

static ldx_status write_request(ldx_context *ctx, ldx_object_draft *draft) {
    const ldx_object_request *request = draft->request;
    ldx_http_field *query = draft->message.query, *headers = draft->message.headers;
    const char *key = "";
    if (request->action == LDX_OBJECT_LIST) {
        ldx_http_fields_add(query, "restype", "container");
        ldx_http_fields_add(query, "comp", "list");
        ldx_http_fields_add(query, "prefix", ldx_either(request->prefix, NULL));
        ldx_http_fields_add(query, "delimiter", request->delimiter);
        ldx_http_fields_add(query, "maxresults", request->most_keys);
        ldx_http_fields_add(query, "marker", request->token);
    } else if (!(key = ldx_http_encode(ctx, &draft->arena, draft->url.key, true))) {
        return LDX_NO_MEMORY;
    } else if (!*key) {
        return ldx_fail(ctx, LDX_NOT_FOUND, "a container is not a file");
    }
    ldx_http_fields_add(headers, "x-ms-version", VERSION);
    ldx_http_fields_add(headers, "x-ms-blob-type",
                        request->action == LDX_OBJECT_PUT ? "BlockBlob" : NULL);
    ldx_http_fields_add(headers, "if-match", request->version);
    ldx_http_fields_add(headers, "if-none-match", request->is_conditional ? "*" : NULL);
    ldx_http_fields_add(headers, MARK_HEADER, request->mark);
    ldx_http_fields_add(headers, "content-md5", draft->digest);
    ldx_http_fields_add(headers, "content-type", draft->digest ? LDX_OBJECT_TYPE : NULL);
    ldx_http_fields_add(headers, SCOPE_HEADER, ldx_either(draft->encryption.key, NULL));
    draft->message.path =
        ldx_arena_format(ctx, &draft->arena, "%s/%s%s%s", draft->settings->base_path,
                         draft->url.bucket, *key ? "/" : "", key);
    return draft->message.path ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status read_facts(ldx_context *ctx, const ldx_http *http, const char *path,
                             const ldx_http_reply *reply, ldx_object_facts *facts) {
    ldx_object_read_headers(http, reply, MARK_HEADER, facts);
    facts->entry.is_folder = ldx_says_true(ldx_http_header(reply, "x-ms-meta-hdi_isfolder"));
    const char *scope = ldx_http_header(reply, SCOPE_HEADER);
    /* "$account-encryption-key" stands for no scope. */
    if (*scope != '$' && !ldx_http_copy_line(scope, facts->encryption.key, LDX_KEY_NAME_SIZE))
        return ldx_object_fail_malformed(ctx, path, "encryption scope");
    return LDX_OK;
}

static bool read_file(const ldx_http *http, ldx_bytes xml, ldx_entry *entry) {
    char text[LDX_OBJECT_TAG_SIZE];
    if (!ldx_xml_text(xml, "Content-Length", text, sizeof text) ||
        !ldx_object_parse_size(text, &entry->size) ||
        !ldx_xml_text(xml, "Last-Modified", text, sizeof text))
        return false;
    time_t modified = http->libraries->curl_getdate(text, NULL);
    entry->modified_nanos = ldx_object_nanos_of(modified);
    ldx_xml_text(xml, "Etag", text, sizeof text);
    entry->tag = ldx_http_hash_tag(text);
    return modified >= 0;
}

static ldx_status visit_entries(ldx_context *ctx, const ldx_http *http, const char *folder,
                                ldx_bytes xml, bool is_folder, ldx_entry_fn visit, void *payload) {
    static const char encoded[] = "<Name Encoded=\"true\"";
    for (ldx_bytes item; ldx_xml_next(&xml, is_folder ? "BlobPrefix" : "Blob", &item);) {
        char key[KEY_SIZE];
        ldx_entry entry = {.name = key, .is_folder = is_folder};
        if (!ldx_xml_text(item, "Name", key, sizeof key) ||
            (!is_folder && !read_file(http, item, &entry)))
            return ldx_object_fail_malformed(ctx, folder, "entry");
        if (memmem(item.data, item.size, encoded, strlen(encoded)))
            ldx_percent_decode(key);
        LDX_TRY(visit(ctx, payload, &entry));
    }
    return LDX_OK;
}

static ldx_status read_page(ldx_context *ctx, const ldx_http *http, const char *folder,
                            ldx_bytes xml, ldx_entry_fn visit, void *payload,
                            char token[LDX_OBJECT_TOKEN_SIZE]) {
    ldx_bytes page;
    if (!ldx_xml_next(&xml, "EnumerationResults", &page))
        return ldx_object_fail_malformed(ctx, folder, "listing");
    LDX_TRY(visit_entries(ctx, http, folder, page, false, visit, payload));
    LDX_TRY(visit_entries(ctx, http, folder, page, true, visit, payload));
    if (!ldx_xml_text(page, "NextMarker", token, LDX_OBJECT_TOKEN_SIZE) &&
        ldx_xml_has(page, "NextMarker"))
        return ldx_object_fail_malformed(ctx, folder, "token for its next page");
    return LDX_OK;
}

/* ---- Blocks. Azure drops by itself those that are never joined. ---- */

/* Forty hex digits, which are valid base 64 too. The mark keeps two writers' blocks apart. */
static void name_block(const ldx_object_upload *upload, size_t part, char id[BLOCK_ID_SIZE]) {
    size_t length = 0;
    for (const char *digit = upload->mark; *digit; digit++)
        if (*digit != '-')
            id[length++] = *digit;
    snprintf(id + length, BLOCK_ID_SIZE - length, "%08x", (unsigned)part);
}

static ldx_status send_part(ldx_context *ctx, ldx_object_upload *upload, size_t part,
                            ldx_bytes bytes) {
    char id[BLOCK_ID_SIZE];
    name_block(upload, part, id);
    ldx_object_request request = {
        .action = LDX_OBJECT_OTHER,
        .path = upload->path,
        .message = {.method = "PUT", .query = {{"comp", "block"}, {"blockid", id}}, .body = bytes},
        .encrypted_like = upload->path};
    return ldx_object_perform(ctx, upload->store, &request);
}

static ldx_status join_parts(ldx_context *ctx, ldx_object_upload *upload, ldx_buffer *xml) {
    ldx_buffer_put_text(ctx, xml, "<?xml version=\"1.0\" encoding=\"utf-8\"?><BlockList>");
    for (size_t part = 0; part < ldx_object_part_count(upload); part++) {
        char id[BLOCK_ID_SIZE];
        name_block(upload, part, id);
        ldx_buffer_put_text(ctx, xml, "<Latest>%s</Latest>", id);
    }
    ldx_buffer_put_text(ctx, xml, "</BlockList>");
    LDX_TRY(ldx_buffer_status(ctx, xml));
    ldx_object_request request = {.action = LDX_OBJECT_OTHER,
                                  .path = upload->path,
                                  .message = {.method = "PUT",
                                              .query = {{"comp", "blocklist"}},
                                              .body = ldx_buffer_bytes(xml)},
                                  .mark = upload->mark,
                                  .encrypted_like = upload->path};
    return ldx_object_complete(ctx, upload, request);
}

const ldx_cloud ldx_azure = {
    .url_form = "an Azure URL is az://container/path or "
                "abfss://container@account.dfs.core.windows.net/path",
    .condition = "If-None-Match",
    .endpoint_option = "azure_endpoint",
    .version_header = "etag",
    .key_header = SCOPE_HEADER,
    .error_header = "x-ms-error-code",
    .configure = ldx_azure_configure,
    .find_credentials = ldx_azure_find_credentials,
    .write_request = write_request,
    .read_facts = read_facts,
    .read_page = read_page,
    .send_part = send_part,
    .join_parts = join_parts,
};
