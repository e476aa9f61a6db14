/* What a table format adds to IVF: its conventions, and the bytes of its files. */
#ifndef LDX_INDEX_IVF_CODEC_H
#define LDX_INDEX_IVF_CODEC_H

#include "index/ivf/quantiser.h"
#include "index/kind.h"

/* An open segment's files, safe for many threads. A codec's own struct starts with this one. */
typedef struct ldx_ivf_file {
    const ldx_store *store;
    const char *path;      /* for errors */
    ldx_ivf_shape shape;   /* checked */
    const uint32_t *sizes; /* of the lists, in rows; checked against the size of the files */
    bool is_lossy;         /* its records lack something, so they must not be written again */
    bool has_signs_apart;  /* see `read_signs` */
} ldx_ivf_file;

/* A list's signs as a file has them, one row after another. The factors are floats. */
typedef struct ldx_stored_signs {
    const uint8_t *adds, *scales, *bits;
    size_t row_bytes; /* of `bits` */
} ldx_stored_signs;

typedef struct ldx_ivf_codec {
    const char *dialect;
    /* Sets the format's conventions in a shape that has the user's choices, or refuses them. */
    ldx_status (*complete_shape)(ldx_context *ctx, const ldx_type *column, ldx_ivf_shape *shape);
    /* The fewest rows that a list should have on average, for the format's stock readers to find
     * enough with the number of lists that they probe by default. */
    uint32_t least_list_rows[LDX_IVF_RQ + 1];
    /* Whether a segment without a vector still needs files. */
    bool writes_empty_segments;
    /* Writes RQ in its place where no stock reader will come. Optional. */
    const struct ldx_ivf_codec *private_rq;

    /* `model` and `output` outlive the sink, which is to be closed even after a failure here. */
    ldx_status (*begin)(ldx_context *ctx, const ldx_ivf_model *model, ldx_new_index *output,
                        void **sink);
    /* Appends to `bytes` a list of rows in rising order of id. Thread-safe. */
    ldx_status (*pack)(ldx_context *ctx, const ldx_ivf_shape *shape, const ldx_ivf_rows *rows,
                       ldx_buffer *bytes);
    /* Takes the packed lists that are not empty, in order. */
    ldx_status (*append)(ldx_context *ctx, void *sink, size_t list, size_t rows, ldx_bytes packed);
    ldx_status (*finish)(ldx_context *ctx, void *sink);
    void (*close_sink)(void *sink);

    /* `file` is to be closed even after a failure here. */
    ldx_status (*open)(ldx_context *ctx, const ldx_stored_index *stored, ldx_ivf_file **file);
    /* Fills the arrays of a model that was initialised with the file's shape. */
    ldx_status (*read_model)(ldx_context *ctx, const ldx_ivf_file *file, ldx_ivf_model *model);
    /* Fills the ids and records of a list that is not empty. */
    ldx_status (*read_list)(ldx_context *ctx, const ldx_ivf_file *file, size_t list, uint64_t *ids,
                            uint8_t *records, ldx_buffer *scratch);
    /* Only a list's ids and signs, from a file that has them apart. `signs` point into `scratch`.
     */
    ldx_status (*read_signs)(ldx_context *ctx, const ldx_ivf_file *file, size_t list, uint64_t *ids,
                             ldx_stored_signs *signs, ldx_buffer *scratch);
    /* As much of one row's record as `arrange` takes. Not for PQ, whose codes lie by column. */
    ldx_status (*read_record)(ldx_context *ctx, const ldx_ivf_file *file, size_t list, size_t row,
                              uint8_t *record, ldx_buffer *scratch);
    /* Advice that a list, its signs alone, or a record will be read soon. Optional. */
    void (*expect_list)(const ldx_context *ctx, const ldx_ivf_file *file, size_t list,
                        bool only_signs);
    void (*expect_record)(const ldx_context *ctx, const ldx_ivf_file *file, size_t list,
                          size_t row);
    void (*close)(ldx_ivf_file *file);
} ldx_ivf_codec;

/* LDX_UNSUPPORTED for an unknown dialect. */
LDX_MUST_USE ldx_status ldx_ivf_codec_find(ldx_context *ctx, const char *dialect,
                                           const ldx_ivf_codec **codec);

/* Both formats keep PQ codes by column, and two 4-bit codes in a byte, the even one low. */
static inline size_t ldx_pq_packed_bytes(const ldx_ivf_shape *shape) {
    return (size_t)shape->subspaces * shape->bits / 8;
}
void ldx_pq_pack_columns(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                         uint8_t *packed);
/* `by_column` is false for files that keep each row's bytes together. */
void ldx_pq_unpack(const ldx_ivf_shape *shape, const uint8_t *packed, size_t rows, bool by_column,
                   uint8_t *records);

#endif
