/* The keys that sign requests: those of the settings, or temporary ones from the instance's or the
 * container's service, which are fetched again before they expire. */
#ifndef LDX_STORE_S3_CREDENTIALS_H
#define LDX_STORE_S3_CREDENTIALS_H

#include "store/http/http.h"
#include "store/s3/settings.h"
#include "store/s3/signer.h"

/* Starts zeroed but for its lock. */
typedef struct ldx_s3_credentials {
    pthread_mutex_t lock;
    ldx_s3_keys keys;
    time_t renew_at, expires_at;
} ldx_s3_credentials;

/* Call it once before threads share the credentials: it reads the settings' keys only then. */
LDX_MUST_USE ldx_status ldx_s3_credentials_get(ldx_context *ctx, ldx_s3_credentials *credentials,
                                               const ldx_s3_settings *settings, ldx_http *http,
                                               ldx_s3_keys *keys);

#endif
