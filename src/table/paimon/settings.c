/* Works out the options that a table's indexes need, and writes them as its next schema. */
#include "table/paimon/settings.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/metric.h"
#include "base/text.h"
#include "table/paimon/managed.h"

#include <strings.h>

enum { MOST_ATTEMPTS = 20 };

static bool is_removed(const ldx_change *change, const ldx_segment_record *record) {
    for (size_t i = 0; change && i < change->removed_count; i++) {
        if (change->removed[i] == record)
            return true;
    }
    return false;
}

/* Added segments come first, so that the index that is being built has the first say. */
bool ldx_paimon_next_segment(ldx_paimon_indexes indexes, ldx_paimon_segment *segment) {
    const ldx_catalog *catalog = &indexes.catalog->base;
    size_t added = indexes.change ? indexes.change->added_count : 0;
    while (segment->next < added + catalog->segment_count) {
        size_t at = segment->next++;
        const ldx_segment_record *record =
            at < added ? indexes.change->added[at] : &catalog->segments[at - added];
        *segment = (ldx_paimon_segment){
            .record = record,
            .type = ldx_paimon_index_type_named(record->type),
            .column = ldx_type_field_by_id(&indexes.catalog->table->schema->row, record->column_id),
            .is_own = json_object_get(record->coverage, LDX_PAIMON_COLUMN_TYPE) != NULL,
            .is_added = at < added,
            .next = segment->next,
        };
        if (segment->type && segment->column && (at < added || !is_removed(indexes.change, record)))
            return true;
    }
    return false;
}

bool ldx_paimon_mode_scans(const char *mode) {
    return mode && (strcasecmp(mode, "full") == 0 || strcasecmp(mode, "detail") == 0);
}

const char *ldx_paimon_owner_mode_key(const ldx_paimon_schema *schema, const char *key) {
    if (ldx_paimon_owner_option(schema, key))
        return key;
    return ldx_paimon_option(schema, LDX_PAIMON_COMMON_MODE) ? LDX_PAIMON_COMMON_MODE : NULL;
}

/* A column's own option wins. lakedex never adds one: Java cannot open a table in which it has
 * outlived the column's name. */
const char *ldx_paimon_metric_key(const ldx_paimon_schema *schema, const ldx_field *column,
                                  const ldx_paimon_index_type *type) {
    const char *key, *found = type->metric_option;
    json_t *options = json_object_get(schema->json, "options"), *value;
    json_object_foreach(options, key, value) {
        const char *of_column = ldx_paimon_column_option_name(key, column->name);
        if (of_column &&
            (strcmp(of_column, "distance.metric") == 0 || strcmp(of_column, "metric") == 0))
            return key;
        if (ldx_starts_with(key, type->option_prefix) &&
            strcmp(key + strlen(type->option_prefix), "metric") == 0)
            found = key;
    }
    return found;
}

bool ldx_paimon_metric_is(ldx_context *ctx, const char *value, const char *metric) {
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_metric set = LDX_METRIC_DOT;
    return (!value || ldx_metric_parse(&aside, value, &set) == LDX_OK) &&
           strcmp(ldx_metric_name(set), metric) == 0;
}

/* Stock builders do not record it. */
static const char *known_metric(ldx_paimon_indexes indexes, const ldx_field *column) {
    for (ldx_paimon_segment segment = {0}; ldx_paimon_next_segment(indexes, &segment);) {
        if (segment.column == column && segment.record->metric)
            return segment.record->metric;
    }
    return NULL;
}

/* Whether the segment is on another column than the one before, which spares repeated work. */
static bool starts_column(const ldx_paimon_segment *segment, const ldx_field **last) {
    bool is_new = segment->column != *last;
    *last = segment->column;
    return is_new;
}

const ldx_field *ldx_paimon_column_served(ldx_context *ctx, ldx_paimon_indexes indexes,
                                          const char *key, const ldx_field *except) {
    const ldx_paimon_schema *schema = indexes.catalog->table->schema;
    const ldx_field *last = NULL;
    for (ldx_paimon_segment segment = {0}; ldx_paimon_next_segment(indexes, &segment);) {
        if (!segment.type->is_vector || segment.column == except ||
            !starts_column(&segment, &last) ||
            strcmp(ldx_paimon_metric_key(schema, segment.column, segment.type), key) != 0)
            continue;
        const char *metric = known_metric(indexes, segment.column);
        if (!metric || ldx_paimon_metric_is(ctx, ldx_paimon_option(schema, key), metric))
            return segment.column;
    }
    return NULL;
}

/* The options of the next schema. Starts zeroed but for `indexes`. */
typedef struct draft {
    ldx_paimon_indexes indexes;
    const ldx_paimon_schema *schema;
    json_t *options;
    json_t *own;    /* as in ldx_paimon_schema */
    json_t *needed; /* the set of keys that some index depends on */
    ldx_buffer lines;
} draft;

/* How a need stands to the indexes that have it. */
typedef struct need {
    bool exists;
    bool is_own;  /* one is lakedex's, so that the option is lakedex's to set */
    bool insists; /* one is being added with --native */
} need;

static void draft_release(draft *next) {
    json_decref(next->options);
    json_decref(next->own);
    json_decref(next->needed);
    ldx_buffer_release(&next->lines);
}

static ldx_status end_line(ldx_context *ctx, ldx_buffer *lines) {
    ldx_buffer_put_zeros(ctx, lines, 1);
    return ldx_buffer_status(ctx, lines);
}

static ldx_status set_option(ldx_context *ctx, draft *next, const char *key, const char *value) {
    const char *before = ldx_paimon_owner_option(next->schema, key);
    json_t *note = json_pack("{s:s, s:s?}", "value", value, "before", before);
    LDX_TRY(ldx_json_set(ctx, next->own, key, ldx_json_omit_null(note, "before")));
    LDX_TRY(ldx_json_set(ctx, next->options, key, json_string(value)));
    ldx_buffer_put_text(ctx, &next->lines, "set %s=%s", key, value);
    if (before)
        ldx_buffer_put_text(ctx, &next->lines, " (was %s)", before);
    return end_line(ctx, &next->lines);
}

/* `chosen` is the value in force, or NULL; `fits` is whether it serves. */
static ldx_status require(ldx_context *ctx, draft *next, need wanted, const char *key,
                          const char *value, const char *chosen, bool fits) {
    if (!wanted.exists)
        return LDX_OK;
    LDX_TRY(ldx_json_set(ctx, next->needed, key, json_true()));
    bool may_set = wanted.is_own && (!chosen || wanted.insists);
    return !fits && may_set ? set_option(ctx, next, key, value) : LDX_OK;
}

static ldx_status require_mode(ldx_context *ctx, draft *next, need wanted, const char *key) {
    const char *mode = ldx_paimon_option(next->schema, key);
    mode = mode ? mode : ldx_paimon_option(next->schema, LDX_PAIMON_COMMON_MODE);
    return require(ctx, next, wanted, key, "full", mode, ldx_paimon_mode_scans(mode));
}

/* One option serves all columns with an index of the type, and stays while one is right by it. */
static ldx_status require_metric(ldx_context *ctx, draft *next, const ldx_paimon_segment *segment,
                                 need wanted) {
    const char *key = ldx_paimon_metric_key(next->schema, segment->column, segment->type);
    const char *metric = segment->record->metric, *value = ldx_paimon_text(next->options, key);
    LDX_TRY(ldx_json_set(ctx, next->needed, key, json_true()));
    bool fits = metric && ldx_paimon_metric_is(ctx, value, metric);
    if (!metric || !wanted.is_own || (fits && value))
        return LDX_OK;
    bool is_just_set = value && !ldx_paimon_option_is(next->schema, key, value);
    if (!fits && ldx_paimon_owner_option(next->schema, key) && !wanted.insists)
        return LDX_OK;
    if (fits ||
        (!is_just_set && !ldx_paimon_column_served(ctx, next->indexes, key, segment->column)))
        return set_option(ctx, next, key, strcmp(metric, "dot") == 0 ? "inner_product" : metric);
    if (segment->is_added || !next->indexes.change)
        ldx_warn(
            ctx,
            "Paimon's Java readers take one metric for all %s indexes, so they will not rank the "
            "scanned rows of column '%s' by %s; build it with --replace and another --type, or "
            "with --sidecar",
            segment->type->name, segment->column->name, metric);
    return LDX_OK;
}

static need either(need a, need b) {
    return (need){.exists = a.exists || b.exists,
                  .is_own = a.is_own || b.is_own,
                  .insists = a.insists || b.insists};
}

static ldx_status draft_needs(ldx_context *ctx, draft *next) {
    const ldx_change *change = next->indexes.change;
    next->schema = next->indexes.catalog->table->schema;
    const json_t *options = json_object_get(next->schema->json, "options");
    next->options = json_is_object(options) ? json_deep_copy(options) : json_object();
    next->own =
        next->schema->own_options ? json_deep_copy(next->schema->own_options) : json_object();
    next->needed = json_object();
    if (!next->options || !next->own || !next->needed)
        return ldx_fail_no_memory(ctx);
    need vector = {0}, scalar = {0};
    const ldx_field *last = NULL;
    for (ldx_paimon_segment segment = {0}; ldx_paimon_next_segment(next->indexes, &segment);) {
        need wanted = {.exists = true,
                       .is_own = segment.is_own,
                       .insists = segment.is_added && change && change->insists};
        need *family = segment.type->is_vector ? &vector : &scalar;
        *family = either(*family, wanted);
        if (segment.type->is_vector && (!segment.is_own || starts_column(&segment, &last)))
            LDX_TRY(require_metric(ctx, next, &segment, wanted));
    }
    /* A vector search that has a filter leaves out the rows that no scalar index covers. */
    need any = either(vector, scalar);
    LDX_TRY(require_mode(ctx, next, vector, LDX_PAIMON_VECTOR_MODE));
    LDX_TRY(require_mode(ctx, next, any, LDX_PAIMON_SCALAR_MODE));
    /* And it leaves out those that one covers, if the index cannot answer the filter exactly. */
    any.exists = vector.exists && scalar.exists;
    return require(ctx, next, any, LDX_PAIMON_REFINE, "true",
                   ldx_paimon_option(next->schema, LDX_PAIMON_REFINE),
                   ldx_paimon_option_is(next->schema, LDX_PAIMON_REFINE, "true"));
}

static ldx_status take_back_spare(ldx_context *ctx, draft *next) {
    const char *key;
    json_t *own = next->schema->own_options, *note;
    json_object_foreach(own, key, note) {
        if (json_object_get(next->needed, key))
            continue;
        const char *before = ldx_paimon_text(note, "before");
        json_object_del(next->own, key);
        if (before) {
            LDX_TRY(ldx_json_set(ctx, next->options, key, json_string(before)));
            ldx_buffer_put_text(ctx, &next->lines, "restored %s=%s", key, before);
        } else {
            json_object_del(next->options, key);
            ldx_buffer_put_text(ctx, &next->lines, "removed %s", key);
        }
        LDX_TRY(end_line(ctx, &next->lines));
    }
    return LDX_OK;
}

static ldx_status put_schema(ldx_context *ctx, const draft *next, int64_t *id) {
    const ldx_snapshot *table = &next->indexes.catalog->table->base;
    LDX_TRY(ldx_paimon_check_not_bypassed(ctx, table));
    json_t *schema = json_deep_copy(next->schema->json);
    json_t *news = json_pack("{s:I, s:O, s:I}", "id", (json_int_t)next->schema->id + 1, "options",
                             next->options, "timeMillis", (json_int_t)ldx_clock_unix_millis());
    bool may_be_seen = false;
    /* It must last, since a snapshot is about to name it. */
    ldx_status status =
        json_object_update_new(schema, news) == 0
            ? ldx_paimon_put_numbered(ctx, table, "schema", schema, true, &may_be_seen)
            : ldx_fail_no_memory(ctx);
    *id += may_be_seen;
    json_decref(schema);
    return status;
}

/* Adds the draft's lines to `lines` if it lands. `id` is as for ldx_paimon_set_options. */
static ldx_status write_schema(ldx_context *ctx, draft *next, int64_t *id, ldx_buffer *lines) {
    const ldx_snapshot *table = &next->indexes.catalog->table->base;
    ldx_buffer text = {0};
    json_object_del(next->options, LDX_PAIMON_OWN_OPTIONS);
    ldx_status status = ldx_json_write(ctx, next->own, &text);
    if (status == LDX_OK && json_object_size(next->own) > 0)
        status = ldx_json_set(ctx, next->options, LDX_PAIMON_OWN_OPTIONS,
                              json_string((const char *)text.data));
    ldx_buffer_release(&text);
    LDX_TRY(status);
    LDX_TRY(ldx_buffer_reserve(ctx, lines, next->lines.size));
    LDX_TRY(table->rest
                ? ldx_paimon_offer_options(ctx, table, next->schema->json, next->options, id)
                : put_schema(ctx, next, id));
    return ldx_buffer_append(ctx, lines, next->lines.data, next->lines.size);
}

ldx_status ldx_paimon_set_options(ldx_context *ctx, ldx_paimon_indexes indexes, int64_t *schema_id,
                                  ldx_buffer *lines) {
    draft next = {.indexes = indexes};
    ldx_status status = draft_needs(ctx, &next);
    if (status == LDX_OK && next.lines.size > 0)
        status = write_schema(ctx, &next, schema_id, lines);
    draft_release(&next);
    return status;
}

ldx_status ldx_paimon_has_spare_options(ldx_context *ctx, ldx_paimon_indexes indexes,
                                        bool *has_spare) {
    draft next = {.indexes = indexes};
    ldx_status status = draft_needs(ctx, &next);
    next.lines.size = 0;
    if (status == LDX_OK)
        status = take_back_spare(ctx, &next);
    *has_spare = next.lines.size > 0;
    draft_release(&next);
    return status;
}

/* LDX_CONFLICT if it is to be done again on a newer version: an index that was committed meanwhile
 * may count on an option that this takes back. */
static ldx_status mend_version(ldx_context *ctx, const ldx_paimon_catalog *catalog,
                               ldx_buffer *lines) {
    draft next = {.indexes = {.catalog = catalog}};
    ldx_status status = draft_needs(ctx, &next);
    if (status == LDX_OK)
        status = take_back_spare(ctx, &next);
    if (status == LDX_OK && next.lines.size > 0) {
        const ldx_snapshot *table = &catalog->table->base;
        int64_t newest, schema_id = next.schema->id;
        status = write_schema(ctx, &next, &schema_id, lines);
        if (status == LDX_OK)
            status = table->rest ? ldx_paimon_read_newest_ids(ctx, table, &newest, &schema_id)
                                 : ldx_paimon_newest_id(ctx, table, &newest);
        if (status == LDX_OK && newest != catalog->base.version)
            status = ldx_fail(ctx, LDX_CONFLICT, "other writers keep changing the table");
    }
    draft_release(&next);
    return status;
}

ldx_status ldx_paimon_mend_newest(ldx_context *ctx, const ldx_snapshot *table, ldx_buffer *lines) {
    ldx_status status = LDX_CONFLICT;
    for (int attempts = 0; status == LDX_CONFLICT && attempts < MOST_ATTEMPTS; attempts++) {
        ldx_snapshot *newest;
        LDX_TRY(ldx_snapshot_open_newest(ctx, table, &newest));
        status = newest->catalog ? mend_version(ctx, ldx_paimon_catalog_of(newest->catalog), lines)
                                 : LDX_OK;
        ldx_snapshot_close(newest);
    }
    return status;
}

ldx_status ldx_paimon_mend(ldx_context *ctx, ldx_catalog *catalog, ldx_buffer *settings) {
    /* A catalog would apply changes that were drafted for an older schema. */
    ldx_status status = catalog->snapshot->rest
                            ? LDX_CONFLICT
                            : mend_version(ctx, ldx_paimon_catalog_of(catalog), settings);
    return status == LDX_CONFLICT ? ldx_paimon_mend_newest(ctx, catalog->snapshot, settings)
                                  : status;
}
