#include "store/auth/aws_profile.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/auth/sources.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 256, MOST_KEYS = 1000 };

typedef struct section {
    const char *kind, *name;
    bool is_found;
} section;

/* A heading is [kind name]. In the credentials file, a profile's is [name]. */
static bool opens(char *line, const section *wanted) {
    line[strcspn(line, "]")] = '\0';
    char *name = ldx_trim(line + 1);
    size_t length = strlen(wanted->kind);
    if (ldx_starts_with(name, wanted->kind) && isblank((unsigned char)name[length]))
        name = ldx_trim(name + length);
    else if (strcmp(wanted->kind, "profile") != 0)
        return false;
    if (*name == '"' && ldx_ends_with(++name, "\""))
        name[strlen(name) - 1] = '\0';
    return strcmp(name, wanted->name) == 0;
}

/* A key without a value holds the lines after it that are indented further. */
static ldx_status parse_section(ldx_context *ctx, char *text, section *wanted,
                                ldx_options *values) {
    bool is_inside = false;
    const char *parent = NULL;
    size_t parent_indent = 0;
    for (char *line; (line = strsep(&text, "\r\n"));) {
        size_t indent = strspn(line, " \t");
        line = ldx_trim(line);
        if (*line == '[') {
            is_inside = opens(line, wanted);
            wanted->is_found |= is_inside;
            parent = NULL;
            continue;
        }
        if (!is_inside || *line == '#' || *line == ';' || !strpbrk(line, "=:"))
            continue;
        char *name = ldx_trim(strsep(&line, "=:")), *value = ldx_trim(line), key[KEY_SIZE];
        for (char *letter = name; *letter; letter++)
            if (*letter >= 'A' && *letter <= 'Z')
                *letter += 'a' - 'A';
        bool is_nested = parent && indent > parent_indent;
        snprintf(key, sizeof key, "%s%s%s", is_nested ? parent : "", is_nested ? "." : "", name);
        if (!is_nested) {
            parent = *value ? NULL : name;
            parent_indent = indent;
        }
        if (ldx_options_count(values) == MOST_KEYS)
            return ldx_fail(ctx, LDX_INVALID, "the AWS %s '%s' has over %d settings", wanted->kind,
                            wanted->name, MOST_KEYS);
        if (*value)
            LDX_TRY(ldx_options_set(ctx, values, key, "%s", value));
    }
    return LDX_OK;
}

static ldx_status read_section(ldx_context *ctx, const char *variable, const char *usual_file,
                               section *wanted, ldx_options *values) {
    const char *given = ldx_variable(variable), *home = ldx_variable("HOME");
    /* /dev/null is a common way to say that there is no such file. */
    if (given ? strcmp(given, "/dev/null") == 0 : !home)
        return LDX_OK;
    char *path = given ? ldx_strdup(ctx, given) : ldx_format(ctx, "%s/.aws/%s", home, usual_file);
    ldx_buffer text = {0};
    ldx_status status = path ? ldx_read_setting_file(ctx, path, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = parse_section(ctx, (char *)text.data, wanted, values);
    ldx_buffer_release(&text);
    ldx_free(path);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

/* Going on without it could send the requests to AWS in place of the server that was meant. */
static ldx_status read_named_section(ldx_context *ctx, const char *kind, const char *key,
                                     ldx_aws_profile *profile) {
    section named = {.kind = kind, .name = ldx_aws_get(profile, key)};
    if (!named.name)
        return LDX_OK;
    LDX_TRY(read_section(ctx, "AWS_CONFIG_FILE", "config", &named, &profile->values));
    if (!named.is_found)
        return ldx_fail(ctx, LDX_INVALID,
                        "the profile '%s' names [%s %s], which the AWS config file lacks",
                        profile->name, kind, named.name);
    return LDX_OK;
}

ldx_status ldx_aws_profile_read(ldx_context *ctx, const char *name, ldx_aws_profile *profile) {
    profile->name = name ? name : "default";
    section own = {.kind = "profile", .name = profile->name};
    LDX_TRY(read_section(ctx, "AWS_CONFIG_FILE", "config", &own, &profile->values));
    LDX_TRY(
        read_section(ctx, "AWS_SHARED_CREDENTIALS_FILE", "credentials", &own, &profile->shared));
    if (name && !own.is_found)
        return ldx_fail(ctx, LDX_INVALID, "neither AWS file has the profile '%s'", name);
    LDX_TRY(ldx_options_copy(ctx, &profile->values, &profile->shared, ""));
    LDX_TRY(read_named_section(ctx, "services", "services", profile));
    return read_named_section(ctx, "sso-session", "sso_session", profile);
}

ldx_status ldx_aws_profile_choose(ldx_context *ctx, const ldx_options *options,
                                  ldx_aws_profile *profile) {
    const char *variable =
        ldx_either(ldx_variable("AWS_DEFAULT_PROFILE"), ldx_variable("AWS_PROFILE"));
    return ldx_aws_profile_read(ctx, ldx_either(ldx_options_get(options, "profile"), variable),
                                profile);
}

void ldx_aws_profile_release(ldx_aws_profile *profile) {
    ldx_options_release(&profile->shared);
    ldx_options_release(&profile->values);
}

ldx_status ldx_aws_choose_region(ldx_context *ctx, const ldx_options *options,
                                 const ldx_aws_profile *profile, const char **region) {
    const char *variable =
        ldx_either(ldx_variable("AWS_REGION"), ldx_variable("AWS_DEFAULT_REGION"));
    const char *usual = ldx_either(ldx_aws_get(profile, "region"), "us-east-1");
    *region = ldx_either(ldx_options_get(options, "region"), ldx_either(variable, usual));
    if ((*region)[strspn(*region, LDX_NAME_CHARACTERS)])
        return ldx_fail(ctx, LDX_INVALID, "the region is not a name such as eu-west-1");
    return LDX_OK;
}

const char *ldx_aws_endpoint(const ldx_aws_profile *profile, const char *service) {
    if (ldx_says_true(ldx_either(ldx_variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                                 ldx_aws_get(profile, "ignore_configured_endpoint_urls"))))
        return NULL;
    char variable[KEY_SIZE], key[KEY_SIZE];
    snprintf(variable, sizeof variable, "AWS_ENDPOINT_URL_%s", service);
    for (char *letter = variable; *letter; letter++)
        if (*letter >= 'a' && *letter <= 'z')
            *letter -= 'a' - 'A';
    snprintf(key, sizeof key, "%s.endpoint_url", service);
    return ldx_either(ldx_either(ldx_variable(variable), ldx_variable("AWS_ENDPOINT_URL")),
                      ldx_either(ldx_aws_get(profile, key), ldx_aws_get(profile, "endpoint_url")));
}

const char *ldx_aws_ca_file(const ldx_options *options, const ldx_aws_profile *profile) {
    return ldx_either(ldx_options_get(options, "ca_file"),
                      ldx_either(ldx_variable("AWS_CA_BUNDLE"), ldx_aws_get(profile, "ca_bundle")));
}

const char *ldx_aws_domain(const char *region) {
    return ldx_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}
