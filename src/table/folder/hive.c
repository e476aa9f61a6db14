/* Hive, Spark, Arrow, Polars and DuckDB all escape these names with percent signs. */
#include "table/folder/hive.h"

#include "base/text.h"
#include "expr/literal.h"
#include "table/values.h"

#include <stdio.h>
#include <stdlib.h>

static const char NULL_VALUE[] = "__HIVE_DEFAULT_PARTITION__", DUCKDB_NULL[] = "NULL";

ldx_status ldx_hive_parse(ldx_context *ctx, ldx_arena *arena, const char *name,
                          ldx_hive_path *path) {
    size_t most = 0;
    for (const char *at = name; *at; at++)
        most += *at == '=';
    *path = (ldx_hive_path){0};
    if (most == 0)
        return LDX_OK;
    char *step = ldx_arena_strdup(ctx, arena, name);
    ldx_hive_pair *pairs = ldx_arena_alloc(ctx, arena, most, sizeof *pairs);
    if (!step || !pairs)
        return LDX_NO_MEMORY;
    path->pairs = pairs;
    for (char *slash; (slash = strchr(step, '/')); step = slash + 1) {
        *slash = '\0';
        char *value = strchr(step, '=');
        if (!value || value == step)
            continue;
        *value++ = '\0';
        pairs[path->count++] =
            (ldx_hive_pair){ldx_percent_decode(step),
                            strcmp(value, NULL_VALUE) == 0 ? NULL : ldx_percent_decode(value)};
    }
    return LDX_OK;
}

const ldx_hive_pair *ldx_hive_find(const ldx_hive_path *path, const char *key) {
    for (size_t at = path->count; at-- > 0;)
        if (strcmp(path->pairs[at].key, key) == 0)
            return &path->pairs[at];
    return NULL;
}

void ldx_hive_note_writer(ldx_hive_path *path, ldx_bytes writer) {
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)writer.size,
             writer.size ? (const char *)writer.data : "");
    static const char first_major[] = "DuckDB version v1.";
    /* Before 1.1 it gave no version. */
    bool is_old =
        strcmp(text, "DuckDB") == 0 ||
        (ldx_starts_with(text, first_major) && strtol(text + strlen(first_major), NULL, 10) <= 4);
    for (size_t at = 0; is_old && at < path->count; at++)
        if (ldx_same_text(path->pairs[at].value, DUCKDB_NULL))
            path->pairs[at].value = NULL;
}

static ldx_type_id type_of(const char *value) {
    char written[24];
    snprintf(written, sizeof written, "%lld", strtoll(value, NULL, 10));
    if (strcmp(written, value) == 0)
        return LDX_TYPE_INT64;
    ldx_context aside = {0};
    ldx_literal date;
    bool is_date =
        strlen(value) == strlen("2024-02-29") && value[4] == '-' && value[7] == '-' &&
        ldx_literal_parse(&aside, LDX_LITERAL_TIMESTAMP, ldx_bytes_of(value), &date) == LDX_OK;
    return is_date ? LDX_TYPE_DATE : LDX_TYPE_STRING;
}

void ldx_hive_infer(const char *value, ldx_type *type) {
    if (!value || strcmp(value, DUCKDB_NULL) == 0)
        return;
    ldx_type_id id = type_of(value);
    type->id = type->id == LDX_TYPE_NULL || type->id == id ? id : LDX_TYPE_STRING;
}

ldx_status ldx_hive_convert(ldx_context *ctx, ldx_arena *arena, ldx_hive_pair *pair,
                            const ldx_type *type, ldx_bytes *value) {
    bool is_text = type->id == LDX_TYPE_STRING || type->id == LDX_TYPE_BINARY;
    if (!is_text && ldx_same_text(pair->value, DUCKDB_NULL))
        pair->value = NULL;
    const char *text = pair->value;
    *value = text ? ldx_bytes_of(text) : (ldx_bytes){0};
    if (!text || is_text)
        return LDX_OK;
    ldx_status status = ldx_value_from_text(ctx, arena, type, *value, value);
    char name[LDX_TYPE_TEXT_SIZE];
    if (status == LDX_BAD_DATA)
        return ldx_fail(ctx, status,
                        "'%s' is not a value of the column's type, %s; rename the folder", text,
                        ldx_type_text(type, name));
    return status;
}
