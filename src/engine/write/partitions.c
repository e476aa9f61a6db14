/* Matches the values of --partition with those of each part, as text. */
#include "engine/write/partitions.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* The value that a "partition" option gives to `key`, or NULL. */
static const char *wanted_value(const ldx_option *option, const char *key) {
    size_t length = strlen(key);
    bool names_key = strcmp(option->key, "partition") == 0 &&
                     strncmp(option->value, key, length) == 0 && option->value[length] == '=';
    return names_key ? option->value + length + 1 : NULL;
}

static ldx_status check_partition_option(ldx_context *ctx, const ldx_snapshot *snapshot,
                                         const ldx_option *option) {
    const char *equals = strchr(option->value, '=');
    if (!equals)
        return ldx_fail(ctx, LDX_INVALID, "--partition takes key=value, not '%s'", option->value);
    if (snapshot->partition_key_count == 0)
        return ldx_fail(ctx, LDX_INVALID, "--partition %s: the table is not partitioned",
                        option->value);
    char key[128];
    snprintf(key, sizeof key, "%.*s", (int)(equals - option->value), option->value);
    ldx_suggestion suggestion = {.wanted = key};
    for (size_t at = 0; at < snapshot->partition_key_count; at++) {
        if (wanted_value(option, snapshot->partition_keys[at]))
            return LDX_OK;
        ldx_suggestion_offer(&suggestion, snapshot->partition_keys[at]);
    }
    return ldx_fail(ctx, LDX_INVALID, "--partition %s: the table has no partition key '%s'%s",
                    option->value, key, suggestion.hint);
}

static bool part_is_chosen(const ldx_snapshot *snapshot, const ldx_part *part,
                           const ldx_options *options) {
    for (size_t key = 0; key < snapshot->partition_key_count; key++) {
        const char *value = part->partition ? part->partition[key] : NULL;
        bool constrained = false, matches = false;
        for (size_t at = 0; at < ldx_options_count(options); at++) {
            const char *wanted =
                wanted_value(ldx_options_at(options, at), snapshot->partition_keys[key]);
            constrained |= wanted != NULL;
            matches |= wanted && value && strcmp(wanted, value) == 0;
        }
        if (constrained && !matches)
            return false;
    }
    return true;
}

ldx_status ldx_select_partitions(ldx_context *ctx, const ldx_snapshot *snapshot,
                                 const ldx_options *options, ldx_rowset *rows) {
    LDX_TRY(ldx_rowset_init(ctx, rows, snapshot->rows));
    const char *last = ldx_options_get(options, "partition");
    if (!last)
        return ldx_rowset_add_range(ctx, rows, (ldx_range){0, snapshot->rows});
    for (size_t at = 0; at < ldx_options_count(options); at++)
        if (strcmp(ldx_options_at(options, at)->key, "partition") == 0)
            LDX_TRY(check_partition_option(ctx, snapshot, ldx_options_at(options, at)));
    for (size_t at = 0; at < snapshot->part_count; at++)
        if (part_is_chosen(snapshot, &snapshot->parts[at], options))
            LDX_TRY(ldx_rowset_add_range(ctx, rows, snapshot->parts[at].rows));
    if (ldx_rowset_count(rows) == 0)
        return ldx_fail(ctx, LDX_INVALID, "no partition of the table matches --partition %s", last);
    return LDX_OK;
}
