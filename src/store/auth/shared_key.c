/* Signs a request to Azure Storage with the account's key. */
#include "store/auth/authorize.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* strftime would name the day and the month in the process's language. */
static void write_date(time_t time, char *text, size_t capacity) {
    struct tm parts;
    gmtime_r(&time, &parts);
    snprintf(text, capacity, "%.3s, %02d %.3s %d %02d:%02d:%02d GMT",
             &"SunMonTueWedThuFriSat"[(size_t)parts.tm_wday * 3], parts.tm_mday,
             &"JanFebMarAprMayJunJulAugSepOctNovDec"[(size_t)parts.tm_mon * 3],
             parts.tm_year + 1900, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

static void put_request(ldx_context *ctx, ldx_buffer *text, const ldx_http_message *message,
                        const char *account) {
    static const char *const standard[] = {"content-encoding",
                                           "content-language",
                                           "content-length",
                                           "content-md5",
                                           "content-type",
                                           "date",
                                           "if-modified-since",
                                           "if-match",
                                           "if-none-match",
                                           "if-unmodified-since",
                                           "range"};
    ldx_buffer_put_text(ctx, text, "%s\n", message->method);
    for (size_t at = 0; at < LDX_COUNT_OF(standard); at++)
        ldx_buffer_put_text(ctx, text, "%s\n", ldx_http_fields_get(message->headers, standard[at]));
    for (const ldx_http_field *field = message->headers; field->name; field++)
        if (ldx_starts_with(field->name, "x-ms-"))
            ldx_buffer_put_text(ctx, text, "%s:%s\n", field->name, field->value);
    ldx_buffer_put_text(ctx, text, "/%s%s", account, message->path);
    for (const ldx_http_field *field = message->query; field->name; field++)
        ldx_buffer_put_text(ctx, text, "\n%s:%s", field->name, field->value);
}

ldx_status ldx_sign_for_azure(ldx_context *ctx, const ldx_signer *signer,
                              const ldx_http_message *message, ldx_buffer *headers) {
    const ldx_http_libraries *crypto = signer->libraries;
    const char *encoded = signer->secret->key;
    uint8_t key[sizeof signer->secret->key], hash[SHA256_DIGEST_LENGTH];
    int key_size = crypto->EVP_DecodeBlock(key, (const uint8_t *)encoded, (int)strlen(encoded)) -
                   ldx_ends_with(encoded, "=") - ldx_ends_with(encoded, "==");
    if (key_size <= 0)
        return ldx_fail(ctx, LDX_INVALID, "the storage account's key is not in base 64");
    char date[64], length[24], signature[2 * sizeof hash];
    write_date(signer->now, date, sizeof date);
    snprintf(length, sizeof length, "%zu", message->body.size);
    ldx_http_message whole = *message;
    ldx_http_fields_add(whole.headers, "x-ms-date", date);
    ldx_http_fields_add(whole.headers, "content-length", message->body.size ? length : NULL);
    ldx_http_fields_sort(whole.headers);
    ldx_buffer text = {0};
    put_request(ctx, &text, &whole, signer->secret->id);
    ldx_status status = ldx_buffer_status(ctx, &text);
    if (status == LDX_OK &&
        !crypto->HMAC(crypto->EVP_sha256(), key, key_size, text.data, text.size, hash, NULL))
        status = ldx_fail(ctx, LDX_IO, "libcrypto cannot compute HMAC-SHA256");
    ldx_buffer_release(&text);
    LDX_TRY(status);
    crypto->EVP_EncodeBlock((uint8_t *)signature, hash, sizeof hash);
    ldx_http_put_header(ctx, headers, "x-ms-date", date);
    ldx_buffer_put_text(ctx, headers, "authorization: SharedKey %s:%s", signer->secret->id,
                        signature);
    ldx_buffer_put_zeros(ctx, headers, 1);
    return LDX_OK;
}
