/* A column of a view as a source of batches: the one place where values are read, checked and
 * turned into floats, for builds and for exact searches alike. */
#ifndef LDX_ENGINE_SCAN_H
#define LDX_ENGINE_SCAN_H

#include "engine/notes.h"
#include "engine/view.h"
#include "index/source.h"

/* Starts zeroed but for the inputs, then ldx_scan_init. It holds nothing to release. */
typedef struct ldx_scan {
    ldx_source source;

    ldx_view *view;
    size_t column;
    size_t dimension;       /* to read the column as vectors; 0 for plain values */
    const ldx_id_map *ids;  /* the rows to read and their ids; or NULL and */
    const ldx_rowset *rows; /* the rows to read, with their positions as ids */
    bool wants_hash;
    uint64_t *row_hashes; /* with `wants_hash`, gets each row's own at its id; may be NULL */
    bool bounds_length; /* a vector so long that its l2 or dot distances overflow is invalid too */

    /* Set by each scan. */
    uint64_t rows_given;
    ldx_invalid_rows invalid; /* these are left out */
    ldx_value_hash hash;      /* of all the rows read, deleted ones too */
} ldx_scan;

void ldx_scan_init(ldx_scan *scan);
/* Initialises it and reads its rows, for nothing but what a scan sets. */
LDX_MUST_USE ldx_status ldx_scan_through(ldx_context *ctx, ldx_scan *scan);

/* Writes a row that is not null to `vector`. If it is invalid, notes that under `position`. */
bool ldx_take_vector(const ldx_array *lists, size_t row, size_t dimension, bool bounds_length,
                     float *vector, uint64_t position, ldx_invalid_rows *invalid);

/* About how many bytes a row of the column takes in memory. `dimension` may be 0. */
size_t ldx_row_bytes(const ldx_snapshot *snapshot, size_t column, size_t dimension);

/* Initialises `sample` to about `wanted` of `rows`, chosen by `seed` in runs that are spread over
 * all of them and long enough that few pages are decoded for nothing. */
LDX_MUST_USE ldx_status ldx_sample_rows(ldx_context *ctx, const ldx_rowset *rows, uint64_t wanted,
                                        size_t bytes_per_row, uint64_t seed, ldx_rowset *sample);

#endif
