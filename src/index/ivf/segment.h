/* An open IVF segment: its files, and its lists as rows. */
#ifndef LDX_INDEX_IVF_SEGMENT_H
#define LDX_INDEX_IVF_SEGMENT_H

#include "index/ivf/codec.h"

#include <pthread.h>

typedef struct ldx_ivf_segment {
    ldx_index base;
    const ldx_ivf_codec *codec;
    ldx_ivf_file *file;
    double first_crowding; /* as a merge has noted it; else 0 */

    /* What searches keep with it: see lists.h. */
    struct ldx_ivf_search_model *_Atomic search_model;
    pthread_mutex_t lock;
    struct ldx_ivf_lists *alone;
    struct ldx_ivf_lists *joined[2]; /* with others after it; the most recent first */
} ldx_ivf_segment;

/* With the hash at hand, only one segment of a model reads it. `recall` may be NULL. */
LDX_MUST_USE ldx_status ldx_ivf_notes_write(ldx_context *ctx, uint64_t model_hash,
                                            const ldx_code_recall *recall, json_t **notes);

/* Sets the options that a shape's codes stand for. */
LDX_MUST_USE ldx_status ldx_ivf_describe_codes(ldx_context *ctx, const ldx_ivf_shape *shape,
                                               ldx_options *options);

LDX_MUST_USE ldx_status ldx_ivf_segment_open(ldx_context *ctx, const ldx_kind *kind,
                                             ldx_ivf_coding coding, const ldx_stored_index *stored,
                                             ldx_index **index);
void ldx_ivf_segment_close(ldx_index *index);

/* `model` starts zeroed, and is to be released even after a failure. */
LDX_MUST_USE ldx_status ldx_ivf_segment_read_model(ldx_context *ctx, const ldx_ivf_segment *segment,
                                                   ldx_ivf_model *model);
/* The same for a model that has been initialised with the segment's shape. */
LDX_MUST_USE ldx_status ldx_ivf_segment_fill_model(ldx_context *ctx, const ldx_ivf_segment *segment,
                                                   ldx_ivf_model *model);
bool ldx_ivf_share_model(const ldx_index *a, const ldx_index *b);
/* The rows that the segments' files have in a list. */
uint64_t ldx_ivf_list_size(const ldx_mapped_index *segments, size_t count, size_t list);
/* Replaces `rows` by a list's rows in all the segments, which have one model. They keep the ids
 * of their files. */
LDX_MUST_USE ldx_status ldx_ivf_read_list(ldx_context *ctx, const ldx_mapped_index *segments,
                                          size_t count, size_t list, ldx_ivf_rows *rows,
                                          ldx_buffer *scratch);
/* The same with positions as ids. Rows that have none are left out. */
LDX_MUST_USE ldx_status ldx_ivf_read_placed_list(ldx_context *ctx, const ldx_mapped_index *segments,
                                                 size_t count, size_t list, ldx_ivf_rows *rows,
                                                 ldx_buffer *scratch);
/* Replaces each id by `translate`'s answer, from row `first` on, and drops the rows that have none.
 */
void ldx_ivf_translate_ids(ldx_ivf_rows *rows, size_t first, size_t record_bytes,
                           const ldx_id_map *map,
                           uint64_t (*translate)(const ldx_id_map *map, uint64_t from));

LDX_MUST_USE ldx_status ldx_ivf_verify(ldx_context *ctx, const ldx_mapped_index *mapped,
                                       ldx_rowset *held);
LDX_MUST_USE ldx_status ldx_ivf_merge(ldx_context *ctx, const ldx_index_spec *spec,
                                      const ldx_mapped_index *inputs, size_t count,
                                      ldx_new_index *output);

#endif
