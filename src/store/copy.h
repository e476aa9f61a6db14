/* Copies of files that never change. */
#ifndef LDX_STORE_COPY_H
#define LDX_STORE_COPY_H

#include "store/store.h"

/* The copy appears whole or not at all. If `to` exists, it is taken for that copy. On a local disk
 * the two share their bytes, so they must be on one file system. */
LDX_MUST_USE ldx_status ldx_store_copy(ldx_context *ctx, ldx_store *store, const char *from,
                                       const char *to);

#endif
