/* The two messages that Lance's vector index files keep in global buffers: Tensor and IVF. */
#ifndef LDX_FORMAT_LANCE_IVF_MESSAGE_H
#define LDX_FORMAT_LANCE_IVF_MESSAGE_H

#include "base/buffer.h"
#include "format/type.h"

typedef struct ldx_lance_tensor {
    ldx_type_id element; /* half, float, double or uint8 */
    size_t rows;         /* 0 for a tensor that is absent */
    size_t columns;
    ldx_bytes data; /* borrowed, not aligned, and of exactly the size that the rest implies */
} ldx_lance_tensor;

typedef struct ldx_lance_ivf {
    size_t count;               /* of partitions */
    const uint64_t *offsets;    /* the first row of each in the file that holds the message */
    const uint64_t *lengths;    /* in rows */
    ldx_lance_tensor centroids; /* absent, or a row for each partition */
} ldx_lance_ivf;

LDX_MUST_USE ldx_status ldx_lance_tensor_parse(ldx_context *ctx, ldx_bytes message,
                                               ldx_lance_tensor *tensor);
/* The lists go to `arena`; the centroids point into `message`. Every partition is checked to lie
 * within the file's `rows`. */
LDX_MUST_USE ldx_status ldx_lance_ivf_parse(ldx_context *ctx, ldx_bytes message, uint64_t rows,
                                            ldx_arena *arena, ldx_lance_ivf *ivf);

/* These append to `message`. NULL `offsets` or `lengths` stand for zeros. */
LDX_MUST_USE ldx_status ldx_lance_tensor_write(ldx_context *ctx, const ldx_lance_tensor *tensor,
                                               ldx_buffer *message);
LDX_MUST_USE ldx_status ldx_lance_ivf_write(ldx_context *ctx, const ldx_lance_ivf *ivf,
                                            ldx_buffer *message);

#endif
