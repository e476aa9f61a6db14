/* One version's manifest: its schema, fragments and list of indexes. Parts that lakedex only passes
 * on stay as the bytes that they were read from. */
#ifndef LDX_TABLE_LANCE_MANIFEST_H
#define LDX_TABLE_LANCE_MANIFEST_H

#include "format/lance/schema.h"
#include "table/lance/versions.h"

/* Field numbers of the Manifest message. */
enum {
    LDX_MANIFEST_FRAGMENTS = 2,
    LDX_MANIFEST_VERSION,
    LDX_MANIFEST_AUXILIARY_DATA,
    LDX_MANIFEST_INDEX_SECTION = 6,
    LDX_MANIFEST_TIMESTAMP,
    LDX_MANIFEST_TAG,
    LDX_MANIFEST_READER_FLAGS,
    LDX_MANIFEST_WRITER_FLAGS,
    LDX_MANIFEST_TRANSACTION_FILE = 12,
    LDX_MANIFEST_WRITER_VERSION,
    LDX_MANIFEST_BASE_PATHS = 18,
    LDX_MANIFEST_BRANCH = 20,
    LDX_MANIFEST_OLD_TRANSACTION_SECTION,
    LDX_MANIFEST_TRANSACTION_SECTION = 23
};

/* Bits of the feature flags. */
enum { LDX_LANCE_STABLE_ROW_IDS = 1, LDX_LANCE_NO_TRANSACTION_FILE = 5 };

/* In place of a base path's id: the dataset's own folder. */
enum { LDX_LANCE_OWN_BASE = -1 };

typedef struct ldx_lance_data_file {
    const char *name;
    int64_t base;
    uint64_t size;             /* 0 if unknown */
    ldx_bytes fields, columns; /* parallel lists of varints */
} ldx_lance_data_file;

typedef struct ldx_lance_fragment {
    uint32_t id;
    ldx_range rows; /* positions in this version; never empty */
    size_t file_count;
    const ldx_lance_data_file *files;
    ldx_bytes deletions;   /* a DeletionFile, or NULL data */
    ldx_bytes row_ids;     /* a RowIdSequence, or NULL data */
    bool has_updated_rows; /* told only where row ids are stable */
} ldx_lance_fragment;

/* Starts zeroed. */
typedef struct ldx_lance_manifest {
    ldx_lance_home home;
    const char *path;
    int64_t version;
    ldx_proto_message message;
    ldx_bytes index_section;
    ldx_lance_schema schema;
    uint64_t rows;
    size_t fragment_count;
    ldx_lance_fragment *fragments; /* in order of id */
    ldx_buffer bytes;
    ldx_arena arena;
} ldx_lance_manifest;

/* Reads no more than `message` and `index_section`, whatever features the file uses. */
LDX_MUST_USE ldx_status ldx_lance_manifest_skim(ldx_context *ctx, ldx_store *store,
                                                const char *path, ldx_lance_manifest *manifest);
/* LDX_NOT_FOUND if there is no such version. Refuses features that change how it is read. */
LDX_MUST_USE ldx_status ldx_lance_manifest_load(ldx_context *ctx, const ldx_lance_home *home,
                                                int64_t version, ldx_lance_manifest *manifest);
void ldx_lance_manifest_release(ldx_lance_manifest *manifest);

/* Refuses features that a writer must know to add a version. */
LDX_MUST_USE ldx_status ldx_lance_check_writable(ldx_context *ctx,
                                                 const ldx_lance_manifest *manifest);

static inline bool ldx_lance_has_flag(const ldx_lance_manifest *manifest, unsigned bit) {
    const uint64_t *integers = manifest->message.integers;
    return ((integers[LDX_MANIFEST_READER_FLAGS] | integers[LDX_MANIFEST_WRITER_FLAGS]) >> bit) & 1;
}

static inline int64_t ldx_lance_base_of(const ldx_proto_message *message, uint32_t number) {
    return ldx_proto_has(message, number) ? (uint32_t)message->integers[number]
                                          : (int64_t)LDX_LANCE_OWN_BASE;
}

/* A row's address is its fragment's id and its offset there, in 32 bits each. */
static inline ldx_id_run ldx_lance_addresses(const ldx_lance_fragment *fragment) {
    return (ldx_id_run){(uint64_t)fragment->id << 32, fragment->rows.first, fragment->rows.count};
}

/* One more than the highest id of a fragment. */
static inline uint64_t ldx_lance_fragment_bound(const ldx_lance_manifest *manifest) {
    size_t count = manifest->fragment_count;
    return count > 0 ? (uint64_t)manifest->fragments[count - 1].id + 1 : 0;
}

/* NULL if there is none. */
const ldx_lance_fragment *ldx_lance_find_fragment(const ldx_lance_manifest *manifest, uint64_t id);
/* The column of this id, or the field that a path through structs leads to; or NULL. */
const ldx_field *ldx_lance_find_field(const ldx_lance_manifest *manifest, int32_t id);
/* The column that is or holds that field, or NULL. A field is null where a struct above it is, so
 * all of that column's files decide its values. */
const ldx_field *ldx_lance_find_root(const ldx_lance_manifest *manifest, int32_t id);
/* Such as "meta.lang", for a field that exists. NULL when out of memory. */
const char *ldx_lance_field_path(ldx_context *ctx, ldx_arena *arena,
                                 const ldx_lance_manifest *manifest, int32_t id);
/* The file that holds a field's column, or NULL. */
const ldx_lance_data_file *ldx_lance_find_column(const ldx_lance_fragment *fragment,
                                                 int32_t field_id, uint64_t *column);
/* Appends the file and column of each part of the field. */
void ldx_lance_put_source(ldx_context *ctx, const ldx_lance_fragment *fragment,
                          const ldx_field *field, ldx_buffer *text);

/* The path of `name` in a `folder` of the dataset, or under another base path. To be freed, also
 * on failure. */
LDX_MUST_USE ldx_status ldx_lance_locate(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                         int64_t base, const char *folder, const char *name,
                                         char **path);

#endif
