/* Reads LZO1X, which Paimon may compress index blocks with. The usual library for it is under the
 * GPL, and the decoder is small. */
#ifndef LDX_FORMAT_LZO_H
#define LDX_FORMAT_LZO_H

#include "base/buffer.h"

/* LDX_BAD_DATA unless `input` holds exactly `size` bytes. */
LDX_MUST_USE ldx_status ldx_lzo_decompress(ldx_context *ctx, ldx_bytes input, uint8_t *into,
                                           size_t size);

#endif
