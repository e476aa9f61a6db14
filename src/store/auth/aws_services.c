#include "store/auth/aws_services.h"

#include "base/clock.h"
#include "base/text.h"
#include "store/auth/service.h"
#include "store/auth/sources.h"
#include "store/http/url.h"
#include "store/http/xml.h"

#include <arpa/inet.h>
#include <stdio.h>

#define ROLES_PATH "/latest/meta-data/iam/security-credentials/"

enum { CONTAINER_TIMEOUT = 2, CONTAINER_ATTEMPTS = 3, MOST_ATTEMPTS = 100 };

/* What one fetch holds. */
typedef struct inquiry {
    const ldx_recipe *recipe;
    ldx_secret *secret;
    ldx_arena arena;
    ldx_buffer token;
    ldx_http_reply reply;
    json_t *json;
} inquiry;

/* A service that is not found must not pass for a table that is not. */
static ldx_status inquire(ldx_context *ctx, ldx_status (*ask)(ldx_context *, inquiry *),
                          const ldx_recipe *recipe, ldx_secret *secret) {
    inquiry self = {.recipe = recipe, .secret = secret};
    ldx_status status = ask(ctx, &self);
    ldx_arena_release(&self.arena);
    ldx_buffer_release(&self.token);
    ldx_http_reply_release(&self.reply);
    json_decref(self.json);
    return status == LDX_NOT_FOUND || status == LDX_CONFLICT ? LDX_IO : status;
}

static const char *get(const inquiry *self, const char *name) {
    return ldx_recipe_get(self->recipe, name);
}

static ldx_status take_keys(ldx_context *ctx, inquiry *self, const char *token_name) {
    const char *id = ldx_text_member(self->json, "AccessKeyId");
    const char *key = ldx_text_member(self->json, "SecretAccessKey");
    const char *expiry = ldx_text_member(self->json, "Expiration");
    if (!id || !key || (expiry && !ldx_http_parse_time(expiry, &self->secret->expires_at)))
        return ldx_fail(ctx, LDX_IO, "the reply holds no keys, or no valid Expiration");
    return ldx_secret_set(ctx, LDX_AWS_KEYS, id, key, ldx_text_member(self->json, token_name),
                          self->secret);
}

/* ---- The instance's role ---- */

static ldx_status aim(ldx_context *ctx, inquiry *self, ldx_service_request *request,
                      const char *path, const char *name) {
    const char *base = get(self, "url");
    request->url =
        ldx_arena_format(ctx, &self->arena, "%s%s%s", base, path + ldx_ends_with(base, "/"), name);
    return request->url ? LDX_OK : LDX_NO_MEMORY;
}

static const char *first_line(ldx_context *ctx, inquiry *self) {
    const char *text = (const char *)self->reply.body.data;
    return ldx_arena_copy(ctx, &self->arena, text, strcspn(text, "\r\n"));
}

/* A token, the role's name, the role's keys. Where no token can be had, as in a container that is
 * one hop too far, version 1 of the service may answer without. */
static ldx_status ask_instance(ldx_context *ctx, inquiry *self) {
    ldx_service_request request = {.method = "PUT",
                                   .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "60"}},
                                   .attempts = 1,
                                   .timeout = 1,
                                   .avoids_proxy = true};
    const ldx_options *values = &self->recipe->values;
    LDX_TRY(ldx_options_number(ctx, values, "timeout", 0, MOST_ATTEMPTS, &request.timeout));
    LDX_TRY(ldx_options_integer(ctx, values, "attempts", 1, MOST_ATTEMPTS, &request.attempts));
    LDX_TRY(aim(ctx, self, &request, "/latest/api/token", ""));
    ldx_status status = ldx_service_send(ctx, &request, &self->reply);
    if ((status != LDX_IO && status != LDX_NOT_FOUND) || ldx_says_true(get(self, "needs_token")))
        LDX_TRY(status);
    request.method = "GET";
    request.headers[0] = (ldx_http_field){.name = "x-aws-ec2-metadata-token"};
    if (status == LDX_OK && !(request.headers[0].value = first_line(ctx, self)))
        return LDX_NO_MEMORY;
    if (status == LDX_OK) /* the service is there, so it is worth waiting for */
        request.attempts = LDX_MAX(request.attempts, CONTAINER_ATTEMPTS);
    LDX_TRY(aim(ctx, self, &request, ROLES_PATH, ""));
    LDX_TRY(ldx_service_send(ctx, &request, &self->reply));
    const char *role = ldx_http_encode(ctx, &self->arena, first_line(ctx, self), false);
    LDX_TRY(role ? aim(ctx, self, &request, ROLES_PATH, role) : LDX_NO_MEMORY);
    LDX_TRY(ldx_service_json(ctx, &request, NULL, &self->json));
    return take_keys(ctx, self, "Token");
}

ldx_status ldx_aws_ask_instance(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    return ldx_failed_in(ctx, inquire(ctx, ask_instance, recipe, secret),
                         LDX_AWS_NO_KEYS "; the instance's metadata service gave none");
}

/* ---- The container's role ---- */

static bool is_own_host(const char *host) {
    static const char *const hosts[] = {"localhost", "[::1]", "169.254.170.2", "169.254.170.23",
                                        "[fd00:ec2::23]"};
    for (size_t at = 0; at < LDX_COUNT_OF(hosts); at++)
        if (ldx_starts_with(host, hosts[at]) && strchr(":", host[strlen(hosts[at])]))
            return true;
    char name[INET_ADDRSTRLEN + 1];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":"), host);
    return ldx_starts_with(name, "127.") && inet_pton(AF_INET, name, &(struct in_addr){0}) == 1;
}

static ldx_status ask_container(ldx_context *ctx, inquiry *self) {
    ldx_http http;
    ldx_url url;
    LDX_TRY(ldx_http_init(ctx, NULL, &http));
    LDX_TRY(ldx_url_parse(ctx, http.libraries, &self->arena, get(self, "url"), &url));
    if (strcmp(url.scheme, "https://") != 0 && !is_own_host(url.host))
        return ldx_fail(ctx, LDX_INVALID,
                        "%s is neither this machine nor the container's service, so it needs https",
                        url.host);
    const char *file = get(self, "token_file");
    if (file)
        LDX_TRY(ldx_read_setting_file(ctx, file, &self->token));
    ldx_service_request request = {
        .url = url.whole,
        .headers = {{"authorization", file ? (const char *)self->token.data : get(self, "token")}},
        .ca_file = get(self, "ca_file"),
        .attempts = CONTAINER_ATTEMPTS,
        .timeout = CONTAINER_TIMEOUT,
        .avoids_proxy = true};
    LDX_TRY(ldx_service_json(ctx, &request, NULL, &self->json));
    return take_keys(ctx, self, "Token");
}

ldx_status ldx_aws_ask_container(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    return ldx_failed_in(ctx, inquire(ctx, ask_container, recipe, secret),
                         "cannot get the container's credentials");
}

/* ---- A program ---- */

static ldx_status ask_process(ldx_context *ctx, inquiry *self) {
    LDX_TRY(ldx_run_for_json(ctx, get(self, "command"), &self->json));
    if (json_integer_value(json_object_get(self->json, "Version")) != 1)
        return ldx_fail(ctx, LDX_INVALID, "what it prints must have \"Version\": 1");
    return take_keys(ctx, self, "SessionToken");
}

ldx_status ldx_aws_ask_process(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    return ldx_failed_in(ctx, inquire(ctx, ask_process, recipe, secret),
                         "the profile's credential_process");
}

/* ---- STS ---- */

static ldx_status assume_role(ldx_context *ctx, inquiry *self) {
    const char *file = get(self, "token_file");
    if (file) /* anew each time, as it is replaced before it expires */
        LDX_TRY(ldx_read_setting_file(ctx, file, &self->token));
    char text[64];
    snprintf(text, sizeof text, "lakedex-%" PRId64, ldx_clock_unix_millis());
    ldx_service_request request = {
        .url = get(self, "url"),
        .form = {{"Action", file ? "AssumeRoleWithWebIdentity" : "AssumeRole"},
                 {"Version", "2011-06-15"},
                 {"RoleArn", get(self, "role")},
                 {"RoleSessionName", ldx_either(get(self, "session"), text)},
                 {"ExternalId", get(self, "external_id")},
                 {"DurationSeconds", get(self, "seconds")},
                 {"WebIdentityToken", (const char *)self->token.data}},
        .credentials = self->recipe->parent,
        .aws_service = "sts",
        .aws_region = get(self, "region"),
        .ca_file = get(self, "ca_file")};
    LDX_TRY(ldx_service_send(ctx, &request, &self->reply));
    ldx_bytes xml = ldx_buffer_bytes(&self->reply.body);
    ldx_secret *read = ldx_arena_alloc(ctx, &self->arena, 1, sizeof *read);
    if (!read)
        return LDX_NO_MEMORY;
    if (!ldx_xml_text(xml, "AccessKeyId", read->id, sizeof read->id) ||
        !ldx_xml_text(xml, "SecretAccessKey", read->key, sizeof read->key) ||
        !ldx_xml_text(xml, "SessionToken", read->token, sizeof read->token) ||
        !ldx_xml_text(xml, "Expiration", text, sizeof text) ||
        !ldx_http_parse_time(text, &self->secret->expires_at))
        return ldx_fail(ctx, LDX_IO, "the reply holds no keys");
    return ldx_secret_set(ctx, LDX_AWS_KEYS, read->id, read->key, read->token, self->secret);
}

ldx_status ldx_aws_assume_role(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    return ldx_failed_in(ctx, inquire(ctx, assume_role, recipe, secret),
                         "cannot assume the role %s", ldx_recipe_get(recipe, "role"));
}
