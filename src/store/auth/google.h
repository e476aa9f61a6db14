/* Google's application default credentials. */
#ifndef LDX_STORE_AUTH_GOOGLE_H
#define LDX_STORE_AUTH_GOOGLE_H

#include "store/auth/credentials.h"

/* By the storage options, else the variables and gcloud's file, else the metadata server. */
LDX_MUST_USE ldx_status ldx_google_credentials(ldx_context *ctx, const ldx_options *options,
                                               ldx_credentials **credentials);

#endif
