/* The "order" of a coverage whose rows a compaction has moved. Its pieces are then whole parts, and
 * the order says which of their rows the segment has, under which ids. For each run, as varints in
 * hexadecimal: the rows passed over, its length, and its first id less the last run's end, zigzag.
 */
#ifndef LDX_TABLE_SIDECAR_ORDER_H
#define LDX_TABLE_SIDECAR_ORDER_H

#include "base/id_map.h"
#include "base/json.h"

#define LDX_SIDECAR_ORDER "order"

/* `pieces` numbers the rows of the coverage's pieces from 0, and has every row of `ids`. */
LDX_MUST_USE ldx_status ldx_order_write(ldx_context *ctx, const ldx_id_map *pieces,
                                        const ldx_id_map *ids, json_t *coverage);
/* Replaces the numbers of the pieces' rows by their ids, if the coverage has an order. */
LDX_MUST_USE ldx_status ldx_order_apply(ldx_context *ctx, const json_t *coverage, ldx_id_map *ids);

#endif
