/* AWS's settings and credentials, found in the order of AWS's own tools. `options` are storage
 * options, and may be NULL. */
#ifndef LDX_STORE_AUTH_AWS_H
#define LDX_STORE_AUTH_AWS_H

#include "store/auth/credentials.h"

/* Reads files, but asks no service until the secret is needed. NULL for `credentials=none`. */
LDX_MUST_USE ldx_status ldx_aws_credentials(ldx_context *ctx, const ldx_options *options,
                                            ldx_credentials **credentials);
LDX_MUST_USE ldx_status ldx_aws_region(ldx_context *ctx, const ldx_options *options,
                                       ldx_arena *arena, const char **region);

#endif
