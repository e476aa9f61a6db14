/* From what `at` says to a snapshot: by branch, tag, id, sequence or time. */
#include "base/json_scan.h"
#include "base/random.h"
#include "base/text.h"
#include "table/iceberg/table.h"
#include "table/values.h"

#define NO_SNAPSHOT SIZE_MAX

static const json_t *snapshots_of(const ldx_iceberg_table *table) {
    return json_object_get(table->metadata, "snapshots");
}

/* Version 1 has no sequence numbers, and a place in the list changes when snapshots expire. So the
 * time serves, in milliseconds, raised where clocks would put a commit before an earlier one. It
 * is moved below 0, since an upgraded table numbers its later snapshots from 1. */
static ldx_status number_snapshots(ldx_context *ctx, ldx_iceberg_table *table) {
    const json_t *snapshots = snapshots_of(table);
    const int64_t offset = INT64_C(1) << 50;
    int64_t last_time = 0;
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);
        int64_t sequence = ldx_iceberg_integer(snapshot, "sequence-number", 0);
        int64_t time = LDX_MIN(ldx_iceberg_integer(snapshot, "timestamp-ms", 0), offset / 2);
        if (sequence <= 0) {
            last_time = LDX_MAX(time, last_time + 1);
            sequence = last_time - offset;
        }
        LDX_TRY(ldx_buffer_append(ctx, &table->versions, &sequence, sizeof sequence));
    }
    return LDX_OK;
}

static size_t find_by_id(const ldx_iceberg_table *table, int64_t id) {
    const json_t *snapshots = snapshots_of(table);
    for (size_t i = json_array_size(snapshots); i-- > 0;)
        if (ldx_iceberg_integer(json_array_get(snapshots, i), "snapshot-id", -1) == id)
            return i;
    return NO_SNAPSHOT;
}

static size_t find_by_sequence(const ldx_iceberg_table *table, int64_t sequence) {
    for (size_t i = LDX_BUFFER_COUNT(&table->versions, int64_t); i-- > 0;)
        if (LDX_BUFFER_ITEMS(&table->versions, int64_t)[i] == sequence)
            return i;
    return NO_SNAPSHOT;
}

/* The log tells what was current at a time, also across rollbacks. */
static size_t find_by_time(const ldx_iceberg_table *table, int64_t millis) {
    const json_t *log = json_object_get(table->metadata, "snapshot-log");
    for (size_t i = json_array_size(log); i-- > 0;) {
        const json_t *entry = json_array_get(log, i);
        if (ldx_iceberg_integer(entry, "timestamp-ms", INT64_MAX) <= millis)
            return find_by_id(table, ldx_iceberg_integer(entry, "snapshot-id", -1));
    }
    return NO_SNAPSHOT;
}

static ldx_status refuse_name(ldx_context *ctx, const ldx_iceberg_table *table, const char *at) {
    ldx_suggestion suggestion = {.wanted = at};
    json_t *refs = json_object_get(table->metadata, "refs");
    for (void *ref = json_object_iter(refs); ref; ref = json_object_iter_next(refs, ref))
        ldx_suggestion_offer(&suggestion, json_object_iter_key(ref));
    return ldx_fail(ctx, LDX_NOT_FOUND, "%s has no branch, tag or snapshot '%s'%s",
                    table->base.base.path, at,
                    suggestion.hint[0] ? suggestion.hint : "; it may have expired");
}

/* As in Spark, a branch has the table's present schema, and any other choice that of its time. */
static ldx_status find_named(ldx_context *ctx, const ldx_iceberg_table *table, const char *at,
                             size_t *found, bool *has_own_schema) {
    const json_t *ref = json_object_get(json_object_get(table->metadata, "refs"), at);
    int64_t number;
    *has_own_schema = !ldx_same_text(ldx_iceberg_text(ref, "type"), "branch");
    if (ref) {
        *found = find_by_id(table, ldx_iceberg_integer(ref, "snapshot-id", -1));
    } else if (ldx_json_text_to_integer(ldx_bytes_of(at), &number)) {
        *found = find_by_id(table, number);
    } else if (ldx_millis_from_text(at, &number)) {
        *found = find_by_time(table, number);
        if (*found == NO_SNAPSHOT)
            return ldx_fail(ctx, LDX_NOT_FOUND,
                            "%s has no snapshot from %s or before; it may have expired",
                            table->base.base.path, at);
    }
    return *found == NO_SNAPSHOT ? refuse_name(ctx, table, at) : LDX_OK;
}

static ldx_status find_snapshot(ldx_context *ctx, const ldx_table_address *address,
                                const ldx_iceberg_table *table, size_t *found,
                                bool *has_own_schema) {
    int64_t number = -1;
    if (address->by_number) {
        ldx_json_text_to_integer(ldx_bytes_of(address->at), &number);
        *found = find_by_sequence(table, number);
        return *found != NO_SNAPSHOT || number == 0 ? LDX_OK : refuse_name(ctx, table, address->at);
    }
    if (address->at && strcmp(address->at, "main") != 0)
        return find_named(ctx, table, address->at, found, has_own_schema);
    number = ldx_iceberg_integer(table->metadata, "current-snapshot-id", -1);
    *found = number == -1 ? NO_SNAPSHOT : find_by_id(table, number);
    if (*found == NO_SNAPSHOT && number != -1)
        return ldx_fail(ctx, LDX_BAD_DATA, "%s does not list its current snapshot",
                        table->metadata_path);
    return LDX_OK;
}

ldx_status ldx_iceberg_choose_snapshot(ldx_context *ctx, const ldx_table_address *address,
                                       ldx_iceberg_table *table, const json_t **snapshot) {
    ldx_snapshot *base = &table->base.base;
    size_t found = NO_SNAPSHOT;
    bool has_own_schema = false;
    LDX_TRY(number_snapshots(ctx, table));
    LDX_TRY(find_snapshot(ctx, address, table, &found, &has_own_schema));
    *snapshot = json_array_get(snapshots_of(table), found);
    if (*snapshot) {
        base->version = ldx_iceberg_integer(*snapshot, "snapshot-id", 0);
        base->sequence = LDX_BUFFER_ITEMS(&table->versions, int64_t)[found];
    }
    const char *id = base->table_id ? base->table_id : "";
    base->identity = ldx_hash(id, strlen(id), (uint64_t)base->version);
    base->schema_version = ldx_iceberg_integer(table->metadata, "current-schema-id", -1);
    if (has_own_schema)
        base->schema_version = ldx_iceberg_integer(*snapshot, "schema-id", base->schema_version);
    return LDX_OK;
}
