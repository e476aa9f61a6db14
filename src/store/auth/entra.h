/* Tokens for Azure Storage from Microsoft Entra ID. */
#ifndef LDX_STORE_AUTH_ENTRA_H
#define LDX_STORE_AUTH_ENTRA_H

#include "store/auth/credentials.h"

/* A client secret or a workload identity, by the options or variables; else the managed identity,
 * else the login of the Azure CLI. */
LDX_MUST_USE ldx_status ldx_entra_credentials(ldx_context *ctx, const ldx_options *options,
                                              ldx_credentials **credentials);

#endif
