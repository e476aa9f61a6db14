/* Where a snapshot's indexes are recorded: the table's own manifest, or the sidecar. A catalog says
 * which segments exist and what they cover today, and makes one attempt at a commit. The engine
 * does the checks and the retries. An implementation starts with this struct. */
#ifndef LDX_TABLE_CATALOG_H
#define LDX_TABLE_CATALOG_H

#include "base/json.h"
#include "base/random.h"
#include "store/file_set.h"
#include "table/definition.h"

/* lakedex's own folder inside a table that has metadata: the sidecar and the jobs. */
#define LDX_OWN_FOLDER "_lakedex"

/* One segment, committed or about to be. Starts zeroed; its strings live in `files.arena`. */
typedef struct ldx_segment_record {
    const char *id;   /* unique in the catalog; the UUID's text for segments that lakedex wrote */
    const char *name; /* of the index, in formats that name them; else NULL */
    const char *type; /* lakedex's name for it ("ivf-rq") where there is one, else the format's */
    const char *column_name;
    int32_t column_id;   /* the field id, or -1 where columns are known by name */
    const char *metric;  /* NULL for a scalar index, or if only the files tell */
    ldx_options options; /* those it was built with, as far as they are recorded */
    int64_t built_from;  /* the version whose values it holds; -1 if unknown */
    uint64_t rows;       /* that it was built over, nulls included */
    json_t *coverage;    /* the catalog's own account of those rows, which holds across versions */
    ldx_file_set files;
    ldx_bytes details; /* the index type's, opaque here */
    uint32_t details_version;
    json_t *notes; /* advice that the catalog stores if it can, as it is; may be NULL */
    /* It is in the sidecar, but belongs to the index of its column and type in the table's own
     * manifest. */
    bool is_overflow;
} ldx_segment_record;

void ldx_segment_record_release(ldx_segment_record *record);
/* Whether it is an overflow segment whose index has left the manifest. It then covers no row. */
bool ldx_segment_record_is_orphan(const ldx_segment_record *record, const ldx_snapshot *snapshot);
/* The form in which descriptors and the sidecar hold a record. Paths under `root` are kept relative
 * to it, and one that would leave it is refused on reading. With a NULL root they stay relative. */
LDX_MUST_USE ldx_status ldx_segment_record_to_json(ldx_context *ctx,
                                                   const ldx_segment_record *record,
                                                   const char *root, json_t **json);
LDX_MUST_USE ldx_status ldx_segment_record_from_json(ldx_context *ctx, const json_t *json,
                                                     ldx_store *store, const char *root,
                                                     ldx_segment_record *record);

/* Copies a record that lies under `root` to one under `new_root` in `store`. A root is NULL where
 * the paths are relative. The caller releases `copy`, also on failure. */
LDX_MUST_USE ldx_status ldx_segment_record_copy(ldx_context *ctx, const ldx_segment_record *record,
                                                const char *root, ldx_store *store,
                                                const char *new_root, ldx_segment_record *copy);

/* What a record amounts to in the catalog's snapshot. Starts zeroed. Its lists are of ldx_range. */
typedef struct ldx_placement {
    bool has_column; /* false if the column is gone or has another type: nothing is placed then */
    size_t column;
    /* If the column's type has since become another that holds the same values: the former one, or
     * of vectors that of the elements. Else LDX_TYPE_UNSUPPORTED. */
    ldx_type_id former_type;
    ldx_id_map ids;     /* the ids in its files, for those of its rows that still exist */
    ldx_buffer stale;   /* positions in `ids` whose values have been rewritten */
    ldx_buffer suspect; /* positions in `ids` for which only the values themselves can tell */
    bool confirmed_by_history; /* it took older versions, which may expire, to clear some rows */
} ldx_placement;

void ldx_placement_release(ldx_placement *placement);
/* The record's column, also if that has another type now; LDX_NO_COLUMN if it is gone. */
size_t ldx_placement_column(const ldx_placement *placement, const ldx_catalog *catalog,
                            const ldx_segment_record *record);

typedef struct ldx_change {
    const ldx_segment_record *const *added;
    size_t added_count;
    const ldx_segment_record *const *removed; /* of this catalog's `segments`; removed first */
    size_t removed_count;
    /* For the sidecar alone. */
    const ldx_definition *defined;          /* or NULL */
    const ldx_definition *const *undefined; /* of its `definitions` */
    size_t undefined_count;
    /* For a table's own manifest alone. */
    bool insists; /* --native: set the table options that are needed, over the owner's */
    ldx_buffer
        *settings; /* gets a line, ending in NUL, for each option that is set or taken back */
} ldx_change;

/* `uuid` is that of the segment, or of the metadata file, as its name gives it. It is NULL for a
 * file that only lakedex can have written, in a job that is not known. */
typedef ldx_status (*ldx_unused_file_fn)(ldx_context *ctx, void *payload, const char *path,
                                         const ldx_entry *entry, const ldx_uuid *uuid);

typedef struct ldx_catalog_ops {
    /* Whether an index of this type on this column may be recorded here. */
    bool (*accepts)(const ldx_catalog *catalog, size_t column, const char *type);
    /* Fails, naming the remedy, if the table's settings or state forbid a build. Optional. */
    ldx_status (*check_build)(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                              const char *type);
    /* If an index like this would harm the table's other readers or writers here, appends the
     * reason as a clause. `metric` is NULL for a scalar index. Optional. */
    ldx_status (*find_harm)(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                            const char *metric, ldx_buffer *reason);
    /* For a format whose `cut` keeps rows apart: whether its readers answer rightly for rows that
     * this index leaves uncovered, so that short runs may go in the sidecar. Optional. */
    bool (*scans_uncovered)(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                            const char *metric);
    /* Sets the table options that its indexes need, takes back those that none needs any more, and
     * says so in `settings`, as `publish` does. Optional. */
    ldx_status (*mend)(ldx_context *ctx, ldx_catalog *catalog, ldx_buffer *settings);
    /* Sets in `options` what the table's own options say of this index, then `given` on top, both
     * under lakedex's names ("ivf-rq.rq.bits" becomes "bits"; also "metric", "dimension" and
     * "shard_rows"). A name in `given` that is not the format's passes unchanged. `type` may be
     * NULL when only the column's options are wanted. Optional. */
    ldx_status (*read_options)(ldx_context *ctx, ldx_catalog *catalog, size_t column,
                               const char *type, const ldx_options *given, ldx_options *options);

    /* Appends to `pieces` (of ldx_range) the longest pieces of `rows` that may each be a segment of
     * the column, leaving out rows that may not be in one. With `shard_rows` above 0, cuts exactly
     * as the format's own builder would. */
    ldx_status (*cut)(ldx_context *ctx, ldx_catalog *catalog, size_t column, ldx_range rows,
                      uint64_t shard_rows, ldx_buffer *pieces);
    /* The coverage of a segment over these ascending ranges; `place` then gives its ids. Fails with
     * LDX_INVALID, saying why, if they cannot be one segment. */
    ldx_status (*cover)(ldx_context *ctx, ldx_catalog *catalog, size_t column, const char *type,
                        const ldx_range *rows, size_t count, json_t **coverage);
    /* Needs only the record's type, column, built_from and coverage. Thread-safe. */
    ldx_status (*place)(ldx_context *ctx, ldx_catalog *catalog, const ldx_segment_record *record,
                        ldx_placement *placement);
    /* Sets `files.store` and `files.prefix` of a new record from its id and type. */
    ldx_status (*locate_files)(ldx_context *ctx, ldx_catalog *catalog, ldx_segment_record *record);
    /* Completes the record of a segment that a stock builder left uncommitted: from its column id,
     * coverage, files and details, sets its type, metric, column name and rows. Optional. */
    ldx_status (*adopt)(ldx_context *ctx, ldx_catalog *catalog, ldx_segment_record *record);

    /* One attempt to publish the version after this one. LDX_CONFLICT means that another writer
     * took it and nothing was left behind. Metadata files that it writes carry `uuid` in their
     * names. */
    ldx_status (*publish)(ldx_context *ctx, ldx_catalog *catalog, const ldx_change *change,
                          const ldx_uuid *uuid);
    /* Visits the index and metadata files, whoever wrote them, that no version, tag or branch
     * names. Never leaves `root`, and fails rather than guess. */
    ldx_status (*visit_unused)(ldx_context *ctx, ldx_catalog *catalog, ldx_unused_file_fn visit,
                               void *payload);
} ldx_catalog_ops;

struct ldx_catalog {
    const ldx_catalog_ops *ops;
    const char *name;    /* "paimon", "lance", "sidecar" */
    const char *dialect; /* whose bytes its index files are in: "paimon" or "lance" */
    ldx_snapshot *snapshot;
    ldx_store *store;
    const char *root;
    int64_t version;   /* of the catalog: the snapshot's, or the sidecar's own count */
    bool splits_parts; /* a segment may start or end inside a part */
    size_t segment_count;
    const ldx_segment_record *segments;
    size_t definition_count; /* the sidecar has those of every catalog's indexes */
    const ldx_definition *definitions;
};

/* NULL if it has no segment with this id. */
const ldx_segment_record *ldx_catalog_find(const ldx_catalog *catalog, const char *id);

#endif
