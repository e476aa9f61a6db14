/* The files of one segment. An index type knows them by flat names; the table decides their paths.
 */
#ifndef LDX_STORE_FILE_SET_H
#define LDX_STORE_FILE_SET_H

#include "base/arena.h"
#include "store/store.h"

#include <stdatomic.h>

typedef struct ldx_file {
    const char *name;
    const char *path;
    uint64_t size;
    uint64_t checksum;
    bool has_checksum;
    const char *sums_path; /* of its block checksums: see block_sums.h. NULL if it has none */
    uint64_t rows;     /* set by types that spread a segment's rows over several files; else 0 */
    ldx_bytes details; /* what the format keeps beside the file's name, such as its key bounds */
} ldx_file;

/* Starts zeroed but for `store`, and `prefix` if files are to be written. */
typedef struct ldx_file_set {
    ldx_store *store;
    const char *prefix; /* a new file's path is this followed by its name */
    /* Where block checksums cannot lie beside their files, their paths start with this. */
    const char *sums_prefix;
    ldx_buffer files; /* of ldx_file */
    ldx_arena arena;
    atomic_bool is_damaged;
} ldx_file_set;

static inline size_t ldx_file_set_count(const ldx_file_set *set) {
    return LDX_BUFFER_COUNT(&set->files, ldx_file);
}

static inline const ldx_file *ldx_file_set_at(const ldx_file_set *set, size_t at) {
    return LDX_BUFFER_ITEMS(&set->files, const ldx_file) + at;
}

/* NULL if there is none. */
const ldx_file *ldx_file_set_find(const ldx_file_set *set, const char *name);
uint64_t ldx_file_set_bytes(const ldx_file_set *set);
/* Records a file that exists, copying all that `file` points at. */
LDX_MUST_USE ldx_status ldx_file_set_add(ldx_context *ctx, ldx_file_set *set, const ldx_file *file);
/* Sets the `sums_path` of a file that lakedex writes, if it is large enough to have one. */
LDX_MUST_USE ldx_status ldx_file_set_locate_sums(ldx_context *ctx, ldx_file_set *set,
                                                 ldx_file *file);
/* For going through all that a set takes up in the store, block checksums included. `*at` starts at
 * 0. NULL at the end. */
const char *ldx_file_set_next_path(const ldx_file_set *set, size_t *at);
/* Makes a set for reading that shares only `store` with `from`, and is not marked as damaged. The
 * caller releases it, also after a failure. */
LDX_MUST_USE ldx_status ldx_file_set_copy(ldx_context *ctx, const ldx_file_set *from,
                                          ldx_file_set *copy);
/* Whether a reader from this set has met bytes that differ from their checksum. That read failed
 * with LDX_BAD_DATA. A set must stay where it is until its readers are closed. */
bool ldx_file_set_is_damaged(const ldx_file_set *set);
/* Fails if the file is missing or not of its recorded size, though on a remote store it may be a
 * later read that finds this. Reads are tested against the file's checksums, if it has any. */
LDX_MUST_USE ldx_status ldx_file_set_open(ldx_context *ctx, const ldx_file_set *set,
                                          const ldx_file *file, ldx_reader **reader);
/* The same for a caller that knows which bytes it wants first: see ldx_reader_keep. */
LDX_MUST_USE ldx_status ldx_file_set_open_at(ldx_context *ctx, const ldx_file_set *set,
                                             const ldx_file *file, const ldx_range *ranges,
                                             size_t count, ldx_reader **reader);

/* Refuses a name that is not flat. The caller closes the writer, finished or not. */
LDX_MUST_USE ldx_status ldx_file_set_create(ldx_context *ctx, const ldx_file_set *set,
                                            const char *name, ldx_writer **writer);
/* Finishes the writer and records its file, with the `name`, `rows` and `details` of `file`. */
LDX_MUST_USE ldx_status ldx_file_set_finish(ldx_context *ctx, ldx_file_set *set, ldx_writer *writer,
                                            ldx_file file);
/* Deletes the recorded files, as far as it can. */
void ldx_file_set_discard(const ldx_context *ctx, ldx_file_set *set);
void ldx_file_set_release(ldx_file_set *set);

#endif
