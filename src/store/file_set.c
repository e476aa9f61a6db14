#include "store/file_set.h"

#include "base/memory.h"
#include "base/text.h"
#include "store/backend.h"
#include "store/block_sums.h"

#include <string.h>

const ldx_file *ldx_file_set_find(const ldx_file_set *set, const char *name) {
    for (size_t at = 0; at < ldx_file_set_count(set); at++)
        if (strcmp(ldx_file_set_at(set, at)->name, name) == 0)
            return ldx_file_set_at(set, at);
    return NULL;
}

uint64_t ldx_file_set_bytes(const ldx_file_set *set) {
    uint64_t bytes = 0;
    for (size_t at = 0; at < ldx_file_set_count(set); at++)
        bytes += ldx_file_set_at(set, at)->size;
    return bytes;
}

ldx_status ldx_file_set_add(ldx_context *ctx, ldx_file_set *set, const ldx_file *file) {
    ldx_file copy = *file;
    copy.name = ldx_arena_strdup(ctx, &set->arena, file->name);
    copy.path = ldx_arena_strdup(ctx, &set->arena, file->path);
    if (file->details.data)
        copy.details.data =
            ldx_arena_copy(ctx, &set->arena, file->details.data, file->details.size);
    if (file->sums_path)
        copy.sums_path = ldx_arena_strdup(ctx, &set->arena, file->sums_path);
    if (!copy.name || !copy.path || (file->details.data && !copy.details.data) ||
        (file->sums_path && !copy.sums_path))
        return LDX_NO_MEMORY;
    return ldx_buffer_append(ctx, &set->files, &copy, sizeof copy);
}

/* The name starts with a dot, which that of no file in a set does. */
ldx_status ldx_file_set_locate_sums(ldx_context *ctx, ldx_file_set *set, ldx_file *file) {
    if (file->size <= LDX_CHECKSUM_BLOCK_BYTES)
        return LDX_OK;
    const char *name = ldx_last_name(file->path);
    file->sums_path =
        set->sums_prefix
            ? ldx_arena_format(ctx, &set->arena, "%s%s.sums", set->sums_prefix, file->name)
            : ldx_arena_format(ctx, &set->arena, "%.*s.%s.sums", (int)(name - file->path),
                               file->path, name);
    return file->sums_path ? LDX_OK : LDX_NO_MEMORY;
}

const char *ldx_file_set_next_path(const ldx_file_set *set, size_t *at) {
    const char *path = NULL;
    for (; !path && *at < 2 * ldx_file_set_count(set); ++*at) {
        const ldx_file *file = ldx_file_set_at(set, *at / 2);
        path = *at % 2 ? file->sums_path : file->path;
    }
    return path;
}

ldx_status ldx_file_set_copy(ldx_context *ctx, const ldx_file_set *from, ldx_file_set *copy) {
    *copy = (ldx_file_set){.store = from->store};
    for (size_t at = 0; at < ldx_file_set_count(from); at++)
        LDX_TRY(ldx_file_set_add(ctx, copy, ldx_file_set_at(from, at)));
    return LDX_OK;
}

bool ldx_file_set_is_damaged(const ldx_file_set *set) { return atomic_load(&set->is_damaged); }

ldx_status ldx_file_set_open(ldx_context *ctx, const ldx_file_set *set, const ldx_file *file,
                             ldx_reader **reader) {
    /* Formats keep their metadata at the end. */
    uint64_t tail = LDX_MIN(file->size, LDX_CHECKSUM_BLOCK_BYTES);
    return ldx_file_set_open_at(ctx, set, file,
                                &(ldx_range){.first = file->size - tail, .count = tail}, 1, reader);
}

ldx_status ldx_file_set_open_at(ldx_context *ctx, const ldx_file_set *set, const ldx_file *file,
                                const ldx_range *ranges, size_t count, ldx_reader **reader) {
    LDX_TRY(ldx_reader_open_sized(ctx, set->store, file->path, file->size, reader));
    (*reader)->never_changes = true;
    ldx_status status = LDX_OK;
    /* The flag is the one part of a set that reading changes. */
    if (ldx_file_can_be_tested(file))
        status = ldx_block_sums_attach(ctx, *reader, file, (atomic_bool *)&set->is_damaged);
    if (status == LDX_OK)
        status = ldx_reader_keep(ctx, *reader, ranges, count);
    if (status != LDX_OK) {
        ldx_reader_close(*reader);
        *reader = NULL;
    }
    return status;
}

ldx_status ldx_file_set_create(ldx_context *ctx, const ldx_file_set *set, const char *name,
                               ldx_writer **writer) {
    *writer = NULL;
    if (!*name || *name == '.' || strpbrk(name, "/\\"))
        return ldx_fail(ctx, LDX_INVALID,
                        "the file name '%s' could leave its segment; use a flat name", name);
    char *path = ldx_format(ctx, "%s%s", set->prefix, name);
    ldx_status status = path ? ldx_writer_open(ctx, set->store, path, writer) : LDX_NO_MEMORY;
    ldx_free(path);
    if (status == LDX_OK)
        ldx_writer_keep_sums(*writer);
    return status;
}

static ldx_status write_sums(ldx_context *ctx, ldx_store *store, const char *path, ldx_bytes sums) {
    ldx_writer *writer;
    LDX_TRY(ldx_writer_open(ctx, store, path, &writer));
    ldx_status status = ldx_writer_append(ctx, writer, sums.data, sums.size);
    if (status == LDX_OK)
        status = ldx_writer_finish(ctx, writer, NULL);
    ldx_writer_close(writer);
    return status;
}

ldx_status ldx_file_set_finish(ldx_context *ctx, ldx_file_set *set, ldx_writer *writer,
                               ldx_file file) {
    file.path = ldx_arena_format(ctx, &set->arena, "%s%s", set->prefix, file.name);
    if (!file.path)
        return LDX_NO_MEMORY;
    file.size = ldx_writer_size(writer);
    file.has_checksum = true;
    LDX_TRY(ldx_file_set_locate_sums(ctx, set, &file));
    /* Recorded first, so that no finished file is ever unknown to ldx_file_set_discard. */
    LDX_TRY(ldx_file_set_add(ctx, set, &file));
    ldx_file *added = LDX_BUFFER_ITEMS(&set->files, ldx_file) + ldx_file_set_count(set) - 1;
    LDX_TRY(ldx_writer_finish(ctx, writer, &added->checksum));
    return file.sums_path ? write_sums(ctx, set->store, file.sums_path, ldx_writer_sums(writer))
                          : LDX_OK;
}

void ldx_file_set_discard(const ldx_context *ctx, ldx_file_set *set) {
    ldx_context cleanup = ldx_context_for_cleanup(ctx);
    size_t at = 0;
    for (const char *path; (path = ldx_file_set_next_path(set, &at));)
        ldx_store_remove(&cleanup, set->store, path);
    set->files.size = 0;
    if (set->prefix && ldx_ends_with(set->prefix, "/"))
        ldx_store_remove(&cleanup, set->store, set->prefix);
}

void ldx_file_set_release(ldx_file_set *set) {
    ldx_buffer_release(&set->files);
    ldx_arena_release(&set->arena);
}
