/* Segments in scratch folders, for the step between remap and update and for conformance runs. */
#include "index/plugin/interim.h"

#include "base/memory.h"

ldx_status ldx_interim_segment_init(ldx_context *ctx, ldx_interim_segment *segment,
                                    const ldx_id_map *ids) {
    *segment = (ldx_interim_segment){.written = {ids, &segment->files}};
    LDX_TRY(ldx_scratch_open(ctx, &segment->folder));
    char *path;
    LDX_TRY(ldx_store_open(ctx, ldx_scratch_path(segment->folder), &segment->files.store, &path));
    segment->files.prefix = ldx_arena_format(ctx, &segment->files.arena, "%s/", path);
    ldx_free(path);
    return segment->files.prefix ? LDX_OK : LDX_NO_MEMORY;
}

ldx_status ldx_interim_segment_open(ldx_context *ctx, ldx_interim_segment *segment,
                                    const ldx_index_spec *spec) {
    const ldx_new_index *written = &segment->written;
    ldx_stored_index stored = {spec->dialect,
                               spec->column,
                               written->files,
                               ldx_buffer_bytes(&written->details),
                               written->details_version,
                               written->notes,
                               written->ids->rows};
    return ldx_index_open(ctx, spec->kind, &stored, &segment->index);
}

void ldx_interim_segment_release(ldx_interim_segment *segment) {
    ldx_index_close(segment->index);
    ldx_buffer_release(&segment->written.details);
    json_decref(segment->written.notes);
    if (segment->files.store)
        ldx_store_close(segment->files.store);
    ldx_file_set_release(&segment->files);
    ldx_scratch_close(segment->folder);
    *segment = (ldx_interim_segment){0};
}
