/* Measures the recall that a segment's codes allow while it is built, without a second pass over
 * the table.
 *
 * As rows stream by, the sampled queries keep their nearest ones; the rows are bytes already, so
 * this costs about as much as a few more groups of centroids. As lists are written, those
 * neighbours get the distance that the index will estimate. */
#ifndef LDX_INDEX_IVF_CALIBRATE_H
#define LDX_INDEX_IVF_CALIBRATE_H

#include "index/ivf/shared_model.h"

typedef struct ldx_calibrator ldx_calibrator;

enum { LDX_CALIBRATOR_WORKER_BYTES = 2 << 20 };

/* `shared` and `coder` outlive it. It is to be closed even after a failure here. */
LDX_MUST_USE ldx_status ldx_calibrator_open(ldx_context *ctx, const ldx_shared_model *shared,
                                            const ldx_coder *coder, size_t workers,
                                            ldx_calibrator **calibrator);
void ldx_calibrator_close(ldx_calibrator *calibrator);

/* `bytes` holds the batch's rows, relative to the shared centre. */
void ldx_calibrator_see_rows(ldx_calibrator *calibrator, size_t worker, const ldx_batch *batch,
                             const ldx_byte_batch *bytes, const uint32_t *lists);
LDX_MUST_USE ldx_status ldx_calibrator_end_rows(ldx_context *ctx, ldx_calibrator *calibrator);
/* Thread-safe for different lists. */
LDX_MUST_USE ldx_status ldx_calibrator_see_list(ldx_context *ctx, ldx_calibrator *calibrator,
                                                size_t list, const ldx_ivf_rows *rows,
                                                ldx_buffer *scratch);
ldx_code_recall ldx_calibrator_finish(const ldx_calibrator *calibrator);

#endif
