/* What Paimon's own readers and writers would make of an index in the table's manifest.
 *
 * Each check appends a clause to `reason` if it finds harm, and the first one that does ends the
 * search. */
#include "base/call.h"
#include "base/text.h"
#include "table/paimon/managed.h"
#include "table/paimon/settings.h"

#include <strings.h>

/* An index that is asked about, and what the manifest has already. */
typedef struct proposal {
    ldx_paimon_indexes indexes;
    const ldx_paimon_schema *schema;
    const ldx_field *column;
    const ldx_paimon_index_type *type;
    const char *metric;
    bool is_listed;      /* the column has an index, so its writers know of one */
    bool is_continued;   /* that is this one, with this type and metric */
    bool is_owners;      /* and a stock builder made some of it */
    bool has_other_type; /* on the column */
    bool
        has_counterpart; /* the table has a scalar index and this is a vector one, or the reverse */
} proposal;

static proposal propose(ldx_catalog *catalog, size_t column, const char *type, const char *metric) {
    proposal asked = {.indexes = {.catalog = ldx_paimon_catalog_of(catalog)},
                      .schema = ldx_paimon_catalog_of(catalog)->table->schema,
                      .column = &catalog->snapshot->columns[column],
                      .type = ldx_paimon_index_type_named(type),
                      .metric = metric};
    for (ldx_paimon_segment segment = {0};
         asked.type && ldx_paimon_next_segment(asked.indexes, &segment);) {
        asked.has_counterpart |= segment.type->is_vector != asked.type->is_vector;
        if (segment.column != asked.column)
            continue;
        const char *has = segment.record->metric;
        bool is_same = segment.type == asked.type && (!has || !metric || strcmp(has, metric) == 0);
        asked.is_listed = true;
        asked.is_continued |= is_same;
        asked.is_owners |= is_same && !segment.is_own;
        asked.has_other_type |= segment.type != asked.type;
    }
    return asked;
}

/* What no option and no flag can make work. */
static void find_obstacle(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    const char *iceberg = ldx_paimon_option(asked->schema, "metadata.iceberg.storage");
    const ldx_catalog *catalog = &asked->indexes.catalog->base;
    if (ldx_paimon_option_is(asked->schema, "global-index.enabled", "false"))
        ldx_buffer_put_text(ctx, reason, "the table sets global-index.enabled=false");
    else if (iceberg && strcasecmp(iceberg, "disabled") != 0)
        ldx_buffer_put_text(ctx, reason,
                            "the table sets metadata.iceberg.storage, and a commit that writes no "
                            "Iceberg metadata breaks that history");
    else if (asked->column->type.id == LDX_TYPE_BINARY)
        ldx_buffer_put_text(ctx, reason, "Paimon's readers fail on an index of a binary column");
    for (size_t i = 0; reason->size == 0 && i < catalog->segment_count; i++) {
        const ldx_segment_record *other = &catalog->segments[i];
        if (other->column_id == asked->column->id &&
            ldx_ends_with(other->type, LDX_PAIMON_COMPOSITE_MARK))
            ldx_buffer_put_text(ctx, reason,
                                "the column leads a %s index, beside which Paimon's readers accept "
                                "no other",
                                other->type);
    }
}

/* pypaimon 2.1 searches a bitmap's keys as bytes, where the format orders them by value, and in
 * either type it tells 0.0 from -0.0, which its scans do not. */
static void find_misreading(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    const ldx_type *key = &asked->column->type;
    char text[LDX_TYPE_TEXT_SIZE];
    bool is_ordered_as_bytes = key->id == LDX_TYPE_STRING || key->id == LDX_TYPE_BOOL;
    if (asked->type->is_vector)
        return;
    if (key->id == LDX_TYPE_FLOAT || key->id == LDX_TYPE_DOUBLE ||
        (strcmp(asked->type->name, "bitmap") == 0 && !is_ordered_as_bytes))
        ldx_buffer_put_text(ctx, reason, "pypaimon misses rows in a %s index of %s values",
                            asked->type->name, ldx_type_text(key, text));
    else if (asked->is_continued && asked->has_other_type)
        ldx_buffer_put_text(ctx, reason,
                            "pypaimon misses rows when a column has both a btree and a bitmap");
}

static bool owner_scans(const ldx_paimon_schema *schema, const char *mode) {
    const char *key = ldx_paimon_owner_mode_key(schema, mode);
    return key && ldx_paimon_mode_scans(ldx_paimon_owner_option(schema, key));
}

/* The kinds of write that the table has seen must go on working. */
static ldx_status find_troubled_write(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    static const char action[] = "global-index.column-update-action";
    if (asked->is_listed)
        return LDX_OK;
    if (ldx_paimon_option_is(asked->schema, action, "IGNORE")) {
        ldx_buffer_put_text(ctx, reason,
                            "under %s=IGNORE, Paimon's readers would use the index after an update",
                            action);
        return LDX_OK;
    }
    ldx_paimon_writes seen;
    LDX_TRY(ldx_paimon_find_writes(ctx, asked->indexes.catalog->table, asked->column->id, &seen));
    if (seen.has_update && !ldx_paimon_option_is(asked->schema, action, "DROP_PARTITION_INDEX"))
        ldx_buffer_put_text(ctx, reason,
                            "the column has been updated, and Paimon's writers refuse to update a "
                            "column that has an index");
    /* Without the owner's mode, stock searches found nothing before the index. */
    else if (seen.has_pypaimon_overwrite && asked->type->is_vector &&
             owner_scans(asked->schema, LDX_PAIMON_VECTOR_MODE))
        ldx_buffer_put_text(ctx, reason,
                            "pypaimon overwrites this table, and leaves an index behind in which "
                            "Paimon's readers would find the old rows");
    return LDX_OK;
}

/* Whether readers go by the owner's choice of this mode, and it leaves rows out. */
static const char *key_of_fast_mode(const ldx_paimon_schema *schema, const char *mode) {
    const char *key = ldx_paimon_owner_mode_key(schema, mode);
    bool is_overridden = ldx_paimon_mode_scans(ldx_paimon_option(schema, mode));
    return key && !is_overridden && !owner_scans(schema, mode) ? key : NULL;
}

static void find_mode_conflict(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    const ldx_paimon_schema *schema = asked->schema;
    const char *fast = key_of_fast_mode(schema, LDX_PAIMON_SCALAR_MODE);
    if (asked->is_owners)
        return;
    /* An owner who chose the fast mode for vectors has accepted that searches leave rows out. */
    if (asked->type->is_vector && key_of_fast_mode(schema, LDX_PAIMON_VECTOR_MODE))
        return;
    if (fast)
        ldx_buffer_put_text(ctx, reason, "under %s=%s, Paimon's readers would miss rows %s", fast,
                            ldx_paimon_option(schema, fast),
                            asked->type->is_vector ? "in a search that has a filter"
                                                   : "that are appended later");
    else if (!asked->type->is_vector && !asked->is_listed &&
             !owner_scans(schema, LDX_PAIMON_SCALAR_MODE))
        ldx_buffer_put_text(ctx, reason,
                            "the table's owner has not set " LDX_PAIMON_SCALAR_MODE
                            "=full, without which Paimon's readers would miss appended rows");
    else if (asked->has_counterpart && ldx_paimon_option_is(schema, LDX_PAIMON_REFINE, "false"))
        ldx_buffer_put_text(ctx, reason,
                            "under " LDX_PAIMON_REFINE "=false, Paimon's readers would miss rows "
                            "in a vector search that has a filter");
}

/* Readers rank a column that has no index and no option of its own by the metric that all of the
 * table's options name, or else by l2. This is that metric, with `key` set to `metric` if given. */
static const char *inferred_metric(ldx_context *ctx, const ldx_paimon_schema *schema,
                                   const char *key, const char *metric) {
    static const char *const metrics[] = {"l2", "cosine", "dot"};
    const char *name;
    json_t *options = json_object_get(schema->json, "options"), *value;
    json_object_foreach(options, name, value) {
        if (!ldx_ends_with(name, ".metric") || !json_is_string(value) ||
            (key && strcmp(name, key) == 0))
            continue;
        for (size_t i = 0; i < LDX_COUNT_OF(metrics); i++) {
            if (!ldx_paimon_metric_is(ctx, json_string_value(value), metrics[i]))
                continue;
            if (metric && strcmp(metric, metrics[i]) != 0)
                return "l2";
            metric = metrics[i];
        }
    }
    return metric ? metric : "l2";
}

/* Another vector column that readers rank by the inferred metric, or NULL. */
static const ldx_field *find_scanned_column(const proposal *asked) {
    const ldx_type *row = &asked->schema->row;
    for (const ldx_field *column = row->children; column < row->children + row->child_count;
         column++) {
        bool is_scanned =
            column != asked->column && ldx_type_is_float_vector(&column->type) &&
            !ldx_starts_with(ldx_paimon_metric_key(asked->schema, column, asked->type), "fields.");
        for (ldx_paimon_segment segment = {0};
             is_scanned && ldx_paimon_next_segment(asked->indexes, &segment);)
            is_scanned = segment.column != column;
        if (is_scanned)
            return column;
    }
    return NULL;
}

static void find_metric_conflict(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    const ldx_paimon_schema *schema = asked->schema;
    if (!asked->type->is_vector || !asked->metric || asked->is_owners)
        return;
    const char *key = ldx_paimon_metric_key(schema, asked->column, asked->type);
    const char *value = ldx_paimon_option(schema, key);
    bool fits = ldx_paimon_metric_is(ctx, value, asked->metric);
    if (fits && value)
        return;
    if (value && value == ldx_paimon_owner_option(schema, key)) {
        ldx_buffer_put_text(ctx, reason, "under %s=%s, Paimon's Java readers would not rank by %s",
                            key, value, asked->metric);
        return;
    }
    if (asked->is_continued) /* pypaimon ranks it rightly, and would not without the index */
        return;
    const ldx_field *other =
        fits ? NULL : ldx_paimon_column_served(ctx, asked->indexes, key, asked->column);
    if (!other && owner_scans(schema, LDX_PAIMON_VECTOR_MODE) &&
        strcmp(inferred_metric(ctx, schema, NULL, NULL),
               inferred_metric(ctx, schema, key, asked->metric)) != 0)
        other = find_scanned_column(asked);
    if (other)
        ldx_buffer_put_text(ctx, reason,
                            "it needs %s set, which would change how Paimon's readers rank column "
                            "'%s'",
                            key, other->name);
}

/* Harm that stays whatever options lakedex sets. */
static ldx_status find_lasting_harm(ldx_context *ctx, const proposal *asked, ldx_buffer *reason) {
    find_misreading(ctx, asked, reason);
    if (reason->size == 0)
        LDX_TRY(find_troubled_write(ctx, asked, reason));
    return ldx_buffer_status(ctx, reason);
}

ldx_status ldx_paimon_find_harm(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                const char *type, const char *metric, ldx_buffer *reason) {
    proposal asked = propose(catalog, column, type, metric);
    if (!asked.type)
        return LDX_OK;
    find_obstacle(ctx, &asked, reason);
    if (reason->size == 0)
        find_mode_conflict(ctx, &asked, reason);
    if (reason->size == 0)
        find_metric_conflict(ctx, &asked, reason);
    if (reason->size == 0)
        LDX_TRY(find_lasting_harm(ctx, &asked, reason));
    return ldx_buffer_status(ctx, reason);
}

/* Java ranks the rows that it scans by the table's option, whatever the index's metric. */
bool ldx_paimon_scans_uncovered(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                const char *type, const char *metric) {
    proposal asked = propose(catalog, column, type, metric);
    if (!asked.type)
        return false;
    const char *mode = ldx_paimon_option(
        asked.schema, asked.type->is_vector ? LDX_PAIMON_VECTOR_MODE : LDX_PAIMON_SCALAR_MODE);
    if (!ldx_paimon_mode_scans(mode ? mode
                                    : ldx_paimon_option(asked.schema, LDX_PAIMON_COMMON_MODE)))
        return false;
    if (!asked.type->is_vector)
        return true;
    const char *key = ldx_paimon_metric_key(asked.schema, asked.column, asked.type);
    return ldx_paimon_metric_is(ctx, ldx_paimon_option(asked.schema, key), metric);
}

ldx_status ldx_paimon_check_build(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                  const char *type) {
    LDX_TRY(ldx_paimon_check_not_bypassed(ctx, catalog->snapshot));
    proposal asked = propose(catalog, column, type, NULL);
    ldx_buffer reason = {0};
    find_obstacle(ctx, &asked, &reason);
    ldx_status status = ldx_buffer_status(ctx, &reason);
    if (status == LDX_OK && reason.size > 0)
        status = ldx_fail(ctx, LDX_INVALID,
                          "the %s index on column '%s' cannot be in the table's manifest: %s; use "
                          "--sidecar",
                          type, asked.column->name, (const char *)reason.data);
    ldx_buffer_release(&reason);
    return status;
}

ldx_status ldx_paimon_warn_of_harm(ldx_context *ctx, ldx_catalog *catalog,
                                   const ldx_segment_record *record) {
    const ldx_paimon_schema *schema = ldx_paimon_catalog_of(catalog)->table->schema;
    const ldx_field *column = ldx_type_field_by_id(&schema->row, record->column_id);
    proposal asked =
        propose(catalog, (size_t)(column - schema->row.children), record->type, record->metric);
    ldx_buffer reason = {0};
    ldx_status status = find_lasting_harm(ctx, &asked, &reason);
    if (status == LDX_OK && reason.size > 0)
        ldx_warn(ctx, "--native puts the index on '%s' in the table's manifest, although %s",
                 column->name, (const char *)reason.data);
    ldx_buffer_release(&reason);
    return status;
}
