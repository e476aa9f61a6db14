#include "index/text/spool.h"

static ldx_status spill(ldx_context *ctx, ldx_spool *self, const void *bytes, size_t size) {
    if (size == 0)
        return LDX_OK;
    if (!self->spill)
        LDX_TRY(ldx_spill_open(ctx, &self->spill));
    LDX_TRY(ldx_spill_write(ctx, self->spill, ldx_spill_extend(self->spill, size), bytes, size));
    self->spilled += size;
    return LDX_OK;
}

ldx_status ldx_spool_append(ldx_context *ctx, ldx_spool *spool, const void *bytes, size_t size) {
    if (spool->kept.size + size > spool->most_kept) {
        LDX_TRY(spill(ctx, spool, spool->kept.data, spool->kept.size));
        spool->kept.size = 0;
    }
    return size > spool->most_kept ? spill(ctx, spool, bytes, size)
                                   : ldx_buffer_append(ctx, &spool->kept, bytes, size);
}

ldx_status ldx_spool_read(ldx_context *ctx, const ldx_spool *spool, uint64_t offset, size_t size,
                          void *into) {
    size_t spilled = offset < spool->spilled ? LDX_MIN(size, spool->spilled - offset) : 0;
    if (spilled > 0)
        LDX_TRY(ldx_spill_read(ctx, spool->spill, offset, spilled, into));
    if (spilled < size)
        memcpy((uint8_t *)into + spilled, spool->kept.data + (offset + spilled - spool->spilled),
               size - spilled);
    return LDX_OK;
}

void ldx_spool_release(ldx_spool *spool) {
    ldx_spill_close(spool->spill);
    ldx_buffer_release(&spool->kept);
    *spool = (ldx_spool){.most_kept = spool->most_kept};
}
