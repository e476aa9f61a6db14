/* Bytes that are appended, and read back later. They stay in memory up to a limit, and beyond it
 * go to a spill file. One thread appends; afterwards many may read. */
#ifndef LDX_INDEX_TEXT_SPOOL_H
#define LDX_INDEX_TEXT_SPOOL_H

#include "base/buffer.h"
#include "store/spill.h"

/* Starts zeroed but for `most_kept`. */
typedef struct ldx_spool {
    size_t most_kept;
    ldx_spill *spill; /* holds the first `spilled` bytes */
    uint64_t spilled;
    ldx_buffer kept; /* the rest */
} ldx_spool;

static inline uint64_t ldx_spool_size(const ldx_spool *spool) {
    return spool->spilled + spool->kept.size;
}

LDX_MUST_USE ldx_status ldx_spool_append(ldx_context *ctx, ldx_spool *spool, const void *bytes,
                                         size_t size);
/* Of a range that it has. */
LDX_MUST_USE ldx_status ldx_spool_read(ldx_context *ctx, const ldx_spool *spool, uint64_t offset,
                                       size_t size, void *into);
void ldx_spool_release(ldx_spool *spool);

#endif
