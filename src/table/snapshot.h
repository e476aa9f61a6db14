/* One pinned version of a table's data, whatever its format. It knows nothing of how indexes work.
 *
 * Its physical rows, deleted ones included, have positions from 0 without gaps (see id_map.h), and
 * are divided into parts. A snapshot is immutable and safe for many threads. An implementation
 * starts with this struct, and opens no data file until it is read. */
#ifndef LDX_TABLE_SNAPSHOT_H
#define LDX_TABLE_SNAPSHOT_H

#include "base/id_map.h"
#include "base/options.h"
#include "format/array.h"
#include "store/lookahead.h"

typedef struct ldx_snapshot ldx_snapshot;
typedef struct ldx_catalog ldx_catalog;

#define LDX_NO_COLUMN SIZE_MAX

/* Rows that are stored together: a Paimon file group, a Lance fragment, a Parquet file. */
typedef struct ldx_part {
    ldx_range rows; /* never empty */
    uint64_t bytes;
    const char *const *partition; /* a value for each partition key, as a user writes it; or NULL */
    int64_t modified_nanos; /* where a file can be rewritten under its name, its time; else 0 */
    uint64_t tag;           /* and its ldx_reader_tag, where the store gives one; else 0 */
} ldx_part;

/* How a user names a table, and which version of it is wanted. */
typedef struct ldx_locator {
    struct ldx_rest_catalog *catalog; /* if set, `uri` is a name in it */
    const char *uri;
    const char *at; /* these are as in ldx_table_address */
    bool by_number;
    const ldx_snapshot *previous;
    bool opens_sidecar;                  /* in its usual place, and in the same ldx_lookahead */
    const ldx_catalog *previous_sidecar; /* or NULL */
} ldx_locator;

/* Where a locator has led. */
typedef struct ldx_table_address {
    ldx_store *store;
    const char *path;
    struct ldx_rest_table *rest; /* what a REST catalog said of the table; or NULL */
    const char *at;              /* a tag, else a version; NULL for the newest */
    bool by_number;              /* `at` is a sequence number, even if a tag has that name */
    /* Another version of this table, or NULL. What it has read of files that have not changed is
     * not read again. It need only last for the call. A format is only given one of its own. */
    const ldx_snapshot *previous;
} ldx_table_address;

typedef struct ldx_table_format {
    const char *name;
    bool seeks_freely; /* a column is read from the middle of a part without what comes before */
    bool reuses_field_ids; /* an id may stand for another column in a later version */
    bool may_lose_sidecar; /* some engines delete all old files that its metadata does not name */
    /* Names what `detect` will ask the store, and what `open` will ask first: see lookahead.h. */
    void (*expect)(ldx_context *ctx, const ldx_table_address *address);
    /* Whether the path holds a table of this format. Formats are asked in turn. */
    ldx_status (*detect)(ldx_context *ctx, const ldx_table_address *address, bool *found);
    ldx_status (*open)(ldx_context *ctx, const ldx_table_address *address, ldx_snapshot **snapshot);
    void (*close)(ldx_snapshot *snapshot);

    /* Reads a column of a part in the column's present type. Rows count from the part's first. */
    ldx_status (*open_column)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_column_reader **reader);
    /* Fails if that column of the part could not be read, as far as metadata tells. Optional. */
    ldx_status (*check_column)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                               size_t column);
    /* Gives the column's statistics in a part, from the coarsest. Rows count from the part's first,
     * and a row in no zone may hold anything. With `inside`, they are that field's. Optional. */
    ldx_status (*visit_zones)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_field_path inside, ldx_zone_fn visit, void *payload);
    /* Adds the positions of deleted rows. Optional. */
    ldx_status (*mark_deleted)(ldx_context *ctx, ldx_snapshot *snapshot, ldx_rowset *deleted);
    /* Appends text that names where the part's values of a column are stored. It does not change
     * when the table is moved. If it and the part's time are equal in two versions, so are the
     * values. */
    ldx_status (*name_source)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                              ldx_buffer *name);
    /* Appends the whole path of each data file that holds the column in the part, with a NUL after
     * each. A path may come twice. */
    ldx_status (*list_files)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part, size_t column,
                             ldx_buffer *paths);
    /* Appends (as int64_t, in no order) the sequence of each version that `at` can reach. For
     * formats that have versions. */
    ldx_status (*list_versions)(ldx_context *ctx, ldx_snapshot *snapshot, ldx_buffer *versions);
    /* Sets a hash for each row of the part that stays when the row is moved to another file, and
     * changes when it is updated. LDX_UNSUPPORTED if the table does not track that. Optional. */
    ldx_status (*read_lineage)(ldx_context *ctx, ldx_snapshot *snapshot, size_t part,
                               uint64_t *hashes);
} ldx_table_format;

struct ldx_snapshot {
    const ldx_table_format *format;
    ldx_store *store;
    const char *path;
    const char *uri;             /* opens the table again; `path`, unless the format sets another */
    struct ldx_rest_table *rest; /* as in its address; if set, its name opens the table again */
    const char *command_words;   /* that name it to the command, for advice in a message */
    const char *table_id;        /* tells it from a table that had the same path; may be NULL */
    int64_t version;             /* the id that users see, which says nothing of order */
    int64_t sequence;  /* higher in later versions; it is what lakedex stores and compares */
    bool has_versions; /* if not, both are 0 and `at` is refused */
    uint64_t identity; /* tells the version from one that had its number before a rollback */

    int64_t schema_version; /* where columns and options can change without a new version */
    size_t column_count;
    const ldx_field *columns;
    /* Set by ldx_snapshot_open: `columns` goes on with the fields inside structs, to this count. */
    size_t path_count;
    const ldx_column_path *paths; /* NULL if there are none */
    ldx_arena path_arena;
    size_t partition_key_count;
    const char *const *partition_keys;

    uint64_t rows;
    size_t part_count;
    const ldx_part *parts;   /* in order of position */
    uint64_t most_row_bytes; /* of a stored row, by each part's mean; ldx_snapshot_open sets it */
    ldx_id_map row_ids;      /* what users see as _row_id; a deleted row may have none */

    ldx_catalog *catalog; /* the format's own record of indexes, owned here; NULL if it has none */
};

/* Finds the table, and detects its format. The snapshot has a store of its own. */
LDX_MUST_USE ldx_status ldx_snapshot_open(ldx_context *ctx, const ldx_locator *locator,
                                          ldx_snapshot **snapshot);
/* Leads to the newest version of the same table. It borrows from the snapshot. */
ldx_locator ldx_snapshot_locator(const ldx_snapshot *snapshot);
/* Other versions of the same table. */
LDX_MUST_USE ldx_status ldx_snapshot_open_newest(ldx_context *ctx, const ldx_snapshot *snapshot,
                                                 ldx_snapshot **other);
LDX_MUST_USE ldx_status ldx_snapshot_open_sequence(ldx_context *ctx, const ldx_snapshot *snapshot,
                                                   int64_t sequence, ldx_snapshot **other);
void ldx_snapshot_close(ldx_snapshot *snapshot);
/* Fails if a locator that led to `snapshot` has led to `other` in another place, as a name may. */
LDX_MUST_USE ldx_status ldx_snapshot_check_same_place(ldx_context *ctx,
                                                      const ldx_snapshot *snapshot,
                                                      const ldx_snapshot *other);
/* Whether `uri` was that of some snapshot of this table. */
bool ldx_snapshot_has_uri(const ldx_snapshot *snapshot, const char *uri);
/* Reports, plans and manifests name files in JSON or protobuf, which hold only UTF-8. */
LDX_MUST_USE ldx_status ldx_check_path(ldx_context *ctx, const char *path);
/* An unknown name is an error that suggests the nearest. */
LDX_MUST_USE ldx_status ldx_snapshot_find_column(ldx_context *ctx, const ldx_snapshot *snapshot,
                                                 const char *name, size_t *column);
/* The column with this field id, or for -1 with this name; else LDX_NO_COLUMN. */
size_t ldx_snapshot_column_of(const ldx_snapshot *snapshot, int32_t id, const char *name);
/* The first column or field with this name, such as "meta.lang"; else LDX_NO_COLUMN. */
size_t ldx_snapshot_path_of(const ldx_snapshot *snapshot, const char *name);
/* The format's `open_column`, for a field too. */
LDX_MUST_USE ldx_status ldx_snapshot_open_column(ldx_context *ctx, ldx_snapshot *snapshot,
                                                 size_t part, size_t column,
                                                 ldx_column_reader **reader);
/* For ldx_snapshot_open. */
LDX_MUST_USE ldx_status ldx_snapshot_list_paths(ldx_context *ctx, ldx_snapshot *snapshot);
/* The part that holds a position below `rows`. */
size_t ldx_snapshot_part_at(const ldx_snapshot *snapshot, uint64_t position);

#endif
