/* ivf-flat under hamming: the packed bits themselves. They are also the signs, whose bounds are the
 * distances. A body has them row by row, for a filter that leaves few. */
#include "index/bits.h"
#include "index/ivf/quantiser.h"

#include <string.h>

static size_t record_bytes(const ldx_ivf_shape *shape) { return shape->dimension / 8; }
static size_t words_of(const ldx_coder *coder) { return ldx_bit_words(coder->record_bytes); }
static size_t stride_of(const ldx_coder *coder) { return words_of(coder) * sizeof(uint64_t); }

static ldx_status encode(ldx_context *ctx, const ldx_coder *coder, const float *vectors,
                         const uint32_t *lists, size_t count, uint8_t *records, float *scratch) {
    (void)ctx, (void)lists, (void)scratch;
    ldx_bits_from_coordinates(vectors, count * coder->record_bytes, records);
    return LDX_OK;
}

static size_t body_bytes(const ldx_coder *coder, size_t rows) { return rows * stride_of(coder); }

static void arrange(const ldx_coder *coder, size_t list, const uint8_t *records, size_t rows,
                    uint8_t *body, float *scratch) {
    (void)list, (void)scratch;
    memset(body, 0, body_bytes(coder, rows));
    for (size_t row = 0; row < rows; row++)
        memcpy(body + row * stride_of(coder), records + row * coder->record_bytes,
               coder->record_bytes);
}

static void score(const ldx_coder *coder, const ldx_ivf_list *list, const ldx_ivf_probe *probe,
                  const uint32_t *rows, size_t count, float *distances, float *scratch) {
    (void)scratch;
    if (probe->bounds) {
        for (size_t at = 0; at < count; at++)
            distances[at] = probe->bounds[rows[at]];
        return;
    }
    ldx_kernels()->bit_distances((const void *)list->body, words_of(coder), rows, count,
                                 probe->query->words, distances);
}

const ldx_quantiser ldx_bit_quantiser = {
    .record_bytes = record_bytes,
    .encode = encode,
    .body_bytes = body_bytes,
    .arrange = arrange,
    .score = score,
};
