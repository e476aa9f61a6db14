/* Lance's IVF files. index.idx has the centroids; auxiliary.idx has a row for each vector, in order
 * of list, and the quantiser's metadata. lance_write.c and lance_read.c have the files, and
 * lance_columns.c one list's columns. */
#ifndef LDX_INDEX_IVF_LANCE_CODEC_H
#define LDX_INDEX_IVF_LANCE_CODEC_H

#include "index/ivf/codec.h"

#define LDX_LANCE_INDEX_FILE "index.idx"
#define LDX_LANCE_ROWS_FILE "auxiliary.idx"

extern const ldx_ivf_codec ldx_lance_ivf_codec;

/* Such as "IVF_RQ". */
const char *ldx_lance_ivf_type_name(ldx_ivf_coding coding);

/* A column of auxiliary.idx other than the ids: a number, or a list of `length` numbers. */
typedef struct ldx_lance_column {
    const char *name;
    ldx_type_id element;
    size_t length;
    size_t row_bytes;
} ldx_lance_column;

enum { LDX_LANCE_MOST_COLUMNS = 7 };

/* How a file's codes differ from those that lakedex writes. */
typedef struct ldx_lance_layout {
    bool is_row_major;     /* PQ */
    bool has_packed_signs; /* RQ: in blocks of 32 rows */
    bool has_ninth_bit;    /* RQ: dropped on reading */
} ldx_lance_layout;

size_t ldx_lance_columns(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                         ldx_lance_column columns[LDX_LANCE_MOST_COLUMNS]);
/* Between records and a list's columns, which lie one after another. */
void ldx_lance_columns_pack(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                            uint8_t *columns);
void ldx_lance_columns_unpack(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                              const uint8_t *columns, size_t rows, uint8_t *records);

/* Lance keeps centroids, codebooks and flat vectors in the element type of the indexed column. */
ldx_type_id ldx_lance_element_type(size_t element_bytes);
void ldx_lance_floats_store(const void *floats, size_t count, size_t element_bytes,
                            uint8_t *stored);
void ldx_lance_floats_load(const uint8_t *stored, size_t count, size_t element_bytes, void *floats);

/* The reading half of the codec. */
LDX_MUST_USE ldx_status ldx_lance_ivf_open(ldx_context *ctx, const ldx_file_set *files,
                                           ldx_ivf_file **file);
LDX_MUST_USE ldx_status ldx_lance_ivf_read_model(ldx_context *ctx, const ldx_ivf_file *file,
                                                 ldx_ivf_model *model);
LDX_MUST_USE ldx_status ldx_lance_ivf_read_list(ldx_context *ctx, const ldx_ivf_file *file,
                                                size_t list, uint64_t *ids, uint8_t *records,
                                                ldx_buffer *scratch);
void ldx_lance_ivf_close(ldx_ivf_file *file);

#endif
