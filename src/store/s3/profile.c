#include "store/s3/profile.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/s3/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { KEY_SIZE = 256 };

typedef struct section {
    const char *kind, *name;
    bool is_found;
} section;

static char *trim(char *text) {
    for (size_t length = strlen(text); length > 0 && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* A heading is [kind name]. In the credentials file, a profile's is [name]. */
static bool opens(char *line, const section *wanted) {
    line[strcspn(line, "]")] = '\0';
    char *name = trim(line + 1);
    size_t length = strlen(wanted->kind);
    if (ldx_starts_with(name, wanted->kind) && isblank((unsigned char)name[length]))
        name = trim(name + length);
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
    for (char *line; (line = strsep(&text, "\n"));) {
        size_t indent = strspn(line, " \t");
        line = trim(line);
        if (*line == '[') {
            is_inside = opens(line, wanted);
            wanted->is_found |= is_inside;
            parent = NULL;
            continue;
        }
        if (!is_inside || *line == '#' || *line == ';' || !strchr(line, '='))
            continue;
        char *name = trim(strsep(&line, "=")), *value = trim(line), key[KEY_SIZE];
        for (char *letter = name; *letter; letter++)
            if (*letter >= 'A' && *letter <= 'Z')
                *letter += 'a' - 'A';
        bool is_nested = parent && indent > parent_indent;
        snprintf(key, sizeof key, "%s%s%s", is_nested ? parent : "", is_nested ? "." : "", name);
        if (!is_nested) {
            parent = *value ? NULL : name;
            parent_indent = indent;
        }
        if (*value)
            LDX_TRY(ldx_options_set(ctx, values, key, "%s", value));
    }
    return LDX_OK;
}

static ldx_status read_section(ldx_context *ctx, const char *variable, const char *usual_file,
                               section *wanted, ldx_options *values) {
    const char *given = ldx_s3_variable(variable), *home = ldx_s3_variable("HOME");
    /* /dev/null is a common way to say that there is no such file. */
    if (given ? strcmp(given, "/dev/null") == 0 : !home)
        return LDX_OK;
    char *path = given ? ldx_strdup(ctx, given) : ldx_format(ctx, "%s/.aws/%s", home, usual_file);
    ldx_buffer text = {0};
    ldx_status status = path ? ldx_s3_read_text(ctx, path, &text) : LDX_NO_MEMORY;
    if (status == LDX_OK)
        status = parse_section(ctx, (char *)text.data, wanted, values);
    ldx_buffer_release(&text);
    ldx_free(path);
    return status == LDX_NOT_FOUND ? LDX_OK : status;
}

ldx_status ldx_s3_profile_read(ldx_context *ctx, const char *name, ldx_options *profile) {
    section own = {.kind = "profile", .name = name ? name : "default"};
    LDX_TRY(read_section(ctx, "AWS_CONFIG_FILE", "config", &own, profile));
    LDX_TRY(read_section(ctx, "AWS_SHARED_CREDENTIALS_FILE", "credentials", &own, profile));
    if (name && !own.is_found)
        return ldx_fail(ctx, LDX_INVALID, "neither AWS file has the profile '%s'", name);
    section services = {.kind = "services", .name = ldx_options_get(profile, "services")};
    if (!services.name)
        return LDX_OK;
    LDX_TRY(read_section(ctx, "AWS_CONFIG_FILE", "config", &services, profile));
    /* Going on would send the requests to AWS in place of the server that was meant. */
    if (!services.is_found)
        return ldx_fail(ctx, LDX_INVALID,
                        "the profile '%s' names [services %s], which the AWS config file lacks",
                        own.name, services.name);
    return LDX_OK;
}
