#include "store/s3/client.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "store/s3/xml.h"

#include <math.h>
#include <string.h>

#define FIRST_WAIT 0.1
#define LONGEST_WAIT 5.0
#define POLL_INTERVAL 0.05

typedef struct sending {
    ldx_s3_store *store;
    const ldx_s3_request *request;
    ldx_http_reply *reply;
    ldx_s3_message message;
    ldx_s3_keys keys;
    ldx_arena arena;
    ldx_buffer url, headers;
    bool may_pass; /* the last failure may not recur */
} sending;

const char *ldx_s3_key(const char *path) {
    const char *end = strchrnul(path + strnlen(path, strlen(LDX_S3_SCHEME)), '/');
    return end + (*end == '/');
}

static ldx_status address(ldx_context *ctx, sending *self) {
    const ldx_s3_settings *settings = &self->store->settings;
    const char *path = self->request->path;
    const char *bucket = ldx_starts_with(path, LDX_S3_SCHEME) ? path + strlen(LDX_S3_SCHEME) : "";
    int length = (int)strspn(bucket, LDX_S3_NAME_CHARACTERS);
    if (length == 0 || (bucket[length] && bucket[length] != '/'))
        return ldx_fail(ctx, LDX_INVALID, "it does not start with s3:// and a bucket's name");
    const char *key = self->request->is_for_bucket ? "" : ldx_s3_key(path);
    ldx_s3_message *message = &self->message;
    /* AWS's certificates do not cover a bucket that has a dot in its name. */
    if (settings->path_style || (settings->is_aws && memchr(bucket, '.', (size_t)length))) {
        message->host = settings->host;
        message->path =
            ldx_arena_format(ctx, &self->arena, "/%.*s%s%s", length, bucket, *key ? "/" : "", key);
    } else {
        message->host =
            ldx_arena_format(ctx, &self->arena, "%.*s.%s", length, bucket, settings->host);
        message->path = ldx_arena_format(ctx, &self->arena, "/%s", key);
    }
    return message->host && message->path ? LDX_OK : LDX_NO_MEMORY;
}

static bool is_passing(int status, const char *code) {
    /* A completed upload may be a 200 that holds an error, or nothing. */
    static const int statuses[] = {LDX_HTTP_OK, 408, 429, 500, 502, 503, 504};
    for (size_t at = 0; at < LDX_COUNT_OF(statuses); at++)
        if (status == statuses[at])
            return true;
    return strcmp(code, "RequestTimeout") == 0 || strcmp(code, "OperationAborted") == 0 ||
           strcmp(code, "ConditionalRequestConflict") == 0;
}

static bool holds_secret(const ldx_s3_keys *keys, const char *text) {
    return (keys->secret[0] && strstr(text, keys->secret)) ||
           (keys->token[0] && strstr(text, keys->token));
}

static ldx_status judge(ldx_context *ctx, sending *self) {
    const ldx_http_reply *reply = self->reply;
    ldx_bytes body = ldx_buffer_bytes(&reply->body);
    const char *result = self->request->result;
    if (ldx_http_succeeded(reply) && (!result || ldx_xml_has(body, result)))
        return LDX_OK;
    char code[64], text[256];
    ldx_xml_text(body, "Code", code, sizeof code);
    ldx_xml_text(body, "Message", text, sizeof text);
    if (holds_secret(&self->keys, text))
        text[0] = '\0';
    self->may_pass = is_passing(reply->status, code);
    const char *region = ldx_http_header(reply, "x-amz-bucket-region");
    if (*region && !self->may_pass && reply->status < LDX_HTTP_FORBIDDEN &&
        strcmp(region, self->store->settings.region) != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the bucket is in %s; set AWS_REGION or the storage option region", region);
    ldx_status status = reply->status == LDX_HTTP_NOT_FOUND             ? LDX_NOT_FOUND
                        : reply->status == LDX_HTTP_PRECONDITION_FAILED ? LDX_CONFLICT
                                                                        : LDX_IO;
    return ldx_fail(ctx, status, "HTTP %d%s%s%s%s%s", reply->status, *code ? " " : "", code,
                    *text ? ": " : "", text,
                    reply->status == LDX_HTTP_FORBIDDEN
                        ? " (check the credentials, and what they are allowed to do)"
                        : "");
}

static ldx_status attempt(ldx_context *ctx, sending *self) {
    ldx_s3_store *store = self->store;
    self->may_pass = false;
    self->url.size = self->headers.size = 0;
    ldx_http_reply_release(self->reply);
    LDX_TRY(ldx_s3_credentials_get(ctx, &store->credentials, &store->settings, &store->http,
                                   &self->keys));
    ldx_buffer_put_text(ctx, &self->url, "%s%s", store->settings.scheme, self->message.host);
    ldx_http_put_header(ctx, &self->headers, "content-type", "application/octet-stream");
    ldx_s3_signer signer = {store->http.libraries, &self->keys, store->settings.region, time(NULL)};
    LDX_TRY(ldx_s3_sign(ctx, &signer, &self->message, &self->url, &self->headers));
    ldx_http_request request = {
        self->message.method,   (const char *)self->url.data, ldx_buffer_bytes(&self->headers),
        self->message.body,     self->request->into,          self->request->into_size,
        store->settings.timeout};
    ldx_status status = ldx_http_exchange(ctx, &store->http, &request, self->reply);
    if (status == LDX_OK)
        return judge(ctx, self);
    self->may_pass = self->reply->was_interrupted;
    self->reply->status = 0;
    return ldx_failed_in(ctx, status, "%s%s", store->settings.scheme, self->message.host);
}

/* For a random share of a time that doubles, so that clients who failed together part ways. */
static ldx_status back_off(ldx_context *ctx, uint64_t failures) {
    ldx_uuid entropy;
    LDX_TRY(ldx_uuid_random(ctx, &entropy));
    uint64_t seed = ldx_hash(&entropy, sizeof entropy, 0);
    double most = fmin(ldexp(FIRST_WAIT, (int)failures - 1), LONGEST_WAIT);
    double until = ldx_clock_seconds() + most * ldx_random_unit(&seed);
    for (double left; (left = until - ldx_clock_seconds()) > 0;) {
        ldx_clock_sleep(fmin(left, POLL_INTERVAL));
        LDX_TRY(ldx_poll(ctx));
    }
    return LDX_OK;
}

static ldx_status persist(ldx_context *ctx, sending *self) {
    LDX_TRY(address(ctx, self));
    for (uint64_t attempts = 1;; attempts++) {
        ldx_status status = attempt(ctx, self);
        if (status == LDX_OK || !self->may_pass)
            return status;
        if (attempts == self->store->settings.attempts)
            return ldx_failed_in(ctx, status, "gave up at attempt %" PRIu64, attempts);
        LDX_TRY(back_off(ctx, attempts));
    }
}

static const char *verb_of(const ldx_s3_request *request) {
    const char *method = request->message.method;
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0)
        return request->is_for_bucket ? "list" : "read";
    return strcmp(method, "DELETE") == 0 ? "delete" : "write";
}

ldx_status ldx_s3_send(ldx_context *ctx, ldx_s3_store *store, const ldx_s3_request *request,
                       ldx_http_reply *reply) {
    sending self = {store, request, reply, request->message};
    ldx_status status = persist(ctx, &self);
    ldx_arena_release(&self.arena);
    ldx_buffer_release(&self.url);
    ldx_buffer_release(&self.headers);
    return ldx_failed_in(ctx, status, "cannot %s %s", verb_of(request), request->path);
}

ldx_status ldx_s3_perform(ldx_context *ctx, ldx_s3_store *store, const ldx_s3_request *request) {
    ldx_http_reply reply = {0};
    ldx_status status = ldx_s3_send(ctx, store, request, &reply);
    ldx_http_reply_release(&reply);
    return status;
}

ldx_status ldx_s3_fail_malformed(ldx_context *ctx, const char *path, const char *what) {
    return ldx_fail(ctx, LDX_IO, "the reply for %s has no valid %s; is the endpoint an S3 server?",
                    path, what);
}
