/* Options are few, so they are a plain list, searched from its end. */
#include "base/options.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static ldx_option *find(const ldx_options *options, const char *key) {
    for (size_t at = ldx_options_count(options); at-- > 0;) {
        ldx_option *entry = LDX_BUFFER_ITEMS(&options->entries, ldx_option) + at;
        if (entry->key[0] == key[0] && strcmp(entry->key, key) == 0)
            return entry;
    }
    return NULL;
}

/* Overwrites `existing`, or adds an entry if that is NULL. */
static ldx_status store(ldx_context *ctx, ldx_options *options, ldx_option *existing,
                        ldx_option entry) {
    entry.key = existing ? existing->key : ldx_arena_strdup(ctx, &options->text, entry.key);
    entry.value = ldx_arena_copy(ctx, &options->text, entry.value, entry.size);
    if (!entry.key || !entry.value)
        return LDX_NO_MEMORY;
    if (!existing)
        return ldx_buffer_append(ctx, &options->entries, &entry, sizeof entry);
    *existing = entry;
    return LDX_OK;
}

ldx_options *ldx_options_new(void) { return LDX_NEW(&(ldx_context){0}, ldx_options); }

void ldx_options_free(ldx_options *options) {
    if (options)
        ldx_options_release(options);
    ldx_free(options);
}

ldx_status ldx_options_add_bytes(ldx_options *options, const char *key, const void *value,
                                 size_t size) {
    if (!options || !key || !value)
        return LDX_INVALID;
    return store(&(ldx_context){0}, options, NULL, (ldx_option){key, value, size});
}

ldx_status ldx_options_add(ldx_options *options, const char *key, const char *value) {
    return ldx_options_add_bytes(options, key, value, value ? strlen(value) : 0);
}

void ldx_options_on_progress(ldx_options *options, ldx_progress_fn callback, void *payload) {
    if (!options)
        return;
    options->callbacks.progress = callback;
    options->callbacks.progress_payload = payload;
}

void ldx_options_on_warning(ldx_options *options, ldx_warning_fn callback, void *payload) {
    if (!options)
        return;
    options->callbacks.warning = callback;
    options->callbacks.warning_payload = payload;
}

void ldx_options_on_tasks(ldx_options *options, ldx_tasks_fn callback, void *payload) {
    if (!options)
        return;
    options->callbacks.tasks = callback;
    options->callbacks.tasks_payload = payload;
}

ldx_status ldx_options_set(ldx_context *ctx, ldx_options *options, const char *key,
                           const char *format, ...) {
    ldx_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    ldx_buffer_put_text_list(ctx, &text, format, arguments);
    va_end(arguments);
    ldx_option entry = {key, (const char *)text.data, text.size};
    ldx_status status =
        text.failed ? LDX_NO_MEMORY : store(ctx, options, find(options, key), entry);
    ldx_buffer_release(&text);
    return status;
}

ldx_status ldx_options_copy(ldx_context *ctx, ldx_options *to, const ldx_options *from,
                            const char *prefix) {
    for (size_t at = 0; at < ldx_options_count(from); at++) {
        ldx_option entry = *ldx_options_at(from, at);
        if (!ldx_starts_with(entry.key, prefix))
            continue;
        entry.key += strlen(prefix);
        LDX_TRY(store(ctx, to, find(to, entry.key), entry));
    }
    return LDX_OK;
}

void ldx_options_release(ldx_options *options) {
    ldx_buffer_release(&options->entries);
    ldx_arena_release(&options->text);
}

size_t ldx_options_count(const ldx_options *options) {
    return options ? LDX_BUFFER_COUNT(&options->entries, ldx_option) : 0;
}

const ldx_option *ldx_options_at(const ldx_options *options, size_t at) {
    return LDX_BUFFER_ITEMS(&options->entries, const ldx_option) + at;
}

const char *ldx_options_get(const ldx_options *options, const char *key) {
    const ldx_option *entry = find(options, key);
    return entry ? entry->value : NULL;
}

ldx_status ldx_options_flag(ldx_context *ctx, const ldx_options *options, const char *key,
                            bool *value) {
    const char *text = ldx_options_get(options, key);
    if (!text)
        return LDX_OK;
    if (strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
        return ldx_fail(ctx, LDX_INVALID, "%s must be true or false, not '%s'", key, text);
    *value = strcasecmp(text, "true") == 0;
    return LDX_OK;
}

ldx_status ldx_options_integer(ldx_context *ctx, const ldx_options *options, const char *key,
                               uint64_t least, uint64_t most, uint64_t *value) {
    const char *text = ldx_options_get(options, key);
    if (!text)
        return LDX_OK;
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (isdigit((unsigned char)*text) && !*end && !errno && number >= least && number <= most) {
        *value = number;
        return LDX_OK;
    }
    if (most >= INT64_MAX && !errno)
        return ldx_fail(ctx, LDX_INVALID,
                        "%s must be a whole number of at least %" PRIu64 ", not '%s'", key, least,
                        text);
    return ldx_fail(ctx, LDX_INVALID,
                    "%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", key,
                    least, most, text);
}

ldx_status ldx_options_choice(ldx_context *ctx, const ldx_options *options, const char *key,
                              const char *const *names, size_t *choice) {
    const char *text = ldx_options_get(options, key);
    char listed[128] = "";
    for (size_t i = 0; text && names[i]; i++) {
        if (strcmp(text, names[i]) == 0) {
            *choice = i;
            return LDX_OK;
        }
        size_t used = strlen(listed);
        snprintf(listed + used, sizeof listed - used, "%s%s", i ? ", " : "", names[i]);
    }
    return text ? ldx_fail(ctx, LDX_INVALID, "%s must be one of %s, not '%s'", key, listed, text)
                : LDX_OK;
}

ldx_status ldx_options_number(ldx_context *ctx, const ldx_options *options, const char *key,
                              double least, double most, double *value) {
    const char *text = ldx_options_get(options, key);
    if (!text)
        return LDX_OK;
    double number;
    const char *end = ldx_parse_double(text, &number);
    if (end == text || *end || !(number >= least && number <= most))
        return ldx_fail(ctx, LDX_INVALID, "%s must be a number from %g to %g, not '%s'", key, least,
                        most, text);
    *value = number;
    return LDX_OK;
}

typedef struct unit {
    const char *names; /* each between spaces */
    double factor;
} unit;

static bool parse_quantity(const char *text, const unit *units, size_t count, double *value) {
    const char *name = ldx_parse_double(text, value);
    if (name == text || !(*value >= 0))
        return false;
    name += strspn(name, " ");
    if (!*name)
        return *value < 0x1p62;
    char word[16] = " ";
    size_t length = strlen(name);
    if (length + 3 > sizeof word || strchr(name, ' '))
        return false;
    for (size_t i = 0; i < length; i++)
        word[i + 1] = (char)tolower((unsigned char)name[i]);
    word[length + 1] = ' ';
    for (size_t i = 0; i < count; i++)
        if (strstr(units[i].names, word))
            return (*value *= units[i].factor) < 0x1p62;
    return false;
}

ldx_status ldx_options_size(ldx_context *ctx, const ldx_options *options, const char *key,
                            uint64_t *bytes) {
    static const unit units[] = {{" b bytes ", 1},
                                 {" k kb kib ", 0x1p10},
                                 {" m mb mib ", 0x1p20},
                                 {" g gb gib ", 0x1p30},
                                 {" t tb tib ", 0x1p40}};
    const char *text = ldx_options_get(options, key);
    double value;
    if (!text)
        return LDX_OK;
    if (!parse_quantity(text, units, LDX_COUNT_OF(units), &value))
        return ldx_fail(ctx, LDX_INVALID, "%s must be a size such as 512M or 2G, not '%s'", key,
                        text);
    *bytes = (uint64_t)value;
    return LDX_OK;
}

ldx_status ldx_options_duration(ldx_context *ctx, const ldx_options *options, const char *key,
                                double *seconds) {
    static const unit units[] = {{" ms ", 1e-3},
                                 {" s sec second seconds ", 1},
                                 {" m min minute minutes ", 60},
                                 {" h hour hours ", 3600},
                                 {" d day days ", 86400}};
    const char *text = ldx_options_get(options, key);
    double value;
    if (!text)
        return LDX_OK;
    if (!parse_quantity(text, units, LDX_COUNT_OF(units), &value))
        return ldx_fail(ctx, LDX_INVALID, "%s must be a time such as 5s, 30m, 12h or 1d, not '%s'",
                        key, text);
    *seconds = value;
    return LDX_OK;
}

ldx_status ldx_options_interval(ldx_context *ctx, const ldx_options *options, const char *key,
                                double *seconds) {
    if (!ldx_options_get(options, key))
        return LDX_OK;
    LDX_TRY(ldx_options_duration(ctx, options, key, seconds));
    return *seconds > 0
               ? LDX_OK
               : ldx_fail(ctx, LDX_INVALID, "%s must be above 0; leave it out for none", key);
}

static bool is_known(const char *key, const char *const *known) {
    for (; known && *known; known++)
        if (key[0] == **known && (strcmp(key, *known) == 0 ||
                                  (ldx_ends_with(*known, ".") && ldx_starts_with(key, *known))))
            return true;
    return false;
}

/* Suggests the nearest name, or else lists them. Prefixes and internal names are left out. */
static ldx_status refuse_unknown(ldx_context *ctx, const char *key, const char *const *known) {
    ldx_suggestion suggestion = {.wanted = key};
    ldx_buffer names = {0};
    for (; known && *known; known++) {
        ldx_suggestion_offer(&suggestion, *known);
        if (**known != '_' && !ldx_ends_with(*known, "."))
            ldx_buffer_put_text(ctx, &names, "%s%s", names.size ? ", " : "; there are ", *known);
    }
    bool lists = !suggestion.hint[0] && names.size > 0 && !names.failed;
    ldx_fail(ctx, LDX_INVALID, "unknown option '%s'%s", key,
             lists ? (const char *)names.data : suggestion.hint);
    ldx_buffer_release(&names);
    return LDX_INVALID;
}

ldx_status ldx_options_check(ldx_context *ctx, const ldx_options *options,
                             const char *const *known) {
    for (size_t at = 0; at < ldx_options_count(options); at++) {
        const char *key = ldx_options_at(options, at)->key;
        if (!is_known(key, known))
            return refuse_unknown(ctx, key, known);
    }
    return LDX_OK;
}
