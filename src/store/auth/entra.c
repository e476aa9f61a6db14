#include "store/auth/entra.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/auth/service.h"
#include "store/auth/sources.h"

#include <strings.h>

#define RESOURCE "https://storage.azure.com/"
#define SCOPE RESOURCE ".default"
#define NO_CREDENTIALS                                                                             \
    "Azure needs credentials: run `az login`, set AZURE_STORAGE_ACCOUNT_KEY, "                     \
    "AZURE_STORAGE_SAS_TOKEN or AZURE_CLIENT_SECRET, or set the storage option credentials=none"

enum { CLI_TOKEN_SECONDS = 300 };

static ldx_status fetch_for_workload(ldx_context *ctx, const ldx_recipe *recipe,
                                     ldx_secret *secret) {
    ldx_buffer token = {0};
    ldx_status status = ldx_read_setting_file(ctx, ldx_recipe_get(recipe, "token_file"), &token);
    ldx_service_request request = {
        .url = ldx_recipe_get(recipe, "url"),
        .form = {{"grant_type", "client_credentials"},
                 {"scope", SCOPE},
                 {"client_id", ldx_recipe_get(recipe, "client")},
                 {"client_assertion_type",
                  "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
                 {"client_assertion", (const char *)token.data}},
        .ca_file = ldx_recipe_get(recipe, "ca_file")};
    if (status == LDX_OK)
        status = ldx_oauth_fetch(ctx, &request, secret);
    ldx_buffer_release(&token);
    return ldx_failed_in(ctx, status == LDX_NOT_FOUND ? LDX_IO : status,
                         "cannot get a token for the workload identity");
}

/* App Service and Container Apps name their own service, and a header for it. */
static ldx_status ask_managed_identity(ldx_context *ctx, const ldx_recipe *recipe,
                                       ldx_secret *secret) {
    const char *header = ldx_recipe_get(recipe, "header");
    ldx_service_request request = {.url = ldx_recipe_get(recipe, "url"),
                                   .query = {{"api-version", header ? "2019-08-01" : "2018-02-01"},
                                             {"resource", RESOURCE},
                                             {"client_id", ldx_recipe_get(recipe, "client")}},
                                   .headers = {{"metadata", "true"}, {"x-identity-header", header}},
                                   .attempts = 2,
                                   .timeout = header ? 0 : 2,
                                   .avoids_proxy = true};
    return ldx_failed_in(ctx, ldx_oauth_fetch(ctx, &request, secret), "the managed identity");
}

static ldx_status ask_cli(ldx_context *ctx, ldx_secret *secret) {
    json_t *json;
    LDX_TRY(ldx_run_for_json(ctx, "az account get-access-token --output json --resource " RESOURCE,
                             &json));
    const char *token = ldx_text_member(json, "accessToken");
    json_int_t end = json_integer_value(json_object_get(json, "expires_on"));
    /* An older CLI gives only a local time, but never a token that is about to expire. */
    secret->expires_at = end > 0 ? end : time(NULL) + CLI_TOKEN_SECONDS;
    ldx_status status = token ? ldx_secret_set(ctx, LDX_BEARER_TOKEN, NULL, NULL, token, secret)
                              : ldx_fail(ctx, LDX_IO, "az prints no accessToken");
    json_decref(json);
    return status;
}

static ldx_status fetch_for_machine(ldx_context *ctx, const ldx_recipe *recipe,
                                    ldx_secret *secret) {
    bool has_identity = ldx_recipe_get(recipe, "url");
    ldx_status status = has_identity ? ask_managed_identity(ctx, recipe, secret) : LDX_IO;
    if (status == LDX_IO && ldx_recipe_get(recipe, "cli")) {
        ldx_error first = ctx->error;
        status = ask_cli(ctx, secret);
        if (has_identity)
            status = ldx_failed_in(ctx, status, "%s; the CLI", first.message);
    }
    return ldx_failed_in(ctx, status == LDX_NOT_FOUND ? LDX_IO : status, NO_CREDENTIALS);
}

/* AZURE_TOKEN_CREDENTIALS names one source or a group, as it does for Microsoft's libraries. */
static bool allows(const char *source, const char *group) {
    const char *only = ldx_variable("AZURE_TOKEN_CREDENTIALS");
    return !only || strcasecmp(only, source) == 0 || strcasecmp(only, group) == 0;
}

static ldx_status from_machine(ldx_context *ctx, ldx_credential_choice choice, const char *client,
                               ldx_credentials **credentials) {
    bool has_identity =
        choice != LDX_GIVEN_CREDENTIALS && allows("ManagedIdentityCredential", "prod");
    bool has_cli = choice == LDX_ANY_CREDENTIALS && allows("AzureCliCredential", "dev");
    if (!has_identity && !has_cli)
        return ldx_fail(ctx, LDX_INVALID, NO_CREDENTIALS "%s",
                        choice == LDX_GIVEN_CREDENTIALS
                            ? ""
                            : " (AZURE_TOKEN_CREDENTIALS forbids the machine's own)");
    const char *own = ldx_variable("IDENTITY_ENDPOINT");
    const char *header = own ? ldx_variable("IDENTITY_HEADER") : NULL;
    const char *host =
        ldx_either(ldx_variable("AZURE_POD_IDENTITY_AUTHORITY_HOST"), "http://169.254.169.254");
    char *url = header ? ldx_strdup(ctx, own)
                       : ldx_format(ctx, "%s%s", host,
                                    &"/metadata/identity/oauth2/token"[ldx_ends_with(host, "/")]);
    ldx_http_fields values = {{"url", has_identity ? url : NULL},
                              {"header", header},
                              {"client", client},
                              {"cli", has_cli ? "true" : NULL}};
    ldx_status status =
        url ? ldx_credentials_share(ctx, fetch_for_machine, values, NULL, credentials)
            : LDX_NO_MEMORY;
    ldx_free(url);
    return status;
}

ldx_status ldx_entra_credentials(ldx_context *ctx, const ldx_options *options,
                                 ldx_credentials **credentials) {
    const char *tenant =
        ldx_either(ldx_options_get(options, "azure_tenant_id"), ldx_variable("AZURE_TENANT_ID"));
    ldx_oauth_client client = {.id = ldx_either(ldx_options_get(options, "azure_client_id"),
                                                ldx_variable("AZURE_CLIENT_ID")),
                               .secret = ldx_either(ldx_options_get(options, "azure_client_secret"),
                                                    allows("EnvironmentCredential", "prod")
                                                        ? ldx_variable("AZURE_CLIENT_SECRET")
                                                        : NULL),
                               .scope = SCOPE,
                               .ca_file = ldx_option_text(options, "ca_file")};
    const char *file = allows("WorkloadIdentityCredential", "prod")
                           ? ldx_variable("AZURE_FEDERATED_TOKEN_FILE")
                           : NULL;
    ldx_credential_choice choice;
    LDX_TRY(ldx_choose_credentials(ctx, options, &choice));
    if (ldx_wants_machine(choice) || (!client.secret && !file))
        return from_machine(ctx, choice, client.id, credentials);
    if (!client.id || !tenant || tenant[strspn(tenant, LDX_NAME_CHARACTERS)])
        return ldx_fail(ctx, LDX_INVALID,
                        "a client secret or a workload identity needs a valid AZURE_TENANT_ID and "
                        "AZURE_CLIENT_ID");
    const char *host =
        ldx_either(ldx_variable("AZURE_AUTHORITY_HOST"), "login.microsoftonline.com");
    char *url = ldx_format(ctx, "%s%s%s%s/oauth2/v2.0/token", strstr(host, "://") ? "" : "https://",
                           host, ldx_ends_with(host, "/") ? "" : "/", tenant);
    if (!url)
        return LDX_NO_MEMORY;
    client.token_url = url;
    ldx_http_fields values = {
        {"url", url}, {"client", client.id}, {"token_file", file}, {"ca_file", client.ca_file}};
    ldx_status status =
        client.secret ? ldx_oauth_credentials(ctx, &client, credentials)
                      : ldx_credentials_share(ctx, fetch_for_workload, values, NULL, credentials);
    ldx_free(url);
    return status;
}
