/* The parts of an HTTP URL, as libcurl's parser gives them. */
#ifndef LDX_STORE_HTTP_URL_H
#define LDX_STORE_HTTP_URL_H

#include "base/arena.h"
#include "store/http/libraries.h"

typedef struct ldx_url {
    const char *whole;
    const char *scheme; /* "http://" or "https://" */
    const char *host;   /* with its port */
    const char *path;   /* decoded */
    const char *encoded_path;
    const char *query; /* not decoded; empty if there is none */
} ldx_url;

/* Where the Location of a reply to `base` leads. Refuses another scheme, a user's name, and a step
 * from https to http. No error repeats the URL, which may hold a secret. */
LDX_MUST_USE ldx_status ldx_url_follow(ldx_context *ctx, const ldx_http_libraries *libraries,
                                       ldx_arena *arena, const char *base, const char *location,
                                       ldx_url *url);
LDX_MUST_USE ldx_status ldx_url_parse(ldx_context *ctx, const ldx_http_libraries *libraries,
                                      ldx_arena *arena, const char *text, ldx_url *url);
/* Whether the host has this name or lies under it, whatever their ports. */
bool ldx_host_is_within(const char *host, const char *domain);

#endif
