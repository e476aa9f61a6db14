#include "store/s3/http.h"

#include "base/call.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* A page of a listing has a thousand keys of a kilobyte at most, before escapes. */
enum { MOST_BODY_BYTES = 16 << 20, MOST_HEADER_BYTES = 256 << 10, RECEIVE_BYTES = 256 << 10 };

typedef struct transfer {
    ldx_context *ctx;
    const ldx_http_request *request;
    ldx_http_reply *reply;
    size_t filled;
    ldx_status status; /* of the callbacks */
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
    size_t start = headers->size, length = size;
    if (start + size > MOST_HEADER_BYTES)
        return refuse_excess(self);
    while (length > 0 && (unsigned char)line[length - 1] <= ' ')
        length--;
    ldx_buffer_put(self->ctx, headers, line, length);
    ldx_buffer_put_zeros(self->ctx, headers, 1);
    const char *text = headers->failed ? "" : (const char *)headers->data + start;
    if (ldx_starts_with(text, "HTTP/"))
        self->reply->status = (int)strtol(text + strcspn(text, " "), NULL, 10);
    return go_on(self, ldx_buffer_status(self->ctx, headers), size);
}

static size_t on_body(const char *bytes, size_t one, size_t size, void *payload) {
    (void)one;
    transfer *self = payload;
    if (self->request->into && ldx_http_succeeded(self->reply)) {
        if (size > self->request->into_size - self->filled)
            return refuse_excess(self);
        memcpy(self->request->into + self->filled, bytes, size);
        self->filled += size;
        return size;
    }
    if (self->reply->body.size + size > MOST_BODY_BYTES)
        return refuse_excess(self);
    return go_on(self, ldx_buffer_append(self->ctx, &self->reply->body, bytes, size), size);
}

static int on_progress(void *payload, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent) {
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    transfer *self = payload;
    if (self->status == LDX_OK)
        self->status = ldx_poll(self->ctx);
    return self->status != LDX_OK;
}

/* False when out of memory. */
static bool configure(const ldx_http *http, CURL *handle, transfer *self,
                      struct curl_slist *headers) {
    const ldx_http_request *request = self->request;
    __typeof__(curl_easy_setopt) *set = http->libraries.curl_easy_setopt;
    long timeout = lround(ceil(request->timeout));
    set(handle, CURLOPT_NOSIGNAL, 1L);
    set(handle, CURLOPT_PATH_AS_IS, 1L);
    /* A connection for each request in flight is what makes S3 fast. */
    set(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    set(handle, CURLOPT_BUFFERSIZE, (long)RECEIVE_BYTES);
    set(handle, CURLOPT_CONNECTTIMEOUT, timeout);
    set(handle, CURLOPT_LOW_SPEED_TIME, timeout);
    set(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(handle, CURLOPT_HTTPHEADER, headers);
    set(handle, CURLOPT_HEADERFUNCTION, on_header);
    set(handle, CURLOPT_HEADERDATA, self);
    set(handle, CURLOPT_WRITEFUNCTION, on_body);
    set(handle, CURLOPT_WRITEDATA, self);
    set(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    set(handle, CURLOPT_XFERINFODATA, self);
    set(handle, CURLOPT_NOPROGRESS, 0L);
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
static struct curl_slist *list_headers(const ldx_s3_libraries *libraries, ldx_bytes lines) {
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

static CURL *take_handle(ldx_http *http) {
    pthread_mutex_lock(&http->lock);
    CURL *handle = http->idle_count > 0 ? http->idle[--http->idle_count] : NULL;
    pthread_mutex_unlock(&http->lock);
    return handle ? handle : http->libraries.curl_easy_init();
}

static void return_handle(ldx_http *http, CURL *handle) {
    http->libraries.curl_easy_reset(handle);
    pthread_mutex_lock(&http->lock);
    bool is_kept = http->idle_count < LDX_HTTP_KEPT_CONNECTIONS;
    if (is_kept)
        http->idle[http->idle_count++] = handle;
    pthread_mutex_unlock(&http->lock);
    if (!is_kept)
        http->libraries.curl_easy_cleanup(handle);
}

static ldx_status judge(const ldx_http *http, const transfer *self, CURLcode code) {
    LDX_TRY(self->status);
    if (code == CURLE_OUT_OF_MEMORY)
        return ldx_fail_no_memory(self->ctx);
    if (code == CURLE_OK && self->request->into && ldx_http_succeeded(self->reply) &&
        self->filled < self->request->into_size)
        code = CURLE_PARTIAL_FILE;
    if (code == CURLE_OK)
        return LDX_OK;
    self->reply->was_interrupted = code != CURLE_PEER_FAILED_VERIFICATION &&
                                   code != CURLE_SSL_CACERT_BADFILE && code != CURLE_URL_MALFORMAT;
    return ldx_fail(self->ctx, LDX_IO, "%s", http->libraries.curl_easy_strerror(code));
}

ldx_status ldx_http_exchange(ldx_context *ctx, ldx_http *http, const ldx_http_request *request,
                             ldx_http_reply *reply) {
    ldx_http_reply_release(reply);
    CURL *handle = take_handle(http);
    if (!handle)
        return ldx_fail_no_memory(ctx);
    transfer self = {ctx, request, reply};
    struct curl_slist *headers = list_headers(&http->libraries, request->headers);
    CURLcode code = headers && configure(http, handle, &self, headers)
                        ? http->libraries.curl_easy_perform(handle)
                        : CURLE_OUT_OF_MEMORY;
    return_handle(http, handle);
    http->libraries.curl_slist_free_all(headers);
    return judge(http, &self, code);
}

void ldx_http_release(ldx_http *http) {
    while (http->idle_count > 0)
        http->libraries.curl_easy_cleanup(http->idle[--http->idle_count]);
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

bool ldx_http_is_one_line(const char *text) {
    while ((unsigned char)*text >= ' ')
        text++;
    return !*text;
}
