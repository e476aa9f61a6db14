/* Finds what no reader can come to any more. The newest version is in use, and so is each that some
 * remaining version of the table opens with; a segment is in use while one of those names it.
 *
 * A file's age counts from the commit that retired it, so that gc's waiting time also protects a
 * reader that opened the table just before. */
#include "base/memory.h"
#include "table/sidecar/records.h"
#include "table/unused_files.h"

#include <string.h>

#define IN_USE INT64_MAX

typedef struct unused_version {
    ldx_sidecar_link link;
    ldx_uuid commit;
} unused_version;

typedef struct sweep {
    ldx_catalog *catalog;
    ldx_buffer links, table_versions, unused_versions;
    ldx_sidecar_version version;
    json_t *record_files, *segments; /* of all versions, and of the one that was read last */
    /* For each segment and record file that a version names, the time it fell out of use. */
    json_t *retired;
} sweep;

typedef struct unused_segment {
    ldx_uuid uuid;
    int64_t retired_at;
} unused_segment;

/* Whether the table has a version from `first` to below `end`. */
static bool table_has_version(const sweep *self, int64_t first, int64_t end) {
    const int64_t *versions = LDX_BUFFER_ITEMS(&self->table_versions, const int64_t);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->table_versions, int64_t); i++)
        if (versions[i] >= first && versions[i] < end)
            return true;
    return false;
}

static ldx_status note_use(ldx_context *ctx, sweep *self, const json_t *items, const char *key,
                           int64_t retired_at) {
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *name;
        LDX_TRY(ldx_json_unpack(ctx, json_array_get(items, i), "a segment's record", "{s:s}", key,
                                &name));
        int64_t noted = json_integer_value(json_object_get(self->retired, name));
        LDX_TRY(ldx_json_set(ctx, self->retired, name, json_integer(LDX_MAX(noted, retired_at))));
    }
    return LDX_OK;
}

static ldx_status note_segments(ldx_context *ctx, sweep *self, int64_t retired_at) {
    json_array_clear(self->segments);
    LDX_TRY(ldx_sidecar_load_records(ctx, self->catalog, &self->version, self->record_files,
                                     self->segments));
    LDX_TRY(note_use(ctx, self, self->version.record_files, "name", retired_at));
    return note_use(ctx, self, self->segments, "id", retired_at);
}

static ldx_status judge_versions(ldx_context *ctx, sweep *self) {
    const ldx_sidecar_link *links = LDX_BUFFER_ITEMS(&self->links, const ldx_sidecar_link);
    size_t count = LDX_BUFFER_COUNT(&self->links, ldx_sidecar_link);
    int64_t served_from = INT64_MAX; /* the first table version that a later link serves */
    for (size_t at = count; at-- > 0;) {
        LDX_TRY(ldx_sidecar_read(ctx, self->catalog, links[at].number, &self->version));
        bool in_use =
            at + 1 == count || (!ldx_sidecar_is_foreign(&self->version, self->catalog->snapshot) &&
                                table_has_version(self, self->version.table_version, served_from));
        served_from = LDX_MIN(served_from, self->version.table_version);
        unused_version judged = {links[at], self->version.commit};
        judged.link.modified_nanos = in_use ? IN_USE : links[at + 1].modified_nanos;
        LDX_TRY(ldx_sidecar_failed_in(ctx, note_segments(ctx, self, judged.link.modified_nanos),
                                      self->catalog, links[at].number));
        if (!in_use)
            LDX_TRY(ldx_buffer_append(ctx, &self->unused_versions, &judged, sizeof judged));
    }
    return LDX_OK;
}

static ldx_status offer_version(ldx_context *ctx, const ldx_unused_search *search,
                                const unused_version *version) {
    char *path = ldx_sidecar_version_path(ctx, search->catalog, version->link.number);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_entry entry = {strrchr(path, '/') + 1, version->link.size, version->link.modified_nanos};
    ldx_status status = search->visit(ctx, search->payload, path, &entry, &version->commit);
    ldx_free(path);
    return status;
}

static ldx_status offer_segment_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    const unused_segment *segment = folder->detail;
    ldx_entry aged = *entry;
    aged.modified_nanos = LDX_MAX(entry->modified_nanos, segment->retired_at);
    return ldx_unused_offer(ctx, folder, &aged, &segment->uuid);
}

static ldx_status offer_segment(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    const sweep *self = folder->detail;
    unused_segment segment = {.retired_at =
                                  json_integer_value(json_object_get(self->retired, entry->name))};
    if (!entry->is_folder || entry->is_link || segment.retired_at == IN_USE ||
        strlen(entry->name) != LDX_UUID_TEXT_SIZE - 1 ||
        !ldx_uuid_parse(entry->name, &segment.uuid))
        return LDX_OK;
    return ldx_unused_list(ctx, folder, entry->name, &segment, offer_segment_file);
}

static ldx_status offer_record_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    const ldx_unused_folder *folder = payload;
    const sweep *self = folder->detail;
    int64_t retired_at = json_integer_value(json_object_get(self->retired, entry->name));
    ldx_uuid commit;
    if (retired_at == IN_USE || !ldx_unused_is_unmarked(folder->search, entry->name, &commit))
        return LDX_OK;
    ldx_entry aged = *entry;
    aged.modified_nanos = LDX_MAX(entry->modified_nanos, retired_at);
    return ldx_unused_offer(ctx, folder, &aged, &commit);
}

static ldx_status run_sweep(ldx_context *ctx, const ldx_unused_folder *root, sweep *self) {
    ldx_snapshot *snapshot = self->catalog->snapshot;
    LDX_TRY(ldx_sidecar_list(ctx, self->catalog, &self->links));
    if (snapshot->has_versions && self->links.size > 0)
        LDX_TRY(snapshot->format->list_versions(ctx, snapshot, &self->table_versions));
    LDX_TRY(judge_versions(ctx, self));
    /* Versions go first, so that none is left naming a deleted file. */
    const unused_version *unused = LDX_BUFFER_ITEMS(&self->unused_versions, const unused_version);
    for (size_t at = LDX_BUFFER_COUNT(&self->unused_versions, unused_version); at-- > 0;)
        LDX_TRY(offer_version(ctx, root->search, &unused[at]));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, LDX_SIDECAR_VERSIONS));
    LDX_TRY(ldx_unused_offer_leftovers(ctx, root, LDX_SIDECAR_RECORDS));
    LDX_TRY(ldx_unused_list(ctx, root, LDX_SIDECAR_RECORDS, self, offer_record_file));
    return ldx_unused_list(ctx, root, LDX_SIDECAR_SEGMENTS, self, offer_segment);
}

static ldx_status mark_and_list(ldx_context *ctx, const ldx_unused_folder *root) {
    sweep self = {.catalog = root->search->catalog,
                  .record_files = json_object(),
                  .segments = json_array(),
                  .retired = json_object()};
    ldx_status status =
        self.record_files && self.segments ? run_sweep(ctx, root, &self) : ldx_fail_no_memory(ctx);
    ldx_buffer_release(&self.links);
    ldx_buffer_release(&self.table_versions);
    ldx_buffer_release(&self.unused_versions);
    ldx_sidecar_version_release(&self.version);
    json_decref(self.record_files);
    json_decref(self.segments);
    json_decref(self.retired);
    return status;
}

ldx_status ldx_sidecar_visit_unused(ldx_context *ctx, ldx_catalog *catalog,
                                    ldx_unused_file_fn visit, void *payload) {
    return ldx_unused_find(ctx, catalog, mark_and_list, visit, payload);
}
