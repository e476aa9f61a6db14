/* A nameless file in the session's temporary folder: it vanishes even if the process is killed.
 * Threads may write and read different ranges at once. */
#ifndef LDX_STORE_SPILL_H
#define LDX_STORE_SPILL_H

#include "base/context.h"

/* Starts the name that it has for a moment. */
#define LDX_SPILL_PREFIX "lakedex-spill-"

typedef struct ldx_spill ldx_spill;

LDX_MUST_USE ldx_status ldx_spill_open(ldx_context *ctx, ldx_spill **spill);
void ldx_spill_close(ldx_spill *spill);
/* Sets aside `size` bytes at the end and returns their offset. */
uint64_t ldx_spill_extend(ldx_spill *spill, uint64_t size);
LDX_MUST_USE ldx_status ldx_spill_write(ldx_context *ctx, ldx_spill *spill, uint64_t offset,
                                        const void *bytes, size_t size);
LDX_MUST_USE ldx_status ldx_spill_read(ldx_context *ctx, ldx_spill *spill, uint64_t offset,
                                       size_t size, void *into);

#endif
