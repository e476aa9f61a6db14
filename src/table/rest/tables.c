/* Asks a catalog about one table. Nothing in a catalog's settings tells its protocol for sure, so
 * the first table is asked for in Iceberg's way and then in Paimon's. */
#include "base/memory.h"
#include "base/text.h"
#include "table/file_table.h"
#include "table/rest/client.h"

#include <strings.h>

ldx_rest_request ldx_rest_iceberg_request(const ldx_rest_catalog *catalog, const char *url) {
    return (ldx_rest_request){.url = url,
                              .header = {"x-iceberg-access-delegation",
                                         catalog->takes_credentials ? "vended-credentials" : NULL}};
}

static ldx_status ask(ldx_context *ctx, ldx_rest_table *table, ldx_rest_protocol protocol,
                      ldx_rest_reply *reply) {
    ldx_buffer url = {0};
    ldx_status status = ldx_rest_put_table_url(ctx, table->catalog, protocol, table->name, &url);
    table->url = status == LDX_OK ? ldx_arena_copy(ctx, &table->arena, url.data, url.size) : NULL;
    ldx_buffer_release(&url);
    if (!table->url)
        return status == LDX_OK ? LDX_NO_MEMORY : status;
    ldx_rest_request request = {.url = table->url};
    if (protocol == LDX_REST_ICEBERG)
        request = ldx_rest_iceberg_request(table->catalog, table->url);
    table->protocol = protocol;
    return ldx_rest_send(ctx, table->catalog, &request, reply);
}

static bool is_refusal(const ldx_rest_reply *reply) {
    return reply->status / 100 == 4 || reply->status == LDX_HTTP_NOT_IMPLEMENTED;
}

/* Each protocol's errors have a shape of their own. */
static bool may_be_paimon(const ldx_rest_reply *reply) {
    return is_refusal(reply) && reply->status != LDX_HTTP_UNAUTHORIZED &&
           !ldx_text_member(json_object_get(reply->json, "error"), "type");
}

static ldx_status ask_either_way(ldx_context *ctx, ldx_rest_table *table) {
    ldx_rest_protocol known = table->catalog->protocol;
    ldx_rest_reply reply = {0};
    ldx_status status = ask(ctx, table, known ? known : LDX_REST_ICEBERG, &reply);
    if (!known && status != LDX_NO_MEMORY && may_be_paimon(&reply)) {
        ldx_context aside = *ctx;
        json_decref(reply.json);
        reply = (ldx_rest_reply){0};
        ldx_status second = ask(&aside, table, LDX_REST_PAIMON, &reply);
        if (!is_refusal(&reply) || json_object_get(reply.json, "code")) {
            status = second;
            ctx->error = aside.error;
        }
    }
    table->reply = reply.json;
    if (status == LDX_OK)
        table->catalog->protocol = table->protocol;
    return status;
}

static ldx_status refuse_restricted(ldx_context *ctx, const char *setting) {
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "the catalog decides which of its rows and columns a reader may see (%s), and "
                    "lakedex would show them all",
                    setting);
}

static ldx_status read_iceberg(ldx_context *ctx, ldx_rest_table *table) {
    const json_t *config = json_object_get(table->reply, "config");
    const char *planning =
        ldx_either(ldx_text_member(config, "scan-planning-mode"),
                   ldx_options_get(&table->catalog->properties, "scan-planning-mode"));
    if (planning && strcasecmp(planning, "server") == 0)
        return refuse_restricted(ctx, "scan-planning-mode");
    const char *key;
    json_t *restrictions = json_object_get(table->reply, "read-restrictions"), *value;
    json_object_foreach(restrictions, key, value) {
        if (!json_is_null(value) && (!json_is_array(value) || json_array_size(value) > 0))
            return refuse_restricted(ctx, "read-restrictions");
    }
    table->location = ldx_text_member(json_object_get(table->reply, "metadata"), "location");
    return LDX_OK;
}

static ldx_status read_snapshot(ldx_context *ctx, ldx_rest_table *table) {
    ldx_rest_request request = {.url = table->url, .tail = "/snapshot"};
    ldx_rest_reply reply = {0};
    ldx_status status = ldx_rest_send(ctx, table->catalog, &request, &reply);
    json_t *outer = json_object_get(reply.json, "snapshot");
    table->tells_snapshot = reply.status != LDX_HTTP_NOT_IMPLEMENTED;
    if (status == LDX_OK && !json_is_null(outer)) {
        table->snapshot = json_incref(json_object_get(outer, "snapshot"));
        if (json_integer_value(json_object_get(table->snapshot, "id")) < 1)
            status = ldx_fail(ctx, LDX_BAD_DATA, "the catalog's reply holds no snapshot");
    }
    bool has_none = status == LDX_NOT_FOUND &&
                    ldx_same_text(ldx_text_member(reply.json, "resourceType"), "SNAPSHOT");
    json_decref(reply.json);
    return has_none || (status == LDX_IO && !table->tells_snapshot) ? LDX_OK : status;
}

static ldx_status read_paimon(ldx_context *ctx, ldx_rest_table *table) {
    const json_t *schema = json_object_get(table->reply, "schema");
    const json_t *options = json_object_get(schema, "options");
    const char *type = ldx_either(ldx_text_member(options, "type"), "table");
    if (strcasecmp(type, "table") != 0 && strcasecmp(type, "materialized-table") != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "it has the type %s, and is not a Paimon table; open it by its path", type);
    if (ldx_says_true(ldx_text_member(options, "query-auth.enabled")))
        return refuse_restricted(ctx, "query-auth.enabled");
    if (!json_is_object(schema) || !json_is_integer(json_object_get(table->reply, "schemaId")))
        return ldx_fail(ctx, LDX_BAD_DATA, "the catalog's reply holds no schema");
    table->location = ldx_text_member(table->reply, "path");
    table->takes_commits = !json_is_true(json_object_get(table->reply, "isExternal"));
    return table->takes_commits ? read_snapshot(ctx, table) : LDX_OK;
}

/* A location is literal, and has no escapes even as a URL. */
static ldx_status keep_location(ldx_context *ctx, ldx_rest_table *table) {
    const char *given = table->location;
    /* A relative path would lead into the user's own folder. */
    if (!given || !(*given == '/' || strstr(given, "://") || ldx_starts_with(given, "file:/")))
        return ldx_fail(ctx, LDX_BAD_DATA, "the catalog's reply does not say where it is");
    ldx_buffer usual = {0};
    ldx_status status = ldx_file_name_of_uri(ctx, NULL, ldx_bytes_of(given), &usual);
    if (status == LDX_OK)
        table->location = ldx_arena_copy(ctx, &table->arena, usual.data, usual.size);
    ldx_buffer_release(&usual);
    return table->location ? status : LDX_NO_MEMORY;
}

static ldx_status read_table(ldx_context *ctx, ldx_rest_table *table) {
    LDX_TRY(ldx_rest_configure(ctx, table->catalog));
    LDX_TRY(ask_either_way(ctx, table));
    LDX_TRY(table->protocol == LDX_REST_ICEBERG ? read_iceberg(ctx, table)
                                                : read_paimon(ctx, table));
    return keep_location(ctx, table);
}

ldx_status ldx_rest_table_open(ldx_context *ctx, ldx_rest_catalog *catalog, const char *name,
                               ldx_rest_table **table) {
    ldx_rest_table *made = *table = LDX_NEW(ctx, ldx_rest_table);
    if (!made || !(made->name = ldx_arena_strdup(ctx, &made->arena, name)))
        return LDX_NO_MEMORY;
    made->catalog = catalog;
    return ldx_failed_in(ctx, read_table(ctx, made),
                         "cannot get the table '%.200s' from the catalog", name);
}

void ldx_rest_table_close(ldx_rest_table *table) {
    if (!table)
        return;
    json_decref(table->reply);
    json_decref(table->snapshot);
    ldx_arena_release(&table->arena);
    ldx_free(table);
}

ldx_status ldx_rest_table_post(ldx_context *ctx, const ldx_rest_table *table, const char *tail,
                               const json_t *body, json_t **reply) {
    ldx_rest_request request = {
        .url = table->url, .tail = tail, .body = body, .needs_no_reply = !reply};
    ldx_rest_reply received = {0};
    ldx_status status =
        body ? ldx_rest_send(ctx, table->catalog, &request, &received) : ldx_fail_no_memory(ctx);
    if (reply)
        *reply = received.json;
    else
        json_decref(received.json);
    return status;
}
