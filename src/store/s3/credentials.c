#include "store/s3/credentials.h"

#include "base/call.h"
#include "base/json.h"
#include "base/memory.h"
#include "store/s3/xml.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#define INSTANCE_SERVICE "http://169.254.169.254"
#define CONTAINER_SERVICE "http://169.254.170.2"
#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

enum { SERVICE_TIMEOUT = 2, SERVICE_ATTEMPTS = 3, RENEWAL_MARGIN = 300 };

typedef struct inquiry {
    ldx_http *http;
    const char *service;
    ldx_buffer url, headers, text;
    ldx_http_reply reply;
} inquiry;

static bool copy_key(char *to, size_t capacity, const char *from) {
    return !from ||
           (ldx_http_is_one_line(from) && (size_t)snprintf(to, capacity, "%s", from) < capacity);
}

static ldx_status set_keys(ldx_context *ctx, const char *id, const char *secret, const char *token,
                           ldx_s3_keys *keys) {
    ldx_s3_keys read = {0};
    if (!copy_key(read.id, sizeof read.id, id) ||
        !copy_key(read.secret, sizeof read.secret, secret) ||
        !copy_key(read.token, sizeof read.token, token))
        return ldx_fail(ctx, LDX_INVALID,
                        "the access key, its secret or the session token is too long or has a line "
                        "break in it");
    *keys = read;
    return LDX_OK;
}

/* Leaves the reply in `text`. */
static ldx_status ask(ldx_context *ctx, inquiry *self, const char *method, const char *path,
                      const char *name) {
    self->url.size = 0;
    ldx_buffer_put_text(ctx, &self->url, "%s%s%s", self->service, path, name);
    LDX_TRY(ldx_buffer_status(ctx, &self->url));
    LDX_TRY(ldx_buffer_status(ctx, &self->headers));
    ldx_http_request request = {method, (const char *)self->url.data,
                                ldx_buffer_bytes(&self->headers), .timeout = SERVICE_TIMEOUT,
                                .avoids_proxy = true};
    ldx_status status;
    size_t attempts = 0;
    do
        status = ldx_http_exchange(ctx, self->http, &request, &self->reply);
    while ((self->reply.was_interrupted || self->reply.status / 100 == 5) &&
           ++attempts < SERVICE_ATTEMPTS);
    LDX_TRY(status);
    if (self->reply.status != LDX_HTTP_OK)
        return ldx_fail(ctx, LDX_IO, "the service answered HTTP %d", self->reply.status);
    self->text.size = 0;
    ldx_buffer_put(ctx, &self->text, self->reply.body.data, self->reply.body.size);
    ldx_buffer_put_zeros(ctx, &self->text, 1);
    return ldx_buffer_status(ctx, &self->text);
}

static const char *first_line(ldx_buffer *text) {
    char *line = (char *)text->data;
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

/* Version 2 of the instance metadata service: a token, the role's name, the role's keys. */
static ldx_status ask_instance(ldx_context *ctx, inquiry *self) {
    const char *disabled = ldx_s3_variable("AWS_EC2_METADATA_DISABLED");
    if (disabled && strcasecmp(disabled, "true") == 0)
        return ldx_fail(ctx, LDX_INVALID, "AWS_EC2_METADATA_DISABLED forbids it");
    const char *endpoint = ldx_s3_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    self->service = endpoint ? endpoint : INSTANCE_SERVICE;
    size_t has_slash = self->service[strlen(self->service) - 1] == '/';
    ldx_http_put_header(ctx, &self->headers, "x-aws-ec2-metadata-token-ttl-seconds", "60");
    LDX_TRY(ask(ctx, self, "PUT", &"/latest/api/token"[has_slash], ""));
    self->headers.size = 0;
    ldx_http_put_header(ctx, &self->headers, "x-aws-ec2-metadata-token", first_line(&self->text));
    LDX_TRY(ask(ctx, self, "GET", &ROLES_PATH[has_slash], ""));
    return ask(ctx, self, "GET", &ROLES_PATH[has_slash], first_line(&self->text));
}

static ldx_status ask_container(ldx_context *ctx, inquiry *self) {
    const char *path = ldx_s3_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    self->service =
        path ? CONTAINER_SERVICE : ldx_s3_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (!self->service)
        return ldx_fail(ctx, LDX_INVALID,
                        "neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor "
                        "AWS_CONTAINER_CREDENTIALS_FULL_URI is set");
    const char *file = ldx_s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    if (file)
        LDX_TRY(ldx_s3_read_text(ctx, file, &self->text));
    const char *token =
        file ? first_line(&self->text) : ldx_s3_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
    if (token && !ldx_http_is_one_line(token))
        return ldx_fail(ctx, LDX_INVALID, "the authorization token has a line break in it");
    if (token)
        ldx_http_put_header(ctx, &self->headers, "authorization", token);
    return ask(ctx, self, "GET", path ? path : "", "");
}

/* No error quotes the text, which is secret. */
static ldx_status parse_keys(ldx_context *ctx, ldx_bytes text, time_t now,
                             ldx_s3_credentials *credentials) {
    const char *id, *secret, *token = NULL, *expiry;
    time_t expires_at;
    json_t *json;
    LDX_TRY(ldx_json_parse_if_valid(ctx, text, &json));
    bool is_sound = json &&
                    json_unpack(json, "{s:s, s:s, s?s, s:s}", "AccessKeyId", &id, "SecretAccessKey",
                                &secret, "Token", &token, "Expiration", &expiry) == 0 &&
                    ldx_xml_parse_time(expiry, &expires_at);
    ldx_status status = is_sound ? set_keys(ctx, id, secret, token, &credentials->keys)
                                 : ldx_fail(ctx, LDX_IO, "the service's reply holds no keys");
    json_decref(json);
    if (is_sound && status == LDX_OK) {
        credentials->expires_at = expires_at;
        credentials->renew_at = expires_at - LDX_MIN(RENEWAL_MARGIN, (expires_at - now) / 2);
    }
    return status;
}

static ldx_status renew(ldx_context *ctx, ldx_s3_credentials *credentials, bool is_instance,
                        ldx_http *http) {
    inquiry self = {http};
    ldx_status status = is_instance ? ask_instance(ctx, &self) : ask_container(ctx, &self);
    if (status == LDX_OK)
        status =
            parse_keys(ctx, ldx_buffer_bytes(&self.reply.body), ldx_http_now(http), credentials);
    ldx_buffer_release(&self.url);
    ldx_buffer_release(&self.headers);
    ldx_buffer_release(&self.text);
    ldx_http_reply_release(&self.reply);
    time_t now = ldx_http_now(http);
    if (status == LDX_IO && now < credentials->expires_at) { /* the old keys still serve */
        credentials->renew_at = now + (credentials->expires_at - now) / 2;
        return LDX_OK;
    }
    return ldx_failed_in(ctx, status, "cannot get the %s's credentials",
                         is_instance ? "instance" : "container");
}

ldx_status ldx_s3_credentials_get(ldx_context *ctx, ldx_s3_credentials *credentials,
                                  const ldx_s3_settings *settings, ldx_http *http,
                                  ldx_s3_keys *keys) {
    ldx_s3_key_source source = settings->key_source;
    ldx_status status = LDX_OK;
    bool was_caller = ldx_lock_without_callbacks(ctx, &credentials->lock);
    if (source == LDX_S3_GIVEN_KEYS && !credentials->keys.id[0])
        status =
            set_keys(ctx, settings->key_id, settings->secret, settings->token, &credentials->keys);
    else if (source >= LDX_S3_INSTANCE_KEYS && ldx_http_now(http) >= credentials->renew_at)
        status = renew(ctx, credentials, source == LDX_S3_INSTANCE_KEYS, http);
    *keys = credentials->keys;
    ldx_unlock_with_callbacks(ctx, &credentials->lock, was_caller);
    return status;
}
