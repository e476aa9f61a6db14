/* A source of rows as the training data that a plugin pulls. */
#ifndef LDX_INDEX_PLUGIN_TRAINING_H
#define LDX_INDEX_PLUGIN_TRAINING_H

#include "index/kind.h"
#include "index/plugin/plugin_call.h"
#include "index/sort/sorter.h"
#include "store/spill.h"

typedef struct ldx_training {
    ldx_abi_training_data data;
    ldx_plugin_call *plugin_call; /* set before the plugin is called */
    uint64_t rows;

    ldx_field fields[2], element;
    ldx_type row;
    ldx_array batch;
    ldx_buffer ipc;
    uint64_t order, last_id;
    ldx_sorter *sorter; /* for order by value */
    ldx_spill *spill;   /* else: the batches, each after its size */
    uint64_t spill_at, spill_end;
} ldx_training;

/* Reads all of `source`. `training` must not move, and is to be released even after a failure. */
LDX_MUST_USE ldx_status ldx_training_init(ldx_context *ctx, ldx_training *training,
                                          const ldx_index_spec *spec, uint64_t order,
                                          ldx_source *source);
void ldx_training_release(ldx_training *training);

#endif
