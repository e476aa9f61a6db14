/* The settings and credentials that a catalog gives for a table's files. Credentials come in sets
 * of properties, each for a prefix, and are asked for again before they expire. */
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "store/object/cloud.h"
#include "table/rest/client.h"

#include <stdlib.h>

/* The shortest life that a cloud gives a token, for one whose end the catalog does not tell. */
enum { ASSUMED_SECONDS = 900, MOST_SETS = 256 };

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static const char *first_of(const ldx_options *properties, const char *const *names) {
    const char *value = NULL;
    while (!value && *names)
        value = ldx_either(ldx_options_get(properties, *names++), NULL);
    return value;
}

/* Azure's properties end in the account, alone or as a host. */
static const char *of_account(const ldx_options *properties, const char *name, const char *uri) {
    const char *host = uri + strcspn(uri, "/");
    host += strspn(host, "/");
    host += strcspn(host, "@/");
    size_t size = *host == '@' ? strcspn(++host, "./") : 0;
    for (size_t at = 0; size > 0 && at < ldx_options_count(properties); at++) {
        const ldx_option *option = ldx_options_at(properties, at);
        const char *end = option->key + strnlen(option->key, strlen(name));
        if (ldx_starts_with(option->key, name) && *end == '.' &&
            strncmp(end + 1, host, size) == 0 && (!end[size + 1] || end[size + 1] == '.'))
            return option->value;
    }
    return ldx_options_get(properties, name);
}

/* Leaves LDX_NO_SECRET if the properties have none for that place. */
static ldx_status read_secret(ldx_context *ctx, const ldx_options *properties, const char *uri,
                              ldx_secret *secret) {
    const char *id = NULL, *key = NULL, *token = NULL, *end = NULL;
    ldx_secret_kind kind = LDX_NO_SECRET;
    if (ldx_cloud_of(uri) == &ldx_s3) {
        id = first_of(properties, NAMES("s3.access-key-id", "s3.access-key", "s3.access.key",
                                        "fs.s3.accessKeyId", "fs.s3a.access.key"));
        key = first_of(properties, NAMES("s3.secret-access-key", "s3.secret-key", "s3.secret.key",
                                         "fs.s3.accessKeySecret", "fs.s3a.secret.key"));
        token = first_of(properties, NAMES("s3.session-token", "s3.session.token",
                                           "fs.s3.securityToken", "fs.s3a.session.token"));
        end = ldx_options_get(properties, "s3.session-token-expires-at-ms");
        kind = id && key ? LDX_AWS_KEYS : kind;
    } else if (ldx_cloud_of(uri) == &ldx_gcs) {
        token = first_of(properties, NAMES("gcs.oauth2.token"));
        end = ldx_options_get(properties, "gcs.oauth2.token-expires-at");
        kind = token ? LDX_BEARER_TOKEN : kind;
    } else if (ldx_cloud_of(uri) == &ldx_azure) {
        token = of_account(properties, "adls.sas-token", uri);
        end = of_account(properties, "adls.sas-token-expires-at-ms", uri);
        kind = token ? LDX_AZURE_SAS : kind;
    }
    if (kind == LDX_NO_SECRET)
        return LDX_OK;
    end = ldx_either(
        end, first_of(properties, NAMES("expiresAtMillis", "expiration-time", "expires-at-ms")));
    ldx_http http;
    LDX_TRY(ldx_http_init(ctx, NULL, &http));
    secret->expires_at = end ? (time_t)(strtoll(end, NULL, 10) / 1000) : 0;
    if (secret->expires_at <= 0)
        secret->expires_at = token ? ldx_http_now(&http) + ASSUMED_SECONDS : 0;
    return ldx_secret_set(ctx, kind, id, key, token, secret);
}

/* ---- One set of credentials ---- */

/* A store may outlast the table that it was opened for, so this borrows only the catalog. */
typedef struct source {
    const ldx_rest_catalog *catalog;
    ldx_rest_protocol protocol;
    const char *name, *url;
    const char *place; /* the prefix, or the table's location for a set that has none */
    ldx_arena arena;
} source;

static bool is_under(const char *uri, const char *prefix) {
    const char *rest = strstr(prefix, "://");
    return ldx_cloud_of(uri) == ldx_cloud_of(prefix) && strstr(uri, "://") &&
           (!rest || ldx_starts_with(strstr(uri, "://"), rest));
}

/* Those of the catalog, then those of the table, then those of the longest prefix of `place`. */
static ldx_status gather(ldx_context *ctx, const ldx_rest_catalog *catalog, const json_t *reply,
                         const char *place, ldx_options *properties) {
    const json_t *sets = json_object_get(reply, "storage-credentials"), *best = NULL;
    char *folder = ldx_format(ctx, "%s/", place);
    if (!folder)
        return LDX_NO_MEMORY;
    for (size_t at = 0, longest = 0; at < json_array_size(sets); at++) {
        const char *prefix = ldx_text_member(json_array_get(sets, at), "prefix");
        if (prefix && strlen(prefix) > longest && is_under(folder, prefix)) {
            longest = strlen(prefix);
            best = json_array_get(sets, at);
        }
    }
    ldx_free(folder);
    const json_t *layers[] = {json_object_get(reply, "config"), json_object_get(reply, "token"),
                              json_object_get(best, "config")};
    LDX_TRY(ldx_options_copy(ctx, properties, &catalog->properties, ""));
    for (size_t at = 0; at < LDX_COUNT_OF(layers); at++)
        LDX_TRY(ldx_json_to_options(ctx, layers[at], properties));
    return LDX_OK;
}

/* The parts of a secret come from one object, so that a key never meets another's token. */
static ldx_status find_secret(ldx_context *ctx, const source *from, const json_t *reply,
                              ldx_secret *secret) {
    const json_t *sets = json_object_get(reply, "storage-credentials"), *set = NULL;
    for (size_t at = 0; at < json_array_size(sets); at++)
        if (ldx_same_text(ldx_text_member(json_array_get(sets, at), "prefix"), from->place))
            set = json_array_get(sets, at);
    const json_t *object = from->protocol == LDX_REST_PAIMON
                               ? json_object_get(reply, "token")
                               : json_object_get(set ? set : reply, "config");
    const json_t *end = json_object_get(reply, "expiresAtMillis");
    ldx_options properties = {0};
    ldx_status status = ldx_json_to_options(ctx, object, &properties);
    if (status == LDX_OK && end)
        status = ldx_options_set(ctx, &properties, "expiresAtMillis", "%" JSON_INTEGER_FORMAT,
                                 json_integer_value(end));
    if (status == LDX_OK)
        status = read_secret(ctx, &properties, from->place, secret);
    ldx_options_release(&properties);
    return status;
}

/* Every Iceberg catalog gives credentials with the table, and only some give them alone. */
static ldx_status ask_for_credentials(ldx_context *ctx, const source *from, json_t **json) {
    ldx_rest_request request = {.url = from->url, .tail = "/token"};
    if (from->protocol == LDX_REST_ICEBERG) {
        request = ldx_rest_iceberg_request(from->catalog, from->url);
        request.query = (ldx_http_field){"snapshots", "refs"};
    }
    ldx_rest_reply reply = {0};
    ldx_status status = ldx_rest_send(ctx, from->catalog, &request, &reply);
    *json = reply.json;
    /* Either of these would be taken for the store's word on a file. */
    if (status == LDX_NOT_FOUND || status == LDX_CONFLICT)
        status = LDX_IO;
    return ldx_failed_in(ctx, status, "cannot get credentials for '%s' from the catalog",
                         from->name);
}

static ldx_status renew(ldx_context *ctx, void *payload, ldx_secret *secret) {
    const source *from = payload;
    json_t *reply;
    ldx_status status = ask_for_credentials(ctx, from, &reply);
    if (status == LDX_OK)
        status = find_secret(ctx, from, reply, secret);
    json_decref(reply);
    if (status == LDX_OK && secret->kind == LDX_NO_SECRET)
        return ldx_fail(ctx, LDX_IO,
                        "the catalog no longer gives credentials for %s; open the table again",
                        from->place);
    return status;
}

static void release_source(void *payload) {
    ldx_arena_release(&((source *)payload)->arena);
    ldx_free(payload);
}

static source source_of(const ldx_rest_table *table, const char *place) {
    return (source){.catalog = table->catalog,
                    .protocol = table->protocol,
                    .name = table->name,
                    .url = table->url,
                    .place = place};
}

static ldx_status open_credentials(ldx_context *ctx, const source *from, const ldx_secret *first,
                                   ldx_credentials **credentials) {
    source *kept = LDX_NEW(ctx, source);
    if (!kept)
        return LDX_NO_MEMORY;
    *kept = *from;
    kept->name = ldx_arena_strdup(ctx, &kept->arena, from->name);
    kept->url = ldx_arena_strdup(ctx, &kept->arena, from->url);
    kept->place = ldx_arena_strdup(ctx, &kept->arena, from->place);
    if (!kept->name || !kept->url || !kept->place) {
        release_source(kept);
        return LDX_NO_MEMORY;
    }
    uint64_t identity = ldx_hash(from->url, strlen(from->url), 0);
    ldx_credential_source renewing = {.fetch = renew,
                                      .release = release_source,
                                      .payload = kept,
                                      .identity =
                                          ldx_hash(from->place, strlen(from->place), identity)};
    return ldx_credentials_open(ctx, &renewing, first, credentials);
}

/* ---- The table's store ---- */

typedef struct opening {
    const ldx_rest_table *table;
    json_t *reply; /* the one that has the credentials */
    ldx_options properties, options;
    ldx_buffer grants;
    ldx_secret secret;
} opening;

static ldx_status add_grant(ldx_context *ctx, opening *self, const char *place,
                            const char *prefix) {
    source from = source_of(self->table, place);
    self->secret = (ldx_secret){0};
    if (ldx_cloud_of(place) != ldx_cloud_of(self->table->location))
        return LDX_OK;
    LDX_TRY(find_secret(ctx, &from, self->reply, &self->secret));
    if (self->secret.kind == LDX_NO_SECRET)
        return LDX_OK;
    ldx_grant grant = {.prefix = prefix};
    LDX_TRY(ldx_buffer_reserve(ctx, &self->grants, sizeof grant));
    LDX_TRY(open_credentials(ctx, &from, &self->secret, &grant.credentials));
    return ldx_buffer_append(ctx, &self->grants, &grant, sizeof grant);
}

static ldx_status list_grants(ldx_context *ctx, opening *self, ldx_arena *arena) {
    const json_t *sets = json_object_get(self->reply, "storage-credentials");
    if (json_array_size(sets) > MOST_SETS)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "the catalog gives more than %d sets of credentials",
                        MOST_SETS);
    for (size_t at = 0; at < json_array_size(sets); at++) {
        const char *prefix = ldx_text_member(json_array_get(sets, at), "prefix");
        if (prefix)
            LDX_TRY(add_grant(ctx, self, prefix, prefix));
    }
    /* A set without a prefix is for all the table's files, which need not lie in its folder. */
    const char *location = self->table->location;
    const char *prefix = ldx_arena_copy(ctx, arena, location, strcspn(location, ":"));
    if (self->grants.size == 0)
        LDX_TRY(prefix ? add_grant(ctx, self, location, prefix) : LDX_NO_MEMORY);
    if (self->grants.size == 0 &&
        ldx_says_true(ldx_options_get(&self->properties, "s3.remote-signing-enabled")))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the catalog offers only remote signing, which lakedex does not use; let "
                        "it vend credentials, or use your own with the catalog option "
                        "vended-credentials=false");
    return LDX_OK;
}

static ldx_status translate_settings(ldx_context *ctx, opening *self) {
    const struct {
        const char *ours;
        const char *const *theirs;
    } settings[] = {
        {"endpoint", NAMES("s3.endpoint", "fs.s3.endpoint", "fs.s3a.endpoint")},
        {"region", NAMES("s3.region", "client.region", "fs.s3.region", "fs.s3a.endpoint.region")},
        {"path_style",
         NAMES("s3.path-style-access", "s3.path.style.access", "fs.s3a.path.style.access")},
        {"gcs_endpoint", NAMES("gcs.service.host")},
    };
    for (size_t at = 0; at < LDX_COUNT_OF(settings); at++) {
        const char *value = first_of(&self->properties, settings[at].theirs);
        if (value)
            LDX_TRY(ldx_options_set(ctx, &self->options, settings[at].ours, "%s", value));
    }
    /* Despite its name, this holds an account's URL. */
    const char *azure =
        of_account(&self->properties, "adls.connection-string", self->table->location);
    return azure && ldx_starts_with(azure, "http")
               ? ldx_options_set(ctx, &self->options, "azure_endpoint", "%s", azure)
               : LDX_OK;
}

static ldx_status prepare(ldx_context *ctx, opening *self, ldx_rest_table *table) {
    const ldx_rest_catalog *catalog = table->catalog;
    if (!ldx_cloud_of(table->location))
        return LDX_OK;
    if (table->protocol == LDX_REST_ICEBERG) {
        self->reply = json_incref(table->reply);
    } else if (table->takes_commits && catalog->takes_credentials &&
               ldx_says_true(ldx_options_get(&catalog->properties, "data-token.enabled"))) {
        source from = source_of(table, table->location);
        LDX_TRY(ask_for_credentials(ctx, &from, &self->reply));
    }
    LDX_TRY(gather(ctx, catalog, self->reply, table->location, &self->properties));
    LDX_TRY(translate_settings(ctx, self));
    return catalog->takes_credentials ? list_grants(ctx, self, &table->arena) : LDX_OK;
}

ldx_status ldx_rest_table_open_store(ldx_context *ctx, ldx_rest_table *table, ldx_store **store,
                                     char **path) {
    opening *self = LDX_NEW(ctx, opening);
    if (!self)
        return LDX_NO_MEMORY;
    self->table = table;
    ldx_status status = prepare(ctx, self, table);
    ldx_store_grants grants = {.options = &self->options,
                               .items = LDX_BUFFER_ITEMS(&self->grants, ldx_grant),
                               .count = LDX_BUFFER_COUNT(&self->grants, ldx_grant)};
    if (status == LDX_OK)
        status = ldx_store_open_granted(ctx, table->location, &grants, store, path);
    for (size_t at = 0; at < grants.count; at++)
        ldx_credentials_close(grants.items[at].credentials);
    json_decref(self->reply);
    json_object_del(table->reply, "config");
    json_object_del(table->reply, "storage-credentials");
    ldx_buffer_release(&self->grants);
    ldx_options_release(&self->properties);
    ldx_options_release(&self->options);
    ldx_free(self);
    return ldx_failed_in(ctx, status, "cannot reach the files of '%s'", table->name);
}
