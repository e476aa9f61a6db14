/* A profile of the AWS files ~/.aws/config and ~/.aws/credentials, and the settings that options
 * and variables put before it. */
#ifndef LDX_STORE_AUTH_AWS_PROFILE_H
#define LDX_STORE_AUTH_AWS_PROFILE_H

#include "base/options.h"

/* Starts zeroed. Keys are in lower case, and a nested one is named as in "s3.endpoint_url". */
typedef struct ldx_aws_profile {
    const char *name;   /* borrowed */
    ldx_options shared; /* of the credentials file */
    ldx_options values; /* of both, and of the [services] and [sso-session] that they name */
} ldx_aws_profile;

/* Without a `name` it is the default profile, which need not exist. */
LDX_MUST_USE ldx_status ldx_aws_profile_read(ldx_context *ctx, const char *name,
                                             ldx_aws_profile *profile);
/* The one that the option `profile` or a variable names. */
LDX_MUST_USE ldx_status ldx_aws_profile_choose(ldx_context *ctx, const ldx_options *options,
                                               ldx_aws_profile *profile);
void ldx_aws_profile_release(ldx_aws_profile *profile);

static inline const char *ldx_aws_get(const ldx_aws_profile *profile, const char *key) {
    return ldx_options_get(&profile->values, key);
}

/* Results borrow from the options, the profile or the environment. */
LDX_MUST_USE ldx_status ldx_aws_choose_region(ldx_context *ctx, const ldx_options *options,
                                              const ldx_aws_profile *profile, const char **region);
/* For a service such as "s3"; NULL for AWS itself. */
const char *ldx_aws_endpoint(const ldx_aws_profile *profile, const char *service);
const char *ldx_aws_ca_file(const ldx_options *options, const ldx_aws_profile *profile);
/* What follows the region in a host's name. */
const char *ldx_aws_domain(const char *region);

#endif
