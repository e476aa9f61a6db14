#include "index/scalar/paimon_backlog.h"

ldx_status ldx_backlog_take(ldx_context *ctx, ldx_backlog *backlog, ldx_buffer *bytes) {
    if (bytes->size < LDX_BACKLOG_FROM_BYTES)
        return LDX_OK;
    if (!backlog->spill)
        LDX_TRY(ldx_spill_open(ctx, &backlog->spill));
    LDX_TRY(ldx_spill_write(ctx, backlog->spill, backlog->size, bytes->data, bytes->size));
    backlog->size += bytes->size;
    bytes->size = 0;
    return LDX_OK;
}

ldx_status ldx_backlog_write_block(ldx_context *ctx, ldx_backlog *backlog,
                                   ldx_paimon_output *output, ldx_buffer *head, ldx_bytes tail,
                                   ldx_range *where) {
    if (backlog->size == 0) {
        LDX_TRY(ldx_buffer_append(ctx, head, tail.data, tail.size));
        LDX_TRY(ldx_paimon_write_block(ctx, output, ldx_buffer_bytes(head), where));
        head->size = 0;
        return LDX_OK;
    }
    where->first = ldx_writer_size(output->writer);
    LDX_TRY(ldx_paimon_write_piece(ctx, output, ldx_buffer_bytes(head)));
    for (uint64_t done = 0; done < backlog->size; done += head->size) {
        LDX_TRY(
            ldx_buffer_resize(ctx, head, LDX_MIN(backlog->size - done, LDX_BACKLOG_FROM_BYTES)));
        LDX_TRY(ldx_spill_read(ctx, backlog->spill, done, head->size, head->data));
        LDX_TRY(ldx_paimon_write_piece(ctx, output, ldx_buffer_bytes(head)));
    }
    LDX_TRY(ldx_paimon_write_piece(ctx, output, tail));
    head->size = 0;
    backlog->size = 0;
    return ldx_paimon_end_block(ctx, output, LDX_PAIMON_STORED, where);
}
