/* A column chunk's dictionary. One that is large for the memory budget has its values in a spill
 * file, and only their offsets in memory. */
#ifndef LDX_FORMAT_PARQUET_DICTIONARY_H
#define LDX_FORMAT_PARQUET_DICTIONARY_H

#include "format/parquet/values.h"
#include "store/spill.h"

struct ldx_parquet_dictionary {
    ldx_array entries; /* in stored form; with `spill`, its `values` are there */
    ldx_spill *spill;
};

/* Replaces the content by the `count` plain values, of `size` bytes, that `values` has started on.
 */
LDX_MUST_USE ldx_status ldx_parquet_dictionary_load(ldx_context *ctx,
                                                    ldx_parquet_dictionary *dictionary,
                                                    ldx_parquet_values *values, size_t count,
                                                    size_t size);
/* The `read` of values whose dictionary is in a spill file. */
LDX_MUST_USE ldx_status ldx_parquet_read_spilled(ldx_context *ctx, ldx_parquet_values *values,
                                                 size_t count, ldx_array *into);
void ldx_parquet_dictionary_release(ldx_parquet_dictionary *dictionary);

#endif
