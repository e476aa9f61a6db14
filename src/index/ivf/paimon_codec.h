/* Paimon's IVF files (paimon-vector-index, format version 1): a 64-byte header, the model, a table
 * of the lists' offsets, then the lists. paimon_codec.c has the file, paimon_list.c one list's
 * bytes. In the sidecar an RQ file has the lists of split_list.c instead. */
#ifndef LDX_INDEX_IVF_PAIMON_CODEC_H
#define LDX_INDEX_IVF_PAIMON_CODEC_H

#include "base/cursor.h"
#include "index/ivf/codec.h"

extern const ldx_ivf_codec ldx_paimon_ivf_codec;

/* Where a list lies in its file. */
typedef struct ldx_list_entry {
    uint64_t offset;
    uint32_t rows, delta_bytes;
} ldx_list_entry;

typedef struct ldx_record_place {
    ldx_range codes;
    ldx_range factors; /* empty unless they lie apart */
} ldx_record_place;

/* How a file lays out each list. */
typedef struct ldx_list_form {
    uint32_t version; /* in the file's header */
    /* A list's size but for its id deltas, which the table of offsets measures. */
    uint64_t (*fixed_bytes)(const ldx_ivf_shape *shape, uint64_t rows);
    /* False if the bytes are not a list of that many rows. */
    bool (*unpack)(const ldx_ivf_shape *shape, ldx_bytes bytes, size_t rows, uint64_t *ids,
                   uint8_t *records);
    ldx_status (*read_record)(ldx_context *ctx, const ldx_ivf_shape *shape, ldx_reader *reader,
                              const ldx_list_entry *list, size_t row, uint8_t *record,
                              ldx_buffer *scratch);
    /* The bytes that it reads. */
    ldx_record_place (*locate_record)(const ldx_ivf_shape *shape, const ldx_list_entry *list,
                                      size_t row);
} ldx_list_form;

extern const ldx_list_form ldx_paimon_list_form, ldx_split_list_form;

LDX_MUST_USE ldx_status ldx_paimon_list_pack(ldx_context *ctx, const ldx_ivf_shape *shape,
                                             const ldx_ivf_rows *rows, ldx_buffer *bytes);
LDX_MUST_USE ldx_status ldx_split_list_pack(ldx_context *ctx, const ldx_ivf_shape *shape,
                                            const ldx_ivf_rows *rows, ldx_buffer *bytes);
/* The size of a split list's ids and signs, with which it starts, and their reading. */
uint64_t ldx_split_list_head_bytes(const ldx_ivf_shape *shape, const ldx_list_entry *list);
bool ldx_split_list_read_head(const ldx_ivf_shape *shape, ldx_cursor *cursor, size_t rows,
                              uint64_t *ids, ldx_stored_signs *signs);

/* A list's ids are the first one, the size of the deltas, for RQ the size of Paimon's codes, and a
 * varint delta for every row. */
static inline size_t ldx_list_ids_fixed_bytes(const ldx_ivf_shape *shape) {
    return shape->coding == LDX_IVF_RQ ? 16 : 12;
}
void ldx_list_ids_put(ldx_context *ctx, const ldx_ivf_shape *shape, const ldx_ivf_rows *rows,
                      ldx_buffer *bytes);
bool ldx_list_ids_read(const ldx_ivf_shape *shape, ldx_cursor *cursor, size_t rows, uint64_t *ids);

#endif
