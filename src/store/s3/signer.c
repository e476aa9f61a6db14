#include "store/s3/signer.h"

#include "store/http/http.h"

#include <stdio.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

enum { HASH_BYTES = SHA256_DIGEST_LENGTH, HEX_SIZE = 2 * HASH_BYTES + 1, ADDED_HEADERS = 6 };

/* In order of name. */
typedef struct sorted_fields {
    ldx_s3_field items[LDX_S3_MOST_FIELDS + ADDED_HEADERS];
    size_t count;
} sorted_fields;

typedef struct signing {
    const ldx_s3_signer *signer;
    char time[sizeof "20130524T000000Z"], day[sizeof "20130524"], body_hash[HEX_SIZE];
    sorted_fields query, headers;
    ldx_buffer text;
} signing;

static void add_fields(sorted_fields *sorted, const ldx_s3_field *fields, size_t count) {
    for (const ldx_s3_field *field = fields; field < fields + count; field++) {
        if (!field->value)
            continue;
        size_t at = sorted->count++;
        for (; at > 0 && strcmp(sorted->items[at - 1].name, field->name) > 0; at--)
            sorted->items[at] = sorted->items[at - 1];
        sorted->items[at] = *field;
    }
}

void ldx_s3_put_encoded(ldx_context *ctx, ldx_buffer *out, const char *text, bool keeps_slashes) {
    static const char plain[] =
        "/ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~";
    while (*text) {
        size_t run = strspn(text, plain + !keeps_slashes);
        if (run > 0)
            ldx_buffer_put_text(ctx, out, "%.*s", (int)run, text);
        else
            ldx_buffer_put_text(ctx, out, "%%%02X", (unsigned char)*text);
        text += LDX_MAX(run, 1);
    }
}

static void put_target(ldx_context *ctx, ldx_buffer *out, const char *path, const char *between,
                       const sorted_fields *query) {
    ldx_s3_put_encoded(ctx, out, path, true);
    ldx_buffer_put_text(ctx, out, "%s", between);
    for (size_t at = 0; at < query->count; at++) {
        ldx_buffer_put_text(ctx, out, "%s%s=", at > 0 ? "&" : "", query->items[at].name);
        ldx_s3_put_encoded(ctx, out, query->items[at].value, false);
    }
}

static void put_names(ldx_context *ctx, ldx_buffer *out, const sorted_fields *headers) {
    for (size_t at = 0; at < headers->count; at++)
        ldx_buffer_put_text(ctx, out, "%s%s", at > 0 ? ";" : "", headers->items[at].name);
}

static void write_hex(const uint8_t hash[HASH_BYTES], char hex[HEX_SIZE]) {
    for (size_t at = 0; at < HASH_BYTES; at++)
        snprintf(hex + 2 * at, 3, "%02x", hash[at]);
}

static ldx_status hash_to_hex(ldx_context *ctx, const ldx_s3_signer *signer, ldx_bytes bytes,
                              char hex[HEX_SIZE]) {
    uint8_t hash[HASH_BYTES];
    if (!signer->libraries->SHA256(bytes.data, bytes.size, hash))
        return ldx_fail(ctx, LDX_IO, "libcrypto cannot compute SHA-256");
    write_hex(hash, hex);
    return LDX_OK;
}

static ldx_status hash_request(ldx_context *ctx, signing *self, const ldx_s3_message *message,
                               char hex[HEX_SIZE]) {
    ldx_buffer *text = &self->text;
    ldx_buffer_put_text(ctx, text, "%s\n", message->method);
    put_target(ctx, text, message->path, "\n", &self->query);
    for (size_t at = 0; at < self->headers.count; at++)
        ldx_buffer_put_text(ctx, text, "\n%s:%s", self->headers.items[at].name,
                            self->headers.items[at].value);
    ldx_buffer_put_text(ctx, text, "\n\n");
    put_names(ctx, text, &self->headers);
    ldx_buffer_put_text(ctx, text, "\n%s", self->body_hash);
    LDX_TRY(ldx_buffer_status(ctx, text));
    return hash_to_hex(ctx, self->signer, ldx_buffer_bytes(text), hex);
}

/* Each step's HMAC is the key of the next, starting from the secret. */
static ldx_status sign_text(ldx_context *ctx, const signing *self, char hex[HEX_SIZE]) {
    const ldx_s3_signer *signer = self->signer;
    const char *steps[] = {self->day, signer->region, "s3", "aws4_request",
                           (const char *)self->text.data};
    uint8_t key[sizeof "AWS4" + sizeof signer->keys->secret], hash[HASH_BYTES];
    int key_size = snprintf((char *)key, sizeof key, "AWS4%s", signer->keys->secret);
    for (size_t at = 0; at < LDX_COUNT_OF(steps); at++, key_size = HASH_BYTES) {
        if (!signer->libraries->HMAC(signer->libraries->EVP_sha256(), key, key_size,
                                     (const uint8_t *)steps[at], strlen(steps[at]), hash, NULL))
            return ldx_fail(ctx, LDX_IO, "libcrypto cannot compute HMAC-SHA256");
        memcpy(key, hash, HASH_BYTES);
    }
    write_hex(hash, hex);
    return LDX_OK;
}

static ldx_status authorize(ldx_context *ctx, signing *self, const ldx_s3_message *message,
                            ldx_buffer *headers) {
    const ldx_s3_signer *signer = self->signer;
    char hex[HEX_SIZE];
    LDX_TRY(hash_request(ctx, self, message, hex));
    self->text.size = 0;
    ldx_buffer_put_text(ctx, &self->text, ALGORITHM "\n%s\n%s/%s/s3/aws4_request\n%s", self->time,
                        self->day, signer->region, hex);
    LDX_TRY(ldx_buffer_status(ctx, &self->text));
    LDX_TRY(sign_text(ctx, self, hex));
    ldx_buffer_put_text(ctx, headers,
                        "authorization: " ALGORITHM
                        " Credential=%s/%s/%s/s3/aws4_request,SignedHeaders=",
                        signer->keys->id, self->day, signer->region);
    put_names(ctx, headers, &self->headers);
    ldx_buffer_put_text(ctx, headers, ",Signature=%s", hex);
    ldx_buffer_put_zeros(ctx, headers, 1);
    return LDX_OK;
}

ldx_status ldx_s3_sign(ldx_context *ctx, const ldx_s3_signer *signer, const ldx_s3_message *message,
                       ldx_buffer *url, ldx_buffer *headers) {
    signing self = {signer};
    struct tm now;
    strftime(self.time, sizeof self.time, "%Y%m%dT%H%M%SZ", gmtime_r(&signer->now, &now));
    memcpy(self.day, self.time, sizeof self.day - 1);
    LDX_TRY(hash_to_hex(ctx, signer, message->body, self.body_hash));
    const ldx_s3_field added[ADDED_HEADERS] = {
        {"content-md5", message->body_digest},
        {"content-type", message->body_digest ? "application/octet-stream" : NULL},
        {"host", message->host},
        {"x-amz-content-sha256", self.body_hash},
        {"x-amz-date", self.time},
        {"x-amz-security-token", signer->keys->token[0] ? signer->keys->token : NULL},
    };
    add_fields(&self.query, message->query, LDX_S3_MOST_FIELDS);
    add_fields(&self.headers, message->headers, LDX_S3_MOST_FIELDS);
    add_fields(&self.headers, added, ADDED_HEADERS);
    put_target(ctx, url, message->path, self.query.count > 0 ? "?" : "", &self.query);
    for (size_t at = 0; at < self.headers.count; at++)
        ldx_http_put_header(ctx, headers, self.headers.items[at].name,
                            self.headers.items[at].value);
    ldx_status status = signer->keys->id[0] ? authorize(ctx, &self, message, headers) : LDX_OK;
    ldx_buffer_release(&self.text);
    LDX_TRY(status);
    LDX_TRY(ldx_buffer_status(ctx, url));
    return ldx_buffer_status(ctx, headers);
}
