#include "store/http/http.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "store/posix.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The largest body held whole is a listing: a thousand names of a kilobyte, before escapes. */
enum {
    MOST_BODY_BYTES = 16 << 20,
    MOST_HEADER_BYTES = 256 << 10,
};
/* libcurl has a buffer for each transfer, and hundreds of short ones may be in flight. */
enum { LEAST_RECEIVE_BYTES = 16 << 10, MOST_RECEIVE_BYTES = 256 << 10, RECEIVES_PER_BODY = 8 };

typedef struct transfer {
    ldx_context *ctx; /* its own, as the callbacks may run on any thread */
    const ldx_http_request *request;
    ldx_http_reply *reply;
    ldx_status status; /* of the callbacks */
    const ldx_http_libraries *libraries;
    CURL *handle;
    curl_off_t moved; /* bytes in both directions */
    double moved_at;  /* 0 until it has a connection */
    bool has_stalled;
} transfer;

/* Gives what a callback returns: `size` to go on, or 0 to stop. */
static size_t go_on(transfer *self, ldx_status status, size_t size) {
    self->status = status;
    return status == LDX_OK ? size : 0;
}

static size_t refuse_excess(transfer *self) {
    return go_on(self, ldx_fail(self->ctx, LDX_IO, "the reply is longer than was asked for"), 0);
}

static size_t on_header(const char *line, size_t one, size_t size, void *payload) {
    (void)one;
    transfer *self = payload;
    ldx_buffer *headers = &self->reply->headers;
    /* A proxy's reply to CONNECT may come first, with headers of its own. */
    bool is_first = size >= strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0;
    size_t length = size;
    if (is_first)
        headers->size = 0;
    if (headers->size + size > MOST_HEADER_BYTES)
        return refuse_excess(self);
    while (length > 0 && (unsigned char)line[length - 1] <= ' ')
        length--;
    ldx_buffer_put(self->ctx, headers, line, length);
    ldx_buffer_put_zeros(self->ctx, headers, 1);
    if (is_first && !headers->failed)
        self->reply->status = (int)strtol(strchrnul((const char *)headers->data, ' '), NULL, 10);
    return go_on(self, ldx_buffer_status(self->ctx, headers), size);
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *payload) {
    (void)one;
    transfer *self = payload;
    if (self->request->into && ldx_http_succeeded(self->reply)) {
        if (size > self->request->into_size - self->reply->filled)
            return refuse_excess(self);
        memcpy(self->request->into + self->reply->filled, bytes, size);
        self->reply->filled += size;
        return size;
    }
    size_t most = self->request->most_bytes;
    if (self->reply->body.size + size > (most ? most : MOST_BODY_BYTES))
        return refuse_excess(self);
    return go_on(self, ldx_buffer_append(self->ctx, &self->reply->body, bytes, size), size);
}

/* libcurl's own limit is a byte a second at the least, and a server that is at work on a reply may
 * send less. */
static int on_progress(void *payload, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)to_send;
    transfer *self = payload;
    if (self->moved_at == 0) {
        curl_off_t ready_after = 0;
        self->libraries->curl_easy_getinfo(self->handle, CURLINFO_PRETRANSFER_TIME_T, &ready_after);
        if (ready_after == 0)
            return 0;
    }
    double now = ldx_clock_seconds();
    if (self->moved_at == 0 || self->moved != received + sent) {
        self->moved = received + sent;
        self->moved_at = now;
    }
    self->has_stalled = now - self->moved_at > self->request->timeout;
    return self->has_stalled;
}

/* False when out of memory. */
static bool configure(const ldx_http *http, transfer *self, struct curl_slist *headers) {
    CURL *handle = self->handle;
    const ldx_http_request *request = self->request;
    __typeof__(curl_easy_setopt) *set = http->libraries->curl_easy_setopt;
    set(handle, CURLOPT_NOSIGNAL, 1L);
    set(handle, CURLOPT_PATH_AS_IS, 1L);
    /* A connection for each request in flight is what makes an object store fast. */
    set(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    size_t receive_bytes = LDX_MAX(request->into_size / RECEIVES_PER_BODY, LEAST_RECEIVE_BYTES);
    set(handle, CURLOPT_BUFFERSIZE, (long)LDX_MIN(receive_bytes, MOST_RECEIVE_BYTES));
    /* With a folder of certificates beside the file, each connection would parse the file anew. */
    if (http->ca_file || http->libraries->curl_version_info(CURLVERSION_NOW)->cainfo)
        set(handle, CURLOPT_CAPATH, NULL);
    set(handle, CURLOPT_CONNECTTIMEOUT, lround(ceil(request->timeout)));
    set(handle, CURLOPT_NOPROGRESS, 0L);
    set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    set(handle, CURLOPT_XFERINFODATA, self);
    set(handle, CURLOPT_HTTPHEADER, headers);
    set(handle, CURLOPT_HEADERFUNCTION, on_header);
    set(handle, CURLOPT_HEADERDATA, self);
    set(handle, CURLOPT_WRITEFUNCTION, on_body);
    set(handle, CURLOPT_WRITEDATA, self);
    set(handle, CURLOPT_NOBODY, (long)(strcmp(request->method, "HEAD") == 0));
    if (strcmp(request->method, "PUT") == 0 || strcmp(request->method, "POST") == 0) {
        set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        set(handle, CURLOPT_POSTFIELDS, request->body.size ? (const char *)request->body.data : "");
    }
    return set(handle, CURLOPT_URL, request->url) == CURLE_OK &&
           set(handle, CURLOPT_CUSTOMREQUEST, request->method) == CURLE_OK &&
           (!http->ca_file || set(handle, CURLOPT_CAINFO, http->ca_file) == CURLE_OK) &&
           (!request->avoids_proxy || set(handle, CURLOPT_NOPROXY, "*") == CURLE_OK);
}

/* NULL when out of memory. */
static struct curl_slist *list_headers(const ldx_http_libraries *libraries, ldx_bytes lines) {
    /* An empty Expect spares each upload a round trip. */
    struct curl_slist *list = libraries->curl_slist_append(NULL, "Expect:");
    const char *text = (const char *)lines.data;
    for (size_t at = 0; list && at < lines.size; at += strlen(text + at) + 1) {
        if (!libraries->curl_slist_append(list, text + at)) {
            libraries->curl_slist_free_all(list);
            return NULL;
        }
    }
    return list;
}

static ldx_status judge(ldx_context *ctx, const ldx_http *http, const transfer *self,
                        CURLcode code) {
    if (self->status != LDX_OK)
        return ldx_fail(ctx, self->status, "%s", self->ctx->error.message);
    if (code == CURLE_OUT_OF_MEMORY)
        return ldx_fail_no_memory(ctx);
    if (code == CURLE_OK)
        return LDX_OK;
    if (self->has_stalled)
        code = CURLE_OPERATION_TIMEDOUT;
    bool is_untrusted = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    self->reply->was_interrupted = !is_untrusted && code != CURLE_URL_MALFORMAT;
    return ldx_fail(ctx, LDX_IO, "%s%s%s", http->libraries->curl_easy_strerror(code),
                    is_untrusted ? "; " : "", is_untrusted ? http->ca_advice : "");
}

ldx_status ldx_http_init(ldx_context *ctx, const char *ca_file, ldx_http *http) {
    *http = (ldx_http){.ca_file = ca_file,
                       .ca_advice = "name the server's authority in the option ca_file"};
    if (!ctx->runtime)
        return ldx_fail(ctx, LDX_INVALID, "a URL can be opened only in a session");
    LDX_TRY(ldx_connections_get(ctx, &http->connections));
    http->libraries = ldx_connections_libraries(http->connections);
    return LDX_OK;
}

ldx_status ldx_http_exchange(ldx_context *ctx, const ldx_http *http,
                             const ldx_http_request *request, ldx_http_reply *reply) {
    ldx_http_reply_release(reply);
    ldx_throttle *throttle = ldx_connections_throttle(http->connections);
    uint64_t ticket = 0;
    if (throttle)
        LDX_TRY(ldx_throttle_enter(ctx, throttle, &ticket));
    ldx_context own = ldx_context_for_cleanup(ctx);
    transfer self = {.ctx = &own,
                     .request = request,
                     .reply = reply,
                     .libraries = http->libraries,
                     .handle = http->libraries->curl_easy_init()};
    struct curl_slist *headers = list_headers(http->libraries, request->headers);
    CURLcode code = CURLE_OUT_OF_MEMORY;
    ldx_status status = self.handle && headers && configure(http, &self, headers)
                            ? ldx_connections_perform(ctx, http->connections, self.handle, &code)
                            : LDX_OK;
    /* In a forked child, the handle has a connection of its own to close. */
    ldx_sigpipe_guard guard = ldx_sigpipe_block();
    http->libraries->curl_easy_cleanup(self.handle);
    ldx_sigpipe_restore(&guard);
    http->libraries->curl_slist_free_all(headers);
    if (throttle)
        ldx_throttle_leave(throttle, ticket, ldx_http_is_throttled(reply));
    return status == LDX_OK ? judge(ctx, http, &self, code) : status;
}

const char *ldx_http_redirect(const ldx_http_reply *reply) {
    const char *location = ldx_http_header(reply, "location");
    bool keeps_method = reply->status == LDX_HTTP_TEMPORARY_REDIRECT ||
                        reply->status == LDX_HTTP_PERMANENT_REDIRECT;
    return keeps_method && *location ? location : NULL;
}

time_t ldx_http_now(const ldx_http *http) {
    return time(NULL) + atomic_load(ldx_connections_clock_offset(http->connections));
}

void ldx_http_adopt_clock(const ldx_http *http, const ldx_http_reply *reply, time_t tolerance) {
    time_t date = http->libraries->curl_getdate(ldx_http_header(reply, "date"), NULL);
    if (date > 0 && date < UINT32_MAX && labs(date - ldx_http_now(http)) > tolerance)
        atomic_store(ldx_connections_clock_offset(http->connections), date - time(NULL));
}

const char *ldx_http_header(const ldx_http_reply *reply, const char *name) {
    size_t length = strlen(name);
    for (size_t at = 0; at < reply->headers.size;) {
        const char *line = (const char *)reply->headers.data + at;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
        at += strlen(line) + 1;
    }
    return "";
}

bool ldx_http_content_range(const ldx_http_reply *reply, uint64_t *first, uint64_t *size) {
    const char *range = ldx_http_header(reply, "content-range"), *slash = strchr(range, '/');
    if (!ldx_starts_with(range, "bytes ") || !slash)
        return false;
    *first = strtoull(range + strlen("bytes "), NULL, 10);
    *size = strtoull(slash + 1, NULL, 10);
    return true;
}

uint64_t ldx_http_hash_tag(const char *tag) {
    const char *quote = strchr(tag, '"');
    tag = quote ? quote + 1 : tag;
    size_t length = strcspn(tag, "\"");
    return length > 0 ? ldx_hash(tag, length, 0) : 0;
}

void ldx_http_reply_release(ldx_http_reply *reply) {
    ldx_buffer_release(&reply->headers);
    ldx_buffer_release(&reply->body);
    *reply = (ldx_http_reply){0};
}

void ldx_http_put_header(ldx_context *ctx, ldx_buffer *headers, const char *name,
                         const char *value) {
    ldx_buffer_put_text(ctx, headers, "%s: %s", name, value);
    ldx_buffer_put_zeros(ctx, headers, 1);
}

void ldx_http_digest(const ldx_http *http, ldx_bytes body, char digest[LDX_HTTP_DIGEST_SIZE]) {
    uint8_t hash[MD5_DIGEST_LENGTH];
    http->libraries->MD5(body.data, body.size, hash);
    http->libraries->EVP_EncodeBlock((uint8_t *)digest, hash, sizeof hash);
}

bool ldx_http_is_one_line(const char *text) {
    while ((unsigned char)*text >= ' ')
        text++;
    return !*text;
}

bool ldx_http_copy_line(const char *text, char *to, size_t capacity) {
    bool fits = !text || (ldx_http_is_one_line(text) && strlen(text) < capacity);
    text = text && fits ? text : "";
    memcpy(to, text, strlen(text) + 1);
    return fits;
}
