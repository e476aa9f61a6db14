/* What Lance's BTREE and BITMAP share: they are Lance files whose first field holds keys. */
#ifndef LDX_INDEX_SCALAR_LANCE_H
#define LDX_INDEX_SCALAR_LANCE_H

#include "format/lance/file.h"
#include "format/lance/writer.h"
#include "index/scalar/codec.h"

LDX_MUST_USE ldx_status ldx_lance_scalar_configure(ldx_context *ctx, const ldx_index_spec *spec,
                                                   ldx_options *complete);

/* A file's name, and the fields that it starts with. */
typedef struct ldx_lance_layout {
    const char *name;
    size_t field_count;
    ldx_field fields[4];
} ldx_lance_layout;

LDX_MUST_USE ldx_status ldx_lance_layout_open(ldx_context *ctx, const ldx_file_set *files,
                                              const ldx_lance_layout *layout,
                                              ldx_lance_file **file);

/* Starts zeroed but for `layout`. */
typedef struct ldx_lance_output {
    ldx_lance_layout layout;
    ldx_writer *bytes;
    ldx_lance_writer *writer;
} ldx_lance_output;

LDX_MUST_USE ldx_status ldx_lance_output_init(ldx_context *ctx, ldx_lance_output *output,
                                              ldx_file_set *files);
/* Sets one entry of the schema's metadata first. */
LDX_MUST_USE ldx_status ldx_lance_output_finish(ldx_context *ctx, ldx_lance_output *output,
                                                const char *key, const char *value,
                                                ldx_file_set *files);
void ldx_lance_output_release(ldx_lance_output *output);

#endif
