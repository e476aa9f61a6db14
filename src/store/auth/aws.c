/* The chain of AWS credentials: which source the options, variables and profiles lead to. */
#include "store/auth/aws.h"

#include "store/auth/aws_profile.h"
#include "store/auth/aws_services.h"
#include "store/auth/sources.h"

#include <strings.h>

enum { MOST_CHAINED_ROLES = 8 };

/* Each step leaves `found` NULL if its source is not set up. */
typedef struct chain {
    ldx_aws_profile chosen;
    const char *region, *ca_file;
    ldx_arena arena;
    ldx_credentials *found;
} chain;

/* The three come from one place, so that a key never meets another's token. */
static ldx_status take_keys(ldx_context *ctx, chain *self, const char *place, const char *id,
                            const char *key, const char *token) {
    if (!ldx_either(id, NULL) && !ldx_either(key, NULL))
        return LDX_OK;
    if (!ldx_either(id, NULL) || !ldx_either(key, NULL))
        return ldx_fail(ctx, LDX_INVALID,
                        "AWS needs an access key and its secret, and only one is in %s", place);
    return ldx_credentials_of(ctx, LDX_AWS_KEYS, id, key, token, &self->found);
}

static ldx_status from_variables(ldx_context *ctx, chain *self) {
    return take_keys(
        ctx, self, "the variables", ldx_variable("AWS_ACCESS_KEY_ID"),
        ldx_variable("AWS_SECRET_ACCESS_KEY"),
        ldx_either(ldx_variable("AWS_SECURITY_TOKEN"), ldx_variable("AWS_SESSION_TOKEN")));
}

static ldx_status from_keys_in(ldx_context *ctx, chain *self, const ldx_options *values) {
    return take_keys(ctx, self, "the profile", ldx_options_get(values, "aws_access_key_id"),
                     ldx_options_get(values, "aws_secret_access_key"),
                     ldx_either(ldx_options_get(values, "aws_security_token"),
                                ldx_options_get(values, "aws_session_token")));
}

static ldx_status from_container(ldx_context *ctx, chain *self) {
    const char *path = ldx_variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *url = ldx_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    if (path && !(url = ldx_arena_format(ctx, &self->arena, "http://169.254.170.2%s", path)))
        return LDX_NO_MEMORY;
    ldx_http_fields values = {
        {"url", url},
        {"token", ldx_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN")},
        {"token_file", ldx_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")},
        {"ca_file", self->ca_file}};
    return url ? ldx_credentials_share(ctx, ldx_aws_ask_container, values, NULL, &self->found)
               : LDX_OK;
}

static ldx_status need_container(ldx_context *ctx, chain *self) {
    LDX_TRY(from_container(ctx, self));
    return self->found ? LDX_OK
                       : ldx_fail(ctx, LDX_INVALID,
                                  "neither AWS_CONTAINER_CREDENTIALS_RELATIVE_URI nor "
                                  "AWS_CONTAINER_CREDENTIALS_FULL_URI is set");
}

static const char *setting(const chain *self, const char *variable, const char *key) {
    return ldx_either(ldx_variable(variable), ldx_aws_get(&self->chosen, key));
}

static ldx_status from_instance(ldx_context *ctx, chain *self) {
    if (ldx_says_true(ldx_variable("AWS_EC2_METADATA_DISABLED")))
        return ldx_fail(ctx, LDX_INVALID,
                        LDX_AWS_NO_KEYS " (AWS_EC2_METADATA_DISABLED forbids the instance's role)");
    const char *mode = setting(self, "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
                               "ec2_metadata_service_endpoint_mode");
    const char *usual =
        mode && strcasecmp(mode, "ipv6") == 0 ? "http://[fd00:ec2::254]" : "http://169.254.169.254";
    const char *url =
        setting(self, "AWS_EC2_METADATA_SERVICE_ENDPOINT", "ec2_metadata_service_endpoint");
    ldx_http_fields values = {
        {"url", ldx_either(url, usual)},
        {"needs_token", setting(self, "AWS_EC2_METADATA_V1_DISABLED", "ec2_metadata_v1_disabled")},
        {"timeout", setting(self, "AWS_METADATA_SERVICE_TIMEOUT", "metadata_service_timeout")},
        {"attempts",
         setting(self, "AWS_METADATA_SERVICE_NUM_ATTEMPTS", "metadata_service_num_attempts")}};
    return ldx_credentials_share(ctx, ldx_aws_ask_instance, values, NULL, &self->found);
}

/* NULL when out of memory. */
static const char *url_of(ldx_context *ctx, chain *self, const char *service, const char *label,
                          const char *region) {
    const char *given = ldx_aws_endpoint(&self->chosen, service);
    return given ? given
                 : ldx_arena_format(ctx, &self->arena, "https://%s.%s.%s", label, region,
                                    ldx_aws_domain(region));
}

/* Puts the role in the place of what has been found. */
static ldx_status assume(ldx_context *ctx, chain *self, ldx_http_fields values) {
    const char *url = url_of(ctx, self, "sts", "sts", self->region);
    if (!url)
        return LDX_NO_MEMORY;
    ldx_http_fields_add(values, "url", url);
    ldx_http_fields_add(values, "region", self->region);
    ldx_http_fields_add(values, "ca_file", self->ca_file);
    return ldx_credentials_share(ctx, ldx_aws_assume_role, values, self->found, &self->found);
}

static ldx_status from_web_identity(ldx_context *ctx, chain *self, const ldx_aws_profile *profile,
                                    bool reads_variables) {
    static const char *const names[][3] = {
        {"token_file", "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file"},
        {"role", "AWS_ROLE_ARN", "role_arn"},
        {"session", "AWS_ROLE_SESSION_NAME", "role_session_name"}};
    ldx_http_fields values = {0};
    for (size_t at = 0; at < LDX_COUNT_OF(names); at++)
        values[at] = (ldx_http_field){
            names[at][0], ldx_either(reads_variables ? ldx_variable(names[at][1]) : NULL,
                                     ldx_aws_get(profile, names[at][2]))};
    if (values[0].value && !values[1].value)
        return ldx_fail(ctx, LDX_INVALID,
                        "a web identity token needs a role: set AWS_ROLE_ARN or role_arn");
    return values[0].value ? assume(ctx, self, values) : LDX_OK;
}

static ldx_status from_sso(ldx_context *ctx, chain *self, const ldx_aws_profile *profile) {
    const char *account = ldx_aws_get(profile, "sso_account_id");
    const char *role = ldx_aws_get(profile, "sso_role_name");
    const char *region = ldx_aws_get(profile, "sso_region");
    const char *start = ldx_aws_get(profile, "sso_start_url"), *home = ldx_variable("HOME");
    if (!account && !role)
        return LDX_OK;
    if (!account || !role || !region || !start || !home ||
        region[strspn(region, LDX_NAME_CHARACTERS)])
        return ldx_fail(ctx, LDX_INVALID,
                        "the profile '%s' needs a valid sso_account_id, sso_role_name, sso_region "
                        "and sso_start_url, and HOME must be set",
                        profile->name);
    ldx_http_fields values = {{"url", url_of(ctx, self, "sso", "portal.sso", region)},
                              {"oidc_url", url_of(ctx, self, "sso_oidc", "oidc", region)},
                              {"login", ldx_either(ldx_aws_get(profile, "sso_session"), start)},
                              {"home", home},
                              {"account", account},
                              {"role", role},
                              {"ca_file", self->ca_file}};
    if (!values[0].value || !values[1].value)
        return LDX_NO_MEMORY;
    return ldx_credentials_share(ctx, ldx_aws_ask_sso, values, NULL, &self->found);
}

static ldx_status refuse(ldx_context *ctx, const ldx_aws_profile *profile, const char *key) {
    if (!ldx_aws_get(profile, key))
        return LDX_OK;
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "the profile '%s' has %s, which is not supported; export its keys with `aws "
                    "configure export-credentials --format env`",
                    profile->name, key);
}

/* All that a profile can have but a role that other credentials assume. */
static ldx_status from_profile(ldx_context *ctx, chain *self, const ldx_aws_profile *profile,
                               bool reads_variables) {
    LDX_TRY(from_web_identity(ctx, self, profile, reads_variables));
    if (!self->found)
        LDX_TRY(from_sso(ctx, self, profile));
    if (!self->found)
        LDX_TRY(from_keys_in(ctx, self, &profile->shared));
    if (self->found)
        return LDX_OK;
    LDX_TRY(refuse(ctx, profile, "login_session"));
    ldx_http_fields values = {{"command", ldx_aws_get(profile, "credential_process")}};
    return values[0].value
               ? ldx_credentials_share(ctx, ldx_aws_ask_process, values, NULL, &self->found)
               : from_keys_in(ctx, self, &profile->values);
}

static bool has_role(const ldx_aws_profile *profile) {
    return ldx_aws_get(profile, "role_arn") && !ldx_aws_get(profile, "web_identity_token_file");
}

static ldx_status from_role(ldx_context *ctx, chain *self, const ldx_aws_profile *profile,
                            int depth);

static ldx_status from_source_profile(ldx_context *ctx, chain *self, const char *name, int depth) {
    if (depth == MOST_CHAINED_ROLES)
        return ldx_fail(ctx, LDX_INVALID,
                        "source_profile leads in a circle, or through more than %d profiles",
                        MOST_CHAINED_ROLES);
    ldx_aws_profile source = {0};
    ldx_status status = ldx_aws_profile_read(ctx, name, &source);
    if (status == LDX_OK)
        status = has_role(&source) && !ldx_aws_get(&source, "aws_access_key_id")
                     ? from_role(ctx, self, &source, depth + 1)
                     : from_profile(ctx, self, &source, false);
    ldx_aws_profile_release(&source);
    return status;
}

static ldx_status from_role(ldx_context *ctx, chain *self, const ldx_aws_profile *profile,
                            int depth) {
    LDX_TRY(refuse(ctx, profile, "mfa_serial"));
    const char *name = ldx_aws_get(profile, "source_profile");
    const char *source = ldx_either(ldx_aws_get(profile, "credential_source"), "");
    if (name && !*source)
        LDX_TRY(from_source_profile(ctx, self, name, depth));
    else if (!name && strcasecmp(source, "Environment") == 0)
        LDX_TRY(from_variables(ctx, self));
    else if (!name && strcasecmp(source, "EcsContainer") == 0)
        LDX_TRY(need_container(ctx, self));
    else if (!name && strcasecmp(source, "Ec2InstanceMetadata") == 0)
        LDX_TRY(from_instance(ctx, self));
    if (!self->found)
        return ldx_fail(ctx, LDX_INVALID,
                        "the role of the profile '%s' needs either a source_profile or a "
                        "credential_source that has credentials",
                        profile->name);
    ldx_http_fields values = {{"role", ldx_aws_get(profile, "role_arn")},
                              {"session", ldx_aws_get(profile, "role_session_name")},
                              {"external_id", ldx_aws_get(profile, "external_id")},
                              {"seconds", ldx_aws_get(profile, "duration_seconds")}};
    return assume(ctx, self, values);
}

static ldx_status follow(ldx_context *ctx, chain *self, const ldx_options *options) {
    ldx_credential_choice choice;
    LDX_TRY(ldx_choose_credentials(ctx, options, &choice));
    if (choice == LDX_NO_CREDENTIALS)
        return LDX_OK;
    LDX_TRY(ldx_aws_profile_choose(ctx, options, &self->chosen));
    LDX_TRY(ldx_aws_choose_region(ctx, options, &self->chosen, &self->region));
    self->ca_file = ldx_aws_ca_file(options, &self->chosen);
    if (choice == LDX_INSTANCE_CREDENTIALS)
        return from_instance(ctx, self);
    if (choice == LDX_CONTAINER_CREDENTIALS)
        return need_container(ctx, self);
    LDX_TRY(take_keys(ctx, self, "the options", ldx_options_get(options, "access_key_id"),
                      ldx_options_get(options, "secret_access_key"),
                      ldx_options_get(options, "session_token")));
    bool reads_variables = !ldx_option_text(options, "profile");
    if (!self->found && reads_variables)
        LDX_TRY(from_variables(ctx, self));
    if (self->found)
        return LDX_OK;
    if (choice == LDX_GIVEN_CREDENTIALS) {
        LDX_TRY(from_keys_in(ctx, self, &self->chosen.values));
        return self->found ? LDX_OK : ldx_fail(ctx, LDX_INVALID, LDX_AWS_NO_KEYS);
    }
    if (has_role(&self->chosen))
        return from_role(ctx, self, &self->chosen, 0);
    LDX_TRY(from_profile(ctx, self, &self->chosen, reads_variables));
    if (!self->found)
        LDX_TRY(from_container(ctx, self));
    return self->found ? LDX_OK : from_instance(ctx, self);
}

ldx_status ldx_aws_credentials(ldx_context *ctx, const ldx_options *options,
                               ldx_credentials **credentials) {
    chain self = {0};
    ldx_status status = follow(ctx, &self, options);
    *credentials = status == LDX_OK ? ldx_credentials_retain(self.found) : NULL;
    ldx_credentials_close(self.found);
    ldx_aws_profile_release(&self.chosen);
    ldx_arena_release(&self.arena);
    return status;
}

ldx_status ldx_aws_region(ldx_context *ctx, const ldx_options *options, ldx_arena *arena,
                          const char **region) {
    ldx_aws_profile profile = {0};
    ldx_status status = ldx_aws_profile_choose(ctx, options, &profile);
    if (status == LDX_OK)
        status = ldx_aws_choose_region(ctx, options, &profile, region);
    if (status == LDX_OK && !(*region = ldx_arena_strdup(ctx, arena, *region)))
        status = LDX_NO_MEMORY;
    ldx_aws_profile_release(&profile);
    return status;
}
