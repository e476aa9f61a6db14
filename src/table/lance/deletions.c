/* A fragment's deleted rows: an Arrow file of offsets, a Roaring file, or Roaring in the manifest.
 */
#include "base/memory.h"
#include "format/arrow/ipc.h"
#include "format/roaring.h"
#include "table/lance/dataset.h"

#include <stdio.h>

enum { FILE_TYPE = 1, READ_VERSION, FILE_ID, DELETED_ROWS, BASE = 7, INLINE_BITMAP };
enum { ARROW_FILE, BITMAP_FILE };

typedef struct deletion_file {
    char *path;
    ldx_whole_file *whole;
    ldx_ipc_reader arrow;
    ldx_array batch;
} deletion_file;

static ldx_status mark_bitmap(ldx_context *ctx, ldx_bytes bytes, ldx_range rows, ldx_rowset *set) {
    ldx_cursor bitmap = ldx_cursor_over(bytes.data, bytes.size);
    return ldx_roaring_mark(ctx, &bitmap, LDX_ROARING_32, rows, set);
}

static ldx_status mark_offsets(ldx_context *ctx, deletion_file *file, ldx_range rows,
                               ldx_rowset *set) {
    LDX_TRY(ldx_ipc_reader_init(ctx, &file->arrow, ldx_buffer_bytes(&file->whole->bytes)));
    const ldx_type *row = &file->arrow.row;
    if (row->child_count != 1 ||
        (row->children->type.id != LDX_TYPE_UINT32 && row->children->type.id != LDX_TYPE_INT32))
        return ldx_fail(ctx, LDX_BAD_DATA, "it is not one column of 32-bit offsets");
    LDX_TRY(ldx_array_init(ctx, &file->batch, row));
    LDX_TRY(ldx_ipc_read_all(ctx, &file->arrow, &file->batch));
    const ldx_array *column = file->batch.children;
    for (size_t i = 0; i < column->length; i++) {
        uint32_t offset = LDX_BUFFER_ITEMS(&column->values, uint32_t)[i];
        if (offset >= rows.count || ldx_array_is_null(column, i))
            return ldx_fail(ctx, LDX_BAD_DATA, "it deletes a row that its fragment lacks");
        LDX_TRY(ldx_rowset_add(ctx, set, rows.first + offset));
    }
    return LDX_OK;
}

static ldx_status mark_file(ldx_context *ctx, const ldx_lance_manifest *manifest,
                            ldx_data_files *cached, const ldx_proto_message *entry,
                            uint32_t fragment_id, ldx_range rows, deletion_file *file,
                            ldx_rowset *set) {
    uint64_t type = entry->integers[FILE_TYPE];
    if (type > BITMAP_FILE)
        return ldx_fail(ctx, LDX_UNSUPPORTED,
                        "lakedex cannot read Lance deletion files of type %" PRIu64, type);
    char name[80];
    snprintf(name, sizeof name, "%" PRIu32 "-%" PRIu64 "-%" PRIu64 ".%s", fragment_id,
             entry->integers[READ_VERSION], entry->integers[FILE_ID],
             type == ARROW_FILE ? "arrow" : "bin");
    LDX_TRY(ldx_lance_locate(ctx, manifest, ldx_lance_base_of(entry, BASE), "_deletions", name,
                             &file->path));
    ldx_data_file stored = {.files = cached, .store = manifest->home.store, .name = file->path};
    LDX_TRY(ldx_data_file_load(ctx, &stored, &file->whole));
    return ldx_failed_in(ctx,
                         type == ARROW_FILE
                             ? mark_offsets(ctx, file, rows, set)
                             : mark_bitmap(ctx, ldx_buffer_bytes(&file->whole->bytes), rows, set),
                         "%s", file->path);
}

ldx_status ldx_lance_mark_deletions(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                    ldx_data_files *cached, const ldx_lance_fragment *fragment,
                                    uint64_t first, ldx_rowset *set) {
    if (!fragment->deletions.data)
        return LDX_OK;
    ldx_range rows = {first, fragment->rows.count};
    ldx_proto_message entry;
    deletion_file file = {0};
    ldx_status status = ldx_proto_parse(ctx, fragment->deletions, &entry);
    if (status == LDX_OK)
        status = ldx_proto_has(&entry, INLINE_BITMAP)
                     ? mark_bitmap(ctx, entry.bytes[INLINE_BITMAP], rows, set)
                     : mark_file(ctx, manifest, cached, &entry, fragment->id, rows, &file, set);
    ldx_array_release(&file.batch);
    ldx_ipc_reader_release(&file.arrow);
    ldx_cached_drop(file.whole);
    ldx_free(file.path);
    uint64_t stated = entry.integers[DELETED_ROWS];
    if (status == LDX_OK && stated > 0 && stated != ldx_rowset_count_in(set, rows))
        status =
            ldx_fail(ctx, LDX_BAD_DATA, "the manifest counts %" PRIu64 ", but they are %" PRIu64,
                     stated, ldx_rowset_count_in(set, rows));
    return ldx_failed_in(ctx, status, "the deleted rows of fragment %" PRIu32, fragment->id);
}
