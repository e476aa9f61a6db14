/* Finds what no reader can come to any more. The newest version is in use, and so is each that some
 * remaining version of the table opens with; a segment is in use while one of those names it.
 *
 * A file's age counts from the commit that retired it, so that gc's waiting time also protects a
 * reader that opened the table just before. */
#include "table/sidecar/chain.h"

#include "base/memory.h"

#include <string.h>

#define IN_USE INT64_MAX

typedef struct unused_version {
    ldx_sidecar_link link;
    ldx_uuid commit;
} unused_version;

typedef struct sweep {
    ldx_catalog *catalog;
    ldx_unused_file_fn visit;
    void *payload;

    ldx_buffer links, table_versions, unused_versions;
    ldx_sidecar_version version;
    json_t *retired; /* for each segment that a version names, the time it fell out of use */
    ldx_arena paths;

    const char *folder; /* being listed */
    /* The segment that it belongs to. */
    ldx_uuid uuid;
    int64_t retired_at;
} sweep;

/* Whether the table has a version from `first` to below `end`. */
static bool table_has_version(const sweep *self, int64_t first, int64_t end) {
    const int64_t *versions = LDX_BUFFER_ITEMS(&self->table_versions, const int64_t);
    for (size_t i = 0; i < LDX_BUFFER_COUNT(&self->table_versions, int64_t); i++)
        if (versions[i] >= first && versions[i] < end)
            return true;
    return false;
}

static ldx_status note_segments(ldx_context *ctx, sweep *self, int64_t retired_at) {
    for (size_t i = 0; i < json_array_size(self->version.segments); i++) {
        const char *id;
        LDX_TRY(ldx_json_unpack(ctx, json_array_get(self->version.segments, i),
                                "a segment's record", "{s:s}", "id", &id));
        int64_t noted = json_integer_value(json_object_get(self->retired, id));
        LDX_TRY(ldx_json_set(ctx, self->retired, id, json_integer(LDX_MAX(noted, retired_at))));
    }
    return LDX_OK;
}

static ldx_status judge_versions(ldx_context *ctx, sweep *self) {
    const ldx_sidecar_link *links = LDX_BUFFER_ITEMS(&self->links, const ldx_sidecar_link);
    size_t count = LDX_BUFFER_COUNT(&self->links, ldx_sidecar_link);
    int64_t served_from = INT64_MAX; /* the first table version that a later link serves */
    for (size_t at = count; at-- > 0;) {
        LDX_TRY(ldx_sidecar_read(ctx, self->catalog, links[at].number, &self->version));
        bool in_use =
            at + 1 == count || table_has_version(self, self->version.table_version, served_from);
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

static ldx_status visit_version(ldx_context *ctx, sweep *self, const unused_version *version) {
    char *path = ldx_sidecar_version_path(ctx, self->catalog, version->link.number);
    if (!path)
        return LDX_NO_MEMORY;
    ldx_entry entry = {strrchr(path, '/') + 1, version->link.size, version->link.modified_nanos};
    ldx_status status = self->visit(ctx, self->payload, path, &entry, &version->commit);
    ldx_free(path);
    return status;
}

static ldx_status visit_file(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    sweep *self = payload;
    if (entry->is_folder)
        return LDX_OK;
    ldx_entry aged = *entry;
    aged.modified_nanos = LDX_MAX(entry->modified_nanos, self->retired_at);
    const char *path = ldx_arena_format(ctx, &self->paths, "%s/%s", self->folder, entry->name);
    return path ? self->visit(ctx, self->payload, path, &aged, &self->uuid) : LDX_NO_MEMORY;
}

static ldx_status visit_segment(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    sweep *self = payload;
    self->retired_at = json_integer_value(json_object_get(self->retired, entry->name));
    if (!entry->is_folder || entry->is_link || self->retired_at == IN_USE ||
        strlen(entry->name) != LDX_UUID_TEXT_SIZE - 1 || !ldx_uuid_parse(entry->name, &self->uuid))
        return LDX_OK;
    self->folder = ldx_arena_format(ctx, &self->paths, "%s/" LDX_SIDECAR_SEGMENTS "/%s",
                                    self->catalog->root, entry->name);
    return self->folder ? ldx_store_list(ctx, self->catalog->store, self->folder, visit_file, self)
                        : LDX_NO_MEMORY;
}

static ldx_status visit_leftover(ldx_context *ctx, void *payload, const ldx_entry *entry) {
    sweep *self = payload;
    if (entry->is_folder || !ldx_store_is_leftover(entry->name))
        return LDX_OK;
    const char *path = ldx_arena_format(ctx, &self->paths, "%s/%s", self->folder, entry->name);
    return path ? self->visit(ctx, self->payload, path, entry, NULL) : LDX_NO_MEMORY;
}

static ldx_status list_folder(ldx_context *ctx, sweep *self, const char *name, ldx_entry_fn visit) {
    self->folder = ldx_arena_format(ctx, &self->paths, "%s/%s", self->catalog->root, name);
    return self->folder ? ldx_store_list(ctx, self->catalog->store, self->folder, visit, self)
                        : LDX_NO_MEMORY;
}

static ldx_status run_sweep(ldx_context *ctx, sweep *self) {
    ldx_catalog *catalog = self->catalog;
    ldx_snapshot *snapshot = catalog->snapshot;
    LDX_TRY(ldx_sidecar_list(ctx, catalog, &self->links));
    if (snapshot->has_versions && self->links.size > 0)
        LDX_TRY(snapshot->format->list_versions(ctx, snapshot, &self->table_versions));
    LDX_TRY(judge_versions(ctx, self));
    /* Versions go first, so that none is left naming a deleted file. */
    for (size_t at = LDX_BUFFER_COUNT(&self->unused_versions, unused_version); at-- > 0;)
        LDX_TRY(visit_version(ctx, self,
                              LDX_BUFFER_ITEMS(&self->unused_versions, const unused_version) + at));
    LDX_TRY(list_folder(ctx, self, LDX_SIDECAR_VERSIONS, visit_leftover));
    return list_folder(ctx, self, LDX_SIDECAR_SEGMENTS, visit_segment);
}

ldx_status ldx_sidecar_visit_unused(ldx_context *ctx, ldx_catalog *catalog,
                                    ldx_unused_file_fn visit, void *payload) {
    sweep self = {catalog, visit, payload, .retired = json_object()};
    ldx_status status = run_sweep(ctx, &self);
    ldx_buffer_release(&self.links);
    ldx_buffer_release(&self.table_versions);
    ldx_buffer_release(&self.unused_versions);
    ldx_sidecar_version_release(&self.version);
    json_decref(self.retired);
    ldx_arena_release(&self.paths);
    return status;
}
