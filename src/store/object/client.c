#include "store/object/client.h"

#include "base/memory.h"
#include "base/runtime.h"
#include "base/text.h"
#include "store/auth/authorize.h"
#include "store/http/retry.h"
#include "store/http/url.h"
#include "store/http/xml.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* AWS and Azure allow a request's time to be 15 minutes off, and some other servers 5. */
enum { MOST_REDIRECTS = 5, TOLERATED_SKEW_SECONDS = 120 };

typedef struct sending {
    ldx_object_store *store;
    ldx_object_draft draft;
    ldx_http_reply *reply;
    ldx_http_message message; /* the draft's, or where a redirect has led it */
    const char *unsigned_url; /* set once a redirect has led where the keys must not go */
    char digest[LDX_HTTP_DIGEST_SIZE];
    ldx_credentials *credentials;
    ldx_secret secret;
    time_t signed_at;
    ldx_buffer url, headers;
    bool may_pass; /* the last failure may not recur */
    bool was_throttled, was_skewed, has_set_clock, was_expired, has_renewed;
} sending;

static bool is_read(const ldx_http_message *message) {
    return strcmp(message->method, "GET") == 0 || strcmp(message->method, "HEAD") == 0;
}

/* A trusted host gets the request signed anew. A URL that brings its own signature, and a read from
 * any other host, get no keys. */
static ldx_status follow(ldx_context *ctx, sending *self, const char *location) {
    const ldx_object_store *store = self->store;
    const char *base = self->unsigned_url ? self->unsigned_url : (const char *)self->url.data;
    ldx_arena *arena = &self->draft.arena;
    ldx_url url;
    LDX_TRY(ldx_url_follow(ctx, store->http.libraries, arena, base, location, &url));
    bool is_trusted = store->cloud->trusts_host &&
                      store->cloud->trusts_host(&store->settings, self->draft.url.bucket, url.host);
    if (!is_trusted && !is_read(&self->message))
        return ldx_fail(ctx, LDX_IO,
                        "the server redirects to %s%s, which is not the endpoint's host or under "
                        "it; if that host may have your keys and data, make it the endpoint",
                        url.scheme, url.host);
    if (!is_trusted || self->unsigned_url || strstr(url.query, "Signature="))
        self->unsigned_url = url.whole;
    self->message.scheme = url.scheme;
    self->message.host = url.host;
    self->message.path = ldx_http_encode(ctx, arena, url.path, true);
    return self->message.path ? LDX_OK : LDX_NO_MEMORY;
}

static bool is_one_of(const char *code, const char *const *codes) {
    while (*codes && strcmp(code, *codes) != 0)
        codes++;
    return *codes != NULL;
}

static bool is_passing(int status, const char *code) {
    static const char *const codes[] = {
        "RequestTimeout", "OperationAborted", "ConditionalRequestConflict",
        "BadDigest",      "Md5Mismatch",      NULL};
    /* A completed upload may be a 200 that holds an error, or nothing. */
    return status == LDX_HTTP_OK || ldx_http_is_transient(status) || is_one_of(code, codes);
}

/* S3 answers a HEAD with an expired token by a bare 400. */
static bool may_have_expired(const sending *self, const char *code) {
    static const char *const codes[] = {"ExpiredToken", "TokenRefreshRequired",
                                        "AuthenticationFailed", NULL};
    int status = self->reply->status;
    return !self->unsigned_url && (status == LDX_HTTP_UNAUTHORIZED || is_one_of(code, codes) ||
                                   (status == LDX_HTTP_BAD_REQUEST && !*code));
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
    if (self->reply->status != LDX_HTTP_FORBIDDEN && self->reply->status != LDX_HTTP_UNAUTHORIZED)
        return "";
    return self->unsigned_url ? " (a redirect led to a host that gets no keys; if it may have "
                                "them, make it the endpoint)"
                              : " (check the credentials, and what they are allowed to do)";
}

static ldx_status status_of(const ldx_http_reply *reply, const char *code) {
    if (reply->status == LDX_HTTP_NOT_FOUND)
        return LDX_NOT_FOUND;
    return reply->status == LDX_HTTP_PRECONDITION_FAILED || strcmp(code, "BlobAlreadyExists") == 0
               ? LDX_CONFLICT
               : LDX_IO;
}

static ldx_status judge(ldx_context *ctx, sending *self) {
    const ldx_http_reply *reply = self->reply;
    const char *result = self->draft.request->result;
    if (ldx_http_succeeded(reply) &&
        (!result || ldx_xml_has(ldx_buffer_bytes(&reply->body), result)))
        return LDX_OK;
    ldx_http_failure failure;
    ldx_http_read_failure(ctx, reply, &failure);
    const char *code = failure.code, *code_header = self->store->cloud->error_header;
    if (!*code && code_header)
        ldx_http_copy_line(ldx_http_header(reply, code_header), failure.code, sizeof failure.code);
    ldx_secret_hide(&self->secret, &failure);
    self->may_pass = is_passing(reply->status, code);
    /* A 503 with a page of text is a gateway's, whose server is down. */
    self->was_throttled =
        ldx_http_is_throttled(reply) &&
        (*code || reply->body.size == 0 || reply->status == LDX_HTTP_TOO_MANY_REQUESTS);
    self->was_skewed = is_refused_for_its_time(self);
    self->was_expired = may_have_expired(self, code);
    const char *region = ldx_http_header(reply, "x-amz-bucket-region");
    const char *own_region = self->store->settings.region;
    if (*region && own_region && !self->may_pass && reply->status < LDX_HTTP_FORBIDDEN &&
        strcmp(region, own_region) != 0)
        return ldx_fail(ctx, LDX_INVALID,
                        "the bucket is in %s; set AWS_REGION or the storage option region", region);
    return ldx_http_fail(ctx, status_of(reply, code), reply, &failure, remedy_for(self, code));
}

static ldx_status attempt(ldx_context *ctx, sending *self) {
    const ldx_object_store *store = self->store;
    self->may_pass = self->was_throttled = self->was_skewed = self->was_expired = false;
    ldx_http_reply_release(self->reply);
    LDX_TRY(ldx_credentials_get(ctx, self->unsigned_url ? NULL : self->credentials, &self->secret));
    self->signed_at = ldx_http_now(&store->http);
    ldx_signer signer = {.libraries = store->http.libraries,
                         .secret = &self->secret,
                         .service = "s3",
                         .region = store->settings.region,
                         .now = self->signed_at};
    LDX_TRY(ldx_authorize(ctx, &signer, &self->message, &self->url, &self->headers));
    ldx_http_request request = {.method = self->message.method,
                                .url = self->unsigned_url ? self->unsigned_url
                                                          : (const char *)self->url.data,
                                .headers = ldx_buffer_bytes(&self->headers),
                                .body = self->message.body,
                                .into = self->draft.request->into,
                                .into_size = self->draft.request->into_size,
                                .timeout = store->settings.timeout};
    ldx_status status = ldx_http_exchange(ctx, &store->http, &request, self->reply);
    if (status == LDX_OK)
        return judge(ctx, self);
    self->may_pass = self->reply->was_interrupted;
    self->reply->status = 0;
    return ldx_failed_in(ctx, status, "%s%s", self->message.scheme, self->message.host);
}

/* A redirect holds for one request, so each attempt starts at the endpoint. */
static ldx_status attempt_with_redirects(ldx_context *ctx, sending *self) {
    self->unsigned_url = NULL;
    self->message = self->draft.message;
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
    if (self->was_skewed && !self->has_set_clock) {
        self->has_set_clock = true;
        *remedy = LDX_HTTP_TRY_NOW;
    } else if (self->was_expired && !self->has_renewed &&
               ldx_credentials_reject(ctx, self->credentials, &self->secret)) {
        self->has_renewed = true;
        *remedy = LDX_HTTP_TRY_NOW;
    } else if (self->may_pass) {
        *remedy = self->was_throttled ? LDX_HTTP_SLOW_DOWN : LDX_HTTP_TRY_LATER;
    }
    return status;
}

static const char *method_of(const ldx_object_request *request) {
    static const char *const methods[] = {
        [LDX_OBJECT_READ] = "GET",      [LDX_OBJECT_STAT] = "HEAD",     [LDX_OBJECT_LIST] = "GET",
        [LDX_OBJECT_PUT] = "PUT",       [LDX_OBJECT_DELETE] = "DELETE", [LDX_OBJECT_OTHER] = "POST",
        [LDX_OBJECT_OTHER_LIST] = "GET"};
    return request->message.method ? request->message.method : methods[request->action];
}

static const char *verb_of(const ldx_object_request *request) {
    if (ldx_object_lists(request))
        return "list";
    if (request->action == LDX_OBJECT_READ || request->action == LDX_OBJECT_STAT)
        return "read";
    return request->action == LDX_OBJECT_DELETE ? "delete" : "write";
}

static ldx_status write_draft(ldx_context *ctx, sending *self) {
    ldx_object_store *store = self->store;
    ldx_object_draft *draft = &self->draft;
    const ldx_object_request *request = draft->request;
    LDX_TRY(ldx_object_url_parse(ctx, request->path, &draft->url));
    if (draft->url.cloud != store->cloud)
        return ldx_fail(ctx, LDX_UNSUPPORTED, "it lies in another cloud than its table");
    LDX_TRY(ldx_object_grants_choose(ctx, &store->grants, &store->base.runtime->storage,
                                     &store->settings, &draft->url, &self->credentials));
    draft->message = request->message;
    draft->message.method = method_of(request);
    draft->message.scheme = store->settings.scheme;
    draft->message.host = store->settings.host;
    if (request->action == LDX_OBJECT_PUT || request->action == LDX_OBJECT_OTHER) {
        ldx_http_digest(&store->http, request->message.body, self->digest);
        draft->digest = self->digest;
    }
    if (request->encrypted_like)
        ldx_object_choose_encryption(store, request->encrypted_like, &draft->encryption);
    return store->cloud->write_request(ctx, draft);
}

ldx_status ldx_object_send(ldx_context *ctx, ldx_object_store *store,
                           const ldx_object_request *request, ldx_http_reply *reply) {
    sending self = {.store = store,
                    .draft = {.settings = &store->settings, .request = request},
                    .reply = reply};
    ldx_http_retries retries = {
        .attempts = store->settings.attempts,
        /* Clean-up has no call by which to cancel it, so it must not keep its caller waiting. */
        .patience = ctx->call || request->is_commit ? store->settings.patience : 0,
        .attempt = attempt_and_advise,
        .payload = &self,
        .reply = reply};
    ldx_http_reply_release(reply);
    ldx_status status = write_draft(ctx, &self);
    if (status == LDX_OK)
        status = ldx_http_retry(ctx, &retries);
    if (status == LDX_OK && request->action == LDX_OBJECT_READ)
        ldx_object_note_key(store, reply);
    ldx_arena_release(&self.draft.arena);
    ldx_buffer_release(&self.draft.body);
    ldx_buffer_release(&self.url);
    ldx_buffer_release(&self.headers);
    /* A URL that cannot be parsed may have a key in it. */
    return ldx_failed_in(ctx, status, "cannot %s %s", verb_of(request),
                         self.draft.url.scheme ? request->path : "a file");
}

ldx_status ldx_object_perform(ldx_context *ctx, ldx_object_store *store,
                              const ldx_object_request *request) {
    ldx_http_reply reply = {0};
    ldx_status status = ldx_object_send(ctx, store, request, &reply);
    ldx_http_reply_release(&reply);
    return status;
}

ldx_status ldx_object_inspect(ldx_context *ctx, ldx_object_store *store, const char *path,
                              int *http_status, ldx_object_facts *facts) {
    *facts = (ldx_object_facts){.entry = {.name = path}};
    ldx_http_reply reply = {0};
    ldx_object_request request = {.action = LDX_OBJECT_STAT, .path = path};
    ldx_status status = ldx_object_send(ctx, store, &request, &reply);
    if (status == LDX_OK)
        status = store->cloud->read_facts(ctx, &store->http, path, &reply, facts);
    if (http_status)
        *http_status = reply.status;
    ldx_http_reply_release(&reply);
    return status;
}

ldx_status ldx_object_fail_malformed(ldx_context *ctx, const char *path, const char *what) {
    return ldx_fail(ctx, LDX_IO,
                    "the reply for %s has no valid %s; is the endpoint that store's server?", path,
                    what);
}

bool ldx_object_parse_size(const char *text, uint64_t *size) {
    char *end;
    *size = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end;
}

void ldx_object_read_headers(const ldx_http *http, const ldx_http_reply *reply,
                             const char *mark_header, ldx_object_facts *facts) {
    time_t modified = http->libraries->curl_getdate(ldx_http_header(reply, "last-modified"), NULL);
    facts->entry.modified_nanos = ldx_object_nanos_of(modified);
    facts->entry.tag = ldx_http_hash_tag(ldx_http_header(reply, "etag"));
    facts->has_size_and_time =
        modified >= 0 &&
        ldx_object_parse_size(ldx_http_header(reply, "content-length"), &facts->entry.size);
    snprintf(facts->mark, sizeof facts->mark, "%s", ldx_http_header(reply, mark_header));
}
