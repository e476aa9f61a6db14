/* Tables with a primary key. A file has each key once, so where no two files of a bucket can share
 * a live key, its rows are read as an append table's. Any other bucket would have to be merged. */
#include "base/memory.h"
#include "expr/value.h"
#include "table/paimon/table.h"

#include <stdlib.h>

/* A file of a bucket, with the types by which its keys compare. */
typedef struct run {
    const ldx_paimon_file *file;
    const ldx_type *key;
} run;

/* A manifest's keys leave out the partition's columns. */
static ldx_status find_key_type(ldx_context *ctx, ldx_paimon_table *table, ldx_type *key) {
    const ldx_paimon_schema *schema = table->schema;
    const json_t *names = json_object_get(schema->json, "primaryKeys");
    ldx_field *fields = ldx_arena_alloc(ctx, &table->arena, json_array_size(names), sizeof *fields);
    if (!fields)
        return LDX_NO_MEMORY;
    *key = (ldx_type){.id = LDX_TYPE_STRUCT, .children = fields};
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const ldx_field *column = name ? ldx_type_field_by_name(&schema->row, name) : NULL;
        if (!column)
            return ldx_fail(ctx, LDX_BAD_DATA, "a primary key is not a column");
        size_t at = 0;
        while (at < schema->partition_key_count && strcmp(schema->partition_keys[at], name) != 0)
            at++;
        if (at == schema->partition_key_count)
            fields[key->child_count++] = *column;
    }
    return LDX_OK;
}

/* Keys that cannot be read count as equal, and so as overlapping. */
static int compare_keys(const ldx_type *key, ldx_bytes left, ldx_bytes right) {
    for (size_t at = 0; at < key->child_count; at++) {
        const ldx_type *type = &key->children[at].type;
        ldx_paimon_value a = {0}, b = {0};
        if (!ldx_type_is_ordered(type) ||
            !ldx_paimon_row_value(left, key->child_count, at, type, &a) ||
            !ldx_paimon_row_value(right, key->child_count, at, type, &b) || a.is_null || b.is_null)
            return 0;
        int order = ldx_value_compare(type, a.bytes, b.bytes);
        if (order != 0)
            return order;
    }
    return 0;
}

static int compare_buckets(const ldx_paimon_file *a, const ldx_paimon_file *b) {
    if (a->partition_hash != b->partition_hash)
        return a->partition_hash < b->partition_hash ? -1 : 1;
    return (a->bucket > b->bucket) - (a->bucket < b->bucket);
}

static int compare_runs(const void *left, const void *right) {
    const run *a = left, *b = right;
    int order = compare_buckets(a->file, b->file);
    return order != 0 ? order : compare_keys(a->key, a->file->least_key, b->file->least_key);
}

/* Compaction leaves a key once in each level above 0. With deletion vectors, or where the first row
 * wins, it leaves it live once in all of those levels. */
static bool needs_merging(const ldx_paimon_schema *schema, const run *runs, size_t count) {
    bool has_level_0 = false, has_one_level = true, overlaps = false;
    for (size_t at = 0; at < count; at++) {
        has_level_0 |= runs[at].file->level == 0;
        has_one_level &= runs[at].file->level == runs->file->level;
        overlaps |= at > 0 && (ldx_paimon_option_is(schema, "pk-clustering-override", "true") ||
                               compare_keys(runs->key, runs[at - 1].file->greatest_key,
                                            runs[at].file->least_key) >= 0);
    }
    bool is_merged = has_one_level ||
                     ldx_paimon_option_is(schema, "deletion-vectors.enabled", "true") ||
                     ldx_paimon_option_is(schema, "merge-engine", "first-row");
    return overlaps && (has_level_0 || !is_merged);
}

static ldx_status refuse_bucket(ldx_context *ctx, const ldx_paimon_table *table,
                                const ldx_paimon_file *file) {
    bool has_vectors = ldx_paimon_option_is(table->schema, "deletion-vectors.enabled", "true");
    return ldx_fail(ctx, LDX_UNSUPPORTED,
                    "%s is a Paimon primary-key table whose rows must be merged as they are read: "
                    "files of bucket %" PRId64 ", such as %s, may share keys; %s",
                    table->base.path, file->bucket, file->name,
                    has_vectors ? "compact it, or set deletion-vectors.merge-on-read=false"
                                : "compact it fully, and set deletion-vectors.enabled=true so that "
                                  "it stays searchable");
}

/* Stock readers do not show rows that wait for a bucket, or for the compaction that makes their
 * deletion vectors. */
static void keep_visible_files(ldx_paimon_table *table) {
    const ldx_paimon_schema *schema = table->schema;
    bool hides_level_0 =
        ldx_paimon_option_is(schema, "deletion-vectors.enabled", "true")
            ? !ldx_paimon_option_is(schema, "deletion-vectors.merge-on-read", "true")
            : ldx_paimon_option_is(schema, "merge-engine", "first-row");
    ldx_paimon_file *files = LDX_BUFFER_ITEMS(&table->files.items, ldx_paimon_file);
    size_t kept = 0;
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&table->files.items, ldx_paimon_file); i++)
        if (files[i].bucket >= 0 && (files[i].level > 0 || !hides_level_0))
            files[kept++] = files[i];
    table->files.items.size = kept * sizeof *files;
}

ldx_status ldx_paimon_select_keyed_files(ldx_context *ctx, ldx_paimon_table *table) {
    if (ldx_paimon_option_is(table->schema, "chain-table.enabled", "true"))
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "%s sets chain-table.enabled, so its rows are merged from several "
                        "branches, and lakedex reads only the main branch",
                        table->base.path);
    ldx_type key;
    LDX_TRY(find_key_type(ctx, table, &key));
    keep_visible_files(table);
    size_t count = LDX_BUFFER_COUNT(&table->files.items, ldx_paimon_file);
    run *runs = ldx_alloc(ctx, count, sizeof *runs);
    if (!runs)
        return LDX_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        runs[i] =
            (run){.file = LDX_BUFFER_ITEMS(&table->files.items, ldx_paimon_file) + i, .key = &key};
    qsort(runs, count, sizeof *runs, compare_runs);
    ldx_status status = LDX_OK;
    for (size_t at = 0, end = 0; status == LDX_OK && at < count; at = end) {
        while (end < count && compare_buckets(runs[at].file, runs[end].file) == 0)
            end++;
        if (needs_merging(table->schema, runs + at, end - at))
            status = refuse_bucket(ctx, table, runs[at].file);
    }
    ldx_free(runs);
    return status;
}

static ldx_status mark_part(ldx_context *ctx, ldx_paimon_table *table, size_t part,
                            ldx_rowset *deleted) {
    enum { UPDATE_BEFORE = 1, DELETE = 3, STEP_ROWS = 1 << 16 };
    static const ldx_field kind = {.name = "_VALUE_KIND", .id = -1, .type.id = LDX_TYPE_INT32};
    ldx_range rows = table->base.parts[part].rows;
    ldx_column_reader *reader;
    LDX_TRY(ldx_paimon_open_system_column(ctx, table, table->groups[part].files, &kind, &reader));
    ldx_array kinds;
    ldx_status status = ldx_array_init(ctx, &kinds, &kind.type);
    for (uint64_t first = 0; status == LDX_OK && first < rows.count; first += STEP_ROWS) {
        ldx_array_clear(&kinds);
        status = reader->read(ctx, reader, first, LDX_MIN(rows.count - first, STEP_ROWS), &kinds);
        const int32_t *values = LDX_BUFFER_ITEMS(&kinds.values, const int32_t);
        for (size_t at = 0; status == LDX_OK && at < kinds.length; at++)
            if (values[at] == UPDATE_BEFORE || values[at] == DELETE)
                status = ldx_rowset_add(ctx, deleted, rows.first + first + at);
    }
    ldx_array_release(&kinds);
    reader->close(reader);
    return status;
}

ldx_status ldx_paimon_mark_retractions(ldx_context *ctx, ldx_paimon_table *table,
                                       ldx_rowset *deleted) {
    for (size_t part = 0; part < table->base.part_count; part++)
        if (table->groups[part].files->may_retract)
            LDX_TRY(mark_part(ctx, table, part, deleted));
    return LDX_OK;
}
