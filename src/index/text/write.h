/* Writes a text segment's file from terms in order. */
#ifndef LDX_INDEX_TEXT_WRITE_H
#define LDX_INDEX_TEXT_WRITE_H

#include "index/text/format.h"
#include "index/text/runs.h"
#include "store/store.h"

/* One of the two is set. */
typedef struct ldx_text_output {
    ldx_writer *writer;
    ldx_spool *spool;
} ldx_text_output;

typedef struct ldx_text_content {
    ldx_analysis analysis;
    const ldx_text_run *runs;
    size_t run_count;
    /* For each id, one more than its row's number of terms; 0 if it has no value. */
    const uint32_t *lengths;
    uint64_t ids;
} ldx_text_content;

/* Holds at most about `memory` bytes, beside what ldx_merge_runs takes. */
LDX_MUST_USE ldx_status ldx_text_write(ldx_context *ctx, const ldx_text_content *content,
                                       size_t memory, ldx_text_output output);

#endif
