/* A role's keys from IAM Identity Center, by the token that `aws sso login` has saved. */
#include "store/auth/aws_services.h"

#include "base/text.h"
#include "store/auth/service.h"
#include "store/auth/sources.h"
#include "store/posix.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { REFRESH_MARGIN = 900 };

typedef struct login {
    const ldx_recipe *recipe;
    ldx_http http;
    ldx_arena arena;
    const char *path;
    json_t *saved, *refreshed, *granted;
    ldx_buffer text;
} login;

static ldx_status read_saved(ldx_context *ctx, login *self) {
    const char *name = ldx_recipe_get(self->recipe, "login");
    uint8_t hash[SHA_DIGEST_LENGTH] = {0};
    char hex[2 * sizeof hash + 1];
    self->http.libraries->SHA1((const uint8_t *)name, strlen(name), hash);
    for (size_t at = 0; at < sizeof hash; at++)
        snprintf(hex + 2 * at, 3, "%02x", hash[at]);
    self->path = ldx_arena_format(ctx, &self->arena, "%s/.aws/sso/cache/%s.json",
                                  ldx_recipe_get(self->recipe, "home"), hex);
    return self->path ? ldx_read_setting_json(ctx, self->path, &self->saved) : LDX_NO_MEMORY;
}

/* A refresh may use up the token that it was made with, so AWS's tools need the new one too. */
static ldx_status save(ldx_context *ctx, login *self) {
    char *scratch = ldx_arena_format(ctx, &self->arena, "%s.XXXXXX", self->path);
    LDX_TRY(scratch ? ldx_json_write(ctx, self->saved, &self->text) : LDX_NO_MEMORY);
    int file = mkostemp(scratch, O_CLOEXEC); /* for its owner alone */
    bool is_written = file >= 0 && ldx_write_fully(file, 0, self->text.data, self->text.size);
    if (file >= 0 && (close(file) != 0 || !is_written || rename(scratch, self->path) != 0))
        unlink(scratch);
    return LDX_OK;
}

static ldx_status refresh(ldx_context *ctx, login *self) {
    const char *base = ldx_recipe_get(self->recipe, "oidc_url");
    json_t *asked = json_pack("{s:s, s:O, s:O, s:O}", "grantType", "refresh_token", "clientId",
                              json_object_get(self->saved, "clientId"), "clientSecret",
                              json_object_get(self->saved, "clientSecret"), "refreshToken",
                              json_object_get(self->saved, "refreshToken"));
    ldx_service_request request = {.url = ldx_arena_format(ctx, &self->arena, "%s%s", base,
                                                           &"/token"[ldx_ends_with(base, "/")]),
                                   .json = asked,
                                   .ca_file = ldx_recipe_get(self->recipe, "ca_file")};
    ldx_status status = asked ? ldx_service_json(ctx, &request, NULL, &self->refreshed) : LDX_IO;
    json_decref(asked);
    LDX_TRY(status);
    json_int_t lifetime = json_integer_value(json_object_get(self->refreshed, "expiresIn"));
    if (!ldx_text_member(self->refreshed, "accessToken") || lifetime <= 0 || lifetime > INT32_MAX)
        return LDX_IO;
    char expiry[32];
    time_t end = ldx_http_now(&self->http) + lifetime;
    strftime(expiry, sizeof expiry, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&end, &(struct tm){0}));
    LDX_TRY(ldx_json_set(ctx, self->saved, "expiresAt", json_string(expiry)));
    static const char *const tokens[] = {"accessToken", "refreshToken"};
    for (size_t at = 0; at < LDX_COUNT_OF(tokens); at++)
        if (ldx_text_member(self->refreshed, tokens[at]))
            LDX_TRY(ldx_json_set(ctx, self->saved, tokens[at],
                                 json_incref(json_object_get(self->refreshed, tokens[at]))));
    return save(ctx, self);
}

static time_t seconds_left(const login *self) {
    const char *expiry = ldx_text_member(self->saved, "expiresAt");
    time_t end;
    return expiry && ldx_http_parse_time(expiry, &end) ? end - ldx_http_now(&self->http) : 0;
}

static ldx_status ask(ldx_context *ctx, login *self, ldx_secret *secret) {
    LDX_TRY(ldx_http_init(ctx, NULL, &self->http));
    LDX_TRY(read_saved(ctx, self));
    ldx_status status = seconds_left(self) < REFRESH_MARGIN ? refresh(ctx, self) : LDX_OK;
    if (status == LDX_CANCELLED || status == LDX_NO_MEMORY)
        return status;
    const char *token = ldx_text_member(self->saved, "accessToken");
    if (!token || seconds_left(self) <= 0)
        return ldx_fail(ctx, LDX_IO, "the login has expired");
    const char *base = ldx_recipe_get(self->recipe, "url");
    ldx_service_request request = {
        .url = ldx_arena_format(ctx, &self->arena, "%s%s", base,
                                &"/federation/credentials"[ldx_ends_with(base, "/")]),
        .query = {{"account_id", ldx_recipe_get(self->recipe, "account")},
                  {"role_name", ldx_recipe_get(self->recipe, "role")}},
        .headers = {{"x-amz-sso_bearer_token", token}},
        .ca_file = ldx_recipe_get(self->recipe, "ca_file")};
    LDX_TRY(request.url ? ldx_service_json(ctx, &request, NULL, &self->granted) : LDX_NO_MEMORY);
    const char *id, *key;
    json_int_t millis;
    if (json_unpack(self->granted, "{s:{s:s, s:s, s:s, s:I}}", "roleCredentials", "accessKeyId",
                    &id, "secretAccessKey", &key, "sessionToken", &token, "expiration",
                    &millis) != 0)
        return ldx_fail(ctx, LDX_IO, "the reply holds no keys");
    secret->expires_at = millis / 1000;
    return ldx_secret_set(ctx, LDX_AWS_KEYS, id, key, token, secret);
}

ldx_status ldx_aws_ask_sso(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    login self = {.recipe = recipe};
    ldx_status status = ask(ctx, &self, secret);
    json_decref(self.saved);
    json_decref(self.refreshed);
    json_decref(self.granted);
    ldx_buffer_release(&self.text);
    ldx_arena_release(&self.arena);
    return ldx_failed_in(ctx, status == LDX_NOT_FOUND || status == LDX_CONFLICT ? LDX_IO : status,
                         "cannot get keys by SSO (run `aws sso login`)");
}
