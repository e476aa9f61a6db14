#include "store/http/url.h"

#include "base/text.h"

#include <string.h>
#include <strings.h>

/* Empty if the URL has no such part, and NULL when out of memory. */
static char *get_part(ldx_context *ctx, const ldx_http_libraries *curl, ldx_arena *arena,
                      CURLU *parsed, CURLUPart part, unsigned flags) {
    char *text = NULL;
    if (curl->curl_url_get(parsed, part, &text, flags) == CURLUE_OUT_OF_MEMORY)
        return NULL;
    char *copy = ldx_arena_strdup(ctx, arena, text ? text : "");
    curl->curl_free(text);
    return copy;
}

ldx_status ldx_url_follow(ldx_context *ctx, const ldx_http_libraries *libraries, ldx_arena *arena,
                          const char *base, const char *location, ldx_url *url) {
    CURLU *parsed = libraries->curl_url();
    if (!parsed)
        return ldx_fail_no_memory(ctx);
    unsigned flags = CURLU_PATH_AS_IS | CURLU_DISALLOW_USER;
    bool is_sound = libraries->curl_url_set(parsed, CURLUPART_URL, base, flags) == CURLUE_OK &&
                    libraries->curl_url_set(parsed, CURLUPART_URL, location, flags) == CURLUE_OK;
    const char *name = get_part(ctx, libraries, arena, parsed, CURLUPART_HOST, 0);
    const char *port =
        get_part(ctx, libraries, arena, parsed, CURLUPART_PORT, CURLU_NO_DEFAULT_PORT);
    /* libcurl decodes no control character, and one separates an Iceberg namespace's parts. */
    char *path = get_part(ctx, libraries, arena, parsed, CURLUPART_PATH, 0);
    *url = (ldx_url){
        .whole = get_part(ctx, libraries, arena, parsed, CURLUPART_URL, 0),
        .host = name && port ? ldx_arena_format(ctx, arena, "%s%s%s", name, *port ? ":" : "", port)
                             : NULL,
        .path = path ? ldx_percent_decode(path) : NULL,
        .encoded_path = get_part(ctx, libraries, arena, parsed, CURLUPART_PATH, 0),
        .query = get_part(ctx, libraries, arena, parsed, CURLUPART_QUERY, 0)};
    libraries->curl_url_cleanup(parsed);
    if (!url->whole || !url->host || !url->path || !url->encoded_path || !url->query)
        return ldx_fail_no_memory(ctx);
    bool is_secure = ldx_starts_with(url->whole, "https://");
    url->scheme = is_secure ? "https://" : "http://";
    if (!is_sound || !ldx_starts_with(url->whole, url->scheme) || url->path[0] != '/')
        return ldx_fail(ctx, LDX_IO, "the server redirects to something that is not an HTTP URL");
    if (!is_secure && ldx_starts_with(base, "https://"))
        return ldx_fail(ctx, LDX_IO,
                        "the server redirects from https to http://%s, which is not encrypted",
                        url->host);
    return LDX_OK;
}

ldx_status ldx_url_parse(ldx_context *ctx, const ldx_http_libraries *libraries, ldx_arena *arena,
                         const char *text, ldx_url *url) {
    ldx_status status = text ? ldx_url_follow(ctx, libraries, arena, text, text, url) : LDX_IO;
    if (status != LDX_IO)
        return status;
    return ldx_fail(ctx, LDX_INVALID, "a service's URL is not of the form https://host/path");
}

static size_t length_without_port(const char *host) {
    return strcspn(host, *host == '[' ? "]" : ":");
}

bool ldx_host_is_within(const char *host, const char *domain) {
    size_t length = length_without_port(host), wanted = length_without_port(domain);
    return length >= wanted && strncasecmp(host + length - wanted, domain, wanted) == 0 &&
           (length == wanted || host[length - wanted - 1] == '.');
}
