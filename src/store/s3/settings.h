/* Where S3 is and how to reach it. Each setting comes from the session's storage options, else the
 * AWS variables, else the profile in the AWS files. No error repeats a value that may be secret. */
#ifndef LDX_STORE_S3_SETTINGS_H
#define LDX_STORE_S3_SETTINGS_H

#include "base/options.h"

/* Of a bucket, a region or a host. */
#define LDX_S3_NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._"

typedef enum ldx_s3_key_source {
    LDX_S3_GIVEN_KEYS,
    LDX_S3_NO_KEYS,
    LDX_S3_INSTANCE_KEYS,
    LDX_S3_CONTAINER_KEYS
} ldx_s3_key_source;

/* Starts zeroed. */
typedef struct ldx_s3_settings {
    const char *region;
    const char *scheme;    /* with its "://" */
    const char *host;      /* with its port */
    const char *base_path; /* what every request's path starts with; may be empty */
    const char *ca_file;
    const char *encryption_key; /* for every new object, in place of the data's; or NULL */
    bool is_aws;                /* no endpoint was given */
    bool path_style;
    uint64_t attempts;
    double timeout;
    double patience; /* seconds for which a throttled request goes on beyond its attempts */
    ldx_s3_key_source key_source;
    const char *key_id, *secret, *token; /* for LDX_S3_GIVEN_KEYS; the token may be NULL */
    ldx_options profile;
    ldx_arena arena;
} ldx_s3_settings;

/* `options` must outlive the settings. */
LDX_MUST_USE ldx_status ldx_s3_settings_init(ldx_context *ctx, const ldx_options *options,
                                             ldx_s3_settings *settings);
void ldx_s3_settings_release(ldx_s3_settings *settings);

/* NULL if the variable is unset or empty. */
const char *ldx_s3_variable(const char *name);
/* A whole local file, as text. */
LDX_MUST_USE ldx_status ldx_s3_read_text(ldx_context *ctx, const char *path, ldx_buffer *text);

#endif
