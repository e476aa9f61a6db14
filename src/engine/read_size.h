/* How many rows of varying size to read at once. Stored sizes may say little of decoded ones, so
 * reads start small, and grow while they fit in half a batch. */
#ifndef LDX_ENGINE_READ_SIZE_H
#define LDX_ENGINE_READ_SIZE_H

#include "index/source.h"

/* Starts zeroed. */
typedef struct ldx_read_size {
    size_t rows;
} ldx_read_size;

static inline size_t ldx_read_size_rows(ldx_read_size size) {
    enum { FIRST_ROWS = 16 };
    return size.rows > 0 ? size.rows : FIRST_ROWS;
}

/* After a read of `rows` that came to `bytes`. */
static inline void ldx_read_size_update(ldx_read_size *size, size_t rows, size_t bytes) {
    enum { GROWTH = 8 };
    size_t fitting = LDX_BATCH_BYTES / 2 * rows / (bytes + 1) + 1;
    size->rows = LDX_MIN(fitting, LDX_MAX(ldx_read_size_rows(*size), GROWTH * rows));
}

#endif
