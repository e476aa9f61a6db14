#include "store/auth/service.h"

#include "base/memory.h"
#include "store/auth/authorize.h"
#include "store/http/retry.h"
#include "store/http/url.h"

#include <stdlib.h>

enum { USUAL_ATTEMPTS = 4, USUAL_TIMEOUT = 30, USUAL_LIFETIME = 3600 };

typedef struct calling {
    const ldx_service_request *request;
    ldx_http_reply *reply;
    ldx_http http;
    ldx_http_message message;
    ldx_secret secret;
    ldx_arena arena;
    ldx_buffer url, headers, body;
    bool has_renewed;
} calling;

/* Any field may be a secret, and some services repeat what they were sent. */
static void hide_secrets(const calling *self, ldx_http_failure *failure) {
    ldx_secret_hide(&self->secret, failure);
    for (size_t at = 0; at < LDX_HTTP_FIELDS; at++) {
        ldx_http_failure_hide(failure, self->request->form[at].value);
        ldx_http_failure_hide(failure, self->request->headers[at].value);
    }
}

static ldx_status attempt(ldx_context *ctx, void *payload, ldx_http_remedy *remedy) {
    calling *self = payload;
    const ldx_service_request *given = self->request;
    ldx_http_reply *reply = self->reply;
    LDX_TRY(ldx_credentials_get(ctx, given->credentials, &self->secret));
    ldx_signer signer = {.libraries = self->http.libraries,
                         .secret = &self->secret,
                         .service = given->aws_service,
                         .region = given->aws_region,
                         .now = ldx_http_now(&self->http)};
    LDX_TRY(ldx_authorize(ctx, &signer, &self->message, &self->url, &self->headers));
    ldx_http_request request = {.method = self->message.method,
                                .url = (const char *)self->url.data,
                                .headers = ldx_buffer_bytes(&self->headers),
                                .body = self->message.body,
                                .most_bytes = given->most_bytes,
                                .timeout = given->timeout > 0 ? given->timeout : USUAL_TIMEOUT,
                                .avoids_proxy = given->avoids_proxy};
    ldx_status status = ldx_http_exchange(ctx, &self->http, &request, reply);
    if (status != LDX_OK)
        reply->status = 0;
    if (reply->was_interrupted || ldx_http_is_transient(reply->status))
        *remedy = LDX_HTTP_TRY_LATER;
    if (status != LDX_OK || ldx_http_succeeded(reply))
        return status;
    if ((reply->status == LDX_HTTP_UNAUTHORIZED || reply->status == LDX_HTTP_TOKEN_EXPIRED) &&
        !self->has_renewed && ldx_credentials_reject(ctx, given->credentials, &self->secret)) {
        self->has_renewed = true;
        *remedy = LDX_HTTP_TRY_NOW;
    }
    ldx_http_failure failure;
    ldx_http_read_failure(ctx, reply, &failure);
    hide_secrets(self, &failure);
    status = reply->status == LDX_HTTP_NOT_FOUND  ? LDX_NOT_FOUND
             : reply->status == LDX_HTTP_CONFLICT ? LDX_CONFLICT
                                                  : LDX_IO;
    return ldx_http_fail(ctx, status, reply, &failure,
                         reply->status / 100 == 3 ? " (a redirect, which is not followed)" : "");
}

static ldx_status write_message(ldx_context *ctx, calling *self) {
    const ldx_service_request *given = self->request;
    ldx_url url;
    LDX_TRY(ldx_url_parse(ctx, self->http.libraries, &self->arena, given->url, &url));
    const char *type = given->json           ? "application/json"
                       : given->form[0].name ? "application/x-www-form-urlencoded"
                                             : NULL;
    if (given->json)
        LDX_TRY(ldx_json_write(ctx, given->json, &self->body));
    ldx_http_put_fields(ctx, &self->body, given->form);
    self->message = (ldx_http_message){.method = type ? "POST" : "GET",
                                       .scheme = url.scheme,
                                       .host = url.host,
                                       .path = url.encoded_path,
                                       .raw_query = url.query,
                                       .body = ldx_buffer_bytes(&self->body)};
    if (given->method)
        self->message.method = given->method;
    memcpy(self->message.query, given->query, sizeof given->query);
    memcpy(self->message.headers, given->headers, sizeof given->headers);
    ldx_http_fields_add(self->message.headers, "content-type", type);
    return ldx_buffer_status(ctx, &self->body);
}

static ldx_status call(ldx_context *ctx, calling *self) {
    LDX_TRY(ldx_http_init(ctx, self->request->ca_file, &self->http));
    LDX_TRY(write_message(ctx, self));
    uint64_t attempts = self->request->attempts;
    ldx_http_retries retries = {.attempts = attempts ? attempts : USUAL_ATTEMPTS,
                                .attempt = attempt,
                                .payload = self,
                                .reply = self->reply};
    LDX_TRY(ldx_failed_in(ctx, ldx_http_retry(ctx, &retries), "%s%s", self->message.scheme,
                          self->message.host));
    LDX_TRY(ldx_buffer_append(ctx, &self->reply->body, "", 1));
    self->reply->body.size--;
    return LDX_OK;
}

ldx_status ldx_service_send(ldx_context *ctx, const ldx_service_request *request,
                            ldx_http_reply *reply) {
    ldx_http_reply_release(reply);
    calling *self = LDX_NEW(ctx, calling);
    if (!self)
        return LDX_NO_MEMORY;
    self->request = request;
    self->reply = reply;
    ldx_status status = call(ctx, self);
    ldx_arena_release(&self->arena);
    ldx_buffer_release(&self->url);
    ldx_buffer_release(&self->headers);
    ldx_buffer_release(&self->body);
    ldx_free(self);
    return status;
}

ldx_status ldx_service_json(ldx_context *ctx, const ldx_service_request *request, int *http_status,
                            json_t **json) {
    *json = NULL;
    ldx_http_reply reply = {0};
    ldx_status status = ldx_service_send(ctx, request, &reply);
    if (http_status)
        *http_status = reply.status;
    if (status == LDX_OK)
        status = ldx_json_parse_if_valid(ctx, ldx_buffer_bytes(&reply.body), json);
    ldx_http_reply_release(&reply);
    if (status != LDX_OK || json_is_object(*json))
        return status;
    json_decref(*json);
    *json = NULL;
    return ldx_fail(ctx, LDX_IO, "the service's reply is not a JSON object");
}

/* Azure's services give numbers as text. */
static time_t seconds_of(const json_t *value) {
    double seconds = json_is_string(value) ? (double)strtoll(json_string_value(value), NULL, 10)
                                           : json_number_value(value);
    return seconds > 0 && seconds < UINT32_MAX ? (time_t)seconds : 0;
}

ldx_status ldx_oauth_fetch(ldx_context *ctx, const ldx_service_request *request,
                           ldx_secret *secret) {
    ldx_http http;
    json_t *json;
    LDX_TRY(ldx_http_init(ctx, NULL, &http));
    ldx_status status = ldx_service_json(ctx, request, NULL, &json);
    LDX_TRY(status == LDX_NOT_FOUND || status == LDX_CONFLICT ? LDX_IO : status);
    const char *token = json_string_value(json_object_get(json, "access_token"));
    time_t lifetime = seconds_of(json_object_get(json, "expires_in"));
    secret->expires_at = seconds_of(json_object_get(json, "expires_on"));
    if (!secret->expires_at)
        secret->expires_at = ldx_http_now(&http) + (lifetime ? lifetime : USUAL_LIFETIME);
    status = token && *token ? ldx_secret_set(ctx, LDX_BEARER_TOKEN, NULL, NULL, token, secret)
                             : ldx_fail(ctx, LDX_IO, "the service's reply holds no access_token");
    json_decref(json);
    return status;
}

static ldx_status fetch_for_client(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    static const char *const names[] = {"client_id", "client_secret", "scope", "audience",
                                        "resource"};
    ldx_service_request request = {.url = ldx_recipe_get(recipe, "url"),
                                   .form = {{"grant_type", "client_credentials"}},
                                   .ca_file = ldx_recipe_get(recipe, "ca_file")};
    for (size_t at = 0; at < LDX_COUNT_OF(names); at++)
        ldx_http_fields_add(request.form, names[at], ldx_recipe_get(recipe, names[at]));
    return ldx_failed_in(ctx, ldx_oauth_fetch(ctx, &request, secret), "cannot get an OAuth token");
}

ldx_status ldx_oauth_credentials(ldx_context *ctx, const ldx_oauth_client *client,
                                 ldx_credentials **credentials) {
    ldx_http_fields values = {{"url", client->token_url},        {"client_id", client->id},
                              {"client_secret", client->secret}, {"scope", client->scope},
                              {"audience", client->audience},    {"resource", client->resource},
                              {"ca_file", client->ca_file}};
    return ldx_credentials_share(ctx, fetch_for_client, values, NULL, credentials);
}
