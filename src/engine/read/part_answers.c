/* An answer is a bit for each row, under the file's column and the whole of the bound test. */
#include "engine/read/part_answers.h"

#include "engine/read/blocks.h"

/* Smaller parts, and longer lists of values, cost more to look up than to test. */
enum { LEAST_PART_ROWS = 4096, MOST_KEY_BYTES = 4096, SPARE_ONE_IN = 8 };

typedef struct part_answer {
    ldx_cached cached;
    uint64_t bits[];
} part_answer;

static ldx_status recall_part(ldx_context *ctx, ldx_part_answers *answers, size_t part,
                              ldx_rowset *unread, ldx_rowset *passed) {
    ldx_range rows = answers->view->snapshot->parts[part].rows;
    ldx_cache_owner *owner;
    LDX_TRY(ldx_source_owner(ctx, answers->view, answers->test->columns[0], part, &owner));
    part_answer *found = ldx_cache_find(owner, ldx_buffer_bytes(&answers->key));
    if (found) {
        ldx_status status = ldx_rowset_add_bits(ctx, passed, rows, found->bits);
        ldx_cached_drop(found);
        return status == LDX_OK ? ldx_rowset_remove_range(ctx, unread, rows) : status;
    }
    if (!owner || rows.count - ldx_rowset_count_in(unread, rows) > rows.count / SPARE_ONE_IN)
        return LDX_OK;
    LDX_TRY(ldx_buffer_append(ctx, &answers->missing, &part, sizeof part));
    return ldx_rowset_add_range(ctx, unread, rows);
}

ldx_status ldx_part_answers_recall(ldx_context *ctx, ldx_part_answers *answers, ldx_rowset *unread,
                                   ldx_rowset *passed) {
    const ldx_snapshot *snapshot = answers->view->snapshot;
    ldx_key_put_text(ctx, &answers->key, "answer");
    ldx_expr_put_key(ctx, &answers->key, answers->test, MOST_KEY_BYTES);
    LDX_TRY(ldx_buffer_status(ctx, &answers->key));
    for (uint64_t row = ldx_rowset_next(unread, 0);
         row < unread->size && answers->key.size <= MOST_KEY_BYTES;) {
        size_t part = ldx_snapshot_part_at(snapshot, row);
        if (snapshot->parts[part].rows.count >= LEAST_PART_ROWS)
            LDX_TRY(recall_part(ctx, answers, part, unread, passed));
        row = ldx_rowset_next(unread, ldx_range_end(snapshot->parts[part].rows));
    }
    return LDX_OK;
}

ldx_status ldx_part_answers_keep(ldx_context *ctx, const ldx_part_answers *answers,
                                 const ldx_rowset *passed) {
    for (size_t at = 0; at < LDX_BUFFER_COUNT(&answers->missing, size_t); at++) {
        size_t part = LDX_BUFFER_ITEMS(&answers->missing, size_t)[at];
        ldx_range rows = answers->view->snapshot->parts[part].rows;
        ldx_cache_owner *owner;
        LDX_TRY(ldx_source_owner(ctx, answers->view, answers->test->columns[0], part, &owner));
        part_answer *made =
            ldx_cached_new(ctx, sizeof *made + ldx_divide_up(rows.count, 64) * sizeof(uint64_t),
                           ldx_buffer_bytes(&answers->key), NULL);
        if (!made)
            return LDX_NO_MEMORY;
        made->cached.is_speculative = true;
        ldx_rowset_read_bits(passed, rows, made->bits);
        ldx_cached_drop(ldx_cache_add(owner, made));
    }
    return LDX_OK;
}

void ldx_part_answers_release(ldx_part_answers *answers) {
    ldx_buffer_release(&answers->key);
    ldx_buffer_release(&answers->missing);
}
