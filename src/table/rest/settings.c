/* A catalog's options, which have the names that Iceberg's and Paimon's own clients give them. */
#include "base/memory.h"
#include "base/runtime.h"
#include "base/text.h"
#include "store/auth/aws.h"
#include "store/http/url.h"
#include "table/rest/client.h"

#include <ctype.h>
#include <strings.h>

#define HEADER_PREFIX "header."
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."

enum { MOST_HEADERS = 8, LONGEST_NAME = 40, MOST_ATTEMPTS = 100 };

static const char *given(const ldx_rest_catalog *catalog, const char *name) {
    return ldx_either(ldx_options_get(&catalog->given, name), NULL);
}

static bool is_name(const char *text, size_t size) {
    return size <= LONGEST_NAME && strspn(text, NAME_LETTERS) >= size;
}

static ldx_status check_names(ldx_context *ctx, const ldx_options *options) {
    static const char *const names[] = {"warehouse",
                                        "prefix",
                                        "protocol",
                                        "token",
                                        "token-file",
                                        "token.provider",
                                        "credential",
                                        "credential-file",
                                        "oauth2-server-uri",
                                        "scope",
                                        "audience",
                                        "resource",
                                        "rest.sigv4-enabled",
                                        "rest.signing-name",
                                        "rest.signing-region",
                                        "vended-credentials",
                                        HEADER_PREFIX,
                                        NULL};
    static const char *const of_storage[] = {"s3.", "client.", "gcs.", "adls.", "fs."};
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const char *key = ldx_options_at(options, at)->key;
        /* A token that is given without its key may end in "=", and then looks like one. */
        if (!ldx_starts_with(key, HEADER_PREFIX) && !is_name(key, strlen(key)))
            return ldx_fail(ctx, LDX_INVALID, "one has no name such as token or warehouse");
        for (size_t i = 0; i < LDX_COUNT_OF(of_storage); i++)
            if (ldx_starts_with(key, of_storage[i]))
                return ldx_fail(ctx, LDX_INVALID,
                                "'%s' is about the table's files; give it as a storage option",
                                key);
    }
    return ldx_options_check(ctx, options, names);
}

/* Plans and messages repeat the URL, so it must have no place for a secret. */
static ldx_status read_url(ldx_context *ctx, ldx_rest_catalog *catalog, const char *text) {
    ldx_http http;
    ldx_url url;
    char *copy = ldx_arena_strdup(ctx, &catalog->arena, text);
    LDX_TRY(copy ? ldx_http_init(ctx, NULL, &http) : LDX_NO_MEMORY);
    copy = ldx_trim(copy);
    for (size_t size = strlen(copy); size > 0 && copy[size - 1] == '/';)
        copy[--size] = '\0';
    bool is_plain = (strncasecmp(copy, "https://", strlen("https://")) == 0 ||
                     strncasecmp(copy, "http://", strlen("http://")) == 0) &&
                    !strpbrk(copy, "?# ") && ldx_is_utf8((const uint8_t *)copy, strlen(copy));
    ldx_status status =
        is_plain ? ldx_url_parse(ctx, http.libraries, &catalog->arena, copy, &url) : LDX_INVALID;
    catalog->url = copy;
    return status != LDX_INVALID
               ? status
               : ldx_fail(ctx, LDX_INVALID,
                          "--catalog takes the URL of a REST catalog, such as https://host/path, "
                          "without a password or a query");
}

/* ---- Credentials ---- */

/* The file is read again when the catalog rejects the token, since it may have been replaced. */
static ldx_status read_token(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    ldx_buffer text = {0};
    const char *path = ldx_recipe_get(recipe, "path");
    ldx_status status = ldx_read_setting_file(ctx, path, &text);
    if (status == LDX_OK && !*text.data)
        status = ldx_fail(ctx, LDX_INVALID, "%s is empty", path);
    if (status == LDX_OK)
        status = ldx_secret_set(ctx, LDX_BEARER_TOKEN, NULL, NULL, (char *)text.data, secret);
    ldx_buffer_release(&text);
    return ldx_failed_in(ctx, status == LDX_NOT_FOUND ? LDX_INVALID : status, "token-file");
}

/* A credential is "ID:SECRET", or the secret alone. */
static ldx_status use_oauth(ldx_context *ctx, ldx_rest_catalog *catalog) {
    ldx_buffer text = {0};
    const char *path = given(catalog, "credential-file");
    ldx_status status = path ? ldx_read_setting_file(ctx, path, &text)
                             : ldx_buffer_append(ctx, &text, given(catalog, "credential"),
                                                 strlen(given(catalog, "credential")) + 1);
    ldx_oauth_client client = {.token_url = given(catalog, "oauth2-server-uri"),
                               .scope = ldx_either(given(catalog, "scope"), "catalog"),
                               .audience = given(catalog, "audience"),
                               .resource = given(catalog, "resource"),
                               .ca_file = catalog->common.ca_file};
    if (status == LDX_OK && !client.token_url) {
        client.token_url =
            ldx_arena_format(ctx, &catalog->arena, "%s/v1/oauth/tokens", catalog->url);
        status = client.token_url ? LDX_OK : LDX_NO_MEMORY;
    }
    if (status == LDX_OK) {
        char *rest = ldx_trim((char *)text.data), *first = strsep(&rest, ":");
        client.id = rest ? first : NULL;
        client.secret = rest ? rest : first;
        status = ldx_oauth_credentials(ctx, &client, &catalog->common.credentials);
    }
    ldx_buffer_release(&text);
    return status;
}

static ldx_status use_aws_keys(ldx_context *ctx, ldx_rest_catalog *catalog) {
    ldx_service_request *common = &catalog->common;
    common->aws_service = ldx_either(given(catalog, "rest.signing-name"), "execute-api");
    common->aws_region = given(catalog, "rest.signing-region");
    if (!common->aws_region)
        LDX_TRY(ldx_aws_region(ctx, &ctx->runtime->storage, &catalog->arena, &common->aws_region));
    if (!is_name(common->aws_service, strlen(common->aws_service)) ||
        !is_name(common->aws_region, strlen(common->aws_region)))
        return ldx_fail(ctx, LDX_INVALID,
                        "rest.signing-name and rest.signing-region take names such as glue and "
                        "eu-west-1");
    return ldx_aws_credentials(ctx, &ctx->runtime->storage, &common->credentials);
}

static ldx_status choose_credentials(ldx_context *ctx, ldx_rest_catalog *catalog) {
    const char *token = given(catalog, "token"), *token_file = given(catalog, "token-file");
    const char *provider = given(catalog, "token.provider");
    int credentials = !!given(catalog, "credential") + !!given(catalog, "credential-file");
    bool signs = false;
    LDX_TRY(ldx_options_flag(ctx, &catalog->given, "rest.sigv4-enabled", &signs));
    if (provider && strcasecmp(provider, "bear") != 0)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "the only token.provider is bear, for a bearer token; lakedex does not "
                        "sign requests for DLF");
    if (!!token + !!token_file + credentials + signs > 1)
        return ldx_fail(ctx, LDX_INVALID,
                        "give one of token, token-file, credential, credential-file and "
                        "rest.sigv4-enabled");
    if (credentials)
        return use_oauth(ctx, catalog);
    if (signs)
        return use_aws_keys(ctx, catalog);
    if (token_file)
        return ldx_credentials_share(ctx, read_token, (ldx_http_fields){{"path", token_file}}, NULL,
                                     &catalog->common.credentials);
    if (!token)
        return LDX_OK;
    char *copy = ldx_arena_strdup(ctx, &catalog->arena, token);
    return copy ? ldx_credentials_of(ctx, LDX_BEARER_TOKEN, NULL, NULL, ldx_trim(copy),
                                     &catalog->common.credentials)
                : LDX_NO_MEMORY;
}

/* ---- Headers ---- */

static bool is_set_by_us(const ldx_rest_catalog *catalog, const char *name) {
    static const char *const names[] = {"host", "content-type", "content-length",
                                        "transfer-encoding", "x-iceberg-access-delegation"};
    for (size_t i = 0; i < LDX_COUNT_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return catalog->common.credentials && strcmp(name, "authorization") == 0;
}

static ldx_status add_header(ldx_context *ctx, ldx_rest_catalog *catalog,
                             const ldx_option *option) {
    char *name = ldx_arena_strdup(ctx, &catalog->arena, option->key + strlen(HEADER_PREFIX));
    char *value = ldx_arena_strdup(ctx, &catalog->arena, option->value);
    if (!name || !value)
        return LDX_NO_MEMORY;
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (!*name || name[strspn(name, NAME_LETTERS)] || !ldx_http_is_one_line(value))
        return ldx_fail(ctx, LDX_INVALID,
                        "a header's name may have only letters, digits and dashes, and its value "
                        "no line break");
    if (is_set_by_us(catalog, name))
        return LDX_OK;
    ldx_http_field *headers = catalog->common.headers;
    size_t at = 0;
    while (headers[at].name && strcmp(headers[at].name, name) != 0)
        at++;
    if (at == MOST_HEADERS)
        return ldx_fail(ctx, LDX_INVALID, "there are more than %d headers", MOST_HEADERS);
    headers[at] = (ldx_http_field){name, ldx_trim(value)};
    return LDX_OK;
}

ldx_status ldx_rest_add_headers(ldx_context *ctx, ldx_rest_catalog *catalog,
                                const ldx_options *properties) {
    for (size_t at = 0; at < ldx_options_count(properties); at++)
        if (ldx_starts_with(ldx_options_at(properties, at)->key, HEADER_PREFIX))
            LDX_TRY(add_header(ctx, catalog, ldx_options_at(properties, at)));
    return LDX_OK;
}

/* ---- The handle ---- */

static ldx_status read_options(ldx_context *ctx, ldx_rest_catalog *catalog) {
    static const char *const protocols[] = {"detect", "iceberg", "paimon", NULL};
    size_t protocol = LDX_REST_UNKNOWN;
    catalog->takes_credentials = true;
    LDX_TRY(check_names(ctx, &catalog->given));
    LDX_TRY(ldx_options_choice(ctx, &catalog->given, "protocol", protocols, &protocol));
    LDX_TRY(
        ldx_options_flag(ctx, &catalog->given, "vended-credentials", &catalog->takes_credentials));
    catalog->protocol = (ldx_rest_protocol)protocol;
    LDX_TRY(choose_credentials(ctx, catalog));
    return ldx_rest_add_headers(ctx, catalog, &catalog->given);
}

static ldx_status read_network_options(ldx_context *ctx, ldx_service_request *common) {
    const ldx_options *storage = &ctx->runtime->storage;
    common->ca_file = ldx_options_get(storage, "ca_file");
    LDX_TRY(ldx_options_integer(ctx, storage, "attempts", 1, MOST_ATTEMPTS, &common->attempts));
    return ldx_options_interval(ctx, storage, "timeout", &common->timeout);
}

ldx_status ldx_rest_catalog_open(ldx_context *ctx, const ldx_options *options,
                                 ldx_rest_catalog **catalog) {
    const char *url = ldx_options_get(options, LDX_CATALOG_KEY);
    *catalog = NULL;
    for (size_t at = 0; !url && at < ldx_options_count(options); at++)
        if (ldx_starts_with(ldx_options_at(options, at)->key, LDX_CATALOG_PREFIX))
            return ldx_fail(ctx, LDX_INVALID, "catalog options need --catalog");
    if (!url)
        return LDX_OK;
    ldx_rest_catalog *made = LDX_NEW(ctx, ldx_rest_catalog);
    if (!made)
        return LDX_NO_MEMORY;
    pthread_mutex_init(&made->lock, NULL);
    ldx_status status = ldx_options_copy(ctx, &made->given, options, LDX_CATALOG_PREFIX);
    if (status == LDX_OK)
        status = read_url(ctx, made, url);
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, read_network_options(ctx, &made->common), "storage options");
    if (status == LDX_OK)
        status = ldx_failed_in(ctx, read_options(ctx, made), "catalog options");
    if (status == LDX_OK)
        *catalog = made;
    else
        ldx_rest_catalog_close(made);
    return status;
}

void ldx_rest_catalog_close(ldx_rest_catalog *catalog) {
    if (!catalog)
        return;
    ldx_credentials_close(catalog->common.credentials);
    ldx_options_release(&catalog->given);
    ldx_options_release(&catalog->properties);
    ldx_arena_release(&catalog->arena);
    pthread_mutex_destroy(&catalog->lock);
    ldx_free(catalog);
}

const char *ldx_rest_catalog_url(const ldx_rest_catalog *catalog) { return catalog->url; }
