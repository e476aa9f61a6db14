/* Partition specs, and what a file's partition and bounds say of a column. Both hold values in
 * Iceberg's binary form, and in the type that the column had when the file was written. */
#include "base/text.h"
#include "expr/literal.h"
#include "expr/temporal.h"
#include "table/iceberg/table.h"
#include "table/values.h"

#include <stdlib.h>
#include <time.h>

enum { HOUR_SECONDS = 3600, MOST_ORDINAL = 1 << 27 };

/* ---- Specs ---- */

static void parse_transform(const char *text, ldx_iceberg_partition_field *field) {
    static const char *const names[] = {
        [LDX_ICEBERG_VOID] = "void",      [LDX_ICEBERG_IDENTITY] = "identity",
        [LDX_ICEBERG_BUCKET] = "bucket[", [LDX_ICEBERG_TRUNCATE] = "truncate[",
        [LDX_ICEBERG_YEAR] = "year",      [LDX_ICEBERG_MONTH] = "month",
        [LDX_ICEBERG_DAY] = "day",        [LDX_ICEBERG_HOUR] = "hour"};
    for (size_t i = LDX_ICEBERG_VOID; text && i < LDX_COUNT_OF(names); i++) {
        bool has_argument = ldx_ends_with(names[i], "[") && ldx_starts_with(text, names[i]);
        if (has_argument)
            field->argument = strtoll(text + strlen(names[i]), NULL, 10);
        if (has_argument ? field->argument > 0 : strcmp(text, names[i]) == 0)
            field->transform = (ldx_iceberg_transform)i;
    }
}

static ldx_status read_field(ldx_context *ctx, ldx_iceberg_table *table, const json_t *json,
                             ldx_iceberg_partition_field *field) {
    *field = (ldx_iceberg_partition_field){.name = ldx_iceberg_text(json, "name"),
                                           .source_id =
                                               (int32_t)ldx_iceberg_integer(json, "source-id", -1)};
    if (!field->name)
        return ldx_fail(ctx, LDX_BAD_DATA, "a partition field has no name");
    parse_transform(ldx_iceberg_text(json, "transform"), field);
    if (field->transform == LDX_ICEBERG_BUCKET || field->transform >= LDX_ICEBERG_YEAR) {
        field->type.id = field->transform == LDX_ICEBERG_DAY ? LDX_TYPE_DATE : LDX_TYPE_INT32;
        return LDX_OK;
    }
    if (field->transform < LDX_ICEBERG_IDENTITY)
        return LDX_OK;
    ldx_field column;
    ldx_field_mapping mapping;
    ldx_status status =
        ldx_iceberg_find_field(ctx, table, field->source_id, &table->base.arena, &column, &mapping);
    if (status != LDX_OK)
        return status == LDX_NOT_FOUND ? LDX_OK : status;
    for (field->type = column.type; field->type.id == LDX_TYPE_STRUCT;)
        field->type = field->type.children->type;
    return LDX_OK;
}

static ldx_status add_spec(ldx_context *ctx, ldx_iceberg_table *table, int64_t id,
                           const json_t *listed) {
    size_t count = json_array_size(listed);
    ldx_iceberg_partition_field *fields =
        ldx_arena_alloc(ctx, &table->base.arena, count, sizeof *fields);
    if (!fields)
        return LDX_NO_MEMORY;
    ldx_iceberg_spec spec = {.id = id, .count = count, .fields = fields};
    for (size_t i = 0; i < count; i++) {
        LDX_TRY(read_field(ctx, table, json_array_get(listed, i), &fields[i]));
        spec.is_partitioned |= fields[i].transform != LDX_ICEBERG_VOID;
    }
    return ldx_buffer_append(ctx, &table->specs, &spec, sizeof spec);
}

static int compare_specs(const void *left, const void *right) {
    const ldx_iceberg_spec *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

const ldx_iceberg_spec *ldx_iceberg_find_spec(const ldx_iceberg_table *table, int64_t id) {
    return bsearch(&(ldx_iceberg_spec){.id = id}, table->specs.data,
                   LDX_BUFFER_COUNT(&table->specs, ldx_iceberg_spec), sizeof(ldx_iceberg_spec),
                   compare_specs);
}

static ldx_status name_keys(ldx_context *ctx, ldx_iceberg_table *table) {
    ldx_snapshot *base = &table->base.base;
    const ldx_iceberg_spec *spec = table->default_spec;
    const char **keys = ldx_arena_alloc(ctx, &table->base.arena, spec->count, sizeof *keys);
    if (!keys)
        return LDX_NO_MEMORY;
    base->partition_keys = keys;
    for (const ldx_iceberg_partition_field *field = spec->fields;
         field < spec->fields + spec->count; field++) {
        size_t column = field->transform == LDX_ICEBERG_IDENTITY
                            ? ldx_snapshot_column_of(base, field->source_id, field->name)
                            : LDX_NO_COLUMN;
        if (field->transform > LDX_ICEBERG_VOID)
            keys[base->partition_key_count++] =
                column == LDX_NO_COLUMN ? field->name : base->columns[column].name;
    }
    return LDX_OK;
}

ldx_status ldx_iceberg_read_specs(ldx_context *ctx, ldx_iceberg_table *table) {
    const json_t *specs = json_object_get(table->metadata, "partition-specs");
    for (size_t i = 0; i < json_array_size(specs); i++) {
        const json_t *spec = json_array_get(specs, i);
        LDX_TRY(add_spec(ctx, table, ldx_iceberg_integer(spec, "spec-id", 0),
                         json_object_get(spec, "fields")));
    }
    if (table->specs.size == 0)
        LDX_TRY(add_spec(ctx, table, 0, json_object_get(table->metadata, "partition-spec")));
    qsort(table->specs.data, LDX_BUFFER_COUNT(&table->specs, ldx_iceberg_spec),
          sizeof(ldx_iceberg_spec), compare_specs);
    table->default_spec =
        ldx_iceberg_find_spec(table, ldx_iceberg_integer(table->metadata, "default-spec-id", 0));
    return table->default_spec ? name_keys(ctx, table)
                               : ldx_fail(ctx, LDX_BAD_DATA, "it lacks its default partition spec");
}

/* ---- Values ---- */

ldx_bytes ldx_iceberg_trim_decimal(ldx_bytes bytes) {
    while (bytes.size > 1 && bytes.data[0] == (bytes.data[1] < 0x80 ? 0 : 0xFF))
        bytes = (ldx_bytes){bytes.data + 1, bytes.size - 1};
    return bytes;
}

static ldx_int128 ticks_per_second(const ldx_type *type) {
    return type->unit == LDX_NANOS ? 1000000000 : 1000000;
}

static bool decode_rank(const ldx_type *type, ldx_bytes stored, ldx_int128 *rank) {
    ldx_cursor input = ldx_cursor_over(stored.data, stored.size);
    if (type->id == LDX_TYPE_DECIMAL) {
        ldx_uint128 bits = stored.size > 0 && stored.data[0] >= 0x80 ? ~(ldx_uint128)0 : 0;
        while (input.left > 0)
            bits = bits << 8 | ldx_cursor_le(&input, 1);
        *rank = (ldx_int128)bits;
        return stored.size > 0 && stored.size <= sizeof bits;
    }
    if (type->id == LDX_TYPE_BOOL) {
        *rank = ldx_cursor_le(&input, 1) != 0;
        return !input.failed;
    }
    if (stored.size != 4 && stored.size != 8)
        return false;
    uint64_t bits = ldx_cursor_le(&input, stored.size);
    *rank = stored.size == 4 ? (int32_t)bits : (int64_t)bits;
    if (type->id == LDX_TYPE_TIMESTAMP && stored.size == 4) /* it was a date */
        *rank *= LDX_DAY_SECONDS * ticks_per_second(type);
    if (!ldx_type_is_floating(type))
        return true;
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    if (stored.size == 4)
        wide = narrow;
    narrow = (float)wide;
    *rank = ldx_value_rank(type, type->id == LDX_TYPE_FLOAT ? (const uint8_t *)&narrow
                                                            : (const uint8_t *)&wide);
    return true;
}

static ldx_status decode_value(ldx_context *ctx, ldx_arena *arena, const ldx_type *type,
                               ldx_bytes stored, ldx_bytes *value) {
    ldx_int128 rank;
    *value = stored;
    if (!stored.data || ldx_type_has_offsets(type))
        return LDX_OK;
    return decode_rank(type, stored, &rank)
               ? ldx_value_from_rank(ctx, arena, type, rank, value)
               : ldx_fail(ctx, LDX_BAD_DATA, "a partition value does not suit its type");
}

static const ldx_iceberg_spec *spec_of(const ldx_file_table *table, const ldx_listed_file *file) {
    return ldx_iceberg_find_spec((const ldx_iceberg_table *)table,
                                 ((const ldx_iceberg_file *)file)->spec_id);
}

static ldx_status find_constant(ldx_context *ctx, const ldx_file_column *column, bool *found,
                                ldx_bytes *value) {
    const ldx_iceberg_spec *spec = spec_of(column->table, column->file);
    for (size_t i = 0; i < spec->count; i++) {
        *found = spec->fields[i].transform == LDX_ICEBERG_IDENTITY &&
                 spec->fields[i].source_id == column->field->id;
        if (*found)
            return decode_value(ctx, column->arena, &column->field->type,
                                ldx_summary_find(column->file->partition, i).min, value);
    }
    return LDX_OK;
}

static void put_value(ldx_context *ctx, const ldx_iceberg_partition_field *field, ldx_bytes value,
                      ldx_buffer *text) {
    int64_t number =
        field->type.id == LDX_TYPE_INT32 ? ldx_value_rank(&field->type, value.data) : 0;
    int64_t unit = field->transform == LDX_ICEBERG_MONTH ? 12 : 24;
    int64_t rest = (number % unit + unit) % unit, whole = (number - rest) / unit;
    if (field->transform == LDX_ICEBERG_YEAR) {
        ldx_buffer_put_text(ctx, text, "%04" PRId64, 1970 + number);
    } else if (field->transform == LDX_ICEBERG_MONTH) {
        ldx_buffer_put_text(ctx, text, "%04" PRId64 "-%02" PRId64, 1970 + whole, rest + 1);
    } else if (field->transform == LDX_ICEBERG_HOUR) {
        ldx_temporal_put_text(ctx, text, &(ldx_type){.id = LDX_TYPE_DATE}, whole);
        ldx_buffer_put_text(ctx, text, "-%02" PRId64, rest);
    } else {
        ldx_value_put_text(ctx, text, &field->type, value);
    }
}

/* A file of an earlier spec has a value for the keys that are made in the same way there. */
static ldx_status name_value(ldx_context *ctx, ldx_file_table *table, const ldx_listed_file *file,
                             const ldx_iceberg_partition_field *key, const char **name) {
    const ldx_iceberg_spec *spec = spec_of(table, file);
    ldx_bytes value = {0};
    for (size_t i = 0; i < spec->count && ldx_type_is_ordered(&key->type); i++)
        if (spec->fields[i].source_id == key->source_id &&
            spec->fields[i].transform == key->transform &&
            spec->fields[i].argument == key->argument)
            LDX_TRY(decode_value(ctx, &table->arena, &key->type,
                                 ldx_summary_find(file->partition, i).min, &value));
    if (!value.data)
        return LDX_OK;
    ldx_buffer text = {0};
    put_value(ctx, key, value, &text);
    *name = text.failed ? NULL : ldx_arena_copy(ctx, &table->arena, text.data, text.size);
    ldx_buffer_release(&text);
    return *name ? LDX_OK : LDX_NO_MEMORY;
}

static ldx_status name_partition(ldx_context *ctx, ldx_file_table *table,
                                 const ldx_listed_file *file, const char **values) {
    const ldx_iceberg_spec *spec = ((const ldx_iceberg_table *)table)->default_spec;
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].transform > LDX_ICEBERG_VOID)
            LDX_TRY(ldx_failed_in(ctx, name_value(ctx, table, file, &spec->fields[i], values++),
                                  "%s", file->name));
    return LDX_OK;
}

/* ---- Buckets ---- */

static uint32_t rotate(uint32_t bits, int by) { return bits << by | bits >> (32 - by); }

/* MurmurHash3 for x86, of 32 bits and with the seed 0. */
static uint32_t murmur3(ldx_bytes bytes) {
    uint32_t hash = 0;
    for (ldx_cursor input = ldx_cursor_over(bytes.data, bytes.size); input.left > 0;) {
        size_t size = LDX_MIN(input.left, 4u);
        hash ^= rotate((uint32_t)ldx_cursor_le(&input, size) * 0xCC9E2D51u, 15) * 0x1B873593u;
        if (size == 4)
            hash = rotate(hash, 13) * 5 + 0xE6546B64u;
    }
    hash ^= (uint32_t)bytes.size;
    hash = (hash ^ hash >> 16) * 0x85EBCA6Bu;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35u;
    return hash ^ hash >> 16;
}

typedef struct bucket {
    const ldx_type *type;
    int64_t count, number;
} bucket;

static bool bucket_may_have(const void *payload, ldx_bytes value) {
    const bucket *self = payload;
    uint8_t bytes[LDX_WIDEST_VALUE];
    if (self->type->id == LDX_TYPE_DECIMAL) {
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = value.data[sizeof bytes - 1 - i];
        value = ldx_iceberg_trim_decimal((ldx_bytes){bytes, sizeof bytes});
    } else if (!ldx_type_has_offsets(self->type)) {
        int64_t number = (int64_t)ldx_value_rank(self->type, value.data);
        if (self->type->id == LDX_TYPE_TIMESTAMP && self->type->unit == LDX_NANOS)
            number = number / 1000 - (number % 1000 < 0);
        value = (ldx_bytes){memcpy(bytes, &number, sizeof number), sizeof number};
    }
    return (murmur3(value) & INT32_MAX) % self->count == self->number;
}

/* ---- Zones ---- */

/* In the column's units. */
static ldx_int128 start_of(ldx_iceberg_transform transform, int ordinal, const ldx_type *type) {
    struct tm date = {.tm_year = 70, .tm_mday = 1};
    *(transform == LDX_ICEBERG_YEAR    ? &date.tm_year
      : transform == LDX_ICEBERG_MONTH ? &date.tm_mon
      : transform == LDX_ICEBERG_DAY   ? &date.tm_mday
                                       : &date.tm_hour) += ordinal;
    ldx_int128 seconds = timegm(&date);
    return type->id == LDX_TYPE_DATE ? seconds / LDX_DAY_SECONDS : seconds * ticks_per_second(type);
}

/* Each bound is taken if it is the first, or a closer one. */
static void narrow(const ldx_type *type, ldx_bytes min, ldx_bytes max, ldx_zone *zone) {
    if (min.data && (!zone->has_min || ldx_value_compare(type, min, zone->min) > 0))
        zone->min = min;
    if (max.data && (!zone->has_max || ldx_value_compare(type, max, zone->max) < 0))
        zone->max = max;
    zone->has_min |= min.data != NULL;
    zone->has_max |= max.data != NULL;
}

static ldx_status narrow_to_ranks(ldx_context *ctx, const ldx_file_column *column, ldx_int128 least,
                                  ldx_int128 most, ldx_zone *zone) {
    ldx_bytes min, max;
    LDX_TRY(ldx_value_from_rank(ctx, column->arena, &column->field->type, least, &min));
    LDX_TRY(ldx_value_from_rank(ctx, column->arena, &column->field->type, most, &max));
    narrow(&column->field->type, min, max, zone);
    return LDX_OK;
}

static ldx_status narrow_to_prefix(ldx_context *ctx, const ldx_file_column *column,
                                   ldx_bytes prefix, ldx_zone *zone) {
    ldx_bytes max = {0};
    if (column->field->type.id == LDX_TYPE_STRING)
        LDX_TRY(ldx_value_after_prefix(ctx, column->arena, prefix, &max));
    narrow(&column->field->type, prefix, max, zone);
    return LDX_OK;
}

static ldx_status narrow_to_partition(ldx_context *ctx, const ldx_file_column *column,
                                      const ldx_iceberg_partition_field *field, ldx_bytes stored,
                                      ldx_zone *zone) {
    const ldx_type *type = &column->field->type;
    ldx_int128 rank;
    zone->may_have_nulls = zone->all_null = !stored.data;
    if (stored.data && field->transform == LDX_ICEBERG_TRUNCATE && ldx_type_has_offsets(type))
        return narrow_to_prefix(ctx, column, stored, zone);
    if (!stored.data || !decode_rank(&field->type, stored, &rank) || ldx_type_is_floating(type))
        return LDX_OK;
    if (field->transform == LDX_ICEBERG_BUCKET) {
        bucket known = {.type = type, .count = field->argument, .number = (int64_t)rank};
        zone->may_have = bucket_may_have;
        zone->payload = ldx_arena_copy(ctx, column->arena, &known, sizeof known);
        return zone->payload ? LDX_OK : LDX_NO_MEMORY;
    }
    /* Truncating the least integers wraps round, so the last partitions tell nothing. */
    ldx_int128 last;
    if (field->transform == LDX_ICEBERG_TRUNCATE)
        return __builtin_add_overflow(rank, field->argument - 1, &last) ||
                       (rank <= INT32_MAX && last > INT32_MAX) ||
                       (rank <= INT64_MAX && last > INT64_MAX)
                   ? LDX_OK
                   : narrow_to_ranks(ctx, column, rank, last, zone);
    if ((type->id != LDX_TYPE_DATE && type->id != LDX_TYPE_TIMESTAMP) || rank < -MOST_ORDINAL ||
        rank > MOST_ORDINAL)
        return LDX_OK;
    /* Iceberg before 0.11 rounded times before 1970 up. */
    return narrow_to_ranks(ctx, column, start_of(field->transform, (int)rank - (rank <= 0), type),
                           start_of(field->transform, (int)rank + 1, type) - 1, zone);
}

static ldx_status describe(ldx_context *ctx, const ldx_file_column *column, ldx_zone *zone) {
    const ldx_type *type = &column->field->type;
    ldx_summary known = ldx_summary_find(column->file->statistics, (uint64_t)column->field->id);
    zone->may_have_nulls = known.null_count != 0;
    zone->all_null = (uint64_t)known.null_count == zone->count;
    ldx_int128 least, most;
    if (ldx_type_has_offsets(type) && !type->native_name) /* writers differ on UUIDs and shapes */
        narrow(type, known.min, known.max, zone);
    else if (!ldx_type_has_offsets(type) && decode_rank(type, known.min, &least) &&
             decode_rank(type, known.max, &most))
        LDX_TRY(narrow_to_ranks(ctx, column, least, most, zone));
    const ldx_iceberg_spec *spec = spec_of(column->table, column->file);
    for (size_t i = 0; i < spec->count; i++)
        if (spec->fields[i].source_id == column->field->id &&
            spec->fields[i].transform > LDX_ICEBERG_IDENTITY)
            LDX_TRY(narrow_to_partition(ctx, column, &spec->fields[i],
                                        ldx_summary_find(column->file->partition, i).min, zone));
    return LDX_OK;
}

const ldx_file_table_ops ldx_iceberg_file_ops = {
    .find_constant = find_constant,
    .describe = describe,
    .name_partition = name_partition,
};
