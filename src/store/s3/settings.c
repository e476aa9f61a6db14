#include "store/s3/settings.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/s3/profile.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    USUAL_ATTEMPTS = 8,
    MOST_ATTEMPTS = 100,
    USUAL_TIMEOUT = 30,
    LONGEST_TIMEOUT = 86400,
    USUAL_PATIENCE = 120
};

ldx_status ldx_store_check_options(ldx_context *ctx, const ldx_options *options) {
    static const char *const names[] = {"access_key_id",
                                        "secret_access_key",
                                        "session_token",
                                        "credentials",
                                        "profile",
                                        "region",
                                        "endpoint",
                                        "path_style",
                                        "ca_file",
                                        "attempts",
                                        "timeout",
                                        "encryption_key",
                                        NULL};
    return ldx_failed_in(ctx, ldx_options_check(ctx, options, names), "storage options");
}

const char *ldx_s3_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

ldx_status ldx_s3_read_text(ldx_context *ctx, const char *path, ldx_buffer *text) {
    ldx_store *store;
    char *whole_path;
    LDX_TRY(ldx_local_store_open(ctx, path, &store, &whole_path));
    ldx_status status = ldx_store_get(ctx, store, whole_path, text);
    ldx_store_close(store);
    ldx_free(whole_path);
    return status == LDX_OK ? ldx_buffer_append(ctx, text, "", 1) : status;
}

static const char *either(const char *first, const char *second) {
    return first && *first ? first : second;
}

/* ---- Keys ---- */

/* The three come from one place, so that a key never meets another's token. */
static void find_keys(const ldx_options *options, ldx_s3_settings *settings) {
    settings->key_id = ldx_options_get(options, "access_key_id");
    settings->secret = ldx_options_get(options, "secret_access_key");
    settings->token = ldx_options_get(options, "session_token");
    if (settings->key_id || settings->secret)
        return;
    settings->key_id = ldx_s3_variable("AWS_ACCESS_KEY_ID");
    settings->secret = ldx_s3_variable("AWS_SECRET_ACCESS_KEY");
    settings->token = ldx_s3_variable("AWS_SESSION_TOKEN");
    if ((settings->key_id || settings->secret) && !ldx_options_get(options, "profile"))
        return;
    settings->key_id = ldx_options_get(&settings->profile, "aws_access_key_id");
    settings->secret = ldx_options_get(&settings->profile, "aws_secret_access_key");
    settings->token = ldx_options_get(&settings->profile, "aws_session_token");
}

static ldx_status choose_keys(ldx_context *ctx, const ldx_options *options,
                              ldx_s3_settings *settings) {
    static const char *const sources[] = {"keys", "none", "instance", "container"};
    const char *source = either(ldx_options_get(options, "credentials"), sources[0]);
    while (strcmp(source, sources[settings->key_source]) != 0)
        if (++settings->key_source == LDX_COUNT_OF(sources))
            return ldx_fail(ctx, LDX_INVALID,
                            "the storage option credentials is keys, instance, container or none");
    if (settings->key_source != LDX_S3_GIVEN_KEYS)
        return LDX_OK;
    find_keys(options, settings);
    if (either(settings->key_id, NULL) && either(settings->secret, NULL))
        return LDX_OK;
    return ldx_fail(ctx, LDX_INVALID,
                    "S3 needs an access key and its secret: set AWS_ACCESS_KEY_ID and "
                    "AWS_SECRET_ACCESS_KEY, choose a profile that has them, or set the storage "
                    "option credentials to instance, container or none");
}

/* ---- The server ---- */

static ldx_status choose_region(ldx_context *ctx, const ldx_options *options,
                                ldx_s3_settings *settings) {
    const char *variable =
        either(ldx_s3_variable("AWS_REGION"), ldx_s3_variable("AWS_DEFAULT_REGION"));
    const char *usual = either(ldx_options_get(&settings->profile, "region"), "us-east-1");
    const char *given = either(ldx_options_get(options, "region"), either(variable, usual));
    if (given[strspn(given, LDX_S3_NAME_CHARACTERS)])
        return ldx_fail(ctx, LDX_INVALID, "the region is not a name such as eu-west-1");
    settings->region = ldx_arena_strdup(ctx, &settings->arena, given);
    return settings->region ? LDX_OK : LDX_NO_MEMORY;
}

/* NULL for AWS. The order is that of AWS's own tools. */
static const char *find_endpoint(const ldx_options *options, const ldx_options *profile) {
    const char *ignores = either(ldx_s3_variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                                 ldx_options_get(profile, "ignore_configured_endpoint_urls"));
    const char *variable =
        either(ldx_s3_variable("AWS_ENDPOINT_URL_S3"), ldx_s3_variable("AWS_ENDPOINT_URL"));
    const char *configured = either(variable, either(ldx_options_get(profile, "s3.endpoint_url"),
                                                     ldx_options_get(profile, "endpoint_url")));
    return either(ldx_options_get(options, "endpoint"),
                  ignores && strcasecmp(ignores, "true") == 0 ? NULL : configured);
}

static ldx_status choose_endpoint(ldx_context *ctx, const ldx_options *options,
                                  ldx_s3_settings *settings) {
    const char *url = find_endpoint(options, &settings->profile);
    settings->base_path = "";
    settings->is_aws = !url;
    settings->scheme = url && ldx_starts_with(url, "http://") ? "http://" : "https://";
    if (settings->is_aws) {
        settings->host =
            ldx_arena_format(ctx, &settings->arena, "s3.%s.amazonaws.com%s", settings->region,
                             ldx_starts_with(settings->region, "cn-") ? ".cn" : "");
        return settings->host ? LDX_OK : LDX_NO_MEMORY;
    }
    const char *host =
        url + (ldx_starts_with(url, settings->scheme) ? strlen(settings->scheme) : 0);
    size_t length = strspn(host, LDX_S3_NAME_CHARACTERS ":[]");
    const char *path = host + length;
    size_t path_length = *path == '/' ? strspn(path, LDX_S3_NAME_CHARACTERS "/~:") : 0;
    if (length == 0 || path[path_length] || ldx_starts_with(path, "//"))
        return ldx_fail(ctx, LDX_INVALID,
                        "the endpoint is not of the form https://host or http://host:port/path");
    while (path_length > 0 && path[path_length - 1] == '/')
        path_length--;
    settings->host = ldx_arena_copy(ctx, &settings->arena, host, length);
    settings->base_path = ldx_arena_copy(ctx, &settings->arena, path, path_length);
    return settings->host && settings->base_path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_s3_settings_init(ldx_context *ctx, const ldx_options *options,
                                ldx_s3_settings *settings) {
    const char *profile =
        either(ldx_options_get(options, "profile"), ldx_s3_variable("AWS_PROFILE"));
    LDX_TRY(ldx_s3_profile_read(ctx, profile, &settings->profile));
    LDX_TRY(choose_region(ctx, options, settings));
    LDX_TRY(choose_endpoint(ctx, options, settings));
    LDX_TRY(choose_keys(ctx, options, settings));
    const char *ca_file = either(
        ldx_options_get(options, "ca_file"),
        either(ldx_s3_variable("AWS_CA_BUNDLE"), ldx_options_get(&settings->profile, "ca_bundle")));
    if (ca_file && !(settings->ca_file = ldx_arena_strdup(ctx, &settings->arena, ca_file)))
        return LDX_NO_MEMORY;
    const char *style = either(ldx_options_get(&settings->profile, "s3.addressing_style"), "auto");
    settings->path_style =
        strcmp(style, "path") == 0 || (!settings->is_aws && strcmp(style, "virtual") != 0);
    settings->patience = ldx_options_get(options, "attempts") ? 0 : USUAL_PATIENCE;
    settings->encryption_key = either(ldx_options_get(options, "encryption_key"), NULL);
    const char *key = settings->encryption_key;
    if (key && (strlen(key) >= LDX_KEY_NAME_SIZE || key[strspn(key, LDX_S3_NAME_CHARACTERS ":/")]))
        return ldx_fail(ctx, LDX_INVALID,
                        "the storage option encryption_key is not a KMS key's ARN, id or alias");
    settings->attempts = USUAL_ATTEMPTS;
    settings->timeout = USUAL_TIMEOUT;
    LDX_TRY(ldx_options_flag(ctx, options, "path_style", &settings->path_style));
    LDX_TRY(ldx_options_integer(ctx, options, "attempts", 1, MOST_ATTEMPTS, &settings->attempts));
    LDX_TRY(ldx_options_duration(ctx, options, "timeout", &settings->timeout));
    settings->timeout = LDX_MIN(settings->timeout, LONGEST_TIMEOUT);
    return LDX_OK;
}

void ldx_s3_settings_release(ldx_s3_settings *settings) {
    ldx_options_release(&settings->profile);
    ldx_arena_release(&settings->arena);
}
