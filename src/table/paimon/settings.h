/* The table options without which stock readers answer wrongly beside a global index. lakedex sets
 * those that the owner left unset, and takes them back when no index needs them.
 *
 * A change of options is a new schema file. What lakedex set is recorded in the same file, in the
 * option LDX_PAIMON_OWN_OPTIONS, which stock tools carry along like any other. */
#ifndef LDX_TABLE_PAIMON_SETTINGS_H
#define LDX_TABLE_PAIMON_SETTINGS_H

#include "table/paimon/catalog.h"

#define LDX_PAIMON_VECTOR_MODE "vector-index.search-mode"
#define LDX_PAIMON_SCALAR_MODE "scalar-index.search-mode"
#define LDX_PAIMON_COMMON_MODE "global-index.search-mode"
#define LDX_PAIMON_REFINE "global-index.filter.refine-from-data"

/* A table as it is, or as a change will leave it. */
typedef struct ldx_paimon_indexes {
    const ldx_paimon_catalog *catalog;
    const ldx_change *change; /* or NULL */
} ldx_paimon_indexes;

/* A segment of a type that stock readers know, on a column that exists. */
typedef struct ldx_paimon_segment {
    const ldx_segment_record *record;
    const ldx_paimon_index_type *type;
    const ldx_field *column;
    bool is_own;   /* lakedex built it */
    bool is_added; /* by the change */
    size_t next;
} ldx_paimon_segment;

/*     for (ldx_paimon_segment segment = {0}; ldx_paimon_next_segment(indexes, &segment);) */
bool ldx_paimon_next_segment(ldx_paimon_indexes indexes, ldx_paimon_segment *segment);

/* Whether a search mode, which may be NULL, makes readers scan the rows that no index covers. */
bool ldx_paimon_mode_scans(const char *mode);
/* The option that gives the owner's choice of this search mode; NULL if there is none. */
const char *ldx_paimon_owner_mode_key(const ldx_paimon_schema *schema, const char *key);

/* The option from which Java readers take the metric of this index. It need not be set. */
const char *ldx_paimon_metric_key(const ldx_paimon_schema *schema, const ldx_field *column,
                                  const ldx_paimon_index_type *type);
/* Whether the value of such an option names the metric. NULL is Java's inner_product. */
bool ldx_paimon_metric_is(ldx_context *ctx, const char *value, const char *metric);
/* A column whose index takes its metric from `key`, and has or may have the one that is there now.
 * NULL if there is none but `except`. */
const ldx_field *ldx_paimon_column_served(ldx_context *ctx, ldx_paimon_indexes indexes,
                                          const char *key, const ldx_field *except);

/* Before the snapshot of a change: sets what its indexes need. `*schema_id` is raised if a new
 * schema may have been written, also after a failure. */
LDX_MUST_USE ldx_status ldx_paimon_set_options(ldx_context *ctx, ldx_paimon_indexes indexes,
                                               int64_t *schema_id, ldx_buffer *lines);
/* Whether the table may have options to take back once the change is committed. */
LDX_MUST_USE ldx_status ldx_paimon_has_spare_options(ldx_context *ctx, ldx_paimon_indexes indexes,
                                                     bool *has_spare);
/* Makes the options of the table's newest version fit its indexes. */
LDX_MUST_USE ldx_status ldx_paimon_mend_newest(ldx_context *ctx, const ldx_snapshot *table,
                                               ldx_buffer *lines);

#endif
