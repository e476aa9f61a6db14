#include "store/object/settings.h"

#include "base/text.h"
#include "store/auth/sources.h"
#include "store/object/cloud.h"

#include <string.h>

enum {
    USUAL_ATTEMPTS = 8,
    MOST_ATTEMPTS = 100,
    USUAL_TIMEOUT = 30,
    LONGEST_TIMEOUT = 86400,
    USUAL_PATIENCE = 120
};

ldx_status ldx_store_check_options(ldx_context *ctx, const ldx_options *options) {
    static const char *const names[] = {
        "credentials", "ca_file", "attempts", "timeout", "encryption_key",
        /* S3 */
        "access_key_id", "secret_access_key", "session_token", "profile", "region", "endpoint",
        "path_style",
        /* Google */
        "gcs_credentials_file", "gcs_token", "gcs_endpoint",
        /* Azure */
        "azure_account", "azure_account_key", "azure_sas_token", "azure_connection_string",
        "azure_token", "azure_tenant_id", "azure_client_id", "azure_client_secret",
        "azure_endpoint", NULL};
    return ldx_failed_in(ctx, ldx_options_check(ctx, options, names), "storage options");
}

ldx_status ldx_object_keep_text(ldx_context *ctx, ldx_object_settings *settings,
                                const char **text) {
    return !*text || (*text = ldx_arena_strdup(ctx, &settings->arena, *text)) ? LDX_OK
                                                                              : LDX_NO_MEMORY;
}

ldx_status ldx_object_set_host(const char *host, ldx_object_settings *settings) {
    settings->scheme = "https://";
    settings->host = host;
    settings->base_path = "";
    return host ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_object_set_endpoint(ldx_context *ctx, const char *url,
                                   ldx_object_settings *settings) {
    settings->has_endpoint = true;
    settings->scheme = ldx_starts_with(url, "http://") ? "http://" : "https://";
    const char *host =
        url + (ldx_starts_with(url, settings->scheme) ? strlen(settings->scheme) : 0);
    size_t length = strspn(host, LDX_NAME_CHARACTERS ":[]");
    const char *path = host + length;
    size_t path_length = *path == '/' ? strspn(path, LDX_NAME_CHARACTERS "/~:") : 0;
    if (length == 0 || path[path_length] || ldx_starts_with(path, "//"))
        return ldx_fail(ctx, LDX_INVALID,
                        "the endpoint is not of the form https://host or http://host:port/path");
    while (path_length > 0 && path[path_length - 1] == '/')
        path_length--;
    settings->host = ldx_arena_copy(ctx, &settings->arena, host, length);
    settings->base_path = ldx_arena_copy(ctx, &settings->arena, path, path_length);
    return settings->host && settings->base_path ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_object_settings_init(ldx_context *ctx, const ldx_options *options,
                                    const ldx_object_url *url, ldx_object_settings *settings) {
    settings->ca_file = ldx_option_text(options, "ca_file");
    settings->ca_advice = "name the server's authority in the storage option ca_file";
    LDX_TRY(ldx_object_keep_text(ctx, settings, &settings->ca_file));
    LDX_TRY(url->cloud->configure(ctx, options, url, settings));
    const char *key = settings->encryption_key = ldx_option_text(options, "encryption_key");
    if (key && (strlen(key) >= LDX_KEY_NAME_SIZE || key[strspn(key, LDX_NAME_CHARACTERS ":/")]))
        return ldx_fail(ctx, LDX_INVALID,
                        "the storage option encryption_key is not a KMS key's ARN, id or alias, "
                        "nor the name of a Cloud KMS key or an encryption scope");
    LDX_TRY(ldx_object_keep_text(ctx, settings, &settings->encryption_key));
    settings->patience = ldx_options_get(options, "attempts") ? 0 : USUAL_PATIENCE;
    settings->attempts = USUAL_ATTEMPTS;
    settings->timeout = USUAL_TIMEOUT;
    LDX_TRY(ldx_options_integer(ctx, options, "attempts", 1, MOST_ATTEMPTS, &settings->attempts));
    LDX_TRY(ldx_options_duration(ctx, options, "timeout", &settings->timeout));
    settings->timeout = LDX_MIN(settings->timeout, LONGEST_TIMEOUT);
    return LDX_OK;
}

void ldx_object_settings_release(ldx_object_settings *settings) {
    ldx_arena_release(&settings->arena);
}
