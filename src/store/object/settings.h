/* Where an object store is and how to reach it. No error repeats a value that may be secret. */
#ifndef LDX_STORE_OBJECT_SETTINGS_H
#define LDX_STORE_OBJECT_SETTINGS_H

#include "store/auth/credentials.h"
#include "store/object/url.h"

/* Starts zeroed. Texts are in the arena. */
typedef struct ldx_object_settings {
    const char *scheme;    /* with its "://" */
    const char *host;      /* with its port */
    const char *base_path; /* what every request's path starts with; may be empty */
    bool has_endpoint;     /* the server is not the cloud's usual one */
    const char *region;    /* S3's */
    bool path_style;       /* S3's */
    const char *account;   /* Azure's */
    const char *ca_file, *ca_advice;
    const char *encryption_key; /* for every new object, in place of the data's; or NULL */
    uint64_t attempts;
    double timeout;
    double patience; /* seconds for which a throttled request goes on beyond its attempts */
    ldx_arena arena;
} ldx_object_settings;

LDX_MUST_USE ldx_status ldx_object_settings_init(ldx_context *ctx, const ldx_options *options,
                                                 const ldx_object_url *url,
                                                 ldx_object_settings *settings);
void ldx_object_settings_release(ldx_object_settings *settings);

/* For a cloud's `configure`: the first takes what a user gave, and the second the usual host. */
LDX_MUST_USE ldx_status ldx_object_set_endpoint(ldx_context *ctx, const char *url,
                                                ldx_object_settings *settings);
LDX_MUST_USE ldx_status ldx_object_set_host(const char *host, ldx_object_settings *settings);
/* Replaces a text, which may be NULL, by a copy in the arena. */
LDX_MUST_USE ldx_status ldx_object_keep_text(ldx_context *ctx, ldx_object_settings *settings,
                                             const char **text);

#endif
