/* Turns one leaf's levels and values into its share of a column's arrays. */
#ifndef LDX_FORMAT_PARQUET_ASSEMBLE_H
#define LDX_FORMAT_PARQUET_ASSEMBLE_H

#include "format/parquet/stream.h"

/* One array on the way from the column down to the leaf. */
typedef struct ldx_parquet_step {
    const ldx_parquet_node *node;
    size_t child;     /* which child of the step before it is */
    ldx_array *array; /* during a read */
} ldx_parquet_step;

typedef struct ldx_parquet_assembler {
    ldx_parquet_stream stream;
    ldx_parquet_step *steps;
    size_t step_count;
    size_t shared_steps; /* the first steps, whose nulls and offsets an earlier leaf writes */
    bool takes_values;   /* the last step is the leaf's; if not, it is read for its levels alone */
    ldx_array stored;    /* values on their way to another type */
} ldx_parquet_assembler;

/* Appends rows of one row group to `into`, the column's array. */
LDX_MUST_USE ldx_status ldx_parquet_assemble(ldx_context *ctx, ldx_parquet_assembler *assembler,
                                             size_t group, uint64_t first, size_t count,
                                             ldx_array *into);

#endif
