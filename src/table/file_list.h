/* The data files that one piece of a table's metadata lists: an Iceberg manifest, or a stretch of a
 * Delta log. That never changes, so versions of the table share the list. */
#ifndef LDX_TABLE_FILE_LIST_H
#define LDX_TABLE_FILE_LIST_H

#include "base/arena.h"
#include "base/cursor.h"

#include <stdatomic.h>

enum {
    LDX_MOST_LISTED_FILES = 1 << 24,
    LDX_MOST_STATISTICS_BYTES = 1024 /* of a file, packed; footers serve for further columns */
};

typedef struct ldx_file_list {
    atomic_size_t references;
    const char *name;
    ldx_buffer files; /* of pointers to ldx_listed_file */
    ldx_arena arena;
} ldx_file_list;

/* A format's own entry starts with this struct. */
typedef struct ldx_listed_file {
    ldx_file_list *list;
    const char *name; /* below the table's folder, or else a whole path */
    uint64_t size, rows;
    int64_t modified_nanos;
    /* The lineage of rows for which the file stores none. The first is -1 if they have none. */
    int64_t first_row_id, row_version;
    ldx_bytes partition, statistics; /* packed summaries */
} ldx_listed_file;

/* NULL when out of memory. */
ldx_file_list *ldx_file_list_new(ldx_context *ctx);
/* Accepts NULL. */
void ldx_file_list_release(ldx_file_list *list);
/* Adds a copy of an entry of `size` bytes, and of its name and summaries. NULL on failure. */
ldx_listed_file *ldx_file_list_add(ldx_context *ctx, ldx_file_list *list,
                                   const ldx_listed_file *file, size_t size);

static inline ldx_listed_file **ldx_listed_files(const ldx_buffer *pointers, size_t *count) {
    *count = LDX_BUFFER_COUNT(pointers, ldx_listed_file *);
    return LDX_BUFFER_ITEMS(pointers, ldx_listed_file *);
}

/* What a list says of one column of a file, in the format's own encoding. A partition's value is
 * the `min` of a summary. */
typedef struct ldx_summary {
    uint64_t key;
    int64_t null_count; /* -1 if unknown */
    ldx_bytes min, max; /* without data if unknown */
} ldx_summary;

/* Adds it unless that would take `packed` past `limit` bytes. */
LDX_MUST_USE ldx_status ldx_summary_pack(ldx_context *ctx, const ldx_summary *summary, size_t limit,
                                         ldx_buffer *packed);
/* One that knows nothing if there is none with that key. */
ldx_summary ldx_summary_find(ldx_bytes packed, uint64_t key);

/* Gathers one file's statistics, which come kind by kind. Start with `count` at 0. */
typedef struct ldx_summaries {
    size_t count, next;
    ldx_summary items[128];
} ldx_summaries;

/* The summary with this key, which may be new; NULL if there are too many. */
ldx_summary *ldx_summaries_get(ldx_summaries *summaries, uint64_t key);
/* Replaces the content of `packed`, which stays empty when memory is short. */
LDX_MUST_USE ldx_status ldx_summaries_pack(ldx_context *ctx, const ldx_summaries *summaries,
                                           ldx_buffer *packed);

#endif
