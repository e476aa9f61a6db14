/* Makes a text segment's bytes, from rows or from other segments. They are the same either way, and
 * for any number of threads and amount of memory. */
#ifndef LDX_INDEX_TEXT_BUILD_H
#define LDX_INDEX_TEXT_BUILD_H

#include "index/kind.h"
#include "index/text/write.h"

typedef struct ldx_text_build {
    ldx_analysis analysis;
    const ldx_id_map *ids; /* of the new segment */
    size_t memory;
    ldx_text_output output;
} ldx_text_build;

/* The least `memory` for so many ids. */
size_t ldx_text_least_memory(uint64_t ids);

LDX_MUST_USE ldx_status ldx_text_build_from_rows(ldx_context *ctx, const ldx_text_build *build,
                                                 ldx_source *source);
/* As the kind's `merge`. */
LDX_MUST_USE ldx_status ldx_text_build_from_segments(ldx_context *ctx, const ldx_text_build *build,
                                                     const ldx_mapped_index *inputs, size_t count);

#endif
