/* The index section of a Lance manifest as a catalog, as the files of this folder share it.
 *
 * A record's coverage is {"fragments": [id, ...]}. It holds for the version that the record was
 * built from, or for "listed_in", if it was read from that version's manifest. "rows" is a hash of
 * the rows and their ids at the build; "addresses" makes a new scalar segment hold those. A
 * record's details, if any, are the protobuf Any of a segment that stock Lance built. */
#ifndef LDX_TABLE_LANCE_CATALOG_H
#define LDX_TABLE_LANCE_CATALOG_H

#include "table/advice.h"
#include "table/lance/dataset.h"
#include "table/lance/reuse.h"

#include <pthread.h>

#define LDX_LANCE_INDICES "_indices"
#define LDX_LANCE_TRANSACTIONS "_transactions"
/* The member of a coverage that a segment's advice keeps. */
#define LDX_LANCE_ROWS_HASH "rows"

/* Field numbers of IndexMetadata, which is field 1 of the index section. */
enum {
    LDX_INDEX_UUID = 1,
    LDX_INDEX_FIELDS,
    LDX_INDEX_NAME,
    LDX_INDEX_DATASET_VERSION,
    LDX_INDEX_FRAGMENT_BITMAP,
    LDX_INDEX_DETAILS,
    LDX_INDEX_VERSION,
    LDX_INDEX_CREATED_AT,
    LDX_INDEX_BASE,
    LDX_INDEX_FILES
};

enum { LDX_ANY_URL = 1, LDX_ANY_VALUE };

/* What the versions since `built_from` tell of an index. Starts zeroed. */
typedef struct ldx_lance_findings {
    char *name;
    int64_t built_from;
    ldx_rowset wrong;          /* the ids of fragments that were rewritten and stayed covered */
    bool has_moved_wrong_rows; /* such a fragment has since been replaced */
} ldx_lance_findings;

typedef struct ldx_lance_catalog {
    ldx_catalog base;
    const ldx_lance_manifest *manifest;
    const ldx_buffer *versions; /* the dataset's */
    ldx_lance_reuse reuse;
    ldx_buffer records; /* of ldx_segment_record */
    ldx_advice_files advice;

    pthread_mutex_t earlier_lock; /* for what follows */
    ldx_lance_manifest earlier;   /* the last that a coverage was compared with; zeroed if none */
    ldx_lance_findings findings;  /* the last that were needed */
} ldx_lance_catalog;

/* ---- catalog.c ---- */

/* Sets `*catalog` as soon as there is one to close, also on failure. */
LDX_MUST_USE ldx_status ldx_lance_catalog_open(ldx_context *ctx, ldx_lance_dataset *dataset,
                                               const ldx_catalog *previous, ldx_catalog **catalog);
void ldx_lance_catalog_close(ldx_catalog *base);

/* ---- changes.c ---- */

/* Appends the rows (as ldx_range) of the record's fragments whose values it does not hold. Its
 * column exists, and its list of fragments has been checked. */
LDX_MUST_USE ldx_status ldx_lance_find_stale(ldx_context *ctx, ldx_lance_catalog *catalog,
                                             const ldx_segment_record *record, ldx_buffer *stale);
/* The record's notes, with a hash of where each of its fragments keeps the column. The caller
 * releases them, also after a failure. */
LDX_MUST_USE ldx_status ldx_lance_note_sources(ldx_context *ctx, const ldx_lance_manifest *manifest,
                                               const ldx_segment_record *record, json_t **notes);
void ldx_lance_findings_release(ldx_lance_findings *findings);
/* Call with the lock held. `*earlier` is NULL if that version has been cleaned up. */
LDX_MUST_USE ldx_status ldx_lance_load_earlier(ldx_context *ctx, ldx_lance_catalog *catalog,
                                               int64_t version, const ldx_lance_manifest **earlier);

/* ---- coverage.c ---- */

/* The fragment that is at a place in a coverage's list of ids, or NULL if it is gone. */
static inline const ldx_lance_fragment *ldx_lance_fragment_at(const ldx_lance_manifest *manifest,
                                                              const json_t *ids, size_t at) {
    return ldx_lance_find_fragment(manifest, (uint64_t)json_integer_value(json_array_get(ids, at)));
}

/* The coverage's list of ids, which is checked to ascend. */
LDX_MUST_USE ldx_status ldx_lance_covered_fragments(ldx_context *ctx,
                                                    const ldx_segment_record *record,
                                                    const json_t **ids);
/* Of those fragments' rows and their ids, as they are now. */
uint64_t ldx_lance_hash_rows(const ldx_lance_manifest *manifest, const json_t *ids);
/* Whether the ids in the segment's files are addresses. If not, they are stable row ids. */
bool ldx_lance_holds_addresses(const ldx_lance_manifest *manifest,
                               const ldx_segment_record *record);
/* Sets the record's `rows` to those that its fragments had when it was built. */
LDX_MUST_USE ldx_status ldx_lance_count_built_rows(ldx_context *ctx, ldx_lance_catalog *catalog,
                                                   ldx_segment_record *record);

/* ---- details.c: index types and their index_details ---- */

typedef struct ldx_lance_index_type {
    const char *name;
    const char *url;
    uint32_t compression; /* the field of VectorIndexDetails that tells it; 0 if none does */
    bool is_vector;
} ldx_lance_index_type;

/* NULL for a type that is not both lakedex's and stock Lance's. */
const ldx_lance_index_type *ldx_lance_index_type_named(const char *name);
/* Whether both are the same such type, or both such types for vectors. */
bool ldx_lance_types_are_alike(const char *a, const char *b);
/* Whether it is a bitmap on a list, which Lance calls LABEL_LIST. */
bool ldx_lance_is_label_list(const ldx_lance_manifest *manifest, const ldx_segment_record *record);
/* The index version of a scalar segment that holds row ids. The next is that for addresses. */
uint32_t ldx_lance_row_id_version(const ldx_lance_manifest *manifest,
                                  const ldx_segment_record *record);
/* Sets the record's type and metric and applies its advice. The rest of it is set already. */
LDX_MUST_USE ldx_status ldx_lance_read_details(ldx_context *ctx, const ldx_lance_catalog *catalog,
                                               ldx_advice_files *advice, ldx_bytes any,
                                               ldx_segment_record *record);
/* Appends the Any of a new record, or stores its advice if that has no room for it. */
LDX_MUST_USE ldx_status ldx_lance_write_details(ldx_context *ctx, const ldx_lance_catalog *catalog,
                                                const ldx_segment_record *record, ldx_buffer *any);
/* Whether an IndexMetadata is of a type and version that is known to hold stable row ids, where
 * those exist, or no ids at all. */
LDX_MUST_USE ldx_status ldx_lance_avoids_addresses(ldx_context *ctx, const ldx_proto_message *entry,
                                                   bool *avoids);

/* ---- segments.c ---- */

LDX_MUST_USE ldx_status ldx_lance_read_segments(ldx_context *ctx, ldx_lance_catalog *catalog);
/* The id of the segment that an IndexMetadata describes. */
LDX_MUST_USE ldx_status ldx_lance_segment_id(ldx_context *ctx, const ldx_proto_message *entry,
                                             char id[LDX_UUID_TEXT_SIZE]);
/* Appends that field of an IndexMetadata. */
void ldx_lance_put_segment_id(ldx_context *ctx, const ldx_uuid *uuid, ldx_buffer *entry);
/* Adds the ids in its bitmap, as far as the set reaches. */
LDX_MUST_USE ldx_status ldx_lance_mark_bitmap(ldx_context *ctx, const ldx_proto_message *entry,
                                              ldx_rowset *fragments);

/* ---- Members of ldx_catalog_ops, from the files above, publish.c and unused.c ---- */

ldx_status ldx_lance_cut(ldx_context *ctx, ldx_catalog *catalog, size_t column, ldx_range rows,
                         uint64_t shard_rows, ldx_buffer *pieces);
ldx_status ldx_lance_cover(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                           const ldx_range *rows, size_t count, json_t **coverage);
ldx_status ldx_lance_place(ldx_context *ctx, ldx_catalog *base, const ldx_segment_record *record,
                           ldx_placement *placement);
ldx_status ldx_lance_adopt(ldx_context *ctx, ldx_catalog *base, ldx_segment_record *record);
ldx_status ldx_lance_publish(ldx_context *ctx, ldx_catalog *base, const ldx_change *change,
                             const ldx_uuid *uuid);
ldx_status ldx_lance_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                  void *payload);

#endif
