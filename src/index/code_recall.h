/* The recall that a segment's codes allow when every row is scored, as a build measures it on
 * sampled rows. It travels in the segment's notes, and says when a search must rescore. */
#ifndef LDX_INDEX_CODE_RECALL_H
#define LDX_INDEX_CODE_RECALL_H

#include "base/json.h"

/* A trial keeps more neighbours than the largest k, since codes may put others before those. */
enum { LDX_MEASURED_KS = 3, LDX_TRIAL_NEIGHBOURS = 120 };

/* For k of 1, 10 and 100. Zeros if nothing is known. */
typedef struct ldx_code_recall {
    double at[LDX_MEASURED_KS];
} ldx_code_recall;

typedef struct ldx_coded_row {
    float distance, estimate;
} ldx_coded_row;

/* Adds one of `trials` queries, by its nearest rows. Reorders them. */
void ldx_code_recall_add_trial(ldx_code_recall *recall, size_t trials, ldx_coded_row *rows,
                               size_t count);
double ldx_code_recall_at(const ldx_code_recall *recall, uint64_t k);

/* Sets its member of `notes`, which it makes if they are NULL. */
LDX_MUST_USE ldx_status ldx_code_recall_write(ldx_context *ctx, const ldx_code_recall *recall,
                                              json_t **notes);
/* Leaves `recall` as it is unless the notes, which may be NULL, have one. */
void ldx_code_recall_read(const json_t *notes, ldx_code_recall *recall);

#endif
