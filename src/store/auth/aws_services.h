/* The services and programs that give out temporary AWS keys. aws.c writes their recipes. */
#ifndef LDX_STORE_AUTH_AWS_SERVICES_H
#define LDX_STORE_AUTH_AWS_SERVICES_H

#include "store/auth/credentials.h"

#define LDX_AWS_NO_KEYS                                                                            \
    "AWS needs an access key and its secret, or a role: set AWS_ACCESS_KEY_ID and "                \
    "AWS_SECRET_ACCESS_KEY, choose a profile, or set the storage option credentials=none"

ldx_status ldx_aws_ask_instance(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);
ldx_status ldx_aws_ask_container(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);
ldx_status ldx_aws_ask_process(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);
/* With the recipe's parent, or else its web identity token. */
ldx_status ldx_aws_assume_role(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);
ldx_status ldx_aws_ask_sso(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret);

#endif
