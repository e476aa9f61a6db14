/* The index type for keyword search. */
#ifndef LDX_INDEX_TEXT_TEXT_H
#define LDX_INDEX_TEXT_TEXT_H

#include "index/kind.h"
#include "index/text/analyser.h"

extern const ldx_kind ldx_text_kind;

/* Fails unless it holds text. */
LDX_MUST_USE ldx_status ldx_check_text_column(ldx_context *ctx, const ldx_field *column);
/* Of an open segment. */
const ldx_analysis *ldx_text_analysis_of(const ldx_index *index);

/* A segment for this process alone, which takes about `memory` bytes to build, and lies in a spill
 * file unless it is small. Close it with ldx_index_close. `bytes` gets the memory that it holds. */
LDX_MUST_USE ldx_status ldx_text_build_temporary(ldx_context *ctx, const ldx_analysis *analysis,
                                                 const ldx_id_map *ids, ldx_source *source,
                                                 size_t memory, ldx_index **index, size_t *bytes);

#endif
