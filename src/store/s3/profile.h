/* A profile of the AWS files ~/.aws/config and ~/.aws/credentials. */
#ifndef LDX_STORE_S3_PROFILE_H
#define LDX_STORE_S3_PROFILE_H

#include "base/options.h"

/* Sets the profile's keys in lower case. A nested one is named as in "s3.endpoint_url", and those
 * of the [services] section that the profile names are among them. Without a `name` it is the
 * default profile, which need not exist. */
LDX_MUST_USE ldx_status ldx_s3_profile_read(ldx_context *ctx, const char *name,
                                            ldx_options *profile);

#endif
