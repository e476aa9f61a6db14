/* Lance's IVF files. index.idx has the centroids; auxiliary.idx has a row for each vector, in order
 * of list, and the quantiser's metadata. lance_write.c and lance_read.c have the files, and
 * lance_columns.c one list's columns. Lance's HNSW is IVF with a graph for each list in index.idx,
 * so index/graph builds on these too. */
#ifndef LDX_INDEX_IVF_LANCE_CODEC_H
#define LDX_INDEX_IVF_LANCE_CODEC_H

#include "format/lance/file.h"
#include "format/lance/writer.h"
#include "index/ivf/codec.h"

#define LDX_LANCE_INDEX_FILE "index.idx"
#define LDX_LANCE_PLAIN_FAMILY "IVF_" /* without a graph */
#define LDX_LANCE_ROWS_FILE "auxiliary.idx"

extern const ldx_ivf_codec ldx_lance_ivf_codec;

/* An index's type is a family, such as "IVF_" or "IVF_HNSW_", and then this, such as "RQ". */
const char *ldx_lance_coding_name(ldx_ivf_coding coding);

/* A column of auxiliary.idx other than the ids: a number, or a list of `length` numbers. */
typedef struct ldx_lance_column {
    const char *name;
    ldx_type_id element;
    size_t length;
    size_t row_bytes;
} ldx_lance_column;

enum { LDX_LANCE_MOST_COLUMNS = 7, LDX_LANCE_SIGN_COLUMNS = 3 /* RQ's first */ };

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
/* The rows of a list that must be read with one, the columns that its score needs, and its record.
 */
ldx_range ldx_lance_columns_block(const ldx_ivf_shape *shape, ldx_lance_layout layout, size_t rows,
                                  size_t row);
bool ldx_lance_column_is_scored(const ldx_ivf_shape *shape, size_t column);
void ldx_lance_columns_unpack_one(const ldx_ivf_shape *shape, ldx_lance_layout layout,
                                  const uint8_t *columns, size_t rows, size_t row, uint8_t *record);
/* Changes the sign columns' factors to lakedex's scale, where they lie. */
ldx_stored_signs ldx_lance_columns_signs(const ldx_ivf_shape *shape, uint8_t *columns, size_t rows);

/* Lance keeps centroids, codebooks and flat vectors in the element type of the indexed column. */
ldx_type_id ldx_lance_element_type(size_t element_bytes);
void ldx_lance_floats_store(const void *floats, size_t count, size_t element_bytes,
                            uint8_t *stored);
void ldx_lance_floats_load(const uint8_t *stored, size_t count, size_t element_bytes, void *floats);

/* What index.idx holds for the lists, beside their centroids. */
typedef struct ldx_lance_sub_index {
    const char *family;
    const ldx_field *fields;
    size_t field_count;
    const char *metadata_key;
    const char *description; /* of every list */
    const uint64_t *lengths; /* this and `append_rows` are NULL if there are no rows */
    ldx_status (*append_rows)(ldx_context *ctx, void *payload, ldx_lance_writer *file);
    void *payload;
} ldx_lance_sub_index;

/* In place of the codec's `finish`. Flat and SQ lists may have been appended in pieces. */
LDX_MUST_USE ldx_status ldx_lance_ivf_finish(ldx_context *ctx, void *sink,
                                             const ldx_lance_sub_index *sub_index);

/* What an open file starts with. */
typedef struct ldx_lance_ivf_file {
    ldx_ivf_file base;
    ldx_lance_file *index;
    const uint64_t *index_offsets, *index_lengths; /* each list's rows in `index` */
} ldx_lance_ivf_file;

/* LDX_UNSUPPORTED for an index of another family. */
LDX_MUST_USE ldx_status ldx_lance_ivf_open(ldx_context *ctx, const ldx_file_set *files,
                                           const char *family, ldx_ivf_file **file);
LDX_MUST_USE ldx_status ldx_lance_ivf_read_model(ldx_context *ctx, const ldx_ivf_file *file,
                                                 ldx_ivf_model *model);
/* Some rows of a list. `ids` or `records` may be NULL. PQ and RQ records come only as whole lists.
 */
LDX_MUST_USE ldx_status ldx_lance_ivf_read_rows(ldx_context *ctx, const ldx_ivf_file *file,
                                                size_t list, size_t first, size_t count,
                                                uint64_t *ids, uint8_t *records,
                                                ldx_buffer *scratch);
LDX_MUST_USE ldx_status ldx_lance_ivf_read_record(ldx_context *ctx, const ldx_ivf_file *file,
                                                  size_t list, size_t row, uint8_t *record,
                                                  ldx_buffer *scratch);
LDX_MUST_USE ldx_status ldx_lance_ivf_read_signs(ldx_context *ctx, const ldx_ivf_file *file,
                                                 size_t list, uint64_t *ids,
                                                 ldx_stored_signs *signs, ldx_buffer *scratch);
void ldx_lance_ivf_close(ldx_ivf_file *base);

#endif
