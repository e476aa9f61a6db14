/* What is to be built: the column, type, metric, options and catalog, decided once by the planner
 * and carried to every worker. */
#ifndef LDX_ENGINE_WRITE_RECIPE_H
#define LDX_ENGINE_WRITE_RECIPE_H

#include "engine/membership.h"
#include "engine/scan.h"
#include "engine/write/document.h"

/* Which removed rows make a segment be built again. See ldx_removed_rows. */
typedef enum ldx_purge { LDX_PURGE_NONE, LDX_PURGE_LOST, LDX_PURGE_ALL } ldx_purge;

static inline uint64_t ldx_rows_to_purge(ldx_purge purge, ldx_removed_rows removed) {
    return (purge >= LDX_PURGE_LOST ? removed.lost : 0) +
           (purge == LDX_PURGE_ALL ? removed.masked : 0);
}

/* Starts zeroed, is never copied, and borrows from its view and from what it was made of. */
typedef struct ldx_recipe {
    ldx_view *view;
    size_t column;
    ldx_catalog *catalog;
    const char *name;
    ldx_index_spec spec;
    ldx_options options; /* what `spec` points at */
    uint64_t shard_rows; /* from a flag, the table or the type; 0 if none says */
    bool replaces;       /* the column's present index, in place of continuing it */
    ldx_purge purge;
    const ldx_rowset *rows; /* the only ones that its segments may cover, or NULL */
    bool is_overflow;       /* they go in the sidecar, for an index in the table's manifest */
    bool insists;           /* --native */
    char reason[256];       /* for the catalog, as a clause; may be empty */
} ldx_recipe;

enum { LDX_MOST_DIMENSIONS = 1 << 20 };

/* Leaves the options, the metric and the dimension to be set. */
LDX_MUST_USE ldx_status ldx_recipe_start(ldx_context *ctx, ldx_view *view, size_t column,
                                         ldx_catalog *catalog, const ldx_kind *kind,
                                         ldx_recipe *recipe);
/* From a plan or descriptor, which outlives the recipe. */
LDX_MUST_USE ldx_status ldx_recipe_read(ldx_context *ctx, ldx_view *view,
                                        const ldx_heading *heading, ldx_recipe *recipe);
/* It borrows all that it holds. */
ldx_planned_index ldx_recipe_planned(const ldx_recipe *recipe);
void ldx_recipe_release(ldx_recipe *recipe);

static inline ldx_index_key ldx_recipe_key(const ldx_recipe *recipe) {
    return (ldx_index_key){.catalog = recipe->is_overflow ? recipe->view->snapshot->catalog
                                                          : recipe->catalog,
                           .type = recipe->spec.kind->name,
                           .name = recipe->name};
}

/* NULL for a scalar index. */
const char *ldx_recipe_metric(const ldx_recipe *recipe);
/* A vector column that holds only nulls has no dimension, and nothing to index. */
bool ldx_recipe_is_blank(const ldx_recipe *recipe);
/* A record that is fit for a catalog's `place`. It borrows all that it holds. */
ldx_segment_record ldx_recipe_record(const ldx_recipe *recipe, json_t *coverage);
/* The source that a segment over `ids` is built from. It hashes the values. */
ldx_scan ldx_recipe_scan(const ldx_recipe *recipe, const ldx_id_map *ids);

LDX_MUST_USE ldx_status ldx_recipe_estimate(ldx_context *ctx, const ldx_recipe *recipe,
                                            uint64_t rows, ldx_estimate *estimate);
/* Fails, naming the minimum, if the memory budget is too small for a segment of `rows` rows. */
LDX_MUST_USE ldx_status ldx_recipe_check_budget(ldx_context *ctx, const ldx_recipe *recipe,
                                                uint64_t rows);
/* The most rows, up to `rows`, whose segment fits both the memory budget and `file_bytes`. */
LDX_MUST_USE ldx_status ldx_recipe_most_rows(ldx_context *ctx, const ldx_recipe *recipe,
                                             uint64_t rows, uint64_t file_bytes, uint64_t *most);

/* Below the 2 GiB that stock readers can address, with room for an estimate that falls short. */
#define LDX_SEGMENT_BYTES_LIMIT (UINT64_C(1900) << 20)

#endif
