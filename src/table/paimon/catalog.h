/* Paimon's global indexes as a catalog, as the files of this folder share it.
 *
 * A record's coverage is {"first", "last"}, the row ids at both ends. It also has "column_type"
 * where lakedex built it, and "file", the name of one of its files, once it is committed. Until
 * then "deleted" and "sources" show whether an older state was restored, which would take a
 * committed segment along. The ids in index files count from "first". */
#ifndef LDX_TABLE_PAIMON_CATALOG_H
#define LDX_TABLE_PAIMON_CATALOG_H

#include "table/advice.h"
#include "table/deleted_rows.h"
#include "table/paimon/table.h"

/* Stands between the prefix and the UUID in the name of an index file. */
#define LDX_PAIMON_NAME_MARK "-global-index-"
/* Ends the type of a record whose keys span several columns. */
#define LDX_PAIMON_COMPOSITE_MARK "-multi-column"
/* Starts the commitUser of lakedex's snapshots. */
#define LDX_PAIMON_USER_PREFIX "lakedex-"
/* The member of a coverage that a segment's advice keeps. */
#define LDX_PAIMON_COLUMN_TYPE "column_type"

/* An index type that stock readers know. */
typedef struct ldx_paimon_index_type {
    const char *name;
    const char *file_prefix;
    const char *option_prefix;
    const char *metric_option; /* of a vector type */
    bool is_vector;
} ldx_paimon_index_type;

/* What has been read of earlier snapshots. */
typedef struct ldx_paimon_history {
    pthread_mutex_t lock;
    ldx_buffer steps; /* of pointers to what each commit wrote, newest first; NULL if not read */
    json_t *arrivals; /* for each index file, the snapshot since which it is listed; 0 if unknown */
    json_t *searched; /* how far each search of past commits has found nothing: past_commits.c */
} ldx_paimon_history;

typedef struct ldx_paimon_catalog {
    ldx_catalog base;
    ldx_paimon_table *table;
    ldx_buffer records; /* of ldx_segment_record */
    ldx_advice_files advice;
    ldx_paimon_history history;
    ldx_deleted_rows deleted;
} ldx_paimon_catalog;

static inline ldx_paimon_catalog *ldx_paimon_catalog_of(ldx_catalog *catalog) {
    return (ldx_paimon_catalog *)catalog;
}

/* catalog.c */

/* Sets the table's catalog, which is then to be closed even after a failure. `previous` is that of
 * another version, or NULL. */
LDX_MUST_USE ldx_status ldx_paimon_catalog_open(ldx_context *ctx, ldx_paimon_table *table,
                                                ldx_catalog *previous);
void ldx_paimon_catalog_close(ldx_catalog *base);
/* Takes old names too. NULL for a type that lakedex does not write to Paimon's manifest. */
const ldx_paimon_index_type *ldx_paimon_index_type_named(const char *name);
LDX_MUST_USE ldx_status ldx_paimon_covered_ids(ldx_context *ctx, const ldx_segment_record *record,
                                               ldx_range *ids);

/* entries.c: between records and the entries of an index manifest */

LDX_MUST_USE ldx_status ldx_paimon_read_segments(ldx_context *ctx, ldx_paimon_catalog *catalog);
/* Sets in `entry` what it says of this file of the record, but for its type and partition. */
LDX_MUST_USE ldx_status ldx_paimon_fill_entry(ldx_context *ctx, const ldx_segment_record *record,
                                              const ldx_file *file, json_t *entry);

/* notes.c: what lakedex knows of a segment beyond the stock fields */

/* The _INDEX_META of a vector index: its details with the notes inside. The caller owns `*meta`. */
LDX_MUST_USE ldx_status ldx_paimon_embed_notes(ldx_context *ctx, const ldx_segment_record *record,
                                               json_t **meta);
/* Splits a vector record's `details`, as read from _INDEX_META, into its details and its notes. */
LDX_MUST_USE ldx_status ldx_paimon_extract_notes(ldx_context *ctx, ldx_segment_record *record);

/* history.c */

/* Fills the lists `stale` and `suspect` for a record over these row ids. */
LDX_MUST_USE ldx_status ldx_paimon_find_stale(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                              const ldx_segment_record *record, ldx_range ids,
                                              ldx_placement *placement);
/* False if the commits after `since` are all retained, and none can have restored an older state.
 */
LDX_MUST_USE ldx_status ldx_paimon_may_be_restored(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                                   int64_t since, bool *is_possible);
/* Whether the record was built on the column's present type, or on a narrower one whose values an
 * index stores alike. */
LDX_MUST_USE ldx_status ldx_paimon_has_same_type(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                                 const ldx_segment_record *record,
                                                 const ldx_field *column, bool *is_same);
void ldx_paimon_history_release(ldx_paimon_history *history);

/* past_commits.c */

/* Lets searches of past commits go on from where those of another version ended. */
LDX_MUST_USE ldx_status ldx_paimon_inherit_searches(ldx_context *ctx, ldx_paimon_catalog *catalog,
                                                    ldx_paimon_catalog *previous);

/* The kinds of write that a table has seen, as far as an index would trouble them. */
typedef struct ldx_paimon_writes {
    bool has_update;             /* of the field, in rows that were there before */
    bool has_pypaimon_overwrite; /* which keeps the entries of the rows that it removes */
} ldx_paimon_writes;

/* From the live files and the newest snapshots. It stops at the first update. */
LDX_MUST_USE ldx_status ldx_paimon_find_writes(ldx_context *ctx, const ldx_paimon_table *table,
                                               int32_t field_id, ldx_paimon_writes *seen);
/* Refuses to add a file that an earlier version listed, unless it is a key of `listed`. Expiry
 * deletes a file as soon as the oldest snapshot lacks it, whatever later ones say. */
LDX_MUST_USE ldx_status ldx_paimon_check_never_dropped(ldx_context *ctx,
                                                       const ldx_paimon_table *table,
                                                       const ldx_change *change,
                                                       const json_t *listed);

/* stock_readers.c */

/* For a segment that is added with --native: warns of the harm that no option prevents. */
LDX_MUST_USE ldx_status ldx_paimon_warn_of_harm(ldx_context *ctx, ldx_catalog *catalog,
                                                const ldx_segment_record *record);

/* options.c, stock_readers.c, settings.c, publish.c and unused.c: members of ldx_catalog_ops */

ldx_status ldx_paimon_check_build(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                  const char *type);
ldx_status ldx_paimon_read_options(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                   const char *type, const ldx_options *given,
                                   ldx_options *options);
ldx_status ldx_paimon_find_harm(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                const char *type, const char *metric, ldx_buffer *reason);
bool ldx_paimon_scans_uncovered(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                                const char *type, const char *metric);
ldx_status ldx_paimon_mend(ldx_context *ctx, ldx_catalog *catalog, ldx_buffer *settings);
ldx_status ldx_paimon_publish(ldx_context *ctx, ldx_catalog *catalog, const ldx_change *change,
                              const ldx_uuid *uuid);
ldx_status ldx_paimon_visit_unused(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                                   void *payload);

/* A column's type as a record keeps it: another text once its values may have changed. */
const char *ldx_paimon_type_text(const ldx_paimon_table *table, const ldx_paimon_schema *schema,
                                 const ldx_field *column, char text[LDX_TYPE_TEXT_SIZE]);

/* Sets where the block checksums of a record that has its id lie. */
LDX_MUST_USE ldx_status ldx_paimon_locate_sums(ldx_context *ctx, const char *root,
                                               ldx_segment_record *record);

#endif
