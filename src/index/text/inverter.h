/* Gathers occurrences by term in a bounded amount of memory, and writes a run whenever that is
 * full, even in the middle of a row. It belongs to one thread at a time. */
#ifndef LDX_INDEX_TEXT_INVERTER_H
#define LDX_INDEX_TEXT_INVERTER_H

#include "index/text/analyser.h"
#include "index/text/runs.h"

enum { LDX_INVERTER_LEAST_MEMORY = 1 << 20 };

/* It must not move. */
typedef struct ldx_inverter {
    _Alignas(64) size_t memory;
    ldx_analyser analyser;
    ldx_buffer pool; /* the entries and their occurrences, known by offsets */
    uint64_t *slots; /* half of an entry's hash, and its offset */
    size_t slot_count, entry_count;
    size_t descents; /* times that a term's row had a lower id than its last */

    ldx_spool spool;
    ldx_buffer runs; /* of ldx_text_run */
} ldx_inverter;

/* `inverter` starts zeroed, and is to be released also after a failure. */
LDX_MUST_USE ldx_status ldx_inverter_init(ldx_context *ctx, ldx_inverter *inverter,
                                          const ldx_analysis *analysis, size_t memory);
/* Rows come in any order. `length` gets the number of terms. */
LDX_MUST_USE ldx_status ldx_inverter_add_text(ldx_context *ctx, ldx_inverter *inverter, uint32_t id,
                                              ldx_bytes text, uint32_t *length);
/* For a term that has been analysed before. Those in one row ascend. */
LDX_MUST_USE ldx_status ldx_inverter_add_occurrences(ldx_context *ctx, ldx_inverter *inverter,
                                                     const ldx_word *term,
                                                     const ldx_occurrence *occurrences,
                                                     size_t count);
/* Writes the last run, and frees all but the runs. */
LDX_MUST_USE ldx_status ldx_inverter_finish(ldx_context *ctx, ldx_inverter *inverter);
void ldx_inverter_release(ldx_inverter *inverter);

#endif
