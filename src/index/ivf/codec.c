#include "index/ivf/codec.h"

#include "index/ivf/lance_codec.h"
#include "index/ivf/paimon_codec.h"
#include "simd/transpose.h"

#include <string.h>

static const ldx_ivf_codec *const codecs[] = {&ldx_paimon_ivf_codec, &ldx_lance_ivf_codec};

ldx_status ldx_ivf_codec_find(ldx_context *ctx, const char *dialect, const ldx_ivf_codec **codec) {
    for (size_t i = 0; i < LDX_COUNT_OF(codecs); i++) {
        *codec = codecs[i];
        if (strcmp((*codec)->dialect, dialect) == 0)
            return LDX_OK;
    }
    return ldx_fail(ctx, LDX_UNSUPPORTED, "IVF indexes have no '%s' form", dialect);
}

void ldx_pq_pack_columns(const ldx_ivf_shape *shape, const uint8_t *records, size_t rows,
                         uint8_t *packed) {
    if (shape->bits == 8) {
        ldx_transpose_bytes(records, shape->subspaces, rows, shape->subspaces, packed, rows);
        return;
    }
    for (size_t row = 0; row < rows; row++)
        for (size_t pair = 0; pair < shape->subspaces / 2; pair++, records += 2)
            packed[pair * rows + row] = (uint8_t)(records[0] | records[1] << 4);
}

void ldx_pq_unpack(const ldx_ivf_shape *shape, const uint8_t *packed, size_t rows, bool by_column,
                   uint8_t *records) {
    size_t width = ldx_pq_packed_bytes(shape);
    if (by_column)
        ldx_transpose_bytes(packed, rows, width, rows, records, width);
    else
        memcpy(records, packed, rows * width);
    /* From the end, so that no pair is overwritten before it is split. */
    for (size_t pair = shape->bits == 4 ? rows * width : 0; pair-- > 0;) {
        records[2 * pair + 1] = records[pair] >> 4;
        records[2 * pair] = records[pair] & 15;
    }
}
