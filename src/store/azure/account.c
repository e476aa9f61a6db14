#include "store/azure/account.h"

#include "base/text.h"
#include "store/auth/entra.h"
#include "store/auth/sources.h"

#include <string.h>
#include <strings.h>

/* What one place says about an account. Each text may be NULL. */
typedef struct account {
    const char *name, *key, *sas, *endpoint, *protocol, *domain;
} account;

/* In the order in which they count. */
enum { OPTIONS, OPTION_STRING, VARIABLES, VARIABLE_STRING, PLACES };

static const char **field_named(account *self, const char *name) {
    const struct {
        const char *name, **field;
    } fields[] = {{"AccountName", &self->name},
                  {"AccountKey", &self->key},
                  {"SharedAccessSignature", &self->sas},
                  {"BlobEndpoint", &self->endpoint},
                  {"DefaultEndpointsProtocol", &self->protocol},
                  {"EndpointSuffix", &self->domain}};
    for (size_t at = 0; at < LDX_COUNT_OF(fields); at++)
        if (strcasecmp(name, fields[at].name) == 0)
            return fields[at].field;
    return NULL;
}

/* One that has a signature names its account only in the endpoint. */
static ldx_status name_by_endpoint(ldx_context *ctx, ldx_arena *arena, account *self) {
    const char *host = self->endpoint && !self->name ? strstr(self->endpoint, "://") : NULL;
    if (!host)
        return LDX_OK;
    host += strlen("://");
    size_t length = strspn(host, LDX_ACCOUNT_CHARACTERS);
    if ((ldx_starts_with(host + length, ".blob.") || ldx_starts_with(host + length, ".dfs.")) &&
        !(self->name = ldx_arena_copy(ctx, arena, host, length)))
        return LDX_NO_MEMORY;
    return LDX_OK;
}

static ldx_status read_connection_string(ldx_context *ctx, ldx_arena *arena, const char *given,
                                         account *self) {
    if (!given)
        return LDX_OK;
    char *text = ldx_arena_strdup(ctx, arena, given);
    if (!text)
        return LDX_NO_MEMORY;
    text = ldx_trim(text);
    /* Docker's env files leave the quotes on. */
    if ((*text == '"' || *text == '\'') && text[1] && text[strlen(text) - 1] == *text) {
        text[strlen(text) - 1] = '\0';
        text++;
    }
    for (char *pair; (pair = strsep(&text, ";"));) {
        char *name = ldx_trim(strsep(&pair, "="));
        const char **field = field_named(self, name);
        if (*name && !pair)
            return ldx_fail(ctx, LDX_INVALID,
                            "the connection string is not of the form Name=value;Name=value");
        if (field)
            *field = ldx_either(ldx_trim(pair), NULL);
    }
    if (!self->name && !self->endpoint)
        return ldx_fail(ctx, LDX_INVALID,
                        "the connection string has neither AccountName nor BlobEndpoint");
    return name_by_endpoint(ctx, arena, self);
}

static ldx_status read_places(ldx_context *ctx, ldx_arena *arena, const ldx_options *options,
                              account places[PLACES]) {
    places[OPTIONS] = (account){.name = ldx_option_text(options, "azure_account"),
                                .key = ldx_option_text(options, "azure_account_key"),
                                .sas = ldx_option_text(options, "azure_sas_token"),
                                .endpoint = ldx_option_text(options, "azure_endpoint")};
    /* Rust's object_store and the Azure CLI each have their own names. */
    places[VARIABLES] = (account){.name = ldx_either(ldx_variable("AZURE_STORAGE_ACCOUNT_NAME"),
                                                     ldx_variable("AZURE_STORAGE_ACCOUNT")),
                                  .key = ldx_either(ldx_variable("AZURE_STORAGE_ACCOUNT_KEY"),
                                                    ldx_variable("AZURE_STORAGE_KEY")),
                                  .sas = ldx_either(ldx_variable("AZURE_STORAGE_SAS_TOKEN"),
                                                    ldx_variable("AZURE_STORAGE_SAS_KEY")),
                                  .endpoint = ldx_variable("AZURE_STORAGE_ENDPOINT")};
    LDX_TRY(read_connection_string(ctx, arena, ldx_option_text(options, "azure_connection_string"),
                                   &places[OPTION_STRING]));
    return read_connection_string(ctx, arena, ldx_variable("AZURE_STORAGE_CONNECTION_STRING"),
                                  &places[VARIABLE_STRING]);
}

/* What is set for one account is never used for another. */
static bool is_for(const account *place, const char *name) {
    return !place->name || ldx_same_text(place->name, name);
}

/* Engines name ADLS by its own host, which does not speak this protocol. */
static ldx_status use_blob_host(ldx_context *ctx, ldx_object_settings *settings) {
    const char *host = settings->host, *rest = strchrnul(host, '.');
    if (ldx_starts_with(rest, ".dfs.core.") || ldx_starts_with(rest, ".dfs.fabric."))
        settings->host = ldx_arena_format(ctx, &settings->arena, "%.*s.blob%s", (int)(rest - host),
                                          host, rest + strlen(".dfs"));
    return settings->host ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_azure_configure(ldx_context *ctx, const ldx_options *options,
                               const ldx_object_url *url, ldx_object_settings *settings) {
    account places[PLACES] = {0}, found = {.name = ldx_either(url->account, NULL)};
    LDX_TRY(read_places(ctx, &settings->arena, options, places));
    for (size_t at = 0; at < PLACES; at++) {
        found.name = ldx_either(found.name, places[at].name);
        if (!is_for(&places[at], found.name))
            continue;
        found.endpoint = ldx_either(found.endpoint, places[at].endpoint);
        found.protocol = ldx_either(found.protocol, places[at].protocol);
        found.domain = ldx_either(found.domain, places[at].domain);
    }
    if (found.name ? found.name[strspn(found.name, LDX_ACCOUNT_CHARACTERS)] : !found.endpoint)
        return ldx_fail(ctx, LDX_INVALID,
                        "Azure needs the storage account's name, in lower case: set "
                        "AZURE_STORAGE_ACCOUNT_NAME or the storage option azure_account, or give "
                        "abfss://container@account.dfs.core.windows.net/path");
    settings->account = ldx_either(found.name, "");
    LDX_TRY(ldx_object_keep_text(ctx, settings, &settings->account));
    if (!found.endpoint) {
        bool is_plain = found.protocol && strcasecmp(found.protocol, "http") == 0;
        found.endpoint = ldx_arena_format(
            ctx, &settings->arena, "%s://%s.blob.%s", is_plain ? "http" : "https", found.name,
            ldx_either(url->domain, ldx_either(found.domain, "core.windows.net")));
    }
    LDX_TRY(found.endpoint ? ldx_object_set_endpoint(ctx, found.endpoint, settings)
                           : LDX_NO_MEMORY);
    return use_blob_host(ctx, settings);
}

static ldx_status take_secret(ldx_context *ctx, const account *place, const char *name,
                              ldx_credentials **credentials) {
    if (!is_for(place, name) || (!place->key && !place->sas))
        return LDX_OK;
    if (place->key && !*name)
        return ldx_fail(ctx, LDX_INVALID, "an account's key needs the account's name too");
    if (place->key)
        return ldx_credentials_of(ctx, LDX_AZURE_KEY, name, place->key, NULL, credentials);
    return ldx_credentials_of(ctx, LDX_AZURE_SAS, NULL, NULL, place->sas, credentials);
}

static ldx_status find_secret(ldx_context *ctx, ldx_arena *arena, const ldx_options *options,
                              const char *name, ldx_credentials **credentials) {
    ldx_credential_choice choice;
    LDX_TRY(ldx_choose_credentials(ctx, options, &choice));
    if (ldx_wants_machine(choice))
        return LDX_OK;
    const char *token = ldx_option_text(options, "azure_token");
    if (token)
        return ldx_credentials_of(ctx, LDX_BEARER_TOKEN, NULL, NULL, token, credentials);
    account places[PLACES] = {0};
    LDX_TRY(read_places(ctx, arena, options, places));
    size_t end = ldx_option_text(options, "azure_client_secret") ? VARIABLES : PLACES;
    for (size_t at = 0; !*credentials && at < end; at++)
        LDX_TRY(take_secret(ctx, &places[at], name, credentials));
    return LDX_OK;
}

ldx_status ldx_azure_find_credentials(ldx_context *ctx, const ldx_options *options,
                                      const ldx_object_settings *settings,
                                      ldx_credentials **credentials) {
    ldx_arena arena = {0};
    *credentials = NULL;
    ldx_status status = find_secret(ctx, &arena, options, settings->account, credentials);
    ldx_arena_release(&arena);
    return status != LDX_OK || *credentials ? status
                                            : ldx_entra_credentials(ctx, options, credentials);
}
