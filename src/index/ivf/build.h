/* Builds one segment in one pass over its rows: assign, encode, bucket, write. */
#ifndef LDX_INDEX_IVF_BUILD_H
#define LDX_INDEX_IVF_BUILD_H

#include "index/ivf/shared_model.h"

/* The least working memory for a segment of `rows` rows. */
size_t ldx_ivf_build_least_bytes(const ldx_ivf_shape *shape, uint64_t rows);

LDX_MUST_USE ldx_status ldx_ivf_build(ldx_context *ctx, const ldx_ivf_codec *codec,
                                      const ldx_shared_model *shared, ldx_source *source,
                                      ldx_new_index *output);

#endif
