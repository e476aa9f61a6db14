/* Vectors that cannot be compared with a query: of another length, or with an element that is null
 * or not finite. They count as nulls, so that one bad row never takes a table out of service. */
#ifndef LDX_ENGINE_INVALID_H
#define LDX_ENGINE_INVALID_H

#include "base/json.h"
#include "table/snapshot.h"

enum { LDX_LISTED_INVALID_ROWS = 64 };

/* Starts zeroed, and comes out the same in whatever order rows are added. */
typedef struct ldx_invalid_rows {
    uint64_t count;
    uint64_t misfits; /* of those: sound vectors, but of another length or scale */
    size_t listed;
    uint64_t positions[LDX_LISTED_INVALID_ROWS]; /* the first, ascending */
    char cause[96];                              /* of the very first; may be empty */
} ldx_invalid_rows;

void ldx_invalid_rows_add(ldx_invalid_rows *rows, uint64_t position, const char *cause);
void ldx_invalid_rows_merge(ldx_invalid_rows *rows, const ldx_invalid_rows *more);

/* If there are any, warns of them, and names the first one's row and file. */
LDX_MUST_USE ldx_status ldx_invalid_rows_warn(ldx_context *ctx, const ldx_invalid_rows *rows,
                                              ldx_snapshot *snapshot, size_t column);
/* For a build that has read `read` rows. Fails if so many are misfits that the column is mixed. */
LDX_MUST_USE ldx_status ldx_invalid_rows_check(ldx_context *ctx, const ldx_invalid_rows *rows,
                                               ldx_snapshot *snapshot, size_t column,
                                               uint64_t read);

/* For a segment's notes, under its ids. NULL when out of memory. */
json_t *ldx_invalid_rows_to_json(const ldx_invalid_rows *rows, const ldx_id_map *ids);
/* Adds those that `ids` still places, and any that were not listed. `json` may be NULL. */
void ldx_invalid_rows_add_noted(ldx_invalid_rows *rows, const json_t *json, const ldx_id_map *ids);

#endif
