/* Which hosts a redirect may lead a signed request to. */
#include "store/s3/client.h"

#include "base/text.h"

#include <string.h>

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

bool ldx_s3_trusts_host(const ldx_s3_settings *settings, const char *bucket, const char *host) {
    if (ldx_host_is_within(settings->host, "amazonaws.com") ||
        ldx_host_is_within(settings->host, "amazonaws.com.cn"))
        return is_host_of_aws(host, bucket);
    return ldx_host_is_within(host, settings->host);
}
