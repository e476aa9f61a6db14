#include "store/s3/client.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/http/retry.h"
#include "store/s3/xml.h"

#include <string.h>

/* AWS allows a request's time to be 15 minutes off, and some other servers 5. */
enum { MOST_REDIRECTS = 5, TOLERATED_SKEW_SECONDS = 120 };

typedef struct sending {
    ldx_s3_store *store;
    const ldx_s3_request *request;
    ldx_http_reply *reply;
    const char *bucket, *scheme;
    const char *unsigned_url; /* set once a redirect has led where the keys must not go */
    ldx_s3_message message;
    char digest[LDX_HTTP_DIGEST_SIZE];
    ldx_s3_keys keys;
    time_t signed_at;
    ldx_arena arena;
    ldx_buffer url, headers;
    bool may_pass; /* the last failure may not recur */
    bool was_throttled, was_skewed, has_set_clock;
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
    self->scheme = settings->scheme;
    self->bucket = ldx_arena_copy(ctx, &self->arena, bucket, (size_t)length);
    if (!self->bucket)
        return LDX_NO_MEMORY;
    /* AWS's certificates do not cover a bucket that has a dot in its name. */
    if (settings->path_style || (settings->is_aws && strchr(self->bucket, '.'))) {
        message->host = settings->host;
        message->path = ldx_arena_format(ctx, &self->arena, "%s/%s%s%s", settings->base_path,
                                         self->bucket, *key ? "/" : "", key);
    } else {
        message->host = ldx_arena_format(ctx, &self->arena, "%s.%s", self->bucket, settings->host);
        message->path = ldx_arena_format(ctx, &self->arena, "%s/%s", settings->base_path, key);
    }
    return message->host && message->path ? LDX_OK : LDX_NO_MEMORY;
}

static bool is_read(const ldx_s3_message *message) {
    return strcmp(message->method, "GET") == 0 || strcmp(message->method, "HEAD") == 0;
}

/* A trusted host gets the request signed anew. A URL that brings its own signature, and a read from
 * any other host, get no keys. */
static ldx_status follow(ldx_context *ctx, sending *self, const char *location) {
    const char *base = self->unsigned_url ? self->unsigned_url : (const char *)self->url.data;
    ldx_url url;
    LDX_TRY(ldx_url_follow(ctx, self->store->http.libraries, &self->arena, base, location, &url));
    bool is_trusted = ldx_s3_trusts_host(&self->store->settings, self->bucket, url.host);
    if (!is_trusted && !is_read(&self->message))
        return ldx_fail(ctx, LDX_IO,
                        "the server redirects to %s%s, which is not the endpoint's host or under "
                        "it; if that host may have your keys and data, make it the endpoint",
                        url.scheme, url.host);
    if (!is_trusted || self->unsigned_url || strstr(url.query, "Signature="))
        self->unsigned_url = url.whole;
    self->scheme = url.scheme;
    self->message.host = url.host;
    self->message.path = url.path;
    return LDX_OK;
}

static bool is_passing(int status, const char *code) {
    /* A completed upload may be a 200 that holds an error, or nothing. */
    return status == LDX_HTTP_OK || ldx_http_is_transient(status) ||
           strcmp(code, "RequestTimeout") == 0 || strcmp(code, "OperationAborted") == 0 ||
           strcmp(code, "ConditionalRequestConflict") == 0 || strcmp(code, "BadDigest") == 0;
}

static bool holds_secret(const ldx_s3_keys *keys, const char *text) {
    return (keys->secret[0] && strstr(text, keys->secret)) ||
           (keys->token[0] && strstr(text, keys->token));
}

/* The reply to a HEAD has no body that could name the cause, so its Date has to tell. */
static bool is_refused_for_its_time(const sending *self) {
    int status = self->reply->status;
    if (self->unsigned_url || (status != LDX_HTTP_FORBIDDEN && status != LDX_HTTP_BAD_REQUEST))
        return false;
    ldx_http_adopt_clock(&self->store->http, self->reply, TOLERATED_SKEW_SECONDS);
    return self->signed_at + TOLERATED_SKEW_SECONDS < ldx_http_now(&self->store->http) ||
           self->signed_at - TOLERATED_SKEW_SECONDS > ldx_http_now(&self->store->http);
}

static const char *remedy_for(const sending *self, const char *code) {
    if (strcmp(code, "RequestTimeTooSkewed") == 0)
        return " (this machine's clock is too far from the server's; set it)";
    if (self->reply->status != LDX_HTTP_FORBIDDEN)
        return "";
    return self->unsigned_url ? " (a redirect led to a host that gets no keys; if it may have "
                                "them, make it the endpoint)"
                              : " (check the credentials, and what they are allowed to do)";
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
    /* A 503 with a page of text is a gateway's, whose server is down. */
    self->was_throttled = ldx_http_is_throttled(reply) &&
                          (*code || body.size == 0 || reply->status == LDX_HTTP_TOO_MANY_REQUESTS);
    self->was_skewed = is_refused_for_its_time(self);
    const char *region = ldx_http_header(reply, "x-amz-bucket-region");
    if (*region && !self->may_pass && reply->status < LDX_HTTP_FORBIDDEN &&
        strcmp(region, self->store->settings.region) != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the bucket is in %s; set AWS_REGION or the storage option region", region);
    ldx_status status = reply->status == LDX_HTTP_NOT_FOUND             ? LDX_NOT_FOUND
                        : reply->status == LDX_HTTP_PRECONDITION_FAILED ? LDX_CONFLICT
                                                                        : LDX_IO;
    return ldx_fail(ctx, status, "HTTP %d%s%s%s%s%s", reply->status, *code ? " " : "", code,
                    *text ? ": " : "", text, remedy_for(self, code));
}

static ldx_status write_request(ldx_context *ctx, sending *self) {
    ldx_s3_store *store = self->store;
    self->url.size = self->headers.size = 0;
    self->keys = (ldx_s3_keys){0};
    if (!self->unsigned_url)
        LDX_TRY(ldx_s3_credentials_get(ctx, &store->credentials, &store->settings, &store->http,
                                       &self->keys));
    ldx_buffer_put_text(ctx, &self->url, "%s%s", self->scheme, self->message.host);
    self->signed_at = ldx_http_now(&store->http);
    ldx_s3_signer signer = {.libraries = store->http.libraries,
                            .keys = &self->keys,
                            .region = store->settings.region,
                            .now = self->signed_at};
    return ldx_s3_sign(ctx, &signer, &self->message, &self->url, &self->headers);
}

static ldx_status attempt(ldx_context *ctx, sending *self) {
    self->may_pass = self->was_throttled = self->was_skewed = false;
    ldx_http_reply_release(self->reply);
    LDX_TRY(write_request(ctx, self));
    ldx_http_request request = {.method = self->message.method,
                                .url = self->unsigned_url ? self->unsigned_url
                                                          : (const char *)self->url.data,
                                .headers = ldx_buffer_bytes(&self->headers),
                                .body = self->message.body,
                                .into = self->request->into,
                                .into_size = self->request->into_size,
                                .timeout = self->store->settings.timeout};
    ldx_status status = ldx_http_exchange(ctx, &self->store->http, &request, self->reply);
    if (status == LDX_OK)
        return judge(ctx, self);
    self->may_pass = self->reply->was_interrupted;
    self->reply->status = 0;
    return ldx_failed_in(ctx, status, "%s%s", self->scheme, self->message.host);
}

/* A redirect holds for one request, so each attempt starts at the endpoint. */
static ldx_status attempt_with_redirects(ldx_context *ctx, sending *self) {
    self->unsigned_url = NULL;
    LDX_TRY(address(ctx, self));
    for (int redirects = 0;; redirects++) {
        ldx_status status = attempt(ctx, self);
        const char *location = ldx_http_redirect(self->reply);
        if (status != LDX_IO || !location)
            return status;
        self->may_pass = false;
        if (redirects == MOST_REDIRECTS)
            return ldx_fail(ctx, LDX_IO, "the server redirects more than %d times", MOST_REDIRECTS);
        LDX_TRY(follow(ctx, self, location));
    }
}

static ldx_status attempt_and_advise(ldx_context *ctx, void *payload, ldx_http_remedy *remedy) {
    sending *self = payload;
    ldx_status status = attempt_with_redirects(ctx, self);
    if (self->was_skewed && !self->has_set_clock)
        *remedy = LDX_HTTP_TRY_NOW;
    else if (self->may_pass)
        *remedy = self->was_throttled ? LDX_HTTP_SLOW_DOWN : LDX_HTTP_TRY_LATER;
    self->has_set_clock |= self->was_skewed;
    return status;
}

static const char *verb_of(const ldx_s3_request *request) {
    const char *method = request->message.method;
    if (is_read(&request->message))
        return request->is_for_bucket ? "list" : "read";
    return strcmp(method, "DELETE") == 0 ? "delete" : "write";
}

ldx_status ldx_s3_send(ldx_context *ctx, ldx_s3_store *store, const ldx_s3_request *request,
                       ldx_http_reply *reply) {
    sending self = {
        .store = store, .request = request, .reply = reply, .message = request->message};
    /* A bucket with Object Lock refuses a body without a checksum, and every server knows this one.
     */
    if (strcmp(self.message.method, "PUT") == 0 || strcmp(self.message.method, "POST") == 0) {
        ldx_http_digest(&store->http, self.message.body, self.digest);
        self.message.body_digest = self.digest;
    }
    ldx_encryption encryption;
    if (request->starts_object) {
        ldx_s3_choose_encryption(store, request->path, &encryption);
        ldx_s3_ask_encryption(&encryption, &self.message);
    }
    ldx_http_retries retries = {
        .attempts = store->settings.attempts,
        /* Clean-up has no call by which to cancel it, so it must not keep its caller waiting. */
        .patience = ctx->call || request->is_commit ? store->settings.patience : 0,
        .attempt = attempt_and_advise,
        .payload = &self,
        .reply = reply};
    ldx_status status = ldx_http_retry(ctx, &retries);
    if (status == LDX_OK && strcmp(self.message.method, "GET") == 0)
        ldx_s3_note_key(store, reply);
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
