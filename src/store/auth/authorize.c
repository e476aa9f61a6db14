#include "store/auth/authorize.h"

ldx_status ldx_authorize(ldx_context *ctx, const ldx_signer *signer,
                         const ldx_http_message *message, ldx_buffer *url, ldx_buffer *headers) {
    const ldx_secret *secret = signer->secret;
    ldx_http_message sorted = *message;
    ldx_http_fields_add(sorted.headers, "host", message->host);
    ldx_http_fields_sort(sorted.query);
    ldx_http_fields_sort(sorted.headers);
    url->size = headers->size = 0;
    bool has_query = sorted.query[0].name;
    ldx_buffer_put_text(ctx, url, "%s%s%s%s", sorted.scheme, sorted.host, sorted.path,
                        has_query ? "?" : "");
    ldx_http_put_fields(ctx, url, sorted.query);
    const char *raw = secret->kind == LDX_AZURE_SAS ? secret->token : sorted.raw_query;
    if (raw && *raw)
        ldx_buffer_put_text(ctx, url, "%c%s", has_query ? '&' : '?', raw);
    for (const ldx_http_field *field = sorted.headers; field->name; field++) {
        if (!ldx_http_is_one_line(field->value))
            return ldx_fail(ctx, LDX_INVALID, "the header %s has a line break in it", field->name);
        ldx_http_put_header(ctx, headers, field->name, field->value);
    }
    if (secret->kind == LDX_AWS_KEYS) {
        LDX_TRY(ldx_sign_for_aws(ctx, signer, &sorted, headers));
    } else if (secret->kind == LDX_AZURE_KEY) {
        LDX_TRY(ldx_sign_for_azure(ctx, signer, &sorted, headers));
    } else if (secret->kind == LDX_BEARER_TOKEN) {
        ldx_buffer_put_text(ctx, headers, "authorization: Bearer %s", secret->token);
        ldx_buffer_put_zeros(ctx, headers, 1);
    }
    LDX_TRY(ldx_buffer_status(ctx, url));
    return ldx_buffer_status(ctx, headers);
}
