/* The start of a block of a Paimon index file that is too large to hold, and waits on disk. */
#ifndef LDX_INDEX_SCALAR_PAIMON_BACKLOG_H
#define LDX_INDEX_SCALAR_PAIMON_BACKLOG_H

#include "index/scalar/paimon.h"
#include "store/spill.h"

/* Such a block is not compressed. So the limit is fixed, lest the bytes depend on the budget. */
enum { LDX_BACKLOG_FROM_BYTES = 1 << 20 };

/* Starts zeroed. */
typedef struct ldx_backlog {
    ldx_spill *spill;
    uint64_t size;
} ldx_backlog;

/* Moves `bytes` to the end of the backlog, if they have reached the limit. */
LDX_MUST_USE ldx_status ldx_backlog_take(ldx_context *ctx, ldx_backlog *backlog, ldx_buffer *bytes);
/* Writes one block of `head`, the backlog and `tail`, and empties the backlog. It uses `head` as
 * scratch space, and leaves it empty. */
LDX_MUST_USE ldx_status ldx_backlog_write_block(ldx_context *ctx, ldx_backlog *backlog,
                                                ldx_paimon_output *output, ldx_buffer *head,
                                                ldx_bytes tail, ldx_range *where);

/* The size at which a block ends. The index block repeats one key of each, so with long keys a
 * block holds several. */
static inline uint64_t ldx_paimon_full_block(const ldx_paimon_output *output, size_t key_size) {
    enum { LONG_KEY_BYTES = 1 << 10, KEYS = 16, MOST_BYTES = 1 << 20 };
    return key_size < LONG_KEY_BYTES
               ? output->block_size
               : LDX_MAX(output->block_size, LDX_MIN(key_size * KEYS, MOST_BYTES));
}

#endif
