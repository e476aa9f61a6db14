/* Which host is S3, and which others may have its keys. */
#include "store/s3/s3.h"

#include "base/text.h"
#include "store/auth/aws_profile.h"
#include "store/auth/sources.h"
#include "store/http/url.h"

#include <string.h>

static ldx_status configure(ldx_context *ctx, const ldx_options *options,
                            const ldx_aws_profile *profile, ldx_object_settings *settings) {
    LDX_TRY(ldx_aws_choose_region(ctx, options, profile, &settings->region));
    LDX_TRY(ldx_object_keep_text(ctx, settings, &settings->region));
    settings->ca_file = ldx_aws_ca_file(options, profile);
    settings->ca_advice =
        "name the server's authority in AWS_CA_BUNDLE or the storage option ca_file";
    LDX_TRY(ldx_object_keep_text(ctx, settings, &settings->ca_file));
    const char *url =
        ldx_either(ldx_options_get(options, "endpoint"), ldx_aws_endpoint(profile, "s3"));
    const char *style = ldx_either(ldx_aws_get(profile, "s3.addressing_style"), "auto");
    settings->path_style = strcmp(style, "path") == 0 || (url && strcmp(style, "virtual") != 0);
    LDX_TRY(ldx_options_flag(ctx, options, "path_style", &settings->path_style));
    if (url)
        return ldx_object_set_endpoint(ctx, url, settings);
    if (strchr(settings->region, '.')) /* it would name another service's host */
        return ldx_fail(ctx, LDX_INVALID, "the region is not a name such as eu-west-1");
    return ldx_object_set_host(ldx_arena_format(ctx, &settings->arena, "s3.%s.%s", settings->region,
                                                ldx_aws_domain(settings->region)),
                               settings);
}

ldx_status ldx_s3_configure(ldx_context *ctx, const ldx_options *options, const ldx_object_url *url,
                            ldx_object_settings *settings) {
    (void)url;
    ldx_aws_profile profile = {0};
    ldx_status status = ldx_aws_profile_choose(ctx, options, &profile);
    if (status == LDX_OK)
        status = configure(ctx, options, &profile, settings);
    ldx_aws_profile_release(&profile);
    return status;
}

/* Anyone can have a name under amazonaws.com, so only S3's own pass: [BUCKET.]s3[-REGION] and then
 * [.dualstack][.REGION].amazonaws.com[.cn]. */
static bool is_host_of_aws(const char *host, const char *bucket) {
    if (ldx_starts_with(host, bucket) && host[strlen(bucket)] == '.')
        host += strlen(bucket) + 1;
    if (!ldx_starts_with(host, "s3.") && !ldx_starts_with(host, "s3-"))
        return false;
    const char *rest = strchrnul(host, '.');
    if (ldx_starts_with(rest, ".dualstack."))
        rest += strlen(".dualstack");
    /* In s3-x.s3.amazonaws.com, the first label is the name of someone's bucket. */
    if (*rest && !ldx_starts_with(rest, ".amazonaws.") && !ldx_starts_with(rest, ".s3"))
        rest = strchrnul(rest + 1, '.');
    return strcmp(rest, ".amazonaws.com") == 0 || strcmp(rest, ".amazonaws.com.cn") == 0;
}

bool ldx_s3_trusts_host(const ldx_object_settings *settings, const char *bucket, const char *host) {
    if (ldx_host_is_within(settings->host, "amazonaws.com") ||
        ldx_host_is_within(settings->host, "amazonaws.com.cn"))
        return is_host_of_aws(host, bucket);
    return ldx_host_is_within(host, settings->host);
}
