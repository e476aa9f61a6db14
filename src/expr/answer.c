/* Bounded answers, and their negation. */
#include "expr/answer.h"

ldx_status ldx_answer_init(ldx_context *ctx, ldx_answer *answer, uint64_t rows, bool wants_nulls) {
    *answer = (ldx_answer){.wants_nulls = wants_nulls};
    ldx_status status = ldx_rowset_init(ctx, &answer->sure, rows);
    if (status == LDX_OK)
        status = ldx_rowset_init(ctx, &answer->possible, rows);
    if (status == LDX_OK)
        status = ldx_rowset_init(ctx, &answer->nulls, rows);
    if (status != LDX_OK)
        ldx_answer_release(answer);
    return status;
}

void ldx_answer_release(ldx_answer *answer) {
    ldx_rowset_release(&answer->sure);
    ldx_rowset_release(&answer->possible);
    ldx_rowset_release(&answer->nulls);
}

ldx_status ldx_answer_negate(ldx_context *ctx, ldx_answer *answer) {
    LDX_TRY(ldx_rowset_unite(ctx, &answer->sure, &answer->nulls));
    LDX_TRY(ldx_rowset_subtract(ctx, &answer->possible, &answer->sure));
    LDX_TRY(ldx_rowset_unite(ctx, &answer->sure, &answer->possible));
    ldx_rowset_invert(&answer->sure);
    return LDX_OK;
}
