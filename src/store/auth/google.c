#include "store/auth/google.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/auth/service.h"
#include "store/auth/sources.h"

#define SCOPE "https://www.googleapis.com/auth/cloud-platform"
#define TOKEN_URL "https://oauth2.googleapis.com/token"
#define NO_CREDENTIALS                                                                             \
    "Google Cloud Storage needs credentials: set GOOGLE_APPLICATION_CREDENTIALS, run `gcloud "     \
    "auth application-default login`, or set the storage option credentials=none"

enum { ASSERTION_SECONDS = 3600, MOST_SIGNATURE_BYTES = 1024 };

/* What one fetch holds. */
typedef struct inquiry {
    ldx_http http;
    ldx_buffer text;
    json_t *subject;
} inquiry;

/* ---- A service account's key ---- */

static void put_base64url(ldx_context *ctx, inquiry *self, ldx_bytes bytes) {
    char *to = ldx_buffer_extend(ctx, &self->text, 4 * ldx_divide_up(bytes.size, 3) + 1);
    self->text.failed |= !to;
    if (!to)
        return;
    self->http.libraries->EVP_EncodeBlock((uint8_t *)to, bytes.data, (int)bytes.size);
    for (; *to && *to != '='; to++)
        *to = (char)(*to == '+' ? '-' : *to == '/' ? '_' : *to);
    *to = '\0';
    self->text.size = (size_t)(to - (char *)self->text.data);
}

static ldx_status append_signature(ldx_context *ctx, inquiry *self, const char *pem) {
    const ldx_http_libraries *crypto = self->http.libraries;
    uint8_t signature[MOST_SIGNATURE_BYTES];
    size_t size = sizeof signature;
    BIO *input = crypto->BIO_new_mem_buf(pem, -1);
    char password[] = ""; /* without one, libcrypto would ask at the terminal */
    EVP_PKEY *key = input ? crypto->PEM_read_bio_PrivateKey(input, NULL, NULL, password) : NULL;
    EVP_MD_CTX *digest = key ? crypto->EVP_MD_CTX_new() : NULL;
    bool is_signed =
        digest && crypto->EVP_DigestSignInit(digest, NULL, crypto->EVP_sha256(), NULL, key) == 1 &&
        crypto->EVP_DigestSign(digest, signature, &size, self->text.data, self->text.size) == 1;
    crypto->EVP_MD_CTX_free(digest);
    crypto->EVP_PKEY_free(key);
    crypto->BIO_free(input);
    crypto->ERR_clear_error();
    if (!is_signed)
        return ldx_fail(ctx, LDX_INVALID, "its private_key is not an RSA key in PEM form");
    ldx_buffer_put_text(ctx, &self->text, ".");
    put_base64url(ctx, self, (ldx_bytes){signature, size});
    return ldx_buffer_status(ctx, &self->text);
}

/* Leaves a JSON web token in `text`. */
static ldx_status write_assertion(ldx_context *ctx, inquiry *self, const json_t *file) {
    const char *email = ldx_text_member(file, "client_email");
    const char *pem = ldx_text_member(file, "private_key");
    if (!email || !pem)
        return ldx_fail(ctx, LDX_INVALID, "it lacks client_email or private_key");
    json_int_t now = ldx_http_now(&self->http);
    json_t *claims = json_pack("{s:s, s:s, s:s, s:I, s:I}", "iss", email, "scope", SCOPE, "aud",
                               TOKEN_URL, "iat", now, "exp", now + ASSERTION_SECONDS);
    ldx_buffer text = {0};
    ldx_status status = ldx_json_write(ctx, claims, &text);
    json_decref(claims);
    put_base64url(ctx, self, ldx_bytes_of("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
    ldx_buffer_put_text(ctx, &self->text, ".");
    put_base64url(ctx, self, ldx_buffer_bytes(&text));
    ldx_buffer_release(&text);
    LDX_TRY(status);
    LDX_TRY(ldx_buffer_status(ctx, &self->text));
    return append_signature(ctx, self, pem);
}

/* ---- Another provider's token ---- */

static ldx_status fetch_subject(ldx_context *ctx, inquiry *self, json_t *source) {
    ldx_service_request request = {.url = ldx_text_member(source, "url"),
                                   .ca_file = self->http.ca_file};
    const char *name;
    json_t *value, *headers = json_object_get(source, "headers");
    json_object_foreach(headers, name, value) {
        if (!name[strspn(name, LDX_NAME_CHARACTERS)])
            ldx_http_fields_add(request.headers, name, json_string_value(value));
    }
    ldx_http_reply reply = {0};
    ldx_status status = ldx_service_send(ctx, &request, &reply);
    self->text = reply.body;
    ldx_buffer_release(&reply.headers);
    return status;
}

static ldx_status read_subject(ldx_context *ctx, inquiry *self, json_t *source,
                               const char **token) {
    if (ldx_text_member(source, "file"))
        LDX_TRY(ldx_read_setting_file(ctx, ldx_text_member(source, "file"), &self->text));
    else if (ldx_text_member(source, "url") && !json_object_get(source, "environment_id"))
        LDX_TRY(fetch_subject(ctx, self, source));
    else
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "only a file or a URL is supported as its credential_source; give a token "
                        "in the storage option gcs_token");
    const char *field =
        ldx_text_member(json_object_get(source, "format"), "subject_token_field_name");
    if (field)
        LDX_TRY(ldx_json_parse_if_valid(ctx, ldx_buffer_bytes(&self->text), &self->subject));
    *token = field ? ldx_text_member(self->subject, field) : (const char *)self->text.data;
    return *token ? LDX_OK : ldx_fail(ctx, LDX_IO, "its credential_source gives no %s", field);
}

/* ---- A credentials file ---- */

static ldx_status trade(ldx_context *ctx, inquiry *self, const json_t *file, ldx_secret *secret) {
    const char *type = ldx_text_member(file, "type");
    ldx_service_request request = {
        .url = ldx_either(ldx_text_member(file, "token_uri"),
                          ldx_either(ldx_text_member(file, "token_url"), TOKEN_URL)),
        .ca_file = self->http.ca_file};
    ldx_http_field *form = request.form;
    if (ldx_same_text(type, "service_account")) {
        LDX_TRY(write_assertion(ctx, self, file));
        ldx_http_fields_add(form, "grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer");
        ldx_http_fields_add(form, "assertion", (const char *)self->text.data);
    } else if (ldx_same_text(type, "authorized_user")) {
        static const char *const names[] = {"client_id", "client_secret", "refresh_token"};
        ldx_http_fields_add(form, "grant_type", "refresh_token");
        for (size_t at = 0; at < LDX_COUNT_OF(names); at++) {
            if (!ldx_text_member(file, names[at]))
                return ldx_fail(ctx, LDX_INVALID, "it lacks %s", names[at]);
            ldx_http_fields_add(form, names[at], ldx_text_member(file, names[at]));
        }
    } else if (ldx_same_text(type, "external_account")) {
        const char *token = NULL;
        LDX_TRY(read_subject(ctx, self, json_object_get(file, "credential_source"), &token));
        ldx_http_fields exchange = {
            {"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
            {"requested_token_type", "urn:ietf:params:oauth:token-type:access_token"},
            {"scope", SCOPE},
            {"audience", ldx_text_member(file, "audience")},
            {"subject_token_type", ldx_text_member(file, "subject_token_type")},
            {"subject_token", token}};
        memcpy(form, exchange, sizeof exchange);
    } else {
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "its type is not service_account, authorized_user, external_account or "
                        "impersonated_service_account");
    }
    return ldx_oauth_fetch(ctx, &request, secret);
}

/* Replaces the secret by a service account's. */
static ldx_status impersonate(ldx_context *ctx, const inquiry *self, const json_t *file,
                              const char *url, ldx_secret *secret) {
    json_t *delegates = json_object_get(file, "delegates"), *granted = NULL;
    json_t *asked = json_pack("{s:[s], s:O*}", "scope", SCOPE, "delegates", delegates);
    ldx_service_request request = {.url = url, .json = asked, .ca_file = self->http.ca_file};
    ldx_status status = asked ? ldx_credentials_of(ctx, LDX_BEARER_TOKEN, NULL, NULL, secret->token,
                                                   &request.credentials)
                              : ldx_fail_no_memory(ctx);
    if (status == LDX_OK)
        status = ldx_service_json(ctx, &request, NULL, &granted);
    const char *token = ldx_text_member(granted, "accessToken");
    const char *expiry = ldx_text_member(granted, "expireTime");
    if (status == LDX_OK)
        status = token && expiry && ldx_http_parse_time(expiry, &secret->expires_at)
                     ? ldx_secret_set(ctx, LDX_BEARER_TOKEN, NULL, NULL, token, secret)
                     : ldx_fail(ctx, LDX_IO, "the reply holds no accessToken");
    ldx_credentials_close(request.credentials);
    json_decref(asked);
    json_decref(granted);
    return status;
}

static ldx_status fetch_by_file(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    inquiry self = {0};
    json_t *file;
    LDX_TRY(ldx_http_init(ctx, ldx_recipe_get(recipe, "ca_file"), &self.http));
    LDX_TRY(ldx_json_parse_if_valid(ctx, ldx_bytes_of(ldx_recipe_get(recipe, "content")), &file));
    const json_t *source = json_object_get(file, "source_credentials");
    const char *url = ldx_text_member(file, "service_account_impersonation_url");
    ldx_status status = json_is_object(file) ? trade(ctx, &self, source ? source : file, secret)
                                             : ldx_fail(ctx, LDX_INVALID, "it is not valid JSON");
    if (status == LDX_OK && url)
        status = impersonate(ctx, &self, file, url, secret);
    ldx_buffer_release(&self.text);
    json_decref(self.subject);
    json_decref(file);
    return ldx_failed_in(ctx, status == LDX_NOT_FOUND || status == LDX_CONFLICT ? LDX_IO : status,
                         "cannot get a token by the file %s", ldx_recipe_get(recipe, "path"));
}

static ldx_status from_file(ldx_context *ctx, const ldx_options *options, const char *path,
                            ldx_credentials **credentials) {
    ldx_buffer text = {0};
    ldx_status status = ldx_read_setting_file(ctx, path, &text);
    ldx_http_fields values = {{"path", path},
                              {"content", (const char *)text.data},
                              {"ca_file", ldx_option_text(options, "ca_file")}};
    if (status == LDX_OK)
        status = ldx_credentials_share(ctx, fetch_by_file, values, NULL, credentials);
    ldx_buffer_release(&text);
    return status;
}

/* ---- The metadata server ---- */

static ldx_status ask_metadata(ldx_context *ctx, const ldx_recipe *recipe, ldx_secret *secret) {
    char *url =
        ldx_format(ctx, "http://%s/computeMetadata/v1/instance/service-accounts/default/token",
                   ldx_recipe_get(recipe, "host"));
    ldx_service_request request = {.url = url,
                                   .headers = {{"metadata-flavor", "Google"}},
                                   .attempts = 3,
                                   .timeout = 3,
                                   .avoids_proxy = true};
    ldx_status status = url ? ldx_oauth_fetch(ctx, &request, secret) : LDX_NO_MEMORY;
    ldx_free(url);
    return ldx_failed_in(ctx, status, NO_CREDENTIALS "; the metadata server gave none");
}

static ldx_status from_machine(ldx_context *ctx, ldx_credentials **credentials) {
    if (ldx_says_true(ldx_variable("NO_GCE_CHECK")))
        return ldx_fail(ctx, LDX_INVALID,
                        NO_CREDENTIALS " (NO_GCE_CHECK forbids the metadata server)");
    /* By its address, since off Google's machines any resolver could answer for its name. */
    ldx_http_fields values = {
        {"host", ldx_either(ldx_variable("GCE_METADATA_HOST"), "169.254.169.254")}};
    return ldx_credentials_share(ctx, ask_metadata, values, NULL, credentials);
}

ldx_status ldx_google_credentials(ldx_context *ctx, const ldx_options *options,
                                  ldx_credentials **credentials) {
    ldx_credential_choice choice;
    LDX_TRY(ldx_choose_credentials(ctx, options, &choice));
    if (ldx_wants_machine(choice))
        return from_machine(ctx, credentials);
    const char *token = ldx_option_text(options, "gcs_token");
    if (token)
        return ldx_credentials_of(ctx, LDX_BEARER_TOKEN, NULL, NULL, token, credentials);
    const char *given = ldx_either(ldx_options_get(options, "gcs_credentials_file"),
                                   ldx_variable("GOOGLE_APPLICATION_CREDENTIALS"));
    if (given && strchr(given, '"')) /* the error for a missing file would show it */
        return ldx_fail(ctx, LDX_INVALID,
                        "Google's credentials must be given as the path of their file, without "
                        "quotes, and not as its content");
    if (given) {
        ldx_status status = from_file(ctx, options, given, credentials);
        return ldx_failed_in(ctx, status == LDX_NOT_FOUND ? LDX_INVALID : status,
                             "Google's credentials file");
    }
    char *usual = ldx_format(ctx, "%s/application_default_credentials.json",
                             ldx_either(ldx_variable("CLOUDSDK_CONFIG"), "~/.config/gcloud"));
    ldx_status status = usual ? from_file(ctx, options, usual, credentials) : LDX_NO_MEMORY;
    ldx_free(usual);
    if (status != LDX_NOT_FOUND)
        return status;
    return choice == LDX_GIVEN_CREDENTIALS ? ldx_fail(ctx, LDX_INVALID, NO_CREDENTIALS)
                                           : from_machine(ctx, credentials);
}
