/* What a segment is worth in a view: the catalog's placement, with its doubts settled by content.
 *
 * Settling them reads the segment's whole column. So that a compaction does not add that to every
 * later command, the hash that was found is left in the user's cache folder, under a name made from
 * all that it depends on. That file is a shortcut and nothing more: failures with it are ignored.
 */
#include "base/memory.h"
#include "engine/scan.h"
#include "engine/segments.h"
#include "table/column_paths.h"

#include <stdlib.h>
#include <string.h>

/* What is kept in the cache folder. */
typedef struct remembered_hash {
    ldx_value_hash hash;
    uint64_t checksum;
} remembered_hash;

static uint64_t checksum_of(const ldx_value_hash *hash) { return ldx_hash(hash, sizeof *hash, 0); }

/* Names the values under `placed`: the table, the segment, its ids and where each is stored. */
static ldx_status describe_values(ldx_context *ctx, ldx_snapshot *snapshot,
                                  const ldx_placed_segment *placed, ldx_buffer *text) {
    ldx_buffer_put_text(ctx, text, "%s\n%s\n", snapshot->path, placed->record->id);
    size_t count, named = SIZE_MAX;
    const ldx_id_run *runs = ldx_id_map_runs(&placed->existing, &count);
    for (const ldx_id_run *run = runs; run < runs + count; run++) {
        size_t part = ldx_snapshot_part_at(snapshot, run->position);
        size_t last = ldx_snapshot_part_at(snapshot, run->position + run->count - 1);
        ldx_buffer_put_text(ctx, text, "\n%" PRIu64 " %" PRIu64 " %" PRIu64 " ", run->id,
                            run->position - snapshot->parts[part].rows.first, run->count);
        for (part += part == named; part <= last; named = part++) {
            ldx_buffer_put_le(ctx, text, snapshot->parts[part].modified_nanos, sizeof(int64_t));
            ldx_buffer_put_le(ctx, text, snapshot->parts[part].tag, sizeof(uint64_t));
            LDX_TRY(ldx_snapshot_name_source(ctx, snapshot, part, placed->column, text));
        }
    }
    return ldx_buffer_status(ctx, text);
}

/* Leaves `store` NULL if there is no cache folder. */
static void locate_memory(ldx_context *ctx, ldx_snapshot *snapshot,
                          const ldx_placed_segment *placed, ldx_store **store, char **path) {
    const char *cache = getenv("XDG_CACHE_HOME");
    bool is_set = cache && cache[0] == '/';
    const char *folder = is_set ? cache : getenv("HOME");
    ldx_buffer text = {0};
    char *uri = NULL;
    if (folder && folder[0] == '/' && describe_values(ctx, snapshot, placed, &text) == LDX_OK)
        uri = ldx_format(ctx, "%s%s/lakedex/values-1/%016" PRIx64 "%016" PRIx64, folder,
                         is_set ? "" : "/.cache", ldx_hash(text.data, text.size, 0),
                         ldx_hash(text.data, text.size, 1));
    if (uri && ldx_store_open(ctx, uri, store, path) != LDX_OK)
        *store = NULL;
    ldx_free(uri);
    ldx_buffer_release(&text);
}

static bool recall_hash(ldx_context *ctx, ldx_store *store, const char *path,
                        ldx_value_hash *hash) {
    ldx_buffer bytes = {0};
    remembered_hash found = {0};
    if (ldx_store_get(ctx, store, path, &bytes) == LDX_OK && bytes.size == sizeof found)
        memcpy(&found, bytes.data, sizeof found);
    ldx_buffer_release(&bytes);
    *hash = found.hash;
    return found.checksum == checksum_of(&found.hash);
}

static bool remember_hash(ldx_context *ctx, ldx_store *store, const char *path,
                          ldx_value_hash hash) {
    remembered_hash kept = {hash, checksum_of(&hash)};
    return ldx_store_put(ctx, store, path, (ldx_bytes){(uint8_t *)&kept, sizeof kept}) == LDX_OK;
}

static ldx_status read_hash(ldx_context *ctx, ldx_view *view, const ldx_placed_segment *placed,
                            ldx_value_hash *hash) {
    ldx_scan scan = {
        .view = view, .column = placed->column, .ids = &placed->existing, .wants_hash = true};
    ldx_progress_stage(ctx, "checking rewritten files", placed->existing.rows);
    LDX_TRY(ldx_scan_through(ctx, &scan));
    *hash = scan.hash;
    return LDX_OK;
}

bool ldx_segment_value_hash(const ldx_placed_segment *placed, ldx_value_hash *hash) {
    return !placed->is_widened && ldx_notes_value_hash(placed->record->notes, hash);
}

static ldx_status confirm_by_content(ldx_context *ctx, ldx_view *view, ldx_placed_segment *placed) {
    ldx_value_hash noted, found = {0};
    if (!ldx_segment_value_hash(placed, &noted) || noted.rows != placed->existing.rows)
        return LDX_OK;
    ldx_context aside = ldx_context_for_cleanup(ctx);
    ldx_store *store = NULL;
    char *path = NULL;
    locate_memory(&aside, view->snapshot, placed, &store, &path);
    ldx_status status = LDX_OK;
    if (!store || !recall_hash(&aside, store, path, &found)) {
        status = read_hash(ctx, view, placed, &found);
        if (status == LDX_OK && store)
            remember_hash(&aside, store, path, found);
    }
    placed->confirmed_by_content = status == LDX_OK && ldx_value_hash_equal(noted, found);
    if (store)
        ldx_store_close(store);
    ldx_free(path);
    return status;
}

static ldx_status remove_ranges(ldx_context *ctx, ldx_rowset *rows, const ldx_buffer *ranges) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(ranges, ldx_range); at++)
        LDX_TRY(ldx_rowset_remove_range(ctx, rows, LDX_BUFFER_ITEMS(ranges, ldx_range)[at]));
    return LDX_OK;
}

static ldx_status find_valid_rows(ldx_context *ctx, ldx_view *view, ldx_placement *placement,
                                  ldx_rowset *valid, ldx_placed_segment *placed) {
    LDX_TRY(placed->catalog->ops->place(ctx, placed->catalog, placed->record, placement));
    placed->column = ldx_placement_column(placement, placed->catalog, placed->record);
    placed->fits_column = placement->has_column;
    placed->is_widened = placement->former_type != LDX_TYPE_UNSUPPORTED;
    /* Vectors stay what they were when their elements change type, but the keys of a list do not.
     */
    if (placed->is_widened && placed->kind && placed->kind->scalar &&
        view->snapshot->columns[placed->column].type.id == LDX_TYPE_LIST) {
        placed->fits_column = placed->is_widened = false;
        return LDX_OK;
    }
    if (placed->fits_column)
        placed->built_as = view->snapshot->columns[placed->column];
    if (placed->is_widened && !ldx_type_is_vector(&placed->built_as.type))
        placed->built_as.type = (ldx_type){.id = placement->former_type};
    placed->confirmed_by_history = placement->confirmed_by_history;
    placed->existing = placement->ids;
    placement->ids = (ldx_id_map){0};
    if (placement->suspect.size > 0 && placement->stale.size == 0)
        LDX_TRY(confirm_by_content(ctx, view, placed));
    if (placed->confirmed_by_content || placement->stale.size + placement->suspect.size == 0)
        return ldx_id_map_select(ctx, &placed->existing, NULL, &placed->ids);
    LDX_TRY(ldx_rowset_init(ctx, valid, view->snapshot->rows));
    LDX_TRY(ldx_id_map_mark(ctx, &placed->existing, valid));
    LDX_TRY(remove_ranges(ctx, valid, &placement->stale));
    LDX_TRY(remove_ranges(ctx, valid, &placement->suspect));
    return ldx_id_map_select(ctx, &placed->existing, valid, &placed->ids);
}

ldx_status ldx_view_place(ldx_context *ctx, ldx_view *view, ldx_catalog *catalog,
                          const ldx_segment_record *record, ldx_placed_segment *placed) {
    *placed = (ldx_placed_segment){.catalog = catalog,
                                   .record = record,
                                   .kind = ldx_registry_find(&view->session->kinds, record->type)};
    ldx_placement placement = {0};
    ldx_rowset valid = {0};
    ldx_status status = find_valid_rows(ctx, view, &placement, &valid, placed);
    ldx_rowset_release(&valid);
    ldx_placement_release(&placement);
    if (status != LDX_OK)
        ldx_placed_segment_release(placed);
    return status;
}

void ldx_placed_segment_release(ldx_placed_segment *placed) {
    ldx_shared_release(placed->mapping);
    ldx_shared_release(placed->open);
    ldx_id_map_release(&placed->existing);
    ldx_id_map_release(&placed->ids);
    *placed = (ldx_placed_segment){0};
}
