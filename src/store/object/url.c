#include "store/object/url.h"

#include "base/text.h"
#include "store/auth/sources.h"
#include "store/object/cloud.h"

#include <string.h>

typedef struct scheme {
    const char *spelling;
    const char *usual; /* NULL if paths keep the spelling, as the table's own files will have it */
    const ldx_cloud *cloud;
} scheme;

static const scheme schemes[] = {
    {.spelling = "s3://", .cloud = &ldx_s3},
    {.spelling = "s3a://", .usual = "s3://", .cloud = &ldx_s3},
    {.spelling = "s3n://", .usual = "s3://", .cloud = &ldx_s3},
    {.spelling = "gs://", .cloud = &ldx_gcs},
    {.spelling = "gcs://", .cloud = &ldx_gcs},
    {.spelling = "az://", .cloud = &ldx_azure},
    {.spelling = "azure://", .cloud = &ldx_azure},
    {.spelling = "abfs://", .cloud = &ldx_azure},
    {.spelling = "abfss://", .cloud = &ldx_azure},
    {.spelling = "wasb://", .cloud = &ldx_azure},
    {.spelling = "wasbs://", .cloud = &ldx_azure},
};

static const scheme *scheme_of(const char *uri) {
    size_t length = strcspn(uri, ":");
    for (size_t at = 0; at < LDX_COUNT_OF(schemes); at++)
        if (strncmp(uri, schemes[at].spelling, length) == 0 &&
            schemes[at].spelling[length] == ':' &&
            (!uri[length] || ldx_starts_with(uri + length, "://")))
            return &schemes[at];
    return NULL;
}

const ldx_cloud *ldx_cloud_of(const char *uri) {
    const scheme *found = scheme_of(uri);
    return found ? found->cloud : NULL;
}

/* Moves past the name. False if there is none, or it is too long. */
static bool take_name(const char **rest, const char *characters, char name[LDX_BUCKET_SIZE]) {
    size_t length = strspn(*rest, characters);
    if (length == 0 || length >= LDX_BUCKET_SIZE)
        return false;
    memcpy(name, *rest, length);
    name[length] = '\0';
    *rest += length;
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

/* Only Azure's own hosts pass, since credentials will go there. */
static bool take_account(const char **rest, ldx_object_url *url) {
    static const char *const domains[] = {"core.windows.net", "core.chinacloudapi.cn",
                                          "core.usgovcloudapi.net", "fabric.microsoft.com"};
    if (!take_name(rest, LDX_ACCOUNT_CHARACTERS, url->account) ||
        (!ldx_starts_with(*rest, ".dfs.") && !ldx_starts_with(*rest, ".blob.")))
        return false;
    *rest = strchr(*rest + 1, '.') + 1;
    for (size_t at = 0; !url->domain && at < LDX_COUNT_OF(domains); at++)
        if (ldx_starts_with(*rest, domains[at]))
            url->domain = domains[at];
    *rest += url->domain ? strlen(url->domain) : 0;
    return url->domain != NULL;
}

ldx_status ldx_object_url_parse(ldx_context *ctx, const char *uri, ldx_object_url *url) {
    const scheme *found = scheme_of(uri);
    *url = (ldx_object_url){.key = ""};
    if (!found || !strchr(uri, ':'))
        return ldx_fail(ctx, LDX_INVALID, "it is not a URL of an object store");
    url->cloud = found->cloud;
    const char *rest = uri + strlen(found->spelling);
    bool is_sound = take_name(&rest, LDX_NAME_CHARACTERS "$", url->bucket);
    if (is_sound && *rest == '@' && url->cloud == &ldx_azure) {
        rest++;
        is_sound = take_account(&rest, url);
    }
    /* A signature in the URL would be taken for part of the key, and so be shown and stored. */
    const char *query = url->cloud == &ldx_azure ? strchr(rest, '?') : NULL;
    if (!is_sound || (*rest && *rest != '/') || (query && strstr(query, "sig=")))
        return ldx_fail(ctx, LDX_INVALID, "%s, with no credentials or port in it",
                        url->cloud->url_form);
    url->scheme = found->usual ? found->usual : found->spelling;
    url->key = rest + (*rest == '/');
    return LDX_OK;
}

const char *ldx_object_key(const char *path) {
    const char *start = strstr(path, "://");
    const char *end = strchrnul(start ? start + strlen("://") : path, '/');
    return end + (*end == '/');
}
