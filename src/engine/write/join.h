/* The merges that use their inputs' files: segments of one model are joined without reading the
 * table, and a type that can extend a segment starts from the largest. */
#ifndef LDX_ENGINE_WRITE_JOIN_H
#define LDX_ENGINE_WRITE_JOIN_H

#include "engine/notes.h"
#include "engine/write/recipe.h"

/* Merges the segments of a list of descriptors, leaving out deleted rows. `*joined` is false, and
 * nothing is written, if they must be built anew from the data instead. */
LDX_MUST_USE ldx_status ldx_join_segments(ldx_context *ctx, const ldx_recipe *recipe,
                                          const ldx_descriptors *descriptors, ldx_new_index *output,
                                          ldx_provenance *provenance, bool *joined);

#endif
