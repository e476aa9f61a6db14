/* Which storage account a URL means, where it is, and its credentials. See ldx_cloud. */
#ifndef LDX_STORE_AZURE_ACCOUNT_H
#define LDX_STORE_AZURE_ACCOUNT_H

#include "store/object/settings.h"

ldx_status ldx_azure_configure(ldx_context *ctx, const ldx_options *options,
                               const ldx_object_url *url, ldx_object_settings *settings);
ldx_status ldx_azure_find_credentials(ldx_context *ctx, const ldx_options *options,
                                      const ldx_object_settings *settings,
                                      ldx_credentials **credentials);

#endif
