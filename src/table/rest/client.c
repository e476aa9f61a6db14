/* Sends a catalog its requests. The first asks for its properties, which both protocols do alike.
 */
#include "table/rest/client.h"

#include "base/call.h"
#include "base/memory.h"
#include "base/text.h"

/* As for Iceberg's metadata files, one of which a reply holds. */
enum { MOST_REPLY_BYTES = 256 << 20 };

/* A parser's error would quote the reply, which may hold credentials. */
static ldx_status parse_reply(ldx_context *ctx, ldx_bytes body, json_t **json) {
    ldx_context aside = *ctx;
    if (ldx_json_parse_with_nuls(&aside, body, "", json) == LDX_NO_MEMORY) {
        ctx->error = aside.error;
        return LDX_NO_MEMORY;
    }
    if (!json_is_object(*json)) {
        json_decref(*json);
        *json = NULL;
    }
    return LDX_OK;
}

ldx_status ldx_rest_send(ldx_context *ctx, const ldx_rest_catalog *catalog,
                         const ldx_rest_request *request, ldx_rest_reply *reply) {
    char *url = ldx_format(ctx, "%s%s", request->url, request->tail ? request->tail : "");
    if (!url)
        return LDX_NO_MEMORY;
    ldx_service_request sent = catalog->common;
    sent.url = url;
    sent.json = request->body;
    sent.most_bytes = MOST_REPLY_BYTES;
    sent.query[0] = request->query;
    ldx_http_fields_add(sent.headers, request->header.name, request->header.value);
    ldx_http_reply received = {0};
    ldx_status status = ldx_service_send(ctx, &sent, &received);
    reply->status = received.status;
    if (received.status && parse_reply(ctx, ldx_buffer_bytes(&received.body), &reply->json))
        status = LDX_NO_MEMORY;
    ldx_http_reply_release(&received);
    ldx_free(url);
    if (status == LDX_OK && !reply->json && !request->needs_no_reply)
        return ldx_fail(ctx, LDX_IO, "the reply of %s is not a JSON object", catalog->url);
    if (reply->status == LDX_HTTP_UNAUTHORIZED && !sent.credentials)
        return ldx_failed_in(ctx, status,
                             "it needs one of the catalog options token, credential and "
                             "rest.sigv4-enabled");
    return status;
}

/* The credentials are for the host that the user named, so a `uri` on another is not followed. */
static const char *base_of(ldx_rest_catalog *catalog) {
    const char *other = ldx_options_get(&catalog->properties, "uri");
    const char *host = strstr(catalog->url, "//") + strlen("//");
    size_t size = (size_t)(host - catalog->url) + strcspn(host, "/");
    bool is_on_host = other && strncmp(other, catalog->url, size) == 0 &&
                      (other[size] == '/' || !other[size]) && !strpbrk(other, "?# ");
    return is_on_host ? other : catalog->url;
}

static ldx_status adopt_properties(ldx_context *ctx, ldx_rest_catalog *catalog,
                                   const json_t *config) {
    ldx_options *properties = &catalog->properties;
    ldx_options_release(properties);
    *properties = (ldx_options){0};
    LDX_TRY(ldx_json_to_options(ctx, json_object_get(config, "defaults"), properties));
    LDX_TRY(ldx_options_copy(ctx, properties, &catalog->given, ""));
    LDX_TRY(ldx_json_to_options(ctx, json_object_get(config, "overrides"), properties));
    catalog->base = base_of(catalog);
    return ldx_rest_add_headers(ctx, catalog, properties);
}

static ldx_status read_properties(ldx_context *ctx, ldx_rest_catalog *catalog) {
    ldx_rest_request request = {
        .url = catalog->url,
        .tail = "/v1/config",
        .query = {"warehouse", ldx_options_get(&catalog->given, "warehouse")}};
    ldx_rest_reply reply = {0};
    ldx_status status = ldx_rest_send(ctx, catalog, &request, &reply);
    if (status == LDX_OK)
        status = adopt_properties(ctx, catalog, reply.json);
    json_decref(reply.json);
    if (reply.status != LDX_HTTP_NOT_FOUND && reply.status != LDX_HTTP_BAD_REQUEST)
        return status;
    return ldx_failed_in(ctx, status == LDX_NO_MEMORY ? status : LDX_INVALID,
                         "%s/v1/config gives no settings; check the URL, which ends before /v1, "
                         "and the catalog option warehouse",
                         catalog->url);
}

ldx_status ldx_rest_configure(ldx_context *ctx, ldx_rest_catalog *catalog) {
    if (catalog->is_configured)
        return LDX_OK;
    bool was_caller = ldx_lock_without_callbacks(ctx, &catalog->lock);
    ldx_status status = catalog->is_configured ? LDX_OK : read_properties(ctx, catalog);
    catalog->is_configured = status == LDX_OK;
    ldx_unlock_with_callbacks(ctx, &catalog->lock, was_caller);
    return status;
}
