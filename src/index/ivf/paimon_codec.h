/* Paimon's IVF files (paimon-vector-index, format version 1): a 64-byte header, the model, a table
 * of the lists' offsets, then the lists. paimon_codec.c has the file, paimon_list.c one list's
 * bytes. */
#ifndef LDX_INDEX_IVF_PAIMON_CODEC_H
#define LDX_INDEX_IVF_PAIMON_CODEC_H

#include "index/ivf/codec.h"

extern const ldx_ivf_codec ldx_paimon_ivf_codec;

/* A list's size but for its id deltas, which the table of offsets measures. */
uint64_t ldx_paimon_list_fixed_bytes(const ldx_ivf_shape *shape, uint64_t rows);
LDX_MUST_USE ldx_status ldx_paimon_list_pack(ldx_context *ctx, const ldx_ivf_shape *shape,
                                             const ldx_ivf_rows *rows, ldx_buffer *bytes);
/* False if the bytes are not a list of that many rows. */
bool ldx_paimon_list_unpack(const ldx_ivf_shape *shape, ldx_bytes bytes, size_t rows, uint64_t *ids,
                            uint8_t *records);
/* Of a list of `rows` that starts at `offset`, and whose id deltas take `delta_bytes`. */
LDX_MUST_USE ldx_status ldx_paimon_list_read_record(ldx_context *ctx, const ldx_ivf_shape *shape,
                                                    ldx_reader *reader, uint64_t offset,
                                                    size_t rows, size_t delta_bytes, size_t row,
                                                    uint8_t *record, ldx_buffer *scratch);

#endif
