/* What the log says of a column in a file: its partition value, or its bounds. Writers round bounds
 * as they turn them into text, so each is moved outwards by as much as that can take away. */
#include "base/random.h"
#include "expr/literal.h"
#include "table/delta/table.h"
#include "table/values.h"

#include <math.h>

/* Times are cut to milliseconds, and the offsets of their zones to minutes. */
static const int64_t TIME_MARGIN_MICROS = 60001000;
/* A decimal may have been through a double, and a double may be a float that was widened. */
static const double DECIMAL_MARGIN = 1e-14, FLOAT_MARGIN = 2e-7;

uint64_t ldx_delta_key(ldx_bytes name) {
    uint64_t hash = name.size;
    for (size_t at = 0; at < name.size;) {
        uint64_t word = 0;
        for (size_t end = LDX_MIN(at + sizeof word, name.size); at < end; at++)
            word = word << 8 | (uint8_t)(name.data[at] >= 'A' && name.data[at] <= 'Z'
                                             ? name.data[at] - 'A' + 'a'
                                             : name.data[at]);
        hash = ldx_mix(ldx_mix(hash) ^ word);
    }
    return hash;
}

static ldx_summary summary_of(ldx_bytes packed, const ldx_field_mapping *mapping) {
    return ldx_summary_find(packed, ldx_delta_key(ldx_bytes_of(mapping->names[0])));
}

static ldx_status find_constant(ldx_context *ctx, const ldx_file_column *column, bool *found,
                                ldx_bytes *value) {
    const ldx_delta_table *table = (const ldx_delta_table *)column->table;
    for (size_t i = 0; i < table->base.base.partition_key_count; i++)
        *found |= column->mapping == &table->base.mappings[table->partition_columns[i]];
    return *found ? ldx_value_from_text(ctx, column->arena, &column->field->type,
                                        summary_of(column->file->partition, column->mapping).min,
                                        value)
                  : LDX_OK;
}

static ldx_status name_partition(ldx_context *ctx, ldx_file_table *table,
                                 const ldx_listed_file *file, const char **values) {
    const size_t *columns = ((const ldx_delta_table *)table)->partition_columns;
    for (size_t i = 0; i < table->base.partition_key_count; i++) {
        ldx_bytes text = summary_of(file->partition, &table->mappings[columns[i]]).min;
        if (text.data && !(values[i] = ldx_arena_copy(ctx, &table->arena, text.data, text.size)))
            return LDX_NO_MEMORY;
    }
    return LDX_OK;
}

/* `side` is -1 for a lower bound and 1 for an upper one. */
static bool find_rank(const ldx_type *type, ldx_bytes text, int side, ldx_int128 *rank) {
    ldx_context aside = {0};
    ldx_literal literal;
    bool exact, is_floating = ldx_type_is_floating(type);
    if (!text.data ||
        ldx_literal_parse(&aside, ldx_literal_kind_of(type), text, &literal) != LDX_OK)
        return false;
    if (is_floating || type->id == LDX_TYPE_DECIMAL) {
        double value = ldx_literal_to_double(&literal);
        double margin = is_floating ? FLOAT_MARGIN : DECIMAL_MARGIN;
        if (!isfinite(value))
            return false;
        value += side * (fabs(value) * margin + (is_floating ? 0x1p-149 : 0));
        literal = (ldx_literal){.kind = LDX_LITERAL_DOUBLE, .real = value};
    }
    if (ldx_literal_rank(&aside, &literal, type, rank, &exact) != LDX_OK)
        return false;
    *rank +=
        (side > 0 && !exact) + (type->id == LDX_TYPE_TIMESTAMP ? side * TIME_MARGIN_MICROS : 0);
    return true;
}

/* A long maximum is cut, and then ends in nothing or in some high character. */
static ldx_status find_text_bounds(ldx_context *ctx, ldx_arena *arena, ldx_summary known,
                                   ldx_zone *zone) {
    zone->has_min = zone->has_max = known.min.data && known.max.data;
    zone->min = known.min;
    ldx_bytes prefix = known.max;
    if (prefix.size > 0 && prefix.data[prefix.size - 1] >= 0x7F)
        do
            prefix.size--;
        while (prefix.size > 0 && (prefix.data[prefix.size] & 0xC0) == 0x80);
    return zone->has_max ? ldx_value_after_prefix(ctx, arena, prefix, &zone->max) : LDX_OK;
}

static ldx_status describe(ldx_context *ctx, const ldx_file_column *column, ldx_zone *zone) {
    const ldx_type *type = &column->field->type;
    ldx_summary known = summary_of(column->file->statistics, column->mapping);
    zone->may_have_nulls = known.null_count != 0;
    zone->all_null = (uint64_t)known.null_count == zone->count;
    if (type->id == LDX_TYPE_STRING)
        return find_text_bounds(ctx, column->arena, known, zone);
    ldx_int128 least, most;
    if (type->id == LDX_TYPE_BINARY || !find_rank(type, known.min, -1, &least) ||
        !find_rank(type, known.max, 1, &most))
        return LDX_OK;
    zone->has_min = zone->has_max = true;
    LDX_TRY(ldx_value_from_rank(ctx, column->arena, type, least, &zone->min));
    return ldx_value_from_rank(ctx, column->arena, type, most, &zone->max);
}

const ldx_file_table_ops ldx_delta_file_ops = {
    .find_constant = find_constant,
    .describe = describe,
    .name_partition = name_partition,
};
