/* The pieces of a sidecar segment's coverage. As JSON objects they take about 600 bytes each, so
 * many of them are packed into one string. Plans and descriptors always list them as objects. */
#ifndef LDX_TABLE_SIDECAR_PIECES_H
#define LDX_TABLE_SIDECAR_PIECES_H

#include "base/json.h"

/* `count` rows from row `first` of a source. */
typedef struct ldx_piece {
    ldx_bytes source; /* borrowed, and not ended by NUL */
    int64_t modified, first, count;
    uint64_t tag; /* 0 if it has none */
} ldx_piece;

typedef ldx_status (*ldx_piece_fn)(ldx_context *ctx, void *payload, const ldx_piece *piece);

/* Visits a coverage's pieces in order. */
LDX_MUST_USE ldx_status ldx_pieces_visit(ldx_context *ctx, const json_t *coverage,
                                         ldx_piece_fn visit, void *payload);
/* An ldx_piece_fn that appends to a JSON array. */
LDX_MUST_USE ldx_status ldx_pieces_append(ldx_context *ctx, void *array, const ldx_piece *piece);

/* These accept any catalog's coverage, and NULL. The first swaps the reference in `*coverage` if
 * there are many pieces; the second gives a new one. */
LDX_MUST_USE ldx_status ldx_pieces_pack(ldx_context *ctx, json_t **coverage);
LDX_MUST_USE ldx_status ldx_pieces_unpack(ldx_context *ctx, json_t *coverage, json_t **unpacked);

#endif
