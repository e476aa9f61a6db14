/* The pieces of a sidecar segment's coverage. As JSON objects they take about 600 bytes each, so
 * many of them are packed into one string. Plans and descriptors that are handed out list them as
 * objects. */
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

/* Gathers pieces. Starts zeroed, and its owner releases `text`. */
typedef struct ldx_piece_writer {
    ldx_buffer text;
    size_t count;
} ldx_piece_writer;

/* An ldx_piece_fn whose payload is a writer. */
LDX_MUST_USE ldx_status ldx_pieces_put(ldx_context *ctx, void *writer, const ldx_piece *piece);
/* Sets them in `coverage`: packed if they are many. */
LDX_MUST_USE ldx_status ldx_pieces_finish(ldx_context *ctx, const ldx_piece_writer *writer,
                                          json_t *coverage);

/* These swap the reference in `*coverage` for one to the other form, if there are many pieces. They
 * accept any catalog's coverage, and NULL. */
LDX_MUST_USE ldx_status ldx_pieces_pack(ldx_context *ctx, json_t **coverage);
LDX_MUST_USE ldx_status ldx_pieces_unpack(ldx_context *ctx, json_t **coverage);

#endif
