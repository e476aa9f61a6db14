/* An open segment of a scalar index, and what can be done with one in any format. */
#ifndef LDX_INDEX_SCALAR_SEGMENT_H
#define LDX_INDEX_SCALAR_SEGMENT_H

#include "expr/answer.h"
#include "expr/predicate.h"
#include "index/scalar/codec.h"

typedef struct ldx_scalar_segment {
    ldx_index index;
    const ldx_scalar_codec *codec;
    size_t file_count;
    ldx_key_file **files;
} ldx_scalar_segment;

static inline size_t ldx_key_file_page_count(const ldx_key_file *file) {
    return LDX_BUFFER_COUNT(&file->pages, ldx_range);
}

LDX_MUST_USE ldx_status ldx_scalar_segment_open(ldx_context *ctx, const ldx_scalar_codec *codec,
                                                const ldx_stored_index *stored, ldx_index **index);
void ldx_scalar_segment_close(ldx_index *index);

typedef ldx_status (*ldx_key_page_fn)(ldx_context *ctx, void *payload, const ldx_key_page *page);

/* Through the cache. `*was_cached`, unless that is NULL, is set before the visit. */
LDX_MUST_USE ldx_status ldx_scalar_segment_visit_page(ldx_context *ctx, ldx_scalar_segment *segment,
                                                      ldx_key_file *file, size_t number,
                                                      bool *was_cached, ldx_key_page_fn visit,
                                                      void *payload);
/* Past the cache. */
LDX_MUST_USE ldx_status ldx_scalar_segment_read_page(ldx_context *ctx,
                                                     const ldx_scalar_segment *segment,
                                                     ldx_key_file *file, size_t number,
                                                     ldx_key_page_fn visit, void *payload);

/* The members of ldx_kind, from search.c and walk.c. */
LDX_MUST_USE ldx_status ldx_scalar_look_up(ldx_context *ctx, const ldx_mapped_index *mapped,
                                           const ldx_predicate *predicate, ldx_answer *answer,
                                           bool *answered);
LDX_MUST_USE ldx_status ldx_scalar_verify(ldx_context *ctx, const ldx_mapped_index *mapped,
                                          ldx_rowset *held);
LDX_MUST_USE ldx_status ldx_scalar_warm(ldx_context *ctx, const ldx_mapped_index *segments,
                                        size_t count);

/* The rows of segments under new ids. Starts zeroed but for the last three members. */
typedef struct ldx_scalar_rows {
    ldx_source source;
    const ldx_mapped_index *segments;
    size_t count;
    const ldx_id_map *new_ids;
} ldx_scalar_rows;

ldx_source *ldx_scalar_rows_source(ldx_scalar_rows *rows);

#endif
