/* AWS Signature Version 4. libcurl's own signer gets wrong a query that is not sorted, a bare
 * "?uploads", and the '=' that every partition folder has. */
#include "store/auth/authorize.h"

#include <stdio.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

enum { HASH_BYTES = SHA256_DIGEST_LENGTH, HEX_SIZE = 2 * HASH_BYTES + 1 };

typedef struct signing {
    const ldx_signer *signer;
    char time[sizeof "20130524T000000Z"], day[sizeof "20130524"], body_hash[HEX_SIZE];
    ldx_http_fields headers;
    ldx_buffer text;
} signing;

static void put_names(ldx_context *ctx, ldx_buffer *out, const ldx_http_fields headers) {
    for (size_t at = 0; headers[at].name; at++)
        ldx_buffer_put_text(ctx, out, "%s%s", at > 0 ? ";" : "", headers[at].name);
}

static void write_hex(const uint8_t hash[HASH_BYTES], char hex[HEX_SIZE]) {
    for (size_t at = 0; at < HASH_BYTES; at++)
        snprintf(hex + 2 * at, 3, "%02x", hash[at]);
}

static ldx_status hash_to_hex(ldx_context *ctx, const ldx_signer *signer, ldx_bytes bytes,
                              char hex[HEX_SIZE]) {
    uint8_t hash[HASH_BYTES];
    if (!signer->libraries->SHA256(bytes.data, bytes.size, hash))
        return ldx_fail(ctx, LDX_IO, "libcrypto cannot compute SHA-256");
    write_hex(hash, hex);
    return LDX_OK;
}

static ldx_status hash_request(ldx_context *ctx, signing *self, const ldx_http_message *message,
                               char hex[HEX_SIZE]) {
    ldx_buffer *text = &self->text;
    ldx_buffer_put_text(ctx, text, "%s\n", message->method);
    if (strcmp(self->signer->service, "s3") == 0)
        ldx_buffer_put_text(ctx, text, "%s", message->path);
    else /* every other service encodes it once more */
        ldx_http_put_encoded(ctx, text, message->path, true);
    ldx_buffer_put_text(ctx, text, "\n");
    ldx_http_put_fields(ctx, text, message->query);
    for (const ldx_http_field *field = self->headers; field->name; field++)
        ldx_buffer_put_text(ctx, text, "\n%s:%s", field->name, field->value);
    ldx_buffer_put_text(ctx, text, "\n\n");
    put_names(ctx, text, self->headers);
    ldx_buffer_put_text(ctx, text, "\n%s", self->body_hash);
    LDX_TRY(ldx_buffer_status(ctx, text));
    return hash_to_hex(ctx, self->signer, ldx_buffer_bytes(text), hex);
}

/* Each step's HMAC is the key of the next, starting from the secret. */
static ldx_status sign_text(ldx_context *ctx, const signing *self, char hex[HEX_SIZE]) {
    const ldx_signer *signer = self->signer;
    const char *steps[] = {self->day, signer->region, signer->service, "aws4_request",
                           (const char *)self->text.data};
    uint8_t key[sizeof "AWS4" + sizeof signer->secret->key], hash[HASH_BYTES];
    int key_size = snprintf((char *)key, sizeof key, "AWS4%s", signer->secret->key);
    for (size_t at = 0; at < LDX_COUNT_OF(steps); at++, key_size = HASH_BYTES) {
        if (!signer->libraries->HMAC(signer->libraries->EVP_sha256(), key, key_size,
                                     (const uint8_t *)steps[at], strlen(steps[at]), hash, NULL))
            return ldx_fail(ctx, LDX_IO, "libcrypto cannot compute HMAC-SHA256");
        memcpy(key, hash, HASH_BYTES);
    }
    write_hex(hash, hex);
    return LDX_OK;
}

static ldx_status authorize(ldx_context *ctx, signing *self, const ldx_http_message *message,
                            ldx_buffer *headers) {
    const ldx_signer *signer = self->signer;
    char hex[HEX_SIZE];
    LDX_TRY(hash_request(ctx, self, message, hex));
    self->text.size = 0;
    ldx_buffer_put_text(ctx, &self->text, ALGORITHM "\n%s\n%s/%s/%s/aws4_request\n%s", self->time,
                        self->day, signer->region, signer->service, hex);
    LDX_TRY(ldx_buffer_status(ctx, &self->text));
    LDX_TRY(sign_text(ctx, self, hex));
    ldx_buffer_put_text(ctx, headers,
                        "authorization: " ALGORITHM
                        " Credential=%s/%s/%s/%s/aws4_request,SignedHeaders=",
                        signer->secret->id, self->day, signer->region, signer->service);
    put_names(ctx, headers, self->headers);
    ldx_buffer_put_text(ctx, headers, ",Signature=%s", hex);
    ldx_buffer_put_zeros(ctx, headers, 1);
    return LDX_OK;
}

ldx_status ldx_sign_for_aws(ldx_context *ctx, const ldx_signer *signer,
                            const ldx_http_message *message, ldx_buffer *headers) {
    if (!signer->service || !signer->region)
        return ldx_fail(ctx, LDX_INVALID, "AWS keys were given for a service that takes none");
    signing self = {.signer = signer};
    struct tm now;
    strftime(self.time, sizeof self.time, "%Y%m%dT%H%M%SZ", gmtime_r(&signer->now, &now));
    memcpy(self.day, self.time, sizeof self.day - 1);
    LDX_TRY(hash_to_hex(ctx, signer, message->body, self.body_hash));
    const ldx_http_field added[] = {{"x-amz-content-sha256", self.body_hash},
                                    {"x-amz-date", self.time},
                                    {"x-amz-security-token", signer->secret->token}};
    memcpy(self.headers, message->headers, sizeof self.headers);
    for (size_t at = 0; at < LDX_COUNT_OF(added) && *added[at].value; at++) {
        ldx_http_fields_add(self.headers, added[at].name, added[at].value);
        ldx_http_put_header(ctx, headers, added[at].name, added[at].value);
    }
    ldx_http_fields_sort(self.headers);
    ldx_status status = authorize(ctx, &self, message, headers);
    ldx_buffer_release(&self.text);
    return status;
}
