/* Bisects the table's history for the commit that removed the last segment, and compares the data
 * on its two sides. That works on every format, whatever it calls its commits. */
#include "table/removal.h"

#include "base/text.h"
#include "table/catalog.h"

typedef struct version_facts {
    bool exists;
    bool has_segments;
    uint64_t data; /* equal if no value was written and no row deleted in between */
} version_facts;

static ldx_status hash_data(ldx_context *ctx, ldx_snapshot *snapshot, uint64_t *hash) {
    ldx_rowset deleted = {0};
    ldx_buffer name = {0};
    ldx_status status = ldx_rowset_init(ctx, &deleted, snapshot->rows);
    if (status == LDX_OK && snapshot->format->mark_deleted)
        status = snapshot->format->mark_deleted(ctx, snapshot, &deleted);
    *hash = status == LDX_OK ? ldx_rowset_count(&deleted) : 0;
    for (size_t column = 0; status == LDX_OK && column < snapshot->column_count; column++) {
        const ldx_field *field = &snapshot->columns[column];
        char type[LDX_TYPE_TEXT_SIZE];
        name.size = 0;
        ldx_buffer_put_text(ctx, &name, "%" PRId32 " %s", field->id,
                            ldx_type_text(&field->type, type));
        for (size_t part = 0; status == LDX_OK && part < snapshot->part_count; part++)
            status = snapshot->format->name_source(ctx, snapshot, part, column, &name);
        *hash = ldx_hash(name.data, name.size, *hash);
    }
    if (status == LDX_OK)
        status = ldx_buffer_status(ctx, &name);
    ldx_rowset_release(&deleted);
    ldx_buffer_release(&name);
    return status;
}

static ldx_status examine(ldx_context *ctx, const ldx_snapshot *table,
                          const ldx_definition *definition, int64_t version, bool wants_data,
                          version_facts *facts) {
    ldx_snapshot *snapshot;
    ldx_status status = ldx_snapshot_open_sequence(ctx, table, version, &snapshot);
    *facts = (version_facts){.exists = status == LDX_OK};
    if (status != LDX_OK)
        return status == LDX_NOT_FOUND ? LDX_OK : status;
    const ldx_catalog *catalog = snapshot->catalog;
    for (size_t at = 0; catalog && at < catalog->segment_count; at++)
        facts->has_segments |= catalog->segments[at].column_id == definition->column_id &&
                               ldx_same_text(catalog->segments[at].type, definition->type);
    if (wants_data)
        status = hash_data(ctx, snapshot, &facts->data);
    ldx_snapshot_close(snapshot);
    return status;
}

ldx_status ldx_find_removal(ldx_context *ctx, const ldx_snapshot *snapshot,
                            const ldx_definition *definition, ldx_removal *removal) {
    int64_t with = definition->native_since, without = snapshot->sequence;
    *removal = LDX_REMOVED_WITH_DATA;
    if (without <= with)
        return LDX_OK;
    version_facts before, after;
    while (without - with > 1) {
        int64_t middle = with + (without - with) / 2;
        LDX_TRY(examine(ctx, snapshot, definition, middle, false, &before));
        *(before.exists && !before.has_segments ? &without : &with) = middle;
    }
    LDX_TRY(examine(ctx, snapshot, definition, with, true, &before));
    LDX_TRY(examine(ctx, snapshot, definition, without, true, &after));
    if (!before.exists || !after.exists)
        *removal = LDX_REMOVAL_UNKNOWN;
    else if (before.has_segments && before.data == after.data)
        *removal = LDX_REMOVED_ON_PURPOSE;
    return LDX_OK;
}
