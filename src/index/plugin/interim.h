/* A segment that belongs to no table: written in a scratch folder, opened, and thrown away. */
#ifndef LDX_INDEX_PLUGIN_INTERIM_H
#define LDX_INDEX_PLUGIN_INTERIM_H

#include "index/kind.h"
#include "store/scratch.h"

typedef struct ldx_interim_segment {
    ldx_new_index written; /* for the index type to fill */
    ldx_index *index;      /* once opened */
    ldx_file_set files;
    ldx_scratch *folder;
} ldx_interim_segment;

/* `segment` must not move, and is to be released even after a failure. */
LDX_MUST_USE ldx_status ldx_interim_segment_init(ldx_context *ctx, ldx_interim_segment *segment,
                                                 const ldx_id_map *ids);
LDX_MUST_USE ldx_status ldx_interim_segment_open(ldx_context *ctx, ldx_interim_segment *segment,
                                                 const ldx_index_spec *spec);
/* Of one that is open, with all its rows. */
static inline ldx_mapped_index ldx_interim_segment_mapped(const ldx_interim_segment *segment) {
    return (ldx_mapped_index){
        .index = segment->index, .ids = segment->written.ids, .rows = segment->written.ids->rows};
}
/* Safe on a zeroed object. */
void ldx_interim_segment_release(ldx_interim_segment *segment);

#endif
