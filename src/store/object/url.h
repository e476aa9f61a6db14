/* The URLs of the clouds' objects, in each spelling that engines write. */
#ifndef LDX_STORE_OBJECT_URL_H
#define LDX_STORE_OBJECT_URL_H

#include "base/context.h"

typedef struct ldx_cloud ldx_cloud;

enum { LDX_BUCKET_SIZE = 256 };

typedef struct ldx_object_url {
    const ldx_cloud *cloud;
    const char *scheme;            /* as paths spell it, with its "://" */
    char bucket[LDX_BUCKET_SIZE];  /* on Azure, the container */
    char account[LDX_BUCKET_SIZE]; /* Azure's; empty if the URL leaves it to the settings */
    const char *domain;            /* of that account, as in "core.windows.net" */
    const char *key;               /* borrowed from the URL */
} ldx_object_url;

/* By the scheme, which may also stand alone, as in "s3". NULL if it is no cloud's. */
const ldx_cloud *ldx_cloud_of(const char *uri);
/* No error repeats the URL, since it may have a key in it. */
LDX_MUST_USE ldx_status ldx_object_url_parse(ldx_context *ctx, const char *uri,
                                             ldx_object_url *url);
/* What follows the bucket and its slash. */
const char *ldx_object_key(const char *path);

#endif
